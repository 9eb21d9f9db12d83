//! `memhold dream`: runs `memhold_dream` once or on a timer, and reports what it proposes.

use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use etcetera::BaseStrategy;
use memhold_client::{Client, Proposal, Reason, Refusal, Sha256};
use memhold_dream::{Dream, Gate, Patterns, Summary, Thresholds, Update};
use memhold_model::{Path, secret};
use serde_json::json;

use crate::child::Signals;
use crate::model_flags::ModelFlags;
use crate::output::{self, counted, inline};
use crate::{Context, Error, Result, input, parse};

const PATTERN_FILE_BYTES: usize = 1 << 20;
const LISTED_SKIPS: usize = 10;

/// Propose how to tidy and consolidate a folder; needs only `propose`, and accepts nothing
///
/// With no model it mends links, merges exact duplicates, adds indexes, archives and promotes, and
/// reports pages that may be stale. With one, it also checks the pages against the sources that are new since its last run. It then sends
/// those pages and sources to that model, and otherwise nothing anywhere.
#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = "/")]
    folder: String,
    /// What this memory is for, for the model
    #[arg(long, value_name = "TEXT")]
    goal: Option<String>,
    /// Print what it would propose, and file nothing; it still asks the model
    #[arg(long)]
    dry_run: bool,
    /// Run again this long after each run, until stopped
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    every: Option<Duration>,
    /// A file of `keep: TEXT` and `drop: TEXT` lines, to check each proposal against
    #[arg(long, value_name = "FILE")]
    check: Option<PathBuf>,
    /// A shell command to run for each proposal, with the folder as it would be in $MEMHOLD_EXPORT
    #[arg(long, value_name = "COMMAND", value_parser = parse::command)]
    gate: Option<String>,
    /// Archive a page that has been neither read nor changed for this long
    #[arg(long, value_name = "DURATION", default_value = "90d", value_parser = parse::duration)]
    archive_after: Duration,
    /// Promote a page that this many sessions have read
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    promote_readers: u32,
    /// ... if it has not changed for this long
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = parse::duration)]
    promote_after: Duration,
    /// Report a page that so many sessions have read, once it has gone unverified for this long
    #[arg(long, value_name = "DURATION", default_value = "90d", value_parser = parse::duration)]
    verify_after: Duration,
    /// Send the model again what earlier runs have skipped
    #[arg(long)]
    retry_skipped: bool,
    /// Where to remember which sources have been read [default: under the user's state folder]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    #[command(flatten)]
    model: ModelFlags,
}

/// Names a state folder for this agent, folder and store. The time at which the agent was added
/// tells stores apart.
async fn default_state(client: &Client, folder: &str) -> Result<PathBuf> {
    let home = etcetera::choose_base_strategy()
        .map_err(|_| Error::usage("there is no home folder", "give --state"))?;
    let agent = client.status().await?.agent;
    let folder = Path::parse_folder(folder)?;
    let added = agent.added.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
    let name = Sha256::of(format!("{} {added} {}", agent.name, folder.key())).to_string();
    Ok(home.state_dir().unwrap_or_else(|| home.data_dir()).join("memhold-dream").join(&name[..16]))
}

fn tell(json: bool, update: Update<'_>) -> Option<String> {
    let (fields, line) = match update {
        Update::Progress(..) => return None,
        Update::Filed(filed) => {
            let failed = if filed.proposal.failed_checks > 0 { " (a check failed)" } else { "" };
            let Proposal { id, reason, .. } = &filed.proposal;
            (json!(filed), format!("proposal {id}{failed}: {reason}"))
        }
        Update::Drafted(draft, input, checks) => {
            let failed =
                if checks.iter().any(|check| !check.passed) { " (a check failed)" } else { "" };
            let paths: Vec<_> =
                draft.changes.keys().chain(draft.promotions.keys()).map(String::as_str).collect();
            let notes = checks.iter().filter(|check| check.name == "patterns");
            let notes = notes.flat_map(|check| check.output.lines());
            let notes: String = notes.flat_map(|note| ["; ", note]).collect();
            let line =
                format!("would propose{failed}: {} [{}]{notes}", draft.reason, paths.join(", "));
            (json!({"draft": input, "checks": checks}), line)
        }
        Update::Refused(what, why) => (
            json!({"what": what, "refusal": why}),
            match (&why.hint[..], format!("refused: {what}: {}: {}", why.reason, why.message)) {
                (hint, line) if why.reason == Reason::Other && !hint.is_empty() => {
                    format!("{line} ({hint})")
                }
                (_, line) => line,
            },
        ),
    };
    Some(secret::mask(&if json { output::to_json(&fields) } else { inline(&line).into_owned() }))
}

