//! The time that one tool call has in all, however many calls to the daemon it makes. It is short,
//! so that a model hears that memory is away well before its own client gives up.

use std::time::{Duration, Instant};

/// A tool call has this long, or for as long as its client retries if that is longer.
pub const TOOL_TIME: Duration = Duration::from_secs(10);
/// A wait for a lease ends this long before the deadline, so that its outcome is still heard.
const AFTER_WAIT: Duration = Duration::from_secs(2);
/// A longer time could overflow the clock.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy)]
pub struct Deadline(pub Instant);

impl Deadline {
    pub fn start(retry_for: Duration) -> Self {
        Self(Instant::now() + retry_for.clamp(TOOL_TIME, LONGEST))
    }

    /// How long a change may wait for a lease that is in its way. The daemon has a bound of its own.
    pub fn lease_wait(self) -> Duration {
        let left = self.0.saturating_duration_since(Instant::now());
        left.saturating_sub(AFTER_WAIT)
    }
}
