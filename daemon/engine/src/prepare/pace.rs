//! Keeps the workers' claim on the cores the same, however many agents have long tasks running.
//!
//! The system shares the cores by thread. A dozen workers would leave the committer and the network
//! a small part, even at a low priority. So while more tasks run than there are cores, each rests
//! for as long as it would have waited for a core among the workers alone.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// A task runs this long between rests, so a short one takes none.
const SLICE: Duration = Duration::from_millis(2);
/// No rest is longer, so that a task soon notices that the others have ended or its caller has gone.
const LONGEST_REST: Duration = Duration::from_millis(100);

/// The time that this thread has spent on a core. A wait for a disk or a database is not in it.
fn time_on_core() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// One running task.
pub(super) struct Pace {
    running: Arc<AtomicUsize>,
    cores: usize,
    rested_at: Cell<Duration>,
}

impl Pace {
    pub fn start(running: Arc<AtomicUsize>, cores: usize) -> Self {
        running.fetch_add(1, Relaxed);
        Self { running, cores, rested_at: Cell::new(time_on_core()) }
    }

    pub fn rest_if_due(&self) {
        self.rest_after(SLICE);
    }

    /// Rests for the work since the last rest, however little that was.
    pub fn rest(&self) {
        self.rest_after(Duration::ZERO);
    }

    fn rest_after(&self, slice: Duration) {
        let now = time_on_core();
        let worked = now.saturating_sub(self.rested_at.get());
        if worked >= slice {
            self.rested_at.set(now);
            let too_many = self.running.load(Relaxed).saturating_sub(self.cores);
            std::thread::sleep((worked * too_many as u32 / self.cores as u32).min(LONGEST_REST));
        }
    }
}

impl Drop for Pace {
    fn drop(&mut self) {
        self.running.fetch_sub(1, Relaxed);
    }
}
