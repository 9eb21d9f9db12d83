//! Proposals: filing, review and acceptance.

use memhold_client::{
    AcceptOptions, Act, Change, Client, Commit, EventKind, LeaseOptions, Level, NewProposal,
    NewSource, ProposalState, Reason, SearchOptions, Turn, TurnKind, Undo,
};
use serde_json::json;

use crate::cli::pick;
use crate::rig::{Daemon, create_all, in_time, refused, text_of};

async fn file(client: &Client, changes: impl IntoIterator<Item = Change>) -> u64 {
    client
        .propose(changes.into_iter().fold(NewProposal::new("why"), NewProposal::change))
        .await
        .unwrap()
        .proposal
        .id
}

async fn accept(client: &Client, id: u64) -> memhold_client::Result<memhold_client::Proposal> {
    client.accept(id, AcceptOptions::default()).await
}

#[tokio::test]
async fn deleting_23_of_30_pages_changes_nothing_before_review_and_one_undo_restores_all() {
    let mut daemon = Daemon::start().await;
    let (admin, ann, dreamer) =
        (daemon.admin(), daemon.writer("ann").await, daemon.agent("dreamer", &[]).await);
    let base = ann
        .commit(Commit::new(
            (0..30).map(|at| Change::create(format!("n/{at}"), format!("note {at}"))),
        ))
        .await
        .unwrap()
        .revision;
    let pages = async || pick(&daemon.ask("ls").await.lines(), "path id sha256 owner");
    let before = pages().await;
    let id = file(&dreamer, (0..23).map(|at| Change::delete(format!("n/{at}"), base))).await;
    refused(accept(&dreamer, id).await, Reason::Forbidden);
    assert_eq!(pages().await, before);

    daemon.crash_and_restart().await;
    let pages = async || pick(&daemon.ask("ls").await.lines(), "path id sha256 owner");
    let review = admin.review(id).await.unwrap();
    assert_eq!(
        (review.pages.len(), review.lost.len(), &*review.pages[3].removed),
        (23, 23, &["note 3".to_owned()][..])
    );
    let commit = admin
        .accept(id, AcceptOptions::default().shown(review.digest))
        .await
        .unwrap()
        .revision
        .unwrap();
    let event = daemon.events(EventKind::Delete).await.pop().unwrap();
    assert_eq!(
        (event.act, event.proposal, pages().await.as_array().unwrap().len()),
        (Some(Act::Accept), Some(id), 7)
    );
    refused(accept(&admin, id).await, Reason::Conflict);
    admin.apply_undo(Undo::default().commits([commit]), "", drop).await.unwrap();
    assert_eq!(pages().await, before);
}

#[tokio::test]
async fn what_the_owner_writes_meanwhile_survives_or_the_proposal_is_stale() {
    let daemon = Daemon::start().await;
    let (admin, ann, dreamer) =
        (daemon.admin(), daemon.writer("ann").await, daemon.agent("dreamer", &[]).await);
    let base = ann.create("a.md", "- old\n- kept").await.unwrap().revision;
    ann.append("a.md", "- while it thought").await.unwrap();
    let rewrite = file(&dreamer, [Change::replace("a.md", "- new\n- kept", base)]).await;
    let rival = file(&dreamer, [Change::replace("a.md", "- other\n- kept", base)]).await;
    let deletion = file(&dreamer, [Change::delete("a.md", base)]).await;
    let shown = admin.review(rewrite).await.unwrap().digest;
    ann.append("a.md", "- while it waited").await.unwrap();

    refused(
        admin
            .accept(
                rewrite,
                AcceptOptions::default().shown(admin.review(rival).await.unwrap().digest),
            )
            .await,
        Reason::Conflict,
    );
    admin.accept(rewrite, AcceptOptions::default().shown(shown)).await.unwrap();
    assert_eq!(
        pick(&daemon.ask("proposal ls").await.lines(), "state"),
        json!([["stale"], ["stale"]])
    );
    for id in [rival, deletion] {
        assert!(refused(accept(&admin, id).await, Reason::Conflict).message.contains("stale"));
    }
    assert_eq!(
        text_of(&ann, "a.md").await.unwrap(),
        "- new\n- kept\n- while it thought\n- while it waited"
    );
    assert_eq!(
        pick(&daemon.ask("proposal ls --all").await.lines(), "state reviewer"),
        json!([["accepted", "admin"], ["stale", "admin"], ["stale", "admin"]])
    );
}

