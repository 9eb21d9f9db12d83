//! The command line, as scripts and people use it.

use memhold_client::{Change, Commit, EventKind, LeaseEnd};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::rig::{Daemon, Home, Output, in_time, until};

/// The named fields of each line.
pub fn pick(lines: &[Value], names: &str) -> Value {
    lines
        .iter()
        .map(|line| {
            names
                .split(' ')
                .map(|name| line.get(name).cloned().unwrap_or(json!("absent")))
                .collect::<Value>()
        })
        .collect()
}

#[tokio::test]
async fn a_page_goes_through_every_change() {
    let daemon = Daemon::start().await;
    let bytes = "\u{feff}# Plan\r\n\x1b[31mone\r\n";
    let created = daemon.feed("put plan.md -m first", bytes).await.json();
    assert_eq!(pick(std::slice::from_ref(&created), "path revision"), json!([["plan.md", 2]]));
    assert_eq!(daemon.run(&["get", "plan.md"]).await.ok(), bytes);
    let page = daemon.ask("get plan.md").await.lines();
    assert_eq!(
        pick(&page, "path content revision sha256 owner"),
        json!([["plan.md", bytes, 2, created["sha256"], "admin"]])
    );

    std::fs::write(daemon.file("next.md"), "one\n").unwrap();
    daemon
        .ask(&format!("put plan.md next.md --base-sha256 {}", created["sha256"].as_str().unwrap()))
        .await
        .ok();
    daemon.run(&["append", "plan.md", "- two", "--section", "Risks", "--session", "s1"]).await.ok();
    daemon.feed("append plan.md", "\u{feff}- three\n").await.ok();
    daemon.run(&["edit", "plan.md", "- two", "-2"]).await.ok();
    daemon.ask("mv plan.md old/plan.md --base 6").await.ok();
    let blame = daemon.ask("blame old/plan.md").await.lines();
    let expected = json!([
        [3, null, "one"],
        [4, "s1", ""],
        [4, "s1", "## Risks"],
        [6, null, "-2"],
        [5, null, "- three"]
    ]);
    assert_eq!(pick(&blame, "revision session text"), expected);
    let diff = "--- plan.md\trevision 5\n+++ old/plan.md\trevision 7\n@@ -1,5 +1,5 @@\n one\n \n ## Risks\n-- two\n+-2\n - three\n";
    assert_eq!(daemon.ask("diff old/plan.md 5").await.json()["diff"], diff);
    assert_eq!(daemon.run(&["diff", "old/plan.md", "5", "7"]).await.ok(), diff);

    daemon.ask("rm old/plan.md").await.error(2, "INVALID");
    assert_eq!(daemon.ask("rm old/plan.md --base 7").await.json()["sha256"], Value::Null);
    assert!(daemon.ask("ls").await.lines().is_empty());
    let kinds =
        json!([["create"], ["replace"], ["append"], ["append"], ["edit"], ["move"], ["delete"]]);
    assert_eq!(pick(&daemon.ask("history old/plan.md").await.lines(), "kind"), kinds);
    daemon.ask("revert old/plan.md --to 3 --base 8").await.ok();
    assert_eq!(
        pick(&daemon.ask("ls old").await.lines(), "path revision owner size"),
        json!([["old/plan.md", 9, "admin", 4]])
    );
    assert_eq!(daemon.ask("history old/plan.md").await.lines().len(), 8);
    assert_eq!(daemon.run(&["get", "plan.md", "--at", "2"]).await.ok(), bytes);
}

#[tokio::test]
async fn commit_reads_json_as_people_write_it_and_applies_all_or_none() {
    let daemon = Daemon::start().await;
    let change = |path: &str| json!({"kind": "append", "path": path, "text": "x"});
    let files = [
        json!([change("a"), change("b")]).to_string(),
        format!(
            "\u{feff}{}\r\n\r\n{}\r\n",
            change("a"),
            json!({"Kind": "Append", "PATH": "b", "text": "x", "section": null})
        ),
        format!("{:#}", json!({"message": "why", "changes": [change("a"), change("b")]})),
    ];
    for file in files {
        assert_eq!(pick(&daemon.feed("commit", file).await.lines(), "path"), json!([["a"], ["b"]]));
    }
    assert_eq!(daemon.ask("history a --newest-first --limit 1").await.json()["message"], "why");

    for (bad, reason, names) in [
        (json!({"kind": "delete", "path": "b", "base": 2}), "CONFLICT", "revision 4"),
        (
            json!({"kind": "delete", "path": "b"}),
            "INVALID",
            "item 2: this kind of change needs a base",
        ),
        (
            json!({"kind": "append", "path": "b", "text": "x", "bsae": 2}),
            "INVALID",
            "unknown field `bsae`",
        ),
    ] {
        let error =
            daemon.feed("commit", json!([change("a"), bad]).to_string()).await.error(1, reason);
        assert!(error["message"].as_str().unwrap().contains(names), "{error}");
    }
    assert_eq!(daemon.run(&["get", "a"]).await.ok(), "x\nx\nx");
}

