//! PostgreSQL is away, or its answer is lost.

use memhold_client::{Change, Commit, EventKind, LeaseOptions, Reason};

use super::{count, once};
use crate::rig::http::JSON;
use crate::rig::{Cluster, Postgres, refused, seconds, text_of, until};

#[tokio::test(flavor = "multi_thread")]
async fn without_postgres_nothing_is_served_and_callers_are_told() {
    let mut server = Postgres::start().await;
    let mut cluster = Cluster::start(&server, 2, &Cluster::NO_FAILOVER).await;
    let leader = cluster.leader(0).await;
    let admin = cluster.at(leader);
    admin.create("a.md", "kept").await.unwrap();
    let lease =
        admin.acquire_lease("a.md", LeaseOptions::default().ttl(seconds(600))).await.unwrap();
    let mut watch = once(cluster.at(leader + 1)).watch("/", None).await.unwrap();

    server.crash();
    for node in 0..2 {
        let client = once(cluster.at(node));
        let why = refused(client.get("a.md").await, Reason::Unavailable);
        assert!(why.message.contains("PostgreSQL"), "{why}");
        assert!(cluster[node].http("/readyz").await.contains(" 503 "));
        let health = cluster[node].post(None, "/grpc.health.v1.Health/Check", &[JSON], "").await;
        assert!(health.bytes().await.ends_with(b"\"NOT_SERVING\"}\n"));
        let read = cluster[node].post(
            Some(&cluster.token),
            "/memhold.v1.PageService/GetPage",
            &[JSON],
            "",
        );
        read.await.refusal(503, "UNAVAILABLE").await;
        assert!(cluster[node].http("/healthz").await.contains(" 200 "));
        assert!(cluster[node].http("/metrics").await.contains("memhold_postgres_up 0"));
    }
    for node in 0..2 {
        let client = once(cluster.at(node));
        refused(client.create("b.md", "never").await, Reason::Unavailable);
        refused(client.renew_lease("a.md", lease.fence).await, Reason::Unavailable);
    }
    refused(watch.next_commit().await, Reason::Unavailable);
    cluster[leader + 1].stop().await;
    cluster[leader + 1].fail_to_start("UNAVAILABLE").await;

    server.start_again().await;
    cluster.redirect_to(&server);
    admin.renew_lease("a.md", lease.fence).await.unwrap();
    assert_eq!(text_of(&admin, "a.md").await.unwrap(), "kept");
    assert_eq!(text_of(&admin, "b.md").await, None);
    assert_eq!(count(&admin, EventKind::Start).await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_append_whose_answer_is_lost_is_found_and_applied_once() {
    let server = Postgres::start().await;
    let cluster = Cluster::start(&server, 1, &Cluster::NO_FAILOVER).await;
    let admin = cluster.at(0);
    admin.create("a.md", "").await.unwrap();
    let stored = async || server.sql("SELECT count(*) FROM memhold.texts").await;
    let sleepers = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    let is_waiting = async || server.sql(sleepers).await.len() == 1;
    let before = stored().await;

    // This holds the append until its answer is sure to be lost.
    let gate = "CREATE TABLE gate ();
        CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            WHILE NOT EXISTS (TABLE gate) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN NEW; END $$;
        CREATE TRIGGER wait BEFORE INSERT ON memhold.texts FOR EACH ROW EXECUTE FUNCTION wait()";
    server.sql(gate).await;
    let (hasty, append) = (once(admin.clone()), Commit::new([Change::append("a.md", "once")]));
    let (written, ()) = tokio::join!(hasty.commit(append), async {
        until(is_waiting).await;
        cluster[0].database.set(|line| line.holds_replies = true);
        server.sql("INSERT INTO gate DEFAULT VALUES").await;
        until(async || stored().await != before).await;
        cluster[0].database.set(|line| (line.holds_replies, line.resets) = (false, 1));
    });
    written.unwrap();
    assert_eq!(text_of(&admin, "a.md").await.unwrap().trim(), "once");
    assert_eq!(count(&admin, EventKind::Start).await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_text_that_is_out_of_reach_is_not_taken_for_an_empty_one() {
    let server = Postgres::start().await;
    let mut cluster = Cluster::start(&server, 1, &Cluster::NO_FAILOVER).await;
    cluster.at(0).create("a.md", "---\ndescription: Said\n---\nzebra").await.unwrap();
    server.sql("ALTER TABLE memhold.texts RENAME TO away").await;
    let new = cluster.add(&server, &Cluster::NO_FAILOVER).await;
    let (hasty, patient) = (once(cluster.at(new)), cluster.at(new));
    refused(hasty.search("zebra", Default::default()).await, Reason::Unavailable);
    refused(hasty.list("/").await, Reason::Unavailable);
    server.sql("ALTER TABLE memhold.away RENAME TO texts").await;
    assert_eq!(patient.search("zebra", Default::default()).await.unwrap().len(), 1);
}
