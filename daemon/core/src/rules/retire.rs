//! Retiring an agent, on request or when its time is up. Its pages go to an heir, and its leases
//! and tokens end. Its name stays taken, so that the log never means two agents by one name.
//!
//! Its private folders go to admin, who could read them all along. The agents that it added go on
//! working, unless its time ran out: what was lent for a time does not outlast it.
//!
//! An agent can do no more than its parent, so those that a retired agent added need a new one. A
//! retirement finds it for them, and first cuts their grants down to what was in effect, so that none
//! gains by it. Admin can also name a parent. The agent's grants then stay as they are.

use std::collections::{BTreeMap, BTreeSet};

use memhold_model::{AgentName, LeaseEnd, Level, Path, Refusal, limits, work};

use super::access::{Rights, forbidden};
use super::deciding::Deciding;
use super::pool::lease_end_events;
use crate::events::{Event, Timestamp};
use crate::state::{Agent, State};
use crate::tables::{Order, Result, Span};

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

impl Rights<'_> {
    /// Returns the grants that this agent lacks to have by itself what it has through its lineage.
    fn cut_grants(&self) -> BTreeMap<Path, Level> {
        let (mut after, mut cut) = (self.agent.clone(), BTreeMap::new());
        // A folder comes before those inside it.
        for folder in BTreeSet::from_iter(self.boundaries()) {
            let level = self.granted(folder);
            if after.nearest_grant(folder) != level {
                after.grants.insert(folder.clone(), level);
                cut.insert(folder.clone(), level);
            }
        }
        cut
    }

    /// Says whether an agent would lose nothing with this one as its parent.
    fn can_carry(&self, child: Rights<'_>) -> bool {
        let (depth, was) = (self.lineage().count(), child.lineage().count() - 1);
        let is_leaf = !self.state.agents.has_added(child.name());
        let mut folders = self.boundaries().chain(child.boundaries());
        (depth <= was || (is_leaf && depth <= limits::AGENT_DEPTH))
            && self.lineage().all(|above| above.name != *child.name() && above.expires.is_none())
            && folders.all(|folder| self.granted(folder) >= child.granted(folder))
    }

    /// Returns the agents that this one added and through which something private can be reached. A
    /// parent can give its agent a token, and that agent its own, but none can give one to a member.
    fn leading_to_private(&self) -> Result<BTreeSet<AgentName>> {
        let (state, mut found) = (self.state, BTreeSet::new());
        let child_above = |agent: &AgentName| {
            let mut above = state.agents.lineage(agent).take_while(|it| !it.is_member());
            above.find(|it| it.added_by.as_ref() == Some(self.name())).map(|it| it.name.clone())
        };
        for folder in state.folders.all_private() {
            work::step(1)?;
            let Some(owner) = state.owner(folder)? else { continue };
            found.extend(child_above(&owner));
            if owner != *self.name() {
                continue;
            }
            for (count, row) in
                state.owners.by_path.rows(&Span::prefix(folder), Order::Ascending).enumerate()
            {
                work::step(1)?;
                if count == limits::RETIRED_ASSIGNMENTS {
                    let all = state.agents.added_by(self.name());
                    return Ok(all.filter_map(|child| child_above(&child.name)).collect());
                }
                found.extend(child_above(&row?.owner));
            }
        }
        Ok(found)
    }

    /// Returns the events by which those that this agent added outlast it. One that holds anything
    /// private goes to admin. Any other goes to the heir if that has all its rights, and otherwise to
    /// this agent's own parent.
    pub(super) fn adoptions(&self, heir: &Agent) -> Result<Vec<Event>> {
        let Some(own_parent) = &self.agent.added_by else { return Ok(Vec::new()) };
        // An heir below this agent is about to get a new parent itself.
        let heir = Some(self.of_other(heir))
            .filter(|heir| heir.lineage().all(|above| above.name != *self.name()));
        let (mut events, mut rows) = (Vec::new(), 0);
        let (admin, for_admin) = (AgentName::admin(), self.leading_to_private()?);
        for child in self.state.agents.added_by(self.name()).map(|child| self.of_other(child)) {
            rows += child.boundaries().count();
            limits::check("the retirement", rows, limits::ADOPTED_GRANTS, "grants to carry over")
                .map_err(|why| why.with_hint("first retire some of the agents that it added"))?;
            let (agent, cut) = (child.name(), child.cut_grants());
            let more = cut.keys().filter(|folder| !child.agent.grants.contains_key(*folder));
            let count = child.agent.grants.len() + more.count();
            limits::check("an agent that it added", count, limits::AGENT_GRANTS, "grants")?;
            for (folder, level) in cut {
                events.push(Event::Granted { agent: agent.clone(), folder, level: Some(level) });
            }
            let parent =
                heir.filter(|heir| heir.can_carry(child)).map_or(own_parent, |it| it.name());
            let parent = if for_admin.contains(agent) { &admin } else { parent };
            events.push(Event::AgentAdopted { agent: agent.clone(), parent: parent.clone() });
        }
        Ok(events)
    }
}

impl Deciding<'_> {
    pub(super) fn adopt(&mut self, name: &AgentName, parent: &AgentName) -> Result<()> {
        if !self.me().is_admin() {
            return Err(
                forbidden("only admin can give an agent a new parent").with_hint("ask admin")
            );
        }
        let agents = &self.state.agents;
        let (agent, parent) =
            (agents.active(name)?.name.clone(), agents.active(parent)?.name.clone());
        if agents.lineage(&parent).any(|above| above.name == agent) {
            let message = format!(
                "{parent} cannot be the parent of {agent}, since it is or descends from it"
            );
            return Err(Refusal::invalid(message).with_hint("choose another parent"));
        }
        let steps_below =
            |below: &Agent| agents.lineage(&below.name).position(|it| it.name == agent);
        let height = agents.by_name.all().filter_map(steps_below).max().unwrap_or(0);
        let steps = agents.lineage(&parent).count() + height;
        limits::check(
            "the chain from admin to its last agent",
            steps,
            limits::AGENT_DEPTH,
            "steps",
        )?;
        self.emit(Event::AgentAdopted { agent, parent });
        Ok(())
    }
}
