//! What memhold should do, written from the manual and sharing no logic with the core.
//!
//! It does not count revisions. One that it cannot know yet is `None`, and is learned from the real
//! store after the batch.

use std::collections::{BTreeMap, BTreeSet};

use memhold_model::Reason::{self, *};

pub type Name = String;
pub type Path = &'static str;
pub const WINDOW: u64 = 600;

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Create(String),
    Replace(String, u64),
    Swap(String, String),
    Append(String),
    Delete(u64),
    Move(Path, u64),
    /// To the text that the page had at a revision, from a base.
    Revert(u64, String, u64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: Path,
    pub edit: Edit,
    pub fence: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Commit(Vec<Change>),
    Acquire {
        path: Path,
        ttl: u64,
        max_hold: Option<u64>,
        waits: bool,
    },
    Renew(Path, u64),
    Release(Path, u64),
    Break(Path),
    /// A page, or a folder whose other assignments are kept.
    Assign(Path, Name),
    Unassign(Path),
    Offer(Path),
    Claim(Path, u64),
    Done(Path, u64),
    Withdraw(Path),
    AddAgent(Name),
    /// Whether the agent may write in a folder, or only read.
    Grant(Name, Path, bool),
    AddToken(Name, String),
    Revoke(Name),
    Retire(Name),
    RequireLeases(Path, bool),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub id: u64,
    pub agent: Name,
    pub token: String,
    pub op: Op,
    pub age: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    pub agent: Name,
    pub fence: Option<u64>,
    ttl: u64,
    max_hold: Option<u64>,
    granted_wall: u64,
    lapses: u64,
    hold_ends: u64,
    pub on_grace: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Waiting,
    Held,
    Done,
    Failed,
}

/// Times are seconds.
#[derive(Clone, Debug, Default)]
pub struct Model {
    pub now: u64,
    pub wall: u64,
    pub pages: BTreeMap<Path, (String, Option<u64>)>,
    pub assigned: BTreeMap<Path, Name>,
    pub leases: BTreeMap<Path, Lease>,
    /// The stage, the attempts made, and the attempts allowed.
    pub work: BTreeMap<Path, (Stage, u32, u32)>,
    /// The folders in which each agent may only read.
    pub agents: BTreeMap<Name, BTreeSet<Path>>,
    pub tokens: BTreeMap<String, Name>,
    pub strict: BTreeSet<Path>,
    pub decided: BTreeMap<u64, Result<(), Reason>>,
    pub waiting: Vec<Call>,
    /// What each call of this batch should be told.
    pub answers: BTreeMap<u64, Result<(), Reason>>,
    pub expired: u64,
}

fn folder(path: Path) -> Path {
    &path[..2]
}

