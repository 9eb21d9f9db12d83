//! Work on a log or a backup that needs no daemon: checking it, and making a new store of it.
//!
//! The `verify` and `restore` commands call this. A new store's revisions jump past all that the
//! old one is known to have given out, so that none is given out twice.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use memhold_core::schedule::Jump;
use memhold_engine::AdminToken;
use memhold_model::{Revision, files};
use memhold_store::{
    Database, FileSource, Joining, LogSource, OsDisk, ReadOnlyDisk, SegmentLog, Survey, Tables,
    follows_postgres,
};

use crate::daemon::Options;
use crate::data_folder::{DataFolder, at};
use crate::error::Error;

/// What to check, or to restore from.
pub enum Origin {
    Backup(PathBuf),
    Folder(PathBuf),
    Postgres(Box<Database>),
}

pub enum TablesReport {
    Whole,
    /// A backup has no tables, and those of a running daemon keep changing.
    NotChecked,
    Missing,
    Damaged(String),
}

impl Origin {
    fn read<T>(
        &self,
        read: impl FnOnce(&dyn LogSource, TablesReport) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match self {
            Self::Backup(file) => {
                let invalid = || at(file)(std::io::ErrorKind::InvalidFilename.into());
                let name = file.to_str().ok_or_else(invalid)?;
                let disk = &ReadOnlyDisk(PathBuf::new());
                read(&FileSource::Backup { disk, name }, TablesReport::NotChecked)
            }
            Self::Postgres(database) => read(&**database, TablesReport::NotChecked),
            Self::Folder(folder) => {
                let disk = Arc::new(ReadOnlyDisk(folder.clone()));
                if follows_postgres(&*disk) {
                    return Err(Error::FollowsPostgres(folder.clone()));
                }
                let inspected =
                    files::served_address(folder).is_err().then(|| Tables::inspect(disk.clone()));
                let (checkpoint, tables) = match inspected {
                    None => (0, TablesReport::NotChecked),
                    Some(Ok(None)) => (0, TablesReport::Missing),
                    Some(Ok(Some(head))) => (head.sequence, TablesReport::Whole),
                    Some(Err(error)) => (0, TablesReport::Damaged(error.to_string())),
                };
                read(&FileSource::Log { disk: &*disk, checkpoint }, tables)
            }
        }
    }

    /// Reads the whole log or backup, and changes nothing.
    pub fn verify(&self) -> Result<(Survey, TablesReport), Error> {
        if let Self::Postgres(database) = self {
            database.check_open()?;
        }
        self.read(|source, tables| Ok((source.survey()?, tables)))
    }

    /// Makes a new store in an empty folder, with its log there or in `postgres`, and returns the
    /// revision that it jumps to. A backup must be whole, unless `salvages` says to take what can
    /// be saved.
    pub fn restore(
        &self,
        data: &Path,
        postgres: Option<&Database>,
        salvages: bool,
        keeps_tokens: bool,
    ) -> Result<(Survey, Revision), Error> {
        if let Self::Folder(folder) = self
            && files::served_address(folder).is_ok()
        {
            return Err(Error::StillServed(folder.clone()));
        }
        check_empty(data)?;
        if let Some(database) = postgres {
            database.check_free()?;
        }
        self.read(|source, _| {
            // The source is checked before anything is made, so that a bad backup leaves the folder
            // empty.
            let survey = source.survey()?;
            if survey.batches == 0 || !(salvages || survey.is_whole()) {
                let why = survey.damage.unwrap_or_else(|| "a checksum in it fails".into());
                return Err(Error::Unrestorable { why, can_be_salvaged: survey.batches > 0 });
            }
            let folder = begin(data)?;
            let survey = match postgres {
                Some(database) => database.fill(source)?,
                None => source.copy_to(&OsDisk(data.to_owned()), SegmentLog::SEGMENT_BYTES)?,
            };
            let jump = Jump { past: survey.last_revision, keeps_tokens };
            Ok((survey, finish(&folder, data, postgres, jump)?))
        })
    }
}

/// Goes on with a log that has forked, without what it lost. Returns the last revision that is
/// left, and the one that it jumps to.
pub fn accept_loss(
    database: &Database,
    data: &Path,
    keeps_tokens: bool,
) -> Result<(Revision, Revision), Error> {
    check_empty(data)?;
    let (left, past) = database.accept_loss()?;
    Ok((left, finish(&begin(data)?, data, Some(database), Jump { past, keeps_tokens })?))
}

fn check_empty(data: &Path) -> Result<(), Error> {
    let has_files = fs::read_dir(data)
        .is_ok_and(|entries| entries.flatten().any(|entry| entry.file_name() != "lost+found"));
    if data.is_file() || has_files { Err(Error::NotEmpty(data.to_owned())) } else { Ok(()) }
}

/// Locks the folder and marks it as being restored. Until the jump is logged, a daemon here would
/// give out the lost revisions again.
fn begin(data: &Path) -> Result<DataFolder, Error> {
    let folder = DataFolder::lock(data)?;
    folder.set_restoring(true).map(|()| folder)
}

/// Runs an engine just long enough to log the jump, and then lets daemons serve the store.
fn finish(
    folder: &DataFolder,
    data: &Path,
    postgres: Option<&Database>,
    jump: Jump,
) -> Result<Revision, Error> {
    let timeout = Duration::from_secs(60);
    let joining = postgres.map(|database| {
        let (address, settings) = Default::default();
        let (log_name, is_repairing) = (database.log().to_owned(), true);
        let database = database.statements(timeout)?;
        Ok::<_, Error>(Joining { database, log_name, address, timeout, settings, is_repairing })
    });
    let joining = joining.transpose()?;
    let token = AdminToken::New(folder.stage_token(false)?);
    let mut config = Options::new(data.to_owned(), String::new()).config(token, joining);
    config.jump = Some(jump);
    let running = memhold_engine::open(config)?.start()?;
    let jumped = running.engine.last_jump().map(|jump| jump.revision).unwrap_or_default();
    running.stop()?;
    folder.keep_token()?;
    if let Some(database) = postgres {
        database.release()?;
    }
    folder.set_restoring(false).map(|()| jumped)
}
