//! Takes requests in order, and fills a batch with their records and answers.
//!
//! Waiting is fair because a lease's end is followed at once by its path's queue. Waiters are
//! served before new requests: the committer calls [`Scheduler::submit`] only if
//! [`Scheduler::catch_up`] has served all that it can, and has left room in the batch.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use memhold_model::{LeaseEnd, Path, Reason, Refusal, WorkState};

use super::batch::Batch;
use super::repeats::Repeats;
use super::retry;
use super::waiting::{Job, QueueLengths, Ticket, Turn, Waiting};
use crate::events::{Event, Lease, Now, Record, Transition, refused_path};
use crate::rules::{
    Command, Deciding, Draft, Environment, PoolCommand, Request, Rights, due_retirement,
    lease_end_events,
};
use crate::tables::Result;

/// This is how often callers that hung up are cleared from the queues. They are never served either
/// way.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// What the committer keeps between batches: the waiting requests and the counts of refusals.
pub struct Scheduler<T> {
    waiting: Waiting<T>,
    /// Paths whose queue may be able to move, each with the last turn that has been tried.
    freed: VecDeque<(Path, Turn)>,
    repeats: Repeats,
    turns: Turn,
    next_sweep: Duration,
}

impl<T> Default for Scheduler<T> {
    fn default() -> Self {
        Self {
            waiting: Waiting::default(),
            freed: VecDeque::new(),
            repeats: Repeats::default(),
            turns: 0,
            next_sweep: Duration::ZERO,
        }
    }
}

impl<T: Ticket> Scheduler<T> {
    /// Refuses a request without logging it, unless it is a retry of one that was decided.
    pub fn refuse_unlogged(&self, batch: &mut Batch<T>, now: Now, job: Job<T>, refusal: &Refusal) {
        let first = retry::outcome_of(batch, now, &job);
        let answer = first.and_then(|first| first.ok_or_else(|| refusal.clone()));
        batch.answers.push((job.ticket, answer.map(Arc::new)));
    }

    /// Takes a new request. It is answered in this batch, or waits in a queue.
    pub fn submit(&mut self, batch: &mut Batch<T>, environment: &dyn Environment, job: Job<T>) {
        self.turns += 1;
        let mut turn = self.turns;
        if let Some((earlier, first)) = self.waiting.with_same_id(&job.request) {
            if let Some(id) = job.request.id.as_ref().filter(|id| first.id.as_ref() != Some(id)) {
                let refusal = retry::reused(id);
                return batch.answers.push((job.ticket, Err(refusal)));
            }
            // A retry takes its first try's place, so that the two cannot both be served.
            turn = earlier;
            let taken_over = Refusal::new(Reason::OutcomeUnknown, "a retry took over this request");
            if let Some(first) = self.waiting.remove(turn) {
                batch.answers.push((first.ticket, Err(taken_over)));
            }
        }
        match retry::outcome_of(batch, environment.now(), &job).transpose() {
            Some(answer) => batch.answers.push((job.ticket, answer.map(Arc::new))),
            None => self.attempt(batch, environment, turn, job),
        }
        self.wake(batch, environment);
    }

    /// Logs the end of a lease that ran out, if it is still live. It fails only if the tables
    /// cannot be read, and the lease is then still live.
    pub fn end_lease(
        &mut self,
        batch: &mut Batch<T>,
        environment: &dyn Environment,
        lease: &Lease,
        how: LeaseEnd,
    ) -> Result<()> {
        if batch.state.leases.get(&lease.path).is_some_and(|live| live.fence == lease.fence) {
            let events = lease_end_events(&batch.state, lease, how)?;
            self.note_freed(&batch.push_own(events, environment.now()));
        }
        Ok(())
    }

