//! Finding the events of one session, agent or kind without reading all the others.
//!
//! The log is cut into stretches, and the index has a row for each stretch in which a term occurs. Agents
//! and kinds are few and busy, so their stretches are long and cost next to no rows. A session's are single
//! revisions, since an undo must find all of it among a fleet's writes.

use memhold_model::{AgentName, EventKind, Revision, Session};

use super::history::{Entries, History, Window};
use crate::events::{Event, EventId, Header};
use crate::tables::{Key, Order, Rows, Span, merge};

/// What the log can be searched by.
#[derive(Clone, Copy, PartialEq)]
pub enum IndexTerm<'a> {
    Session(&'a Session),
    Agent(&'a AgentName),
    Kind(EventKind),
}

impl<'a> IndexTerm<'a> {
    /// Who wrote an accepted change, and in which session.
    pub fn of_author(event: &'a Event) -> impl Iterator<Item = Self> {
        let author = event.author();
        let session = author.and_then(|author| author.session.as_ref()).map(Self::Session);
        author.map(|author| Self::Agent(&author.agent)).into_iter().chain(session)
    }

    /// Those who took part in an event when it happened, and its kind.
    pub fn all_of(header: &'a Header, event: &'a Event) -> impl Iterator<Item = Self> {
        let (actor, lease) = (header.actor.as_ref(), event.lease());
        let terms = [
            actor.map(|actor| Self::Agent(&actor.agent)),
            actor.and_then(|actor| actor.via.as_ref()).map(Self::Agent),
            actor.and_then(|actor| actor.session.as_ref()).map(Self::Session),
            lease.map(|lease| Self::Agent(&lease.agent)),
            lease.and_then(|lease| lease.session.as_ref()).map(Self::Session),
            event.subject().map(Self::Agent),
            Some(Self::Kind(event.kind())),
        ];
        terms.into_iter().flatten()
    }

    fn revisions(self) -> u64 {
        if let Self::Session(_) = self { 1 } else { 256 }
    }

    /// The first revision of the stretch that a revision is in.
    fn start(self, revision: Revision) -> Revision {
        Revision(revision.0 - revision.0 % self.revisions())
    }

    fn key(self, revision: Revision) -> ((u8, &'a str), Revision) {
        let term = match self {
            Self::Session(session) => (b's', session.as_str()),
            Self::Agent(agent) => (b'a', agent.key()),
            Self::Kind(kind) => (b'k', kind.as_str()),
        };
        (term, self.start(revision))
    }
}

impl History {
    pub(super) fn add_terms(&mut self, header: &Header, events: &[Event]) {
        let mut recent = Vec::with_capacity(8);
        let shown = events.iter().filter(|event| !event.is_hidden());
        for term in shown
            .flat_map(|event| IndexTerm::all_of(header, event).chain(IndexTerm::of_author(event)))
        {
            if !recent.iter().rev().take(8).any(|known| *known == term) {
                self.index.put(term.key(header.revision), term.start(header.revision));
                recent.push(term);
            }
        }
    }

    /// The window's events that have any of these terms, and some others near them. The terms must be of one sort.
    /// With no terms, all of them.
    pub fn entries_with(
        &self,
        terms: &[IndexTerm<'_>],
        window: Window,
        order: Order,
    ) -> Entries<'_> {
        let starts = |term: &IndexTerm<'_>| -> Rows<'_, Revision> {
            let span = Span::all().from(term.key(window.after.revision));
            let rows = self.index.rows(&span.through(term.key(window.before.revision)), order);
            Box::new(rows.map(|start| start.map(|start| (start.to_shared(), *start))))
        };
        let (Some(first), Some(starts)) =
            (terms.first(), terms.iter().map(starts).reduce(|all, more| merge(all, more, order)))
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