/// Says what is skipped, stale or amiss, and then what the run did.
fn describe(summary: &Summary, dream: &Dream) -> Vec<String> {
    let skipped = summary.skipped.iter().map(|it| format!("skipped: {}: {}", it.what, it.why));
    let mut lines = Vec::from_iter(skipped.take(LISTED_SKIPS));
    if let Some(more @ 1..) = summary.skipped.len().checked_sub(LISTED_SKIPS) {
        lines.push(format!("skipped: {more} more, which --json lists"));
    }
    lines.extend(summary.stale.iter().map(|it| format!("may be stale: {}: {}", it.path, it.why)));
    lines.extend(summary.warnings.iter().map(|warning| format!("warning: {warning}")));
    let verb = if dream.is_dry_run { "drafted" } else { "filed" };
    let pages = counted(summary.pages, "page");
    let mut text = format!("Read {pages}; {verb} {}", counted(summary.proposals, "proposal"));
    text += &format!(" ({} filed before, {} refused).", summary.duplicates, summary.refused);
    if dream.model.is_some() {
        let sources = counted(summary.sources, "new source");
        text += &format!(" {sources} gave {}.", counted(summary.findings, "finding"));
        let usage = summary.usage;
        let calls = counted(usage.calls, "call");
        let about = if usage.estimated { "about " } else { "" };
        let tokens = format!("{} tokens in and {} out", usage.input_tokens, usage.output_tokens);
        text += &format!(" {calls} took {about}{tokens}.");
    }
    lines.push(text);
    lines
}

async fn once(json: bool, client: &Client, dream: &Dream) -> Result<()> {
    let progress = output::progress(json, 1);
    if let Ok(style) = indicatif::ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}") {
        progress.set_style(style);
    }
    let mut hear = |update: Update<'_>| {
        if let Update::Progress(what, done, all) = update {
            progress.set_message(what);
            progress.set_length(all);
            progress.set_position(done);
        }
        if let Some(line) = tell(json, update) {
            // The run goes on even if this fails.
            let _ = progress.suspend(|| output::line(&line));
        }
    };
    let summary = dream.run(client, &mut hear).await?;
    progress.finish_and_clear();
    if summary.pages == 0 {
        output::remark(json, &format!("warning: {} has no page that you may read", dream.folder));
    }
    output::result_in_lines(json, &json!({"summary": summary}), &describe(&summary, dream))?;
    let unfinished = match (&summary.stopped, summary.failed_calls) {
        (Some(why), _) => Refusal::new(Reason::TooLarge, format!("it stopped early: {why}")),
        (None, 0) => return Ok(()),
        (None, count) => {
            let (calls, why) = (counted(count, "call"), summary.last_failure.unwrap_or_default());
            Refusal::new(
                Reason::Other,
                format!("{calls} gave no usable reply, the last because {why}"),
            )
        }
    };
    let why = unfinished.with_hint("what is filed stands, and the next run goes on with the rest");
    Err(Error::after(if dream.is_dry_run { 0 } else { summary.proposals }, why))
}

pub async fn run(context: &Context, mut args: Args) -> Result<()> {
    args.goal.take_if(|goal| goal.trim().is_empty());
    let mut gate =
        Gate { patterns: None, command: args.gate.map(|command| (command, args.model.timeout)) };
    if let Some(file) = &args.check {
        let text = input::document(Some(file), PATTERN_FILE_BYTES)?;
        gate.patterns = Some(Patterns::parse(&text, &input::name(Some(file)))?);
    }
    let model = args.model.model()?;
    let client = context.with_default_session("dream").long_lived_client().await?;
    if args.every.is_some_and(|every| every < Duration::from_secs(1)) {
        return Err(Error::usage("--every is at least a second", "write a duration such as 6h"));
    }
    if args.goal.is_some() && model.is_none() {
        let message = "--goal is for a model, and none is named";
        return Err(Error::usage(message, "give --model or --model-command"));
    }
    let state = match args.state {
        None if model.is_some() => default_state(&client, &args.folder).await?,
        state => state.unwrap_or_default(),
    };
    let thresholds = Thresholds {
        unread: args.archive_after,
        stable: args.promote_after,
        sessions: args.promote_readers,
        unverified: args.verify_after,
    };
    let mut dream = Dream {
        folder: args.folder,
        model,
        goal: args.goal,
        gate,
        thresholds,
        is_dry_run: args.dry_run,
        state,
        retries_skipped: args.retry_skipped,
        days_ahead: 0,
    };
    let runs = async {
        loop {
            match (once(context.json, &client, &dream).await, args.every) {
                (Err(Error::Refused(why) | Error::Partial(why)), Some(_))
                    if why.reason != Reason::Unauthenticated =>
                {
                    _ = Error::from(why).report(context.json)
                }
                (Ok(()), Some(_)) => {}
                (ran, _) => return ran,
            }
            dream.retries_skipped = false;
            tokio::time::sleep(args.every.unwrap_or_default()).await;
        }
    };
    // Signals are caught so that a command which the run has started ends with it.
    let mut signals = Signals::catch_stops()?;
    tokio::select! {
        ran = runs => ran,
        signal = signals.next() => if args.every.is_some() { Ok(()) } else { Err(Error::stopped_by(signal)) },
    }
}
