//! One simulated life of a store: batches of calls, faults and restarts.

mod checks;

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use fastrand::Rng;
use memhold_core::access::Caller;
use memhold_core::request::RequestId;
use memhold_core::start::Jump;
use memhold_core::{Request, Timestamp};
use memhold_engine::{AdminToken, Clock, Config, Parts};
use memhold_model::{Fence, Reason, Revision, Sha256};
use memhold_store::{Disk, Source};

use crate::disk::{FakeDisk, Fault};
use crate::model::{Call, Change, Edit, Model, Op, WINDOW};
use crate::ops::{self, Memory};

/// Each batch starts by appending to this page, which shows what became of the batch.
const MARKER: &str = "m/batches";
const SEGMENT_BYTES: u64 = 2000;

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub seed: u64,
    pub rounds: u64,
    pub random_faults: bool,
    pub fault: Option<(u64, Fault)>,
}

impl Plan {
    pub fn random(seed: u64) -> Self {
        Self { seed, rounds: 50, random_faults: true, fault: None }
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

/// A call's revision, if it has one, or why it was refused.
type Told = Result<Option<u64>, Reason>;
type Pending = Pin<Box<dyn Future<Output = Told>>>;
/// The promise that was broken, and how.
type Checked<T = ()> = Result<T, String>;

fn poll(pending: &mut Pending) -> Poll<Told> {
    pending.as_mut().poll(&mut Context::from_waker(Waker::noop()))
}

/// The model after a batch. Without room, only retries and calls that need none get through.
fn decided(before: &Model, calls: &[Call], has_room: bool) -> Model {
    let mut model = before.clone();
    model.begin_batch();
    for call in calls {
        let is_answered_early =
            model.decided.contains_key(&call.id) || !model.tokens.contains_key(&call.token);
        if has_room || is_answered_early || ops::command(&call.op).is_essential() {
            model.call(call);
        }
    }
    model
}

pub struct World {
    pub disk: FakeDisk,
    pub tally: BTreeMap<String, u64>,
    pub story: Vec<String>,
    plan: Plan,
    random: Rng,
    clocks: Arc<Clocks>,
    parts: Option<Parts>,
    model: Model,
    memory: Memory,
    /// Every call so far, with when it was first sent, for retries.
    sent: Vec<(Call, u64)>,
    pending: BTreeMap<u64, Pending>,
    /// The revision that each acknowledged call was given.
    revisions: BTreeMap<u64, u64>,
    seen: checks::Seen,
}

impl World {
    pub fn run(plan: Plan) -> Checked<Self> {
        let model = Model {
            wall: 1_800_000_000,
            tokens: [("admin".into(), "admin".into())].into(),
            ..Model::default()
        };
        let mut world = Self {
            disk: FakeDisk::new(plan.seed),
            tally: BTreeMap::new(),
            story: Vec::new(),
            plan,
            random: Rng::with_seed(plan.seed),
            clocks: Arc::default(),
            parts: None,
            model,
            memory: Memory::default(),
            sent: Vec::new(),
            pending: BTreeMap::new(),
            revisions: BTreeMap::new(),
            seen: checks::Seen::default(),
        };
        match world.live() {
            Ok(()) => Ok(world),
            Err(violation) => {
                Err(format!("{}\n\nbroke {violation}\nin {plan:?}", world.story.join("\n")))
            }
        }
    }

    fn note(&mut self, what: &str) {
        *self.tally.entry(what.into()).or_default() += 1;
        self.story.push(format!("  ({what})"));
    }

    fn live(&mut self) -> Checked {
        self.disk.arm(self.plan.fault);
        self.pass(0);
        self.restart(None)?;
        for round in 0..self.plan.rounds {
            let is_random = self.plan.random_faults;
            if is_random && self.random.u8(..6) == 0 {
                let fault = self
                    .random
                    .choice([Fault::Fail, Fault::Full, Fault::Crash, Fault::Crash])
                    .unwrap();
                let span = if self.random.u8(..3) == 0 { 40 } else { 2 };
                self.disk.arm(Some((self.disk.operations() + self.random.u64(..span), fault)));
            }
            // A holder that is paused for long is one that time passes for.
            let seconds = self.random.choice([0, 0, 0, 1, 1, 2, 5, 20]).unwrap();
            let seconds = if self.random.u8(..60) == 0 { 2 * WINDOW } else { seconds };
            self.pass(if is_random { seconds } else { 1 });
            self.batch()?;
            if (!is_random || self.random.u8(..6) == 0)
                && self.parts.as_mut().unwrap().indexer.step()
            {
                self.note("checkpoint");
                // The committer takes in the indexer's report.
                if !self.disk.is_dead() {
                    self.batch()?;
                }
            }
            if self.disk.is_dead()
                || if is_random { self.random.u8(..25) == 0 } else { round % 4 == 2 }
            {
                self.restart(None)?;
            } else if is_random && self.random.u8(..150) == 0 {
                self.restore()?;
            }
        }
        self.restart(None)
    }

    fn pass(&mut self, seconds: u64) {
        self.model.now += seconds;
        self.model.wall += seconds;
        if self.plan.random_faults && self.random.u8(..20) == 0 {
            self.model.wall = self.model.wall + self.random.u64(..100_000) - 50_000;
        }
        *self.clocks.0.lock().unwrap() = (self.model.now, self.model.wall);
    }

    fn caller(&self, token: &str) -> Result<Caller, Reason> {
        self.parts
            .as_ref()
            .unwrap()
            .engine
            .authenticate(Sha256::of(token), None, None)
            .map_err(|why| why.reason)
    }

    fn calls(&mut self) -> Vec<Call> {
        let id = self.sent.len() as u64;
        let marker = Op::Commit(vec![Change {
            path: MARKER,
            edit: Edit::Append(id.to_string()),
            fence: None,
        }]);
        let mut calls =
            vec![Call { id, agent: "admin".into(), token: "admin".into(), op: marker, age: 0 }];
        for at in 0..self.random.u64(1..6) {
            calls.push(ops::invent(
                &mut self.random,
                &self.model,
                &self.memory,
                id + 1 + at,
                at == 0,
            ));
        }
        // Any earlier reply may have been lost, whatever it said. A revert that never took effect is
        // left out, since the model knows a page's versions only just after it has seen them.
        let recent = &self.sent[self.sent.len().saturating_sub(20)..];
        let is_retried = |call: &Call| match &call.op {
            Op::Commit(changes) if matches!(changes[0].edit, Edit::Revert(..)) => {
                self.model.decided.contains_key(&call.id)
            }
            // Whether it keeps its place in the queue depends on when its hang-up was noticed.
            Op::Acquire { waits: true, .. } => self.model.decided.contains_key(&call.id),
            Op::Commit(changes) => changes[0].path != MARKER,
            op => !matches!(op, Op::Renew(..)),
        };
        let retry = self.random.choice(recent).filter(|(call, _)| is_retried(call));
        let retry = retry
            .map(|(call, first)| Call { age: (self.model.now - first).max(1), ..call.clone() });
        self.sent.extend(calls.iter().map(|call| (call.clone(), self.model.now)));
        calls.extend(retry);
        calls
    }

    fn send(&self, call: &Call) -> Pending {
        let (engine, caller, call) =
            (self.parts.as_ref().unwrap().engine.clone(), self.caller(&call.token), call.clone());
        Box::pin(async move {
            if let Op::Renew(path, fence) = call.op {
                return engine
                    .renew(caller?, ops::real_path(path), Fence(fence))
                    .await
                    .map(|_| None)
                    .map_err(|why| why.reason);
            }
            let request = Request {
                caller: caller?,
                command: ops::command(&call.op),
                id: Some(RequestId { id: call.id.to_string(), body: [0; 16] }),
                age: Duration::from_secs(call.age),
                wait: Duration::from_secs(if matches!(call.op, Op::Acquire { waits: true, .. }) {
                    1 << 30
                } else {
                    0
                }),
            };
            let record = engine.submit(request, 0).map_err(|why| why.reason)?.await;
            record.map(|record| Some(record.header.revision.0)).map_err(|why| why.reason)
        })
    }

    /// Sends some calls, and has the real committer and the model each decide them as one batch.
    fn batch(&mut self) -> Checked {
        let (calls, mut queued, mut too_old) = (self.calls(), Vec::new(), Vec::new());
        let marker = calls[0].id;
        for call in calls {
            self.story.push(format!("t={} {call:?}", self.model.now));
            let mut pending = self.send(&call);
            let at_once = match call.op {
                _ if !self.model.tokens.contains_key(&call.token) => {
                    Poll::Ready(Err(Reason::Unauthenticated))
                }
                Op::Renew(path, fence) if self.model.renew(&call.agent, path, fence) => {
                    Poll::Ready(Ok(None))
                }
                _ => Poll::Pending,
            };
            let told = poll(&mut pending);
            if told != at_once {
                return Err(format!(
                    "leases_end or access: call {} got {told:?} at once, not {at_once:?}",
                    call.id
                ));
            }
            if told.is_pending() {
                self.pending.insert(call.id, pending);
                if call.age >= WINDOW { too_old.push(call.id) } else { queued.push(call) }
            }
        }

        let before = self.model.clone();
        let [with_room, without_room] =
            [true, false].map(|has_room| decided(&before, &queued, has_room));
        let is_halted = self.parts.as_mut().unwrap().committer.step().is_err();
        let mut told = BTreeMap::new();
        self.pending.retain(|id, pending| {
            poll(pending).map(|answer| told.insert(*id, answer)).is_pending()
        });
        self.story.push(format!("  told {told:?}"));

        let marker_told = told.get(&marker).copied();
        // Even if the marker found no room, calls that need none may have been taken.
        let is_short_of_room = marker_told == Some(Err(Reason::StoreFull)) && self.has_grown();
        if is_short_of_room || matches!(marker_told, Some(Ok(_))) {
            self.model = with_room;
            if is_short_of_room {
                self.model = without_room;
                told.retain(|_, told| *told != Err(Reason::StoreFull));
                self.note("only what needs no room");
            }
            self.check_answers(&before, &told, &too_old, marker)?;
            return if self.disk.is_dead() {
                self.restart(None)
            } else {
                self.check_state("linearizable")
            };
        }

        self.check_nothing_acknowledged(&before, &told)?;
        let is_unknown = marker_told == Some(Err(Reason::OutcomeUnknown));
        if !is_unknown {
            self.note("not applied");
        }
        // Those who wait hang up, so that the model need not know which of them were answered.
        self.pending.clear();
        self.model.waiting.clear();
        if is_halted || self.disk.is_dead() {
            self.restart(is_unknown.then_some([with_room, without_room]))
        } else {
            self.check_state("durable")
        }
    }

    fn config(&self, jump: Option<Jump>) -> Config {
        Config {
            // The librarian is not run here.
            search_folder: Default::default(),
            disk: Arc::new(self.disk.clone()),
            postgres: None,
            clock: self.clocks.clone(),
            new_log_id: [1; 16],
            segment_bytes: SEGMENT_BYTES,
            reserve_bytes: 64,
            quota_bytes: None,
            retention: None,
            admin_token: if jump.is_some() {
                AdminToken::New(Sha256::of(format!("{jump:?}")))
            } else {
                AdminToken::Existing(Sha256::of("admin"))
            },
            jump,
        }
    }

    /// Kills the daemon and starts it until it stays up. `unknown` is the model with a batch that may
    /// or may not have survived, as it would be with room and without.
    fn restart(&mut self, unknown: Option<[Model; 2]>) -> Checked {
        self.pending.clear();
        for tries in 0.. {
            let loses_power = !self.plan.random_faults || self.random.bool();
            self.disk = self.disk.restart(loses_power);
            self.parts = None;
            self.note(if loses_power { "power cut" } else { "killed" });
            if self.plan.random_faults && tries == 0 && self.random.u8(..4) == 0 {
                self.disk.arm(Some((self.disk.operations() + self.random.u64(..25), Fault::Crash)));
            }
            match memhold_engine::open(self.config(None)) {
                Ok(parts) if !self.disk.is_dead() => self.parts = Some(parts),
                Err(error) if tries > 5 || error.to_string().contains("the log is damaged") => {
                    return Err(format!("durable: the store does not open: {error}"));
                }
                _ => self.note("failed start"),
            }
            if self.parts.is_some() {
                break;
            }
        }
        let (starts, has_survivors) = self.count_starts()?;
        if let Some([with_room, without_room]) = unknown {
            self.note(if has_survivors { "unknown, kept" } else { "unknown, lost" });
            let had_room =
                self.text(MARKER).as_ref() == with_room.pages.get(MARKER).map(|(text, _)| text);
            if has_survivors {
                self.model = if had_room { with_room } else { without_room };
            }
        }
        self.model.answers.clear();
        for _ in 0..starts {
            self.model.start();
        }
        self.check_state("durable")
    }

    /// Copies the log to a new disk, as a salvage does, and goes on from there.
    fn restore(&mut self) -> Checked {
        let (old, new) = (self.disk.restart(false), FakeDisk::new(self.random.u64(..)));
        (self.parts, self.disk) = (None, new);
        self.pending.clear();
        let survey = Source::Log { disk: &old, checkpoint: 0 }
            .copy_to(&self.disk as &dyn Disk, SEGMENT_BYTES)
            .unwrap();
        if !survey.is_whole() {
            return Err(format!("damage_is_loud: an undamaged log was called damaged: {survey:?}"));
        }
        let jump = Jump { past: Revision(self.seen.latest), keeps_tokens: true };
        self.parts = Some(memhold_engine::open(self.config(Some(jump))).unwrap());
        self.note("restored");
        self.model.restore();
        self.model.start();
        self.check_jump()?;
        self.count_starts()?;
        self.check_state("durable")
    }
}
