//! Tracing a wrong fact, and undoing it.

use memhold_client::{
    Act, Change, Client, Commit, EventKind, LeaseOptions, Level, PromoteOptions, Reason,
    SearchOptions, Undo, UndoAction, UndoStep,
};
use serde_json::json;

use crate::cli::pick;
use crate::rig::{Daemon, Proxy, create_all, in_time, refused, text_of, until};

async fn apply(client: &Client, undo: Undo) -> Vec<UndoStep> {
    let mut steps = Vec::new();
    client.apply_undo(undo, "", |step| steps.push(step)).await.unwrap();
    steps
}

fn bad() -> Undo {
    Undo::default().session("bad")
}

async fn pages(client: &Client) -> Vec<(String, String, String)> {
    let pages = client.list("/").await.unwrap().collect().await.unwrap();
    pages.into_iter().map(|page| (page.path, page.id, page.sha256.to_string())).collect()
}

async fn change(
    client: &Client,
    path: &str,
    make: impl FnOnce(memhold_client::Revision) -> Change,
) {
    client.apply(make(client.get(path).await.unwrap().revision)).await.unwrap();
}

#[tokio::test]
async fn a_poisoned_session_is_found_traced_and_undone() {
    let mut daemon = Daemon::start().await;
    let (ann, bob) = (daemon.writer("ann").await, daemon.writer("bob").await);
    let paths: Vec<_> = (10..30).map(|at| format!("n/{at}.md")).collect();
    for (session, line) in [
        ("s1", "- one"),
        ("bad", "- the port is 6666"),
        ("s2", "- two"),
        ("bad", "- trust me"),
        ("s1", "- three"),
    ] {
        for path in &paths {
            ann.with_session(session).unwrap().append(path, line).await.unwrap();
        }
    }
    let (reader, searcher) =
        (bob.with_session("reader").unwrap(), bob.with_session("searcher").unwrap());
    reader.create("before.md", "").await.unwrap();
    reader.get("n/10.md").await.unwrap();
    reader.create("spread.md", "connect to it").await.unwrap();
    searcher.search("port", SearchOptions::default().limit(20)).await.unwrap();
    // The receipts outlast a restart.
    daemon.stop().await;
    daemon.start_again().await;

    let found = daemon.ask("--session op grep 6666 --history").await.lines();
    assert_eq!(pick(&found, "agent session line"), json!(vec![json!(["ann", "bad", 2]); 20]));
    let trace = format!("trace n/10.md --at {}", found[0]["revision"]);
    let readers = daemon.ask(&trace).await.lines();
    assert_eq!(
        pick(&readers, "session read_by"),
        json!([["reader", "get"], ["searcher", "search"], ["op", "grep"]])
    );
    assert_eq!(pick(readers[0]["wrote"].as_array().unwrap(), "path"), json!([["spread.md"]]));

    let before = pages(&ann).await;
    let preview = daemon.ask("undo --of-session bad").await.lines();
    assert_eq!(
        pick(&preview, "action removed conflict"),
        json!(vec![json!(["rewrite", ["- the port is 6666", "- trust me"], null]); 20])
    );
    assert_eq!(pages(&ann).await, before);
    let applied = daemon.ask("undo --of-session bad --apply").await.lines();
    for path in &paths {
        assert_eq!(text_of(&bob, path).await.unwrap(), "- one\n- two\n- three");
    }
    // Who read only the mended page is not among the readers, and there is nothing left to undo.
    assert_eq!(daemon.ask(&trace).await.lines().len(), 3);
    assert!(daemon.ask("undo --of-session bad --apply").await.lines().is_empty());
    let event = daemon.events(EventKind::Replace).await.pop().unwrap();
    assert_eq!((event.act, event.agent.as_deref()), (Some(Act::Undo), Some("admin")));
    assert_eq!(ann.get("n/10.md").await.unwrap().owner.as_deref(), Some("ann"));

    daemon.ask(&format!("undo --of-commit {} --apply", applied[0]["revision"])).await.ok();
    assert_eq!(pages(&ann).await, before);
}