#[tokio::test]
async fn review_lists_a_port_that_a_merge_drops_and_one_that_it_invents() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    create_all(
        &admin,
        &[("a.md", "- db on port 5432\n"), ("b.md", "- db since 2026-01-10, see [[ops]]\n")],
    )
    .await;
    let base = admin.get("a.md").await.unwrap().revision;
    let id = file(
        &admin,
        [
            Change::replace("a.md", "- db since 2026-01-10 on 6543, see [[ops]]\n", base),
            Change::delete("b.md", base),
        ],
    )
    .await;
    let review = daemon.ask(&format!("proposal show {id}")).await.json();
    assert_eq!(
        (&review["lost"], &review["unsupported"]),
        (
            &json!([{"kind": "number", "text": "5432"}]),
            &json!([{"kind": "number", "text": "6543"}])
        )
    );
    let shown = daemon.run(&["proposal", "show", &id.to_string()]).await.ok();
    assert!(shown.contains("  -- db on port 5432\n") && shown.contains("no evidence"), "{shown}");
}

#[tokio::test]
async fn a_refused_change_is_kept_once_and_its_owner_hears_of_it() {
    let mut daemon = Daemon::start().await;
    let (ann, bob, eve) =
        (daemon.writer("ann").await, daemon.writer("bob").await, daemon.writer("eve").await);
    ann.create("a.md", "ann's").await.unwrap();
    let (mut watch, mut others) =
        (ann.watch("/", None).await.unwrap(), eve.watch("/", None).await.unwrap());
    let line = "--as bob append a.md walrus --or-propose --request-id r1";
    let id = daemon.ask(line).await.error(1, "NOT_OWNER")["proposal"].as_u64().unwrap();
    daemon.crash_and_restart().await;
    for line in [line, "--as bob append a.md walrus --or-propose"] {
        assert_eq!(daemon.ask(line).await.error(1, "NOT_OWNER")["proposal"], id);
    }

    let event = in_time(watch.next_commit()).await.unwrap().remove(0);
    assert_eq!(
        (event.kind, event.proposal, ann.status().await.unwrap().proposals),
        (EventKind::Propose, Some(id), 1)
    );
    let brief = ann.brief(Default::default()).await.unwrap().text;
    assert!(
        brief.starts_with("Proposals that wait for your review: 1.") && !brief.contains("walrus")
    );
    assert!(ann.search("walrus", SearchOptions::default()).await.unwrap().is_empty());
    refused(eve.review(id).await, Reason::NotFound);
    refused(accept(&bob, id).await, Reason::Forbidden);

    accept(&ann, id).await.unwrap();
    assert_eq!(text_of(&bob, "a.md").await.unwrap(), "ann's\nwalrus");
    assert_eq!(in_time(others.next_commit()).await.unwrap()[0].kind, EventKind::Append);
    let reader = daemon.agent("reader", &[("/", Level::Read)]).await;
    assert_eq!(
        refused(
            reader.commit(Commit::from(Change::append("a.md", "x")).or_propose(true)).await,
            Reason::NotOwner
        )
        .proposal,
        None
    );
}

#[tokio::test]
async fn accepting_respects_leases_and_owners() {
    let daemon = Daemon::start().await;
    let (admin, ann, dreamer) =
        (daemon.admin(), daemon.writer("ann").await, daemon.agent("dreamer", &[]).await);
    ann.create("a.md", "one").await.unwrap();
    let fence = ann.acquire_lease("a.md", LeaseOptions::default()).await.unwrap().fence;
    let id = file(&dreamer, [Change::append("a.md", "two")]).await;
    refused(accept(&admin, id).await, Reason::LeaseHeld);
    refused(admin.accept(id, AcceptOptions::default().fence(fence)).await, Reason::NotOwner);
    ann.accept(id, AcceptOptions::default().fence(fence)).await.unwrap();

    daemon.ask("lease break a.md").await.ok();
    let late = Commit::from(Change::append("a.md", "late").fence(fence)).or_propose(true);
    let id = refused(ann.commit(late).await, Reason::LeaseLost).proposal.unwrap();
    refused(accept(&ann, id).await, Reason::Forbidden);
    refused(admin.accept(id, AcceptOptions::default().fence(fence)).await, Reason::LeaseLost);
    accept(&admin, id).await.unwrap();

    let id = dreamer
        .propose(
            NewProposal::new("why")
                .change(Change::create("new.md", "x"))
                .promote("new.md", "A line", None),
        )
        .await
        .unwrap()
        .proposal
        .id;
    accept(&admin, id).await.unwrap();
    let fix = r#"{"kind": "edit", "path": "a.md", "old": "one", "new": "One"}"#;
    daemon.feed("--as dreamer propose -m typo --accept", fix).await.error(1, "FORBIDDEN");
    let fixed = daemon.feed("propose -m typo --accept", fix).await.json();
    assert_eq!((&fixed["state"], &fixed["revision"]), (&json!("accepted"), &fixed["id"]));
    assert_eq!(
        pick(&daemon.ask("ls").await.lines(), "path owner"),
        json!([["a.md", "ann"], ["new.md", "admin"]])
    );
    assert_eq!(
        (
            text_of(&ann, "a.md").await.unwrap(),
            daemon.ask("promotions").await.json()["line"].clone()
        ),
        ("One\ntwo\nlate".into(), json!("A line"))
    );
}

