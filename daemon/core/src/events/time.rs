//! The two clocks. The core never reads either, but is given them as arguments.

use std::time::Duration;

use minicbor::{Decode, Encode};

use crate::tables::Key;

/// Wall-clock time in microseconds since the Unix epoch. It can step either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct Timestamp(#[n(0)] pub u64);

impl Timestamp {
    pub fn after(self, span: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(span.as_micros()).unwrap_or(u64::MAX)))
    }

    /// Returns the time since `earlier`, or zero if that is not earlier.
    pub fn before(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(Self(0).after(span).0))
    }

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

/// One reading of both clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    pub time: Timestamp,
    /// How long this store has been served, over all its starts. It never steps and never runs
    /// ahead of real time, so deadlines and the request window are measured on it.
    pub uptime: Duration,
}

impl Key<Timestamp> for Timestamp {
    fn encode(&self) -> impl AsRef<[u8]> {
        self.0.to_be_bytes()
    }
}
