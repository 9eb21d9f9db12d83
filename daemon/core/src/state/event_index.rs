//! Finding the events of one session, agent or kind without reading all the others.
//!
//! The log is cut into stretches, and the index has a row for each stretch in which a term occurs.
//! Agents and kinds are few and busy, so their stretches are long and cost next to no rows. A
//! session's stretches are single revisions, since an undo must find all its events among a fleet's
//! writes.

use std::sync::Arc;

use memhold_model::{AgentName, EventKind, Revision, Session};

use super::history::{Entries, Entry, History, Window};
use crate::events::{Event, Header};
use crate::tables::{Key, Order, Result, Rows, Span, merge};

/// What the log can be searched by.
#[derive(Clone, Copy, PartialEq)]
pub enum IndexTerm<'a> {
    Session(&'a Session),
    Agent(&'a AgentName),
    Kind(EventKind),
}

impl<'a> IndexTerm<'a> {
    /// Returns the agent that wrote an accepted change, and its session.
    pub fn of_author(event: &'a Event) -> impl Iterator<Item = Self> {
        let author = event.author();
        let session = author.and_then(|author| author.session.as_ref()).map(Self::Session);
        author.map(|author| Self::Agent(&author.agent)).into_iter().chain(session)
    }

    /// Returns the agents and sessions that took part in an event when it happened, and its kind.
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

    fn of_entry(Entry { header, event, .. }: &'a Entry) -> impl Iterator<Item = Self> {
        Self::all_of(header, event).chain(Self::of_author(event))
    }

    /// Returns how many revisions one of this term's stretches has.
    fn revisions(self) -> u64 {
        if let Self::Session(_) = self { 1 } else { 256 }
    }

    /// Returns the first revision of the stretch that a revision is in.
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
    pub(super) fn add_terms(&mut self, entry: Arc<Entry>) {
        let revision = entry.header.revision;
        let last = self.indexed.take();
        for term in IndexTerm::of_entry(&entry) {
            // An event mostly repeats the terms of the one before, and skipping those spares writes.
            let is_known = last.as_ref().is_some_and(|last| {
                term.start(last.header.revision) == term.start(revision)
                    && IndexTerm::of_entry(last).any(|known| known == term)
            });
            if !is_known {
                self.index.put(term.key(revision), term.start(revision));
            }
        }
        self.indexed = Some(entry);
    }

    /// Returns each session label, from the last in the alphabet to the first, with the revision at which
    /// it was last used. It costs one seek for each.
    pub fn sessions(&self) -> impl Iterator<Item = Result<(Session, Revision)>> {
        let labels = Span::all().from(((b's', ""), Revision(0))).before(((b't', ""), Revision(0)));
        let mut last = None::<Session>;
        let mut next = move || {
            let end = last.as_ref().map(|label| IndexTerm::Session(label).key(Revision(0)));
            let span = end.map_or(labels.clone(), |end| labels.clone().before(end));
            let row = self.index.scan(&span, Order::Descending).next().transpose()?;
            let Some((key, revision)) = row else { return Ok(None) };
            let label = key.iter().skip(1).copied().take_while(|byte| *byte != 0);
            last = Some(Session::stored(&String::from_utf8_lossy(&Vec::from_iter(label))));
            Ok(last.clone().map(|label| (label, *revision)))
        };
        std::iter::from_fn(move || next().transpose())
    }

    /// Returns the window's events that have any of these terms, and some others near them. The
    /// terms must be of one variant. With no terms, it returns all the window's events.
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
        let starts = terms.iter().map(starts).reduce(|all, more| merge(all, more, order));
        let Some(starts) = starts else { return self.entries(window, order) };
        let revisions = terms[0].revisions();
        Box::new(starts.flat_map(move |start| match start {
            Ok((_, Revision(start))) => {
                let last = Revision(start + revisions - 1);
                let stretch = Window::new(Revision(start.saturating_sub(1)), last);
                self.entries(stretch.within(window), order)
            }
            Err(why) => Box::new(std::iter::once(Err(why))),
        }))
    }
}
