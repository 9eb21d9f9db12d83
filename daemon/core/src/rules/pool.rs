//! The pool's rules. A manager offers paths, a worker claims the one that has waited longest, and marks it done.
//!
//! A claim is an assignment and a lease that end together. If the lease ends first, the work is offered again,
//! or fails once it is out of attempts.

use std::collections::BTreeSet;

use memhold_model::{Fence, LeaseEnd, Level, Path, Reason, Refusal, WorkState, limits};

use super::access::Rights;
use super::deciding::Deciding;
use super::page;
use crate::events::{Event, EventId, Handover, Lease, Terms, Transition, Work, WorkEvent};
use crate::state::{Counts, State, WorkRow};
use crate::tables::{Folded, Result};

#[derive(Clone, Debug)]
pub enum PoolCommand {
    Offer { paths: Vec<Path>, attempts: u32, only_new: bool },
    Claim { folder: Path, terms: Terms, until_finished: bool },
    Done { path: Path, fence: Fence },
    Withdraw { paths: Vec<Path> },
}

impl PoolCommand {
    pub(super) fn action(&self) -> &'static str {
        match self {
            Self::Offer { .. } => "pool_offer",
            Self::Claim { .. } => "pool_claim",
            Self::Done { .. } => "pool_done",
            Self::Withdraw { .. } => "pool_withdraw",
        }
    }
}

pub(super) fn decide(deciding: &mut Deciding<'_>, command: &PoolCommand) -> Result<()> {
    match command {
        PoolCommand::Offer { paths, attempts, only_new } => {
            limits::check("the offer", *attempts as usize, limits::POOL_ATTEMPTS_MAX, "attempts")?;
            deciding.decide_each(paths, |deciding, path| deciding.offer(path, *attempts, *only_new))
        }
        PoolCommand::Claim { folder, terms, .. } => deciding.claim(folder, *terms),
        PoolCommand::Done { path, fence } => deciding.mark_done(path, *fence),
        PoolCommand::Withdraw { paths } => {
            deciding.decide_each(paths, |deciding, path| deciding.withdraw(path))
        }
    }
}

