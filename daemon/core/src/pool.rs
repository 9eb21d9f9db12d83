//! The pool's rules: offer, claim, done, and what follows when a claim's lease ends.

use memhold_model::{Fence, LeaseEnd, Level, Path, Reason, Refusal, WorkState, limits};

use crate::decide::Deciding;
use crate::lease::{Lease, Terms};
use crate::record::{Event, EventId, Handover};
use crate::work::{Listed, Step, Work, WorkEvent};
use crate::{Result, State, page};

#[derive(Clone, Debug)]
pub enum Command {
    Offer { paths: Vec<Path>, attempts: u32, only_new: bool },
    Claim { folder: Path, terms: Terms, until_finished: bool },
    Done { path: Path, fence: Fence },
    Withdraw { paths: Vec<Path> },
}

impl Command {
    pub(crate) fn action(&self) -> &'static str {
        match self {
            Self::Offer { .. } => "pool_offer",
            Self::Claim { .. } => "pool_claim",
            Self::Done { .. } => "pool_done",
            Self::Withdraw { .. } => "pool_withdraw",
        }
    }
}

pub(crate) fn decide(deciding: &mut Deciding<'_>, command: &Command) -> Result<()> {
    match command {
        Command::Offer { paths, attempts, only_new } => {
            limits::check("the offer", *attempts as usize, limits::POOL_ATTEMPTS_MAX, "attempts")?;
            deciding.in_turn(paths, |deciding, path| deciding.offer(path, *attempts, *only_new))
        }
        Command::Claim { folder, terms, .. } => deciding.claim(folder, *terms),
        Command::Done { path, fence } => deciding.mark_done(path, *fence),
        Command::Withdraw { paths } => {
            deciding.in_turn(paths, |deciding, path| deciding.withdraw(path))
        }
    }
}

fn step(step: Step, before: &Listed, work: Work) -> Event {
    Event::Work(WorkEvent { step, work, before: Some((before.work.state, before.since)) })
}

/// The refusal for treating a path in the pool as an ordinary one.
pub(crate) fn in_the_pool(reason: Reason, work: &Work) -> Refusal {
    let hint = match (reason, work.state) {
        (Reason::NotOwner, WorkState::Waiting) => {
            "claim work from the pool, and write what you are given"
        }
        (Reason::NotOwner, _) => "a manager can offer it again or withdraw it",
        _ => "withdraw it from the pool first",
    };
    Refusal::new(reason, format!("{} is in the pool, {}", work.path, work.state))
        .with_hint(hint)
        .with_path(&work.path)
}

impl State {
    /// The events that end a lease, whatever ends it. A claim's ownership ends with its lease.
    pub(crate) fn ending(&self, lease: &Lease, how: LeaseEnd) -> Result<Vec<Event>> {
        let mut events = vec![Event::LeaseEnded(lease.clone(), how)];
        let Some(held) = self.unfinished(lease.path.key())? else { return Ok(events) };
        let (path, previous) = (lease.path.clone(), Some(lease.agent.clone()));
        let (next, state) = match how {
            LeaseEnd::Done => (Step::Done, WorkState::Done),
            _ if held.work.attempt < held.work.max_attempts => {
                (Step::OfferAgain, WorkState::Waiting)
            }
            _ => (Step::Fail, WorkState::Failed),
        };
        events.push(match state {
            WorkState::Done => Event::Assigned(Handover {
                path,
                owner: Some(self.heir(&held.work.manager)),
                previous,
            }),
            _ => Event::Unassigned(Handover { path, owner: None, previous }),
        });
        events.push(step(next, &held, Work { state, ended: Some(how), ..held.work.clone() }));
        Ok(events)
    }

    /// A page and a folder cannot share a name, so a page could make offered work impossible.
    pub(crate) fn check_blocks_no_work(&self, path: &Path) -> Result<()> {
        let mut blocks = self.counts(&format!("{}/", path.key())).has_unfinished();
        for name in path.folder_keys().filter_map(|folder| folder.strip_suffix('/')) {
            blocks |= self.unfinished(name)?.is_some();
        }
        if !blocks {
            return Ok(());
        }
        let message = format!("a page at {path} would block a path that is in the pool");
        let hint = "a page and a folder cannot share a name; name each page of a folder by itself";
        Err(Refusal::new(Reason::Exists, message).with_hint(hint).with_path(path))
    }
}

