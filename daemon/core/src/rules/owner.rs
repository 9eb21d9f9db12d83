//! One owner for each page. A path's owner is its most specific assignment, and only the owner writes there.
//!
//! `check_owner` refuses a foreign write. The rest hands paths over, and ends the leases that a handover displaces.

use std::sync::Arc;

use memhold_model::{AgentName, LeaseEnd, Level, Path, Reason, Refusal, limits};

use super::deciding::Deciding;
use super::{page, pool};
use crate::events::{Event, Handover};
use crate::state::{Assignment, PageTable};
use crate::tables::{Folded, Order, Result, Span};

/// What to do with others' assignments beneath a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Beneath {
    Refuse,
    Keep,
    Take,
}

/// Who the caller believes owns a path.
#[derive(Clone, Debug)]
pub enum Expected {
    Anyone,
    Owner(Option<AgentName>),
}

#[derive(Clone, Debug)]
pub struct Assign {
    pub path: Path,
    pub agent: AgentName,
    pub expected: Expected,
    pub beneath: Beneath,
}

#[derive(Clone, Debug)]
pub enum OwnerCommand {
    Assign(Vec<Assign>),
    Unassign { path: Path, expected: Expected },
}

impl OwnerCommand {
    pub(super) fn action(&self) -> &'static str {
        match self {
            Self::Assign(_) => "assign",
            Self::Unassign { .. } => "unassign",
        }
    }
}

pub(super) fn decide(deciding: &mut Deciding<'_>, command: &OwnerCommand) -> Result<()> {
    let state = deciding.state;
    match command {
        OwnerCommand::Assign(items) => deciding.decide_each(items, assign),
        OwnerCommand::Unassign { path, expected } => {
            deciding.check_handover(path, expected, false)?;
            let Some(row) = state.owners.by_path.get(path)? else {
                return Err(Refusal::new(
                    Reason::NotFound,
                    format!("{path} has no assignment of its own"),
                )
                .with_hint("list the owners to see which path was assigned; a folder ends in /")
                .with_path(path));
            };
            let (owner, previous) = (state.owners.owner_above(path), Some(row.owner.clone()));
            deciding.emit(Event::Unassigned(Handover { path: row.path.clone(), owner, previous }));
            deciding.end_displaced_leases(path)
        }
    }
}

fn assign(deciding: &mut Deciding<'_>, item: &Assign) -> Result<()> {
    let (state, Assign { path, agent, expected, beneath }) = (deciding.state, item);
    deciding.check_handover(path, expected, *beneath == Beneath::Take)?;
    let agent = &state.agents.active(agent)?.name;
    let path = match state.pages.get(path)? {
        Some(page) => page.path.clone(),
        None => page::make_room(&state.pages.by_path, path)?,
    };
    let taken = deciding.contested(&path, *beneath, |owner| owner != agent)?;
    deciding.assign(path.clone(), agent)?;
    for row in taken {
        let (owner, previous) = (Some(agent.clone()), Some(row.owner.clone()));
        deciding.emit(Event::Unassigned(Handover { path: row.path.clone(), owner, previous }));
    }
    deciding.end_displaced_leases(&path)
}

