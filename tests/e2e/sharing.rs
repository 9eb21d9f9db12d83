//! Gets, commits and watches that share calls.

use futures_util::future::{join_all, try_join_all};
use memhold_client::{Change, Client, Commit, EventKind, Level, NewAgent, Reason, Revision};
use memhold_model::limits;
use memhold_proto::v1::page_service_client::PageServiceClient;
use memhold_proto::v1::watch_service_client::WatchServiceClient;
use memhold_proto::v1::{self, commit_outcome, tagged_reply};

use crate::rig::{Daemon, Proxy, in_time, reason_of, refused, until};
use crate::watches::{next, paths};

/// Creates pages `w/0` and so on, each of which begins with its own path.
async fn fill(client: &Client, pages: usize, bytes: usize) -> Vec<String> {
    let paths = Vec::from_iter((0..pages).map(|number| format!("w/{number}")));
    for part in paths.chunks((limits::PAGE_BYTES / bytes).min(limits::COMMIT_CHANGES)) {
        let create =
            |path: &String| Change::create(path, format!("{path:8}") + &" ".repeat(bytes - 8));
        client.commit(Commit::new(part.iter().map(create))).await.unwrap();
    }
    paths
}

#[tokio::test]
async fn concurrent_gets_share_calls_and_each_has_its_own_outcome() {
    let daemon = Daemon::start().await;
    let mut paths = fill(&daemon.admin(), 320, 100).await;
    let reader = NewAgent::new("ann").grant("/", Level::None).grant("w/", Level::Read);
    let token = daemon.admin().add_agent(reader).await.unwrap();
    let proxy = Proxy::start(&daemon).await;
    let ann = proxy.client(&token);
    ann.status().await.unwrap();
    let odd = [
        ("w/missing".to_owned(), Reason::NotFound),
        ("hidden".to_owned(), Reason::Forbidden),
        ("w//".to_owned(), Reason::Invalid),
        ("x".repeat(5 << 20), Reason::TooLarge),
    ];
    paths.splice(5..5, odd.iter().map(|(path, _)| path.clone()));

    let before = proxy.calls();
    let mut pages = join_all(paths.iter().map(|path| ann.get(path))).await;
    assert!(proxy.calls() - before < 20, "{} calls", proxy.calls() - before);
    for (page, (_, reason)) in pages.drain(5..9).zip(odd) {
        refused(page, reason);
    }
    for (number, page) in pages.into_iter().enumerate() {
        assert_eq!(page.unwrap().content.trim(), format!("w/{number}"));
    }
    // A shared get counts as a read, like any other.
    let readers = daemon.admin().trace("w/200", None).await.unwrap().readers;
    assert_eq!(Vec::from_iter(readers.iter().map(|it| &*it.agent)), ["ann"]);
}

#[tokio::test]
async fn shared_gets_outlast_cuts_and_pages_that_do_not_fit_one_reply() {
    let daemon = Daemon::start().await;
    let (paths, proxy) =
        (fill(&daemon.admin(), 12, limits::PAGE_BYTES).await, Proxy::start(&daemon).await);
    let client = proxy.client(&daemon.admin_token());
    proxy.cut_after(limits::PAGE_BYTES + 1000);
    let pages = try_join_all(paths.iter().map(|path| client.get(path))).await.unwrap();
    assert_eq!(Vec::from_iter(pages.iter().map(|page| page.content.trim())), paths);
    assert!(proxy.connections() > 1);
}

#[tokio::test]
async fn a_get_of_many_pages_shows_one_revision() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let mut paths = fill(&admin, 2500, 2000).await;
    paths.insert(1200, "w/missing".into());
    let both = || Commit::new(["w/0", "w/2499"].map(|path| Change::append(path, "more")));
    let first = admin.commit(both()).await.unwrap().revision;
    let writing = async {
        loop {
            admin.commit(both()).await.unwrap();
        }
    };
    let mut pages = tokio::select! {
        pages = admin.get_each(&paths, None) => pages.unwrap(),
        () = writing => unreachable!(),
    };
    refused(pages.remove(1200), Reason::NotFound);
    let pages = Vec::from_iter(pages.into_iter().map(Result::unwrap));
    assert!(pages.iter().zip(0..).all(|(page, number)| page.path == format!("w/{number}")));
    assert_eq!((pages.len(), pages[0].revision), (2500, pages[2499].revision));

    admin.commit(both()).await.unwrap();
    let then = admin.get_each(["w/0"], first).await.unwrap().remove(0).unwrap();
    assert_eq!(then.revision, first);
    // A page that has moved since is where it was, and only there.
    let base = admin.get("w/1").await.unwrap().revision;
    admin.apply(Change::move_to("w/1", "w/moved", base)).await.unwrap();
    let mut then = admin.get_each(["w/1", "w/moved"], first).await.unwrap();
    refused(then.remove(1), Reason::NotFound);
    assert_eq!(then.remove(0).unwrap().revision, base);
    assert!(admin.get_each([""; 0], None).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_reply_of_long_refusals_and_large_pages_stays_within_grpcs_limit() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let missing = vec!["m".repeat(250); 4].join("/");
    let mut paths = vec![missing; 996];
    paths.extend(fill(&admin, 4, 1_000_000).await);
    let pages = admin.get_each(&paths, None).await.unwrap();
    assert_eq!((pages.len(), pages.iter().flatten().count()), (1000, 4));
}

