//! `memhold backup`: saves the store in one file. The file gets its name only after it has been
//! read back whole.

use std::io::Write;
use std::path::{Path, PathBuf};

use indicatif::{HumanBytes, ProgressBar};
use memhold_client::Reason;
use memhold_server::Origin;
use serde_json::json;

use super::verify;
use crate::child::Signals;
use crate::daemon_error::failed;
use crate::{Context, Error, Result, output};

/// Copy the whole store into one checksummed file, while the daemon serves; only for admin
#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// Replace the file if it exists, once the new backup is whole
    #[arg(long)]
    replace: bool,
}

pub async fn run(context: &Context, Args { file, replace }: Args) -> Result<()> {
    let folder = file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let flaw = match folder.canonicalize() {
        Err(_) => Some("its folder does not exist"),
        Ok(folder) if folder.ancestors().any(verify::is_data_folder) => {
            Some("it is inside a data folder")
        }
        Ok(_) => file.is_dir().then_some("it is a folder"),
    };
    if let Some(flaw) = flaw {
        let message = format!("cannot back up to {}: {flaw}", file.display());
        return Err(Error::usage(message, "name a file elsewhere"));
    }
    if !replace && file.exists() {
        let message = format!("{} already exists", file.display());
        return Err(Error::refused(
            Reason::Exists,
            message,
            "choose another name, or add --replace",
        ));
    }
    let mut backup = context.client()?.backup().await?;
    let mut signals = Signals::catch_stops()?;
    let cannot_write = || Error::io("write the backup");
    // The backup is private to its owner, and gets its name only once it is whole.
    let mut staged = tempfile::Builder::new()
        .prefix(".memhold-backup-")
        .tempfile_in(folder)
        .map_err(cannot_write())?;

    let progress = if context.json { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
    let mut bytes = 0;
    while let Some(piece) = signals.interrupt(backup.next_piece()).await?? {
        staged.write_all(&piece).map_err(cannot_write())?;
        bytes += piece.len() as u64;
        progress.set_message(HumanBytes(bytes).to_string());
    }
    staged.as_file().sync_all().map_err(cannot_write())?;
    let (survey, _) = Origin::Backup(staged.path().to_owned()).verify().map_err(failed)?;
    progress.finish_and_clear();
    if !survey.is_whole() {
        let message = "the backup did not read back whole";
        return Err(Error::refused(Reason::Damaged, message, "check the disk, and try again"));
    }
    let named = if replace { staged.persist(&file) } else { staged.persist_noclobber(&file) };
    named.map_err(|error| cannot_write()(error.error))?;
    std::fs::File::open(folder).and_then(|folder| folder.sync_all()).map_err(cannot_write())?;

    let name = file.to_string_lossy();
    let revision = survey.revision;
    let sentence =
        format!("{name} holds everything up to revision {revision}, in {}", HumanBytes(bytes));
    let fields = json!({"file": name, "revision": revision, "size": bytes});
    output::result(context.json, &fields, &sentence)
}
