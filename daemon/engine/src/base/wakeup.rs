//! The time of the background thread's next round. Any part that has work for that thread can bring
//! the round forward, and none can put it off.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// How long work gathers unless someone waits for it. A page that changes often is then indexed
/// once for all.
const DELAY: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Schedule {
    due: Option<Instant>,
    is_closed: bool,
}

#[derive(Default)]
pub(crate) struct Wakeup {
    schedule: Mutex<Schedule>,
    changed: Condvar,
}

impl Wakeup {
    /// Makes sure that a round begins within `delay`.
    pub fn within(&self, delay: Duration) {
        let mut schedule = self.schedule.lock();
        let due = Instant::now() + delay;
        if schedule.due.is_none_or(|earlier| due < earlier) {
            schedule.due = Some(due);
            self.changed.notify_one();
        }
    }

    pub fn later(&self) {
        self.within(DELAY);
    }

    pub fn close(&self) {
        self.schedule.lock().is_closed = true;
        self.changed.notify_one();
    }

    pub fn is_closed(&self) -> bool {
        self.schedule.lock().is_closed
    }

    /// Returns when a round is due, or `false` if there will be no more.
    pub fn wait(&self) -> bool {
        let mut schedule = self.schedule.lock();
        while !schedule.is_closed && schedule.due.take_if(|due| *due <= Instant::now()).is_none() {
            match schedule.due {
                Some(due) => drop(self.changed.wait_until(&mut schedule, due)),
                None => self.changed.wait(&mut schedule),
            }
        }
        !schedule.is_closed
    }
}
