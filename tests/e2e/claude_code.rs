//! `memhold setup claude-code`.

use serde_json::{Value, json};

use crate::rig::{AutoStartHome, Home, Mcp, Output, text_of};

const SETTINGS: &str = "app/.claude/settings.local.json";
const SERVERS: &str = "app/.mcp.json";

async fn setup(home: &Home, flags: &[&str]) -> Output {
    let mut command = home.command(&[&["setup", "claude-code", "--json"], flags].concat());
    command.current_dir(home.file("app")).env("HOME", home.file("home"));
    Output::of(command, "").await
}

fn parsed(home: &Home, name: &str) -> Value {
    serde_json::from_str(home.read(name).unwrap().trim_start_matches('\u{feff}')).unwrap()
}

#[tokio::test]
async fn it_keeps_what_is_there_can_be_repeated_and_leaves_no_trace_when_removed() {
    let home = AutoStartHome::new();
    let theirs = json!({ "hooks": [{ "type": "command", "command": "make lint" }] });
    let settings =
        json!({ "model": "opus", "autoMemoryEnabled": true, "hooks": { "Stop": [theirs] } });
    let pretty = serde_json::to_string_pretty(&settings).unwrap();
    home.put(SETTINGS, format!("\u{feff}{}\r\n", pretty.replace('\n', "\r\n").replace("  ", "\t")));
    let before = home.tree("app");
    let planned = setup(&home, &["--dry-run", "--disable-builtin"]).await.lines();
    assert!(planned[1]["diff"].as_str().unwrap().contains("memhold hook SessionStart"));
    assert_eq!(
        home.tree(""),
        before.iter().map(|(name, it)| (format!("app/{name}"), it.clone())).collect()
    );

    setup(&home, &["--upload-transcripts", "--disable-builtin", "--strict"]).await.ok();
    let (first, now) = (home.tree("app"), parsed(&home, SETTINGS));
    assert_eq!((&now["model"], &now["autoMemoryEnabled"]), (&json!("opus"), &json!(false)));
    assert_eq!((&now["hooks"]["Stop"][0], now["hooks"].as_object().unwrap().len()), (&theirs, 5));
    let args = json!(["mcp", "--strict", "--data", home.data()]);
    assert_eq!(parsed(&home, SERVERS)["mcpServers"]["memhold"]["args"], args);
    assert_eq!(setup(&home, &[]).await.lines().len(), 1);
    assert_eq!(home.tree("app"), first);

    let recalls = || parsed(&home, SETTINGS)["hooks"].to_string().matches("--recall").count();
    for (flags, count) in [(&["--recall"][..], 1), (&[], 1), (&["--recall=false"], 0)] {
        setup(&home, flags).await.ok();
        assert_eq!(recalls(), count, "{flags:?}");
    }
    setup(&home, &["--upload-transcripts=false"]).await.ok();
    assert_eq!(parsed(&home, SETTINGS)["hooks"]["Stop"], json!([theirs]));
    setup(&home, &["--remove"]).await.ok();
    assert_eq!(home.tree("app"), before);

    // A setting that the user made stays theirs.
    home.put(SETTINGS, "{\"autoMemoryEnabled\": false}");
    setup(&home, &["--yes"]).await.ok();
    setup(&home, &["--remove"]).await.ok();
    assert_eq!(parsed(&home, SETTINGS), json!({ "autoMemoryEnabled": false }));
}

#[tokio::test]
async fn a_file_that_it_cannot_understand_is_named_and_nothing_changes() {
    let home = AutoStartHome::new();
    for (text, cause) in [("{ // mine\n}", "line 1"), ("[]", "object"), ("{\"hooks\": 3}", "hooks")]
    {
        home.put(SETTINGS, text);
        let message = setup(&home, &["--yes"]).await.error(1, "INVALID")["message"].to_string();
        assert!(message.contains("settings.local.json") && message.contains(cause), "{message}");
        assert_eq!((home.read(SETTINGS).unwrap(), home.read(SERVERS)), (text.into(), None));
    }
}

