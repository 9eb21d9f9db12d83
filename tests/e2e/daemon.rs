//! The daemon's life: its folder, crashes, stops and output.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use memhold_client::{
    Change, EventFilter, EventKind, LeaseOptions, NewAgent, Order, Reason, Revision,
};

use crate::rig::{Daemon, in_time, refused, seconds, until};

pub fn last_segment(daemon: &Daemon) -> std::path::PathBuf {
    let files = fs::read_dir(daemon.data().join("log")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "seg")).max().unwrap()
}

#[tokio::test]
async fn the_first_start_makes_a_private_folder_and_a_second_daemon_is_refused() {
    let daemon = Daemon::on_files().await;
    let mode =
        |name: &str| fs::metadata(daemon.data().join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(
        [mode(""), mode("admin.token"), mode("state.redb"), mode("log")],
        [0o700, 0o600, 0o600, 0o700]
    );
    let error = daemon.ask("serve --listen 127.0.0.1:0").await.error(1, "BUSY");
    assert!(error["message"].as_str().unwrap().contains("another daemon"));
    assert_eq!(daemon.ask("status").await.json()["agent"], "admin");
}

#[tokio::test(flavor = "multi_thread")]
async fn durable() {
    let mut daemon = Daemon::start().await;
    let acknowledged = Arc::new(Mutex::new(Vec::new()));
    for round in 1..=4 {
        let writers = (0..32).map(|writer| {
            // No retries, so that nothing that was lost is written again.
            let (client, acknowledged) =
                (daemon.admin().with_retry_for(seconds(0)), acknowledged.clone());
            tokio::spawn(async move {
                for number in 0.. {
                    let line = format!("{round}.{writer}.{number}");
                    let Ok(result) =
                        client.append(&format!("{writer}/{}", number % 8), &line).await
                    else {
                        break;
                    };
                    acknowledged.lock().unwrap().push((result, line));
                }
            })
        });
        let writers: Vec<_> = writers.collect();
        until(async || acknowledged.lock().unwrap().len() >= round * 4000).await;
        daemon.kill().await;
        futures_util::future::try_join_all(writers).await.unwrap();
        daemon.start_again().await;
    }

    let (admin, acknowledged) = (daemon.admin(), acknowledged.lock().unwrap().clone());
    let mut pages = std::collections::HashMap::new();
    for page in admin.list("/").await.unwrap().collect().await.unwrap() {
        pages.insert(page.path.clone(), admin.get(&page.path).await.unwrap().content);
    }
    let logged = admin
        .events(EventFilter::default(), Order::OldestFirst)
        .await
        .unwrap()
        .collect()
        .await
        .unwrap();
    let logged: std::collections::HashSet<_> =
        logged.into_iter().map(|event| (event.revision, event.sha256)).collect();
    for (result, line) in acknowledged {
        assert_eq!(pages[&result.path].lines().filter(|each| *each == line).count(), 1, "{line}");
        assert!(logged.contains(&(result.revision, result.sha256)), "{line}");
    }
}

#[tokio::test]
async fn sigterm_stops_it_cleanly_despite_open_streams_and_waiters() {
    let mut daemon = Daemon::on_files().await;
    let admin = daemon.admin().with_retry_for(seconds(0));
    let _watch = admin.watch("/", None).await.unwrap();
    admin.create("a.md", "").await.unwrap();
    admin.acquire_lease("a.md", LeaseOptions::default().ttl(seconds(3600))).await.unwrap();
    let waiter = admin.clone();
    let waiter = tokio::spawn(async move {
        waiter.acquire_lease("a.md", LeaseOptions::default().wait(seconds(3600))).await
    });
    until(async || admin.leases("/").await.unwrap().next().await.unwrap().unwrap().waiters == 1)
        .await;

    assert_eq!(daemon.stop().await, Some(0));
    refused(in_time(waiter).await.unwrap(), Reason::Unavailable);
    assert!(!daemon.data().join("address").exists());
    daemon.start_again().await;
    assert_eq!(daemon.events(EventKind::Stop).await.len(), 1);
}

#[tokio::test]
async fn a_lost_or_damaged_state_file_is_rebuilt_from_the_log() {
    let mut daemon = Daemon::start().await;
    let ann = daemon.writer("ann").await;
    let first = ann.create("a.md", "one").await.unwrap().revision;
    ann.apply(Change::move_to("a.md", "b.md", first)).await.unwrap();
    let (state, page) = (daemon.data().join("state.redb"), ann.get("b.md").await.unwrap());
    let harms: [fn(&std::path::Path); 3] = [
        |state| fs::remove_file(state).unwrap(),
        |state| fs::write(state, "not a database").unwrap(),
        |state| fs::write(state, &fs::read(state).unwrap()[..5000]).unwrap(),
    ];
    for harm in harms {
        daemon.stop().await;
        harm(&state);
        daemon.start_again().await;
        assert_eq!(ann.get("b.md").await.unwrap(), page);
        assert_eq!(ann.get_at("b.md", first).await.unwrap().path, "a.md");
    }
}

#[tokio::test]
async fn a_torn_tail_is_reported_and_its_revisions_are_not_reused() {
    let mut daemon = Daemon::on_files().await;
    let admin = daemon.admin();
    admin.create("kept.md", "kept").await.unwrap();
    let torn = admin.create("torn.md", "torn").await.unwrap().revision;
    daemon.kill().await;
    // No checkpoint may have seen the batch, or it would be damage.
    for name in ["state.redb", "reached"] {
        let _ = fs::remove_file(daemon.data().join(name));
    }
    let (segment, bytes) = (last_segment(&daemon), fs::read(last_segment(&daemon)).unwrap());
    let last_written = bytes.iter().rposition(|byte| *byte != 0).unwrap();
    fs::write(segment, &bytes[..last_written - 1]).unwrap();
    daemon.start_again().await;

    assert_eq!(admin.get("kept.md").await.unwrap().content, "kept");
    refused(admin.get("torn.md").await, Reason::NotFound);
    refused(admin.watch("/", Some(torn)).await, Reason::Resync);
    let start = daemon.events(EventKind::Start).await.pop().unwrap();
    assert!(start.revision > torn && start.torn_bytes.is_some(), "{start:?}");
    assert!(daemon.trace().contains("set aside an unfinished write"));
    assert_eq!(
        admin.watch("/", Some(Revision(0))).await.unwrap().next_commit().await.unwrap().len(),
        1
    );
}

#[tokio::test]
async fn damaged_events_stop_the_start_and_damaged_text_is_never_served() {
    let mut daemon = Daemon::on_files().await;
    daemon.admin().create("the-path.md", "the text").await.unwrap();
    daemon.stop().await;
    let (segment, whole) = (last_segment(&daemon), fs::read(last_segment(&daemon)).unwrap());
    let flip = |needle: &[u8]| {
        let mut bytes = whole.clone();
        bytes[whole.windows(needle.len()).position(|window| window == needle).unwrap()] ^= 1;
        fs::write(&segment, bytes).unwrap();
    };
    flip(b"the-path.md");
    let error = daemon.ask("serve --listen 127.0.0.1:0").await.error(1, "DAMAGED");
    assert!(error["message"].as_str().unwrap().contains(".seg at byte"), "{error}");

    flip(b"the text");
    daemon.start_again().await;
    refused(daemon.admin().get("the-path.md").await, Reason::Damaged);
    assert!(daemon.trace().contains("fails its checksum"));
}

#[tokio::test]
async fn a_lost_admin_token_is_replaced_and_a_rotated_one_is_kept() {
    let mut daemon = Daemon::on_files().await;
    let first = daemon.admin_token();
    let rotated = daemon.ask("agent rotate admin").await.json();
    daemon.crash_and_restart().await;
    let second = daemon.admin_token();
    assert_eq!(rotated["token"], second.expose());
    daemon.admin().status().await.unwrap();

    fs::remove_file(daemon.data().join("admin.token")).unwrap();
    daemon.crash_and_restart().await;
    daemon.admin().status().await.unwrap();
    for old in [first, second] {
        refused(daemon.client(&old).status().await, Reason::Unauthenticated);
    }
}

#[tokio::test]
async fn tokens_and_text_stay_out_of_the_trace_and_the_tables() {
    let mut daemon = Daemon::on_files().await;
    let token = daemon.admin().add_agent(NewAgent::new("ann")).await.unwrap();
    let ann = daemon.client(&token);
    ann.commit(
        memhold_client::Commit::from(Change::create("agents/ann/a.md", "MARKER one"))
            .message("MARKER two"),
    )
    .await
    .unwrap();
    refused(
        ann.apply(Change::edit("agents/ann/a.md", "MARKER three", "MARKER four")).await,
        Reason::NoMatch,
    );
    refused(
        ann.apply(Change::append_under("other.md", "MARKER five", "MARKER six")).await,
        Reason::Forbidden,
    );
    refused(
        daemon.client(&memhold_client::Token::parse("MARKER-seven").unwrap()).status().await,
        Reason::Unauthenticated,
    );
    daemon.stop().await;

    let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    let (tables, log) = (read(daemon.data().join("state.redb")), read(last_segment(&daemon)));
    assert!(daemon.trace().contains("UNAUTHENTICATED") && tables.contains("agents/ann/a.md"));
    for place in [daemon.trace(), tables, log.replace("MARKER one", "").replace("MARKER two", "")] {
        assert!(
            !place.contains("MARKER")
                && !place.contains(token.expose())
                && !place.contains(daemon.admin_token().expose())
        );
    }
}
