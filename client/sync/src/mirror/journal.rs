//! What the mirror knows of a name beyond the manifest, kept in a hidden file so that it outlasts
//! a kill: a base that is no version, a step that is under way, and the files that were displaced.
//!
//! Each line of the file is one name's whole [`Entry`], and its last line counts. A checkpoint
//! moves what is settled into the manifest, so a mirror at rest has no journal.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::time::Instant;

use memhold_client::{Refusal, Result, Revision, Sha256};
use memhold_model::{fold, state_file};
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize};

use crate::folder::{Folder, is_held, is_passed_over, page_of};
use crate::manifest::{self, Manifest};

const FILE: &str = ".memhold-journal";

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    #[serde(deserialize_with = "revision")]
    pub revision: Revision,
    #[serde(deserialize_with = "sha256")]
    pub sha256: Sha256,
}

fn revision<'de, D: Deserializer<'de>>(from: D) -> Result<Revision, D::Error> {
    u64::deserialize(from).map(Revision)
}

fn sha256<'de, D: Deserializer<'de>>(from: D) -> Result<Sha256, D::Error> {
    String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
}

impl From<&manifest::Base> for Version {
    fn from(base: &manifest::Base) -> Self {
        Self { revision: base.revision, sha256: base.sha256 }
    }
}

/// The text that a file was made from. All of it has been stored, proposed or kept aside, so only
/// what the file changes in it is news.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Base {
    Version(Version),
    /// A save that is no version, since it was merged or refused. `page` is how that left the page.
    Save {
        text: String,
        page: Option<Version>,
    },
}

impl Base {
    pub fn of(saved: &str, page: Option<Version>) -> Self {
        match page {
            Some(version) if version.sha256 == Sha256::of(saved) => Self::Version(version),
            page => Self::Save { text: saved.to_owned(), page },
        }
    }

    pub fn sha256(&self) -> Sha256 {
        match self {
            Self::Version(version) => version.sha256,
            Self::Save { text, .. } => Sha256::of(text),
        }
    }

    pub fn page(&self) -> Option<Version> {
        match self {
            Self::Version(version) => Some(*version),
            Self::Save { page, .. } => *page,
        }
    }
}

/// A file that sync has replaced or removed. A save that was under way can still end up in it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Displaced {
    pub held: String,
    pub base: Base,
    /// Whether the next save of the file may have been made from this one, and not its successor.
    pub is_recent: bool,
    #[serde(skip, default = "Instant::now")]
    pub since: Instant,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// `after` is the last revision at which the path changed.
    Create {
        after: u64,
    },
    Revive {
        to: u64,
        deleted: u64,
    },
    /// The page gets the saved text or, if that had to be merged, `merged`.
    Replace {
        on: Version,
        merged: Option<String>,
    },
    Move {
        from: String,
        on: Version,
    },
    Delete {
        on: Version,
    },
}

/// A commit that may or may not have reached the daemon.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sending {
    pub request_id: String,
    pub message: String,
    /// The held name of the displaced file that was saved, if it was not the file itself.
    pub held: Option<String>,
    pub saved: String,
    pub action: Action,
    /// If it may be filed as a proposal, a revision that lies before that and after any earlier one.
    pub proposes_after: Option<u64>,
}

/// A swap of the file that may or may not have been made. Without a version, it removes the file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Swapping {
    pub held: String,
    pub version: Option<Version>,
}

/// The last save that was filed as a proposal.
#[derive(Clone, Serialize, Deserialize)]
pub struct Proposed {
    pub id: u64,
    pub saved: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    pub file: String,
    pub path: String,
    /// What the manifest said of the file when this was written.
    listed: Option<Version>,
    pub base: Option<Base>,
    pub displaced: Vec<Displaced>,
    pub sending: Option<Sending>,
    pub swapping: Option<Swapping>,
    pub proposed: Option<Proposed>,
}

impl Entry {
    /// Sets the base of the displaced file `held`, or else of the file itself.
    pub fn set_base(&mut self, held: Option<&str>, base: Base) {
        match held {
            None => self.base = Some(base),
            Some(held) => {
                if let Some(displaced) = self.displaced.iter_mut().find(|it| it.held == held) {
                    displaced.base = base;
                }
            }
        }
    }

    fn held_names(&self) -> impl Iterator<Item = &String> {
        self.displaced.iter().map(|it| &it.held).chain(self.swapping.iter().map(|it| &it.held))
    }

    /// Whether the manifest can say all of it.
    fn is_settled(&self) -> bool {
        !matches!(self.base, Some(Base::Save { .. }))
            && self.held_names().next().is_none()
            && self.sending.is_none()
            && self.proposed.is_none()
    }

    /// A line break comes first, so that a line that was cut short spoils no other.
    fn line(&self) -> Vec<u8> {
        #[derive(Serialize)]
        struct Line<'a> {
            format: u32,
            #[serde(flatten)]
            entry: &'a Entry,
        }
        let json = serde_json::to_vec(&Line { format: 1, entry: self }).unwrap_or_default();
        [b"\n", &json[..]].concat()
    }
}

