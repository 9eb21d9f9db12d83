//! The one writer. It decides a batch, appends it with one sync, and only then publishes it and
//! answers. While a batch is being synced, the next one gathers in the inbox.

mod backlog;
mod follower;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use memhold_core::lease::Lease;
use memhold_core::proposal::ProposalEvent;
use memhold_core::record::{Event, Record};
use memhold_core::start::{Jump, Torn};
use memhold_core::{Answer, Arbiter, Batch, Command, Job, State};
use memhold_model::{AgentName, LeaseEnd, ProposalState, Reason, Refusal, Sha256, limits};
use memhold_store::{AppendError, Head, Sealed};

pub(crate) use self::backlog::Backlog;
use crate::deadlines::Timers;
use crate::engine::{Published, Shared};
use crate::inbox::{self, Reply};
use crate::space::{self, Space};
use crate::{AdminToken, Error};

/// How long timers rest after what they asked for could not be logged.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

pub struct Committer {
    shared: Arc<Shared>,
    /// What the log has.
    state: State,
    head: Head,
    epoch: u64,
    arbiter: Arbiter<Reply>,
    jobs: VecDeque<Job<Reply>>,
    timers: Timers,
    backlog: Backlog,
    space: Space,
    rests_until: Duration,
    is_closed: bool,
    /// What the next start as the writer logs.
    opening: Opening,
    is_leading: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Opening {
    pub torn: Torn,
    pub admin_token: Option<AdminToken>,
    pub jump: Option<Jump>,
}

impl Committer {
    pub(crate) fn new(
        shared: Arc<Shared>,
        (state, head): (State, Head),
        backlog: Backlog,
        space: Space,
        opening: Opening,
    ) -> Self {
        Self {
            shared,
            state,
            head,
            epoch: head.epoch + 1,
            arbiter: Arbiter::default(),
            jobs: VecDeque::new(),
            timers: Timers::default(),
            backlog,
            space,
            rests_until: Duration::ZERO,
            is_closed: false,
            opening,
            is_leading: false,
        }
    }

    /// Logs the start, and gives each lease that is owed one its fresh time to live.
    pub(crate) fn begin(&mut self) -> Result<(), AppendError> {
        let Opening { torn, admin_token, jump } = self.opening;
        let mut admin_token = admin_token.and_then(|token| match token {
            AdminToken::Existing(_) if self.has_admin() => None,
            AdminToken::Existing(token) | AdminToken::New(token) => Some(token),
        });
        if let Some(jump) = jump
            && let Some(token) = admin_token.take()
        {
            self.jump(jump, token)?;
        }
        let mut batch = Batch::new(self.state.clone());
        let spent = batch.start(torn, admin_token, self.shared.clock.now());
        self.commit_ending(batch, spent, LeaseEnd::Expired)?;

        let now = self.shared.clock.now();
        for held in self.state.leases.all() {
            // Only the wall clock knows how long the daemon was down.
            let held_for = now.time.since(held.lease.granted);
            self.timers.start(&self.shared.deadlines, &held.lease, held_for, now);
        }
        (self.opening, self.is_leading) = (Opening::default(), true);
        self.shared.leads.send_replace(true);
        Ok(())
    }

    fn has_admin(&self) -> bool {
        self.state.agent(&AgentName::admin()).is_ok()
    }

    /// Logs a restore.
    fn jump(&mut self, jump: Jump, admin_token: Sha256) -> Result<(), AppendError> {
        let mut batch = Batch::new(self.state.clone());
        let leases = batch.jump(jump, admin_token, self.shared.clock.now());
        self.commit_ending(batch, leases, LeaseEnd::Restored)
    }

    fn commit_ending(
        &mut self,
        mut batch: Batch<Reply>,
        leases: Vec<Lease>,
        how: LeaseEnd,
    ) -> Result<(), AppendError> {
        for lease in leases {
            if batch.is_full() {
                self.commit(batch)?;
                batch = Batch::new(self.state.clone());
            }
            // If the tables cannot be read, the lease gets another grace and its timer ends it.
            let _ = self.arbiter.expire(&mut batch, &*self.shared, &lease, how);
        }
        self.commit(batch)
    }

