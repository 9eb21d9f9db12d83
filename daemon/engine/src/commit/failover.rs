//! Failover: following another daemon's batches, taking the lead, and losing it.
//!
//! The cluster says who is to lead. For a log that daemons share, a follower that has caught up
//! claims the next epoch when the leader has been silent for too long (`next_leader` in the store's
//! heartbeat). `keep_up` here reads the outcome before each batch, and changes the committer's role
//! to match. Safety does not rest on that being prompt, because the log refuses an append from any
//! epoch but the leader's.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use memhold_core::schedule::{Batch, Queues};
use memhold_model::Refusal;
use memhold_store::{AppendError, Head, Sealed, log_unavailable};

use super::checkpointer::Checkpointer;
use super::leader::Leading;
use super::replica::Replica;
use super::{AdminToken, Appended, Committer, Role};
use crate::base::{Error, stopping};
use crate::cluster::not_leading;

const JOIN_INTERVAL: Duration = Duration::from_millis(10);
const RESOLVE_INTERVAL: Duration = Duration::from_millis(50);

impl Committer {
    /// Follows the log until the daemon can serve.
    pub(super) fn join(&mut self, checkpointer: &mut Checkpointer) -> Result<(), Error> {
        let cluster = self.replica.membership.cluster.clone();
        let inbox = Arc::downgrade(&self.replica.inbox);
        cluster.listen(Box::new(move || {
            if let Some(inbox) = inbox.upgrade() {
                inbox.report_news();
            }
        }));
        cluster.note_applied(self.replica.state.revision());
        let must_lead = self.must_lead();
        loop {
            if must_lead {
                cluster.seize();
            }
            let status = cluster.confirm_now()?;
            self.step()?;
            checkpointer.step();
            let follows = status.leader.is_some() && status.epoch().is_none();
            if self.epoch().is_some() || (follows && self.replica.has_admin() && !must_lead) {
                return Ok(());
            }
            if self.idle_for() != Some(Duration::ZERO) {
                cluster.pause(JOIN_INTERVAL);
            }
        }
    }

    /// Only a leader can log a new admin token.
    fn must_lead(&self) -> bool {
        matches!(self.opening.admin_token, Some(AdminToken::New(_)))
    }

    /// The epoch in which the committer leads, if it does.
    fn epoch(&self) -> Option<u64> {
        if let Role::Leader(leading) = &self.role { Some(leading.epoch) } else { None }
    }

    /// Takes the role that the last heartbeat gives this daemon. Returns whether it may decide
    /// requests.
    pub(super) fn keep_up(&mut self) -> Result<bool, Error> {
        let status = self.replica.membership.cluster.status();
        if self.epoch().is_some() && self.epoch() != status.epoch() {
            self.step_down();
        }
        let outcome = status.check().and_then(|()| match self.role {
            Role::Leader(_) => Ok(()),
            Role::Follower => follow(&mut self.replica, status.head),
        });
        if let Err(trouble @ memhold_store::Error::Unreachable(_)) = outcome {
            self.refuse_all(&trouble.into());
            self.replica.rest();
            return Ok(false);
        }
        outcome?;
        if let Role::Follower = self.role {
            self.refuse_all(&not_leading());
            let is_caught_up = self.replica.head.sequence >= status.head.sequence;
            if is_caught_up
                && let Some(epoch) = status.epoch()
                && let Err(error) = self.take_lead(epoch)
            {
                // An operator is waiting to hear of a restore or a new token.
                if matches!(error, AppendError::NotApplied(_)) && self.must_lead() {
                    return Err(error.into());
                }
                self.outlive(error)?;
            }
        }
        Ok(self.epoch().is_some())
    }

    /// A follower has work now if it has batches to read, or a lead to take.
    pub(super) fn catch_up_due(&self) -> Option<Duration> {
        let status = self.replica.membership.cluster.status();
        let is_behind = self.replica.head.sequence < status.head.sequence;
        let has_work =
            if is_behind { !self.replica.backlog.is_too_long() } else { status.epoch().is_some() };
        has_work.then_some(Duration::ZERO)
    }

    fn take_lead(&mut self, epoch: u64) -> Appended {
        let replica = &mut self.replica;
        // Request ids are kept for a span of the log's uptime, which this machine's must not
        // outrun.
        replica.clock.go_on_from(replica.state.reached.uptime);
        replica.backlog.count_from(replica.clock.uptime());
        replica.rests_until = Duration::ZERO;
        self.begin_leading(epoch)?;
        // The last leader may have left an erasure unfinished.
        self.replica.wakeup.within(Duration::ZERO);
        tracing::info!(epoch, "leading");
        Ok(())
    }

