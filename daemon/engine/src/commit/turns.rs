//! Whose request the leader decides next.
//!
//! Each account has a queue. Requests go in the order of their arrival, until an account has had a
//! turn's worth of work. It then waits for the next round, so an agent with a deep or a costly queue
//! gets no more of the committer than one with a single write. A queue that was empty starts a round
//! ahead of those that are busy. A large request first waits the rounds that it will take, so a
//! small one waits for none of them, however many agents have sent one.
//!
//! A request that needs a worker is set aside, and the account's others go on. Those that name one of
//! its pages, or follow it on a stream, are set aside behind it. They go to the worker with it.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use memhold_core::rules::Prepared;
use memhold_core::schedule::Job;
use memhold_core::state::State;
use memhold_model::{Path, limits};

use crate::admit::{Account, Lane, Reply, Returned, Share};

/// The work that an account gets in one round.
const TURN: Duration = Duration::from_micros(500);
/// The jobs that go to a worker together hold about this much text, unless the first holds more.
const TRIP_BYTES: usize = 2 << 20;

/// A request with more changes or paths than this is large.
const FEW_ITEMS: usize = 4;

/// A large request adds many rows, so it is the first to wait for the checkpointer.
pub(super) fn is_large(job: &Job<Reply>) -> bool {
    job.ticket.items > FEW_ITEMS
}

/// A costly request takes long, for its rows or for its text, so small ones go ahead of it.
fn is_costly(job: &Job<Reply>) -> bool {
    is_large(job) || job.ticket.bytes() > 4 * limits::SMALL_BYTES
}

/// Roughly what a request will cost to decide and to log.
pub(super) fn estimate(job: &Job<Reply>) -> Duration {
    Duration::from_nanos(4000 * job.ticket.items as u64 + job.ticket.bytes() as u64)
}

/// What makes two jobs of one account keep their order.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Link {
    Page(Path),
    Stream(u64),
}

fn links(job: &Job<Reply>) -> impl Iterator<Item = Link> {
    let pages = job.request.command.pages().cloned().map(Link::Page);
    job.ticket.stream.map(Link::Stream).into_iter().chain(pages)
}

/// A queue's round, the arrival of its next job, and its account's id.
type Place = (u64, u64, u64);

struct Queue {
    account: Arc<Account>,
    /// The jobs that have not been looked at.
    fresh: VecDeque<Job<Reply>>,
    /// The jobs that are set aside, less those that are with a worker. All are older than the fresh.
    aside: VecDeque<Job<Reply>>,
    /// How many of the jobs that are set aside, or with a worker, have each link.
    linked: HashMap<Link, usize>,
    /// The links of the jobs that are with a worker. It is `None` if there are no such jobs.
    away: Option<Vec<Link>>,
    /// The room for the text that a worker has prepared.
    room: Option<Share>,
    /// What it may not give for now.
    pause: Option<Pause>,
    /// The work that it has had, counted from the start of the first round.
    had: Duration,
    /// Its last job was small, so [`Turns::forgive_small_requests`] applies to it.
    is_forgiven: bool,
    place: Option<Place>,
}

#[derive(Clone, Copy, PartialEq)]
enum Pause {
    Aside,
    All,
}

impl Queue {
    fn gives_aside(&self) -> bool {
        !self.aside.is_empty() && self.away.is_none() && self.pause.is_none()
    }

    fn next(&self) -> Option<&Job<Reply>> {
        let jobs = if self.gives_aside() { &self.aside } else { &self.fresh };
        jobs.front().filter(|_| self.pause != Some(Pause::All))
    }

    fn is_empty(&self) -> bool {
        self.fresh.is_empty() && self.aside.is_empty() && self.away.is_none()
    }

    fn link(&mut self, job: &Job<Reply>) {
        for link in links(job) {
            *self.linked.entry(link).or_default() += 1;
        }
    }

    fn unlink(&mut self, links: impl Iterator<Item = Link>) {
        for link in links {
            match self.linked.get_mut(&link) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(self.linked.remove(&link)),
            }
        }
    }

    /// Gives back the room for prepared text, and the text with it.
    fn drop_prepared(&mut self) {
        if self.room.take().is_some() {
            for job in &mut self.aside {
                job.prepared = Prepared::default();
            }
        }
    }
}

