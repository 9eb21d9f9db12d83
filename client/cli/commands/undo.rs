//! `memhold undo`: previews or applies an undo. Only `--apply` changes anything.

use std::collections::BTreeSet;

use anstyle::{AnsiColor, Style};
use clap::builder::NonEmptyStringValueParser;
use memhold_client::{Moment, Reason, Refusal, Revision, Undo, UndoStep};
use serde_json::json;

use crate::output::{self, counted, inline, or_dash, page_line};
use crate::{Context, Error, Result, parse};

/// Take back what a session, an agent or a commit did, and keep others' later edits; needs `manage`
///
/// It only previews unless --apply is given. T is a revision, an age such as 8h, or a time.
#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub struct Args {
    /// Only at this page, or in this folder
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    path: Option<String>,
    /// What this session did; a label that several agents used needs --of-agent too
    #[arg(long, value_name = "ID", group = "what", value_parser = NonEmptyStringValueParser::new())]
    of_session: Option<String>,
    /// What this agent did
    #[arg(long, value_name = "AGENT", group = "what", value_parser = NonEmptyStringValueParser::new())]
    of_agent: Option<String>,
    /// What this commit did, or several separated by commas
    #[arg(long, value_name = "REV", group = "what", value_delimiter = ',')]
    of_commit: Vec<Revision>,
    /// After this revision, or from this time on
    #[arg(long, value_name = "T", group = "what", value_parser = parse::moment)]
    since: Option<Moment>,
    /// Up to and including this revision or time
    #[arg(long, value_name = "T", value_parser = parse::moment)]
    until: Option<Moment>,
    /// Do it
    #[arg(long)]
    apply: bool,
    /// The revision that a preview named: do just what it showed, and skip pages that have changed
    #[arg(long, value_name = "REV")]
    pin: Option<Revision>,
    /// Why, for the history
    #[arg(short, long, allow_hyphen_values = true)]
    message: Option<String>,
}

fn describe(step: &UndoStep) -> String {
    let bold = Style::new().bold();
    let to = step.to.as_ref().map_or(String::new(), |to| format!(" to {}", inline(to)));
    let mut text = format!("{bold}{} {}{to}{bold:#}\n", or_dash(step.action), inline(&step.path));
    let list =
        |text: &mut String, mark: char, colour: AnsiColor, lines: &[String], count: usize| {
            let style = colour.on_default();
            for line in lines {
                *text += &format!("  {style}{mark} {}{style:#}\n", page_line(line));
            }
            if count > lines.len() {
                *text += &format!("  {mark} (and {} more)\n", count - lines.len());
            }
        };
    list(&mut text, '-', AnsiColor::Red, &step.removed, step.removed_count as usize);
    list(&mut text, '+', AnsiColor::Green, &step.restored, step.restored_count as usize);
    text.extend(step.conflict.as_ref().map(|why| format!("  conflict: {}\n", inline(why))));
    list(&mut text, '!', AnsiColor::Yellow, &step.conflict_lines, 0);
    text
}

#[derive(Default)]
struct Tally {
    steps: usize,
    conflicts: usize,
    commits: BTreeSet<Revision>,
}

impl Tally {
    /// A preview's steps carry its `pin`.
    fn show(&mut self, json: bool, step: &UndoStep, pin: Option<Revision>) -> Result<()> {
        self.steps += 1;
        self.conflicts += usize::from(step.conflict.is_some());
        self.commits.extend(step.revision);
        if !json {
            return output::print(&describe(step));
        }
        let mut fields = json!(step);
        if let Some(pin) = pin {
            fields["pin"] = json!(pin);
        }
        output::json(&fields)
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let undo = Undo::default()
        .path(args.path.unwrap_or_default())
        .session(args.of_session.unwrap_or_default())
        .agent(args.of_agent.unwrap_or_default())
        .commits(args.of_commit)
        .since(args.since)
        .until(args.until)
        .pin(args.pin);
    let client = context.with_default_session("undo").client()?;
    let mut tally = Tally::default();
    let note = |text: String| output::remark(context.json, &text);
    if !args.apply {
        let mut steps = client.preview_undo(undo).await?;
        while let Some(step) = steps.next().await? {
            tally.show(context.json, &step, Some(steps.revision()))?;
        }
        let count = counted(tally.steps, "step");
        let conflicts = counted(tally.conflicts, "conflict");
        let pin = steps.revision();
        note(match tally.steps {
            0 => "Nothing to undo, at the paths that you manage.".into(),
            _ => {
                format!("A preview: {count}, {conflicts}. To do just this, add --apply --pin {pin}")
            }
        });
        return Ok(());
    }

    let show = |step| _ = tally.show(context.json, &step, None);
    let applied = client.apply_undo(undo, &args.message.unwrap_or_default(), show).await;
    let commits: Vec<_> = tally.commits.iter().map(ToString::to_string).collect();
    if !commits.is_empty() {
        note(format!("To take this back: memhold undo --of-commit {} --apply", commits.join(",")));
    } else if applied.is_ok() && tally.steps == 0 {
        note("Nothing to undo, at the paths that you manage.".into());
    }
    applied.map_err(|why| Error::after(commits.len(), why))?;
    if tally.conflicts == 0 {
        return Ok(());
    }
    let steps = counted(tally.steps, "step");
    let message = format!("{} of {steps} could not be undone in full", tally.conflicts);
    let why = Refusal::new(Reason::Conflict, message)
        .with_hint("the lines above say why; any other step is done");
    Err(Error::after(commits.len(), why))
}
