//! The running daemon, without its wire. This crate is internal, and not an API.
//!
//! ```text
//! Engine::submit -> inbox -> Committer: take turns, decide, append to the log, publish, answer
//!                                |<> Workers: prepare a request's text
//!                                \-> Checkpointer: write frozen rows to the tables
//!                                \-> Background: index for search, erase text, save receipts
//! Retention      -> inbox: the text that has become too old
//! Engine::read   -> Workers: read the published state, which is always on stable storage
//! ```
//!
//! Each folder uses only those above it in this list:
//!
//! | Folder | Its job |
//! |---|---|
//! | `base/` | The clock, the counters, stored text, and the published state. |
//! | `cluster/` | Who leads, and the barrier before a read. Only this knows where the log is. |
//! | `admit/` | Authentication, each agent's account, the memory budget, the inbox, and renewals. |
//! | `prepare/` | The worker threads, on which agents take turns. |
//! | `search/` | Keeping the search index up with the log. |
//! | `erase/` | Removing the bytes of purged text, and retention. |
//! | `read/` | Authorised reads. |
//! | `source/` | Transcripts and documents, and finding quotes in them. |
//! | `watch/` | Streams of events. |
//! | `commit/` | The one writer, checkpoints, and taking or losing the lead. |
//! | `handle/` | [`Engine`], through which a server reaches all of the above. |
//! | `proposal/`, `undo/`, `brief/` | The features that are built on reads and commits. |
//!
//! [`open`] puts the parts together and gives them unstarted, so that a test can step them on its
//! own disk and clock. [`Parts::start`] gives each its thread.

mod admit;
mod background;
mod base;
pub mod brief;
mod cluster;
mod commit;
mod erase;
mod handle;
mod open;
mod prepare;
pub mod proposal;
pub mod read;
mod running;
mod search;
pub mod source;
pub mod undo;
mod watch;

pub use admit::{Account, Lane, Load, Part, Pending, Share};
pub use background::Background;
pub use base::{Clock, Error, SystemClock};
pub use cluster::{LeaderIs, LogPlace, Membership, Peer, not_leading};
pub use commit::{AdminToken, Checkpointer, Committer};
pub use erase::Retention;
pub use handle::{Backup, Edits, Engine, StoreUsage};
pub use memhold_search::{Embedder, Link, Query, Snapshot};
pub use open::{Config, open};
pub use running::{ByHand, Parts, Running};
pub use search::SearchIndex;
pub use watch::{AuditStream, Outlet, Watch};
