//! `memhold brief`: prints the index that a session starts with, as the daemon wrote it.

use std::path::PathBuf;

use memhold_client::BriefOptions;

use crate::local::{agent, repository};
use crate::{Context, Result, output};

/// Print the index to start a session with: promoted lines, your pages, and the other folders
///
/// A member also gets the team's pages, and those of the repository that it is in.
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
    /// The repository whose pages to show [default: for a member, the one that you are in]
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let mut options = BriefOptions::default()
        .folder(args.folder)
        .max_lines(args.max_lines)
        .max_bytes(args.max_bytes);
    if args.project.is_some() || context.profile()?.is_some() {
        let folder = repository::start_folder(args.project.as_deref())?;
        let project = agent::project(context, &folder).await?;
        options = project.0.iter().fold(options, |it, name| it.project(name.to_string()));
    }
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
