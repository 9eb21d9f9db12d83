//! Many clients against the real binary while it is killed, paused and cut off. The history must be
//! linearizable, and the watches whole. `MEMHOLD_KILLS` sets how many kills there are.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use memhold_client::{Change, Client, Reason, Revision};
use porcupine_rs::{Model, Operation, check_operations};
use rustix::process::Signal;
use tokio::task::JoinHandle;

use crate::rig::{Daemon, Proxy, until};
use crate::watches::next;

const PAGES: usize = 8;
const CLIENTS: u32 = 16;

#[derive(Clone, Debug)]
enum Op {
    Read(u64),
    Swap { from: u64, to: u64, was_applied: bool },
}

/// A page that holds one number, and never the same one twice.
#[derive(Clone, Debug)]
struct Register;

impl Model for Register {
    type State = u64;
    type Op = Op;
    type Metadata = ();

    fn init() -> u64 {
        0
    }

    fn step(state: &u64, op: &Op) -> (bool, u64) {
        match *op {
            Op::Read(value) => (value == *state, *state),
            Op::Swap { from, to, was_applied } => {
                ((from == *state) == was_applied, if was_applied { to } else { *state })
            }
        }
    }
}

fn operation(call_time: i64, return_time: i64, op: Op) -> Operation<Register> {
    Operation { client_id: None, call_time, return_time, op, metadata: None }
}

/// A version: its revision, its page, and the revision that it replaced.
type Version = (Revision, String, Option<Revision>);

/// A watcher must have seen exactly the acknowledged versions, in the order of their revisions.
fn is_whole(watched: &[Version], acknowledged: &[Version]) -> bool {
    let mut latest = BTreeMap::new();
    let mut acknowledged = acknowledged.to_vec();
    acknowledged.sort();
    watched == acknowledged
        && watched
            .iter()
            .all(|(revision, page, previous)| latest.insert(page, *revision) == *previous)
}

#[test]
fn the_checkers_reject_bad_histories() {
    let swap = |from, to, was_applied| Op::Swap { from, to, was_applied };
    let in_turn = |ops: [Op; 2]| {
        check_operations(
            &[0, 1].map(|at| operation(10 * at, 10 * at + 5, ops[at as usize].clone())),
        )
    };
    assert!(in_turn([swap(0, 1, true), Op::Read(1)]));
    assert!(check_operations(&[operation(0, 9, swap(0, 1, true)), operation(1, 2, Op::Read(0))]));
    assert!(!in_turn([swap(0, 1, true), Op::Read(0)]), "a lost write");
    assert!(!in_turn([swap(0, 1, true), swap(0, 2, true)]), "a lost update");
    assert!(!in_turn([swap(0, 1, false), Op::Read(1)]), "a refusal that was applied");

    let [a, b, c] =
        [1, 2, 3].map(|at| (Revision(at), "page".to_owned(), (at > 1).then_some(Revision(at - 1))));
    let all = [a.clone(), b.clone(), c.clone()];
    assert!(is_whole(&all, &all));
    for watched in [
        vec![a.clone(), c.clone()],
        vec![a.clone(), b.clone(), b.clone(), c.clone()],
        vec![b, a, c],
    ] {
        assert!(!is_whole(&watched, &all));
    }
}

#[derive(Default)]
struct Run {
    histories: [Mutex<Vec<Operation<Register>>>; PAGES],
    acknowledged: Mutex<Vec<Version>>,
    swaps: [AtomicUsize; CLIENTS as usize],
    is_over: AtomicBool,
}

/// The client retries until it knows, so every operation in the history has a definite outcome.
async fn work(client: Client, number: u32, run: Arc<Run>, start: Instant) {
    let (now, mut random) =
        (|| start.elapsed().as_nanos() as i64, fastrand::Rng::with_seed(number.into()));
    while !run.is_over.load(SeqCst) {
        let (at, called) = (random.usize(..PAGES), now());
        let page = client.get(&at.to_string()).await.unwrap();
        let (from, to) = (page.content.trim().parse().unwrap(), random.u64(1..));
        let read = operation(called, now(), Op::Read(from));

        // Text of many sizes, so that a kill can fall inside a write.
        let (text, called) = (format!("{to}{}", " ".repeat(random.usize(..20_000))), now());
        let result = client.apply(Change::replace(&page.path, text, page.revision)).await;
        let swap = operation(called, now(), Op::Swap { from, to, was_applied: result.is_ok() });
        run.histories[at].lock().unwrap().extend([read, swap]);
        match result {
            Ok(result) => run.acknowledged.lock().unwrap().push((
                result.revision,
                result.path,
                result.previous_revision,
            )),
            Err(why) => assert_eq!(why.reason, Reason::Conflict, "{why}"),
        }
        run.swaps[number as usize].fetch_add(1, SeqCst);
    }
}

