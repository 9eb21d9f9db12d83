//! Sources, and evidence from them.

use memhold_client::{Change, Level, NewAgent, NewProposal, Reason};
use serde_json::{Value, json};

use crate::cli::pick;
use crate::rig::{Daemon, refused};

pub fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

pub fn claude(session: &str, role: &str, content: Value) -> Value {
    json!({"type": role, "sessionId": session, "message": {"role": role, "content": content}})
}

pub fn call(session: &str, id: &str, name: &str, input: Value, result: &str) -> [Value; 2] {
    [
        claude(
            session,
            "assistant",
            json!([{"type": "tool_use", "id": id, "name": name, "input": input}]),
        ),
        claude(
            session,
            "user",
            json!([{"type": "tool_result", "tool_use_id": id, "content": [{"type": "text", "text": result}]}]),
        ),
    ]
}

#[tokio::test]
async fn every_format_gives_the_same_turns_however_it_was_saved() {
    let daemon = Daemon::start().await;
    let [tool_use, tool_result] = call("cc", "c1", "sh", json!({"cmd": "ls"}), "out");
    let item = |payload| json!({"type": "response_item", "payload": payload});
    let function = json!({"id": "c1", "function": {"name": "sh", "arguments": "{\"cmd\":\"ls\"}"}});
    let anthropic =
        json!([{"role": "user", "content": "hé"}, tool_use["message"], tool_result["message"]]);
    let files = [
        ("claude-code", lines(&[json!({"type": "file-history-snapshot"}), claude("cc", "user", json!("hé")), json!(42), tool_use, tool_result]) + "{\"type\":\"us"),
        ("codex", lines(&[
            json!({"type": "session_meta", "payload": {"id": "cx"}}),
            item(json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "hé"}]})),
            json!({"type": "event_msg", "payload": {"type": "user_message", "message": "hé"}}),
            item(json!({"type": "function_call", "name": "sh", "call_id": "c1", "arguments": "{\"cmd\":\"ls\"}"})),
            item(json!({"type": "function_call_output", "call_id": "c1", "output": "out"})),
        ])),
        ("atif", format!("{:#}", json!({"session_id": "at", "steps": [
            {"step_id": 1, "source": "user", "message": "hé"},
            {"step_id": 2, "source": "agent", "tool_calls": [{"tool_call_id": "c1", "function_name": "sh", "arguments": {"cmd": "ls"}}], "observation": {"results": [{"content": "out"}]}},
        ]}))),
        ("chat", json!([{"role": "user", "content": "hé"}, {"role": "assistant", "tool_calls": [function]}, {"role": "tool", "tool_call_id": "c1", "content": "out"}]).to_string()),
        ("chat", format!("{:#}", json!({"messages": anthropic}))),
    ];
    let expected = json!([
        ["user", "hé", null, null],
        ["call", "cmd: ls", "sh", "c1"],
        ["result", "out", "sh", "c1"]
    ]);
    for (at, (format, text)) in files.iter().enumerate() {
        let (file, windows) =
            (format!("{at}.json"), format!("\u{feff}\r\n{}", text.replace('\n', "\r\n\r\n")));
        daemon.put(&file, text);
        let added = daemon.ask(&format!("source add {file}")).await.json();
        assert_eq!(
            pick(
                std::slice::from_ref(&added),
                "format tool_calls paired_results skipped_records partial"
            ),
            json!([[format, 1, 1, u8::from(at == 0), at == 0]])
        );
        assert_eq!(
            pick(
                &daemon.ask(&format!("source show {} --turns", added["id"])).await.lines(),
                "kind text tool call"
            ),
            expected
        );
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in
            [windows.clone().into_bytes(), utf16, zstd::encode_all(text.as_bytes(), 0).unwrap()]
        {
            daemon.put(&file, saved);
            assert_eq!(
                pick(&daemon.ask(&format!("source add {file}")).await.lines(), "id added_turns"),
                json!([[added["id"], 0]]),
                "{format}"
            );
        }
    }
    daemon.put("other.json", "{\"a\": 1}");
    daemon.ask("source add other.json").await.error(1, "INVALID");
    daemon.put("other.json", "{\n\"steps\": [],\n}");
    assert!(
        daemon.ask("source add other.json").await.error(1, "INVALID")["message"]
            .as_str()
            .unwrap()
            .contains("line 3")
    );
    daemon.put("latin.txt", b"ok\ncaf\xe9");
    assert!(
        daemon.ask("source add latin.txt").await.error(1, "INVALID")["message"]
            .as_str()
            .unwrap()
            .contains("line 2")
    );
}

