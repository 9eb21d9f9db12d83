//! The folders that have settings of their own. For each setting, the nearest folder that has it decides.

use memhold_model::Path;

use crate::events::Settings;
use crate::tables::{Folded, Resident, tables};

tables! {
    pub struct Folders {
        pub by_path: Resident<Path, Settings> = "folders",
    }
}

impl Folders {
    /// The settings in force at a path, with every field present.
    pub fn settings(&self, path: &Path) -> Settings {
        let nearest_first =
            path.folder_keys().filter_map(|folder| self.by_path.get(Folded(folder)));
        nearest_first.copied().fold(Settings::default(), Settings::or).or(Settings::DEFAULTS)
    }
}
