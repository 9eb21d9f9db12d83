//! Leases. A lease is live for exactly as long as it is in the state: safety never rests on a
//! clock, which only tells the committer when to log an end.

use std::time::Duration;

use memhold_model::{
    AgentName, Fence, LeaseEnd, Level, Path, Reason, Refusal, Session, WorkState, limits,
};
use minicbor::{Decode, Encode};

use crate::decide::Deciding;
use crate::record::Event;
use crate::text::Text;
use crate::{Result, State, Timestamp};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Lease {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub fence: Fence,
    #[n(2)]
    pub agent: AgentName,
    #[n(3)]
    pub session: Option<Session>,
    #[n(4)]
    pub granted: Timestamp,
    #[n(5)]
    pub terms: Terms,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Terms {
    #[n(0)]
    pub ttl: Duration,
    #[n(1)]
    pub max_hold: Option<Duration>,
}

impl Terms {
    pub fn new(ttl: Option<Duration>, max_hold: Option<Duration>) -> Result<Self> {
        let ttl = ttl.unwrap_or(limits::LEASE_TTL_DEFAULT);
        if !(limits::LEASE_TTL_MIN..=limits::LEASE_TTL_MAX).contains(&ttl) {
            return Err(Refusal::invalid("a lease's time to live is from 1 second to 24 hours"));
        }
        if max_hold
            .is_some_and(|hold| !(limits::LEASE_TTL_MIN..=limits::LEASE_HOLD_MAX).contains(&hold))
        {
            return Err(Refusal::invalid("a lease's longest hold is from 1 second to 365 days"));
        }
        Ok(Self { ttl, max_hold })
    }

    /// How long a lease lasts from its grant, unless it is renewed.
    pub fn first_span(&self) -> Duration {
        self.max_hold.map_or(self.ttl, |hold| hold.min(self.ttl))
    }
}

/// A live lease.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Held {
    #[n(0)]
    pub lease: Lease,
    /// It got a fresh time to live from a start, and has not been renewed since. The next start
    /// ends it, so that a daemon in a crash loop cannot keep a dead holder's lease for ever.
    #[n(1)]
    pub on_grace: bool,
}

#[derive(Clone, Debug)]
pub enum Command {
    Acquire {
        path: Path,
        terms: Terms,
    },
    /// Only the renewals that memory cannot answer come here.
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

impl Command {
    pub(crate) fn action(&self) -> &'static str {
        match self {
            Self::Acquire { .. } => "lease_acquire",
            Self::Renew { .. } => "lease_renew",
            Self::Release { .. } => "lease_release",
            Self::Break { .. } => "lease_break",
        }
    }
}

pub(crate) fn decide(deciding: &mut Deciding<'_>, command: &Command) -> Result<()> {
    match command {
        Command::Acquire { path, terms } => {
            let pages = &deciding.state.pages;
            let page = pages.get(path.key())?;
            let claims = deciding.check_owner(path, page.is_some(), true)?;
            deciding.check_unleased(path)?;
            let path = match page {
                Some(page) => page.path.clone(),
                None => deciding.settle(pages, path, claims)?,
            };
            deciding.grant_lease(path, *terms)?;
        }
        Command::Renew { path, fence } => {
            let lease = deciding.own_lease(path, *fence)?;
            deciding.emit(Event::LeaseRenewed(lease.clone()));
        }
        Command::Release { path, fence, message } => {
            deciding.own_lease(path, *fence)?;
            deciding.end_lease_at(path, LeaseEnd::Released)?;
            deciding.say(message);
        }
        Command::Break { path, fence, message } => {
            deciding.rights.require(Level::Manage, path)?;
            let Some(lease) = deciding.state.lease(path) else {
                let refusal = Refusal::new(Reason::NotFound, format!("{path} has no lease"));
                return Err(refusal.with_hint("it may have ended already").with_path(path));
            };
            if let Some(fence) = fence.filter(|fence| *fence != lease.fence) {
                let message = format!("the lease on {path} has fence {}, not {fence}", lease.fence);
                let refusal = Refusal::new(Reason::Conflict, message).with_path(path);
                return Err(refusal.with_hint("list the leases again"));
            }
            deciding.end_lease_at(path, LeaseEnd::Broken)?;
            deciding.say(message);
        }
    }
    Ok(())
}

impl State {
    pub fn lease(&self, path: &Path) -> Option<&Lease> {
        self.leases.get(path.key()).map(|held| &held.lease)
    }
}

impl<'a> Deciding<'a> {
    pub fn grant_lease(&mut self, path: Path, terms: Terms) -> Result<Lease> {
        let limit = limits::LEASES_PER_AGENT as u64;
        if self.state.lease_counts.get(self.me().key()).is_some_and(|count| *count >= limit) {
            let refusal = Refusal::new(
                Reason::Busy,
                format!("{} holds {limit} leases, which is the limit", self.me()),
            );
            return Err(refusal.with_hint("release some of them").with_limit(limit));
        }
        let (agent, session) = (self.me().clone(), self.actor.session.clone());
        let lease = Lease {
            path,
            fence: Fence(self.revision.0),
            agent,
            session,
            granted: self.now.time,
            terms,
        };
        self.emit(Event::LeaseGranted(lease.clone()));
        Ok(lease)
    }

    pub fn end_lease_at(&mut self, path: &Path, how: LeaseEnd) -> Result<()> {
        if let Some(lease) = self.state.lease(path) {
            self.draft.events.extend(self.state.ending(lease, how)?);
        }
        Ok(())
    }

    /// The live lease that has this fence. At a path that the caller may not read, a right guess
    /// is refused as a wrong one is.
    pub fn check_fence(&self, path: &Path, fence: Fence) -> Result<&'a Lease> {
        match self.state.lease(path).filter(|lease| lease.fence == fence) {
            Some(lease) if lease.agent == *self.me() || self.rights.reads(path)? => Ok(lease),
            _ => {
                let message = format!("{path} has no live lease with fence {fence}");
                let refusal = Refusal::new(Reason::LeaseLost, message).with_path(path);
                let work = self.state.work.get(path.key())?.map(|listed| listed.work.clone());
                let claimed = work.filter(|work| {
                    work.claim
                        .as_ref()
                        .is_some_and(|claim| claim.fence == fence && claim.agent == *self.me())
                });
                Err(match claimed.map(|work| work.state) {
                    Some(WorkState::Done) => refusal.with_hint("its work is already marked done"),
                    Some(_) => refusal.with_hint("its work went back to the pool; claim the next"),
                    None => refusal,
                })
            }
        }
    }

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

    pub fn check_unleased(&self, path: &Path) -> Result<()> {
        let Some(lease) = self.state.lease(path) else { return Ok(()) };
        let left = self.world.time_left(lease);
        let session = lease.session.as_ref().map(Session::as_str);
        let message = format!(
            "{} is leased to {}{}, with {:.1} s left",
            lease.path,
            lease.agent,
            session.map_or(String::new(), |session| format!(" in session {session}")),
            left.as_secs_f64(),
        );
        Err(Refusal::new(Reason::LeaseHeld, message).with_path(&lease.path).with_holder(
            lease.agent.as_str(),
            session,
            left.as_millis() as u64,
        ))
    }
}
