//! The pool's rules. A manager offers paths, a worker claims the one that has waited longest, and
//! marks it done.
//!
//! A claim is an assignment and a lease that end together. If the lease ends first, the work is
//! offered again, or fails once it is out of attempts.

use std::collections::BTreeSet;

use memhold_model::{Fence, LeaseEnd, Level, Path, Reason, Refusal, WorkState, limits, work};

use super::access::Rights;
use super::deciding::Deciding;
use super::page;
use crate::events::{Event, EventId, Lease, Terms, Transition, Work, WorkEvent};
use crate::state::{Counts, Pool, State, WorkRow};
use crate::tables::{Folded, Result};

/// A claim passes over this many paths that it may not take before it looks subfolder by subfolder.
const PASSED_PATHS: usize = 16;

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

/// Refuses to treat a path with unfinished work as an ordinary one.
pub(super) fn check_not_offered(state: &State, path: &Path, reason: Reason) -> Result<()> {
    let Some(row) = state.pool.unfinished(path)? else { return Ok(()) };
    let claim = "claim work from the pool, and write what you are given";
    let hint = match (reason, row.work.state) {
        (Reason::NotOwner, WorkState::Waiting) => claim,
        (Reason::NotOwner, _) => "a manager can offer it again or withdraw it",
        _ => "withdraw it from the pool first",
    };
    let message = format!("{} is in the pool, {}", row.work.path, row.work.state);
    Err(Refusal::new(reason, message).with_hint(hint).with_path(&row.work.path))
}

