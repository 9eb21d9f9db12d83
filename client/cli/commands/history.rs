//! `memhold history`: lists a page's versions, as `events` shows them.

use memhold_client::Order;

use crate::table::{self, Limit};
use crate::{Context, Result};

/// List a page's versions, oldest first, through its moves
#[derive(clap::Args)]
pub struct Args {
    path: String,
    /// Start with the latest version
    #[arg(long)]
    newest_first: bool,
    #[command(flatten)]
    limit: Limit,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let order = if args.newest_first { Order::NewestFirst } else { Order::OldestFirst };
    let versions = context.client()?.history(&args.path, order, None).await?;
    table::list(context.json, versions, &args.limit, "No versions.").await
}
