//! `memhold purge`: erases a page's past text, and says whether its present text was kept.

use crate::{Context, Result, output};

/// Erase a page's past text from the data folder, for good; only for admin
///
/// The present text is kept, so edit or delete the page first. Its events stay, without their
/// messages. It cannot reach backups, exports, or what agents have already read.
#[derive(clap::Args)]
pub struct Args {
    path: String,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let purged = context.client()?.purge(&args.path).await?;
    let sentence = match purged.kept {
        true => format!("The past text of {} is erased. Its present text is kept.", purged.path),
        false => format!("All the text of {} is erased.", purged.path),
    };
    output::result(context.json, &purged, &sentence)
}
