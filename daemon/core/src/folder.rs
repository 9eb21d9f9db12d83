//! Folder settings. For each one, the nearest folder that has it decides.

use memhold_model::secret::Found;
use memhold_model::{Path, Reason, Refusal, limits};
use minicbor::{Decode, Encode};

use crate::decide::Deciding;
use crate::record::Event;
use crate::{Result, State};

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct Settings {
    #[n(0)]
    pub require_leases: Option<bool>,
    #[n(1)]
    pub max_page_bytes: Option<u32>,
    #[n(2)]
    pub allow_secrets: Option<bool>,
}

impl Settings {
    const DEFAULTS: Self = Self {
        require_leases: Some(false),
        max_page_bytes: Some(limits::PAGE_BYTES as u32),
        allow_secrets: Some(false),
    };

    fn or(self, other: Self) -> Self {
        Self {
            require_leases: self.require_leases.or(other.require_leases),
            max_page_bytes: self.max_page_bytes.or(other.max_page_bytes),
            allow_secrets: self.allow_secrets.or(other.allow_secrets),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Command {
    pub folder: Path,
    pub settings: Settings,
    pub reset: bool,
}

impl State {
    /// The settings in force at a path, with every field present.
    pub fn settings(&self, path: &Path) -> Settings {
        let nearest_first = path.folder_keys().filter_map(|folder| self.folders.get(folder));
        nearest_first.copied().fold(Settings::default(), Settings::or).or(Settings::DEFAULTS)
    }
}

pub(crate) fn decide(deciding: &mut Deciding<'_>, command: &Command) -> Result<()> {
    let Command { folder, settings, reset } = command;
    deciding.rights.require_manage_all(folder, |_| false)?;
    if settings.max_page_bytes.is_some_and(|cap| cap == 0 || cap as usize > limits::PAGE_BYTES) {
        let message = format!("a size cap is from 1 to {} bytes", limits::PAGE_BYTES);
        return Err(Refusal::invalid(message).with_path(folder));
    }
    let kept = deciding.state.folders.get(folder.key()).filter(|_| !reset);
    let settings = settings.or(kept.copied().unwrap_or_default());
    deciding.emit(Event::FolderSet { folder: folder.clone(), settings });
    Ok(())
}

impl Deciding<'_> {
    pub fn check_lease_optional(&self, path: &Path) -> Result<()> {
        if self.state.settings(path).require_leases != Some(true) {
            return Ok(());
        }
        let message = format!("{path} is in a folder that requires a lease for every change");
        Err(Refusal::new(Reason::LeaseRequired, message).with_path(path))
    }

    pub fn allows_secrets(&self, path: &Path) -> bool {
        self.state.settings(path).allow_secrets == Some(true)
    }

    pub fn check_secret(&self, path: &Path, found: Option<Found>) -> Result<()> {
        match found.filter(|_| !self.allows_secrets(path)) {
            Some(found) => Err(found.refusal(path).with_path(path)),
            None => Ok(()),
        }
    }

    /// A page that is over a cap set after it was written may still shrink.
    pub fn check_size_cap(&self, path: &Path, size: u32, size_before: u32) -> Result<()> {
        match self.state.settings(path).max_page_bytes {
            Some(cap) if size > cap.max(size_before) => {
                let message =
                    format!("{path} would have {size} bytes; its folder's limit is {cap}");
                Err(Refusal::new(Reason::TooLarge, message).with_path(path).with_limit(cap.into()))
            }
            _ => Ok(()),
        }
    }
}
