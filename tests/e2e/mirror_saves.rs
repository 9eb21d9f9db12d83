//! `sync` stores each saved line once, however saves, commits and kills interleave.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::time::Duration;

use futures_util::FutureExt;
use memhold_client::{AcceptOptions, Change, Client, Level, NewAgent, Token};
use memhold_sync::{Mirror, Report, Reporter};
use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Child;
use tokio::sync::oneshot;

use crate::files::outcomes;
use crate::mirror::{file_becomes, once};
use crate::rig::{Daemon, Home, Output, in_time, text_of, until};

const JOURNAL: &str = "m/.memhold-journal";

fn open_to_append(daemon: &Daemon, name: &str) -> File {
    File::options().append(true).open(daemon.file(name)).unwrap()
}

/// Appends, as an editor does that is told to write a read-only file anyway.
fn save(daemon: &Daemon, name: &str, line: &str) {
    let writable = std::os::unix::fs::PermissionsExt::from_mode(0o644);
    fs::set_permissions(daemon.file(name), writable).unwrap();
    open_to_append(daemon, name).write_all(line.as_bytes()).unwrap();
}

fn save_by_renaming(daemon: &Daemon, name: &str, text: &str) {
    let staged = format!("{name}.tmp");
    daemon.put(&staged, text);
    fs::rename(daemon.file(&staged), daemon.file(name)).unwrap();
}

/// Ann mirrors the page `p.md` in `m`. It holds one line, and is hers or Bob's.
struct Scene {
    daemon: Daemon,
    token: Token,
    owner: Client,
}

/// A `sync --once` whose commit is stuck on its way to the daemon.
struct Stuck {
    sync: Child,
    /// Lets it go on, and says whether the answer is to come back. Dropping this loses the commit.
    pass: oneshot::Sender<bool>,
}

impl Scene {
    async fn new(is_anns: bool) -> Self {
        let daemon = Daemon::start().await;
        let ann = NewAgent::new("ann").grant("/", Level::Write);
        let token = daemon.admin().add_agent(ann).await.unwrap();
        let owner = if is_anns { daemon.client(&token) } else { daemon.writer("bob").await };
        owner.create("p.md", "top\n").await.unwrap();
        once(&daemon).await;
        Self { daemon, token, owner }
    }

    fn save(&self, line: &str) {
        save(&self.daemon, "m/p.md", line);
    }

    async fn append(&self, line: &str) {
        self.owner.append("p.md", line).await.unwrap();
    }

    /// Syncs, and checks that both sides then hold `text`, and that nothing hidden is left.
    async fn ends_as(&self, text: &str) {
        once(&self.daemon).await;
        assert_eq!(text_of(&self.owner, "p.md").await.as_deref(), Some(text));
        assert_eq!(self.daemon.read("m/p.md").as_deref(), Some(text));
        let hidden = self.daemon.tree("m").into_keys().filter(|name| name.starts_with('.'));
        assert_eq!(hidden.collect::<Vec<_>>(), [".memhold-manifest.json"]);
    }

    async fn open_proposals(&self) -> Vec<u64> {
        let open = self.daemon.admin().proposals("/").await.unwrap().collect().await.unwrap();
        open.into_iter().map(|proposal| proposal.id).collect()
    }

    async fn accept(&self, id: u64) {
        self.owner.accept(id, AcceptOptions::default()).await.unwrap();
    }

    /// Returns once sync has sent a commit.
    async fn stuck(&self) -> Stuck {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let mut command =
            self.daemon.command(&["--json", "--addr", &address, "sync", "m", "--once"]);
        let sync = command.env("MEMHOLD_TOKEN", self.token.expose()).spawn().unwrap();
        let (mut from_sync, mut to_sync) = in_time(listener.accept()).await.unwrap().0.into_split();
        let upstream = TcpStream::connect(self.daemon.url().replace("http://", "")).await.unwrap();
        let (mut from_daemon, mut to_daemon) = upstream.into_split();
        let (mut sent, (pass, passed)) = (vec![0; 1 << 16], oneshot::channel());
        let mut answer = sent.clone();
        let count = loop {
            tokio::select! {
                count = from_sync.read(&mut sent) => {
                    let count = count.unwrap();
                    assert_ne!(count, 0, "sync sent no commit");
                    if String::from_utf8_lossy(&sent[..count]).contains("saved in synced directory") {
                        break count;
                    }
                    to_daemon.write_all(&sent[..count]).await.unwrap();
                }
                count = from_daemon.read(&mut answer) => {
                    to_sync.write_all(&answer[..count.unwrap()]).await.unwrap();
                }
            }
        };
        tokio::spawn(async move {
            let Ok(answers) = passed.await else { return };
            to_daemon.write_all(&sent[..count]).await.unwrap();
            if answers {
                let requests = tokio::io::copy(&mut from_sync, &mut to_daemon);
                let _ = tokio::join!(requests, tokio::io::copy(&mut from_daemon, &mut to_sync));
            } else {
                let _ = tokio::io::copy(&mut from_daemon, &mut tokio::io::sink()).await;
            }
        });
        Stuck { sync, pass }
    }

