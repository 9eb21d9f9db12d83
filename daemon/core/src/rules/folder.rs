//! Changing a folder's settings, and the checks that they put on a write: a lease, a size cap, and
//! no secrets.

use memhold_model::secret::Found;
use memhold_model::{Path, Reason, Refusal, limits};

use super::deciding::Deciding;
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
    deciding.rights.require_manage_all(folder, |_| false)?;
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
