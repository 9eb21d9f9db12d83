//! The local folder. Every access goes through a handle that cannot leave it, and none follows a
//! symbolic link.

mod swap;
mod writers;

use std::fs::Permissions;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use memhold_client::{Reason, Refusal, Result, Sha256};
use memhold_model::limits;

pub use self::swap::{is_held, new_held_name};
pub use self::writers::Writers;
use crate::text::{self, Decoded};

/// Starts the name of each hidden file of ours.
pub const OWN_PREFIX: &str = ".memhold";
/// This marks the name of a file that holds an edit which could not be stored.
const KEPT_MARK: &str = ".memhold-conflict-";

pub struct Folder {
    dir: Dir,
    pub path: PathBuf,
}

/// Changes whenever a file does.
pub type Stamp = (u64, u64, i64, i64);

fn stamp(file: &Metadata) -> Stamp {
    (file.ino(), file.size(), file.ctime(), file.ctime_nsec())
}

/// What a name holds.
pub enum Local {
    Missing,
    Text {
        text: String,
        sha256: Sha256,
        is_converted: bool,
    },
    /// Something that is never a page, and what it is.
    Other(&'static str),
}

impl Local {
    pub fn sha256(&self) -> Option<Sha256> {
        if let Self::Text { sha256, .. } = self { Some(*sha256) } else { None }
    }
}

#[derive(Default)]
pub struct Scan {
    /// The files are sorted by name.
    pub files: Vec<(String, Stamp)>,
    /// What is passed over, and what it is.
    pub skipped: Vec<(String, &'static str)>,
    pub unreadable: Vec<(String, Refusal)>,
}

/// Says why a name is not copied either way, if it is not. A hidden page could otherwise become a
/// git hook.
pub fn is_passed_over(file: &str) -> Option<&'static str> {
    if file.split('/').any(|name| name.starts_with('.')) {
        Some("hidden")
    } else {
        file.contains(KEPT_MARK).then_some("an edit that sync kept aside")
    }
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let dir = Dir::open_ambient_dir(path, cap_std::ambient_authority());
        let dir = dir.map_err(Refusal::io(format!("open {}", path.display())))?;
        Ok(Self { dir, path: path.canonicalize().unwrap_or_else(|_| path.to_owned()) })
    }

    pub fn create(path: &Path) -> Result<Self> {
        std::fs::create_dir_all(path).map_err(Refusal::io(format!("make {}", path.display())))?;
        Self::open(path)
    }

    /// Keeps other imports, exports and mirrors out for as long as the file is open.
    pub fn lock(&self) -> Result<std::fs::File> {
        let file = std::fs::File::open(&self.path).map_err(Refusal::io("open the folder"))?;
        match file.try_lock() {
            Err(std::fs::TryLockError::WouldBlock) => {
                let message = format!("another memhold is working in {}", self.path.display());
                Err(Refusal::new(Reason::Busy, message)
                    .with_hint("stop its sync, or let it finish"))
            }
            // Some file systems have no locks.
            _ => Ok(file),
        }
    }

    /// Whether the folder is still the one at its path.
    pub fn is_in_place(&self) -> bool {
        use std::os::unix::fs::MetadataExt as _;
        let ours = self.dir.dir_metadata();
        let theirs = std::fs::metadata(&self.path);
        ours.ok()
            .zip(theirs.ok())
            .is_some_and(|(ours, theirs)| (ours.dev(), ours.ino()) == (theirs.dev(), theirs.ino()))
    }

    /// Tells this directory from others that mirror the same pages, without giving its path away.
    pub fn id(&self) -> String {
        let found = self.dir.dir_metadata().ok().map(|found| {
            let made = found.created().ok().map(|made| made.into_std());
            (found.ino(), made.and_then(|made| made.duration_since(std::time::UNIX_EPOCH).ok()))
        });
        let (inode, made) = found.unwrap_or_default();
        let described =
            format!("{} {inode} {}", self.path.display(), made.unwrap_or_default().as_nanos());
        Sha256::of(described).to_string()[..12].to_owned()
    }

