//! One owner for each page. A path's owner is its most specific assignment, and only the owner
//! writes there.
//!
//! `check_owner` refuses a foreign write. The rest hands paths over, and ends the leases that a
//! handover displaces.

use std::collections::BTreeSet;
use std::sync::Arc;

use memhold_model::{AgentName, LeaseEnd, Level, Path, Reason, Refusal, limits, work};

use super::deciding::Deciding;
use super::{page, pool};
use crate::events::Event;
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
        OwnerCommand::Assign(items) => {
            // Each item reads all that is beneath its folder, so repeats would multiply the work.
            let mut folders = items.iter().map(|item| &item.path).filter(|path| path.is_folder());
            let mut named = BTreeSet::new();
            let has_repeats = !folders.all(|folder| named.insert(folder));
            let began = work::done();
            deciding.decide_each(items, |deciding, item| {
                let rows = if has_repeats { (work::done() - began) as usize } else { 0 };
                limits::check("the request", rows, limits::REASSIGNED_SCAN_ROWS, "rows to read")
                    .map_err(|why| why.with_hint("name each folder only once"))?;
                assign(deciding, item)
            })
        }
        OwnerCommand::Unassign { path, expected } => {
            deciding.check_handover(path, expected, false)?;
            let Some(row) = state.owners.by_path.get(path)? else {
                let message = format!("{path} has no assignment of its own");
                let hint = "list the owners to see which path was assigned; a folder ends in /";
                let refusal = Refusal::new(Reason::NotFound, message).with_path(path);
                return Err(refusal.with_hint(hint));
            };
            if state.folders.private_above(path) == Some(path) {
                deciding.check_not_private(path, "be left without an owner of its own")?;
            }
            deciding.emit(Event::unassigned(&row.path, state.owners.owner_above(path), &row.owner));
            deciding.end_displaced_leases(path)
        }
    }
}

fn assign(deciding: &mut Deciding<'_>, item: &Assign) -> Result<()> {
    let Assign { path, agent, expected, beneath } = item;
    deciding.check_handover(path, expected, *beneath == Beneath::Take)?;
    let agent = &deciding.state.agents.active(agent)?.name;
    let path = page::spelling(&deciding.state.pages.by_path, path)?;
    let taken = deciding.contested(&path, *beneath, |owner| owner != agent)?;
    deciding.assign(path.clone(), agent)?;
    for row in taken {
        deciding.emit(Event::unassigned(&row.path, Some(agent.clone()), &row.owner));
    }
    deciding.end_displaced_leases(&path)
}

