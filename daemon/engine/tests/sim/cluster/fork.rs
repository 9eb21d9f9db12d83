//! The end of a life in which a standby that was not synchronous is promoted, and writes are lost.

use memhold_store::statements::LogState;

use super::daemon::Daemon;
use super::{Cluster, FAILOVER_TIME};
use crate::database::{Rows, Weather};
use crate::world::{Checked, poll};

impl Cluster {
    fn run_for_a_failover(&mut self, mut check: impl FnMut() -> Checked) -> Checked {
        let deadline = self.network().now + FAILOVER_TIME;
        while self.network().now < deadline && !self.daemons.iter().all(|it| it.has_found_fork) {
            self.tick().and_then(|()| check())?;
        }
        Ok(())
    }

    /// Puts the database back to rows that lack the leader's last writes. Every daemon must stop.
    pub fn lose_writes(&mut self, earlier: Rows) -> Checked {
        let (at, seen) = (self.at, self.network().primary.row().head.revision);
        (self.is_forked, self.calls, self.watchers) = (true, Vec::new(), Vec::new());
        self.network().drop_late();
        self.network().primary = earlier;
        self.network().weather = Weather::Clearing;
        if self.random.bool() {
            // Daemons that never saw the writes go on, and give their numbers out again.
            self.daemons[at].troubles.is_paused = true;
            for other in [(at + 1) % 3, (at + 2) % 3] {
                self.daemons[other] = Daemon::new(self.random.u64(..));
            }
            self.run_for_a_failover(|| Ok(()))?;
            self.note("fork written over");
            self.daemons[at].troubles.is_paused = false;
        }
        let engine = self.running().engine.clone();
        let mut read = Box::pin(async move { engine.membership().barrier().await });
        let mut is_answered = false;
        if self.one_in(3) {
            self.daemons[at].kill(false);
        }
        self.run_for_a_failover(|| {
            let answer = if is_answered { std::task::Poll::Pending } else { poll(read.as_mut()) };
            is_answered |= answer.is_ready();
            match answer {
                std::task::Poll::Ready(Ok(())) => {
                    Err("time_never_rewinds: a read was served after a fork".into())
                }
                _ => Ok(()),
            }
        })?;
        // A halt wakes a real committer. Here one with no work gets its turns only by chance.
        self.daemons.iter_mut().try_for_each(Daemon::step)?;
        let row = self.network().primary.row().clone();
        let stopped = self.daemons.each_ref().map(|daemon| daemon.has_found_fork);
        if (row.state, row.lost, stopped) != (LogState::Forked, seen, [true; 3]) {
            return Err(format!(
                "time_never_rewinds: after losing {seen}, {stopped:?} stopped on {row:?}"
            ));
        }
        self.note("fork found");
        Ok(())
    }
}
