//! The agents, their grants and their tokens. A retired agent keeps its row, so that its name stays
//! taken.
//!
//! `rules/access.rs` reads these tables for every request, so the agents that a check of rights can
//! meet are in memory. The other retired agents are only on disk, since they pile up for ever.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use memhold_model::{AgentName, Level, Path, Reason, Refusal, Sha256};
use minicbor::{Decode, Encode};

use crate::events::{Event, Header, Tie, Timestamp};
use crate::tables::{Layered, Order, Resident, Result, Span, merge, tables};

/// A retirement that one record could not finish is due again at this time.
const AT_ONCE: Timestamp = Timestamp(0);

#[derive(Clone, Debug, Encode, Decode)]
pub struct Agent {
    #[n(0)]
    pub name: AgentName,
    /// The agent that added or has adopted this one. It is `None` only for admin.
    #[n(1)]
    pub added_by: Option<AgentName>,
    #[n(2)]
    pub added: Timestamp,
    #[n(3)]
    pub grants: BTreeMap<Path, Level>,
    #[n(4)]
    pub tokens: Vec<Sha256>,
    #[n(5)]
    pub expires: Option<Timestamp>,
    #[n(6)]
    pub retired_to: Option<AgentName>,
    /// The time of the agent's last record, to within a minute.
    #[n(7)]
    pub active: Option<Timestamp>,
    /// It is `None` for one of its adder's own agents.
    #[n(8)]
    pub tie: Option<Tie>,
}

impl Agent {
    pub fn is_member(&self) -> bool {
        self.tie == Some(Tie::Member)
    }

    /// Returns the level of the agent's own nearest grant above a path.
    pub(crate) fn nearest_grant(&self, path: &Path) -> Level {
        let nearest = path.folder_keys().find_map(|folder| self.grants.get(folder));
        nearest.copied().unwrap_or(Level::None)
    }

    /// Makes the event that ends all the agent's tokens.
    pub(crate) fn tokens_ended(&self) -> Event {
        Event::TokensEnded { agent: self.name.clone(), tokens: self.tokens.clone() }
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct TokenRow {
    #[n(0)]
    pub agent: AgentName,
    #[n(1)]
    pub expires: Option<Timestamp>,
    /// It is `None` for a token, as in the rows that were stored before there were invitations.
    #[n(2)]
    pub is_invitation: Option<bool>,
}

tables! {
    pub struct Agents {
        /// The active agents, those that are still being retired, and all the agents above either.
        pub by_name: Resident<AgentName, Agent> = "agents",
        /// How many of the agents in `by_name` each agent added.
        added: Resident<AgentName, u64> = "added_agents",
        /// The retired agents that have left `by_name`.
        retired: Layered<AgentName, Agent> = "retired_agents",
        /// Only a token's hash is stored.
        pub tokens: Resident<Sha256, TokenRow> = "tokens",
        /// The agents that the daemon must retire, ordered by when.
        retirements: Resident<(Timestamp, AgentName), (Timestamp, AgentName)> = "retirements",
    }
}

impl Agents {
    /// Returns an agent that is in memory, as every active agent and each one above it is.
    pub fn get(&self, name: &AgentName) -> Option<&Agent> {
        self.by_name.get(name)
    }

    /// Returns any agent that there has been.
    pub fn find(&self, name: &AgentName) -> Result<Option<Arc<Agent>>> {
        match self.by_name.shared(name) {
            Some(agent) => Ok(Some(agent)),
            None => self.retired.get(name),
        }
    }

    /// Returns the agents of a span by name, with or without the retired ones.
    pub fn rows<'a>(
        &'a self,
        span: &Span<AgentName>,
        with_retired: bool,
    ) -> impl Iterator<Item = Result<Arc<Agent>>> + use<'a> {
        let mut rows = self.by_name.scan(span);
        if with_retired {
            rows = merge(rows, self.retired.scan(span, Order::Ascending), Order::Ascending);
        }
        let is_listed = move |agent: &Agent| with_retired || agent.retired_to.is_none();
        rows.map(|row| Ok(row?.1)).filter(move |row| row.as_deref().map_or(true, is_listed))
    }