    pub fn scan(&self) -> Scan {
        let mut scan = Scan::default();
        let mut folders = vec![String::new()];
        while let Some(folder) = folders.pop() {
            let entries = self
                .dir
                .read_dir(format!("./{folder}"))
                .and_then(Iterator::collect::<io::Result<Vec<_>>>);
            let entries = entries.map_err(|error| {
                scan.unreadable.push((folder.clone(), Refusal::io("list it")(error)))
            });
            for entry in entries.unwrap_or_default() {
                let name = entry.file_name();
                let file = format!("{folder}{}", name.to_string_lossy());
                match (is_passed_over(&file), entry.metadata()) {
                    _ if name.as_encoded_bytes().starts_with(OWN_PREFIX.as_bytes()) => {}
                    (Some(what), _) => scan.skipped.push((file, what)),
                    _ if name.to_str().is_none() => {
                        scan.unreadable.push((file, Refusal::invalid("its name is not UTF-8")))
                    }
                    (_, Ok(found)) if found.is_dir() => folders.push(file + "/"),
                    (_, Ok(found)) if found.is_file() => scan.files.push((file, stamp(&found))),
                    (_, Ok(found)) => scan.skipped.push((file, kind_of(&found))),
                    (_, Err(error)) if error.kind() == ErrorKind::NotFound => {}
                    (_, Err(error)) => scan.unreadable.push((file, Refusal::io("read it")(error))),
                }
            }
        }
        scan.files.sort();
        scan.skipped.sort();
        scan
    }

