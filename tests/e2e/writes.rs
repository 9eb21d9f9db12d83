//! Owners, bases and limits.

use futures_util::future::{join_all, try_join_all};
use memhold_client::{
    AssignOptions, Change, Commit, EventKind, LeaseOptions, Level, Order, Outcome, Reason, Revision,
};
use memhold_model::limits;
use memhold_proto::v1::page_service_client::PageServiceClient;
use memhold_proto::v1::{self, change};

use crate::rig::{Daemon, in_time, reason_of, refused};

#[tokio::test]
async fn one_writer() {
    let daemon = Daemon::start().await;
    let (ann, bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    let first = ann.create("a.md", "ann's").await.unwrap().revision;
    for intruder in [&bob, &daemon.admin()] {
        let own = intruder
            .append(&format!("{}.md", intruder.status().await.unwrap().agent.name), "x")
            .await
            .unwrap();
        for change in [
            Change::create("a.md", "x"),
            Change::replace("a.md", "x", first),
            Change::edit("a.md", "ann", "x"),
            Change::append("a.md", "x"),
            Change::move_to("a.md", "b.md", first),
            Change::move_to(&own.path, "a.md", own.revision),
            Change::delete("a.md", first),
            Change::revert("a.md", first, first),
        ] {
            let refusal = refused(intruder.apply(change).await, Reason::NotOwner);
            assert_eq!(
                (refusal.owner.as_deref(), refusal.outcome()),
                (Some("ann"), Outcome::NotApplied)
            );
        }
    }
    assert_eq!(ann.get("a.md").await.unwrap().revision, first);
}

#[tokio::test]
async fn no_lost_update() {
    let daemon = Daemon::start().await;
    let ann = daemon.writer("ann").await;
    let sessions = ["one", "two"].map(|label| ann.with_session(label).unwrap());
    let mut base = ann.create("a.md", "").await.unwrap().revision;
    for round in 0..20 {
        let texts = [0, 1].map(|number| format!("{round} by {number}"));
        let racing = sessions
            .iter()
            .zip(&texts)
            .map(|(session, text)| session.apply(Change::replace("a.md", text, base)));
        let mut results = join_all(racing).await;
        let winner = results.iter().position(Result::is_ok).unwrap();
        base = results.remove(winner).unwrap().revision;
        assert_eq!(refused(results.remove(0), Reason::Conflict).revision, Some(base));
        assert_eq!(ann.get("a.md").await.unwrap().content, texts[winner]);
    }
}

#[tokio::test]
async fn update_repeats_until_every_session_has_counted() {
    let daemon = Daemon::start().await;
    let ann = daemon.writer("ann").await;
    let count =
        |text: Option<&str>| (text.map_or(0, |text| text.parse::<u32>().unwrap()) + 1).to_string();
    try_join_all((0..40).map(|_| ann.update("count.md", count))).await.unwrap();
    assert_eq!(ann.get("count.md").await.unwrap().content, "40");
    refused(in_time(ann.update("count.md/inside", count)).await, Reason::Exists);
}

#[tokio::test]
async fn a_missing_empty_or_zero_base_is_never_unconditional() {
    let daemon = Daemon::start().await;
    let first = daemon.admin().create("a.md", "kept").await.unwrap().revision;
    let mut raw = PageServiceClient::new(daemon.raw(&daemon.admin_token()).await);
    let kinds = [
        change::Kind::Replace(v1::Replace { content: "lost".into() }),
        change::Kind::Delete(v1::Delete {}),
        change::Kind::Move(v1::Move { to: "b.md".into(), to_fence: None }),
        change::Kind::Revert(v1::Revert { to_revision: first.0 }),
    ];
    for kind in kinds {
        for base in [
            None,
            Some(change::Base::BaseRevision(0)),
            Some(change::Base::BaseSha256(String::new())),
        ] {
            let changes = vec![v1::Change {
                path: "a.md".into(),
                kind: Some(kind.clone()),
                base,
                ..Default::default()
            }];
            assert_eq!(
                reason_of(raw.commit(v1::CommitRequest { changes, ..Default::default() }).await),
                "INVALID"
            );
        }
    }
    daemon.feed("put a.md", "lost").await.error(1, "EXISTS");
    daemon.feed("put a.md --base 0", "lost").await.error(1, "INVALID");
    daemon.feed("put a.md --base=", "lost").await.error(2, "INVALID");
    daemon.feed("put a.md --base-sha256=", "lost").await.error(2, "INVALID");
    daemon.ask("append a.md lost --base 0").await.error(1, "INVALID");
    assert_eq!(daemon.admin().get("a.md").await.unwrap().revision, first);
}

#[tokio::test]
async fn three_bad_edits_get_three_errors() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let first = admin.create("a.md", "one two two").await.unwrap().revision;
    refused(admin.apply(Change::edit("a.md", "", "x")).await, Reason::Invalid);
    refused(admin.apply(Change::edit("a.md", "two", "x")).await, Reason::ManyMatches);
    refused(
        admin.apply(Change::edit("a.md", "one", "x".repeat(limits::PAGE_BYTES))).await,
        Reason::TooLarge,
    );
    assert_eq!(admin.get("a.md").await.unwrap().revision, first);
}

