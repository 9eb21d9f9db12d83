use std::path::PathBuf;

use serde_json::json;

use super::serve::failed;
use super::verify;
use crate::{Context, Error, Result, output};

/// Make a new store in the empty folder that --data names, from a backup
///
/// The revision counter jumps past all that was lost, leases end, and so do tokens. The new admin
/// token is in the new folder.
#[derive(clap::Args)]
pub struct Args {
    /// A backup or, with --salvage, a damaged backup or data folder, which is left as it is
    file: PathBuf,
    /// Take what can be saved, and say what cannot
    #[arg(long)]
    salvage: bool,
    /// Let the tokens that worked then go on working, even those that were revoked afterwards
    #[arg(long)]
    keep_tokens: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    if args.file.is_dir() && !args.salvage {
        return Err(Error::usage(
            format!("{} is a folder, not a backup", args.file.display()),
            "to copy what it holds, add --salvage",
        ));
    }
    let data = context.data()?;
    let (survey, jumped) = verify::origin(args.file)?
        .restore(&data, args.salvage, args.keep_tokens)
        .map_err(failed)?;
    if context.json {
        let mut fields = verify::to_json(&survey);
        (fields["data"], fields["jumped_to"]) = (json!(data.to_string_lossy()), json!(jumped));
        return output::line(&output::to_json(&fields));
    }
    verify::losses(&survey).iter().try_for_each(|loss| output::line(&output::inline(loss)))?;
    let tokens = if args.keep_tokens {
        "The backup's tokens work, admin's too, even those that were revoked since."
    } else {
        "All tokens have ended: give agents new ones with `memhold agent rotate`."
    };
    let restored = format!(
        "{} now holds everything up to revision {}, and goes on from {jumped}.",
        data.display(),
        survey.revision
    );
    output::line(&format!(
        "{}\n{tokens}\nServe it, and point clients at it, with --data or MEMHOLD_DATA.",
        output::inline(&restored)
    ))
}