    /// Commits at most one batch, or follows some. After an error the daemon must stop.
    pub fn step(&mut self) -> Result<(), Error> {
        self.collect();
        if self.keep_up()? {
            self.decide().or_else(|error| self.outlive(error))?;
        }
        if self.flush_due().is_some_and(|due| due <= self.shared.clock.uptime()) {
            self.backlog.flush(&mut self.state, self.head);
        }
        Ok(())
    }

    fn decide(&mut self) -> Result<(), AppendError> {
        let world = &*self.shared;
        let mut batch = Batch::new(self.state.clone());
        let uptime = world.clock.uptime();
        // First, while the batch has room. If it fails, the keeper plans it again.
        let mut is_stuck = world
            .inbox
            .take_expiry()
            .is_some_and(|expiry| batch.expire(expiry, world.clock.now()).is_err());
        for (lease, how) in self.timers.overdue(&world.deadlines, uptime, limits::BATCH_RECORDS) {
            is_stuck |=
                !batch.is_full() && self.arbiter.expire(&mut batch, world, &lease, how).is_err();
        }
        if self.arbiter.retire_due(&mut batch, world.clock.now()).is_err() || is_stuck {
            self.rests_until = uptime + RETRY_INTERVAL;
        }
        self.arbiter.catch_up(&mut batch, world);
        // The librarian says it again if this batch is full or fails.
        for purge in world.inbox.take_erased() {
            if !batch.is_full() && batch.state.erasures.get(purge.0.to_be_bytes()).is_some() {
                batch.erased(purge, world.clock.now());
            }
        }
        if self.backlog.is_too_long() && (self.backlog.is_failing || self.is_closed) {
            let refusal =
                Refusal::new(Reason::Busy, "the daemon's tables have fallen too far behind");
            self.jobs.drain(..).for_each(|job| job.ticket.send(Err(refusal.clone())));
        }
        let mut room = None;
        while !batch.is_full()
            && !self.backlog.is_too_long()
            && let Some(job) = self.jobs.pop_front()
        {
            // What a purge erases must not be in the last batch, so it comes before any text.
            if matches!(job.request.command, Command::Purge(_)) && !batch.texts.is_empty() {
                self.jobs.push_front(job);
                break;
            }
            let needs_room = !job.request.command.is_essential();
            match needs_room
                .then(|| &*room.get_or_insert_with(|| self.space.admit(world.log.bytes())))
            {
                Some(Err(refusal)) => {
                    self.arbiter.turn_away(&mut batch, world.clock.now(), job, refusal)
                }
                _ => self.arbiter.submit(&mut batch, world, job),
            }
        }

        if let Some(room) = room {
            world.metrics.store_full.set(room.is_err().into());
        }

        match self.commit(batch) {
            Err(AppendError::NotApplied(error)) => {
                tracing::error!("the log did not take a write: {error}");
                self.arbiter.recheck_queues();
                self.rest();
                Ok(())
            }
            other => other,
        }
    }

    fn rest(&mut self) {
        self.rests_until = self.shared.clock.uptime() + RETRY_INTERVAL;
    }

    /// On a full disk the tables wait, or they would take the room that the reserve made.
    fn flush_due(&self) -> Option<Duration> {
        self.backlog.due().filter(|_| !self.space.is_full)
    }

    /// A batch without new page text that finds the disk full is tried again in the reserve's room,
    /// since it may well end a lease or purge a page.
    fn append(&mut self, sealed: &Sealed<'_>, has_new_text: bool) -> Result<(), AppendError> {
        let started = self.shared.clock.uptime();
        let appended = self.shared.log.append(sealed);
        let took = self.shared.clock.uptime().saturating_sub(started);
        self.shared.metrics.append_seconds.observe(took.as_secs_f64());
        let is_full =
            matches!(&appended, Err(AppendError::NotApplied(cause)) if space::is_full(cause));
        if is_full && self.space.give_up_reserve() && !has_new_text {
            return self.shared.log.append(sealed);
        }
        appended
    }

