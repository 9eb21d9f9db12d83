//! `sync` and `import` in a directory that git and other tools work in too.

use std::fs;

use memhold_client::{Change, Order};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::files::outcomes;
use crate::mirror::{file_becomes, once, page_becomes};
use crate::rig::{Daemon, Home, Output, create_all, text_of};

async fn git(daemon: &Daemon, line: &str) -> Output {
    let settings = "-C m -c user.name=t -c user.email=t@example.com";
    let arguments: Vec<_> = settings.split(' ').chain(line.split(' ')).collect();
    Output::of(daemon.program("git", &arguments), "").await
}

async fn commit(daemon: &Daemon, files: &[(&str, &str)]) {
    files.iter().for_each(|(name, text)| daemon.put(&format!("m/{name}"), text));
    git(daemon, "add --all").await.ok();
    git(daemon, "commit --message change").await.ok();
}

async fn repository(daemon: &Daemon, files: &[(&str, &str)]) {
    daemon.put("m/.gitignore", ".memhold*\n");
    git(daemon, "init --initial-branch main").await.ok();
    commit(daemon, files).await;
}

#[tokio::test]
async fn a_file_in_a_git_conflict_is_held_back_until_it_is_resolved() {
    for style in ["merge", "diff3"] {
        let daemon = Daemon::start().await;
        let ann = daemon.writer("ann").await;
        let commit_port = async |port| {
            let (plain, crlf) = (format!("port {port}\n"), format!("top\r\nport {port}\r\n"));
            let code = format!("```\nport {port}\n```\n");
            commit(&daemon, &[("plain.md", &plain), ("crlf.md", &crlf), ("code.md", &code)]).await;
        };
        repository(&daemon, &[]).await;
        commit_port(1).await;
        git(&daemon, "checkout -b side").await.ok();
        commit_port(2).await;
        git(&daemon, "checkout main").await.ok();
        commit_port(3).await;
        once(&daemon).await;

        assert_eq!(
            git(&daemon, &format!("-c merge.conflictStyle={style} merge side")).await.code,
            1
        );
        let conflicted = daemon.read("m/plain.md");
        ann.append("plain.md", "theirs\n").await.unwrap();
        for (line, outcome) in [("sync m --once", "waiting"), ("import m --replace", "failed")] {
            let output = daemon.ask(&format!("--as ann {line}")).await;
            assert_eq!((output.code, output.stdout.matches("conflict markers").count()), (1, 3));
            for name in ["plain.md", "crlf.md", "code.md"] {
                assert_eq!(outcomes(&output)[name], outcome);
                assert!(!text_of(&ann, name).await.unwrap().contains("<<<"));
            }
        }
        assert_eq!(daemon.read("m/plain.md"), conflicted);
        let conflicted = conflicted.unwrap();
        for unresolved in [conflicted.replace("<<<<<<< HEAD\n", ""), conflicted.replace("<< ", " ")]
        {
            daemon.put("m/plain.md", unresolved);
            assert_eq!(once(&daemon).await["plain.md"], "waiting");
        }

        commit_port(4).await;
        let expected = json!({"plain.md": "merged", "crlf.md": "replaced", "code.md": "replaced"});
        assert_eq!(once(&daemon).await, expected);
        assert_eq!(text_of(&ann, "plain.md").await.unwrap(), "port 4\ntheirs\n");
    }
}

#[tokio::test]
async fn only_a_new_conflict_holds_a_file_back() {
    let daemon = Daemon::start().await;
    let conflict = "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> side\n";
    daemon.writer("ann").await.create("stored.md", conflict).await.unwrap();
    once(&daemon).await;
    let files = [
        ("stored.md", format!("{conflict}more\n"), "replaced"),
        ("fenced.md", format!("It looks so:\n\n```\n{conflict}```\n"), "created"),
        ("tildes.md", format!("~~~text\r\n{}~~~\r\n", conflict.replace('\n', "\r\n")), "created"),
        ("setext.md", "Heading\n=======\n\n>>>>>>> a deep quote\n".into(), "created"),
        ("marked.md", format!("\u{feff}{conflict}"), "waiting"),
        ("after-code.md", format!("```\ncode\n```\n{conflict}"), "waiting"),
        ("opens-code.md", conflict.replace("a\n", "```\n"), "waiting"),
        ("long.md", conflict.replace("< ", "<<< ").replace("> ", ">>> "), "waiting"),
    ];
    files.iter().for_each(|(name, text, _)| daemon.put(&format!("m/{name}"), text));
    let expected: Value = files.iter().map(|(name, _, outcome)| (*name, *outcome)).collect();
    assert_eq!(once(&daemon).await, expected);
}

