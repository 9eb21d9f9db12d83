//! The past: events in order, events by path, and a page's versions through its moves.

use std::sync::Arc;

use memhold_model::{Path, Reason, Refusal, Revision};
use minicbor::{Decode, Encode};

use crate::page::{How, Page, PageEvent};
use crate::record::{Actor, Event, EventId, Header, Record};
use crate::table::{Order, Span, merge};
use crate::{Result, State, Timestamp};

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

    /// Whose words a change brought: its proposal's author, or else whoever made it.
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
    /// The revisions after `since`, up to and including `until`.
    pub fn new(since: Revision, until: Revision) -> Self {
        Self { after: EventId::last(since), before: EventId::last(until) }
    }

    /// The events of one commit.
    pub fn of(revision: Revision) -> Self {
        Self::new(Revision(revision.0.saturating_sub(1)), revision)
    }

    /// What is left of the window once a reader going in `order` has seen `cursor`.
    pub fn past(self, cursor: Option<EventId>, order: Order) -> Self {
        match (cursor, order) {
            (None, _) => self,
            (Some(id), Order::Ascending) => Self { after: self.after.max(id), ..self },
            (Some(id), Order::Descending) => Self { before: self.before.min(id), ..self },
        }
    }

    fn span(self, prefix: &[u8]) -> Span {
        let key = |id: EventId| [prefix, &id.to_key()].concat();
        Span::prefix(prefix).after(key(self.after)).before(key(self.before))
    }
}

/// Page events are indexed apart from the rest, so that finding a version passes over no leases
/// or refusals. No path has a NUL, so one path's keys are never a prefix of another's.
fn path_prefix(path: &Path, is_page_event: bool) -> Vec<u8> {
    // With room for the id that follows.
    let mut prefix = Vec::with_capacity(path.key().len() + 2 + size_of::<EventId>());
    prefix.extend(path.key().as_bytes());
    prefix.extend([0, u8::from(is_page_event)]);
    prefix
}

/// The ten-minute period of the wall clock that a time falls in.
fn period(time: Timestamp) -> [u8; 8] {
    (time.0 / 600_000_000).to_be_bytes()
}

/// A stretch of a page's life at one path.
pub(crate) struct Stay {
    pub path: Path,
    pub window: Window,
}

impl State {
    pub(crate) fn index_events(&mut self, record: &Record) {
        let header = &record.header;
        for (index, event) in (0..).zip(&record.events) {
            let id = EventId { revision: header.revision, index };
            if !event.is_hidden() {
                for path in event.paths() {
                    let mut key = path_prefix(path, event.page().is_some());
                    key.extend(id.to_key());
                    self.events_by_path.put(key, id);
                }
            }
            self.events
                .put(id.to_key(), Entry { header: header.clone(), index, event: event.clone() });
        }
        if period(header.time) != period(self.reached.time) || self.revision().0 == 0 {
            let key = [period(header.time), header.revision.0.to_be_bytes()].concat();
            self.periods.put(key, header.revision);
        }
    }

