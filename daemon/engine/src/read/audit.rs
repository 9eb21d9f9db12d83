//! The audit log: every kind of event, for those who manage where it happened.

use std::collections::BTreeSet;
use std::sync::Arc;

use memhold_core::access::Rights;
use memhold_core::history::{Entry, Window};
use memhold_core::marks::Mark;
use memhold_core::record::{Event, EventId};
use memhold_core::table::Order;
use memhold_core::{Result, Timestamp};
use memhold_model::{AgentName, EventKind, Path, Revision, Session, limits};

use super::{Paging, Part, Scope, Shown, View, bad_cursor};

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
    /// Empty is any.
    pub kinds: Vec<EventKind>,
    pub since: Option<Moment>,
    pub until: Option<Moment>,
}

impl Filter {
    /// Every event that it admits has one of these, unless there are none.
    pub(crate) fn marks(&self) -> Vec<Mark<'_>> {
        let is_common =
            |kind| matches!(kind, EventKind::Append | EventKind::Edit | EventKind::Replace);
        match (&self.session, &self.agent) {
            (Some(session), _) => vec![Mark::Session(session)],
            (_, Some(agent))
                if self.kinds.is_empty() || self.kinds.iter().copied().any(is_common) =>
            {
                vec![Mark::Agent(agent)]
            }
            _ => {
                // Half of a move shows as a create or a delete.
                let is_half =
                    |kind: &EventKind| matches!(kind, EventKind::Create | EventKind::Delete);
                let moves = self.kinds.iter().any(is_half).then_some(EventKind::Move);
                BTreeSet::from_iter(self.kinds.iter().copied().chain(moves))
                    .into_iter()
                    .map(Mark::Kind)
                    .collect()
            }
        }
    }

    /// Whether its agent and its session are both among the marks.
    fn is_by<'a, M: Iterator<Item = Mark<'a>>>(&self, marks: impl Fn() -> M) -> bool {
        let has = |wanted: Mark<'_>| marks().any(|mark| mark == wanted);
        self.agent.as_ref().is_none_or(|agent| has(Mark::Agent(agent)))
            && self.session.as_ref().is_none_or(|session| has(Mark::Session(session)))
    }

    /// The tests that do not depend on what the caller may see. An accepted change is both its
    /// reviewer's and its author's.
    pub(crate) fn admits(&self, entry: &Entry) -> bool {
        (self.is_by(|| Mark::all_of(&entry.header, &entry.event))
            || self.is_by(|| Mark::of_author(&entry.event)))
            && !matches!(self.since, Some(Moment::Time(since)) if entry.header.time < since)
            && !matches!(self.until, Some(Moment::Time(until)) if entry.header.time > until)
    }
}

pub(super) fn audited(rights: &Rights<'_>, entry: Arc<Entry>) -> Result<Option<Shown>> {
    let actor = entry.header.actor.as_ref().map(|actor| &actor.agent);
    let is_allowed = match (&entry.event, entry.event.path()) {
        (event, _) if event.is_hidden() => false,
        (
            Event::Started { .. } | Event::Stopped | Event::Jumped { .. } | Event::Expired { .. },
            _,
        ) => true,
        (Event::Granted { agent, folder, .. }, _) if rights.answers_for(agent) => {
            rights.reads(folder)?
        }
        (_, Some(_)) => return Shown::where_allowed(entry, |path| rights.manages(path)),
        (event, None) => event
            .subject()
            .or(actor)
            .is_some_and(|agent| agent == rights.name() || rights.answers_for(agent)),
    };
    Ok(is_allowed.then(|| Shown::whole(entry)))
}

impl View {
    pub(crate) fn require_auditor(&self) -> Result<Rights<'_>> {
        let rights = self.rights()?;
        rights.require_manager("read the audit log")?;
        Ok(rights)
    }

    /// Events up to the revision of the list's first part, which is returned too.
    pub fn events(
        &self,
        filter: &Filter,
        order: Order,
        paging: &Paging,
    ) -> Result<(Part<Shown>, Revision)> {
        let (at, cursor) = match paging.pinned(self.state())? {
            Some((at, cursor)) => (at, Some(EventId::parse(cursor).ok_or_else(bad_cursor)?)),
            None => (self.revision(), None),
        };
        let window = self.window(filter, at)?.past(cursor, order);
        let (items, stopped_at) = self.search(filter, window, order, paging.limit())?;
        let next_cursor = stopped_at.map_or(String::new(), |id| format!("{at}:{id}"));
        Ok((Part { items, next_cursor }, at))
    }

    pub(crate) fn follow(
        &self,
        filter: &Filter,
        after: Option<EventId>,
    ) -> Result<(Vec<Shown>, Option<EventId>)> {
        let window = match after {
            // The cursor is already past any time that the filter starts from.
            Some(_) if matches!(filter.since, Some(Moment::Time(_))) => {
                Window::new(Revision(0), self.revision())
            }
            _ => self.window(filter, self.revision())?,
        };
        self.search(
            filter,
            window.past(after, Order::Ascending),
            Order::Ascending,
            limits::REPLY_ITEMS,
        )
    }

    pub(crate) fn window(&self, filter: &Filter, at: Revision) -> Result<Window> {
        let since = match filter.since {
            Some(Moment::Revision(since)) => since,
            Some(Moment::Time(since)) => self.state().revision_before(since)?,
            None => Revision(0),
        };
        let until =
            if let Some(Moment::Revision(until)) = filter.until { until.min(at) } else { at };
        Ok(Window::new(since, until))
    }

    /// Returns the events found, and the last one looked at if the window holds more.
    fn search(
        &self,
        filter: &Filter,
        window: Window,
        order: Order,
        limit: usize,
    ) -> Result<(Vec<Shown>, Option<EventId>)> {
        let (state, rights) = (self.state(), self.require_auditor()?);
        let scope = filter.path.clone().map(Scope::new);
        let entries = match &scope {
            Some(scope) if !scope.path.is_folder() && !state.has_events_in(&scope.folder)? => {
                state.entries_at(&scope.path, false, window, order)
            }
            _ => state.entries_marked(&filter.marks(), window, order),
        };
        let wanted = |shown: &Shown| {
            (filter.kinds.is_empty() || filter.kinds.contains(&shown.kind()))
                && scope.as_ref().is_none_or(|scope| shown.paths().any(|path| scope.covers(path)))
        };

        let (mut found, mut bytes, mut last) = (Vec::new(), 0, None);
        for (scanned, entry) in entries.enumerate() {
            if found.len() >= limit
                || bytes >= limits::REPLY_BYTES
                || scanned >= limits::REPLY_SCAN_ROWS
            {
                return Ok((found, last));
            }
            let entry = entry?;
            last = Some(entry.id());
            if filter.admits(&entry)
                && let Some(shown) = audited(&rights, entry)?.filter(wanted)
            {
                let shown = self.with_message(shown)?;
                bytes += shown.bytes();
                found.push(shown);
            }
        }
        Ok((found, None))
    }
}
