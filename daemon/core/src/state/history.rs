//! Every event that was ever logged, in order and by path.
//!
//! `versions.rs` follows one page through these tables, and `event_index.rs` finds the events of a
//! session, an agent or a kind.

use std::sync::Arc;

use memhold_model::{Path, Reason, Refusal, Revision};
use minicbor::{Decode, Encode};

use crate::events::{Actor, Event, EventId, Header, Record, Timestamp};
use crate::tables::{
    AppendOnly, Folded, Key, Layered, Order, Resident, Result, Rows, Span, leading_path, merge,
    tables,
};

/// One event with its record's header, so that reading it costs the same in a commit of any size.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Entry {
    #[n(0)]
    pub header: Header,
    #[n(1)]
    pub index: u32,
    #[n(2)]
    pub event: Event,
}

impl Entry {
    pub fn id(&self) -> EventId {
        EventId { revision: self.header.revision, index: self.index }
    }

    /// Returns whose words a change brought: its proposal's author, or else whoever made it.
    pub fn writer(&self) -> Option<&Actor> {
        self.event.author().or(self.header.actor.as_ref())
    }
}

pub type Entries<'a> = Box<dyn Iterator<Item = Result<Arc<Entry>>> + 'a>;

/// The events strictly between two places in the log.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub after: EventId,
    pub before: EventId,
}

impl Window {
    /// Covers the revisions after `since`, up to and including `until`.
    pub fn new(since: Revision, until: Revision) -> Self {
        Self { after: EventId::last(since), before: EventId::last(until) }
    }

    /// Covers the events of one commit.
    pub fn of(revision: Revision) -> Self {
        Self::new(Revision(revision.0.saturating_sub(1)), revision)
    }

    /// Returns the part of this window that is also in `other`.
    pub(super) fn within(self, other: Self) -> Self {
        Self { after: self.after.max(other.after), before: self.before.min(other.before) }
    }

    /// Returns what is left of the window once a reader going in `order` has seen `cursor`.
    pub fn past(self, cursor: Option<EventId>, order: Order) -> Self {
        match (cursor, order) {
            (None, _) => self,
            (Some(id), Order::Ascending) => Self { after: self.after.max(id), ..self },
            (Some(id), Order::Descending) => Self { before: self.before.min(id), ..self },
        }
    }
}

/// The last restore or salvage, after which the revision counter jumped.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct LastJump {
    #[n(0)]
    pub restored: Revision,
    #[n(1)]
    pub revision: Revision,
    #[n(2)]
    pub time: Timestamp,
}

tables! {
    pub struct History {
        events: AppendOnly<EventId, Entry> = "events",
        /// The flag is set for page events. They are kept apart, so that finding a version passes
        /// over no leases or refusals.
        by_path: AppendOnly<((Path, bool), EventId), EventId> = "events_by_path",
        /// The event index, which `event_index.rs` explains.
        pub(super) index: AppendOnly<((u8, String), Revision), Revision> = "marks",
        /// Each record that entered another ten-minute period of the wall clock.
        periods: Layered<(u64, Revision), Revision> = "periods",
        jump: Resident<(), LastJump> = "jump",
    }
    unstored {
        /// The revision and the time of the last record.
        pub(super) revision: Revision,
        pub(super) time: Timestamp,
        /// The last event whose terms were added to the event index.
        pub(super) indexed: Option<Arc<Entry>>,
        /// The last revisions that the stored rows and the frozen rows reach.
        pub(super) stored: Revision,
        pub(super) frozen: Revision,
    }
}

/// Returns the number of the ten-minute period that a time is in.
fn period(time: Timestamp) -> u64 {
    time.0 / 600_000_000
}

impl History {
    pub(super) fn add(&mut self, record: &Record) {
        let header = &record.header;
        for (index, event) in (0..).zip(&record.events) {
            let id = EventId { revision: header.revision, index };
            if !event.is_hidden() {
                for path in event.paths() {
                    self.by_path.put(((path, event.page().is_some()), id), id);
                }
            }
            let entry = Arc::new(Entry { header: header.clone(), index, event: event.clone() });
            self.events.put(id, entry.clone());
            if !event.is_hidden() {
                self.add_terms(entry);
            }
        }
        if period(header.time) != period(self.time) || self.revision.0 == 0 {
            self.periods.put((period(header.time), header.revision), header.revision);
        }
        (self.revision, self.time) = (header.revision, header.time);
    }

