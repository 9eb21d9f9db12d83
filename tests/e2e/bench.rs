//! `bench`, and the sizes that the manual gives. Nothing here is timed.

use memhold_client::{Change, Commit};
use serde_json::json;

use crate::rig::{Daemon, Home, Output};

#[tokio::test]
async fn each_work_runs_on_a_daemon_of_its_own_and_leaves_nothing() {
    let home = Home::new();
    let temporary = home.file("tmp");
    std::fs::create_dir(&temporary).unwrap();
    let bench = async |line: &str| {
        let line = format!("bench {line} --seconds 0.2 --json");
        let mut command = home.command(&line.split(' ').collect::<Vec<_>>());
        command.env("TMPDIR", &temporary);
        Output::of(command, "").await.json()
    };
    let works = [
        "write --bytes 1 --writers 3",
        "write --unary --agents 4",
        "write --one-page",
        "read",
        "lease --agents 2",
    ];
    for work in works {
        let figures = bench(work).await;
        let [rate, p50, p99] =
            ["per_second", "p50_us", "p99_us"].map(|name| figures[name].as_u64().unwrap());
        assert!(rate > 0 && 0 < p50 && p50 <= p99, "{work}: {figures}");
    }
    assert_eq!(bench("watch --watchers 30 --rate 50 --agents 2").await["count"], 300);
    let scale = bench("scale --pages 1234").await;
    assert_eq!(scale["text_bytes"], 1234 * 1024);
    assert!(scale["log_bytes"].as_u64().unwrap() > 1234 * 1024, "{scale}");

    assert!(!home.data().exists());
    assert_eq!(std::fs::read_dir(temporary).unwrap().count(), 0);
    for wrong in [
        "write --writers 0",
        "write --bytes 1048577",
        "read --seconds 0",
        "watch --rate 0",
        "write --one-page --agents 2",
        "isolation --neighbour nobody",
        "isolation --memory lots",
    ] {
        home.ask(&format!("bench {wrong}")).await.error(2, "INVALID");
    }
}

#[tokio::test]
async fn isolation_times_every_call_beside_neighbours_that_really_work() {
    let names = ["alone", "agent-churn", "refused-retries"];
    let flags = names.map(|name| format!("--neighbour {name}")).join(" ");
    let rows = Home::new().ask(&format!("bench isolation --seconds 1.5 {flags}")).await.lines();
    assert_eq!(rows.len(), names.len());
    for (row, name) in rows.iter().zip(names) {
        assert_eq!((&row["neighbour"], &row["failure"]), (&json!(name), &json!(null)));
        for time in ["p50_us", "p99_us"] {
            let each = ["write", "get", "renew"].map(|call| row[call][time].as_u64().unwrap());
            assert!(!each.contains(&0) && row[time] == *each.iter().max().unwrap(), "{row}");
        }
        // However slow the daemon is, no call that was due is left out.
        let calls = ["write", "get", "renew", "search", "status", "lease_break", "agent_revoke"];
        for (call, count) in calls.into_iter().zip([150, 150, 150, 15, 2, 2, 2]) {
            assert_eq!(row[call]["count"], count, "{call}: {row}");
            // A machine that pauses for a second ends the lease.
            let may_fail = call == "renew" && row["leases_lapsed"] != 0;
            assert!(may_fail || row[call]["errors"] == json!({}), "{call}: {row}");
        }
        assert_eq!(row["admin_refused"], 0);
        assert_eq!(row["peak_memory_bytes"].is_u64(), cfg!(target_os = "linux"));
    }
    assert_eq!(rows[0]["noise"], json!({}));
    let churn = &rows[1]["noise"]["agent-churn"];
    assert!(churn["done"].as_u64().unwrap() > 0 && churn["refused"] == json!({}), "{churn}");
    let retries = &rows[2]["noise"]["refused-retries"];
    assert!(retries["done"] == 0 && retries["refused"]["LEASE_LOST"].is_u64(), "{retries}");
}

