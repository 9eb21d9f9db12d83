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
        let stays = self.stays(path, at)?.into_iter().rev();
        Ok(Box::new(order.arrange(stays).flat_map(move |stay| {
            self.entries_at(&stay.path, true, stay.window.within(window), order)
        })))
    }

    /// Returns the events of one page from `first` on, through its moves.
    pub fn versions_from(&self, first: Arc<Entry>) -> Result<Vec<Arc<Entry>>> {
        let mut versions = vec![first];
        while let Some(last) = versions.last().cloned()
            && let Some(known) = last.event.page().map(|event| &event.page)
        {
            let window = Window::new(known.revision, self.revision);
            let count = versions.len();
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

    /// Returns the stays of the page that stood at `path` last, as of `at`, with the newest first.
    pub(crate) fn stays(&self, path: &Path, at: Revision) -> Result<Vec<Stay>> {
        let mut stays = Vec::new();
        let mut next = Some((path.clone(), at));
        while let Some((path, until)) = next.take() {
            let Some(entry) = self.last_change(&path, until)? else { break };
            let Some(event) = entry.event.page() else { break };
            // A move away describes the page at its new path, so the version before it says when
            // this stay began.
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
