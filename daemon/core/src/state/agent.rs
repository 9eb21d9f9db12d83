//! The agents, their grants and their tokens. A retired agent keeps its row, so that its name stays taken.

use std::collections::BTreeMap;

use memhold_model::{AgentName, Level, Path, Reason, Refusal, Sha256};
use minicbor::{Decode, Encode};

use crate::events::{Header, Timestamp};
use crate::tables::{Resident, Result, tables};

/// A retirement that one record could not finish is due again at this time.
const AT_ONCE: Timestamp = Timestamp(0);

#[derive(Clone, Debug, Encode, Decode)]
pub struct Agent {
    #[n(0)]
    pub name: AgentName,
    /// Absent only for admin.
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
    /// Within a minute of its last record.
    #[n(7)]
    pub active: Option<Timestamp>,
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
        /// The agents that the daemon must retire, by when.
        retirements: Resident<(Timestamp, AgentName), (Timestamp, AgentName)> = "retirements",
    }
}

impl Agents {
    pub fn get(&self, name: &AgentName) -> Option<&Agent> {
        self.by_name.get(name)
    }

    /// An agent that has not been retired.
    pub fn active(&self, name: &AgentName) -> Result<&Agent> {
        let (message, hint) = match self.get(name) {
            Some(agent) if agent.retired_to.is_none() => return Ok(agent),
            Some(_) => (format!("the agent {name} was retired"), "use another agent"),
            None => (
                format!("there is no agent named {name}"),
                "check the spelling, or add the agent first",
            ),
        };
        Err(Refusal::new(Reason::NotFound, message).with_hint(hint))
    }

    pub(crate) fn token_holder(&self, token: Sha256, now: Timestamp) -> Result<&AgentName> {
        let refuse = |message: &str| Err(Refusal::new(Reason::Unauthenticated, message));
        let has_passed = |end: Option<Timestamp>| end.is_some_and(|end| end <= now);
        match self.tokens.get(token) {
            None => refuse("the token is unknown, was revoked, or is a retired agent's"),
            Some(row) if has_passed(row.expires) => refuse("the token has expired"),
            // Its retirement is logged a moment later, or longer if the disk is stalled.
            Some(row) if has_passed(self.get(&row.agent).and_then(|agent| agent.expires)) => {
                refuse("the agent has expired")
            }
            Some(row) => Ok(&row.agent),
        }
    }

    pub fn token_works(&self, token: Sha256, now: Timestamp) -> bool {
        self.token_holder(token, now).is_ok()
    }

    /// Who stands in an agent's place now: itself, or whoever it was retired to.
    pub(crate) fn heir(&self, name: &AgentName) -> AgentName {
        let heirs = std::iter::successors(Some(name), |name| self.get(name)?.retired_to.as_ref());
        heirs.last().unwrap_or(name).clone()
    }

    /// When the daemon next has an agent to retire.
    pub fn next_retirement(&self) -> Option<Timestamp> {
        self.retirements.all().next().map(|(at, _)| *at)
    }

    /// The first agent whose retirement is due.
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

    pub(super) fn add(
        &mut self,
        name: &AgentName,
        added_by: Option<AgentName>,
        added: Timestamp,
        expires: Option<Timestamp>,
    ) {
        if let Some(at) = expires {
            self.retirements.put((at, name), (at, name.clone()));
        }
        let (grants, tokens) = Default::default();
        let agent = Agent {
            name: name.clone(),
            added_by,
            added,
            grants,
            tokens,
            expires,
            retired_to: None,
            active: None,
        };
        self.by_name.put(name, agent);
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
            agent.grants.remove(folder);
            agent.grants.extend(level.map(|level| (folder.clone(), level)));
        });
    }

    pub(super) fn add_token(
        &mut self,
        name: &AgentName,
        token: Sha256,
        expires: Option<Timestamp>,
    ) {
        self.by_name.update(name, |agent| agent.tokens.push(token));
        self.tokens.put(token, TokenRow { agent: name.clone(), expires });
    }

    pub(super) fn end_tokens(&mut self, name: &AgentName, tokens: &[Sha256]) {
        self.by_name.update(name, |agent| agent.tokens.retain(|token| !tokens.contains(token)));
        for token in tokens {
            self.tokens.remove(token);
        }
    }
}
