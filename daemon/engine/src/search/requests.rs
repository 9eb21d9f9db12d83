//! What passes between the search indexer and the rest. The committer says how far pages have
//! changed, and a reader takes the index, or waits until it has got that far in the places that
//! the reader can hit.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use memhold_core::Result;
use memhold_model::{AgentName, Reason, Refusal, Revision};
use memhold_search::Snapshot;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::places::Places;
use crate::base::{Wakeup, stopping};

/// The index as the indexer last left it.
#[derive(Clone, Default)]
pub(super) struct Ready {
    pub snapshot: Option<Snapshot>,
    pub reached: Revision,
    /// Why the last attempt to go further failed.
    pub failure: Option<Refusal>,
}

/// The index as a read gets it.
#[derive(Clone)]
pub struct SearchIndex {
    /// There is none for a moment after a start, or after damage was found.
    pub snapshot: Option<Snapshot>,
    /// It has every change up to here, in these places or else everywhere.
    pub(crate) reached: Revision,
    pub(crate) places: Option<Places>,
    /// Whether that is all that was acknowledged before the read began.
    pub is_complete: bool,
}

impl SearchIndex {
    /// Gives the snapshot to a read that has waited as long as it takes.
    pub fn whole(&self) -> Result<&Snapshot> {
        self.snapshot.as_ref().filter(|_| self.is_complete).ok_or_else(being_rebuilt)
    }
}

fn being_rebuilt() -> Refusal {
    Refusal::new(Reason::Busy, "the search index is being rebuilt")
}

/// What a reader waits for.
pub(super) struct Wait {
    pub agent: AgentName,
    pub places: Places,
    pub needed: Revision,
    /// The indexer sets this, and then wakes all who watch [`Ready`].
    pub served: OnceLock<Snapshot>,
}

#[derive(Default)]
pub(crate) struct IndexRequests {
    wakeup: Arc<Wakeup>,
    /// The last revision that changed a page.
    changed: Mutex<Revision>,
    pub(super) ready: watch::Sender<Ready>,
    /// The waits that the indexer has yet to look at.
    pub(super) waits: Mutex<Vec<Weak<Wait>>>,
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

    pub fn last_change(&self) -> Revision {
        *self.changed.lock()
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

    /// Returns how far the index must get to have every page of a published revision.
    pub fn needed_for(&self, published: Revision) -> Revision {
        published.min(*self.changed.lock())
    }

    /// Gives the index at once, and says whether it has got that far everywhere.
    pub fn now(&self, needed: Revision) -> SearchIndex {
        let Ready { snapshot, reached, .. } = self.ready.borrow().clone();
        SearchIndex {
            is_complete: snapshot.is_some() && reached >= needed,
            snapshot,
            reached,
            places: None,
        }
    }

    /// Waits until the index has every change up to `needed` in these places.
    pub async fn caught_up(
        &self,
        agent: AgentName,
        places: Places,
        needed: Revision,
    ) -> Result<SearchIndex> {
        let wait = Arc::new(Wait { agent, places, needed, served: OnceLock::new() });
        let mut ready = self.ready.subscribe();
        self.add(&wait);
        loop {
            let failure = ready.borrow_and_update().failure.clone();
            if let Some(snapshot) = wait.served.get().cloned() {
                return Ok(SearchIndex {
                    snapshot: Some(snapshot),
                    reached: needed,
                    places: Some(wait.places.clone()),
                    is_complete: true,
                });
            }
            if let Some(failure) = failure {
                return Err(failure);
            }
            ready.changed().await.map_err(|_| stopping())?;
        }
    }

    fn add(&self, wait: &Arc<Wait>) {
        let mut waits = self.waits.lock();
        // Readers that give up must not fill the list while the indexer is held up.
        if waits.len() == waits.capacity() {
            waits.retain(|wait| wait.strong_count() > 0);
        }
        waits.push(Arc::downgrade(wait));
        // After a failure the indexer rests, and tries again by itself.
        if self.ready.borrow().failure.is_none() {
            self.wakeup.within(Duration::ZERO);
        }
    }

    /// Passes on the result of a read of the index, and has the index rebuilt if it is at fault.
    pub fn checked<T>(&self, read: memhold_search::Result<T>) -> Result<T> {
        read.map_err(|error| match error {
            memhold_search::Error::Refused(why) => why,
            error => self.failed(error),
        })
    }

    /// Runs work on the index, and has the index rebuilt if that panics, as tantivy can on a
    /// damaged file.
    pub fn catch_panic<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = catch_unwind(AssertUnwindSafe(work));
        outcome.unwrap_or_else(|_| Err(self.failed("the search index panicked")))
    }

    /// Has the index rebuilt, and gives a refusal after which clients try again.
    fn failed(&self, error: impl std::fmt::Display) -> Refusal {
        tracing::error!("{error}; it will be rebuilt from the log");
        self.is_damaged.store(true, Relaxed);
        self.wakeup.within(Duration::ZERO);
        being_rebuilt()
    }
}
