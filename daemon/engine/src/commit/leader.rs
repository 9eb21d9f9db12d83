//! The committer as the leader. It decides a batch on a clone of the state, and appends it to the
//! log.
//!
//! Nothing of a batch is shown or answered before the log has it. If the log refuses it, the clone
//! is dropped, and the callers are told that nothing was applied. If the log cannot say, they are
//! told that the outcome is unknown.

use std::time::Duration;

use memhold_core::events::{Event, Lease, Now, ProposalEvent};
use memhold_core::schedule::{Answer, Batch, Scheduler};
use memhold_core::state::State;
use memhold_model::{LeaseEnd, Reason, Refusal, limits};
use memhold_store::{AppendError, Sealed};

use super::replica::Replica;
use super::turns::Turns;
use super::{AdminToken, Appended, Opening, space};
use crate::admit::{Reply, Timers};
use crate::base::{stopping, unknown};
use crate::cluster::not_leading;

/// The wall clock may step, so a retirement that is further off than this is looked at again.
const RETIREMENT_POLL: Duration = Duration::from_secs(60);
/// One batch ends at most this many leases that have run out, so that requests get their share.
const OVERDUE_LEASES: usize = 512;

/// What only a leader has. It is dropped when the lead is lost.
pub(super) struct Leading {
    pub epoch: u64,
    /// This tells one spell as the leader from the next, which may have the same epoch.
    pub term: u64,
    pub scheduler: Scheduler<Reply>,
    pub turns: Turns,
    pub timers: Timers,
    /// About what an append takes when it has little to write.
    pub quickest_append: Duration,
    /// The last batch took some requests and passed over others, whose turn may now have come.
    pub has_passed_over: bool,
}

impl Leading {
    /// Logs the start, and gives each lease that is owed one its fresh time to live.
    pub fn begin(replica: &mut Replica, epoch: u64, opening: Opening) -> Result<Self, AppendError> {
        replica.terms += 1;
        let (scheduler, turns, timers, quickest_append, has_passed_over) = Default::default();
        let term = replica.terms;
        let mut leading =
            Self { epoch, term, scheduler, turns, timers, quickest_append, has_passed_over };
        let mut admin_token = match opening.admin_token {
            Some(AdminToken::Existing(_)) if replica.has_admin() => None,
            Some(AdminToken::Existing(token) | AdminToken::New(token)) => Some(token),
            None => None,
        };
        if let Some(jump) = opening.jump
            && let Some(token) = admin_token.take()
        {
            let mut batch = Batch::new(replica.state.clone());
            let leases = batch.jump(jump, token, replica.clock.now());
            leading.commit_ending(replica, batch, leases, LeaseEnd::Restored)?;
        }
        let mut batch = Batch::new(replica.state.clone());
        let spent = batch.start(opening.torn, admin_token, replica.clock.now());
        leading.commit_ending(replica, batch, spent, LeaseEnd::Expired)?;

        let now = replica.clock.now();
        for lease in replica.state.leases.all() {
            // Only the wall clock knows how long the daemon was down.
            leading.timers.start(&replica.deadlines, lease, now.time.since(lease.granted), now);
        }
        Ok(leading)
    }

    /// Commits a batch, and ends these leases with it or right after it.
    fn commit_ending(
        &mut self,
        replica: &mut Replica,
        mut batch: Batch<Reply>,
        leases: Vec<Lease>,
        how: LeaseEnd,
    ) -> Appended {
        for lease in leases {
            if batch.is_full() {
                self.commit(replica, batch)?;
                batch = Batch::new(replica.state.clone());
            }
            // If the tables cannot be read, the lease gets another grace and its timer ends it.
            let _ = self.scheduler.end_lease(&mut batch, replica, &lease, how);
        }
        self.commit(replica, batch)
    }

    /// The uptime at which there will be something to log, even if no request comes.
    pub fn next_due(&self, state: &State, now: Now) -> Option<Duration> {
        let retirement = state.agents.next_retirement();
        let retirement = retirement.map(|at| now.uptime + at.since(now.time).min(RETIREMENT_POLL));
        [self.timers.next(), self.scheduler.next_due(), retirement].into_iter().flatten().min()
    }

    /// Fills one batch and commits it.
    pub fn decide(&mut self, replica: &mut Replica, between: &mut dyn FnMut()) -> Appended {
        let mut batch = Batch::new(replica.state.clone());
        self.add_own_work(replica, &mut batch);
        let has_taken = self.add_requests(replica, &mut batch, between);
        self.has_passed_over = has_taken && self.turns.has_paused();
        match self.commit(replica, batch) {
            Err(AppendError::NotApplied(error)) => {
                tracing::error!("the log did not take a write: {error}");
                self.scheduler.recheck_queues();
                replica.rest();
                Ok(())
            }
            other => other,
        }
    }

