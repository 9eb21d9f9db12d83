//! Retention erases old text and nothing else, and gives the room back.

use std::collections::BTreeMap;
use std::time::Duration;

use memhold_client::{
    Change, Client, EventKind, NewProposal, NewSource, ProposalState, Reason, Revision,
    SearchOptions, Turn, TurnKind,
};

use crate::rig::{Daemon, Fault, Home, InProcess, refused, text_of, until};

const DAY: Duration = Duration::from_secs(24 * 3600);

async fn keeping(days: u32) -> InProcess {
    keeping_on(InProcess::start().await, days).await
}

async fn keeping_on(mut daemon: InProcess, days: u32) -> InProcess {
    daemon.retention = Some(days * DAY);
    daemon.restart().await;
    daemon
}

async fn until_gone(home: &Home, text: &str) {
    until(async || home.holding("data", text).is_empty()).await;
}

async fn upload(client: &Client, name: &str, digest: u64, text: &str) -> u64 {
    let turns = vec![Turn::new(TurnKind::User, text.to_owned())];
    client.append_source(&NewSource::new(name, "chat"), digest, turns).await.unwrap().digest
}

#[tokio::test]
async fn only_what_was_replaced_long_enough_ago_is_erased() {
    let daemon = keeping(30).await;
    let (admin, filler) = (daemon.admin(), "a line that stays\n".repeat(20));
    let first = admin.create("a.md", format!("{filler}oldword")).await.unwrap().revision;
    admin.search("oldword", SearchOptions::default()).await.unwrap();
    let second = admin.apply(Change::edit("a.md", "oldword", "middleword")).await.unwrap().revision;
    let gone = admin.create("gone.md", "deletedword").await.unwrap().revision;
    admin.apply(Change::delete("gone.md", gone)).await.unwrap();
    admin.create("still.md", "never changed").await.unwrap();
    upload(&admin, "idle", 0, "idleword").await;
    let growing = upload(&admin, "growing", 0, "an early turn").await;
    let late = NewProposal::new("why").change(Change::replace("a.md", "mine", first));
    let late = admin.propose(late).await.unwrap().proposal.id;

    daemon.advance(20 * DAY);
    admin.apply(Change::edit("a.md", "middleword", "newword")).await.unwrap();
    upload(&admin, "growing", growing, "a late turn").await;
    daemon.advance(11 * DAY);
    for text in ["oldword", "deletedword", "idleword"] {
        until_gone(&daemon, text).await;
    }
    assert!(
        refused(admin.get_at("a.md", first).await, Reason::Erased).message.contains("retention")
    );
    refused(
        admin.apply(Change::revert("a.md", first, admin.get("a.md").await.unwrap().revision)).await,
        Reason::Erased,
    );
    assert_eq!(admin.get_at("a.md", second).await.unwrap().content, format!("{filler}middleword"));
    assert_eq!(text_of(&admin, "still.md").await.unwrap(), "never changed");
    assert_eq!(admin.turns("growing", 0).await.unwrap().collect().await.unwrap().len(), 2);
    refused(admin.turns("idle", 0).await, Reason::Erased);
    let review = admin.review(late).await.unwrap();
    assert_eq!(review.proposal.state, Some(ProposalState::Stale));
    assert_eq!(review.pages[0].added, ["mine"]);
    for (word, may_be_older) in [("middleword", true), ("newword", false)] {
        let hit = daemon.ask(&format!("grep --history {word}")).await.json();
        assert_eq!(hit["may_be_older"], may_be_older, "{hit}");
    }
    assert_eq!(admin.blame("a.md", None).await.unwrap().len(), 21);
    assert_eq!(daemon.events(EventKind::Retention).await[0].count, Some(3));

    // A purge also takes the copy that retention made.
    admin.purge("a.md").await.unwrap();
    assert_eq!(daemon.holding("data", "middleword"), [""; 0]);
    assert_eq!(text_of(&admin, "a.md").await.unwrap(), format!("{filler}newword"));
}

#[tokio::test]
async fn a_store_at_its_quota_gets_its_room_back() {
    let daemon = Daemon::start_with(&["--quota", "2MiB", "--retention", "1s"]).await;
    let admin = daemon.admin();
    // Far more than the quota, in texts too small to fill a block of the disk.
    for round in 0..3000 {
        let text = format!("{round} {}", "x".repeat(2000));
        until(async || match admin.update("a.md", |_| text.clone()).await {
            Err(why) if why.reason == Reason::StoreFull => false,
            written => written.is_ok(),
        })
        .await;
    }
    assert!(text_of(&admin, "a.md").await.unwrap().starts_with("2999 "));
    let on_disk = || daemon.tree("data/log").values().map(Vec::len).sum::<usize>();
    until(async || on_disk() < 3_000_000).await;
}

#[tokio::test]
async fn an_erasure_that_was_cut_short_is_finished_by_the_next_start() {
    let mut daemon = keeping_on(InProcess::on_files().await, 1).await;
    let admin = daemon.admin();
    admin.create("a.md", "oldword").await.unwrap();
    admin.update("a.md", |_| "new".into()).await.unwrap();
    daemon.set(Fault::FailErasures);
    daemon.advance(2 * DAY);
    until(async || !daemon.events(EventKind::Retention).await.is_empty()).await;
    daemon.stop().await.unwrap();
    daemon.set(Fault::None);
    daemon.retention = None;
    daemon.start_again().await;
    until_gone(&daemon, "oldword").await;
    assert_eq!(text_of(&admin, "a.md").await.unwrap(), "new");
}

