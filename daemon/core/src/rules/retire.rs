//! Retiring an agent, on request or when its time is up. Its pages go to an heir, and its leases and tokens end.
//! Its name stays taken, so that the log never means two agents by one name.

use memhold_model::{AgentName, LeaseEnd, Path, Refusal, limits};

use super::deciding::Deciding;
use super::pool::lease_end_events;
use crate::events::{Event, Handover, Timestamp};
use crate::state::State;
use crate::tables::Result;

/// The next record of a retirement that is due. An expired agent's heir is its adder.
pub(crate) fn due_retirement(state: &State, now: Timestamp) -> Result<Option<Vec<Event>>> {
    let Some(agent) = state.agents.due_to_retire(now) else { return Ok(None) };
    let heir = agent.retired_to.clone().or(agent.added_by.clone()).unwrap_or_else(AgentName::admin);
    let mut heir = state.agents.heir(&heir);
    // The adder may have been retired to this very agent.
    if heir == agent.name {
        heir = AgentName::admin();
    }
    retiring(state, &agent.name, &heir).map(Some)
}

/// One record's worth of a retirement. If the agent owns more, the daemon goes on with it.
fn retiring(state: &State, name: &AgentName, heir: &AgentName) -> Result<Vec<Event>> {
    let mut handovers = Vec::new();
    let owned = state.owners.assigned_to(name, &Path::root());
    let owned: Vec<_> = owned.take(limits::RETIRED_ASSIGNMENTS + 1).collect::<Result<_>>()?;
    let is_finished = owned.len() <= limits::RETIRED_ASSIGNMENTS;
    for path in owned.iter().take(limits::RETIRED_ASSIGNMENTS) {
        // A claim goes back to the pool with its lease, below.
        if state.pool.unfinished(path)?.is_none() {
            let (path, owner, previous) =
                (Path::clone(path), Some(heir.clone()), Some(name.clone()));
            handovers.push(Event::Assigned(Handover { path, owner, previous }));
        }
    }

    let mut events =
        vec![Event::AgentRetired { agent: name.clone(), heir: heir.clone(), is_finished }];
    let tokens = state.agents.get(name).map(|agent| agent.tokens.clone()).unwrap_or_default();
    if !tokens.is_empty() {
        events.push(Event::TokensEnded { agent: name.clone(), tokens });
    }
    for lease in state.leases.all().filter(|lease| lease.agent == *name) {
        events.extend(lease_end_events(state, lease, LeaseEnd::OwnerChanged)?);
    }
    events.extend(handovers);
    Ok(events)
}

impl Deciding<'_> {
    pub fn retire(&mut self, name: &AgentName, heir: &AgentName) -> Result<()> {
        let (agent, heir) = (self.agent_answered_for(name)?, self.state.agents.active(heir)?);
        if name.is_admin() || agent.name == heir.name {
            return Err(Refusal::invalid(
                "admin cannot be retired, and no agent can be retired to itself",
            ));
        }
        self.draft.events.extend(retiring(self.state, &agent.name, &heir.name)?);
        Ok(())
    }
}
