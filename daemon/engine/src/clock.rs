//! The seam between the engine and time.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use memhold_core::{Now, Timestamp};

pub trait Clock: Send + Sync {
    fn wall(&self) -> Timestamp;
    /// The time since any fixed point. It never steps.
    fn monotonic(&self) -> Duration;
}

pub struct SystemClock(Instant);

impl Default for SystemClock {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Clock for SystemClock {
    fn wall(&self) -> Timestamp {
        Timestamp(0).after(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    fn monotonic(&self) -> Duration {
        self.0.elapsed()
    }
}

/// A clock whose uptime goes on from where the log left it.
pub(crate) struct StoreClock {
    clock: Arc<dyn Clock>,
    opened: Duration,
    uptime_before: Duration,
}

impl StoreClock {
    pub fn new(clock: Arc<dyn Clock>, uptime_before: Duration) -> Self {
        Self { opened: clock.monotonic(), clock, uptime_before }
    }

    pub fn wall(&self) -> Timestamp {
        self.clock.wall()
    }

    pub fn uptime(&self) -> Duration {
        self.uptime_before + self.clock.monotonic().saturating_sub(self.opened)
    }

    pub fn now(&self) -> Now {
        Now { time: self.wall(), uptime: self.uptime() }
    }
}
