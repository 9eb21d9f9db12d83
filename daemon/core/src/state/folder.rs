//! The folders that have settings of their own. For each setting, the nearest folder that has it
//! decides.
//!
//! `rules/folder.rs` checks each write against them.

use memhold_model::Path;

use crate::events::Settings;
use crate::tables::{Folded, Resident, Result, Span, tables};

tables! {
    pub struct Folders {
        pub by_path: Resident<Path, Settings> = "folders",
        /// The folders that were made private. Each has an assignment of its own.
        private: Resident<Path, Path> = "private_folders",
    }
}

impl Folders {
    /// Returns the settings in force at a path, with every field present.
    pub fn settings(&self, path: &Path) -> Settings {
        let above = path.folder_keys().filter_map(|folder| self.by_path.get(Folded(folder)));
        let nearest = above.copied().fold(Settings::default(), Settings::or);
        let private = Some(self.private_above(path).is_some());
        Settings { private, ..nearest }.or(Settings::DEFAULTS)
    }

    /// Returns the folders on which the rule that accepts appends was set.
    pub fn accepting_appends(&self) -> Result<Vec<Path>> {
        let mut folders = Vec::new();
        for row in self.by_path.scan(&Span::all()) {
            let (key, settings) = row?;
            if settings.accept_appends == Some(true) {
                folders.push(Path::from_key(&String::from_utf8_lossy(&key)));
            }
        }
        Ok(folders)
    }

    pub(crate) fn all_private(&self) -> impl Iterator<Item = &Path> {
        self.private.all()
    }

    pub(crate) fn has_private(&self) -> bool {
        self.private.count() > 0
    }

    /// Returns the nearest private folder that covers a path.
    pub fn private_above(&self, path: &Path) -> Option<&Path> {
        if !self.has_private() {
            return None;
        }
        path.folder_keys().find_map(|folder| self.private.get(Folded(folder)))
    }

    pub(super) fn set(&mut self, folder: &Path, settings: Settings) {
        self.by_path.put(folder, settings);
        if settings.private == Some(true) {
            self.private.put(folder, folder.clone());
        } else if self.private.get(folder).is_some() {
            self.private.remove(folder);
        }
    }
}
