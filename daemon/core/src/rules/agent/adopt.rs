//! Giving an agent another parent in the place of the one that added it.
//!
//! An agent can do no more than its parent, so those that a retired agent added need a new one. A
//! retirement finds it for them, and first cuts their grants down to what was in effect, so that none
//! gains by it. Admin can also name a parent. The agent's grants then stay as they are.

use std::collections::{BTreeMap, BTreeSet};

use memhold_model::{AgentName, Level, Path, Refusal, limits};

use crate::events::Event;
use crate::rules::access::{Rights, forbidden};
use crate::rules::deciding::Deciding;
use crate::state::Agent;
use crate::tables::Result;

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

    /// Returns the events by which those that this agent added outlast it. Each goes to the heir if that
    /// has all its rights, and otherwise to this agent's own parent.
    pub(super) fn adoptions(&self, heir: &Agent) -> Result<Vec<Event>> {
        let Some(own_parent) = &self.agent.added_by else { return Ok(Vec::new()) };
        // An heir below this agent is about to get a new parent itself.
        let heir = Some(self.of_other(heir))
            .filter(|heir| heir.lineage().all(|above| above.name != *self.name()));
        let (mut events, mut rows) = (Vec::new(), 0);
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