#[tokio::test]
async fn the_neighbours_that_share_calls_really_work() {
    for name in ["shared-gets", "shared-commits", "shared-watches"] {
        let line = format!("bench isolation --seconds 1.5 --neighbour {name}");
        let row = Home::new().ask(&line).await.json();
        let noise = &row["noise"][name];
        assert!(row["failure"].is_null() && noise["done"].as_u64().unwrap() > 0, "{row}");
        assert!(noise["refused"].as_object().unwrap().keys().all(|it| it == "BUSY"), "{row}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn isolation_reports_the_death_of_its_daemon_and_fails() {
    use rustix::process::{Pid, Signal, kill_process};

    let home = Home::new();
    let line = "bench isolation --neighbour agent-churn --seconds 60 --json";
    let bench = home.command(&line.split(' ').collect::<Vec<_>>()).spawn().unwrap();
    let id = bench.id().unwrap();
    let read = |file: std::path::PathBuf| std::fs::read_to_string(file).unwrap_or_default();
    let threads = || std::fs::read_dir(format!("/proc/{id}/task")).unwrap().flatten();
    // The neighbour's thread starts when the set-up is over.
    let is_measuring = || threads().any(|it| read(it.path().join("comm")) == "neighbour\n");
    crate::rig::until(async || is_measuring()).await;
    let daemon = read(format!("/proc/{id}/task/{id}/children").into()).trim().parse().unwrap();
    kill_process(Pid::from_raw(daemon).unwrap(), Signal::KILL).unwrap();

    let output = Output::wait(bench).await;
    let row: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
    assert!(output.code != 0 && row["p99_us"].is_null(), "{output:?}");
    assert!(row["failure"].as_str().unwrap().starts_with("the daemon died"), "{row}");
}

async fn log_bytes(daemon: &Daemon) -> u64 {
    daemon.admin().status().await.unwrap().log_bytes.unwrap()
}

#[tokio::test]
async fn the_log_is_at_most_half_as_large_again_as_its_text() {
    let daemon = Daemon::start().await;
    let writer = daemon.writer("a-writer-with-a-long-name").await;
    let writer = writer.with_session("0e5c7b1a-3f0d-4c39-9d55-7a1c2b6f8e44").unwrap();
    assert_eq!(writer.status().await.unwrap().log_bytes, None);
    let before = log_bytes(&daemon).await;
    // The worst case: a batch for each write, and each write also takes ownership.
    for number in 0..100 {
        let page = Change::create(format!("contracts/supplier-{number}.md"), "x".repeat(1024));
        writer.commit(Commit::from(page)).await.unwrap();
    }
    let grown = log_bytes(&daemon).await - before;
    assert!((100 * 1024..=150 * 1024).contains(&grown), "{grown}");
}

#[tokio::test]
async fn small_appends_do_not_copy_their_page() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    for number in 0..10_000 {
        admin.append("journal.md", format!("{number:099}\n")).await.unwrap();
    }
    assert_eq!(admin.get("journal.md").await.unwrap().size, 1_000_000);
    assert!(log_bytes(&daemon).await < 20 << 20);
}

#[tokio::test]
async fn recall_and_ranking_are_scored_on_a_users_own_set() {
    let home = Home::new();
    home.put("pages/a.md", "The walrus sings at dawn on the ice.");
    home.put("pages/b.md", "Otters hold hands while they sleep.");
    let evidence = |path, text| json!({ "path": path, "text": text });
    let both = [evidence("a.md", "walrus sings at dawn"), evidence("b.md", "hold hands")];
    let question = json!({ "question": "When does the walrus sing?", "evidence": both });
    home.put("questions.jsonl", format!("\u{feff}{question}\r\n\r\n"));
    assert_eq!(home.ask("bench recall pages questions.jsonl").await.json()["shown"], 0.5);
    assert_eq!(
        home.ask("bench recall pages questions.jsonl --max-bytes 9").await.json()["shown"],
        0.0
    );
    home.put("wrong.jsonl", question.to_string().replace("b.md", "c.md"));
    assert_ne!(home.ask("bench recall pages wrong.jsonl").await.code, 0);

    let item = |id, text| format!("{}\n", json!({ "_id": id, "text": text }));
    home.put("set/corpus.jsonl", item("1", "walrus") + &item("2", "otter"));
    home.put("set/queries.jsonl", item("a", "walrus") + &item("b", "seal"));
    home.put("set/judgments.tsv", "query-id\tcorpus-id\tscore\r\na\t1\t1\r\nb\t2\t1\r\n");
    assert_eq!(home.ask("bench search set --pages 20").await.json()["ndcg_at_10"], 0.5);
}