#[tokio::test]
async fn the_last_changes_of_several_pages_show_only_what_the_caller_may_see() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let ann = daemon.agent("ann", &[("/", Level::None), ("w/", Level::Read)]).await;
    fill(&admin, 3, 8).await;
    let base = admin.get("w/0").await.unwrap().revision;
    let moves = [Change::move_to("w/0", "w/new", base), Change::move_to("w/1", "hidden", base)];
    admin.commit(Commit::new(moves).message("why")).await.unwrap();
    let found = ann.last_changes(["w/0", "w/1", "w/2", "w/never", "hidden"]).await.unwrap();
    let kinds = Vec::from_iter(found.iter().map(|event| event.as_ref().map(|event| event.kind)));
    use EventKind::{Create, Delete, Move};
    assert_eq!(kinds, [Some(Move), Some(Delete), Some(Create), None, None]);
    assert!(!format!("{found:?}").contains("hidden"));
    refused(ann.last_changes(vec!["w/0"; 1001]).await, Reason::TooLarge);
}

fn append(path: &str, text: &str, id: &str) -> v1::CommitRequest {
    let kind =
        Some(v1::change::Kind::Append(v1::Append { text: text.into(), ..Default::default() }));
    v1::CommitRequest {
        changes: vec![v1::Change { path: path.into(), kind, ..Default::default() }],
        request_id: Some(v1::RequestId { id: id.into(), age: None }),
        ..Default::default()
    }
}

#[tokio::test]
async fn commits_that_share_a_call_stand_alone_keep_their_order_and_take_effect_once() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let token = admin.add_agent(NewAgent::new("ann").grant("w/", Level::Write)).await.unwrap();
    let stub = PageServiceClient::new(daemon.raw(&token).await);
    let send = async |commits| stub.clone().commit_each(v1::CommitEachRequest { commits }).await;
    // The page grows past what the committer amends by itself, so the later ones go to a worker.
    let lines = Vec::from_iter((0..126).map(|number| format!("{number:0500}")));
    let mut commits = Vec::from_iter(lines.iter().map(|line| append("w/a", line, &line[490..])));
    commits.splice(3..3, [append("theirs", "x", "one"), append("w//", "x", "two")]);
    let outcomes = send(commits.clone()).await.unwrap().into_inner().outcomes;
    let refusals = outcomes.iter().zip(0..).filter_map(|(it, at)| match it.outcome.as_ref()? {
        commit_outcome::Outcome::Refusal(why) => Some((at, why.reason.as_str())),
        commit_outcome::Outcome::Committed(_) => None,
    });
    assert_eq!(Vec::from_iter(refusals), [(3, "FORBIDDEN"), (4, "INVALID")]);
    assert_eq!(send(commits).await.unwrap().into_inner().outcomes, outcomes);
    assert_eq!(admin.get("w/a").await.unwrap().content, lines.join("\n"));

    // A call that is refused as a whole has applied none of its commits.
    let plain = || append("w/b", "x", "");
    let waiting =
        v1::CommitRequest { wait: Some(prost_types::Duration { seconds: 1, nanos: 0 }), ..plain() };
    let mut citing = plain();
    if let Some(v1::change::Kind::Append(append)) = &mut citing.changes[0].kind {
        append.cite = "a source".into();
    }
    let wide = v1::CommitRequest { changes: vec![plain().changes.remove(0); 1000], ..plain() };
    for (commits, reason) in [
        (vec![plain(), waiting], "INVALID"),
        (vec![plain(), citing], "INVALID"),
        (vec![plain(), wide], "TOO_LARGE"),
        (vec![plain(); 129], "TOO_LARGE"),
    ] {
        assert_eq!(reason_of(send(commits).await), reason);
    }
    refused(admin.get("w/b").await, Reason::NotFound);
}

/// In a cluster this would count only the leader's.
async fn open_calls(admin: &Client, agent: &str) -> u64 {
    admin.agent(agent).await.unwrap().load.unwrap().calls.into()
}