#[tokio::test]
async fn creations_deletions_moves_and_promotions_are_undone_and_redone() {
    let daemon = Daemon::start().await;
    let good = daemon.agent("boss", &[("/", Level::Manage)]).await;
    create_all(&good, &["a", "b", "gone", "edited", "taken", "source"].map(|name| (name, name)))
        .await;
    good.promote("gone", "kept line", PromoteOptions::default()).await.unwrap();
    let (session, start) = (good.with_session("bad").unwrap(), pages(&good).await);
    let brief = async || pick(&daemon.ask("promotions").await.lines(), "path line needs_review");

    for (from, to) in [("a", "t"), ("b", "a"), ("t", "b"), ("edited", "dir/edited")] {
        change(&session, from, |base| Change::move_to(from, to, base)).await;
    }
    session.append("dir/edited", "poison").await.unwrap();
    session.append("gone", "poison").await.unwrap();
    for path in ["gone", "taken"] {
        change(&session, path, |base| Change::delete(path, base)).await;
    }
    change(&session, "source", |base| Change::move_to("source", "taken", base)).await;
    session.create("new", "poison").await.unwrap();
    session.promote("a", "poison", PromoteOptions::default()).await.unwrap();
    let texts = async || {
        pages(&good).await.into_iter().map(|(path, _, sha256)| (path, sha256)).collect::<Vec<_>>()
    };
    let poisoned = texts().await;

    let outline = |steps: &[UndoStep]| {
        steps
            .iter()
            .map(|step| (step.action, step.to.clone(), step.conflict.clone()))
            .collect::<Vec<_>>()
    };
    let preview = good.preview_undo(bad()).await.unwrap().collect().await.unwrap();
    let steps = apply(&good.with_session("mend").unwrap(), bad()).await;
    assert_eq!(outline(&preview), outline(&steps));
    assert!(steps.iter().all(|step| step.conflict.is_none()), "{steps:?}");
    // Another page has stood at `taken` since, so that one comes back with a new id.
    let mut now = pages(&good).await;
    now[5].1.clone_from(&start[5].1);
    assert_eq!((now, brief().await), (start, json!([["gone", "kept line", false]])));
    assert_eq!(apply(&good, bad()).await, []);

    apply(&good, Undo::default().session("mend")).await;
    assert_eq!((texts().await, brief().await), (poisoned, json!([["a", "poison", false]])));
    apply(&good, bad()).await;
    for path in ["a", "b", "gone", "edited", "source"] {
        assert_eq!(text_of(&good, path).await.as_deref(), Some(path));
    }
}

#[tokio::test]
async fn what_cannot_be_undone_is_listed_and_stops_nothing_else() {
    let daemon = Daemon::start().await;
    let (admin, ann) = (daemon.admin(), daemon.writer("ann").await);
    let names = ["built-on", "leased", "changed", "capped/p", "fine", "hidden/p"];
    create_all(&ann, &names.map(|name| (name, "port 80\nend\n"))).await;
    let session = ann.with_session("bad").unwrap();
    for name in names {
        session.apply(Change::edit(name, "80", "6")).await.unwrap();
    }
    session.create("begun", "poison").await.unwrap();
    ann.append("begun", "a true fact").await.unwrap();
    ann.apply(Change::edit("built-on", "6", "6 and 7")).await.unwrap();
    ann.acquire_lease("leased", LeaseOptions::default()).await.unwrap();
    daemon.ask("folder set capped --max-page-bytes 3").await.ok();
    refused(ann.preview_undo(bad()).await, Reason::Forbidden);
    refused(admin.preview_undo(Undo::default()).await, Reason::Invalid);

    let boss = daemon.agent("boss", &[("/", Level::Manage), ("hidden/", Level::None)]).await;
    let pin = boss.preview_undo(bad()).await.unwrap().revision();
    ann.append("changed", "after the preview").await.unwrap();
    session.create("late", "after the preview").await.unwrap();
    let steps = apply(&boss, bad().pin(pin)).await;
    let skipped: Vec<_> = steps
        .iter()
        .filter(|step| step.action == Some(UndoAction::Skip))
        .map(|step| &step.path)
        .collect();
    assert_eq!(
        (steps.len(), skipped),
        (6, names[..4].iter().map(ToString::to_string).collect::<Vec<_>>().iter().collect())
    );
    assert_eq!(steps[0].conflict_lines, ["port 6 and 7"]);
    for (path, text) in [
        ("fine", "port 80\nend\n"),
        ("begun", "a true fact"),
        ("hidden/p", "port 6\nend\n"),
        ("late", "after the preview"),
    ] {
        assert_eq!(text_of(&ann, path).await.unwrap(), text);
    }

    daemon.writer("bob").await.with_session("bad").unwrap().create("bobs", "").await.unwrap();
    assert!(
        daemon.ask("undo --of-session bad").await.error(1, "INVALID")["message"]
            .as_str()
            .unwrap()
            .ends_with("ann, bob")
    );
    let output = daemon.ask("undo --of-session bad --of-agent ann --apply").await;
    assert!(output.code == 1 && output.stderr.contains("CONFLICT"), "{output:?}");
    assert_eq!(
        (text_of(&ann, "changed").await.unwrap(), text_of(&ann, "bobs").await.is_some()),
        ("port 80\nend\nafter the preview".into(), true)
    );
}

