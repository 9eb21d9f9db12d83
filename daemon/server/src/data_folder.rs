//! The data folder's own files: its lock, the admin token and the address.
//!
//! `daemon.rs` and `offline.rs` hold a [`DataFolder`] for as long as they use the folder, so only
//! one process at a time works in it.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use memhold_model::{Sha256, Token, files};

use crate::error::Error;

const LOCK: &str = "lock";
const RESTORING: &str = "restoring";
const STAGED_TOKEN: &str = "admin.token.staged";
const STAGED_ADDRESS: &str = "address.staged";

/// A data folder that no other daemon can open until this is dropped or the process ends.
pub struct DataFolder {
    path: PathBuf,
    address: Option<File>,
    lock: File,
}

/// Closing the lock's file is not enough to unlock it: a child that the program has just forked
/// shares its locks until it execs.
impl Drop for DataFolder {
    fn drop(&mut self) {
        self.withdraw();
        let _ = self.lock.unlock();
    }
}

pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::File { path: path.to_owned(), source }
}

impl DataFolder {
    pub fn lock(path: &Path) -> Result<Self, Error> {
        let prepare = || {
            DirBuilder::new().recursive(true).mode(0o700).create(path)?;
            if fs::read_dir(path)?.next().is_none() {
                // A mounted volume may not be ours to change; the files in it are private anyway.
                let _ = fs::set_permissions(path, Permissions::from_mode(0o700));
                // The folder's own name must outlast a power cut, as what is put in it does.
                if let Ok(parent) = path.join("..").canonicalize().and_then(File::open) {
                    parent.sync_all()?;
                }
            }
            let mut options = OpenOptions::new();
            options.write(true).create(true).truncate(false).mode(0o600).open(path.join(LOCK))
        };
        let lock = prepare().map_err(at(path))?;
        match lock.try_lock() {
            Ok(()) if path.join(RESTORING).exists() => Err(Error::HalfRestored(path.to_owned())),
            Ok(()) => Ok(Self { path: path.to_owned(), address: None, lock }),
            Err(TryLockError::WouldBlock) => Err(Error::InUse(path.to_owned())),
            Err(TryLockError::Error(source)) => Err(at(path)(source)),
        }
    }

    /// Marks the folder as being restored, or clears the mark. No daemon starts on a marked folder.
    pub fn set_restoring(&self, is_restoring: bool) -> Result<(), Error> {
        let marker = self.path.join(RESTORING);
        let set = if is_restoring {
            files::write_private(&marker, "").map(drop)
        } else {
            fs::remove_file(&marker)
        };
        set.and_then(|()| File::open(&self.path)?.sync_all()).map_err(at(&marker))
    }

    pub fn admin_token(&self) -> Result<Option<Sha256>, Error> {
        let path = self.path.join(files::ADMIN_TOKEN);
        let unusable = |why: memhold_model::Refusal| {
            io::Error::other(format!("{}; start with --new-admin-token", why.message))
        };
        let token = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text.and_then(|text| Token::parse(&text).map_err(unusable)),
        };
        token.map(|token| Some(token.sha256())).map_err(at(&path))
    }

    /// Stages a new admin token, which [`Self::keep_token`] puts in place once the log has it. A
    /// crash can come between the two. With `reuses`, which is for a start that will not replace
    /// admin's token, the token that was staged before is taken again.
    pub fn stage_token(&self, reuses: bool) -> Result<Sha256, Error> {
        let path = self.path.join(STAGED_TOKEN);
        let earlier = fs::read_to_string(&path).ok().and_then(|text| Token::parse(&text).ok());
        let stage = || {
            let token = Token::generate()?;
            files::write_private(&path, token.expose())?;
            File::open(&self.path)?.sync_all().map(|()| token)
        };
        let token = match earlier {
            Some(token) if reuses => token,
            _ => stage().map_err(at(&path))?,
        };
        Ok(token.sha256())
    }

    pub fn unstage_token(&self) {
        // The log does not have this token, so it does no harm if the file stays.
        let _ = fs::remove_file(self.path.join(STAGED_TOKEN));
    }

    pub fn keep_token(&self) -> Result<(), Error> {
        files::rename(&self.path, STAGED_TOKEN, files::ADMIN_TOKEN).map_err(at(&self.path))
    }

    /// Publishes the daemon's URL for clients on this machine. The file is locked before it gets
    /// its name, so a client's probe of the lock never gets in the way.
    pub fn announce(&mut self, url: &str) -> Result<(), Error> {
        let write = || {
            let file = files::write_private(&self.path.join(STAGED_ADDRESS), url)?;
            file.lock()?;
            fs::rename(self.path.join(STAGED_ADDRESS), self.path.join(files::ADDRESS))?;
            Ok(file)
        };
        self.address = Some(write().map_err(at(&self.path))?);
        Ok(())
    }

    /// Takes the published URL back. Call this before the port is given up.
    pub fn withdraw(&mut self) {
        if self.address.take().is_some() {
            // Clients ignore an address file that is not locked, so it does no harm if the file
            // stays.
            let _ = fs::remove_file(self.path.join(files::ADDRESS));
        }
    }
}
