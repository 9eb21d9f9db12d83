//! memhold's storage. Internal: not an API.
//!
//! The [`Log`] is the truth. [`Tables`] hold what the core derives from it, and can always be
//! rebuilt. Both reach the machine only through [`Disk`]. `docs/format.md` describes the bytes.

mod backend;
mod disk;
mod error;
mod log;
mod segments;
mod tables;
mod untouched;
mod witness;

pub use disk::{Disk, DiskFile, OsDisk};
pub use error::{AppendError, Error};
pub use log::{Head, Log, LogId, Sealed};
pub use segments::{DamagedText, SegmentLog, Source, Survey, backup_ends};
pub use tables::Tables;
pub use untouched::Untouched;

/// The version of the log's encoding. A daemon refuses a log of a later one.
pub const FORMAT: u32 = 1;
