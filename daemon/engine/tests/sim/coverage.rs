//! What the seeds must have got the core to accept. The matches have no catch-all, so a new command
//! does not compile until it is listed here, and the seeds then fail until one of them makes it.

use memhold_core::rules::{
    AgentCommand, Command, Kind, LeaseCommand, OwnerCommand, PoolCommand, ProposalCommand,
    PurgeTarget, SourceCommand,
};

use crate::command::{command, real_change};
use crate::op::{Call, Op};

/// A function that names each variant, and the list of those names.
macro_rules! variants {
    ($all:ident, $name:ident($of:ty) { $($pattern:pat => $label:literal,)* }) => {
        pub const $all: &[&str] = &[$($label),*];

        fn $name(value: &$of) -> &'static str {
            match value {
                $($pattern => $label,)*
            }
        }
    };
}

variants!(COMMANDS, command_name(Command) {
    Command::Commit(_) => "commit",
    Command::Lease(LeaseCommand::Acquire { .. }) => "lease acquire",
    Command::Lease(LeaseCommand::Renew { .. }) => "lease renew",
    Command::Lease(LeaseCommand::Release { .. }) => "lease release",
    Command::Lease(LeaseCommand::Break { .. }) => "lease break",
    Command::Owner(OwnerCommand::Assign(_)) => "assign",
    Command::Owner(OwnerCommand::Unassign { .. }) => "unassign",
    Command::Agent(AgentCommand::Add { .. }) => "agent add",
    Command::Agent(AgentCommand::AddToken { .. }) => "token add",
    Command::Agent(AgentCommand::RevokeTokens { .. }) => "token revoke",
    Command::Agent(AgentCommand::RenewToken { .. }) => "token renew",
    Command::Agent(AgentCommand::Retire { .. }) => "agent retire",
    Command::Agent(AgentCommand::Adopt { .. }) => "agent adopt",
    Command::Agent(AgentCommand::Invite { .. }) => "invite",
    Command::Agent(AgentCommand::Join { .. }) => "join",
    Command::Grant(_) => "grant",
    Command::Folder(_) => "folder set",
    Command::Pool(PoolCommand::Offer { .. }) => "pool offer",
    Command::Pool(PoolCommand::Claim { .. }) => "pool claim",
    Command::Pool(PoolCommand::Done { .. }) => "pool done",
    Command::Pool(PoolCommand::Withdraw { .. }) => "pool withdraw",
    Command::Purge(PurgeTarget::Page(_)) => "purge",
    Command::Purge(PurgeTarget::Source(_)) => "source purge",
    Command::Purge(PurgeTarget::Proposal(_)) => "proposal purge",
    Command::Proposal(ProposalCommand::Propose(_)) => "propose",
    Command::Proposal(ProposalCommand::Accept { .. }) => "proposal accept",
    Command::Proposal(ProposalCommand::End { .. }) => "proposal reject",
    Command::Source(SourceCommand::Append(_)) => "source add",
    Command::Source(SourceCommand::Share { .. }) => "source share",
    // It is never accepted. Only it can bring this refusal.
    Command::Refuse(..) => "BAD_EVIDENCE",
});

variants!(CHANGES, change_name(Kind) {
    Kind::Create(_) => "create",
    Kind::Replace(_) => "replace",
    Kind::Edit { .. } => "edit",
    Kind::Append { .. } => "append",
    Kind::Move { .. } => "move",
    Kind::Delete => "delete",
    Kind::Revert { .. } => "revert",
});

/// What else a run must have met, to have shown anything about it.
pub const SITUATIONS: &[&str] = &[
    "NOT_OWNER",
    "FORBIDDEN",
    "LEASE_HELD",
    "LEASE_LOST",
    "LEASE_REQUIRED",
    "CONFLICT",
    "TOO_LARGE",
    "ERASED",
    "replayed",
    "waited",
    "expired",
    "agent expired",
    "outlasted its adder",
    "revived",
    "promote",
    "demote",
    "kept as a proposal",
    "filed again",
    "filed and accepted",
    "accepted as foreseen",
    "accepted with a merge",
    "stale",
    "undone as foreseen",
    "undone with a weave",
    "act replayed",
    "act in doubt",
    "swept",
    "erasure finished",
    "started with an erasure owed",
    "unknown, kept",
    "unknown, lost",
    "not applied",
    "a page was hidden",
    "torn",
    "power cut",
    "restored",
];

/// The same, for a cluster.
pub const IN_CLUSTER: &[&str] = &[
    "replayed",
    "waited",
    "expired",
    "swept",
    "erasure finished",
    "started with an erasure owed",
    "act in doubt",
    "unknown, kept",
    "unknown, lost",
    "new leader",
    "same leader",
    "daemon killed",
    "daemon stopped",
    "daemon paused",
    "empty folder",
    "disk filled",
    "port unreachable",
    "statements lost",
    "answers lost",
    "append arrived late",
    "standby promoted",
    "unconfirmed batch lost",
    "acknowledged late",
    "refused late",
    "deposed leader woke",
    "read waited for its daemon",
    "follower checked",
    "erased on a follower",
    "fork written over",
    "fork found",
];

/// What a call that was accepted counts as.
pub fn names(call: &Call) -> Vec<&'static str> {
    let mut names = Vec::from_iter(command(call).as_ref().map(command_name));
    if let Op::Commit { commit, .. } = &call.op {
        names.extend(commit.changes.iter().map(|change| change_name(&real_change(change).kind)));
        let promotion = commit.promotion.as_ref();
        names.extend(promotion.map(|it| if it.line.is_some() { "promote" } else { "demote" }));
    }
    names
}