fn work_event(transition: Transition, before: &WorkRow, work: Work) -> Event {
    Event::Work(WorkEvent { transition, work, before: Some((before.work.state, before.since)) })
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

/// The events that end a lease, whatever ends it. A claim's ownership ends with its lease.
pub(crate) fn lease_end_events(state: &State, lease: &Lease, how: LeaseEnd) -> Result<Vec<Event>> {
    let mut events = vec![Event::LeaseEnded(lease.clone(), how)];
    let Some(held) = state.pool.unfinished(&lease.path)? else { return Ok(events) };
    let (path, previous) = (lease.path.clone(), Some(lease.agent.clone()));
    let (next, work_state) = match how {
        LeaseEnd::Done => (Transition::Done, WorkState::Done),
        _ if held.work.attempt < held.work.max_attempts => {
            (Transition::OfferAgain, WorkState::Waiting)
        }
        _ => (Transition::Fail, WorkState::Failed),
    };
    events.push(match work_state {
        WorkState::Done => Event::Assigned(Handover {
            path,
            owner: Some(state.agents.heir(&held.work.manager)),
            previous,
        }),
        _ => Event::Unassigned(Handover { path, owner: None, previous }),
    });
    events.push(work_event(
        next,
        &held,
        Work { state: work_state, ended: Some(how), ..held.work.clone() },
    ));
    Ok(events)
}

/// A page and a folder cannot share a name, so a page could make offered work impossible.
pub(crate) fn check_blocks_no_work(state: &State, path: &Path) -> Result<()> {
    let mut blocks = state.pool.counts(Folded(&format!("{}/", path.key()))).has_unfinished();
    for name in path.folder_keys().filter_map(|folder| folder.strip_suffix('/')) {
        blocks |= state.pool.unfinished(&Path::from_key(name))?.is_some();
    }
    if !blocks {
        return Ok(());
    }
    let message = format!("a page at {path} would block a path that is in the pool");
    let hint = "a page and a folder cannot share a name; name each page of a folder by itself";
    Err(Refusal::new(Reason::Exists, message).with_hint(hint).with_path(path))
}

impl Deciding<'_> {
    fn offer(&mut self, path: &Path, attempts: u32, only_new: bool) -> Result<()> {
        let state = self.state;
        self.rights.require(Level::Manage, path)?;
        let known = state.pool.by_path.get(path)?;
        let is_open = |work: &Work| matches!(work.state, WorkState::Waiting | WorkState::Held);
        if let Some(known) = known.as_ref().filter(|known| only_new || is_open(&known.work)) {
            self.emit(work_event(Transition::Unchanged, known, known.work.clone()));
            return Ok(());
        }

        let path = match state.pages.get(path)? {
            Some(page) => page.path.clone(),
            None => page::make_room(&state.pages.by_path, path)?,
        };
        check_blocks_no_work(state, &path)?;
        self.end_lease_at(&path, LeaseEnd::OwnerChanged)?;
        if let Some(row) = state.owners.by_path.get(&path)? {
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
        self.emit(Event::Work(WorkEvent { transition: Transition::Offer, work, before }));
        Ok(())
    }

    fn claim(&mut self, folder: &Path, terms: Terms) -> Result<()> {
        let state = self.state;
        let parts = self.rights.work_by_part(folder, Level::Write)?;
        if parts.is_empty() {
            return Err(self.rights.lacks(Level::Write, folder));
        }
        let mut firsts = Vec::new();
        for (part, _) in parts.iter().filter(|(_, counts)| counts.get(WorkState::Waiting) > 0) {
            firsts.extend(self.first_waiting(part)?);
        }
        let next = firsts.into_iter().min().map(|(_, path)| state.pool.by_path.get(&path));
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
        self.emit(work_event(
            Transition::Claim,
            &waiting,
            Work { state: WorkState::Held, attempt, claim, ended: None, ..waiting.work.clone() },
        ));
        Ok(())
    }

    /// The first in a folder's queue that the caller may write.
    fn first_waiting(&mut self, folder: &Path) -> Result<Option<(EventId, Path)>> {
        for (passed, row) in self.state.pool.queue(folder).enumerate() {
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
        if self.state.pool.unfinished(path)?.is_none() {
            let message = format!("the lease on {path} is not a claim from the pool");
            return Err(Refusal::invalid(message).with_hint("release it instead").with_path(path));
        }
        self.end_lease_at(path, LeaseEnd::Done)
    }

    fn withdraw(&mut self, path: &Path) -> Result<()> {
        self.rights.require(Level::Manage, path)?;
        let Some(listed) = self.state.pool.by_path.get(path)? else {
            return Err(Refusal::new(Reason::NotFound, format!("{path} is not in the pool"))
                .with_path(path));
        };
        if let Some(lease) =
            self.state.leases.get(path).filter(|_| listed.work.state == WorkState::Held)
        {
            self.emit(Event::LeaseEnded(lease.clone(), LeaseEnd::Broken));
            let (owner, previous) =
                (self.state.owners.owner_above(path), Some(lease.agent.clone()));
            self.emit(Event::Unassigned(Handover { path: lease.path.clone(), owner, previous }));
        }
        self.emit(work_event(Transition::Withdraw, &listed, listed.work.clone()));
        Ok(())
    }
}

impl Rights<'_> {
    /// Cuts a folder into parts in each of which the level is the same, and gives those where it is
    /// at least `level`. A part is a folder, with the counts of all in it that is in no other part.
    pub(crate) fn work_by_part(&self, folder: &Path, level: Level) -> Result<Vec<(Path, Counts)>> {
        let tops: BTreeSet<_> =
            self.boundaries().filter(|top| folder.covers(top)).chain([folder]).collect();
        let mut parts: Vec<(Path, Counts)> = Vec::new();
        for top in tops {
            let counts = self.state.pool.counts(top);
            if let Some((_, outer)) = parts.iter_mut().rfind(|(outer, _)| outer.covers(top)) {
                *outer = outer.combine(counts, u64::saturating_sub);
            }
            parts.push((top.clone(), counts));
        }
        let mut allowed = Vec::new();
        for (top, counts) in parts {
            if self.granted(&top) >= level {
                allowed.push((top, counts));
            } else if self.level(&top)? >= level {
                // It rests on what an adder owns, which offered work is not.
                allowed.push((top, Counts::default()));
            }
        }
        Ok(allowed)
    }

    /// The work beneath a folder, wherever this agent has `level`.
    pub fn count_work(&self, folder: &Path, level: Level) -> Result<Counts> {
        let parts = self.work_by_part(folder, level)?.into_iter();
        Ok(parts
            .fold(Counts::default(), |sum, (_, counts)| sum.combine(counts, u64::saturating_add)))
    }
}
