//! What one agent can and cannot do to the others, on the real daemon. These tests count work, order
//! and memory. `memhold bench isolation` has the times.

use futures_util::{StreamExt, TryStreamExt, stream};
use memhold_client::{
    AcceptOptions, Change, Client, Commit, LeaseOptions, Level, Load, NewAgent, NewProposal, Reason,
};
use memhold_model::limits;
use memhold_proto::v1;
use prost::Message;
use tokio::task::JoinSet;

use crate::rig::{Daemon, Home, InProcess, Raw, TcpLink, reason_of, refused, seconds, until};

async fn load_of(daemon: &Home, name: &str) -> Load {
    daemon.admin().agent(name).await.unwrap().load.unwrap_or_default()
}

fn long_page() -> String {
    (0..30_000).map(|n| format!("- fact {n}: **bold** and `code`\n")).collect::<String>()
        + "## Notes\n"
}

async fn raw_agent(daemon: &Home, name: &str) -> (Raw, Client) {
    let token = daemon.admin().add_agent(NewAgent::new(name)).await.unwrap();
    (Raw::new(daemon, Some(&token)).await, daemon.client(&token).with_retry_for(seconds(0)))
}

#[tokio::test(flavor = "multi_thread")]
async fn costly_commits_are_overtaken_and_stop_when_their_caller_goes() {
    let daemon = Daemon::on_files().await;
    let ((raw, ann), ben) = (raw_agent(&daemon, "ann").await, daemon.writer("ben").await);
    let path = "agents/ann/log.md";
    ann.create(path, long_page()).await.unwrap();
    let change = |kind| v1::Change { path: path.into(), kind: Some(kind), ..Default::default() };
    let append = v1::Append { text: "- x".into(), section: "Notes".into(), ..Default::default() };
    let mut changes = vec![change(v1::change::Kind::Append(append)); 60];
    changes.push(change(v1::change::Kind::Edit(v1::Edit {
        old_text: "absent".into(),
        ..Default::default()
    })));
    let request = v1::CommitRequest { changes, ..Default::default() }.encode_to_vec();
    let commit = move || {
        let (mut raw, request) = (raw.clone(), request.clone());
        async move { raw.call("/memhold.v1.PageService/Commit", request).await }
    };
    let before = load_of(&daemon, "ann").await.steps;
    assert_eq!(reason_of(commit().await), "NO_MATCH");
    let one = load_of(&daemon, "ann").await.steps - before;

    const CALLS: u64 = 2000;
    let mut calls: JoinSet<_> = (0..CALLS).map(|_| commit()).collect();
    until(async || u64::from(load_of(&daemon, "ann").await.queued) > CALLS / 4).await;
    ben.append("agents/ben/a.md", "x").await.unwrap();
    assert!(load_of(&daemon, "ann").await.queued > 0, "ben's write waited for all of ann's");

    calls.shutdown().await;
    until(async || load_of(&daemon, "ann").await.queued == 0).await;
    let load = load_of(&daemon, "ann").await;
    assert!(load.steps < one * CALLS / 10, "{} steps, and one commit takes {one}", load.steps);
    until(async || load_of(&daemon, "ann").await.memory_bytes == 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn appends_to_a_long_page_all_land_in_order_beside_accepts() {
    let daemon = Daemon::start().await;
    let (admin, ann) = (daemon.admin(), daemon.writer("ann").await);
    let (bob, path) = (daemon.agent("bob", &[]).await, "agents/ann/log.md");
    ann.create(path, "filler\n".repeat(20_000)).await.unwrap();
    let session = async |number: usize| {
        for line in 0..20 {
            ann.append(path, format!("{number} {line}\n")).await.unwrap();
        }
    };
    let others = async {
        for line in 0..10 {
            let kept = Commit::new([Change::append(path, format!("99 {line}\n"))]).or_propose(true);
            let id = refused(bob.commit(kept).await, Reason::NotOwner).proposal.unwrap();
            admin.accept(id, Default::default()).await.unwrap();
        }
    };
    tokio::join!(stream::iter(0..32).for_each_concurrent(None, session), others);

    let text = ann.get(path).await.unwrap().content;
    for (number, count) in (0..32).map(|number| (number, 20)).chain([(99, 10)]) {
        let lines = text.lines().filter_map(|line| line.strip_prefix(&format!("{number} ")));
        let lines: Vec<usize> = lines.map(|line| line.parse().unwrap()).collect();
        assert_eq!(lines, Vec::from_iter(0..count), "session {number}");
    }
}

/// A session of its own, whose gets share no call with another's.
fn apart(client: &Client, number: usize) -> Client {
    client.with_session(&number.to_string()).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn unread_replies_stay_within_the_budget_and_all_come_once_they_are_read() {
    let daemon = Daemon::on_files_with(&["--memory", "256MiB"]).await;
    let admin = daemon.admin();
    admin.create("big.md", format!("{}\n", "x".repeat(999)).repeat(1000)).await.unwrap();
    let token = admin.add_agent(NewAgent::new("reader")).await.unwrap();
    let link = TcpLink::to(daemon.url().rsplit(':').next().unwrap().parse().unwrap()).await;
    let reader = Client::builder().address(format!("127.0.0.1:{}", link.port)).token(token);
    let reader = reader.build().unwrap().with_retry_for(seconds(100));
    reader.status().await.unwrap();
    let before = daemon.peak_mib().await;

    link.set(|state| state.holds_replies = true);
    let read = async |number: usize| match number % 4 {
        0 => {
            reader.grep("x", Default::default()).await.unwrap().collect().await.unwrap().len()
                * 1000
        }
        // Those of one session share calls, and the others have one each.
        1 if number < 200 => reader.get("big.md").await.unwrap().content.len(),
        _ => apart(&reader, number).get("big.md").await.unwrap().content.len(),
    };
    let gathered = stream::iter(0..600).map(read).buffer_unordered(600).collect::<Vec<_>>();
    let meanwhile = async {
        let share = limits::UNSENT_BYTES_PER_AGENT as u64 / 4;
        until(async || {
            let load = load_of(&daemon, "reader").await;
            load.calls >= 500 && load.memory_bytes >= share - (1 << 20)
        })
        .await;
        assert_eq!(admin.get("big.md").await.unwrap().content.len(), 1_000_000);
        link.set(|state| state.holds_replies = false);
    };
    assert_eq!(tokio::join!(gathered, meanwhile).0, [1_000_000; 600]);
    assert!(daemon.peak_mib().await < before + 150, "from {before} MiB");
    assert_eq!(load_of(&daemon, "reader").await.busy, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_connection_of_a_flooding_agent_gets_its_turn_though_one_is_stalled() {
    let daemon = Daemon::on_files().await;
    daemon.admin().create("a.md", "x".repeat(8000)).await.unwrap();
    let token = daemon.admin().add_agent(NewAgent::new("reader")).await.unwrap();
    let link = TcpLink::to(daemon.url().rsplit(':').next().unwrap().parse().unwrap()).await;
    let stalled = Client::builder().address(format!("127.0.0.1:{}", link.port));
    let stalled = stalled.token(token.clone()).build().unwrap().with_retry_for(seconds(100));
    stalled.status().await.unwrap();
    let flood = async |client: Client, calls: usize| {
        let get = async |number| apart(&client, number).get("a.md").await;
        let gets = stream::iter(0..calls).map(get).buffer_unordered(calls);
        gets.map(|page| page.unwrap().content.len()).collect::<Vec<_>>().await
    };

    link.set(|state| state.holds_replies = true);
    let others = async {
        until(async || load_of(&daemon, "reader").await.calls >= 100).await;
        let floods = stream::iter(0..32).map(|_| flood(daemon.client(&token), 100));
        let sizes = floods.buffer_unordered(32).concat().await;
        link.set(|state| state.holds_replies = false);
        sizes
    };
    assert_eq!(tokio::join!(flood(stalled, 1500), others), (vec![8000; 1500], vec![8000; 3200]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_small_proposal_on_many_large_pages_is_reviewed_and_accepted_in_little_memory() {
    const PAGES: usize = 160;
    let daemon = Daemon::on_files_with(&["--memory", "256MiB"]).await;
    let admin = daemon.admin();
    let base = admin.create("ports.md", "5432 and 7777").await.unwrap().revision;
    let mut proposal = NewProposal::new("why").change(Change::delete("ports.md", base));
    for number in 1..=PAGES {
        let (from, to) = (format!("old/{number}.md"), format!("new/{number}.md"));
        let base = admin.create(&from, (5272 + number).to_string()).await.unwrap().revision;
        proposal = proposal.change(Change::move_to(from, to, base));
    }
    let id = admin.propose(proposal).await.unwrap().proposal.id;
    // Pages that were this large from the start would have been refused.
    for number in 1..=PAGES {
        let text = format!("x{}\n", " ".repeat(9998)).repeat(100);
        admin.append(&format!("old/{number}.md"), text).await.unwrap();
    }
    admin.search("indexed", Default::default()).await.unwrap();
    let before = daemon.peak_mib().await;

    let review = admin.review(id).await.unwrap();
    let lost = Vec::from_iter(review.lost.iter().map(|fact| fact.text.as_str()));
    assert_eq!((lost, review.pages.len()), (vec!["7777"], PAGES + 1));
    admin.accept(id, AcceptOptions::default().shown(&review.digest)).await.unwrap();
    assert_eq!(admin.review(id).await.unwrap().digest, review.digest);
    assert!(daemon.peak_mib().await < before + 80, "from {before} MiB");
}

#[tokio::test(flavor = "multi_thread")]
async fn watches_from_old_cursors_share_one_scan_and_each_gets_its_own_events() {
    let daemon = Daemon::on_files().await;
    let (writer, ann) = (daemon.writer("writer").await, daemon.agent("ann", &[]).await);
    let mut cursors = Vec::new();
    for round in 0..20 {
        let changes = (0..1000).map(|page| Change::append(format!("agents/writer/{page}"), "x"));
        cursors.push(writer.commit(Commit::new(changes)).await.unwrap().revision);
        writer.append(&format!("quiet/{round}"), "x").await.unwrap();
    }
    let catch_up = async |from: usize| {
        let mut watch = ann.watch("quiet/", Some(cursors[from])).await.unwrap();
        for round in from..20 {
            let event = watch.next_commit().await.unwrap().remove(0);
            assert_eq!(event.path.as_deref(), Some(&*format!("quiet/{round}")));
        }
    };
    stream::iter(0..500).for_each_concurrent(None, |number| catch_up(number % 20)).await;
    // One scan reads 20,000 events, and a scan for each watch would read 5,000,000.
    let steps = load_of(&daemon, "ann").await.steps;
    assert!((19_000..200_000).contains(&steps), "{steps} steps");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watch_that_is_read_late_gets_its_events_in_large_replies() {
    let daemon = Daemon::start().await;
    let (admin, token) = (daemon.admin(), daemon.admin_token());
    let since = admin.create("busy/first", "").await.unwrap().revision;
    let write = async |page: usize| admin.create(&format!("busy/{page}"), "").await;
    stream::iter(0..2000).map(write).buffer_unordered(64).try_collect::<Vec<_>>().await.unwrap();

    let request = v1::WatchRequest { path: "busy/".into(), since: Some(since.0) }.encode_to_vec();
    let mut raw = Raw::new(&daemon, Some(&token)).await;
    let mut watch = raw.open("/memhold.v1.WatchService/Watch", request).await.unwrap();
    let (mut events, mut replies) = (0, 0);
    while events < 2000 {
        let reply = v1::WatchResponse::decode(&*watch.message().await.unwrap().unwrap()).unwrap();
        (events, replies) = (events + reply.events.len(), replies + 1);
    }
    assert!(events == 2000 && replies < 20, "{events} events in {replies} replies");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_with_all_its_waiters_and_calls_open_still_renews_and_releases() {
    let daemon = Daemon::on_files_with(&["--memory", "256MiB"]).await;
    let (waiters, calls) = (limits::WAITERS_PER_AGENT / 4, limits::CALLS_PER_AGENT / 4);
    let ((mut raw, ann), admin) = (raw_agent(&daemon, "ann").await, daemon.admin());
    let (path, hour) = ("agents/ann/p.md", LeaseOptions::default().ttl(seconds(3600)));
    let fence = ann.acquire_lease(path, hour).await.unwrap().fence;
    let wait = Some(prost_types::Duration { seconds: 3600, nanos: 0 });
    let request =
        v1::AcquireLeaseRequest { path: path.into(), wait, ttl: wait, ..Default::default() };
    let acquire = || {
        let (mut raw, request) = (raw.clone(), request.encode_to_vec());
        async move { raw.call("/memhold.v1.LeaseService/AcquireLease", request).await }
    };
    let mut waiting: JoinSet<_> = (0..waiters + 10).map(|_| acquire()).collect();
    for _ in 0..10 {
        assert_eq!(reason_of(waiting.join_next().await.unwrap().unwrap()), "BUSY");
    }
    // Waiters leave room for the holder to write.
    ann.commit(Commit::new([Change::append(path, "x").fence(fence)])).await.unwrap();

    let mut watches = Vec::new();
    while let Ok(watch) = raw.open("/memhold.v1.WatchService/Watch", Vec::new()).await {
        watches.push(watch);
        assert!(watches.len() <= calls);
    }
    refused(ann.get(path).await, Reason::Busy);
    assert!(ann.status().await.unwrap().agent.load.unwrap().busy >= 12);
    ann.renew_lease(path, fence).await.unwrap();
    ann.release_lease(path, fence).await.unwrap();
    waiting.join_next().await.unwrap().unwrap().unwrap();
    admin.break_lease(path, None, "").await.unwrap();
    admin.revoke_tokens("ann", None).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn agents_that_fill_the_daemons_calls_leave_room_for_a_quiet_one_and_for_admin() {
    let daemon = Daemon::on_files_with(&["--memory", "256MiB"]).await;
    let quiet = daemon.writer("quiet").await.with_retry_for(seconds(0));
    let (admin, mut watches) = (daemon.admin().with_retry_for(seconds(0)), Vec::new());
    let request = v1::WatchRequest { path: "none/".into(), since: None }.encode_to_vec();
    for number in 0..8 {
        let (raw, _) = raw_agent(&daemon, &format!("hog{number}")).await;
        let open =
            async |_| raw.clone().open("/memhold.v1.WatchService/Watch", request.clone()).await;
        let opened = stream::iter(0..limits::CALLS_PER_AGENT / 4).map(open).buffer_unordered(64);
        watches.extend(opened.collect::<Vec<_>>().await.into_iter().flatten());
    }
    assert!(
        (limits::CALLS / 4..limits::CALLS / 4 * 9 / 8).contains(&watches.len()),
        "{}",
        watches.len()
    );
    let write = async |page: usize| quiet.create(&format!("agents/quiet/{page}"), "x").await;
    stream::iter(0..20).map(write).buffer_unordered(20).try_collect::<Vec<_>>().await.unwrap();
    quiet.get("agents/quiet/0").await.unwrap();
    assert_eq!(admin.agents().await.unwrap().collect().await.unwrap().len(), 10);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_with_a_watch_still_writes_when_many_have_used_up_even_the_spare_calls() {
    let daemon = Daemon::on_files_with(&["--memory", "256MiB"]).await;
    let request = v1::WatchRequest { path: "none/".into(), since: None }.encode_to_vec();
    let watch =
        async |mut raw: Raw| raw.open("/memhold.v1.WatchService/Watch", request.clone()).await;
    let mut watches = Vec::new();
    for number in 0..16 {
        let (raw, _) = raw_agent(&daemon, &format!("hog{number}")).await;
        let opened = stream::iter(0..limits::CALLS_PER_AGENT / 4).map(|_| watch(raw.clone()));
        watches.extend(opened.buffer_unordered(64).collect::<Vec<_>>().await.into_iter().flatten());
    }
    assert!(watches.len() >= limits::CALLS / 4 * 9 / 8, "{}", watches.len());

    let (raw, quiet) = raw_agent(&daemon, "quiet").await;
    let _own = watch(raw).await.unwrap();
    let write = async |page: usize| quiet.create(&format!("agents/quiet/{page}"), "x").await;
    stream::iter(0..8).map(write).buffer_unordered(8).try_collect::<Vec<_>>().await.unwrap();
    quiet.get("agents/quiet/0").await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_proposal_with_many_paths_counts_as_many_until_it_is_closed() {
    let daemon = Daemon::start().await;
    let ann = daemon.agent("ann", &[]).await;
    let propose = async |name: &str, pages: usize| {
        let create =
            |page| Change::create(format!("{name}/{0}/{0}/{0}/{page}", "p".repeat(250)), "x");
        ann.propose((0..pages).map(create).fold(NewProposal::new("why"), NewProposal::change)).await
    };
    let first = propose("a", 1000).await.unwrap();
    propose("b", 1).await.unwrap();
    propose("c", 1000).await.unwrap();
    let why = propose("d", 1).await.unwrap_err();
    assert_eq!((why.reason, why.limit), (Reason::TooLarge, Some(200)));
    ann.reject(first.proposal.id, "").await.unwrap();
    propose("d", 1).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_that_a_full_store_takes_can_grow_it_far_past_its_quota() {
    let daemon = Daemon::start_with(&["--quota", "100KiB"]).await;
    let admin = daemon.admin();
    let lead = NewAgent::new("lead").grant("team/", Level::Manage);
    let token = admin.add_agent(lead).await.unwrap();
    let worker = NewAgent::new("worker").token_ttl(seconds(3600));
    let worker = daemon.client(&token).add_agent(worker).await.unwrap();
    daemon.client(&token).add_agent(NewAgent::new("idle")).await.unwrap();
    let held =
        admin.acquire_lease("held", LeaseOptions::default().ttl(seconds(3600))).await.unwrap();
    for page in ["a", "b"] {
        admin.create(page, "x".repeat(60_000)).await.unwrap();
    }

    let raw = Raw::new(&daemon, Some(&token)).await;
    let send = async |number: usize| {
        let age = Some(prost_types::Duration { seconds: 0, nanos: 1000 });
        let retry = number.is_multiple_of(2).then(|| v1::RequestId { id: number.to_string(), age });
        let path = format!("{}{number}", "p".repeat(240));
        let (method, request) = match number / 2 % 4 {
            0 => (
                "LeaseService/ReleaseLease",
                v1::ReleaseLeaseRequest { path, fence: 1, request_id: retry, ..Default::default() }
                    .encode_to_vec(),
            ),
            1 => (
                "LeaseService/BreakLease",
                v1::BreakLeaseRequest { path, request_id: retry, ..Default::default() }
                    .encode_to_vec(),
            ),
            2 => (
                "AgentService/RevokeTokens",
                v1::RevokeTokensRequest {
                    name: "idle".into(),
                    request_id: retry,
                    ..Default::default()
                }
                .encode_to_vec(),
            ),
            _ => {
                let token_ttl = Some(prost_types::Duration { seconds: 3600, nanos: 0 });
                let (name, token_sha256) = ("worker".into(), worker.sha256().to_string());
                (
                    "AgentService/RenewToken",
                    v1::RenewTokenRequest { name, token_sha256, token_ttl, request_id: retry }
                        .encode_to_vec(),
                )
            }
        };
        raw.clone().call(&format!("/memhold.v1.{method}"), request).await.is_ok()
    };
    let taken =
        stream::iter(0..8000).map(send).buffer_unordered(100).filter(|it| std::future::ready(*it));
    let taken = taken.count().await;
    assert!((200..300).contains(&taken), "{taken} renewals and revocations were taken");
    let bytes = admin.status().await.unwrap().log_bytes.unwrap();
    assert!(bytes < 400_000, "the log has {bytes} bytes");
    admin.release_lease("held", held.fence).await.unwrap();
    admin.revoke_tokens("lead", None).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn refused_retries_are_remembered_only_so_fast_and_the_rest_are_not_settled() {
    let daemon = InProcess::start().await;
    let (raw, _) = raw_agent(&daemon, "ann").await;
    let retry = async |number: u32| {
        let age = Some(prost_types::Duration { seconds: 1, nanos: 0 });
        let request_id = Some(v1::RequestId { id: number.to_string(), age });
        let request = v1::BreakLeaseRequest { path: "a".into(), request_id, ..Default::default() };
        reason_of(
            raw.clone().call("/memhold.v1.LeaseService/BreakLease", request.encode_to_vec()).await,
        )
    };
    let most = limits::REFUSED_RETRIES_PER_AGENT;
    assert!(stream::iter(0..most).map(retry).buffered(50).all(async |it| it == "FORBIDDEN").await);
    assert_eq!(retry(most).await, "BUSY");
    assert_eq!(retry(0).await, "FORBIDDEN");
    daemon.advance(seconds(1));
    assert_eq!(retry(most).await, "FORBIDDEN");
}

#[tokio::test]
async fn a_retired_agent_has_no_account_and_the_metrics_add_up_the_rest() {
    let daemon = InProcess::start().await;
    let (admin, ann) = (daemon.admin(), daemon.writer("ann").await);
    ann.create("agents/ann/a.md", "x").await.unwrap();
    let load = load_of(&daemon, "ann").await;
    assert!(load.steps > 0 && !load.work.is_zero(), "{load:?}");
    daemon.advance(seconds(1));
    let metrics = daemon.http("/metrics").await;
    let value = |name: &str| {
        let line = metrics.lines().find_map(|line| line.strip_prefix(&format!("memhold_{name} ")));
        line.unwrap().parse::<f64>().unwrap()
    };
    assert!(value("busiest_agent_work_seconds") >= load.work.as_secs_f64());
    assert!(value("work_seconds_total") > value("busiest_agent_work_seconds"));
    assert_eq!((value("queued_requests"), value("memory_budget_bytes")), (0.0, 1_073_741_824.0));

    admin.retire_agent("ann", "admin").await.unwrap();
    assert_eq!(admin.agent("ann").await.unwrap().load, None);
}

#[tokio::test]
async fn a_budget_that_is_too_small_is_refused() {
    let refusal =
        Home::new().run(&["serve", "--memory", "100MB", "--json"]).await.error(2, "INVALID");
    assert!(refusal["message"].as_str().unwrap().contains("at least 256MiB"), "{refusal}");
}