fn check(holds: bool, otherwise: Reason) -> Result<(), Reason> {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl Model {
    pub fn owner(&self, path: Path) -> Option<&Name> {
        let is_offered = matches!(self.work.get(path), Some((Stage::Waiting | Stage::Failed, ..)));
        self.assigned.get(path).or(self.assigned.get(folder(path))).filter(|_| !is_offered)
    }

    fn in_pool(&self, path: Path) -> bool {
        self.work.get(path).is_some_and(|(stage, ..)| *stage != Stage::Done)
    }

    /// Leases that have run out end before a batch's calls are looked at.
    pub fn begin_batch(&mut self) {
        for (path, lease) in self.leases.clone() {
            if lease.lapses.min(lease.hold_ends) <= self.now {
                self.end_lease(path, false);
                self.expired += 1;
            }
        }
        self.wake();
    }

    pub fn start(&mut self) {
        self.waiting.clear();
        for (path, lease) in self.leases.clone() {
            let held = self.wall.saturating_sub(lease.granted_wall);
            let hold_ends =
                lease.max_hold.map_or(u64::MAX, |hold| self.now + hold.saturating_sub(held));
            self.leases.insert(
                path,
                Lease { lapses: self.now + lease.ttl, hold_ends, on_grace: true, ..lease },
            );
            if lease.on_grace {
                self.end_lease(path, false);
            }
        }
    }

    pub fn restore(&mut self) {
        self.leases.clone().into_keys().for_each(|path| self.end_lease(path, false));
    }

    /// The part of a renewal that happens on arrival. Returns whether that is all of it.
    pub fn renew(&mut self, agent: &str, path: Path, fence: u64) -> bool {
        let is_live = |lease: &&mut Lease| self.now < lease.lapses.min(lease.hold_ends);
        let lease = self
            .leases
            .get_mut(path)
            .filter(is_live)
            .filter(|lease| lease.agent == agent && lease.fence == Some(fence));
        lease.is_some_and(|lease| {
            lease.lapses = self.now + lease.ttl;
            !lease.on_grace
        })
    }

    pub fn call(&mut self, call: &Call) {
        let first = self.decided.get(&call.id).filter(|_| self.tokens.contains_key(&call.token));
        match first {
            Some(first) => drop(self.answers.insert(call.id, *first)),
            None => self.attempt(call),
        }
        self.wake();
    }

    fn attempt(&mut self, call: &Call) {
        let mut next = self.clone();
        let outcome = check(self.tokens.contains_key(&call.token), Unauthenticated)
            .and_then(|()| next.run(&call.agent, &call.op));
        match (outcome, &call.op) {
            (Ok(()), _) => *self = next,
            (Err(LeaseHeld), Op::Acquire { waits: true, .. }) => {
                return self.waiting.push(call.clone());
            }
            _ => {}
        }
        if outcome.is_ok() || (call.age > 0 && outcome != Err(Unauthenticated)) {
            self.decided.insert(call.id, outcome);
        }
        self.answers.insert(call.id, outcome);
    }

    fn wake(&mut self) {
        let is_free = |model: &Self, call: &Call| matches!(call.op, Op::Acquire { path, .. } if !model.leases.contains_key(path));
        while let Some(at) = self.waiting.iter().position(|call| is_free(self, call)) {
            let call = self.waiting.remove(at);
            self.attempt(&call);
        }
    }

    fn end_lease(&mut self, path: Path, is_done: bool) {
        self.leases.remove(path);
        if let Some((stage @ Stage::Held, attempt, allowed)) = self.work.get_mut(path) {
            *stage = [[Stage::Failed, Stage::Waiting][usize::from(attempt < allowed)], Stage::Done]
                [usize::from(is_done)];
            self.assigned.remove(path);
            self.assigned.extend(is_done.then(|| (path, "admin".to_owned())));
        }
    }

    fn end_displaced_leases(&mut self) {
        for (path, lease) in self.leases.clone() {
            if self.owner(path) != Some(&lease.agent) {
                self.end_lease(path, false);
            }
        }
    }

    fn grant_lease(&mut self, agent: &str, path: Path, ttl: u64, max_hold: Option<u64>) {
        let (lapses, hold_ends) =
            (self.now + ttl, max_hold.map_or(u64::MAX, |hold| self.now + hold));
        let lease = Lease {
            agent: agent.into(),
            fence: None,
            ttl,
            max_hold,
            granted_wall: self.wall,
            lapses,
            hold_ends,
            on_grace: false,
        };
        self.leases.insert(path, lease);
    }

    fn holder(&self, path: Path, fence: u64) -> Result<&Name, Reason> {
        self.leases
            .get(path)
            .filter(|lease| lease.fence == Some(fence))
            .map(|lease| &lease.agent)
            .ok_or(LeaseLost)
    }

    fn may_write(&self, agent: &str, path: Path) -> bool {
        self.agents.get(agent).is_none_or(|read_only| !read_only.contains(folder(path)))
    }

    /// Checks that the agent owns the path, or makes it so if it is free to create.
    fn own(&mut self, agent: &str, path: Path, creates: bool) -> Result<(), Reason> {
        if let Some(owner) = self.owner(path) {
            return check(owner == agent, NotOwner);
        }
        check(!self.in_pool(path) && !self.pages.contains_key(path), NotOwner)?;
        check(creates, NotFound)?;
        check(self.may_write(agent, path), Forbidden)?;
        self.assigned.insert(path, agent.into());
        Ok(())
    }

    fn gate(
        &mut self,
        agent: &str,
        path: Path,
        fence: Option<u64>,
        creates: bool,
    ) -> Result<(), Reason> {
        fence.map(|fence| self.holder(path, fence)).transpose()?;
        self.own(agent, path, creates)?;
        check(fence.is_some() || !self.leases.contains_key(path), LeaseHeld)?;
        check(fence.is_some() || !self.strict.contains(folder(path)), LeaseRequired)
    }

    fn change(&mut self, agent: &str, Change { path, edit, fence }: &Change) -> Result<(), Reason> {
        self.gate(
            agent,
            path,
            *fence,
            matches!(edit, Edit::Create(_) | Edit::Append(_) | Edit::Revert(..)),
        )?;
        let page = self.pages.get(path).cloned();
        if let Edit::Replace(_, base)
        | Edit::Delete(base)
        | Edit::Move(_, base)
        | Edit::Revert(_, _, base) = edit
        {
            check(page.as_ref().ok_or(NotFound)?.1 == Some(*base), Conflict)?;
        }
        let old = page.map(|(text, _)| text);
        let new = match (edit, &old) {
            (Edit::Create(_), Some(_)) => return Err(Exists),
            (Edit::Create(text) | Edit::Replace(text, _) | Edit::Revert(_, text, _), _)
            | (Edit::Append(text), None) => text.clone(),
            (Edit::Append(text), Some(old)) => format!("{old}\n{text}"),
            (_, None) => return Err(NotFound),
            (Edit::Swap(from, to), Some(old)) => match old.matches(from).count() {
                1 => old.replace(from, to),
                count => return Err(if count == 0 { NoMatch } else { ManyMatches }),
            },
            (Edit::Delete(_), _) => return self.pages.remove(path).map(drop).ok_or(NotFound),
            (Edit::Move(to, _), Some(old)) => {
                self.gate(agent, to, None, true)?;
                check(self.pages.insert(to, (old.clone(), None)).is_none(), Exists)?;
                self.pages.remove(path);
                self.end_lease(path, false);
                return Ok(());
            }
        };
        if old.as_ref() != Some(&new) {
            self.pages.insert(path, (new, None));
        }
        Ok(())
    }

    fn run(&mut self, agent: &str, op: &Op) -> Result<(), Reason> {
        let exists = |name: &Name| check(self.agents.contains_key(name), NotFound);
        match *op {
            Op::Commit(ref changes) => {
                return changes.iter().try_for_each(|change| self.change(agent, change));
            }
            Op::Acquire { path, ttl, max_hold, .. } => {
                self.own(agent, path, true)?;
                check(!self.leases.contains_key(path), LeaseHeld)?;
                self.grant_lease(agent, path, ttl, max_hold);
            }
            Op::Renew(path, fence) | Op::Release(path, fence) | Op::Done(path, fence) => {
                check(self.holder(path, fence)? == agent, NotOwner)?;
                match op {
                    Op::Renew(..) => self.leases.get_mut(path).unwrap().on_grace = false,
                    Op::Done(..) if !self.in_pool(path) => return Err(Invalid),
                    _ => self.end_lease(path, matches!(op, Op::Done(..))),
                }
            }
            Op::Claim(path, ttl) => {
                check(self.may_write(agent, path), Forbidden)?;
                let Some((stage @ Stage::Waiting, attempt, _)) = self.work.get_mut(path) else {
                    return Err(PoolEmpty);
                };
                (*stage, *attempt) = (Stage::Held, *attempt + 1);
                self.assigned.insert(path, agent.into());
                self.grant_lease(agent, path, ttl, None);
            }
            _ if agent != "admin" => return Err(Forbidden),
            Op::Break(path) => check(self.leases.contains_key(path), NotFound)
                .map(|()| self.end_lease(path, false))?,
            Op::Assign(path, ref to) => {
                check(!self.in_pool(path), Conflict).and(exists(to))?;
                self.assigned.insert(path, to.clone());
            }
            Op::Unassign(path) => check(!self.in_pool(path), Conflict)
                .and(self.assigned.remove(path).map(drop).ok_or(NotFound))?,
            Op::Offer(path) => match self.work.get(path).copied() {
                Some((Stage::Waiting | Stage::Held, ..)) => {}
                before => {
                    let attempt = before
                        .filter(|(stage, ..)| *stage == Stage::Failed)
                        .map_or(0, |(_, attempt, _)| attempt);
                    self.assigned.remove(path);
                    self.work.insert(path, (Stage::Waiting, attempt, attempt + 2));
                }
            },
            Op::Withdraw(path) => {
                if self.work.remove(path).ok_or(NotFound)?.0 == Stage::Held {
                    self.assigned.remove(path);
                    self.leases.remove(path);
                }
            }
            Op::AddAgent(ref name) => {
                self.agents.insert(name.clone(), BTreeSet::new());
                self.tokens.insert(name.clone(), name.clone());
            }
            Op::Grant(ref name, folder, writes) => {
                let read_only = self.agents.get_mut(name).ok_or(NotFound)?;
                if writes {
                    read_only.remove(folder)
                } else {
                    read_only.insert(folder)
                };
            }
            Op::AddToken(ref name, ref token) => {
                exists(name).map(|()| drop(self.tokens.insert(token.clone(), name.clone())))?
            }
            Op::Revoke(ref name) | Op::Retire(ref name) => {
                exists(name)?;
                self.tokens.retain(|_, holder| holder != name);
                if matches!(op, Op::Retire(_)) {
                    self.agents.remove(name);
                    self.assigned
                        .values_mut()
                        .filter(|owner| *owner == name)
                        .for_each(|owner| *owner = "admin".into());
                }
            }
            Op::RequireLeases(folder, true) => drop(self.strict.insert(folder)),
            Op::RequireLeases(folder, false) => drop(self.strict.remove(folder)),
        }
        self.end_displaced_leases();
        Ok(())
    }
}
