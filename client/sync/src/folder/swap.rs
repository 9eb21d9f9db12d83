//! Replacing or removing a file that someone may be saving at that very moment.
//!
//! Looking first and renaming afterwards would overwrite a save that came between the two. So the
//! file changes places with its successor in one step, and lives on under a hidden *held* name at
//! the top of the folder. Whatever was saved into it, even later, can be read there.

use std::io::{self, ErrorKind};

use cap_std::fs::{MetadataExt, Permissions, PermissionsExt};
use memhold_client::{Refusal, Result, Sha256};
use rustix::fs::{RenameFlags, renameat, renameat_with};
use rustix::io::Errno;

use super::{Folder, kept_name, split_parent};

const HELD_PREFIX: &str = ".memhold-held-";

pub fn new_held_name() -> String {
    format!("{HELD_PREFIX}{:016x}", fastrand::u64(..))
}

pub fn is_held(name: &str) -> bool {
    name.strip_prefix(HELD_PREFIX).is_some_and(|rest| u64::from_str_radix(rest, 16).is_ok())
}

/// Whether the file system cannot do this kind of rename, or the file is on another one.
fn is_unsupported(error: &io::Error) -> bool {
    let unsupported = [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP, Errno::XDEV];
    Errno::from_io_error(error).is_some_and(|errno| unsupported.contains(&errno))
}

impl Folder {
    /// Writes the next text of `file` under a held name.
    pub fn stage(&self, held: &str, file: &str, text: &str) -> Result<()> {
        // Without a sync, a power cut could leave the file empty, which would pass for an edit.
        let write = |old| self.write_new(held, text.as_bytes(), old, true);
        self.regular_file(file).and_then(write).map_err(|error| {
            let _ = self.remove_own(held);
            Refusal::io("write it")(error)
        })
    }

    /// Puts the staged `text` in the place of `file`, or with none takes the file away. What was
    /// there is then at `held`. Returns `false` if the file is no longer the one that was `read`.
    pub fn swap(
        &self,
        held: &str,
        file: &str,
        text: Option<&str>,
        read: Option<Sha256>,
    ) -> Result<bool> {
        let is_as_read = || self.read(file).is_ok_and(|now| now.sha256() == read);
        let (parent, name) = split_parent(file);
        let rename = || -> io::Result<()> {
            let parent = format!("./{parent}");
            if read.is_none() {
                self.dir.create_dir_all(&parent)?;
            }
            let parent = self.dir.open_dir(parent)?;
            let flags = if read.is_some() { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE };
            Ok(match text {
                Some(_) => renameat_with(&self.dir, held, &parent, name, flags),
                None => renameat(&parent, name, &self.dir, held),
            }?)
        };
        if !is_as_read() {
            return Ok(false);
        }
        match (rename(), text) {
            (Ok(()), _) => {
                self.make_private(held);
                if text.is_none() {
                    self.remove_empty_parents(file);
                }
                Ok(true)
            }
            (Err(error), _)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists) =>
            {
                Ok(false)
            }
            (Err(error), Some(text)) if is_unsupported(&error) => {
                let is_written = self.write_if(file, text.as_bytes(), true, is_as_read)?;
                if is_written {
                    self.remove_own(held)?;
                }
                Ok(is_written)
            }
            (Err(error), None) if is_unsupported(&error) => self.remove(file).map(|()| true),
            (Err(error), _) => Err(Refusal::io("replace it")(error)),
        }
    }

    /// A held file has left the folders that may have kept others from reading it.
    fn make_private(&self, held: &str) {
        if self.regular_file(held).is_ok_and(|found| found.is_some_and(|found| found.nlink() == 1))
        {
            let _ = self.dir.set_permissions(held, Permissions::from_mode(0o600));
        }
    }

    pub fn exists(&self, name: &str) -> bool {
        !matches!(self.inspect(name), Ok(None))
    }

    pub fn held_names(&self) -> Vec<String> {
        let entries = self.dir.entries().into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names.filter(|name| is_held(name)).collect()
    }

    /// [`Self::keep_beside`] for a held file that is not text.
    pub fn move_beside(&self, held: &str, file: &str) -> Result<String> {
        let kept = kept_name(file, Sha256::of(held));
        let parent = self.dir.create_dir_all(format!("./{}", split_parent(file).0));
        let moved = parent.and_then(|()| self.dir.rename(held, &self.dir, &kept));
        moved.map(|()| kept).map_err(Refusal::io("keep it"))
    }
}
