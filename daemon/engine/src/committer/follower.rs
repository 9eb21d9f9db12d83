//! The committer on PostgreSQL: following another daemon's batches, taking the lead and losing it.
//! On files none of this has anything to do.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use memhold_core::{Arbiter, Batch};
use memhold_model::Refusal;
use memhold_store::{AppendError, Head, PostgresLog, Sealed};

use super::Committer;
use crate::deadlines::Timers;
use crate::{AdminToken, Error, Indexer, cluster, inbox};

const RESOLVE_INTERVAL: Duration = Duration::from_millis(50);

impl Committer {
    /// Returns once the daemon can serve: the log has an admin, and some daemon leads it.
    pub(crate) fn join(&mut self, log: &PostgresLog, indexer: &mut Indexer) -> Result<(), Error> {
        let must_lead = self.must_lead();
        log.note_applied(self.state.revision());
        loop {
            if must_lead {
                log.seize();
            }
            let standing = log.confirm_now()?;
            self.step()?;
            indexer.step();
            let follows = standing.leader.is_some() && standing.epoch().is_none();
            if self.is_leading || (follows && self.has_admin() && !must_lead) {
                return Ok(());
            }
            self.shared
                .inbox
                .wait(Some(self.idle_for().unwrap_or(Duration::MAX).min(RESOLVE_INTERVAL)));
        }
    }

    fn must_lead(&self) -> bool {
        matches!(self.opening.admin_token, Some(AdminToken::New(_)))
    }

    /// Takes the part that the last pulse gives it. Returns whether it may decide requests.
    pub(super) fn keep_up(&mut self) -> Result<bool, Error> {
        let Some(log) = self.shared.postgres.clone() else { return Ok(true) };
        let standing = log.standing();
        if self.is_leading && standing.epoch() != Some(self.epoch) {
            self.step_down();
        }
        let outcome = standing.check().and_then(|()| match self.is_leading {
            true => Ok(()),
            false => self.follow(&log, standing.head),
        });
        match outcome {
            Err(trouble @ memhold_store::Error::Unreachable(_)) => {
                self.turn_away(&trouble.into());
                self.rest();
                return Ok(false);
            }
            outcome => outcome?,
        }
        if !self.is_leading {
            self.turn_away(&cluster::not_leading());
            if let Some(epoch) =
                standing.epoch().filter(|_| self.head.sequence >= standing.head.sequence)
            {
                match self.lead(epoch) {
                    // An operator is waiting to hear of a restore or a new token.
                    Err(error @ AppendError::NotApplied(_)) if self.must_lead() => {
                        Err(error.into())
                    }
                    led => led.or_else(|error| self.outlive(error)),
                }?;
            }
        }
        Ok(self.is_leading)
    }

    /// For a follower: now, if it has batches to read or a lead to take.
    pub(super) fn catch_up_due(&self) -> Option<Duration> {
        let standing = self.shared.postgres.as_ref()?.standing();
        let is_behind = self.head.sequence < standing.head.sequence;
        let has_work =
            if is_behind { !self.backlog.is_too_long() } else { standing.epoch().is_some() };
        has_work.then_some(Duration::ZERO)
    }

    fn follow(&mut self, log: &PostgresLog, until: Head) -> Result<(), memhold_store::Error> {
        if self.head.sequence >= until.sequence || self.backlog.is_too_long() {
            return Ok(());
        }
        let (mut records, last_purge) = (Vec::new(), self.state.last_purge.get([]).copied());
        self.head = log.follow_part(self.head, until, &mut |_, batch| {
            records.extend(batch.into_iter().map(Arc::new));
            Ok(())
        })?;
        records.iter().for_each(|record| self.state.apply(record));
        self.announce(&records);
        if self.state.last_purge.get([]) != last_purge.as_ref() {
            self.shared.texts.forget_all();
        }
        Ok(())
    }

