//! What each agent is using and has used: its share of the memory budget, and its work.
//!
//! An agent has one account for each lane, so that its own backlog cannot keep it from renewing or
//! releasing a lease. Accounts are in memory only, and go when their agent is retired.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use dashmap::DashMap;
use memhold_core::events::Timestamp;
use memhold_model::{AgentName, Reason, Refusal, work};
use parking_lot::Mutex;

use super::budget::{Budget, PARTS, Part};
use crate::base::{Metrics, StoreClock};

/// Work counts as at least this long for each step, so that it is charged on any clock.
const STEP: Duration = Duration::from_nanos(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    Ordinary,
    /// Renewals, releases, breaks, revocations and status.
    Control,
}

/// What an agent asks of this daemon. The protocol's `Load` describes each field.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub work: Duration,
    pub steps: u64,
    pub calls: usize,
    pub queued: usize,
    pub memory_bytes: usize,
    pub busy: u64,
}

#[derive(Default)]
struct Worked {
    total: Duration,
    steps: u64,
    /// The work of one second of uptime, and of the second before it.
    second: u64,
    lately: [Duration; 2],
}

impl Worked {
    fn lately(&mut self, uptime: Duration) -> &mut [Duration; 2] {
        let second = uptime.as_secs();
        if second != self.second {
            let before = if second == self.second + 1 { self.lately[0] } else { Duration::ZERO };
            (self.second, self.lately) = (second, [Duration::ZERO, before]);
        }
        &mut self.lately
    }
}

pub struct Account {
    /// No other account of this start has it.
    pub(crate) id: u64,
    pub(crate) lane: Lane,
    /// All callers without a token share the account that has no name.
    pub(super) name: Option<AgentName>,
    pub(super) budget: Arc<Budget>,
    pub(super) used: [AtomicUsize; PARTS],
    worked: Mutex<Worked>,
    busy: AtomicU64,
}

/// The start of a piece of work on this thread.
pub(crate) struct Stopwatch {
    uptime: Duration,
    steps: u64,
}

impl Stopwatch {
    pub fn start(clock: &StoreClock) -> Self {
        Self { uptime: clock.uptime(), steps: work::done() }
    }

    /// Charges the work since the start to an account, returns it, and starts again.
    pub fn charge(&mut self, account: &Account, clock: &StoreClock) -> Duration {
        let began = std::mem::replace(self, Self::start(clock));
        let steps = self.steps - began.steps;
        let counted = STEP.saturating_mul(u32::try_from(steps).unwrap_or(u32::MAX));
        let took = self.uptime.saturating_sub(began.uptime).max(counted);
        let mut worked = account.worked.lock();
        worked.total += took;
        worked.steps += steps;
        worked.lately(self.uptime)[0] += took;
        drop(worked);
        account.budget.metrics.work_nanos.fetch_add(took.as_nanos() as u64, Relaxed);
        took
    }
}

impl Account {
    pub(crate) fn is_admin(&self) -> bool {
        self.name.as_ref().is_some_and(AgentName::is_admin)
    }

    /// The work that has been charged to it in this second and the last.
    pub(crate) fn recent_work(&self, uptime: Duration) -> Duration {
        self.worked.lock().lately(uptime).iter().sum()
    }

    /// Counts a refusal, in the metrics and, if it is `BUSY`, against the agent.
    pub fn note_refusal(&self, why: &Refusal) {
        self.budget.metrics.refused(why);
        if why.reason == Reason::Busy {
            self.busy.fetch_add(1, Relaxed);
        }
    }
}

struct Known {
    lanes: [Arc<Account>; 2],
    /// When the agent's token last called, in microseconds. It is 0 if only admin has acted for it.
    last_seen: AtomicU64,
}

pub(crate) struct Accounts {
    budgets: [Arc<Budget>; 2],
    by_name: DashMap<AgentName, Known>,
    last_id: AtomicU64,
    pub without_token: Arc<Account>,
    pub memory_bytes: u64,
}

fn open(id: u64, name: Option<AgentName>, lane: Lane, budget: Arc<Budget>) -> Arc<Account> {
    let (used, worked, busy) = Default::default();
    Arc::new(Account { id, lane, name, budget, used, worked, busy })
}

impl Accounts {
    const LANES: [Lane; 2] = [Lane::Ordinary, Lane::Control];

    pub fn new(memory_bytes: u64, metrics: &Arc<Metrics>) -> Self {
        let without_token = Budget::without_token(memory_bytes, metrics.clone());
        Self {
            budgets: Self::LANES.map(|lane| Budget::new(memory_bytes, lane, metrics.clone())),
            by_name: DashMap::new(),
            last_id: AtomicU64::new(0),
            without_token: open(0, None, Lane::Ordinary, without_token),
            memory_bytes,
        }
    }

    fn with<T>(&self, agent: &AgentName, look: impl FnOnce(&Known) -> T) -> T {
        if let Some(known) = self.by_name.get(agent) {
            return look(&known);
        }
        let account = |lane: Lane| {
            let id = self.last_id.fetch_add(1, Relaxed) + 1;
            open(id, Some(agent.clone()), lane, self.budgets[lane as usize].clone())
        };
        let new = || Known { lanes: Self::LANES.map(account), last_seen: AtomicU64::new(0) };
        look(&self.by_name.entry(agent.clone()).or_insert_with(new))
    }

    pub fn of(&self, agent: &AgentName, lane: Lane) -> Arc<Account> {
        self.with(agent, |known| known.lanes[lane as usize].clone())
    }

    pub fn note_seen(&self, agent: &AgentName, now: Timestamp) {
        self.with(agent, |known| known.last_seen.store(now.0, Relaxed));
    }

    pub fn last_seen(&self, agent: &AgentName) -> Option<Timestamp> {
        let micros = self.by_name.get(agent)?.last_seen.load(Relaxed);
        (micros > 0).then_some(Timestamp(micros))
    }

    pub fn forget(&self, agent: &AgentName) {
        self.by_name.remove(agent);
    }

    pub fn load(&self, agent: &AgentName) -> Option<Load> {
        let mut load = Load::default();
        for account in &self.by_name.get(agent)?.lanes {
            let worked = account.worked.lock();
            load.work += worked.total;
            load.steps += worked.steps;
            load.calls += account.used(Part::Calls);
            load.queued += account.used(Part::Requests);
            load.memory_bytes +=
                Part::IN_BYTES.map(|(part, _)| account.used(part)).iter().sum::<usize>();
            load.busy += account.busy.load(Relaxed);
        }
        Some(load)
    }

    /// What all agents hold of a part, in both lanes.
    pub fn used(&self, part: Part) -> usize {
        self.budgets.iter().map(|budget| budget.used(part)).sum()
    }

    /// The most work that one agent caused in the last whole second.
    pub fn busiest(&self, uptime: Duration) -> Duration {
        let last = |account: &Arc<Account>| account.worked.lock().lately(uptime)[1];
        self.by_name
            .iter()
            .map(|known| known.lanes.iter().map(last).sum())
            .max()
            .unwrap_or_default()
    }
}
