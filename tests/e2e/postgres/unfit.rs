//! Daemons that reach PostgreSQL and still cannot serve, or are not set up alike.

use memhold_client::{EventKind, Reason};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use super::{count, once};
use crate::chaos::Load;
use crate::rig::http::JSON;
use crate::rig::{Cluster, Fault, Home, InProcess, Postgres, TcpLink, refused, seconds, until};

/// Adds a daemon that the others reach only through the link that is returned.
async fn add_behind_link(cluster: &mut Cluster, server: &Postgres) -> TcpLink {
    let link = TcpLink::to(0).await;
    let at =
        cluster.add(server, &["--advertise", &format!("http://127.0.0.1:{}", link.port)]).await;
    link.redirect_to(cluster[at].url().rsplit(':').next().unwrap().parse().unwrap());
    link
}

async fn leads(cluster: &Cluster, at: usize) -> bool {
    cluster[at].http("/metrics").await.contains("\nmemhold_leader 1")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_its_peers_cannot_reach_gives_the_lead_away() {
    let server = Postgres::start().await;
    let mut cluster = Cluster::start(&server, 1, &[]).await;
    let link = add_behind_link(&mut cluster, &server).await;
    cluster[0].stop().await;
    until(async || leads(&cluster, 1).await).await;
    cluster[0].start_again().await;
    cluster.add(&server, &[]).await;
    let load = Load::start(|number| cluster.at(2 * number as usize % 4)).await;
    load.progress(50).await;

    link.cut(true);
    load.progress_of_each().await;
    load.check().await;
    assert!(!leads(&cluster, 1).await);
    assert!(cluster[1].troubles().contains("most of the other daemons cannot reach it"));
    cluster[1].put("data/admin.token", cluster.token.expose());
    assert!(
        cluster[1].run(&["status"]).await.ok().contains("cannot be reached by 2 of the others")
    );
    // It still reaches the new leader, and so serves whoever reaches it.
    cluster.at(1).append("a.md", "forwarded").await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn where_no_daemon_reaches_another_the_lead_stays_and_the_follower_says_so() {
    let server = Postgres::start().await;
    let mut cluster = Cluster::start(&server, 1, &[]).await;
    let links = [
        add_behind_link(&mut cluster, &server).await,
        add_behind_link(&mut cluster, &server).await,
    ];
    cluster[0].stop().await;
    cluster.at(1).create("a.md", "text").await.unwrap();
    let leader = if leads(&cluster, 1).await { 1 } else { 2 };
    let (follower, starts) = (&cluster[3 - leader], count(&cluster.at(1), EventKind::Start).await);

    links.iter().for_each(|link| link.cut(true));
    until(async || follower.http("/readyz").await.contains(" 503 ")).await;
    assert!(follower.http("/metrics").await.contains("\nmemhold_leader_reachable 0"));
    assert!(follower.troubles().contains("cannot reach the leader at http://127.0.0.1"));
    let client = once(cluster.at(3 - leader));
    assert!(
        refused(client.append("a.md", "more").await, Reason::Unavailable)
            .hint
            .contains("--advertise")
    );
    client.get("a.md").await.unwrap();
    let admin = cluster.at(leader);
    until(async || admin.status().await.unwrap().daemons[1].leader_trouble.is_some()).await;
    cluster[leader].put("data/admin.token", cluster.token.expose());
    assert!(
        cluster[leader].run(&["status"]).await.ok().contains("cannot reach the leader: no answer")
    );
    until(async || cluster[leader].troubles().contains("cannot reach the daemon at")).await;
    admin.append("a.md", "more").await.unwrap();
    assert_eq!(count(&admin, EventKind::Start).await, starts);

    links.iter().for_each(|link| link.cut(false));
    until(async || follower.http("/readyz").await.contains(" 200 ")).await;
    cluster.at(3 - leader).append("a.md", "again").await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_whose_disk_is_full_gives_the_lead_away_once_another_can_take_it() {
    let server = Postgres::start().await;
    let full = InProcess::start_on(Some(server.url())).await;
    let admin = full.admin();
    full.set(Fault::NoRoomForTables);
    let is_failing =
        async || admin.status().await.unwrap().daemons.iter().any(|it| it.disk_failing);
    until(async || {
        full.pass(seconds(2)).await;
        is_failing().await
    })
    .await;

    let home = Home::new();
    let flags = ["--postgres", &server.url(), "--log", &full.log_name(), "--failover-after", "60s"];
    let _other = home.serve("data", &flags).await;
    until(async || home.http("/metrics").await.contains("\nmemhold_leader 1")).await;
    admin.append("a.md", "forwarded").await.unwrap();
    assert!(full.run(&["status"]).await.ok().contains("cannot write its data folder"));
    full.set(Fault::None);
    until(async || !is_failing().await).await;
    assert_eq!(count(&admin, EventKind::Start).await, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn daemons_notice_settings_that_differ() {
    let server = Postgres::start().await;
    let flags = |retention, hosts: [&'static str; 2]| {
        [
            "--failover-after",
            "60s",
            "--retention",
            retention,
            "--allow-host",
            hosts[0],
            "--allow-host",
            hosts[1],
        ]
    };
    let mut cluster = Cluster::start(&server, 1, &flags("2d", ["a", "b"])).await;
    let alike = cluster.add(&server, &flags("48h", ["b", "a"])).await;
    let odd =
        cluster.add(&server, &[&flags("3d", ["a", "b"])[..], &["--quota", "1GiB"]].concat()).await;

    let daemons = cluster.at(alike).status().await.unwrap().daemons;
    let differing = daemons.iter().filter(|daemon| !daemon.differing_settings.is_empty());
    let differing =
        Vec::from_iter(differing.map(|it| (it.address.clone(), it.differing_settings.join(" "))));
    assert_eq!(differing, [(cluster[odd].url(), "quota retention".to_owned())]);
    for (at, count) in [(alike, 0), (odd, 2)] {
        assert!(
            cluster[at]
                .http("/metrics")
                .await
                .contains(&format!("\nmemhold_differing_settings {count}"))
        );
    }
    until(async || {
        cluster[0].troubles().contains("retention is 2days here, and 3days on the daemon at")
    })
    .await;
    assert_eq!(cluster[odd].troubles().matches("retention is 3days here").count(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn probes_answer_during_a_long_start() {
    let server = Postgres::start().await;
    let mut cluster = Cluster::start(&server, 1, &Cluster::NO_FAILOVER).await;
    cluster.at(0).create("a.md", "kept").await.unwrap();
    cluster[0].stop().await;
    let holder = server.connect("test").await;
    holder.batch_execute("BEGIN; LOCK memhold.batches").await.unwrap();

    // The daemon has no address to publish until it serves, so the test chooses one.
    let (home, probing) = (Home::new(), Home::new());
    let address =
        std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let flags =
        ["serve", "--listen", &address, "--postgres", &server.url(), "--failover-after", "120s"];
    let _daemon = home.command(&flags).spawn().unwrap();
    probing.put("data/address", format!("http://{address}\n"));
    until(async || std::net::TcpStream::connect(&address).is_ok()).await;
    assert!(probing.http("/healthz").await.contains(" 200 "));
    let ready = probing.http("/readyz").await;
    assert!(ready.contains(" 503 ") && ready.contains("is starting"), "{ready}");
    assert!(probing.http("/metrics").await.contains("\nmemhold_starting 1"));
    let health =
        HealthClient::new(probing.channel().await).check(HealthCheckRequest::default()).await;
    assert_eq!(health.unwrap().into_inner().status(), ServingStatus::NotServing);
    let health = probing.post(None, "/grpc.health.v1.Health/Check", &[JSON], "").await;
    health.refusal(503, "UNAVAILABLE").await;
    let client = memhold_client::Client::builder().address(&address).token(cluster.token.clone());
    let client = client.build().unwrap();
    let why = refused(once(client.clone()).append("a.md", "early").await, Reason::Unavailable);
    assert!(why.message.contains("is starting"), "{why}");

    holder.batch_execute("COMMIT").await.unwrap();
    assert_eq!(client.with_retry_for(seconds(100)).get("a.md").await.unwrap().content, "kept");
    assert!(probing.http("/metrics").await.contains("\nmemhold_starting 0"));
}
