//! `memhold edit`: replaces text that occurs exactly once in a page.

use memhold_client::Change;

use crate::change::{BaseFlags, ChangeFlags};
use crate::{Context, Result, parse};

/// Replace one piece of a page
#[derive(clap::Args)]
pub struct Args {
    path: String,
    /// Text that occurs in the page exactly once
    #[arg(allow_hyphen_values = true, value_parser = parse::text)]
    old: String,
    /// What takes its place
    #[arg(allow_hyphen_values = true, value_parser = parse::text)]
    new: String,
    #[command(flatten)]
    base: BaseFlags,
    #[command(flatten)]
    flags: ChangeFlags,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let change = Change::edit(&args.path, args.old, args.new);
    args.flags.apply(context, &args.path, args.base.add_to(change)).await
}
