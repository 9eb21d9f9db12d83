//! `memhold restore`: makes a new store from a backup or a damaged store. It needs no daemon, and
//! never overwrites.

use std::path::PathBuf;

use memhold_server::Origin;
use serde_json::json;

use super::verify;
use crate::daemon_error::failed;
use crate::postgres::PostgresFlags;
use crate::{Context, Error, Result, output};

/// Make a new store in the empty folder that --data names, from a backup
///
/// With --postgres its log goes there, under a name that is not taken. The revision counter jumps
/// past all that was lost, leases end, and so do tokens. The new admin token is in the new folder.
#[derive(clap::Args)]
pub struct Args {
    /// A backup or, with --salvage, a damaged backup or data folder, which is left as it is
    #[arg(required_unless_present_any = ["from_log", "accept_loss"])]
    file: Option<PathBuf>,
    /// Take what can be saved, and say what cannot
    #[arg(long)]
    salvage: bool,
    /// Let the tokens that worked then go on working, even those that were revoked afterwards
    #[arg(long)]
    keep_tokens: bool,
    #[command(flatten)]
    postgres: PostgresFlags,
    /// Salvage this log of the same database, which is left as it is
    #[arg(long, value_name = "NAME", requires_all = ["salvage", "postgres"], conflicts_with = "file")]
    from_log: Option<String>,
    /// Go on with a log as it is, after PostgreSQL has lost writes to it
    #[arg(long, requires_all = ["postgres", "log"], conflicts_with_all = ["file", "from_log", "salvage"])]
    accept_loss: bool,
}

fn origin(args: &Args) -> Result<Origin> {
    let Some(file) = &args.file else {
        let flags = PostgresFlags { log: args.from_log.clone(), ..args.postgres.clone() };
        let database = flags.database()?.map(Box::new).map(Origin::Postgres);
        return database.ok_or_else(|| Error::usage("nothing to restore from", "name a backup"));
    };
    if file.is_dir() && !args.salvage {
        let message = format!("{} is a folder, not a backup", file.display());
        return Err(Error::usage(message, "to copy what it holds, add --salvage"));
    }
    verify::origin(file.clone())
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let data = context.data()?;
    let database = args.postgres.database()?;
    if args.accept_loss && args.postgres.log.is_none() {
        return Err(Error::usage("--log is empty", "name the log whose loss you accept"));
    }
    let (mut fields, (left, jumped)) = match database.as_ref().filter(|_| args.accept_loss) {
        Some(database) => {
            let span =
                memhold_server::accept_loss(database, &data, args.keep_tokens).map_err(failed)?;
            (json!({"revision": span.0}), span)
        }
        None => {
            let restored =
                origin(&args)?.restore(&data, database.as_ref(), args.salvage, args.keep_tokens);
            let (survey, jumped) = restored.map_err(failed)?;
            for loss in verify::losses(&survey) {
                output::sentence(context.json, &loss)?;
            }
            (verify::to_json(&survey), (survey.revision, jumped))
        }
    };
    if context.json {
        (fields["data"], fields["jumped_to"]) = (json!(data.to_string_lossy()), json!(jumped));
        return output::json(&fields);
    }
    let data = output::inline(&data.to_string_lossy()).to_string();
    let tokens = if args.keep_tokens {
        "The tokens of that time work, admin's too, even those that were revoked since."
    } else {
        "All tokens have ended: give agents new ones with `memhold agent rotate`."
    };
    let (store, next) = match database.as_ref().map(|it| it.log()) {
        Some(log) => (
            format!("The log {log}"),
            format!(
                "Serve it with --postgres and --log from {data}, which has the admin token, and from empty folders."
            ),
        ),
        None => (data, "Serve it, and point clients at it, with --data or MEMHOLD_DATA.".into()),
    };
    output::line(&format!(
        "{store} now holds everything up to revision {left}, and goes on from {jumped}.\n{tokens}\n{next}"
    ))
}