    fn collect(&mut self) {
        let (reports, is_closed) = self.shared.inbox.collect(&mut self.jobs);
        self.is_closed = is_closed;
        if !reports.is_empty() {
            let before = self.state.clone();
            reports.into_iter().for_each(|report| self.backlog.take(report, &mut self.state));
            // Readers let go of the old view, so that the tables can reuse its pages.
            self.publish(false);
            if !self.backlog.is_failing {
                self.backlog.free(before);
            }
        }
    }

    /// How long until [`Self::step`] has work, if no request comes. `None` is for ever.
    pub(crate) fn idle_for(&self) -> Option<Duration> {
        if !self.jobs.is_empty() && !self.backlog.is_too_long() {
            return Some(Duration::ZERO);
        }
        let now = self.shared.clock.now();
        // The wall clock may step, so a retirement that is far off is looked at again.
        let retirement = self
            .state
            .next_retirement()
            .map(|at| now.uptime + at.since(now.time).min(Duration::from_secs(60)));
        let own = if self.is_leading { retirement } else { self.catch_up_due() };
        let due = [self.timers.next(), self.arbiter.next_due(), self.flush_due(), own];
        let due = due.into_iter().flatten().min()?;
        Some(due.max(self.rests_until).saturating_sub(now.uptime))
    }

    fn commit(&mut self, mut batch: Batch<Reply>) -> Result<(), AppendError> {
        let is_news = !batch.records.is_empty();
        let mut stored = Ok(());
        if is_news {
            let mut events = batch.records.iter().flat_map(|record| &record.events);
            let is_upload = |event: &Event| {
                matches!(event, Event::Source(_) | Event::Proposal(ProposalEvent::Item(_)))
            };
            let has_new_text = !batch.contents.is_empty() || events.any(is_upload);
            let sealed = Sealed::new(self.head, self.epoch, &batch.records, &batch.texts);
            stored = self.append(&sealed, has_new_text);
            if let Err(doubt @ AppendError::Unknown(_)) = stored {
                self.fail(std::mem::take(&mut batch.answers), &doubt);
                stored = self.resolve(&sealed, doubt);
            }
            if stored.is_ok() {
                (self.head, self.state) = (sealed.head, batch.state);
            }
        } else if !batch.answers.is_empty() {
            stored = self.confirm_lead();
        }
        if let Err(error) = stored {
            // A caller that is refused for room may ask for the status at once.
            if let AppendError::NotApplied(cause) = &error {
                self.shared.metrics.store_full.set(space::is_full(cause).into());
            }
            self.fail(batch.answers, &error);
            return Err(error);
        }

        let (shared, now) = (&*self.shared, self.shared.clock.now());
        batch.contents.into_iter().for_each(|(id, content)| shared.texts.keep(id, content));
        batch.superseded.into_iter().for_each(|id| shared.texts.forget(id));
        shared.metrics.note(&batch.records);
        for event in batch.records.iter().flat_map(|record| &record.events) {
            match event {
                // Its time starts now, however long the sync took.
                Event::LeaseGranted(lease) => {
                    self.timers.start(&shared.deadlines, lease, Duration::ZERO, now)
                }
                Event::LeaseEnded(lease, _) => self.timers.stop(&shared.deadlines, lease.fence),
                _ => {}
            }
        }
        let outdated = self.announce(&batch.records);
        batch.answers.into_iter().for_each(|(reply, answer)| reply.send(answer));
        drop(outdated);
        Ok(())
    }

