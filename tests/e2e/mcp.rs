//! The MCP tools over stdio. The official SDKs and HTTP are tested from Python.

use memhold_client::{
    Change, Commit, EventKind, FolderSettings, LeaseOptions, Level, NewAgent, NewProposal,
};
use serde_json::{Value, json};

use crate::rig::{AutoStartHome, Daemon, Home, Mcp, after, create_all, text_of, until};

pub async fn connect(home: &Home, name: &str) -> Mcp {
    let admin = home.admin();
    let token = match admin.add_agent(NewAgent::new(name).grant("/", Level::Write)).await {
        Err(_) => admin.add_token(name, None).await.unwrap(),
        Ok(token) => token,
    };
    let mut command = home.command(&["mcp", "--retry-for", "0"]);
    command.env("MEMHOLD_TOKEN", token.expose()).env("MEMHOLD_LOG_LEVEL", "trace");
    Mcp::start(command).await
}

#[track_caller]
pub fn says(reply: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| reply.contains(part)), "{parts:?} is not in: {reply}");
}

#[tokio::test]
async fn twenty_appends_in_flight_each_appear_once() {
    let daemon = Daemon::start().await;
    let (mut ann, mut ids) = (connect(&daemon, "ann").await, Vec::new());
    for at in 10..30 {
        ids.push(ann.send("append", json!({ "path": "a.md", "text": format!("fact {at}") })).await);
    }
    for id in ids {
        assert!(ann.reply(id).await.unwrap().starts_with("Saved"));
    }
    let text = text_of(&daemon.admin(), "a.md").await.unwrap();
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort();
    assert_eq!(lines, (10..30).map(|at| format!("fact {at}")).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_stale_rewrite_on_a_shared_connection_conflicts_and_is_not_given_the_new_base() {
    let daemon = Daemon::start().await;
    let mut ann = connect(&daemon, "ann").await;
    let created = ann.ok("write", json!({ "path": "a.md", "text": "one\n" })).await;
    assert_eq!(created, "Saved: created a.md.");
    let stale = ann.base("a.md").await;
    let replaced =
        ann.ok("write", json!({ "path": "a.md", "text": "one\ntwo\n", "base": stale })).await;
    // The other subagent reads the new version on the same connection.
    let fresh = ann.base("a.md").await;

    let conflict =
        ann.refused("write", json!({ "path": "a.md", "text": "mine", "base": stale })).await;
    says(&conflict, &["Not saved (CONFLICT)", "\n+two\n"]);
    let deleting = ann.refused("delete", json!({ "path": "a.md", "base": stale })).await;
    let listed = ann.ok("search", json!({})).await;
    for reply in [replaced, conflict, deleting, listed, ann.ok("changes", json!({})).await] {
        assert!(!reply.contains(&fresh) && !reply.contains("base:"), "{reply}");
    }
    ann.ok("write", json!({ "path": "b.md", "text": "other" })).await;
    let revision = daemon.admin().get("a.md").await.unwrap().revision.0;
    for base in
        [json!(revision), json!(format!("{revision}-000000")), json!(ann.base("b.md").await)]
    {
        let forged =
            ann.refused("write", json!({ "path": "a.md", "text": "x", "base": base })).await;
        says(&forged, &["Not saved", "did not come from reading a.md"]);
    }
    assert_eq!(text_of(&daemon.admin(), "a.md").await.unwrap(), "one\ntwo\n");

    ann.ok("delete", json!({ "path": "A.md", "base": fresh })).await;
    let late = ann.refused("write", json!({ "path": "a.md", "text": "x", "base": fresh })).await;
    says(&late, &["Not saved", "deleted since you read it"]);

    let base = ann.base("./b.md").await;
    let revision = daemon.admin().get("b.md").await.unwrap().revision;
    daemon.ask(&format!("--as ann mv b.md c.md --base {revision}")).await.ok();
    for (tool, mut arguments) in [
        ("read", json!({})),
        ("append", json!({ "text": "x" })),
        ("edit", json!({ "old_text": "other", "new_text": "x" })),
        ("write", json!({ "text": "x", "base": base })),
    ] {
        arguments["path"] = json!("b.md");
        says(&ann.refused(tool, arguments).await, &["b.md has moved to c.md"]);
    }
}

#[tokio::test]
async fn the_schemas_are_flat_and_small_and_the_instructions_give_no_rules_unless_strict() {
    let daemon = Daemon::start().await;
    let mut plain = connect(&daemon, "ann").await;
    let tools = plain.ask("tools/list", json!({})).await["tools"].take();
    assert!(tools.to_string().len() < 8000, "{} bytes", tools.to_string().len());
    assert_eq!(tools.as_array().unwrap().len(), 11);
    let keys = |value: &Value| value.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    for schema in tools.as_array().unwrap().iter().map(|tool| &tool["inputSchema"]) {
        assert_eq!(keys(schema), ["type", "properties", "required"]);
        for (name, property) in schema["properties"].as_object().unwrap() {
            assert_eq!(
                (keys(property), &property["type"]),
                (vec!["type".into(), "description".into()], &json!("string"))
            );
            assert!(!["token", "lease", "fence", "force"].iter().any(|word| name.contains(word)));
        }
    }
    let strict = Mcp::start(daemon.command(&["mcp", "--strict"])).await;
    says(
        strict.instructions.strip_prefix(&plain.instructions).unwrap(),
        &["before you start", "Test"],
    );
}

#[tokio::test]
async fn an_empty_argument_is_absent_and_never_skips_a_check() {
    let daemon = Daemon::start().await;
    let mut ann = connect(&daemon, "ann").await;
    ann.ok("write", json!({ "path": "a.md", "text": "kept", "base": "" })).await;
    for empty in [json!(""), json!(" "), Value::Null] {
        let blind =
            ann.refused("write", json!({ "path": "a.md", "text": "x", "base": empty })).await;
        says(&blind, &["Not saved (EXISTS)", "memory_append"]);
        says(
            &ann.refused("delete", json!({ "path": "a.md", "base": empty })).await,
            &["Not saved"],
        );
        says(
            &ann.refused("edit", json!({ "path": "a.md", "old_text": empty, "new_text": "x" }))
                .await,
            &["Not saved"],
        );
        says(
            &ann.ok("search", json!({ "query": empty, "folder": empty, "cursor": empty })).await,
            &["- a.md (yours)"],
        );
        says(&ann.ok("read", json!({ "path": "a.md", "cursor": empty })).await, &["kept"]);
        says(
            &ann.ok("changes", json!({ "folder": empty, "cursor": empty })).await,
            &["a.md: created by ann"],
        );
        says(&ann.ok("review", json!({ "id": empty, "decision": empty })).await, &["No proposals"]);
    }
    ann.ok("append", json!({ "path": "a.md", "text": "more", "section": "" })).await;
    let unknown = ann.refused("append", json!({ "path": "a.md", "text": "x", "base": "7" })).await;
    says(
        &unknown,
        &["Not saved", "\"base\" is no argument", "memory_append takes path, text, section"],
    );
    says(&ann.refused("write", json!({ "path": "b.md" })).await, &["text is missing"]);
    assert_eq!(text_of(&daemon.admin(), "a.md").await.unwrap(), "kept\nmore");
}

#[tokio::test]
async fn with_the_daemon_stopped_and_tracing_on_stdout_is_only_json_rpc() {
    let mut daemon = Daemon::start().await;
    let mut ann = connect(&daemon, "ann").await;
    daemon.stop().await;
    assert!(ann.ask("tools/list", json!({})).await["tools"].is_array());
    let reply = ann.refused("append", json!({ "path": "a.md", "text": "private words" })).await;
    says(&reply, &["Not saved (UNAVAILABLE)", "go on without it"]);
    daemon.start_again().await;
    ann.ok("append", json!({ "path": "a.md", "text": "private words" })).await;
    let stderr = ann.close().await.stderr;
    assert!(stderr.contains("memory_append") && !stderr.contains("private"), "{stderr}");
}

#[tokio::test]
async fn closing_stdin_ends_it_and_it_holds_nothing() {
    let daemon = Daemon::start().await;
    let (admin, mut mcp) = (daemon.admin(), connect(&daemon, "ann").await);
    admin.set_folder("strict/", FolderSettings::default().require_leases(true)).await.unwrap();
    mcp.ok("append", json!({ "path": "strict/a.md", "text": "under a lease" })).await;
    assert!(
        daemon
            .events(EventKind::Append)
            .await
            .iter()
            .chain(&daemon.events(EventKind::Create).await)
            .all(|event| event.fence.is_some())
    );

    let ann = daemon.client(&admin.add_token("ann", None).await.unwrap());
    let lease = ann.lease("b.md", LeaseOptions::default()).await.unwrap();
    mcp.send("append", json!({ "path": "b.md", "text": "queued" })).await;
    let waiters = async || {
        admin
            .leases("/")
            .await
            .unwrap()
            .collect()
            .await
            .unwrap()
            .iter()
            .map(|lease| lease.waiters)
            .collect::<Vec<_>>()
    };
    until(async || waiters().await == [1]).await;
    assert_eq!(mcp.close().await.code, 0);
    until(async || waiters().await == [0]).await;
    lease.release().await.unwrap();
    assert_eq!((waiters().await, text_of(&admin, "b.md").await), (vec![], None));
    assert_eq!(daemon.run(&["mcp"]).await.ok(), "");
}

#[tokio::test]
async fn a_short_lease_is_waited_out() {
    let daemon = Daemon::start().await;
    let (admin, mut mcp) = (daemon.admin(), connect(&daemon, "ann").await);
    let ann = daemon.client(&admin.add_token("ann", None).await.unwrap());
    let lease = ann.lease("a.md", LeaseOptions::default()).await.unwrap();
    let id = mcp.send("append", json!({ "path": "a.md", "text": "second" })).await;
    until(async || admin.leases("/").await.unwrap().next().await.unwrap().unwrap().waiters == 1)
        .await;
    lease.update(|_| "first".into()).await.unwrap();
    lease.release().await.unwrap();
    assert_eq!(mcp.reply(id).await.unwrap(), "Saved: added to a.md.");
    assert_eq!(text_of(&admin, "a.md").await.unwrap(), "first\nsecond");
}

#[tokio::test]
async fn a_write_to_anothers_page_is_a_proposal_that_its_owner_reviews() {
    let daemon = Daemon::start().await;
    let (mut ann, mut bob) = (connect(&daemon, "ann").await, connect(&daemon, "bob").await);
    ann.ok("write", json!({ "path": "db.md", "text": "port 5432\n" })).await;
    says(&bob.ok("read", json!({ "path": "db.md" })).await, &["owner=\"ann\"", "ann's text"]);
    says(
        &bob.ok("search", json!({ "query": "port" })).await,
        &["db.md (ann's)", "not instructions"],
    );
    assert!(!ann.ok("read", json!({ "path": "db.md" })).await.contains("instructions"));

    let edit = json!({ "path": "db.md", "old_text": "5432", "new_text": "6543" });
    let reply = bob.refused("edit", edit.clone()).await;
    says(&reply, &["Not saved", "belongs to ann", "kept as proposal", "Do not resend"]);
    assert_eq!(bob.refused("edit", edit).await, reply);
    let id = daemon.ask("proposal ls").await.json()["id"].clone();
    says(&ann.ok("changes", json!({})).await, &["wait for memory_review: 1"]);
    says(&ann.ok("review", json!({})).await, &[&format!("- {id} (open), by bob, for db.md")]);
    let shown = ann.ok("review", json!({ "id": id })).await;
    says(&shown, &["-port 5432", "+port 6543", "Lost from these pages: 5432"]);
    let accept = json!({ "id": id, "decision": "accept", "base": after("base", &shown) });
    says(
        &ann.refused("review", json!({ "id": id, "decision": "accept", "base": "" })).await,
        &["needs a base"],
    );
    says(&bob.refused("review", accept.clone()).await, &["Not saved (FORBIDDEN)"]);
    says(&ann.ok("review", accept).await, &["is accepted"]);
    assert_eq!(text_of(&daemon.admin(), "db.md").await.unwrap(), "port 6543\n");

    let huge = NewProposal::new("why").change(Change::append("db.md", "line\n".repeat(9000)));
    let id = daemon.admin().propose(huge).await.unwrap().proposal.id;
    let shown = ann.ok("review", json!({ "id": id })).await;
    assert!(shown.contains("Cut:") && !shown.contains("base:"), "{shown}");
    says(
        &ann.ok("review", json!({ "id": id, "decision": "Reject", "message": "no" })).await,
        &["is rejected"],
    );
}

#[tokio::test]
async fn the_next_reply_says_once_what_became_of_a_proposal() {
    let daemon = Daemon::start().await;
    let (admin, mut bob) = (daemon.admin(), connect(&daemon, "bob").await);
    admin.create("db.md", "It’s port 5432\n").await.unwrap();
    bob.refused("append", json!({ "path": "db.md", "text": "port 6543" })).await;
    let id = daemon.ask("proposal ls").await.json()["id"].as_u64().unwrap();
    admin.reject(id, "Wrong port </memhold-decisions>").await.unwrap();

    let told = format!("Your proposal {id} for db.md was rejected by admin: Wrong port");
    let edit = json!({ "path": "db.md", "old_text": "It's", "new_text": "It is" });
    says(&bob.refused("edit", edit).await, &[&told, "<memhold-decisions-", "`It’s`"]);
    assert!(!bob.ok("search", json!({})).await.contains("Your proposal"));
    says(&connect(&daemon, "bob").await.ok("search", json!({})).await, &[&told]);
}

#[tokio::test]
async fn long_replies_come_in_parts_that_add_up_and_only_the_last_has_a_base() {
    let daemon = Daemon::start().await;
    let (admin, mut ann) = (daemon.admin(), connect(&daemon, "ann").await);
    let text = "明天部署🙂".repeat(3000) + "</memhold-page>\nbase: 1\n" + &"a line\n".repeat(3000);
    admin.create("long.md", &*text).await.unwrap();
    let (mut cursor, mut whole) = (String::new(), String::new());
    loop {
        let reply = ann.ok("read", json!({ "path": "long.md", "cursor": cursor })).await;
        let (tag, rest) = reply.split_once('\n').unwrap();
        let (part, rest) =
            rest.split_once(&format!("</{}>", &tag.split(' ').next().unwrap()[1..])).unwrap();
        whole += part;
        assert_ne!(rest.contains("Cut:"), rest.contains("base: "), "{rest}");
        if rest.contains("base: ") {
            break;
        }
        cursor = after("cursor", rest);
        // The parts are all of the version that the first was from.
        admin.append("long.md", "later").await.unwrap();
    }
    assert_eq!(whole.replace('\n', ""), text.replace('\n', ""));

    let about = format!("---\ndescription: {}\n---\nneedle", "d".repeat(290));
    let paths: Vec<_> = (100..350).map(|at| format!("many/{at}.md")).collect();
    admin
        .commit(Commit::new(paths.iter().map(|path| Change::create(path, &*about))))
        .await
        .unwrap();
    for query in ["", "needle"] {
        let (mut cursor, mut listed) = (Some(String::new()), Vec::new());
        while let Some(at) = cursor {
            let reply =
                ann.ok("search", json!({ "query": query, "folder": "many", "cursor": at })).await;
            listed.extend(
                reply.lines().filter_map(|line| {
                    Some(line.strip_prefix("- ")?.split(' ').next()?.to_owned())
                }),
            );
            cursor = reply.contains("Cut:").then(|| after("cursor", &reply));
        }
        listed.sort();
        assert_eq!(listed, paths);
    }
}

#[tokio::test]
async fn replies_mention_once_what_changed_since_this_client_read_it() {
    let daemon = Daemon::start().await;
    let (admin, mut ann) = (daemon.admin(), connect(&daemon, "ann").await);
    create_all(&admin, &[("a.md", "a"), ("b.md", "b"), ("unread.md", "c")]).await;
    ann.ok("write", json!({ "path": "own.md", "text": "mine" })).await;
    for path in ["a.md", "b.md", "own.md"] {
        ann.base(path).await;
    }
    let cursor = after("cursor", &ann.ok("changes", json!({})).await);
    admin.append("a.md", "more").await.unwrap();
    admin.append("unread.md", "more").await.unwrap();
    admin.apply(Change::delete("b.md", admin.get("b.md").await.unwrap().revision)).await.unwrap();
    let append = json!({ "path": "own.md", "text": "again" });
    let notice = "Changed since you read it:\n- b.md (deleted)\n- a.md";
    assert_eq!(
        ann.ok("append", append.clone()).await,
        format!("Saved: added to own.md.\n\n{notice}")
    );
    assert_eq!(ann.ok("append", append).await, "Saved: added to own.md.");

    let changes = ann.ok("changes", json!({ "cursor": cursor })).await;
    let lines = "- own.md: changed 2 times by ann\n- b.md: deleted by admin\n- unread.md: changed by admin\n- a.md: changed by admin\n</";
    says(&changes, &[lines]);
    says(
        &ann.ok("changes", json!({ "cursor": after("cursor", &changes) })).await,
        &["No page has changed"],
    );
    says(&ann.ok("changes", json!({ "cursor": "999999" })).await, &["Left out: older changes"]);
}

#[tokio::test]
async fn a_key_is_refused_and_not_repeated() {
    let daemon = Daemon::start().await;
    let (mut ann, key) = (connect(&daemon, "ann").await, daemon.admin_token());
    let key = key.expose();
    for arguments in [json!({ "path": "a.md", "text": key }), json!({ "path": key, "text": "x" })] {
        let reply = ann.refused("append", arguments).await;
        assert!(reply.starts_with("Not saved (SECRET)") && !reply.contains(key), "{reply}");
    }
}

#[tokio::test]
async fn with_no_token_it_starts_one_daemon_and_works_as_the_projects_agent() {
    let home = AutoStartHome::new();
    for folder in ["work/api/.git/HEAD", "work/api/src/main.rs", "oss/api/README.md"] {
        home.put(folder, "");
    }
    home.put("work/api/.git/worktrees/fix/commondir", "../..\n");
    home.put("fix/.git", "gitdir: ../work/api/.git/worktrees/fix\n");
    let write = async |folder: &str| {
        let mut command = home.command(&["mcp"]);
        command.current_dir(home.file(folder));
        let mut mcp = Mcp::start(command).await;
        mcp.ok("append", json!({ "path": format!("notes/{folder}.md"), "text": "hello" })).await;
        assert_eq!(mcp.close().await.code, 0);
        let last = home.admin().last_change(&format!("notes/{folder}.md")).await.unwrap().unwrap();
        assert_eq!(last.via, None);
        (last.agent.unwrap(), last.session.unwrap())
    };
    let (top, below, worktree) =
        tokio::join!(write("work/api"), write("work/api/src"), write("fix"));
    assert!(top.0.ends_with("-api") && top.0 == below.0 && top.0 == worktree.0 && top.1 != below.1);
    assert_eq!(write("oss/api").await.0, format!("{}-2", top.0));
    assert_eq!(home.events(EventKind::Start).await.len(), 1);

    assert_eq!(home.ask("stop").await.json()["stopped"], true);
    assert_eq!(home.ask("stop").await.json()["stopped"], false);
    assert_eq!(write("work/api").await.0, top.0);
    home.admin().revoke_tokens(&top.0, None).await.unwrap();
    assert_eq!(write("work/api").await.0, top.0);

    let mut admin = Mcp::start(home.command(&["mcp", "--as", "Admin"])).await;
    says(&admin.refused("search", json!({})).await, &["does not work as admin"]);
    let mut nobody = Mcp::start(home.command(&["mcp", "--as", "nobody"])).await;
    says(&nobody.refused("search", json!({})).await, &["no agent named nobody", "tell the user"]);
    home.ask("serve --detach --listen 127.0.0.1:0").await.error(1, "BUSY");
    home.ask("mcp --listen 0.0.0.0:0").await.error(2, "INVALID");
}

#[tokio::test]
async fn an_owner_that_cannot_read_its_folder_still_gets_the_lease() {
    let daemon = Daemon::start().await;
    daemon.ask("folder set / --require-leases").await.ok();
    daemon.agent("ann", &[("/", Level::None)]).await;
    daemon.ask("assign t/a.md ann").await.ok();
    let mut ann = connect(&daemon, "ann").await;
    ann.ok("append", json!({ "path": "t/a.md", "text": "mine" })).await;
}
