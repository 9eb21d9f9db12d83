//! What memhold should do, written from the manual and sharing no logic with the core.
//!
//! It does not count revisions. One that it cannot know yet is `None`, and is learned from the real
//! store after the batch.

mod access;
mod act;
mod agent;
mod erasure;
mod lease;
mod owner;
mod page;
mod pool;
mod proposal;
mod source;
mod team;
mod undo;

use std::collections::{BTreeMap, BTreeSet};

use memhold_model::Reason::{self, *};

pub use self::act::Effects;
use self::agent::{Agent, Token};
use self::lease::Lease;
pub use self::page::Step;
use self::page::{LineChange, Version};
use self::pool::Work;
use self::proposal::Proposal;
use self::source::Source;
use crate::op::{Call, Name, Op, Path, Rules};

pub const WINDOW: u64 = 600;

pub type Outcome<T = ()> = Result<T, Reason>;

/// Times are seconds.
#[derive(Clone, Debug, Default)]
pub struct Model {
    pub now: u64,
    pub wall: u64,
    pub history: Vec<Version>,
    /// Where each page's present version is in the history.
    pub pages: BTreeMap<Path, usize>,
    pub lines: BTreeMap<Path, String>,
    pub line_changes: Vec<LineChange>,
    pub assigned: BTreeMap<Path, Name>,
    pub leases: BTreeMap<Path, Lease>,
    pub work: BTreeMap<Path, Work>,
    pub agents: BTreeMap<Name, Agent>,
    pub tokens: BTreeMap<String, Token>,
    pub rules: BTreeMap<Path, Rules>,
    pub proposals: Vec<Proposal>,
    pub sources: Vec<Source>,
    /// The wall clock at each batch and start. An index into it is a tick.
    ticks: Vec<u64>,
    pub sweeps: erasure::Sweeps,
    /// The calls whose messages are purged.
    unsaid: BTreeSet<u64>,
    /// How many purges and rounds of retention there have been.
    pub erasures: u64,
    /// The id of the call being decided.
    deciding: u64,
    pub decided: BTreeMap<u64, Outcome>,
    pub waiting: Vec<Call>,
    /// What each call of this batch should be told.
    pub answers: BTreeMap<u64, Outcome>,
    /// What happened in this batch that no answer shows.
    pub notes: Vec<&'static str>,
}

fn folder(path: Path) -> Path {
    path.find('/').map_or(path, |end| &path[..=end])
}

fn check(holds: bool, otherwise: Reason) -> Outcome {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// The promise that is broken if a call is told anything else.
pub fn promise(expected: Outcome) -> &'static str {
    match expected {
        Err(NotOwner | Forbidden) => "one_writer",
        Err(LeaseHeld | LeaseLost) => "fenced",
        Err(Conflict) => "no_lost_update",
        Err(Erased) => "erased",
        _ => "linearizable",
    }
}

/// Every text is made of words like `<this>`, which name the call that first brought them.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| line.starts_with('<'))
}

impl Model {
    pub fn new(wall: u64) -> Self {
        let mut model = Self { wall, ..Self::default() };
        model.add_admin();
        model
    }

    /// What the daemon owes comes before a batch's calls.
    pub fn begin_batch(&mut self) {
        self.ticks.push(self.wall);
        self.log_sweep();
        self.expire_leases();
        self.expire_agents();
        self.wake();
    }

    pub fn start(&mut self) {
        self.ticks.push(self.wall);
        self.waiting.clear();
        self.sweeps.planned = None;
        self.give_grace();
    }

    pub fn call(&mut self, call: &Call) {
        match self.decided.get(&call.id).filter(|_| self.lets_in(call)) {
            Some(first) => drop(self.answers.insert(call.id, *first)),
            None => self.attempt(call),
        }
        self.wake();
    }

    /// Runs it whole or not at all.
    fn try_to(&mut self, run: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
        // No rule reads it, and it is slow to copy.
        let decided = std::mem::take(&mut self.decided);
        let mut next = self.clone();
        let outcome = run(&mut next).map(|()| *self = next);
        self.decided = decided;
        outcome
    }