#[tokio::test]
async fn other_tools_copies_are_left_out_and_reported() {
    let copies = [
        "a.md~",
        "a.md.orig",
        "a.md.rej",
        "a.BAK",
        "a.md.swo",
        "a.md.save",
        "a.md~HEAD",
        "a_conflict-20260102-120000.md",
        "a (Case Conflict).md",
        "a_BACKUP_4711.md",
        "a_BASE_4711.md",
        "a_LOCAL_4711.md",
        "README_REMOTE_4711",
        "a.sync-conflict-20260818-173636-D4LGQYW.md",
        "a (Ann's conflicted copy 2026-10-19).md",
        "a (conflicted copy 2018-04-10 093612).md",
        "a (Conflicted copy laptop 202411281430).md",
        "a (SFConflict ann 2026-11-13-10-00-00).md",
        "old (conflicted copy 2026-10-05 093612)/inside.md",
        "~$plan.txt",
    ];
    let pages = ["a.md", "orig", "a.bak.md", "DATA_BASE_NOTES.md", "what is a conflicted copy.md"];
    let skipped = copies.iter().map(|name| (*name, "skipped"));
    let expected: Value = skipped.chain(pages.iter().map(|name| (*name, "created"))).collect();
    let daemon = Daemon::start().await;
    for (directory, line) in [("i", "import i --into i"), ("s", "sync s --folder s --once")] {
        copies
            .iter()
            .chain(&pages)
            .for_each(|name| daemon.put(&format!("{directory}/{name}"), "x"));
        let output = daemon.ask(line).await;
        assert_eq!((output.code, outcomes(&output)), (0, expected.clone()), "{line}");
        assert_eq!(daemon.ask(&format!("ls {directory}")).await.lines().len(), pages.len());
    }
}

#[tokio::test]
async fn a_page_with_the_name_of_a_copy_is_mirrored_like_any_other() {
    let daemon = Daemon::start().await;
    let ann = daemon.writer("ann").await;
    create_all(&ann, &[("old.bak", "one\n"), ("a.md", "a\n")]).await;
    assert_eq!(once(&daemon).await, json!({"old.bak": "written", "a.md": "written"}));
    daemon.put("m/old.bak", "two\n");
    assert_eq!(once(&daemon).await, json!({"old.bak": "replaced"}));
    daemon.put("m/old.bak", "three\n");
    assert_eq!(outcomes(&daemon.ask("--as ann import m").await)["old.bak"], "replaced");

    // No page follows its file to a backup's name.
    fs::rename(daemon.file("m/a.md"), daemon.file("m/a.md.orig")).unwrap();
    assert_eq!(once(&daemon).await, json!({"a.md": "deleted", "a.md.orig": "skipped"}));
    assert_eq!(text_of(&ann, "old.bak").await.unwrap(), "three\n");
}

#[tokio::test]
async fn a_checkout_away_and_back_keeps_a_pages_history() {
    let daemon = Daemon::start().await;
    let ann = daemon.writer("ann").await;
    repository(&daemon, &[("stays.md", "stays\n")]).await;
    git(&daemon, "checkout -b side").await.ok();
    commit(&daemon, &[("d/a.md", "one\n")]).await;
    once(&daemon).await;
    let id = ann.get("d/a.md").await.unwrap().info.id;

    git(&daemon, "checkout main").await.ok();
    assert_eq!(once(&daemon).await, json!({"d/a.md": "deleted"}));
    git(&daemon, "checkout side").await.ok();
    assert_eq!(once(&daemon).await, json!({"d/a.md": "created"}));

    // Git brings back the text that it knows, which need not be the page's last.
    let sync = daemon.command(&["--as", "ann", "sync", "m"]).spawn().unwrap();
    ann.append("d/a.md", "two\n").await.unwrap();
    file_becomes(&daemon, "m/d/a.md", Some("one\ntwo\n")).await;
    git(&daemon, "checkout --force main").await.ok();
    page_becomes(&ann, "d/a.md", None).await;
    git(&daemon, "checkout side").await.ok();
    page_becomes(&ann, "d/a.md", Some("one\n")).await;
    Home::signal(&sync, Signal::TERM);
    Output::wait(sync).await.ok();

    let history = ann.history("d/a.md", Order::OldestFirst, None).await.unwrap();
    let kinds: Vec<_> = history.collect().await.unwrap().iter().map(|event| event.kind).collect();
    assert_eq!(json!(kinds), json!(["create", "delete", "revert", "append", "delete", "revert"]));
    assert_eq!(ann.get("d/a.md").await.unwrap().id, id);

    // Another text is another page.
    once(&daemon).await;
    ann.apply(Change::delete("d/a.md", ann.get("d/a.md").await.unwrap().revision)).await.unwrap();
    once(&daemon).await;
    daemon.put("m/d/a.md", "unrelated\n");
    once(&daemon).await;
    assert_ne!(ann.get("d/a.md").await.unwrap().id, id);
}
