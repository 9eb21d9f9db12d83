//! `memhold changes`: lists the changes to pages, for any reader.

use memhold_client::{Moment, Order};

use crate::table::{self, Limit};
use crate::{Context, Result, parse};

/// List the changes to the pages that you may read, oldest first
///
/// T is a revision, an age such as 8h, or a time such as 2026-03-01T09:30. Times are
/// read and shown in the local time zone.
#[derive(clap::Args)]
pub struct Args {
    /// A folder or a page
    #[arg(default_value = "/")]
    folder: String,
    /// After this revision, or from this time on
    #[arg(long, value_name = "T", value_parser = parse::moment)]
    since: Option<Moment>,
    /// Start with the latest change
    #[arg(long)]
    newest_first: bool,
    #[command(flatten)]
    limit: Limit,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let order = if args.newest_first { Order::NewestFirst } else { Order::OldestFirst };
    let changes = context.client()?.changes(&args.folder, args.since, order).await?;
    table::list(context.json, changes, &args.limit, "No page has changed.").await
}
