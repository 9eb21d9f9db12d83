//! The cluster of one daemon, whose log is in files that no other can open. It leads from its start
//! to its stop, and has nobody to follow or to tell.

use std::sync::Arc;
use std::time::Duration;

use memhold_model::Revision;
use memhold_store::{Cluster, ClusterStatus, Confirming, Head, Identity, Leader, OnBatch, Reach};
use tokio::sync::watch;

pub(super) struct Alone(Arc<ClusterStatus>);

impl Alone {
    /// Each start leads in an epoch of its own.
    pub fn new(head: Head) -> Self {
        let mut status = ClusterStatus::unknown(head);
        let (id, address) = Default::default();
        status.leader = Some(Leader { id, address, epoch: head.epoch + 1, is_me: true });
        Self(Arc::new(status))
    }
}

type Found<T> = Result<T, memhold_store::Error>;

impl Cluster for Alone {
    fn identity(&self) -> Option<&Identity> {
        None
    }

    fn status(&self) -> Arc<ClusterStatus> {
        self.0.clone()
    }

    fn leader(&self) -> watch::Receiver<Option<Leader>> {
        watch::channel(self.0.leader.clone()).1
    }

    fn confirm(&self) -> Confirming<'_> {
        Box::pin(std::future::ready(self.confirm_now()))
    }

    fn confirm_now(&self) -> Found<Arc<ClusterStatus>> {
        Ok(self.status())
    }

    fn follow_part(&self, after: Head, _: Head, _: &mut OnBatch<'_>) -> Found<Head> {
        Ok(after)
    }

    fn receipts(&self) -> Found<Vec<u8>> {
        Ok(Vec::new())
    }

    fn listen(&self, _: Box<dyn Fn() + Send + Sync>) {}
    fn seize(&self) {}
    fn leave(&self) {}
    fn note_applied(&self, _: Revision) {}
    fn note_scrubbed(&self, _: Revision) {}
    fn note_disk(&self, _: bool) {}
    fn note_reach(&self, _: Vec<Reach>) {}
    fn pause(&self, _: Duration) {}
    fn add_receipt(&self, _: &[u8]) {}
}
