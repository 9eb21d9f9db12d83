//! Filling a batch with requests. The leader takes them in the order that `turns.rs` gives, sends to
//! a worker those that need one, and stops when the batch has had its share of time.
//!
//! That share bounds how long any request waits for the batch before its own.

use std::sync::Arc;
use std::time::Duration;

use memhold_core::rules::{Command, LeaseCommand};
use memhold_core::schedule::{Batch, Job, Rehearsal, Ticket};
use memhold_model::{Reason, Refusal};

use super::leader::Leading;
use super::replica::Replica;
use super::turns::{Next, estimate, is_large};
use crate::admit::{Account, Lane, Reply, Stopwatch};
use crate::base::stopping;
use crate::cluster::not_leading;

/// The work that one batch takes, unless the disk is so slow that syncs would take most of the time.
const BATCH_WORK: Duration = Duration::from_millis(3);

/// What the leader keeps while it fills one batch.
struct Filling {
    spent: Duration,
    stopwatch: Stopwatch,
    /// Room is looked for once, when the first request needs it.
    room: Option<Result<(), Refusal>>,
}

/// Roughly what a request will add to its batch's time, on this log.
fn cost(replica: &Replica, job: &Job<Reply>) -> Duration {
    estimate(job) + replica.log.cost_of(job.ticket.items, job.ticket.bytes())
}

impl Leading {
    /// Adds requests until the batch has had its share. `between` is called before each. Returns
    /// whether any request was taken.
    pub(super) fn add_requests(
        &mut self,
        replica: &mut Replica,
        batch: &mut Batch<Reply>,
        between: &mut dyn FnMut(),
    ) -> bool {
        self.queue_new(replica);
        self.send_unprepared(replica, batch, None);
        self.turns.unpause();
        let share = BATCH_WORK.max(2 * self.quickest_append);
        let stopwatch = Stopwatch::start(&replica.clock);
        let mut filling = Filling { spent: Duration::ZERO, stopwatch, room: None };
        let mut only_control = false;
        while !batch.is_full() && (!only_control || filling.spent <= 2 * share) {
            between();
            self.take_returned(replica);
            let Some(next) = self.turns.peek(only_control) else { break };
            let (id, is_control) = (next.account.id, next.account.lane == Lane::Control);
            // What a purge erases must not be in the last batch, so it comes before any text.
            let is_late_purge =
                matches!(next.job.request.command, Command::Purge(_)) && !batch.texts.is_empty();
            let is_over =
                !filling.spent.is_zero() && filling.spent + cost(replica, next.job) > share;
            if !is_control && replica.backlog.must_stop(is_large(next.job)) {
                self.turns.pause(id);
            } else if !is_control && (is_late_purge || is_over) {
                // After a large request, another must not go ahead of what has come meanwhile.
                if is_late_purge || filling.spent < share {
                    self.turns.put_first(id);
                }
                only_control = true;
            } else {
                self.take_turn(replica, batch, &mut filling, only_control);
            }
        }
        if let Some(room) = &filling.room {
            replica.metrics.store_full.set(room.is_err().into());
        }
        self.turns.tidy();
        !filling.spent.is_zero()
    }

    /// Moves the new requests into their accounts' queues.
    fn queue_new(&mut self, replica: &mut Replica) {
        for job in replica.jobs.drain(..) {
            self.turns.push(job);
        }
        // The requests wait for the checkpointer, unless it is failing or the daemon is stopping.
        if replica.backlog.is_too_long() && (replica.backlog.is_failing || replica.is_closed) {
            let refusal =
                Refusal::new(Reason::Busy, "the daemon's tables have fallen too far behind");
            self.refuse_queued(|account| account.lane == Lane::Ordinary, &refusal);
        }
    }

    pub(super) fn refuse_queued(&mut self, test: impl Fn(&Account) -> bool, refusal: &Refusal) {
        for mut job in self.turns.drain(test) {
            self.scheduler.release(&mut job);
            job.ticket.send(Err(refusal.clone()));
        }
    }

