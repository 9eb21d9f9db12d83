//! The seam between the engine and time, at which the simulation puts a clock of its own.
//!
//! Leases and request ids run on the store's uptime. That goes on from the log's last record at
//! each start, and no step of the wall clock changes it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use memhold_core::events::{Now, Timestamp};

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
    /// The uptime less the monotonic time, in nanoseconds, wrapping.
    offset: AtomicU64,
}

impl StoreClock {
    pub fn new(clock: Arc<dyn Clock>, uptime_before: Duration) -> Self {
        let clock = Self { clock, offset: AtomicU64::default() };
        clock.go_on_from(uptime_before);
        clock
    }

    pub fn go_on_from(&self, uptime: Duration) {
        let monotonic = self.clock.monotonic().as_nanos() as u64;
        self.offset.store((uptime.as_nanos() as u64).wrapping_sub(monotonic), Relaxed);
    }

    pub fn wall(&self) -> Timestamp {
        self.clock.wall()
    }

    pub fn uptime(&self) -> Duration {
        let offset = self.offset.load(Relaxed);
        Duration::from_nanos((self.clock.monotonic().as_nanos() as u64).wrapping_add(offset))
    }

    pub fn now(&self) -> Now {
        Now { time: self.wall(), uptime: self.uptime() }
    }
}
