//! What an event is about, and how views treat it.

use memhold_model::{AgentName, Path, ProposalState};

use crate::lease::Lease;
use crate::page::PageEvent;
use crate::proposal::ProposalEvent;
use crate::record::{Actor, Event};
use crate::work::{Step, WorkEvent};

impl Event {
    /// The path by which the event is judged. A move has a second one, in [`PageEvent::from`].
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
            | Self::Expired { .. }
            | Self::Jumped { .. }
            | Self::AgentAdded { .. }
            | Self::TokenAdded { .. }
            | Self::AgentRetired { .. }
            | Self::TokenRenewed { .. }
            | Self::TokensEnded { .. } => None,
        }
    }

    /// The one or two paths at which the event happened.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.path().into_iter().chain(self.page().and_then(|event| event.from.as_ref()))
    }

    pub fn page(&self) -> Option<&PageEvent> {
        if let Self::Page(event) = self { Some(event) } else { None }
    }

    /// Who wrote the change, if it is an accepted proposal's.
    pub fn author(&self) -> Option<&Actor> {
        self.page()?.author.as_deref()
    }

    /// Whether a watch may send it.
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

    /// The agent that the event is about.
    pub fn subject(&self) -> Option<&AgentName> {
        match self {
            Self::AgentAdded { agent, .. }
            | Self::AgentRetired { agent, .. }
            | Self::Granted { agent, .. }
            | Self::TokenAdded { agent, .. }
            | Self::TokensEnded { agent, .. } => Some(agent),
            _ => None,
        }
    }

    /// Whether it is only the daemon's bookkeeping, which no view shows.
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
                | Self::Work(WorkEvent { step: Step::Unchanged, .. })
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
            Self::Expired { .. } => Kind::Retention,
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
            Self::Work(event) => event.step.kind(),
            Self::AgentRetired { .. } => Kind::AgentRetire,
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
