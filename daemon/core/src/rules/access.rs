//! Who is calling, and what it may do.
//!
//! A grant gives an agent a level in a folder, and the nearest grant above a path decides. An agent
//! never has more than the agent that added it has now. Owning a path is itself the right to read
//! and write it. In a private folder, grants count only for its owner, the owner's own agents and
//! admin. Both the rules and the engine's reads ask [`Rights`].

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use memhold_model::{AgentName, Level, Path, Reason, Refusal, Session, Sha256, work};

use crate::events::{Actor, Promotion, Timestamp};
use crate::state::{Agent, State};
use crate::tables::{Folded, Result, Span};

/// Makes the refusal for a caller that lacks a right.
pub(super) fn forbidden(message: impl Into<String>) -> Refusal {
    Refusal::new(Reason::Forbidden, message)
}

/// An authenticated caller. It keeps its token's hash, because a stream or a queued request can
/// outlive the token.
#[derive(Clone, Debug)]
pub struct Caller {
    pub actor: Actor,
    token: Sha256,
    /// Its token is an invitation, with which it can only join.
    is_invited: bool,
}

impl Caller {
    /// Finds whom this invitation is for.
    pub fn invited(state: &State, token: Sha256, now: Timestamp) -> Result<Caller> {
        let agent = state.agents.invited_by(token, now)?.clone();
        Ok(Caller { actor: Actor { agent, session: None, via: None }, token, is_invited: true })
    }

    /// Finds whose token this is. Admin may name another agent to `act_as`.
    pub fn authenticate(
        state: &State,
        token: Sha256,
        act_as: Option<AgentName>,
        session: Option<Session>,
        now: Timestamp,
    ) -> Result<Caller> {
        let holder = state.agents.token_holder(token, now)?.clone();
        let actor = match act_as.filter(|name| *name != holder) {
            None => Actor { agent: holder, session, via: None },
            Some(name) if holder.is_admin() => {
                let agent = state.agents.active(&name)?.name.clone();
                Actor { agent, session, via: Some(holder) }
            }
            Some(_) => {
                let message = "only admin can act as another agent";
                return Err(forbidden(message).with_hint("use that agent's own token"));
            }
        };
        Ok(Caller { actor, token, is_invited: false })
    }

    /// Returns this caller acting as another agent. A caller that already does so is refused.
    pub fn acting_as(&self, state: &State, name: &AgentName, now: Timestamp) -> Result<Caller> {
        if !self.actor.agent.is_admin() {
            return Err(forbidden("only admin can act as another agent"));
        }
        Self::authenticate(state, self.token, Some(name.clone()), self.actor.session.clone(), now)
    }
}

/// What one agent may do in one state.
#[derive(Clone, Copy)]
pub struct Rights<'a> {
    pub(super) state: &'a State,
    pub agent: &'a Agent,
}

impl<'a> Rights<'a> {
    /// Returns the caller's rights, or refuses it if its token no longer works.
    pub fn of(state: &'a State, caller: &Caller, now: Timestamp) -> Result<Self> {
        match caller.is_invited {
            true => state.agents.invited_by(caller.token, now)?,
            false => state.agents.token_holder(caller.token, now)?,
        };
        Ok(Self { state, agent: state.agents.active(&caller.actor.agent)? })
    }

    /// Returns another agent's rights in the same state.
    pub fn of_other(&self, agent: &'a Agent) -> Self {
        Self { state: self.state, agent }
    }

