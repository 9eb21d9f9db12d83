//! Whose words a transcript's turns are, which of them bear witness, and how sessions are counted.

use memhold_client::{Change, NewProposal, NewSource, Reason, Turn, TurnKind};
use serde_json::{Value, json};

use crate::cli::pick;
use crate::rig::{Daemon, refused};
use crate::sources::{call, claude, lines};

const RECALLED: &str = "Crates are sealed with blue tape";

fn user(text: &str) -> Value {
    claude("s", "user", json!(text))
}

fn agent(text: &str) -> Value {
    claude("s", "assistant", json!([{"type": "text", "text": text}]))
}

fn attachment(attachment: Value) -> Value {
    json!({"type": "attachment", "sessionId": "s", "attachment": attachment})
}

fn queued(prompt: Value) -> Value {
    attachment(json!({"type": "queued_command", "commandMode": "prompt", "prompt": prompt}))
}

fn with(mut record: Value, pointer: &str, name: &str, value: Value) -> Value {
    record.pointer_mut(pointer).unwrap()[name] = value;
    record
}

fn codex(payload: Value) -> Value {
    json!({"type": "response_item", "payload": payload})
}

fn codex_user(texts: &[&str]) -> Value {
    let blocks: Value =
        texts.iter().map(|text| json!({"type": "input_text", "text": text})).collect();
    codex(json!({"type": "message", "role": "user", "content": blocks}))
}

fn codex_meta(payload: Value) -> Value {
    json!({"type": "session_meta", "payload": payload})
}

/// Uploads a transcript, every record of which must be understood, and returns its source's id.
async fn add(daemon: &Daemon, flags: &str, records: &[Value]) -> String {
    daemon.put("t.jsonl", lines(records));
    let added = daemon.ask(&format!("source add t.jsonl{flags}")).await.json();
    assert_eq!(added["skipped_records"], 0, "{records:?}");
    added["id"].to_string()
}

