//! Leaders that die, hang and are cut off. `MEMHOLD_FAILOVERS` sets how many rounds the first test has.

use std::time::Instant;

use memhold_client::{Change, EventKind, LeaseOptions, Level, NewAgent, Reason};
use memhold_proto::v1::{self, page_service_client::PageServiceClient};
use rustix::process::Signal;

use super::{count, once};
use crate::chaos::Load;
use crate::rig::{Cluster, Postgres, refused, seconds, text_of, until};
use crate::watches::next;

#[tokio::test(flavor = "multi_thread")]
async fn killing_pausing_and_cutting_off_the_leader_loses_nothing() {
    let rounds = std::env::var("MEMHOLD_FAILOVERS").map_or(6, |rounds| rounds.parse().unwrap());
    let server = Postgres::start().await;
    let mut cluster = Cluster::start(&server, 3, &[]).await;
    let load = Load::start(|number| cluster.admin(number as usize)).await;
    let (mut random, mut waits) = (fastrand::Rng::with_seed(1), [const { Vec::new() }; 3]);
    for round in 0..rounds {
        load.progress(random.usize(10..200)).await;
        let (leader, fault) = (cluster.leader(round).await, round % 3);
        match fault {
            0 => cluster[leader].kill().await,
            1 => cluster[leader].send_signal(Signal::STOP),
            // In every other round a batch may be stored that its leader never hears of.
            _ => cluster[leader].database.set(|line| {
                (line.holds_requests, line.holds_replies) = (round % 2 == 0, true);
            }),
        }
        let started = Instant::now();
        load.progress_of_each().await;
        waits[fault].push(started.elapsed());
        match fault {
            0 if random.bool() => cluster[leader].start_again().await,
            0 => {
                cluster[leader].discard_folder();
                cluster[leader].start_again().await;
            }
            1 => cluster[leader].send_signal(Signal::CONT),
            _ => cluster[leader].database.cut(false),
        }
        let status = cluster.at(leader).status().await;
        status
            .unwrap_or_else(|why| panic!("{why} in round {round}\n{}", cluster[leader].troubles()));
    }
    let (operations, versions) = load.check().await;
    assert!(count(&cluster.admin(0), EventKind::Start).await > rounds);
    let verified = cluster[0].ask(&format!("verify --postgres {}", server.url())).await;
    assert_eq!(verified.json()["whole"], true);
    println!("{rounds} failovers: {operations} operations, {versions} versions");
    for (fault, mut waits) in ["killed", "paused", "cut off"].into_iter().zip(waits) {
        waits.sort();
        let (median, most) = (waits.get(waits.len() / 2), waits.last());
        println!("{fault}: every client wrote again after {median:.2?}, at most {most:.2?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_wakes_commits_nothing_and_serves_nothing_stale() {
    let server = Postgres::start().await;
    let cluster = Cluster::start(&server, 2, &[]).await;
    let old = cluster.leader(0).await;
    let (stale, fresh) = (cluster.at(old), cluster.at(old + 1));
    let first = stale.create("a.md", "one").await.unwrap().revision;
    let mut raw = PageServiceClient::new(cluster[old].raw(&cluster.token).await);
    let get = || v1::GetPageRequest { path: "a.md".into(), ..Default::default() };
    raw.get_page(get()).await.unwrap();

    cluster[old].send_signal(Signal::STOP);
    fresh.apply(Change::replace("a.md", "two", first)).await.unwrap();
    let token = fresh.add_agent(NewAgent::new("new").grant("/", Level::Write)).await.unwrap();
    // It wakes to these calls, and cannot learn from PostgreSQL that it is deposed.
    cluster[old].database.cut(true);
    let (hasty, newcomer) = (once(stale.clone()), once(cluster[old].client(&token)));
    let (read, write, signed_in, ()) = tokio::join!(
        raw.get_page(get()),
        hasty.apply(Change::replace("a.md", "stale", first)),
        newcomer.create("b.md", "new"),
        async { cluster[old].send_signal(Signal::CONT) },
    );
    assert_eq!(read.unwrap_err().code(), tonic::Code::Unavailable);
    for why in [write.unwrap_err(), signed_in.unwrap_err()] {
        assert!(matches!(why.reason, Reason::Unavailable | Reason::OutcomeUnknown), "{why}");
    }

    // Its append reaches PostgreSQL only now.
    cluster[old].database.cut(false);
    assert_eq!(text_of(&stale, "a.md").await.unwrap(), "two");
    refused(stale.apply(Change::replace("a.md", "stale", first)).await, Reason::Conflict);
    assert_eq!(count(&stale, EventKind::Replace).await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn leases_watches_and_request_ids_carry_on() {
    let server = Postgres::start().await;
    let mut cluster = Cluster::start(&server, 3, &[]).await;
    let old = cluster.leader(0).await;
    let admin = cluster.admin(old);
    admin.create("kept.md", "").await.unwrap();
    admin.create("dropped.md", "").await.unwrap();
    let kept =
        admin.acquire_lease("kept.md", LeaseOptions::default().ttl(seconds(600))).await.unwrap();
    let mut watch = admin.watch("log.md", None).await.unwrap();
    let append = || memhold_client::Commit::new([Change::append("log.md", "once")]).request_id("r");
    let first = admin.commit(append()).await.unwrap().revision;
    admin.acquire_lease("dropped.md", LeaseOptions::default().ttl(seconds(1))).await.unwrap();

    cluster[old].kill().await;
    assert_eq!(admin.commit(append()).await.unwrap().revision, first);
    assert_eq!(admin.renew_lease("kept.md", kept.fence).await.unwrap().fence, kept.fence);
    refused(admin.append("kept.md", "unfenced").await, Reason::LeaseHeld);
    until(async || admin.append("dropped.md", "free").await.is_ok()).await;
    let second = admin.append("log.md", "again").await.unwrap().revision;
    assert_eq!(
        [next(&mut watch).await[0].revision, next(&mut watch).await[0].revision],
        [first, second]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn nobody_waits_for_the_silence_of_a_leader_that_stops_or_starts_again() {
    let server = Postgres::start().await;
    // Longer than a test may take.
    let mut cluster = Cluster::start(&server, 2, &["--failover-after", "10m"]).await;
    let old = cluster.leader(0).await;
    cluster[old].stop().await;
    cluster.at(old + 1).append("a.md", "handed over").await.unwrap();
    cluster[old + 1].kill().await;
    cluster[old + 1].start_again().await;
    cluster.at(old + 1).append("a.md", "started again").await.unwrap();
    assert_eq!(cluster.at(old + 1).status().await.unwrap().daemons.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_dies_with_the_head_row_locked_does_not_block_the_next() {
    let server = Postgres::start().await;
    let mut cluster = Cluster::start(&server, 2, &[]).await;
    let old = cluster.leader(0).await;
    // As if the last bytes of its append had not arrived.
    let half_sent = server.connect("memhold").await;
    half_sent.batch_execute("BEGIN; UPDATE memhold.logs SET bytes = bytes").await.unwrap();
    cluster[old].kill().await;
    cluster.at(old + 1).append("a.md", "text").await.unwrap();
    assert!(half_sent.batch_execute("COMMIT").await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it needs the first release's binary, which `tests/faults upgrade` builds"]
async fn three_released_daemons_are_upgraded_under_load() {
    let (server, released) =
        (Postgres::start().await, std::env::var("MEMHOLD_RELEASED_BIN").unwrap());
    let mut cluster = Cluster::start_with(&released, &server, 3, &[]).await;
    let load = Load::start(|number| cluster.admin(number as usize)).await;
    let leader = cluster.leader(0).await;
    for node in [leader + 1, leader + 2, leader] {
        load.progress(500).await;
        // A released daemon knows no shared gets, so there each takes a call of its own.
        let reader = cluster.at(node);
        let (one, two, three) = tokio::join!(reader.get("0"), reader.get("1"), reader.get("0"));
        assert_eq!([one, two, three].map(|page| page.unwrap().info.path), ["0", "1", "0"]);
        assert_eq!(server.sql("SELECT format FROM memhold.logs").await, ["1"]);
        cluster[node].stop().await;
        load.progress_of_each().await;
        cluster[node].start_again().await;
    }
    load.progress(500).await;
    let (operations, versions) = load.check().await;
    assert_eq!(server.sql("SELECT format FROM memhold.logs").await, ["2"]);
    assert_eq!(count(&cluster.admin(0), EventKind::Start).await, 2);
    let verified = cluster[0].ask(&format!("verify --postgres {}", server.url())).await;
    assert_eq!(verified.json()["whole"], true);
    println!("upgraded during {operations} operations and {versions} versions");
}
