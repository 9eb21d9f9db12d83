//! The audit log, which shows every kind of event to those who manage the place where it happened.
//! The server lists it, `watch/audit.rs` streams it, and an undo selects with its filter.

use std::collections::BTreeSet;
use std::sync::Arc;

use memhold_core::Result;
use memhold_core::events::{Event, EventId, Timestamp};
use memhold_core::rules::Rights;
use memhold_core::state::{Entries, Entry, IndexTerm, Window};
use memhold_core::tables::Order;
use memhold_model::{AgentName, EventKind, Path, Reason, Revision, Session, limits};

use super::cursor::Cursor;
use super::event::{Scope, VisibleEvent};
use super::paging::{Filling, Paging, Part, Size};
use super::view::View;

#[derive(Clone, Copy, Debug)]
pub enum Moment {
    Revision(Revision),
    Time(Timestamp),
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub path: Option<Path>,
    pub agent: Option<AgentName>,
    pub session: Option<Session>,
    /// An empty list admits every kind.
    pub kinds: Vec<EventKind>,
    /// If this is set, only refusals for this reason are admitted.
    pub reason: Option<Reason>,
    pub since: Option<Moment>,
    pub until: Option<Moment>,
}

impl Filter {
    /// The terms to look up in the event index. Every event that the filter admits has one of them,
    /// unless there are none.
    pub(crate) fn terms(&self) -> Vec<IndexTerm<'_>> {
        let is_common =
            |kind| matches!(kind, EventKind::Append | EventKind::Edit | EventKind::Replace);
        match (&self.session, &self.agent) {
            (Some(session), _) => vec![IndexTerm::Session(session)],
            (_, Some(agent))
                if self.kinds.is_empty() || self.kinds.iter().copied().any(is_common) =>
            {
                vec![IndexTerm::Agent(agent)]
            }
            _ => {
                let mut kinds = BTreeSet::from_iter(self.kinds.iter().copied());
                // Half of a move shows as a create or a delete.
                if kinds.contains(&EventKind::Create) || kinds.contains(&EventKind::Delete) {
                    kinds.insert(EventKind::Move);
                }
                kinds.into_iter().map(IndexTerm::Kind).collect()
            }
        }
    }

    /// Whether the filter's agent and session are both among the terms.
    fn is_by<'a, M: Iterator<Item = IndexTerm<'a>>>(&self, terms: impl Fn() -> M) -> bool {
        let has = |wanted: IndexTerm<'_>| terms().any(|term| term == wanted);
        self.agent.as_ref().is_none_or(|agent| has(IndexTerm::Agent(agent)))
            && self.session.as_ref().is_none_or(|session| has(IndexTerm::Session(session)))
    }

    /// Makes the tests that do not depend on what the caller may see. An accepted change is both
    /// its reviewer's and its author's.
    pub(crate) fn admits(&self, entry: &Entry) -> bool {
        let is_for =
            |it| matches!(&entry.event, Event::Refused { refusal, .. } if refusal.reason == it);
        (self.is_by(|| IndexTerm::all_of(&entry.header, &entry.event))
            || self.is_by(|| IndexTerm::of_author(&entry.event)))
            && self.reason.is_none_or(is_for)
            && !matches!(self.since, Some(Moment::Time(since)) if entry.header.time < since)
            && !matches!(self.until, Some(Moment::Time(until)) if entry.header.time > until)
    }
}

/// Gives as much of an event as the caller may see in the audit log.
pub(super) fn audited(rights: &Rights<'_>, entry: Arc<Entry>) -> Result<Option<VisibleEvent>> {
    let actor = entry.header.actor.as_ref().map(|actor| &actor.agent);
    let is_allowed = match (&entry.event, entry.event.path()) {
        (event, _) if event.is_hidden() => false,
        (
            Event::Started { .. } | Event::Stopped | Event::Jumped { .. } | Event::Retention { .. },
            _,
        ) => true,
        (Event::Granted { agent, folder, .. }, _) if rights.answers_for(agent)? => {
            rights.reads(folder)?
        }
        (_, Some(_)) => return VisibleEvent::where_allowed(entry, |path| rights.manages(path)),
        (event, None) => {
            let Some(agent) = event.subject().or(actor) else { return Ok(None) };
            agent == rights.name() || rights.answers_for(agent)?
        }
    };
    Ok(is_allowed.then(|| VisibleEvent::whole(entry)))
}