    /// Kills sync after it has sent a commit, and before it has the answer.
    async fn kill_in_commit(&self, fate: Fate) {
        let Stuck { mut sync, pass } = self.stuck().await;
        sync.kill().await.unwrap();
        if fate != Fate::Lost {
            let revision = async || self.owner.status().await.unwrap().revision;
            let before = revision().await;
            pass.send(false).unwrap();
            until(async || revision().await > before).await;
        }
        if fate == Fate::ArrivedLongAgo {
            let journal = self.daemon.read(JOURNAL).unwrap();
            assert!(journal.contains("\"sync-"));
            self.daemon.put(JOURNAL, journal.replace("\"sync-", "\"forgotten-"));
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Lost,
    Arrived,
    /// The daemon no longer knows its request id.
    ArrivedLongAgo,
}

const FATES: [Fate; 3] = [Fate::Lost, Fate::Arrived, Fate::ArrivedLongAgo];

#[tokio::test]
async fn a_file_that_is_saved_again_while_its_merge_is_stored_has_each_line_once() {
    let scene = Scene::new(true).await;
    scene.append("theirs\n").await;
    scene.save("first\n");
    let Stuck { sync, pass } = scene.stuck().await;
    scene.save("second\n");
    pass.send(true).unwrap();
    Output::wait(sync).await.ok();
    scene.ends_as("top\ntheirs\nfirst\nsecond\n").await;
}

#[tokio::test]
async fn a_commit_that_is_overtaken_is_merged_again() {
    let scene = Scene::new(true).await;
    scene.save("first\n");
    let Stuck { sync, pass } = scene.stuck().await;
    scene.append("theirs\n").await;
    scene.save("second\n");
    pass.send(true).unwrap();
    Output::wait(sync).await.ok();
    scene.ends_as("top\ntheirs\nfirst\nsecond\n").await;
}

#[tokio::test]
async fn a_commit_without_an_answer_counts_once_whatever_became_of_it() {
    for fate in FATES {
        let scene = Scene::new(true).await;
        scene.append("before\n").await;
        scene.save("first\n");
        scene.kill_in_commit(fate).await;
        scene.append("after\n").await;
        scene.save("second\n");
        let middle = if fate == Fate::Lost { "after\nfirst" } else { "first\nafter" };
        scene.ends_as(&format!("top\nbefore\n{middle}\nsecond\n")).await;
    }
}

#[tokio::test]
async fn a_lost_commit_is_not_mistaken_for_another_mirrors() {
    let scene = Scene::new(true).await;
    scene.daemon.ask("--as ann sync other --once").await.ok();
    scene.save("done\n");
    scene.kill_in_commit(Fate::Lost).await;
    save(&scene.daemon, "other/p.md", "other\n");
    scene.daemon.ask("--as ann sync other --once").await.ok();
    scene.ends_as("top\nother\ndone\n").await;
}

#[tokio::test]
async fn a_new_or_moved_file_whose_commit_got_no_answer_goes_on_being_edited() {
    for fate in FATES {
        let scene = Scene::new(true).await;
        scene.daemon.put("m/new.md", "first\n");
        scene.kill_in_commit(fate).await;
        save(&scene.daemon, "m/new.md", "second\n");
        once(&scene.daemon).await;
        fs::rename(scene.daemon.file("m/new.md"), scene.daemon.file("m/moved.md")).unwrap();
        scene.kill_in_commit(fate).await;
        save(&scene.daemon, "m/moved.md", "third\n");
        scene.ends_as("top\n").await;
        assert_eq!(text_of(&scene.owner, "moved.md").await.unwrap(), "first\nsecond\nthird\n");
        assert_eq!(text_of(&scene.owner, "new.md").await, None);
    }
}

#[tokio::test]
async fn a_file_that_comes_back_while_its_deletion_has_no_answer_keeps_its_page() {
    for fate in FATES {
        let scene = Scene::new(true).await;
        scene.owner.create("stays.md", "").await.unwrap();
        once(&scene.daemon).await;
        let id = scene.owner.get("p.md").await.unwrap().info.id;
        fs::remove_file(scene.daemon.file("m/p.md")).unwrap();
        scene.kill_in_commit(fate).await;
        scene.daemon.put("m/p.md", "top\n");
        scene.ends_as("top\n").await;
        assert_eq!(scene.owner.get("p.md").await.unwrap().id, id);
    }
}

#[tokio::test]
async fn a_stop_between_the_files_write_and_the_manifests_doubles_nothing() {
    /// Reports come after a round's files are written, and before its manifest is.
    struct Dies;
    impl Reporter for Dies {
        fn report(&mut self, _: Report) {
            resume_unwind(Box::new(()));
        }
    }

    for is_last_line_cut in [false, true] {
        let scene = Scene::new(true).await;
        let manifest = scene.daemon.read("m/.memhold-manifest.json");
        scene.append("before\n").await;
        scene.save("first\n");
        let mut mirror =
            Mirror::open(scene.owner.clone(), scene.daemon.file("m"), None, false).await.unwrap();
        assert!(AssertUnwindSafe(mirror.once(&mut Dies)).catch_unwind().await.is_err());
        drop(mirror);
        assert_eq!(scene.daemon.read("m/p.md").unwrap(), "top\nbefore\nfirst\n");
        assert_eq!(scene.daemon.read("m/.memhold-manifest.json"), manifest);
        if is_last_line_cut {
            let journal = scene.daemon.read(JOURNAL).unwrap();
            scene.daemon.put(JOURNAL, &journal[..journal.len() - 10]);
            scene.daemon.put("m/.memhold-held-0123456789abcdef", "staged, and never put in place");
        }
        scene.append("after\n").await;
        scene.save("second\n");
        // Another test's child may have inherited the lock for a moment.
        until(async || scene.daemon.ask("--as ann sync m --once").await.code == 0).await;
        scene.ends_as("top\nbefore\nfirst\nafter\nsecond\n").await;
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_writer_that_opened_the_file_before_it_was_replaced_or_removed_loses_nothing() {
    let scene = Scene::new(true).await;
    let mut writer = open_to_append(&scene.daemon, "m/p.md");
    scene.append("theirs\n").await;
    assert_eq!(once(&scene.daemon).await, json!({"p.md": "written"}));
    for line in ["late\n", "later\n"] {
        writer.write_all(line.as_bytes()).unwrap();
        assert_eq!(once(&scene.daemon).await, json!({"p.md": "merged"}));
    }
    drop(writer);
    scene.ends_as("top\ntheirs\nlate\nlater\n").await;

    let mut writer = open_to_append(&scene.daemon, "m/p.md");
    let revision = scene.owner.get("p.md").await.unwrap().revision;
    scene.owner.apply(Change::delete("p.md", revision)).await.unwrap();
    assert_eq!(once(&scene.daemon).await, json!({"p.md": "removed"}));
    writer.write_all(b"too late\n").unwrap();
    drop(writer);
    assert_eq!(once(&scene.daemon).await, json!({"p.md": "conflict"}));
    let holding = scene.daemon.holding("m", "too late");
    assert!(holding.iter().any(|name| name.starts_with("p.memhold-conflict-")), "{holding:?}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_that_is_half_written_is_not_stored() {
    let scene = Scene::new(true).await;
    scene.append("theirs\n").await;
    let mut writer = File::create(scene.daemon.file("m/p.md")).unwrap();
    assert_eq!(once(&scene.daemon).await, json!({"p.md": "waiting"}));
    writer.write_all(b"top\nmine\n").unwrap();
    drop(writer);
    scene.ends_as("top\ntheirs\nmine\n").await;
}

#[tokio::test]
async fn a_save_that_read_the_file_just_before_it_was_replaced_removes_nothing() {
    /// The first report comes straight after the file is replaced.
    struct Saves<'a>(Option<&'a Daemon>, &'a str);
    impl Reporter for Saves<'_> {
        fn report(&mut self, _: Report) {
            if let Some(daemon) = self.0.take() {
                save_by_renaming(daemon, "m/p.md", self.1);
            }
        }
    }

    for (saved, expected) in [
        ("top\nmine\n", "top\none\ntwo\nmine\n"),
        ("top\none\nmine\n", "top\none\nmine\n"),
        ("top\n", "top\n"),
    ] {
        let scene = Scene::new(true).await;
        scene.append("one\ntwo\n").await;
        let mut mirror =
            Mirror::open(scene.owner.clone(), scene.daemon.file("m"), None, false).await.unwrap();
        mirror.once(&mut Saves(Some(&scene.daemon), saved)).await.unwrap();
        assert_eq!(text_of(&scene.owner, "p.md").await.unwrap(), expected);
        assert_eq!(scene.daemon.read("m/p.md").unwrap(), expected);
    }
}

#[tokio::test]
async fn a_change_that_reaches_both_the_file_and_the_page_is_kept_once() {
    let scene = Scene::new(true).await;
    let mut text = "top\n".to_owned();
    for (theirs, mine, added) in [
        ("one\n", "one\n", "one\n"),
        ("a\ntwo\n", "two\n", "a\ntwo\n"),
        ("three\n", "three\nb\n", "three\nb\n"),
        ("\n## Later\nfive\n", "five\n", "five\n\n## Later\nfive\n"),
        ("pulled\nby git\n", "pulled\nby git\nc\n", "pulled\nby git\nc\n"),
    ] {
        scene.append(theirs).await;
        scene.save(mine);
        text += added;
        scene.ends_as(&text).await;
    }

    scene.save("put by hand\n");
    text += "put by hand\n";
    scene.owner.update("p.md", |_| text.clone()).await.unwrap();
    scene.ends_as(&text).await;

    let manifest = scene.daemon.read("m/.memhold-manifest.json").unwrap();
    scene.save("once\n");
    text += "once\n";
    scene.ends_as(&text).await;
    scene.daemon.put("m/.memhold-manifest.json", manifest);
    scene.ends_as(&text).await;
}

#[tokio::test]
async fn a_save_during_a_refusal_is_stored_without_what_was_refused() {
    let scene = Scene::new(true).await;
    let key = format!("ghp_{}\n", "A7B3".repeat(9));
    scene.save(&key);
    let Stuck { sync, pass } = scene.stuck().await;
    scene.save("harmless\n");
    pass.send(true).unwrap();
    assert_eq!(Output::wait(sync).await.code, 1);
    scene.ends_as("top\nharmless\n").await;
    assert_eq!(scene.daemon.holding("m", &key).len(), 1);
}

#[tokio::test]
async fn each_edit_to_anothers_page_is_one_proposal_of_its_own_lines() {
    for fate in FATES {
        let scene = Scene::new(false).await;
        scene.save("first\n");
        scene.kill_in_commit(fate).await;
        scene.append("bob's\n").await;
        scene.save("second\n");
        once(&scene.daemon).await;
        assert_eq!(once(&scene.daemon).await, json!({}));

        // An editor that has not reloaded the file saves it again, and then with one more line.
        save_by_renaming(&scene.daemon, "m/p.md", "top\nfirst\nsecond\n");
        assert_eq!(once(&scene.daemon).await, json!({"p.md": "restored"}));
        save_by_renaming(&scene.daemon, "m/p.md", "top\nfirst\nsecond\nthird\n");
        once(&scene.daemon).await;

        let open = scene.open_proposals().await;
        assert_eq!(open.len(), 3);
        for id in open {
            scene.accept(id).await;
            scene.append("-\n").await;
        }
        scene.ends_as("top\nbob's\nfirst\n-\nsecond\n-\nthird\n-\n").await;
    }
}

#[tokio::test]
async fn a_new_file_in_anothers_folder_has_one_open_proposal() {
    let scene = Scene::new(false).await;
    scene.daemon.ask("assign bobs/ bob").await.ok();
    scene.daemon.put("m/bobs/new.md", "first\n");
    once(&scene.daemon).await;
    let [rejected] = scene.open_proposals().await.try_into().unwrap();
    scene.owner.reject(rejected, "").await.unwrap();
    assert_eq!(once(&scene.daemon).await, json!({"bobs/new.md": "failed"}));
    assert_eq!(scene.open_proposals().await, [0; 0]);

    for line in ["second\n", "third\n"] {
        save(&scene.daemon, "m/bobs/new.md", line);
        once(&scene.daemon).await;
    }
    for line in ["fourth\n", ""] {
        let [id] = scene.open_proposals().await.try_into().unwrap();
        scene.accept(id).await;
        save(&scene.daemon, "m/bobs/new.md", line);
        once(&scene.daemon).await;
    }
    let text = text_of(&scene.owner, "bobs/new.md").await;
    assert_eq!(text.as_deref(), Some("first\nsecond\nthird\nfourth\n"));
    assert_eq!(scene.daemon.read("m/bobs/new.md"), text);
}

#[tokio::test]
async fn a_save_whose_answer_is_lost_in_a_folder_that_requires_leases_counts_once() {
    let scene = Scene::new(true).await;
    scene.daemon.ask("folder set / --require-leases").await.ok();
    scene.save("first\n");
    scene.kill_in_commit(Fate::Arrived).await;
    scene.save("second\n");
    scene.ends_as("top\nfirst\nsecond\n").await;
}

#[tokio::test]
async fn an_export_over_a_killed_mirror_outranks_its_journal() {
    let scene = Scene::new(true).await;
    scene.append("theirs\n").await;
    scene.save("first\n");
    scene.kill_in_commit(Fate::Arrived).await;
    assert_eq!(outcomes(&scene.daemon.ask("export m --replace").await), json!({"p.md": "written"}));
    scene.save("second\n");
    scene.ends_as("top\ntheirs\nfirst\nsecond\n").await;
}

/// `MEMHOLD_SYNC_LINES` sets how many lines are written, for a longer run.
#[tokio::test]
async fn two_busy_mirrors_and_a_third_writer_lose_no_line_and_double_none() {
    const PAGES: [&str; 3] = ["a.md", "b.md", "c.md"];
    let lines = std::env::var("MEMHOLD_SYNC_LINES").map_or(600, |lines| lines.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(lines);
    let daemon = Daemon::start().await;
    let ann = daemon.writer("ann").await;
    let mut expected = BTreeMap::new();
    for page in PAGES {
        ann.create(page, "top\n").await.unwrap();
        expected.insert(page, vec!["top".to_owned()]);
    }
    let start = |directory| {
        let mut command = daemon.command(&["--as", "ann", "sync", directory]);
        command.stdout(std::process::Stdio::null()).spawn().unwrap()
    };
    let mut mirrors = [("appended", start("appended")), ("renamed", start("renamed"))];
    for (directory, _) in &mirrors {
        for page in PAGES {
            file_becomes(&daemon, &format!("{directory}/{page}"), Some("top\n")).await;
        }
    }

    for at in 0..lines {
        let (page, writer) = (PAGES[random.usize(..PAGES.len())], random.usize(..3));
        let line = format!("line {at} of writer {writer}\n");
        expected.get_mut(page).unwrap().push(line.trim_end().to_owned());
        // The pauses leave each save open to whatever sync does meanwhile.
        let pause = tokio::time::sleep(Duration::from_millis(random.u64(..8)));
        match writer {
            0 => {
                let mut file = open_to_append(&daemon, &format!("appended/{page}"));
                pause.await;
                file.write_all(line.as_bytes()).unwrap();
            }
            1 => {
                let name = format!("renamed/{page}");
                let text = daemon.read(&name).unwrap();
                pause.await;
                save_by_renaming(&daemon, &name, &(text + &line));
            }
            _ => drop(ann.append(page, line).await.unwrap()),
        }
        // A mirror begins with a round, so restarts also make for many more rounds.
        if random.usize(..20) == 0 {
            let (directory, mirror) = &mut mirrors[random.usize(..2)];
            mirror.kill().await.unwrap();
            *mirror = start(directory);
        }
    }

    ann.create("end.md", "").await.unwrap();
    for (directory, mirror) in mirrors {
        file_becomes(&daemon, &format!("{directory}/end.md"), Some("")).await;
        Home::signal(&mirror, Signal::TERM);
        Output::wait(mirror).await.ok();
    }
    for directory in ["appended", "renamed", "appended"] {
        daemon.ask(&format!("--as ann sync {directory} --once")).await.ok();
    }
    for (page, mut expected) in expected {
        let text = text_of(&ann, page).await.unwrap();
        let mut found: Vec<_> = text.lines().collect();
        found.sort_unstable();
        expected.sort_unstable();
        assert_eq!(found, expected, "{page}");
        for directory in ["appended", "renamed"] {
            assert_eq!(daemon.read(&format!("{directory}/{page}")).as_ref(), Some(&text));
        }
    }
    assert_eq!(daemon.tree("appended").len() + daemon.tree("renamed").len(), 2 * (PAGES.len() + 2));
}
