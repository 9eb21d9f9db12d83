//! Changing an agent's grants. `access.rs` says what they then allow.

use std::collections::BTreeMap;

use memhold_model::{AgentName, LeaseEnd, Level, Path, Reason, Refusal, limits};

use super::access::forbidden;
use super::deciding::Deciding;
use super::owner::{self, Beneath};
use crate::events::Event;
use crate::tables::Result;

#[derive(Clone, Debug)]
pub struct GrantCommand {
    pub name: AgentName,
    /// There is at least one entry. A level of `None` removes the folder's grant.
    pub grants: BTreeMap<Path, Option<Level>>,
    pub beneath: Beneath,
}

pub(super) fn decide(deciding: &mut Deciding<'_>, command: &GrantCommand) -> Result<()> {
    let rights = deciding.rights;
    rights.require_manager("change grants")?;
    let agent = deciding.state.agents.active(&command.name)?;
    // Otherwise an agent could lift a limit that was put on it, or lock out its own manager.
    if rights.lineage().any(|above| above.name == agent.name) {
        let message = format!("{} cannot change the grants of {}", rights.name(), agent.name);
        let hint = "nobody changes its own grants, or those of an agent that it descends from";
        return Err(forbidden(message).with_hint(hint));
    }

    let mut after = agent.grants.clone();
    for (folder, level) in &command.grants {
        if rights.answers_for(&agent.name)? {
            deciding.check_within_reach(folder, level.unwrap_or(Level::None))?;
        } else {
            rights.require_manage_all(folder, |_| false)?;
        }
        if after.remove(folder).is_none() && level.is_none() {
            let message = format!("{} has no grant on {folder}", agent.name);
            return Err(Refusal::new(Reason::NotFound, message).with_path(folder));
        }
        if let Some(level) = level {
            after.insert(folder.clone(), *level);
        }
        let (agent, folder) = (agent.name.clone(), folder.clone());
        deciding.emit(Event::Granted { agent, folder, level: *level });
    }
    limits::check("the agent", after.len(), limits::AGENT_GRANTS, "grants")?;

    let hidden = command.grants.iter().filter(|(_, level)| **level == Some(Level::None));
    let mut outer: Option<&Path> = None;
    for (folder, _) in hidden {
        if !outer.is_some_and(|outer| outer.covers(folder)) {
            deciding.hide(&agent.name, folder, command.beneath)?;
            outer = Some(folder);
        }
    }
    Ok(())
}

impl Deciding<'_> {
    /// Refuses to grant a level that the caller does not have itself.
    pub fn check_within_reach(&self, folder: &Path, level: Level) -> Result<()> {
        if self.rights.reach(folder)? >= level {
            return Ok(());
        }
        let hint = "an agent can grant only what it has itself";
        Err(self.rights.lacks(level, folder).with_hint(hint))
    }

    /// Deals with what an agent owns in a folder where it is granted `none`. Ownership is itself
    /// the right to read, so the grant hides none of that, and the caller must say whether to keep
    /// or take it.
    fn hide(&mut self, agent: &AgentName, folder: &Path, beneath: Beneath) -> Result<()> {
        if beneath == Beneath::Keep {
            return Ok(());
        }
        let covering = self.state.assignment(folder)?.filter(|row| row.owner == *agent);
        if let (Some(row), Beneath::Refuse) = (&covering, beneath)
            && self.rights.reads(folder)?
        {
            return Err(owner::undecided(row));
        }
        let taken = self.contested(folder, beneath, |owner| owner == agent)?;
        if beneath == Beneath::Take {
            self.rights.require_manage_all(folder, |_| false)?;
            let inside = taken.iter().map(|row| &row.path);
            for path in covering.map(|_| folder).into_iter().chain(inside) {
                match self.state.pool.unfinished(path)? {
                    // A claim is not handed over: it goes back to the pool with its lease.
                    Some(_) => self.end_lease_at(path, LeaseEnd::OwnerChanged)?,
                    None => self.assign(path.clone(), self.me())?,
                }
            }
            self.end_displaced_leases(folder)?;
        }
        Ok(())
    }
}
