//! The file in which `memhold join` keeps a member's way to its team's daemons. The Python client
//! reads it too.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use memhold_model::{Reason, Refusal, Token, files, state_file};
use serde::{Deserialize, Serialize};

use crate::Result;

/// Where a team's daemons are, how to trust them, and one member's token.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    pub agent: String,
    pub addresses: Vec<String>,
    /// The certificates to trust, in PEM. With none, the system's are trusted.
    pub authority: Option<String>,
    pub token: Token,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    agent: String,
    addresses: Vec<String>,
    authority: Option<String>,
    token: String,
}

impl Profile {
    /// `MEMHOLD_PROFILE`, or else `memhold/profile.json` in `XDG_CONFIG_HOME` or `~/.config`. There is
    /// none without a home folder.
    pub fn file() -> Option<PathBuf> {
        let named = std::env::var("MEMHOLD_PROFILE").unwrap_or_default();
        if !named.trim().is_empty() {
            return Some(named.trim().into());
        }
        Some(etcetera::choose_base_strategy().ok()?.config_dir().join("memhold/profile.json"))
    }

    /// Gives `None` if there is no such file. One that cannot be read is an error, so that a member's
    /// notes never go to another store by a slip.
    pub fn load(file: &Path) -> Result<Option<Self>> {
        let unreadable = |why: String| {
            Refusal::invalid(format!("the profile {} is unreadable: {why}", file.display()))
                .with_hint("correct the file, or delete it and join again")
        };
        let bytes = match fs::read(file) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            // A process that has dropped its user may still have that user's HOME.
            Err(_) if file.try_exists().is_err() => return Ok(None),
            bytes => bytes.map_err(|error| unreadable(error.to_string()))?,
        };
        let stored = state_file::decode(file.display(), &bytes)?;
        let Stored { agent, addresses, authority, token } =
            stored.map_err(|error| unreadable(error.to_string()))?;
        let token = Token::parse(&token).map_err(|why| unreadable(why.message.clone()))?;
        Ok(Some(Self { agent, addresses, authority, token }))
    }

    /// Durably writes a file that only this user can read, in place of any that is there.
    pub fn save(&self, file: &Path) -> Result<()> {
        let Self { agent, addresses, authority, token } = self.clone();
        let stored = Stored { agent, addresses, authority, token: token.expose().to_owned() };
        let write = || {
            let file = std::path::absolute(file)?;
            let folder = file.parent().ok_or(ErrorKind::IsADirectory)?;
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let staged = folder.join(format!(".profile-{:016x}", fastrand::u64(..)));
            files::write_private(&staged, &String::from_utf8_lossy(&state_file::encode(&stored)))?;
            fs::rename(staged, &file)?;
            fs::File::open(folder)?.sync_all()
        };
        write().map_err(|error: io::Error| {
            Refusal::new(Reason::Other, format!("cannot write {}: {error}", file.display()))
                .with_hint("name another file with MEMHOLD_PROFILE")
        })
    }
}
