//! The questions that a model asks of memory. Each must take it at most two calls and 16 KB.

use memhold_client::{Change, Commit, NewSource, Turn, TurnKind};
use serde_json::json;

use crate::mcp::{connect, says};
use crate::recall::contract;
use crate::rig::{Daemon, after, create_all};

const BUDGET: usize = 16_000;

#[tokio::test]
async fn a_clause_of_a_long_contract_is_found_and_read() {
    let daemon = Daemon::start().await;
    let (admin, mut ann) = (daemon.admin(), connect(&daemon, "ann").await);
    let clause =
        format!("Force majeure excuses a delay.\n{}The end.", "So does a flood.\n".repeat(150));
    let texts = ["Zogenix", "Acme"].map(|party| contract(party, &clause));
    create_all(&admin, &[("c/ZogenixInc.md", &texts[0]), ("c/AcmeInc.md", &texts[1])]).await;

    let found = ann.ok("search", json!({ "query": "Zogenix force majeure clause" })).await;
    says(
        &found,
        &["- c/ZogenixInc.md (admin's) changed just now\n  lines ", "Pages that match: 2."],
    );
    assert!(found.find("Force majeure excuses") < found.find("c/AcmeInc.md").or(Some(usize::MAX)));
    for part in [json!({ "lines": "2403-2556" }), json!({ "section": "Agreement > Governing law" })]
    {
        let mut arguments = part;
        arguments["path"] = json!("c/ZogenixInc.md");
        let read = ann.ok("read", arguments).await;
        says(&read, &[&clause, "These are lines 2403-255"]);
        assert!(!read.contains("base") && found.len() + read.len() < BUDGET, "{read}");
    }
    let in_page = ann.ok("search", json!({ "query": "flood", "folder": "./c/AcmeInc.md" })).await;
    says(&in_page, &["c/AcmeInc.md", "under Agreement > Governing law:", "Pages that match: 1."]);

    let opening = ann.ok("read", json!({ "path": "c/AcmeInc.md" })).await;
    says(&opening, &["<memhold-outline>\n1-", " ## Article 0\n", "more headings", "Cut:"]);
    assert!(opening.len() < BUDGET, "{}", opening.len());
    let missing = ann.refused("read", json!({ "path": "c/AcmeInc.md", "section": "Price" })).await;
    says(&missing, &["no heading \"Price\"", "# Agreement"]);
}

#[tokio::test]
async fn no_part_of_a_page_and_no_old_version_gives_a_base() {
    let daemon = Daemon::start().await;
    let (admin, mut ann) = (daemon.admin(), connect(&daemon, "ann").await);
    let first = admin.create("a.md", "a line of text\n".repeat(3000)).await.unwrap();
    admin.append("a.md", "more").await.unwrap();
    for mut arguments in [json!({ "lines": "2-" }), json!({ "revision": first.revision })] {
        arguments["path"] = json!("a.md");
        let mut parts = vec![ann.ok("read", arguments).await];
        while parts.last().unwrap().contains("Cut:") {
            let cursor = after("cursor", parts.last().unwrap());
            parts.push(ann.ok("read", json!({ "path": "a.md", "cursor": cursor })).await);
        }
        assert!(parts.len() == 4 && !parts.concat().contains("base"));
        assert!(parts.concat().matches("a line of text\n").count() >= 2999);
    }
}

