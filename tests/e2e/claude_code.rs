//! `memhold setup claude-code`.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::rig::{AutoStartHome, Daemon, Home, Mcp, Output, text_of};

const SETTINGS: &str = "app/.claude/settings.local.json";
const SERVERS: &str = "app/.mcp.json";
const USERS: &str = "home/.claude.json";

async fn setup(home: &Home, flags: &[&str]) -> Output {
    let mut command = home.command(&[&["setup", "claude-code", "--json"], flags].concat());
    command.current_dir(home.file("app"));
    Output::of(command, "").await
}

fn parsed(home: &Home, name: &str) -> Value {
    serde_json::from_str(home.read(name).unwrap().trim_start_matches('\u{feff}')).unwrap()
}

/// The server that Claude Code runs for this user.
fn own_server(home: &Home) -> Value {
    let project = home.file("app").canonicalize().unwrap();
    parsed(home, USERS)["projects"][project.to_str().unwrap()]["mcpServers"]["memhold"].take()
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
    assert_eq!((&now["hooks"]["Stop"][0], now["hooks"].as_object().unwrap().len()), (&theirs, 6));
    let args = json!(["mcp", "--strict", "--data", home.data()]);
    assert_eq!(own_server(&home)["args"], args);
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
    assert_eq!((home.tree("app"), home.read(USERS)), (before, None));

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

    let server = own_server(&home);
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
    assert_eq!(own_server(&home)["args"], args);
    setup(&home, &["--remove"]).await.ok();
    assert_eq!(parsed(&home, SETTINGS), json!({ "hooks": { "Stop": theirs } }));
}

#[tokio::test]
async fn nothing_personal_reaches_a_clone() {
    let daemon = Daemon::start().await;
    let set_up = "memhold agent add ann >ann.token; git init -q app; cd app
        memhold setup claude-code --token-file ../ann.token --disable-builtin >/dev/null; git add -A; git commit -qm Begin";
    daemon.sh(&format!("{set_up}; git clone -q . ../clone; git worktree add -q ../fix")).await;
    assert_eq!(daemon.sh("git -C clone ls-files").await, ".mcp.json\n");
    let server =
        json!({ "type": "stdio", "command": "memhold", "args": ["mcp"], "alwaysLoad": true });
    assert_eq!(parsed(&daemon, SERVERS)["mcpServers"]["memhold"], server);
    assert_eq!(daemon.file(USERS).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let again = daemon.sh("cd fix; memhold setup claude-code").await;
    assert!(again.contains("already set up"), "{again}");

    // The first release left the flags in both files, where a team may have committed them.
    let mut old = parsed(&daemon, SERVERS);
    old["mcpServers"]["memhold"]["args"] = own_server(&daemon)["args"].take();
    daemon.put(SERVERS, old.to_string());
    daemon.sh("cd app; git add -f .; git commit -qm Old; git -C ../clone pull -q").await;
    setup(&daemon, &[]).await.error(1, "INVALID");
    daemon.sh("unset MEMHOLD_DATA; HOME=$PWD/bob; cd clone; memhold setup claude-code").await;
    for folder in ["bob", "clone/.claude"] {
        assert_eq!(daemon.holding(folder, "ann.token"), [""; 0]);
    }
    assert!(!daemon.read("clone/.mcp.json").unwrap().contains("ann.token"));
}

#[tokio::test]
async fn every_memory_folder_is_offered_before_the_builtin_memory_is_switched_off() {
    let home = AutoStartHome::new();
    // Claude Code 2.1.358 ends the name of so long a path with its hash, as Java computes it.
    let long = home.file("").canonicalize().unwrap().join(vec!["é".repeat(60); 4].join("/"));
    let name = "const path = process.argv[1]; let hash = 0;
        for (const letter of path) hash = (Math.imul(hash, 31) + letter.charCodeAt(0)) | 0;
        console.log(path.replace(/[^a-z0-9]/gi, '-').slice(0, 200) + '-' + Math.abs(hash).toString(36))";
    let name =
        Output::of(home.program("node", &["-e", name, long.to_str().unwrap()]), "").await.ok();
    let subagents = format!("{}/.claude/agent-memory/critic", long.display());
    for (at, (folder, variable, page)) in [
        (format!("home/.claude/projects/{}/memory", name.trim()), "", ""),
        ("home/.claude/projects/named/memory".into(), "named", ""),
        ("home/.claude/agent-memory/critic".into(), "", "subagents-user/critic/"),
        (subagents.clone(), "", "subagents/critic/"),
        (subagents.replace("memory", "memory-local"), "", "subagents-local/critic/"),
    ]
    .into_iter()
    .enumerate()
    {
        std::fs::create_dir_all(&long).unwrap();
        home.put(&format!("{folder}/{at}.md"), "A note.");
        let setup = async |flag| {
            let mut command = home.command(&["setup", "claude-code", "--json", flag]);
            command.current_dir(&long).env("CLAUDE_CODE_PROJECT_DIR_NAME", variable);
            Output::of(command, "").await.lines().pop().unwrap()
        };
        let offer = setup("--disable-builtin").await["offers"][0].to_string();
        assert!(
            offer.contains("Import") && offer.contains("Every agent can read"),
            "{folder}: {offer}"
        );
        setup("--remove").await;
        let agent = setup("--yes").await["agent"].as_str().unwrap().to_owned();
        assert!(text_of(&home.admin(), &format!("agents/{agent}/{page}{at}.md")).await.is_some());
        setup("--remove").await;
        std::fs::remove_dir_all(home.file(&folder)).unwrap();
    }
}

#[tokio::test]
async fn a_member_imports_each_repositorys_memory_into_private_notes_of_its_own() {
    let daemon = Daemon::start().await;
    let as_ann = "unset MEMHOLD_DATA; HOME=$PWD/ann";
    daemon.sh(&format!("code=$(memhold invite ann); {as_ann}; memhold join $code")).await;
    for (name, other) in [("shop", "clinic"), ("clinic", "shop")] {
        daemon.put(&format!("{name}-memory/MEMORY.md"), format!("- Only of the {name}\n"));
        let import = format!(
            "git init -q {name}; cd {name}; memhold setup claude-code --import ../{name}-memory 2>&1"
        );
        let said = daemon.sh(&format!("{as_ann}; {import}; memhold brief")).await;
        assert!(
            said.contains(&format!(
                "Only ann, its own agents and admin can read agents/ann/projects/{name}."
            )),
            "{said}"
        );
        assert!(said.contains(&format!("MEMORY.md: - Only of the {name}")), "{said}");
        assert!(
            !said.contains(other) && !said.contains("conflict") && !said.contains("manager"),
            "{said}"
        );
    }
}

#[tokio::test]
async fn a_link_to_a_committed_file_gets_nothing_personal_and_a_removal_minds_the_team() {
    let home = AutoStartHome::new();
    let users = r#"{"history":[{"display":"cut \ud83d"}]}"#;
    home.put(USERS, users);
    home.sh("git init -q app; cd app; mkdir .claude; echo {} >.claude/settings.json; git add .; git commit -qm Begin
        ln -s settings.json .claude/settings.local.json").await;
    setup(&home, &[]).await.error(1, "INVALID");
    home.sh("cd app; rm .claude/settings.local.json; memhold setup claude-code; git add .; git commit -qm More").await;
    let done = setup(&home, &["--remove"]).await.lines().pop().unwrap();
    assert!(done["next_step"].to_string().contains("git restore"), "{done}");
    assert_eq!(home.read(USERS).unwrap().replace([' ', '\n'], ""), users.replace(' ', ""));
}
