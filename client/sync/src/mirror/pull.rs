//! Making a file as its page is, and looking after the file that this displaces until no save can
//! reach it any more.

use std::cell::LazyCell;
use std::time::{Duration, Instant};

use memhold_client::{Result, Sha256};
use memhold_model::fold;

use super::journal::{Base, Displaced, Entry, Swapping};
use super::settle::Pair;
use super::{Mirror, Names};
use crate::folder::{Folder, Local, Writers, new_held_name};

impl Entry {
    fn end_swap(&mut self, folder: &Folder, is_swapped: bool) {
        let Some(Swapping { held, version }) = self.swapping.take().filter(|_| is_swapped) else {
            return;
        };
        let old = std::mem::replace(&mut self.base, version.map(Base::Version));
        if let Some(base) = old.filter(|_| folder.exists(&held)) {
            self.displaced.push(Displaced { held, base, is_recent: true, since: Instant::now() });
        }
    }

    /// Works out from the files whether a swap that was cut short had been made.
    pub fn resolve_swap(&mut self, folder: &Folder) {
        let Some(Swapping { held, version }) = &self.swapping else { return };
        let is_swapped = match version {
            None => folder.exists(held),
            Some(version) if folder.exists(held) => !folder.has_bytes(held, version.sha256),
            // The staged file has become the file, unless someone has cleaned it away.
            Some(_) => folder.exists(&self.file) && self.has_changed(folder),
        };
        self.end_swap(folder, is_swapped);
    }

    fn has_changed(&self, folder: &Folder) -> bool {
        let base = self.base.as_ref().map(Base::sha256);
        matches!(folder.read(&self.file), Ok(Local::Text { sha256, .. }) if Some(sha256) != base)
    }
}

impl Pair<'_> {
    /// Makes the file hold the page's text, or go. Returns `false` if it has changed since it was
    /// `read`, which must be as its base is.
    pub fn pull(&mut self, read: Option<Sha256>) -> Result<bool> {
        let folder = &self.mirror.folder;
        let held = new_held_name();
        let text = self.page.as_ref().map(|page| page.text.clone());
        if let Some(text) = &text {
            folder.stage(&held, &self.entry.file, text)?;
        }
        self.entry.swapping = Some(Swapping { held: held.clone(), version: self.version() });
        let swapped = self
            .announce()
            .and_then(|()| folder.swap(&held, &self.entry.file, text.as_deref(), read));
        let is_swapped = matches!(swapped, Ok(true));
        self.entry.end_swap(folder, is_swapped);
        // While the journal announces the swap, the staged file is what shows that it was not made.
        self.record()?;
        if !is_swapped {
            folder.remove_own(&held)?;
        }
        swapped
    }
}

impl Mirror {
    /// Deletes the displaced files that are older than `age`, hold no new save and are not open for
    /// writing. Returns the names that have a save to store first.
    pub(super) fn release_displaced(&self, age: Duration) -> Result<Names> {
        let mut saved = Names::new();
        let now = Instant::now();
        let writers = LazyCell::new(Writers::now);
        for mut entry in self.journal.entries(|entry| !entry.displaced.is_empty()) {
            let has_changed = entry.has_changed(&self.folder);
            let mut is_updated = false;
            for mut displaced in std::mem::take(&mut entry.displaced) {
                let is_old = now.duration_since(displaced.since) >= age;
                // The writers are listed before the file is read, so that a last write is seen.
                let is_closed = is_old && !writers.have(&displaced.held);
                let has_save = match self.folder.read(&displaced.held) {
                    Ok(Local::Missing) => false,
                    Ok(Local::Text { sha256, .. }) => sha256 != displaced.base.sha256(),
                    Ok(Local::Other(_)) | Err(_) => true,
                };
                if has_save || (displaced.is_recent && has_changed) {
                    saved.insert(fold(&entry.file), entry.file.clone());
                } else if is_closed {
                    self.folder.remove_own(&displaced.held)?;
                    is_updated = true;
                    continue;
                } else if is_old {
                    is_updated |= std::mem::take(&mut displaced.is_recent);
                }
                entry.displaced.push(displaced);
            }
            if is_updated {
                // The checkpoint that follows writes it again, and reports a failure.
                let _ = self.journal.record(&self.folder, &entry, false);
            }
        }
        Ok(saved)
    }
}
