//! What one search shows: passages, words as people type them, filters and counts.

use memhold_client::{Change, Client, Commit, Found, Level, Moment, Reason, SearchOptions};
use serde_json::json;

use crate::cli::pick;
use crate::rig::{Daemon, InProcess, create_all, refused, seconds};

fn paths(found: &Found) -> Vec<&str> {
    found.hits.iter().map(|hit| hit.path.as_str()).collect()
}

async fn find(client: &Client, query: &str) -> Found {
    client.find(query, SearchOptions::default()).await.unwrap()
}

/// A contract of about 100 KB, in which only the clause speaks of any law.
pub fn contract(party: &str, clause: &str) -> String {
    let filler = |from: usize| -> String {
        let article = |at| {
            format!(
                "## Article {at}\n\nThe reseller {party} shall deliver lot {at} under this agreement.\n\n"
            )
        };
        (from..from + 600).map(article).collect()
    };
    format!("# Agreement\n\n{}## Governing law\n\n{clause}\n\n{}", filler(0), filler(600))
}

#[tokio::test]
async fn a_question_gets_the_clause_of_the_contract_that_it_names() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let clause = "The laws of the State of California govern this agreement.";
    let text = contract("Ipass", clause);
    let other = contract("Zenith", "The laws of the State of Ohio govern this agreement.");
    create_all(&admin, &[("c/IpassInc_Reseller.md", &text), ("c/ZenithCorp_Reseller.md", &other)])
        .await;

    let question = "which state's law governs the iPass reseller agreement";
    let hits = daemon.run(&["--json", "search", "--max-bytes", "300", question]).await.lines();
    let hit = hits.iter().find(|hit| hit["passages"] != json!([])).unwrap();
    assert_eq!(
        pick(std::slice::from_ref(hit), "path owner"),
        json!([["c/IpassInc_Reseller.md", "admin"]])
    );
    assert!(hit["changed"].as_str().unwrap().ends_with('Z'));
    let passages = hit["passages"].as_array().unwrap();
    let passage = passages.iter().find(|it| it["text"].as_str().unwrap().contains(clause)).unwrap();
    let (first, last) = (&passage["line"], &passage["last_line"]);
    let lines =
        daemon.run(&["get", "c/IpassInc_Reseller.md", "--lines", &format!("{first}-{last}")]).await;
    assert_eq!(lines.ok().trim_end(), passage["text"]);
    assert!(passage["heading"].as_str().unwrap().starts_with("Agreement > "));

    for name in ["c/zenithcorp_reseller.md", "/c/ZenithCorp_Reseller.md"] {
        let in_page = admin.find("law", SearchOptions::default().folder(name)).await.unwrap();
        assert_eq!(paths(&in_page), ["c/ZenithCorp_Reseller.md"]);
    }
    admin.append("c/ZenithCorp_Reseller.md", "A walrus signs.").await.unwrap();
    let in_page = SearchOptions::default().folder("c/ZenithCorp_Reseller.md");
    let found = admin.find("walrus", in_page).await.unwrap();
    assert!(found.hits[0].passages[0].text.ends_with("A walrus signs."));
    assert_eq!(found.hits[0].line as usize, other.lines().count() + 1);
}

#[tokio::test]
async fn passages_are_the_same_however_a_page_was_saved() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let clean = contract("Ipass", "A walrus decides.");
    let saved =
        [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), clean.replace('\n', "\r"), clean];
    let mut shown = Vec::new();
    for (at, text) in saved.iter().enumerate() {
        admin.create(&format!("{at}.md"), text).await.unwrap();
        let options = SearchOptions::default().folder(format!("{at}.md")).max_bytes(50);
        let passage = admin.search("walrus", options).await.unwrap().remove(0).passages.remove(0);
        shown.push((passage.line, passage.last_line, passage.heading));
    }
    assert_eq!(shown, vec![(2403, 2405, "Agreement > Governing law".to_owned()); 4]);
}

#[tokio::test]
async fn phrases_count_anywhere_in_a_long_page() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let words: Vec<_> = (0..9000).map(|at| format!("w{at}")).collect();
    admin.create("long.md", words.join(" ")).await.unwrap();
    let matching = async |query: String| find(&admin, &query).await.matching;
    // Some of these lie across the end of a block.
    for start in (0..8600).step_by(190) {
        assert_eq!(
            matching(format!("\"{}\"", words[start..start + 200].join(" "))).await,
            1,
            "{start}"
        );
    }
    assert_eq!(matching(format!("\"{} w7\"", words[..200].join(" "))).await, 0);
    assert_eq!(matching("\"w1 w2\" \"w8998 w8999\"".into()).await, 1);
    assert_eq!(matching("\"w1 w2\" \"w8999 w8998\"".into()).await, 0);
}

