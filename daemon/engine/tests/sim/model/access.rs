//! What an agent may do, and changing its grants.

use memhold_model::Level;
use memhold_model::Reason::*;

use super::{Model, Outcome, check, folder};
use crate::op::{Beneath, FOLDERS, Path};

impl Model {
    /// The agent, the one that added it, and so on up to admin.
    pub(super) fn lineage<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        std::iter::successors(Some(name), |name| self.agents[*name].added_by.as_deref())
    }

    /// The nearest grant, as far as the agent's adder can go itself.
    pub fn level(&self, name: &str, path: Path) -> Level {
        let agent = &self.agents[name];
        let granted = agent.grants.get(folder(path)).or(agent.grants.get("/"));
        let limit = agent.added_by.as_ref().map_or(Level::Manage, |adder| self.reach(adder, path));
        granted.map_or(Level::None, |level| limit.min(*level))
    }

    pub(super) fn reach(&self, name: &str, path: Path) -> Level {
        self.level(name, path).max(if self.owns(name, path) { Level::Write } else { Level::None })
    }

    pub fn reads(&self, name: &str, path: Path) -> bool {
        self.reach(name, path) >= Level::Read
    }

    pub fn manages(&self, name: &str, path: Path) -> bool {
        self.level(name, path) == Level::Manage
    }

    pub(super) fn is_manager(&self, name: &str) -> bool {
        FOLDERS.into_iter().chain(["/"]).any(|folder| self.manages(name, folder))
    }

    pub(super) fn grant(
        &mut self,
        me: &str,
        name: &str,
        folder: Path,
        level: Option<Level>,
        beneath: Beneath,
    ) -> Outcome {
        check(self.is_manager(me), Forbidden)?;
        self.active(name)?;
        check(self.lineage(me).all(|above| above != name), Forbidden)?;
        let may = match self.answers_for(me, name) {
            true => self.reach(me, folder) >= level.unwrap_or(Level::None),
            false => self.manages(me, folder),
        };
        check(may, Forbidden)?;
        check(level.is_some() || self.agents[name].grants.contains_key(folder), NotFound)?;
        if level == Some(Level::None) {
            self.hide(me, name, folder, beneath)?;
        }
        let grants = &mut self.agents.get_mut(name).unwrap().grants;
        grants.remove(folder);
        grants.extend(level.map(|level| (folder, level)));
        Ok(())
    }

    /// What the agent owns in a folder that is hidden from it.
    fn hide(&mut self, me: &str, name: &str, hidden: Path, beneath: Beneath) -> Outcome {
        let owned = self.assigned.iter().filter(|(at, by)| folder(at) == hidden && *by == name);
        let owned: Vec<_> = owned.map(|(path, _)| *path).collect();
        match beneath {
            Beneath::Keep => Ok(()),
            Beneath::Refuse => check(!owned.iter().any(|path| self.reads(me, path)), Conflict),
            Beneath::Take => {
                check(self.manages(me, hidden), Forbidden)?;
                self.assigned.extend(owned.into_iter().map(|path| (path, me.to_owned())));
                Ok(())
            }
        }
    }
}
