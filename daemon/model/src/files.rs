//! The files in a data folder through which a local client finds its daemon. The daemon writes
//! them, and the clients read them. An address counts only while the daemon holds the lock on its
//! file.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub const DEFAULT_LISTEN: &str = "127.0.0.1:7411";

/// The daemon's URL. The daemon holds a lock on this file, so an unlocked one is stale, and its
/// port may belong to another program by now.
pub const ADDRESS: &str = "address";

pub const ADMIN_TOKEN: &str = "admin.token";

/// The URL of the daemon that is serving the folder now, found without getting in the way of one
/// that starts. `NotFound` means that none is.
pub fn served_address(folder: &Path) -> io::Result<String> {
    let file = File::open(folder.join(ADDRESS))?;
    match file.try_lock_shared() {
        Err(TryLockError::WouldBlock) => Ok(io::read_to_string(file)?.trim().to_owned()),
        Err(TryLockError::Error(error)) => Err(error),
        Ok(()) => Err(io::ErrorKind::NotFound.into()),
    }
}

/// Durably writes one line to a file that only its owner can read.
pub fn write_private(path: &Path, line: &str) -> io::Result<File> {
    let mut file =
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    file.write_all(format!("{line}\n").as_bytes())?;
    file.sync_all()?;
    Ok(file)
}

/// Durably renames a file within its folder.
pub fn rename(folder: &Path, from: &str, to: &str) -> io::Result<()> {
    std::fs::rename(folder.join(from), folder.join(to))?;
    File::open(folder)?.sync_all()
}
