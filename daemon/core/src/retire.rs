//! Retiring an agent, on request or when its time is up. Its name stays taken, so that the log
//! never means two agents by one name.

use memhold_model::{AgentName, LeaseEnd, Path, Refusal, limits};

use crate::decide::Deciding;
use crate::record::{Event, Handover};
use crate::table::{Order, Span};
use crate::{Result, State, Timestamp};

pub(crate) fn owned_key(agent: &AgentName, path: &str) -> Vec<u8> {
    [agent.key().as_bytes(), &[0], path.as_bytes()].concat()
}

pub(crate) fn due_key(at: Timestamp, agent: &AgentName) -> Vec<u8> {
    [&at.0.to_be_bytes(), agent.key().as_bytes()].concat()
}

impl State {
    /// Who stands in an agent's place now: itself, or whoever it was retired to.
    pub(crate) fn heir(&self, name: &AgentName) -> AgentName {
        let heirs = std::iter::successors(Some(name), |name| {
            self.agents.get(name.key())?.retired_to.as_ref()
        });
        heirs.last().unwrap_or(name).clone()
    }

    /// When the daemon next has an agent to retire.
    pub fn next_retirement(&self) -> Option<Timestamp> {
        self.retirements.all().next().map(|(at, _)| *at)
    }

    /// The next record of a retirement that is due. An expired agent's heir is its adder.
    pub(crate) fn due_retirement(&self, now: Timestamp) -> Result<Option<Vec<Event>>> {
        let due = self.retirements.all().next().filter(|(at, _)| *at <= now);
        let Some(agent) = due.and_then(|(_, name)| self.agents.get(name.key())) else {
            return Ok(None);
        };
        let heir =
            agent.retired_to.clone().or(agent.added_by.clone()).unwrap_or_else(AgentName::admin);
        // The adder may have been retired to this very agent.
        let heir = Some(self.heir(&heir))
            .filter(|heir| *heir != agent.name)
            .unwrap_or_else(AgentName::admin);
        self.retiring(&agent.name, &heir).map(Some)
    }

    /// One record's worth of a retirement. If the agent owns more, the daemon goes on with it.
    fn retiring(&self, name: &AgentName, heir: &AgentName) -> Result<Vec<Event>> {
        let mut handovers = Vec::new();
        let owned = self.owned.rows(&Span::prefix(owned_key(name, "")), Order::Ascending);
        let owned: Vec<_> = owned.take(limits::RETIRED_ASSIGNMENTS + 1).collect::<Result<_>>()?;
        let is_finished = owned.len() <= limits::RETIRED_ASSIGNMENTS;
        for path in owned.iter().take(limits::RETIRED_ASSIGNMENTS) {
            // A claim goes back to the pool with its lease, below.
            if self.unfinished(path.key())?.is_none() {
                let (path, owner, previous) =
                    (Path::clone(path), Some(heir.clone()), Some(name.clone()));
                handovers.push(Event::Assigned(Handover { path, owner, previous }));
            }
        }

        let mut events =
            vec![Event::AgentRetired { agent: name.clone(), heir: heir.clone(), is_finished }];
        let tokens =
            self.agents.get(name.key()).map(|agent| agent.tokens.clone()).unwrap_or_default();
        if !tokens.is_empty() {
            events.push(Event::TokensEnded { agent: name.clone(), tokens });
        }
        for held in self.leases.all().filter(|held| held.lease.agent == *name) {
            events.extend(self.ending(&held.lease, LeaseEnd::OwnerChanged)?);
        }
        events.extend(handovers);
        Ok(events)
    }
}

impl Deciding<'_> {
    pub fn retire(&mut self, name: &AgentName, heir: &AgentName) -> Result<()> {
        let (agent, heir) = (self.charge(name)?, self.state.agent(heir)?);
        if name.is_admin() || agent.name == heir.name {
            return Err(Refusal::invalid(
                "admin cannot be retired, and no agent can be retired to itself",
            ));
        }
        self.draft.events.extend(self.state.retiring(&agent.name, &heir.name)?);
        Ok(())
    }
}
