//! Putting a call in the real core's terms.

use std::sync::Arc;
use std::time::Duration;

use memhold_core::events::{Settings, Terms};
use memhold_core::rules::{
    self, AgentCommand, Assign, Command, Expected, FolderCommand, GrantCommand, Kind, LeaseCommand,
    NewToken, OwnerCommand, PoolCommand, PromotionChange, ProposalCommand, Propose, PurgeTarget,
    SourceCommand,
};
use memhold_engine::read::Filter;
use memhold_engine::source::encode_chunk;
use memhold_engine::undo::Selection;
use memhold_model::markdown::Section;
use memhold_model::turn::{Turn, TurnKind};
use memhold_model::{AgentName, Base, Fence, Revision, Sha256};

use crate::op::{
    Call, Change, Commit, Edit, INVITATION_SECONDS, Op, Promotion, Purge, Undo, message,
};

pub fn real_path(path: &str) -> memhold_model::Path {
    memhold_model::Path::parse(path).unwrap()
}

fn real_name(name: impl AsRef<str>) -> AgentName {
    AgentName::parse(name.as_ref()).unwrap()
}

fn real_base(base: Option<u64>) -> Option<Base> {
    base.map(|base| Base::Revision(Revision(base)))
}

pub fn real_change(Change { path, edit, fence }: &Change) -> rules::Change {
    let (kind, base) = match edit.clone() {
        Edit::Create(text) => (Kind::Create(text.into()), None),
        Edit::Replace(text, base) => (Kind::Replace(text.into()), Some(base)),
        Edit::Swap(old, new) => (Kind::Edit { old, new }, None),
        Edit::Append(text, heading) => {
            let section = heading.map(|title| Section::parse(title).unwrap());
            (Kind::Append { text, section, source: None }, None)
        }
        Edit::Delete(base) => (Kind::Delete, Some(base)),
        Edit::Move(to, base) => (Kind::Move { to: real_path(to), to_fence: None }, Some(base)),
        Edit::Revert(to, base) => (Kind::Revert { to: Revision(to) }, Some(base)),
    };
    let (path, base, fence) = (real_path(path), real_base(base), fence.map(Fence));
    rules::Change { path, kind, base, fence, done: false }
}

fn real_commit(Commit { changes, promotion }: &Commit, id: u64) -> rules::Commit {
    let promotions = promotion.iter().map(|Promotion { path, line, base }| PromotionChange {
        path: real_path(path),
        line: line.clone().map(Arc::new),
        base: real_base(*base),
        vouched: None,
        owner_only: false,
    });
    let changes = changes.iter().map(real_change).collect();
    rules::Commit::of(changes, promotions.collect(), message(id), None).unwrap()
}

pub fn selection(undo: &Undo) -> Selection {
    let (agent, commits) = match undo {
        Undo::Commit { revision, .. } => (None, vec![Revision(*revision)]),
        Undo::Agent(name) => (Some(real_name(name)), Vec::new()),
    };
    Selection { filter: Filter { agent, ..Filter::default() }, commits }
}

