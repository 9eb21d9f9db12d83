//! A project is its repository: which folders are one project, and what its briefs and hooks tell.

use memhold_client::{
    BriefOptions, Change, Commit, FolderSettings, Level, NewMember, PromoteOptions,
};
use serde_json::json;

use crate::rig::{AutoStartHome, Daemon, Home, Mcp, Output, refused, until};

/// Shell functions that make a repository with one commit, and one in the layout with a hidden bare one.
const GIT: &str = "begin() { git init -qb main $1; git -C $1 commit -q --allow-empty -m \"Begin $1\"; }
    hub() { git clone -q --bare $1 $2/.bare; echo 'gitdir: ./.bare' >$2/.git; git -C $2 worktree add -q main main; }";

async fn git(home: &Home, script: &str) {
    home.sh(&format!("{GIT}\n{script}")).await;
}

/// Runs a hook in a folder, as the owner of `who`'s home folder, and returns what the model gets.
async fn hook(home: &Home, who: &str, folder: &str, event: &str, prompt: &str) -> String {
    let payload = json!({ "session_id": format!("{who} {folder}"), "cwd": home.file(folder), "prompt": prompt });
    let mut text = String::new();
    // A busy machine can make a hook give up, which it says.
    until(async || {
        let mut command = home.command(&["hook", event, "--recall"]);
        if !who.is_empty() {
            command.env_remove("MEMHOLD_DATA").env("HOME", home.file(who));
        }
        let reply =
            Output::of(command, payload.to_string()).await.lines().pop().unwrap_or_default();
        text = reply["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default().into();
        reply["systemMessage"].is_null()
    })
    .await;
    text
}

async fn brief(home: &Home, who: &str, folder: &str) -> String {
    hook(home, who, folder, "SessionStart", "").await
}

fn word_after(text: &str, words: &str) -> String {
    let rest = text.split_once(words).unwrap_or_else(|| panic!("{text}")).1;
    rest.split([' ', ',', '\n']).next().unwrap().to_owned()
}

/// The name of a folder's local agent, without the user's.
async fn agent(home: &Home, folder: &str) -> String {
    let name = word_after(&brief(home, "", folder).await, "You are ");
    name.strip_prefix(&format!("{}-", whoami::username().unwrap())).unwrap().to_owned()
}

async fn join(daemon: &Home, name: &str) {
    let join = format!(
        "code=$(memhold invite {name} --write team/); HOME=$PWD/{name}; unset MEMHOLD_DATA"
    );
    daemon.sh(&format!("{join}; memhold join $code")).await;
}

#[tokio::test]
async fn clones_worktrees_and_a_moved_folder_are_one_agent_and_no_other_project_is() {
    let home = AutoStartHome::new();
    git(&home, "begin a/shop; git -C a/shop commit -q --allow-empty -m More; mkdir notes
        git clone -q a/shop copy; git clone -q --depth 1 file://$PWD/a/shop shallow; hub a/shop hub
        git -C a/shop worktree add -q ../../pages; git -C pages checkout -q --orphan other; git -C pages commit -q --allow-empty -m Pages
        begin b/shop; begin origin; hub origin b/clinic").await;
    for folder in ["a/shop", "copy", "shallow", "hub", "hub/main", "pages"] {
        assert_eq!(agent(&home, folder).await, "shop", "{folder}");
    }
    for (folder, name) in [
        ("b/shop", "shop-2"),
        ("b/clinic/main", "clinic"),
        ("b/clinic", "clinic"),
        ("notes", "notes"),
    ] {
        assert_eq!(agent(&home, folder).await, name);
    }
    git(
        &home,
        "mv notes diary; mv a/shop a/store; rm -rf b; begin c/shop; begin b/x/shop; mv b/x/shop b
        begin other; hub other b/clinic",
    )
    .await;
    for (folder, name) in [
        ("diary", "notes"),
        ("a/store", "shop"),
        ("c/shop", "shop-3"),
        ("b/shop", "shop-4"),
        ("b/clinic/main", "clinic-2"),
    ] {
        assert_eq!(agent(&home, folder).await, name);
    }
    git(&home, "rm -rf diary; mkdir -p d/notes").await;
    assert_eq!(agent(&home, "d/notes").await, "notes-2");
}

#[tokio::test]
async fn the_agents_of_the_first_release_keep_their_names() {
    let (daemon, user) = (Daemon::start().await, whoami::username().unwrap());
    git(&daemon, "begin Shop; git clone -q Shop b/Shop; git clone -q Shop c/shop; begin o; hub o hub; begin moved/api").await;
    let top = daemon.file("").canonicalize().unwrap();
    for (name, path) in
        [("Shop", "Shop"), ("Shop-2", "b/Shop"), (".bare", "hub/.bare"), ("api", "api")]
    {
        let name = format!("{user}-{name}");
        let token = daemon.admin().add_agent(memhold_client::NewAgent::new(&name)).await.unwrap();
        let saved = json!({ "format": 1, "project": top.join(path), "token": token.expose() });
        daemon.put(&format!("data/local/agents/{}.json", name.to_lowercase()), saved.to_string());
    }
    daemon.put("data/local/agents/another.json", "{");
    for _ in 0..2 {
        for (folder, name) in [
            ("c/shop", "Shop"),
            ("b/Shop", "Shop-2"),
            ("Shop", "Shop"),
            ("hub/main", ".bare"),
            ("moved/api", "api"),
        ] {
            assert_eq!(agent(&daemon, folder).await, name);
        }
    }
}

#[tokio::test]
async fn a_members_clones_share_a_folder_by_their_first_commit_or_their_remote() {
    let daemon = Daemon::start().await;
    join(&daemon, "ann").await;
    git(&daemon, "from() { git clone -q $3 file://$PWD/template $1; git -C $1 remote set-url origin $2; }
        begin template; git -C template commit -q --allow-empty -m More; begin unrelated/shop; git init -q new
        from shop git@example.com:Acme/shop.git; from clinic git@example.com:acme/clinic.git
        from fork https://example.com/ann/shop; git clone -q shop local
        from shallow https://ann:password@example.com:443/acme/shop.git/ --depth=1
        begin renamed; git -C clinic config memhold.project Care; git -C renamed config memhold.project care").await;
    let shared = async |folder| word_after(&brief(&daemon, "ann", folder).await, "should know in ");
    daemon.admin().create(&(shared("shallow").await + "first.md"), "").await.unwrap();
    let (shop, new) = (shared("shop").await, shared("new").await);
    assert!(shop.starts_with("projects/shop."), "{shop}");
    for (folder, text) in [(&shop, "The port is 8081."), (&new, "Not yet committed.")] {
        daemon.admin().create(&format!("{folder}a.md"), text).await.unwrap();
    }
    for folder in ["fork", "local", "shallow"] {
        assert_eq!(shared(folder).await, shop, "{folder}");
    }
    assert!(brief(&daemon, "ann", "shop").await.contains("first.md"));
    assert_eq!(shared("clinic").await.to_lowercase(), shared("renamed").await);
    git(
        &daemon,
        "git -C clinic config --unset memhold.project; git -C new commit -q --allow-empty -m New",
    )
    .await;
    for folder in ["clinic", "unrelated/shop", "new"] {
        assert!(!brief(&daemon, "ann", folder).await.contains("8081"), "{folder}");
    }
    assert!(brief(&daemon, "ann", "new").await.contains("Not yet committed."));
    assert_ne!(shared("new").await, new);
}

#[tokio::test]
async fn a_member_hears_of_the_team_and_this_project_and_of_no_other() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    admin.set_folder("rules/", FolderSettings::default().accept_appends(true)).await.unwrap();
    admin
        .create("team/git.md", "\u{feff}---\r\ntags: git\r\n---\r\n- We rebase\r\n- We sign\r\n")
        .await
        .unwrap();
    admin.create("rules/a.md", "---\ndescription: How we review\n---\nAt length.").await.unwrap();
    admin.create("misc/a.md", "Of no concern.").await.unwrap();
    git(&daemon, "begin shop; begin clinic; git clone -q shop bobs").await;
    for name in ["ann", "bob"] {
        join(&daemon, name).await;
    }
    let first = brief(&daemon, "bob", "bobs").await;
    let team =
        "## The team\n- rules/a.md: How we review\n- team/git.md: - We rebase - We sign\n## This";
    assert!(first.contains(team) && !first.contains("concern"), "{first}");
    assert!(
        !daemon
            .writer("fleet")
            .await
            .brief(BriefOptions::default())
            .await
            .unwrap()
            .text
            .contains("rebase")
    );

    let mut command = daemon.command(&["mcp"]);
    command.env_remove("MEMHOLD_DATA").env("HOME", daemon.file("ann"));
    let mut ann = Mcp::start(command).await;
    for (folder, place, text) in [
        ("shop", "should know in ", "Deploy billing on Tuesdays."),
        ("shop", "private notes in ", "A quokka."),
        ("clinic", "should know in ", "Deploy billing on Mondays."),
        ("clinic", "private notes in ", "A wombat."),
    ] {
        let path = word_after(&brief(&daemon, "ann", folder).await, place) + "a.md";
        ann.ok("append", json!({ "path": path, "text": text })).await;
        admin.promote(&path, &format!("See: {text}"), PromoteOptions::default()).await.unwrap();
    }
    admin.append("team/git.md", "- Node 22").await.unwrap();
    let news = hook(&daemon, "bob", "bobs", "UserPromptSubmit", "When do we deploy billing?").await;
    assert!(
        news.contains("a.md: Deploy billing on Tuesdays.\n")
            && news.contains("- team/git.md: - Node 22\n"),
        "{news}"
    );
    let own = brief(&daemon, "ann", "shop").await;
    assert!(
        own.contains("a.md: A quokka.") && own.contains("a.md: Deploy billing on Tuesdays."),
        "{own}"
    );
    assert_eq!(
        daemon
            .sh("unset MEMHOLD_DATA; HOME=$PWD/ann; cd shop; memhold brief | grep -c 'md: A '")
            .await,
        "1\n"
    );
    for (text, absent) in
        [(&news, "quokka"), (&news, "Mondays"), (&news, "clinic"), (&own, "clinic")]
    {
        assert!(!text.contains(absent), "{text}");
    }

    // A colleague's page takes a proposal, and its author hears how that ended.
    let reply =
        ann.refused("append", json!({ "path": "team/git.md", "text": "- We squash" })).await;
    let [proposal] = daemon.ask("proposal ls").await.lines().try_into().expect(&reply);
    assert_eq!(proposal["headline"], "Append: - We squash");
    admin.reject(proposal["id"].as_u64().unwrap(), "We keep commits").await.unwrap();
    let news = hook(&daemon, "ann", "shop", "UserPromptSubmit", "").await;
    assert!(news.contains("rejected by admin: We keep commits"), "{news}");
}

#[tokio::test]
async fn no_section_crowds_out_another_and_the_budget_holds() {
    let daemon = Daemon::start().await;
    let (ann, name) = (daemon.writer("ann").await, "shop.0123abcd");
    for folder in ["team/".into(), format!("projects/{name}/"), "agents/ann/".into()] {
        let pages =
            (0..60).map(|at| Change::create(format!("{folder}{at}.md"), "é ".repeat(at * 9)));
        ann.commit(Commit::new(pages)).await.unwrap();
    }
    for (lines, bytes) in
        [(1, 9999), (3, 60), (9, 300), (20, 3000), (200, 9000), (30, 99_999), (999, 99_999)]
    {
        let brief =
            ann.brief(BriefOptions::default().project(name).max_lines(lines).max_bytes(bytes));
        let brief = brief.await.unwrap();
        assert!(brief.text.lines().count() <= lines as usize && brief.text.len() <= bytes as usize);
        let shown = brief.text.matches(".md").count() as u32;
        if lines >= 20 {
            assert_eq!(shown + brief.left_out_pages, 180, "{}", brief.text);
            for start in ["- team/1.md", "- projects/shop.0123abcd/1.md", "- agents/ann/1.md"] {
                assert!(brief.text.contains(start), "{}", brief.text);
            }
        }
    }
    for wrong in ["shop", "a/b.0123abcd", "shop.0123abc", "shop.", "\n.0123abcd"] {
        refused(
            ann.brief(BriefOptions::default().project(wrong)).await,
            memhold_client::Reason::Invalid,
        );
    }
}

#[tokio::test]
async fn a_member_may_begin_projects_unless_its_grants_say_otherwise() {
    use Level::{None as Hidden, Read, Write};
    let daemon = Daemon::start().await;
    let (admin, lead) = (daemon.admin(), daemon.agent("lead", &[("team/", Level::Manage)]).await);
    for (at, (inviter, grants, level)) in [
        (&admin, &[][..], Some(Write)),
        (&admin, &[("/", Read), ("team/", Write)], Some(Write)),
        (&admin, &[("/", Read)], None),
        (&admin, &[("/", Hidden), ("team/", Write)], None),
        (&admin, &[("projects/", Read)], Some(Read)),
        (&lead, &[], None),
    ]
    .into_iter()
    .enumerate()
    {
        let member = NewMember::new(format!("m{at}"));
        inviter
            .invite(grants.iter().fold(member, |it, (at, level)| it.grant(*at, *level)))
            .await
            .unwrap();
        let grants = admin.agent(&format!("m{at}")).await.unwrap().grants;
        assert_eq!(
            grants.iter().find(|it| it.folder == "projects/").map(|it| it.level),
            level,
            "{at}"
        );
    }
    // Once it has a token, its inviter has no way to another.
    admin.add_token("m5", None).await.unwrap();
    refused(lead.invite(NewMember::new("m5")).await, memhold_client::Reason::Forbidden);
}