#[tokio::test]
async fn a_budget_lifts_the_limit_and_the_count_says_what_is_left() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    for folder in ["a", "b"] {
        let pages =
            (0..600).map(|at| Change::create(format!("{folder}/{at}"), format!("otter {at:044}")));
        admin.commit(Commit::new(pages)).await.unwrap();
    }
    let in_a = || SearchOptions::default().folder("a");
    let shape = |found: Found| {
        let bytes = found.hits.iter().flat_map(|hit| &hit.passages).map(|it| it.text.len());
        (found.hits.len(), bytes.sum::<usize>(), found.matching, found.more_match)
    };
    assert_eq!(shape(admin.find("otter", in_a()).await.unwrap()), (10, 500, 600, false));
    assert_eq!(
        shape(admin.find("otter", in_a().max_bytes(2000)).await.unwrap()),
        (40, 2000, 600, false)
    );
    assert_eq!(
        shape(admin.find("otter", in_a().max_bytes(100).limit(7)).await.unwrap()),
        (7, 100, 600, false)
    );
    assert_eq!(shape(admin.find("otter", in_a().max_bytes(0)).await.unwrap()), (10, 0, 600, false));
    assert_eq!(shape(find(&admin, "otter").await), (10, 500, 1000, true));
    let outsider = daemon.agent("outsider", &[("b/", Level::None)]).await;
    assert_eq!(shape(find(&outsider, "otter").await), (10, 500, 600, false));
    assert_eq!(daemon.ask("search otter --in b --count").await.json()["matching"], 600);
    refused(admin.find("otter", in_a().max_bytes(u32::MAX)).await, Reason::TooLarge);
}

#[tokio::test]
async fn words_are_found_as_people_type_them() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    let pages = [
        ("c.md", "The driver is in C."),
        ("cpp.md", "The renderer of our game is in C++."),
        ("sharp.md", "The billing service that we bought is in C#."),
        ("old.md", "We ran v2.1.3 of it."),
        ("new.md", "We now run 2.3.1 of it, on python3.11.7."),
        ("flag.md", "🔴 The build is broken."),
        ("db.md", "Orders live in postgresql, whose configuration is in one file."),
        ("end.md", "Termination needs notice."),
        ("SEASPINEHOLDINGSCORP_10_10_2018.md", "A supply deal."),
        ("GLOBEXWIDGETRY.md", "Another deal."),
        ("ru.md", "Сделали резервную копию перед миграцией."),
        ("tr.md", "Işık ayarı İzmir ofisinde yapıldı."),
        ("de.md", "Wir haben die Verträge für zwei Häuser unterschrieben."),
        ("de2.md", "Der Vertrag ist nicht hier."),
        ("fr.md", "Les chevaux sont dans le pré."),
        ("es.md", "Las canciones están en el servidor."),
        ("el.md", "Τα αρχεία των χρηστών."),
        ("ar.md", "الكِتَاب"),
        ("ko.md", "\u{1109}\u{1165}\u{1107}\u{1165}"),
    ];
    create_all(&admin, &pages).await;
    for (query, first) in [
        ("C", "c.md"),
        ("c++", "cpp.md"),
        ("\"C#\"", "sharp.md"),
        ("2.1.3", "old.md"),
        ("v2.3.1", "new.md"),
        ("3.11", "new.md"),
        ("🔴", "flag.md"),
        ("postgres", "db.md"),
        ("config*", "db.md"),
        ("configurat", "db.md"),
        ("terminaton", "end.md"),
        ("temrination", "end.md"),
        ("widgetry", "GLOBEXWIDGETRY.md"),
        ("SeaSpine", "SEASPINEHOLDINGSCORP_10_10_2018.md"),
        ("holdings", "SEASPINEHOLDINGSCORP_10_10_2018.md"),
        ("резервная копия", "ru.md"),
        ("МИГРАЦИЯ", "ru.md"),
        ("ışık", "tr.md"),
        ("izmir", "tr.md"),
        ("Haus", "de.md"),
        ("cheval", "fr.md"),
        ("canción", "es.md"),
        ("χρήστης", "el.md"),
        ("كتاب", "ar.md"),
        ("서버", "ko.md"),
    ] {
        assert_eq!(paths(&find(&admin, query).await).first(), Some(&first), "{query}");
    }
    assert_eq!(paths(&find(&admin, "Vertrag").await), ["de2.md", "de.md"]);
    assert_eq!(find(&admin, "terminaton notice").await.guessed, ["terminaton"]);
    for exact in ["\"terminaton\"", "2019", "C+++x1"] {
        assert!(find(&admin, exact).await.guessed.is_empty(), "{exact}");
    }
}