    fn lead(&mut self, epoch: u64) -> Result<(), AppendError> {
        // Request ids are kept for a span of the log's uptime, which this machine's must not outrun.
        self.shared.clock.go_on_from(self.state.reached.uptime);
        self.backlog.count_from(self.shared.clock.uptime());
        (self.epoch, self.rests_until) = (epoch, Duration::ZERO);
        self.begin()?;
        // The last leader may have left an erasure unfinished.
        self.shared.desk.call_within(Duration::ZERO);
        tracing::info!(epoch, "leading");
        Ok(())
    }

    fn step_down(&mut self) {
        if std::mem::take(&mut self.is_leading) {
            tracing::warn!(epoch = self.epoch, "no longer leading");
        }
        self.shared.leads.send_replace(false);
        self.turn_away(&cluster::not_leading());
        (self.arbiter, self.timers) = (Arbiter::default(), Timers::default());
        self.shared.deadlines.clear();
        // Only a request finds out that there is room again, and a follower gets none.
        self.shared.metrics.store_full.set(0);
        self.space.is_full = false;
        self.publish(false);
    }

    /// Refuses every request that is queued or waits for a lease. None of them has been applied.
    fn turn_away(&mut self, refusal: &Refusal) {
        self.jobs.drain(..).for_each(|job| job.ticket.send(Err(refusal.clone())));
        // The keeper and the librarian ask again.
        drop((self.shared.inbox.take_expiry(), self.shared.inbox.take_erased()));
        if !self.arbiter.queue_lengths().is_empty() {
            let mut batch = Batch::new(self.state.clone());
            self.arbiter.close(&mut batch, self.shared.clock.now(), refusal);
            batch.answers.into_iter().for_each(|(reply, answer)| reply.send(answer));
        }
    }

    /// A failed append ends a daemon on files. On PostgreSQL it goes on as a follower, and the next
    /// pulse says whether it is to lead again.
    pub(super) fn outlive(&mut self, error: AppendError) -> Result<(), Error> {
        let Some(log) = self.shared.postgres.clone() else { return Err(error.into()) };
        tracing::warn!("{error}");
        self.step_down();
        self.rest();
        match log.confirm_now() {
            Err(halt @ memhold_store::Error::Halted(_)) => Err(halt.into()),
            _ => Ok(()),
        }
    }

    /// Appends a batch again until PostgreSQL says what became of it. Renewals go on meanwhile, so an
    /// outage that this daemon survives as the leader ends no lease.
    pub(super) fn resolve(
        &mut self,
        sealed: &Sealed<'_>,
        mut doubt: AppendError,
    ) -> Result<(), AppendError> {
        let Some(log) = self.shared.postgres.clone() else { return Err(doubt) };
        tracing::error!("{doubt}");
        loop {
            let (is_closed, standing) =
                (self.shared.inbox.take_jobs(&mut self.jobs), log.standing());
            let refusal = Refusal::from(memhold_store::Error::Unreachable(doubt.to_string()));
            self.turn_away(&if is_closed { inbox::stopping() } else { refusal });
            if is_closed || standing.halt.is_some() {
                return Err(doubt);
            }
            // Calls are refused at once from when a pulse fails, but not while an append hangs.
            if log.confirm_now().is_ok() {
                match self.shared.log.append(sealed) {
                    Err(error @ AppendError::Unknown(_)) => doubt = error,
                    known => return known,
                }
            }
            std::thread::sleep(RESOLVE_INTERVAL);
        }
    }

    /// An answer that needs no record, such as a repeated refusal, is a read, and must not be stale.
    pub(super) fn confirm_lead(&self) -> Result<(), AppendError> {
        match self.shared.postgres.as_ref().map(|log| log.confirm_now()).transpose() {
            Ok(Some(standing)) if standing.epoch() != Some(self.epoch) => Err(AppendError::Deposed),
            Ok(_) => Ok(()),
            Err(why) => Err(AppendError::NotApplied(io::Error::other(why))),
        }
    }
}