    /// Takes back the requests that workers have prepared.
    pub(super) fn take_returned(&mut self, replica: &Replica) {
        for returned in replica.inbox.take_returned() {
            if returned.term == self.term {
                self.turns.end_trip(returned);
            } else {
                returned.refuse(&not_leading());
            }
        }
    }

    /// Deals with the request whose turn it is, and charges its account.
    fn take_turn(
        &mut self,
        replica: &mut Replica,
        batch: &mut Batch<Reply>,
        filling: &mut Filling,
        only_control: bool,
    ) {
        let Some(Next { account, job, is_aside, is_linked }) = self.turns.peek(only_control) else {
            return;
        };
        let (account, estimate) = (account.clone(), estimate(job));
        let logging = replica.log.cost_of(job.ticket.items, job.ticket.bytes());
        let stands_back =
            is_linked || self.scheduler.must_stand_back(batch, &*replica, &job.request);
        if stands_back && is_aside {
            return self.turns.pause_aside(account.id);
        }
        let Some(mut job) = self.turns.take(account.id) else { return };
        let (arrival, had_holds) = (job.ticket.arrival, job.has_holds());
        if stands_back {
            self.turns.set_aside(job, false);
        } else if is_aside && job.ticket.is_abandoned() {
            self.scheduler.release(&mut job);
        } else {
            self.submit(replica, batch, job, &mut filling.room);
        }
        self.send_unprepared(replica, batch, (!is_aside).then_some(arrival));

        let work = filling.stopwatch.charge(&account, &replica.clock).max(estimate) + logging;
        filling.spent += work;
        self.turns.charge(account.id, work);
        if had_holds && !replica.backlog.is_too_long() {
            self.turns.unpause();
        } else if account.lane == Lane::Ordinary && replica.backlog.is_too_long() {
            // With one request of each agent in a batch, the checkpointer can catch up.
            self.turns.pause(account.id);
        }
    }

    fn submit(
        &mut self,
        replica: &mut Replica,
        batch: &mut Batch<Reply>,
        job: Job<Reply>,
        room: &mut Option<Result<(), Refusal>>,
    ) {
        let command = &job.request.command;
        if !command.is_essential()
            && let Err(refusal) =
                room.get_or_insert_with(|| replica.space.admit(replica.log.bytes()))
        {
            return self.scheduler.refuse_unlogged(batch, replica.clock.now(), job, refusal);
        }
        // When many leases run out together, this one's end may not have been logged yet.
        if let Command::Lease(LeaseCommand::Renew { fence, .. }) = command
            && let Some((lease, how)) =
                self.timers.if_overdue(&replica.deadlines, *fence, replica.clock.uptime())
        {
            match self.scheduler.end_lease(batch, replica, &lease, how) {
                Err(why) => return batch.answers.push((job.ticket, Err(why))),
                Ok(()) if batch.is_full() => return self.turns.push(job),
                Ok(()) => {}
            }
        }
        self.scheduler.submit(batch, replica, job);
    }

    /// Sets aside the requests that need a worker, and sends them unless their account has some there
    /// already. Each is older than any other that is set aside, except the one that arrived as
    /// `fresh`.
    fn send_unprepared(&mut self, replica: &Replica, batch: &mut Batch<Reply>, fresh: Option<u64>) {
        for mut job in self.scheduler.take_unprepared() {
            if replica.is_closed {
                self.scheduler.release(&mut job);
                job.ticket.send(Err(stopping()));
                continue;
            }
            let account = Arc::clone(job.ticket.account());
            let goes_first = Some(job.ticket.arrival) != fresh;
            self.turns.set_aside(job, goes_first);
            if let Some((jobs, bytes)) = self.turns.start_trip(account.id, &batch.state) {
                let rehearsal = Rehearsal::new(batch, replica.clock.now());
                replica.preparer.send(&account, jobs, bytes, rehearsal, self.term);
            }
        }
    }
}