#[tokio::test]
async fn bad_input_names_its_cause() {
    let daemon = Daemon::start().await;
    assert_eq!(
        daemon.feed("put a", b"ok\n\xe9").await.error(1, "INVALID")["message"],
        "stdin is not UTF-8: see line 2"
    );
    assert_eq!(
        daemon.feed("put a", b"\xff\xfeo\0").await.error(1, "INVALID")["message"],
        "stdin is not UTF-8: it is UTF-16"
    );
    daemon.ask("put a /dev/zero").await.error(1, "TOO_LARGE");
    for usage in [
        "put a missing.md",
        "frobnicate",
        "append a --secton",
        "log --since soon",
        "log --kind nope",
        "agent add a --read=",
        "append a x --request-id=",
    ] {
        daemon.ask(usage).await.error(2, "INVALID");
    }
    let token = daemon.admin_token();
    let misplaced =
        daemon.ask(&format!("status --token-file {}", token.expose())).await.error(2, "INVALID");
    assert!(!misplaced.to_string().contains(token.expose()), "{misplaced}");
    daemon.ask("append a -- --literal").await.ok();
    let for_people = daemon.run(&["get", "missing.md"]).await;
    assert_eq!(
        for_people.stderr,
        "error: NOT_FOUND: there is no page at missing.md\nhint: check the spelling; if it is a folder, list it\n"
    );
}

#[tokio::test]
async fn agents_owners_and_folders() {
    let daemon = Daemon::start().await;
    let token = daemon
        .run(&["agent", "add", "ann", "--write", "work", "--none", "work/secret/"])
        .await
        .ok();
    std::fs::write(daemon.file("ann.token"), format!("\u{feff}{}\r\n", token.trim())).unwrap();
    assert_eq!(daemon.ask("agent add bob").await.json()["name"], "bob");
    daemon.ask("append work/a.md x --token-file ann.token").await.ok();
    daemon.ask("agent grant ann --read work --remove work/secret").await.ok();
    let grants = json!([{"folder": "/", "level": "propose"}, {"folder": "work/", "level": "read"}]);
    assert_eq!(daemon.ask("agent ls").await.lines()[1]["grants"], grants);

    daemon.ask("assign work bob").await.error(1, "EXISTS");
    daemon.ask("assign work/ bob").await.error(1, "CONFLICT");
    daemon.ask("assign work/ bob --keep --from-nobody").await.ok();
    assert_eq!(
        pick(&daemon.ask("owners work").await.lines(), "path owner"),
        json!([["work/", "bob"], ["work/a.md", "ann"]])
    );
    daemon.ask("assign work/a.md admin --from bob").await.error(1, "CONFLICT");
    assert_eq!(daemon.ask("unassign work/a.md").await.json()["owner"], "bob");

    daemon.ask("folder set work --require-leases --max-page-bytes 9").await.ok();
    daemon.ask("append work/a.md x --as bob").await.error(1, "LEASE_REQUIRED");
    daemon.ask("folder set work/sub --require-leases=false").await.ok();
    assert_eq!(
        pick(
            &daemon.ask("folder show work/sub").await.lines(),
            "owner require_leases max_page_bytes"
        ),
        json!([["bob", false, 9]])
    );
    daemon.ask("agent revoke ann").await.ok();
    daemon.ask("status --token-file ann.token").await.error(1, "UNAUTHENTICATED");
}

#[tokio::test]
async fn the_log_and_the_lease_list_tell_an_operator_the_story() {
    let daemon = Daemon::start().await;
    for name in ["ann", "bob"] {
        daemon.ask(&format!("agent add {name} --write /")).await.ok();
    }
    let fence = &daemon
        .ask("lease acquire a.md --ttl 1h --max-hold 2h --as ann --session slow")
        .await
        .json()["fence"];
    daemon.ask(&format!("append a.md x --fence {fence} --as ann --session slow")).await.ok();
    daemon.ask(&format!("lease renew a.md --fence {fence} --as ann")).await.ok();
    daemon.ask("append a.md x --as ann --session fast").await.error(1, "LEASE_HELD");
    daemon.ask("append a.md x --as bob").await.error(1, "NOT_OWNER");
    let leases = daemon.ask("lease ls").await.lines();
    assert_eq!(
        pick(&leases, "path fence agent session ttl_ms"),
        json!([["a.md", fence, "ann", "slow", 3_600_000]])
    );
    daemon.ask("lease break a.md -m stuck").await.ok();
    daemon
        .ask(&format!("lease release a.md --fence {fence} --as ann"))
        .await
        .error(1, "LEASE_LOST");

    let log = daemon.ask("log a.md --since 1h").await.lines();
    let expected = json!([
        ["assign", "ann", "slow", "absent", "absent"],
        ["lease_grant", "ann", "slow", "absent", "absent"],
        ["create", "ann", "slow", "absent", "absent"],
        ["refusal", "ann", "fast", "LEASE_HELD", "absent"],
        ["refusal", "bob", null, "NOT_OWNER", "absent"],
        ["lease_end", "admin", null, "absent", "broken"],
        ["refusal", "ann", null, "LEASE_LOST", "absent"],
    ]);
    assert_eq!(pick(&log, "kind agent session reason lease_end"), expected);
    assert_eq!(
        daemon.ask("log --of-session slow --kind lease").await.lines(),
        [log[1].clone(), log[5].clone()]
    );
    assert_eq!(
        daemon.ask("log --of-agent bob --kind refusal,create").await.lines(),
        [log[4].clone()]
    );
    assert_eq!(daemon.ask("log --last 2").await.lines(), log[5..]);
    assert_eq!(daemon.ask("log --since 4 --until 5").await.lines(), log[2..3]);
    assert!(
        daemon.run(&["log"]).await.ok().contains("broken, held by ann in slow, fence 4, \"stuck\"")
    );
}

