//! The requests that wait. One that needs a lease waits in a queue at its page, and one that needs
//! work waits at its folder. Only the scheduler uses the queues, and it serves each in the order of
//! arrival.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use memhold_model::{AgentName, Path};

use crate::rules::Request;

/// The way back to a request's caller.
pub trait Ticket {
    fn is_abandoned(&self) -> bool;
}

/// A request on its way through the scheduler.
pub struct Job<T> {
    pub request: Request,
    /// The uptime at which the daemon got it.
    pub arrived: Duration,
    pub ticket: T,
}

impl<T> Job<T> {
    pub(crate) fn deadline(&self) -> Duration {
        self.arrived + self.request.wait
    }
}

/// The number of requests that wait at each path. A clone is cheap.
pub type QueueLengths = imbl::OrdMap<Path, u32>;

/// A request's place in the order of arrival. A request keeps its turn when it moves to another
/// path's queue.
pub(crate) type Turn = u64;

pub(crate) struct Waiting<T> {
    jobs: BTreeMap<Turn, (Path, Job<T>)>,
    queues: BTreeSet<(Path, Turn)>,
    deadlines: BTreeSet<(Duration, Turn)>,
    by_request: BTreeMap<(AgentName, String), Turn>,
    lengths: QueueLengths,
}

impl<T> Default for Waiting<T> {
    fn default() -> Self {
        Self {
            jobs: BTreeMap::new(),
            queues: BTreeSet::new(),
            deadlines: BTreeSet::new(),
            by_request: BTreeMap::new(),
            lengths: imbl::OrdMap::new(),
        }
    }
}

fn request_key(request: &Request) -> Option<(AgentName, String)> {
    Some((request.caller.actor.agent.clone(), request.id.as_ref()?.id.clone()))
}

impl<T: Ticket> Waiting<T> {
    pub fn push(&mut self, turn: Turn, path: Path, job: Job<T>) {
        self.queues.insert((path.clone(), turn));
        self.deadlines.insert((job.deadline(), turn));
        if let Some(key) = request_key(&job.request) {
            self.by_request.insert(key, turn);
        }
        *self.lengths.entry(path.clone()).or_default() += 1;
        self.jobs.insert(turn, (path, job));
    }

    pub fn remove(&mut self, turn: Turn) -> Option<Job<T>> {
        let (path, job) = self.jobs.remove(&turn)?;
        self.deadlines.remove(&(job.deadline(), turn));
        if let Some(key) = request_key(&job.request) {
            self.by_request.remove(&key);
        }
        match self.lengths.get_mut(&path) {
            Some(length) if *length > 1 => *length -= 1,
            _ => drop(self.lengths.remove(&path)),
        }
        self.queues.remove(&(path, turn));
        Some(job)
    }

    /// Returns the first turn in a path's queue that comes after `after`.
    pub fn next(&self, path: &Path, after: Turn) -> Option<Turn> {
        let (queued_at, turn) = self.queues.range((path.clone(), after + 1)..).next()?;
        (queued_at == path).then_some(*turn)
    }

    /// Returns the waiting request that has the same id as this one.
    pub fn with_same_id(&self, request: &Request) -> Option<(Turn, &Request)> {
        if self.by_request.is_empty() {
            return None;
        }
        let turn = *self.by_request.get(&request_key(request)?)?;
        Some((turn, &self.jobs.get(&turn)?.1.request))
    }

    pub fn next_deadline(&self) -> Option<(Duration, Turn)> {
        self.deadlines.first().copied()
    }

    pub fn drop_abandoned(&mut self) {
        let abandoned = self.jobs.iter().filter(|(_, (_, job))| job.ticket.is_abandoned());
        for turn in abandoned.map(|(turn, _)| *turn).collect::<Vec<_>>() {
            self.remove(turn);
        }
    }

    pub fn lengths(&self) -> &QueueLengths {
        &self.lengths
    }
}
