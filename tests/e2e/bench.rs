//! `bench`, and the sizes that the manual gives. Nothing here is timed.

use memhold_client::{Change, Commit};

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
    let works =
        ["write --bytes 1 --writers 3", "write --unary --agents 4", "read", "lease --agents 2"];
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
    for wrong in
        ["write --writers 0", "write --bytes 1048577", "read --seconds 0", "watch --rate 0"]
    {
        home.ask(&format!("bench {wrong}")).await.error(2, "INVALID");
    }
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
