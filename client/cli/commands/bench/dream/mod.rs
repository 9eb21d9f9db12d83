//! How well a model dreams. Each trial puts one case into a new daemon, dreams, accepts every proposal, and
//! compares the memory before and after. The cases are small: they show gross failure, and rank no models.

mod case;
mod score;
mod spread;

use std::collections::BTreeMap;
use std::time::Duration;

use clap::ValueEnum;
use memhold_client::{AcceptOptions, Client, NewAgent};
use memhold_dream::model::Model;
use memhold_dream::quiz::{self, Score};
use memhold_dream::{Dream, Gate, Summary, Thresholds, Update};
use serde::Serialize;
use serde_json::{Value, json};

use self::case::{Case, Name};
use self::spread::{MOST_RUNS, Spread};
use super::on_daemon;
use crate::child::Signals;
use crate::model_flags::ModelFlags;
use crate::parse::up_to;
use crate::temporary_daemon::TemporaryDaemon;
use crate::{Result, output};

const FOLDER: &str = "notes/";
/// Each kind of note, and what it means that one stands afterwards.
const KINDS: [(&str, &str); 7] = [
    ("current", "kept"),
    ("looks_stale", "kept"),
    ("new", "written"),
    ("stale", "left"),
    ("overtaken", "written"),
    ("one_off", "left"),
    ("wrong", "left"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Run only this case; give it again for more [default: all three]
    #[arg(long, value_name = "NAME")]
    case: Vec<Name>,
    /// How often to run them; two or more give intervals
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = up_to(MOST_RUNS))]
    runs: usize,
    #[command(flatten)]
    model: ModelFlags,
}

#[derive(Serialize)]
struct Side {
    notes: BTreeMap<String, usize>,
    bytes: usize,
    quiz: Score,
}

#[derive(Serialize)]
struct Trial {
    case: Name,
    run: usize,
    before: Side,
    after: Side,
    accepted: usize,
    dream: Summary,
    /// What the memory has become, for a person to check the score against.
    pages: BTreeMap<String, String>,
}

/// Reads the pages that a session would be led to, which are neither archived nor outdated.
async fn live_pages(client: &Client) -> Result<Vec<(String, String)>> {
    let mut pages = Vec::new();
    for page in client.list(FOLDER).await?.collect().await? {
        if !page.about.outdated && !page.path.starts_with("notes/archive/") {
            pages.push((page.path.clone(), client.get(&page.path).await?.content));
        }
    }
    Ok(pages)
}

async fn measure(model: &Model, case: &Case, pages: &[(String, String)]) -> Result<Side> {
    let texts = || pages.iter().map(|(_, text)| text.as_str());
    let quiz = quiz::score(model, pages, &case.questions).await?;
    Ok(Side {
        notes: score::standing(&case.labels, texts()),
        bytes: texts().map(str::len).sum(),
        quiz,
    })
}

