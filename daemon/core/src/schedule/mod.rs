//! The order in which requests are decided, and all that spans more than one of them.
//!
//! The engine's committer begins a [`Batch`], hands each request to the [`Scheduler`], and appends
//! the batch to the log. The scheduler asks the rules, and adds fair waiting for leases and work
//! (`waiting.rs`), retries that take effect once (`retry.rs`), and the counting of repeated
//! refusals (`repeats.rs`, `growth.rs`). A request whose text is too much for the committer is
//! handed back, to be prepared (`decide.rs`, `holds.rs`). What the daemon logs by itself is in `start.rs` and `retention.rs`.

mod batch;
mod decide;
mod growth;
mod holds;
mod repeats;
mod retention;
mod retry;
mod scheduler;
mod start;
mod waiting;

pub use self::batch::{Answer, Batch};
pub use self::decide::Rehearsal;
pub use self::retention::{RetentionRound, Trim};
pub use self::retry::first_outcome;
pub use self::scheduler::Scheduler;
pub use self::start::{Jump, Torn};
pub use self::waiting::{Job, Queues, Ticket, Waiter};