    /// Finds what is at a name, or else the first thing on the way to it that is not a folder. The
    /// flag is true for the former.
    fn inspect(&self, file: &str) -> io::Result<Option<(Metadata, bool)>> {
        for end in file.match_indices('/').map(|(at, _)| at).chain([file.len()]) {
            match self.dir.symlink_metadata(&file[..end]) {
                Ok(found) if end < file.len() && found.is_dir() => {}
                Ok(found) => return Ok(Some((found, end == file.len()))),
                Err(error) if error.kind() == ErrorKind::NotFound => break,
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    pub fn read(&self, file: &str) -> Result<Local> {
        let size = match self.inspect(file).map_err(Refusal::io("read it"))? {
            None => return Ok(Local::Missing),
            Some((found, true)) if found.is_file() => found.size() as usize,
            Some((found, _)) => return Ok(Local::Other(kind_of(&found))),
        };
        // UTF-16 can take twice the room of the page that it becomes.
        let most = 2 * limits::PAGE_BYTES + 2;
        let mut bytes = Vec::new();
        let read =
            self.dir.open(file).and_then(|opened| opened.take(most as u64).read_to_end(&mut bytes));
        read.map_err(Refusal::io("read it"))?;
        if size > most && !text::is_binary(&bytes) {
            limits::check("it", size, limits::PAGE_BYTES, "bytes")?;
        }
        let (text, is_converted) =
            match if size > most { Decoded::Binary } else { text::decode(bytes)? } {
                Decoded::Exact(text) => (text, false),
                Decoded::Converted(text) => (text, true),
                Decoded::Binary => return Ok(Local::Other("binary")),
            };
        limits::check("it", text.len(), limits::PAGE_BYTES, "bytes")?;
        Ok(Local::Text { sha256: Sha256::of(&text), text, is_converted })
    }

    /// Whether the file holds exactly the bytes with this hash.
    pub fn has_bytes(&self, file: &str, sha256: Sha256) -> bool {
        let is_small = |(found, is_it): (Metadata, bool)| {
            is_it && found.is_file() && found.size() as usize <= limits::PAGE_BYTES
        };
        self.inspect(file).ok().flatten().is_some_and(is_small)
            && self.dir.read(file).is_ok_and(|bytes| Sha256::of(bytes) == sha256)
    }

    pub fn read_own(&self, name: &str) -> io::Result<Vec<u8>> {
        self.dir.read(name)
    }

    /// Adds to a hidden file of ours, which only its owner can read.
    pub fn append_own(&self, name: &str, bytes: &[u8], durable: bool) -> io::Result<()> {
        self.regular_file(name)?;
        let mut opened =
            self.dir.open_with(name, OpenOptions::new().append(true).create(true).mode(0o600))?;
        opened.write_all(bytes)?;
        if durable { opened.sync_data() } else { Ok(()) }
    }

    /// Removes a hidden file of ours, if it is there.
    pub fn remove_own(&self, name: &str) -> Result<()> {
        match self.dir.remove_file(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(Refusal::io(format!("remove {name}"))),
        }
    }

    /// Makes the names at the top of the folder outlast a power cut, where the system can.
    pub fn sync_names(&self) {
        let _ = self.dir.open(".").and_then(|top| top.sync_all());
    }

    /// The file at a name, if there is one. Anything else there is an error.
    fn regular_file(&self, file: &str) -> io::Result<Option<Metadata>> {
        match self.inspect(file)? {
            Some((found, true)) if found.is_file() => Ok(Some(found)),
            Some((found, _)) => Err(io::Error::other(format!("{} is in the way", kind_of(&found)))),
            None => Ok(None),
        }
    }

    /// Writes `staged`, which is to take the place of `old` and so gets its permissions.
    fn write_new(
        &self,
        staged: &str,
        bytes: &[u8],
        old: Option<Metadata>,
        durable: bool,
    ) -> io::Result<()> {
        let mut opened =
            self.dir.open_with(staged, OpenOptions::new().write(true).create_new(true))?;
        if let Some(old) = old {
            opened.set_permissions(old.permissions())?;
        }
        opened.write_all(bytes)?;
        if durable { opened.sync_all() } else { Ok(()) }
    }

    /// Makes the file appear whole, in place of any other. A `durable` one also outlasts a power cut.
    pub fn write(&self, file: &str, bytes: &[u8], durable: bool) -> Result<()> {
        self.write_if(file, bytes, durable, || true).map(drop)
    }

    /// Does what [`Self::write`] does, unless `may` says no at the last moment.
    fn write_if(
        &self,
        file: &str,
        bytes: &[u8],
        durable: bool,
        may: impl Fn() -> bool,
    ) -> Result<bool> {
        let (parent, _) = split_parent(file);
        // A mirror clears away the held files that a kill has left at the top of its folder.
        let staged = format!("{parent}{}", new_held_name());
        let write = || {
            let old = self.regular_file(file)?;
            self.dir.create_dir_all(format!("./{parent}"))?;
            self.write_new(&staged, bytes, old, durable)?;
            if may() { self.dir.rename(&staged, &self.dir, file).map(|()| true) } else { Ok(false) }
        };
        let mut written = write();
        // Whoever empties the folder can take the staged file, or its parent, along.
        for _ in 0..3 {
            if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                written = write();
            }
        }
        if !matches!(written, Ok(true)) {
            let _ = self.dir.remove_file(&staged);
        }
        written.map_err(Refusal::io("write it"))
    }

    /// Removes a file, and the folders that this leaves empty.
    pub fn remove(&self, file: &str) -> Result<()> {
        self.dir.remove_file(file).map_err(Refusal::io("remove it"))?;
        self.remove_empty_parents(file);
        Ok(())
    }

    fn remove_empty_parents(&self, file: &str) {
        for (at, _) in file.rmatch_indices('/') {
            if self.dir.remove_dir(&file[..at]).is_err() {
                break;
            }
        }
    }

    /// Saves text beside a file, under a name that is never synced, and returns that name.
    pub fn keep_beside(&self, file: &str, text: &str) -> Result<String> {
        let kept = kept_name(file, Sha256::of(text));
        self.write(&kept, text.as_bytes(), true).map(|()| kept)
    }

    pub fn set_writable(&self, file: &str, is_writable: bool) {
        let Ok(Some((found, true))) = self.inspect(file) else { return };
        let mode = if is_writable { found.mode() | 0o200 } else { found.mode() & !0o222 };
        if found.is_file() && mode != found.mode() {
            // The mode is only a sign to editors, since the daemon is what refuses a foreign write.
            // So a failure is ignored.
            let _ = self.dir.set_permissions(
                file,
                cap_std::fs::Permissions::from_std(Permissions::from_mode(mode)),
            );
        }
    }
}

/// The parent ends in a slash, unless it is empty.
pub fn split_parent(file: &str) -> (&str, &str) {
    file.split_at(file.rfind('/').map_or(0, |at| at + 1))
}

fn kept_name(file: &str, hash: Sha256) -> String {
    let (parent, name) = split_parent(file);
    let (stem, extension) =
        name.split_at(name.rfind('.').filter(|at| name.len() - at <= 10).unwrap_or(name.len()));
    let stem = memhold_model::markdown::cut(stem, 200);
    format!("{parent}{stem}{KEPT_MARK}{}{extension}", &hash.to_string()[..8])
}

fn kind_of(found: &Metadata) -> &'static str {
    match found.file_type() {
        kind if kind.is_symlink() => "a symbolic link",
        kind if kind.is_dir() => "a folder",
        kind if kind.is_file() => "a file with the name of a folder",
        _ => "not a regular file",
    }
}

/// A page's name within the local folder that mirrors `root`.
pub fn file_of(root: &memhold_model::Path, page: &str) -> String {
    page.split_inclusive('/').skip(root.key().matches('/').count()).collect()
}

pub fn page_of(root: &memhold_model::Path, file: &str) -> Result<memhold_model::Path> {
    memhold_model::Path::parse_page(&format!("{root}{file}"))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_write_outlasts_the_emptying_of_its_folder() {
        let scratch = tempfile::tempdir().unwrap();
        let (folder, is_emptied) = (Folder::open(scratch.path()).unwrap(), Cell::new(false));
        let written = folder.write_if("d/a.md", b"kept", true, || {
            is_emptied.replace(true) || std::fs::remove_dir_all(scratch.path().join("d")).is_ok()
        });
        assert!(written.unwrap());
        assert_eq!(std::fs::read(scratch.path().join("d/a.md")).unwrap(), b"kept");
    }
}
