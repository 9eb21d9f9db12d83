//! The assignments of pages and folders to agents. `State::assignment` says which of them decides a
//! path.

use std::sync::Arc;

use memhold_model::{AgentName, Path, Revision};
use minicbor::{Decode, Encode};

use crate::events::{EventId, Handover};
use crate::tables::{Folded, Layered, Order, Resident, Result, Span, tables};

#[derive(Clone, Debug, Encode, Decode)]
pub struct Assignment {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub owner: AgentName,
    #[n(2)]
    pub revision: Revision,
}

tables! {
    pub struct Owners {
        pub by_path: Layered<Path, Assignment> = "owners",
        /// The folders' rows are also kept in memory, since finding an owner tries each folder
        /// above a page.
        of_folders: Resident<Path, Assignment> = "folder_owners",
        by_owner: Layered<(AgentName, Path), Path> = "owned",
    }
}

impl Owners {
    /// Returns the assignments of the folders that cover a path, with the nearest first.
    pub(crate) fn folders_above(&self, path: &Path) -> impl Iterator<Item = &Assignment> {
        path.folder_keys().filter_map(|folder| self.of_folders.get(Folded(folder)))
    }

    /// Returns the assignments strictly inside a folder.
    pub(crate) fn beneath(&self, folder: &Path) -> impl Iterator<Item = Result<Arc<Assignment>>> {
        self.by_path.rows(&Span::prefix(folder).after(folder), Order::Ascending)
    }

    /// Returns who would own a path if it had no assignment of its own.
    pub(crate) fn owner_above(&self, path: &Path) -> Option<AgentName> {
        let above = self.folders_above(path).find(|above| above.path != *path);
        above.map(|above| above.owner.clone())
    }

    /// Returns the paths inside a folder that are assigned to an agent.
    pub fn assigned_to<'a>(
        &'a self,
        agent: &AgentName,
        folder: &Path,
    ) -> impl Iterator<Item = Result<Arc<Path>>> + use<'a> {
        self.by_owner.rows(&Span::prefix((agent, folder)), Order::Ascending)
    }

    /// Returns the first path from this key on that is assigned to an agent.
    pub(crate) fn first_assigned_from(
        &self,
        agent: &AgentName,
        key: &str,
    ) -> Result<Option<Arc<Path>>> {
        self.by_owner.first(&Span::under(agent).from((agent, Folded(key))), Order::Ascending)
    }

    /// Makes `assigned` the path's own assignment, or removes that assignment if it is `None`.
    pub(super) fn apply(&mut self, handover: &Handover, assigned: Option<&AgentName>, id: EventId) {
        let path = &handover.path;
        if let Some(previous) = &handover.previous {
            self.by_owner.remove((previous, path));
        }
        let Some(owner) = assigned else {
            if path.is_folder() {
                self.of_folders.remove(path);
            }
            return self.by_path.remove(path);
        };
        let row = Assignment { path: path.clone(), owner: owner.clone(), revision: id.revision };
        if path.is_folder() {
            self.of_folders.put(path, row.clone());
        }
        self.by_path.put(path, row);
        self.by_owner.put((owner, path), path.clone());
    }
}
