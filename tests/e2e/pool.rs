//! The pool, with workers that die and hang.

use memhold_client::{
    Change, EventKind, LeaseEnd, LeaseOptions, Level, OfferOptions, Reason, WorkState,
};
use rustix::process::Signal;
use serde_json::json;

use crate::cli::pick;
use crate::rig::{Daemon, Home, InProcess, Output, in_time, refused, seconds, until};

#[tokio::test]
async fn a_dead_workers_path_goes_to_the_next_with_its_attempt() {
    let mut daemon = InProcess::start().await;
    let (admin, dead, next) =
        (daemon.admin(), daemon.writer("dead").await, daemon.writer("next").await);
    admin.create("w/a.md", "clean").await.unwrap();
    let offered =
        admin.offer(["w/a.md"], OfferOptions::default()).await.unwrap()[0].offered_revision;
    let (_, lease) = dead.claim("w", LeaseOptions::default().ttl(seconds(10))).await.unwrap();
    let late = Change::append("w/a.md", "half");
    dead.apply(late.clone().fence(lease.fence)).await.unwrap();
    assert_eq!(
        refused(next.claim("w", LeaseOptions::default()).await, Reason::PoolEmpty).held,
        Some(1)
    );

    daemon.restart().await;
    let (claim, ()) =
        tokio::join!(next.next_claim("w", LeaseOptions::default()), daemon.pass(seconds(10)));
    let claim = claim.unwrap().unwrap();
    assert_eq!((claim.work().attempt, claim.work().offered_revision), (2, offered));
    refused(dead.apply(late.clone().fence(lease.fence)).await, Reason::LeaseLost);
    refused(dead.apply(late).await, Reason::NotOwner);

    let base = next.get("w/a.md").await.unwrap().revision;
    let result = claim.done_with(Change::revert("w/a.md", offered, base)).await.unwrap();
    assert_eq!(daemon.events(EventKind::PoolDone).await[0].revision, result.revision);
    let page = admin.get("w/a.md").await.unwrap();
    assert_eq!((page.content.as_str(), page.owner.as_deref()), ("clean", Some("admin")));
    assert!(in_time(next.next_claim("w", LeaseOptions::default())).await.unwrap().is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn many_workers_take_each_path_once_and_in_order_across_a_crash() {
    let mut daemon = Daemon::start().await;
    let admin = daemon.admin();
    // Not in the order of their names, and more than one offer or one flush holds.
    let paths: Vec<_> =
        (0..6000).map(|number| format!("w/{}/{}", number % 7, 6000 - number)).collect();
    admin.offer(&paths, OfferOptions::default()).await.unwrap();
    let workers = (0..32).map(|_| {
        let worker = daemon.admin();
        tokio::spawn(async move {
            while let Some(claim) =
                worker.next_claim("w/", LeaseOptions::default().ttl(seconds(3600))).await.unwrap()
            {
                let change = Change::append(&claim.work().path, "once");
                claim.done_with(change).await.unwrap();
            }
        })
    });
    let workers: Vec<_> = workers.collect();
    until(async || admin.count_work("w").await.unwrap().done > 2000).await;
    daemon.crash_and_restart().await;
    in_time(futures_util::future::try_join_all(workers)).await.unwrap();

    assert!(
        daemon
            .events(EventKind::PoolClaim)
            .await
            .into_iter()
            .filter_map(|event| event.path)
            .eq(paths)
    );
    let pages = admin.list("w").await.unwrap().collect().await.unwrap();
    assert!(pages.len() == 6000 && pages.iter().all(|page| page.size == 4));
    assert_eq!(
        admin.work("w", Some(WorkState::Done)).await.unwrap().collect().await.unwrap().len(),
        6000
    );
    assert_eq!(admin.count_work("w/3").await.unwrap().done, 857);
}

#[tokio::test]
async fn hidden_work_is_neither_listed_nor_counted() {
    let daemon = Daemon::start().await;
    daemon
        .admin()
        .offer(["w/a", "w/secret/b", "w/secret/open/c"], OfferOptions::default())
        .await
        .unwrap();
    let reader = daemon
        .agent("reader", &[("w/secret/", Level::None), ("w/secret/open/", Level::Read)])
        .await;
    let listed = reader.work("w", None).await.unwrap().collect().await.unwrap();
    assert_eq!(
        listed.iter().map(|work| &work.path).collect::<Vec<_>>(),
        ["w/a", "w/secret/open/c"]
    );
    assert_eq!(reader.count_work("/").await.unwrap().waiting, 2);
    assert_eq!(reader.count_work("w/secret").await.unwrap().waiting, 1);
}

#[tokio::test]
async fn the_pool_by_hand() {
    let daemon = Daemon::start().await;
    daemon
        .feed(
            "pool offer --file - --max-attempts 1",
            "\u{feff}Path\r\n\"w/b, c.md\"\r\n\r\nw/a.md\r\n",
        )
        .await
        .ok();
    daemon.feed("pool offer --file -", "w/fine\nw/../bad\n").await.error(1, "INVALID");
    let first = daemon.ask("pool claim w").await.lines();
    assert_eq!(
        pick(&first, "path fence attempt offered_revision"),
        json!([["w/b, c.md", 3, 1, 2]])
    );
    assert_eq!(daemon.run(&["pool", "claim", "w"]).await.ok(), "4\t1\tw/a.md\n");
    assert_eq!(daemon.ask("pool claim w").await.error(1, "POOL_EMPTY")["held"], 2);

    daemon.ask("pool done w/a.md --fence 4").await.ok();
    daemon.run(&["lease", "release", "w/b, c.md", "--fence", "3"]).await.ok();
    let listed = daemon.ask("pool ls w --until-finished").await.lines();
    assert_eq!(
        pick(&listed, "path state attempt"),
        json!([["w/a.md", "done", 1], ["w/b, c.md", "failed", 1]])
    );
    let failed = daemon.ask("pool ls w --state failed").await.ok();
    daemon.feed("pool withdraw --file -", failed).await.ok();
    assert_eq!(
        daemon.ask("pool ls w --count").await.json(),
        json!({"waiting": 0, "held": 0, "done": 1, "failed": 0})
    );
}

fn worker(daemon: &Daemon, terms: &str, script: &str) -> tokio::process::Child {
    let line = format!("--json pool work w {terms} -- sh -c");
    daemon.command(&line.split(' ').chain([script]).collect::<Vec<_>>()).spawn().unwrap()
}

#[tokio::test]
async fn pool_work_stops_a_command_that_hangs() {
    let daemon = Daemon::start().await;
    daemon.ask("pool offer w/a --max-attempts 2").await.ok();
    daemon.ask("pool work w -- no-such-program").await.error(2, "INVALID");
    let lines = Output::wait(worker(&daemon, "--max-hold 1s", "sleep 1000; true")).await.lines();
    assert_eq!(pick(&lines, "attempt outcome"), json!([[1, "lease_lost"], [2, "lease_lost"]]));
    assert_eq!(daemon.events(EventKind::PoolFail).await[0].lease_end, Some(LeaseEnd::HeldTooLong));
}

#[tokio::test]
async fn a_command_may_mark_its_work_done_itself_and_run_on() {
    let daemon = Daemon::start().await;
    daemon.ask("pool offer w/a").await.ok();
    let script =
        "memhold append w/a last --done >&2; until [ -e go ]; do sleep 0.05; done; touch finished";
    let child = worker(&daemon, "--ttl 3s", script);
    // Its next renewal finds the lease gone.
    until(async || {
        daemon
            .events(EventKind::Refusal)
            .await
            .iter()
            .any(|event| event.reason == Some(Reason::LeaseLost))
    })
    .await;
    std::fs::write(daemon.file("go"), "").unwrap();
    assert_eq!(pick(&Output::wait(child).await.lines(), "outcome exit_code"), json!([["done", 0]]));
    assert!(daemon.file("finished").exists());
}

#[tokio::test]
async fn workers_that_are_killed_stopped_or_told_to_stop_lose_nothing() {
    let daemon = Daemon::start().await;
    daemon.ask("pool offer w/a --max-attempts 9").await.ok();
    // It exits 0 when told to stop, which must not count as done.
    let script = "trap 'exit 0' TERM; touch began-$MEMHOLD_ATTEMPT; until [ -e go ] || [ ! -e began-1 ]; do sleep 0.05; done";
    let mut stopped = None;
    for (attempt, signal) in [(1, Signal::KILL), (2, Signal::TERM), (3, Signal::STOP)] {
        let child =
            worker(&daemon, if signal == Signal::TERM { "--ttl 1h" } else { "--ttl 2s" }, script);
        until(async || daemon.file(&format!("began-{attempt}")).exists()).await;
        Home::signal(&child, signal);
        match signal {
            Signal::TERM => assert_eq!(Output::wait(child).await.code, 143),
            _ => stopped = Some(child),
        }
    }
    Output::wait(worker(&daemon, "--ttl 1h", "memhold append w/a \"by attempt $MEMHOLD_ATTEMPT\""))
        .await
        .ok();

    std::fs::write(daemon.file("go"), "").unwrap();
    Home::signal(stopped.as_ref().unwrap(), Signal::CONT);
    assert_eq!(
        pick(&Output::wait(stopped.unwrap()).await.lines(), "attempt outcome"),
        json!([[3, "lease_lost"]])
    );
    let ends = daemon.ask("log w/a --kind lease_end").await.lines();
    assert_eq!(pick(&ends, "lease_end"), json!([["expired"], ["released"], ["expired"], ["done"]]));
    assert_eq!(daemon.run(&["get", "w/a"]).await.ok(), "by attempt 4");
}

#[tokio::test]
async fn clean_undoes_earlier_attempts_and_the_log_says_why_they_failed() {
    let daemon = Daemon::start().await;
    daemon.ask("append w/old original").await.ok();
    daemon.ask("pool offer w/old w/new").await.ok();
    let script = "memhold append $MEMHOLD_PATH \"attempt $MEMHOLD_ATTEMPT\" >&2; [ $MEMHOLD_ATTEMPT = 3 ] || exit 9";
    Output::wait(worker(&daemon, "--clean", script)).await.ok();
    assert_eq!(daemon.run(&["get", "w/old"]).await.ok(), "original\nattempt 3");
    assert_eq!(daemon.run(&["get", "w/new"]).await.ok(), "attempt 3");
    assert_eq!(
        daemon.ask("log w/new --kind pool_offer --last 1").await.json()["message"],
        "the command exited with code 9"
    );
}

#[tokio::test]
async fn the_longest_hold_also_ends_a_command_that_hangs_after_it_is_done() {
    let daemon = Daemon::start().await;
    daemon.ask("pool offer w/a --max-attempts 99").await.ok();
    let lines = Output::wait(worker(
        &daemon,
        "--max-hold 2s",
        "memhold append w/a x --done >&2; sleep 1000",
    ))
    .await
    .lines();
    assert_eq!(pick(&lines[lines.len() - 1..], "outcome exit_code"), json!([["done", 143]]));
}
