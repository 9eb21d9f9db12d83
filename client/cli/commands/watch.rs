//! `memhold watch`: prints page changes as they happen, always in whole commits.

use memhold_client::Revision;

use crate::table::{Limit, Table};
use crate::{Context, Result, output};

/// Print page changes as they happen, resuming by itself after a restart
#[derive(clap::Args)]
pub struct Args {
    /// A folder or a page
    #[arg(default_value = "/")]
    folder: String,
    /// Start after this revision, 0 for the beginning [default: now]
    #[arg(long, value_name = "REV")]
    since: Option<Revision>,
    #[command(flatten)]
    limit: Limit,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let mut watch = context.long_lived_client().await?.watch(&args.folder, args.since).await?;
    let since = args.since.unwrap_or(watch.revision());
    output::remark(context.json, &format!("Watching {} after revision {since}", args.folder));
    let mut table = Table::new(context.json);
    // A commit is printed whole even past the limit, so that its revision is safe to resume from.
    while table.rows < args.limit.get() {
        watch.next_commit().await?.iter().try_for_each(|event| table.add(event))?;
        table.flush()?;
    }
    Ok(())
}
