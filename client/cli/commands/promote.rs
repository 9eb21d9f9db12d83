//! `memhold promote`: puts a line about a page into the brief, word for word.

use memhold_client::{PromoteOptions, Revision};
use serde_json::json;

use crate::{Context, Result, output, parse};

/// Put a line about a page into the brief of everyone who may read it; needs `manage`
#[derive(clap::Args)]
pub struct Args {
    path: String,
    /// The very text to show, in place of any that the page has. No edit to the page changes it
    #[arg(allow_hyphen_values = true, value_parser = parse::text)]
    line: String,
    /// Only if the page is still at this revision
    #[arg(long, value_name = "REV")]
    base: Option<Revision>,
    /// Put it only into the brief of the page's owner
    #[arg(long)]
    owner_only: bool,
    /// Why, for the log
    #[arg(short, long, allow_hyphen_values = true)]
    message: Option<String>,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let options = PromoteOptions::default()
        .base(args.base)
        .owner_only(args.owner_only)
        .message(args.message.unwrap_or_default());
    let revision = context.client()?.promote(&args.path, &args.line, options).await?;
    let fields = json!({ "path": args.path, "line": args.line, "revision": revision });
    let sentence = format!("The brief now says of {}: {}", args.path, args.line);
    output::result(context.json, &fields, &sentence)
}