impl Deciding<'_> {
    /// Checks that the caller owns `path`, or can come to by creating its page. Returns whether it
    /// is the latter.
    pub fn check_owner(&self, path: &Path, exists: bool, creates: bool) -> Result<bool> {
        let owner = self.state.owner(path)?;
        if owner.as_ref() == Some(self.me()) {
            return Ok(false);
        }
        if self.rights.level(path)? < Level::Read {
            return Err(self.rights.lacks(Level::Write, path));
        }
        if let Some(offered) = self.state.pool.unfinished(path)?.filter(|_| owner.is_none()) {
            return Err(pool::in_the_pool(Reason::NotOwner, &offered.work));
        }
        let message = match &owner {
            Some(owner) => format!("{path} belongs to {owner}"),
            None if exists => format!("{path} has no owner, so nobody can write it"),
            None if creates => return self.rights.require(Level::Write, path).map(|()| true),
            None => return Err(self.state.pages.not_found(path)),
        };
        let refusal = Refusal::new(Reason::NotOwner, message).with_path(path).with_owner(owner);
        let hint = "only its owner writes it; as a manager you can assign it, and admin can act as the owner";
        Err(if self.rights.manages(path)? { refusal.with_hint(hint) } else { refusal })
    }

    /// Readies a path for a new page and returns its spelling. If the caller `claims` the path, it
    /// becomes the owner.
    pub fn prepare_path(&mut self, pages: &PageTable, path: &Path, claims: bool) -> Result<Path> {
        let path = page::make_room(pages, path)?;
        pool::check_blocks_no_work(self.state, &path)?;
        if claims {
            self.check_blocks_nobody(&path)?;
            self.assign(path.clone(), self.me())?;
        }
        Ok(path)
    }

    /// A page and a folder cannot share a name, so a new page could lock an owner out of a path
    /// that it has not used yet.
    fn check_blocks_nobody(&self, path: &Path) -> Result<()> {
        let as_folder = Span::prefix(path.to_folder());
        let above = path.folder_keys().filter_map(|folder| folder.strip_suffix('/'));
        let above =
            above.filter_map(|name| self.state.owners.by_path.get(Folded(name)).transpose());
        for row in self.state.owners.by_path.rows(&as_folder, Order::Ascending).chain(above) {
            if row?.owner != *self.me() {
                let message =
                    format!("a page at {path} would block a path that another agent owns");
                return Err(Refusal::new(Reason::Exists, message).with_path(path));
            }
        }
        Ok(())
    }

    pub fn assign(&mut self, path: Path, agent: &AgentName) -> Result<()> {
        let previous = self.state.owner(&path)?;
        self.emit(Event::Assigned(Handover { path, owner: Some(agent.clone()), previous }));
        Ok(())
    }

    fn check_handover(&self, path: &Path, expected: &Expected, takes: bool) -> Result<()> {
        // A subfolder that stays with an assignment of its own does not change hands.
        let stays = |folder: &Path| {
            let nearest = self.state.owners.folders_above(folder).next();
            !takes && nearest.is_some_and(|row| row.path != *path && path.covers(&row.path))
        };
        self.rights.require_manage_all(path, stays)?;
        if let Some(listed) = self.state.pool.unfinished(path)? {
            return Err(pool::in_the_pool(Reason::Conflict, &listed.work));
        }
        let owner = self.state.owner(path)?;
        match expected {
            Expected::Owner(expected) if *expected != owner => {
                let name = |agent: &Option<AgentName>| {
                    agent.as_ref().map_or("nobody".to_owned(), AgentName::to_string)
                };
                let message =
                    format!("{path} belongs to {}, not to {}", name(&owner), name(expected));
                Err(Refusal::new(Reason::Conflict, message)
                    .with_hint("look at the owners again before you decide")
                    .with_path(path)
                    .with_owner(owner))
            }
            _ => Ok(()),
        }
    }

    /// The assignments beneath a folder whose owner `is_other`, if the caller said to take them.
    pub fn contested(
        &self,
        folder: &Path,
        beneath: Beneath,
        is_other: impl Fn(&AgentName) -> bool,
    ) -> Result<Vec<Arc<Assignment>>> {
        let mut taken = Vec::new();
        if beneath == Beneath::Keep || !folder.is_folder() {
            return Ok(taken);
        }
        for row in self.state.owners.beneath(folder) {
            let row = row?;
            if !is_other(&row.owner) {
                continue;
            }
            if beneath == Beneath::Refuse {
                if self.rights.reads(&row.path)? {
                    return Err(undecided(&row));
                }
                // What the caller cannot see it cannot take either, so it stays.
                continue;
            }
            taken.push(row);
            if taken.len() > limits::TAKEN_ASSIGNMENTS {
                let limit = limits::TAKEN_ASSIGNMENTS;
                let message =
                    format!("{folder} has more assignments to take than the limit, {limit}");
                return Err(Refusal::new(Reason::TooLarge, message)
                    .with_hint("take its subfolders first")
                    .with_path(folder)
                    .with_limit(limit as u64));
            }
        }
        Ok(taken)
    }

    /// Ends the leases in `path` whose holder no longer owns its page once the draft is applied.
    pub fn end_displaced_leases(&mut self, path: &Path) -> Result<()> {
        let leased = self.state.leases.paths_at(path);
        if leased.is_empty() {
            return Ok(());
        }
        let after = self.state_after();
        for path in leased {
            if let Some(lease) = after.leases.get(&path)
                && after.owner(&path)?.as_ref() != Some(&lease.agent)
            {
                self.end_lease_at(&path, LeaseEnd::OwnerChanged)?;
            }
        }
        Ok(())
    }
}

pub(crate) fn undecided(row: &Assignment) -> Refusal {
    let message = format!("{} is assigned to {}, and that would outrank this", row.path, row.owner);
    Refusal::new(Reason::Conflict, message)
        .with_hint("choose: --keep leaves such assignments as they are, and --take takes them")
        .with_path(&row.path)
        .with_owner(Some(&row.owner))
}
