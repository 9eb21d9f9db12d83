//! One of the three machines: its disk, the process on it, and what is wrong with it just now.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use memhold_engine::{Committer, Error, LogPlace, Membership, Parts, Peer};
use memhold_store::{Halt, Joining};
use uuid::Uuid;

use super::TIMEOUT;
use crate::database::job::Job;
use crate::database::{Link, Network};
use crate::disk::FakeDisk;
use crate::running::{Running, Setup, step};
use crate::world::{Checked, poll};

/// What a piece of blocking work came to.
pub enum Done {
    Started(Box<Parts>),
    Stepped(Box<Committer>),
    Ended(Option<Error>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Troubles {
    /// Nobody starts it again.
    pub is_off: bool,
    pub is_paused: bool,
    /// The other daemons cannot reach its port.
    pub is_walled_in: bool,
    pub is_disk_full: bool,
}

pub struct Daemon {
    pub disk: FakeDisk,
    /// A dead process's parts stay until the next start, for the calls that still hold them.
    pub running: Option<Running>,
    /// There is one for as long as there is a process.
    pub link: Option<Arc<Link>>,
    pub troubles: Troubles,
    pub has_failed_checkpoint: bool,
    pub has_found_fork: bool,
    /// The log's revision since which it has missed no heartbeat, in calm weather.
    pub well_since: Option<u64>,
    /// The revision that it had reached at its last round of background work.
    pub cleaned: u64,
    has_served: bool,
    job: Option<Job<Done>>,
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill(false);
    }
}

impl Daemon {
    pub fn new(seed: u64) -> Self {
        let (running, link, troubles, job) = Default::default();
        let (has_failed_checkpoint, has_found_fork, well_since, cleaned) = Default::default();
        let disk = FakeDisk::new(seed);
        Self {
            disk,
            running,
            link,
            troubles,
            has_failed_checkpoint,
            has_found_fork,
            well_since,
            cleaned,
            has_served: false,
            job,
        }
    }

    /// Its parts, if it has started and has not died.
    pub fn up(&self) -> Option<&Running> {
        self.running.as_ref().filter(|_| self.link.is_some() && !self.disk.is_dead())
    }

    pub fn membership(&self) -> Option<&Membership> {
        self.up().map(|running| running.engine.membership())
    }

    pub fn id(&self) -> Option<Uuid> {
        Some(self.membership()?.identity()?.id)
    }

    /// What it says of itself.
    pub fn as_peer(&self) -> Option<Peer> {
        self.membership()?.peers().into_iter().find(|peer| peer.is_me)
    }

    pub fn is_deciding(&self) -> bool {
        self.membership().is_some_and(|it| poll(pin!(it.deposed())).is_pending())
    }

    pub fn is_busy(&self) -> bool {
        self.job.is_some()
    }

    pub fn kill(&mut self, loses_power: bool) {
        let Some(link) = self.link.take() else { return };
        self.disk = self.disk.restart(loses_power);
        let committer = self.running.as_mut().and_then(|running| running.committer.take());
        link.die(|| drop((self.job.take(), committer)));
        (self.has_failed_checkpoint, self.well_since, self.troubles.is_paused) = Default::default();
    }

    pub fn start(&mut self, network: &Arc<Mutex<Network>>, at: usize, setup: &Setup) -> Checked {
        let link = Link::new(network, at);
        let joining = Joining {
            database: link.clone(),
            log_name: "main".into(),
            address: at.to_string(),
            timeout: TIMEOUT,
            settings: BTreeMap::new(),
            is_repairing: false,
        };
        (self.running, self.link) = (None, Some(link));
        let config = setup.config(&self.disk, LogPlace::Shared(joining));
        self.finish(Job::start(|| match memhold_engine::open(config) {
            Ok(parts) => Done::Started(Box::new(parts)),
            Err(error) => Done::Ended(Some(error)),
        }))
    }

    /// Goes on with the work that is under way, or else begins a step of the committer.
    pub fn step(&mut self) -> Checked {
        if let Some(job) = self.job.take() {
            return self.finish(job.resume());
        }
        let Some(running) = &mut self.running else { return Ok(()) };
        let Some(mut committer) = running.committer.take() else { return Ok(()) };
        let workers = running.workers.clone();
        self.finish(Job::start(move || match step(&mut committer, &workers) {
            Ok(()) => Done::Stepped(Box::new(committer)),
            Err(error) => Done::Ended(Some(error)),
        }))
    }

    /// Has it tell the others that it is leaving, unless it is in the middle of something.
    pub fn stop(&mut self) -> Checked {
        let Some(committer) = self.running.as_mut().and_then(|it| it.committer.take()) else {
            return Ok(());
        };
        self.finish(Job::start(|| {
            drop(committer);
            Done::Ended(None)
        }))
    }

    fn finish(&mut self, outcome: Result<Done, Job<Done>>) -> Checked {
        use memhold_store::Error::{Halted, Io, Tables, Unreachable};
        match outcome {
            Err(job) => self.job = Some(job),
            Ok(Done::Started(parts)) => {
                (self.running, self.has_served) = (Some((*parts).into()), true)
            }
            Ok(Done::Stepped(committer)) => {
                self.running.as_mut().unwrap().committer = Some(*committer)
            }
            Ok(Done::Ended(error)) => {
                let has_excuse = self.running.is_none() || self.disk.is_dead();
                self.kill(false);
                match error {
                    None => {}
                    Some(Error::StoreUsage(Halted(Halt::Forked { .. }))) => {
                        self.has_found_fork = true
                    }
                    Some(Error::StoreUsage(Unreachable(_) | Io { .. } | Tables(_)))
                        if has_excuse => {}
                    // The log that it met was lost in a promotion, before its first heartbeat.
                    Some(Error::StoreUsage(Halted(Halt::Foreign(_)))) if !self.has_served => {}
                    Some(error) => {
                        return Err(format!("damage_is_loud: a daemon stopped: {error}"));
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns whether there was one to write.
    pub fn checkpoint(&mut self) -> bool {
        let has_tried = self.running.as_mut().unwrap().checkpointer.step();
        if has_tried {
            self.has_failed_checkpoint = self.troubles.is_disk_full;
        }
        has_tried
    }
}
