//! The files in a data folder through which a local client finds its daemon.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub const DEFAULT_LISTEN: &str = "127.0.0.1:7411";

/// The daemon's URL. The daemon holds a lock on this file, so an unlocked one is stale, and its
/// port may belong to another program by now.
pub const ADDRESS: &str = "address";

pub const ADMIN_TOKEN: &str = "admin.token";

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
