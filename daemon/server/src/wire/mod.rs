//! The engine's values as the protocol's messages, and small values back again.
//!
//! The stored types stay apart from the protocol's, so that either can change without the other. This is the one
//! place where they meet. A list is cut into replies by the real size of these messages.

mod event;
mod fleet;
mod page;
mod proposal;
pub mod refusal;
mod source;

use std::fmt::Display;
use std::time::Duration;

use memhold_core::Result;
use memhold_core::events::Timestamp;
use memhold_engine::read::Paging;
use memhold_model::{Path, Refusal, limits};

pub trait ToWire {
    type Message: prost::Message;

    fn to_wire(&self) -> Self::Message;
}

pub fn all<T: ToWire>(items: &[T]) -> Vec<T::Message> {
    items.iter().map(T::to_wire).collect()
}

/// The bytes that an item takes in a reply's list.
pub fn size<T: ToWire>(item: &T) -> usize {
    const LARGEST_TAG: u32 = 2047;
    prost::encoding::message::encoded_len(LARGEST_TAG, &item.to_wire())
}

/// Empty for none.
pub fn text(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A page or a folder. Empty is the root.
pub fn scope(path: &str) -> Result<Path> {
    if path.is_empty() { Ok(Path::root()) } else { Path::parse(path) }
}

/// The items of a request that names many paths.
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