#[tokio::test]
async fn imported_memory_is_the_agents_own_and_three_windows_edit_it_at_once() {
    let home = AutoStartHome::new();
    home.put("app/README.md", "");
    let project = home.file("app").canonicalize().unwrap().display().to_string();
    let memory = format!(
        "home/.claude/projects/{}/memory",
        project.replace(|c: char| !c.is_alphanumeric(), "-")
    );
    let index = "\u{feff}# Index\r\n\r\n- [db.md](db.md)\u{a0}— The port, and why\r\n* [Release steps](./Our%20Release.md#top): tag first\r\n1. [[style]]\r\n- `docs/HISTORY.md` has the rest\r\n";
    for (name, text) in
        [("MEMORY", index), ("db", "w0\nw1\nw2\n"), ("our release", "tag"), ("style", "terse")]
    {
        home.put(&format!("{memory}/{name}.md"), text);
    }
    let offered = setup(&home, &[]).await.lines().pop().unwrap();
    assert_eq!(offered["offers"].as_array().unwrap().len(), 2, "{offered}");
    assert!(!home.data().exists());
    let name =
        setup(&home, &["--yes"]).await.lines().pop().unwrap()["agent"].as_str().unwrap().to_owned();
    assert_eq!(offered["agent"], name);

    // The hook and the server are run as the files say, without the variable that names the data folder.
    let hook = parsed(&home, SETTINGS)["hooks"]["SessionStart"][0]["hooks"][0]["command"].take();
    let mut command = home.program("sh", &["-c", hook.as_str().unwrap()]);
    command.env_remove("MEMHOLD_DATA");
    let reply =
        Output::of(command, json!({ "session_id": "s", "cwd": project }).to_string()).await.json();
    let brief = reply["hookSpecificOutput"]["additionalContext"].as_str().unwrap();
    for (line, page) in [
        ("The port, and why", "db"),
        ("Release steps: tag first", "our release"),
        ("[[style]]", "style"),
        ("The earlier index, with 1 note of its own", "MEMORY"),
    ] {
        assert!(brief.contains(&format!("- {line} (agents/{name}/{page}.md)")), "{brief}");
    }
    let other = home.writer("other").await.brief(Default::default()).await.unwrap().text;
    assert!(!other.contains("The port"), "{other}");

    let server = parsed(&home, SERVERS)["mcpServers"]["memhold"].take();
    let args: Vec<_> =
        server["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    let path = format!("agents/{name}/db.md");
    let window = async |number: usize| {
        let mut command = home.program(server["command"].as_str().unwrap(), &args);
        command.env_remove("MEMHOLD_DATA").current_dir(&project);
        let mut mcp = Mcp::start(command).await;
        for round in 0..10 {
            let (old, new) = (format!("w{number}"), format!("w{number}{round}"));
            mcp.ok("edit", json!({ "path": path, "old_text": old, "new_text": new })).await;
        }
    };
    tokio::join!(window(0), window(1), window(2));
    let edited = "w09876543210\nw19876543210\nw29876543210\n";
    assert_eq!(text_of(&home.admin(), &path).await.unwrap(), edited);
    assert!(home.ask("proposal ls --all").await.lines().is_empty());

    setup(&home, &["--import"]).await.ok();
    assert_eq!(text_of(&home.admin(), &path).await.unwrap(), edited);
}

#[tokio::test]
async fn a_second_run_keeps_the_caller_and_what_the_user_added() {
    let home = AutoStartHome::new();
    let theirs =
        json!([{ "hooks": [{ "type": "command", "command": "memhold hook Stop && say done" }] }]);
    home.put(SETTINGS, json!({ "hooks": { "Stop": theirs } }).to_string());
    let server = json!({ "command": "memhold", "args": ["mcp", "--session", "mine"] });
    home.put(SERVERS, json!({ "mcpServers": { "memhold": server } }).to_string());
    setup(&home, &["--as", "scout"]).await.error(1, "UNAUTHENTICATED");
    home.writer("scout").await;
    setup(&home, &["--as", "scout"]).await.ok();
    setup(&home, &["--strict", "--upload-transcripts"]).await.ok();
    let args =
        json!(["mcp", "--strict", "--data", home.data(), "--as", "scout", "--session", "mine"]);
    assert_eq!(parsed(&home, SERVERS)["mcpServers"]["memhold"]["args"], args);
    setup(&home, &["--remove"]).await.ok();
    assert_eq!(parsed(&home, SETTINGS), json!({ "hooks": { "Stop": theirs } }));
}