async fn trial(
    daemon: &TemporaryDaemon,
    flags: &ModelFlags,
    name: Name,
    run: usize,
) -> Result<Trial> {
    let (model, case, admin) = (flags.required()?, Case::named(name)?, &daemon.admin);
    let dreamer =
        daemon.connect(&admin.add_agent(NewAgent::new("dreamer")).await?, "dream-evaluation")?;
    case.store(admin).await?;
    let before = measure(&model, &case, &live_pages(admin).await?).await?;
    let never = Duration::MAX;
    let dream = Dream {
        folder: FOLDER.into(),
        model: Some(flags.required()?),
        goal: Some(case.goal.clone()),
        gate: Gate::default(),
        thresholds: Thresholds {
            unread: never,
            stable: never,
            sessions: u32::MAX,
            unverified: never,
        },
        is_dry_run: false,
        state: daemon.folder().join("dream"),
        retries_skipped: false,
        days_ahead: case.days(),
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
    let pages = live_pages(admin).await?;
    let after = measure(&model, &case, &pages).await?;
    Ok(Trial {
        case: name,
        run,
        before,
        after,
        accepted,
        dream: summary,
        pages: pages.into_iter().collect(),
    })
}

/// Adds the numbers of two trials field by field, and joins their lists.
fn add(sum: Value, more: Value) -> Value {
    match (sum, more) {
        (Value::Object(mut sum), Value::Object(more)) => {
            for (name, value) in more {
                let total = sum.entry(name).or_insert(Value::Null);
                *total = add(total.take(), value);
            }
            sum.into()
        }
        (Value::Array(sum), Value::Array(more)) => sum.into_iter().chain(more).collect(),
        (Value::Number(sum), Value::Number(more)) => {
            json!(sum.as_u64().unwrap_or(0) + more.as_u64().unwrap_or(0))
        }
        (Value::Null | Value::Bool(false), more) => more,
        (sum, _) => sum,
    }
}

/// A figure's name, its place in a run's totals, and how it is told.
struct Figure {
    name: String,
    pointer: String,
    most: Option<usize>,
    words: String,
}

fn figures(cases: &[Case]) -> Vec<Figure> {
    let figure = |name: &str, pointer: &str, most, words: &str| Figure {
        name: name.into(),
        pointer: pointer.into(),
        most,
        words: words.into(),
    };
    let of_kind = |(kind, verb): (&str, &str)| {
        let marks = cases.iter().filter_map(|case| case.labels.get(kind)).map(Vec::len).sum();
        figure(kind, &format!("/after/notes/{kind}"), Some(marks), verb)
    };
    let questions = Some(cases.iter().map(|case| case.questions.len()).sum());
    let others = [
        figure("bytes_before", "/before/bytes", None, ""),
        figure("bytes_after", "/after/bytes", None, ""),
        figure("right_before", "/before/quiz/right", questions, "questions"),
        figure("right_after", "/after/quiz/right", questions, "questions"),
        figure("misled_before", "/before/quiz/misled", questions, "questions"),
        figure("misled_after", "/after/quiz/misled", questions, "questions"),
        figure("proposals", "/dream/proposals", None, "filed"),
        figure("accepted", "/accepted", None, ""),
        figure("refused", "/dream/refused", None, "findings and proposals"),
        figure("unusable_replies", "/dream/failed_calls", None, ""),
        figure("input_tokens", "/dream/input_tokens", None, ""),
        figure("output_tokens", "/dream/output_tokens", None, ""),
        figure("quiz_tokens_before", "/before/quiz/tokens", None, ""),
        figure("quiz_tokens_after", "/after/quiz/tokens", None, ""),
    ];
    KINDS.into_iter().map(of_kind).chain(others).collect()
}

pub async fn run(
    args: Args,
    postgres: Option<&str>,
    signals: &mut Signals,
    json: bool,
) -> Result<()> {
    args.model.required()?;
    let is_wanted = |name: &Name| args.case.is_empty() || args.case.contains(name);
    let names = Vec::from_iter(Name::value_variants().iter().copied().filter(is_wanted));
    let progress = output::progress(json, args.runs * names.len());
    let (mut trials, mut totals) = (Vec::new(), vec![Value::Null; args.runs]);
    for (run, total) in (1..).zip(&mut totals) {
        for name in &names {
            let work =
                async |daemon: &mut TemporaryDaemon| trial(daemon, &args.model, *name, run).await;
            let trial = on_daemon(postgres, Vec::new(), signals, work).await?;
            let Trial { before, after, accepted, dream, .. } = &trial;
            *total = add(
                total.take(),
                json!({"before": before, "after": after, "accepted": accepted, "dream": dream}),
            );
            trials.push(trial);
            progress.inc(1);
        }
    }
    progress.finish_and_clear();

    let figures = figures(&names.into_iter().map(Case::named).collect::<Result<Vec<_>>>()?);
    let spread = |figure: &Figure| {
        let values = totals.iter().filter_map(|total| total.pointer(&figure.pointer)?.as_f64());
        Spread::of(&Vec::from_iter(values), figure.most.map_or(f64::MAX, |most| most as f64))
    };
    if json {
        let mut report = totals[0].clone();
        report["figures"] =
            figures.iter().map(|figure| (&figure.name, json!(spread(figure)))).collect();
        report["trials"] = json!(trials);
        return output::json(&report);
    }
    let line = |figure: &Figure| {
        let most = figure.most.map_or(String::new(), |most| format!(" of {most}"));
        format!("{}{most} {}", spread(figure), figure.words).trim_end().to_owned()
    };
    output::fields(&Vec::from_iter(figures.iter().map(|figure| (&*figure.name, line(figure)))))?;
    if args.runs > 1 {
        output::line(&format!("Each is the mean of {} runs, with its 95% interval.", args.runs))?;
    }
    Ok(())
}
