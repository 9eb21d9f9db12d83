//! `sync`: the two-way mirror.

use std::fs;

use memhold_client::{Change, Client, EventKind, LeaseOptions};
use memhold_sync::{Mirror, Outcome, Report, Reporter};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::files::outcomes;
use crate::rig::{Daemon, Home, Output, create_all, text_of, until};

pub async fn once(daemon: &Daemon) -> Value {
    outcomes(&daemon.ask("--as ann sync m --once").await)
}

pub async fn page_becomes(client: &Client, path: &str, text: Option<&str>) {
    until(async || text_of(client, path).await.as_deref() == text).await;
}

pub async fn file_becomes(daemon: &Daemon, name: &str, text: Option<&str>) {
    until(async || daemon.read(name).as_deref() == text).await;
}

#[tokio::test]
async fn edits_flow_both_ways_through_renames_restarts_and_an_emptied_folder() {
    let mut daemon = Daemon::start().await;
    let ann = daemon.writer("ann").await;
    create_all(
        &ann,
        &[("n/a.md", "one\n"), ("n/b.md", "b"), ("n/c.md", "c"), ("elsewhere.md", "")],
    )
    .await;
    let sync = daemon.command(&["--as", "ann", "sync", "m", "--folder", "n"]).spawn().unwrap();
    file_becomes(&daemon, "m/a.md", Some("one\n")).await;
    daemon.ask("sync m --once").await.error(1, "BUSY");

    // As vim saves, and as most others do.
    fs::rename(daemon.file("m/a.md"), daemon.file("m/a.md~")).unwrap();
    daemon.put("m/a.md", "two\n");
    page_becomes(&ann, "n/a.md", Some("two\n")).await;
    daemon.put("m/a.md.tmp.4711.1", "three\n");
    fs::rename(daemon.file("m/a.md.tmp.4711.1"), daemon.file("m/a.md")).unwrap();
    page_becomes(&ann, "n/a.md", Some("three\n")).await;
    daemon.put("m/deep/new.md", "new");
    page_becomes(&ann, "n/deep/new.md", Some("new")).await;
    fs::rename(daemon.file("m/deep"), daemon.file("m/moved")).unwrap();
    page_becomes(&ann, "n/moved/new.md", Some("new")).await;
    assert_eq!(
        (daemon.events(EventKind::Move).await.len(), daemon.events(EventKind::Delete).await.len()),
        (1, 0)
    );

    daemon.kill().await;
    fs::remove_file(daemon.file("m/b.md")).unwrap();
    daemon.start_again().await;
    page_becomes(&ann, "n/b.md", None).await;
    ann.apply(Change::delete("n/c.md", ann.get("n/c.md").await.unwrap().revision)).await.unwrap();
    file_becomes(&daemon, "m/c.md", None).await;

    until(async || fs::remove_dir_all(daemon.file("m")).is_ok()).await;
    file_becomes(&daemon, "m/a.md", Some("three\n")).await;
    file_becomes(&daemon, "m/moved/new.md", Some("new")).await;
    Home::signal(&sync, Signal::TERM);
    Output::wait(sync).await.ok();
    assert_eq!(ann.list("n").await.unwrap().collect().await.unwrap().len(), 2);
}

#[tokio::test]
async fn what_changed_on_both_sides_is_merged_or_kept_and_never_dropped() {
    let daemon = Daemon::start().await;
    let ann = daemon.writer("ann").await;
    let names = ["merges", "clashes", "leased", "deleted", "revived", "secret"];
    create_all(&ann, &names.map(|name| (name, "one\ntwo"))).await;
    daemon.writer("bob").await.create("bobs.md", "bob's").await.unwrap();
    once(&daemon).await;
    let is_read_only = |name| fs::metadata(daemon.file(name)).unwrap().permissions().readonly();
    assert!(is_read_only("m/bobs.md") && !is_read_only("m/merges"));

    fs::remove_file(daemon.file("m/bobs.md")).unwrap();
    fs::remove_file(daemon.file("m/revived")).unwrap();
    let key = format!("ghp_{}", "A7B3".repeat(9));
    let edits = [
        ("merges", "ONE\ntwo\nhere"),
        ("clashes", "one\nmine"),
        ("leased", "waits"),
        ("deleted", "still wanted"),
        ("secret", &key),
        ("bobs.md", "ann's view"),
    ];
    edits.iter().for_each(|(name, text)| daemon.put(&format!("m/{name}"), text));
    ann.append("merges", "there").await.unwrap();
    ann.append("revived", "there").await.unwrap();
    ann.apply(Change::edit("clashes", "two", "theirs")).await.unwrap();
    ann.apply(Change::delete("deleted", ann.get("deleted").await.unwrap().revision)).await.unwrap();
    let lease = ann.lease("leased", LeaseOptions::default()).await.unwrap();

    let expected = json!({
        "merges": "merged", "clashes": "conflict", "leased": "waiting", "deleted": "conflict",
        "revived": "restored", "secret": "failed", "bobs.md": "failed",
    });
    assert_eq!(once(&daemon).await, expected);
    for path in ["merges", "clashes", "deleted", "revived", "secret", "bobs.md"] {
        assert_eq!(daemon.read(&format!("m/{path}")), text_of(&ann, path).await, "{path}");
    }
    assert_eq!(daemon.read("m/merges").unwrap(), "ONE\ntwo\nthere\nhere");
    for (_, edit) in &edits[1..] {
        let mut holding = daemon.holding("m", edit);
        // The journal has a proposed edit too, for as long as the proposal is open.
        holding.retain(|file| (file.as_str(), *edit) != (".memhold-journal", "ann's view"));
        assert_eq!(holding.len(), 1, "{edit}");
    }
    let proposal = daemon.ask("--as bob proposal ls").await.json();
    daemon.ask(&format!("--as bob proposal accept {}", proposal["id"])).await.ok();
    lease.release().await.unwrap();
    daemon.ask("folder set / --require-leases").await.ok();
    assert_eq!(once(&daemon).await, json!({"leased": "replaced", "bobs.md": "written"}));
    assert_eq!(once(&daemon).await, json!({}));
    assert_eq!(daemon.read("m/.memhold-journal"), None);
}