    /// Retires the agents whose time is up. It fails as [`Self::end_lease`] does.
    pub fn retire_due(&mut self, batch: &mut Batch<T>, now: Now) -> Result<()> {
        while !batch.is_full()
            && let Some(events) = due_retirement(&batch.state, now.time)?
        {
            self.note_freed(&batch.push_own(events, now));
        }
        Ok(())
    }

    /// Does what is owed before new requests: serves freed queues, ends waits, logs counts.
    pub fn catch_up(&mut self, batch: &mut Batch<T>, environment: &dyn Environment) {
        let now = environment.now();
        if self.next_sweep <= now.uptime {
            self.waiting.drop_abandoned();
            self.next_sweep = now.uptime + SWEEP_INTERVAL;
        }
        self.wake(batch, environment);
        while !batch.is_full()
            && let Some((deadline, turn)) = self.waiting.next_deadline()
            && deadline <= now.uptime
        {
            self.resume(batch, environment, turn);
            self.wake(batch, environment);
        }
        self.log_counts(batch, now, now.uptime);
    }

    /// Returns the uptime at which [`Self::catch_up`] will next have work.
    pub fn next_due(&self) -> Option<Duration> {
        let deadline = self.waiting.next_deadline().map(|(at, _)| at.min(self.next_sweep));
        let freed = self.freed.front().map(|_| Duration::ZERO);
        [deadline, freed, self.repeats.next_end()].into_iter().flatten().min()
    }

    /// Tries every queue again. The committer calls this after it drops a batch, because requests
    /// may be queued behind leases that were never stored.
    pub fn recheck_queues(&mut self) {
        self.freed = self.waiting.lengths().keys().map(|path| (path.clone(), 0)).collect();
    }

    pub fn queue_lengths(&self) -> QueueLengths {
        self.waiting.lengths().clone()
    }

    /// Turns every waiting request away and logs the open counts, as far as the batch has room.
    pub fn close(&mut self, batch: &mut Batch<T>, now: Now, refusal: &Refusal) {
        while let Some((_, turn)) = self.waiting.next_deadline()
            && let Some(job) = self.waiting.remove(turn)
        {
            batch.answers.push((job.ticket, Err(refusal.clone())));
        }
        self.log_counts(batch, now, Duration::MAX);
    }

    fn log_counts(&mut self, batch: &mut Batch<T>, now: Now, ended_by: Duration) {
        while !batch.is_full()
            && let Some((actor, event)) = self.repeats.pop_due(ended_by)
        {
            batch.push(Draft::of(vec![event]), Some(actor), None, now);
        }
    }

    /// Serves the queues that may be able to move, as far as the batch has room.
    fn wake(&mut self, batch: &mut Batch<T>, environment: &dyn Environment) {
        while !batch.is_full()
            && let Some((path, tried)) = self.freed.front_mut()
        {
            // A claim that finds nothing goes back in line, since the next may have other rights.
            let may_move = if path.is_folder() {
                let counts = batch.state.pool.counts(&*path);
                counts.get(WorkState::Waiting) > 0 || counts.get(WorkState::Held) == 0
            } else {
                batch.state.leases.get(path).is_none()
            };
            match self.waiting.next(path, *tried).filter(|_| may_move) {
                Some(turn) => {
                    *tried = turn;
                    self.resume(batch, environment, turn);
                }
                None => drop(self.freed.pop_front()),
            }
        }
    }

    fn resume(&mut self, batch: &mut Batch<T>, environment: &dyn Environment, turn: Turn) {
        if let Some(job) = self.waiting.remove(turn).filter(|job| !job.ticket.is_abandoned()) {
            self.attempt(batch, environment, turn, job);
        }
    }

