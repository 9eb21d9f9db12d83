//! Making up calls: mostly by whoever has the right and on what is current, and otherwise not.

use std::collections::BTreeMap;

use fastrand::Rng;
use memhold_model::{Level, ProposalState, WorkState};

use crate::model::Model;
use crate::op::*;

/// What callers have been told, and may present long after it has gone stale.
#[derive(Default)]
pub struct Memory {
    pub fences: BTreeMap<Path, Vec<u64>>,
    /// The revision that each acknowledged call was given.
    pub revisions: BTreeMap<u64, u64>,
}

/// Makes up the call with this id.
pub struct Inventor<'a> {
    pub random: &'a mut Rng,
    pub model: &'a Model,
    pub memory: &'a Memory,
    pub sent: &'a [(Call, u64)],
    pub id: u64,
}

impl Inventor<'_> {
    fn one_in(&mut self, times: u8) -> bool {
        self.random.u8(..times) == 0
    }

    fn pick<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        self.random.choice(items.into_iter().collect::<Vec<_>>())
    }

    /// Mostly the latest, and otherwise any.
    fn recall<T>(&mut self, seen: impl IntoIterator<Item = T>) -> Option<T> {
        if self.one_in(4) { self.pick(seen) } else { seen.into_iter().last() }
    }

    /// The id is there twice, so that no two pieces of other words can make this one.
    fn word(&self, kind: &str) -> String {
        format!("<{id}{kind}{id}>", id = self.id)
    }

    fn agents(&self) -> Vec<Name> {
        let names = self.model.agents.keys().filter(|name| self.model.active(name).is_ok());
        names.filter(|name| *name != "admin").cloned().collect()
    }

    fn agent_that(&mut self, suits: impl Fn(&Model, &str) -> bool) -> Name {
        let model = self.model;
        let agents = self.agents().into_iter().chain(["admin".into()]);
        self.pick(agents.filter(|name| suits(model, name))).unwrap_or("admin".into())
    }

    fn someone(&mut self) -> Name {
        self.agent_that(|_, name| name != "admin")
    }

    fn manager(&mut self, path: Path) -> Name {
        self.agent_that(|model, name| model.manages(name, path))
    }

    fn owner(&mut self, path: Path) -> Name {
        self.model.owner(path).cloned().unwrap_or_else(|| self.someone())
    }

    fn fence(&mut self, path: Path) -> Option<u64> {
        self.recall(self.memory.fences.get(path)?).copied()
    }

    /// Mostly one of those that suit.
    fn page_that(&mut self, suits: impl Fn(&Model, Path) -> bool) -> Path {
        let (model, takes_any) = (self.model, self.one_in(5));
        let page = self.pick(PAGES.into_iter().filter(|path| takes_any || suits(model, path)));
        page.unwrap_or_else(|| self.pick(PAGES).unwrap())
    }

    fn change(&mut self, path: Path, may_move: bool) -> Change {
        let (model, text) = (self.model, self.word("é"));
        let versions = || model.history.iter().filter(|version| version.path == path);
        let seen = self.recall(versions());
        let (base, old) = seen.map_or((1, "none"), |it| (it.revision.unwrap(), &it.text));
        let is_deleted = seen.is_some_and(|it| it.is_deletion);
        let edit = match self.random.u8(..16) {
            _ if seen.is_none() && !self.one_in(4) => Edit::Append(text, None),
            0 => Edit::Create(text),
            kind if kind < 3 || (is_deleted && kind < 9) => {
                let any = self.pick(
                    model.history.iter().filter(|it| it.page == seen.map_or(0, |it| it.page)),
                );
                Edit::Revert(any.and_then(|it| it.revision).unwrap_or(1), base)
            }
            3..6 => Edit::Replace(if self.one_in(6) { old.into() } else { text }, base),
            6 | 7 => {
                let line = self.pick(old.lines().filter(|line| !line.is_empty()));
                Edit::Swap(line.unwrap_or("none").into(), text)
            }
            8 => Edit::Delete(base),
            9 | 12 if may_move => {
                let to = self.page_that(|model, to| {
                    let is_open = model.owner(to).is_none_or(|it| Some(it) == model.owner(path));
                    is_open && !model.pages.contains_key(to)
                });
                if to == path { Edit::Create(text) } else { Edit::Move(to, base) }
            }
            10 | 11 => Edit::Append(text, self.pick(["A", "B"])),
            _ => Edit::Append(text, None),
        };
        let presents =
            if model.leases.contains_key(path) { !self.one_in(4) } else { self.one_in(8) };
        Change { path, edit, fence: self.fence(path).filter(|_| presents) }
    }

    /// A commit, and the path that it is mainly about.
    fn commit(&mut self) -> (Commit, Path) {
        let (mut path, mut commit) = (self.pick(PAGES).unwrap(), Commit::default());
        match self.random.u8(..16) {
            0 | 1 => {
                path = "a/1";
                commit.changes = vec![self.change(path, false), self.change("b/1", false)];
            }
            2 => {
                path = self.page_that(|model, path| model.pages.contains_key(path));
                let demotes = self.model.lines.contains_key(path) && self.one_in(2);
                let line = (!demotes).then(|| self.word("line"));
                let versions = self.model.history.iter().filter(|version| version.path == path);
                let base = self.recall(versions).and_then(|it| it.revision);
                let base = base.filter(|_| self.one_in(2));
                if base.is_none() && self.one_in(3) {
                    let edit = Edit::Append(self.word("é"), None);
                    commit.changes.push(Change { path, edit, fence: None });
                }
                commit.promotion = Some(Promotion { path, line, base });
            }
            _ => commit.changes.push(self.change(path, true)),
        }
        (commit, path)
    }

    fn write(&mut self) -> (Op, Name) {
        let ((commit, path), or_propose) = (self.commit(), self.one_in(4));
        let agent = if commit.promotion.is_some() { self.manager(path) } else { self.owner(path) };
        (Op::Commit { commit, or_propose }, agent)
    }

    fn lease(&mut self) -> (Op, Name) {
        let path = self.page_that(|model, path| model.leases.contains_key(path));
        let fence = self.fence(path).unwrap_or(1);
        let is_pointless = self.model.leases.is_empty() && self.one_in(2);
        match self.random.u8(..if is_pointless { 6 } else { 13 }) {
            0..6 => {
                let (path, ttl) = (self.pick(PAGES).unwrap(), self.random.u64(1..30));
                let max_hold = self.one_in(2).then(|| self.random.u64(1..60));
                (Op::Acquire { path, ttl, max_hold, waits: self.one_in(3) }, self.owner(path))
            }
            6..10 => (Op::Renew(path, fence), self.owner(path)),
            10 | 11 => (Op::Release(path, fence), self.owner(path)),
            _ => (Op::Break(path), self.manager(path)),
        }
    }

    fn pool(&mut self) -> (Op, Name) {
        let job = self.pick(JOBS).unwrap();
        match (self.random.u8(..8), self.model.work.get(job).map(|work| work.state)) {
            (0, _) => (Op::Withdraw(job), self.manager(job)),
            (1, _) | (4.., Some(WorkState::Waiting)) => {
                (Op::Claim(job, self.random.u64(1..30)), self.someone())
            }
            (2, _) | (4.., Some(WorkState::Held)) => {
                (Op::Done(job, self.fence(job).unwrap_or(1)), self.owner(job))
            }
            _ => (Op::Offer(job), self.manager(job)),
        }
    }

    fn arrange(&mut self) -> (Op, Name) {
        let folder = self.pick(FOLDERS).unwrap();
        let path = if self.one_in(3) { folder } else { self.pick(PAGES).unwrap() };
        let beneath = self.pick([Beneath::Keep, Beneath::Take, Beneath::Refuse]).unwrap();
        let op = match self.random.u8(..12) {
            0..5 => {
                let owner = self.model.owner(path).cloned().filter(|_| !self.one_in(4));
                let expected = self.one_in(3).then_some(owner);
                Op::Assign { path, to: self.someone(), expected, beneath }
            }
            5 | 6 => Op::Unassign(path),
            7..10 => {
                let level = self.pick(Level::ALL.iter().copied().map(Some).chain([None])).unwrap();
                Op::Grant { name: self.someone(), folder, level, beneath }
            }
            _ => {
                let require_leases = self.one_in(2).then(|| self.one_in(2));
                let max_bytes = self.one_in(3).then(|| self.random.u32(10..60));
                Op::SetRules {
                    folder,
                    rules: Rules { require_leases, max_bytes },
                    reset: self.one_in(2),
                }
            }
        };
        let is_at_path = matches!(op, Op::Assign { .. } | Op::Unassign(_));
        (op, self.manager(if is_at_path { path } else { folder }))
    }

    fn add_agent(&mut self) -> (Op, Name) {
        let folder = self.pick(FOLDERS).unwrap();
        let mut grants = BTreeMap::from_iter((!self.one_in(6)).then_some(("/", Level::Write)));
        grants.extend(self.one_in(3).then_some((folder, Level::Manage)));
        let ttl = self.one_in(6).then(|| self.random.u64(10..200));
        (Op::AddAgent { name: format!("agent-{}", self.id), grants, ttl }, self.manager(folder))
    }

    fn staff(&mut self) -> (Op, Name) {
        let (model, name, ttl) = (self.model, self.someone(), self.random.u64(10..200));
        let tokens = model.tokens.iter().filter(|(_, token)| token.agent == name);
        let token = self.recall(tokens).map_or("none".into(), |(token, _)| token.clone());
        let adder = model.agents[&name].added_by.clone().unwrap_or_default();
        let invited = model.agents.iter().find(|(_, agent)| agent.invitation.is_some());
        let op = match self.random.u8(..15) {
            10 | 11 if invited.is_some() => {
                return (Op::Join(format!("token-{}", self.id)), invited.unwrap().0.clone());
            }
            10..13 => {
                let code = format!("code-{}", self.id);
                if model.agents[&name].is_member {
                    let by = if self.one_in(2) { name.clone() } else { "admin".into() };
                    return (Op::Invite { name, code }, by);
                }
                return (
                    Op::Invite { name: format!("agent-{}", self.id), code },
                    self.manager("a/"),
                );
            }
            13 => {
                return (Op::Adopt { name, parent: self.agent_that(|_, _| true) }, "admin".into());
            }
            kind if kind == 0 || name == "admin" => return self.add_agent(),
            1..5 => {
                let (token, ttl) = (format!("token-{}", self.id), self.one_in(2).then_some(ttl));
                Op::AddToken { name, token, ttl, rotates: self.one_in(3) }
            }
            5..8 => Op::RenewToken(name, token, ttl),
            8 => Op::Revoke(name, self.one_in(2).then_some(token)),
            _ => Op::Retire { name, heir: self.agent_that(|_, _| true), locks_out: self.one_in(4) },
        };
        (op, if model.active(&adder).is_ok() { adder } else { "admin".into() })
    }

    /// Mostly an open one, and one who may review it.
    fn proposal(&mut self) -> Option<(u64, Name)> {
        let (model, takes_any) = (self.model, self.one_in(8));
        let mut open =
            model.proposals.iter().filter(|it| takes_any || it.state == ProposalState::Open);
        let proposal = if self.one_in(2) { self.pick(open) } else { open.next_back() }?;
        Some((proposal.id?, self.agent_that(|model, name| model.reviews(name, proposal))))
    }

    fn propose(&mut self) -> (Op, Name) {
        if let Some((id, reviewer)) = self.proposal().filter(|_| self.one_in(5)) {
            return (Op::Reject(id), if self.one_in(3) { self.someone() } else { reviewer });
        }
        let is_proposal = |call: &&Call| matches!(call.op, Op::Propose { .. });
        let earlier = self.sent.iter().map(|(call, _)| call).filter(is_proposal);
        if let Some(call) = self.recall(earlier).filter(|_| self.one_in(6)) {
            return (call.op.clone(), call.agent.clone());
        }
        let ((commit, path), accepts) = (self.commit(), self.one_in(6));
        let (mut agent, mut quote) = (self.someone(), None);
        if let Some(source) = self.pick(&self.model.sources).filter(|_| self.one_in(3)) {
            let turn = self.pick(&source.turns).filter(|_| !self.one_in(6));
            quote = source.id.map(|id| (id, turn.cloned().unwrap_or(self.word("turn"))));
            agent = source.uploader.clone();
        }
        let op = Op::Propose { commit, quote, only_new: self.one_in(2), accepts };
        (op, if accepts { self.manager(path) } else { agent })
    }

    fn source(&mut self) -> (Op, Name) {
        let (model, agent, name) = (self.model, self.someone(), self.pick(["x", "y"]).unwrap());
        if let Some(source) = self.pick(&model.sources).filter(|_| self.one_in(4)) {
            let (id, reader) = (source.id.unwrap(), self.one_in(2).then_some(agent));
            return (Op::Share { id, reader, is_public: self.one_in(3) }, source.uploader.clone());
        }
        let own = model.sources.iter().find(|it| it.uploader == agent && it.name == name);
        let after = own.filter(|_| !self.one_in(6)).map_or(Vec::new(), |it| it.turns.clone());
        (Op::Upload { name, after, turn: self.word("turn") }, agent)
    }

    fn by(&mut self, (op, agent): (Op, Name)) -> Call {
        let (model, agent) = (self.model, if self.one_in(8) { self.someone() } else { agent });
        let tokens = model.tokens.iter().filter(|(_, token)| token.agent == agent);
        let token = self.recall(tokens).map_or(agent.clone(), |(token, _)| token.clone());
        let invitation =
            model.agents[&agent].invitation.as_ref().filter(|_| matches!(op, Op::Join(_)));
        let token = invitation.map_or(token, |(code, _)| code.clone());
        Call { id: self.id, agent, token, op, age: 0, flaw: None }
    }

    /// One that can go anywhere in a batch.
    pub fn call(&mut self) -> Call {
        let made = match self.random.u8(..100) {
            _ if self.agents().len() < 3 && self.one_in(2) => self.add_agent(),
            0..40 => self.write(),
            40..62 => self.lease(),
            62..70 => self.pool(),
            70..80 => self.arrange(),
            80..85 => self.staff(),
            85..96 => self.propose(),
            _ => self.source(),
        };
        self.by(made)
    }

    pub fn purge(&mut self) -> Call {
        let model = self.model;
        let target = match self.random.u8(..5) {
            0 => self.pick(&model.sources).and_then(|it| it.id).map(Purge::Source),
            1 => self.pick(&model.proposals).and_then(|it| it.id).map(Purge::Proposal),
            _ => None,
        };
        let page = self.page_that(|model, path| model.history.iter().any(|it| it.path == path));
        self.by((Op::Purge(target.unwrap_or(Purge::Page(page))), "admin".into()))
    }

    /// An accept or an undo.
    pub fn act(&mut self) -> Call {
        let (model, memory) = (self.model, self.memory);
        if let Some((id, reviewer)) = self.proposal().filter(|_| self.one_in(2)) {
            let fences =
                PAGES.into_iter().filter_map(|path| Some((path, self.fence(path)?))).collect();
            let fences = if self.one_in(2) { fences } else { Vec::new() };
            return self.by((Op::Accept { id, fences }, reviewer));
        }
        let versions = model.history.iter().filter(|it| it.path != MARKER);
        let recent = self.pick(versions.rev().take(8));
        let commit = match self.recall(&model.line_changes).filter(|_| self.one_in(4)) {
            Some(line) => memory.revisions.get(&line.call).map(|revision| (line.call, *revision)),
            None => recent.and_then(|it| Some((it.call, it.revision?))),
        };
        let undo = match commit.filter(|_| !self.one_in(5)) {
            Some((call, revision)) => Undo::Commit { call, revision },
            // Not admin, whose marker must stay.
            None => Undo::Agent(self.pick(self.agents()).unwrap_or("nobody".into())),
        };
        let manager = self.manager(recent.map_or("/", |it| it.path));
        self.by((Op::Undo(undo), manager))
    }
}
