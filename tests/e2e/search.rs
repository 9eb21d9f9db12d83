//! Search, grep and front matter.

use memhold_client::{Change, Client, Commit, GrepOptions, Level, Reason, SearchOptions};
use serde_json::json;

use crate::cli::pick;
use crate::rig::{Daemon, InProcess, create_all, refused, seconds};

async fn found(client: &Client, query: &str) -> Vec<String> {
    found_in(client, query, "/").await
}

async fn found_in(client: &Client, query: &str, folder: &str) -> Vec<String> {
    let hits = client.search(query, SearchOptions::default().folder(folder)).await.unwrap();
    hits.into_iter().map(|hit| hit.page.path).collect()
}

#[tokio::test]
async fn no_query_is_malformed_and_each_finds_its_page() {
    let daemon = Daemon::start().await;
    let (admin, hash) = (daemon.admin(), "9fceb02d0ae598e95dc970b74767f19372d61af8");
    create_all(
        &admin,
        &[
            ("notes.md", "plain"),
            ("a.md", "A multi-agent system, deployed. Why? Nobody knows."),
            ("b.md", "Use std::fs and getUserName."),
            ("c.md", "The fs of the std agent is multi purpose."),
            ("zh.md", "明天部署redis集群"),
            ("ja.md", "東京でｻｰﾊﾞｰを再起動する"),
            ("git.md", &format!("fixed in {hash} at the Café")),
            ("front.md", "---\ndescription: Quarterly invoices\ntags: [billing]\n---\nbody"),
        ],
    )
    .await;
    for (query, first) in [
        ("notes.md", "notes.md"),
        ("multi-agent", "a.md"),
        ("std::fs", "b.md"),
        ("why?", "a.md"),
        ("\"nobody", "a.md"),
        ("deploying", "a.md"),
        ("getusername", "b.md"),
        ("user name", "b.md"),
        ("部署", "zh.md"),
        ("redis", "zh.md"),
        ("群", "zh.md"),
        ("\"部署redis集群\"", "zh.md"),
        ("サーバー", "ja.md"),
        (hash, "git.md"),
        (&hash[..7], "git.md"),
        (&hash[..12], "git.md"),
        ("CAFE", "git.md"),
        ("invoice", "front.md"),
        ("billing", "front.md"),
        ("title:(plain* OR -x^2) [1 TO", "notes.md"),
    ] {
        assert_eq!(found(&admin, query).await.first().map(String::as_str), Some(first), "{query}");
    }
    assert_eq!(found(&admin, "std \"multi purpose\"").await, ["c.md"]);
    for nothing in ["\"", "???", "\"purpose multi\"", "\"署部\""] {
        assert_eq!(found(&admin, nothing).await, [""; 0], "{nothing}");
    }
    refused(admin.search(&"x".repeat(5000), SearchOptions::default()).await, Reason::TooLarge);
}

#[tokio::test]
async fn the_very_next_search_sees_each_change_also_after_a_crash_or_a_damaged_index() {
    let mut daemon = Daemon::start().await;
    let admin = daemon.admin();
    let first = admin.create("a.md", "filler\n".repeat(99) + "the walrus sings").await.unwrap();
    let hit = daemon.ask("search walrus").await.json();
    assert_eq!(pick(&[hit], "path line snippet"), json!([["a.md", 100, "the walrus sings"]]));
    let second = admin.apply(Change::replace("a.md", "a narwhal", first.revision)).await.unwrap();
    assert_eq!((found(&admin, "walrus").await.len(), found(&admin, "narwhal").await.len()), (0, 1));

    admin.apply(Change::move_to("a.md", "b.md", second.revision)).await.unwrap();
    daemon.crash_and_restart().await;
    assert_eq!(found(&admin, "narwhal").await, ["b.md"]);

    for name in daemon
        .tree("data/search")
        .into_keys()
        .filter(|name| name.ends_with("term") || name == "meta.json")
    {
        daemon.stop().await;
        daemon.put(&format!("data/search/{name}"), "damaged");
        daemon.start_again().await;
        assert_eq!(found(&admin, "narwhal").await, ["b.md"], "{name}");
    }
    assert!(daemon.trace().contains("rebuilding the search index"));
    let page = admin.get("b.md").await.unwrap();
    admin.apply(Change::delete("b.md", page.revision)).await.unwrap();
    assert!(found(&admin, "narwhal").await.is_empty());
}

