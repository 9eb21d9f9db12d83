//! Work on a data folder or a backup with no daemon: checking it, and making a new store of it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memhold_core::start::Jump;
use memhold_model::Revision;
use memhold_model::files;
use memhold_store::{Source, Survey, Tables, Untouched};

use crate::data_folder::{DataFolder, at};
use crate::{Error, Options};

/// What to check, or to restore from.
pub enum Origin {
    Backup(PathBuf),
    Folder(PathBuf),
}

pub enum TablesReport {
    Whole,
    /// A backup has none, and a running daemon's keep changing.
    NotChecked,
    Missing,
    Damaged(String),
}

impl Origin {
    fn read<T>(
        &self,
        read: impl FnOnce(Source<'_>, TablesReport) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match self {
            Self::Backup(file) => {
                let name = file
                    .to_str()
                    .ok_or_else(|| at(file)(std::io::ErrorKind::InvalidFilename.into()))?;
                read(
                    Source::Backup { disk: &Untouched(PathBuf::new()), name },
                    TablesReport::NotChecked,
                )
            }
            Self::Folder(folder) => {
                let disk = Arc::new(Untouched(folder.clone()));
                let inspected =
                    files::served_address(folder).is_err().then(|| Tables::inspect(disk.clone()));
                let (checkpoint, tables) = match inspected {
                    None => (0, TablesReport::NotChecked),
                    Some(Ok(None)) => (0, TablesReport::Missing),
                    Some(Ok(Some(head))) => (head.sequence, TablesReport::Whole),
                    Some(Err(error)) => (0, TablesReport::Damaged(error.to_string())),
                };
                read(Source::Log { disk: &*disk, checkpoint }, tables)
            }
        }
    }

    /// Reads all of it, and changes nothing.
    pub fn verify(&self) -> Result<(Survey, TablesReport), Error> {
        self.read(|source, tables| Ok((source.survey()?, tables)))
    }

    /// Makes a new store in an empty folder, and returns the revision that it jumps to. A backup must
    /// be whole unless `salvages`, which takes what can be saved.
    pub fn restore(
        &self,
        data: &Path,
        salvages: bool,
        keeps_tokens: bool,
    ) -> Result<(Survey, Revision), Error> {
        if let Self::Folder(folder) = self
            && files::served_address(folder).is_ok()
        {
            return Err(Error::StillServed(folder.clone()));
        }
        if data.is_file()
            || fs::read_dir(data).is_ok_and(|entries| {
                entries.flatten().any(|entry| entry.file_name() != "lost+found")
            })
        {
            return Err(Error::NotEmpty(data.to_owned()));
        }
        self.read(|source, _| {
            // Before anything is made, so that a bad backup leaves the folder empty.
            let survey = source.survey()?;
            if survey.batches == 0 || !(salvages || survey.is_whole()) {
                let why = survey.damage.unwrap_or_else(|| "a checksum in it fails".into());
                return Err(Error::Unrestorable { why, can_be_salvaged: survey.batches > 0 });
            }
            let folder = DataFolder::lock(data)?;
            // Until the jump is logged, a daemon here would give out the lost revisions again.
            folder.set_restoring(true)?;
            let mut config =
                Options::new(data.to_owned(), String::new()).config(folder.admin_token()?);
            let survey = source.copy_to(&*config.disk, config.segment_bytes)?;
            config.jump = Some(Jump { past: survey.last_revision, keeps_tokens });
            let running = memhold_engine::open(config)?.start()?;
            let jumped = running.engine.last_jump().map(|jump| jump.revision).unwrap_or_default();
            running.stop()?;
            folder.keep_token()?;
            folder.set_restoring(false)?;
            Ok((survey, jumped))
        })
    }
}
