//! `memhold sync`: runs the mirror of `memhold_sync`, once or until a signal comes.

use std::path::PathBuf;

use memhold_sync::Mirror;
use serde_json::json;

use crate::child::Signals;
use crate::file_reporter::FileReporter;
use crate::{Context, Result, output};

/// Keep a directory and a folder of pages the same, both ways
///
/// Edits to your own pages become versions, and others' pages are read-only. An edit that is refused
/// or cannot be merged is kept beside its file. It cannot protect two programs that write one file.
#[derive(clap::Args)]
pub struct Args {
    dir: PathBuf,
    /// The folder to mirror [default: the one that DIR last held, or /]
    #[arg(long)]
    folder: Option<String>,
    /// Bring the two together, and exit
    #[arg(long)]
    once: bool,
    /// Delete pages even if ten or more files, or all of them, go at once
    #[arg(long)]
    allow_mass_delete: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let context = &context.with_default_session("sync");
    let client = context.long_lived_client().await?;
    let session = context.session.as_deref().unwrap_or_default();
    let mut mirror =
        Mirror::open(client, args.dir.clone(), args.folder.as_deref(), args.allow_mass_delete)
            .await?;
    let mut files = FileReporter::new(context.json, true);
    let pair = format!("{} and {}, in session {session}", args.dir.display(), mirror.root());
    if args.once {
        mirror.once(&mut files).await.map_err(|why| files.failed(why))?;
        let hint = "take what you want from each edit that was kept, then delete it";
        let fields = json!({ "folder": mirror.root(), "session": session });
        return files.finish(&format!("Synced {pair}"), fields, hint);
    }
    let mut signals = Signals::catch_stops()?;
    output::remark(context.json, &format!("Syncing {pair}; stop with Ctrl-C"));
    tokio::select! {
        failed = mirror.run(&mut files) => failed.map_err(|why| files.failed(why))?,
        _ = signals.next() => {}
    }
    mirror.close().await.map_err(|why| files.failed(why))
}
