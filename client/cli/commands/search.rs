//! `memhold search`: prints the best pages for some words, and any warning that some could not be
//! searched.

use std::time::Duration;

use anstyle::Style;
use memhold_client::{Found, SearchOptions};
use serde_json::json;

use super::ls::about;
use crate::output::{self, inline};
use crate::{Context, Result, parse};

const INCOMPLETE: &str =
    "the answer is incomplete: the index has not yet taken in the latest writes";

/// Find the pages that best match some words
///
/// The query is plain text. A page needs only some of the words, and every "phrase in quotes".
#[derive(clap::Args)]
pub struct Args {
    #[arg(allow_hyphen_values = true, value_parser = parse::text)]
    query: String,
    /// Only in this folder
    #[arg(long = "in", value_name = "FOLDER", default_value = "/")]
    folder: String,
    /// The most hits to show, up to 1,000
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Wait at most this long for the latest writes to be indexed, and warn if they were not
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    within: Option<Duration>,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let options =
        SearchOptions::default().folder(args.folder).limit(args.limit).within(args.within);
    let Found { hits, warning, incomplete, .. } =
        context.client()?.find(&args.query, options).await?;
    if let Some(warning) = warning {
        output::warn(context.json, &warning);
    }
    // This goes to stderr in JSON too, since scripts take each line of stdout for a hit.
    if incomplete && context.json {
        output::note(&output::to_json(&json!({ "warning": INCOMPLETE, "incomplete": true })));
    } else if incomplete {
        output::warn(false, INCOMPLETE);
    }
    if hits.is_empty() && !context.json {
        output::note("No page matches.");
    }
    let bold = Style::new().bold();
    for hit in &hits {
        if context.json {
            output::json(hit)?;
            continue;
        }
        let path = inline(&hit.path);
        let about = about(&hit.about);
        let heading =
            format!("{bold}{path}{bold:#}:{}  {:.2}  {}", hit.line, hit.score, inline(&about));
        output::line(&format!("{}\n    {}", heading.trim_end(), inline(&hit.snippet)))?;
    }
    Ok(())
}
