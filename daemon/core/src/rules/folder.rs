//! Changing a folder's settings, and the checks that they put on a write: a lease, a size cap, and
//! no secrets. `access.rs` says who reads a private folder.

use memhold_model::secret::Found;
use memhold_model::{Level, Path, Reason, Refusal, limits};

use super::deciding::Deciding;
use super::page;
use crate::events::{Event, Settings};
use crate::tables::Result;

#[derive(Clone, Debug)]
pub struct FolderCommand {
    pub folder: Path,
    pub settings: Settings,
    /// If this is true, the settings that are not given go back to being inherited.
    pub reset: bool,
}

pub(super) fn decide(deciding: &mut Deciding<'_>, command: &FolderCommand) -> Result<()> {
    let FolderCommand { folder, settings, reset } = command;
    // An agent needs nobody's help to hide or show a part of its own scratchpad.
    let is_own_choice = Settings { private: None, ..*settings } == Settings::default()
        && !reset
        && deciding.me().scratchpad().covers(folder)
        && deciding.rights.owns(folder)?;
    if !is_own_choice {
        deciding.rights.require_manage_all(folder, |_| false)?;
    }
    match settings.private {
        Some(true) => deciding.ready_for_privacy(folder)?,
        Some(false) => deciding.check_no_private_above(folder)?,
        None => {}
    }
    if settings.max_page_bytes.is_some_and(|cap| cap == 0 || cap as usize > limits::PAGE_BYTES) {
        let message = format!("a size cap is from 1 to {} bytes", limits::PAGE_BYTES);
        return Err(Refusal::invalid(message).with_path(folder));
    }
    let kept = deciding.state.folders.by_path.get(folder).filter(|_| !reset);
    let settings = settings.or(kept.copied().unwrap_or_default());
    deciding.emit(Event::FolderSet { folder: folder.clone(), settings });
    Ok(())
}

impl Deciding<'_> {
    /// Gives a folder an assignment of its own, so that it does not change hands with a folder above
    /// it. If nobody owns it, the caller does from now on.
    fn ready_for_privacy(&mut self, folder: &Path) -> Result<()> {
        if folder.key().is_empty() {
            let hint = "name a folder, or give the other agents `none` on the root";
            return Err(Refusal::invalid("the root cannot be private").with_hint(hint));
        }
        if self.state.pool.counts(folder).has_unfinished() {
            let message = format!("{folder} has work in the pool, so it cannot be private");
            let refusal = Refusal::new(Reason::Conflict, message).with_path(folder);
            return Err(refusal.with_hint("withdraw that work first"));
        }
        if self.state.owners.by_path.get(folder)?.is_some() {
            return Ok(());
        }
        let owner = self.state.owner(folder)?.unwrap_or_else(|| self.me().clone());
        self.assign(page::spelling(&self.state.pages.by_path, folder)?, &owner)
    }

    fn check_no_private_above(&self, folder: &Path) -> Result<()> {
        let outer = folder.folder_keys().find(|key| *key != folder.key()).map(Path::from_key);
        let Some(outer) = outer.and_then(|it| self.state.folders.private_above(&it)) else {
            return Ok(());
        };
        let message = format!("{folder} is private for as long as {outer} is");
        let refusal = Refusal::new(Reason::Conflict, message).with_path(folder);
        Err(refusal.with_hint("move the pages that others should read out of it"))
    }

    /// Refuses what would show a private folder to others. `what` completes "it cannot".
    pub fn check_not_private(&self, path: &Path, what: &str) -> Result<()> {
        let Some(folder) = self.state.folders.private_above(path) else { return Ok(()) };
        let message = format!("{folder} is private, so it cannot {what}");
        let refusal = Refusal::new(Reason::Conflict, message).with_path(path);
        Err(refusal.with_hint("first run `memhold folder set FOLDER --private=false`"))
    }

    /// Says whether a folder's standing rule accepts the caller's appends to a page that is not its own.
    pub fn accepts_appends(&self, path: &Path, exists: bool) -> Result<bool> {
        if self.state.folders.settings(path).accept_appends != Some(true) {
            return Ok(false);
        }
        let is_anothers = self.state.owner(path)?.map_or(exists, |owner| owner != *self.me());
        Ok(is_anothers
            && self.rights.level(path)? >= Level::Write
            && self.state.pool.unfinished(path)?.is_none())
    }

    /// Refuses a write without a lease in a folder that requires one.
    pub fn check_lease_optional(&self, path: &Path) -> Result<()> {
        if self.state.folders.settings(path).require_leases != Some(true) {
            return Ok(());
        }
        let message = format!("{path} is in a folder that requires a lease for every change");
        Err(Refusal::new(Reason::LeaseRequired, message).with_path(path))
    }

    pub fn allows_secrets(&self, path: &Path) -> bool {
        self.state.folders.settings(path).allow_secrets == Some(true)
    }

    pub fn check_secret(&self, path: &Path, found: Option<Found>) -> Result<()> {
        match found.filter(|_| !self.allows_secrets(path)) {
            Some(found) => Err(found.refusal(path).with_path(path)),
            None => Ok(()),
        }
    }

    /// Refuses a size over the folder's cap. A page that is over a cap set after it was written may
    /// still shrink.
    pub fn check_size_cap(&self, path: &Path, size: u32, size_before: u32) -> Result<()> {
        match self.state.folders.settings(path).max_page_bytes {
            Some(cap) if size > cap.max(size_before) => {
                let message =
                    format!("{path} would have {size} bytes; its folder's limit is {cap}");
                Err(Refusal::new(Reason::TooLarge, message).with_path(path).with_limit(cap.into()))
            }
            _ => Ok(()),
        }
    }
}
