//! Checks that run on a proposal before anyone reviews it. Their results are attached to it, and
//! decide nothing.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use memhold_client::{Refusal, Result};
use memhold_model::markdown::cut;
use regex::{Regex, RegexBuilder};
use serde::Serialize;

use crate::draft::{Draft, Step};
use crate::memory::Memory;

const OUTPUT_BYTES: usize = 8 << 10;

/// What must survive, and what must go.
#[derive(Default)]
pub struct Patterns {
    pub keep: Vec<Regex>,
    pub drop: Vec<Regex>,
}

impl Patterns {
    /// Lines of `keep: PATTERN` and `drop: PATTERN`. A pattern is text, or a regular expression
    /// between slashes, and case does not count.
    pub fn parse(text: &str, file: &str) -> Result<Self> {
        let mut patterns = Self::default();
        for (number, line) in
            (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r']).map(str::trim))
        {
            let flawed = |flaw: &dyn std::fmt::Display| {
                Refusal::invalid(format!("{file}, line {number}: {flaw}")).with_hint(
                    "write `keep: TEXT` or `drop: TEXT`, or /a regular expression/ for TEXT",
                )
            };
            let (word, pattern) = line.split_once(':').unwrap_or_default();
            let (list, pattern) = match (&*word.trim().to_lowercase(), pattern.trim()) {
                _ if line.is_empty() || line.starts_with('#') => continue,
                ("keep", pattern) if !pattern.is_empty() => (&mut patterns.keep, pattern),
                ("drop", pattern) if !pattern.is_empty() => (&mut patterns.drop, pattern),
                _ => return Err(flawed(&"it is no pattern to keep or to drop")),
            };
            let regex = pattern
                .strip_prefix('/')
                .and_then(|rest| rest.strip_suffix('/'))
                .map_or_else(|| regex::escape(pattern), str::to_owned);
            list.push(
                RegexBuilder::new(&regex)
                    .case_insensitive(true)
                    .multi_line(true)
                    .crlf(true)
                    .build()
                    .map_err(|error| {
                        flawed(&error.to_string().lines().last().unwrap_or_default())
                    })?,
            );
        }
        if patterns.keep.is_empty() && patterns.drop.is_empty() {
            return Err(Refusal::invalid(format!("{file} holds no pattern")));
        }
        Ok(patterns)
    }

    /// A proposal answers only for the pages that it touches.
    fn check(&self, memory: &Memory, draft: &Draft) -> Checked {
        let after = draft.applied(memory);
        let is_live = |path: &str| !memory.is_archived(path);
        let mut flaws = Vec::new();
        for keep in &self.keep {
            let was_there = draft
                .steps
                .keys()
                .filter_map(|path| memory.get(path))
                .any(|page| keep.is_match(&page.text));
            if was_there && !after.iter().any(|(path, text)| is_live(path) && keep.is_match(text)) {
                flaws.push(format!("must survive, and is lost: {keep}"));
            }
        }
        for (path, step) in &draft.steps {
            let Step::Write { content } = step else { continue };
            flaws.extend(
                self.drop
                    .iter()
                    .filter(|drop| drop.is_match(content))
                    .map(|drop| format!("must go, and is in {path}: {drop}")),
            );
        }
        Checked {
            name: "patterns".into(),
            passed: flaws.is_empty(),
            output: cut(&flaws.join("\n"), OUTPUT_BYTES).to_owned(),
        }
    }
}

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
fn export(directory: &Path, memory: &Memory, pages: BTreeMap<&str, &str>) -> std::io::Result<()> {
    std::fs::create_dir(directory)?;
    for (file, text) in pages.into_iter().map(|(path, text)| (memory.inner(path), text)) {
        if !file.split('/').any(|name| name.starts_with('.')) {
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
    let scratch = tempfile::tempdir()?;
    let [before, after, log] = ["before", "after", "output"].map(|name| scratch.path().join(name));
    export(&before, memory, Draft::default().applied(memory))?;
    let checked = |passed, output: String| Ok(Checked { name: "gate".into(), passed, output });
    if let Err(error) = export(&after, memory, draft.applied(memory)) {
        return checked(false, format!("the proposal's pages cannot be written as files: {error}"));
    }
    let (mut shell, file) = (tokio::process::Command::new("sh"), std::fs::File::create(&log)?);
    shell.args(["-c", command]).env("MEMHOLD_EXPORT", &after).env("MEMHOLD_EXPORT_BEFORE", &before);
    shell.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).kill_on_drop(true);
    let Ok(status) = tokio::time::timeout(timeout, shell.status()).await else {
        return checked(false, "it did not finish in time".into());
    };
    let output = memhold_model::secret::mask(&String::from_utf8_lossy(&std::fs::read(log)?));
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