pub(crate) fn require_auditor(rights: Rights<'_>) -> Result<Rights<'_>> {
    rights.require_manager("read the audit log")?;
    Ok(rights)
}

/// Lists events up to the revision of the list's first part, which is returned too.
pub fn list_events(
    view: &View,
    filter: &Filter,
    order: Order,
    paging: &Paging,
    size: Size<VisibleEvent>,
) -> Result<(Part<VisibleEvent>, Revision)> {
    let (at, cursor) = paging.cursor.pinned(view.state())?;
    let window = filter_window(view, filter, at)?.past(cursor, order);
    let (items, stopped_at) = find_events(view, filter, window, order, paging.limit(), size)?;
    let next_cursor = stopped_at.map(|id| Cursor::of(&[&at, &id])).unwrap_or_default();
    Ok((Part { items, next_cursor }, at))
}

/// Reads the next stretch of a followed log, and the last event looked at if there is more.
pub(crate) fn events_after(
    view: &View,
    filter: &Filter,
    after: Option<EventId>,
    size: Size<VisibleEvent>,
) -> Result<(Vec<VisibleEvent>, Option<EventId>)> {
    let window = match after {
        // The cursor is already past any time that the filter starts from.
        Some(_) if matches!(filter.since, Some(Moment::Time(_))) => {
            Window::new(Revision(0), view.revision())
        }
        _ => filter_window(view, filter, view.revision())?,
    };
    let window = window.past(after, Order::Ascending);
    find_events(view, filter, window, Order::Ascending, limits::REPLY_ITEMS, size)
}

pub(crate) fn filter_window(view: &View, filter: &Filter, at: Revision) -> Result<Window> {
    let since = match filter.since {
        Some(Moment::Revision(since)) => since,
        Some(Moment::Time(since)) => view.state().history.revision_before(since)?,
        None => Revision(0),
    };
    let until = if let Some(Moment::Revision(until)) = filter.until { until.min(at) } else { at };
    Ok(Window::new(since, until))
}

/// Returns the events found, and the last one looked at if the window holds more.
fn find_events(
    view: &View,
    filter: &Filter,
    window: Window,
    order: Order,
    limit: usize,
    size: Size<VisibleEvent>,
) -> Result<(Vec<VisibleEvent>, Option<EventId>)> {
    let (state, rights) = (view.state(), require_auditor(view.rights()?)?);
    let scope = filter.path.clone().map(Scope::new);
    let entries = match &scope {
        Some(scope)
            if !scope.path.is_folder() && !state.history.has_events_in(&scope.folder)? =>
        {
            state.history.entries_at(&scope.path, false, window, order)
        }
        _ => state.history.entries_with(&filter.terms(), window, order),
    };
    let wanted = |shown: &VisibleEvent| {
        (filter.kinds.is_empty() || filter.kinds.contains(&shown.kind()))
            && scope.as_ref().is_none_or(|scope| shown.paths().any(|path| scope.covers(path)))
    };

    gather(view, entries, limit, size, |entry| match filter.admits(&entry) {
        true => Ok(audited(&rights, entry)?.filter(wanted)),
        false => Ok(None),
    })
}

/// Fills one reply with the events that `show` gives, and returns the last one looked at if more follow.
pub(super) fn gather(
    view: &View,
    entries: Entries<'_>,
    limit: usize,
    size: Size<VisibleEvent>,
    show: impl Fn(Arc<Entry>) -> Result<Option<VisibleEvent>>,
) -> Result<(Vec<VisibleEvent>, Option<EventId>)> {
    let (mut found, mut last) = (Filling::new(limit, size), None);
    for (scanned, entry) in entries.enumerate() {
        if found.is_full() || scanned >= limits::REPLY_SCAN_ROWS {
            return Ok((found.items, last));
        }
        let entry = entry?;
        last = Some(entry.id());
        if let Some(shown) = show(entry)? {
            found.push(view.with_message(shown)?);
        }
    }
    Ok((found.items, None))
}
