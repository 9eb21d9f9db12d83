//! Takes requests in order, and fills a batch with their records and answers.
//!
//! Waiting is fair because a lease's end is followed at once by its path's queue. A long queue is
//! served over several batches. Until it has been, [`Scheduler::must_stand_back`] keeps newer
//! requests from that path, and from no other.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use memhold_model::{LeaseEnd, Path, Reason, Refusal, WorkState, work};

use super::batch::Batch;
use super::decide::{Decision, decide};
use super::growth::Growth;
use super::holds::{Holds, may_change};
use super::repeats::Repeats;
use super::retry;
use super::waiting::{Job, Queues, Ticket, Turn, Waiting};
use crate::events::{Event, Lease, Now, Record, Transition};
use crate::rules::{
    Command, Draft, Environment, PoolCommand, Prepared, Request, Rights, Stage, TextWork,
    due_retirement, lease_end_events,
};
use crate::tables::Result;

/// This is how often callers that hung up are cleared from the queues. They are never served either
/// way.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// Once a batch has spent this many steps on requests that had been waiting, each queue that can
/// move gets only one more attempt in it.
const WAITERS_STEPS: u64 = 4096;
/// Deciding a request counts as this many steps, on top of the rows and the text that it reads.
const ATTEMPT_STEPS: usize = 16;
/// One batch logs at most this many retirements that are due, and as many counts of refusals.
const OWN_RECORDS: usize = 256;

/// What the committer keeps between batches: the waiting requests and the counts of refusals.
pub struct Scheduler<T> {
    waiting: Waiting<T>,
    /// Paths whose queue may be able to move, each with the last turn that has been tried.
    freed: VecDeque<(Path, Turn)>,
    /// The same for queues that must go on later, since the batch had no room or their page is held.
    postponed: BTreeMap<Path, Turn>,
    /// The requests that turned out to need a worker, until the committer takes them.
    unprepared: Vec<Job<T>>,
    holds: Holds,
    repeats: Repeats,
    growth: Growth,
    turns: Turn,
    next_sweep: Duration,
}

impl<T> Default for Scheduler<T> {
    fn default() -> Self {
        Self {
            waiting: Waiting::default(),
            freed: VecDeque::new(),
            postponed: BTreeMap::new(),
            unprepared: Vec::new(),
            holds: Holds::default(),
            repeats: Repeats::default(),
            growth: Growth::default(),
            turns: 0,
            next_sweep: Duration::ZERO,
        }
    }
}

impl<T: Ticket> Scheduler<T> {
    /// Refuses a request without logging it, unless it is a retry of one that was decided.
    pub fn refuse_unlogged(
        &mut self,
        batch: &mut Batch<T>,
        now: Now,
        mut job: Job<T>,
        refusal: &Refusal,
    ) {
        self.release(&mut job);
        let first = retry::outcome_of(batch, now, &job);
        let answer = first.and_then(|first| first.ok_or_else(|| refusal.clone()));
        batch.answers.push((job.ticket, answer.map(Arc::new)));
    }

    /// Says whether a request must not be submitted yet, because others come first at a page that it
    /// would change. An agent that holds pages never stands back, so two cannot wait for each other.
    pub fn must_stand_back(
        &self,
        batch: &Batch<T>,
        environment: &dyn Environment,
        request: &Request,
    ) -> bool {
        if (self.holds.is_empty() && self.postponed.is_empty())
            || self.holds.has_agent(&request.caller.actor.agent)
        {
            return false;
        }
        if let Command::Pool(PoolCommand::Claim { folder, .. }) = &request.command {
            let mut queues = self.postponed.keys().filter(|path| path.is_folder());
            return queues.any(|other| other.covers(folder) || folder.covers(other));
        }
        let now = environment.now().time;
        let Ok(rights) = Rights::of(&batch.state, &request.caller, now) else { return false };
        request.command.pages().any(|page| {
            (self.holds.has_page(page) || self.postponed.contains_key(page))
                && may_change(&batch.state, rights, request, page)
        })
    }

    /// Hands over the requests that must be prepared. Each holds its pages until it is submitted
    /// again, refused, or given to [`Self::release`].
    pub fn take_unprepared(&mut self) -> Vec<Job<T>> {
        take(&mut self.unprepared)
    }

    /// Ends the holds of a request that will not be submitted again.
    pub fn release(&mut self, job: &mut Job<T>) {
        self.holds.release(job);
    }

    /// Takes a request. It is answered in this batch, waits in a queue, or must be prepared.
    pub fn submit(&mut self, batch: &mut Batch<T>, environment: &dyn Environment, mut job: Job<T>) {
        for page in self.holds.release(&mut job) {
            self.freed.extend(self.postponed.remove_entry(&page));
        }
        self.take_in(batch, environment, job);
        self.wake(batch, environment);
    }

