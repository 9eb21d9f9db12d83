//! `memhold demo`.

#[path = "../../client/cli/commands/demo/facts.rs"]
mod facts;

use serde_json::{Value, json};

use self::facts::{Count, Fact, by_contract, count, count_filed};
use crate::rig::Home;

fn numbers<const N: usize>(report: &Value, names: [&str; N]) -> [u64; N] {
    names.map(|name| report[name].as_u64().unwrap())
}

#[tokio::test]
async fn the_demo_keeps_every_fact_and_leaves_the_users_memory_alone() {
    let home = Home::new();
    let report = home.ask("demo").await.json();
    assert_eq!(
        numbers(&report, ["facts", "kept", "contracts", "changes", "watched"]),
        [57, 57, 8, 57, 57]
    );
    assert_eq!(
        numbers(
            &report,
            ["foreign_writes", "foreign_accepted", "fenced_writes", "fenced_accepted"]
        ),
        [16, 0, 2, 0]
    );
    assert!(
        report["runs"][0]["kept"].as_u64().unwrap() < 57 && report["runs"][1]["kept"] == 57,
        "{report}"
    );
    assert!(!home.data().exists());
}

#[tokio::test]
async fn a_facts_file_may_be_as_people_save_it() {
    let home = Home::new();
    let facts = [
        json!({"Contract": "A/B", "Category": "Parties", "Quote": "two\nlines \u{2028}"}),
        json!({"contract": "a_b", "category": "Parties", "quote": "MA", "page": 3}),
        json!({"contract": "a_b", "category": "Law", "quote": "MA"}),
    ];
    let text = format!("\u{feff}{}\r\n\r\n{}\r\n{}", facts[0], facts[1], facts[2]);
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), utf16] {
        std::fs::write(home.file("facts.jsonl"), bytes).unwrap();
        let report = home.ask("demo --facts facts.jsonl --agents 1").await.json();
        assert_eq!(numbers(&report, ["facts", "kept", "contracts"]), [3, 3, 2]);
    }

    std::fs::write(home.file("facts.jsonl"), format!("{}\n\n{{\"contract\": \"x\"}}\n", facts[0]))
        .unwrap();
    let error = home.ask("demo --facts facts.jsonl").await.error(1, "INVALID");
    assert_eq!(error["message"], "facts.jsonl, line 3: missing field `category`");
}

fn fact(contract: &str, category: &str, quote: &str) -> Fact {
    Fact { contract: contract.into(), category: category.into(), quote: quote.into() }
}

#[test]
fn only_whole_entries_count_and_each_only_once() {
    let facts = [fact("a", "Parties", "MA"), fact("a", "Law", "MA"), fact("a", "Term", "one\ntwo")];
    let page =
        [&facts[0], &facts[0], &facts[2], &fact("a", "Law", "MAINE")].map(Fact::entry).concat();
    assert_eq!(count(&facts, &page), Count { kept: 2, strays: 2 });

    let page = "## Parties\n\n- \"MA\"\n- \"MA\"\n\n## Term\n- \"one\\ntwo\"\nrogue";
    let pages = [("a.md".into(), page.into()), ("b.md".into(), "## Law\n- \"MA\"\n".into())];
    assert_eq!(count_filed(&by_contract(&facts, ""), &pages), Count { kept: 2, strays: 3 });
}

#[test]
fn contracts_with_awkward_names_get_pages_of_their_own() {
    let facts = ["A/B", "a_b", "A/B"].map(|name| fact(name, "c", "q"));
    let paths: Vec<_> =
        by_contract(&facts, "c/").into_iter().map(|contract| contract.path).collect();
    assert_eq!(paths, ["c/A_B.md", "c/a_b 2.md"]);
}
