//! Switching Claude Code's own memory off, and remembering what to put back.

use std::path::{Path, PathBuf};

use memhold_client::Sha256;
use serde::Deserialize;
use serde_json::{Value, json};

use super::json::JsonFile;
use crate::{Result, local};

const BUILTIN_MEMORY: &str = "autoMemoryEnabled";

#[derive(Deserialize)]
struct SavedSetting {
    earlier: Value,
}

pub struct Builtin {
    state_file: PathBuf,
    /// What the setting was, if it is `setup` that switched it off.
    earlier: Option<Value>,
}

impl Builtin {
    pub fn read(data: &Path, folder: &Path) -> Result<Self> {
        let name = Sha256::of(folder.as_os_str().as_encoded_bytes()).to_string();
        let state_file = data.join("local/projects").join(name);
        let earlier = local::load(&state_file)?.map(|saved: SavedSetting| saved.earlier);
        Ok(Self { state_file, earlier })
    }

    pub fn disable(&mut self, settings: &mut JsonFile) {
        let earlier = settings.fields.insert(BUILTIN_MEMORY.into(), json!(false));
        if earlier != Some(json!(false)) {
            self.earlier = Some(earlier.unwrap_or_default());
        }
    }

    pub fn restore(&mut self, settings: &mut JsonFile) {
        match self.earlier.take().filter(|_| is_disabled(settings)) {
            Some(Value::Null) => drop(settings.fields.shift_remove(BUILTIN_MEMORY)),
            Some(earlier) => drop(settings.fields.insert(BUILTIN_MEMORY.into(), earlier)),
            None => {}
        }
    }

    pub fn save(&self, data: &Path) -> Result<()> {
        let Some(earlier) = &self.earlier else {
            // The file usually does not exist, so a failure to remove it is ignored.
            let _ = std::fs::remove_file(&self.state_file);
            return Ok(());
        };
        local::folder(data, "projects")
            .and(local::save(&self.state_file, &json!({ "earlier": earlier })))
    }
}

pub fn is_disabled(settings: &JsonFile) -> bool {
    settings.fields.get(BUILTIN_MEMORY) == Some(&json!(false))
}
