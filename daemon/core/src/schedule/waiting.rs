//! The requests that wait. One that needs a lease waits in a queue at its page, and one that needs
//! work waits at its folder. Only the scheduler uses the queues, and it serves each in the order of
//! arrival.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use memhold_model::{AgentName, Path, Session};

use crate::events::{Actor, Now, Timestamp};
use crate::rules::{Command, PoolCommand, Prepared, Request};
use crate::tables::Result;

/// The way back to a request's caller.
pub trait Ticket {
    fn is_abandoned(&self) -> bool;
    /// Makes room for the request to wait, or refuses it if its agent has too many waiting.
    fn begin_waiting(&mut self) -> Result<()>;
}

/// A request on its way through the scheduler.
pub struct Job<T> {
    pub request: Request,
    /// The uptime at which the daemon got it.
    pub arrived: Duration,
    pub ticket: T,
    /// What a worker has made of its texts, if it needed one.
    pub prepared: Prepared,
    /// The scheduler gives it this when it first sees it.
    pub(super) turn: Option<Turn>,
    /// The pages that are held for it while it is being prepared.
    pub(super) holds: Vec<Path>,
}

impl<T> Job<T> {
    pub fn new(request: Request, arrived: Duration, ticket: T) -> Self {
        let prepared = Prepared::default();
        Self { request, arrived, ticket, prepared, turn: None, holds: Vec::new() }
    }

    pub fn has_holds(&self) -> bool {
        !self.holds.is_empty()
    }

    /// The uptime until which it may wait for a lease.
    pub fn deadline(&self) -> Duration {
        self.arrived + self.request.wait
    }
}

/// Who sent a request that waits, and when its first try came.
#[derive(Clone, Debug)]
pub struct Waiter {
    pub agent: AgentName,
    pub session: Option<Session>,
    pub since: Timestamp,
}

/// The requests that wait at each path, in the order in which they will be served. A clone is cheap.
pub type Queues = imbl::OrdMap<Path, imbl::OrdMap<u64, Waiter>>;

/// A request's place in the order of arrival. A request keeps its turn when it moves to another
/// path's queue.
pub(crate) type Turn = u64;

/// Who waits, and whether it is a claim that ends once all work is finished. Claims at one folder
/// that agree in these get the same answer.
pub(crate) type Claimant = (AgentName, bool);

fn claimant(Request { caller, command, .. }: &Request) -> Claimant {
    let ends = matches!(command, Command::Pool(PoolCommand::Claim { until_finished: true, .. }));
    (caller.actor.agent.clone(), ends)
}

pub(crate) struct Waiting<T> {
    jobs: BTreeMap<Turn, (Path, Job<T>)>,
    queues: BTreeMap<(Path, Turn), Claimant>,
    deadlines: BTreeSet<(Duration, Turn)>,
    by_request: BTreeMap<(AgentName, String), Turn>,
    listed: Queues,
}

impl<T> Default for Waiting<T> {
    fn default() -> Self {
        Self {
            jobs: BTreeMap::new(),
            queues: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            by_request: BTreeMap::new(),
            listed: imbl::OrdMap::new(),
        }
    }
}

fn request_key(request: &Request) -> Option<(AgentName, String)> {
    Some((request.caller.actor.agent.clone(), request.id.as_ref()?.id.clone()))
}

impl<T: Ticket> Waiting<T> {
    pub fn push(&mut self, turn: Turn, path: Path, job: Job<T>, now: Now) {
        self.queues.insert((path.clone(), turn), claimant(&job.request));
        self.deadlines.insert((job.deadline(), turn));
        if let Some(key) = request_key(&job.request) {
            self.by_request.insert(key, turn);
        }
        let Actor { agent, session, .. } = job.request.caller.actor.clone();
        let waited = now.uptime.saturating_sub(job.arrived).saturating_add(job.request.age);
        let waiter = Waiter { agent, session, since: now.time.before(waited) };
        self.listed.entry(path.clone()).or_default().insert(turn, waiter);
        self.jobs.insert(turn, (path, job));
    }

    pub fn remove(&mut self, turn: Turn) -> Option<Job<T>> {
        let (path, job) = self.jobs.remove(&turn)?;
        self.deadlines.remove(&(job.deadline(), turn));
        if let Some(key) = request_key(&job.request) {
            self.by_request.remove(&key);
        }
        match self.listed.get_mut(&path) {
            Some(queue) if queue.len() > 1 => drop(queue.remove(&turn)),
            _ => drop(self.listed.remove(&path)),
        }
        self.queues.remove(&(path, turn));
        Some(job)
    }

    /// Returns the turns in a path's queue that come after `after`, in order.
    pub fn queue(&self, path: &Path, after: Turn) -> impl Iterator<Item = (Turn, &Claimant)> {
        let queue = self.queues.range((path.clone(), after + 1)..=(path.clone(), Turn::MAX));
        queue.map(|((_, turn), claimant)| (*turn, claimant))
    }

    pub fn has(&self, turn: Turn) -> bool {
        self.jobs.contains_key(&turn)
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

    pub fn listed(&self) -> &Queues {
        &self.listed
    }
}
