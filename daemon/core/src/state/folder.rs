//! The folders that have settings of their own. For each setting, the nearest folder that has it
//! decides.
//!
//! `rules/folder.rs` checks each write against them.

use memhold_model::Path;

use crate::events::Settings;
use crate::tables::{Folded, Resident, tables};

tables! {
    pub struct Folders {
        pub by_path: Resident<Path, Settings> = "folders",
    }
}

impl Folders {
    /// Returns the settings in force at a path, with every field present.
    pub fn settings(&self, path: &Path) -> Settings {
        let above = path.folder_keys().filter_map(|folder| self.by_path.get(Folded(folder)));
        above.copied().fold(Settings::default(), Settings::or).or(Settings::DEFAULTS)
    }
}
