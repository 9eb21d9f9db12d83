//! `memhold verify`: reads a whole store or backup, and says what is damaged. It changes nothing.
//! `backup` and `restore` share its checks and its words.

use std::path::{Path, PathBuf};

use memhold_client::Reason;
use memhold_server::{Origin, Survey, TablesReport};
use serde_json::{Value, json};

use crate::daemon_error::failed;
use crate::postgres::PostgresFlags;
use crate::{Context, Error, Result, output};

/// Read a whole data folder, backup or log in PostgreSQL, and say what is damaged and what can be saved
///
/// It changes nothing, and can run beside the daemon.
#[derive(clap::Args)]
pub struct Args {
    /// A backup, or a data folder [default: the log that --postgres names, or else the data folder]
    file: Option<PathBuf>,
    #[command(flatten)]
    postgres: PostgresFlags,
}

pub fn is_data_folder(path: &Path) -> bool {
    ["log/0000000000000000.seg", "state.redb", "reached"]
        .iter()
        .any(|name| path.join(name).is_file())
}

pub fn origin(path: PathBuf) -> Result<Origin> {
    let flaw = match path {
        _ if is_data_folder(&path) => return Ok(Origin::Folder(path)),
        _ if path.is_file() => return Ok(Origin::Backup(path)),
        _ if !path.exists() => "does not exist",
        _ => "is neither a backup nor a data folder",
    };
    Err(Error::usage(format!("{} {flaw}", path.display()), "check the name"))
}

pub fn to_json(survey: &Survey) -> Value {
    let texts = survey.damaged_texts.iter().map(|text| {
        json!({"revision": text.revision, "path": text.path.as_ref().map(ToString::to_string)})
    });
    json!({
        "whole": survey.is_whole(),
        "revision": survey.revision,
        "batches": survey.batches,
        "damage": survey.damage,
        "batches_beyond": survey.batches_beyond,
        "last_revision": survey.last_revision,
        "damaged_headers": survey.damaged_headers,
        "damaged_texts": texts.collect::<Value>(),
        "torn_bytes": survey.torn_bytes,
    })
}

/// A sentence for each thing that cannot be saved.
pub fn losses(survey: &Survey) -> Vec<String> {
    let mut losses = Vec::new();
    for name in &survey.damaged_headers {
        losses.push(format!("Damaged: the header of {name}."));
    }
    for text in &survey.damaged_texts {
        let what =
            text.path.as_ref().map_or("a message".into(), |path| format!("the text of {path}"));
        losses.push(format!(
            "Damaged: {what} at revision {}, and any later version that builds on it.",
            text.revision
        ));
    }
    if let Some(damage) = &survey.damage {
        losses.push(format!("Damaged: {damage}."));
        if survey.batches_beyond > 0 {
            losses.push(format!(
                "Beyond that, {} readable batches up to revision {} cannot be saved.",
                survey.batches_beyond, survey.last_revision
            ));
        }
    }
    if survey.torn_bytes > 0 {
        losses.push(format!("The last {} bytes are an unfinished write.", survey.torn_bytes));
    }
    losses
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let origin = match (args.file, args.postgres.database()?) {
        (None, Some(database)) => Origin::Postgres(Box::new(database)),
        (file, _) => origin(file.map_or_else(|| context.data(), Ok)?)?,
    };
    let (name, salvage) = match &origin {
        Origin::Backup(path) | Origin::Folder(path) => {
            (path.display().to_string(), path.display().to_string())
        }
        Origin::Postgres(database) => (
            format!("the log {}", database.log()),
            format!("--postgres URL --from-log {} --log NEW", database.log()),
        ),
    };
    let (survey, tables) = origin.verify().map_err(failed)?;
    let (word, note) = match &tables {
        TablesReport::Whole => ("whole", None),
        TablesReport::NotChecked => (
            "not_checked",
            matches!(origin, Origin::Folder(_))
                .then(|| "state.redb was not checked, since a daemon is using it.".into()),
        ),
        TablesReport::Missing => {
            let note = "state.redb is missing, or is another release's; a start rebuilds it.";
            ("missing", Some(note.into()))
        }
        TablesReport::Damaged(why) => ("damaged", Some(format!("Damaged: {why}."))),
    };
    if context.json {
        let mut fields = to_json(&survey);
        fields["tables"] = json!(word);
        output::json(&fields)?;
    } else {
        let verdict = match survey.is_whole() {
            true => format!("The log is whole, up to revision {}.", survey.revision),
            false if survey.batches == 0 => "Nothing can be saved.".into(),
            false => format!("All else up to revision {} can be saved.", survey.revision),
        };
        for line in losses(&survey).into_iter().chain([verdict]).chain(note) {
            output::line(&output::inline(&line))?;
        }
    }

    let hint = match tables {
        _ if survey.batches == 0 && !survey.is_whole() => "restore a backup".into(),
        _ if !survey.is_whole() => {
            format!("restore a backup, or run `memhold restore --salvage {salvage} --data NEW`")
        }
        TablesReport::Damaged(_) => {
            "delete state.redb, and the next start rebuilds it; nothing is lost".into()
        }
        _ => return Ok(()),
    };
    Err(Error::refused(Reason::Damaged, format!("{name} is damaged"), hint))
}
