//! `memhold export`: writes a folder's pages as files, or their history as git commits. `memhold_sync` does the work.

use std::path::PathBuf;

use memhold_client::Client;
use memhold_sync::Exported;
use serde_json::json;

use crate::file_reporter::FileReporter;
use crate::{Context, Result, output};

/// Write a folder's pages as files, byte for byte and as of one revision
///
/// A hidden manifest lets a later import, export or sync tell what has changed. A file is
/// overwritten or removed only if an earlier export left it so.
#[derive(clap::Args)]
pub struct Args {
    dir: PathBuf,
    /// The folder to write [default: the one that DIR was exported from, or /]
    #[arg(long, value_name = "FOLDER")]
    from: Option<String>,
    /// Let the page win every conflict
    #[arg(long)]
    replace: bool,
    /// Make DIR a git repository with a commit for each of memhold's; a later run adds the new ones
    #[arg(long, conflicts_with = "replace")]
    git: bool,
    /// With --git: also write the private folders that you may read
    #[arg(long, requires = "git")]
    private: bool,
}

async fn export_history(context: &Context, client: &Client, args: &Args) -> Result<()> {
    let done =
        memhold_sync::export_history(client, &args.dir, args.from.as_deref(), args.private).await?;
    let Exported { revision, commits, private_pages, hidden_pages, erased_versions } = done;
    let commits = output::counted(commits, "commit");
    let mut lines =
        vec![format!("Added {commits} to {}, up to revision {revision}.", args.dir.display())];
    for (count, noun, why) in [
        (private_pages, "page", "in private folders; --private adds them"),
        (hidden_pages, "page", "with a hidden name"),
        (erased_versions, "version", "whose text has been erased"),
    ] {
        if count > 0 {
            lines.push(format!("Left out {} {why}.", output::counted(count, noun)));
        }
    }
    output::result_in_lines(context.json, &done, &lines)
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let client = context.with_default_session("export").long_lived_client().await?;
    if args.git {
        return export_history(context, &client, &args).await;
    }
    let mut files = FileReporter::new(context.json, false);
    let revision =
        memhold_sync::export(&client, &args.dir, args.from.as_deref(), args.replace, &mut files)
            .await?;
    files.finish(
        &format!("Exported revision {revision} to {}", args.dir.display()),
        json!({ "revision": revision }),
        "import or move those files first; with --replace the page wins",
    )
}
