//! PostgreSQL's own failover.

use std::time::Instant;

use memhold_client::{Change, EventKind, Reason, Token};

use super::{count, once};
use crate::chaos::Load;
use crate::rig::{Cluster, Home, Postgres, refused, text_of, until};

pub async fn synchronous(primary: &Postgres) -> Postgres {
    let standby = primary.standby().await;
    primary.set("synchronous_standby_names", "standby").await;
    until(async || primary.sql("SELECT sync_state FROM pg_stat_replication").await == ["sync"])
        .await;
    standby
}

#[tokio::test(flavor = "multi_thread")]
async fn promoting_a_synchronous_standby_loses_nothing() {
    let mut primary = Postgres::start().await;
    // The daemons must not go by this.
    primary.set("synchronous_commit", "off").await;
    let standby = synchronous(&primary).await;
    let cluster = Cluster::start(&primary, 3, &[]).await;
    let load = Load::start(|number| cluster.admin(number as usize)).await;
    load.progress(300).await;

    primary.crash();
    standby.promote().await;
    cluster.redirect_to(&standby);
    load.progress_of_each().await;
    load.check().await;
    for node in 0..3 {
        cluster.at(node).get("end").await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_daemons_leave_a_frozen_primary_for_its_standby_and_do_not_go_back() {
    // With `is_late`, the daemons have been back to the frozen one before the promotion.
    for (options, is_late) in [("", true), ("?connect_timeout=5", false)] {
        let mut primary = Postgres::start().await;
        let standby = synchronous(&primary).await;
        let url = format!(
            "postgres://test@127.0.0.1:{},127.0.0.1:{}/postgres{options}",
            primary.port, standby.port
        );
        let mut cluster = Cluster::start(&primary, 3, &["--postgres", &url]).await;
        let load = Load::start(|number| cluster.admin(number as usize)).await;
        load.progress(300).await;

        primary.freeze().await;
        let frozen = Instant::now();
        until(async || !is_late || cluster[0].troubles().contains("it takes no writes")).await;
        standby.promote().await;
        load.progress_of_each().await;
        println!("every client wrote {:.2?} after the freeze {options}", frozen.elapsed());

        // The first host now takes connections and writes again, but can confirm none.
        primary.thaw();
        let leader = cluster.leader(0).await;
        cluster[leader].kill().await;
        cluster[leader].start_again().await;
        load.progress_of_each().await;
        load.check().await;
        for node in 0..3 {
            cluster.at(node).get("end").await.unwrap();
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_daemons_leave_a_primary_that_answers_and_confirms_nothing() {
    let primary = Postgres::start().await;
    let standby = synchronous(&primary).await;
    let url =
        format!("postgres://test@127.0.0.1:{},127.0.0.1:{}/postgres", primary.port, standby.port);
    let cluster = Cluster::start(&primary, 1, &["--postgres", &url]).await;
    cluster.at(0).append("a.md", "one").await.unwrap();
    standby.set("primary_conninfo", "").await;
    until(async || cluster[0].troubles().contains("lock timeout")).await;
    standby.promote().await;
    cluster.at(0).append("a.md", "two").await.unwrap();
    assert_eq!(text_of(&cluster.at(0), "a.md").await.unwrap().lines().count(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_that_stops_waiting_for_its_standby_is_neither_acknowledged_nor_shown() {
    let primary = Postgres::start().await;
    // The daemons must not go by these.
    primary.set("client_min_messages", "error").await;
    primary.set("synchronous_commit", "off").await;
    let mut standby = synchronous(&primary).await;
    let cluster = Cluster::start(&primary, 2, &["--failover-after", "5s"]).await;
    let leader = cluster.leader(0).await;
    let clients = [leader, leader + 1].map(|node| once(cluster.at(node)));
    clients[0].append("a.md", "safe").await.unwrap();
    let texts = async || primary.sql("SELECT count(*) FROM memhold.texts").await;
    let before = texts().await;

    // Every waiting commit is cancelled, and so reports success.
    standby.crash();
    let cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    let cancelling = until(async || primary.sql(cancel).await.len() == usize::MAX);
    let trying = async {
        let (written, ()) = tokio::join!(
            clients[0].append("a.md", "unsafe"),
            until(async || texts().await != before)
        );
        refused(written, Reason::OutcomeUnknown);
        for client in &clients {
            refused(client.get("a.md").await, Reason::Unavailable);
        }
    };
    // The append is held up until the leader has sent it.
    tokio::select! {
        () = trying => {}
        () = async { until(async || primary.sql(APPEND_WAITS).await.len() == 1).await; cancelling.await } => {}
    }

    standby.start_again().await;
    let text = text_of(&cluster.at(leader + 1), "a.md").await.unwrap();
    assert_eq!(text.lines().collect::<Vec<_>>(), ["safe", "unsafe"]);
}

const APPEND_WAITS: &str = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query LIKE 'SELECT memhold.append%'";

#[tokio::test(flavor = "multi_thread")]
async fn promoting_a_lagging_standby_stops_every_daemon_until_the_loss_is_accepted() {
    let mut primary = Postgres::start().await;
    let mut standby = primary.standby().await;
    let mut cluster = Cluster::start(&primary, 1, &Cluster::NO_FAILOVER).await;
    cluster.at(0).create("kept.md", "kept").await.unwrap();
    let head = "SELECT sequence FROM memhold.logs";
    let replayed = "SELECT replay_lsn >= pg_current_wal_lsn() FROM pg_stat_replication";
    until(async || primary.sql(replayed).await == ["t"]).await;
    assert_eq!(primary.sql(head).await, standby.sql(head).await);
    standby.crash();
    let lost = cluster.at(0).create("lost.md", "lost").await.unwrap().revision;
    primary.crash();
    standby.start_again().await;
    standby.promote().await;

    // A daemon that never saw the lost write goes on, and gives its revision out again.
    let unaware = cluster.add(&standby, &["--failover-after", "1s"]).await;
    cluster.at(unaware).create("later.md", "later").await.unwrap();
    cluster.redirect_to(&standby);
    for node in 0..2 {
        assert_eq!(cluster[node].exit_code().await, Some(1));
        let files = cluster[node].tree("data").into_keys().collect::<Vec<_>>();
        assert!(files.contains(&"state.redb".to_owned()), "{files:?}");
        let why = cluster[node].fail_to_start("DAMAGED").await;
        assert!(why["message"].as_str().unwrap().ends_with(&format!("revision {lost}")), "{why}");
        assert!(why["hint"].as_str().unwrap().contains("--accept-loss"), "{why}");
    }

    let verified = cluster[0].ask(&format!("verify --postgres {}", standby.url())).await;
    assert!(verified.error(1, "DAMAGED")["hint"].as_str().unwrap().contains("--log NAME"));
    // Another log's tokens must not end for a flag that was left out.
    let unnamed = format!("restore --accept-loss --postgres {}", standby.url());
    Home::new().ask(&unnamed).await.error(2, "INVALID");

    let (mended, accept) =
        (Home::new(), format!("restore --accept-loss --log main --postgres {}", standby.url()));
    let jumped = mended.ask(&accept).await.json()["jumped_to"].as_u64().unwrap();
    // The folder that knows of the loss must not stop the others again.
    cluster[0].fail_to_start("INVALID").await;
    cluster[0].discard_folder();
    cluster[0].start_again().await;
    refused(cluster.at(0).status().await, Reason::Unauthenticated);
    cluster.token = Token::parse(&mended.read("data/admin.token").unwrap()).unwrap();
    let admin = cluster.at(0);
    for (path, text) in [("kept.md", Some("kept")), ("lost.md", None), ("later.md", Some("later"))]
    {
        assert_eq!(text_of(&admin, path).await.as_deref(), text);
    }
    assert!(admin.append("new.md", "new").await.unwrap().revision.0 > jumped);
    refused(admin.watch("/", Some(lost)).await, Reason::Resync);
    assert_eq!(count(&admin, EventKind::Jump).await, 1);
    assert_eq!(admin.status().await.unwrap().daemons.len(), 1);

    // An operator may know of a loss that no daemon has seen, but cannot pull the log from under one.
    Home::new().ask(&accept).await.error(1, "BUSY");
    cluster[0].stop().await;
    assert!(Home::new().ask(&accept).await.json()["jumped_to"].as_u64().unwrap() > jumped);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_primary_that_has_lost_its_standby_serves_no_read() {
    let primary = Postgres::start().await;
    let standby = synchronous(&primary).await;
    let mut cluster = Cluster::start(&primary, 1, &[]).await;
    cluster.at(0).create("a.md", "old").await.unwrap();
    standby.promote().await;
    standby.set("synchronous_standby_names", "").await;
    let new = cluster.add(&standby, &[]).await;
    cluster.at(new).apply(Change::edit("a.md", "old", "new")).await.unwrap();

    refused(once(cluster.at(0)).get("a.md").await, Reason::Unavailable);
    let serve =
        format!("serve --listen 127.0.0.1:0 --failover-after 1s --postgres {}", primary.url());
    assert!(Home::new().ask(&serve).await.stderr.contains("waiting for a synchronous standby"));
    cluster.redirect_to(&standby);
    assert_eq!(text_of(&cluster.at(0), "a.md").await.unwrap(), "new");
}
