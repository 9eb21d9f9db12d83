//! `memhold get`: prints a page. A pipe gets its exact bytes, and a terminal gets them escaped.

use memhold_client::Revision;

use crate::{Context, Result, output};

/// Print a page: its exact bytes into a pipe or a file
#[derive(clap::Args)]
pub struct Args {
    path: String,
    /// The page as it was at this revision
    #[arg(long, value_name = "REV")]
    at: Option<Revision>,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let page = context.client()?.get_at(&args.path, args.at).await?;
    if context.json { output::json(&page) } else { output::page(&page.content) }
}
