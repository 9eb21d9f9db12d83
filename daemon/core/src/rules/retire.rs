//! Retiring an agent, on request or when its time is up. Its pages go to an heir, and its leases
//! and tokens end. Its name stays taken, so that the log never means two agents by one name.

use memhold_model::{AgentName, LeaseEnd, Path, Refusal, limits};

use super::deciding::Deciding;
use super::pool::lease_end_events;
use crate::events::{Event, Timestamp};
use crate::state::{Agent, State};
use crate::tables::Result;

/// Returns the events of the next retirement that is due. An expired agent's heir is its adder.
pub(crate) fn due_retirement(state: &State, now: Timestamp) -> Result<Option<Vec<Event>>> {
    let Some(agent) = state.agents.due_to_retire(now) else { return Ok(None) };
    let heir = agent.retired_to.clone().or(agent.added_by.clone()).unwrap_or_else(AgentName::admin);
    let mut heir = state.agents.heir(&heir)?;
    // The adder may have been retired to this very agent.
    if heir == agent.name {
        heir = AgentName::admin();
    }
    retiring(state, agent, &heir).map(Some)
}

/// Returns as much of a retirement as one record holds. If the agent owns more, the daemon goes on
/// with it.
fn retiring(state: &State, agent: &Agent, heir: &AgentName) -> Result<Vec<Event>> {
    let name = &agent.name;
    let owned = state.owners.assigned_to(name, &Path::root());
    let owned: Vec<_> = owned.take(limits::RETIRED_ASSIGNMENTS + 1).collect::<Result<_>>()?;
    let is_finished = owned.len() <= limits::RETIRED_ASSIGNMENTS;

    let retired = Event::AgentRetired { agent: name.clone(), heir: heir.clone(), is_finished };
    let mut events = vec![retired];
    if !agent.tokens.is_empty() {
        events.push(agent.tokens_ended());
    }
    for lease in state.leases.held_by(name) {
        events.extend(lease_end_events(state, lease, LeaseEnd::OwnerChanged)?);
    }
    for path in owned.iter().take(limits::RETIRED_ASSIGNMENTS) {
        // A claim has gone back to the pool with its lease, above.
        if state.pool.unfinished(path)?.is_none() {
            events.push(Event::assigned(Path::clone(path), heir, Some(name.clone())));
        }
    }
    Ok(events)
}

impl Deciding<'_> {
    pub fn retire(&mut self, name: &AgentName, heir: &AgentName) -> Result<()> {
        let agent = self.agent_answered_for(name)?;
        let heir = self.state.agents.active(heir)?;
        if name.is_admin() || agent.name == heir.name {
            let message = "admin cannot be retired, and no agent can be retired to itself";
            return Err(Refusal::invalid(message));
        }
        self.draft.events.extend(retiring(self.state, agent, &heir.name)?);
        Ok(())
    }
}
