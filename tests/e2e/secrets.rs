//! Keeping keys out, and purging what got in.

use memhold_client::{
    Change, Commit, EventKind, FolderSettings, GrepOptions, NewAgent, NewProposal, Order,
    PromoteOptions, Reason, SearchOptions,
};
use memhold_proto::v1::{self, page_service_client::PageServiceClient};

use crate::rig::{Daemon, Fault, InProcess, reason_of, refused, text_of, until};

const TAIL: &str = "A7B3C9D1E5F0A7B3C9D1E5F0A7B3C9D1E5F0";
/// Its stem is itself, and it shares no start with another word, so the index holds it as it is.
const MARKER: &str = "zq7marker9x";

#[tokio::test]
async fn a_key_is_refused_on_every_route_and_is_in_no_file_or_error() {
    let mut daemon = Daemon::start().await;
    let (admin, key) = (daemon.admin(), format!("ghp_{TAIL}"));
    let base = admin.create("a.md", "one\ntwo").await.unwrap().revision.to_string();
    daemon.put("in/x.md", format!("one\n{key}\n"));
    daemon.put(&format!("in/{key}.md"), "");
    daemon.put(
        "commit.json",
        format!(r#"{{"kind":"replace","path":"a.md","base":{base},"content":"{key}"}}"#),
    );
    let token = daemon.admin_token().expose().to_owned();
    for line in [
        "put b.md in/x.md".into(),
        format!("put a.md in/x.md --base {base}"),
        "commit commit.json".into(),
        format!("append a.md {key}"),
        format!("append a.md {token}"),
        format!("append a.md x --section {key}"),
        format!("append a.md x -m {key}"),
        format!("append a.md x --request-id {key}"),
        format!("append a.md x --session {key}"),
        format!("append {key} x"),
        format!("edit a.md two {key}"),
        format!("mv a.md {key} --base {base}"),
        format!("promote a.md {key}"),
        format!("agent add {key}"),
        format!("lease acquire {key}"),
        format!("lease break a.md -m {key}"),
        format!("undo --of-agent admin --apply -m {key}"),
        "import in".into(),
        "sync in --once --folder s".into(),
    ] {
        let output = daemon.ask(&line).await;
        assert!(output.code == 1 && output.stderr.contains("\"SECRET\""), "{line}: {output:?}");
        assert!(
            !format!("{output:?}").contains(TAIL) && !format!("{output:?}").contains(&token),
            "{line}: {output:?}"
        );
    }
    assert!(!daemon.run(&["ls", "a", &key]).await.stderr.contains(TAIL));
    let refusal = refused(admin.append("a.md", &key).await, Reason::Secret);
    assert_eq!(refusal.message, "line 3 of a.md holds what looks like a GitHub token");
    refused(admin.add_agent(NewAgent::new(&key)).await, Reason::Secret);
    let mut request = tonic::Request::new(v1::GetPageRequest::default());
    request.metadata_mut().insert("memhold-session", key.parse().unwrap());
    assert_eq!(
        reason_of(
            PageServiceClient::new(daemon.raw(&daemon.admin_token()).await).get_page(request).await
        ),
        "SECRET"
    );

    // In two halves.
    admin.append("a.md", format!("ghp_ {}", TAIL.to_lowercase())).await.unwrap();
    refused(admin.apply(Change::edit("a.md", "ghp_ ", "ghp_")).await, Reason::Secret);
    daemon.stop().await;
    assert_eq!(daemon.holding("data", TAIL), [""; 0]);
    assert!(!daemon.trace().contains(TAIL));
}

#[tokio::test]
async fn a_mention_or_a_placeholder_is_stored_and_a_password_in_a_url_is_not() {
    let daemon = Daemon::start().await;
    let (admin, url) = (daemon.admin(), |password| format!("postgres://app:{password}@db/app"));
    for line in [
        format!("It starts with -----BEGIN {} KEY-----.", "OPENSSH PRIVATE"),
        "- Fixed in 9fceb02d0ae598e95dc970b74767f19372d61af8".into(),
        format!("ghp_{}", "x".repeat(36)),
        url("${PASSWORD}"),
    ] {
        admin.append("a.md", line).await.unwrap();
    }
    refused(admin.append("a.md", url(TAIL)).await, Reason::Secret);

    daemon.put("run.txt", format!("It failed at {}, twice.", url(TAIL)));
    daemon.ask("source add run.txt").await.ok();
    let turn = daemon.ask("source show run.txt --turns").await.json();
    assert_eq!(turn["text"], format!("It failed at {}, twice.", url("(a password in a URL)")));
}

#[tokio::test]
async fn a_page_that_already_holds_a_key_takes_any_change_but_a_new_key() {
    let daemon = Daemon::start().await;
    let (admin, bob) = (daemon.admin(), daemon.agent("bob", &[]).await);
    let url = |host| format!("postgres://app:{host}{TAIL}@{host}/app");
    let text = |first: &str, last: &str| format!("{first}\n{}\n{last}\n", url("db"));
    daemon.ask("folder set / --allow-secrets").await.ok();
    let first = admin.create("a.md", text("top", "end")).await.unwrap().revision;
    daemon.ask("folder set / --reset").await.ok();

    admin.append("a.md", "more").await.unwrap();
    let base = admin.apply(Change::edit("a.md", "top", "Top")).await.unwrap().revision;
    let base = admin.apply(Change::replace("a.md", text("1", "2"), base)).await.unwrap().revision;
    let change = Change::replace("a.md", text("3", "4"), base);
    let id = bob.propose(NewProposal::new("why").change(change)).await.unwrap().proposal.id;
    let base = admin.accept(id, Default::default()).await.unwrap().revision.unwrap();
    let base = admin.apply(Change::revert("a.md", first, base)).await.unwrap().revision;
    let why = refused(
        admin.apply(Change::replace("a.md", text("top", &url("other")), base)).await,
        Reason::Secret,
    );
    assert!(why.message.starts_with("line 3 "), "{why}");

    let base = admin.apply(Change::replace("a.md", "clean", base)).await.unwrap().revision;
    refused(admin.apply(Change::revert("a.md", first, base)).await, Reason::Secret);
}

#[tokio::test]
async fn an_exempt_folder_takes_keys_and_does_not_let_them_out() {
    let daemon = Daemon::start().await;
    let (admin, key) = (daemon.admin(), format!("ghp_{TAIL}"));
    let ids = "9fceb02d0ae598e95dc970b74767f19372d61af8 550e8400-e29b-41d4-a716-446655440000";
    admin.create("ids.md", ids).await.unwrap();
    assert_eq!(text_of(&admin, "ids.md").await.unwrap(), ids);

    daemon.ask("folder set vault --allow-secrets").await.ok();
    let first = admin.create("vault/k.md", &key).await.unwrap().revision;
    refused(admin.apply(Change::move_to("vault/k.md", "k.md", first)).await, Reason::Secret);
    admin.set_folder("vault", FolderSettings::default().allow_secrets(false)).await.unwrap();
    admin.append("vault/k.md", "a key that is there already stops no other change").await.unwrap();
    let clean = admin.apply(Change::edit("vault/k.md", &key, "")).await.unwrap().revision;
    refused(admin.apply(Change::revert("vault/k.md", first, clean)).await, Reason::Secret);
}

#[tokio::test]
async fn after_a_purge_no_file_holds_the_marker_and_all_else_is_whole() {
    let mut daemon = Daemon::start().await;
    let (admin, filler) = (daemon.admin(), "filler\n".repeat(50));
    let search = async |query| admin.search(query, SearchOptions::default()).await.unwrap().len();
    admin.create("other.md", "a bystander").await.unwrap();
    let gone = admin.create("b.md", MARKER).await.unwrap();
    admin.apply(Change::delete("b.md", gone.revision)).await.unwrap();
    let create = Change::create("a.md", format!("---\ndescription: {MARKER}\n---\n{filler}"));
    let first = admin.commit(Commit::new([create]).message(MARKER)).await.unwrap().revision;
    admin.promote("a.md", MARKER, PromoteOptions::default()).await.unwrap();
    assert_eq!(search(MARKER).await, 1);
    admin.apply(Change::move_to("a.md", "b.md", first)).await.unwrap();
    if daemon.data().join("log").exists() {
        daemon.put("data/log/torn-0000000000000001-1", MARKER);
    }
    // The first purge keeps a copy that still has the marker.
    assert!(admin.purge("b.md").await.unwrap().kept);
    let edited = admin.apply(Change::edit("b.md", MARKER, "clean")).await.unwrap().revision;
    assert!(daemon.holding("data", MARKER).iter().any(|file| file.starts_with("search/")));
    assert!(refused(admin.purge("a.md").await, Reason::NotFound).hint.contains("moved to b.md"));

    daemon.ask("purge b.md").await.ok();
    assert_eq!(daemon.holding("data", MARKER), [""; 0]);
    let expected = format!("---\ndescription: clean\n---\n{filler}later");
    assert_eq!(admin.get("b.md").await.unwrap().revision, edited);
    let last = admin.append("b.md", "later").await.unwrap().revision;
    for _ in 0..2 {
        assert_eq!(text_of(&admin, "b.md").await.unwrap(), expected);
        refused(admin.get_at("a.md", first).await, Reason::Erased);
        refused(admin.apply(Change::revert("b.md", first, last)).await, Reason::Erased);
        assert_eq!(
            (search(MARKER).await, search("clean").await, search("bystander").await),
            (0, 1, 1)
        );
        let grep = admin.grep(MARKER, GrepOptions::default().history(true)).await.unwrap();
        assert!(grep.collect().await.unwrap().is_empty());
        assert_eq!(
            admin
                .history("b.md", Order::OldestFirst, None)
                .await
                .unwrap()
                .collect()
                .await
                .unwrap()
                .len(),
            4
        );
        assert!(
            admin.blame("b.md", None).await.is_ok()
                && daemon.ask("promotions").await.lines().is_empty()
        );
        daemon.kill().await;
        std::fs::remove_file(daemon.data().join("state.redb")).unwrap();
        daemon.start_again().await;
    }
    daemon.ask("backup copy").await.ok();
    daemon.ask("verify copy").await.ok();
}

#[tokio::test]
async fn a_purge_spares_another_page_that_was_reverted_to_its_text() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let first = admin.create("a.md", "shared").await.unwrap().revision;
    admin.apply(Change::move_to("a.md", "b.md", first)).await.unwrap();
    let second = admin.create("a.md", "new page").await.unwrap().revision;
    admin.apply(Change::revert("a.md", first, second)).await.unwrap();
    admin.update("b.md", |_| "changed".into()).await.unwrap();
    admin.purge("b.md").await.unwrap();
    assert_eq!(text_of(&admin, "a.md").await.unwrap(), "shared");
}