/// The job whose turn it is.
pub(super) struct Next<'a> {
    pub account: &'a Arc<Account>,
    pub job: &'a Job<Reply>,
    pub is_aside: bool,
    /// It is fresh, and must keep its order behind a job that is set aside.
    pub is_linked: bool,
}

#[derive(Default)]
pub(super) struct Turns {
    queues: HashMap<u64, Queue>,
    /// The places of the queues that have a job to give, for each lane.
    order: [BTreeSet<Place>; 2],
    /// The latest round that a queue has been served in.
    round: u64,
    /// The account whose job did not fit into the last batch.
    first: Option<u64>,
    paused: Vec<u64>,
}

impl Turns {
    /// Changes a queue, and then puts it in its place in the order.
    fn change<T>(&mut self, id: u64, change: impl FnOnce(&mut Queue) -> T) -> Option<T> {
        let queue = self.queues.get_mut(&id)?;
        let changed = change(queue);
        let place = queue.next().map(|job| {
            let due = if is_costly(job) { queue.had + TURN + estimate(job) } else { queue.had };
            let round =
                if self.first == Some(id) { 0 } else { due.div_duration_f64(TURN) as u64 + 1 };
            (round, job.ticket.arrival, id)
        });
        if place != queue.place {
            let order = &mut self.order[queue.account.lane as usize];
            if let Some(old) = std::mem::replace(&mut queue.place, place) {
                order.remove(&old);
            }
            order.extend(place);
        }
        Some(changed)
    }

    /// What a queue counts as having had, at least, when a job comes to it.
    fn floor(&self) -> Duration {
        Duration::from_nanos(self.round.saturating_sub(1).saturating_mul(TURN.as_nanos() as u64))
    }

    fn open(&mut self, account: &Arc<Account>) -> u64 {
        let floor = self.floor();
        let queue = self.queues.entry(account.id).or_insert_with(|| {
            let (fresh, aside, linked, away, room, pause, is_forgiven, place) = Default::default();
            let account = account.clone();
            Queue {
                account,
                fresh,
                aside,
                linked,
                away,
                room,
                pause,
                had: floor,
                is_forgiven,
                place,
            }
        });
        if queue.place.is_none() {
            queue.had = queue.had.max(floor);
        }
        account.id
    }

    pub fn push(&mut self, job: Job<Reply>) {
        let id = self.open(job.ticket.account());
        self.change(id, |queue| queue.fresh.push_back(job));
    }

    /// Sets a job aside, behind those that are already, or else before them.
    pub fn set_aside(&mut self, job: Job<Reply>, goes_first: bool) {
        let id = self.open(job.ticket.account());
        self.change(id, |queue| {
            queue.link(&job);
            if goes_first { queue.aside.push_front(job) } else { queue.aside.push_back(job) }
        });
    }

