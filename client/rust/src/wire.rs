//! Small values to and from the wire, and how they are written in JSON.

use std::time::{Duration, SystemTime};

use memhold_model::{Reason, Refusal};
use memhold_proto::v1;
use serde::Serializer;

use crate::Result;

/// The protocol's empty text is none.
pub fn text(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}

/// The protocol's zero is none.
pub fn number<T>(number: u64, make: impl FnOnce(u64) -> T) -> Option<T> {
    (number != 0).then(|| make(number))
}

/// One that is too long to send is cut to a length that the daemon will refuse with its limit.
pub fn duration(span: Duration) -> Option<prost_types::Duration> {
    span.min(Duration::from_secs(u32::MAX.into())).try_into().ok()
}

pub fn read_duration(span: Option<prost_types::Duration>) -> Option<Duration> {
    span?.try_into().ok()
}

pub fn read_time(time: Option<prost_types::Timestamp>) -> SystemTime {
    time.and_then(|time| time.try_into().ok()).unwrap_or(SystemTime::UNIX_EPOCH)
}

pub fn read_refusal(refusal: v1::Refusal) -> Refusal {
    Refusal::from_metadata(&refusal.reason, &refusal.message, refusal.metadata)
}

/// A field that the daemon always sends.
pub fn required<T>(field: Option<T>) -> Result<T> {
    field.ok_or_else(|| Refusal::new(Reason::OutcomeUnknown, "the daemon's reply is incomplete"))
}

pub fn as_rfc3339<S: Serializer>(
    time: &(impl Into<Option<SystemTime>> + Copy),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let Some(time) = (*time).into() else { return serializer.serialize_none() };
    // The formatter knows only the years 1970 to 9999.
    let latest = SystemTime::UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    serializer
        .collect_str(&humantime::format_rfc3339_micros(time.clamp(SystemTime::UNIX_EPOCH, latest)))
}

pub fn as_ms<S: Serializer>(
    span: &(impl Into<Option<Duration>> + Copy),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match (*span).into() {
        Some(span) => serializer.serialize_u64(span.as_millis() as u64),
        None => serializer.serialize_none(),
    }
}
