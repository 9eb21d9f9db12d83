//! Work in the pool, which is a path that a manager has offered for any worker to claim.
//!
//! `rules/pool.rs` makes these events. Each holds the whole work, so applying one needs no earlier
//! row.

use memhold_model::{AgentName, EventKind, LeaseEnd, Path, Revision, WorkState};
use minicbor::{Decode, Encode};

use super::event_id::EventId;
use super::lease::Lease;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Work {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub state: WorkState,
    #[n(2)]
    pub manager: AgentName,
    /// The revision at which the work was first offered.
    #[n(3)]
    pub offered: Revision,
    #[n(4)]
    pub attempt: u32,
    #[n(5)]
    pub max_attempts: u32,
    /// The last claim. `ended` says how it ended, once it has.
    #[n(6)]
    pub claim: Option<Lease>,
    #[n(7)]
    pub ended: Option<LeaseEnd>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct WorkEvent {
    #[n(0)]
    pub transition: Transition,
    /// The work after the event. A withdrawal holds the work as it was.
    #[n(1)]
    pub work: Work,
    /// The work's state before the event, and the event that put it there.
    #[n(2)]
    pub before: Option<(WorkState, EventId)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Transition {
    #[n(0)]
    Offer,
    #[n(1)]
    Claim,
    /// A claim ended undone, with attempts left.
    #[n(2)]
    OfferAgain,
    #[n(3)]
    Done,
    #[n(4)]
    Fail,
    #[n(5)]
    Withdraw,
    /// An offer that altered nothing. No view shows it.
    #[n(6)]
    Unchanged,
}

impl Transition {
    pub fn kind(self) -> EventKind {
        match self {
            Self::Offer | Self::OfferAgain => EventKind::PoolOffer,
            Self::Claim => EventKind::PoolClaim,
            Self::Done => EventKind::PoolDone,
            Self::Fail => EventKind::PoolFail,
            Self::Withdraw => EventKind::PoolWithdraw,
            Self::Unchanged => EventKind::Unknown,
        }
    }
}

impl WorkEvent {
    /// Returns the claim that this event began or ended.
    pub fn claim(&self) -> Option<&Lease> {
        match self.transition {
            Transition::Offer | Transition::Withdraw | Transition::Unchanged => None,
            _ => self.work.claim.as_ref(),
        }
    }
}
