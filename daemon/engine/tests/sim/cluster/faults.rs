//! What can go wrong with a daemon, its line or the database, and the mending of it.

use super::Cluster;
use super::daemon::{Daemon, Troubles};
use crate::database::{Line, Weather};
use crate::disk::Fault;
use crate::world::Checked;

impl Cluster {
    fn tell(&mut self, at: usize, what: &'static str) {
        self.story.push(format!("  daemon {at}: {what}"));
        self.note(what);
    }

    /// Breaks a daemon's line, or the database at its end.
    pub(super) fn break_line(&mut self, at: usize) {
        let is_calm = self.network().weather == Weather::Calm;
        let (line, what) = match self.random.u8(..if is_calm { 4 } else { 7 }) {
            0 => (Line::Flaky, "flaky line"),
            1 => (Line::LosesStatements, "statements lost"),
            2 => (Line::LosesAnswers, "answers lost"),
            3 => (Line::Strays, "line to the former primary"),
            4 | 5 => {
                self.network().stall_standby();
                return self.tell(at, "standby lags");
            }
            _ => {
                self.network().promote();
                let lines =
                    [(); 3].map(|()| self.random.choice([Line::Sound, Line::Strays]).unwrap());
                self.network().lines = lines;
                return self.tell(at, "standby promoted");
            }
        };
        self.network().lines[at] = line;
        self.tell(at, what);
    }

    pub(super) fn strike(&mut self, at: usize) -> Checked {
        self.daemons[at].well_since = None;
        if self.network().lagging.is_some() && self.random.bool() {
            self.network().promote();
            self.network().lines = [Line::Strays; 3];
            self.tell(at, "standby promoted");
            return Ok(());
        }
        let (is_off, daemon) = (self.one_in(3), &mut self.daemons[at]);
        let what = match self.random.u8(..16) {
            0..2 => {
                daemon.kill(self.random.bool());
                daemon.troubles.is_off = is_off;
                "daemon killed"
            }
            2 => {
                // Calls may still hold the parts of the process that is gone.
                daemon.kill(true);
                let running = daemon.running.take();
                *daemon = Daemon::new(self.random.u64(..));
                (daemon.running, daemon.troubles.is_off) = (running, is_off);
                "empty folder"
            }
            3 if !daemon.troubles.is_paused => {
                daemon.troubles.is_off = is_off;
                daemon.stop()?;
                "daemon stopped"
            }
            3..7 => {
                daemon.troubles.is_paused = true;
                "daemon paused"
            }
            7 => {
                daemon.troubles.is_walled_in = true;
                "port unreachable"
            }
            8 => {
                let fault = self.random.choice([Fault::Fail, Fault::Crash]).unwrap();
                daemon.disk.arm(Some((daemon.disk.operations() + self.random.u64(..10), fault)));
                "disk fault"
            }
            _ => {
                self.break_line(at);
                return Ok(());
            }
        };
        self.tell(at, what);
        Ok(())
    }

    /// The daemon finds out at its next checkpoint.
    pub fn fill_leaders_disk(&mut self) -> Checked {
        self.daemons[self.at].troubles.is_disk_full = true;
        self.daemons[self.at].disk.fill(true);
        self.tell(self.at, "disk filled");
        Ok(())
    }

    pub(super) fn heal(&mut self, at: usize) {
        self.daemons[at].disk.fill(false);
        if self.is_well(at) {
            return;
        }
        let daemon = &mut self.daemons[at];
        let Troubles { is_paused, .. } = std::mem::take(&mut daemon.troubles);
        if daemon.has_failed_checkpoint && daemon.up().is_some() {
            daemon.checkpoint();
        }
        self.network().lines[at] = Line::Sound;
        self.story.push(format!("  daemon {at} is mended"));
        if is_paused {
            self.call_deposed(at);
        }
    }
}
