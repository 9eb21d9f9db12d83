//! Checks that run on a proposal before anyone reviews it. Their results are attached to it, and
//! decide nothing.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use memhold_client::{Refusal, Result};
use memhold_model::markdown::cut;
use serde::Serialize;

use crate::draft::Draft;
use crate::memory::Memory;
use crate::model::without_keys;
use crate::patterns::Patterns;

pub const OUTPUT_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, Serialize)]
pub struct Checked {
    pub name: String,
    pub passed: bool,
    pub output: String,
}

#[derive(Default)]
pub struct Gate {
    pub patterns: Option<Patterns>,
    /// A shell command, and how long it may take.
    pub command: Option<(String, Duration)>,
}

/// Hidden pages are left out, as in any export.
fn is_exported(file: &str) -> bool {
    !file.split('/').any(|name| name.starts_with('.'))
}

fn export(directory: &Path, memory: &Memory, pages: BTreeMap<&str, &str>) -> std::io::Result<()> {
    std::fs::create_dir(directory)?;
    for (file, text) in pages.into_iter().map(|(path, text)| (memory.inner(path), text)) {
        if is_exported(&file) {
            let file = directory.join(file);
            std::fs::create_dir_all(file.parent().unwrap_or(directory))?;
            std::fs::write(file, text)?;
        }
    }
    Ok(())
}

async fn run(
    command: &str,
    timeout: Duration,
    memory: &Memory,
    draft: &Draft,
) -> std::io::Result<Checked> {
    let checked = |passed, output: String| Ok(Checked { name: "gate".into(), passed, output });
    if !draft.changes.is_empty()
        && !draft.changes.keys().any(|path| is_exported(&memory.inner(path)))
    {
        return checked(
            false,
            "the proposal changes only hidden pages, which a gate is not shown".into(),
        );
    }
    let scratch = tempfile::tempdir()?;
    let [before, after, log] = ["before", "after", "output"].map(|name| scratch.path().join(name));
    export(&before, memory, Draft::default().applied(memory))?;
    if let Err(error) = export(&after, memory, draft.applied(memory)) {
        return checked(false, format!("the proposal's pages cannot be written as files: {error}"));
    }
    let mut shell = tokio::process::Command::new("sh");
    let file = std::fs::File::create(&log)?;
    shell.args(["-c", command]).env("MEMHOLD_EXPORT", &after).env("MEMHOLD_EXPORT_BEFORE", &before);
    shell.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).kill_on_drop(true);
    let Ok(status) = tokio::time::timeout(timeout, shell.status()).await else {
        return checked(false, "it did not finish in time".into());
    };
    let output = memhold_model::secret::mask(&String::from_utf8_lossy(&std::fs::read(log)?));
    let output = without_keys(&output);
    // The verdict is mostly at the end.
    checked(
        status?.success(),
        output[cut(&output, output.len().saturating_sub(OUTPUT_BYTES)).len()..].trim().to_owned(),
    )
}

impl Gate {
    pub(crate) async fn check(&self, memory: &Memory, draft: &Draft) -> Result<Vec<Checked>> {
        let mut checks: Vec<_> =
            self.patterns.iter().map(|patterns| patterns.check(memory, draft)).collect();
        if let Some((command, timeout)) = &self.command {
            checks.push(
                run(command, *timeout, memory, draft).await.map_err(Refusal::io("run the gate"))?,
            );
        }
        Ok(checks)
    }
}
