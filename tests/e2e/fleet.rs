//! An orchestrator's other tools: `run`, bulk assignment, and agents that come and go.

use memhold_client::{AssignOptions, EventKind, Handover, NewAgent, Reason, Token};
use rustix::process::Signal;
use serde_json::json;

use crate::cli::pick;
use crate::rig::{Daemon, Home, InProcess, Output, refused, seconds, until};

fn run_as_ann(daemon: &Daemon, flags: &str, script: &str) -> tokio::process::Child {
    let line = format!("--json run --as ann {flags} -- sh -c");
    daemon.command(&line.split(' ').chain([script]).collect::<Vec<_>>()).spawn().unwrap()
}

const SAVE_TOKEN: &str = "echo $MEMHOLD_TOKEN > saving; mv saving token";

async fn saved_token(daemon: &Daemon) -> Token {
    until(async || daemon.file("token").exists()).await;
    let token = Token::parse(&std::fs::read_to_string(daemon.file("token")).unwrap()).unwrap();
    std::fs::remove_file(daemon.file("token")).unwrap();
    token
}

#[tokio::test]
async fn run_lends_an_identity_and_paths_and_takes_them_back() {
    let daemon = Daemon::start().await;
    daemon.ask("append mine.md x").await.ok();
    daemon.ask("agent add bob").await.ok();
    let owners = pick(&daemon.ask("owners").await.lines(), "path owner");
    let refusal =
        Output::wait(run_as_ann(&daemon, "--owns free.md --owns agents/bob/a.md", "touch ran"))
            .await
            .error(1, "NOT_OWNER");
    assert!(
        refusal["owner"] == "bob"
            && !daemon.file("ran").exists()
            && daemon.events(EventKind::AgentAdd).await.len() == 2
    );

    let script = format!(
        "set -e; {SAVE_TOKEN}; memhold append mine.md y; memhold append new/a.md y; memhold lease acquire mine.md; exit 7"
    );
    for _ in 0..2 {
        assert_eq!(
            Output::wait(run_as_ann(
                &daemon,
                "--owns mine.md --owns new/ --owns new/a.md",
                &script
            ))
            .await
            .code,
            7
        );
        refused(daemon.client(&saved_token(&daemon).await).status().await, Reason::Unauthenticated);
    }
    let after: Vec<_> = daemon
        .ask("owners")
        .await
        .lines()
        .into_iter()
        .filter(|row| row["path"] != "agents/ann/")
        .collect();
    assert_eq!(pick(&after, "path owner"), owners);
    assert!(
        daemon
            .events(EventKind::Append)
            .await
            .iter()
            .all(|event| event.agent.as_deref() == Some("ann") && event.via.is_none())
    );
}

#[tokio::test]
async fn run_passes_signals_and_its_token_does_not_outlast_it() {
    let daemon = Daemon::start().await;
    let script = format!(
        "trap 'exit 42' USR1; touch alive; {SAVE_TOKEN}; while [ -e alive ]; do sleep 0.05; done"
    );
    let child = run_as_ann(&daemon, "--owns a.md", &script);
    saved_token(&daemon).await;
    Home::signal(&child, Signal::USR1);
    assert_eq!(Output::wait(child).await.code, 42);

    let child = run_as_ann(&daemon, "--token-ttl 3s", &script);
    saved_token(&daemon).await;
    daemon.ask("agent revoke ann").await.ok();
    assert!(
        Output::wait(child).await.error(1, "NOT_FOUND")["message"]
            .as_str()
            .unwrap()
            .contains("was stopped")
    );

    let child = run_as_ann(&daemon, "--token-ttl 3s", &script);
    let orphan = daemon.client(&saved_token(&daemon).await);
    // Only renewals are logged meanwhile, and four of them outlast the first time to live.
    let start = orphan.status().await.unwrap().revision.0;
    until(async || orphan.status().await.unwrap().revision.0 >= start + 4).await;
    Home::signal(&child, Signal::KILL);
    until(async || orphan.status().await.is_err_and(|why| why.reason == Reason::Unauthenticated))
        .await;
}

