//! Backing up, restoring, verifying and salvaging.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use memhold_client::{Change, Client, LeaseOptions, NewAgent, Reason, Revision};
use serde_json::{Value, json};

use crate::daemon::last_segment;
use crate::rig::{Daemon, Output, refused, seconds};

fn report(output: Output) -> Value {
    assert!(output.code == 1 && output.stderr.contains("DAMAGED"), "{output:?}");
    serde_json::from_str(&output.stdout).unwrap()
}

pub fn flip(file: &std::path::Path, needle: &[u8]) {
    let mut bytes = fs::read(file).unwrap();
    let at = bytes.windows(needle.len()).position(|window| window == needle).unwrap();
    bytes[at] ^= 1;
    fs::write(file, bytes).unwrap();
}

#[tokio::test]
async fn time_never_rewinds() {
    let mut daemon = Daemon::start().await;
    let token = daemon.admin().add_agent(NewAgent::new("ann")).await.unwrap();
    let (ann, page, hour) =
        (daemon.client(&token), "agents/ann/a.md", LeaseOptions::default().ttl(seconds(3600)));
    let kept = ann.create(page, "kept").await.unwrap().revision;
    let held = ann.acquire_lease(page, hour.clone()).await.unwrap().fence;
    daemon.ask("backup b").await.ok();
    ann.release_lease(page, held).await.unwrap();
    let mut lost = ann.append(page, "lost").await.unwrap().revision;
    let mut fences = vec![held, ann.acquire_lease(page, hour.clone()).await.unwrap().fence];

    // The second time, what is lost came after a jump of its own.
    for _ in 0..2 {
        let restored = daemon.restore("b --keep-tokens").await;
        let jump = ann.status().await.unwrap().jump.unwrap();
        assert!(
            jump.revision > lost
                && jump.revision.0 > 1_700_000_000_000_000
                && restored["jumped_to"] == jump.revision.0
        );
        assert_eq!(ann.get(page).await.unwrap().content, "kept");
        // More is written than was lost, so a counter that had rewound would now have reused them all.
        for _ in 0..10 {
            ann.append("agents/ann/b.md", "x").await.unwrap();
        }
        for cursor in [kept, lost] {
            refused(ann.watch("/", Some(cursor)).await, Reason::Resync);
        }
        refused(ann.get_at(page, lost).await, Reason::NotFound);
        refused(ann.apply(Change::replace(page, "x", lost)).await, Reason::Conflict);
        for fence in &fences {
            refused(ann.apply(Change::append(page, "x").fence(*fence)).await, Reason::LeaseLost);
        }
        lost = ann.apply(Change::replace(page, "new", kept)).await.unwrap().revision;
        fences.push(ann.acquire_lease(page, hour.clone()).await.unwrap().fence);
    }

    daemon.restore("b").await;
    refused(ann.status().await, Reason::Unauthenticated);
    assert_eq!(daemon.ask("status").await.json()["jump"]["restored_revision"], held.0);
    assert_eq!(daemon.ask("log --kind lease_end").await.json()["lease_end"], "restored");
}