    /// Publishes the state, and tells all who wait of the records that led to it.
    fn announce(&mut self, records: &[Arc<Record>]) -> Arc<Published> {
        let (shared, uptime) = (&*self.shared, self.shared.clock.uptime());
        let (mut changes_pages, mut purges) = (false, false);
        for record in records {
            self.backlog.add(record.events.len(), uptime);
            for event in &record.events {
                match event {
                    Event::Page(_) => changes_pages = true,
                    Event::Purged(_)
                    | Event::SourcePurged(_)
                    | Event::Expired { .. }
                    | Event::Proposal(ProposalEvent::Ended(.., ProposalState::Purged)) => {
                        purges = true
                    }
                    _ => {}
                }
            }
        }
        // First, since on PostgreSQL a search goes on as soon as the revision is published.
        if changes_pages {
            shared.desk.note_change(self.state.revision());
        }
        let outdated = self.publish(!records.is_empty());
        shared.postgres.iter().for_each(|log| log.note_applied(self.state.revision()));
        if purges {
            shared.desk.call_within(Duration::ZERO);
        }
        shared.bells.ring(records, self.state.revision());
        outdated
    }

    fn fail(&self, answers: Vec<(Reply, Answer)>, error: &AppendError) {
        answers
            .into_iter()
            .for_each(|(reply, answer)| reply.send(self.after_failure(answer, error)));
    }

    /// What a caller is told when its batch failed.
    fn after_failure(&self, answer: Answer, error: &AppendError) -> Answer {
        match (answer, error) {
            // A retry of something that an earlier batch holds.
            (Ok(record), _) if record.header.revision <= self.state.revision() => Ok(record),
            (Err(refusal), _) if refusal.reason == Reason::OutcomeUnknown => Err(refusal),
            (_, AppendError::Unknown(_)) => Err(inbox::unknown()),
            (_, AppendError::NotApplied(cause)) if space::is_full(cause) => Err(space::full()),
            (_, AppendError::Deposed) => Err(crate::cluster::not_leading()),
            _ => Err(Refusal::new(Reason::Unavailable, "the daemon cannot write to its log")),
        }
    }

    /// Returns what was published before. Freeing that can take a while, so it is done last.
    fn publish(&self, wake_followers: bool) -> Arc<Published> {
        let next = Published {
            state: self.state.clone(),
            queues: self.arbiter.queue_lengths(),
            is_closed: false,
        };
        let mut swapped = Arc::new(next);
        self.shared.published.send_if_modified(|published| {
            std::mem::swap(published, &mut swapped);
            wake_followers
        });
        swapped
    }

    fn seal(&mut self) -> Result<(), AppendError> {
        loop {
            let (mut batch, now) = (Batch::new(self.state.clone()), self.shared.clock.now());
            self.arbiter.close(&mut batch, now, &inbox::stopping());
            let is_last = batch.records.len() < limits::BATCH_RECORDS;
            if is_last {
                batch.stop(now);
            }
            self.commit(batch)?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// Serves until the inbox is closed and empty, then seals the log and has it indexed.
    pub(crate) fn run(mut self) -> Result<(), Error> {
        while !(self.is_closed && self.jobs.is_empty()) {
            self.shared.inbox.wait(self.idle_for());
            self.step()?;
        }
        if self.is_leading {
            self.seal().or_else(|error| self.outlive(error))?;
        }
        self.shared.postgres.iter().for_each(|log| log.leave());
        while self.backlog.is_flushing() && !self.backlog.is_failing {
            self.shared.inbox.wait_for_report();
            self.collect();
        }
        if !self.backlog.is_flushing() {
            self.backlog.flush(&mut self.state, self.head);
        }
        Ok(())
    }
}

/// However the committer ends, nobody is left waiting for it.
impl Drop for Committer {
    fn drop(&mut self) {
        self.shared.inbox.close();
        self.shared.inbox.collect(&mut self.jobs);
        self.jobs.drain(..).for_each(|job| job.ticket.send(Err(inbox::stopping())));
        let closed =
            Published { state: State::default(), queues: Default::default(), is_closed: true };
        self.shared.published.send_replace(Arc::new(closed));
        self.shared.bells.close();
        self.shared.desk.close();
        self.shared.leads.send_replace(false);
        self.shared.postgres.iter().for_each(|log| log.leave());
        self.shared.has_stopped.send_replace(true);
    }
}