    /// Decides a request, and then answers it or makes it wait. A refusal is logged, or kept as a
    /// proposal if the request asks for that.
    fn attempt(
        &mut self,
        batch: &mut Batch<T>,
        environment: &dyn Environment,
        turn: Turn,
        job: Job<T>,
    ) {
        let now = environment.now();
        let request = &job.request;
        let actor = &request.caller.actor;
        let decided = with_rules(batch, environment, request, |it| it.decide(&request.command));
        let mut refusal = match decided {
            Ok(draft) => {
                let record = batch.push(draft, Some(actor.clone()), job.request.id, now);
                self.note_freed(&record);
                return batch.answers.push((job.ticket, Ok(record)));
            }
            Err(refusal) => refusal,
        };
        if is_worth_waiting(&request.command, &refusal)
            && now.uptime < job.deadline()
            && let Some(path) = refused_path(&refusal)
        {
            return self.waiting.push(turn, path, job);
        }
        if let Command::Commit(commit) = &request.command
            && commit.or_propose
            && refusal.reason.can_be_kept()
        {
            match with_rules(batch, environment, request, |it| it.keep_refused(commit, &refusal)) {
                Ok((draft, refusal)) => {
                    batch.push(draft, Some(actor.clone()), job.request.id, now);
                    return batch.answers.push((job.ticket, Err(refusal)));
                }
                Err(why) => {
                    // The log shows this to the managers of one path, so it must not name another.
                    let is_own = why.path.is_none() || why.path == refusal.path;
                    let cause = if is_own { &why.message } else { why.reason.as_str() };
                    refusal = refusal
                        .with_hint(format!("it could not be kept as a proposal either: {cause}"))
                }
            }
        }
        use Reason::{Busy, Damaged, Unauthenticated, Unavailable};
        if !matches!(refusal.reason, Unauthenticated | Damaged | Busy | Unavailable) {
            let id = retry::id_to_remember(request);
            let action = request.command.action();
            // An empty pool is how every worker's loop ends, and nothing that an operator looks
            // for.
            let is_notable = refusal.reason != Reason::PoolEmpty;
            if id.is_some() || (is_notable && self.repeats.note(actor, action, &refusal, now)) {
                let draft = Draft::of(vec![Event::refused(action, &refusal, 1, None)]);
                batch.push(draft, Some(actor.clone()), id, now);
            }
        }
        batch.answers.push((job.ticket, Err(refusal)));
    }

    /// Notes the queues that a record may let move.
    fn note_freed(&mut self, record: &Record) {
        let queues = self.waiting.lengths();
        let mut freed = BTreeSet::new();
        for event in &record.events {
            match event {
                Event::LeaseEnded(lease, _) => freed.extend(queues.get_key_value(&lease.path)),
                Event::Work(event) if event.transition != Transition::Claim => {
                    let folders = event.work.path.folder_keys();
                    freed.extend(folders.filter_map(|folder| queues.get_key_value(folder)));
                }
                _ => {}
            }
        }
        // Queues at several folders can want the same work, so the longest waiting goes first.
        let mut freed: Vec<_> = freed.into_iter().map(|(path, _)| (path.clone(), 0)).collect();
        freed.sort_by_key(|(path, _)| self.waiting.next(path, 0));
        self.freed.extend(freed);
    }
}

fn is_worth_waiting(command: &Command, refusal: &Refusal) -> bool {
    match (refusal.reason, command) {
        (Reason::PoolEmpty, Command::Pool(PoolCommand::Claim { until_finished, .. })) => {
            !(*until_finished && refusal.held == Some(0))
        }
        (reason, _) => reason == Reason::LeaseHeld,
    }
}

/// Runs `decide` on an empty draft, with the batch's state and the rights of the request's caller.
fn with_rules<T, R>(
    batch: &Batch<T>,
    environment: &dyn Environment,
    request: &Request,
    decide: impl FnOnce(Deciding<'_>) -> Result<R>,
) -> Result<R> {
    let now = environment.now();
    decide(Deciding {
        state: &batch.state,
        environment,
        texts: &batch.texts_over(environment),
        actor: &request.caller.actor,
        rights: Rights::of(&batch.state, &request.caller, now.time)?,
        now,
        revision: batch.next_revision,
        draft: Draft::default(),
    })
}
