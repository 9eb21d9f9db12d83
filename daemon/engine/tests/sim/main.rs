//! The real core, committer, log and redb on a virtual clock and a fake disk, checked against a small
//! model. A store is one daemon, or three on a model of PostgreSQL (`cluster/`, `database/`). A
//! failure names the promise that was broken and the seed, which replays it exactly:
//!
//! ```text
//! MEMHOLD_SEED=123 cargo test -p memhold-engine --test sim lone_seeds
//! MEMHOLD_SEED=123 cargo test -p memhold-engine --test sim cluster_seeds
//! ```
//!
//! To add a command, list it in `coverage.rs`, and give it a variant in `op.rs`, a maker in
//! `invent.rs`, a translation in `command.rs` and a rule in `model/`.
#![allow(clippy::unwrap_used)]

mod cases;
mod cluster;
mod command;
mod coverage;
mod database;
mod disk;
mod invent;
mod model;
mod neighbours;
mod op;
mod reclaim;
mod running;
mod upgrade;
mod world;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use disk::Fault;
use world::{Plan, World};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap())
}

/// Runs the plans on every core, and adds up what happened in them. A long run goes on past its first
/// violations, and lists them.
fn run_all(count: u64, plan: impl Fn(u64) -> Plan + Sync) -> BTreeMap<&'static str, u64> {
    let (next, totals, violations) =
        (AtomicU64::new(0), Mutex::new(BTreeMap::new()), Mutex::new(Vec::new()));
    let goes_on = |at: &u64| *at < count && violations.lock().unwrap().len() as u64 <= count / 2000;
    let work = || {
        while let Some(plan) = Some(next.fetch_add(1, Relaxed)).filter(goes_on).map(&plan) {
            let world = std::panic::catch_unwind(|| World::run(plan).map(|world| world.tally));
            match world.unwrap_or_else(|_| Err(format!("\n\npanicked in {plan:?}"))) {
                Ok(tally) => {
                    let mut totals = totals.lock().unwrap();
                    tally
                        .into_iter()
                        .for_each(|(what, times)| *totals.entry(what).or_default() += times);
                }
                Err(violation) => {
                    eprintln!("{}", violation.rsplit("\n\n").next().unwrap());
                    violations.lock().unwrap().push(violation);
                }
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(work);
        }
    });
    if let Some(first) = violations.into_inner().unwrap().first() {
        panic!("{first}");
    }
    totals.into_inner().unwrap()
}

/// Runs one seed if one is named, and else `count` of them, which must have met all that is expected.
fn run_seeds(count: u64, plan: fn(u64) -> Plan, expected: &[&str]) {
    if let Some(seed) = setting("MEMHOLD_SEED") {
        run_all(1, |_| plan(seed));
        return;
    }
    let tally = run_all(count, plan);
    println!("{count} seeds: {tally:?}");
    let missing: Vec<_> = expected.iter().filter(|what| !tally.contains_key(*what)).collect();
    assert!(missing.is_empty(), "no seed came to {missing:?}");
}

#[test]
fn lone_seeds() {
    let expected = [coverage::COMMANDS, coverage::CHANGES, coverage::SITUATIONS].concat();
    run_seeds(setting("MEMHOLD_SEEDS").unwrap_or(200), Plan::random, &expected);
}

#[test]
fn cluster_seeds() {
    let count = setting("MEMHOLD_CLUSTER_SEEDS").unwrap_or(150);
    run_seeds(count, Plan::cluster, coverage::IN_CLUSTER);
}

#[test]
fn a_seed_replays_exactly() {
    for plan in (0..5).flat_map(|seed| [Plan::random(seed), Plan::cluster(seed)]) {
        let [first, second] = [(); 2].map(|()| World::run(plan).unwrap());
        assert_eq!(
            (first.story, first.disk.operations()),
            (second.story, second.disk.operations())
        );
    }
}

/// The same short life, with segment changes, checkpoints and recoveries, once for each disk
/// operation in it and each way in which that can go wrong.
#[test]
fn a_fault_at_every_step() {
    let plan = |fault| Plan {
        rounds: 8,
        retention: Some(2),
        random_faults: false,
        fault,
        ..Plan::random(1)
    };
    let clean = World::run(plan(None)).unwrap();
    assert!(
        clean.disk.segments() > 2 && clean.tally["power cut"] > 0 && clean.tally["checkpoint"] > 1
    );
    let steps = clean.disk.operations();
    let faults = [Fault::Fail, Fault::Full, Fault::Crash];
    let tally = run_all(3 * steps, |at| plan(Some((at / 3, faults[at as usize % 3]))));
    println!("{steps} disk operations: {tally:?}");
    assert!(tally["failed start"] > 0 && tally["unknown, kept"] > 0 && tally["not applied"] > 0);
}