#[tokio::test]
async fn watches_share_a_stream_and_begin_and_end_each_by_itself() {
    let daemon = Daemon::on_files().await;
    let admin = daemon.admin();
    let token = admin.add_agent(NewAgent::new("ann")).await.unwrap();
    let proxy = Proxy::start(&daemon).await;
    let ann = proxy.client(&token);
    ann.status().await.unwrap();
    let before = proxy.calls();
    let folders = Vec::from_iter((0..90).map(|number| format!("f{}/", number % 3)));
    let mut watches = try_join_all(folders.iter().map(|it| ann.watch(it, None))).await.unwrap();
    refused(ann.watch("f0/", Some(Revision(1 << 40))).await.map(drop), Reason::Resync);
    refused(ann.watch("f0//", None).await.map(drop), Reason::Invalid);
    assert_eq!(proxy.calls() - before, 1);
    refused(ann.watch(&"x".repeat(100_000), None).await.map(drop), Reason::TooLarge);

    let all = ["f0/a", "f1/a", "f2/a"].map(|path| Change::append(path, "x"));
    admin.commit(Commit::new(all)).await.unwrap();
    for (watch, folder) in watches.iter_mut().zip(&folders) {
        assert_eq!(paths(&next(watch).await), [format!("{folder}a")]);
    }
    assert_eq!(proxy.calls() - before, 2);
    watches.truncate(1);
    until(async || open_calls(&admin, "ann").await == 2).await;
    admin.revoke_tokens("ann", None).await.unwrap();
    refused(in_time(watches[0].next_commit()).await, Reason::Unauthenticated);
    drop(watches);
    until(async || open_calls(&admin, "ann").await == 0).await;
}

#[tokio::test]
async fn a_watch_that_is_not_read_holds_up_no_other_on_its_stream_and_misses_nothing() {
    let daemon = Daemon::on_files().await;
    let (admin, ann) = (daemon.admin(), daemon.writer("ann").await);
    let mut unread = ann.watch("/", None).await.unwrap();
    let mut read = ann.watch("/", None).await.unwrap();
    let mut commits = Vec::new();
    for round in 0..12 {
        let create = |number| Change::create(format!("{round}/{number}"), "");
        admin.commit(Commit::new((0..1000).map(create))).await.unwrap();
        commits.push(next(&mut read).await);
    }
    // Only the stream and the watch that is read are left.
    until(async || open_calls(&admin, "ann").await == 2).await;
    for events in commits {
        assert_eq!((events.len(), next(&mut unread).await), (1000, events));
    }
}

#[tokio::test]
async fn a_stream_of_watches_refuses_a_tag_in_use_and_ends_after_its_last_watch() {
    let daemon = Daemon::start().await;
    let stub = WatchServiceClient::new(daemon.raw(&daemon.admin_token()).await);
    let open = |tag, path: &str| v1::WatchStreamRequest {
        tag,
        open: Some(v1::WatchRequest { path: path.into(), since: None }),
    };
    let close = |tag| v1::WatchStreamRequest { tag, open: None };
    let reasons = async |requests: Vec<v1::WatchStreamRequest>| {
        let requests = futures_util::stream::iter(requests);
        let mut messages = stub.clone().watch_stream(requests).await?.into_inner();
        let mut reasons = Vec::new();
        while let Some(message) = in_time(messages.message()).await? {
            for reply in message.replies {
                if let Some(tagged_reply::Outcome::Refusal(why)) = reply.outcome {
                    reasons.push((reply.tags, why.reason));
                }
            }
        }
        Ok(reasons)
    };
    let ended = reasons(vec![open(1, "a"), open(2, "//"), close(7), close(1)]).await.unwrap();
    assert_eq!(ended, [(vec![2], "INVALID".to_owned())]);
    assert_eq!(reason_of(reasons(vec![open(1, "a"), open(1, "b")]).await), "INVALID");
    assert_eq!(reason_of(reasons(vec![open(1, &"x".repeat(20_000))]).await), "TOO_LARGE");

    let most = limits::CALLS_PER_AGENT as u64;
    let opened = (1..=most).map(|tag| open(tag, "a"));
    let ended = reasons(opened.chain((1..=most).map(close)).collect()).await.unwrap();
    assert_eq!(ended, [(vec![most], "BUSY".to_owned())]);
}

#[tokio::test]
async fn watches_of_a_scope_with_many_streams_get_every_event_in_order() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let sessions = Vec::from_iter((0..200).map(|at| admin.with_session(&at.to_string()).unwrap()));
    let mut watches = try_join_all(sessions.iter().map(|it| it.watch("w/", None))).await.unwrap();
    let mut revisions = Vec::new();
    for _ in 0..30 {
        revisions.push(admin.append("w/a", "x").await.unwrap().revision);
    }
    for watch in &mut watches {
        for revision in &revisions {
            assert_eq!(next(watch).await[0].revision, *revision);
        }
    }
}
