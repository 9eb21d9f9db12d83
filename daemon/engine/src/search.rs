//! Between the librarian and those who need its work: the committer says that there is some, and a
//! reader that it cannot wait.

use std::time::{Duration, Instant};

use memhold_core::Result;
use memhold_model::{Reason, Refusal, Revision};
use memhold_search::Snapshot;
use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

/// How long changes gather, unless a search comes. A page that changes often is indexed once for all.
const DELAY: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Orders {
    /// The last revision that changed a page.
    changed: Revision,
    due: Option<Instant>,
    is_closed: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Ready {
    pub snapshot: Option<Snapshot>,
    pub reached: Revision,
    /// Why the last attempt to go further failed.
    pub failure: Option<Refusal>,
}

#[derive(Default)]
pub(crate) struct Desk {
    orders: Mutex<Orders>,
    bell: Condvar,
    pub ready: watch::Sender<Ready>,
    /// Set by a reader that found the index damaged.
    pub is_damaged: std::sync::atomic::AtomicBool,
}

impl Desk {
    /// Has the librarian do its round within `delay`.
    pub fn call_within(&self, delay: Duration) {
        let (mut orders, due) = (self.orders.lock(), Instant::now() + delay);
        if orders.due.is_none_or(|earlier| due < earlier) {
            orders.due = Some(due);
            self.bell.notify_one();
        }
    }

    pub fn call_later(&self) {
        self.call_within(DELAY);
    }

    /// Call it before the revision is published.
    pub fn note_change(&self, revision: Revision) {
        self.orders.lock().changed = revision;
        self.call_later();
    }

    pub fn close(&self) {
        self.orders.lock().is_closed = true;
        self.bell.notify_one();
        self.ready
            .send_replace(Ready { failure: Some(crate::inbox::stopping()), ..Ready::default() });
    }

    pub fn is_closed(&self) -> bool {
        self.orders.lock().is_closed
    }

    /// Returns when a round is due, or `false` if there will be no more.
    pub fn wait(&self) -> bool {
        let mut orders = self.orders.lock();
        while !orders.is_closed && orders.due.take_if(|due| *due <= Instant::now()).is_none() {
            match orders.due {
                Some(due) => drop(self.bell.wait_until(&mut orders, due)),
                None => self.bell.wait(&mut orders),
            }
        }
        !orders.is_closed
    }

    /// How many revisions the index is behind the last change.
    pub fn lag(&self) -> u64 {
        let changed = self.orders.lock().changed;
        changed.0.saturating_sub(self.ready.borrow().reached.0)
    }

    /// The index, however far behind it is.
    pub fn as_it_is(&self) -> Option<Snapshot> {
        self.ready.borrow().snapshot.clone()
    }

    /// The index with every change that has been acknowledged.
    pub async fn caught_up(&self) -> Result<Snapshot> {
        let (needed, mut ready) = (self.orders.lock().changed, self.ready.subscribe());
        loop {
            match &*ready.borrow_and_update() {
                Ready { snapshot: Some(snapshot), reached, .. } if *reached >= needed => {
                    return Ok(snapshot.clone());
                }
                Ready { failure: Some(failure), .. } => return Err(failure.clone()),
                _ => self.call_within(Duration::ZERO),
            }
            ready.changed().await.map_err(|_| crate::inbox::stopping())?;
        }
    }

    /// Has the index rebuilt, and gives a refusal that clients try again after.
    pub fn failed(&self, error: impl std::fmt::Display) -> Refusal {
        tracing::error!("{error}; it will be rebuilt from the log");
        self.is_damaged.store(true, std::sync::atomic::Ordering::Relaxed);
        self.call_within(Duration::ZERO);
        Refusal::new(Reason::Busy, "the search index is being rebuilt")
    }
}