#[tokio::test]
async fn an_assignment_file_may_be_as_people_save_it() {
    let daemon = Daemon::start().await;
    daemon.ask("agent add ann").await.ok();
    let files = [
        "c/a, b.md\tann\nc/d/\tadmin\n",
        "\u{feff}Path,Agent\r\n\r\n\"c/a, b.md\",ANN\r\n,\r\nc/d/ , admin,\r\n",
        "sep=;\n# who has what\nagent;path\nann;c/a, b.md\nadmin;c/d/",
        "c/a, b.md ann\nc/d/   admin",
        "{\"path\": \"c/a, b.md\", \"agent\": \"ann\"}\n{\"Path\": \"c/d/\", \"owner\": \"admin\", \"revision\": 3}",
    ];
    for file in files {
        let assigned = daemon.feed("assign --file -", file).await.lines();
        assert_eq!(
            pick(&assigned, "path owner"),
            json!([["c/a, b.md", "ann"], ["c/d/", "admin"]]),
            "{file}"
        );
    }

    let error =
        daemon.feed("assign --file -", "x.md,ann\n\na, b.md,ann\n").await.error(1, "INVALID");
    assert_eq!(error["message"], "stdin, line 3: it has 3 fields, and 2 are needed");
    daemon
        .feed("assign --file -", "path,agent,from\nx.md,ann,\nc/d/,ann,ann\n")
        .await
        .error(1, "CONFLICT");
    daemon.feed("assign --file -", "path,agent,from\nc/d/,ann,\n").await.error(1, "CONFLICT");
    for (file, reason, message) in [
        (
            "path,agent,form\nx.md,ann,bob",
            "INVALID",
            "stdin, line 1: \"form\" looks like a slip for \"from\": correct it, or rename it",
        ),
        ("x.md,ann\nX.md,admin", "INVALID", "stdin, line 2: X.md is listed twice"),
        ("x.md,ann\ny.md,nope", "NOT_FOUND", "stdin, line 2: there is no agent named nope"),
    ] {
        assert_eq!(daemon.feed("assign --file -", file).await.error(1, reason)["message"], message);
    }
    assert_eq!(daemon.admin().owner("x.md").await.unwrap(), None);
}

#[tokio::test]
async fn a_large_estate_is_handed_over_whole() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    admin.add_agent(NewAgent::new("ann")).await.unwrap();
    for thousand in 0..11 {
        let handovers = (0..1000).map(|number| {
            Handover::new(format!("p/{thousand}/{number}"), "ann", AssignOptions::default())
        });
        admin.assign_all(handovers).await.unwrap();
    }
    daemon.ask("agent retire ann --to admin").await.ok();
    until(async || daemon.events(EventKind::AgentRetire).await.len() == 2).await;
    let owners = admin.owners("/").await.unwrap().collect().await.unwrap();
    assert!(
        owners.len() == 11_001 && owners.iter().all(|row| row.owner.as_deref() == Some("admin"))
    );
    assert_eq!(pick(&daemon.ask("agent ls").await.lines(), "name"), json!([["admin"]]));
    assert_eq!(daemon.ask("agent ls --all").await.lines()[1]["retired_to"], "admin");
}

#[tokio::test]
async fn an_agent_expires_by_itself() {
    let daemon = Daemon::start().await;
    daemon.ask("agent add brief --ttl 200ms").await.ok();
    until(async || !daemon.events(EventKind::AgentRetire).await.is_empty()).await;
    assert_eq!(daemon.ask("owners").await.json()["owner"], "admin");
}

#[tokio::test]
async fn last_seen_counts_reads_and_survives_a_restart() {
    let mut daemon = InProcess::start().await;
    let (admin, ann) = (daemon.admin(), daemon.writer("ann").await);
    let since_added = async || {
        let agent = admin.agent("ann").await.unwrap();
        agent.last_seen.map(|seen| seen.duration_since(agent.added).unwrap())
    };
    assert_eq!(since_added().await, None);
    daemon.advance(seconds(100));
    ann.append("a.md", "x").await.unwrap();
    daemon.advance(seconds(100));
    ann.get("a.md").await.unwrap();
    assert_eq!(since_added().await, Some(seconds(200)));
    daemon.restart().await;
    assert_eq!(since_added().await, Some(seconds(100)));
}
