//! memhold's storage, which the engine calls. This crate is internal, and not an API.
//!
//! The [`Log`] is the truth. It is in files (`segments/`) or in PostgreSQL (`postgres/`), where
//! several daemons share it as a [`Cluster`] (`shared/`). [`Tables`] hold what the core derives from the log,
//! and can always be rebuilt. Files are reached only through [`Disk`], so that tests can make them
//! fail. `docs/format.md` describes the bytes.
//!
//! Each folder uses only those before it in this order: `disk/`, `log/`, `segments/`, `shared/`,
//! `postgres/`, `tables/`.

mod disk;
mod log;
mod postgres;
mod segments;
mod shared;
mod tables;

pub use disk::{Disk, DiskFile, OsDisk, ReadOnlyDisk};
pub use log::{
    AppendError, Cluster, ClusterStatus, Confirming, Error, FORMAT, Halt, Head, Identity, Leader,
    Log, LogId, Member, OnBatch, Parts, Reach, Report, Sealed, Trouble, log_unavailable,
};
pub use postgres::Database;
pub use segments::format::decode_batch;
pub use segments::{
    DamagedText, FileSource, LogSource, SegmentLog, Survey, backup_ends, has_segments,
};
pub use shared::{Joining, SharedLog, follows_postgres, statements};
pub use tables::Tables;
