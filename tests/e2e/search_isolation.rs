//! A search waits only for the places that it can hit, and misses nothing there.
//!
//! A backlog here is an index that must be made again, so all of it is there when the daemon
//! starts. Indexing it is thousands of times the work of the calls that must end before it does.

use std::time::Duration;

use memhold_client::{Change, Client, Commit, Level, SearchOptions};
use memhold_proto::v1::search_service_client::SearchServiceClient;
use memhold_proto::v1::{SearchRequest, SearchResponse};

use crate::rig::{Daemon, create_all, until};

const LARGE_PAGES: usize = 40;

async fn found(client: &Client, query: &str, folder: &str) -> Vec<String> {
    let options = SearchOptions::default().folder(folder).limit(1000);
    let hits = client.search(query, options).await.unwrap();
    let mut paths: Vec<_> = hits.into_iter().map(|hit| hit.page.path).collect();
    paths.sort();
    paths
}

async fn within(daemon: &Daemon, query: &str, span: Duration) -> SearchResponse {
    let within = Some(span.try_into().unwrap());
    let request = SearchRequest { query: query.into(), limit: 1000, within, ..Default::default() };
    let mut service = SearchServiceClient::new(daemon.raw(&daemon.admin_token()).await);
    service.search(request).await.unwrap().into_inner()
}

/// Says whether the index still lacks something.
async fn is_behind(daemon: &Daemon) -> bool {
    !daemon.http("/metrics").await.contains("\nmemhold_search_lag_revisions 0\n")
}

async fn lose_the_index(daemon: &mut Daemon) {
    daemon.stop().await;
    std::fs::remove_dir_all(daemon.file("data/search")).unwrap();
    daemon.start_again().await;
}

/// Writes pages of nearly 1 MB in `noisy/`, each with the word `otter`.
async fn write_large_pages(daemon: &Daemon) {
    let noisy = daemon.writer("noisy").await;
    let text = "otter\n".to_owned() + &"running stations quickly\n".repeat(39_000);
    for at in 0..LARGE_PAGES {
        noisy.create(&format!("noisy/{at:02}.md"), &*text).await.unwrap();
    }
}

#[tokio::test]
async fn a_search_sees_each_change_in_its_places_before_a_backlog_elsewhere_is_done() {
    let mut daemon = Daemon::start().await;
    write_large_pages(&daemon).await;
    let quiet = daemon.writer("quiet").await;
    let narrow = daemon.agent("narrow", &[("/", Level::None), ("quiet/", Level::Read)]).await;
    let most = daemon.agent("most", &[("noisy/", Level::None)]).await;
    let old = quiet.create("quiet/old.md", "otter").await.unwrap();
    lose_the_index(&mut daemon).await;

    let new = quiet.create("quiet/new.md", "otter [[gone]]").await.unwrap();
    assert_eq!(found(&quiet, "otter", "quiet").await, ["quiet/new.md", "quiet/old.md"]);
    quiet.apply(Change::move_to("quiet/new.md", "quiet/moved.md", new.revision)).await.unwrap();
    assert_eq!(found(&narrow, "otter", "/").await, ["quiet/moved.md", "quiet/old.md"]);
    quiet.apply(Change::delete("quiet/old.md", old.revision)).await.unwrap();
    assert_eq!(found(&most, "otter", "/").await, ["quiet/moved.md"]);
    quiet.create("quiet/index.md", "[[moved]]").await.unwrap();
    let orphans = most.orphans("quiet").await.unwrap().collect().await.unwrap();
    assert_eq!(Vec::from_iter(orphans.iter().map(|page| &page.path)), ["quiet/index.md"]);
    assert!(is_behind(&daemon).await);

    // The index has stored later changes than some that it lacks, and must not take those for done.
    daemon.crash_and_restart().await;
    assert_eq!(found(&quiet, "otter", "/").await.len(), LARGE_PAGES + 1);
}

#[tokio::test]
async fn a_search_of_the_backlog_holds_up_no_other_and_a_timed_one_says_what_it_lacks() {
    let mut daemon = Daemon::start().await;
    write_large_pages(&daemon).await;
    let (admin, quiet) = (daemon.admin(), daemon.writer("quiet").await);
    lose_the_index(&mut daemon).await;

    let whole = tokio::spawn(async move { found(&admin, "otter", "/").await });
    let early = within(&daemon, "otter", Duration::ZERO).await;
    assert!(early.incomplete && early.hits.len() < LARGE_PAGES);
    until(async || !within(&daemon, "otter", Duration::from_millis(1)).await.hits.is_empty()).await;
    // This is too large for a quick turn.
    quiet.create("quiet/a.md", "seal ".repeat(40_000)).await.unwrap();
    assert_eq!(found(&quiet, "seal", "quiet").await, ["quiet/a.md"]);
    assert!(!whole.is_finished() && is_behind(&daemon).await);

    assert_eq!(whole.await.unwrap().len(), LARGE_PAGES);
    let late = within(&daemon, "otter", Duration::from_secs(100)).await;
    assert_eq!((late.incomplete, late.hits.len()), (false, LARGE_PAGES));
}

#[tokio::test]
async fn a_timed_search_gives_no_page_that_has_ceased_to_match() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    for round in 0..10 {
        let path = format!("{round}.md");
        let first = admin.create(&path, "cold start").await.unwrap();
        assert_eq!(found(&admin, "\"cold start\"", "/").await, [&*path]);
        // The large page keeps the new version out of the index for a while.
        let text = "start and cold again\n".repeat(20_000);
        admin.apply(Change::replace(&path, text, first.revision)).await.unwrap();
        assert_eq!(within(&daemon, "\"cold start\"", Duration::ZERO).await.hits, []);
    }
}

#[tokio::test]
async fn a_backlog_of_more_pages_than_are_listed_one_by_one_is_indexed_whole() {
    let mut daemon = Daemon::start().await;
    let (admin, quiet) = (daemon.admin(), daemon.writer("quiet").await);
    for part in 0..40 {
        let create = |at| Change::create(format!("a/{:02}/{part}.md", at), format!("part{part}"));
        admin.commit(Commit::new((0..1000).map(create))).await.unwrap();
    }
    create_all(&admin, &[("a/500/mine/old.md", "otter")]).await;
    let gone = admin.get("a/77/7.md").await.unwrap();
    lose_the_index(&mut daemon).await;

    quiet.create("a/500/mine/new.md", "otter").await.unwrap();
    assert_eq!(found(&quiet, "otter", "a/500/mine").await.len(), 2);
    assert_eq!(found(&quiet, "part7", "a/77").await, ["a/77/7.md"]);
    assert!(is_behind(&daemon).await);
    admin.apply(Change::delete("a/77/7.md", gone.revision)).await.unwrap();
    for part in 0..40 {
        let expected = if part == 7 { 999 } else { 1000 };
        assert_eq!(found(&quiet, &format!("part{part}"), "/").await.len(), expected);
    }
}

#[tokio::test]
async fn a_page_that_is_owned_in_a_hidden_folder_is_waited_for() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let ann = daemon.agent("ann", &[("hidden/", Level::None), ("hidden/open/", Level::Read)]).await;
    create_all(&admin, &[("hidden/a.md", "otter"), ("hidden/open/b.md", "otter")]).await;
    create_all(&admin, &[("hidden/hers.md", "otter")]).await;
    daemon.ask("assign hidden/hers.md ann").await.ok();
    assert_eq!(found(&ann, "otter", "/").await, ["hidden/hers.md", "hidden/open/b.md"]);
}
