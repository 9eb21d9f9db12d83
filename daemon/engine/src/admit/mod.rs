//! The way in for a request: it is authenticated, charged to its agent's budget, and queued for the
//! committer.
//!
//! All of this runs on the threads that serve calls, and waits for no disk. Most lease renewals end
//! here too, so that neither load nor a stalled disk can cost a holder its lease.

mod account;
mod budget;
mod deadlines;
mod inbox;

use std::sync::Arc;
use std::time::Duration;

use memhold_core::Result;
use memhold_core::events::{Lease, RequestId};
use memhold_core::rules::{Caller, Command, LeaseCommand, Request, Rights};
use memhold_core::schedule::Answer;
use memhold_model::{AgentName, Fence, Path, Reason, Refusal, Session, Sha256};

pub use self::account::{Account, Lane, Load};
pub(crate) use self::account::{Accounts, Stopwatch};
pub use self::budget::{Part, Share};
pub(crate) use self::deadlines::{Deadlines, Timers};
pub use self::inbox::Pending;
pub(crate) use self::inbox::{CheckpointReport, Inbox, Reply, Returned};
use crate::base::{Publisher, StoreClock, unknown};
use crate::cluster::Membership;

/// Makes a request that the engine sends for a caller, and that does not wait for a lease. It has
/// no age, so the core does not remember a refusal of it, which may only lead to another plan.
pub(crate) fn first_try(caller: &Caller, command: Command, id: Option<RequestId>) -> Request {
    Request { caller: caller.clone(), command, id, age: Duration::ZERO, wait: Duration::ZERO }
}

fn token_holder(Caller { actor, .. }: &Caller) -> &AgentName {
    actor.via.as_ref().unwrap_or(&actor.agent)
}

pub(crate) struct Admission {
    pub inbox: Arc<Inbox>,
    pub deadlines: Arc<Deadlines>,
    pub membership: Arc<Membership>,
    pub published: Arc<Publisher>,
    pub clock: Arc<StoreClock>,
    pub accounts: Arc<Accounts>,
}

impl Admission {
    pub fn authenticate(
        &self,
        token: Sha256,
        act_as: Option<AgentName>,
        session: Option<Session>,
    ) -> Result<Caller> {
        let now = self.clock.wall();
        let state = &self.published.latest()?.state;
        let caller = Caller::authenticate(state, token, act_as, session, now)?;
        self.accounts.note_seen(token_holder(&caller), now);
        Ok(caller)
    }

    pub fn invited(&self, invitation: Sha256) -> Result<Caller> {
        Caller::invited(&self.published.latest()?.state, invitation, self.clock.wall())
    }

    /// Charges `bytes` to the caller's budget until the request is answered. Requests with the same
    /// `stream` are decided in order.
    pub fn submit(&self, request: Request, bytes: usize, stream: Option<u64>) -> Result<Pending> {
        let caller = &request.caller;
        if stream.is_some() {
            // A stream authenticates only once.
            self.accounts.note_seen(token_holder(caller), self.clock.wall());
        }
        let lane = if request.command.is_control() { Lane::Control } else { Lane::Ordinary };
        let account = self.accounts.of(&caller.actor.agent, lane);
        let post = |()| self.inbox.post(&account, request, bytes, stream, self.clock.uptime());
        self.membership.check_in_touch().and_then(post).inspect_err(|why| account.note_refusal(why))
    }

    /// Ends a call that was planned outside the committer and changed nothing. If it is a retry,
    /// its first try may still be on the way: either that has been applied by now, and this is its
    /// record, or the refusal is remembered and it never will be.
    pub async fn settle(
        &self,
        caller: Caller,
        (id, age): (Option<RequestId>, Duration),
        action: &'static str,
        why: Refusal,
    ) -> Answer {
        if age.is_zero() {
            return Err(why);
        }
        let is_in_doubt = why.reason == Reason::OutcomeUnknown;
        let request = Request {
            caller,
            command: Command::Refuse(action, why),
            id,
            age,
            wait: Duration::ZERO,
        };
        let settled = async { self.submit(request, 0, None)?.await }.await;
        // This very try may have been applied, and a failure to settle that leaves it in doubt.
        let settles_nothing = |why: &Refusal| {
            use Reason::{Busy, StoreFull, Unauthenticated, Unavailable};
            matches!(why.reason, Unavailable | Busy | StoreFull | Unauthenticated)
        };
        settled.map_err(|why| if is_in_doubt && settles_nothing(&why) { unknown() } else { why })
    }

    /// Gives `None` if the committer has to decide the renewal.
    fn renew_in_memory(&self, caller: &Caller, path: &Path, fence: Fence) -> Result<Option<Lease>> {
        let state = &self.published.latest()?.state;
        let me = Rights::of(state, caller, self.clock.wall())?.name();
        let Some(held) = state.leases.by_path.get(path) else { return Ok(None) };
        let is_mine = held.lease.fence == fence && held.lease.agent == *me;
        let is_renewed = is_mine && self.deadlines.renew(&held.lease, &self.clock);
        Ok((is_renewed && !held.on_grace).then(|| held.lease.clone()))
    }

    pub async fn renew(&self, caller: Caller, path: Path, fence: Fence) -> Result<Lease> {
        if let Some(lease) = self.renew_in_memory(&caller, &path, fence)? {
            // The lead is confirmed second, so that the lease outlasts an outage of a shared log.
            return self.membership.confirm_lead().await.map(|()| lease);
        }
        // The committer logs the first renewal after a start, and says that a lease is lost only
        // once its end is on stable storage.
        let command = Command::Lease(LeaseCommand::Renew { path, fence });
        let record = self.submit(first_try(&caller, command, None), 0, None)?.await?;
        record.events.iter().find_map(|event| event.lease().cloned()).ok_or_else(unknown)
    }
}