/// Returns the events that end a lease, whatever ends it. A claim's ownership ends with its lease.
pub(crate) fn lease_end_events(state: &State, lease: &Lease, how: LeaseEnd) -> Result<Vec<Event>> {
    let mut events = vec![Event::LeaseEnded(lease.clone(), how)];
    let Some(held) = state.pool.unfinished(&lease.path)? else { return Ok(events) };
    let (transition, next) = match how {
        LeaseEnd::Done => (Transition::Done, WorkState::Done),
        _ if held.work.attempt >= held.work.max_attempts => (Transition::Fail, WorkState::Failed),
        _ => (Transition::OfferAgain, WorkState::Waiting),
    };
    if next == WorkState::Done {
        let manager = state.agents.heir(&held.work.manager)?;
        events.push(Event::assigned(lease.path.clone(), &manager, Some(lease.agent.clone())));
    } else {
        events.push(Event::unassigned(&lease.path, None, &lease.agent));
    }
    let work = Work { state: next, ended: Some(how), ..held.work.clone() };
    events.push(work_event(transition, &held, work));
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
        self.check_not_private(path, "hold work for others")?;
        let known = state.pool.by_path.get(path)?;
        let is_open = |work: &Work| matches!(work.state, WorkState::Waiting | WorkState::Held);
        if let Some(known) = known.as_ref().filter(|known| only_new || is_open(&known.work)) {
            self.emit(work_event(Transition::Unchanged, known, known.work.clone()));
            return Ok(());
        }

        let path = page::spelling(&state.pages.by_path, path)?;
        check_blocks_no_work(state, &path)?;
        self.end_lease_at(&path, LeaseEnd::OwnerChanged)?;
        if let Some(row) = state.owners.by_path.get(&path)? {
            self.emit(Event::unassigned(&path, None, &row.owner));
        }
        let manager = self.me().clone();
        let work = match known.as_ref().map(|known| &known.work) {
            // Failed work is still the same work, because what its attempts wrote is in the page.
            Some(failed) if failed.state == WorkState::Failed => {
                let max_attempts = failed.attempt.saturating_add(attempts);
                Work { state: WorkState::Waiting, manager, max_attempts, ..failed.clone() }
            }
            _ => Work {
                path,
                state: WorkState::Waiting,
                manager,
                offered: self.revision,
                attempt: 0,
                max_attempts: attempts,
                claim: None,
                ended: None,
            },
        };
        let before = known.map(|known| (known.work.state, known.since));
        self.emit(Event::Work(WorkEvent { transition: Transition::Offer, work, before }));
        Ok(())
    }

    fn claim(&mut self, folder: &Path, terms: Terms) -> Result<()> {
        let parts = self.rights.work_by_part(folder, Level::Write)?;
        if parts.is_empty() {
            return Err(self.rights.lacks(Level::Write, folder));
        }
        let mut firsts = Vec::new();
        for (part, _) in parts.iter().filter(|(_, counts)| counts.get(WorkState::Waiting) > 0) {
            firsts.extend(self.first_waiting(part)?);
        }
        let waiting = match firsts.iter().min() {
            Some((_, path)) => self.state.pool.by_path.get(path)?,
            None => None,
        };
        let Some(waiting) = waiting else {
            let held: u64 = parts.iter().map(|(_, counts)| counts.get(WorkState::Held)).sum();
            let message = format!(
                "nothing is waiting in {folder}; paths that are held and may come back: {held}"
            );
            return Err(Refusal::new(Reason::PoolEmpty, message).with_path(folder).with_held(held));
        };

        let mut work = Work { state: WorkState::Held, ended: None, ..waiting.work.clone() };
        self.assign(work.path.clone(), self.me())?;
        work.claim = Some(self.grant_lease(work.path.clone(), terms)?);
        work.attempt += 1;
        self.emit(work_event(Transition::Claim, &waiting, work));
        Ok(())
    }

    /// Returns the first path in a folder's queue that the caller may write, after its place there.
    fn first_waiting(&mut self, folder: &Path) -> Result<Option<(EventId, Path)>> {
        for (passed, row) in self.state.pool.queue(folder).enumerate() {
            let (place, path) = &*row?;
            if passed == 0 {
                self.draft.queue_starts.push((folder.clone(), *place));
            }
            if self.rights.level(path)? >= Level::Write {
                return Ok(Some((*place, path.clone())));
            }
            if passed == PASSED_PATHS {
                return self.first_by_subfolder(folder);
            }
        }
        Ok(None)
    }

    /// Finds the first waiting path without looking into the subfolders that the caller may not
    /// write. The caller may write `folder` itself.
    fn first_by_subfolder(&mut self, folder: &Path) -> Result<Option<(EventId, Path)>> {
        let mut firsts = Vec::from_iter(self.first_waiting(&Pool::own_pages(folder.key()))?);
        let state = self.state;
        for (subfolder, counts) in state.pool.subfolders(folder) {
            if counts.get(WorkState::Waiting) > 0 && self.rights.granted(&subfolder) >= Level::Write
            {
                firsts.extend(self.first_waiting(&subfolder)?);
            }
        }
        Ok(firsts.into_iter().min())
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
            let message = format!("{path} is not in the pool");
            return Err(Refusal::new(Reason::NotFound, message).with_path(path));
        };
        let is_held = listed.work.state == WorkState::Held;
        if is_held && let Some(lease) = self.state.leases.get(path) {
            self.emit(Event::LeaseEnded(lease.clone(), LeaseEnd::Broken));
            let owner = self.state.owners.owner_above(path);
            self.emit(Event::unassigned(&lease.path, owner, &lease.agent));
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
        // These are the places in `parts` of the last part and of those that it lies in.
        let mut open: Vec<usize> = Vec::new();
        for top in tops {
            work::step(1)?;
            let counts = self.state.pool.counts(top);
            while open.pop_if(|outer| !parts[*outer].0.covers(top)).is_some() {}
            if let Some(&outer) = open.last() {
                parts[outer].1 = parts[outer].1.combine(counts, u64::saturating_sub);
            }
            open.push(parts.len());
            parts.push((top.clone(), counts));
        }
        let mut allowed = Vec::new();
        for (top, counts) in parts {
            if self.granted(&top) >= level {
                allowed.push((top, counts));
            } else if self.level(&top)? >= level {
                // The level rests on what an adder owns, and nobody owns offered work.
                allowed.push((top, Counts::default()));
            }
        }
        Ok(allowed)
    }

    /// Counts the work beneath a folder, wherever this agent has `level`.
    pub fn count_work(&self, folder: &Path, level: Level) -> Result<Counts> {
        let parts = self.work_by_part(folder, level)?.into_iter().map(|(_, counts)| counts);
        Ok(parts.fold(Counts::default(), |sum, counts| sum.combine(counts, u64::saturating_add)))
    }
}
