//! Finding the events of one session, agent or kind without reading all the others.
//!
//! The log is cut into stretches, and a row marks each stretch in which a session, an agent or a
//! kind occurs. Agents and kinds are few and busy, so their stretches are long and cost next to no
//! rows. A session's are single revisions, since an undo must find all of it among a fleet's writes.

use memhold_model::{AgentName, EventKind, Revision, Session};

use crate::State;
use crate::history::{Entries, Window};
use crate::record::{Event, EventId, Header};
use crate::table::{Order, Rows, Span, merge};

#[derive(Clone, Copy, PartialEq)]
pub enum Mark<'a> {
    Session(&'a Session),
    Agent(&'a AgentName),
    Kind(EventKind),
}

impl<'a> Mark<'a> {
    /// Who wrote an accepted change, and in which session.
    pub fn of_author(event: &'a Event) -> impl Iterator<Item = Self> {
        let author = event.author();
        let session = author.and_then(|author| author.session.as_ref()).map(Self::Session);
        author.map(|author| Self::Agent(&author.agent)).into_iter().chain(session)
    }

    /// Those who took part in an event when it happened, and its kind.
    pub fn all_of(header: &'a Header, event: &'a Event) -> impl Iterator<Item = Self> {
        let (actor, lease) = (header.actor.as_ref(), event.lease());
        let marks = [
            actor.map(|actor| Self::Agent(&actor.agent)),
            actor.and_then(|actor| actor.via.as_ref()).map(Self::Agent),
            actor.and_then(|actor| actor.session.as_ref()).map(Self::Session),
            lease.map(|lease| Self::Agent(&lease.agent)),
            lease.and_then(|lease| lease.session.as_ref()).map(Self::Session),
            event.subject().map(Self::Agent),
            Some(Self::Kind(event.kind())),
        ];
        marks.into_iter().flatten()
    }

    fn revisions(self) -> u64 {
        if let Self::Session(_) = self { 1 } else { 256 }
    }

    /// The first revision of the stretch that a revision is in.
    fn start(self, revision: Revision) -> Revision {
        Revision(revision.0 - revision.0 % self.revisions())
    }

    fn key(self, revision: Revision) -> Vec<u8> {
        let (tag, name) = match self {
            Self::Session(session) => (b's', session.as_str()),
            Self::Agent(agent) => (b'a', agent.key()),
            Self::Kind(kind) => (b'k', kind.as_str()),
        };
        [&[tag], name.as_bytes(), &[0], &self.start(revision).0.to_be_bytes()].concat()
    }
}

impl State {
    pub(crate) fn mark(&mut self, header: &Header, events: &[Event]) {
        let mut recent = Vec::with_capacity(8);
        let shown = events.iter().filter(|event| !event.is_hidden());
        for mark in
            shown.flat_map(|event| Mark::all_of(header, event).chain(Mark::of_author(event)))
        {
            if !recent.iter().rev().take(8).any(|known| *known == mark) {
                self.marks.put(mark.key(header.revision), mark.start(header.revision));
                recent.push(mark);
            }
        }
    }

    /// The window's events that have any of these marks, which must be of one sort, among others.
    /// With no marks, all of them.
    pub fn entries_marked(&self, marks: &[Mark<'_>], window: Window, order: Order) -> Entries<'_> {
        let starts = |mark: &Mark<'_>| -> Rows<'_, Revision> {
            let span = Span::all().from(mark.key(window.after.revision));
            let rows = self.marks.rows(&span.through(mark.key(window.before.revision)), order);
            Box::new(rows.map(|start| start.map(|start| (start.0.to_be_bytes().into(), *start))))
        };
        let (Some(first), Some(starts)) =
            (marks.first(), marks.iter().map(starts).reduce(|all, more| merge(all, more, order)))
        else {
            return self.entries(window, order);
        };
        let revisions = first.revisions();
        Box::new(starts.flat_map(move |start| match start {
            Ok((_, Revision(start))) => {
                let after = EventId::last(Revision(start.saturating_sub(1))).max(window.after);
                let before = EventId::last(Revision(start + revisions - 1)).min(window.before);
                self.entries(Window { after, before }, order)
            }
            Err(why) => Box::new(std::iter::once(Err(why))),
        }))
    }
}
