//! The manual's examples, run as they are written.

use serde_json::json;

use crate::cli::pick;
use crate::rig::{Daemon, Home, Output};

/// Runs the page's first `sh` block that mentions `marker`.
async fn run(daemon: &Daemon, page: &str, marker: &str) -> Output {
    let blocks = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    let script = blocks.into_iter().find(|block| block.contains(marker)).unwrap();
    Output::of(daemon.program("sh", &["-c", script]), "").await
}

#[tokio::test]
async fn the_readme() {
    let output = run(&Daemon::start().await, include_str!("../../README.md"), "agent add").await;
    assert!(
        output.stderr.contains("error: NOT_OWNER: contracts/acme.md belongs to ann"),
        "{output:?}"
    );
    assert!(output.ok().contains("- Governed by the law of Ohio"));
}

#[tokio::test]
async fn the_first_example_prints_what_it_shows() {
    let daemon = Daemon::start().await;
    let page = include_str!("../../docs/concepts.md");
    let blocks = page.split("```console\n").skip(1).filter_map(|rest| rest.split("```").next());
    let commands: Vec<_> = blocks.flat_map(|block| block.split("$ ").skip(1)).collect();
    assert_eq!(commands.len(), 6);
    for command in commands {
        let (line, shown) = command.split_once('\n').unwrap();
        let output = Output::of(daemon.program("sh", &["-c", line]), "").await;
        // The page leaves out the advice that comes with a new token.
        if !shown.is_empty() {
            assert_eq!(format!("{}{}", output.stdout, output.stderr), shown, "{line}");
        }
    }
}

