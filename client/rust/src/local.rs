//! Finds a daemon on this machine through its data folder, for `connection`. The files are read at
//! each connect, since a restart can change them.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use memhold_model::{Reason, Refusal, Token, files};

use crate::Result;

/// The platform's user data folder: `~/.local/share/memhold` on Linux, unless `XDG_DATA_HOME` says
/// otherwise, and `~/Library/Application Support/memhold` on macOS.
pub fn default_data_folder() -> Result<PathBuf> {
    let platform = etcetera::base_strategy::choose_native_strategy().map_err(|_| {
        Refusal::invalid("there is no home folder to keep data in").with_hint("name a data folder")
    })?;
    Ok(platform.data_dir().join("memhold"))
}

/// The URL of the daemon that is serving the folder now.
pub(crate) fn address(data: &Path) -> Result<String> {
    files::served_address(data).map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            Refusal::new(Reason::Unavailable, format!("no daemon is serving {}", data.display()))
                .with_hint("start one with `memhold serve`, or give another's address and a token")
        }
        _ => {
            Refusal::new(Reason::Unavailable, format!("cannot look in {}: {error}", data.display()))
                .with_hint("give the daemon's address and a token")
        }
    })
}

pub(crate) fn admin_token(data: &Path) -> Result<Token> {
    let path = data.join(files::ADMIN_TOKEN);
    let text = fs::read_to_string(&path).map_err(|error| {
        Refusal::new(Reason::Unauthenticated, format!("cannot read {}: {error}", path.display()))
            .with_hint(
                "give a token; or, if admin's is lost, restart the daemon with --new-admin-token",
            )
    })?;
    Token::parse(&text)
}
