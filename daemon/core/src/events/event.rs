//! The list of all events, and the questions that every reader asks of one: where it happened, whom
//! it is about, and what kind it is.
//!
//! The state indexes events by these answers, and the engine filters the audit log and watches by
//! them.

use memhold_model::{AgentName, LeaseEnd, Level, Path, ProposalState, Refusal, Revision, Sha256};
use minicbor::{Decode, Encode};

use super::actor::Actor;
use super::erasure::{PurgeEvent, TrimEvent};
use super::folder::Settings;
use super::lease::Lease;
use super::page::{Page, PageEvent};
use super::pool::{Transition, WorkEvent};
use super::promotion::PromotionEvent;
use super::proposal::ProposalEvent;
use super::source::SourceEvent;
use super::time::Timestamp;

/// One thing that happened.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub enum Event {
    #[n(0)]
    Started {
        /// The size of the torn batch that recovery set aside.
        #[n(0)]
        torn_bytes: u64,
    },
    #[n(1)]
    Stopped,
    #[n(2)]
    Page(#[n(0)] PageEvent),
    /// A change that altered nothing. No view shows it, and it is logged only so that a retry gets
    /// the same answer after the page has moved on.
    #[n(3)]
    Unchanged(#[n(0)] Page),
    #[n(4)]
    Assigned(#[n(0)] Handover),
    #[n(5)]
    Unassigned(#[n(0)] Handover),
    #[n(6)]
    LeaseGranted(#[n(0)] Lease),
    #[n(7)]
    LeaseRenewed(#[n(0)] Lease),
    #[n(8)]
    LeaseEnded(#[n(0)] Lease, #[n(1)] LeaseEnd),
    #[n(9)]
    Refused {
        #[n(0)]
        action: String,
        #[n(1)]
        path: Option<Path>,
        #[n(2)]
        refusal: Refusal,
        #[n(3)]
        count: u64,
        /// If these are repeats of a refusal that is already logged, this is when the last one was.
        #[n(4)]
        last_repeat: Option<Timestamp>,
    },
    #[n(10)]
    AgentAdded {
        #[n(0)]
        agent: AgentName,
        #[n(1)]
        added_by: Option<AgentName>,
        /// The time at which the daemon will retire the agent.
        #[n(2)]
        expires: Option<Timestamp>,
        #[n(3)]
        tie: Option<Tie>,
    },
    #[n(11)]
    Granted {
        #[n(0)]
        agent: AgentName,
        #[n(1)]
        folder: Path,
        /// The new level, or `None` if the grant is removed.
        #[n(2)]
        level: Option<Level>,
    },
    #[n(12)]
    TokenAdded {
        #[n(0)]
        agent: AgentName,
        #[n(1)]
        token: Sha256,
        #[n(2)]
        expires: Option<Timestamp>,
    },
    #[n(13)]
    TokensEnded {
        #[n(0)]
        agent: AgentName,
        #[n(1)]
        tokens: Vec<Sha256>,
    },
    #[n(14)]
    FolderSet {
        #[n(0)]
        folder: Path,
        #[n(1)]
        settings: Settings,
    },
    #[n(15)]
    Work(#[n(0)] WorkEvent),
    #[n(16)]
    AgentRetired {
        #[n(0)]
        agent: AgentName,
        #[n(1)]
        heir: AgentName,
        /// This is false if the agent owned more than one record hands over, so more such records
        /// follow.
        #[n(2)]
        is_finished: bool,
    },
    /// A token's new expiry. No view shows it, because a token that is kept alive is renewed every
    /// few seconds.
    #[n(17)]
    TokenRenewed {
        #[n(0)]
        token: Sha256,
        #[n(1)]
        expires: Timestamp,
    },
    /// A restore or a salvage, after which the revision counter jumped ahead.
    #[n(18)]
    Jumped {
        /// The last revision that was restored.
        #[n(0)]
        restored: Revision,
    },
    #[n(19)]
    Promotion(#[n(0)] PromotionEvent),
    #[n(20)]
    Purged(#[n(0)] PurgeEvent),
    /// The bytes of the purge at this revision are gone. No view shows it.
    #[n(21)]
    Erased(#[n(0)] Revision),
    #[n(22)]
    Proposal(#[n(0)] ProposalEvent),
    #[n(23)]
    Source(#[n(0)] SourceEvent),
    /// The source with this id was purged.
    #[n(24)]
    SourcePurged(#[n(0)] Revision),
    /// A page lost old text to retention. No view shows this event, because the `Retention` that
    /// ends its record stands for all of them.
    #[n(25)]
    Trimmed(#[n(0)] TrimEvent),
    /// A round of retention.
    #[n(26)]
    Retention {
        /// Text that had been replaced or deleted by this revision is erased.
        #[n(0)]
        reached: Revision,
        /// The number of pages and sources that lost text.
        #[n(1)]
        count: u64,
    },
    /// An agent has another in the place of the one that added it.
    #[n(27)]
    AgentAdopted {
        #[n(0)]
        agent: AgentName,
        #[n(1)]
        parent: AgentName,
    },
    /// A secret that can be exchanged once for a token of the agent's.
    #[n(28)]
    Invited {
        #[n(0)]
        agent: AgentName,
        #[n(1)]
        token: Sha256,
        #[n(2)]
        expires: Timestamp,
    },
}

/// Why an agent is not one of its adder's own agents, and so stays out of the adder's private folders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Tie {
    /// It is a person who was invited.
    #[n(0)]
    Member,
    /// Another agent added it at first.
    #[n(1)]
    Adopted,
}

/// Returns the path that a refusal is about.
pub fn refused_path(refusal: &Refusal) -> Option<Path> {
    Path::parse(refusal.path.as_deref()?).ok()
}

/// A path's owner before and after its own assignment changed.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Handover {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub owner: Option<AgentName>,
    #[n(2)]
    pub previous: Option<AgentName>,
}

impl Event {
    /// Makes the event that logs a refusal, or a `count` of its repeats.
    pub(crate) fn refused(
        action: &str,
        refusal: &Refusal,
        count: u64,
        last_repeat: Option<Timestamp>,
    ) -> Self {
        let path = refused_path(refusal);
        Self::Refused { action: action.into(), path, refusal: refusal.clone(), count, last_repeat }
    }

    /// Makes the event that gives a path an assignment of its own, to `owner`.
    pub(crate) fn assigned(path: Path, owner: &AgentName, previous: Option<AgentName>) -> Self {
        Self::Assigned(Handover { path, owner: Some(owner.clone()), previous })
    }

    /// Makes the event that removes the assignment of a path to `previous`, which leaves it to
    /// `owner`.
    pub(crate) fn unassigned(path: &Path, owner: Option<AgentName>, previous: &AgentName) -> Self {
        Self::Unassigned(Handover { path: path.clone(), owner, previous: Some(previous.clone()) })
    }

    /// Returns the path whose rights decide who may see the event. A move has a second one, in
    /// [`PageEvent::from`].
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Page(PageEvent { page, .. }) | Self::Unchanged(page) => Some(&page.path),
            Self::Assigned(handover) | Self::Unassigned(handover) => Some(&handover.path),
            Self::LeaseGranted(lease) | Self::LeaseRenewed(lease) | Self::LeaseEnded(lease, _) => {
                Some(&lease.path)
            }
            Self::Granted { folder, .. } | Self::FolderSet { folder, .. } => Some(folder),
            Self::Refused { path, .. } => path.as_ref(),
            Self::Work(event) => Some(&event.work.path),
            Self::Promotion(event) => Some(&event.path),
            Self::Purged(event) => Some(&event.path),
            Self::Proposal(ProposalEvent::Item(item)) => Some(&item.path),
            Self::Proposal(ProposalEvent::Ended(_, path, _)) => Some(path),
            Self::Proposal(_) | Self::Source(_) | Self::SourcePurged(_) => None,
            Self::Started { .. }
            | Self::Stopped
            | Self::Erased(_)
            | Self::Trimmed(_)
            | Self::Retention { .. }
            | Self::Jumped { .. }
            | Self::AgentAdded { .. }
            | Self::TokenAdded { .. }
            | Self::AgentRetired { .. }
            | Self::AgentAdopted { .. }
            | Self::Invited { .. }
            | Self::TokenRenewed { .. }
            | Self::TokensEnded { .. } => None,
        }
    }

    /// Returns the paths at which the event happened. A move has two.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.path().into_iter().chain(self.page().and_then(|event| event.from.as_ref()))
    }

    pub fn page(&self) -> Option<&PageEvent> {
        if let Self::Page(event) = self { Some(event) } else { None }
    }

    /// Returns who wrote the change, if it comes from an accepted proposal.
    pub fn author(&self) -> Option<&Actor> {
        self.page()?.author.as_deref()
    }

    /// Says whether a watch may send the event.
    pub fn is_watched(&self) -> bool {
        matches!(self, Self::Page(_) | Self::Proposal(ProposalEvent::Item(_)))
    }

    pub fn lease(&self) -> Option<&Lease> {
        match self {
            Self::LeaseGranted(lease) | Self::LeaseRenewed(lease) | Self::LeaseEnded(lease, _) => {
                Some(lease)
            }
            Self::Work(event) => event.claim(),
            _ => None,
        }
    }

    /// Returns the agent that the event is about.
    pub fn subject(&self) -> Option<&AgentName> {
        match self {
            Self::AgentAdded { agent, .. }
            | Self::AgentRetired { agent, .. }
            | Self::AgentAdopted { agent, .. }
            | Self::Invited { agent, .. }
            | Self::Granted { agent, .. }
            | Self::TokenAdded { agent, .. }
            | Self::TokensEnded { agent, .. } => Some(agent),
            _ => None,
        }
    }

    /// Says whether the event is only the daemon's bookkeeping, which no view shows.
    pub fn is_hidden(&self) -> bool {
        if let Self::Proposal(_) = self {
            return self.path().is_none();
        }
        matches!(
            self,
            Self::Unchanged(_)
                | Self::Erased(_)
                | Self::Trimmed(_)
                | Self::TokenRenewed { .. }
                | Self::Work(WorkEvent { transition: Transition::Unchanged, .. })
        )
    }

    pub fn kind(&self) -> memhold_model::EventKind {
        use memhold_model::EventKind as Kind;
        match self {
            Self::Started { .. } => Kind::Start,
            Self::Stopped => Kind::Stop,
            Self::Jumped { .. } => Kind::Jump,
            Self::Page(event) => event.how.kind(),
            Self::Unchanged(_) | Self::TokenRenewed { .. } | Self::Erased(_) | Self::Trimmed(_) => {
                Kind::Unknown
            }
            Self::Retention { .. } => Kind::Retention,
            Self::Promotion(event) if event.after.is_some() => Kind::Promote,
            Self::Promotion(_) => Kind::Demote,
            Self::Purged(_) | Self::SourcePurged(_) => Kind::Purge,
            Self::Proposal(ProposalEvent::Item(_)) => Kind::Propose,
            Self::Proposal(ProposalEvent::Ended(.., ProposalState::Accepted)) => {
                Kind::ProposalAccept
            }
            Self::Proposal(ProposalEvent::Ended(..)) => Kind::ProposalEnd,
            Self::Proposal(_) => Kind::Unknown,
            Self::Source(event) if event.first_turn.is_some() => Kind::SourceAdd,
            Self::Source(_) => Kind::SourceShare,
            Self::Work(event) => event.transition.kind(),
            Self::AgentRetired { .. } => Kind::AgentRetire,
            Self::AgentAdopted { .. } => Kind::AgentAdopt,
            Self::Invited { .. } => Kind::Invite,
            Self::Assigned(_) => Kind::Assign,
            Self::Unassigned(_) => Kind::Unassign,
            Self::LeaseGranted(_) => Kind::LeaseGrant,
            Self::LeaseRenewed(_) => Kind::LeaseRenew,
            Self::LeaseEnded(..) => Kind::LeaseEnd,
            Self::Refused { .. } => Kind::Refusal,
            Self::AgentAdded { .. } => Kind::AgentAdd,
            Self::Granted { .. } => Kind::Grant,
            Self::TokenAdded { .. } => Kind::TokenAdd,
            Self::TokensEnded { .. } => Kind::TokenEnd,
            Self::FolderSet { .. } => Kind::FolderSet,
        }
    }
}
