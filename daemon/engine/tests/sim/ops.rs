//! Making up calls, and putting them to the real core.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use memhold_core::agent::NewToken;
use memhold_core::change::{self, Commit, Kind};
use memhold_core::lease::Terms;
use memhold_core::owner::{Beneath, Expected};
use memhold_core::{Command, agent, folder, grant, lease, owner, pool};
use memhold_model::{AgentName, Base, Fence, Level, Revision, Sha256};

use crate::model::{Call, Change, Edit, Model, Op, Path};

/// Few, so that calls collide. Each folder has one path that goes through the pool.
pub const PAGES: [Path; 5] = ["a/1", "a/2", "b/1", "a/job", "b/job"];
const JOBS: [Path; 2] = ["a/job", "b/job"];
const FOLDERS: [Path; 2] = ["a/", "b/"];

/// What callers have seen, and may present long after it has gone stale.
#[derive(Default)]
pub struct Memory {
    pub versions: BTreeMap<Path, Vec<(u64, String)>>,
    pub fences: BTreeMap<Path, Vec<u64>>,
}

/// Mostly the latest, and otherwise any.
fn recall<T: Clone>(random: &mut Rng, seen: Option<&Vec<T>>) -> Option<T> {
    if random.u8(..4) > 0 { seen?.last().cloned() } else { random.choice(seen?).cloned() }
}

fn change(
    random: &mut Rng,
    model: &Model,
    memory: &Memory,
    path: Path,
    text: String,
    moves: bool,
) -> Change {
    let versions = memory.versions.get(path);
    let (base, seen) = recall(random, versions).unwrap_or((1, "none".into()));
    // The version before the present one is surely the same page's, if the present text extends it.
    let earlier = versions.and_then(|versions| match &versions[..] {
        [.., (to, old), (base, new)] if new.starts_with(old) && model.pages.contains_key(path) => {
            Some((*to, old.clone(), *base))
        }
        _ => None,
    });
    let edit = match (random.u8(..12), earlier) {
        (0, _) => Edit::Create(text),
        (1..4, _) => Edit::Replace(if random.u8(..8) == 0 { seen } else { text }, base),
        (4, _) => Edit::Swap(random.choice(seen.lines().collect::<Vec<_>>()).unwrap().into(), text),
        (5, _) => Edit::Delete(base),
        (6, _) if moves => Edit::Move(
            random.choice(PAGES.iter().filter(|to| **to != path).collect::<Vec<_>>()).unwrap(),
            base,
        ),
        (7 | 8, Some((to, old, base))) if moves => Edit::Revert(to, old, base),
        _ => Edit::Append(text),
    };
    let presents =
        if model.leases.contains_key(path) { random.u8(..4) > 0 } else { random.u8(..8) == 0 };
    Change { path, edit, fence: recall(random, memory.fences.get(path)).filter(|_| presents) }
}

/// A revert is only made up for a batch's first call, where its page is surely still the same.
pub fn invent(random: &mut Rng, model: &Model, memory: &Memory, id: u64, is_first: bool) -> Call {
    let pick = |random: &mut Rng, paths: &[Path]| *random.choice(paths).unwrap();
    let (path, job, folder) = (pick(random, &PAGES), pick(random, &JOBS), pick(random, &FOLDERS));
    let someone = random.choice(model.agents.keys()).cloned().unwrap_or("nobody".into());
    let fence = |random: &mut Rng, path| recall(random, memory.fences.get(path)).unwrap_or(1);
    let (text, ttl) = (format!("<{id}é>"), random.u64(1..30));
    let (op, actor_at) = match random.u8(..100) {
        _ if model.agents.len() < 3 && is_first => (Op::AddAgent(format!("agent-{id}")), None),
        0..35 => {
            (Op::Commit(vec![change(random, model, memory, path, text, is_first)]), Some(path))
        }
        35..40 => (
            Op::Commit(
                ["a/1", "b/1"]
                    .map(|path| change(random, model, memory, path, text.clone(), false))
                    .into(),
            ),
            Some("a/1"),
        ),
        40..54 => (
            Op::Acquire {
                path,
                ttl,
                max_hold: random.bool().then(|| random.u64(1..60)),
                waits: random.u8(..3) == 0,
            },
            Some(path),
        ),
        54..64 => (Op::Renew(path, fence(random, path)), Some(path)),
        64..69 => (Op::Release(path, fence(random, path)), Some(path)),
        69..75 => (Op::Claim(job, ttl), Some(path)),
        75..78 => (Op::Done(job, fence(random, job)), Some(job)),
        78..82 => (Op::Offer(job), None),
        82..83 => (Op::Withdraw(job), None),
        83..85 => (Op::Break(path), None),
        85..90 => {
            (Op::Assign(if random.u8(..3) == 0 { folder } else { path }, someone.clone()), None)
        }
        90..92 => (Op::Unassign(if random.bool() { folder } else { path }), None),
        92..94 => (Op::Grant(someone.clone(), folder, random.bool()), None),
        94..96 => (Op::AddToken(someone.clone(), format!("token-{id}")), None),
        96..97 => (Op::Revoke(someone.clone()), None),
        97..98 => (Op::Retire(someone.clone()), None),
        _ => (Op::RequireLeases(folder, random.u8(..3) == 0), None),
    };
    // Mostly whoever has the right to it, and otherwise anyone.
    let agent = match actor_at {
        _ if random.u8(..8) == 0 && !matches!(op, Op::AddAgent(_)) => someone,
        Some(path) => model.owner(path).cloned().unwrap_or(someone),
        None => "admin".into(),
    };
    let token = model
        .tokens
        .iter()
        .find(|(_, holder)| **holder == agent)
        .map_or(agent.clone(), |(token, _)| token.clone());
    Call { id, agent, token, op, age: 0 }
}

