//! `memhold mv`: moves a page. Each of its two paths may need a fence.

use memhold_client::{Change, Fence};

use crate::change::{BaseFlags, ChangeFlags, inherited_fence};
use crate::{Context, Result};

/// Move a page, with its history; needs a base
#[derive(clap::Args)]
pub struct Args {
    from: String,
    to: String,
    #[command(flatten)]
    base: BaseFlags,
    /// The fence of the lease on TO, if that has one
    #[arg(long, value_name = "N")]
    to_fence: Option<Fence>,
    #[command(flatten)]
    flags: ChangeFlags,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let to_fence = args.to_fence.or_else(|| inherited_fence(&args.to));
    let change = Change::move_to(&args.from, args.to, args.base.required()?).to_fence(to_fence);
    args.flags.apply(context, &args.from, change).await
}
