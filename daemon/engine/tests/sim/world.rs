//! One simulated life of a store: batches of calls, faults and restarts.
//!
//! Each complaint starts with the name of the promise that was broken.

mod access;
mod act;
mod answers;
mod batch;
mod erasure;
mod failover;
mod readable;
mod script;
mod send;
mod start;
mod watch;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use memhold_core::events::Timestamp;
use memhold_core::rules::Caller;
use memhold_engine::read::View;
use memhold_engine::{ByHand, Clock};
use memhold_model::Reason;

pub use self::batch::marker;
use self::send::Pending;
pub use self::send::{block_on, commit, poll, with_timers};
pub use self::start::{open_with_stopped_clock, stopped_clock};
use crate::cluster::Cluster;
use crate::disk::{FakeDisk, Fault};
use crate::invent::{Inventor, Memory};
use crate::model::{Model, WINDOW};
use crate::op::{Call, Op};
use crate::running::{Running, Setup};

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub seed: u64,
    pub rounds: u64,
    /// In seconds.
    pub retention: Option<u64>,
    pub random_faults: bool,
    pub fault: Option<(u64, Fault)>,
    /// Whether three daemons share the log.
    pub is_cluster: bool,
}

impl Plan {
    pub fn random(seed: u64) -> Self {
        let retention = (seed % 2 == 1).then_some(30);
        Self { seed, rounds: 50, retention, random_faults: true, fault: None, is_cluster: false }
    }

    pub fn cluster(seed: u64) -> Self {
        Self { is_cluster: true, ..Self::random(seed) }
    }
}

/// The monotonic clock and the wall clock, in seconds.
#[derive(Default)]
struct Clocks(Mutex<(u64, u64)>);

impl Clock for Clocks {
    fn wall(&self) -> Timestamp {
        Timestamp(self.0.lock().unwrap().1 * 1_000_000)
    }

    fn monotonic(&self) -> Duration {
        Duration::from_secs(self.0.lock().unwrap().0)
    }
}

/// The promise that was broken, and how.
pub type Checked<T = ()> = Result<T, String>;

fn same<T: PartialEq + std::fmt::Debug>(
    promise: &str,
    what: &str,
    real: T,
    expected: T,
) -> Checked {
    if real == expected {
        Ok(())
    } else {
        Err(format!("{promise}: {what} is {real:?}, and should be {expected:?}"))
    }
}

/// What readers have been shown.
#[derive(Default)]
struct Seen {
    latest: u64,
    last_start: u64,
    /// A watcher's cursor, and each page's revision as its events have it.
    cursor: u64,
    mirror: BTreeMap<String, u64>,
    /// How many of the model's versions the watcher has had.
    versions: usize,
    /// How many of the model's erasures are known to have finished, and by which revision.
    erasures: u64,
    erased_by: u64,
}

pub struct World {
    /// In a cluster, this is the leader's.
    pub disk: FakeDisk,
    pub tally: BTreeMap<&'static str, u64>,
    pub story: Vec<String>,
    plan: Plan,
    random: Rng,
    clocks: Arc<Clocks>,
    setup: Setup,
    /// A store has either one daemon or a cluster.
    alone: Option<Running>,
    cluster: Option<Cluster>,
    model: Model,
    memory: Memory,
    /// Every call so far, by its id, with when it was first sent.
    sent: Vec<(Call, u64)>,
    /// The purges and acts that can be retried.
    leads: Vec<u64>,
    pending: BTreeMap<u64, Pending>,
    /// The markers of batches in the middle of which a leader was left.
    unanswered: Vec<(u64, Pending)>,
    seen: Seen,
}

impl World {
    pub fn run(plan: Plan) -> Checked<Self> {
        Self::run_with(plan, Self::live)
    }

    fn run_with(plan: Plan, live: impl FnOnce(&mut Self) -> Checked) -> Checked<Self> {
        let clocks = Arc::<Clocks>::default();
        let setup =
            Setup { clock: clocks.clone(), retention: plan.retention, admin_token: "admin" };
        let cluster = plan.is_cluster.then(|| {
            let mut cluster = Cluster::new(plan.seed, setup.clone());
            cluster.watchers.resize_with(2, Default::default);
            // Some logs begin as an earlier release would have left them.
            cluster.network().first_format -= u32::from(plan.seed.is_multiple_of(4));
            cluster
        });
        let mut world = Self {
            disk: FakeDisk::new(plan.seed),
            tally: BTreeMap::new(),
            story: Vec::new(),
            plan,
            random: Rng::with_seed(plan.seed),
            clocks,
            setup,
            alone: None,
            cluster,
            model: Model::new(1_800_000_000),
            memory: Memory::default(),
            sent: Vec::new(),
            leads: Vec::new(),
            pending: BTreeMap::new(),
            unanswered: Vec::new(),
            seen: Seen::default(),
        };
        world.disk.arm(plan.fault);
        world.pass(0);
        match with_timers(|| world.restart(None).and_then(|()| live(&mut world))) {
            Ok(()) => Ok(world),
            Err(violation) => {
                Err(format!("{}\n\nbroke {violation}\nin {plan:?}", world.story.join("\n")))
            }
        }
    }