/// Without what the engine works out: evidence, an accept's merge, and all of an undo.
pub fn command(Call { id, op, .. }: &Call) -> Option<Command> {
    let seconds = |seconds: Option<u64>| seconds.map(Duration::from_secs);
    let terms = |ttl, hold| Terms::new(seconds(Some(ttl)), seconds(hold)).unwrap();
    let new_token = |token: &String, ttl| NewToken::new(Sha256::of(token), seconds(ttl)).unwrap();
    let turn_of = |text: &String| Turn::new(TurnKind::User, text);
    Some(match *op {
        Op::Commit { ref commit, or_propose } => {
            let mut commit = real_commit(commit, *id);
            commit.or_propose = or_propose;
            Command::Commit(commit)
        }
        Op::SetRules { folder, rules, reset } => {
            let settings = Settings {
                require_leases: rules.require_leases,
                max_page_bytes: rules.max_bytes,
                ..Settings::default()
            };
            Command::Folder(FolderCommand { folder: real_path(folder), settings, reset })
        }
        Op::Acquire { path, ttl, max_hold, .. } => Command::Lease(LeaseCommand::Acquire {
            path: real_path(path),
            terms: terms(ttl, max_hold),
        }),
        Op::Renew(path, fence) => {
            Command::Lease(LeaseCommand::Renew { path: real_path(path), fence: Fence(fence) })
        }
        Op::Release(path, fence) => Command::Lease(LeaseCommand::Release {
            path: real_path(path),
            fence: Fence(fence),
            message: None,
        }),
        Op::Break(path) => Command::Lease(LeaseCommand::Break {
            path: real_path(path),
            fence: None,
            message: None,
        }),
        Op::Assign { path, ref to, ref expected, beneath } => {
            let expected = expected.clone().map(|owner| Expected::Owner(owner.map(real_name)));
            Command::Owner(OwnerCommand::Assign(vec![Assign {
                path: real_path(path),
                agent: real_name(to),
                expected: expected.unwrap_or(Expected::Anyone),
                beneath,
            }]))
        }
        Op::Unassign(path) => Command::Owner(OwnerCommand::Unassign {
            path: real_path(path),
            expected: Expected::Anyone,
        }),
        Op::Offer(path) => Command::Pool(PoolCommand::Offer {
            paths: vec![real_path(path)],
            attempts: 2,
            only_new: false,
        }),
        Op::Claim(path, ttl) => Command::Pool(PoolCommand::Claim {
            folder: real_path(&path[..2]),
            terms: terms(ttl, None),
            until_finished: false,
        }),
        Op::Done(path, fence) => {
            Command::Pool(PoolCommand::Done { path: real_path(path), fence: Fence(fence) })
        }
        Op::Withdraw(path) => Command::Pool(PoolCommand::Withdraw { paths: vec![real_path(path)] }),
        Op::AddAgent { ref name, ref grants, ttl } => Command::Agent(AgentCommand::Add {
            name: real_name(name),
            token: new_token(name, None),
            grants: grants.iter().map(|(folder, level)| (real_path(folder), *level)).collect(),
            scratchpad: false,
            ttl: seconds(ttl),
        }),
        Op::Grant { ref name, folder, level, beneath } => {
            let grants = [(real_path(folder), level)].into();
            Command::Grant(GrantCommand { name: real_name(name), grants, beneath })
        }
        Op::AddToken { ref name, ref token, ttl, rotates } => {
            let (name, token) = (real_name(name), new_token(token, ttl));
            Command::Agent(AgentCommand::AddToken { name, token, revoke_others: rotates })
        }
        Op::RenewToken(ref name, ref token, ttl) => {
            let (name, token) = (real_name(name), new_token(token, Some(ttl)));
            Command::Agent(AgentCommand::RenewToken { name, token })
        }
        Op::Revoke(ref name, ref token) => {
            let (name, token) = (real_name(name), token.as_ref().map(Sha256::of));
            Command::Agent(AgentCommand::RevokeTokens { name, token })
        }
        Op::Retire { ref name, ref heir, locks_out } => {
            let (name, heir) = (real_name(name), real_name(heir));
            Command::Agent(AgentCommand::Retire { name, heir, locks_out })
        }
        Op::Adopt { ref name, ref parent } => {
            Command::Agent(AgentCommand::Adopt { name: real_name(name), parent: real_name(parent) })
        }
        Op::Invite { ref name, ref code } => Command::Agent(AgentCommand::Invite {
            name: real_name(name),
            invitation: new_token(code, Some(INVITATION_SECONDS)),
            grants: Default::default(),
        }),
        Op::Join(ref token) => Command::Agent(AgentCommand::Join { token: new_token(token, None) }),
        Op::Propose { ref commit, only_new, accepts, .. } => {
            let propose = Propose { only_new, accepts, ..Propose::of(real_commit(commit, *id)) };
            Command::Proposal(ProposalCommand::Propose(propose))
        }
        Op::Accept { id, .. } => Command::Proposal(ProposalCommand::Accept {
            left_out: Vec::new(),
            id: Revision(id),
            commit: None,
            pages: Vec::new(),
        }),
        Op::Reject(proposal) => Command::Proposal(ProposalCommand::End {
            id: Revision(proposal),
            is_stale: false,
            message: Some(Arc::new(message(*id))),
        }),
        Op::Upload { name, ref after, ref turn } => {
            let digest = after.iter().fold(0, |digest, text| turn_of(text).digest(digest));
            let labels = [name, "chat", ""].map(String::from);
            let append = encode_chunk(labels, digest, vec![turn_of(turn)]).unwrap();
            Command::Source(SourceCommand::Append(append))
        }
        Op::Share { id, ref reader, is_public } => {
            let readers = reader.iter().map(real_name).collect();
            Command::Source(SourceCommand::Share { id: Revision(id), readers, is_public })
        }
        Op::Purge(Purge::Page(path)) => Command::Purge(PurgeTarget::Page(real_path(path))),
        Op::Purge(Purge::Source(id)) => Command::Purge(PurgeTarget::Source(Revision(id))),
        Op::Purge(Purge::Proposal(id)) => Command::Purge(PurgeTarget::Proposal(Revision(id))),
        Op::Undo(_) => return None,
    })
}
