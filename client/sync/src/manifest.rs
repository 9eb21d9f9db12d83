//! The hidden file that says which version each file was last the same as. Import, export and the
//! mirror all read it, to tell which side has changed. Entries that name no safe file are dropped
//! on loading.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use memhold_client::{Client, Reason, Refusal, Result, Revision, Sha256};
use memhold_model::{Path, fold, state_file};
use serde::{Deserialize, Serialize};

use crate::folder::{Folder, is_passed_over, page_of};

const FILE: &str = ".memhold-manifest.json";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Base {
    pub file: String,
    pub revision: Revision,
    pub sha256: Sha256,
}

pub struct Manifest {
    /// The folder of pages that the files are of.
    pub root: Path,
    /// The key is the file's folded name.
    pub bases: BTreeMap<String, Base>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    folder: String,
    files: BTreeMap<String, StoredBase>,
}

#[derive(Serialize, Deserialize)]
struct StoredBase {
    revision: u64,
    sha256: String,
}

impl Manifest {
    pub fn new(root: Path) -> Self {
        Self { root, bases: BTreeMap::new() }
    }

    pub fn load(folder: &Folder) -> Result<Option<Self>> {
        let flawed = |flaw: &dyn std::fmt::Display| {
            Refusal::invalid(format!("{} is unreadable: {flaw}", folder.path.join(FILE).display()))
                .with_hint("delete it; a file that differs from its page is then a conflict")
        };
        let bytes = match folder.read_own(FILE) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(Refusal::io("read the manifest"))?,
        };
        let stored = state_file::decode(folder.path.join(FILE).display(), &bytes)?;
        let stored: Stored = stored.map_err(|error| flawed(&error))?;
        let mut manifest =
            Self::new(Path::parse_folder(&stored.folder).map_err(|why| flawed(&why.message))?);
        for (file, base) in stored.files {
            let sha256 = base.sha256.parse().map_err(|why: Refusal| flawed(&why.message))?;
            if page_of(&manifest.root, &file).is_ok()
                && !file.starts_with('/')
                && is_passed_over(&file).is_none()
            {
                manifest.set(&file, Revision(base.revision), sha256);
            }
        }
        Ok(Some(manifest))
    }

    /// The folder's manifest, or a new one. `root` is by default the one that it names.
    pub fn load_for(folder: &Folder, root: Option<&str>) -> Result<Self> {
        match (Self::load(folder)?, root.map(Path::parse_folder).transpose()?) {
            (Some(manifest), Some(root)) if manifest.root != root => {
                let message = format!(
                    "{} holds the pages of {}, not of {root}",
                    folder.path.display(),
                    manifest.root
                );
                Err(Refusal::invalid(message).with_hint("use another directory"))
            }
            (manifest, root) => {
                Ok(manifest.unwrap_or_else(|| Self::new(root.unwrap_or_else(Path::root))))
            }
        }
    }

    pub fn save(&self, folder: &Folder) -> Result<()> {
        let stored = |base: &Base| {
            (
                base.file.clone(),
                StoredBase { revision: base.revision.0, sha256: base.sha256.to_string() },
            )
        };
        let stored = Stored {
            folder: self.root.to_string(),
            files: self.bases.values().map(stored).collect(),
        };
        folder.write(FILE, &state_file::encode(&stored), true)
    }

    pub fn get(&self, file: &str) -> Option<&Base> {
        self.bases.get(&fold(file))
    }

    pub fn set(&mut self, file: &str, revision: Revision, sha256: Sha256) {
        self.bases.insert(fold(file), Base { file: file.to_owned(), revision, sha256 });
    }

    pub fn remove(&mut self, file: &str) {
        self.bases.remove(&fold(file));
    }
}

impl Base {
    /// Whether this store ever had the version. If not, the files came from another store or from
    /// after its backup, and nothing in it supersedes them.
    pub async fn is_known(&self, client: &Client, page: &str) -> Result<bool> {
        match client.get_at(page, self.revision).await {
            Ok(then) => Ok(then.sha256 == self.sha256),
            Err(why) if why.reason == Reason::NotFound => Ok(false),
            Err(why) if matches!(why.reason, Reason::Erased | Reason::Forbidden) => Ok(true),
            Err(why) => Err(why),
        }
    }
}
