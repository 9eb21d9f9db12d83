//! Retiring an agent, on request or when its time is up. Its pages go to an heir, and its leases
//! and tokens end. Its name stays taken, so that the log never means two agents by one name.
//!
//! Its private folders go to admin, who could read them all along. The agents that it added go on
//! working, as `adopt.rs` says, unless its time ran out: what was lent for a time does not outlast it.

use memhold_model::{AgentName, LeaseEnd, Path, Refusal, limits};

use crate::events::{Event, Timestamp};
use crate::rules::access::Rights;
use crate::rules::pool::lease_end_events;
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
    let (name, admin) = (&agent.name, AgentName::admin());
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
            let heir = if state.folders.private_above(path).is_some() { &admin } else { heir };
            events.push(Event::assigned(Path::clone(path), heir, Some(name.clone())));
        }
    }
    Ok(events)
}

impl Rights<'_> {
    /// Returns the events by which this agent would retire another. The rule logs them, and a preview
    /// only looks at them.
    pub fn retirement(
        &self,
        name: &AgentName,
        heir: &AgentName,
        locks_out: bool,
    ) -> Result<Vec<Event>> {
        let agent = self.agent_answered_for(name)?;
        let heir = self.state.agents.active(heir)?;
        if name.is_admin() || agent.name == heir.name {
            let message = "admin cannot be retired, and no agent can be retired to itself";
            return Err(Refusal::invalid(message));
        }
        let mut events =
            if locks_out { Vec::new() } else { self.of_other(agent).adoptions(heir)? };
        events.extend(retiring(self.state, agent, &heir.name)?);
        Ok(events)
    }
}
