//! Acquiring, renewing and ending leases, and the check of a fence.
//!
//! A fence is the revision that granted a lease, and a holder sends it with each write.
//! `check_fence` refuses one that is not the live lease's. A lease is live for exactly as long as
//! it is in the state. So safety never rests on a clock, which only tells the committer when to log
//! an end.

use memhold_model::{Fence, LeaseEnd, Level, Path, Reason, Refusal, Session, WorkState, limits};

use super::deciding::Deciding;
use super::pool::lease_end_events;
use crate::events::{Actor, Event, Lease, Terms, Text};
use crate::tables::Result;

#[derive(Clone, Debug)]
pub enum LeaseCommand {
    Acquire {
        path: Path,
        terms: Terms,
    },
    /// Only the renewals that the engine cannot answer from memory come here.
    Renew {
        path: Path,
        fence: Fence,
    },
    Release {
        path: Path,
        fence: Fence,
        message: Option<Text>,
    },
    Break {
        path: Path,
        fence: Option<Fence>,
        message: Option<Text>,
    },
}

impl LeaseCommand {
    pub(super) fn action(&self) -> &'static str {
        match self {
            Self::Acquire { .. } => "lease_acquire",
            Self::Renew { .. } => "lease_renew",
            Self::Release { .. } => "lease_release",
            Self::Break { .. } => "lease_break",
        }
    }
}

pub(super) fn decide(deciding: &mut Deciding<'_>, command: &LeaseCommand) -> Result<()> {
    match command {
        LeaseCommand::Acquire { path, terms } => {
            let pages = &deciding.state.pages.by_path;
            let page = pages.get(path)?;
            let becomes_owner = deciding.check_owner(path, page.is_some(), true)?;
            deciding.check_unleased(path)?;
            let path = match page {
                Some(page) if becomes_owner => {
                    deciding.assign(page.path.clone(), deciding.me())?;
                    page.path.clone()
                }
                Some(page) => page.path.clone(),
                None => deciding.prepare_path(pages, path, becomes_owner)?,
            };
            deciding.grant_lease(path, *terms)?;
        }
        LeaseCommand::Renew { path, fence } => {
            let lease = deciding.own_lease(path, *fence)?;
            deciding.emit(Event::LeaseRenewed(lease.clone()));
        }
        LeaseCommand::Release { path, fence, message } => {
            deciding.own_lease(path, *fence)?;
            deciding.end_lease_at(path, LeaseEnd::Released)?;
            deciding.set_message(message);
        }
        LeaseCommand::Break { path, fence, message } => {
            deciding.rights.require(Level::Manage, path)?;
            let Some(lease) = deciding.state.leases.get(path) else {
                let refusal = Refusal::new(Reason::NotFound, format!("{path} has no lease"));
                return Err(refusal.with_hint("it may have ended already").with_path(path));
            };
            if let Some(fence) = fence.filter(|fence| *fence != lease.fence) {
                let message = format!("the lease on {path} has fence {}, not {fence}", lease.fence);
                let refusal = Refusal::new(Reason::Conflict, message).with_path(path);
                return Err(refusal.with_hint("list the leases again"));
            }
            deciding.end_lease_at(path, LeaseEnd::Broken)?;
            deciding.set_message(message);
        }
    }
    Ok(())
}

impl<'a> Deciding<'a> {
    pub fn grant_lease(&mut self, path: Path, terms: Terms) -> Result<Lease> {
        let limit = limits::LEASES_PER_AGENT as u64;
        if self.state.leases.count_of(self.me()) >= limit {
            let message = format!("{} holds {limit} leases, which is the limit", self.me());
            let refusal = Refusal::new(Reason::Busy, message).with_limit(limit);
            return Err(refusal.with_hint("release some of them"));
        }
        let Actor { agent, session, .. } = self.actor.clone();
        let fence = Fence(self.revision.0);
        let lease = Lease { path, fence, agent, session, granted: self.now.time, terms };
        self.emit(Event::LeaseGranted(lease.clone()));
        Ok(lease)
    }

    /// Ends the lease on a page, if it has one.
    pub fn end_lease_at(&mut self, path: &Path, how: LeaseEnd) -> Result<()> {
        if let Some(lease) = self.state.leases.get(path) {
            self.draft.events.extend(lease_end_events(self.state, lease, how)?);
        }
        Ok(())
    }

    /// Returns the live lease that has this fence, and refuses a dead fence. At a path that the
    /// caller may not read, a right guess is refused as a wrong one is.
    pub fn check_fence(&self, path: &Path, fence: Fence) -> Result<&'a Lease> {
        if let Some(lease) = self.state.leases.get(path).filter(|lease| lease.fence == fence)
            && (lease.agent == *self.me() || self.rights.reads(path)?)
        {
            return Ok(lease);
        }
        let message = format!("{path} has no live lease with fence {fence}");
        let refusal = Refusal::new(Reason::LeaseLost, message).with_path(path);
        let Some(row) = self.state.pool.by_path.get(path)? else { return Err(refusal) };
        let is_mine = |claim: &Lease| claim.fence == fence && claim.agent == *self.me();
        Err(match row.work.state {
            _ if !row.work.claim.as_ref().is_some_and(is_mine) => refusal,
            WorkState::Done => refusal.with_hint("its work is already marked done"),
            _ => refusal.with_hint("its work went back to the pool; claim the next"),
        })
    }

    /// Returns the live lease that has this fence, if the caller holds it.
    pub fn own_lease(&self, path: &Path, fence: Fence) -> Result<&'a Lease> {
        let lease = self.check_fence(path, fence)?;
        if lease.agent == *self.me() {
            return Ok(lease);
        }
        Err(Refusal::new(Reason::NotOwner, format!("the lease on {path} is {}'s", lease.agent))
            .with_hint("only its holder can renew or release it; a manager can break it")
            .with_path(path)
            .with_owner(Some(&lease.agent)))
    }

    /// Refuses a path that is leased, and says who holds it and for how long.
    pub fn check_unleased(&self, path: &Path) -> Result<()> {
        let Some(lease) = self.state.leases.get(path) else { return Ok(()) };
        let left = self.environment.time_left(lease);
        let session = lease.session.as_ref().map(Session::as_str);
        let message = format!(
            "{} is leased to {}{}, with {:.1} s left",
            lease.path,
            lease.agent,
            session.map_or(String::new(), |session| format!(" in session {session}")),
            left.as_secs_f64(),
        );
        let refusal = Refusal::new(Reason::LeaseHeld, message).with_path(&lease.path);
        Err(refusal.with_holder(lease.agent.as_str(), session, left.as_millis() as u64))
    }
}
