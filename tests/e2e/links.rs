//! Links, backlinks and orphans.

use memhold_client::{Level, LinkFilter};
use serde_json::json;

use crate::cli::pick;
use crate::rig::{Daemon, create_all};

#[tokio::test]
async fn links_resolve_as_in_obsidian_and_foam() {
    let daemon = Daemon::start().await;
    let cases = [
        ("[[a|alias]]", "v/a.md"),
        ("[[A#h]]", "v/a.md"),
        ("![[a#^block]]", "v/a.md"),
        ("| [[a\\|in a table]] |", "v/a.md"),
        ("[[twin]]", "v/notes/twin.md"),
        ("[[far/twin]]", "v/deep/far/twin.md"),
        ("[[Two Words]]", "v/deep/Two Words.md"),
        ("[[Nickname]]", "v/a.md"),
        ("[[guide]]", "v/guide/index.md"),
        ("[x](../deep/Two%20Words.md#top)", "v/deep/Two Words.md"),
        ("[x](/a.md)", "v/a.md"),
        ("[x][ref]", "v/b.md"),
        ("[[./a]]", ""),
        ("[x](../../../a.md)", ""),
        ("[[missing]]", ""),
    ];
    let unlisted = "`[[b]]` [[#own]] ![[photo.png]] [x](https://example.com/b.md)\n\n```\n[[b]]\n```\n\n[ref]: ../b.md";
    let text = cases.map(|(link, _)| link).join("\n") + "\n\n" + unlisted;
    create_all(
        &daemon.admin(),
        &[
            ("v/notes/from.md", &text),
            ("v/a.md", "---\naliases: [Nickname]\nsee: \"[[b]]\"\n---\n[[a]]"),
            ("v/b.md", ""),
            ("v/notes/twin.md", ""),
            ("v/deep/far/twin.md", ""),
            ("other/twin.md", "[[twin]]"),
            ("v/deep/Two Words.md", ""),
            ("v/guide/index.md", ""),
        ],
    )
    .await;

    let expected: Vec<_> = (1..)
        .zip(cases)
        .map(|(line, (_, to))| json!([line, (!to.is_empty()).then_some(to)]))
        .collect();
    assert_eq!(
        pick(&daemon.ask("links v/notes/from.md").await.lines(), "line to"),
        json!(expected)
    );
    assert_eq!(
        pick(&daemon.ask("links --dead").await.lines(), "target"),
        json!([["./a"], ["../../../a.md"], ["missing"]])
    );
    assert_eq!(
        pick(&daemon.ask("links v/b.md --back").await.lines(), "from line"),
        json!([["v/a.md", 3], ["v/notes/from.md", 12]])
    );
    assert_eq!(daemon.ask("links v/guide/index.md").await.json()["target"], "guide");
    assert_eq!(
        pick(&daemon.ask("links --orphans").await.lines(), "path"),
        json!([["other/twin.md"], ["v/notes/from.md"]])
    );
    daemon.ask("links v/nothing.md").await.error(1, "NOT_FOUND");

    daemon.admin().create("v/missing.md", "").await.unwrap();
    assert_eq!(daemon.ask("links --dead").await.lines().len(), 2);
}

#[tokio::test]
async fn a_hidden_page_is_in_no_list_of_links() {
    let daemon = Daemon::start().await;
    create_all(&daemon.admin(), &[("open.md", "[[secret]]"), ("hidden/secret.md", "[[open]]")])
        .await;
    let ann = daemon.agent("ann", &[("hidden/", Level::None)]).await;
    let links = ann.links("open.md", LinkFilter::All).await.unwrap().collect().await.unwrap();
    assert_eq!(pick(&[json!(links[0])], "from to"), json!([["open.md", null]]));
    assert_eq!(
        (links.len(), ann.orphans("/").await.unwrap().collect().await.unwrap().len()),
        (1, 1)
    );
}

#[tokio::test]
async fn more_links_than_one_reply_holds_come_once_each() {
    let daemon = Daemon::start().await;
    create_all(&daemon.admin(), &[("a.md", &"[[b]]\n".repeat(2500)), ("b.md", "")]).await;
    for line in ["links", "links b.md"] {
        assert!(
            daemon
                .ask(line)
                .await
                .lines()
                .iter()
                .map(|link| link["line"].as_u64().unwrap())
                .eq(1..=2500)
        );
    }
}

/// Returns the steps of work that an agent has been charged for.
async fn steps_of(daemon: &Daemon, agent: &str) -> u64 {
    let agents = daemon.ask("agent ls").await.lines();
    let agent = agents.iter().find(|it| it["name"] == agent).unwrap();
    agent["load"]["steps"].as_u64().unwrap_or_default()
}

#[tokio::test]
async fn ten_times_the_pages_and_links_cost_about_ten_times_the_work() {
    type Wiki = fn(usize) -> Vec<(String, String)>;
    let index_of_all: Wiki = |count| {
        let index = (0..count).map(|at| format!("- [{at}](n{at}.md)\n")).collect();
        let pages = (0..count).map(|at| (format!("n{at}.md"), "[[hub]]".to_owned()));
        pages.chain([("hub.md".to_owned(), index)]).collect()
    };
    let one_name: Wiki = |count| {
        let links = |at| format!("[[note]] [[far{at}/note]] [[none{at}/note]] [[Nick]] [[hub]]");
        let folder = |at| {
            [
                (format!("{at}/from.md"), links(at)),
                (format!("{at}/far{at}/note.md"), "---\nalias: Nick\n---\n".to_owned()),
            ]
        };
        (0..count / 2).flat_map(folder).chain([("hub.md".to_owned(), String::new())]).collect()
    };
    for (wiki, lengths) in [(index_of_all, [0, 2000, 0]), (one_name, [1000, 1000, 1000])] {
        let mut costs = Vec::new();
        for count in [200, 2000] {
            let daemon = Daemon::on_files().await;
            let (admin, reader) = (daemon.admin(), daemon.agent("reader", &[]).await);
            for part in wiki(count).chunks(1000) {
                let part: Vec<_> = part.iter().map(|(path, text)| (&**path, &**text)).collect();
                create_all(&admin, &part).await;
            }
            let links = async |path, filter| {
                reader.links(path, filter).await.unwrap().collect().await.unwrap().len()
            };
            let mut steps = vec![steps_of(&daemon, "reader").await];
            let orphans = reader.orphans("/").await.unwrap().collect().await.unwrap().len();
            steps.push(steps_of(&daemon, "reader").await);
            let back = links("hub.md", LinkFilter::Back).await;
            steps.push(steps_of(&daemon, "reader").await);
            let dead = links("/", LinkFilter::Dead).await;
            steps.push(steps_of(&daemon, "reader").await);
            assert_eq!([orphans, back, dead], lengths.map(|length| length * count / 2000));
            costs.push(Vec::from_iter(steps.windows(2).map(|pair| pair[1] - pair[0])));
        }
        for (small, large) in costs[0].iter().zip(&costs[1]) {
            assert!((5 * small..15 * small).contains(large), "{costs:?}");
        }
    }
}