    /// Returns an active agent, the one that added it, and so on up to admin.
    pub(crate) fn lineage<'a>(
        &'a self,
        name: &AgentName,
    ) -> impl Iterator<Item = &'a Agent> + use<'a> {
        std::iter::successors(self.get(name), |agent| self.get(agent.added_by.as_ref()?))
    }

    /// Returns the agent, or refuses a name that is unknown or retired.
    pub fn active(&self, name: &AgentName) -> Result<&Agent> {
        let refuse = |message, hint| Err(Refusal::new(Reason::NotFound, message).with_hint(hint));
        if let Some(agent) = self.get(name).filter(|agent| agent.retired_to.is_none()) {
            return Ok(agent);
        }
        if self.find(name)?.is_some() {
            return refuse(format!("the agent {name} was retired"), "use another agent");
        }
        let hint = "check the spelling, or add the agent first";
        refuse(format!("there is no agent named {name}"), hint)
    }

    /// Returns the agent that a token belongs to, or refuses a token that does not work at `now`.
    pub(crate) fn token_holder(&self, token: Sha256, now: Timestamp) -> Result<&AgentName> {
        let refuse = |message: &str| Err(Refusal::new(Reason::Unauthenticated, message));
        let has_passed = |end: Option<Timestamp>| end.is_some_and(|end| end <= now);
        match self.tokens.get(token) {
            None => refuse("the token is unknown, was revoked, or is a retired agent's"),
            Some(row) if row.is_invitation.is_some() => {
                refuse("an invitation is no token: `memhold join` exchanges it for one")
            }
            Some(row) if has_passed(row.expires) => refuse("the token has expired"),
            // The agent's retirement is logged only a moment later, or longer if the disk is
            // stalled.
            Some(row) if has_passed(self.get(&row.agent).and_then(|agent| agent.expires)) => {
                refuse("the agent has expired")
            }
            Some(row) => Ok(&row.agent),
        }
    }

    /// Returns the agent that an invitation is for, or refuses one that does not work at `now`.
    pub(crate) fn invited_by(&self, token: Sha256, now: Timestamp) -> Result<&AgentName> {
        let message = match self.tokens.get(token).filter(|row| row.is_invitation.is_some()) {
            Some(row) if row.expires.is_some_and(|end| now < end) => return Ok(&row.agent),
            Some(_) => "the invitation has expired",
            None => "the invitation has been used or withdrawn, or is not this daemon's",
        };
        Err(Refusal::new(Reason::Unauthenticated, message).with_hint("ask for a new invitation"))
    }

    /// Returns those of an agent's tokens that are only invitations.
    pub(crate) fn invitations(&self, agent: &Agent) -> Vec<Sha256> {
        let is_invitation =
            |token: &Sha256| self.tokens.get(token).is_some_and(|row| row.is_invitation.is_some());
        agent.tokens.iter().copied().filter(is_invitation).collect()
    }

    /// Returns the active agents that an agent added. Unless there is none, it reads all agents.
    pub(crate) fn added_by<'a>(&'a self, name: &'a AgentName) -> impl Iterator<Item = &'a Agent> {
        let all = self.by_name.all().filter(move |it| it.added_by.as_ref() == Some(name));
        all.take(self.added.number(name) as usize).filter(|agent| agent.retired_to.is_none())
    }

    /// Says whether any agent in memory was added by this one.
    pub(crate) fn has_added(&self, name: &AgentName) -> bool {
        self.added.number(name) > 0
    }

    pub fn token_works(&self, token: Sha256, now: Timestamp) -> bool {
        self.token_holder(token, now).is_ok()
    }

    /// Returns who stands in an agent's place now: the agent itself, or whoever it was retired to.
    pub(crate) fn heir(&self, name: &AgentName) -> Result<AgentName> {
        let mut heir = name.clone();
        while let Some(next) = self.find(&heir)?.and_then(|agent| agent.retired_to.clone()) {
            heir = next;
        }
        Ok(heir)
    }

    /// Returns when the daemon next has an agent to retire.
    pub fn next_retirement(&self) -> Option<Timestamp> {
        self.retirements.all().next().map(|(at, _)| *at)
    }

    /// Returns the first agent whose retirement is due.
    pub(crate) fn due_to_retire(&self, now: Timestamp) -> Option<&Agent> {
        let (_, name) = self.retirements.all().next().filter(|(at, _)| *at <= now)?;
        self.get(name)
    }

    /// Activity is noted only to the minute, so that few records touch an agent's row.
    pub(super) fn note_activity(&mut self, header: &Header) {
        let Some(actor) = header.actor.as_ref().filter(|actor| actor.via.is_none()) else { return };
        let is_news = |agent: &Agent| {
            agent.active.is_none_or(|active| header.time.since(active).as_secs() >= 60)
        };
        if self.get(&actor.agent).is_some_and(is_news) {
            self.by_name.update(&actor.agent, |agent| agent.active = Some(header.time));
        }
    }

    pub(super) fn add(&mut self, agent: Agent) {
        if let Some(at) = agent.expires {
            self.retirements.put((at, &agent.name), (at, agent.name.clone()));
        }
        if let Some(adder) = &agent.added_by {
            self.added.add(adder, 1);
        }
        self.by_name.put(agent.name.clone(), agent);
    }

    pub(super) fn adopt(&mut self, name: &AgentName, parent: &AgentName) {
        let Some(before) = self.get(name).and_then(|agent| agent.added_by.clone()) else { return };
        self.by_name.update(name, |agent| {
            agent.added_by = Some(parent.clone());
            agent.tie.get_or_insert(Tie::Adopted);
        });
        self.added.add(parent, 1);
        self.added.add(&before, -1);
        self.move_out(&before);
    }

    pub(super) fn retire(&mut self, name: &AgentName, heir: &AgentName, is_finished: bool) {
        if let Some(at) = self.get(name).and_then(|agent| agent.expires) {
            self.retirements.remove((at, name));
        }
        self.retirements.remove((AT_ONCE, name));
        if !is_finished {
            self.retirements.put((AT_ONCE, name), (AT_ONCE, name.clone()));
        }
        self.by_name.update(name, |agent| {
            agent.retired_to = Some(heir.clone());
            agent.grants.clear();
        });
        self.move_out(name);
    }

    /// Takes a retired agent out of memory, and then the retired agents above it that stayed only
    /// for its sake. An agent has no more rights than its adder, so the adder must stay as long.
    fn move_out(&mut self, name: &AgentName) {
        let mut next = self.get(name).cloned();
        while let Some(agent) = next.take()
            && agent.retired_to.is_some()
            && self.added.number(&agent.name) == 0
            && self.retirements.get((AT_ONCE, &agent.name)).is_none()
        {
            self.by_name.remove(&agent.name);
            if let Some(adder) = &agent.added_by {
                self.added.add(adder, -1);
                next = self.get(adder).cloned();
            }
            // The record's next event ends the tokens, and no longer finds this row.
            self.retired.put(agent.name.clone(), Agent { tokens: Vec::new(), ..agent });
        }
    }

    pub(super) fn grant(&mut self, name: &AgentName, folder: &Path, level: Option<Level>) {
        self.by_name.update(name, |agent| {
            // An insert alone would keep the old key, and so the old spelling of the folder.
            agent.grants.remove(folder);
            if let Some(level) = level {
                agent.grants.insert(folder.clone(), level);
            }
        });
    }

    pub(super) fn add_token(&mut self, token: Sha256, row: TokenRow) {
        self.by_name.update(&row.agent, |agent| agent.tokens.push(token));
        self.tokens.put(token, row);
    }

    pub(super) fn end_tokens(&mut self, name: &AgentName, tokens: &[Sha256]) {
        let ended: BTreeSet<_> = tokens.iter().collect();
        self.by_name.update(name, |agent| agent.tokens.retain(|token| !ended.contains(token)));
        for token in tokens {
            self.tokens.remove(token);
        }
    }
}
