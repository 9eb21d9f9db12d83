//! `memhold brief`: prints the index that a session starts with, as the daemon wrote it.

use memhold_client::BriefOptions;

use crate::{Context, Result, output};

/// Print the index to start a session with: promoted lines, your pages, and the other folders
#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = "/")]
    folder: String,
    /// The most lines [default: 200]
    #[arg(long, value_name = "N")]
    max_lines: Option<u32>,
    /// The most bytes [default: 25000]
    #[arg(long, value_name = "N")]
    max_bytes: Option<u32>,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let options = BriefOptions::default()
        .folder(args.folder)
        .max_lines(args.max_lines)
        .max_bytes(args.max_bytes);
    let brief = context.client()?.brief(options).await?;
    if context.json {
        return output::json(&brief);
    }
    if brief.text.is_empty() {
        output::note("There is nothing to tell yet.");
    }
    // A brief has no control characters, so a pipe gets it unchanged and within its budget.
    output::page(&brief.text)
}
