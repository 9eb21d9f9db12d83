//! Who owns a path.

use memhold_model::Level;
use memhold_model::Reason::*;

use super::{Model, Outcome, check, folder};
use crate::op::{Beneath, Name, Path};

impl Model {
    pub fn owner(&self, path: Path) -> Option<&Name> {
        self.assigned.get(path).or(self.assigned.get(folder(path)).filter(|_| !self.in_pool(path)))
    }

    pub(super) fn owns(&self, name: &str, path: Path) -> bool {
        self.owner(path).is_some_and(|owner| owner == name)
    }

    /// Checks that the agent owns the path, or is free to create its page.
    pub(super) fn check_owner(&self, me: &str, path: Path, creates: bool) -> Outcome {
        if self.owns(me, path) {
            return Ok(());
        }
        check(self.reads(me, path), Forbidden)?;
        let is_taken = self.owner(path).is_some() || self.pages.contains_key(path);
        check(!is_taken && !self.in_pool(path), NotOwner)?;
        check(creates, NotFound)?;
        check(self.level(me, path) >= Level::Write, Forbidden)
    }

    pub(super) fn take_if_free(&mut self, me: &str, path: Path) {
        if self.owner(path).is_none() {
            self.assigned.insert(path, me.into());
        }
    }

    pub(super) fn assign(
        &mut self,
        me: &str,
        path: Path,
        to: &str,
        expected: &Option<Option<Name>>,
        beneath: Beneath,
    ) -> Outcome {
        check(self.manages(me, path), Forbidden)?;
        check(!self.in_pool(path), Conflict)?;
        check(expected.as_ref().is_none_or(|owner| owner.as_ref() == self.owner(path)), Conflict)?;
        self.active(to)?;
        self.assigned.insert(path, to.into());
        let is_contested = |at: Path, owner: &str| folder(at) == path && owner != to;
        match beneath {
            Beneath::Keep => {}
            Beneath::Take => self.assigned.retain(|at, owner| !is_contested(at, owner)),
            Beneath::Refuse => {
                check(!self.assigned.iter().any(|(at, owner)| is_contested(at, owner)), Conflict)?
            }
        }
        Ok(())
    }

    pub(super) fn unassign(&mut self, me: &str, path: Path) -> Outcome {
        check(self.manages(me, path), Forbidden)?;
        check(!self.in_pool(path), Conflict)?;
        self.assigned.remove(path).map(drop).ok_or(NotFound)
    }
}