#[tokio::test]
async fn what_changed_since_yesterday_and_what_a_page_said_before() {
    let daemon = Daemon::start().await;
    let (admin, mut ann) = (daemon.admin(), connect(&daemon, "ann").await);
    let turns = vec![Turn::new(TurnKind::User, "Please note that the port is 6543 from now on.")];
    let source = admin.append_source(&NewSource::new("standup", "chat"), 0, turns).await.unwrap();
    admin.share_source(source.id, Vec::new(), true).await.unwrap();
    ann.ok("write", json!({ "path": "db.md", "text": "the port is 5432" })).await;
    let old = admin.get("db.md").await.unwrap().revision;
    let edit = json!({ "path": "db.md", "old_text": "is 5432", "new_text": "was 5432", "reason": "It moved" });
    ann.ok("edit", edit).await;
    let cited = |text| json!({ "path": "db.md", "text": text, "cite": "standup" });
    says(&ann.refused("append", cited("the port is 9")).await, &["Not saved (BAD_EVIDENCE)"]);
    ann.ok("append", cited("the port is 6543")).await;

    for since in ["yesterday", "1d", "2 days ago", "2020-01-01", "2020-01-01 09:30 UTC"] {
        says(
            &ann.ok("changes", json!({ "since": since })).await,
            &[", UTC:\n- db.md: changed 3 times by ann"],
        );
    }
    says(&ann.ok("changes", json!({ "since": "2999-01-01" })).await, &["No page has changed"]);
    says(
        &ann.ok("search", json!({ "query": "port", "since": "2999-01-01" })).await,
        &["No page matches"],
    );
    says(&ann.refused("changes", json!({ "since": "a while" })).await, &["such as 8h"]);

    let history = ann.ok("history", json!({ "path": "db.md" })).await;
    let citing =
        format!("UTC: append by ann, citing source {} (standup)\n  +the port is 6543\n", source.id);
    says(
        &history,
        &[&citing, "edit by ann. Reason: It moved\n  -the port is 5432\n  +the port was 5432\n"],
    );
    says(
        &ann.ok("read", json!({ "path": "db.md", "revision": old })).await,
        &["\nthe port is 5432\n"],
    );

    for at in 0..30 {
        ann.ok("append", json!({ "path": "db.md", "text": format!("fact {at}") })).await;
    }
    let first = ann.ok("history", json!({ "path": "db.md" })).await;
    let rest =
        ann.ok("history", json!({ "path": "db.md", "cursor": after("cursor", &first) })).await;
    assert_eq!([&first, &rest].map(|it| it.matches("- revision ").count()), [20, 13]);
}

#[tokio::test]
async fn a_reason_reaches_whoever_reviews_the_change() {
    let daemon = Daemon::start().await;
    let (mut ann, mut bob) = (connect(&daemon, "ann").await, connect(&daemon, "bob").await);
    ann.ok("write", json!({ "path": "db.md", "text": "port 5432" })).await;
    bob.refused(
        "append",
        json!({ "path": "db.md", "text": "port 6543", "reason": "Seen in staging" }),
    )
    .await;
    says(&ann.ok("review", json!({})).await, &["Seen in staging"]);
}

#[tokio::test]
async fn which_of_500_contracts_are_under_new_york_law() {
    let daemon = Daemon::start().await;
    let (admin, mut ann) = (daemon.admin(), connect(&daemon, "ann").await);
    let name =
        |at| format!("contracts/COMPANY{at:03}HOLDINGS_10_10_2018-EX-10.1-SUPPLY AGREEMENT.md");
    let page = |at: usize| {
        let state = if at.is_multiple_of(5) { "New York" } else { "Ohio" };
        let law =
            format!("{0}the laws of the State of {state}, {0}", "in accordance with ".repeat(8));
        Change::create(name(at), format!("## Parties\nTwo\n## Governing Law\n- {law}\n"))
    };
    admin.commit(Commit::new((0..500).map(page))).await.unwrap();

    let reply =
        ann.ok("grep", json!({ "pattern": "laws of .*new york", "folder": "contracts" })).await;
    assert!(reply.len() < BUDGET && !reply.contains("Cut:"), "{reply}");
    assert!((0..500).all(|at| reply.contains(&name(at)) == at.is_multiple_of(5)));
    says(&ann.ok("grep", json!({ "pattern": "NEW YORK" })).await, &["No line matches"]);
    says(&ann.refused("grep", json!({ "pattern": "(" })).await, &["unclosed group"]);

    for (tool, mut arguments) in [
        ("grep", json!({ "pattern": "State of" })),
        ("table", json!({ "folder": "contracts", "columns": "governing law" })),
    ] {
        let mut all = String::new();
        loop {
            let reply = ann.ok(tool, arguments.clone()).await;
            assert!(reply.len() < BUDGET && !reply.contains("Two"), "{reply}");
            all += &reply;
            if !reply.contains("Cut:") {
                break;
            }
            arguments["cursor"] = json!(after("cursor", &reply));
        }
        assert!((0..500).all(|at| all.matches(&name(at)).count() == 1), "{tool}");
        assert_eq!(all.contains("Other columns: Parties"), tool == "table");
    }
}
