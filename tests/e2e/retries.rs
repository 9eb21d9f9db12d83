//! Request ids, lost replies and failing disks: a write takes effect once, and the caller is told
//! the truth about it.

use memhold_client::{Change, Commit, EventKind, LeaseOptions, NewProposal, Outcome, Reason};
use memhold_proto::v1::proposal_service_client::ProposalServiceClient;
use memhold_proto::v1::repair_service_client::RepairServiceClient;
use memhold_proto::v1::{self, page_service_client::PageServiceClient};

use crate::rig::{Daemon, Fault, InProcess, Proxy, in_time, reason_of, refused, seconds, until};

#[tokio::test]
async fn once() {
    let mut daemon = Daemon::start().await;
    let (admin, proxy) = (daemon.admin(), Proxy::start(&daemon).await);
    let client = proxy.client(&daemon.admin_token());
    client.create("a.md", "first").await.unwrap();

    proxy.lose_replies(true);
    let calls = async {
        tokio::join!(
            client.append("a.md", "once"),
            client.acquire_lease("b.md", LeaseOptions::default().ttl(seconds(3600)))
        )
    };
    let meanwhile = async {
        until(async || {
            daemon.events(EventKind::Append).await.len()
                + daemon.events(EventKind::LeaseGrant).await.len()
                == 2
        })
        .await;
        admin.append("a.md", "later").await.unwrap();
        daemon.kill().await;
        proxy.lose_replies(false);
        daemon.start_again().await;
    };
    let ((appended, lease), ()) = in_time(async { tokio::join!(calls, meanwhile) }).await;

    assert!(proxy.connections() > 1);
    assert_eq!(admin.get("a.md").await.unwrap().content, "first\nonce\nlater");
    let (first_append, appended) =
        (daemon.events(EventKind::Append).await.remove(0), appended.unwrap());
    assert_eq!((appended.revision, appended.sha256), (first_append.revision, first_append.sha256));
    let [grant] = daemon.events(EventKind::LeaseGrant).await.try_into().unwrap();
    assert_eq!(Some(lease.unwrap().fence), grant.fence);
}

#[tokio::test]
async fn an_id_holds_through_a_clean_stop_and_for_one_body() {
    let mut daemon = Daemon::start().await;
    let first = daemon.ask("append a.md once --request-id job-1").await.json();
    daemon.stop().await;
    daemon.start_again().await;
    assert_eq!(daemon.ask("append a.md once --request-id job-1 --wait 1s").await.json(), first);
    daemon.ask("append a.md twice --request-id job-1").await.error(1, "INVALID");
    daemon.ask("lease acquire a.md --request-id job-1").await.error(1, "INVALID");
    assert_eq!(daemon.run(&["get", "a.md"]).await.ok(), "once");
}

#[tokio::test]
async fn a_retry_from_beyond_the_window_is_never_applied() {
    let mut daemon = InProcess::start().await;
    let request = |age: u64| {
        let kind =
            Some(v1::change::Kind::Append(v1::Append { text: "x".into(), ..Default::default() }));
        v1::CommitRequest {
            changes: vec![v1::Change { path: "a.md".into(), kind, ..Default::default() }],
            request_id: Some(v1::RequestId { id: "old".into(), age: seconds(age).try_into().ok() }),
            ..Default::default()
        }
    };
    daemon.pass(seconds(599)).await;
    let first = PageServiceClient::new(daemon.raw(&daemon.admin_token()).await)
        .commit(request(0))
        .await
        .unwrap();
    // Each restart stores the tables, which clears away the ids that are past the window.
    daemon.pass(seconds(599)).await;
    daemon.restart().await;
    let mut raw = PageServiceClient::new(daemon.raw(&daemon.admin_token()).await);
    assert_eq!(raw.commit(request(599)).await.unwrap().get_ref(), first.get_ref());
    daemon.pass(seconds(601)).await;
    assert_eq!(reason_of(raw.commit(request(1200)).await), "OUTCOME_UNKNOWN");
    assert_eq!(daemon.admin().get("a.md").await.unwrap().content, "x");
}

#[tokio::test]
async fn unreachable_is_not_applied_and_a_lost_reply_is_unknown() {
    let mut daemon = Daemon::start().await;
    let proxy = Proxy::start(&daemon).await;
    let client = proxy.client(&daemon.admin_token()).with_retry_for(seconds(0));
    client.create("a.md", "").await.unwrap();

    proxy.lose_replies(true);
    let (cut_off, ()) = tokio::join!(client.append("a.md", "saved"), async {
        until(async || !daemon.events(EventKind::Append).await.is_empty()).await;
        daemon.kill().await;
    });
    assert_eq!(refused(cut_off, Reason::OutcomeUnknown).outcome(), Outcome::Unknown);

    let unsent = daemon.admin().with_retry_for(seconds(0)).append("a.md", "never sent").await;
    assert_eq!(refused(unsent, Reason::Unavailable).outcome(), Outcome::NotApplied);
    let error = daemon.ask("append a.md x --retry-for 0").await.error(3, "UNAVAILABLE");
    assert_eq!(error["outcome"], "not_applied");
}

