//! Sessions and what they did, for the console. Any caller sees the changes to the pages that it may read,
//! and a manager also sees what the audit log shows it.

use std::cmp::Reverse;
use std::sync::Arc;

use memhold_core::Result;
use memhold_core::rules::Rights;
use memhold_core::state::{Entry, IndexTerm, Window};
use memhold_core::tables::Order;
use memhold_model::{AgentName, EventKind, Revision, Session, fold};

use super::audit::{Filter, audited, gather};
use super::cursor::Cursor;
use super::event::VisibleEvent;
use super::paging::{Paging, Part, Size};
use super::view::View;

/// One list looks at this many labels, and at this many of each one's latest events.
const SCANNED_LABELS: usize = 10_000;
const SCANNED_EVENTS: usize = 200;

pub(super) fn seen(
    rights: &Rights<'_>,
    is_manager: bool,
    entry: Arc<Entry>,
) -> Result<Option<VisibleEvent>> {
    match entry.event.page() {
        Some(_) => VisibleEvent::where_allowed(entry, |path| rights.reads(path)),
        None if is_manager => audited(rights, entry),
        None => Ok(None),
    }
}

/// Lists the changes and refusals of the filter's agent and session, from the latest back.
pub fn list_writes(
    view: &View,
    filter: &Filter,
    paging: &Paging,
    size: Size<VisibleEvent>,
) -> Result<Part<VisibleEvent>> {
    let (state, rights, is_manager) = (view.state(), view.rights()?, view.is_manager()?);
    let (at, cursor) = paging.cursor.pinned(state)?;
    let window = Window::new(Revision(0), at).past(cursor, Order::Descending);
    let entries = state.history.entries_with(&filter.terms(), window, Order::Descending);
    let (items, stopped_at) = gather(view, entries, paging.limit(), size, |entry| {
        let is_write = entry.event.page().is_some() || entry.event.kind() == EventKind::Refusal;
        if is_write && filter.admits(&entry) { seen(&rights, is_manager, entry) } else { Ok(None) }
    })?;
    let next_cursor = stopped_at.map(|id| Cursor::of(&[&at, &id])).unwrap_or_default();
    Ok(Part { items, next_cursor })
}

/// Returns a session's latest event that the caller sees, of those by one agent if that is given.
pub fn last_of_session(
    view: &View,
    session: &Session,
    agent: Option<&AgentName>,
) -> Result<Option<VisibleEvent>> {
    let (rights, is_manager) = (view.rights()?, view.is_manager()?);
    let filter =
        Filter { session: Some(session.clone()), agent: agent.cloned(), ..Filter::default() };
    let (term, all) = (IndexTerm::Session(session), Window::new(Revision(0), view.revision()));
    let entries = view.state().history.entries_with(&[term], all, Order::Descending);
    for entry in entries.take(SCANNED_EVENTS) {
        let entry = entry?;
        if filter.admits(&entry)
            && let Some(shown) = seen(&rights, is_manager, entry)?
        {
            return Ok(Some(shown));
        }
    }
    Ok(None)
}

pub struct Sessions {
    /// Each session comes with its latest event.
    pub part: Part<(Session, VisibleEvent)>,
    /// There are too many labels to put in one order, so each stretch of the alphabet has its own.
    pub is_in_stretches: bool,
}

/// Lists the sessions whose label has `text` in it, from the one that acted last. The cursor counts the
/// labels that are in earlier stretches, and those of this stretch that were passed.
pub fn list_sessions(
    view: &View,
    text: &str,
    agent: Option<&AgentName>,
    paging: &Paging,
) -> Result<Sessions> {
    let (earlier, passed): (usize, usize) = paging.cursor.read()?.unwrap_or_default();
    let (mut labels, text) = (view.state().history.sessions().skip(earlier), fold(text));
    let mut stretch = labels.by_ref().take(SCANNED_LABELS).collect::<Result<Vec<_>>>()?;
    let goes_on = labels.next().is_some();
    stretch.retain(|(label, _)| fold(label.as_str()).contains(&text));
    stretch.sort_by_key(|(_, revision)| Reverse(*revision));
    let next_stretch = goes_on.then(|| Cursor::of(&[&(earlier + SCANNED_LABELS), &0]));
    let mut part = Part { items: Vec::new(), next_cursor: next_stretch.unwrap_or_default() };
    for (at, (label, _)) in stretch.into_iter().enumerate().skip(passed) {
        let Some(last) = last_of_session(view, &label, agent)? else { continue };
        if part.items.len() == paging.limit() {
            part.next_cursor = Cursor::of(&[&earlier, &at]);
            break;
        }
        part.items.push((label, last));
    }
    Ok(Sessions { part, is_in_stretches: goes_on || earlier > 0 })
}
