//! `memhold diff`: compares two versions of a page. The diff is made here, and not by the daemon.

use std::time::Duration;

use anstyle::{AnsiColor, Style};
use memhold_client::{Client, Event, EventKind, Order, Reason, Revision};
use serde_json::json;
use similar::TextDiff;

use crate::{Context, Error, Result, output};

/// Past this the diff is still right, but may be longer than it need be.
const DIFF_BUDGET: Duration = Duration::from_secs(5);

/// Show how a page changed, as a unified diff
#[derive(clap::Args)]
pub struct Args {
    path: String,
    /// The revision to compare from [default: the version before the latest]
    from: Option<Revision>,
    /// The revision to compare with [default: the latest]
    to: Option<Revision>,
}

/// A version, or the emptiness before the page's creation or after its deletion.
#[derive(Default)]
struct Side {
    revision: Option<Revision>,
    label: Option<String>,
    content: String,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let client = context.client()?;
    let latest = client.status().await?.revision;
    if let Some(future) = args.from.max(args.to).filter(|revision| *revision > latest) {
        let message = format!("there is no revision {future} yet; the latest is {latest}");
        return Err(Error::refused(Reason::NotFound, message, "pick one from the page's history"));
    }
    let mut versions = client.history(&args.path, Order::NewestFirst, args.to).await?;
    let new = side(&client, versions.next().await?).await?;
    if args.from.is_some() {
        versions = client.history(&args.path, Order::NewestFirst, args.from).await?;
    }
    let old = side(&client, versions.next().await?).await?;

    let [old_label, new_label] =
        [&old, &new].map(|side| side.label.as_deref().unwrap_or("/dev/null"));
    let lines = TextDiff::configure().timeout(DIFF_BUDGET).diff_lines(&old.content, &new.content);
    let diff = lines.unified_diff().header(old_label, new_label).to_string();
    if context.json {
        let fields = json!({"path": args.path, "from_revision": old.revision, "to_revision": new.revision, "diff": diff});
        return output::json(&fields);
    }
    if diff.is_empty() {
        output::note("The two versions have the same text.");
    }
    let coloured = diff.split_terminator('\n').map(|line| {
        let style = match line.as_bytes().first() {
            Some(b'+') => AnsiColor::Green.on_default(),
            Some(b'-') => AnsiColor::Red.on_default(),
            Some(b'@') => AnsiColor::Cyan.on_default(),
            _ => Style::new(),
        };
        format!("{style}{}{style:#}\n", output::page_line(line))
    });
    output::print(&coloured.collect::<String>())
}

async fn side(client: &Client, version: Option<Event>) -> Result<Side> {
    match version {
        Some(Event { kind, path: Some(path), revision, .. }) if kind != EventKind::Delete => {
            Ok(Side {
                content: client.get_at(&path, revision).await?.content,
                label: Some(format!("{path}\trevision {revision}")),
                revision: Some(revision),
            })
        }
        version => Ok(Side { revision: version.map(|event| event.revision), ..Side::default() }),
    }
}
