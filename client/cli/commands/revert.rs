//! `memhold revert`: brings back earlier text as a new version, so the history only grows.

use memhold_client::{Change, Revision};

use crate::change::{BaseFlags, ChangeFlags};
use crate::{Context, Result};

/// Bring back a page's earlier text as a new version; needs a base
///
/// For a deleted page, the base is the revision of its deletion.
#[derive(clap::Args)]
pub struct Args {
    path: String,
    /// The revision whose text to bring back
    #[arg(long, value_name = "REV")]
    to: Revision,
    #[command(flatten)]
    base: BaseFlags,
    #[command(flatten)]
    flags: ChangeFlags,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let change = Change::revert(&args.path, args.to, args.base.required()?);
    args.flags.apply(context, &args.path, change).await
}
