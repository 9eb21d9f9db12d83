//! memhold's storage. Internal: not an API.
//!
//! The [`Log`] is the truth. [`Tables`] hold what the core derives from it, and can always be
//! rebuilt. Both reach the machine only through [`Disk`]. `docs/format.md` describes the bytes.

mod disk;
mod error;
mod log;
mod segments;
mod tables;

pub use disk::{Disk, DiskFile, OsDisk};
pub use error::{AppendError, Error};
pub use log::{Head, Log, LogId, Sealed};
pub use segments::SegmentLog;
pub use tables::Tables;

/// The version of the log's encoding. A daemon refuses a log of a later one.
pub const FORMAT: u32 = 1;
