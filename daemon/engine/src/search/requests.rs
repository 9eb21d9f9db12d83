//! What passes between the search indexer and the rest. The committer says how far pages have
//! changed, and a reader takes the index, or waits until it has got that far.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use memhold_core::Result;
use memhold_model::{Reason, Refusal, Revision};
use memhold_search::Snapshot;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::base::{Wakeup, stopping};

/// The index as the indexer last left it.
#[derive(Clone, Default)]
pub(super) struct Ready {
    pub snapshot: Option<Snapshot>,
    pub reached: Revision,
    /// Why the last attempt to go further failed.
    pub failure: Option<Refusal>,
}

#[derive(Default)]
pub(crate) struct IndexRequests {
    wakeup: Arc<Wakeup>,
    /// The last revision that changed a page.
    changed: Mutex<Revision>,
    pub(super) ready: watch::Sender<Ready>,
    /// A reader that finds the index damaged sets this.
    pub(super) is_damaged: AtomicBool,
}

impl IndexRequests {
    pub fn new(wakeup: Arc<Wakeup>) -> Self {
        Self { wakeup, ..Self::default() }
    }

    /// Call this before the revision is published.
    pub fn note_change(&self, revision: Revision) {
        *self.changed.lock() = revision;
        self.wakeup.later();
    }

    pub fn close(&self) {
        self.ready.send_replace(Ready { failure: Some(stopping()), ..Ready::default() });
    }

    /// How many revisions the index is behind the last change.
    pub fn lag(&self) -> u64 {
        let changed = *self.changed.lock();
        changed.0.saturating_sub(self.ready.borrow().reached.0)
    }

    /// Gives the index at once, however far behind it is.
    pub fn as_it_is(&self) -> Option<Snapshot> {
        self.ready.borrow().snapshot.clone()
    }

    /// Waits until the index has every change that was acknowledged before the call.
    pub async fn caught_up(&self) -> Result<Snapshot> {
        let needed = *self.changed.lock();
        let mut ready = self.ready.subscribe();
        loop {
            match &*ready.borrow_and_update() {
                Ready { snapshot: Some(snapshot), reached, .. } if *reached >= needed => {
                    return Ok(snapshot.clone());
                }
                Ready { failure: Some(failure), .. } => return Err(failure.clone()),
                _ => self.wakeup.within(Duration::ZERO),
            }
            ready.changed().await.map_err(|_| stopping())?;
        }
    }

    /// Runs work on the index, and has the index rebuilt if that panics, as tantivy can on a
    /// damaged file.
    pub fn catch_panic<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = catch_unwind(AssertUnwindSafe(work));
        outcome.unwrap_or_else(|_| Err(self.failed("the search index panicked")))
    }

    /// Has the index rebuilt, and gives a refusal after which clients try again.
    pub fn failed(&self, error: impl std::fmt::Display) -> Refusal {
        tracing::error!("{error}; it will be rebuilt from the log");
        self.is_damaged.store(true, Relaxed);
        self.wakeup.within(Duration::ZERO);
        Refusal::new(Reason::Busy, "the search index is being rebuilt")
    }
}