#[tokio::test]
async fn only_what_is_new_is_added_and_another_text_is_another_source() {
    let daemon = Daemon::start().await;
    let records: Vec<_> = (0..2500)
        .map(|at| {
            claude(
                "s",
                "user",
                json!(format!("{at} {}", "x".repeat(if at == 7 { 600_000 } else { 10 }))),
            )
        })
        .collect();
    for (records, expected) in [
        (&records[..1200], json!(["s", 1202, 1202])),
        (&records[..], json!(["s", 2502, 1300])),
        (&records[..5], json!(["s", 2502, 0])),
        (&records[1..4], json!(["s (2)", 3, 3])),
    ] {
        daemon.put("t.jsonl", lines(records));
        assert_eq!(
            pick(&daemon.ask("source add t.jsonl").await.lines(), "name turns added_turns"),
            json!([expected])
        );
    }
    assert_eq!(pick(&daemon.ask("source search 2499").await.lines(), "number"), json!([[2501]]));
}

#[tokio::test]
async fn a_source_is_for_its_uploader_and_its_managers_until_it_is_shared() {
    let daemon = Daemon::start().await;
    let boss = daemon.agent("boss", &[("/", Level::Manage)]).await;
    boss.add_agent(NewAgent::new("ann")).await.unwrap();
    let bob = daemon.writer("bob").await;
    daemon.put("note.txt", "private words");
    daemon.ask("--as ann source add note.txt").await.ok();
    let seen = async |name: &str| {
        let (listed, found) = (
            daemon.ask(&format!("--as {name} source ls")).await,
            daemon.ask(&format!("--as {name} source search words")).await,
        );
        listed.lines().len() + found.lines().len()
    };
    assert_eq!([seen("ann").await, seen("boss").await, seen("bob").await], [2, 2, 0]);
    refused(
        bob.apply(Change::append("a.md", "private words").cite("note.txt")).await,
        Reason::BadEvidence,
    );
    daemon.ask("--as ann source share note.txt --reader bob").await.ok();
    assert_eq!(seen("bob").await, 2);
    daemon.ask("--as bob source share note.txt --public").await.error(1, "FORBIDDEN");
}

#[tokio::test]
async fn a_cited_fact_must_be_in_its_source_and_blame_names_that() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    // The passage lies across two of the turns that the document is cut into.
    daemon.put(
        "contract.txt",
        "filler\r\n".repeat(4680) + "The law of\r\n  Ohio governs, for 1 5 years.",
    );
    let id = daemon.ask("source add contract.txt").await.json()["id"].clone();
    let cite =
        async |text: &str| admin.apply(Change::append("a.md", text).cite("contract.txt")).await;
    cite("- The law of Ohio governs").await.unwrap();
    for wrong in ["The law of Utah governs", "the law of Ohio", "for 15 years", " "] {
        refused(cite(wrong).await, Reason::BadEvidence);
    }
    assert_eq!(
        pick(&daemon.ask("blame a.md").await.lines(), "sources source_names"),
        json!([[[id], ["contract.txt"]]])
    );
}

#[tokio::test]
async fn recalled_memory_is_no_evidence_and_sessions_are_counted() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let note = "The staging port is 6666";
    let echo =
        |session| claude(session, "assistant", json!("As I recall, the staging port is 6666."));
    let recalls = [
        call("mcp", "1", "mcp__memhold__read", json!({"path": "x"}), note).to_vec(),
        call("shell", "1", "Bash", json!({"command": "memhold search port"}), note).to_vec(),
        call("mirror", "1", "Read", json!({"file_path": "/home/me/m/notes/db.md"}), note).to_vec(),
        vec![claude("hook", "user", json!(format!("## Promoted\n- {note} (notes/db.md)\n")))],
    ];
    let propose = async |proposal: NewProposal| {
        admin.propose(proposal.change(Change::append("notes/db.md", "verified"))).await
    };
    let mut examined = Vec::new();
    for (session, mut records) in ["mcp", "shell", "mirror", "hook"].into_iter().zip(recalls) {
        records.push(echo(session));
        daemon.put("t.jsonl", lines(&records));
        examined.push(daemon.ask("source add t.jsonl").await.json()["id"].as_u64().unwrap());
        for quote in [note, "As I recall, the staging port is 6666"] {
            assert!(
                refused(
                    propose(NewProposal::new("why").quote(session, quote)).await,
                    Reason::BadEvidence
                )
                .message
                .contains("read back"),
                "{session}"
            );
        }
    }
    let records = [
        call("true", "1", "mcp__memhold__read", json!({}), note),
        call("true", "2", "Bash", json!({"command": "ss -l"}), note),
    ]
    .concat();
    daemon.put("t.jsonl", lines(&records));
    daemon.ask("source add t.jsonl").await.ok();
    let filed = propose(
        NewProposal::new("why").quote("true", note).quote("true", "ss -l").examined(examined),
    )
    .await
    .unwrap()
    .proposal;
    assert_eq!(
        (
            filed.supporting_sessions,
            filed.examined_sessions,
            admin.review(filed.id).await.unwrap().evidence[0].turn
        ),
        (1, 5, 3)
    );
}
