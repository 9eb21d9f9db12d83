//! A full disk, a quota, and callers who ask for too much.

use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use memhold_client::{EventKind, LeaseOptions, Reason};
use memhold_model::limits;
use memhold_proto::v1;
use prost::Message;
use rustix::process::Signal;
use tonic::Code;

use crate::rig::{Daemon, Fault, InProcess, Raw, reason_of, refused, seconds, until};

#[tokio::test]
async fn on_a_full_disk_leases_still_end_and_writes_resume_with_room() {
    let mut daemon = InProcess::on_files().await;
    let (admin, hour) = (daemon.admin(), LeaseOptions::default().ttl(seconds(3600)));
    admin.create("a.md", "before").await.unwrap();
    let [released, renewed] = [
        admin.acquire_lease("b", hour.clone()).await.unwrap(),
        admin.acquire_lease("c", hour.clone()).await.unwrap(),
    ];
    admin.acquire_lease("expiring", LeaseOptions::default().ttl(seconds(5))).await.unwrap();

    daemon.set(Fault::FullButForTheReserve);
    for _ in 0..2 {
        refused(admin.append("a.md", "refused").await, Reason::StoreFull);
        refused(admin.acquire_lease("d", hour.clone()).await, Reason::StoreFull);
    }
    daemon.advance(seconds(5));
    admin.release_lease("b", released.fence).await.unwrap();
    assert_eq!(daemon.events(EventKind::LeaseEnd).await.len(), 2);

    daemon.restart().await;
    admin.renew_lease("c", renewed.fence).await.unwrap();
    refused(admin.append("a.md", "refused").await, Reason::StoreFull);
    assert_eq!(admin.get("a.md").await.unwrap().content, "before");
    daemon.set(Fault::None);
    admin.append("a.md", "after").await.unwrap();
    assert_eq!(admin.get("a.md").await.unwrap().content, "before\nafter");
}