    fn step_down(&mut self) {
        if let Some(epoch) = self.epoch() {
            tracing::warn!(epoch, "no longer leading");
        }
        self.replica.membership.is_deciding.send_replace(false);
        self.refuse_all(&not_leading());
        self.role = Role::Follower;
        let replica = &mut self.replica;
        replica.deadlines.clear();
        // Only a request finds out that there is room again, and a follower gets none.
        replica.metrics.store_full.set(0);
        replica.space.is_full = false;
        replica.publish(Queues::default(), false);
    }

    fn refuse_all(&mut self, refusal: &Refusal) {
        match &mut self.role {
            Role::Leader(leading) => leading.refuse_all(&mut self.replica, refusal),
            Role::Follower => {
                self.replica.refuse_returned(refusal);
                self.replica.refuse_inbox(refusal);
            }
        }
    }

    /// A failed append ends a daemon that is alone. In a cluster it goes on as a follower, and the
    /// next heartbeat says whether it is to lead again.
    pub(super) fn outlive(&mut self, error: AppendError) -> Result<(), Error> {
        if self.replica.membership.identity().is_none() {
            return Err(error.into());
        }
        tracing::warn!("{error}");
        self.step_down();
        self.replica.rest();
        match self.replica.membership.cluster.confirm_now() {
            Err(halt @ memhold_store::Error::Halted(_)) => Err(halt.into()),
            _ => Ok(()),
        }
    }
}

/// Applies and publishes some of the leader's batches.
fn follow(replica: &mut Replica, until: Head) -> Result<(), memhold_store::Error> {
    if replica.head.sequence >= until.sequence || replica.backlog.is_too_long() {
        return Ok(());
    }
    let mut records = Vec::new();
    let cluster = &replica.membership.cluster;
    replica.head = cluster.follow_part(replica.head, until, &mut |_, batch| {
        records.extend(batch.into_iter().map(Arc::new));
        Ok(())
    })?;
    let last_purge = replica.state.erasures.last_purge();
    for record in &records {
        replica.state.apply(record);
    }
    replica.announce(&records, Queues::default());
    if replica.state.erasures.last_purge() != last_purge {
        replica.texts.clear();
    }
    Ok(())
}

impl Leading {
    /// Refuses every request that is queued or waits for a lease. None of them has been applied.
    fn refuse_all(&mut self, replica: &mut Replica, refusal: &Refusal) {
        self.take_returned(replica);
        self.refuse_queued(|_| true, refusal);
        self.has_passed_over = false;
        replica.refuse_inbox(refusal);
        if !self.scheduler.queues().is_empty() {
            let mut batch = Batch::new(replica.state.clone());
            self.scheduler.close(&mut batch, replica.clock.now(), refusal);
            for (reply, answer) in batch.answers {
                reply.send(answer);
            }
        }
    }

    /// Appends a batch again until a shared log says what became of it. Renewals go on meanwhile,
    /// so an outage that this daemon survives as the leader ends no lease.
    pub(super) fn resolve(
        &mut self,
        replica: &mut Replica,
        sealed: &Sealed<'_>,
        mut doubt: AppendError,
    ) -> Appended {
        let cluster = replica.membership.cluster.clone();
        if cluster.identity().is_none() {
            return Err(doubt);
        }
        tracing::error!("{doubt}");
        loop {
            let is_closed = replica.inbox.take_jobs(&mut replica.jobs);
            let is_halted = cluster.status().halt.is_some();
            self.refuse_all(replica, &if is_closed { stopping() } else { log_unavailable() });
            if is_closed || is_halted {
                return Err(doubt);
            }
            // Calls are refused at once from when a heartbeat fails, but not while an append hangs.
            if cluster.confirm_now().is_ok() {
                match replica.log.append(sealed) {
                    Err(error @ AppendError::Unknown(_)) => doubt = error,
                    known => return known,
                }
            }
            cluster.pause(RESOLVE_INTERVAL);
        }
    }

    /// An answer that needs no record, such as a repeated refusal, is a read, and must not be
    /// stale.
    pub(super) fn confirm_lead(&self, replica: &Replica) -> Appended {
        match replica.membership.cluster.confirm_now() {
            Ok(status) if status.epoch() == Some(self.epoch) => Ok(()),
            Ok(_) => Err(AppendError::Deposed),
            Err(why) => Err(AppendError::NotApplied(io::Error::other(why))),
        }
    }
}