#[tokio::test]
async fn a_mass_delete_needs_its_flag_and_another_store_empties_nothing() {
    let daemon = Daemon::start().await;
    let ann = daemon.writer("ann").await;
    (0..12).for_each(|at| daemon.put(&format!("m/d/{at}"), at.to_string()));
    daemon.put("m/stays", "");
    once(&daemon).await;
    let count =
        async |client: &Client| client.list("/").await.unwrap().collect().await.unwrap().len();

    fs::remove_dir_all(daemon.file("m/d")).unwrap();
    assert_eq!(
        (once(&daemon).await["d/0"].clone(), count(&ann).await, daemon.tree("m/d").len()),
        (json!("restored"), 13, 12)
    );
    fs::remove_dir_all(daemon.file("m/d")).unwrap();
    daemon.ask("--as ann sync m --once --allow-mass-delete").await.ok();
    assert_eq!(count(&ann).await, 1);

    let other = Daemon::start().await;
    other.ask(&format!("sync {} --once", daemon.file("m").display())).await.ok();
    assert_eq!((count(&other.admin()).await, daemon.read("m/stays")), (1, Some(String::new())));
}

#[tokio::test]
async fn files_that_go_in_the_middle_of_a_round_count_as_a_mass_delete() {
    /// A move is reported after the round has looked for what is missing.
    struct RemovesOnMove(std::path::PathBuf);
    impl Reporter for RemovesOnMove {
        fn report(&mut self, report: Report) {
            if report.outcome == Outcome::Moved {
                fs::remove_dir_all(&self.0).unwrap();
            }
        }
    }

    let daemon = Daemon::start().await;
    let ann = daemon.writer("ann").await;
    (0..12).for_each(|at| daemon.put(&format!("m/d/{at}"), at.to_string()));
    daemon.put("m/old", "moves");
    once(&daemon).await;
    (0..12).for_each(|at| daemon.put(&format!("m/d/{at}"), "edited"));
    fs::rename(daemon.file("m/old"), daemon.file("m/new")).unwrap();

    let mut mirror = Mirror::open(ann, daemon.file("m"), None, false).await.unwrap();
    mirror.once(&mut RemovesOnMove(daemon.file("m/d"))).await.unwrap();
    assert_eq!(daemon.events(EventKind::Delete).await.len(), 0);
    assert_eq!(daemon.read("m/d/11").as_deref(), Some("11"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn no_watch_follows_a_link_out_of_the_folder() {
    let daemon = Daemon::start().await;
    daemon.writer("ann").await.create("a.md", "one").await.unwrap();
    daemon.put("outside/deep/file", "");
    fs::create_dir(daemon.file("m")).unwrap();
    std::os::unix::fs::symlink(daemon.file("outside"), daemon.file("m/link")).unwrap();
    let sync = daemon.command(&["--as", "ann", "sync", "m"]).spawn().unwrap();
    file_becomes(&daemon, "m/a.md", Some("one")).await;

    let open = fs::read_dir(format!("/proc/{}/fdinfo", sync.id().unwrap())).unwrap();
    let open: String = open.filter_map(|it| fs::read_to_string(it.unwrap().path()).ok()).collect();
    assert_eq!(open.matches("inotify wd:").count(), 1);
    Home::signal(&sync, Signal::TERM);
    Output::wait(sync).await.ok();
}
