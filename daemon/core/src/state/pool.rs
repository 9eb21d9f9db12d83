//! The pool: each offered path, the queue of those that wait, and counts of them for each folder.
//!
//! The counts and the queues change only together with the work, so the rules and the scheduler can
//! trust a count without a scan.

use std::sync::Arc;

use memhold_model::{Path, WorkState};
use minicbor::{Decode, Encode};

use crate::events::{EventId, Transition, Work, WorkEvent};
use crate::tables::{Folded, Key, Layered, Order, Resident, Result, Span, leading_path, tables};

/// Work, and the event that last changed it. For waiting work, that is its place in the queue.
#[derive(Clone, Debug, Encode, Decode)]
pub struct WorkRow {
    #[n(0)]
    pub work: Work,
    #[n(1)]
    pub since: EventId,
}

/// How much work is in each state, in the order of [`WorkState::ALL`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(transparent)]
pub struct Counts(#[n(0)] [u64; 4]);

impl Counts {
    pub fn get(&self, state: WorkState) -> u64 {
        self.0[state as usize]
    }

    /// Says whether any of the work is not done, and so keeps its path from being an ordinary one.
    pub(crate) fn has_unfinished(&self) -> bool {
        self.0.iter().sum::<u64>() > self.get(WorkState::Done)
    }

    pub(crate) fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|at| with(self.0[at], other.0[at])))
    }
}

/// A waiting path, after its place in the queue.
pub(crate) type Queued = (EventId, Path);

tables! {
    pub struct Pool {
        pub by_path: Layered<Path, WorkRow> = "work",
        /// Each folder above a waiting path has a queue, so a claim in any folder is one seek. The
        /// path is also in the queue that [`Pool::own_pages`] names for its nearest folder.
        queue: Layered<(Path, EventId), Queued> = "work_queue",
        pub counts: Resident<Path, Counts> = "work_counts",
    }
    unstored {
        /// For some folders, this is a place before which their queue is empty. The hint spares a
        /// claim from passing over the removals of earlier claims.
        pub(crate) queue_starts: imbl::OrdMap<Path, EventId>,
    }
}

impl Pool {
    /// Counts all the work beneath a folder, whoever may see it.
    pub fn counts(&self, folder: impl Key<Path>) -> Counts {
        self.counts.get(folder).copied().unwrap_or_default()
    }

    /// Returns the work at a page, unless it is done. Outside a pool this reads no stored row.
    pub fn unfinished(&self, page: &Path) -> Result<Option<Arc<WorkRow>>> {
        let key = page.key();
        let folder = Folded(&key[..key.rfind('/').map_or(0, |at| at + 1)]);
        if !self.counts(folder).has_unfinished() {
            return Ok(None);
        }
        Ok(self.by_path.get(page)?.filter(|listed| listed.work.state != WorkState::Done))
    }

    /// Returns the name of the queue that has a folder's own pages and none of its subfolders'. It
    /// has an empty segment, so no folder has that name.
    pub(crate) fn own_pages(folder: &str) -> Path {
        Path::from_key(&format!("{folder}/"))
    }

    /// Returns the folders directly in a folder that have any work in them.
    pub(crate) fn subfolders<'a>(
        &'a self,
        folder: &Path,
    ) -> impl Iterator<Item = (Path, Counts)> + use<'a> {
        let mut rest = Span::prefix(folder).after(folder);
        std::iter::from_fn(move || {
            let (key, counts) = self.counts.first(&rest)?;
            let subfolder = leading_path(key);
            rest = rest.clone().past(Folded(subfolder.key()));
            Some((subfolder, *counts))
        })
    }

    /// Returns the waiting paths beneath a folder, starting with the one that has waited longest.
    pub(crate) fn queue(
        &self,
        folder: &Path,
    ) -> impl Iterator<Item = Result<Arc<Queued>>> + use<'_> {
        let start = self.queue_starts.get(folder).copied().unwrap_or_default();
        let span = Span::under(folder).from((folder, start));
        self.queue.rows(&span, Order::Ascending)
    }

    pub(super) fn apply(&mut self, id: EventId, event: &WorkEvent) {
        let path = &event.work.path;
        let after = match event.transition {
            Transition::Unchanged => return,
            Transition::Withdraw => None,
            _ => Some(event.work.state),
        };
        let own_pages = Self::own_pages(path.folder_keys().next().unwrap_or_default());
        for queue in path.folder_keys().chain([own_pages.key()]) {
            if let Some((WorkState::Waiting, place)) = event.before {
                self.queue.remove((Folded(queue), place));
            }
            if after == Some(WorkState::Waiting) {
                self.queue.put((Folded(queue), id), (id, path.clone()));
            }
        }
        for folder in path.folder_keys() {
            let mut counts = self.counts(Folded(folder));
            if let Some((state, _)) = event.before {
                counts.0[state as usize] = counts.get(state).saturating_sub(1);
            }
            if let Some(state) = after {
                counts.0[state as usize] += 1;
            }
            if counts == Counts::default() {
                self.counts.remove(Folded(folder));
                self.queue_starts.remove(folder);
                self.queue_starts.remove(&Self::own_pages(folder));
            } else {
                self.counts.put(Folded(folder), counts);
            }
        }
        match after {
            Some(_) => self.by_path.put(path, WorkRow { work: event.work.clone(), since: id }),
            None => self.by_path.remove(path),
        }
    }
}
