//! Ordered tables that are cheap to snapshot. The state is built of them.
//!
//! A table has three layers. New rows go into the active one. Now and then the committer freezes
//! that layer and hands it to the checkpointer, which writes it to disk. Once the rows are stored,
//! the frozen layer is dropped. A read merges all three, so a clone of a table is a consistent view
//! that never waits for the checkpointer.
//!
//! Nothing here knows what a row means. The state declares the tables and alone writes to them, and
//! the store implements [`StoredRows`].

mod key;
mod layer;
mod layered;
mod merge;
mod resident;
mod span;
mod table;

pub(crate) use self::key::leading_path;
pub use self::key::{Folded, Key, KeyBytes};
pub use self::layered::{AppendOnly, Layered};
pub(crate) use self::merge::merge;
pub use self::resident::Resident;
pub use self::span::{Bounds, Order, Span};
pub(crate) use self::table::tables;
pub use self::table::{Frozen, Rows, StoredRows, Table, encode};

/// Every failure in the core is one that a caller can be told.
pub type Result<T, E = memhold_model::Refusal> = std::result::Result<T, E>;