pub fn real_path(path: &str) -> memhold_model::Path {
    memhold_model::Path::parse(path).unwrap()
}

fn real_change(Change { path, edit, fence }: &Change) -> change::Change {
    let (kind, base) = match edit.clone() {
        Edit::Create(text) => (Kind::Create(text.into()), None),
        Edit::Replace(text, base) => (Kind::Replace(text.into()), Some(base)),
        Edit::Swap(old, new) => (Kind::Edit { old, new }, None),
        Edit::Append(text) => (Kind::Append { text, section: None, source: None }, None),
        Edit::Delete(base) => (Kind::Delete, Some(base)),
        Edit::Move(to, base) => (Kind::Move { to: real_path(to), to_fence: None }, Some(base)),
        Edit::Revert(to, _, base) => (Kind::Revert { to: Revision(to) }, Some(base)),
    };
    change::Change {
        path: real_path(path),
        kind,
        base: base.map(|base| Base::Revision(Revision(base))),
        fence: fence.map(Fence),
        done: false,
    }
}

pub fn command(op: &Op) -> Command {
    let name = |name: &String| AgentName::parse(name).unwrap();
    let terms = |ttl, hold: Option<u64>| {
        Terms::new(Some(Duration::from_secs(ttl)), hold.map(Duration::from_secs)).unwrap()
    };
    let token = |token: &String| NewToken::new(Sha256::of(token), None).unwrap();
    match *op {
        Op::Commit(ref changes) => Command::Commit(
            Commit::new(changes.iter().map(real_change).collect(), "why".into()).unwrap(),
        ),
        Op::Acquire { path, ttl, max_hold, .. } => Command::Lease(lease::Command::Acquire {
            path: real_path(path),
            terms: terms(ttl, max_hold),
        }),
        Op::Renew(path, fence) => {
            Command::Lease(lease::Command::Renew { path: real_path(path), fence: Fence(fence) })
        }
        Op::Release(path, fence) => Command::Lease(lease::Command::Release {
            path: real_path(path),
            fence: Fence(fence),
            message: None,
        }),
        Op::Break(path) => Command::Lease(lease::Command::Break {
            path: real_path(path),
            fence: None,
            message: None,
        }),
        Op::Assign(path, ref to) => {
            let assign = owner::Assign {
                path: real_path(path),
                agent: name(to),
                expected: Expected::Anyone,
                beneath: Beneath::Keep,
            };
            Command::Owner(owner::Command::Assign(vec![assign]))
        }
        Op::Unassign(path) => Command::Owner(owner::Command::Unassign {
            path: real_path(path),
            expected: Expected::Anyone,
        }),
        Op::Offer(path) => Command::Pool(pool::Command::Offer {
            paths: vec![real_path(path)],
            attempts: 2,
            only_new: false,
        }),
        Op::Claim(path, ttl) => Command::Pool(pool::Command::Claim {
            folder: real_path(&path[..2]),
            terms: terms(ttl, None),
            until_finished: false,
        }),
        Op::Done(path, fence) => {
            Command::Pool(pool::Command::Done { path: real_path(path), fence: Fence(fence) })
        }
        Op::Withdraw(path) => {
            Command::Pool(pool::Command::Withdraw { paths: vec![real_path(path)] })
        }
        Op::AddAgent(ref agent) => {
            let grants = [(real_path("/"), Level::Write)].into();
            Command::Agent(agent::Command::Add {
                name: name(agent),
                token: token(agent),
                grants,
                scratchpad: false,
                ttl: None,
            })
        }
        Op::Grant(ref agent, folder, writes) => {
            let grants =
                [(real_path(folder), Some(if writes { Level::Write } else { Level::Read }))].into();
            Command::Grant(grant::Command { name: name(agent), grants, beneath: Beneath::Keep })
        }
        Op::AddToken(ref agent, ref new) => Command::Agent(agent::Command::AddToken {
            name: name(agent),
            token: token(new),
            revoke_others: false,
        }),
        Op::Revoke(ref agent) => {
            Command::Agent(agent::Command::RevokeTokens { name: name(agent), token: None })
        }
        Op::Retire(ref agent) => {
            Command::Agent(agent::Command::Retire { name: name(agent), heir: AgentName::admin() })
        }
        Op::RequireLeases(folder, required) => {
            let settings =
                folder::Settings { require_leases: Some(required), ..Default::default() };
            Command::Folder(folder::Command { folder: real_path(folder), settings, reset: false })
        }
    }
}
