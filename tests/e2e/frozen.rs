//! The Rust client against a daemon that has been paused. The command line, MCP and TLS meet one in
//! `tests/python/test_frozen.py`.

use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::join_all;
use memhold_client::{Client, LeaseOptions, Reason};
use rustix::process::Signal;

use crate::rig::{Daemon, in_time, refused, seconds, until};

const LATE: &str = "the daemon did not answer in time";

fn for_a_second(client: &Client) -> Client {
    client.with_deadline(Instant::now() + seconds(1))
}

/// Had the pings ended these calls and not the deadline, they would say that they were cut off.
#[tokio::test]
async fn a_deadline_ends_calls_and_streams_although_the_buffers_are_full() {
    let daemon = Daemon::on_files().await;
    let admin = daemon.admin();
    admin.create("a.md", "").await.unwrap();
    daemon.send_signal(Signal::STOP);

    let hasty = for_a_second(&admin);
    let large = async |number| hasty.create(&format!("{number}.md"), "x".repeat(1_000_000)).await;
    let waiting = LeaseOptions::default().wait(seconds(3600));
    let (writes, lease, read, watch) = in_time(async {
        let writes = join_all((0..20).map(large));
        let lease = hasty.acquire_lease("a.md", waiting);
        tokio::join!(writes, lease, hasty.get("a.md"), hasty.watch("/", None))
    })
    .await;
    for write in writes {
        assert!(refused(write, Reason::OutcomeUnknown).message.ends_with(LATE));
    }
    assert!(refused(lease, Reason::OutcomeUnknown).message.ends_with(LATE));
    assert_eq!(refused(read, Reason::Unavailable).message, LATE);
    assert_eq!(refused(watch, Reason::Unavailable).message, LATE);

    // Nothing is sent on a new connection until the daemon has answered on it.
    refused(for_a_second(&admin).create("unsent.md", "").await, Reason::Unavailable);
    daemon.send_signal(Signal::CONT);
    refused(admin.get("unsent.md").await, Reason::NotFound);
    refused(hasty.create("unsent.md", "").await, Reason::Unavailable);
}

/// If each of the calls waited for a connection of its own, they would outlast the test.
#[tokio::test]
async fn calls_share_one_wait_for_a_daemon_that_was_paused_before_they_connected() {
    let daemon = Daemon::on_files().await;
    daemon.send_signal(Signal::STOP);
    let admin = daemon.admin().with_retry_for(seconds(0));
    for write in in_time(join_all((0..100).map(|_| admin.append("a.md", "text")))).await {
        refused(write, Reason::Unavailable);
    }
}

#[tokio::test]
async fn a_commit_whose_caller_has_gone_is_not_kept_to_be_sent() {
    let daemon = Daemon::on_files().await;
    let admin = daemon.admin();
    admin.create("first.md", "").await.unwrap();
    // The stream's task cannot run between the commit's start and its end, on this one thread.
    assert!(admin.create("gone.md", "").now_or_never().is_none());
    admin.create("last.md", "").await.unwrap();
    refused(admin.get("gone.md").await, Reason::NotFound);
}

#[tokio::test]
async fn a_lease_outlives_the_deadline_of_the_client_that_took_it() {
    let daemon = Daemon::on_files().await;
    let admin = daemon.admin();
    let deadline = Instant::now() + seconds(3);
    let options = LeaseOptions::default().ttl(seconds(3));
    let guard = admin.with_deadline(deadline).lease("a.md", options).await.unwrap();
    let mut before = seconds(3);
    // Nothing but a renewal makes the time left rise.
    until(async || {
        let is_past = Instant::now() > deadline + seconds(1);
        let now = admin.leases("/").await.unwrap().next().await.unwrap().unwrap().time_left;
        now > std::mem::replace(&mut before, now) && is_past
    })
    .await;
    assert!(!guard.is_lost());
}
