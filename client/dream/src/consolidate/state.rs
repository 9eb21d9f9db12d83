//! What a dreamer remembers between runs, in a directory of its own: its progress, and the
//! replies of a run that has not finished. With those, a run that is cut short pays for nothing twice
//! and arrives at the same proposals, which the daemon files only once.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use memhold_client::{Reason, Refusal, Result, Sha256};
use memhold_model::state_file;

use super::progress::Progress;

const PROGRESS: &str = "progress.json";
const REPLIES: &str = "replies";

pub struct StateFolder {
    directory: PathBuf,
    _lock: File,
}

impl StateFolder {
    pub fn open(directory: &Path) -> Result<Self> {
        let make = || {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(directory.join(REPLIES))
                .and_then(|()| File::open(directory))
        };
        let lock = make().map_err(Refusal::io(format!("make {}", directory.display())))?;
        if let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Refusal::new(Reason::Busy, "another dream about this folder is running")
                .with_hint("let it finish"));
        }
        Ok(Self { directory: directory.to_owned(), _lock: lock })
    }

    /// Losing it costs only the reading again.
    pub fn progress(&self) -> Result<Progress> {
        let file = self.directory.join(PROGRESS);
        Ok(state_file::decode(file.display(), &fs::read(&file).unwrap_or_default())?
            .unwrap_or_default())
    }

    fn write(&self, file: PathBuf, bytes: &[u8]) -> Result<()> {
        let write = || {
            let mut staged = tempfile::NamedTempFile::new_in(&self.directory)?;
            io::Write::write_all(&mut staged, bytes)?;
            staged.as_file().sync_all()?;
            staged.persist(&file).map(drop).map_err(io::Error::from)
        };
        write().map_err(Refusal::io(format!("write {}", file.display())))
    }

    fn reply_file(&self, prompt: Sha256) -> PathBuf {
        self.directory.join(REPLIES).join(prompt.to_string())
    }

    pub fn reply(&self, prompt: Sha256) -> Option<String> {
        fs::read_to_string(self.reply_file(prompt)).ok()
    }

    pub fn keep_reply(&self, prompt: Sha256, reply: &str) -> Result<()> {
        self.write(self.reply_file(prompt), reply.as_bytes())
    }

    pub fn save(&self, progress: &Progress) -> Result<()> {
        self.write(self.directory.join(PROGRESS), &state_file::encode(progress))
    }

    pub fn forget_replies(&self) -> Result<()> {
        fs::remove_dir_all(self.directory.join(REPLIES))
            .map_err(Refusal::io("remove the kept replies"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_slice};

    use super::*;

    #[test]
    fn every_field_of_a_released_file_is_read() {
        let file = std::fs::read("../../tests/released/client-files/progress.json").unwrap();
        let read: Progress = state_file::decode("progress.json", &file).unwrap().unwrap();
        let [now, then] =
            [state_file::encode(&read), file].map(|it| from_slice::<Value>(&it).unwrap());
        assert_json_diff::assert_json_include!(actual: now, expected: then);
    }
}
