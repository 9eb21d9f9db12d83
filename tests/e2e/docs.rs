//! The manual's examples, run as they are written.

use serde_json::json;

use crate::cli::pick;
use crate::rig::{Daemon, Output};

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