    fn take_in(&mut self, batch: &mut Batch<T>, environment: &dyn Environment, job: Job<T>) {
        self.turns += 1;
        let mut turn = job.turn.unwrap_or(self.turns);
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
        let mut logged = 0;
        while !batch.is_full()
            && logged < OWN_RECORDS
            && let Some(events) = due_retirement(&batch.state, now.time)?
        {
            logged += events.len();
            self.note_freed(&batch.push_own(events, now));
        }
        Ok(())
    }

    /// Does what is owed before new requests: serves freed queues, ends waits, logs counts.
    pub fn catch_up(&mut self, batch: &mut Batch<T>, environment: &dyn Environment) {
        let now = environment.now();
        if self.next_sweep <= now.uptime {
            self.waiting.drop_abandoned();
            self.growth.forget_rested(now.uptime);
            self.next_sweep = now.uptime + SWEEP_INTERVAL;
        }
        let postponed = take(&mut self.postponed).into_iter().collect();
        self.free_in_order(postponed);
        self.wake(batch, environment);
        while !batch.is_full()
            && batch.waiters_steps < WAITERS_STEPS
            && let Some((deadline, turn)) = self.waiting.next_deadline()
            && deadline <= now.uptime
        {
            self.resume(batch, environment, turn);
            self.wake(batch, environment);
        }
        self.log_counts(batch, now, now.uptime, OWN_RECORDS);
    }

    /// Returns the uptime at which [`Self::catch_up`] will next have work.
    pub fn next_due(&self) -> Option<Duration> {
        let deadline = self.waiting.next_deadline().map(|(at, _)| at.min(self.next_sweep));
        let can_go_on =
            !self.freed.is_empty() || self.postponed.keys().any(|path| !self.holds.has_page(path));
        let freed = can_go_on.then_some(Duration::ZERO);
        [deadline, freed, self.repeats.next_end()].into_iter().flatten().min()
    }

    /// Tries every queue again. The committer calls this after it drops a batch, because requests
    /// may be queued behind leases that were never stored.
    pub fn recheck_queues(&mut self) {
        self.postponed.clear();
        self.freed = self.waiting.listed().keys().map(|path| (path.clone(), 0)).collect();
    }

    pub fn queues(&self) -> Queues {
        self.waiting.listed().clone()
    }

    /// Turns every waiting request away and logs the open counts, as far as the batch has room.
    pub fn close(&mut self, batch: &mut Batch<T>, now: Now, refusal: &Refusal) {
        while let Some((_, turn)) = self.waiting.next_deadline()
            && let Some(job) = self.waiting.remove(turn)
        {
            batch.answers.push((job.ticket, Err(refusal.clone())));
        }
        self.log_counts(batch, now, Duration::MAX, usize::MAX);
    }

    fn log_counts(&mut self, batch: &mut Batch<T>, now: Now, ended_by: Duration, most: usize) {
        let end = batch.records.len().saturating_add(most);
        while !batch.is_full()
            && batch.records.len() < end
            && let Some((actor, event)) = self.repeats.pop_due(ended_by)
        {
            batch.push(Draft::of(vec![event]), Some(actor), None, now);
        }
    }

    /// Serves or postpones each queue that may be able to move.
    fn wake(&mut self, batch: &mut Batch<T>, environment: &dyn Environment) {
        while let Some((path, tried)) = self.freed.pop_front() {
            if let Some(tried) = self.serve(batch, environment, &path, tried) {
                let earliest = self.postponed.entry(path).or_insert(tried);
                *earliest = tried.min(*earliest);
            }
        }
    }

    /// Serves a path's queue from after the turn `tried`. If it must stop early, it returns the last
    /// turn that it tried.
    fn serve(
        &mut self,
        batch: &mut Batch<T>,
        environment: &dyn Environment,
        path: &Path,
        mut tried: Turn,
    ) -> Option<Turn> {
        // A claim that finds nothing goes back in line, since the next may have other rights.
        let mut found_nothing = BTreeSet::new();
        let first = tried;
        loop {
            let may_move = if path.is_folder() {
                let counts = batch.state.pool.counts(path);
                counts.get(WorkState::Waiting) > 0 || counts.get(WorkState::Held) == 0
            } else {
                batch.state.leases.get(path).is_none()
            };
            if !may_move {
                return None;
            }
            let (turn, claimant) =
                self.waiting.queue(path, tried).find(|(_, it)| !found_nothing.contains(*it))?;
            let has_had_its_share = tried != first && batch.waiters_steps >= WAITERS_STEPS;
            if batch.is_full() || has_had_its_share || self.holds.has_page(path) {
                return Some(tried);
            }
            let claimant = claimant.clone();
            tried = turn;
            self.resume(batch, environment, turn);
            if path.is_folder() && self.waiting.has(turn) {
                found_nothing.insert(claimant);
            }
        }
    }