    pub fn peek(&self, only_control: bool) -> Option<Next<'_>> {
        let lanes = &self.order[if only_control { Lane::Control as usize } else { 0 }..];
        let (.., id) = lanes.iter().filter_map(BTreeSet::first).min()?;
        let queue = self.queues.get(id)?;
        let (job, is_aside) = (queue.next()?, queue.gives_aside());
        let is_linked = !is_aside
            && !queue.linked.is_empty()
            && links(job).any(|link| queue.linked.contains_key(&link));
        Some(Next { account: &queue.account, job, is_aside, is_linked })
    }

    /// Takes the job that [`Self::peek`] gave. Its queue keeps its place until it is charged.
    pub fn take(&mut self, id: u64) -> Option<Job<Reply>> {
        let is_small = !self.queues.get(&id)?.next().is_some_and(is_costly);
        if !is_small {
            self.forgive_small_requests();
        }
        let queue = self.queues.get_mut(&id)?;
        if self.first.take_if(|first| *first == id).is_none() {
            self.round = self.round.max(queue.had.div_duration_f64(TURN) as u64);
        }
        queue.is_forgiven = is_small;
        if !queue.gives_aside() {
            return queue.fresh.pop_front();
        }
        let job = queue.aside.pop_front()?;
        queue.unlink(links(&job));
        Some(job)
    }

    /// Puts the accounts with small requests ahead again. Hundreds of large requests can be due in one
    /// round, and a quiet agent's work would in time put it behind them all.
    fn forgive_small_requests(&mut self) {
        let floor = self.floor();
        let owes_more = |queue: &&Queue| {
            queue.had > floor && queue.is_forgiven && !queue.next().is_some_and(is_costly)
        };
        let owing = self.queues.values().filter(owes_more).map(|queue| queue.account.id);
        for id in owing.collect::<Vec<_>>() {
            self.change(id, |queue| queue.had = floor);
        }
    }

    pub fn charge(&mut self, id: u64, work: Duration) {
        self.change(id, |queue| {
            queue.had += work;
            if queue.aside.is_empty() {
                queue.room = None;
            }
        });
    }

    /// Has an account's next job go first in the next batch.
    pub fn put_first(&mut self, id: u64) {
        if let Some(earlier) = self.first.replace(id) {
            self.change(earlier, |_| ());
        }
        self.change(id, |_| ());
    }

    /// Passes over the jobs that an account has set aside, until [`Self::unpause`].
    pub fn pause_aside(&mut self, id: u64) {
        self.paused.push(id);
        self.change(id, |queue| {
            queue.pause = Some(Pause::Aside);
            // Whoever it stands back for may be waiting for that room.
            queue.drop_prepared();
        });
    }

    /// Passes over all of an account's jobs, until [`Self::unpause`].
    pub fn pause(&mut self, id: u64) {
        self.paused.push(id);
        self.change(id, |queue| queue.pause = Some(Pause::All));
    }

    pub fn unpause(&mut self) {
        for id in std::mem::take(&mut self.paused) {
            self.change(id, |queue| queue.pause = None);
        }
    }

    /// Takes the jobs of an account that are to go to a worker, and the bytes that they will need.
    pub fn start_trip(&mut self, id: u64, state: &State) -> Option<(Vec<Job<Reply>>, usize)> {
        let trip = |queue: &mut Queue| {
            if queue.away.is_some() {
                return None;
            }
            queue.drop_prepared();
            let (mut jobs, mut bytes) = (Vec::new(), 0);
            while let Some(job) = queue.aside.front() {
                let more = job.request.command.stored_bytes(state) + job.ticket.bytes();
                if bytes + more > TRIP_BYTES && !jobs.is_empty() {
                    break;
                }
                bytes += more;
                jobs.extend(queue.aside.pop_front());
            }
            queue.away = Some(jobs.iter().flat_map(links).collect());
            Some((jobs, bytes))
        };
        self.change(id, trip).flatten()
    }

    pub fn end_trip(&mut self, Returned { jobs, room, .. }: Returned) {
        let id = self.open(&room.account);
        self.change(id, |queue| {
            let away = queue.away.take().unwrap_or_default();
            queue.unlink(away.into_iter());
            for job in jobs.into_iter().rev() {
                queue.link(&job);
                queue.aside.push_front(job);
            }
            queue.room = Some(room);
        });
    }

    /// Says whether a job can be given now.
    pub fn has_next(&self) -> bool {
        self.order.iter().any(|order| !order.is_empty())
    }

    pub fn has_paused(&self) -> bool {
        !self.paused.is_empty()
    }

    /// Takes every job that is not with a worker, for the accounts that pass the test.
    pub fn drain(&mut self, test: impl Fn(&Account) -> bool) -> Vec<Job<Reply>> {
        let wanted = self.queues.values().filter(|queue| test(&queue.account));
        let mut jobs = Vec::new();
        for id in wanted.map(|queue| queue.account.id).collect::<BTreeSet<_>>() {
            self.change(id, |queue| {
                while let Some(job) = queue.aside.pop_front() {
                    queue.unlink(links(&job));
                    jobs.push(job);
                }
                jobs.extend(queue.fresh.drain(..));
                queue.room = None;
            });
        }
        jobs
    }

    /// Forgets the queues that are empty and owe nothing. If nobody is waiting, nobody owes.
    pub fn tidy(&mut self) {
        let floor = self.floor();
        let is_idle = !self.has_next();
        self.queues.retain(|_, queue| !queue.is_empty() || (queue.had > floor && !is_idle));
        if self.queues.is_empty() {
            (self.round, self.first) = (0, None);
        }
    }
}