async fn watch_to_the_end(client: Client) -> Vec<Version> {
    let (mut watch, mut seen) = (client.watch("/", Some(Revision(0))).await.unwrap(), Vec::new());
    loop {
        for event in next(&mut watch).await {
            match event.path.unwrap() {
                path if path == "end" => return seen,
                path => seen.push((event.revision, path, event.previous_revision)),
            }
        }
    }
}

/// Clients at work, and watchers.
pub struct Load {
    run: Arc<Run>,
    workers: Vec<JoinHandle<()>>,
    watchers: Vec<JoinHandle<Vec<Version>>>,
    admin: Client,
}

impl Load {
    pub async fn start(client: impl Fn(u32) -> Client) -> Self {
        let (run, start, admin) = (Arc::new(Run::default()), Instant::now(), client(1));
        for page in 0..PAGES {
            let created = admin.create(&page.to_string(), "0").await.unwrap();
            run.acknowledged.lock().unwrap().push((created.revision, created.path, None));
        }
        let watchers = (0..4).map(|number| tokio::spawn(watch_to_the_end(client(number))));
        let workers = (0..CLIENTS)
            .map(|number| tokio::spawn(work(client(number), number, run.clone(), start)));
        Self { watchers: watchers.collect(), workers: workers.collect(), run, admin }
    }

    async fn until(&self, holds: impl Fn(&[usize]) -> bool) {
        let has_failed = || self.workers.iter().any(|worker| worker.is_finished());
        until(async || holds(&self.swaps()) || has_failed()).await;
    }

    fn swaps(&self) -> Vec<usize> {
        self.run.swaps.iter().map(|swaps| swaps.load(SeqCst)).collect()
    }

    pub async fn progress(&self, swaps: usize) {
        let goal = self.swaps().iter().sum::<usize>() + swaps;
        self.until(|now| now.iter().sum::<usize>() >= goal).await;
    }

    /// Returns once some client has had an answer to a write that it began after the call.
    pub async fn progress_of_any(&self) {
        let before = self.swaps();
        self.until(|now| now.iter().zip(&before).any(|(now, before)| *now >= before + 2)).await;
    }

    /// Returns once every client has had an answer to a write that it began after the call.
    pub async fn progress_of_each(&self) {
        let before = self.swaps();
        self.until(|now| now.iter().zip(&before).all(|(now, before)| *now >= before + 2)).await;
    }

    /// Ends the work and checks it. Returns how many operations and versions there were.
    pub async fn check(self) -> (usize, usize) {
        self.run.is_over.store(true, SeqCst);
        futures_util::future::try_join_all(self.workers).await.unwrap();
        self.admin.create("end", "").await.unwrap();

        let acknowledged = self.run.acknowledged.lock().unwrap().clone();
        for watcher in self.watchers {
            assert!(is_whole(&watcher.await.unwrap(), &acknowledged), "watches_are_whole");
        }
        let histories = self.run.histories.each_ref().map(|it| it.lock().unwrap().clone());
        assert!(histories.iter().all(|history| check_operations(history)), "linearizable");
        (histories.iter().map(Vec::len).sum(), acknowledged.len())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn kills_pauses_and_cuts_lose_nothing() {
    let kills = std::env::var("MEMHOLD_KILLS").map_or(10, |kills| kills.parse().unwrap());
    let mut daemon = Daemon::start().await;
    let proxy = Proxy::start(&daemon).await;
    let client = |number: u32| {
        if number.is_multiple_of(2) { proxy.client(&daemon.admin_token()) } else { daemon.admin() }
    };
    let (load, mut random) = (Load::start(client).await, fastrand::Rng::with_seed(1));
    for _ in 0..kills {
        proxy.cut_after(random.usize(1..50_000));
        load.progress(random.usize(10..40)).await;
        daemon.send_signal(Signal::STOP);
        // The length of the pause is the fault, not a wait for anything.
        tokio::time::sleep(Duration::from_millis(random.u64(..40))).await;
        if random.bool() {
            daemon.send_signal(Signal::CONT);
            load.progress(random.usize(1..40)).await;
        }
        daemon.crash_and_restart().await;
    }
    let (operations, versions) = load.check().await;
    daemon.stop().await;
    assert_eq!(daemon.verify().await.json()["whole"], true);
    println!(
        "{kills} kills: {operations} operations, {versions} versions, {} connections",
        proxy.connections()
    );
}
