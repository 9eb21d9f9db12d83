//! A JSON file of someone else's, changed so that the rest of it stays as it was saved.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use memhold_client::Refusal;
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Map, Value};

use crate::{Error, Result, input};

const FILE_BYTES: usize = 4 << 20;

pub struct JsonFile {
    pub path: PathBuf,
    /// This is the file's text, or empty if there is no file.
    saved: String,
    has_mark: bool,
    before: Map<String, Value>,
    pub fields: Map<String, Value>,
}

impl JsonFile {
    pub fn read(path: PathBuf) -> Result<Self> {
        let exists =
            !matches!(fs::metadata(&path), Err(error) if error.kind() == ErrorKind::NotFound);
        let saved = if exists { input::document(Some(&path), FILE_BYTES)? } else { String::new() };
        let has_mark =
            exists && fs::read(&path).is_ok_and(|bytes| bytes.starts_with(b"\xEF\xBB\xBF"));
        let fields = match saved.trim() {
            "" => Map::new(),
            _ => serde_json::from_str(&saved).map_err(|error| {
                Refusal::invalid(format!("{} is not a JSON object: {error}", path.display()))
                    .with_hint("correct the file; nothing was changed")
            })?,
        };
        Ok(Self { path, saved, has_mark, before: fields.clone(), fields })
    }

    pub fn is_changed(&self) -> bool {
        self.fields != self.before
    }

    /// Writes the fields with the file's own indentation and line endings. No fields give no text.
    fn text(&self) -> String {
        if self.fields.is_empty() {
            return String::new();
        }
        let mut indents = self.saved.lines().filter_map(|line| line.split_once('"'));
        let indent = indents.find(|(indent, _)| !indent.is_empty() && indent.trim().is_empty());
        let formatter = PrettyFormatter::with_indent(indent.map_or("  ", |it| it.0).as_bytes());
        let mut bytes = Vec::new();
        // Writing JSON values into memory cannot fail.
        let _ = self.fields.serialize(&mut Serializer::with_formatter(&mut bytes, formatter));
        let end = if self.saved.is_empty() || self.saved.ends_with('\n') { "\n" } else { "" };
        let text = format!("{}{end}", String::from_utf8_lossy(&bytes));
        if self.saved.contains("\r\n") { text.replace('\n', "\r\n") } else { text }
    }

    pub fn diff(&self) -> String {
        let text = self.text();
        let diff = similar::TextDiff::from_lines(&self.saved, &text);
        diff.unified_diff().context_radius(2).missing_newline_hint(false).to_string()
    }

    pub fn write(&self) -> Result<()> {
        let write = || {
            let is_link = self.path.is_symlink();
            let text = match self.text() {
                text if !text.is_empty() => text,
                _ if is_link => "{}\n".into(),
                _ => return fs::remove_file(&self.path),
            };
            let path = if is_link { fs::canonicalize(&self.path)? } else { self.path.clone() };
            let folder = path.parent().unwrap_or(&path);
            fs::create_dir_all(folder)?;
            let usual = PermissionsExt::from_mode(0o644);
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
