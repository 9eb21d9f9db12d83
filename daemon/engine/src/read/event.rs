//! Events as a caller sees them, and the page events that a watch sends.

use std::sync::Arc;

use memhold_core::Result;
use memhold_core::access::Rights;
use memhold_core::history::{Entry, Window};
use memhold_core::proposal::ProposalEvent;
use memhold_core::record::{Actor, Event, EventId, Header};
use memhold_core::table::{Order, encode};
use memhold_core::text::{Text, Texts};
use memhold_model::{EventKind, Path, Reason, Revision};

use super::{View, unless_erased};

/// A watch's reply takes no new commit past this many events, which with the largest commit on
/// top still fits in a message.
pub(crate) const WATCH_EVENTS: usize = 256;
/// A watch reads on the thread that serves calls, so each turn is kept short.
const WATCH_SCAN_ROWS: usize = 2048;

pub struct Shown {
    pub entry: Arc<Entry>,
    pub side: Side,
    pub message: Option<Text>,
}

/// How much of a move the caller may see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Whole,
    /// Only where it went: it shows as a create.
    Arrival,
    /// Only where it was: it shows as a delete.
    Departure,
}

impl Shown {
    pub(super) fn whole(entry: Arc<Entry>) -> Self {
        Self { entry, side: Side::Whole, message: None }
    }

    /// As much of an event as happened at allowed paths.
    pub(super) fn where_allowed(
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

    /// Who did it. A lease that ran out is put down to its holder.
    pub fn actor(&self) -> Option<Actor> {
        self.entry.header.actor.clone().or_else(|| {
            let lease = self.entry.event.lease()?;
            Some(Actor { agent: lease.agent.clone(), session: lease.session.clone(), via: None })
        })
    }

    /// At least its size in a reply, where hashes are hexadecimal and some fields come twice.
    pub(super) fn bytes(&self) -> usize {
        let mut stored = Vec::new();
        encode(&*self.entry, &mut stored);
        2 * stored.len() + 64 + self.message.as_ref().map_or(0, |message| message.len())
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

    fn show(&self, entry: Arc<Entry>, rights: Rights<'_>) -> Result<Option<Shown>> {
        // A proposal is news only to the page's owner.
        let is_page_event = entry.event.page().is_some();
        let shown = Shown::where_allowed(entry, |path| {
            if is_page_event { rights.reads(path) } else { rights.owns(path) }
        })?;
        Ok(shown.filter(|shown| shown.paths().any(|path| self.covers(path))))
    }
}

impl View {
    /// A record's message, if it has one that has not been erased.
    pub(crate) fn message_at(&self, header: &Header) -> Result<Option<Text>> {
        let read = || unless_erased(self.engine.0.texts.stored(EventId::message(header.revision)));
        Ok(header.has_message.then(read).transpose()?.flatten())
    }

    /// A message can speak of any page of its commit or proposal, so it shows only if all of them do.
    pub(super) fn with_message(&self, shown: Shown) -> Result<Shown> {
        let header = &shown.entry.header;
        if header.has_message
            && self.reads_record(header.revision)?
            && self.sees_proposal(&shown)?
        {
            return Ok(Shown { message: self.message_at(header)?, ..shown });
        }
        Ok(shown)
    }

    fn reads_record(&self, revision: Revision) -> Result<bool> {
        let (rights, mut last) = (self.rights()?, self.last_record_read.lock());
        if last.0 == revision {
            return Ok(last.1);
        }
        if rights.reads_everything() {
            return Ok(true);
        }
        let mut reads = true;
        for entry in self.state().entries(Window::of(revision), Order::Ascending) {
            reads = entry?.event.paths().try_fold(reads, |all, path| {
                Ok::<_, memhold_model::Refusal>(all && rights.reads(path)?)
            })?;
        }
        *last = (revision, reads);
        Ok(reads)
    }

    /// Whether the caller sees the proposal whose reason or ending the event's message is, if any.
    fn sees_proposal(&self, shown: &Shown) -> Result<bool> {
        let id = match &shown.entry.event {
            Event::Proposal(ProposalEvent::Ended(id, ..) | ProposalEvent::Refiled(id)) => *id,
            Event::Proposal(_) | Event::Refused { .. } => shown.entry.header.revision,
            _ => return Ok(true),
        };
        match self.rights()?.proposal(self.state(), id) {
            Err(why) if why.reason == Reason::NotFound => Ok(false),
            seen => seen.map(|_| true),
        }
    }

    /// The page events of whole commits after `since`, and the revision up to which it looked.
    pub(crate) fn changes(&self, scope: &Scope, since: Revision) -> Result<(Vec<Shown>, Revision)> {
        let (state, rights) = (self.state(), self.rights()?);
        let (mut events, mut seen) = (Vec::new(), since);
        let window = Window::new(since, state.revision());
        for (scanned, entry) in state.entries(window, Order::Ascending).enumerate() {
            let entry = entry?;
            if entry.header.revision > seen
                && (events.len() >= WATCH_EVENTS || scanned >= WATCH_SCAN_ROWS)
            {
                break;
            }
            seen = entry.header.revision;
            if entry.event.is_watched() && entry.event.paths().any(|path| scope.covers(path)) {
                events.extend(scope.show(entry, rights)?);
            }
        }
        Ok((events, seen))
    }

    /// What the caller may see of page events that are in the scope.
    pub(crate) fn show(&self, scope: &Scope, entries: Vec<Arc<Entry>>) -> Result<Vec<Shown>> {
        let rights = self.rights()?;
        entries.into_iter().filter_map(|entry| scope.show(entry, rights).transpose()).collect()
    }
}
