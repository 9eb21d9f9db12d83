//! What lets `mcp`, `hook` and `setup` work on one person's machine with nothing set up: a daemon in
//! the background, and an agent for each project. Their files are in the data folder's `local/`.

pub mod agent;
pub mod background;
pub mod repository;
pub mod window;

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use memhold_client::Refusal;
use memhold_model::state_file;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// A folder in `local/`, which only the user can read.
pub fn folder(data: &Path, name: &str) -> Result<PathBuf> {
    let folder = data.join("local").join(name);
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    made.map_err(Error::io(&format!("create {}", folder.display()))).map(|()| folder)
}

/// Waits for a lock that lasts until the file is dropped.
async fn lock(path: PathBuf) -> Result<File> {
    let what = format!("lock {}", path.display());
    let locking = tokio::task::spawn_blocking(move || {
        let file = File::options().create(true).append(true).open(path)?;
        file.lock().map(|()| file)
    });
    locking.await.unwrap_or_else(|error| Err(io::Error::other(error))).map_err(Error::io(&what))
}

/// Reads a state file. A damaged one is an error, since what it held cannot be made again.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        bytes => bytes.map_err(Error::io(&format!("read {}", path.display())))?,
    };
    let unreadable = |error| {
        Refusal::invalid(format!("{} is unreadable: {error}", path.display()))
            .with_hint("correct the file, or delete it")
    };
    Ok(Some(state_file::decode(path.display(), &bytes)?.map_err(unreadable)?))
}

pub fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(&state_file::encode(value))?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(Error::io(&format!("write {}", path.display())))
}
