//! Whether a request is allowed, and which events it causes.
//!
//! [`Command`] lists all that can be asked, and `Deciding::decide` sends each to the file of its
//! name. A rule reads the state and adds events to a draft, or returns a refusal. It changes
//! nothing itself. The scheduler calls the rules. It applies the draft if they allow it, and
//! otherwise drops the draft and logs the refusal.
//!
//! | To find | Look in |
//! |---|---|
//! | The checks on a write, in their order | `commit.rs` |
//! | A dead fence, or a lease in the way | `lease.rs` |
//! | A write by someone other than the owner | `owner.rs` |
//! | A stale base | `page.rs` |
//! | How a rule gets at a page's text | `text_work.rs` |
//! | Who may read, propose, write or manage | `access.rs` |

mod access;
mod agent;
mod amendment;
mod change;
mod commit;
mod deciding;
mod filing;
mod folder;
mod grant;
mod lease;
mod owner;
mod page;
mod pool;
mod promotion;
mod proposal;
mod purge;
mod retire;
mod source;
mod text_work;

use std::time::Duration;

use memhold_model::{Path, Refusal, limits};

pub use self::access::{Caller, Rights};
pub use self::agent::{AgentCommand, NewToken};
pub use self::amendment::unpack_amendments;
pub use self::change::{Change, Commit, Hashed, Kind, Support, commit_message};
pub use self::deciding::Environment;
pub(crate) use self::deciding::{Deciding, Draft};
pub use self::folder::FolderCommand;
pub use self::grant::GrantCommand;
pub use self::lease::LeaseCommand;
pub use self::owner::{Assign, Beneath, Expected, OwnerCommand};
pub use self::pool::PoolCommand;
pub(crate) use self::pool::lease_end_events;
pub use self::promotion::{PromotionChange, promoted_line};
pub use self::proposal::{ProposalCommand, Propose, proposal_closed};
pub use self::purge::PurgeTarget;
pub(crate) use self::retire::due_retirement;
pub use self::source::{SourceCommand, SourceUpload, source_not_found, text_purged};
pub use self::text_work::Prepared;
pub(crate) use self::text_work::{Stage, TextWork};
use crate::events::RequestId;
use crate::state::State;
use crate::tables::Result;

/// A command, who sent it, and what the scheduler needs to retry it or make it wait.
#[derive(Clone, Debug)]
pub struct Request {
    pub caller: Caller,
    pub command: Command,
    pub id: Option<RequestId>,
    /// The time since the first try, which is zero on that try itself.
    pub age: Duration,
    /// The longest that the request may wait for a lease that is in its way.
    pub wait: Duration,
}

#[derive(Clone, Debug)]
pub enum Command {
    Commit(Commit),
    Lease(LeaseCommand),
    Owner(OwnerCommand),
    Agent(AgentCommand),
    Grant(GrantCommand),
    Folder(FolderCommand),
    Pool(PoolCommand),
    Purge(PurgeTarget),
    Proposal(ProposalCommand),
    Source(SourceCommand),
    /// The engine has refused a request. It comes here to be logged, and in case it is a retry.
    Refuse(&'static str, Refusal),
}

impl Command {
    /// Says whether the command only keeps or ends something, and so is taken even when the store
    /// is full.
    pub fn is_essential(&self) -> bool {
        use AgentCommand::{RenewToken, RevokeTokens};
        use LeaseCommand::{Break, Release, Renew};
        matches!(
            self,
            Self::Lease(Renew { .. } | Release { .. } | Break { .. })
                | Self::Agent(RenewToken { .. } | RevokeTokens { .. })
                | Self::Pool(PoolCommand::Done { .. })
                | Self::Purge(_)
        )
    }

    /// Says whether the command goes in the control lane, where nothing else can crowd it out.
    pub fn is_control(&self) -> bool {
        self.is_essential() && !matches!(self, Self::Purge(_))
    }

    fn commit(&self) -> Option<&Commit> {
        match self {
            Self::Commit(commit) => Some(commit),
            Self::Proposal(ProposalCommand::Propose(propose)) => Some(&propose.commit),
            Self::Proposal(ProposalCommand::Accept { commit, .. }) => commit.as_ref(),
            _ => None,
        }
    }

    /// Returns the pages that the command would change, propose to change, or lease.
    pub fn pages(&self) -> impl Iterator<Item = &Path> {
        let single = match self {
            Self::Lease(LeaseCommand::Acquire { path, .. }) => Some(path),
            Self::Purge(PurgeTarget::Page(path)) => Some(path),
            _ => None,
        };
        self.commit().into_iter().flat_map(Commit::pages).chain(single)
    }

    /// Counts the changes or paths that the command lists. Deciding it costs about as many times
    /// what one does.
    pub fn items(&self) -> usize {
        match self {
            Self::Owner(OwnerCommand::Assign(items)) => items.len(),
            Self::Pool(PoolCommand::Offer { paths, .. } | PoolCommand::Withdraw { paths }) => {
                paths.len()
            }
            _ => {
                self.commit().map_or(1, |commit| commit.changes().count() + commit.promotions.len())
            }
        }
    }

    /// Estimates the stored text that preparing the command will hold in memory.
    pub fn stored_bytes(&self, state: &State) -> usize {
        let size = |path| state.pages.get(path).ok().flatten().map_or(0, |page| page.content.size);
        let changes = self.commit().into_iter().flat_map(Commit::changes);
        let reverts = changes.filter(|change| matches!(change.kind, Kind::Revert { .. })).count();
        let present: usize = self.pages().map(|path| size(path) as usize).sum();
        (present + reverts * limits::PAGE_BYTES).min(limits::COMMIT_REWRITE_BYTES)
    }

    /// Returns the command's name in the audit log.
    pub(crate) fn action(&self) -> &'static str {
        match self {
            Self::Commit(commit) => commit.action(),
            Self::Lease(command) => command.action(),
            Self::Owner(command) => command.action(),
            Self::Agent(command) => command.action(),
            Self::Grant(_) => "grant",
            Self::Folder(_) => "folder_set",
            Self::Pool(command) => command.action(),
            Self::Purge(_) => "purge",
            Self::Proposal(ProposalCommand::Propose(_)) => "propose",
            Self::Proposal(ProposalCommand::Accept { .. }) => "accept",
            Self::Proposal(ProposalCommand::End { .. }) => "reject",
            Self::Source(_) => "source",
            Self::Refuse(action, _) => action,
        }
    }
}

impl Deciding<'_> {
    pub(crate) fn decide(mut self, command: &Command) -> Result<Draft> {
        match command {
            Command::Commit(command) => commit::run(&mut self, command, None),
            Command::Lease(command) => lease::decide(&mut self, command),
            Command::Owner(command) => owner::decide(&mut self, command),
            Command::Agent(command) => agent::decide(&mut self, command),
            Command::Grant(command) => grant::decide(&mut self, command),
            Command::Folder(command) => folder::decide(&mut self, command),
            Command::Pool(command) => pool::decide(&mut self, command),
            Command::Purge(target) => purge::decide(&mut self, target),
            Command::Proposal(command) => proposal::decide(&mut self, command),
            Command::Source(command) => source::decide(&mut self, command),
            Command::Refuse(_, why) => Err(why.clone()),
        }?;
        Ok(self.draft)
    }
}
