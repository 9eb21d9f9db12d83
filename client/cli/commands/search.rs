//! `memhold search`: prints the best pages for some words with their passages, and any warning
//! that some could not be searched.

use std::time::Duration;

use anstyle::Style;
use clap::builder::NonEmptyStringValueParser;
use memhold_client::{Found, Hit, Moment, SearchOptions};
use serde_json::json;

use super::ls::about;
use crate::output::{self, inline};
use crate::{Context, Result, parse};

const INCOMPLETE: &str =
    "the answer is incomplete: the index has not yet taken in the latest writes";

/// Find the pages that best match some words, and show their best passages
///
/// The query is plain text. A page needs only some of the words, and every "phrase in quotes".
/// T is a revision, an age such as 8h, or a time such as 2026-03-01T09:30.
#[derive(clap::Args)]
pub struct Args {
    #[arg(allow_hyphen_values = true, value_parser = parse::text)]
    query: String,
    /// Only in this folder or page
    #[arg(long = "in", value_name = "FOLDER|PAGE", default_value = "/")]
    folder: String,
    /// The most hits to show, up to 1,000 [default: 10, or with --max-bytes as many as fill it]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// The most text to show in the passages of all hits together, up to 1 MiB [default: 4000]
    #[arg(long, value_name = "N")]
    max_bytes: Option<u32>,
    /// Only pages with this tag; give it again for more that must all be there
    #[arg(long, value_name = "T", value_parser = NonEmptyStringValueParser::new())]
    tag: Vec<String>,
    /// Only pages whose front matter gives this type
    #[arg(long = "type", value_name = "T", value_parser = NonEmptyStringValueParser::new())]
    kind: Option<String>,
    /// Only this agent's pages
    #[arg(long, value_name = "AGENT", value_parser = NonEmptyStringValueParser::new())]
    owner: Option<String>,
    /// Only pages that last changed after this revision, or from this time on
    #[arg(long, value_name = "T", value_parser = parse::moment)]
    since: Option<Moment>,
    /// Print only how many pages match
    #[arg(long, conflicts_with_all = ["limit", "max_bytes"])]
    count: bool,
    /// Wait at most this long for the latest writes to be indexed, and warn if they were not
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    within: Option<Duration>,
}

fn show(hit: &Hit) -> String {
    let (bold, dim) = (Style::new().bold(), Style::new().dimmed());
    let (path, owner) = (inline(&hit.path), output::or_dash(hit.owner.as_ref()));
    let (changed, about) = (output::local_time(hit.changed), about(&hit.about));
    let first = format!(
        "{bold}{path}{bold:#}:{}  {:.2}  {owner}  {changed}  {}",
        hit.line,
        hit.score,
        inline(&about)
    );
    let mut lines = vec![first.trim_end().to_owned()];
    if hit.passages.is_empty() {
        lines.push(format!("    {}", inline(&hit.snippet)));
    }
    for passage in &hit.passages {
        let place = format!("{}-{}  {}", passage.line, passage.last_line, inline(&passage.heading));
        lines.push(format!("  {dim}{}{dim:#}", place.trim_end()));
        lines.extend(passage.text.lines().map(|line| format!("    {}", output::page_line(line))));
    }
    lines.join("\n")
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let options = SearchOptions::default()
        .folder(args.folder)
        .limit(if args.count { 1 } else { args.limit.unwrap_or(0) })
        .max_bytes(if args.count { Some(0) } else { args.max_bytes })
        .kind(args.kind.unwrap_or_default())
        .owner(args.owner.unwrap_or_default())
        .since(args.since)
        .within(args.within);
    let options = args.tag.into_iter().fold(options, SearchOptions::tag);
    let Found { hits, warning, incomplete, matching, more_match, guessed, .. } =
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
    if !guessed.is_empty() && !context.json {
        output::note(&format!(
            "No page searched has {}, so words like it count.",
            inline(&guessed.join(" or "))
        ));
    }
    let count = format!("{}{matching}", if more_match { "over " } else { "" });
    if args.count {
        let fields = json!({ "matching": matching, "more_match": more_match });
        return if context.json { output::json(&fields) } else { output::line(&count) };
    }
    for hit in &hits {
        if context.json { output::json(hit)? } else { output::line(&show(hit))? }
    }
    if !context.json && hits.is_empty() {
        output::note("No page matches.");
    } else if !context.json && hits.len() < matching as usize {
        output::note(&format!("These are the best {} of {count} pages that match.", hits.len()));
    }
    Ok(())
}
