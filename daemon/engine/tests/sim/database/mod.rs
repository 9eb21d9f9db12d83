//! A model of PostgreSQL, of its standby, and of the lines to it. `tests/e2e/postgres/model.rs` puts the
//! same statements to this and to the real one.
//!
//! It is harsher than the real one in one way: a change is visible before the standby has it.

pub mod job;
mod link;
mod network;
mod rows;

pub use self::link::Link;
pub use self::network::{Line, Network, Weather};
pub use self::rows::{Batch, Rows};
