//! Runs night after night: what the model is shown, what is never sent twice, and what is reported.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use memhold_client::{Change, NewSource, Turn, TurnKind};
use serde_json::{Value, json};

use super::provider::{Answer, Dreamer, SERVERS, Stop, error, prompt, sound};
use super::{SAID, is_reading, printed, set_up, summary, upload_as};
use crate::cli::pick;
use crate::rig::{Daemon, InProcess, Reply, create_all, seconds};
use crate::sources::lines;

#[tokio::test(flavor = "multi_thread")]
async fn the_model_is_told_dates_owners_witnesses_and_passages_of_pages_that_do_not_fit() {
    let daemon = set_up().await;
    let filler = (0..900)
        .map(|at| format!("Paragraph {at} is about something else.\n\n"))
        .collect::<String>();
    let long =
        format!("{filler}## Releases\r\nThe walrus is fed at noon.\r\nIt sleeps.\n\n{filler}");
    daemon.admin().create("n/long.md", long).await.unwrap();
    let mut turn = Turn::new(TurnKind::Result, "the walrus is fed at dusk");
    (turn.tool, turn.time) = ("Bash".into(), "2026-04-02T10:00:00Z".into());
    let source =
        daemon.admin().append_source(&NewSource::new("zoo", "chat"), 0, vec![turn]).await.unwrap();
    daemon.admin().share_source(source.id, Vec::new(), true).await.unwrap();
    let dreamer = Dreamer::new(&daemon, SERVERS[3], |request| {
        let change = |change| json!({"reason": "r", "findings": [1], "changes": [change]});
        let text = match (is_reading(request), prompt(request).contains("at dusk")) {
            (true, true) => {
                json!({"findings": [{"note": "The walrus is fed at dusk", "quote": "fed at dusk"}]})
            }
            (false, true) => json!({"proposals": [
                change(json!({"kind": "edit", "path": "n/long.md", "old": "at noon", "new": "at dusk"})),
                change(json!({"kind": "write", "path": "n/long.md", "content": "Only this"})),
            ]}),
            (true, false) => json!({"findings": []}),
            (false, false) => json!({"proposals": []}),
        };
        Answer::new(request, text).to(request)
    });
    let dreamer = dreamer.await;
    let day_before = jiff::Timestamp::now().to_string();
    let output = dreamer.run("--context-tokens 6000 --reply-tokens 1000").await;
    assert_eq!(summary(&output, "proposals refused"), json!([1, 2]), "{output:?}");
    assert!(output.stdout.contains("text the model was not shown"));
    let all = dreamer.take_prompts().concat();
    let is_today = |time: String| all.contains(&format!("Today is {}.", &time[..10]));
    assert!(is_today(day_before) || is_today(jiff::Timestamp::now().to_string()));
    for told in [
        "n/a.md is owned by ann, and was last changed on 20",
        r#""source":"zoo","date":"2026-04-02","witness":"a tool's result (Bash)""#,
        "The walrus is fed at noon.",
        "Old values stay in each page's history",
    ] {
        assert!(all.contains(told), "{told}: {all}");
    }
    // The long page stays listed, and is shown whole once it fits.
    let again = dreamer.run("--context-tokens 6000 --reply-tokens 1000").await;
    assert!(summary(&again, "skipped").to_string().contains("the page n/long.md"));
    assert!(dreamer.take_prompts().is_empty());
    assert_eq!(summary(&dreamer.run("").await, "skipped"), json!([[]]));
    assert!(dreamer.take_prompts()[0].contains("Paragraph 899"));
}