    fn note(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
        self.story.push(format!("  ({what})"));
    }

    /// The daemon that calls go to.
    fn running(&self) -> &Running {
        let in_cluster = self.cluster.as_ref().map(|cluster| &cluster.daemons[cluster.at].running);
        in_cluster.unwrap_or(&self.alone).as_ref().unwrap()
    }

    fn running_mut(&mut self) -> &mut Running {
        self.cluster.as_mut().map(Cluster::running).or(self.alone.as_mut()).unwrap()
    }

    fn caller(&self, token: &str) -> Result<Caller, Reason> {
        self.running().caller(token)
    }

    fn workers(&self) -> ByHand {
        self.running().workers.clone()
    }

    fn view(&self) -> View {
        self.running().view("admin").unwrap()
    }

    fn invent(&mut self, make: impl FnOnce(&mut Inventor<'_>) -> Call) -> Call {
        let Self { random, model, memory, sent, .. } = self;
        let call = make(&mut Inventor { random, model, memory, sent, id: sent.len() as u64 });
        sent.push((call.clone(), model.now));
        call
    }

    /// Any earlier reply may have been lost, whatever it said.
    fn retry(&self, id: u64) -> Call {
        let (call, first) = &self.sent[id as usize];
        Call { age: (self.model.now - first).max(1), ..call.clone() }
    }

    fn live(&mut self) -> Checked {
        for round in 0..self.plan.rounds {
            if self.plan.random_faults { self.random_round() } else { self.fixed_round(round) }?;
        }
        self.end()
    }

    fn end(&mut self) -> Checked {
        self.mend_cluster();
        self.restart(None)?;
        self.finish_erasures()?;
        if self.cluster.is_some() { self.end_cluster() } else { Ok(()) }
    }

    fn random_round(&mut self) -> Checked {
        self.tend()?;
        if self.random.u8(..6) == 0 {
            let faults = [Fault::Fail, Fault::Full, Fault::Crash, Fault::Crash];
            let span = [2, 2, 5, 40][self.random.usize(..4)];
            let at = self.disk.operations() + self.random.u64(..span);
            self.disk.arm(Some((at, self.random.choice(faults).unwrap())));
        }
        if self.is_erasure_owed() && self.random.bool() {
            self.erase()?;
        }
        // A holder that is paused for long is one that time passes for.
        let seconds = self.random.choice([0, 0, 0, 1, 1, 2, 5, 20]).unwrap();
        let seconds = if self.random.u8(..60) == 0 { 2 * WINDOW } else { seconds };
        self.pass(seconds);
        let recent = self.random.choice(self.leads.iter().rev().take(2)).copied();
        match (self.random.u8(..100), recent) {
            (0..5, _) => self.lead_anew(|inventor| inventor.purge()),
            (5..30, _) => self.lead_anew(|inventor| inventor.act()),
            (30..42, Some(id)) => self.lead(self.retry(id)),
            (42..50, _) if self.plan.retention.is_some() => self.sweep(),
            _ => self.batch(None).map(drop),
        }?;
        if self.random.u8(..6) == 0 {
            self.checkpoint()?;
        }
        if self.random.u8(..25) == 0 {
            self.restart(None)
        } else if self.random.u8(..150) == 0 {
            if self.cluster.is_some() {
                self.in_cluster(Cluster::fill_leaders_disk)
            } else {
                self.restore()
            }
        } else {
            Ok(())
        }
    }

    fn fixed_round(&mut self, round: u64) -> Checked {
        self.pass(1);
        match round {
            3 => self.lead_anew(|inventor| inventor.act()),
            4 => self.lead_anew(|inventor| inventor.purge()).and_then(|()| self.erase().map(drop)),
            7 => self.sweep(),
            _ => self.batch(None).map(drop),
        }?;
        self.checkpoint()?;
        if round % 4 == 2 { self.restart(None) } else { Ok(()) }
    }

    fn lead_anew(&mut self, make: impl FnOnce(&mut Inventor<'_>) -> Call) -> Checked {
        let call = self.invent(make);
        self.leads.push(call.id);
        self.lead(call)
    }

    /// Sends a call that cannot go just anywhere in a batch.
    fn lead(&mut self, call: Call) -> Checked {
        match call.op {
            Op::Purge(_) => self.batch(Some(call)).map(drop),
            _ => self.act(&call, |world| world.batch(None)),
        }
    }

    fn checkpoint(&mut self) -> Checked {
        let has_written = match &mut self.cluster {
            Some(cluster) => cluster.daemons[cluster.at].checkpoint(),
            None => self.running_mut().checkpointer.step(),
        };
        if has_written {
            self.note("checkpoint");
            // The committer takes in the checkpointer's report.
            if self.has_survived()? {
                self.batch(None)?;
            }
        }
        self.has_survived().map(drop)
    }

    fn pass(&mut self, seconds: u64) {
        self.model.now += seconds;
        self.model.wall += seconds;
        if self.plan.random_faults && self.random.u8(..20) == 0 {
            self.model.wall = self.model.wall + self.random.u64(..100_000) - 50_000;
        }
        *self.clocks.0.lock().unwrap() = (self.model.now, self.model.wall);
    }
}