#[tokio::test]
async fn a_guess_is_made_only_when_nothing_that_the_caller_can_find_matches() {
    let daemon = Daemon::start().await;
    let admin = daemon.admin();
    create_all(&admin, &[("hidden/a.md", "postgres"), ("open/a.md", "postgresql")]).await;
    let outsider = daemon.agent("outsider", &[("hidden/", Level::None)]).await;
    assert_eq!(paths(&find(&admin, "postgres").await), ["hidden/a.md"]);
    assert_eq!(paths(&find(&outsider, "postgres").await), ["open/a.md"]);
    let in_open = admin.find("postgres", SearchOptions::default().folder("open")).await.unwrap();
    assert_eq!(paths(&in_open), ["open/a.md"]);
    admin.create("hidden/b.md", "narwhal").await.unwrap();
    let found = find(&outsider, "narwh narwhql").await;
    assert_eq!((found.matching, found.guessed.len()), (0, 0));
}

#[tokio::test]
async fn filters_apply_before_the_limit() {
    let daemon = InProcess::start().await;
    let (admin, ann) = (daemon.admin(), daemon.writer("ann").await);
    let better = (0..30).map(|at| Change::create(format!("{at}.md"), "otter otter"));
    admin.commit(Commit::new(better)).await.unwrap();
    let long = format!("+++\ntags = ['Ops/DB']\n+++\n{}", contract("otter", ""));
    create_all(
        &admin,
        &[("long.md", &long), ("plan.md", "type:: Plan\ntags:: ops, q1\n\nan otter")],
    )
    .await;
    daemon.advance(seconds(3600));
    let own = ann.create("ann.md", "an otter by the sea").await.unwrap();
    let written = admin.last_change("ann.md").await.unwrap().unwrap().time;
    let all = SearchOptions::default;
    for (options, expected) in [
        (all().tag("#OPS"), &["long.md", "plan.md"][..]),
        (all().tag("ops/db"), &["long.md"]),
        (all().tag("ops").tag("q1"), &["plan.md"]),
        (all().tag("op"), &[]),
        (all().kind("plan"), &["plan.md"]),
        (all().owner("ANN"), &["ann.md"]),
        (all().since(Moment::Time(written)), &["ann.md"]),
        (all().since(Moment::Revision(own.revision)), &[]),
    ] {
        let found = admin.find("otter", options.clone().limit(2)).await.unwrap();
        let mut paths = paths(&found);
        paths.sort();
        assert_eq!(
            (&paths[..], found.matching as usize),
            (expected, expected.len()),
            "{options:?}"
        );
    }
}

#[tokio::test]
async fn a_vault_keeps_its_links_and_its_drawings_rank_last() {
    let daemon = Daemon::start().await;
    for (name, text) in [
        ("pages/project___alpha.md", "- x"),
        ("pages/Kubernetes.md", "alias:: k8s\n\n- x"),
        ("pages/What now%3F.md", "- x"),
        (
            "pages/start.md",
            "- [[project/alpha]] [[k8s]] [[What now?]] [label]([[Kubernetes]]) [[gone]]",
        ),
        ("calendar-icon.svg", "<svg class=\"calendar icon\"/>"),
        ("daily.md", "To open the daily note, click the calendar in the ribbon."),
    ] {
        daemon.put(&format!("vault/{name}"), text);
    }
    daemon.ask("import vault").await.ok();
    assert_eq!(pick(&daemon.ask("links --dead").await.lines(), "target"), json!([["gone"]]));
    assert_eq!(
        daemon.ask("links pages/project___alpha.md --back").await.json()["from"],
        "pages/start.md"
    );
    assert_eq!(
        paths(&find(&daemon.admin(), "calendar icon").await),
        ["daily.md", "calendar-icon.svg"]
    );
}
