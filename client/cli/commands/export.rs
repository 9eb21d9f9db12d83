//! `memhold export`: writes a folder's pages as files. `memhold_sync` does the work.

use std::path::PathBuf;

use serde_json::json;

use crate::file_reporter::FileReporter;
use crate::{Context, Result};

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
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let client = context.with_default_session("export").long_lived_client().await?;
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
