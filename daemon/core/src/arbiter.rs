//! Takes requests in order and fills a batch with their records and answers.
//!
//! Waiting is fair because a lease's end is followed at once by its path's queue: [`Arbiter::submit`]
//! is only for a batch in which [`Arbiter::catch_up`] has left room, and so has nobody left to wake.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use memhold_model::{LeaseEnd, Path, Reason, Refusal, WorkState};

use crate::decide::{Deciding, Draft};
use crate::lease::Lease;
use crate::record::{Event, Record};
use crate::repeats::{self, Repeats};
use crate::waiting::{Turn, Waiting};
use crate::work::Step;
use crate::{Batch, Command, Now, Request, Result, World, pool, request};

/// How often callers that hung up are cleared from the queues. They are never served either way.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// The record of what a request did, now or on its first try.
pub type Answer = Result<Arc<Record>>;

/// How many requests wait at each path. A clone is cheap.
pub type QueueLengths = imbl::OrdMap<Path, u32>;

/// The way back to a request's caller.
pub trait Ticket {
    fn is_abandoned(&self) -> bool;
}

pub struct Job<T> {
    pub request: Request,
    /// The uptime at which the daemon got it.
    pub arrived: Duration,
    pub ticket: T,
}

impl<T> Job<T> {
    pub(crate) fn deadline(&self) -> Duration {
        self.arrived + self.request.wait
    }
}

pub struct Arbiter<T> {
    waiting: Waiting<T>,
    /// Paths whose queue may be able to move, each with the last turn that has been tried.
    freed: VecDeque<(Path, Turn)>,
    repeats: Repeats,
    turns: Turn,
    next_sweep: Duration,
}

impl<T> Default for Arbiter<T> {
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

impl<T: Ticket> Arbiter<T> {
    /// Refuses a request without logging it, unless it is a retry of one that was decided.
    pub fn turn_away(&self, batch: &mut Batch<T>, now: Now, job: Job<T>, refusal: &Refusal) {
        let answer =
            recall(batch, now, &job).and_then(|first| first.ok_or_else(|| refusal.clone()));
        batch.answers.push((job.ticket, answer.map(Arc::new)));
    }

    pub fn submit(&mut self, batch: &mut Batch<T>, world: &dyn World, job: Job<T>) {
        self.turns += 1;
        let mut turn = self.turns;
        if let Some((earlier, twin)) = self.waiting.twin(&job.request) {
            if let Some(id) = job.request.id.as_ref().filter(|id| twin.id.as_ref() != Some(id)) {
                let refusal = request::reused(id);
                return batch.answers.push((job.ticket, Err(refusal)));
            }
            // A retry takes its first try's place, so that the two cannot both be served.
            turn = earlier;
            let taken_over = Refusal::new(Reason::OutcomeUnknown, "a retry took over this request");
            batch
                .answers
                .extend(self.waiting.remove(turn).map(|first| (first.ticket, Err(taken_over))));
        }
        match recall(batch, world.now(), &job).transpose() {
            Some(answer) => batch.answers.push((job.ticket, answer.map(Arc::new))),
            None => self.attempt(batch, world, turn, job),
        }
        self.wake(batch, world);
    }

    /// Logs the end of a lease that ran out, if it is still live. It fails only if the tables
    /// cannot be read, and the lease is then still live.
    pub fn expire(
        &mut self,
        batch: &mut Batch<T>,
        world: &dyn World,
        lease: &Lease,
        how: LeaseEnd,
    ) -> Result<()> {
        if batch.state.lease(&lease.path).is_some_and(|live| live.fence == lease.fence) {
            let record =
                batch.push(Draft::of(batch.state.ending(lease, how)?), None, None, world.now());
            self.note_freed(&record);
        }
        Ok(())
    }

    /// Retires the agents whose time is up. It fails as [`Self::expire`] does.
    pub fn retire_due(&mut self, batch: &mut Batch<T>, now: Now) -> Result<()> {
        while !batch.is_full()
            && let Some(events) = batch.state.due_retirement(now.time)?
        {
            let record = batch.push(Draft::of(events), None, None, now);
            self.note_freed(&record);
        }
        Ok(())
    }

    /// Does what is owed before new requests: serves freed queues, ends waits, logs counts.
    pub fn catch_up(&mut self, batch: &mut Batch<T>, world: &dyn World) {
        let now = world.now();
        if self.next_sweep <= now.uptime {
            self.waiting.drop_abandoned();
            self.next_sweep = now.uptime + SWEEP_INTERVAL;
        }
        self.wake(batch, world);
        while !batch.is_full()
            && let Some((_, turn)) =
                self.waiting.next_deadline().filter(|(at, _)| *at <= now.uptime)
        {
            self.resume(batch, world, turn);
            self.wake(batch, world);
        }
        self.log_counts(batch, now, now.uptime);
    }

    /// The uptime at which [`Self::catch_up`] will next have work.
    pub fn next_due(&self) -> Option<Duration> {
        let deadline = self.waiting.next_deadline().map(|(at, _)| at.min(self.next_sweep));
        let freed = self.freed.front().map(|_| Duration::ZERO);
        [deadline, freed, self.repeats.next_end()].into_iter().flatten().min()
    }

