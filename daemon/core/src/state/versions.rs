//! The versions of one page, followed through its moves.
//!
//! Events are indexed by path and not by page. So a page's life is a list of stays, each at one
//! path, and a move's event leads from one stay to the one before.

use std::sync::Arc;

use memhold_model::{Path, Revision};

use super::history::{Entries, Entry, History, Window};
use crate::events::{How, Page, PageEvent};
use crate::tables::{Order, Result};

/// A stretch of a page's life at one path.
pub(crate) struct Stay {
    pub path: Path,
    pub window: Window,
}

impl History {
    /// Returns the last page event at a path, up to a revision.
    pub fn last_change(&self, path: &Path, at: Revision) -> Result<Option<Arc<Entry>>> {
        let window = Window::new(Revision(0), at);
        self.entries_at(path, true, window, Order::Descending).next().transpose()
    }

    /// Returns the page that stood at a path at a revision.
    pub fn page_at(&self, path: &Path, at: Revision) -> Result<Option<Page>> {
        let entry = self.last_change(path, at)?;
        let event = entry.as_ref().and_then(|entry| entry.event.page());
        Ok(event.filter(|event| event.leaves_page_at(path)).map(|event| event.page.clone()))
    }

    /// Returns the version that a page event changed.
    pub fn version_before(&self, event: &PageEvent) -> Result<Option<Page>> {
        let Some(previous) = event.previous else { return Ok(None) };
        self.page_at(event.from.as_ref().unwrap_or(&event.page.path), previous)
    }

    /// Finds the page that was last at `path`, and returns the version that it had at a revision,
    /// under whatever path.
    pub fn version_at(&self, path: &Path, at: Revision) -> Result<Option<Page>> {
        let window = Window::new(Revision(0), at);
        let entry = self.versions(path, self.revision, window, Order::Descending)?.next();
        let entry = entry.transpose()?;
        let event = entry.as_ref().and_then(|entry| entry.event.page());
        Ok(event.filter(|event| event.how != How::Delete).map(|event| event.page.clone()))
    }

    /// Returns the events of the page that stood at `path` last, as of `at`: from its creation,
    /// through its moves, to its latest change or its departure from `path`.
    pub fn versions(
        &self,
        path: &Path,
        at: Revision,
        window: Window,
        order: Order,
    ) -> Result<Entries<'_>> {
        let is_before = move |stay: &Stay| stay.window.before <= window.after;
        let stays =
            self.stays_back(path, at).take_while(move |it| !it.as_ref().is_ok_and(is_before));
        let entries = move |stay: Result<Stay>| -> Entries<'_> {
            match stay {
                Ok(stay) => self.entries_at(&stay.path, true, stay.window.within(window), order),
                Err(why) => Box::new(std::iter::once(Err(why))),
            }
        };
        if order == Order::Descending {
            return Ok(Box::new(stays.flat_map(entries)));
        }
        let stays: Vec<_> = stays.collect::<Result<_>>()?;
        Ok(Box::new(stays.into_iter().rev().map(Ok).flat_map(entries)))
    }

    /// Returns the events of one page from `first` on, through its moves.
    pub fn versions_from(&self, first: Arc<Entry>) -> Entries<'_> {
        let stay_from = |page: &Page| {
            let window = Window::new(page.revision, self.revision);
            (page.clone(), self.entries_at(&page.path, true, window, Order::Ascending))
        };
        let mut stay = first.event.page().map(|event| stay_from(&event.page));
        let later = std::iter::from_fn(move || {
            let (known, mut entries) = stay.take()?;
            let entry = entries.next()?;
            if let Ok(entry) = &entry {
                let page = &entry.event.page().filter(|event| event.page.id == known.id)?.page;
                stay =
                    Some(if page.path == known.path { (known, entries) } else { stay_from(page) });
            }
            Some(entry)
        });
        Box::new(std::iter::once(Ok(first)).chain(later))
    }

    /// Returns the stays of the page that stood at `path` last, as of `at`, with the newest first.
    pub(crate) fn stays(&self, path: &Path, at: Revision) -> Result<Vec<Stay>> {
        self.stays_back(path, at).collect()
    }

    /// Looks each stay up only when it is asked for, since a page can have moved very often.
    fn stays_back<'a>(
        &'a self,
        path: &Path,
        at: Revision,
    ) -> impl Iterator<Item = Result<Stay>> + use<'a> {
        let mut next = Some((path.clone(), at));
        let mut stay = move || {
            let Some((path, until)) = next.take() else { return Ok(None) };
            let Some(entry) = self.last_change(&path, until)? else { return Ok(None) };
            let Some(event) = entry.event.page() else { return Ok(None) };
            // A move away describes the page at its new path, so the version before it says when
            // this stay began.
            let arrived = match event.previous.filter(|_| event.page.path != path) {
                Some(previous) => self.page_at(&path, previous)?.map(|page| page.arrived),
                None => Some(event.page.arrived),
            };
            let Some(arrived) = arrived else { return Ok(None) };
            let before_arrival = Revision(arrived.0 - 1);
            let arrival = self.last_change(&path, arrived)?;
            let from = arrival.and_then(|entry| entry.event.page()?.from.clone());
            next = from.map(|from| (from, before_arrival));
            Ok(Some(Stay { path, window: Window::new(before_arrival, until) }))
        };
        std::iter::from_fn(move || stay().transpose())
    }
}
