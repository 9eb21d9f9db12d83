//! `bench dream`: its scorer on answers of known quality, and whole runs with scripted models.

#[path = "../../../client/cli/commands/bench/dream/score.rs"]
mod score;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{is_reading, openai};
use crate::cli::pick;
use crate::rig::{Home, ScriptedModel};

fn case(name: &str) -> Value {
    let file =
        format!("{}/client/cli/commands/bench/dream/{name}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

fn answers() -> Vec<Value> {
    serde_json::from_str(include_str!("../data/dream-answers.json")).unwrap()
}

#[test]
fn the_scorer_agrees_with_the_labels_of_answers_good_and_bad() {
    let mut disagreements = Vec::new();
    for answer in answers() {
        let labels =
            serde_json::from_value(case(answer["case"].as_str().unwrap())["labels"].take())
                .unwrap();
        let pages = answer["pages"].as_array().unwrap().iter().map(|page| page.as_str().unwrap());
        let scored = json!(score::standing(&labels, pages));
        if scored != answer["standing"] {
            disagreements.push(format!(
                "{} {}: {scored}, {}",
                answer["case"], answer["name"], answer["standing"]
            ));
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}

#[test]
fn a_value_that_is_spoken_of_as_past_is_not_left_standing() {
    let labels = BTreeMap::from([("stale".to_owned(), vec!["3.10".to_owned()])]);
    for (line, stands) in [
        ("Use Python 3.13; this replaces 3.10.", 0),
        ("Use Python 3.13 (was 3.10)", 0),
        ("Python 3.10 is no longer supported", 0),
        ("Use Python 3.101, or 13.10", 0),
        ("Use Python 3.10, not 3.13", 1),
        ("Do not build with anything but Python 3.10", 1),
        ("Python 3.10 replaces 3.9", 1),
        ("We moved from 3.9 to 3.10", 1),
    ] {
        assert_eq!(score::standing(&labels, [line].into_iter())["stale"], stands, "{line}");
    }
}

#[tokio::test]
async fn a_model_that_changes_nothing_leaves_all_eighty_notes() {
    let model =
        ScriptedModel::start(|_| openai(json!({"findings": [], "proposals": []}), "stop")).await;
    let report = Home::new()
        .ask(&format!("bench dream --model openai:m --model-url {}", model.url))
        .await
        .json();
    let notes = json!({"current": 32, "looks_stale": 12, "new": 0, "one_off": 12, "overtaken": 0, "stale": 18, "wrong": 6});
    assert_eq!((&report["before"]["notes"], &report["after"]["notes"]), (&notes, &notes));
    assert_eq!(report["figures"]["stale"], json!({"mean": 18.0, "interval": null}));
}

#[tokio::test]
async fn repeated_runs_give_sizes_and_intervals() {
    let (perfect, mut merges) = (answers().remove(0), 0);
    let text = perfect["pages"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(Value::as_str)
        .collect::<Vec<_>>()
        .join("\n");
    let bytes = text.len();
    let deletions = case("repository")["notes"].as_object().unwrap().clone().into_iter();
    let deletions = deletions.map(|(path, _)| json!({"kind": "delete", "path": path}));
    let changes = Value::from_iter(
        deletions.chain([json!({"kind": "write", "path": "notes/all.md", "content": text})]),
    );
    let model = ScriptedModel::start(move |request| {
        if request.to_string().contains("Question: ") {
            return openai("5433, by Jenkins", "stop");
        }
        merges += usize::from(!is_reading(request));
        // The second of three runs changes nothing.
        let proposals =
            if merges == 2 { json!([]) } else { json!([{"reason": "r", "changes": changes}]) };
        openai(json!({"findings": [], "proposals": proposals}), "stop")
    });
    let line = format!(
        "bench dream --case repository --runs 3 --model openai:m --model-url {}",
        model.await.url
    );
    let report = Home::new().ask(&line).await.json();
    assert_eq!(
        (&report["after"]["notes"], &report["after"]["bytes"]),
        (&perfect["standing"], &json!(bytes))
    );
    assert_eq!(
        pick(&[report["after"]["quiz"].clone()], "right misled tokens"),
        json!([[1, 1, 1320]])
    );
    assert_eq!(report["figures"]["current"], json!({"mean": 12.0, "interval": [12.0, 12.0]}));
    // The values 1, 0 and 1 have a standard error of a third, and t is 4.303.
    let accepted = &report["figures"]["accepted"];
    assert!(
        (accepted["interval"][1].as_f64().unwrap() - (2.0 + 4.303) / 3.0).abs() < 1e-9,
        "{accepted}"
    );
}
