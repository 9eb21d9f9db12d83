//! Switching Claude Code's own memory off, and remembering what to put back.

use std::path::{Path, PathBuf};

use memhold_client::Sha256;
use serde::Deserialize;
use serde_json::{Value, json};

use super::file::JsonFile;
use super::settings::BUILTIN_MEMORY;
use crate::{Result, local};

#[derive(Deserialize)]
struct Memo {
    earlier: Value,
}

pub struct Builtin {
    memo: PathBuf,
    /// What the setting was, if it is `setup` that switched it off.
    earlier: Option<Value>,
}

impl Builtin {
    pub fn read(data: &Path, folder: &Path) -> Result<Self> {
        let name = Sha256::of(folder.as_os_str().as_encoded_bytes()).to_string();
        let memo = data.join("local/projects").join(name);
        Ok(Self { earlier: local::load(&memo)?.map(|memo: Memo| memo.earlier), memo })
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
        match &self.earlier {
            Some(earlier) => local::folder(data, "projects")
                .and(local::save(&self.memo, &json!({ "earlier": earlier }))),
            None => {
                // Usually there is none.
                let _ = std::fs::remove_file(&self.memo);
                Ok(())
            }
        }
    }
}

pub fn is_disabled(settings: &JsonFile) -> bool {
    settings.fields.get(BUILTIN_MEMORY) == Some(&json!(false))
}
