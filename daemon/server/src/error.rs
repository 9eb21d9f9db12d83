//! The reasons why a daemon cannot start or go on. The command line turns each into a message and a
//! hint.

use std::io;
use std::path::PathBuf;

use memhold_store::Error as StoreError;

use crate::connection::TlsError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("another daemon is using {}", .0.display())]
    InUse(PathBuf),
    #[error("a daemon is serving {}", .0.display())]
    StillServed(PathBuf),
    #[error("cannot restore from that: {why}")]
    Unrestorable { why: String, can_be_salvaged: bool },
    #[error("{} is not an empty folder", .0.display())]
    NotEmpty(PathBuf),
    #[error("{} holds a restore that did not finish", .0.display())]
    HalfRestored(PathBuf),
    #[error("{} has a log of its own, so its daemon cannot use PostgreSQL", .0.display())]
    HasOwnLog(PathBuf),
    #[error("{} is the folder of a daemon whose log is in PostgreSQL", .0.display())]
    FollowsPostgres(PathBuf),
    #[error("cannot listen on {address}: {source}")]
    Listen { address: String, source: io::Error },
    #[error("cannot use {}: {source}", .path.display())]
    File { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Engine(#[from] memhold_engine::Error),
    #[error("cannot serve: {0}")]
    Serve(String),
}

impl From<memhold_store::Error> for Error {
    fn from(error: memhold_store::Error) -> Self {
        Self::Engine(error.into())
    }
}

impl Error {
    pub fn in_store(&self) -> Option<&StoreError> {
        let Self::Engine(memhold_engine::Error::StoreUsage(error)) = self else { return None };
        Some(error)
    }
}
