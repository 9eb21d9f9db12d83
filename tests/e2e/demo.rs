//! `memhold demo`.

use serde_json::{Value, json};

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
