//! A proposal keeps its change as it was asked, its author keeps the credit, and hears the outcome.

use memhold_client::{
    AcceptOptions, Change, Client, Commit, EventKind, Level, NewProposal, NewSource,
    PromoteOptions, ProposalState, Reason, Turn, TurnKind,
};
use serde_json::json;

use crate::cli::pick;
use crate::rig::{Daemon, InProcess, refused, seconds, text_of};

/// Sends a change to another's page, and returns the proposal that it is kept as.
async fn keep(client: &Client, change: impl Into<Commit>) -> u64 {
    refused(client.commit(change.into().or_propose(true)).await, Reason::NotOwner).proposal.unwrap()
}

async fn accept(client: &Client, id: u64) {
    client.accept(id, AcceptOptions::default()).await.unwrap();
}

async fn state(client: &Client, id: u64) -> (ProposalState, String) {
    let proposal = client.review(id).await.unwrap().proposal;
    (proposal.state.unwrap(), proposal.message.unwrap_or_default())
}

async fn move_to(client: &Client, from: &str, to: &str) {
    let base = client.get(from).await.unwrap().revision;
    client.apply(Change::move_to(from, to, base)).await.unwrap();
}

#[tokio::test]
async fn only_what_does_the_same_to_the_same_version_is_one_proposal() {
    let daemon = Daemon::start().await;
    let (ann, bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    let base = ann.create("t.md", "## Acme\n\n## Beta\n").await.unwrap().revision;
    let signed = |section| Change::append_under("t.md", section, "signed\n");
    let whole = |text| Change::replace("t.md", text, base);
    let changes = [
        signed("Acme"),
        signed("Beta"),
        whole("## Acme\npaid\n\n## Beta\n"),
        whole("## Acme\n\n## Beta\npaid\n"),
    ];
    let mut ids = Vec::new();
    for change in changes.iter().chain(&changes) {
        ids.push(keep(&bob, change.clone()).await);
    }
    assert!(ids[..4].is_sorted_by(|one, next| one < next) && ids[..4] == ids[4..], "{ids:?}");
    for id in &ids[..4] {
        accept(&ann, *id).await;
    }
    let text = text_of(&ann, "t.md").await.unwrap();
    assert_eq!(text, "## Acme\nsigned\npaid\n\n## Beta\nsigned\npaid\n");

    // The same deletion of the page that came after must not fold into one that can never apply.
    let first = ann.create("d.md", "text").await.unwrap().revision;
    let stale = keep(&bob, Change::delete("d.md", first)).await;
    ann.apply(Change::delete("d.md", first)).await.unwrap();
    let second = ann.create("d.md", "text").await.unwrap().revision;
    let fresh = keep(&bob, Change::delete("d.md", second)).await;
    assert_eq!(state(&ann, stale).await.0, ProposalState::Stale);
    assert_eq!(state(&ann, fresh).await.0, ProposalState::Open);
}

#[tokio::test]
async fn what_was_settled_under_one_heading_is_still_new_under_another() {
    let daemon = Daemon::start().await;
    let (ann, bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    ann.create("t.md", "## Acme\n- a\n\n## Beta\n- b\n").await.unwrap();
    let file = async |section| {
        let change = Change::append_under("t.md", section, "- signed\n");
        bob.propose(NewProposal::new("why").change(change).only_new(true)).await.unwrap()
    };
    let acme = file("Acme").await.proposal.id;
    ann.reject(acme, "").await.unwrap();
    ann.append("t.md", "- meanwhile\n").await.unwrap();
    assert!(!file("Beta").await.duplicate);
    assert_eq!(file("Acme").await.proposal.id, acme);
}

#[tokio::test]
async fn a_kept_change_lands_under_its_heading_whatever_the_owner_adds_first() {
    let daemon = Daemon::start().await;
    let (ann, bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    let start = "# Deal\n\n## Confirmed\n- Signed";
    let base = ann.create("p.md", start).await.unwrap().revision;
    let ids = [
        keep(&bob, Change::append_under("p.md", "Confirmed", "- Renews")).await,
        keep(&bob, Change::replace("p.md", format!("{start}\n- Paid"), base)).await,
        keep(&bob, Change::append_under("p.md", "Rumours", "- New boss")).await,
        keep(&bob, Change::replace("p.md", format!("{start}\n\n## Rumours\n- Moves"), base)).await,
        keep(&bob, Change::edit("p.md", "Signed", "Signed twice")).await,
    ];
    ann.apply(Change::append_under("p.md", "Rumours", "- May be sold")).await.unwrap();
    ann.apply(Change::append_under("p.md", "People", "- Kim")).await.unwrap();
    move_to(&ann, "p.md", "q.md").await;
    for id in ids {
        accept(&ann, id).await;
    }
    assert_eq!(
        text_of(&ann, "q.md").await.unwrap(),
        "# Deal\n\n## Confirmed\n- Signed twice\n- Renews\n- Paid\n\n\
         ## Rumours\n- May be sold\n- New boss\n- Moves\n\n## People\n- Kim"
    );
    assert_eq!(text_of(&ann, "p.md").await, None);
}

#[tokio::test]
async fn a_kept_edit_applies_beside_changes_to_its_line_and_is_stale_without_its_text() {
    let daemon = Daemon::start().await;
    let (ann, bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    ann.create("p.md", "port 5432 on db1\nuser app\nzone a\n").await.unwrap();
    let port = keep(&bob, Change::edit("p.md", "5432", "6543")).await;
    let user = keep(&bob, Change::edit("p.md", "app", "web")).await;
    let zone = keep(&bob, Change::edit("p.md", "zone a", "zone b")).await;
    let edits = [Change::edit("p.md", "db1", "db2"), Change::edit("p.md", "zone a", "zone c")];
    ann.commit(Commit::new(edits)).await.unwrap();
    ann.append("p.md", "the app is old\n").await.unwrap();
    accept(&ann, port).await;
    accept(&ann, user).await;
    let why = "p.md no longer has the text to replace";
    assert_eq!(state(&ann, zone).await, (ProposalState::Stale, why.into()));
    let text = text_of(&ann, "p.md").await.unwrap();
    assert_eq!(text, "port 6543 on db2\nuser web\nzone c\nthe app is old\n");
}

#[tokio::test]
async fn a_kept_change_is_applied_to_what_its_author_saw_or_not_at_all() {
    let daemon = Daemon::start().await;
    let (ann, bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    let (twins, ports) = ("# Al\n## Notes\n# Bo\n## Notes\n", "## A\nport 1\n## B\nport 2\n");
    let cases = [
        ("wait 30\n", ("wait 30", "wait 300"), "wait 300\n", Some("wait 300\n")),
        ("wait 30\n", ("wait 30", "wait 60"), "wait 305\n", None),
        ("- a\n", ("- a", "- a\n- new"), "- a\n- b\n- new\n", Some("- a\n- b\n- new\n")),
        ("- a\n", ("- a", "- a\n- new"), "- a\n- newer\n", Some("- a\n- new\n- newer\n")),
        (ports, ("port 1", "port 9"), "## A\nport 3\n## B\nport 1\n", None),
        (ports, ("port 1", "port 9"), "## A\n## B\nport 1\n", Some("## A\n## B\nport 9\n")),
        (ports, ("port 1", "port 9"), "# T\n## A\nport 1\nx\n", Some("# T\n## A\nport 9\nx\n")),
        ("# Bo\n## Notes\n", ("", "- new\n"), twins, Some(&format!("{twins}- new\n"))),
    ];
    for (at, (start, (old, new), meanwhile, end)) in cases.into_iter().enumerate() {
        let path = &format!("{at}.md");
        let base = ann.create(path, start).await.unwrap().revision;
        let change = match old {
            "" => Change::append_under(path, "Notes", new),
            old => Change::edit(path, old, new),
        };
        let id = keep(&bob, change).await;
        ann.apply(Change::replace(path, meanwhile, base)).await.unwrap();
        assert_eq!(ann.accept(id, AcceptOptions::default()).await.is_ok(), end.is_some(), "{at}");
        assert_eq!(text_of(&ann, path).await.unwrap(), end.unwrap_or(meanwhile), "{at}");
    }
}

#[tokio::test]
async fn what_was_shown_includes_the_heading() {
    let daemon = Daemon::start().await;
    let (ann, bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    ann.create("p.md", "## Done\n- a\n").await.unwrap();
    let id = keep(&bob, Change::append("p.md", "- b\n")).await;
    let shown = AcceptOptions::default().shown(ann.review(id).await.unwrap().digest);
    ann.append("p.md", "## Never\n").await.unwrap();
    refused(ann.accept(id, shown).await, Reason::Conflict);
}

#[tokio::test]
async fn whoever_owns_a_moved_page_reviews_its_proposals_and_an_author_hears_without_read() {
    let daemon = Daemon::start().await;
    let (ann, bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    let cat = daemon.writer("cat").await;
    ann.create("old/p.md", "- a\n").await.unwrap();
    let accepted = keep(&bob, Change::append("old/p.md", "- b\n")).await;
    let rejected = keep(&bob, Change::append("old/p.md", "- c\n")).await;
    move_to(&ann, "old/p.md", "new/p.md").await;
    daemon.ask("assign new/p.md cat").await.ok();
    let listed = daemon.ask("--as cat proposal ls new/").await.lines();
    assert_eq!(
        pick(&listed, "id paths"),
        json!([[accepted, ["new/p.md"]], [rejected, ["new/p.md"]]])
    );
    accept(&cat, accepted).await;
    assert_eq!(text_of(&cat, "new/p.md").await.unwrap(), "- a\n- b\n");

    daemon.ask("agent grant bob --none old/").await.ok();
    cat.reject(rejected, "walrus").await.unwrap();
    let told = bob.decisions(None).await.unwrap().text;
    assert!(
        told.starts_with(&format!("Your proposal {rejected} was rejected by cat.\n")),
        "{told}"
    );
}

#[tokio::test]
async fn a_proposal_follows_its_page_only_for_those_who_may_read_it_there() {
    let daemon = Daemon::start().await;
    let ann = daemon.writer("ann").await;
    let bob = daemon.agent("bob", &[("hidden/", Level::None)]).await;
    ann.create("p.md", "open\n").await.unwrap();
    let id = keep(&bob, Change::append("p.md", "bob's\n")).await;
    move_to(&ann, "p.md", "hidden/p.md").await;
    ann.append("hidden/p.md", "walrus\n").await.unwrap();
    let shown = async || format!("{:?} {:?}", bob.review(id).await, bob.status().await);
    let before = shown().await;
    accept(&ann, id).await;
    assert_eq!(text_of(&ann, "hidden/p.md").await.unwrap(), "open\nwalrus\nbob's\n");
    assert!(bob.review(id).await.unwrap().as_filed && !ann.review(id).await.unwrap().as_filed);
    for shown in [before, shown().await] {
        assert!(!shown.contains("walrus") && !shown.contains("hidden/p"), "{shown}");
    }
}

#[tokio::test]
async fn accepts_get_through_while_the_owner_never_stops_writing() {
    let daemon = Daemon::start().await;
    let (ann, bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    ann.create("p.md", "## Bob\n\n## Ann\n").await.unwrap();
    let mut ids = Vec::new();
    for at in 0..30 {
        ids.push(keep(&bob, Change::append_under("p.md", "Bob", format!("- bob {at}"))).await);
    }
    let write = async {
        loop {
            let appends = (0..16).map(|_| ann.append("p.md", "-"));
            futures_util::future::try_join_all(appends).await.unwrap();
        }
    };
    tokio::select! {
        _ = write => {}
        _ = futures_util::future::join_all(ids.iter().map(|id| accept(&ann, *id))) => {}
    }
    let text = text_of(&ann, "p.md").await.unwrap();
    assert_eq!(text.split("## Ann").next().unwrap().matches("- bob").count(), 30);
}

#[tokio::test]
async fn an_accepted_proposal_shows_what_was_applied() {
    let daemon = Daemon::start().await;
    let (admin, bob) = (daemon.admin(), daemon.writer("bob").await);
    let base = admin.create("p.md", "one\ntwo\n").await.unwrap().revision;
    admin.create("q.md", "q").await.unwrap();
    admin.promote("q.md", "The old line", PromoteOptions::default()).await.unwrap();
    let proposal = NewProposal::new("why")
        .change(Change::replace("p.md", "one\n2\nthree\n", base))
        .promote("q.md", "The new line", None);
    let id = bob.propose(proposal).await.unwrap().proposal.id;
    admin.apply(Change::replace("p.md", "zero\none\ntwo\n", base)).await.unwrap();
    let before = admin.review(id).await.unwrap();
    accept(&admin, id).await;
    admin.append("p.md", "later").await.unwrap();
    admin.promote("q.md", "A later line", PromoteOptions::default()).await.unwrap();

    let after = bob.review(id).await.unwrap();
    assert_eq!((&after.pages, after.as_filed), (&before.pages, false));
    assert_eq!(after.pages[0].diff, "@@ -1,3 +1,4 @@\n zero\n one\n-two\n+2\n+three\n");
    assert_eq!(after.pages[1].diff, "@@ -1 +1 @@\n-The old line\n+The new line\n");
}

#[tokio::test]
async fn a_kept_change_is_listed_by_its_own_text_and_reason() {
    let daemon = Daemon::start().await;
    let (ann, bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    let base = ann.create("p.md", "port 5432\n").await.unwrap().revision;
    keep(&bob, Change::append_under("p.md", "Risks", "- One disk")).await;
    keep(&bob, Commit::from(Change::edit("p.md", "5432", "6543")).message("It moved")).await;
    keep(&bob, Change::replace("p.md", "port 5433\n", base)).await;
    let (appended, rewritten) = ("Append under Risks: - One disk", "Rewrite: port 5433");
    assert_eq!(
        pick(&daemon.ask("proposal ls").await.lines(), "reason headline refused"),
        json!([
            [appended, appended, "NOT_OWNER"],
            ["It moved", "Change \"5432\" to \"6543\"", "NOT_OWNER"],
            [rewritten, rewritten, "NOT_OWNER"],
        ])
    );
    let table = daemon.run(&["proposal", "ls"]).await.ok();
    assert!(table.contains("\"6543\" (reason: It moved)") && !table.contains("Refused"), "{table}");
}

#[tokio::test]
async fn blame_history_the_log_and_undo_know_the_author_beside_the_reviewer() {
    let mut daemon = Daemon::start().await;
    let ann = daemon.writer("ann").await.with_session("a1").unwrap();
    let bob = daemon.writer("bob").await.with_session("b1").unwrap();
    let mut sources = Vec::new();
    for (name, said) in [("call", "It renews in March"), ("mail", "It was signed twice")] {
        let turns = vec![Turn::new(TurnKind::User, said)];
        sources.push(bob.append_source(&NewSource::new(name, "chat"), 0, turns).await.unwrap().id);
    }
    ann.create("p.md", "- Signed\n").await.unwrap();
    let cited = keep(&bob, Change::append("p.md", "- It renews in March\n").cite("call")).await;
    assert_eq!(ann.review(cited).await.unwrap().evidence[0].source, sources[0]);
    let edit = NewProposal::new("why").change(Change::edit("p.md", "Signed", "Signed twice"));
    let later = bob.with_session("b2").unwrap();
    let quoted = later.propose(edit.quote("mail", "signed twice")).await.unwrap().proposal.id;
    accept(&ann, cited).await;
    accept(&ann, quoted).await;
    daemon.crash_and_restart().await;

    let fields = "agent session author author_session proposal sources";
    let [cited, quoted] = [(cited, "b1", sources[0]), (quoted, "b2", sources[1])]
        .map(|(id, session, source)| json!(["ann", "a1", "bob", session, id, [source]]));
    let picked = async |line| pick(&daemon.ask(line).await.lines(), fields);
    assert_eq!(picked("blame p.md").await, json!([quoted, cited]));
    assert_eq!(
        picked("history p.md").await.as_array().unwrap()[1..],
        [cited.clone(), quoted.clone()]
    );
    assert_eq!(picked("log --kind page --of-agent bob").await, json!([cited, quoted]));
    assert_eq!(picked("log --kind page --of-session b1").await, json!([cited]));
    assert_eq!(picked("log --kind page --of-agent bob --of-session a1").await, json!([]));
    let brought = daemon.ask("grep March --history").await.lines();
    assert_eq!(pick(&brought, "agent author author_session"), json!([["ann", "bob", "b1"]]));
    let table = daemon.run(&["blame", "p.md"]).await.ok();
    assert!(table.contains(" bob ") && table.contains("accepted by ann]"), "{table}");

    daemon.ask("undo --of-session b1 --apply").await.ok();
    assert_eq!(text_of(&ann, "p.md").await.unwrap(), "- Signed twice\n");
}

#[tokio::test]
async fn undoing_one_authors_append_leaves_its_heading_to_the_next() {
    let daemon = Daemon::start().await;
    let (ann, bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    let eve = daemon.writer("eve").await;
    ann.create("p.md", "top\n").await.unwrap();
    for (author, text) in [(&eve, "- wrong\n"), (&bob, "- right\n")] {
        accept(&ann, keep(author, Change::append_under("p.md", "Facts", text)).await).await;
    }
    daemon.ask("undo --of-agent eve --apply").await.ok();
    assert_eq!(text_of(&ann, "p.md").await.unwrap(), "top\n\n## Facts\n- right\n");
}

#[tokio::test]
async fn an_author_learns_what_became_of_each_proposal_and_why() {
    let daemon = InProcess::start().await;
    let (ann, bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    ann.create("p.md", "old\n").await.unwrap();
    let rejected = keep(&bob, Change::append("p.md", "walrus")).await;
    let stale = keep(&bob, Change::edit("p.md", "old", "new")).await;
    let withdrawn = keep(&bob, Change::append("p.md", "never mind")).await;
    ann.reject(rejected, "That was\nlast year").await.unwrap();
    ann.apply(Change::edit("p.md", "old", "other")).await.unwrap();
    refused(ann.accept(stale, AcceptOptions::default()).await, Reason::Conflict);
    bob.reject(withdrawn, "").await.unwrap();
    let mut accepted = 0;
    for at in 0..8 {
        accepted = keep(&bob, Change::append("p.md", at.to_string())).await;
        ann.accept(accepted, AcceptOptions::default().message("Thanks")).await.unwrap();
    }

    let brief = async |client: &Client| client.brief(Default::default()).await.unwrap().text;
    for told in [daemon.run(&["--as", "bob", "status"]).await.ok(), brief(&bob).await] {
        for line in [
            format!("Your proposal {rejected} for p.md was rejected by ann: That was last year\n"),
            format!(
                "{stale} for p.md could not be applied: p.md no longer has the text to replace\n"
            ),
            format!("Your proposal {accepted} for p.md was accepted by ann: Thanks\n"),
            "More of your proposals have been decided.".into(),
        ] {
            assert!(told.contains(&line), "{line} is not in {told}");
        }
        assert!(!told.contains("walrus") && !told.contains("withdrawn"), "{told}");
    }
    let status = daemon.ask("--as bob status").await.json();
    assert_eq!(
        pick(&status["decisions"].as_array().unwrap()[..1], "proposal state reviewer message"),
        json!([[rejected, "rejected", "ann", "That was\nlast year"]])
    );
    assert!(!brief(&ann).await.contains("Your proposal"));

    // It is told until it has been back, and a week has passed.
    daemon.advance(seconds(30 * 24 * 3600));
    assert!(brief(&bob).await.contains("was accepted"));
    bob.append("agents/bob/notes.md", "Back").await.unwrap();
    assert!(!brief(&bob).await.contains("Your proposal"));
}

#[tokio::test]
async fn a_cursor_misses_no_rejection_among_many_decisions() {
    let daemon = Daemon::start().await;
    let (ann, bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    ann.create("p.md", "").await.unwrap();
    let (mut since, mut rejected) = (bob.decisions(None).await.unwrap().reached, Vec::new());
    for at in 0..50 {
        let id = keep(&bob, Change::append("p.md", at.to_string())).await;
        match at % 2 {
            0 => accept(&ann, id).await,
            _ => rejected.push(ann.reject(id, &"no ".repeat(1000)).await.unwrap().id),
        }
    }
    let mut told = Vec::new();
    loop {
        let news = bob.decisions(since).await.unwrap();
        for item in news.items.iter().filter(|it| it.state == Some(ProposalState::Rejected)) {
            assert!(news.text.contains(&format!("proposal {} for", item.proposal)));
            told.push(item.proposal);
        }
        if news.items.is_empty() {
            break;
        }
        since = news.reached;
    }
    assert_eq!(told, rejected);
}

#[tokio::test]
async fn a_failed_edit_shows_the_near_match_to_its_sender_and_not_to_the_log() {
    let daemon = Daemon::start().await;
    let (ann, bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    let base = ann.create("p.md", "top\n- The user’s editor is “Helix”.\n").await.unwrap().revision;
    let edit = || Change::edit("p.md", "user's editor is \"Helix\"", "user's editor is Zed");
    for why in [
        refused(ann.apply(edit()).await, Reason::NoMatch),
        refused(bob.propose(NewProposal::new("why").change(edit())).await, Reason::NoMatch),
        refused(bob.commit(Commit::from(edit()).or_propose(true)).await, Reason::NotOwner),
    ] {
        let near = "line 2 differs only in quotes, dashes, white space or case: `user’s editor is “Helix”`";
        assert!(why.hint.ends_with(near), "{why:?}");
    }
    assert_eq!(daemon.events(EventKind::Refusal).await.len(), 3);
    ann.apply(Change::replace("p.md", "clean", base)).await.unwrap();
    daemon.ask("purge p.md").await.ok();
    assert_eq!(daemon.holding("data", "Helix"), [""; 0]);
}

#[tokio::test]
async fn a_key_cannot_pass_through_a_proposal_into_the_log() {
    let daemon = Daemon::start().await;
    let (admin, key) = (daemon.admin(), format!("ghp_{}", "A7b3K9x2Q".repeat(4)));
    admin.create("p.md", "## Notes\n").await.unwrap();
    let passing = NewProposal::new("why")
        .change(Change::append("p.md", format!("use {key}")))
        .change(Change::edit("p.md", &key, "the key"));
    let heading = format!("<a title='{key}'>Notes</a>");
    let decorated = NewProposal::new("why").change(Change::append_under("p.md", heading, "x"));
    for proposal in [passing, decorated] {
        refused(admin.propose(proposal).await, Reason::Secret);
    }
    assert_eq!(daemon.holding("data", &key), [""; 0]);
}