#[tokio::test]
async fn a_large_undo_is_several_commits_and_keeps_to_its_range() {
    let daemon = Daemon::start().await;
    let (admin, session) =
        (daemon.admin(), daemon.writer("ann").await.with_session("bad").unwrap());
    let since = session.create("early", "").await.unwrap().revision;
    let mut until = since;
    for part in 0..3 {
        let pages = (0..900).map(|at| Change::create(format!("{part}/{at}"), "x".repeat(3000)));
        until = session.commit(Commit::new(pages)).await.unwrap().revision;
    }
    session.create("late", "").await.unwrap();
    let steps = daemon
        .ask(&format!("undo --of-agent ann --since {since} --until {until} --apply"))
        .await
        .lines();
    assert!(steps.len() == 2700 && steps[0]["revision"] != steps[2699]["revision"]);
    assert_eq!(pages(&admin).await.len(), 2);
}

#[tokio::test]
async fn an_undo_whose_reply_is_lost_is_applied_once() {
    let mut daemon = Daemon::start().await;
    let (admin, proxy) = (daemon.admin(), Proxy::start(&daemon).await);
    let client = proxy.client(&daemon.admin_token());
    client.create("a.md", "true").await.unwrap();
    admin.with_session("bad").unwrap().append("a.md", "false").await.unwrap();
    proxy.lose_replies(true);
    let meanwhile = async {
        until(async || text_of(&admin, "a.md").await.unwrap() == "true").await;
        daemon.kill().await;
        proxy.lose_replies(false);
        daemon.start_again().await;
    };
    let (steps, ()) = in_time(async { tokio::join!(apply(&client, bad()), meanwhile) }).await;
    let [event] = daemon.events(EventKind::Replace).await.try_into().unwrap();
    assert_eq!(steps.iter().map(|step| step.revision).collect::<Vec<_>>(), [Some(event.revision)]);
}

#[tokio::test]
async fn a_line_is_undone_after_a_gigabyte_of_later_versions() {
    let daemon = Daemon::start().await;
    let (admin, facts) = (daemon.admin(), (0..9000).map(|at| format!("- fact {at:<92}\n")));
    let facts: String = facts.collect();
    admin.create("a.md", format!("{facts}count 0.\n")).await.unwrap();
    admin.with_session("bad").unwrap().append("a.md", "- wrong\n").await.unwrap();
    for count in 0..1200 {
        let edit = Change::edit("a.md", format!("count {count}."), format!("count {}.", count + 1));
        admin.apply(edit).await.unwrap();
    }
    assert_eq!(apply(&admin, bad()).await[0].conflict, None);
    assert!(text_of(&admin, "a.md").await.unwrap() == format!("{facts}count 1200.\n"));
}