    pub fn name(&self) -> &'a AgentName {
        &self.agent.name
    }

    fn adder(&self) -> Option<Self> {
        let agent = self.state.agents.get(self.agent.added_by.as_ref()?)?;
        Some(Self { state: self.state, agent })
    }

    /// Returns this agent, the one that added it, and so on up to admin.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &'a Agent> + use<'a> {
        std::iter::successors(Some(*self), Self::adder).map(|rights| rights.agent)
    }

    /// Returns the level of the nearest grant, cut down to what the adder can do there now. In
    /// another's private folder it is `none`.
    pub fn level(&self, path: &Path) -> Result<Level> {
        if self.shut_out_by(path).is_some() { Ok(Level::None) } else { self.open_level(path) }
    }

    /// Returns the level as if no folder were private. An agent keeps its rights in its own private
    /// folder, although its adder has none there.
    fn open_level(&self, path: &Path) -> Result<Level> {
        let granted = self.agent.nearest_grant(path);
        let Some(adder) = self.adder().filter(|adder| !adder.name().is_admin()) else {
            return Ok(granted);
        };
        let limit = adder.open_level(path)?;
        Ok(granted.min(if limit < Level::Write && adder.owns(path)? {
            Level::Write
        } else {
            limit
        }))
    }

    /// Returns the private folder that hides a path from this agent.
    fn shut_out_by(&self, path: &Path) -> Option<&'a Path> {
        let folder = self.state.folders.private_above(path).filter(|_| !self.name().is_admin())?;
        let owner = self.state.owners.folders_above(folder).next().map(|row| &row.owner);
        // Every agent descends from admin, so none counts as its own.
        let is_inside = owner.is_some_and(|owner| !owner.is_admin() && self.works_for(owner));
        (!is_inside).then_some(folder)
    }

    /// Says whether this is the other agent, or one of that agent's own.
    fn works_for(&self, other: &AgentName) -> bool {
        let mut lineage = self.lineage();
        let last = lineage.find(|agent| agent.name == *other || agent.tie.is_some());
        last.is_some_and(|agent| agent.name == *other)
    }

    /// Returns the grants that would give an agent of admin's the rights that this one has now.
    pub fn in_effect(&self) -> Result<Vec<(Path, Level)>> {
        let mut levels = Vec::<(Path, Level)>::new();
        let mut above = Vec::<(&Path, Level)>::new();
        for folder in BTreeSet::from_iter(self.boundaries()) {
            work::step(1)?;
            let level = self.level(folder)?;
            above.retain(|(outer, _)| outer.covers(folder));
            if above.last().is_none_or(|(_, outer)| *outer != level) {
                levels.push((folder.clone(), level));
                above.push((folder, level));
            }
        }
        Ok(levels)
    }

    /// Returns the level, or `write` where the agent is the owner and has less.
    pub(crate) fn reach(&self, path: &Path) -> Result<Level> {
        let level = self.level(path)?;
        Ok(if level < Level::Write && self.owns(path)? { Level::Write } else { level })
    }

    pub fn owns(&self, path: &Path) -> Result<bool> {
        Ok(self.state.owner(path)?.as_ref() == Some(self.name()))
    }

    pub fn reads(&self, path: &Path) -> Result<bool> {
        Ok(self.level(path)? >= Level::Read || self.owns(path)?)
    }

    /// Says whether the grants of this agent and its adders let it read every path. Once any folder
    /// is private, only admin is taken to.
    pub fn reads_everything(&self) -> bool {
        if self.state.folders.has_private() {
            return self.name().is_admin();
        }
        let reads_all = |agent: &Agent| agent.grants.values().all(|level| *level >= Level::Read);
        self.lineage().all(|agent| agent.grants.contains_key("") && reads_all(agent))
    }

    /// Returns a page's promoted line, unless it was chosen at a path that this agent may not read.
    pub fn promotion(&self, path: &Path) -> Result<Option<&'a Promotion>> {
        let Some(promotion) = self.state.promotions.get(path) else { return Ok(None) };
        Ok(self.reads(&promotion.vouched.path)?.then_some(promotion))
    }

    /// Returns the level by grants alone. Unlike [`Self::level`], it holds for all of a folder up
    /// to the next boundary, since it does not rest on what an adder owns.
    pub(crate) fn granted(&self, path: &Path) -> Level {
        self.lineage().map(|agent| agent.nearest_grant(path)).min().unwrap_or(Level::None)
    }

    pub fn manages(&self, path: &Path) -> Result<bool> {
        Ok(self.level(path)? == Level::Manage)
    }

    /// Returns the folders at which this agent's level can change.
    pub(crate) fn boundaries(&self) -> impl Iterator<Item = &'a Path> + use<'a> {
        self.lineage().flat_map(|agent| agent.grants.keys())
    }

    /// Returns paths that together cover all that the agent can read in a folder, in order and none
    /// inside another. They may cover more, so they narrow a search and decide nothing.
    pub fn readable_in(&self, folder: &Path) -> Result<Vec<Path>> {
        const FEW: usize = 1000;
        if self.agent.nearest_grant(folder) >= Level::Read || self.owns(folder)? {
            return Ok(vec![folder.clone()]);
        }
        let owned = self.state.owners.assigned_to(self.name(), folder).take(FEW);
        let mut paths = owned.map(|path| Ok(Path::clone(&*path?))).collect::<Result<Vec<_>>>()?;
        if paths.len() == FEW {
            return Ok(vec![folder.clone()]);
        }
        for (inner, level) in &self.agent.grants {
            if *level >= Level::Read && folder.covers(inner) {
                paths.push(inner.clone());
            }
        }
        paths.sort();
        paths.dedup_by(|inner, outer| outer.covers(inner));
        Ok(paths)
    }

    /// Returns the rows of a span that this agent may read. `scan` gives a span's rows in the order
    /// of their paths. After a hidden row it is asked again from where rights can next differ, so
    /// what is hidden costs nothing however much there is of it.
    pub fn readable<R, I, S, P>(
        self,
        span: Span<Path>,
        scan: S,
        path_of: P,
    ) -> impl Iterator<Item = Result<R>> + use<'a, R, I, S, P>
    where
        I: Iterator<Item = Result<R>>,
        S: Fn(&Span<Path>) -> I,
        P: Fn(&R) -> &Path,
    {
        let mut rows = Some(scan(&span));
        let mut next = move || {
            while let Some(row) = rows.as_mut().and_then(Iterator::next).transpose()? {
                if self.reads(path_of(&row))? {
                    return Ok(Some(row));
                }
                let next = self.next_maybe_readable(path_of(&row))?;
                rows = next.map(|next| scan(&span.clone().from(Folded(&next))));
            }
            Ok(None)
        };
        std::iter::from_fn(move || next().transpose())
    }

    /// Returns a key after a hidden path's, such that every path between the two is hidden too.
    /// Returns `None` if all later paths are.
    fn next_maybe_readable(&self, hidden: &Path) -> Result<Option<String>> {
        // No path has a control character, and `0` is the character after `/`.
        let after = format!("{}\u{1}", hidden.key());
        let end_of = |folder: &str| folder.strip_suffix('/').map(|name| format!("{name}0"));
        let owners = &self.state.owners;
        let mut keys = Vec::from_iter(self.shut_out_by(hidden).and_then(|it| end_of(it.key())));
        for agent in self.lineage().filter(|agent| !agent.name.is_admin()) {
            work::step(1)?;
            let later = (Bound::Included(after.as_str()), Bound::Unbounded);
            keys.extend(agent.grants.range::<str, _>(later).next().map(|(it, _)| it.key().into()));
            keys.extend(
                hidden.folder_keys().find(|it| agent.grants.contains_key(*it)).and_then(end_of),
            );
            keys.extend(owners.first_assigned_from(&agent.name, &after)?.map(|it| it.key().into()));
            // In a folder of this agent's, only another's assignment or offered work hides a path.
            let mut above = owners.folders_above(hidden);
            match above.next() {
                Some(nearest) if nearest.owner == agent.name => keys.push(after.clone()),
                Some(nearest) if above.any(|outer| outer.owner == agent.name) => {
                    keys.extend(end_of(nearest.path.key()));
                }
                _ => {}
            }
            // While this agent's own grant hides the path, the rights of those above it do not matter.
            if agent.nearest_grant(hidden) < Level::Read {
                break;
            }
        }
        Ok(keys.into_iter().min())
    }

    pub fn require_read(&self, path: &Path) -> Result<()> {
        if self.reads(path)? { Ok(()) } else { Err(self.lacks(Level::Read, path)) }
    }

    pub fn require(&self, level: Level, path: &Path) -> Result<()> {
        if self.level(path)? >= level { Ok(()) } else { Err(self.lacks(level, path)) }
    }

    /// Requires `manage` on a path and on all beneath it, except in subfolders that are `spared`.
    pub(crate) fn require_manage_all(
        &self,
        path: &Path,
        spared: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        self.require(Level::Manage, path)?;
        for folder in self.boundaries().filter(|folder| path.covers(folder) && !spared(folder)) {
            if !self.manages(folder)? {
                let message = format!("{} does not manage all of {path}", self.name());
                return Err(forbidden(message).with_path(path));
            }
        }
        Ok(())
    }

    /// Says whether this agent manages any folder.
    pub fn is_manager(&self) -> Result<bool> {
        for folder in self.boundaries() {
            if self.manages(folder)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Requires `manage` on some folder, in order to do `what`.
    pub fn require_manager(&self, what: &str) -> Result<()> {
        if self.is_manager()? {
            return Ok(());
        }
        Err(forbidden(format!("{} manages no folder, so it cannot {what}", self.name())))
    }

    /// Says whether this is admin, or the agent that added `other`.
    pub fn answers_for(&self, other: &AgentName) -> Result<bool> {
        let added_it = |other: Arc<Agent>| other.added_by.as_ref() == Some(self.name());
        Ok(self.name().is_admin() || self.state.agents.find(other)?.is_some_and(added_it))
    }

    /// Makes the refusal for a missing level. It is the same whether or not anything is at the
    /// path.
    pub(crate) fn lacks(&self, level: Level, path: &Path) -> Refusal {
        forbidden(format!("{} has no {level} access to {path}", self.name())).with_path(path)
    }
}
