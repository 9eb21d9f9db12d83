//! `memhold unassign`: removes a path's own assignment, and prints who owns the path now.

use super::assign;
use crate::{Context, Result};

/// Remove a path's own assignment, so that it falls to its folder's owner or to nobody
#[derive(clap::Args)]
pub struct Args {
    path: String,
    /// Refuse unless this agent owns the path now
    #[arg(long, value_name = "AGENT")]
    from: Option<String>,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    assign::print(context, &context.client()?.unassign(&args.path, args.from.as_deref()).await?)
}