async fn said_by_people(daemon: &Daemon, records: &[Value]) -> Vec<String> {
    let id = add(daemon, "", records).await;
    let turns = daemon.ask(&format!("source show {id} --turns")).await.lines();
    let said = turns.iter().filter(|turn| turn["kind"] == "user");
    said.map(|turn| turn["text"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn a_message_typed_in_mid_turn_is_one_turn_however_it_was_recorded() {
    let daemon = Daemon::start().await;
    let said = "Not on Fridays.";
    let queue =
        |operation| json!({"type": "queue-operation", "operation": operation, "content": said});
    let relayed = format!(
        "The user sent a new message while you were working:\n{said}\n\nIMPORTANT: After completing it, reply."
    );
    let relayed = with(user(&relayed), "", "isMeta", json!(true));
    let linked = with(queued(json!(said)), "/attachment", "source_uuid", json!("u1"));
    for (records, times) in [
        (vec![queue("enqueue"), queue("remove"), queued(json!(said))], 1),
        (vec![queued(json!([{"type": "text", "text": said}]))], 1),
        (vec![queue("enqueue"), queue("remove")], 1),
        (vec![queue("enqueue"), queue("dequeue"), user(said)], 1),
        (vec![queued(json!(said)), user(said)], 1),
        (vec![user(said), queued(json!(said))], 1),
        (vec![linked, agent("Noted."), with(user(said), "", "uuid", json!("u1"))], 1),
        (vec![relayed.clone()], 1),
        (vec![queued(json!(said)), relayed], 1),
        (vec![queued(json!(said)), agent("Noted."), user(said)], 2),
        (vec![queue("enqueue"), queue("popAll")], 0),
    ] {
        // Each ends in its own way, so that none passes for the start of another.
        let records = [&records[..], &[agent(&format!("{records:?}"))]].concat();
        assert_eq!(said_by_people(&daemon, &records).await, vec![said; times], "{records:?}");
    }
}

#[tokio::test]
async fn in_claude_code_all_that_a_person_said_is_theirs_and_nothing_else_is() {
    let daemon = Daemon::start().await;
    let rejection =
        "The user doesn't want to proceed with this tool use. To go on, the user said:\n";
    let [edit, rejected] = call(
        "s",
        "1",
        "Edit",
        json!({}),
        &format!("{rejection}two\n\nNote: The user's next message may help."),
    );
    let pairs =
        r#"User has answered your questions: "Which?"="three", "And?"="four". You can go on."#;
    let [ask, answered] = call("s", "3", "AskUserQuestion", json!({}), "Answered.");
    let details =
        json!({"answers": {"Which?": "five"}, "annotations": {"Which?": {"notes": "six"}}});
    let queued_with = |name, value| with(queued(json!("machine")), "/attachment", name, value);
    let records = [
        &[
            user(
                "<system-reminder>machine</system-reminder>\none\n<ide_selection>machine</ide_selection>",
            ),
            edit,
            with(rejected, "/message/content/0", "is_error", json!(true)),
        ][..],
        &call("s", "2", "AskUserQuestion", json!({}), pairs),
        &[ask, with(answered, "", "toolUseResult", details)],
        // A page or a file can say anything.
        &call("s", "4", "WebFetch", json!({}), &format!("{rejection}machine")),
        &call("s", "5", "Bash", json!({}), pairs),
        &[
            user(
                "<command-message>machine</command-message>\n<command-name>/fix</command-name>\n<command-args>seven</command-args>",
            ),
            user("What is a <system-reminder> for?"),
            user("<system-reminder>a</system-reminder> machine </system-reminder>"),
            user("<local-command-stdout>machine</local-command-stdout>"),
            user("<task-notification>machine</task-notification>\nRead its output."),
            user("<teammate-message teammate_id=\"a\">machine</teammate-message>"),
            user("<user-prompt-submit-hook>machine</user-prompt-submit-hook>"),
            user("This session is being continued from a previous conversation. machine"),
            user("Stop hook feedback:\nmachine"),
            user("PostToolUse:Edit hook feedback:\nmachine"),
            user("[Request interrupted by user]"),
            with(user("machine"), "", "origin", json!({"kind": "peer"})),
            with(user("machine"), "", "isSidechain", json!(true)),
            with(user("machine"), "", "isCompactSummary", json!(true)),
            queued_with("commandMode", json!("task-notification")),
            queued_with("origin", json!({"kind": "coordinator"})),
            queued_with("isMeta", json!(true)),
            with(queued(json!("machine")), "", "isSidechain", json!(true)),
            attachment(json!({"type": "hook_success", "content": "machine"})),
        ],
    ];
    assert_eq!(
        said_by_people(&daemon, &records.concat()).await,
        [
            "one",
            "two",
            "three",
            "four",
            "five",
            "six",
            "/fix seven",
            "What is a <system-reminder> for?"
        ]
    );
}

#[tokio::test]
async fn in_the_other_formats_too_only_a_persons_words_are_theirs() {
    let daemon = Daemon::start().await;
    let editor =
        "# Context from my IDE setup:\n\n## Open tabs: machine\n\n## My request for Codex:\ntwo\n";
    let event =
        |text| json!({"type": "event_msg", "payload": {"type": "user_message", "message": text}});
    let answers = json!({"answers": {"q": {"answers": ["user_note: three"]}}}).to_string();
    let rollout = [
        codex_meta(json!({"id": "cx"})),
        codex_user(&[
            "# AGENTS.md instructions\nmachine",
            "<environment_context>machine</environment_context>",
        ]),
        codex_user(&[
            "<environment_context>machine</environment_context>",
            "<image name=a>",
            "</image>",
            "one",
        ]),
        event("one"),
        codex_user(&[editor]),
        event(editor),
        codex(json!({"type": "function_call", "name": "request_user_input", "call_id": "1"})),
        codex(json!({"type": "function_call_output", "call_id": "1", "output": answers})),
        codex_user(&["<subagent_notification>machine</subagent_notification>"]),
        codex_user(&["<turn_aborted>machine</turn_aborted>"]),
        codex(json!({"type": "agent_message", "author": "/root/a", "content": "machine"})),
        codex(json!({"type": "additional_tools"})),
        json!({"type": "world_state", "payload": {}}),
        json!({"type": "token_usage_record", "payload": {}}),
    ];
    assert_eq!(said_by_people(&daemon, &rollout).await, ["one", "two", "three"]);
    let subagent =
        [codex_meta(json!({"id": "sub", "source": {"subagent": "review"}})), event("machine")];
    assert_eq!(said_by_people(&daemon, &subagent).await, [""; 0]);

    let step = |text| json!({"step_id": 1, "source": "user", "message": text});
    let steps = [step("one"), with(step("machine"), "", "is_copied_context", json!(true))];
    let trajectory =
        json!({"steps": steps, "subagent_trajectories": [{"steps": [step("machine")]}]});
    assert_eq!(said_by_people(&daemon, std::slice::from_ref(&trajectory)).await, ["one"]);
    // One that is laid out on many lines is read as a stream, to the same turns.
    daemon.put("t.jsonl", format!("{trajectory:#}"));
    assert_eq!(daemon.ask("source add t.jsonl").await.json()["added_turns"], 0);

    let chat = [
        json!({"role": "user", "content": "machine", "is_demo": true}),
        json!({"role": "user", "content": "one <hook_context>machine</hook_context>"}),
        json!({"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "ask_user"}}]}),
        json!({"role": "tool", "tool_call_id": "1", "content": "two"}),
    ];
    assert_eq!(said_by_people(&daemon, &chat).await, ["one", "two"]);
}

#[tokio::test]
async fn only_a_kind_of_record_that_is_unknown_is_counted() {
    let daemon = Daemon::start().await;
    let kinds = "mode atis-latch tools-used cost-state call-started last-prompt api-request \
        api-request-route api-request-shape api-request-blob never-seen-before";
    let bookkeeping =
        kinds.split(' ').map(|kind| json!({"type": kind, "message": user("Hello.")["message"]}));
    let said = [attachment(json!({"type": "date"})), user("Hello."), agent("Hello.")];
    daemon.put("t.jsonl", lines(&bookkeeping.chain(said).collect::<Vec<_>>()));
    let added = daemon.ask("source add t.jsonl").await.lines();
    assert_eq!(pick(&added, "turns skipped_records"), json!([[2, 1]]));
}

#[tokio::test]
async fn what_may_be_memory_at_second_hand_is_no_witness_and_nor_is_its_echo() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let reminded = format!("ok\n\n<system-reminder>\n{RECALLED}\n</system-reminder>");
    let delegated = json!({"step_id": 1, "source": "agent", "tool_calls": [{"function_name": "research"}],
        "observation": {"results": [{"content": RECALLED, "subagent_trajectory_ref": [{}]}]}});
    let routes = [
        vec![attachment(json!({"type": "hook_additional_context", "content": [RECALLED]}))],
        vec![attachment(json!({"type": "hook_success", "content": RECALLED}))],
        vec![attachment(json!({"type": "instructions", "files": [{"content": RECALLED}]}))],
        vec![with(user(RECALLED), "", "isSidechain", json!(true))],
        vec![with(user(RECALLED), "", "isCompactSummary", json!(true))],
        vec![user(&format!("<task-notification>{RECALLED}</task-notification>"))],
        vec![json!({"type": "summary", "summary": RECALLED})],
        call("s", "1", "Agent", json!({}), RECALLED).to_vec(),
        call("s", "1", "Agent", json!({"prompt": RECALLED}), "They are sealed with blue tape")
            .to_vec(),
        call("s", "1", "Task", json!({}), RECALLED).to_vec(),
        call("s", "1", "Read", json!({"file_path": "/tmp/p/tasks/a12.output"}), RECALLED).to_vec(),
        call("s", "1", "Bash", json!({}), &reminded).to_vec(),
        call("s", "1", "Bash", json!({}), &format!("PreToolUse:Bash hook error: {RECALLED}"))
            .to_vec(),
        vec![codex(
            json!({"type": "agent_message", "content": [{"type": "input_text", "text": RECALLED}]}),
        )],
        vec![codex(json!({"type": "message", "role": "developer", "content": RECALLED}))],
        vec![json!({"type": "compacted", "payload": {"message": RECALLED}})],
        vec![
            codex(
                json!({"type": "function_call", "namespace": "mcp__memhold", "name": "read", "call_id": "1"}),
            ),
            codex(json!({"type": "function_call_output", "call_id": "1", "output": RECALLED})),
        ],
        vec![delegated],
    ];
    let echo = "As we know, they are sealed with blue tape";
    for (at, route) in routes.iter().enumerate() {
        let after = [agent(echo), user("The dock opens at six"), agent("So I will come early")];
        let source =
            add(&daemon, &format!(" --name route-{at}"), &[route, &after[..]].concat()).await;
        let cite = async |text| admin.apply(Change::append("a.md", text).cite(&source)).await;
        for quote in [RECALLED, echo] {
            assert!(
                refused(cite(quote).await, Reason::BadEvidence).message.contains("read back"),
                "{route:?}"
            );
        }
        cite("The dock opens at six").await.unwrap();
        cite("I will come early").await.unwrap();
    }
}

fn proposal(quotes: &[(&str, &str)]) -> NewProposal {
    let proposal = NewProposal::new("why").change(Change::append("a.md", format!("{quotes:?}")));
    quotes.iter().fold(proposal, |proposal, (source, quote)| proposal.quote(*source, *quote))
}

#[tokio::test]
async fn a_quote_is_put_down_to_all_who_said_it_and_first_to_a_person() {
    let daemon = Daemon::start().await;
    let found = call("s", "1", "Bash", json!({}), "The port is 6543, and the disk is full");
    let said = [agent("So the disk is full"), user("Yes. The port is 6543")];
    add(&daemon, "", &[found, said].concat()).await;
    let filed = daemon
        .admin()
        .propose(proposal(&[("s", "The port is 6543"), ("s", "the disk is full")]))
        .await;
    let shown = daemon.ask(&format!("proposal show {}", filed.unwrap().proposal.id)).await.json();
    assert_eq!(
        pick(shown["evidence"].as_array().unwrap(), "kind turn also_in"),
        json!([["user", 3, ["result"]], ["result", 1, ["assistant"]]])
    );
}

#[tokio::test]
async fn a_fork_is_not_a_second_session() {
    let daemon = Daemon::start().await;
    let said = "The dock opens at six";
    let at = |session, second: u8, text: &str| {
        let time = json!(format!("2026-03-01T09:30:{second:02}.250Z"));
        with(claude(session, "user", json!(text)), "", "timestamp", time)
    };
    let rollout = |meta| vec![codex_meta(meta), codex_user(&[said])];
    let named = with(at("named", 9, said), "", "forkedFrom", json!({"sessionId": "parent"}));
    let chat = |last| {
        [("user", said), ("assistant", "I see."), ("user", last)]
            .map(|(role, text)| json!({"role": role, "content": text}))
            .to_vec()
    };
    let spawn = json!({"subagent": {"thread_spawn": {"parent_thread_id": "cx"}}});
    let spawned = vec![
        codex_meta(json!({"id": "spawned", "source": spawn})),
        codex(json!({"type": "message", "role": "assistant", "content": said})),
    ];
    let parent = vec![at("parent", 1, "Hello."), at("parent", 2, said)];
    let cases = [
        (
            vec![
                parent.clone(),
                vec![at("copy", 1, "Hello."), at("copy", 2, said), at("copy", 3, "More.")],
            ],
            1,
        ),
        (vec![vec![at("late", 2, said), at("late", 4, "More.")], parent.clone()], 1),
        (vec![parent.clone(), vec![named]], 1),
        (vec![parent, vec![at("other", 5, "Hello."), at("other", 6, said)]], 2),
        (
            vec![
                rollout(json!({"id": "cx"})),
                rollout(json!({"id": "child", "forked_from_id": "cx"})),
                rollout(json!({"id": "grandchild", "forked_from_id": "child"})),
                spawned,
            ],
            1,
        ),
        (vec![rollout(json!({"id": "cx"})), rollout(json!({"id": "unrelated"}))], 2),
        (vec![chat("This way."), chat("That way.")], 1),
    ];
    for (transcripts, sessions) in cases {
        let mut ids = Vec::new();
        for records in &transcripts {
            ids.push(add(&daemon, "", records).await);
        }
        let quotes: Vec<_> = ids.iter().map(|id| (id.as_str(), said)).collect();
        let filed = daemon.admin().propose(proposal(&quotes)).await.unwrap().proposal;
        assert_eq!(
            (filed.supporting_sessions, filed.examined_sessions),
            (sessions, sessions),
            "{transcripts:?}"
        );
    }
}

#[tokio::test]
async fn a_transcript_that_an_earlier_version_read_goes_on_as_the_same_session() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    daemon.agent("dreamer", &[]).await;
    let turns =
        vec![Turn::new(TurnKind::User, "Ship it."), Turn::new(TurnKind::Assistant, "Done.")];
    let old = admin
        .append_source(&NewSource::new("s", "claude-code").session("s"), 0, turns)
        .await
        .unwrap();
    admin.share_source(old.id, vec!["dreamer".into()], false).await.unwrap();

    let mut records = vec![user("Ship it."), queued(json!("Not on Fridays.")), agent("Done.")];
    let new = add(&daemon, "", &records).await;
    records.push(user("Thanks."));
    assert_eq!(add(&daemon, "", &records).await, new);
    assert_eq!(
        pick(&daemon.ask("--as dreamer source ls").await.lines(), "name session turns"),
        json!([["s", "s", 2], ["s (2)", "s", 4]])
    );
    let old = old.id.to_string();
    let quotes = [(&*old, "Ship it."), (&new, "Thanks."), ("s", "Not on Fridays.")];
    assert_eq!(admin.propose(proposal(&quotes)).await.unwrap().proposal.supporting_sessions, 1);
}

#[tokio::test]
async fn a_pasted_phrase_is_found_across_line_breaks_and_a_blank_one_is_refused() {
    let daemon = Daemon::start().await;
    add(&daemon, "", &[user("The dock\nopens at six"), user("It opens the dock")]).await;
    for query in ["\"dock opens\"", "\u{feff}“Dock\u{a0}opens” \r\n"] {
        let found = daemon.run(&["--json", "source", "search", query]).await.lines();
        assert_eq!(pick(&found, "number"), json!([[0]]), "{query}");
    }
    daemon.run(&["--json", "source", "search", "\" \""]).await.error(1, "INVALID");
}