#[tokio::test]
async fn search_and_lists_warn_of_a_page_whose_text_is_damaged() {
    let mut daemon = Daemon::on_files().await;
    let (admin, large) = (daemon.admin(), "filler\n".repeat(2000) + "a narwhal");
    create_all(&admin, &[("w/small.md", "a walrus"), ("w/large.md", &large), ("ok.md", "a seal")])
        .await;
    let outsider = daemon.agent("outsider", &[("w/", Level::None)]).await;
    let proposer = daemon.agent("proposer", &[]).await;
    for path in ["w/small.md", "ok.md"] {
        proposer
            .commit(Commit::from(Change::append(path, "x")).or_propose(true))
            .await
            .unwrap_err();
    }
    daemon.stop().await;
    for (name, mut bytes) in daemon.tree("data/log") {
        for word in ["walrus", "narwhal"] {
            let at = bytes.windows(word.len()).position(|it| it == word.as_bytes()).unwrap();
            bytes[at] ^= 1;
        }
        daemon.put(&format!("data/log/{name}"), bytes);
    }
    std::fs::remove_dir_all(daemon.file("data/search")).unwrap();
    daemon.start_again().await;

    let warning = "the text of w/large.md, w/small.md is damaged or lost, and was not searched";
    let output = daemon.ask("search walrus").await;
    assert_eq!(output.stderr, format!("{}\n", json!({ "warning": warning })));
    for line in ["ls w/", "search small"] {
        let pages = daemon.ask(line).await.lines();
        let is_marked = |page: &serde_json::Value| page["warning"].to_string().contains("damaged");
        assert!(!pages.is_empty() && pages.iter().all(is_marked), "{pages:?}");
    }
    let proposals = daemon.ask("proposal ls").await.lines();
    assert!(proposals[0]["headline"].to_string().contains("damaged"), "{proposals:?}");
    assert_eq!(proposals[1]["headline"], "Append: x");
    let elsewhere = SearchOptions::default().folder("agents/");
    assert_eq!(admin.find("seal", elsewhere).await.unwrap().warning, None);
    assert_eq!(outsider.find("seal", SearchOptions::default()).await.unwrap().warning, None);
}

#[tokio::test]
async fn hits_keep_to_the_folder_and_to_the_callers_rights() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let better = (0..50).map(|at| Change::create(format!("a_b/hidden/{at}"), "otter otter otter"));
    admin.commit(Commit::new(better)).await.unwrap();
    create_all(&admin, &[("a_b/x", "otter at sea"), ("a-b/x", "otter"), ("a_bc/x", "otter")]).await;
    let most = daemon.agent("most", &[("a_b/hidden/", Level::None)]).await;
    let few = daemon.agent("few", &[("/", Level::None), ("a-b/", Level::Read)]).await;
    few.create("agents/few/own", "otter pup here").await.unwrap();

    assert_eq!(found_in(&most, "otter", "A_B").await, ["a_b/x"]);
    assert_eq!(found(&few, "otter").await, ["a-b/x", "agents/few/own"]);
    let lines = most.grep("otter", GrepOptions::default().path("a_b").history(true)).await.unwrap();
    assert_eq!(lines.collect().await.unwrap().len(), 1);
}

#[tokio::test]
async fn superseded_and_expired_pages_rank_last_and_leave_the_brief() {
    let daemon = InProcess::start().await;
    let admin = daemon.admin();
    create_all(&admin, &[
        ("old.md", "---\nsuperseded_by: [[new]]\n---\nport port port port"),
        ("soon.md", "---\nexpires: 2027-01-16\n---\nport port"),
        ("new.md", "---\nsuperseded_by: false\nexpires: never\n---\nA long text in which the port is named but once, among many other words that say little."),
    ]).await;
    assert_eq!(found(&admin, "port").await, ["soon.md", "new.md", "old.md"]);
    daemon.advance(seconds(86_400));
    assert_eq!(found(&admin, "port").await[0], "new.md");
    assert_eq!(admin.brief(Default::default()).await.unwrap().text, "## Your pages\n- new.md\n");
    assert!(admin.get("old.md").await.is_ok());
}