#[derive(Default)]
struct State {
    /// The key is the file's folded name.
    entries: BTreeMap<String, Entry>,
    has_new_lines: bool,
    is_manifest_behind: bool,
}

/// The names of a round are settled side by side, and share it.
pub struct Journal(Mutex<State>);

impl Journal {
    pub fn load(folder: &Folder, manifest: &Manifest) -> Result<Self> {
        let bytes = match folder.read_own(FILE) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            bytes => bytes.map_err(Refusal::io("read the journal"))?,
        };
        let mut state = State { has_new_lines: !bytes.is_empty(), ..State::default() };
        for line in bytes.split(|byte| *byte == b'\n') {
            // The step that a cut line was to announce has not been taken.
            let Ok(entry) = state_file::decode::<Entry>(folder.path.join(FILE).display(), line)?
            else {
                continue;
            };
            if page_of(&manifest.root, &entry.file)
                .is_ok_and(|path| fold(&entry.path) == path.key())
                && !entry.file.starts_with('/')
                && is_passed_over(&entry.file).is_none()
                && entry.held_names().all(|held| is_held(held))
            {
                state.entries.insert(fold(&entry.file), entry);
            }
        }
        let mut unclaimed: HashSet<_> = folder.held_names().into_iter().collect();
        for entry in state.entries.values_mut() {
            for held in entry.held_names() {
                unclaimed.remove(held);
            }
            let listed = manifest.get(&entry.file).map(Version::from);
            // An import or an export has dealt with the file since, and knows better.
            if listed != entry.listed && listed.map(Base::Version) != entry.base {
                entry.resolve_swap(folder);
                entry.sending.take_if(|sending| sending.held.is_none());
                (entry.listed, entry.base) = (listed, listed.map(Base::Version));
            }
        }
        // The held files that no entry names were staged, and never put in place.
        unclaimed.iter().try_for_each(|held| folder.remove_own(held))?;
        Ok(Self(Mutex::new(state)))
    }

    /// The name's entry, or else one that says what the manifest does.
    pub fn entry(&self, manifest: &Manifest, file: &str) -> Result<Entry> {
        let path = page_of(&manifest.root, file)?.to_string();
        let entry = self.0.lock().entries.get(&fold(file)).cloned().unwrap_or_else(|| {
            let listed = manifest.get(file).map(Version::from);
            Entry { listed, base: listed.map(Base::Version), ..Entry::default() }
        });
        Ok(Entry { file: file.to_owned(), path, ..entry })
    }

    pub fn entries(&self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        self.0.lock().entries.values().filter(|entry| is_wanted(entry)).cloned().collect()
    }

    pub fn has_displaced(&self) -> bool {
        self.0.lock().entries.values().any(|entry| !entry.displaced.is_empty())
    }

    /// The entry counts for this process even if it cannot be written.
    pub fn record(&self, folder: &Folder, entry: &Entry, durable: bool) -> Result<()> {
        let mut state = self.0.lock();
        state.entries.insert(fold(&entry.file), entry.clone());
        state.has_new_lines = true;
        folder.append_own(FILE, &entry.line(), durable).map_err(Refusal::io("write the journal"))
    }

    /// Has the next checkpoint write the manifest, even if nothing in it has changed.
    pub fn rewrite_manifest(&mut self) {
        self.0.get_mut().is_manifest_behind = true;
    }

    pub fn checkpoint(&mut self, folder: &Folder, manifest: &mut Manifest) -> Result<()> {
        let state = self.0.get_mut();
        for entry in state.entries.values() {
            let listed = manifest.get(&entry.file).map(Version::from);
            match entry.base {
                Some(Base::Version(version)) if listed != Some(version) => {
                    manifest.set(&entry.file, version.revision, version.sha256);
                }
                None if listed.is_some() => manifest.remove(&entry.file),
                _ => continue,
            }
            state.is_manifest_behind = true;
        }
        if state.is_manifest_behind {
            manifest.save(folder)?;
            // The journal must not shrink on the disk before the manifest has changed there.
            folder.sync_names();
            state.is_manifest_behind = false;
        }
        if state.has_new_lines {
            state.entries.retain(|_, entry| {
                entry.listed = manifest.get(&entry.file).map(Version::from);
                !entry.is_settled()
            });
            let lines: Vec<_> = state.entries.values().map(Entry::line).collect();
            if lines.is_empty() {
                folder.remove_own(FILE)?;
            } else {
                folder.write(FILE, &lines.concat(), true)?;
            }
            state.has_new_lines = false;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_slice};

    use super::*;

    #[test]
    fn every_field_of_a_released_journal_is_read() {
        let journal = std::fs::read("../../tests/released/client-files/journal.jsonl").unwrap();
        for line in journal.split_inclusive(|byte| *byte == b'\n') {
            let entry: Entry = state_file::decode(FILE, line).unwrap().unwrap();
            let [now, then] = [&entry.line(), line].map(|it| from_slice::<Value>(it).unwrap());
            assert_json_diff::assert_json_include!(actual: now, expected: then);
        }
    }
}