#[tokio::test]
async fn watch_and_follow_print_through_a_restart() {
    let mut daemon = Daemon::start().await;
    let admin = daemon.admin().with_session("s").unwrap();
    admin.create("a/old", "").await.unwrap();
    let mut children = ["watch a --since 0", "log a --kind page --last 1 --follow"].map(|line| {
        daemon.command(&format!("--json {line}").split(' ').collect::<Vec<_>>()).spawn().unwrap()
    });
    let mut outputs =
        children.each_mut().map(|child| BufReader::new(child.stdout.take().unwrap()).lines());
    for path in ["a/old", "a/new"] {
        for output in &mut outputs {
            let line =
                serde_json::from_str(&in_time(output.next_line()).await.unwrap().unwrap()).unwrap();
            assert_eq!(
                pick(&[line], "kind path agent session"),
                json!([["create", path, "admin", "s"]])
            );
        }
        daemon.crash_and_restart().await;
        admin.append("a/new", "x").await.unwrap();
    }
}

#[tokio::test]
async fn lease_run_passes_the_fence_the_caller_and_the_exit_code() {
    let daemon = Daemon::start().await;
    daemon.ask("agent add ann --write /").await.ok();
    let script =
        "memhold append \"$MEMHOLD_PATH\" fenced && memhold append other.md free && exit 7";
    let output = daemon
        .run(&["lease", "run", "a.md", "--as", "ann", "--session", "s", "--", "sh", "-c", script])
        .await;
    assert_eq!(output.code, 7, "{output:?}");
    let writes = daemon.ask("log --kind create").await.lines();
    assert_eq!(
        pick(&writes, "path agent session fence"),
        json!([["a.md", "ann", "s", 3], ["other.md", "ann", "s", "absent"]])
    );

    daemon.ask("lease run b.md -- no-such-program").await.error(2, "INVALID");
    let ends = daemon.events(EventKind::LeaseEnd).await;
    assert_eq!(
        ends.iter().map(|event| event.lease_end).collect::<Vec<_>>(),
        [Some(LeaseEnd::Released)]
    );
}

#[tokio::test]
async fn lease_run_passes_signals_on_and_stops_its_command_when_the_lease_is_lost() {
    let daemon = Daemon::start().await;
    for path in ["signalled", "broken"] {
        // The output ends only when `sleep`, which shares it, has been stopped too.
        let script = format!("touch {path}; sleep 1000; true");
        let child = daemon
            .command(&["--json", "lease", "run", path, "--ttl", "3s", "--", "sh", "-c", &script])
            .spawn()
            .unwrap();
        until(async || daemon.file(path).exists()).await;
        if path == "signalled" {
            Home::signal(&child, Signal::TERM);
            assert_eq!(Output::wait(child).await.code, 143);
        } else {
            daemon.ask("lease break broken").await.ok();
            Output::wait(child).await.error(1, "LEASE_LOST");
        }
    }
    assert!(daemon.ask("lease ls").await.lines().is_empty());
}

#[tokio::test]
async fn stored_control_characters_never_come_out_raw() {
    let daemon = Daemon::start().await;
    let hostile = "\x1b]0;title\x07\u{9b}2J\r\u{202e}\x7f";
    daemon
        .admin()
        .commit(
            Commit::from(Change::create("a\u{202e}.md", hostile))
                .message(format!("{hostile}\nforged")),
        )
        .await
        .unwrap();
    for line in [
        "ls",
        "log",
        "history PATH",
        "diff PATH",
        "blame PATH",
        "watch --since 0 --limit 1",
        "--json get PATH",
        "put PATH",
    ] {
        for flags in [&[][..], &["--json"]] {
            let line = line.replace("PATH", "a\u{202e}.md");
            let words: Vec<_> = line
                .split(' ')
                .filter(|word| flags.is_empty() || *word != "--json")
                .chain(flags.iter().copied())
                .collect();
            let output = daemon.run(&words).await;
            let printed = output.stdout + &output.stderr;
            assert!(printed.contains("202e") && !printed.contains("\nforged"), "{line}: {printed}");
            assert!(
                !printed.contains(['\x1b', '\x07', '\u{9b}', '\r', '\u{202e}', '\x7f']),
                "{line}: {printed}"
            );
        }
    }
}
