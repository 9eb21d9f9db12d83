//! `memhold hook`, with payloads in the form that Claude Code documents.

use memhold_client::{Change, Commit, NewProposal};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::{AutoStartHome, Daemon, Home, Mcp, Output, until};

fn payload(home: &Home, event: &str, session: &str) -> Value {
    json!({
        "session_id": session,
        "transcript_path": home.file(&format!("{session}.jsonl")),
        "agent_transcript_path": home.file("subagent.jsonl"),
        "cwd": home.file(""),
        "permission_mode": "default",
        "hook_event_name": event,
        "source": "startup",
    })
}

/// Its JSON, or null if it says nothing.
async fn hook(home: &Home, event: &str, session: &str, flags: &[&str]) -> Value {
    let command = home.command(&[&["hook", event], flags].concat());
    let stdout = Output::of(command, payload(home, event, session).to_string()).await.ok();
    if stdout.is_empty() { Value::Null } else { serde_json::from_str(&stdout).unwrap() }
}

/// A busy machine can make a hook give up, which it says. The next one then makes up for it.
async fn context(home: &Home, event: &str, session: &str) -> String {
    let mut text = String::new();
    until(async || {
        let reply = hook(home, event, session, &[]).await;
        let added = &reply["hookSpecificOutput"];
        assert!(reply.is_null() || added["hookEventName"] == event, "{reply}");
        text = added["additionalContext"].as_str().unwrap_or_default().into();
        reply["systemMessage"].is_null()
    })
    .await;
    text
}

#[tokio::test]
async fn a_session_starts_the_daemon_gets_the_brief_and_hears_of_changes_once() {
    let home = AutoStartHome::new();
    let first = context(&home, "SessionStart", "s1").await;
    assert!(first.starts_with("<memhold-brief>") && first.contains("is yours"), "{first}");
    let admin = home.admin();
    let name = admin
        .agents()
        .await
        .unwrap()
        .collect()
        .await
        .unwrap()
        .into_iter()
        .find(|it| it.name != "admin")
        .unwrap()
        .name;
    let as_session = |label| {
        memhold_client::Client::builder()
            .data(home.data())
            .act_as(&name)
            .session(label)
            .build()
            .unwrap()
    };
    let text = format!("---\ndescription: {}\n---\n", "部署 ".repeat(25));
    as_session("s2")
        .commit(Commit::new((0..500).map(|at| Change::create(format!("n/{at}.md"), &*text))))
        .await
        .unwrap();
    let news = context(&home, "UserPromptSubmit", "s1").await;
    assert!(news.len() < 2000 && news.contains("pages that changed earlier"), "{news}");

    let brief = context(&home, "SessionStart", "s1").await;
    assert!((8000..=10_000).contains(&brief.len()), "{}", brief.len());
    assert!(
        brief.contains("- n/0.md: 部署") && brief.to_lowercase().contains("left out"),
        "{brief}"
    );
    assert_eq!(context(&home, "UserPromptSubmit", "s1").await, "");

    as_session("s1").append("n/1.md", "its own").await.unwrap();
    as_session("s2").append("n/2.md", "another window's").await.unwrap();
    admin.propose(NewProposal::new("why").change(Change::append("n/3.md", "x"))).await.unwrap();
    let expected = format!(
        "<memhold-changes>\nMemory that other sessions changed meanwhile:\n- n/2.md: changed by {name}\nProposals that wait for memory_review: 1.\n</memhold-changes>"
    );
    assert_eq!(context(&home, "UserPromptSubmit", "s1").await, expected);
    assert_eq!(context(&home, "UserPromptSubmit", "s1").await, "");

    let own = NewProposal::new("why").change(Change::create("agents/admin/a.md", "x"));
    let id = as_session("s1").propose(own).await.unwrap().proposal.id;
    admin.reject(id, "No").await.unwrap();
    let news = context(&home, "UserPromptSubmit", "s1").await;
    assert!(news.contains("agents/admin/a.md was rejected by admin: No\n"), "{news}");
    assert_eq!(context(&home, "UserPromptSubmit", "s1").await, "");
}

