//! `memhold demote`: takes a page's line out of the brief, and leaves the page as it is.

use serde_json::json;

use crate::{Context, Result, output};

/// Take a page's line out of the brief; needs `manage`
#[derive(clap::Args)]
pub struct Args {
    path: String,
    /// Why, for the log
    #[arg(short, long, allow_hyphen_values = true)]
    message: Option<String>,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let revision = context.client()?.demote(&args.path, &args.message.unwrap_or_default()).await?;
    let fields = json!({ "path": args.path, "revision": revision });
    output::result(context.json, &fields, &format!("{} is no longer promoted", args.path))
}
