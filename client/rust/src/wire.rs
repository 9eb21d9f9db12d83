//! Small conversions that the client's calls share. The records themselves are generated, in
//! `memhold_proto::record`.

use std::time::Duration;

use memhold_model::{Reason, Refusal};
use memhold_proto::record::read;
use memhold_proto::v1::{self, page_outcome::Outcome};

use crate::Result;

/// A duration that is too long to send is cut to one that the daemon will refuse with its limit.
pub fn duration(span: Duration) -> Option<prost_types::Duration> {
    span.min(Duration::from_secs(u32::MAX.into())).try_into().ok()
}

/// Unwraps a field that the daemon always sends.
pub fn required<T>(field: Option<T>) -> Result<T> {
    field.ok_or_else(|| Refusal::new(Reason::OutcomeUnknown, "the daemon's reply is incomplete"))
}

/// The page that a get of several found, or why it did not.
pub fn page(v1::PageOutcome { outcome }: v1::PageOutcome) -> Result<v1::GetPageResponse> {
    match required(outcome)? {
        Outcome::Found(found) => Ok(found),
        Outcome::Refusal(why) => Err(read::refusal(why)),
    }
}

/// The record of a message that the daemon always sends.
pub fn record<M, R: From<M>>(message: Option<M>) -> Result<R> {
    required(message).map(R::from)
}

pub fn records<M, R: From<M>>(messages: Vec<M>) -> Vec<R> {
    messages.into_iter().map(R::from).collect()
}