/// A version, and the round in which it stopped being its page's latest.
struct Version {
    path: String,
    revision: Revision,
    text: String,
    ended: Option<usize>,
    is_purged: bool,
}

#[tokio::test]
async fn through_random_changes_each_version_is_whole_or_erased_as_its_age_says() {
    let (mut daemon, mut random) = (keeping(15).await, fastrand::Rng::with_seed(7));
    let admin = daemon.admin();
    // By the page that they are of, under the path that it has or last had.
    let mut pages = BTreeMap::<String, Vec<Version>>::new();
    for round in 0..6 {
        for step in 0..60 {
            let known = pages.keys().nth(random.usize(..=pages.len().min(5))).cloned();
            let path = known.unwrap_or_else(|| format!("{round}-{step}.md"));
            let (mut versions, word) =
                (pages.remove(&path).unwrap_or_default(), format!("<{round} {step}>"));
            let last =
                admin.last_change(&path).await.unwrap_or_default().map(|event| event.revision);
            let is_there = versions.last().is_some_and(|version| version.ended.is_none());
            let earlier = random.choice(&versions).map(|version| version.revision);
            let change = match (random.u8(..12), last.zip(earlier)) {
                (0, Some((last, _))) if is_there => Change::delete(&path, last),
                (1, Some((last, _))) if is_there => {
                    Change::move_to(&path, format!("{path}+"), last)
                }
                (2, Some((last, _))) if is_there => Change::replace(&path, word.repeat(30), last),
                (3, Some(_)) if is_there => {
                    admin.purge(&path).await.unwrap();
                    let kept = versions.last().unwrap().text.clone();
                    versions.iter_mut().for_each(|version| {
                        version.is_purged |= version.text != kept || version.ended.is_some()
                    });
                    pages.insert(path, versions);
                    continue;
                }
                (choice, Some((last, to))) if choice == 4 || !is_there => {
                    Change::revert(&path, to, last)
                }
                _ => Change::append(&path, word),
            };
            let path = match admin.apply(change).await {
                Ok(result) if result.changed => {
                    versions
                        .last_mut()
                        .into_iter()
                        .for_each(|version| _ = version.ended.get_or_insert(round));
                    let version = text_of(&admin, &result.path).await.map(|text| Version {
                        path: result.path.clone(),
                        revision: result.revision,
                        text,
                        ended: None,
                        is_purged: false,
                    });
                    versions.extend(version);
                    result.path
                }
                Err(why) if why.reason != Reason::Erased => panic!("{why}"),
                _ => path,
            };
            pages.insert(path, versions);
        }
        // It ends with the round, so once it is gone the round has been swept.
        let marker = format!("marker of round {round}.");
        admin.create(&format!("marker/{round}"), &*marker).await.unwrap();
        admin.update(&format!("marker/{round}"), |_| String::new()).await.unwrap();
        daemon.advance(10 * DAY);
        if round > 0 {
            until_gone(&daemon, &format!("marker of round {}.", round - 1)).await;
        }
        if round % 2 == 1 {
            daemon.stop().await.unwrap();
            assert_eq!(daemon.verify().await.json()["whole"], true);
            std::fs::remove_file(daemon.data().join("state.redb")).unwrap();
            daemon.start_again().await;
        }
        for versions in pages.values() {
            for (at, version) in versions.iter().enumerate() {
                let read =
                    admin.get_at(&version.path, version.revision).await.map(|page| page.content);
                // A move's two versions are one text, which lasts as long as the later needs it.
                let is_moved = versions.get(at + 1).is_some_and(|next| next.path != version.path);
                let is_old = version.is_purged || version.ended.is_some_and(|ended| ended < round);
                match read {
                    Ok(text) => assert!(
                        text == version.text && (!is_old || is_moved),
                        "{}",
                        version.revision
                    ),
                    Err(why) => assert!(
                        why.reason == Reason::Erased && is_old,
                        "{}: {why}",
                        version.revision
                    ),
                }
            }
        }
    }
    daemon.ask("backup all.bak").await.ok();
    let restored = daemon.file("restored").display().to_string();
    assert_eq!(
        daemon.ask(&format!("restore all.bak --data {restored}")).await.json()["whole"],
        true
    );
}

#[tokio::test]
async fn a_damaged_page_does_not_keep_the_others_old_text() {
    let mut daemon = InProcess::on_files().await;
    let admin = daemon.admin();
    admin.create("hurt.md", "a line that stays\n".repeat(20)).await.unwrap();
    admin.append("hurt.md", "spliceword").await.unwrap();
    admin.create("well.md", "oldword").await.unwrap();
    admin.update("well.md", |_| "new".into()).await.unwrap();
    daemon.stop().await.unwrap();
    crate::backup::flip(&daemon.data().join("log/0000000000000000.seg"), b"spliceword");
    daemon.retention = Some(DAY);
    daemon.advance(2 * DAY);
    daemon.start_again().await;
    until_gone(&daemon, "oldword").await;
    assert!(daemon.http("/metrics").await.contains("memhold_retention_failures_total 1"));
}