#[tokio::test]
async fn exactly_the_limit_is_stored_and_one_byte_more_is_refused() {
    let mut daemon = Daemon::start().await;
    let (admin, full) = (daemon.admin(), "é".repeat(limits::PAGE_BYTES / 2));
    let first = admin.create("a.md", &full).await.unwrap().revision;
    for change in [Change::replace("a.md", format!("{full}x"), first), Change::append("a.md", "x")]
    {
        let refusal = refused(admin.apply(change).await, Reason::TooLarge);
        assert!(
            refusal.limit == Some(1_048_576) && refusal.message.contains("1048576"),
            "{refusal}"
        );
    }
    daemon.feed("put b.md", &full).await.ok();
    assert_eq!(
        daemon.feed("put c.md", format!("{full}x")).await.error(1, "TOO_LARGE")["limit"],
        1_048_576
    );
    daemon.crash_and_restart().await;
    assert_eq!(admin.get("a.md").await.unwrap().content, full);
}

#[tokio::test]
async fn oversized_commits_are_refused_and_the_stream_serves_on() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let pages = |count: usize, bytes: usize| {
        Commit::new((0..count).map(|n| Change::create(format!("p{n}"), "x".repeat(bytes))))
    };
    for (commit, limit) in
        [(pages(1001, 1), 1000), (pages(4, 900_000), 3 << 20), (pages(9, 1 << 20), 3 << 20)]
    {
        assert_eq!(refused(admin.commit(commit).await, Reason::TooLarge).limit, Some(limit));
    }
    refused(admin.commit(pages(1, 1).message("m".repeat(4097))).await, Reason::TooLarge);
    assert_eq!(admin.commit(pages(1000, 3000)).await.unwrap().results.len(), 1000);

    admin.create("big.md", "x".repeat(1_000_000)).await.unwrap();
    let appends = Commit::new((0..100).map(|_| Change::append("big.md", "y")));
    assert_eq!(refused(admin.commit(appends).await, Reason::TooLarge).limit, Some(64 << 20));
}

#[tokio::test]
async fn a_folder_covers_whole_segments_only() {
    let daemon = Daemon::start().await;
    let (admin, paths) = (daemon.admin(), ["a-b/x", "a_bc/x", "a_b/x"]);
    admin.commit(Commit::new(paths.map(|path| Change::create(path, "")))).await.unwrap();
    let reader = daemon.agent("reader", &[("/", Level::None), ("a_b/", Level::Read)]).await;

    for (client, folder) in [(&admin, "a_b/"), (&admin, "a_b"), (&reader, "/")] {
        let listed = client.list(folder).await.unwrap().collect().await.unwrap();
        assert_eq!(listed.iter().map(|page| &page.path).collect::<Vec<_>>(), ["a_b/x"]);
        let watched =
            client.watch(folder, Some(Revision(0))).await.unwrap().next_commit().await.unwrap();
        assert_eq!(
            watched.iter().map(|event| event.path.as_deref()).collect::<Vec<_>>(),
            [Some("a_b/x")]
        );
    }
    admin
        .assign("a_b/", "reader", AssignOptions::default().beneath(memhold_client::Beneath::Take))
        .await
        .unwrap();
    let owners = admin.owners("a_b/").await.unwrap().collect().await.unwrap();
    assert_eq!(owners.iter().map(|row| &row.path).collect::<Vec<_>>(), ["a_b/"]);
    for (path, owner) in paths.into_iter().zip(["admin", "admin", "reader"]) {
        assert_eq!(admin.get(path).await.unwrap().owner.as_deref(), Some(owner));
    }
}

#[tokio::test]
async fn every_spelling_is_one_page_with_one_owner_and_one_lease() {
    let daemon = Daemon::start().await;
    let (ann, bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    ann.create("caf\u{e9}", "one").await.unwrap();
    let lease = ann.acquire_lease("CAFE\u{301}", LeaseOptions::default()).await.unwrap();
    for spelling in ["cafe\u{301}", "CAF\u{c9}", "/Caf\u{e9}"] {
        refused(bob.create(spelling, "x").await, Reason::NotOwner);
        refused(ann.acquire_lease(spelling, LeaseOptions::default()).await, Reason::LeaseHeld);
        assert_eq!(
            ann.apply(Change::append(spelling, "x").fence(lease.fence)).await.unwrap().path,
            "caf\u{e9}"
        );
    }
    assert_eq!(ann.list("/").await.unwrap().collect().await.unwrap().len(), 1);
    assert_eq!(daemon.events(EventKind::Create).await.len(), 1);
}

#[tokio::test]
async fn a_change_that_alters_nothing_makes_no_version() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let first = admin.create("a.md", "same").await.unwrap();
    let again = admin.apply(Change::replace("a.md", "same", first.sha256.unwrap())).await.unwrap();
    assert_eq!(
        (again.changed, again.revision, again.sha256),
        (false, first.revision, first.sha256)
    );
    let appended = admin.append("a.md", "more").await.unwrap();
    assert_eq!(appended.previous_revision, Some(first.revision));
    assert_eq!(
        admin
            .history("a.md", Order::OldestFirst, None)
            .await
            .unwrap()
            .collect()
            .await
            .unwrap()
            .len(),
        2
    );
}

#[tokio::test]
async fn linearizable() {
    let daemon = Daemon::start().await;
    let (writer, reader) = (daemon.admin(), daemon.admin());
    for count in 1..=200 {
        let written = writer.create(&format!("p/{count}"), "").await.unwrap();
        assert_eq!(reader.get(&written.path).await.unwrap().revision, written.revision);
        assert_eq!(reader.list("p/").await.unwrap().collect().await.unwrap().len(), count);
    }
}