async fn write_pairs(client: Client) {
    for round in 0.. {
        let text = format!("{round}{}", " ".repeat(200_000));
        let pair = ["a", "b"].map(|name| Change::create(format!("{round}/{name}"), &text));
        client.commit(memhold_client::Commit::new(pair)).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_during_writes_is_one_revision_across_segments() {
    let mut daemon = Daemon::start().await;
    let writer = tokio::spawn(write_pairs(daemon.admin()));
    // Past the size of a segment.
    let admin = daemon.admin();
    crate::rig::until(async || admin.status().await.unwrap().revision > Revision(100)).await;
    let revision = daemon.ask("backup b").await.json()["revision"].as_u64().unwrap();
    writer.abort();
    assert_eq!(fs::metadata(daemon.file("b")).unwrap().permissions().mode() & 0o777, 0o600);
    daemon.ask("backup b").await.error(1, "EXISTS");
    daemon.ask("backup data/log/0000000000000000.seg --replace").await.error(2, "INVALID");
    daemon.ask("restore b").await.error(1, "EXISTS");

    assert_eq!(daemon.restore("b").await["revision"], revision);
    let admin = daemon.admin();
    let pages = admin.list("/").await.unwrap().collect().await.unwrap();
    assert_eq!(pages.len() as u64, 2 * (revision - 1));
    for page in pages {
        assert_eq!(
            admin.get(&page.path).await.unwrap().content.trim(),
            page.path.split('/').next().unwrap()
        );
    }
}

#[tokio::test]
async fn a_backup_that_is_cut_or_flipped_or_newer_is_refused() {
    let daemon = Daemon::start().await;
    daemon.admin().create("the-path", "the text").await.unwrap();
    daemon.ask("backup whole").await.ok();
    assert_eq!(daemon.ask("verify whole").await.json()["revision"], 2);
    let whole = fs::read(daemon.file("whole")).unwrap();
    let harms: [&dyn Fn(&std::path::Path); 5] = [
        &|file| fs::write(file, [&whole[..8], &[3], &whole[9..]].concat()).unwrap(),
        &|file| fs::write(file, &whole[..whole.len() - 88]).unwrap(),
        &|file| fs::write(file, "some other file").unwrap(),
        &|file| flip(file, b"the-path"),
        &|file| flip(file, b"the text"),
    ];
    for harm in harms {
        fs::write(daemon.file("bad"), &whole).unwrap();
        harm(&daemon.file("bad"));
        assert_eq!(report(daemon.ask("verify bad").await)["whole"], false);
        daemon.ask("restore bad --data new").await.error(1, "DAMAGED");
        assert!(!daemon.file("new").exists());
    }

    let header = [&whole[..8], &[3], &whole[9..84]].concat();
    let checksum = crc32fast::hash(&header).to_le_bytes();
    fs::write(daemon.file("bad"), [&header, &checksum[..], &whole[88..]].concat()).unwrap();
    let error = daemon.ask("restore bad --data new").await.error(1, "OTHER");
    assert!(error["message"].as_str().unwrap().contains("use a later memhold"));
}

#[tokio::test]
async fn verify_names_the_damage_and_a_salvage_keeps_the_damaged_files() {
    let mut daemon = Daemon::on_files().await;
    for (path, text) in
        [("kept", "fine"), ("hurt", "damaged text"), ("the-break", ""), ("beyond", "")]
    {
        daemon.admin().create(path, text).await.unwrap();
    }
    assert_eq!(daemon.ask("verify").await.json()["tables"], "not_checked");
    daemon.stop().await;
    assert_eq!(daemon.ask("verify").await.json()["tables"], "whole");
    let segment = last_segment(&daemon);
    flip(&segment, b"memhold");
    flip(&segment, b"damaged text");
    flip(&segment, b"the-break");
    let files = |folder: std::path::PathBuf| {
        [folder.join("state.redb"), folder.join("log").join(segment.file_name().unwrap())]
            .map(|file| fs::read(file).unwrap())
    };
    let damaged = files(daemon.data());

    let found = report(daemon.ask("verify").await);
    assert_eq!(found["damaged_texts"], json!([{"revision": 3, "path": "hurt"}]));
    assert_eq!([&found["revision"], &found["batches_beyond"], &found["last_revision"]], [3, 2, 6]);
    fs::rename(daemon.data(), daemon.file("old")).unwrap();
    daemon.ask("restore old").await.error(2, "INVALID");
    assert_eq!(daemon.ask("restore --salvage old").await.json()["batches_beyond"], 2);
    assert!(files(daemon.file("old")) == damaged);

    daemon.start_again().await;
    let admin = daemon.admin();
    assert_eq!(admin.get("kept").await.unwrap().content, "fine");
    refused(admin.get("hurt").await, Reason::Erased);
    admin.apply(Change::replace("hurt", "written again", Revision(3))).await.unwrap();
    assert_eq!(admin.blame("hurt", None).await.unwrap()[0].text, "written again");
    refused(admin.get("beyond").await, Reason::NotFound);
    daemon.ask("backup b").await.ok();
}

#[tokio::test]
async fn a_flipped_bit_in_the_tables_is_found_and_never_served() {
    let mut daemon = Daemon::on_files().await;
    daemon.admin().create("the-path", "text").await.unwrap();
    daemon.stop().await;
    let state = daemon.data().join("state.redb");
    while fs::read(&state).unwrap().windows(8).any(|window| window == b"the-path") {
        flip(&state, b"the-path");
    }
    let found = report(daemon.ask("verify").await);
    assert_eq!((&found["whole"], &found["tables"]), (&json!(true), &json!("damaged")));
    daemon.start_again().await;
    assert_eq!(daemon.admin().get("the-path").await.unwrap().content, "text");
}

#[tokio::test]
async fn a_log_that_lost_its_end_is_refused_even_without_the_tables() {
    let mut daemon = Daemon::on_files().await;
    let early = fs::read(last_segment(&daemon)).unwrap();
    daemon.admin().create("a.md", "acknowledged").await.unwrap();
    daemon.stop().await;
    fs::remove_file(daemon.data().join("state.redb")).unwrap();
    let segment = last_segment(&daemon);
    fs::write(&segment, early).unwrap();
    for _ in 0..2 {
        assert_eq!(report(daemon.ask("verify").await)["whole"], false);
        daemon.ask("serve --listen 127.0.0.1:0").await.error(1, "DAMAGED");
        let _ = fs::remove_file(&segment);
    }
}
