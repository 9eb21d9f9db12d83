//! The state that readers see. The committer replaces it after each batch is on stable storage, and
//! never before, so nothing that a reader has seen can be lost.

use std::sync::Arc;

use memhold_core::Result;
use memhold_core::schedule::Queues;
use memhold_core::state::State;
use tokio::sync::watch;

use super::error::stopping;

pub(crate) struct Published {
    pub state: State,
    pub queues: Queues,
}

pub(crate) struct Publisher {
    /// It is `None` once the committer has ended.
    latest: watch::Sender<Option<Arc<Published>>>,
    /// This is apart from `latest`, so that those who wait for the end are not woken by every
    /// batch.
    pub has_stopped: watch::Sender<bool>,
}

impl Publisher {
    pub fn new(state: State) -> Self {
        let first = Arc::new(Published { state, queues: Queues::default() });
        Self { latest: watch::Sender::new(Some(first)), has_stopped: watch::Sender::new(false) }
    }

    /// Do not hold the result for long, because it keeps the tables from reusing space.
    pub fn latest(&self) -> Result<Arc<Published>> {
        self.latest.borrow().clone().ok_or_else(stopping)
    }

    pub fn state(&self) -> Result<State> {
        Ok(self.latest()?.state.clone())
    }

    /// Returns what was published before. Freeing that can take a while, so the committer does it
    /// last. Those who wait are woken only if `is_news`.
    pub fn publish(&self, next: Published, is_news: bool) -> Option<Arc<Published>> {
        let mut swapped = Some(Arc::new(next));
        self.latest.send_if_modified(|latest| {
            std::mem::swap(latest, &mut swapped);
            is_news
        });
        swapped
    }

    pub fn close(&self) {
        self.latest.send_replace(None);
    }

    /// Returns once the state passes the test, and fails if the committer ends first.
    pub async fn wait_until(&self, test: impl Fn(&State) -> bool) -> Result<()> {
        let mut latest = self.latest.subscribe();
        match latest.wait_for(|now| now.as_ref().is_none_or(|now| test(&now.state))).await {
            Ok(now) if now.is_some() => Ok(()),
            _ => Err(stopping()),
        }
    }
}