    /// Call this when a batch was dropped: requests may be queued behind leases that never were.
    pub fn recheck_queues(&mut self) {
        self.freed = self.waiting.lengths().keys().map(|path| (path.clone(), 0)).collect();
    }

    pub fn queue_lengths(&self) -> QueueLengths {
        self.waiting.lengths().clone()
    }

    /// Turns every waiting request away and logs the open counts, as far as the batch has room.
    pub fn close(&mut self, batch: &mut Batch<T>, now: Now, refusal: &Refusal) {
        while let Some(job) =
            self.waiting.next_deadline().and_then(|(_, turn)| self.waiting.remove(turn))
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

    fn wake(&mut self, batch: &mut Batch<T>, world: &dyn World) {
        while !batch.is_full()
            && let Some((path, tried)) = self.freed.front_mut()
        {
            // A claim that finds nothing goes back in line, since the next may have other rights.
            let may_move = if path.is_folder() {
                let counts = batch.state.counts(path.key());
                counts.get(WorkState::Waiting) > 0 || counts.get(WorkState::Held) == 0
            } else {
                batch.state.lease(path).is_none()
            };
            match self.waiting.next(path, *tried).filter(|_| may_move) {
                Some(turn) => {
                    *tried = turn;
                    self.resume(batch, world, turn);
                }
                None => drop(self.freed.pop_front()),
            }
        }
    }

    fn resume(&mut self, batch: &mut Batch<T>, world: &dyn World, turn: Turn) {
        if let Some(job) = self.waiting.remove(turn).filter(|job| !job.ticket.is_abandoned()) {
            self.attempt(batch, world, turn, job);
        }
    }

    fn attempt(&mut self, batch: &mut Batch<T>, world: &dyn World, turn: Turn, job: Job<T>) {
        let (now, request) = (world.now(), &job.request);
        let actor = &request.caller.actor;
        let mut refusal =
            match deciding(batch, world, request, |deciding| deciding.decide(&request.command)) {
                Ok(draft) => {
                    let record = batch.push(draft, Some(actor.clone()), job.request.id, now);
                    self.note_freed(&record);
                    return batch.answers.push((job.ticket, Ok(record)));
                }
                Err(refusal) => refusal,
            };
        if is_worth_waiting(&request.command, &refusal)
            && now.uptime < job.deadline()
            && let Some(path) = repeats::path_of(&refusal)
        {
            return self.waiting.push(turn, path, job);
        }
        if let Command::Commit(commit) = &request.command
            && commit.or_propose
            && refusal.reason.can_be_kept()
        {
            match deciding(batch, world, request, |deciding| {
                deciding.keep_refused(commit, &refusal)
            }) {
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
        if !matches!(
            refusal.reason,
            Reason::Unauthenticated | Reason::Damaged | Reason::Busy | Reason::Unavailable
        ) {
            // A refused retry is remembered. Its first try may still be on the way, and must not be
            // applied after the caller was told that nothing was.
            let id = request.id.clone().filter(|_| !request.age.is_zero());
            let action = request.command.action();
            // An empty pool is how every worker's loop ends, and nothing that an operator looks for.
            let is_notable = refusal.reason != Reason::PoolEmpty;
            if id.is_some() || (is_notable && self.repeats.note(actor, action, &refusal, now)) {
                let draft = Draft::of(vec![repeats::refused(action, &refusal, 1, None)]);
                batch.push(draft, Some(actor.clone()), id, now);
            }
        }
        batch.answers.push((job.ticket, Err(refusal)));
    }

    fn note_freed(&mut self, record: &Record) {
        let queues = self.waiting.lengths();
        let mut freed = BTreeSet::new();
        for event in &record.events {
            match event {
                Event::LeaseEnded(lease, _) => freed.extend(queues.get_key_value(&lease.path)),
                Event::Work(event) if event.step != Step::Claim => {
                    freed.extend(
                        event
                            .work
                            .path
                            .folder_keys()
                            .filter_map(|folder| queues.get_key_value(folder)),
                    );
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
        (Reason::PoolEmpty, Command::Pool(pool::Command::Claim { until_finished, .. })) => {
            !(*until_finished && refusal.held == Some(0))
        }
        (reason, _) => reason == Reason::LeaseHeld,
    }
}

fn recall<T>(batch: &Batch<T>, now: Now, job: &Job<T>) -> Result<Option<Record>> {
    let Request { caller, id: Some(id), age, .. } = &job.request else { return Ok(None) };
    batch.state.rights(caller, now.time)?;
    // A retry has gone on ageing in the committer's queue.
    let queued =
        if age.is_zero() { Duration::ZERO } else { now.uptime.saturating_sub(job.arrived) };
    batch.state.first_outcome(&caller.actor.agent, id, age.saturating_add(queued), now.uptime)
}

fn deciding<T, R>(
    batch: &Batch<T>,
    world: &dyn World,
    request: &Request,
    decide: impl FnOnce(Deciding<'_>) -> Result<R>,
) -> Result<R> {
    let (state, now) = (&batch.state, world.now());
    let deciding = Deciding {
        state,
        world,
        texts: &batch.texts_over(world),
        actor: &request.caller.actor,
        rights: state.rights(&request.caller, now.time)?,
        now,
        revision: batch.next_revision,
        draft: Draft::default(),
    };
    decide(deciding)
}