    /// Adds what the daemon does by itself. It goes before any request, so that load cannot put it
    /// off.
    fn add_own_work(&mut self, replica: &mut Replica, batch: &mut Batch<Reply>) {
        let uptime = replica.clock.uptime();
        let mut is_stuck = false;
        // A round needs the most room, so it comes first. If it fails, retention plans it again.
        if let Some(round) = replica.inbox.take_round() {
            is_stuck |= batch.log_retention(round, replica.clock.now()).is_err();
        }
        for (lease, how) in self.timers.overdue(&replica.deadlines, uptime, OVERDUE_LEASES) {
            is_stuck |=
                !batch.is_full() && self.scheduler.end_lease(batch, replica, &lease, how).is_err();
        }
        is_stuck |= self.scheduler.retire_due(batch, replica.clock.now()).is_err();
        if is_stuck {
            replica.rest();
        }
        self.scheduler.catch_up(batch, replica);
        // A finished erasure that misses this batch is reported again, so dropping it here is safe.
        for purge in replica.inbox.take_erased() {
            if !batch.is_full() && batch.state.erasures.is_pending(purge) {
                batch.log_erased(purge, replica.clock.now());
            }
        }
    }

    /// Appends a batch, publishes it, and answers its requests, in that order.
    fn commit(&mut self, replica: &mut Replica, mut batch: Batch<Reply>) -> Appended {
        let is_news = !batch.records.is_empty();
        let mut stored = Ok(());
        if is_news {
            let mut events = batch.records.iter().flat_map(|record| &record.events);
            let is_upload = |event: &Event| {
                matches!(event, Event::Source(_) | Event::Proposal(ProposalEvent::Item(_)))
            };
            let has_new_text = !batch.contents.is_empty() || events.any(is_upload);
            let sealed = Sealed::new(replica.head, self.epoch, &batch.records, &batch.texts);
            let started = replica.clock.uptime();
            stored = append(replica, &sealed, has_new_text);
            let took = replica.clock.uptime().saturating_sub(started);
            replica.metrics.append_seconds.observe(took.as_secs_f64());
            // It rises slowly, so that a few large batches do not pass for a slow disk.
            self.quickest_append = took.min(self.quickest_append + Duration::from_micros(20));
            if let Err(doubt @ AppendError::Unknown(_)) = stored {
                fail(replica, std::mem::take(&mut batch.answers), &doubt);
                stored = self.resolve(replica, &sealed, doubt);
            }
            if stored.is_ok() {
                (replica.head, replica.state) = (sealed.head, batch.state);
            }
        } else if !batch.answers.is_empty() {
            stored = self.confirm_lead(replica);
        }
        if let Err(error) = stored {
            // A caller that is refused for room may ask for the status at once.
            if let AppendError::NotApplied(cause) = &error {
                replica.metrics.store_full.set(space::is_full(cause).into());
            }
            fail(replica, batch.answers, &error);
            return Err(error);
        }

        let now = replica.clock.now();
        replica.texts.update(batch.contents, batch.superseded);
        replica.metrics.note(&batch.records);
        for event in batch.records.iter().flat_map(|record| &record.events) {
            match event {
                // A lease's time starts now, however long the sync took.
                Event::LeaseGranted(lease) => {
                    self.timers.start(&replica.deadlines, lease, Duration::ZERO, now)
                }
                Event::LeaseEnded(lease, _) => self.timers.stop(&replica.deadlines, lease.fence),
                _ => {}
            }
        }
        let outdated = replica.announce(&batch.records, self.scheduler.queues());
        for (reply, answer) in batch.answers {
            reply.send(answer);
        }
        drop(outdated);
        Ok(())
    }

    /// Turns the waiting requests away, and logs a clean stop.
    pub fn seal(&mut self, replica: &mut Replica) -> Appended {
        self.take_returned(replica);
        self.refuse_queued(|_| true, &stopping());
        loop {
            let mut batch = Batch::new(replica.state.clone());
            let now = replica.clock.now();
            self.scheduler.close(&mut batch, now, &stopping());
            let is_last = batch.records.len() < limits::BATCH_RECORDS;
            if is_last {
                batch.stop(now);
            }
            self.commit(replica, batch)?;
            if is_last {
                return Ok(());
            }
        }
    }
}

/// Appends a batch. One without new page text that finds the disk full is tried again in the
/// reserve's room, since it may well end a lease or purge a page.
fn append(replica: &mut Replica, sealed: &Sealed<'_>, has_new_text: bool) -> Appended {
    let appended = replica.log.append(sealed);
    let is_full = matches!(&appended, Err(AppendError::NotApplied(cause)) if space::is_full(cause));
    if is_full && replica.space.give_up_reserve() && !has_new_text {
        return replica.log.append(sealed);
    }
    appended
}

/// Tells each caller what became of its request in a batch that failed.
fn fail(replica: &Replica, answers: Vec<(Reply, Answer)>, error: &AppendError) {
    for (reply, answer) in answers {
        reply.send(match (answer, error) {
            // This is a retry of something that an earlier batch holds.
            (Ok(record), _) if record.header.revision <= replica.state.revision() => Ok(record),
            (Err(refusal), _) if refusal.reason == Reason::OutcomeUnknown => Err(refusal),
            (_, AppendError::Unknown(_)) => Err(unknown()),
            (_, AppendError::NotApplied(cause)) if space::is_full(cause) => Err(space::full()),
            (_, AppendError::Deposed) => Err(not_leading()),
            _ => Err(Refusal::new(Reason::Unavailable, "the daemon cannot write to its log")),
        });
    }
}