#[tokio::test]
async fn a_full_disk_refuses_writes_serves_reads_and_recovers() {
    let mut daemon = InProcess::on_files().await;
    let admin = daemon.admin();
    let before = Commit::from(Change::create("a.md", "before")).request_id("before");
    let first = admin.commit(before.clone()).await.unwrap();

    daemon.set(Fault::Full);
    assert_eq!(
        refused(admin.append("a.md", "refused").await, Reason::StoreFull).outcome(),
        Outcome::NotApplied
    );
    assert!(admin.status().await.unwrap().full);
    assert_eq!(admin.commit(before).await.unwrap(), first);
    assert_eq!(admin.get("a.md").await.unwrap().content, "before");

    daemon.set(Fault::None);
    admin.append("a.md", "after").await.unwrap();
    assert!(!admin.status().await.unwrap().full);
    daemon.restart().await;
    assert_eq!(admin.get("a.md").await.unwrap().content, "before\nafter");
    assert!(daemon.events(EventKind::Start).await.iter().all(|start| start.torn_bytes.is_none()));
}

#[tokio::test]
async fn a_failed_sync_stops_the_daemon_and_the_retry_settles_it() {
    let mut daemon = InProcess::on_files().await;
    let admin = daemon.admin();
    let commit = Commit::from(Change::append("a.md", "once")).request_id("in doubt");
    daemon.set(Fault::FailSyncs);
    refused(admin.with_retry_for(seconds(0)).commit(commit.clone()).await, Reason::OutcomeUnknown);
    assert!(daemon.stop().await.unwrap_err().to_string().contains("could not confirm"));

    daemon.set(Fault::None);
    daemon.start_again().await;
    admin.commit(commit).await.unwrap();
    assert_eq!(admin.get("a.md").await.unwrap().content, "once");
}

#[tokio::test]
async fn bounded() {
    let daemon = InProcess::on_files().await;
    let looper = daemon.writer("looper").await.with_retry_for(seconds(0));
    daemon.set(Fault::StallSyncs);
    // 70 MB is past what one agent may have queued.
    let mut writes = tokio::task::JoinSet::new();
    for number in 0..70 {
        let looper = looper.clone();
        writes.spawn(async move {
            looper.create(&format!("big/{number}"), "x".repeat(1_000_000)).await
        });
    }
    refused(in_time(writes.join_next()).await.unwrap().unwrap(), Reason::Busy);
    daemon.set(Fault::None);
    let stored = writes.join_all().await.iter().filter(|result| result.is_ok()).count();
    assert_eq!(looper.list("big/").await.unwrap().collect().await.unwrap().len(), stored);
}

/// The retry overtakes its first try, and meets a lease that is gone when the first try arrives.
#[tokio::test]
async fn a_slow_accept_or_undo_is_not_applied_after_its_retry_was_turned_away() {
    let daemon = Daemon::start().await;
    let (admin, ann) = (daemon.admin(), daemon.writer("ann").await);
    let commit = ann.create("a.md", "first").await.unwrap().revision.0;
    let proposal = NewProposal::new("why").change(Change::append("a.md", "proposed"));
    let id = admin.propose(proposal).await.unwrap().proposal.id;
    let raw = daemon.raw(&daemon.admin_token()).await;
    let request_id =
        |id: &str, age| Some(v1::RequestId { id: id.into(), age: seconds(age).try_into().ok() });
    let accept = async |age| {
        let request_id = request_id("accept", age);
        let request = v1::AcceptProposalRequest { id, request_id, ..Default::default() };
        ProposalServiceClient::new(raw.clone()).accept_proposal(request).await
    };
    let undo = async |age| {
        let selection = Some(v1::UndoSelection { commits: vec![commit], ..Default::default() });
        let request_id = request_id("undo", age);
        let request = v1::ApplyUndoRequest { selection, request_id, ..Default::default() };
        RepairServiceClient::new(raw.clone()).apply_undo(request).await
    };

    let lease = ann.lease("a.md", LeaseOptions::default()).await.unwrap();
    assert_eq!(reason_of(accept(1).await), "LEASE_HELD");
    assert_eq!(undo(1).await.unwrap().get_ref().revision, 0);
    lease.release().await.unwrap();
    assert_eq!(reason_of(accept(0).await), "LEASE_HELD");
    assert_eq!(undo(0).await.unwrap().get_ref().revision, 0);
    assert_eq!(admin.get("a.md").await.unwrap().content, "first");
}