impl Deciding<'_> {
    /// Checks that the caller owns `path`, or can come to own it by creating its page. Returns true
    /// in the second case.
    pub fn check_owner(&self, path: &Path, exists: bool, creates: bool) -> Result<bool> {
        let owner = self.state.owner(path)?;
        if owner.as_ref() == Some(self.me()) {
            return Ok(false);
        }
        if self.rights.level(path)? < Level::Read {
            return Err(self.rights.lacks(Level::Write, path));
        }
        if owner.is_none() {
            pool::check_not_offered(self.state, path, Reason::NotOwner)?;
        }
        let message = match &owner {
            Some(owner) => format!("{path} belongs to {owner}"),
            None if exists && self.state.is_unclaimed(path)? => {
                return self.rights.require(Level::Write, path).map(|()| true);
            }
            None if exists => format!("{path} has no owner, so nobody can write it"),
            None if creates => return self.rights.require(Level::Write, path).map(|()| true),
            None => return Err(self.state.pages.not_found(path)),
        };
        let refusal = Refusal::new(Reason::NotOwner, message).with_path(path).with_owner(owner);
        let hint = "only its owner writes it; as a manager you can assign it, and admin can act as the owner";
        Err(if self.rights.manages(path)? { refusal.with_hint(hint) } else { refusal })
    }

    /// Readies a path for a new page and returns its spelling. With `becomes_owner`, it is assigned
    /// to the caller.
    pub fn prepare_path(
        &mut self,
        pages: &PageTable,
        path: &Path,
        becomes_owner: bool,
    ) -> Result<Path> {
        let path = page::make_room(pages, path)?;
        pool::check_blocks_no_work(self.state, &path)?;
        if becomes_owner {
            self.check_blocks_nobody(&path)?;
            self.assign(path.clone(), self.me())?;
        }
        Ok(path)
    }

    /// A page and a folder cannot share a name, so a new page could lock an owner out of a path
    /// that it has not used yet.
    pub fn check_blocks_nobody(&self, path: &Path) -> Result<()> {
        let as_folder = Span::prefix(path.to_folder());
        let owners = &self.state.owners.by_path;
        let above = path.folder_keys().filter_map(|folder| folder.strip_suffix('/'));
        let above = above.filter_map(|name| owners.get(Folded(name)).transpose());
        for row in owners.rows(&as_folder, Order::Ascending).chain(above) {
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
        self.emit(Event::assigned(path, agent, previous));
        Ok(())
    }

    /// Checks that the caller may hand a path over, and that it has the owner that the caller
    /// expects.
    fn check_handover(&self, path: &Path, expected: &Expected, takes: bool) -> Result<()> {
        // A subfolder that stays with an assignment of its own does not change hands.
        let stays = |folder: &Path| {
            let nearest = self.state.owners.folders_above(folder).next();
            !takes && nearest.is_some_and(|row| row.path != *path && path.covers(&row.path))
        };
        self.rights.require_manage_all(path, stays)?;
        pool::check_not_offered(self.state, path, Reason::Conflict)?;
        let owner = self.state.owner(path)?;
        let Expected::Owner(expected) = expected else { return Ok(()) };
        if *expected == owner {
            return Ok(());
        }
        let is = owner.as_ref().map_or("nobody", AgentName::as_str);
        let not = expected.as_ref().map_or("nobody", AgentName::as_str);
        let message = format!("{path} belongs to {is}, not to {not}");
        let refusal = Refusal::new(Reason::Conflict, message).with_path(path).with_owner(owner);
        Err(refusal.with_hint("look at the owners again before you decide"))
    }

    /// Returns the assignments beneath a folder whose owner `is_other`, if the caller said to take
    /// them. If it said neither to take nor to keep them, one that it can see is refused.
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
            // A private folder changes hands only when it is named itself.
            let private = self.state.folders.private_above(&row.path);
            if !is_other(&row.owner) || private.is_some_and(|private| !private.covers(folder)) {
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
            let limit = limits::TAKEN_ASSIGNMENTS;
            if taken.len() > limit {
                let message =
                    format!("{folder} has more assignments to take than the limit, {limit}");
                let refusal = Refusal::new(Reason::TooLarge, message).with_limit(limit as u64);
                return Err(refusal.with_hint("take its subfolders first").with_path(folder));
            }
        }
        Ok(taken)
    }

    /// Ends the leases in `path` whose holder no longer owns its page once the draft is applied.
    pub fn end_displaced_leases(&mut self, path: &Path) -> Result<()> {
        let mut leased = self.state.leases.by_path.rows(&Span::at(path)).peekable();
        if leased.peek().is_none() {
            return Ok(());
        }
        let mut after = self.state.clone();
        after.apply_events(&self.own_header(), 0, &self.draft.events);
        for path in leased.map(|live| &live.lease.path) {
            if let Some(lease) = after.leases.get(path)
                && after.owner(path)?.as_ref() != Some(&lease.agent)
            {
                self.end_lease_at(path, LeaseEnd::OwnerChanged)?;
            }
        }
        Ok(())
    }
}

/// Makes the refusal for an assignment that the caller has said neither to keep nor to take.
pub(crate) fn undecided(row: &Assignment) -> Refusal {
    let message = format!("{} is assigned to {}, and that would outrank this", row.path, row.owner);
    Refusal::new(Reason::Conflict, message)
        .with_hint("choose: --keep leaves such assignments as they are, and --take takes them")
        .with_path(&row.path)
        .with_owner(Some(&row.owner))
}
