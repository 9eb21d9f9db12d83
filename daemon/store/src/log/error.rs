//! What can go wrong in storage, grouped by what to do about it.
//!
//! The operator sees these errors whole. A client sees only the [`Refusal`] that one is turned
//! into.

use std::io;

use memhold_model::{Reason, Refusal, Revision};
use rustix::io::Errno;

use super::FORMAT;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {what}: {source}")]
    Io { what: String, source: io::Error },
    /// The log is not what was written. Nothing has been changed or skipped.
    #[error("the log is damaged: {0}")]
    Damaged(String),
    #[error(
        "the log has format {0}, and this memhold reads up to format {known}; use a later memhold",
        known = FORMAT
    )]
    NewerFormat(u32),
    #[error("the database has version {0} of the schema memhold, which needs a later memhold")]
    NewerSchema(i32),
    #[error("the text was erased")]
    Erased,
    /// The log is whole, and the tables can be rebuilt from it.
    #[error("state.redb failed: {0}")]
    Tables(String),
    /// PostgreSQL cannot be used just now. The trouble may pass.
    #[error(transparent)]
    Unreachable(Trouble),
    #[error(transparent)]
    Halted(#[from] Halt),
    #[error("the database has no log named {0}")]
    NoLog(String),
    #[error("the database already has a log named {0}")]
    LogExists(String),
    #[error("a daemon has served this log within the last 10 seconds, and has found no loss")]
    StillServed,
}

/// Why PostgreSQL cannot be used, and what the operator can do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{why}")]
pub struct Trouble {
    pub why: String,
    pub hint: &'static str,
}

/// Why a daemon cannot go on with its log in PostgreSQL.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Halt {
    #[error(
        "the history of the log {log} has forked: PostgreSQL has lost writes, which a daemon had seen up to revision {seen}"
    )]
    Forked { log: String, seen: Revision },
    #[error(
        "the data folder belongs to another log than {0} in this database, or to that log before a restore"
    )]
    Foreign(String),
    #[error("the log holds a restore that has not finished")]
    HalfRestored,
    #[error("{0}")]
    Unreadable(String),
    #[error("the daemon has stopped")]
    Left,
}

impl Error {
    pub(crate) fn io(what: &str, file: &str) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { what: format!("{what} {file}"), source }
    }
}

/// What a caller is told while the daemon cannot use a shared log.
pub fn log_unavailable() -> Refusal {
    Refusal::new(Reason::Unavailable, "the daemon cannot use its log in PostgreSQL")
        .with_hint("try again, or try another daemon; this one's output says why")
}

/// Callers learn only that data is unreadable. The operator gets the particulars.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        if let Error::Erased = error {
            let why = "that version's text, or one that it builds on, was lost or erased";
            return Self::new(Reason::Erased, why);
        }
        if let Error::Unreachable(_) | Error::Halted(_) = error {
            tracing::debug!("{error}");
            return log_unavailable();
        }
        tracing::error!("{error}");
        // If this were taken for damage, the page would be left out of the search index.
        if let Error::Io { source, .. } = &error
            && let Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM) = Errno::from_io_error(source)
        {
            let why = "the daemon has run out of open files or memory";
            let hint = "try again; the operator may have to raise its limits";
            return Self::new(Reason::Unavailable, why).with_hint(hint);
        }
        Self::new(Reason::Damaged, "the daemon cannot read its stored data")
    }
}

#[derive(Debug, thiserror::Error)]
pub enum AppendError {
    /// The batch is not in the log and never will be. The log takes further batches.
    #[error("the log did not take the write: {0}")]
    NotApplied(io::Error),
    /// The batch may be in the log. The log takes no other before that is known: from recovery, or
    /// in PostgreSQL from appending it again.
    #[error("the log could not confirm a write: {0}")]
    Unknown(io::Error),
    /// The batch does not follow the log's head: another writer has appended.
    #[error("another daemon has written to the log")]
    Deposed,
}
