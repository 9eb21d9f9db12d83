//! `memhold grep`: prints the lines that hold an exact text. It is a pattern only with `--regex`.

use memhold_client::{GrepOptions, Match};
use serde_json::json;

use crate::output::{self, inline, or_dash};
use crate::table::Limit;
use crate::{Context, Result, parse};

/// Print the lines that hold an exact text, or that match a regular expression
#[derive(clap::Args)]
pub struct Args {
    /// It is matched as it stands, unless you give --regex
    #[arg(allow_hyphen_values = true, value_parser = parse::text)]
    text: String,
    /// A folder or a page
    #[arg(default_value = "/")]
    folder: String,
    /// Look through every version, and say who brought each line
    #[arg(long)]
    history: bool,
    /// Take the text for a regular expression
    #[arg(short = 'E', long)]
    regex: bool,
    /// Match whatever the case
    #[arg(short, long)]
    ignore_case: bool,
    #[command(flatten)]
    limit: Limit,
}

fn show(json: bool, found: &Match) -> String {
    let Match { path, revision, line, text, event, may_be_older, .. } = found;
    if json {
        let mut fields = json!({ "path": path, "line": line, "text": text, "revision": revision });
        if let Some(event) = event.as_ref().map(|event| json!(event)) {
            for name in ["kind", "agent", "session", "time"] {
                fields[name] = event[name].clone();
            }
            for name in ["author", "author_session"].into_iter().filter(|it| !event[it].is_null()) {
                fields[name] = event[name].clone();
            }
            fields["may_be_older"] = json!(may_be_older);
        }
        return output::to_json(&fields);
    }
    let origin = event.as_ref().map_or(String::new(), |event| {
        if *may_be_older {
            return format!(" [revision {revision} or earlier: older text is erased]");
        }
        let (agent, session) = match event.author {
            Some(_) => (&event.author, &event.author_session),
            None => (&event.agent, &event.session),
        };
        let [agent, session] = [agent, session].map(|name| or_dash(name.as_ref()));
        format!(" [revision {revision}, {agent}, session {session}]")
    });
    format!("{}: {}", inline(&format!("{path}:{line}{origin}")), output::page_line(text))
}

/// Explains why a text may have matched nothing, if it looks like a pattern or has stray spaces.
fn likely_cause(text: &str) -> &'static str {
    let marks = [".*", ".+", "\\d", "\\w", "\\s", "\\b", "\\.", "|", "[0-9]", "[a-z]"];
    let is_anchored = text.starts_with('^') || text.ends_with('$');
    if text.trim() != text {
        " The text starts or ends with a space, which must match too."
    } else if is_anchored || marks.iter().any(|it| text.contains(it)) {
        " The text is matched as it stands, and not as a regular expression. For that, add --regex."
    } else {
        ""
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let options = GrepOptions::default()
        .path(args.folder)
        .regex(args.regex)
        .history(args.history)
        .ignore_case(args.ignore_case);
    // A line that is taken from a file brings these with it, and no line of a page has them.
    let text = args.text.trim_matches(['\u{feff}', '\r', '\n']);
    let mut matches = context.client()?.grep(text, options).await?;
    let mut count = 0;
    while count < args.limit.get()
        && let Some(found) = matches.next().await?
    {
        output::listed(&(show(context.json, &found) + "\n"))?;
        count += 1;
    }
    if count == 0 && !context.json {
        let cause = if args.regex { "" } else { likely_cause(text) };
        output::note(&format!("No line matches.{cause}"));
    }
    Ok(())
}