#[tokio::test]
async fn a_purge_that_stops_half_way_is_finished_by_the_next_start() {
    let mut daemon = InProcess::on_files().await;
    let admin = daemon.admin();
    admin.create("a.md", format!("{} {MARKER}", "x".repeat(100))).await.unwrap();
    admin.update("a.md", |_| "clean".into()).await.unwrap();
    daemon.set(Fault::FailErasures);
    let purging = tokio::spawn({
        let admin = admin.clone();
        async move { admin.purge("a.md").await }
    });
    until(async || daemon.holding("data/log", &"x".repeat(100)).is_empty()).await;
    daemon.stop().await.unwrap();
    assert!(!daemon.holding("data/log", MARKER).is_empty() && !purging.is_finished());

    daemon.set(Fault::None);
    daemon.start_again().await;
    until(async || daemon.holding("data", MARKER).is_empty()).await;
    purging.await.unwrap().unwrap();
    assert_eq!(
        (daemon.events(EventKind::Purge).await.len(), text_of(&admin, "a.md").await.unwrap()),
        (1, "clean".into())
    );
}

#[tokio::test]
async fn a_purge_works_on_a_full_disk() {
    let daemon = InProcess::on_files().await;
    let admin = daemon.admin();
    admin.create("a.md", MARKER).await.unwrap();
    admin.update("a.md", |_| "clean".into()).await.unwrap();
    daemon.set(Fault::FullButForTheReserve);
    admin.purge("a.md").await.unwrap();
    refused(admin.create("b.md", "x").await, Reason::StoreFull);
    assert_eq!(daemon.holding("data", MARKER), [""; 0]);
}

#[tokio::test]
async fn a_purge_leaves_no_message_of_a_call_that_changed_nothing() {
    let daemon = Daemon::start().await;
    let (admin, ann) = (daemon.admin(), daemon.writer("ann").await);
    let base = admin.create("a.md", "same").await.unwrap().revision;
    admin
        .commit(Commit::new([Change::replace("a.md", "same", base)]).message(MARKER))
        .await
        .unwrap();
    for _ in 0..2 {
        let change = Change::append("a.md", "more");
        ann.propose(memhold_client::NewProposal::new(MARKER).change(change.clone())).await.unwrap();
        let commit = Commit::new([change]).message(MARKER).or_propose(true);
        refused(ann.commit(commit).await, Reason::NotOwner);
    }
    assert!(!daemon.holding("data", MARKER).is_empty());
    admin.purge("a.md").await.unwrap();
    assert_eq!(daemon.holding("data", MARKER), [""; 0]);
}