#[tokio::test]
async fn open_proposals_are_bounded() {
    let daemon = Daemon::start().await;
    let dreamer = daemon.agent("dreamer", &[]).await;
    let ids = futures_util::future::join_all(
        (0..200).map(|at| file(&dreamer, [Change::create(at.to_string(), "")])),
    )
    .await;
    let more = || NewProposal::new("why").change(Change::create("more", ""));
    refused(dreamer.propose(more()).await, Reason::TooLarge);
    assert_eq!(dreamer.reject(ids[0], "").await.unwrap().state, Some(ProposalState::Withdrawn));
    dreamer.propose(more()).await.unwrap();
}

#[tokio::test]
async fn a_purge_covers_proposals_and_sources_and_a_key_gets_into_neither() {
    let daemon = Daemon::start().await;
    let (admin, key) = (daemon.admin(), format!("ghp_{}", "A7B3".repeat(9)));
    admin.create("a.md", "one").await.unwrap();
    let turns = vec![Turn::new(TurnKind::User, format!("the quoted-marker and {key}"))];
    let source = admin.append_source(&NewSource::new("s", "chat"), 0, turns).await.unwrap().id;
    let proposal = |reason: &str, path, text: &str| {
        NewProposal::new(reason).change(Change::append(path, text))
    };
    refused(admin.propose(proposal("why", "a.md", &key)).await, Reason::Secret);
    refused(admin.propose(proposal(&key, "a.md", "x")).await, Reason::Secret);
    let first = admin
        .propose(proposal("page-marker", "a.md", "page-marker").check(
            "gate",
            true,
            format!("page-marker {key}"),
        ))
        .await
        .unwrap()
        .proposal
        .id;
    admin.reject(first, "page-marker").await.unwrap();
    let second = admin
        .propose(proposal("own-marker", "b.md", "own-marker").quote("s", "quoted-marker"))
        .await
        .unwrap()
        .proposal
        .id;
    assert_eq!(daemon.holding("data", "A7B3"), [""; 0]);

    for (line, marker) in [
        ("purge a.md".into(), "page-marker"),
        (format!("source purge {source}"), "quoted-marker"),
        (format!("proposal purge {second}"), "own-marker"),
    ] {
        assert!(!daemon.holding("data", marker).is_empty());
        assert_eq!(admin.review(second).await.unwrap().pages.len(), 1);
        daemon.ask(&line).await.ok();
        assert_eq!(daemon.holding("data", marker), [""; 0]);
    }
    assert_eq!(
        pick(&daemon.ask("proposal ls --all").await.lines(), "state"),
        json!([["purged"], ["purged"]])
    );
    refused(admin.turns("s", 0).await, Reason::Erased);
    daemon.ask("log").await.ok();
}

#[tokio::test]
async fn undoing_a_session_takes_back_what_it_had_accepted() {
    let daemon = Daemon::start().await;
    let (ann, ben) = (daemon.writer("ann").await, daemon.writer("ben").await);
    ann.create("a.md", "first\n").await.unwrap();
    let misled = ben.with_session("misled").unwrap();
    let poison = file(&misled, [Change::append("a.md", "poison\n")]).await;
    file(&misled, [Change::append("a.md", "still open\n")]).await;
    let sound = file(&ben, [Change::append("a.md", "sound\n")]).await;
    for id in [sound, poison] {
        accept(&ann, id).await.unwrap();
    }
    daemon.ask("undo --of-session misled --apply").await.ok();
    assert_eq!(text_of(&ann, "a.md").await.unwrap(), "first\nsound\n");
}

#[tokio::test]
async fn the_log_gives_a_reason_only_to_those_who_may_see_its_proposal() {
    let daemon = Daemon::start().await;
    let author = daemon.agent("ann", &[]).await;
    let manager = daemon.agent("boss", &[("/", Level::None), ("team/", Level::Manage)]).await;
    let open = NewProposal::new("open").change(Change::create("team/a.md", "a"));
    let wide = NewProposal::new("wide").change(Change::create("team/b.md", "b"));
    author.propose(open).await.unwrap();
    author.propose(wide.change(Change::create("hidden/c.md", "c"))).await.unwrap();
    let filed = memhold_client::EventFilter::default().kinds([EventKind::Propose]);
    let events = manager.events(filed, memhold_client::Order::OldestFirst).await.unwrap();
    let events = events.collect().await.unwrap();
    let reasons: Vec<_> = events.iter().map(|event| event.message.as_deref()).collect();
    assert_eq!(reasons, [Some("open"), None]);
}