    pub fn entries(&self, window: Window, order: Order) -> Entries<'_> {
        let span = window.span(&[]);
        if window.after < EventId::last(self.stored) {
            return Box::new(self.events.rows(&span, order));
        }
        Box::new(self.events.scan_recent(&span, order).map(|row| Ok(row?.1)))
    }

    /// The events at exactly this path: all of them, or only the page events.
    pub fn entries_at(
        &self,
        path: &Path,
        only_pages: bool,
        window: Window,
        order: Order,
    ) -> Entries<'_> {
        let ids = |is_page_event: bool| -> crate::table::Rows<'_, EventId> {
            let span = window.span(&path_prefix(path, is_page_event));
            let rows = self.events_by_path.rows(&span, order);
            Box::new(rows.map(|id| id.map(|id| (id.to_key().into(), *id))))
        };
        let ids = if only_pages { ids(true) } else { merge(ids(true), ids(false), order) };
        Box::new(ids.map(|row| {
            let (key, id) = row?;
            let missing = || Refusal::new(Reason::Damaged, format!("event {id} is missing"));
            self.events.get(key)?.ok_or_else(missing)
        }))
    }

    /// The page events in a folder or at a page, by path and then by revision, from `start` on. Each
    /// comes with the folded path at which it is listed: a move is listed at both of its own.
    pub fn changes_in<'a>(
        &'a self,
        scope: &Path,
        start: Option<(&str, EventId)>,
    ) -> impl Iterator<Item = Result<(String, Arc<Entry>)>> + use<'a> {
        let span = match scope.is_folder() {
            true => Span::prefix(scope.key()),
            false => Span::prefix(path_prefix(scope, true)),
        };
        let start = start.map(|(key, id)| [key.as_bytes(), &[0, 1], &id.to_key()].concat());
        let rows =
            self.events_by_path.scan(&span.from(start.unwrap_or_default()), Order::Ascending);
        let change = |row: Result<(crate::table::Key, Arc<EventId>)>| {
            let (key, id) = row?;
            let prefix = &key[..key.len().saturating_sub(id.to_key().len())];
            let Some(path) = prefix.strip_suffix(&[0, 1]) else { return Ok(None) };
            let entry = self.events.get(id.to_key())?;
            Ok(entry.map(|entry| (String::from_utf8_lossy(path).into_owned(), entry)))
        };
        rows.filter_map(move |row| change(row).transpose())
    }

    /// The events of one page from `first` on, through its moves.
    pub fn versions_from(&self, first: Arc<Entry>) -> Result<Vec<Arc<Entry>>> {
        let mut versions = vec![first];
        while let Some(last) = versions.last().cloned()
            && let Some(known) = last.event.page().map(|event| &event.page)
        {
            let (window, count) = (Window::new(known.revision, self.revision()), versions.len());
            for entry in self.entries_at(&known.path, true, window, Order::Ascending) {
                let entry = entry?;
                let Some(event) = entry.event.page().filter(|event| event.page.id == known.id)
                else {
                    return Ok(versions);
                };
                let has_left = event.page.path != known.path;
                versions.push(entry);
                if has_left {
                    break;
                }
            }
            if versions.len() == count {
                break;
            }
        }
        Ok(versions)
    }

    /// The page that a version is of, as it is now and wherever it has moved. `None` if it is deleted.
    pub fn follow(&self, mut known: Page) -> Result<Option<Page>> {
        let id = known.id;
        let is_its = |entry: &Arc<Entry>| entry.event.page().is_some_and(|it| it.page.id == id);
        loop {
            if let Some(here) = self.pages.get(known.path.key())?.filter(|here| here.id == id) {
                return Ok(Some(Page::clone(&here)));
            }
            let Some(left) = self.departures.get(known.path.key())? else { return Ok(None) };
            // It is mostly the last to have left the path, which spares a walk through its versions.
            let mut last = self.last_change(&known.path, left.revision)?.filter(is_its);
            if last.is_none()
                && let Some(first) = self.last_change(&known.path, known.revision)?.filter(is_its)
            {
                last = self.versions_from(first)?.pop();
            }
            match last.as_ref().and_then(|last| last.event.page()) {
                Some(event) if event.page.revision > known.revision => known = event.page.clone(),
                _ => return Ok(None),
            }
        }
    }

    /// The version that a page event changed.
    pub fn version_before(&self, event: &PageEvent) -> Result<Option<Page>> {
        let path = event.from.as_ref().unwrap_or(&event.page.path);
        event.previous.map_or(Ok(None), |previous| self.page_at(path, previous))
    }

    /// Whether anything ever happened in a folder.
    pub fn has_events_in(&self, folder: &Path) -> Result<bool> {
        Ok(self.events_by_path.first(&Span::prefix(folder.key()), Order::Ascending)?.is_some())
    }

    /// A revision up to which every record is older than `time`, however the clock has stepped.
    pub fn revision_before(&self, time: Timestamp) -> Result<Revision> {
        let mut later = self.periods.rows(&Span::all().from(period(time)), Order::Ascending);
        later.try_fold(self.revision(), |before, first| Ok(before.min(Revision(first?.0 - 1))))
    }

    /// Whether this log has the revision: it is not from its future, a torn batch, a stretch that a
    /// restore lost, or another store. It has 0, which is before everything.
    pub fn has_revision(&self, revision: Revision) -> Result<bool> {
        Ok(revision.0 == 0 || self.events.get(EventId::first(revision).to_key())?.is_some())
    }

    /// The last revision before this one that the log has.
    pub fn revision_preceding(&self, revision: Revision) -> Result<Revision> {
        let earlier = Window { after: EventId::default(), before: EventId::first(revision) };
        let last = self.entries(earlier, Order::Descending).next().transpose()?;
        Ok(last.map_or(Revision(0), |entry| entry.header.revision))
    }

    /// Refuses a cursor whose reader may have seen what this store does not have.
    pub fn check_cursor(&self, revision: Revision) -> Result<()> {
        let message = match self.jump.get([]) {
            Some(jump) if (1..jump.revision.0).contains(&revision.0) => {
                format!("revision {revision} is from before the store was restored")
            }
            _ if self.has_revision(revision)? => return Ok(()),
            _ => format!(
                "revision {revision} is not in this store's history, which has reached {}",
                self.revision()
            ),
        };
        Err(Refusal::new(Reason::Resync, message))
    }

    /// The last page event at a path, up to a revision.
    pub fn last_change(&self, path: &Path, at: Revision) -> Result<Option<Arc<Entry>>> {
        self.entries_at(path, true, Window::new(Revision(0), at), Order::Descending)
            .next()
            .transpose()
    }

    /// The page that stood at a path at a revision.
    pub fn page_at(&self, path: &Path, at: Revision) -> Result<Option<Page>> {
        let entry = self.last_change(path, at)?;
        let event = entry.as_ref().and_then(|entry| entry.event.page());
        Ok(event.filter(|event| event.leaves_page_at(path)).map(|event| event.page.clone()))
    }

    /// The events of the page that stood at `path` last, as of `at`: from its creation, through
    /// its moves, to its latest change or its departure from `path`.
    pub fn versions(
        &self,
        path: &Path,
        at: Revision,
        window: Window,
        order: Order,
    ) -> Result<Entries<'_>> {
        let stays = self.stays(path, at)?.into_iter().rev();
        Ok(Box::new(order.arrange(stays).flat_map(move |stay| {
            let after = stay.window.after.max(window.after);
            let before = stay.window.before.min(window.before);
            self.entries_at(&stay.path, true, Window { after, before }, order)
        })))
    }

    /// The version that the page last at `path` had at a revision, under whatever path.
    pub fn version_at(&self, path: &Path, at: Revision) -> Result<Option<Page>> {
        let window = Window::new(Revision(0), at);
        let entry = self.versions(path, self.revision(), window, Order::Descending)?.next();
        let entry = entry.transpose()?;
        let event = entry.as_ref().and_then(|entry| entry.event.page());
        Ok(event.filter(|event| event.how != How::Delete).map(|event| event.page.clone()))
    }

    /// Newest first.
    pub(crate) fn stays(&self, path: &Path, at: Revision) -> Result<Vec<Stay>> {
        let mut stays = Vec::new();
        let mut next = Some((path.clone(), at));
        while let Some((path, until)) = next.take() {
            let Some(entry) = self.last_change(&path, until)? else { break };
            let Some(event) = entry.event.page() else { break };
            // A move away describes the page at its new path; its stay here is in the one before.
            let arrived = match event.previous.filter(|_| event.page.path != path) {
                Some(previous) => self.page_at(&path, previous)?.map(|page| page.arrived),
                None => Some(event.page.arrived),
            };
            let Some(arrived) = arrived else { break };
            let before_arrival = Revision(arrived.0 - 1);
            let arrival = self.last_change(&path, arrived)?;
            let from = arrival.and_then(|entry| entry.event.page()?.from.clone());
            next = from.map(|from| (from, before_arrival));
            stays.push(Stay { path, window: Window::new(before_arrival, until) });
        }
        Ok(stays)
    }
}
