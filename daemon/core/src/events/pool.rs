//! Work in the pool, which is a path that a manager has offered for any worker to claim.

use memhold_model::{AgentName, EventKind, LeaseEnd, Path, Revision, WorkState};
use minicbor::{Decode, Encode};

use super::lease::Lease;
use super::record::EventId;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Work {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub state: WorkState,
    #[n(2)]
    pub manager: AgentName,
    /// When it was first offered.
    #[n(3)]
    pub offered: Revision,
    #[n(4)]
    pub attempt: u32,
    #[n(5)]
    pub max_attempts: u32,
    /// The last claim, and how it ended.
    #[n(6)]
    pub claim: Option<Lease>,
    #[n(7)]
    pub ended: Option<LeaseEnd>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct WorkEvent {
    #[n(0)]
    pub transition: Transition,
    /// The work afterwards. For a withdrawal, as it was.
    #[n(1)]
    pub work: Work,
    /// Its state before, and the event that put it there.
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
    /// The claim that this event began or ended.
    pub fn claim(&self) -> Option<&Lease> {
        let is_about_claim = matches!(
            self.transition,
            Transition::Claim | Transition::OfferAgain | Transition::Done | Transition::Fail
        );
        self.work.claim.as_ref().filter(|_| is_about_claim)
    }
}