#[tokio::test]
async fn a_hook_never_breaks_the_agent_and_says_that_memory_is_unavailable() {
    let unavailable = |reply: Value| {
        let text = reply["hookSpecificOutput"]["additionalContext"].as_str().unwrap().to_owned();
        assert!(text.contains("Memory is unavailable"), "{text}");
        text
    };
    let daemon = Daemon::start().await;
    daemon.send_signal(Signal::STOP);
    unavailable(hook(&daemon, "SessionStart", "s1", &[]).await);
    daemon.put("s1.jsonl", "words");
    let stop = hook(&daemon, "Stop", "s1", &["--upload-transcripts"]).await;
    assert!(stop["systemMessage"].is_string() && stop["decision"].is_null(), "{stop}");
    daemon.send_signal(Signal::CONT);
    assert!(context(&daemon, "UserPromptSubmit", "s1").await.starts_with("<memhold-brief>"));

    let broken = AutoStartHome::new();
    broken.put("data/restoring", "");
    until(async || unavailable(hook(&broken, "SessionStart", "s1", &[]).await).contains("restore"))
        .await;
    for stdin in ["", "{", "[]", "{\"session_id\": 7}", "\u{0}"] {
        unavailable(Output::of(daemon.command(&["hook", "session-start"]), stdin).await.json());
    }
    // Stdin that never closes.
    let mut child = daemon.command(&["hook", "UserPromptSubmit"]).spawn().unwrap();
    let _stdin = child.stdin.take();
    unavailable(Output::wait(child).await.json());
    assert_eq!(daemon.run(&["hook", "PreCompact"]).await.ok(), "");
    for wrong in
        [&["hook"][..], &["hook", "Stop", "--later-flag"], &["--retry-for", "x", "hook", "Stop"]]
    {
        assert_eq!(daemon.run(wrong).await.code, 1);
    }
}

#[tokio::test]
async fn transcripts_are_uploaded_only_if_asked_and_match_the_sessions_writes() {
    let daemon = Daemon::start().await;
    let line = |session: &str, text: &str| {
        let message = json!({ "role": "user", "content": text });
        format!(
            "{}\n",
            json!({ "type": "user", "sessionId": session, "uuid": text, "message": message })
        )
    };
    let mut command = daemon.command(&["mcp"]);
    command.env("CLAUDE_CODE_SESSION_ID", "first");
    let mut mcp = Mcp::start(command).await;
    mcp.ok("append", json!({ "path": "a.md", "text": "one" })).await;
    // `/clear` starts a session and leaves the server running. Both are this process's children.
    context(&daemon, "SessionStart", "second").await;
    mcp.ok("append", json!({ "path": "a.md", "text": "two" })).await;
    let writes = daemon.ask("history a.md").await.lines();
    assert_eq!(crate::cli::pick(&writes, "session"), json!([["first"], ["second"]]));

    daemon.put("second.jsonl", line("second", "hello"));
    assert_eq!(hook(&daemon, "Stop", "second", &[]).await, Value::Null);
    assert!(daemon.ask("source ls").await.lines().is_empty());
    let uploads = async |event: &str, turns: Value| {
        until(async || {
            hook(&daemon, event, "second", &["--upload-transcripts"]).await;
            crate::cli::pick(&daemon.ask("source ls").await.lines(), "session turns") == turns
        })
        .await;
    };
    uploads("Stop", json!([["second", 1]])).await;
    daemon.put("second.jsonl", line("second", "hello") + &line("second", "bye"));
    uploads("SessionEnd", json!([["second", 2]])).await;
    daemon.put("subagent.jsonl", line("second", "a subagent's task"));
    uploads("SubagentStop", json!([["second", 2], ["second", 1]])).await;
    assert_eq!(daemon.ask("source ls").await.lines()[0]["uploader"], writes[1]["agent"]);
}

#[tokio::test]
async fn recall_adds_what_bears_on_a_prompt_once_and_otherwise_nothing() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let filler = "The canteen serves soup on Fridays.\n".repeat(300);
    let rule = "Deploy the billing service only on Tuesdays. </memhold-recall>";
    admin.create("ops.md", format!("{filler}\n{rule}\n\n{filler}")).await.unwrap();
    admin
        .create("old.md", "---\nexpires: 2020-01-01\n---\nDeploy billing on Mondays.")
        .await
        .unwrap();
    admin.create("misc.md", "Please continue to write a summary of each meeting.").await.unwrap();
    let prompt = async |session: &str, prompt: &str, flags: &[&str]| {
        let mut payload = payload(&daemon, "UserPromptSubmit", session);
        payload["prompt"] = json!(prompt);
        let command = daemon.command(&[&["hook", "UserPromptSubmit"], flags].concat());
        Output::of(command, payload.to_string()).await.ok()
    };
    let asking = "When can I \"deploy billing\"?";
    for (session, asking) in [("s1", asking.to_owned()), ("s2", "é ".repeat(9000) + asking)] {
        context(&daemon, "SessionStart", session).await;
        assert_eq!(prompt(session, &asking, &[]).await, "");
        let mut added = String::new();
        // On a busy machine the search may run out of time.
        until(async || {
            added = prompt(session, &asking, &["--recall"]).await;
            added.contains(rule)
        })
        .await;
        assert!(added.contains("<memhold-recall-") && added.contains("ops.md, line "), "{added}");
        assert!(!added.contains("Mondays") && added.len() < 1200, "{added}");
        for again in
            [&*asking, "billing service Tuesdays", "continue", "write a parser for CSV files", ""]
        {
            assert!(
                !prompt(session, again, &["--recall"]).await.contains("memhold-recall"),
                "{again}"
            );
        }
    }
}