#[tokio::test]
async fn curl_alone_creates_appends_once_is_refused_and_follows_a_watch() {
    let (daemon, page) = (Daemon::start().await, include_str!("../../docs/http.md"));
    let blocks = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    let output = Output::of(daemon.program("sh", &["-ec", &blocks.collect::<String>()]), "").await;
    assert!(output.stderr.contains("returned error: 403"), "{output:?}");
    let said = output.ok();
    let lines = Vec::from_iter(said.lines());
    assert!(lines[1].contains(r##""content":"# Plan\n""##) && lines[2] == lines[3], "{said}");
    assert!(lines[4].contains(r#""reason":"NOT_OWNER""#) && lines[5] == "Not saved.", "{said}");
    assert_eq!(said.matches("EVENT_KIND_").count(), 2, "{said}");
    assert_eq!(daemon.ask("get wiki/plan.md").await.json()["content"], "# Plan\n- Ship it");
}

#[tokio::test]
async fn the_lease_and_commit_examples() {
    let daemon = Daemon::start().await;
    run(&daemon, include_str!("../../docs/concepts.md"), "lease run").await.ok();
    assert_eq!(daemon.run(&["get", "plans/q3.md"]).await.ok(), "- considered\n- decided");
    run(&daemon, include_str!("../../docs/reference.md"), "commit").await.ok();
    assert_eq!(daemon.ask("ls notes").await.lines().len(), 2);
}

#[tokio::test]
async fn the_orchestrator_example() {
    let daemon = Daemon::start().await;
    run(&daemon, include_str!("../../docs/orchestrators.md"), "pool offer").await.ok();
    let expected = json!([["done", 1], ["done", 2], ["failed", 3], ["done", 1]]);
    assert_eq!(pick(&daemon.ask("pool ls").await.lines(), "state attempt"), expected);
    let story = json!([
        ["pool_offer", 0, "absent"],
        ["pool_claim", 1, "absent"],
        ["pool_offer", 1, "released"],
        ["pool_claim", 2, "absent"],
        ["pool_done", 2, "done"],
    ]);
    assert_eq!(
        pick(
            &daemon.ask("log contracts/flaky.md --kind pool").await.lines(),
            "kind attempt lease_end"
        ),
        story
    );
    assert_eq!(daemon.ask("get contracts/flaky.md").await.json()["owner"], "boss");
}

#[tokio::test]
async fn the_memory_files_and_repair_examples() {
    let daemon = Daemon::start().await;
    let output = run(&daemon, include_str!("../../docs/memory.md"), "brief").await.ok();
    assert!(
        output.contains("[[rollback]]  (dead)") && output.contains("- Deploy only on Tuesdays")
    );
    let output = run(&daemon, include_str!("../../docs/files.md"), "sync").await.ok();
    assert!(output.ends_with("# Plan\n- a step\n"), "{output}");
    let output = run(&daemon, include_str!("../../docs/repair.md"), "undo").await.ok();
    assert!(output.ends_with("- It runs on Postgres\n- Backups run nightly"), "{output}");
}

#[tokio::test]
async fn the_proposal_and_dream_examples() {
    let daemon = Daemon::start().await;
    run(&daemon, include_str!("../../docs/proposals.md"), "propose").await.ok();
    assert_eq!(daemon.run(&["get", "notes/db.md"]).await.ok(), "- The port is 6543");
    run(&daemon, include_str!("../../docs/dreaming.md"), "dream").await.ok();
    assert_eq!(daemon.ask("proposal ls").await.json()["paths"], json!(["wiki/start.md"]));
}

#[tokio::test]
async fn the_evidence_and_secrets_examples() {
    for (page, reason, kept) in [
        (include_str!("../../docs/evidence.md"), "BAD_EVIDENCE", "port 6543"),
        (include_str!("../../docs/secrets.md"), "SECRET: line 1 of notes/db.md", "${DB_PASSWORD}"),
    ] {
        let daemon = Daemon::start().await;
        let output = run(&daemon, page, "append").await;
        assert!(output.code == 0 && output.stderr.contains(reason), "{output:?}");
        let text = daemon.run(&["get", "notes/db.md"]).await.ok();
        assert!(text.contains(kept) && text.lines().count() == 1, "{text}");
    }
}

/// Run with `UPDATE_GOLDENFILES=1` to write it afresh.
#[tokio::test]
async fn the_list_of_flags_is_what_help_prints() {
    let mut page = String::from(
        "# Every command and flag\n\nThis is what `memhold help` prints, and is generated from it. The flags under \
         \"Everywhere\" go with any command.\n[The reference](reference.md) has the JSON fields, exit codes and limits.\n",
    );
    let (home, mut commands) = (Home::new(), vec![String::new()]);
    while let Some(command) = commands.pop() {
        let words: Vec<_> = ["help"].into_iter().chain(command.split_whitespace()).collect();
        let help = home.run(&words).await.ok();
        let own =
            if command.is_empty() { &help } else { help.split("\nEverywhere:").next().unwrap() };
        let lines: Vec<_> = own.trim_end().lines().map(str::trim_end).collect();
        page += &format!("\n## memhold{command}\n\n```text\n{}\n```\n", lines.join("\n"));
        let listed = lines.iter().skip_while(|line| **line != "Commands:").skip(1);
        let names = listed
            .take_while(|line| !line.is_empty())
            .filter_map(|line| line[2..].split(' ').next());
        let names: Vec<_> = names.filter(|name| !["", "help"].contains(name)).collect();
        commands.extend(names.iter().rev().map(|name| format!("{command} {name}")));
    }
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/flags.md");
    if std::env::var_os("UPDATE_GOLDENFILES").is_some() {
        std::fs::write(file, &page).unwrap();
    }
    assert!(std::fs::read_to_string(file).unwrap() == page, "docs/flags.md is out of date");
}

#[tokio::test]
async fn bash_completes_commands_and_flags() {
    let script = "source <(memhold completions bash); complete_line() { COMP_WORDS=(\"$@\"); COMP_CWORD=$(($# - 1)); \
        _memhold memhold \"${@: -1}\" \"${@: -2:1}\"; echo ${COMPREPLY[*]}; }; \
        complete_line memhold lease bre; complete_line memhold serve --rete";
    let output = Output::of(Home::new().program("bash", &["-c", script]), "").await;
    assert_eq!(output.ok(), "break\n--retention\n");
}

#[tokio::test]
async fn the_postgres_example() {
    let (server, home) = (crate::rig::Postgres::start().await, Home::new());
    let page = include_str!("../../docs/postgres.md");
    let mut script = page.split("```sh\n").nth(1).unwrap().split("```").next().unwrap().to_owned();
    for port in ["7411", "7412", "7413"] {
        let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        script = script.replace(&format!(":{port}"), &format!(":{free}"));
    }
    let stop = "trap 'for it in one two three; do memhold stop --data $it || true; done' EXIT";
    let mut command = home.program("sh", &["-ec", &format!("{stop}\n{script}")]);
    command.env("URL", server.url());
    let output = Output::of(command, "").await.ok();
    assert!(output.contains("Hello, fleet.") && output.contains("follower"), "{output}");
}

#[tokio::test]
async fn the_team_example() {
    let (daemon, page) = (Daemon::start().await, include_str!("../../docs/teams.md"));
    run(&daemon, page, "invite ann").await.ok();
    let block = page.split("```sh\n").find(|block| block.starts_with("memhold join")).unwrap();
    let mut ann = daemon.program("sh", &["-ec", block.split("```").next().unwrap()]);
    ann.env_remove("MEMHOLD_DATA").env("HOME", daemon.file("ann"));
    Output::of(ann, "").await.ok();
    let bob = daemon.writer("bob").await;
    bob.append("team/git.md", "- Node 22").await.unwrap();
    assert!(bob.get("agents/ann/todo.md").await.is_err());
}
