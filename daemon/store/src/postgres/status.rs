//! What the last heartbeat found, and waiting for the next.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use memhold_core::Result;

use super::Inner;
use crate::log::{ClusterStatus, Error, Halt};

impl Inner {
    pub(super) fn succeed(&self, status: ClusterStatus) -> Arc<ClusterStatus> {
        let status = Arc::new(status);
        let earlier = self.status.send_replace(status.clone());
        if earlier.trouble.is_some() {
            tracing::info!("PostgreSQL answers again");
        }
        let has_changed = earlier.leader != status.leader;
        if has_changed {
            self.leader.send_replace(status.leader.clone());
        }
        if status.epoch().is_some() {
            self.seizes.store(false, SeqCst);
        }
        if has_changed || earlier.trouble.is_some() || status.epoch().is_none() {
            self.tell_listener();
        }
        status
    }

    fn tell_listener(&self) {
        if let Some(listener) = self.listener.get() {
            listener();
        }
    }

    /// Notes a heartbeat that failed, with trouble that may pass or for good.
    pub(super) fn fail(&self, round: u64, failure: Result<String, Halt>) {
        self.status.send_modify(|status| {
            let status = Arc::make_mut(status);
            status.round = round;
            match failure {
                Ok(why) if status.trouble.as_ref() != Some(&why) => {
                    tracing::error!("{why}; nothing is served until it answers");
                    status.trouble = Some(why);
                }
                Ok(_) => {}
                Err(halt) => status.halt = Some(halt),
            }
        });
        self.tell_listener();
    }

    /// What a heartbeat finds that begins after this call.
    pub(super) async fn confirm_anew(&self) -> Result<Arc<ClusterStatus>, Error> {
        self.wait_for_heartbeat(|status| status.halt.is_some()).await
    }

    /// The same, but it does not wait while PostgreSQL is known not to answer.
    pub(super) async fn confirm(&self) -> Result<Arc<ClusterStatus>, Error> {
        self.wait_for_heartbeat(|status| status.check().is_err()).await
    }

    async fn wait_for_heartbeat(
        &self,
        gives_up: fn(&ClusterStatus) -> bool,
    ) -> Result<Arc<ClusterStatus>, Error> {
        let (begun, mut statuses) = (self.rounds.load(SeqCst), self.status.subscribe());
        self.asked.notify_one();
        let found = statuses.wait_for(|it| it.round > begun || gives_up(it)).await;
        let found = found.map_err(|_| Halt::Left)?.clone();
        found.check().map(|()| found)
    }
}
