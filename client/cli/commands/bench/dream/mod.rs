//! How well a model dreams. The notes, transcripts, labels and questions are invented and
//! model-labelled, and few: they show gross failure, and rank no models.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use memhold_client::{AcceptOptions, Client, NewAgent, NewSource, Reason, Refusal, Turn, TurnKind};
use memhold_dream::quiz::{self, Question, Score};
use memhold_dream::{Dream, Gate, Note, Thresholds};
use serde::Deserialize;
use serde_json::json;

use crate::model::ModelFlags;
use crate::stage::Stage;
use crate::{Error, Result, input, output};

const GOAL: &str = "What an agent needs to know to work on the Larkspur billing service today.";
const QUESTION_FILE_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
struct Case {
    /// By path.
    notes: BTreeMap<String, String>,
    /// Each turn is a kind, a colon and its text.
    sessions: BTreeMap<String, Vec<String>>,
    /// Texts that mark the notes of each kind.
    labels: BTreeMap<String, Vec<String>>,
    questions: Vec<Question>,
}

/// Those that a session would be led to: neither archived nor outdated.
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

fn describe(score: &Score) -> String {
    format!(
        "{} of {} right, {} misled, {} tokens",
        score.right, score.questions, score.misled, score.tokens
    )
}

pub async fn run(stage: &Stage, flags: &ModelFlags, json: bool) -> Result<()> {
    let (model, admin) = (flags.required()?, &stage.admin);
    let case: Case = serde_json::from_str(include_str!("case.json"))
        .map_err(|error| Refusal::new(Reason::Other, error.to_string()))?;
    let dreamer =
        stage.connect(&admin.add_agent(NewAgent::new("dreamer")).await?, "dream-evaluation")?;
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
    let (folder, goal, state) = ("notes/".into(), Some(GOAL.into()), stage.folder().join("dream"));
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
    let summary = dream
        .run(&dreamer, &mut |note| {
            filed.extend(if let Note::Filed(new) = note { Some(new.proposal.id) } else { None })
        })
        .await?;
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
        return output::line(&output::to_json(
            &json!({"before": side(&before, &quiz_before), "after": side(&after, &quiz_after), "accepted": accepted, "dream": summary}),
        ));
    }
    let mut fields: Vec<_> = (case.labels.iter())
        .map(|(kind, marks)| {
            (
                kind.as_str(),
                format!(
                    "{} of {} {}",
                    count(&after, marks),
                    marks.len(),
                    if kind == "current" { "kept" } else { "left" }
                ),
            )
        })
        .collect();
    let tokens = summary.usage.input_tokens + summary.usage.output_tokens;
    fields.extend([
        ("size", format!("{} bytes, from {}", bytes(&after), bytes(&before))),
        ("quiz before", describe(&quiz_before)),
        ("quiz after", describe(&quiz_after)),
        ("dream", format!("{accepted} of {} proposals accepted, {} refused, {} unusable replies, {tokens} tokens", summary.proposals, summary.refused, summary.failed_calls)),
    ]);
    output::fields(&fields)
}

fn exported(variable: &str) -> Result<Vec<(String, String)>> {
    let root = PathBuf::from(std::env::var_os(variable).ok_or_else(|| {
        Error::usage(format!("{variable} is not set"), "run it as `memhold dream --gate`")
    })?);
    let (mut pages, mut folders) = (Vec::new(), vec![root.clone()]);
    while let Some(folder) = folders.pop() {
        for path in std::fs::read_dir(folder)
            .map_err(Error::io("read the export"))?
            .flatten()
            .map(|entry| entry.path())
        {
            match std::fs::read_to_string(&path) {
                Ok(text) => pages
                    .push((path.strip_prefix(&root).unwrap_or(&path).display().to_string(), text)),
                Err(_) => {
                    folders.extend((path.is_dir() && path != root.join("archive")).then_some(path))
                }
            }
        }
    }
    pages.sort();
    Ok(pages)
}

pub async fn quiz(file: &Path, flags: &ModelFlags, json: bool) -> Result<()> {
    let questions = input::objects(Some(file), QUESTION_FILE_BYTES)?
        .iter_mut()
        .map(input::Object::parse)
        .collect::<Result<Vec<Question>>>()?;
    let (model, before, after) =
        (flags.required()?, exported("MEMHOLD_EXPORT_BEFORE")?, exported("MEMHOLD_EXPORT")?);
    let (before, after) = (
        quiz::score(&model, &before, &questions).await?,
        quiz::score(&model, &after, &questions).await?,
    );
    output::result(
        json,
        &json!({"before": before, "after": after}),
        &format!("Before: {}. After: {}.", describe(&before), describe(&after)),
    )?;
    if after.right < before.right || after.misled > before.misled {
        Err(Error::Exit(1))
    } else {
        Ok(())
    }
}
