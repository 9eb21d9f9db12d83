//! What a caller may not read shows nowhere.

use memhold_client::{
    AssignOptions, Change, Client, EventFilter, EventKind, GrantChanges, LeaseOptions, Level,
    NewAgent, Order, Reason, Revision,
};

use crate::rig::{Daemon, InProcess, in_time, refused, seconds};
use crate::watches::{next, paths};

#[tokio::test]
async fn hidden_pages_show_in_no_list_and_no_error() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    admin.create("open/a.md", "").await.unwrap();
    admin.create("open/secret/b.md", "").await.unwrap();
    admin.acquire_lease("open/secret/b.md", LeaseOptions::default()).await.unwrap();
    daemon.agent("spy", &[("open/secret/", Level::Write)]).await;
    let boss =
        daemon.agent("boss", &[("open/", Level::Manage), ("open/secret/", Level::None)]).await;

    let mut seen = format!("{:?}", boss.list("/").await.unwrap().collect().await.unwrap());
    seen += &format!("{:?}", boss.owners("/").await.unwrap().collect().await.unwrap());
    seen += &format!("{:?}", boss.leases("/").await.unwrap().collect().await.unwrap());
    seen += &format!("{:?}", boss.agents().await.unwrap().collect().await.unwrap());
    seen += &format!(
        "{:?}",
        boss.events(EventFilter::default(), Order::OldestFirst)
            .await
            .unwrap()
            .collect()
            .await
            .unwrap()
    );
    seen += &format!("{:?}", next(&mut boss.watch("/", Some(Revision(0))).await.unwrap()).await);
    assert!(seen.contains("open/a.md") && !seen.contains("secret"), "{seen}");

    let answers = async |path: &str| {
        let refusals = [
            boss.get(path).await.err(),
            boss.get_at(path, Revision(3)).await.err(),
            boss.history(path, Order::OldestFirst, None).await.err(),
            boss.append(path, "x").await.err(),
            boss.acquire_lease(path, LeaseOptions::default()).await.err(),
            boss.break_lease(path, None, "").await.err(),
            boss.unassign(path, None).await.err(),
        ];
        assert!(
            refusals.iter().all(|refusal| refusal.as_ref().unwrap().reason == Reason::Forbidden)
        );
        format!("{refusals:?}").replace(path, "PATH")
    };
    assert_eq!(answers("open/secret/b.md").await, answers("open/secret/missing.md").await);
}

#[tokio::test]
async fn a_half_visible_move_shows_as_a_create_or_a_delete() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let reader = daemon.agent("reader", &[("secret/", Level::None)]).await;
    let mut watch = reader.watch("/", None).await.unwrap();
    let hidden = admin.create("secret/a.md", "password").await.unwrap().revision;
    let base =
        admin.apply(Change::replace("secret/a.md", "harmless", hidden)).await.unwrap().revision;
    let base = admin.apply(Change::move_to("secret/a.md", "a.md", base)).await.unwrap().revision;

    refused(reader.get_at("a.md", hidden).await, Reason::NotFound);
    assert_eq!(admin.get_at("a.md", hidden).await.unwrap().content, "password");
    assert_eq!(reader.blame("a.md", None).await.unwrap()[0].event.revision, base);
    admin.assign("a.md", "reader", AssignOptions::default()).await.unwrap();
    refused(reader.apply(Change::revert("a.md", hidden, base)).await, Reason::NotFound);
    admin.assign("a.md", "admin", AssignOptions::default()).await.unwrap();
    admin.apply(Change::move_to("a.md", "secret/b.md", base)).await.unwrap();

    let watched = [next(&mut watch).await, next(&mut watch).await].concat();
    assert_eq!(
        watched,
        reader.history("a.md", Order::OldestFirst, None).await.unwrap().collect().await.unwrap()
    );
    assert_eq!(
        watched.iter().map(|event| event.kind).collect::<Vec<_>>(),
        [EventKind::Create, EventKind::Delete]
    );
    assert!(paths(&watched) == ["a.md", "a.md"] && !format!("{watched:?}").contains("secret"));
}

