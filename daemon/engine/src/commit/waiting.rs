//! How the committer waits for its next request.
//!
//! Waking a core that has gone to sleep adds a third to a lone writer's time on a fast disk. So while
//! requests follow their answers closely, the committer stays awake for a moment, and lets any other
//! thread run meanwhile.

use std::time::{Duration, Instant};

use crate::admit::Inbox;

const AWAKE: Duration = Duration::from_micros(120);
/// On a busy core, a thread that it lets run may keep the core for milliseconds, whereas a sleeper
/// would be given it back. The committer then only sleeps, for this many times as long as it lost.
const CAUTION: u32 = 200;
const LONGEST_CAUTION: Duration = Duration::from_secs(1);

pub(super) struct Waiting {
    was_short: bool,
    only_sleeps_until: Instant,
}

impl Waiting {
    pub fn new() -> Self {
        Self { was_short: false, only_sleeps_until: Instant::now() }
    }

    /// Returns when the inbox has something, or after about `timeout`.
    pub fn wait(&mut self, inbox: &Inbox, timeout: Option<Duration>) {
        let began = Instant::now();
        if self.was_short && began >= self.only_sleeps_until && timeout.is_none_or(|it| it > AWAKE)
        {
            while inbox.is_empty() && began.elapsed() < AWAKE {
                std::thread::yield_now();
            }
            let lost = began.elapsed().saturating_sub(4 * AWAKE);
            self.only_sleeps_until = Instant::now() + LONGEST_CAUTION.min(lost * CAUTION);
        }
        inbox.wait(timeout);
        // A wait that was slept through includes the time to wake.
        self.was_short = began.elapsed() < 2 * AWAKE;
    }
}
