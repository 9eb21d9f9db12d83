//! Events as a caller sees them. Rights apply to the path that a page had at the time, so of a move
//! between a folder that the caller may read and one that it may not, it sees only one side.

use std::sync::Arc;

use memhold_core::Result;
use memhold_core::events::{Actor, Event, EventId, Header, ProposalEvent, Text};
use memhold_core::state::Entry;
use memhold_model::{EventKind, Path, Reason, Revision};

use super::view::View;
use crate::base::unless_erased;

pub struct VisibleEvent {
    pub entry: Arc<Entry>,
    pub side: Side,
    pub message: Option<Text>,
}

/// How much of a move the caller may see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Whole,
    /// The caller sees only where the page went, so the move shows as a create.
    Arrival,
    /// The caller sees only where the page was, so the move shows as a delete.
    Departure,
}

impl VisibleEvent {
    pub(super) fn whole(entry: Arc<Entry>) -> Self {
        Self { entry, side: Side::Whole, message: None }
    }

    /// Gives as much of an event as happened at allowed paths.
    pub(crate) fn where_allowed(
        entry: Arc<Entry>,
        allowed: impl Fn(&Path) -> Result<bool>,
    ) -> Result<Option<Self>> {
        let sees = |path: Option<&Path>| path.map(&allowed).transpose();
        let from = entry.event.page().and_then(|event| event.from.as_ref());
        let side = match (sees(entry.event.path())?, sees(from)?) {
            (Some(true), Some(true) | None) => Side::Whole,
            (Some(true), Some(false)) => Side::Arrival,
            (_, Some(true)) => Side::Departure,
            _ => return Ok(None),
        };
        Ok(Some(Self { entry, side, message: None }))
    }

    pub fn kind(&self) -> EventKind {
        match self.side {
            Side::Whole => self.entry.event.kind(),
            Side::Arrival => EventKind::Create,
            Side::Departure => EventKind::Delete,
        }
    }

    /// The event's path, and for a whole move the path that the page left.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let skipped = usize::from(self.side == Side::Departure);
        self.entry.event.paths().skip(skipped).take(if self.side == Side::Whole { 2 } else { 1 })
    }

    /// The event's actor. A lease that ran out is put down to its holder.
    pub fn actor(&self) -> Option<Actor> {
        self.entry.header.actor.clone().or_else(|| {
            let lease = self.entry.event.lease()?;
            Some(Actor { agent: lease.agent.clone(), session: lease.session.clone(), via: None })
        })
    }
}

/// A page, or a folder. A path without a last `/` stands for both.
#[derive(Clone, Debug)]
pub(crate) struct Scope {
    pub path: Path,
    pub folder: Path,
}

impl Scope {
    pub fn new(path: Path) -> Self {
        Self { folder: path.to_folder(), path }
    }

    pub fn covers(&self, path: &Path) -> bool {
        self.path == *path || self.folder.covers(path)
    }
}

impl View {
    /// A record's message, if it has one that has not been erased.
    pub(crate) fn message_at(&self, header: &Header) -> Result<Option<Text>> {
        if !header.has_message {
            return Ok(None);
        }
        unless_erased(self.stored(EventId::message(header.revision)))
    }

    /// Adds the event's message. That can speak of any page of its commit or proposal, so it shows
    /// only if all of them do.
    pub(super) fn with_message(&self, shown: VisibleEvent) -> Result<VisibleEvent> {
        let header = &shown.entry.header;
        if header.has_message
            && self.reads_record(header.revision)?
            && self.sees_proposal(&shown)?
        {
            return Ok(VisibleEvent { message: self.message_at(header)?, ..shown });
        }
        Ok(shown)
    }

    fn reads_record(&self, revision: Revision) -> Result<bool> {
        let rights = self.rights()?;
        let mut last = self.last_record_read.lock();
        if last.0 == revision {
            return Ok(last.1);
        }
        if rights.reads_everything() {
            return Ok(true);
        }
        let mut reads = true;
        for entry in self.state().history.entries_of(revision) {
            for path in entry?.event.paths() {
                reads = reads && rights.reads(path)?;
            }
        }
        *last = (revision, reads);
        Ok(reads)
    }

    /// Whether the caller sees the proposal whose reason or ending the event's message is, if any.
    fn sees_proposal(&self, shown: &VisibleEvent) -> Result<bool> {
        let id = match &shown.entry.event {
            Event::Proposal(ProposalEvent::Ended(id, ..) | ProposalEvent::Refiled(id)) => *id,
            Event::Proposal(_) | Event::Refused { .. } => shown.entry.header.revision,
            _ => return Ok(true),
        };
        match self.rights()?.proposal(id) {
            Err(why) if why.reason == Reason::NotFound => Ok(false),
            seen => seen.map(|_| true),
        }
    }
}