    pub(super) fn note_jump(&mut self, header: &Header, restored: Revision) {
        self.jump.put((), LastJump { restored, revision: header.revision, time: header.time });
    }

    pub fn last_jump(&self) -> Option<LastJump> {
        self.jump.get(()).copied()
    }

    pub fn entry(&self, id: EventId) -> Result<Option<Arc<Entry>>> {
        self.events.get(id)
    }

    pub fn entries(&self, window: Window, order: Order) -> Entries<'_> {
        let span = Span::all().after(window.after).before(window.before);
        if window.after < EventId::last(self.stored) {
            return Box::new(self.events.rows(&span, order));
        }
        Box::new(self.events.scan_recent(&span, order).map(|row| Ok(row?.1)))
    }

    /// Returns the events of one commit, in order.
    pub fn entries_of(&self, revision: Revision) -> Entries<'_> {
        self.entries(Window::of(revision), Order::Ascending)
    }

    /// Returns the events at exactly this path: all of them, or only the page events.
    pub fn entries_at(
        &self,
        path: &Path,
        only_pages: bool,
        window: Window,
        order: Order,
    ) -> Entries<'_> {
        let ids = |is_page_event: bool| -> Rows<'_, EventId> {
            let at = (path, is_page_event);
            let span = Span::under(at).after((at, window.after)).before((at, window.before));
            Box::new(self.by_path.rows(&span, order).map(|id| id.map(|id| (id.to_shared(), *id))))
        };
        let ids = if only_pages { ids(true) } else { merge(ids(true), ids(false), order) };
        Box::new(ids.map(|row| {
            let (_, id) = row?;
            let missing = || Refusal::new(Reason::Damaged, format!("event {id} is missing"));
            self.entry(id)?.ok_or_else(missing)
        }))
    }

    /// Returns the events at the paths of a span, by path and then by revision. At the path `start.0`
    /// it begins with the page event `start.1`. Each comes with the folded path at which it is listed,
    /// and is `None` unless it is a page event. A move is listed at both of its paths.
    pub fn changes_in<'a>(
        &'a self,
        span: &Span<Path>,
        start: (Folded<'_>, EventId),
    ) -> impl Iterator<Item = Result<(Path, Option<Arc<Entry>>)>> + use<'a> {
        let span = span.leading().from(((start.0, true), start.1));
        self.by_path.scan(&span, Order::Ascending).map(|row| {
            let (key, id) = row?;
            let path = leading_path(&key);
            let is_page_event = key.get(path.key().len() + 1) == Some(&1);
            Ok((path, if is_page_event { self.entry(*id)? } else { None }))
        })
    }

    /// Says whether anything ever happened in a folder.
    pub fn has_events_in(&self, folder: &Path) -> Result<bool> {
        Ok(self.by_path.first(&Span::<Path>::prefix(folder).cast(), Order::Ascending)?.is_some())
    }

    /// Returns a revision up to which every record is older than `time`, however the clock has
    /// stepped.
    pub fn revision_before(&self, time: Timestamp) -> Result<Revision> {
        let later = Span::all().from((period(time), Revision(0)));
        let mut firsts = self.periods.rows(&later, Order::Ascending);
        firsts.try_fold(self.revision, |before, first| Ok(before.min(Revision(first?.0 - 1))))
    }

    /// Says whether this log has the revision, which is then not from its future, a torn batch, a
    /// stretch that a restore lost, or another store. Every log has 0, which is before everything.
    pub fn has_revision(&self, revision: Revision) -> Result<bool> {
        Ok(revision.0 == 0 || self.events.get(EventId::first(revision))?.is_some())
    }

    /// Returns the last revision before this one that the log has.
    pub fn revision_preceding(&self, revision: Revision) -> Result<Revision> {
        let earlier = Window { after: EventId::default(), before: EventId::first(revision) };
        let last = self.entries(earlier, Order::Descending).next().transpose()?;
        Ok(last.map_or(Revision(0), |entry| entry.header.revision))
    }

    /// Refuses a cursor whose reader may have seen what this store does not have.
    pub fn check_cursor(&self, revision: Revision) -> Result<()> {
        let message = match self.last_jump() {
            Some(jump) if (1..jump.revision.0).contains(&revision.0) => {
                format!("revision {revision} is from before the store was restored")
            }
            _ if self.has_revision(revision)? => return Ok(()),
            _ => format!(
                "revision {revision} is not in this store's history, which has reached {}",
                self.revision
            ),
        };
        Err(Refusal::new(Reason::Resync, message))
    }
}
