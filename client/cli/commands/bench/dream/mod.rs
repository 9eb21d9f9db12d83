//! How well a model dreams. The notes, transcripts, labels and questions are invented and
//! model-labelled, and few: they show gross failure, and rank no models.

use std::collections::BTreeMap;
use std::time::Duration;

use memhold_client::{AcceptOptions, Client, NewAgent, NewSource, Reason, Refusal, Turn, TurnKind};
use memhold_dream::quiz::{self, Question, Score};
use memhold_dream::{Dream, Gate, Thresholds, Update};
use serde::Deserialize;
use serde_json::json;

use crate::commands::quiz::describe;
use crate::model_flags::ModelFlags;
use crate::temporary_daemon::TemporaryDaemon;
use crate::{Result, output};

const GOAL: &str = "What an agent needs to know to work on the Larkspur billing service today.";

#[derive(Deserialize)]
struct Case {
    /// The key is the note's path.
    notes: BTreeMap<String, String>,
    /// Each turn is a kind, a colon and its text.
    sessions: BTreeMap<String, Vec<String>>,
    /// These texts mark the notes of each kind.
    labels: BTreeMap<String, Vec<String>>,
    questions: Vec<Question>,
}

/// Reads the pages that a session would be led to, which are neither archived nor outdated.
async fn live_pages(client: &Client) -> Result<Vec<(String, String)>> {
    let mut pages = Vec::new();
    for page in client.list("notes/").await?.collect().await? {
        if !page.about.outdated && !page.path.starts_with("notes/archive/") {
            pages.push((page.path.clone(), client.get(&page.path).await?.content));
        }
    }
    Ok(pages)
}

/// A line that says that its fact no longer holds does not count as leaving it.
fn stands(pages: &[(String, String)], mark: &str) -> bool {
    let retracts = [
        "supersed",
        "replaced",
        "no longer",
        "until 20",
        "previously",
        "formerly",
        "was wrong",
        "not ",
    ];
    let mut lines = pages.iter().flat_map(|(_, text)| text.lines()).map(str::to_lowercase);
    lines.any(|line| {
        line.contains(&mark.to_lowercase()) && !retracts.iter().any(|word| line.contains(word))
    })
}

pub async fn run(daemon: &TemporaryDaemon, flags: &ModelFlags, json: bool) -> Result<()> {
    let model = flags.required()?;
    let admin = &daemon.admin;
    let case: Case = serde_json::from_str(include_str!("case.json"))
        .map_err(|error| Refusal::new(Reason::Other, error.to_string()))?;
    let dreamer =
        daemon.connect(&admin.add_agent(NewAgent::new("dreamer")).await?, "dream-evaluation")?;
    for (path, text) in &case.notes {
        admin.create(path, text).await?;
    }
    for (date, turns) in &case.sessions {
        let turns = turns.iter().filter_map(|turn| turn.split_once(": ")).map(|(kind, text)| {
            let mut turn = Turn::new(TurnKind::from_word(kind).unwrap_or(TurnKind::System), text);
            turn.time.clone_from(date);
            turn
        });
        let source = admin.append_source(&NewSource::new(date, "chat"), 0, turns.collect()).await?;
        admin.share_source(source.id, Vec::new(), true).await?;
    }

    let before = live_pages(admin).await?;
    let quiz_before = quiz::score(&model, &before, &case.questions).await?;
    let thresholds =
        Thresholds { unread: Duration::MAX, stable: Duration::MAX, sessions: u32::MAX };
    let folder = "notes/".into();
    let goal = Some(GOAL.into());
    let state = daemon.folder().join("dream");
    let dream = Dream {
        folder,
        model: Some(flags.required()?),
        goal,
        gate: Gate::default(),
        thresholds,
        is_dry_run: false,
        state,
    };
    let mut filed = Vec::new();
    let mut hear = |update: Update<'_>| {
        if let Update::Filed(new) = update {
            filed.push(new.proposal.id);
        }
    };
    let summary = dream.run(&dreamer, &mut hear).await?;
    let mut accepted = 0;
    for id in filed {
        accepted += usize::from(admin.accept(id, AcceptOptions::default()).await.is_ok());
    }
    let after = live_pages(admin).await?;
    let quiz_after = quiz::score(&model, &after, &case.questions).await?;

    let count = |pages: &[(String, String)], marks: &[String]| {
        marks.iter().filter(|mark| stands(pages, mark)).count()
    };
    let bytes =
        |pages: &[(String, String)]| pages.iter().map(|(_, text)| text.len()).sum::<usize>();
    if json {
        let side = |pages, quiz: &Score| {
            let notes: BTreeMap<_, _> =
                case.labels.iter().map(|(kind, marks)| (kind, count(pages, marks))).collect();
            json!({"notes": notes, "bytes": bytes(pages), "quiz": quiz})
        };
        let before = side(&before, &quiz_before);
        let after = side(&after, &quiz_after);
        return output::json(
            &json!({"before": before, "after": after, "accepted": accepted, "dream": summary}),
        );
    }
    let mut fields = Vec::new();
    for (kind, marks) in &case.labels {
        let verb = if kind == "current" { "kept" } else { "left" };
        fields.push((kind.as_str(), format!("{} of {} {verb}", count(&after, marks), marks.len())));
    }
    let tokens = summary.usage.input_tokens + summary.usage.output_tokens;
    fields.extend([
        ("size", format!("{} bytes, from {}", bytes(&after), bytes(&before))),
        ("quiz before", describe(&quiz_before)),
        ("quiz after", describe(&quiz_after)),
        ("dream", format!("{accepted} of {} proposals accepted, {} refused, {} unusable replies, {tokens} tokens", summary.proposals, summary.refused, summary.failed_calls)),
    ]);
    output::fields(&fields)
}