    fn resume(&mut self, batch: &mut Batch<T>, environment: &dyn Environment, turn: Turn) {
        let before = work::done();
        if let Some(job) = self.waiting.remove(turn).filter(|job| !job.ticket.is_abandoned()) {
            self.attempt(batch, environment, turn, job);
        }
        batch.waiters_steps += work::done() - before;
    }

    /// Decides a request, and then answers it, makes it wait, or hands it back to be prepared.
    fn attempt(
        &mut self,
        batch: &mut Batch<T>,
        environment: &dyn Environment,
        turn: Turn,
        mut job: Job<T>,
    ) {
        work::count(ATTEMPT_STEPS);
        let now = environment.now();
        let mut prepared = take(&mut job.prepared);
        if prepared.last_purge != batch.state.erasures.last_purge() {
            prepared = Prepared::default();
        }
        let cached = |id| batch.contents.get(&id).cloned().or_else(|| environment.cached(id));
        let text_work = TextWork::new(Stage::Decide(&cached), prepared);
        let decision = decide(batch, environment, &text_work, &job.request, now, job.deadline());
        if text_work.is_unprepared() {
            if let Ok(rights) = Rights::of(&batch.state, &job.request.caller, now.time) {
                self.holds.take(&batch.state, rights, &mut job);
            }
            job.turn = Some(turn);
            return self.unprepared.push(job);
        }
        drop(text_work);

        let actor = &job.request.caller.actor;
        let answer = match decision {
            Decision::Allowed(draft) => {
                let (state, has_room) = (&batch.state, || environment.has_room());
                self.growth
                    .check_record(state, &actor.agent, &draft.events, now.uptime, has_room)
                    .map(|()| batch.push(draft, Some(actor.clone()), job.request.id, now))
                    .inspect(|record| self.note_freed(record))
            }
            Decision::Kept(draft, refusal) => {
                batch.push(draft, Some(actor.clone()), job.request.id, now);
                Err(refusal)
            }
            Decision::Refused(why) => Err(self.log_refusal(batch, environment, &job.request, why)),
            Decision::Waits(path) => match job.ticket.begin_waiting() {
                Ok(()) => return self.waiting.push(turn, path, job, now),
                Err(refusal) => Err(refusal),
            },
        };
        batch.answers.push((job.ticket, answer));
    }

    /// Logs a refusal if it is one that is logged. Returns what the caller is told.
    fn log_refusal(
        &mut self,
        batch: &mut Batch<T>,
        environment: &dyn Environment,
        request: &Request,
        refusal: Refusal,
    ) -> Refusal {
        use Reason::{Busy, Damaged, PoolEmpty, Unauthenticated, Unavailable};
        let id = retry::id_to_remember(request);
        // An empty pool is how every worker's loop ends, and nothing that an operator looks for.
        if matches!(refusal.reason, Unauthenticated | Damaged | Busy | Unavailable)
            || (refusal.reason == PoolEmpty && id.is_none())
        {
            return refusal;
        }
        let (actor, action) = (&request.caller.actor, request.command.action());
        let (now, has_room) = (environment.now(), environment.has_room());
        match self.growth.may_log(&actor.agent, &refusal, id.is_some(), now.uptime, has_room) {
            Ok(true) if id.is_some() || self.repeats.note(actor, action, &refusal, now) => {
                let draft = Draft::of(vec![Event::refused(action, &refusal, 1, None)]);
                batch.push(draft, Some(actor.clone()), id, now);
                refusal
            }
            Ok(_) => refusal,
            Err(instead) => instead,
        }
    }

    /// Notes the queues that a record may let move.
    fn note_freed(&mut self, record: &Record) {
        let queues = self.waiting.listed();
        let mut freed = BTreeSet::new();
        for event in &record.events {
            match event {
                Event::LeaseEnded(lease, _) => {
                    freed.extend(queues.get_key_value(&lease.path).map(|it| it.0))
                }
                Event::Work(event) if event.transition != Transition::Claim => {
                    let folders = event.work.path.folder_keys();
                    freed
                        .extend(folders.filter_map(|folder| Some(queues.get_key_value(folder)?.0)));
                }
                _ => {}
            }
        }
        let freed = freed.into_iter().map(|path| (path.clone(), 0)).collect();
        self.free_in_order(freed);
    }

    /// Queues at several folders can want the same work, so the longest waiting goes first.
    fn free_in_order(&mut self, mut freed: Vec<(Path, Turn)>) {
        freed.sort_by_cached_key(|(path, tried)| {
            self.waiting.queue(path, *tried).next().map(|(turn, _)| turn)
        });
        self.freed.extend(freed);
    }
}
