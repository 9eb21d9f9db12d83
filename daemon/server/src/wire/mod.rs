//! The engine's values as the protocol's messages, and small values back again.
//!
//! The stored types stay apart from the protocol's, so that either can change without the other.
//! They meet here and in the services in `grpc/`, which call this module, as the console does. A
//! list is cut into replies by the real size of these messages.

mod event;
mod fleet;
mod page;
mod proposal;
pub mod refusal;
mod source;
pub mod unsent;

use std::fmt::Display;
use std::time::Duration;

use axum::body::Bytes;
use memhold_core::Result;
use memhold_core::events::Timestamp;
use memhold_engine::read::{Paging, Part};
use memhold_model::{Path, Refusal, limits};

pub trait ToWire {
    type Message: prost::Message;

    fn to_wire(&self) -> Self::Message;
}

pub fn all<T: ToWire>(items: &[T]) -> Vec<T::Message> {
    items.iter().map(T::to_wire).collect()
}

/// Returns the items of one part of a list, and the cursor of the next part.
pub fn list<T: ToWire>(part: Part<T>) -> (Vec<T::Message>, String) {
    (all(&part.items), part.next_cursor.to_string())
}

/// Returns the bytes that an item takes in a reply's list.
pub fn size<T: ToWire>(item: &T) -> usize {
    const LARGEST_TAG: u32 = 2047;
    prost::encoding::message::encoded_len(LARGEST_TAG, &item.to_wire())
}

/// Returns a value as text, or the empty string for `None`.
pub fn text(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Parses a field in which the empty string means that there is no value.
pub fn optional<T>(text: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
    if text.is_empty() { Ok(None) } else { parse(text).map(Some) }
}

/// Parses the path of a page or a folder. The empty string is the root.
pub fn scope(path: &str) -> Result<Path> {
    if path.is_empty() { Ok(Path::root()) } else { Path::parse(path) }
}

/// Reads the items of a request that names many paths, after checking how many there are.
pub fn read_bulk<W, T>(items: &[W], read: impl Fn(&W) -> Result<T>) -> Result<Vec<T>> {
    limits::check("the request", items.len(), limits::BULK_PATHS, "paths")?;
    items.iter().map(read).collect()
}

pub fn paging(limit: u32, cursor: String) -> Paging {
    Paging { limit, cursor: cursor.into() }
}

pub fn read_duration(field: &str, span: Option<prost_types::Duration>) -> Result<Option<Duration>> {
    let negative = |_| Refusal::invalid(format!("{field} is negative"));
    span.map(|span| Duration::try_from(span).map_err(negative)).transpose()
}

pub fn duration(span: Duration) -> Option<prost_types::Duration> {
    span.try_into().ok()
}

/// A time before 1970 is taken as 1970.
pub fn read_time(time: prost_types::Timestamp) -> Timestamp {
    let micros = i128::from(time.seconds) * 1_000_000 + i128::from(time.nanos / 1000);
    Timestamp(micros.clamp(0, i64::MAX.into()) as u64)
}

pub fn time(time: Timestamp) -> Option<prost_types::Timestamp> {
    Some(prost_types::Timestamp {
        seconds: (time.0 / 1_000_000) as i64,
        nanos: (time.0 % 1_000_000) as i32 * 1000,
    })
}

pub fn unknown(field: &str) -> Refusal {
    Refusal::invalid(format!("{field} is unspecified or unknown"))
}

/// A flag and a length come before each message, in gRPC and in Connect's streams.
pub const PREFIX_BYTES: usize = 5;

/// Returns a message with its prefix.
pub fn framed(flag: u8, message: &[u8]) -> Bytes {
    [&[flag][..], &(message.len() as u32).to_be_bytes(), message].concat().into()
}
