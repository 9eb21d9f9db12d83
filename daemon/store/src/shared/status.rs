//! Publishes what the last heartbeat found, and lets callers wait for the next.
//!
//! A caller is answered only by a heartbeat that began after its call, which is what makes a read
//! see every earlier write.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::Inner;
use crate::log::{ClusterStatus, Error, Halt, Trouble};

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

    /// Notes a heartbeat that failed with trouble that may pass.
    pub(super) fn note_trouble(&self, round: u64, trouble: Trouble) {
        self.note_failure(round, |status| {
            if status.trouble.as_ref() != Some(&trouble) {
                tracing::error!(
                    hint = trouble.hint,
                    "{trouble}; nothing is served until it answers"
                );
                status.trouble = Some(trouble);
            }
        });
    }

    /// Notes that the heartbeats have ended for good.
    pub(super) fn halt(&self, round: u64, halt: Halt) {
        self.note_failure(round, |status| status.halt = Some(halt));
    }

    fn note_failure(&self, round: u64, note: impl FnOnce(&mut ClusterStatus)) {
        self.status.send_modify(|status| {
            let status = Arc::make_mut(status);
            status.round = round;
            note(status);
        });
        self.tell_listener();
    }

    /// Waits for a heartbeat that begins after this call, and returns what it found.
    pub(super) async fn confirm_anew(&self) -> Result<Arc<ClusterStatus>, Error> {
        self.wait_for_heartbeat(|status| status.halt.is_some()).await
    }

    /// Does what [`Self::confirm_anew`] does, but fails at once while PostgreSQL is known not to
    /// answer.
    pub(super) fn confirm(&self) -> impl Future<Output = Result<Arc<ClusterStatus>, Error>> {
        self.wait_for_heartbeat(|status| status.check().is_err())
    }

    /// The heartbeat is asked for at once, so one that passes before the first poll counts.
    fn wait_for_heartbeat(
        &self,
        gives_up: fn(&ClusterStatus) -> bool,
    ) -> impl Future<Output = Result<Arc<ClusterStatus>, Error>> {
        let begun = self.rounds.load(SeqCst);
        let mut statuses = self.status.subscribe();
        self.asked.notify_one();
        async move {
            let found = statuses.wait_for(|it| it.round > begun || gives_up(it)).await;
            let found = found.map_err(|_| Halt::Left)?.clone();
            found.check().map(|()| found)
        }
    }
}
