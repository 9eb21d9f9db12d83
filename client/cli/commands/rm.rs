//! `memhold rm`: deletes a page. Its history stays, and `revert` can bring it back.

use memhold_client::Change;

use crate::change::{BaseFlags, ChangeFlags};
use crate::{Context, Result};

/// Delete a page, keeping its history; needs a base
#[derive(clap::Args)]
pub struct Args {
    path: String,
    #[command(flatten)]
    base: BaseFlags,
    #[command(flatten)]
    flags: ChangeFlags,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    args.flags.apply(context, &args.path, Change::delete(&args.path, args.base.required()?)).await
}