    fn attempt(&mut self, call: &Call) {
        self.deciding = call.id;
        let outcome = check(self.lets_in(call), Unauthenticated)
            .and(call.flaw.map_or(Ok(()), Err))
            .and_then(|()| self.try_to(|next| next.run(&call.agent, &call.op)));
        let is_logged = match (outcome, &call.op) {
            (Err(LeaseHeld), Op::Acquire { waits: true, .. }) => {
                return self.waiting.push(call.clone());
            }
            (Err(why), Op::Commit { commit, or_propose: true }) => {
                self.keep_refused(&call.agent, commit, why)
            }
            _ => outcome.is_ok(),
        };
        self.remember(call, outcome, is_logged);
        self.answers.insert(call.id, outcome);
    }

    /// A call that changed nothing is remembered only if it was a retry.
    fn remember(&mut self, call: &Call, outcome: Outcome, is_logged: bool) {
        if outcome != Err(Unauthenticated) {
            self.agents.get_mut(&call.agent).unwrap().has_acted = true;
        }
        if is_logged || (call.age > 0 && outcome != Err(Unauthenticated)) {
            self.decided.insert(call.id, outcome);
        }
    }

    fn wake(&mut self) {
        let is_free = |model: &Self, call: &Call| match call.op {
            Op::Acquire { path, .. } => !model.leases.contains_key(path),
            _ => false,
        };
        while let Some(at) = self.waiting.iter().position(|call| is_free(self, call)) {
            let call = self.waiting.remove(at);
            self.attempt(&call);
        }
    }

    fn run(&mut self, me: &str, op: &Op) -> Outcome {
        match *op {
            Op::Commit { ref commit, .. } => self.commit(me, commit, None),
            Op::SetRules { folder, rules, reset } => self.set_rules(me, folder, rules, reset),
            Op::Acquire { path, ttl, max_hold, .. } => self.acquire(me, path, ttl, max_hold),
            Op::Renew(path, fence) => self.log_renewal(me, path, fence),
            Op::Release(path, fence) => self.release(me, path, fence),
            Op::Break(path) => self.break_lease(me, path),
            Op::Assign { path, ref to, ref expected, beneath } => {
                self.assign(me, path, to, expected, beneath)
            }
            Op::Unassign(path) => self.unassign(me, path),
            Op::Offer(path) => self.offer(me, path),
            Op::Claim(path, ttl) => self.claim(me, path, ttl),
            Op::Done(path, fence) => self.mark_done(me, path, fence),
            Op::Withdraw(path) => self.withdraw(me, path),
            Op::AddAgent { ref name, ref grants, ttl } => self.add_agent(me, name, grants, ttl),
            Op::Grant { ref name, folder, level, beneath } => {
                self.grant(me, name, folder, level, beneath)
            }
            Op::AddToken { ref name, ref token, ttl, rotates } => {
                self.add_token(me, name, token, ttl, rotates)
            }
            Op::RenewToken(ref name, ref token, ttl) => self.renew_token(me, name, token, ttl),
            Op::Revoke(ref name, ref token) => self.revoke(me, name, token.as_deref()),
            Op::Retire { ref name, ref heir, locks_out } => self.retire(me, name, heir, locks_out),
            Op::Adopt { ref name, ref parent } => self.adopt(me, name, parent),
            Op::Invite { ref name, ref code } => self.invite(me, name, code),
            Op::Join(ref token) => self.join(me, token),
            Op::Propose { ref commit, ref quote, only_new, accepts } => {
                quote.iter().try_for_each(|(source, _)| self.check_not_erased(*source))?;
                self.propose(me, commit, only_new, accepts)
            }
            Op::Reject(id) => self.reject(me, id),
            Op::Upload { name, ref after, ref turn } => self.upload(me, name, after, turn),
            Op::Share { id, ref reader, is_public } => self.share(me, id, reader, is_public),
            Op::Purge(target) => self.purge(me, target),
            Op::Accept { .. } | Op::Undo(_) => unreachable!("an act is judged, in `act.rs`"),
        }?;
        self.end_displaced_leases();
        Ok(())
    }
}
