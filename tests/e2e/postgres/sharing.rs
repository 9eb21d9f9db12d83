//! What the daemons of one log have in common, and what the logs of one database do not.

use memhold_client::{Change, NewAgent, Reason, Revision, Token};
use serde_json::json;

use crate::rig::{Cluster, Postgres, refused, text_of, until};
use crate::watches::next;

#[tokio::test(flavor = "multi_thread")]
async fn daemons_that_start_together_make_one_admin_and_one_leader() {
    let server = Postgres::start().await;
    let mut cluster = Cluster::start(&server, 4, &Cluster::NO_FAILOVER).await;
    let leader = cluster.leader(0).await;
    let written = cluster.at(leader + 1).create("a.md", "text").await.unwrap().revision;
    for node in 0..4 {
        assert_eq!(cluster.at(node).get("a.md").await.unwrap().revision, written);
        assert!(cluster[node].read("data/admin.token.staged").is_none());
        let leads = format!("memhold_leader {}", u8::from(node == leader));
        assert!(cluster[node].http("/metrics").await.contains(&leads));
    }
    let status = async || cluster[leader].ask("status").await.json();
    until(async || status().await["daemons"].as_array().unwrap().iter().all(|it| it["lag"] == 0))
        .await;
    let first = &status().await["daemons"][0];
    assert_eq!([&first["leader"], &first["answering"]], [true, true]);
    assert_eq!(first["address"], json!(cluster[leader].url()));
    let shown = cluster[leader].run(&["status"]).await.ok();
    assert_eq!(shown.matches("0 revisions behind").count(), 3, "{shown}");
    let lag =
        format!("memhold_follower_lag_revisions{{daemon=\"{}\"}} 0", cluster[leader + 1].url());
    assert!(cluster[leader].http("/metrics").await.contains(&lag));

    // A link from one daemon signs in at another, and the console is the leader's.
    let link = cluster.at(leader + 1).console_link().await.unwrap();
    let signed_in = cluster[leader + 2].http(&link[link.find("/sign-in").unwrap()..]).await;
    let cookie = signed_in.lines().find_map(|line| line.strip_prefix("set-cookie: ")).unwrap();
    let cookie = format!("Cookie: {}\r\n", cookie.split(';').next().unwrap());
    let overview = cluster[leader + 2].http_with("/", &cookie).await;
    assert_eq!([">leader<", ">follower<"].map(|tag| overview.matches(tag).count()), [1, 3]);

    let new = cluster.add(&server, &["--new-admin-token"]).await;
    refused(cluster.at(leader).status().await, Reason::Unauthenticated);
    cluster.token = Token::parse(&cluster[new].read("data/admin.token").unwrap()).unwrap();
    cluster.at(leader).append("a.md", "more").await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn logs_in_one_database_are_separate_stores() {
    let server = Postgres::start().await;
    let (red, blue) = tokio::join!(
        Cluster::start(&server, 1, &["--log", "red"]),
        Cluster::start(&server, 1, &["--log", "Blue"]),
    );
    red.at(0).create("a.md", "red").await.unwrap();
    blue.at(0).create("a.md", "blue").await.unwrap();
    refused(blue[0].client(&red.token).status().await, Reason::Unauthenticated);
    let base = red.at(0).get("a.md").await.unwrap().revision;
    red.at(0).apply(Change::delete("a.md", base)).await.unwrap();
    red.at(0).purge("a.md").await.unwrap();
    assert_eq!(
        server.sql("SELECT encode(body, 'escape') FROM memhold.texts ORDER BY body").await,
        ["blue", ""]
    );
    assert_eq!(blue.at(0).status().await.unwrap().log.unwrap(), "blue");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_purge_reaches_every_daemon_even_one_that_was_down() {
    let server = Postgres::start().await;
    let mut cluster = Cluster::start(&server, 3, &Cluster::NO_FAILOVER).await;
    let leader = cluster.leader(0).await;
    let admin = cluster.at(leader);
    // With other pages in it, the index's segment outlives the edit.
    let others = (0..50).map(|number| Change::create(format!("{number}.md"), "filler"));
    let all = memhold_client::Commit::new(
        others.chain([Change::create("a.md", "[[qzxsecretword]] stays")]),
    );
    let first = admin.commit(all).await.unwrap().revision;
    for node in 0..3 {
        cluster.at(node).get("a.md").await.unwrap();
        assert_eq!(
            cluster.at(node).search("qzxsecretword", Default::default()).await.unwrap().len(),
            1
        );
        assert!(!cluster[node].holding("data", "zxsecretword").is_empty());
    }
    cluster[leader + 2].stop().await;
    admin.apply(Change::edit("a.md", "qzxsecretword", "this")).await.unwrap();
    admin.purge("a.md").await.unwrap();
    let rows = "SELECT count(*) FROM memhold.texts WHERE position('zxsecretword' IN body) > 0";
    assert_eq!(server.sql(rows).await, ["0"]);
    for node in [leader, leader + 1] {
        assert_eq!(cluster[node].holding("data", "zxsecretword"), [""; 0]);
    }
    cluster[leader + 2].start_again().await;
    until(async || cluster[leader + 2].holding("data", "zxsecretword").is_empty()).await;
    for node in 0..3 {
        refused(cluster.at(node).get_at("a.md", first).await, Reason::Erased);
        assert_eq!(text_of(&cluster.at(node), "a.md").await.unwrap(), "[[this]] stays");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trace_has_the_reads_of_every_daemon() {
    let server = Postgres::start().await;
    let mut cluster = Cluster::start(&server, 3, &Cluster::NO_FAILOVER).await;
    cluster.at(0).create("a.md", "text").await.unwrap();
    for node in 0..3 {
        let token =
            cluster.at(node).add_agent(NewAgent::new(format!("reader-{node}"))).await.unwrap();
        cluster[node].client(&token).get("a.md").await.unwrap();
    }
    cluster[1].stop().await;
    let trace = cluster.at(0).trace("a.md", None).await.unwrap();
    let readers: Vec<_> = trace.readers.iter().map(|reader| reader.agent.as_str()).collect();
    assert_eq!(readers, ["reader-0", "reader-1", "reader-2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_daemon_that_has_just_joined_serves_a_watch_from_the_start() {
    let server = Postgres::start().await;
    let mut cluster = Cluster::start(&server, 1, &Cluster::NO_FAILOVER).await;
    let before = cluster.at(0).create("a.md", "before").await.unwrap().revision;
    let new = cluster.add(&server, &Cluster::NO_FAILOVER).await;
    let mut watch = cluster.at(new).watch("/", Some(Revision(0))).await.unwrap();
    let after = cluster.at(0).append("a.md", "after").await.unwrap().revision;
    for revision in [before, after] {
        assert_eq!(next(&mut watch).await[0].revision, revision);
    }
}
