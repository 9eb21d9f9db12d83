//! The running daemon, without its wire. Internal: not an API.
//!
//! ```text
//! Engine::submit -> inbox -> Committer: decide, append to the log, publish, answer
//!                                \-> Indexer: write frozen rows to the tables
//!                                \-> Librarian: keep the search index, erase what was purged
//! Keeper         -> inbox: the text that is past its retention
//! Engine::view   -> the published state, which is always on stable storage
//! ```
//!
//! On PostgreSQL only the leader's committer does that. The others' read the log and publish it, and
//! a view is current only after [`Engine::barrier`].
//!
//! [`open`] gives the parts unstarted, so that a test can step them on its own disk and
//! clock. [`Parts::start`] gives each its thread.

mod backup;
mod bells;
mod budget;
mod clock;
mod cluster;
mod committer;
mod deadlines;
mod engine;
mod inbox;
mod indexer;
mod keeper;
mod librarian;
mod metrics;
mod open;
pub mod piece;
pub mod proposal;
pub mod read;
mod receipts;
mod running;
mod search;
mod space;
mod stream;
mod texts;
pub mod undo;

pub use backup::Backup;
pub use budget::{Budget, Share};
pub use clock::{Clock, SystemClock};
pub use cluster::{Peer, Route, not_leading};
pub use committer::Committer;
pub use engine::Engine;
pub use inbox::Pending;
pub use indexer::Indexer;
pub use keeper::Keeper;
pub use librarian::Librarian;
pub use memhold_search::{Link, Snapshot};
pub use open::{AdminToken, Config, Parts, open};
pub use running::Running;
pub use stream::{Follow, Watch};

/// Why the daemon cannot start or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] memhold_store::Error),
    #[error(transparent)]
    Append(#[from] memhold_store::AppendError),
    #[error("cannot start a thread: {0}")]
    Spawn(std::io::Error),
    #[error("a thread of the daemon panicked")]
    Panicked,
}
