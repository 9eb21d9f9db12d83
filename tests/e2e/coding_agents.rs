//! `memhold setup` for the agents whose settings are the user's, and every agent's hooks and transcripts.
//! `tests/agents` recorded the payloads and the transcripts from the real ones.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::cli::pick;
use crate::rig::{AutoStartHome, Daemon, Mcp, Output, until};

const AGENTS: [&str; 4] = ["claude-code", "codex", "gemini", "opencode"];

fn fixture(agent: &str, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/coding-agents/{agent}/{name}.jsonl"))
}

fn payloads(agent: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(fixture(agent, "payloads")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn setup_keeps_the_users_settings_and_choices_and_leaves_no_trace_when_removed() {
    let toml =
        "\u{feff}# Mine\r\nmodel = 'x' # kept\r\n\r\n[mcp_servers.other]\r\ncommand = \"y\"\r\n";
    let commented = "{\r\n\t// Mine\r\n\t\"theme\": \"\\ud83d \\\\udc00 \\uD83D\\uDE00\\uDE00\", /* kept */\r\n\t\"hooks\": {\r\n\t\t\"AfterAgent\": [\r\n\t\t\t{ \"hooks\": [] } // kept\r\n\t\t]\r\n\t}\r\n}";
    for (agent, file, text) in [
        ("codex", ".codex/config.toml", toml),
        ("codex", ".codex/config.toml", "mcp_servers = { other = { command = \"y\" } } # kept\n"),
        ("gemini", ".gemini/settings.json", commented),
        ("opencode", ".config/opencode/opencode.jsonc", commented),
        ("codex", "other", "kept"),
        ("gemini", "other", "kept"),
        ("opencode", "other", "kept"),
    ] {
        let home = AutoStartHome::new();
        home.put(&format!("home/{file}"), text);
        let before = home.tree("");
        let setup =
            async |flags: &str| home.ask(format!("setup {agent} {flags}").trim()).await.lines();
        assert!(setup("--dry-run").await.len() > 1);
        assert_eq!(home.tree(""), before);

        let done = setup("--recall --upload-transcripts --strict").await.pop().unwrap();
        assert_eq!(done["next_step"].to_string().contains("trust"), agent == "codex");
        let first = home.tree("");
        assert!(first.keys().all(|name| name.starts_with("home/")), "{first:?}");
        let now = home.read(&format!("home/{file}")).unwrap();
        assert_eq!(now.matches("kept").count(), text.matches("kept").count(), "{now}");
        assert!(!text.contains('\r') || now.matches('\n').count() == now.matches("\r\n").count());
        for words in
            ["--recall", "--strict", "--upload-transcripts", "--for", home.data().to_str().unwrap()]
        {
            assert!(!home.holding("home", words).is_empty(), "{agent} {words}");
        }
        assert_eq!((setup("").await.len(), home.tree("")), (1, first));
        setup("--recall=false").await;
        assert_eq!(
            (home.holding("home", "--recall").len(), home.holding("home", "--strict").len()),
            (0, 1)
        );
        setup("--remove").await;
        assert_eq!(
            home.read(&format!("home/{file}")).unwrap().replace(' ', ""),
            text.replace(' ', "")
        );
        assert_eq!(home.tree("").len(), 1);
    }
}

#[tokio::test]
async fn setup_names_a_file_that_it_cannot_change_and_changes_none() {
    for (agent, file, text, cause) in [
        ("codex", ".codex/config.toml", "model = ", "not TOML"),
        ("codex", ".codex/config.toml", "mcp_servers = 3", "not a command"),
        ("codex", ".codex/config.toml", "[mcp_servers.memhold]\nurl = 'x'", "not a command"),
        ("codex", ".codex/hooks.json", "{\"hooks\": []}", "hooks"),
        ("gemini", ".gemini/settings.json", "{\"a\": ", "line 1"),
        ("gemini", ".gemini/settings.json", "[]", "object"),
        ("opencode", ".config/opencode/opencode.json", "{\"mcp\": 3}", "mcp"),
        ("opencode", ".config/opencode/plugins/memhold.js", "// Mine", "did not write"),
    ] {
        let home = AutoStartHome::new();
        home.put(&format!("home/{file}"), text);
        let message =
            home.ask(&format!("setup {agent}")).await.error(1, "INVALID")["message"].to_string();
        assert!(message.contains(file) && message.contains(cause), "{message}");
        assert_eq!(Vec::from_iter(home.tree("").into_values()), [text.as_bytes()]);
    }
}

#[tokio::test]
async fn a_recorded_session_gets_the_brief_for_itself_and_its_subagent_and_then_what_changed() {
    let daemon = Daemon::start().await;
    for (agent, expected) in AGENTS.into_iter().zip([
        "SessionStart brief, SubagentStart brief, SessionStart changes",
        "SessionStart brief, SubagentStart brief, SessionStart changes",
        "BeforeAgent brief, BeforeTool brief, BeforeAgent changes",
        "SessionStart brief, SubagentStart brief, SessionStart brief changes",
    ]) {
        let mut told = Vec::new();
        for mut payload in payloads(agent) {
            let event = payload["hook_event_name"].as_str().unwrap().to_owned();
            payload["cwd"] = json!(daemon.file(""));
            let mut reply = Value::Null;
            // A busy machine can make a hook give up, which it says.
            until(async || {
                let mut command = daemon.command(&["hook", &event, "--for", agent]);
                command.env("GEMINI_SESSION_ID", payload["session_id"].as_str().unwrap());
                reply = Output::of(command, payload.to_string())
                    .await
                    .lines()
                    .pop()
                    .unwrap_or_default();
                reply["systemMessage"].is_null()
            })
            .await;
            let kinds = ["brief", "changes"].into_iter();
            let kinds: Vec<_> =
                kinds.filter(|it| reply.to_string().contains(&format!("<memhold-{it}>"))).collect();
            told.extend((!kinds.is_empty()).then(|| format!("{event} {}", kinds.join(" "))));
            if event == "BeforeTool" {
                let input = &reply["hookSpecificOutput"]["tool_input"];
                assert!(
                    input["prompt"].as_str().unwrap().ends_with("</memhold-brief>\n\nLook around.")
                );
                assert_eq!(input["agent_name"], payload["tool_input"]["agent_name"]);
            }
            // This comes while the subagent runs, and is news for its parent.
            if event == "SubagentStart" || event == "BeforeTool" {
                daemon.admin().append("a.md", agent).await.unwrap();
            }
        }
        assert_eq!(told.join(", "), expected, "{agent}");
    }
}

#[tokio::test]
async fn recorded_transcripts_are_read_whole_under_their_sessions_id() {
    let daemon = Daemon::start().await;
    for agent in AGENTS {
        let session = payloads(agent)[0]["session_id"].as_str().unwrap().to_owned();
        for (name, said, notes) in
            [("main", &["Have a look.", "Go on."][..], 2), ("subagent", &[], 1)]
        {
            let (file, text) = (
                format!("{session}/{name}.jsonl"),
                std::fs::read_to_string(fixture(agent, name)).unwrap(),
            );
            daemon.put(&file, &text);
            let source = daemon.ask(&format!("source add {file}")).await.json();
            assert_eq!(
                pick(
                    std::slice::from_ref(&source),
                    "format session skipped_records unpaired_results"
                ),
                json!([[agent, session, 0, 0]]),
                "{name}"
            );
            assert_eq!(source["tool_calls"], source["paired_results"], "{agent} {name}");
            let turns = daemon.ask(&format!("source show {} --turns", source["id"])).await.lines();
            let texts = |kind: &str| {
                let turns = turns.iter().filter(|turn| turn["kind"] == kind);
                Vec::from_iter(turns.map(|turn| turn["text"].as_str().unwrap().trim_matches('"')))
            };
            assert_eq!(texts("user"), said, "{agent} {name}");
            assert_eq!(
                texts("result").iter().filter(|it| it.contains("Saved: ")).count(),
                notes,
                "{agent}"
            );

            daemon.put(&file, format!("\u{feff}\r\n{}", text.replace('\n', "\r\n\r\n")));
            let again = daemon.ask(&format!("source add {file}")).await.json();
            assert_eq!((&again["id"], &again["added_turns"]), (&source["id"], &json!(0)));
        }
    }
}

#[tokio::test]
async fn a_call_may_name_its_session_unless_the_user_has() {
    let daemon = Daemon::start().await;
    for flags in [&["mcp"][..], &["mcp", "--session", "mine"]] {
        let mut mcp = Mcp::start(daemon.command(flags)).await;
        let arguments = json!({ "path": "a.md", "text": "x" });
        let call = json!({ "name": "memory_append", "arguments": arguments, "_meta": { "sessionId": "codex" } });
        mcp.ask("tools/call", call).await;
        mcp.ok("append", json!({ "path": "a.md", "text": "x", "memhold_session": "opencode" }))
            .await;
    }
    let writes = daemon.ask("history a.md").await.lines();
    assert_eq!(pick(&writes, "session"), json!([["codex"], ["opencode"], ["mine"], ["mine"]]));
}

#[tokio::test]
async fn the_plugin_folder_has_what_setup_writes() {
    let home = AutoStartHome::new();
    home.sh("unset MEMHOLD_DATA; memhold setup claude-code; memhold setup codex").await;
    let read =
        |path: PathBuf| serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).unwrap();
    let plugin = Path::new(env!("CARGO_MANIFEST_DIR")).join("client/plugin/memhold");
    let hooks = read(home.file(".claude/settings.local.json"))["hooks"].take();
    assert_eq!(read(plugin.join("hooks/hooks.json"))["hooks"], hooks);
    let config: Value = toml::from_str(&home.read("home/.codex/config.toml").unwrap()).unwrap();
    let mut server = config["mcp_servers"]["memhold"].clone();
    server["alwaysLoad"] = json!(true);
    assert_eq!(read(plugin.join(".mcp.json"))["mcpServers"]["memhold"], server);
}
