//! The rules of memhold. This crate is internal, and not an API.
//!
//! It has five layers, and each uses only those above it in this list:
//!
//! | Layer | Its job |
//! |---|---|
//! | [`tables`] | Ordered tables with typed keys, of which a snapshot is cheap. |
//! | [`events`] | What the log stores. |
//! | [`state`] | What the events add up to. It changes only by applying a record. |
//! | [`rules`] | Whether a request is allowed, and which events it causes. |
//! | [`schedule`] | The order of requests: batches, fair waiting, and retries. |
//!
//! There is no I/O, clock, async or wire type here, so the same requests always get the same
//! answers. The engine passes in the time and stored text through [`rules::Environment`], and
//! stored rows through [`tables::StoredRows`].

pub mod events;
pub mod rules;
pub mod schedule;
pub mod state;
pub mod tables;

pub use tables::Result;
