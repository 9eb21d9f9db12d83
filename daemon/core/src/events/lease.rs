//! A lease, which gives one session the sole right to write a path for a time, and its terms.
//!
//! `rules/lease.rs` grants leases. A path has at most one, and its fence is the revision that
//! granted it.

use std::time::Duration;

use memhold_model::{AgentName, Fence, Path, Refusal, Session, limits};
use minicbor::{Decode, Encode};

use super::time::Timestamp;
use crate::tables::Result;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Lease {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub fence: Fence,
    #[n(2)]
    pub agent: AgentName,
    #[n(3)]
    pub session: Option<Session>,
    #[n(4)]
    pub granted: Timestamp,
    #[n(5)]
    pub terms: Terms,
}

/// How long a lease lasts after each renewal, and how long renewals can keep it in all.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Terms {
    #[n(0)]
    pub ttl: Duration,
    #[n(1)]
    pub max_hold: Option<Duration>,
}

impl Terms {
    pub fn new(ttl: Option<Duration>, max_hold: Option<Duration>) -> Result<Self> {
        let ttl = ttl.unwrap_or(limits::LEASE_TTL_DEFAULT);
        if !(limits::LEASE_TTL_MIN..=limits::LEASE_TTL_MAX).contains(&ttl) {
            return Err(Refusal::invalid("a lease's time to live is from 1 second to 24 hours"));
        }
        let holds = limits::LEASE_TTL_MIN..=limits::LEASE_HOLD_MAX;
        if max_hold.is_some_and(|hold| !holds.contains(&hold)) {
            return Err(Refusal::invalid("a lease's longest hold is from 1 second to 365 days"));
        }
        Ok(Self { ttl, max_hold })
    }

    /// Returns how long a lease lasts from its grant, unless it is renewed.
    pub fn first_span(&self) -> Duration {
        self.max_hold.map_or(self.ttl, |hold| hold.min(self.ttl))
    }
}