#[tokio::test]
async fn a_quota_stops_growth_and_survives_a_restart() {
    let mut daemon = Daemon::start_with(&["--quota", "100KiB"]).await;
    let admin = daemon.admin();
    let lease =
        admin.acquire_lease("held", LeaseOptions::default().ttl(seconds(3600))).await.unwrap();
    for page in ["a", "b"] {
        admin.create(page, "x".repeat(60_000)).await.unwrap();
    }
    for _ in 0..2 {
        assert_eq!(refused(admin.create("c", "").await, Reason::StoreFull).limit, Some(102_400));
        daemon.crash_and_restart().await;
        admin.renew_lease("held", lease.fence).await.unwrap();
    }
    admin.release_lease("held", lease.fence).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn one_agents_streams_and_leases_are_limited_and_others_go_on() {
    let daemon = Daemon::start().await;
    let token = daemon.admin().add_agent(memhold_client::NewAgent::new("looper")).await.unwrap();
    let (looper, other) =
        (daemon.client(&token).with_retry_for(seconds(0)), daemon.writer("other").await);
    let hour = LeaseOptions::default().ttl(seconds(3600));
    let acquire = async |number: usize| {
        looper.acquire_lease(&format!("agents/looper/{number}"), hour.clone()).await
    };
    let leases: Vec<_> = stream::iter(0..limits::LEASES_PER_AGENT)
        .map(acquire)
        .buffered(256)
        .try_collect()
        .await
        .unwrap();
    refused(acquire(usize::MAX).await, Reason::Busy);
    looper.release_lease(&leases[0].path, leases[0].fence).await.unwrap();
    acquire(usize::MAX).await.unwrap();

    // Without a token, the one stream to be had is the health watch.
    for (token, path, limit) in [
        (Some(&token), "/memhold.v1.WatchService/Watch", limits::CALLS_PER_AGENT),
        (None, "/grpc.health.v1.Health/Watch", limits::CALLS_WITHOUT_TOKEN),
    ] {
        let (mut raw, mut streams) = (Raw::new(&daemon, token).await, Vec::new());
        for _ in 0..limit {
            streams.push(raw.open(path, Vec::new()).await.unwrap());
        }
        assert_eq!(reason_of(raw.open(path, Vec::new()).await), "BUSY");
        other.acquire_lease(&format!("other{limit}"), hour.clone()).await.unwrap();
        streams.pop();
        until(async || raw.open(path, Vec::new()).await.is_ok()).await;
    }
}

/// HTTP/2's guard against floods of small frames closes the whole connection.
#[tokio::test]
async fn a_burst_of_as_many_calls_as_are_allowed_is_served() {
    // On PostgreSQL, the pause could pass the lead on.
    let daemon = Daemon::on_files().await;
    let admin = daemon.admin().with_retry_for(seconds(0));
    admin.create("a", "").await.unwrap();
    daemon.send_signal(Signal::STOP);
    let mut burst = stream::iter(0..limits::CALLS_PER_AGENT - 1)
        // The gets of one session would share calls.
        .map(async |number| admin.with_session(&number.to_string())?.get("a").await)
        .buffer_unordered(limits::CALLS_PER_AGENT);
    // Each turn lets the connection's task send some more.
    for _ in 0..limits::CALLS_PER_AGENT {
        assert!(burst.next().now_or_never().is_none());
        tokio::task::yield_now().await;
    }
    daemon.send_signal(Signal::CONT);
    assert_eq!(burst.try_collect::<Vec<_>>().await.unwrap().len(), limits::CALLS_PER_AGENT - 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn oversized_input_is_refused_in_little_memory() {
    let daemon = Daemon::start().await;
    let (raw, commit) =
        (Raw::new(&daemon, Some(&daemon.admin_token())).await, "/memhold.v1.PageService/Commit");
    let create = |path: String, bytes: usize| {
        let kind = Some(v1::change::Kind::Create(v1::Create { content: "x".repeat(bytes) }));
        v1::CommitRequest {
            changes: vec![v1::Change { path, kind, ..Default::default() }],
            ..Default::default()
        }
        .encode_to_vec()
    };
    for request in
        [create("a".into(), 2 << 20), create("a".into(), 50 << 20), create("a".repeat(3 << 20), 0)]
    {
        assert_eq!(reason_of(raw.clone().call(commit, request).await), "TOO_LARGE");
    }

    // Two million empty changes fit in a message, and would take 300 MB to decode.
    let empties = [0x0A, 0x00].repeat(2_000_000);
    let mut on_a_stream = vec![0x12];
    prost::encoding::encode_varint(empties.len() as u64, &mut on_a_stream);
    on_a_stream.extend(&empties);
    for (path, request) in
        [(commit, empties), ("/memhold.v1.PageService/CommitStream", on_a_stream)]
    {
        assert_eq!(raw.clone().call(path, request).await.unwrap_err().code(), Code::OutOfRange);
    }

    let flood = stream::iter(0..200)
        .map(async |_| reason_of(raw.clone().call(commit, create("a".into(), 3 << 20)).await));
    assert!(
        flood
            .buffer_unordered(100)
            .all(async |reason| reason == "TOO_LARGE" || reason == "BUSY")
            .await
    );
    assert!(daemon.peak_mib().await < 256);
    daemon.admin().create("a", "still serving").await.unwrap();
}

#[tokio::test]
async fn a_caller_without_a_token_makes_the_daemon_write_nothing() {
    let daemon = Daemon::start().await;
    let (mut raw, before) =
        (Raw::new(&daemon, None).await, daemon.admin().status().await.unwrap().revision);
    assert_eq!(
        reason_of(raw.call("/memhold.v1.PageService/Commit", vec![0; 3 << 20]).await),
        "UNAUTHENTICATED"
    );
    assert_eq!(
        reason_of(raw.call("/grpc.health.v1.Health/Check", vec![0; 1 << 20]).await),
        "TOO_LARGE"
    );
    assert_eq!(daemon.admin().status().await.unwrap().revision, before);
}