#[tokio::test(flavor = "multi_thread")]
async fn with_nothing_new_no_model_is_called_even_after_a_review() {
    let daemon = set_up().await;
    for server in SERVERS {
        let dreamer = Dreamer::new(&daemon, server, sound).await;
        assert_eq!(summary(&dreamer.run("").await, "calls"), json!([2]));
        assert_eq!(summary(&dreamer.run("").await, "calls"), json!([0]));
    }
    let dreamer = Dreamer::new(&daemon, SERVERS[0], sound).await;
    daemon.run(&["--as", "ann", "append", "n/a.md", "- The owner writes meanwhile"]).await.ok();
    assert_eq!(summary(&dreamer.run("").await, "proposals duplicates"), json!([0, 1]));
    assert!(dreamer.take_prompts()[1].contains("do not propose them again"));
    let id = daemon.ask("proposal ls").await.json()["id"].clone();
    daemon.ask(&format!("proposal accept {id}")).await.ok();
    assert_eq!(summary(&dreamer.run("").await, "calls"), json!([0]));
    daemon.run(&["--as", "ann", "append", "n/a.md", "- And again"]).await.ok();
    assert_eq!(summary(&dreamer.run("").await, "calls"), json!([1]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rollouts_developer_prompt_is_never_sent_and_a_pasted_preamble_only_once() {
    let daemon = set_up().await;
    let message = |role, text: &str| json!({"type": "response_item", "payload": {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}});
    for name in ["one", "two", "three"] {
        let meta = json!({"type": "session_meta", "payload": {"id": name}});
        let texts = ["DEVELOPER ".repeat(2500), "PREAMBLE ".repeat(300), format!("Task {name}")];
        let [rules, preamble, task] = &texts;
        daemon.put(
            "r.jsonl",
            lines(&[
                meta,
                message("developer", rules),
                message("user", preamble),
                message("user", task),
            ]),
        );
        daemon.ask("source add r.jsonl --reader dreamer").await.ok();
    }
    for server in SERVERS {
        let dreamer = Dreamer::new(&daemon, server, sound).await;
        dreamer.run("").await.ok();
        let all = dreamer.take_prompts().concat();
        assert_eq!(
            ["DEVELOPER", "PREAMBLE", "Task t"].map(|it| all.matches(it).count()),
            [0, 300, 2]
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_finding_that_waits_is_dropped_when_its_source_is_purged() {
    let daemon = set_up().await;
    let script = |request: &Value| match is_reading(request) {
        true => sound(request),
        false => error(request, "401 No", "authentication_error", "No."),
    };
    let dreamer = Dreamer::new(&daemon, SERVERS[0], script).await;
    dreamer.run("").await.error(1, "OTHER");
    assert!(dreamer.take_prompts()[1].contains(SAID));
    daemon.ask(&format!("source purge {}", daemon.ask("source ls").await.json()["id"])).await.ok();
    dreamer.run("").await.error(1, "OTHER");
    assert!(!dreamer.take_prompts().concat().contains(SAID));
    let state = daemon.tree(&format!("state-{}", dreamer.server.url.rsplit(':').next().unwrap()));
    assert!(
        state.values().all(|file| !String::from_utf8_lossy(file).contains(SAID))
            && !state.is_empty()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_part_that_was_skipped_for_its_replies_is_tried_again_after_a_week() {
    let daemon = set_up().await;
    let dreamer =
        Dreamer::new(&daemon, SERVERS[0], |request| Answer::new(request, "No.").to(request)).await;
    while dreamer.run("").await.code != 0 {}
    let file = format!("state-{}/progress.json", dreamer.server.url.rsplit(':').next().unwrap());
    let mut progress: Value = serde_json::from_str(&daemon.read(&file).unwrap()).unwrap();
    let time = &mut progress["unread"][0]["setback"]["time"];
    *time = json!(time.as_i64().unwrap() - 8 * 86_400);
    daemon.put(&file, progress.to_string());
    for calls in [1, 0] {
        assert_eq!(summary(&dreamer.run("").await, "calls"), json!([calls]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_progress_of_the_first_release_is_carried_on() {
    let daemon = set_up().await;
    let source = daemon.ask("source ls").await.json();
    upload_as(&daemon, "later", &["a later turn"]).await;
    let dreamer = Dreamer::new(&daemon, SERVERS[0], sound).await;
    let read = json!({format!("{} {}", source["id"], source["name"].as_str().unwrap()): 2});
    let file = format!("state-{}/progress.json", dreamer.server.url.rsplit(':').next().unwrap());
    daemon.put(&file, json!({"format": 1, "revision": source["id"], "sources": read}).to_string());
    dreamer.run("").await.ok();
    let prompts = dreamer.take_prompts();
    assert!(prompts.len() == 1 && prompts[0].contains("a later turn"), "{prompts:?}");
}

#[tokio::test]
async fn pages_whose_sources_changed_or_went_and_popular_unverified_ones_are_reported() {
    let daemon = InProcess::start().await;
    let admin = daemon.admin();
    let add = async |name: &str, text: &str| {
        daemon.put(name, text);
        daemon.ask(&format!("source add {name}")).await.json()["id"].clone()
    };
    let terms = add("terms.txt", "The fee is 40 euros.\nNotice is by letter.").await;
    let call = add("call.txt", "The code is purple.").await;
    for (path, line, source) in [
        ("fee.md", "- The fee is 40 euros.", "terms.txt"),
        ("notice.md", "- Notice is by letter.", "terms.txt"),
        ("code.md", "- The code is purple.", "call.txt"),
    ] {
        admin.apply(Change::append(path, line).cite(source)).await.unwrap();
    }
    let pages = [
        ("old.md", "---\nverified: 2020-01-01\n---\nOld"),
        ("fresh.md", "---\nverified: 2999-01-01\n---\nNew"),
    ];
    create_all(
        &admin,
        &[
            pages[0],
            pages[1],
            ("plain.md", "Plain"),
            ("unread.md", "---\nverified: 2020-01-01\n---\n"),
        ],
    )
    .await;
    let stale = async || {
        let found = summary(&daemon.ask("dream --dry-run --promote-readers 2").await, "stale");
        pick(found[0].as_array().unwrap(), "path kind source lines")
    };
    assert_eq!(stale().await, json!([]));

    add("terms.txt", "The fee is 45 euros.\r\nNotice is  by letter.").await;
    daemon.ask(&format!("source purge {call}")).await.ok();
    daemon.advance(seconds(100 * 86_400));
    for (session, path) in ["a", "b"]
        .into_iter()
        .flat_map(|it| ["old.md", "fresh.md", "plain.md"].map(|path| (it, path)))
    {
        admin.with_session(session).unwrap().get(path).await.unwrap();
    }
    let expected = json!([
        ["code.md", "source_gone", call, [1]],
        ["fee.md", "source_changed", terms, [1]],
        ["old.md", "unverified", null, []],
        ["plain.md", "unverified", null, []],
    ]);
    assert_eq!(stale().await, expected);
    let told = daemon.run(&["dream", "--dry-run"]).await.ok();
    assert!(
        told.contains(&format!(
            "may be stale: fee.md: line 1 cites source {terms} terms.txt, which has since changed"
        )),
        "{told}"
    );
}

/// The marks of the parts in a text. Each is such as `part-12-3.`, for a source and a place in it.
fn marks(text: &str) -> Vec<String> {
    let rests = text.split("part-").skip(1).filter_map(|rest| rest.split_once('.'));
    rests.map(|(mark, _)| format!("part-{mark}.")).collect()
}

/// A server that fails a third of its calls, in every way that one can. It counts how often it has given a
/// whole reply about each part.
fn unreliable(
    seed: u64,
    read: Arc<Mutex<HashMap<String, usize>>>,
) -> impl FnMut(&Value) -> Reply + Send {
    let mut random = fastrand::Rng::with_seed(seed);
    move |request| {
        let text = prompt(request);
        let answer = if is_reading(request) {
            let kept = marks(&text).into_iter().filter(|mark| mark.ends_with("0-0."));
            json!({"findings": Value::from_iter(kept.map(|mark| json!({"note": "A part", "quote": mark})))})
        } else {
            // Several findings call for one change, as when sessions meet the same trouble.
            let findings = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let proposals = findings.filter_map(|finding| {
                let source: usize = finding["quote"].as_str()?.split('-').nth(1)?.parse().ok()?;
                let change = json!({"kind": "append", "path": "n/new.md", "text": format!("- Lesson {}", source / 20)});
                Some(json!({"reason": "r", "findings": [finding["number"]], "changes": [change]}))
            });
            json!({"proposals": Value::from_iter(proposals)})
        };
        let answer = Answer::new(request, answer);
        match random.u32(..100) {
            _ if text.contains("POISON") => {
                error(request, "400 Bad", "content_filter", "Filtered.")
            }
            _ if answer.input_tokens > 2048 => Answer { input_tokens: 1026, ..answer }.to(request),
            0..2 => Answer { stop: Stop::Refusal, ..answer }.to(request),
            2..8 => Answer { stop: Stop::Length, ..answer }.to(request),
            8..11 => Answer { text: "I cannot say.".into(), ..answer }.to(request),
            11..29 => {
                error(request, "529 Busy\r\nretry-after-ms: 1", "overloaded_error", "Overloaded")
            }
            29..31 => Reply::BrokenEvents(answer.events(request)[..4].to_vec()),
            31..33 => Reply::Dropped,
            _ => {
                for mark in marks(&text).into_iter().filter(|_| is_reading(request)) {
                    *read.lock().unwrap().entry(mark).or_default() += 1;
                }
                answer.to(request)
            }
        }
    }
}

/// Gives each part's mark, with its source's id and its turn.
async fn store_transcripts(daemon: &Daemon, count: usize) -> Vec<(String, u64, u64)> {
    let admin = daemon.admin();
    let store = async |number: usize| {
        // Every tenth has a turn that the server cuts, and every 25th one that it filters.
        let parts = |turn| if number.is_multiple_of(10) && turn == 1 { 40 } else { 1 };
        let turn_marks = |turn: usize| {
            (0..parts(turn)).map(move |at| format!("part-{number}-{}.", 100 * turn + at))
        };
        let turns = (0..3).map(|turn| {
            let poison = if number.is_multiple_of(25) && turn == 2 { "POISON" } else { "" };
            let lines: String = turn_marks(turn)
                .map(|mark| format!("{mark} {}\n", "some words ".repeat(30)))
                .collect();
            Turn::new(TurnKind::User, lines + poison)
        });
        let source = admin
            .append_source(&NewSource::new(format!("t{number}"), "chat"), 0, turns.collect())
            .await
            .unwrap();
        admin.share_source(source.id, Vec::new(), true).await.unwrap();
        Vec::from_iter(
            (0..3)
                .flat_map(|turn| turn_marks(turn).map(move |mark| (mark, source.id, turn as u64))),
        )
    };
    futures_util::future::join_all((0..count).map(store)).await.concat()
}

/// Whether a text such as `source 12 t3, turns 0 to 2` names this turn.
fn names(what: &str, source: u64, turn: u64) -> bool {
    let turns = what.split_once("turn").map_or("", |(_, turns)| turns);
    let turns = Vec::from_iter(turns.split(' ').filter_map(|word| word.parse::<u64>().ok()));
    what.starts_with(&format!("source {source} "))
        && (turns[0]..=turns[turns.len() - 1]).contains(&turn)
}

#[tokio::test(flavor = "multi_thread")]
async fn five_hundred_transcripts_are_each_read_once_or_named_whatever_the_server_does() {
    let seed = std::env::var("MEMHOLD_SEED").map_or(1, |seed| seed.parse().unwrap());
    let daemon = Daemon::start().await;
    daemon.agent("dreamer", &[]).await;
    let parts = store_transcripts(&daemon, 500).await;
    let read = Arc::new(Mutex::new(HashMap::new()));
    let dreamer =
        Dreamer::new(&daemon, SERVERS[seed as usize % 4], unreliable(seed, read.clone())).await;
    let mut last = Value::Null;
    for night in 1..=30 {
        // The first runs also stop in the middle, and the page that the proposals are for keeps changing.
        let budget = if night <= 2 { "--budget 150000" } else { "" };
        if night <= 4 {
            daemon.admin().append("n/new.md", format!("- Night {night}")).await.unwrap();
        }
        let output = dreamer.run(&format!("--concurrency 16 --reply-tokens 1000 {budget}")).await;
        last = printed(&output).pop().unwrap_or_default()["summary"].clone();
        println!(
            "night {night}: exit {}, {} calls, {} failed",
            output.code, last["calls"], last["failed_calls"]
        );
        if last["calls"] == 0 {
            break;
        }
    }
    assert_eq!(last["calls"], 0, "{last}");

    let skipped = Vec::from_iter(
        last["skipped"].as_array().unwrap().iter().map(|it| it["what"].as_str().unwrap()),
    );
    let read = read.lock().unwrap().clone();
    for (mark, source, turn) in &parts {
        let is_named = skipped.iter().any(|what| names(what, *source, *turn));
        assert!(
            read.get(mark) == Some(&1) || (is_named && !read.contains_key(mark)),
            "{mark}: {:?}",
            read.get(mark)
        );
    }
    let mut filed = Vec::from_iter(
        daemon.ask("proposal ls").await.lines().iter().map(|it| it["headline"].to_string()),
    );
    let count = filed.len();
    filed.sort();
    filed.dedup();
    println!(
        "{} of {} parts read, {} things skipped, {count} proposals",
        read.len(),
        parts.len(),
        skipped.len()
    );
    assert!(filed.len() == count && count >= 20, "{filed:?}");
    assert!(read.len() * 10 > parts.len() * 9 && skipped.len() >= 20);
}