impl Deciding<'_> {
    fn offer(&mut self, path: &Path, attempts: u32, only_new: bool) -> Result<()> {
        let state = self.state;
        self.rights.require(Level::Manage, path)?;
        let known = state.work.get(path.key())?;
        let is_open = |work: &Work| matches!(work.state, WorkState::Waiting | WorkState::Held);
        if let Some(known) = known.as_ref().filter(|known| only_new || is_open(&known.work)) {
            self.emit(step(Step::Unchanged, known, known.work.clone()));
            return Ok(());
        }

        let path = match state.pages.get(path.key())? {
            Some(page) => page.path.clone(),
            None => page::make_room(&state.pages, path)?,
        };
        state.check_blocks_no_work(&path)?;
        self.end_lease_at(&path, LeaseEnd::OwnerChanged)?;
        if let Some(row) = state.owners.get(path.key())? {
            self.emit(Event::Unassigned(Handover {
                path: path.clone(),
                owner: None,
                previous: Some(row.owner.clone()),
            }));
        }
        let (manager, offered) = (self.me().clone(), self.revision);
        let mut work = Work {
            path,
            state: WorkState::Waiting,
            manager,
            offered,
            attempt: 0,
            max_attempts: attempts,
            claim: None,
            ended: None,
        };
        // Failed work is still the same work: what its attempts wrote is in the page.
        if let Some(failed) =
            known.as_ref().map(|known| &known.work).filter(|work| work.state == WorkState::Failed)
        {
            let max_attempts = failed.attempt.saturating_add(attempts);
            work =
                Work { state: work.state, manager: work.manager, max_attempts, ..failed.clone() };
        }
        let before = known.map(|known| (known.work.state, known.since));
        self.emit(Event::Work(WorkEvent { step: Step::Offer, work, before }));
        Ok(())
    }

    fn claim(&mut self, folder: &Path, terms: Terms) -> Result<()> {
        let state = self.state;
        let parts = self.rights.work_by_part(state, folder, Level::Write)?;
        if parts.is_empty() {
            return Err(self.rights.lacks(Level::Write, folder));
        }
        let mut firsts = Vec::new();
        for (part, _) in parts.iter().filter(|(_, counts)| counts.get(WorkState::Waiting) > 0) {
            firsts.extend(self.first_waiting(part)?);
        }
        let next = firsts.into_iter().min().map(|(_, path)| state.work.get(path.key()));
        let Some(waiting) = next.transpose()?.flatten() else {
            let held: u64 = parts.iter().map(|(_, counts)| counts.get(WorkState::Held)).sum();
            let message = format!(
                "nothing is waiting in {folder}; paths that are held and may come back: {held}"
            );
            return Err(Refusal::new(Reason::PoolEmpty, message).with_path(folder).with_held(held));
        };

        let path = &waiting.work.path;
        self.assign(path.clone(), self.me())?;
        let claim = Some(self.grant_lease(path.clone(), terms)?);
        let attempt = waiting.work.attempt + 1;
        self.emit(step(
            Step::Claim,
            &waiting,
            Work { state: WorkState::Held, attempt, claim, ended: None, ..waiting.work.clone() },
        ));
        Ok(())
    }

    /// The first in a folder's queue that the caller may write.
    fn first_waiting(&mut self, folder: &Path) -> Result<Option<(EventId, Path)>> {
        for (passed, row) in self.state.queue(folder).enumerate() {
            let (place, path) = &*row?;
            if passed == 0 {
                self.draft.queue_starts.push((folder.clone(), *place));
            }
            if self.rights.level(path)? >= Level::Write {
                return Ok(Some((*place, path.clone())));
            }
        }
        Ok(None)
    }

    pub fn mark_done(&mut self, path: &Path, fence: Fence) -> Result<()> {
        self.own_lease(path, fence)?;
        if self.state.unfinished(path.key())?.is_none() {
            let message = format!("the lease on {path} is not a claim from the pool");
            return Err(Refusal::invalid(message).with_hint("release it instead").with_path(path));
        }
        self.end_lease_at(path, LeaseEnd::Done)
    }

    fn withdraw(&mut self, path: &Path) -> Result<()> {
        self.rights.require(Level::Manage, path)?;
        let Some(listed) = self.state.work.get(path.key())? else {
            return Err(Refusal::new(Reason::NotFound, format!("{path} is not in the pool"))
                .with_path(path));
        };
        if let Some(lease) = self.state.lease(path).filter(|_| listed.work.state == WorkState::Held)
        {
            self.emit(Event::LeaseEnded(lease.clone(), LeaseEnd::Broken));
            let (owner, previous) = (self.state.owner_above(path), Some(lease.agent.clone()));
            self.emit(Event::Unassigned(Handover { path: lease.path.clone(), owner, previous }));
        }
        self.emit(step(Step::Withdraw, &listed, listed.work.clone()));
        Ok(())
    }
}
