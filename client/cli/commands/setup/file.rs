//! A file of someone else's that `setup` changes. It is shown as a diff first, and keeps its
//! permissions, its line endings and the link by which it was reached.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use memhold_model::secret;

use crate::{Error, Result, input};

/// Claude Code's own file grows with every project.
const FILE_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub struct File {
    pub path: PathBuf,
    /// This is the file's text, or empty if there is no file.
    pub saved: String,
    /// This is what it should hold. With no text the file is removed.
    text: String,
    has_mark: bool,
    /// The permissions that it gets if it is new.
    pub mode: u32,
}

impl File {
    pub fn read(path: PathBuf) -> Result<Self> {
        let exists =
            !matches!(fs::metadata(&path), Err(error) if error.kind() == ErrorKind::NotFound);
        let saved = if exists { input::document(Some(&path), FILE_BYTES)? } else { String::new() };
        let has_mark =
            exists && fs::read(&path).is_ok_and(|bytes| bytes.starts_with(b"\xEF\xBB\xBF"));
        Ok(Self { path, text: saved.clone(), saved, has_mark, mode: 0o644 })
    }

    pub fn with_text(&self, text: &str) -> Self {
        let end = if self.saved.contains("\r\n") { "\r\n" } else { "\n" };
        Self { text: text.replace("\r\n", "\n").replace('\n', end), ..self.clone() }
    }

    /// Makes the error for a file that cannot be changed as it is.
    pub fn flaw(&self, flaw: &str) -> Error {
        let message = format!("{} {flaw}", self.path.display());
        Error::invalid(secret::mask(&message), "correct the file; nothing was changed")
    }

    pub fn is_changed(&self) -> bool {
        self.text != self.saved
    }

    /// Other servers' keys may stand next to the change, so they are masked.
    pub fn diff(&self) -> String {
        let diff = similar::TextDiff::from_lines(&self.saved, &self.text);
        secret::mask(&diff.unified_diff().context_radius(2).missing_newline_hint(false).to_string())
    }

    pub fn write(&self) -> Result<()> {
        let write = || {
            let is_link = self.path.is_symlink();
            let is_json = self.path.extension().is_some_and(|it| it == "json" || it == "jsonc");
            let text = match &*self.text {
                "" if !is_link => return fs::remove_file(&self.path),
                "" if is_json => "{}\n",
                text => text,
            };
            let path = if is_link { fs::canonicalize(&self.path)? } else { self.path.clone() };
            let folder = path.parent().unwrap_or(&path);
            fs::create_dir_all(folder)?;
            let usual = PermissionsExt::from_mode(self.mode);
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.as_file()
                .set_permissions(fs::metadata(&path).map_or(usual, |it| it.permissions()))?;
            write!(file, "{}{text}", if self.has_mark { "\u{feff}" } else { "" })?;
            file.as_file().sync_all()?;
            file.persist(&path).map(drop).map_err(|error| error.error)
        };
        write().map_err(Error::io(&format!("write {}", self.path.display())))
    }
}