#[tokio::test]
async fn open_streams_follow_changes_of_grants_and_tokens() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let boss = daemon.agent("boss", &[("/", Level::None), ("a/", Level::Manage)]).await;
    let mut watch = boss.watch("/", None).await.unwrap();
    let mut log = boss.follow_events(EventFilter::default().kinds([EventKind::Create]));

    for (round, visible) in ["a/", "b/"].into_iter().enumerate() {
        for folder in ["a/", "b/"] {
            admin.create(&format!("{folder}{round}"), "").await.unwrap();
        }
        // A marker after both shows that the hidden one was passed over, and not merely late.
        admin.create(&format!("{visible}marker"), "").await.unwrap();
        let expected = [format!("{visible}{round}"), format!("{visible}marker")];
        assert_eq!(paths(&[next(&mut watch).await, next(&mut watch).await].concat()), expected);
        let mut logged = Vec::new();
        while logged.len() < 2 {
            logged.extend(in_time(log.next_events()).await.unwrap());
        }
        assert_eq!(paths(&logged), expected);
        admin
            .set_grants(
                "boss",
                GrantChanges::default().grant("a/", Level::None).grant("b/", Level::Manage),
            )
            .await
            .unwrap();
    }

    admin.revoke_tokens("boss", None).await.unwrap();
    admin.create("b/late", "").await.unwrap();
    refused(in_time(watch.next_commit()).await, Reason::Unauthenticated);
    refused(in_time(log.next_events()).await, Reason::Unauthenticated);
}

#[tokio::test]
async fn tokens_expire_rotate_and_outlive_a_restart() {
    let mut daemon = InProcess::start().await;
    let admin = daemon.admin();
    let brief =
        daemon.client(&admin.add_agent(NewAgent::new("ann").token_ttl(seconds(60))).await.unwrap());
    brief.append("agents/ann/a.md", "opens the commit stream").await.unwrap();
    daemon.advance(seconds(60));
    refused(brief.append("agents/ann/a.md", "x").await, Reason::Unauthenticated);

    // Tokens are stored by hash, and one of these starts with the byte at the very end of the keys.
    let mut tokens = vec![admin.add_token("ann", None).await.unwrap()];
    let mut raw = memhold_proto::v1::agent_service_client::AgentServiceClient::new(
        daemon.raw(&daemon.admin_token()).await,
    );
    let candidates =
        (0..).map(|number| memhold_client::Token::parse(&format!("token-{number}")).unwrap());
    tokens.extend(candidates.filter(|token| token.sha256().0[0] == 0xFF).take(1));
    let token_sha256 = tokens[1].sha256().to_string();
    raw.add_token(memhold_proto::v1::AddTokenRequest {
        name: "ann".into(),
        token_sha256,
        ..Default::default()
    })
    .await
    .unwrap();
    daemon.restart().await;
    for token in &tokens {
        assert_eq!(daemon.client(token).status().await.unwrap().agent.tokens, 2);
    }

    let rotated = admin.rotate_token("ann", None).await.unwrap();
    refused(daemon.client(&tokens[0]).status().await, Reason::Unauthenticated);
    daemon.client(&rotated).append("agents/ann/a.md", "still its page").await.unwrap();
}

#[tokio::test]
async fn only_admin_acts_as_another_and_only_managers_read_the_log() {
    let daemon = Daemon::start().await;
    let token = daemon.admin().add_agent(NewAgent::new("ann")).await.unwrap();
    let as_agent = |name: &str| Client::builder().data(daemon.data()).act_as(name);
    refused(
        as_agent("admin").token(token.clone()).build().unwrap().status().await,
        Reason::Forbidden,
    );
    refused(
        daemon.client(&token).events(EventFilter::default(), Order::OldestFirst).await,
        Reason::Forbidden,
    );

    let ann = as_agent("ANN").session("窗口 1%").build().unwrap();
    refused(ann.create("elsewhere.md", "").await, Reason::Forbidden);
    ann.create("agents/ann/a.md", "").await.unwrap();
    let event = daemon.events(EventKind::Create).await.remove(0);
    assert_eq!(
        [event.agent, event.via, event.session].map(Option::unwrap),
        ["ann", "admin", "窗口 1%"]
    );
}

#[tokio::test]
async fn the_admin_token_goes_only_to_its_own_daemon_and_never_stands_in() {
    let (mut daemon, other) = (Daemon::start().await, Daemon::start().await);
    let error =
        daemon.ask(&format!("status --addr {}", other.url())).await.error(1, "UNAUTHENTICATED");
    assert!(error["message"].as_str().unwrap().contains("only for that folder's daemon"));
    assert!(!other.trace().contains("UNAUTHENTICATED"));
    daemon.ask(&format!("status --addr {}", daemon.url())).await.ok();

    for token in ["", "wrong"] {
        let mut command = daemon.command(&["--json", "status"]);
        command.env("MEMHOLD_TOKEN", token);
        crate::rig::Output::of(command, "").await.error(1, "UNAUTHENTICATED");
    }

    // A killed daemon leaves its address behind, and another program may take the port.
    daemon.kill().await;
    std::fs::write(daemon.data().join("address"), other.url()).unwrap();
    daemon.ask("status --retry-for 0").await.error(3, "UNAVAILABLE");
    assert!(!other.trace().contains("UNAUTHENTICATED"));
}
