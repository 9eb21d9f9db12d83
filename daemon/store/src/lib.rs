//! memhold's storage. Internal: not an API.
//!
//! The [`Log`] is the truth, in files or in PostgreSQL. [`Tables`] hold what the core derives from
//! it, and can always be rebuilt. Files are reached only through [`Disk`]. `docs/format.md` describes the bytes.

mod backend;
mod disk;
mod error;
mod log;
mod postgres;
mod segments;
mod tables;
mod untouched;
mod witness;

pub use disk::{Disk, DiskFile, OsDisk};
pub use error::{AppendError, Error, Halt};
pub use log::{Head, Log, LogId, Sealed};
pub use postgres::{Database, Joining, Leader, Member, PostgresLog, Standing, follows_postgres};
pub use segments::{DamagedText, SegmentLog, Source, Survey, backup_ends, has_segments};
pub use tables::Tables;
pub use untouched::Untouched;

/// The version of the log's encoding. A daemon refuses a log of a later one.
pub const FORMAT: u32 = 2;
