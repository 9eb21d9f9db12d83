//! The rules of memhold. Internal: not an API.
//!
//! `decide` turns a request into events or a refusal, and [`State::apply`] is the only way in
//! which state changes, in a commit and in replay alike. An [`Arbiter`] runs the two over a
//! [`Batch`], and adds what spans requests: fair waiting, and the counting of repeated refusals.
//!
//! There is no I/O, clock, async or wire type here. Time, stored text and stored rows come in
//! through [`World`] and [`Cold`].

pub mod access;
pub mod agent;
pub mod amendment;
mod apply;
mod arbiter;
mod batch;
pub mod change;
mod commit;
mod decide;
pub mod decision;
mod event;
pub mod expiry;
mod filing;
pub mod folder;
pub mod grant;
pub mod history;
mod layer;
pub mod lease;
pub mod marks;
pub mod owner;
pub mod page;
pub mod pool;
pub mod promotion;
pub mod proposal;
pub mod purge;
pub mod record;
mod repeats;
pub mod request;
mod retire;
pub mod source;
pub mod start;
mod state;
pub mod table;
pub mod text;
mod time;
mod waiting;
pub mod work;

pub use arbiter::{Answer, Arbiter, Job, QueueLengths, Ticket};
pub use batch::Batch;
pub use decide::{Command, Request, World};
pub use state::{Reached, State};
pub use table::Cold;
pub use time::{Now, Timestamp};

/// Every failure in the core is one that a caller can be told.
pub type Result<T, E = memhold_model::Refusal> = std::result::Result<T, E>;
