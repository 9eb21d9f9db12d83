//! `memhold put`: stores a file as a page, byte for byte. Without a base it can only create.

use std::path::PathBuf;

use memhold_client::Change;
use memhold_model::limits;

use crate::change::{BaseFlags, ChangeFlags};
use crate::{Context, Result, input};

/// Create a page or, given a base, replace it
#[derive(clap::Args)]
pub struct Args {
    path: String,
    /// The text, stored byte for byte [default: stdin]
    file: Option<PathBuf>,
    #[command(flatten)]
    base: BaseFlags,
    #[command(flatten)]
    flags: ChangeFlags,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let content = input::exact(args.file.as_deref(), limits::PAGE_BYTES)?;
    let change = match args.base.get() {
        Some(base) => Change::replace(&args.path, content, base),
        None => Change::create(&args.path, content),
    };
    args.flags.apply(context, &args.path, change).await
}
