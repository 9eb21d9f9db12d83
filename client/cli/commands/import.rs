//! `memhold import`: stores a directory's files as pages. `memhold_sync` does the work, and this
//! adds the warnings about front matter.

use std::collections::HashSet;
use std::path::PathBuf;

use memhold_sync::{Outcome, Report, Reporter};
use serde_json::json;

use crate::file_reporter::FileReporter;
use crate::{Context, Error, Result, output};

/// Store a directory's text files as pages, byte for byte
///
/// Hidden files, binaries and symbolic links are skipped. A file that differs from its page is a
/// conflict, unless the directory is an export and the page has not changed since.
#[derive(clap::Args)]
pub struct Args {
    dir: PathBuf,
    /// The folder to put them in [default: the one that DIR was exported from, or /]
    #[arg(long, value_name = "FOLDER")]
    into: Option<String>,
    /// Let the file win every conflict
    #[arg(long)]
    replace: bool,
    /// Why, for the history
    #[arg(short, long, allow_hyphen_values = true)]
    message: Option<String>,
}

/// A reporter that also collects the pages that got new text.
struct StoredPages(FileReporter, HashSet<String>);

impl Reporter for StoredPages {
    fn expect(&mut self, count: usize) {
        self.0.expect(count);
    }

    fn report(&mut self, report: Report) {
        if matches!(report.outcome, Outcome::Created | Outcome::Replaced) {
            self.1.extend(report.path.as_deref().map(memhold_model::fold));
        }
        self.0.report(report);
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    if !args.dir.is_dir() {
        let hint = "import takes a directory; `memhold put` stores one file";
        return Err(Error::usage(format!("{} is not a directory", args.dir.display()), hint));
    }
    // With a session of its own, an import can be undone as one.
    let context = context.with_default_session("import");
    let client = context.long_lived_client().await?;
    let message = args.message.unwrap_or_default();
    let mut reporter = StoredPages(FileReporter::new(context.json, false), HashSet::new());
    let into = args.into.as_deref();
    let folder =
        memhold_sync::import(&client, &args.dir, into, args.replace, &message, &mut reporter).await;
    let StoredPages(files, stored) = reporter;
    let folder = folder.map_err(|why| files.failed(why))?;

    let mut warnings = Vec::new();
    if !stored.is_empty() {
        let mut pages = client.list(folder.as_str()).await?;
        while let Some(page) = pages.next().await? {
            if let Some(warning) =
                page.about.warning.filter(|_| stored.contains(&memhold_model::fold(&page.path)))
            {
                output::sentence(context.json, &format!("warning   {}: {warning}", page.path))?;
                warnings.push(json!({ "path": page.path, "warning": warning }));
            }
        }
    }
    let session = context.session.unwrap_or_default();
    files.finish(
        &format!("Imported into {folder}, in session {session}"),
        json!({ "folder": folder.as_str(), "session": session, "warnings": warnings }),
        "the lines above say why; with --replace, a file that differs from its page wins",
    )
}