#[tokio::test]
async fn front_matter_reads_the_same_however_it_was_saved() {
    let daemon = Daemon::start().await;
    let clean = "---\nname: no\ndescription: 'Ports: 80 and 443'\ntype: project\ntags: [a, b]\nverified: 2026-01-10\n---\nbody\n";
    let variants = [
        clean.to_owned(),
        clean.to_owned() + &"long ".repeat(4000),
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("\n{}", clean.replace("type:", "\n\nTYPE:")),
        clean.replace('\'', ""),
        clean.replace(
            "type: project",
            "# a comment\ntype: project # another\nextra:\n  name: inner\n  list: [{a: 1}]",
        ),
        clean.replace("type: project", "metadata:\n  type: project"),
        clean.replace("[a, b]", "\n  - a\n  - '#b'"),
        clean.replace("[a, b]", "a, b"),
        clean.replace("'Ports: 80 and 443'", ">-\n  Ports: 80\n  and 443"),
    ];
    for (at, text) in variants.iter().enumerate() {
        daemon.put(&format!("in/{at}.md"), text);
    }
    daemon.ask("import in --into v").await.ok();
    let expected =
        json!(["no", "Ports: 80 and 443", "project", ["a", "b"], "2026-01-10", "absent"]);
    // From the text, and then from the index.
    for line in ["ls v", "search body --limit 20", "ls v"] {
        let pages = daemon.ask(line).await.lines();
        assert_eq!(
            pick(&pages, "name description type tags verified warning"),
            json!(vec![&expected; variants.len()])
        );
    }
    daemon.ask("export out --from v").await.ok();
    assert!(daemon.tree("in").iter().all(|(name, bytes)| daemon.tree("out")[name] == *bytes));
    assert_eq!(
        daemon.ask("import out").await.lines().pop().unwrap()["summary"]["unchanged"],
        variants.len()
    );

    daemon.put("bad/x.md", "---\ndescription: kept from #54\ntags: [open\n---\n");
    let summary = daemon.ask("import bad").await.lines().pop().unwrap();
    assert!(
        summary["summary"]["warnings"][0]["warning"].as_str().unwrap().contains("not valid YAML"),
        "{summary}"
    );
    assert_eq!(daemon.ask("search kept").await.json()["description"], "kept from #54");
}

#[tokio::test]
async fn grep_is_exact_numbers_lines_and_finds_who_brought_one() {
    let daemon = Daemon::start().await;
    let ann = daemon.writer("ann").await.with_session("s1").unwrap();
    ann.create("a.md", "one\r\na.c Ünï\r\nabc").await.unwrap();
    ann.with_session("s2").unwrap().append("a.md", "more a.c").await.unwrap();
    ann.append("a.md", "unrelated").await.unwrap();
    let page = ann.apply(Change::edit("a.md", "a.c Ünï", "gone")).await.unwrap();
    ann.apply(Change::move_to("a.md", "b.md", page.revision)).await.unwrap();

    assert_eq!(
        pick(&daemon.ask("grep a.c").await.lines(), "path line text"),
        json!([["b.md", 4, "more a.c"]])
    );
    let history = json!([["a.md", 2, "a.c Ünï", "s1"], ["a.md", 4, "more a.c", "s2"]]);
    assert_eq!(
        pick(&daemon.ask("grep a.c --history").await.lines(), "path line text session"),
        history
    );
    assert!(daemon.ask("grep üNÏ --history").await.lines().is_empty());
    assert_eq!(daemon.ask("grep üNÏ a.md --history -i").await.lines().len(), 1);

    // More matches than one reply holds.
    ann.create("many.md", "needle\n".repeat(2500)).await.unwrap();
    for flags in ["", " --history"] {
        let lines = daemon.ask(&format!("grep needle{flags}")).await.lines();
        assert!(lines.iter().map(|found| found["line"].as_u64().unwrap()).eq(1..=2500));
    }
}
