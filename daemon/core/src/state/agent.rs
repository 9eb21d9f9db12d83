//! The agents, their grants and their tokens. A retired agent keeps its row, so that its name stays
//! taken.
//!
//! `rules/access.rs` reads these tables for every request, so all their rows are in memory.

use std::collections::BTreeMap;

use memhold_model::{AgentName, Level, Path, Reason, Refusal, Sha256};
use minicbor::{Decode, Encode};

use crate::events::{Event, Header, Timestamp};
use crate::tables::{Resident, Result, tables};

/// A retirement that one record could not finish is due again at this time.
const AT_ONCE: Timestamp = Timestamp(0);

#[derive(Clone, Debug, Encode, Decode)]
pub struct Agent {
    #[n(0)]
    pub name: AgentName,
    /// The agent that added this one. It is `None` only for admin.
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
}
impl Agent {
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
}

tables! {
    pub struct Agents {
        pub by_name: Resident<AgentName, Agent> = "agents",
        /// Only a token's hash is stored.
        pub tokens: Resident<Sha256, TokenRow> = "tokens",
        /// The agents that the daemon must retire, ordered by when.
        retirements: Resident<(Timestamp, AgentName), (Timestamp, AgentName)> = "retirements",
    }
}

impl Agents {
    pub fn get(&self, name: &AgentName) -> Option<&Agent> {
        self.by_name.get(name)
    }

    /// Returns the agent, or refuses a name that is unknown or retired.
    pub fn active(&self, name: &AgentName) -> Result<&Agent> {
        let refuse = |message, hint| Err(Refusal::new(Reason::NotFound, message).with_hint(hint));
        let Some(agent) = self.get(name) else {
            let hint = "check the spelling, or add the agent first";
            return refuse(format!("there is no agent named {name}"), hint);
        };
        if agent.retired_to.is_some() {
            return refuse(format!("the agent {name} was retired"), "use another agent");
        }
        Ok(agent)
    }

    /// Returns the agent that a token belongs to, or refuses a token that does not work at `now`.
    pub(crate) fn token_holder(&self, token: Sha256, now: Timestamp) -> Result<&AgentName> {
        let refuse = |message: &str| Err(Refusal::new(Reason::Unauthenticated, message));
        let has_passed = |end: Option<Timestamp>| end.is_some_and(|end| end <= now);
        match self.tokens.get(token) {
            None => refuse("the token is unknown, was revoked, or is a retired agent's"),
            Some(row) if has_passed(row.expires) => refuse("the token has expired"),
            // The agent's retirement is logged only a moment later, or longer if the disk is
            // stalled.
            Some(row) if has_passed(self.get(&row.agent).and_then(|agent| agent.expires)) => {
                refuse("the agent has expired")
            }
            Some(row) => Ok(&row.agent),
        }
    }

    pub fn token_works(&self, token: Sha256, now: Timestamp) -> bool {
        self.token_holder(token, now).is_ok()
    }

    /// Returns who stands in an agent's place now: the agent itself, or whoever it was retired to.
    pub(crate) fn heir(&self, name: &AgentName) -> AgentName {
        let heirs = std::iter::successors(Some(name), |name| self.get(name)?.retired_to.as_ref());
        heirs.last().unwrap_or(name).clone()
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
        self.by_name.put(agent.name.clone(), agent);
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
        self.by_name.update(name, |agent| agent.tokens.retain(|token| !tokens.contains(token)));
        for token in tokens {
            self.tokens.remove(token);
        }
    }
}
