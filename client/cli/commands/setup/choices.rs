//! What the user chooses for `setup`, by a flag or when asked.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use super::import::Destination;
use super::memory::Memory;
use crate::{Context, Error, Result, output};

#[derive(clap::Args)]
pub struct Choices {
    /// [default: the working directory]
    #[arg(long, value_name = "DIR")]
    pub project: Option<PathBuf>,
    /// Import DIR, or Claude Code's memory folders for the project, as your own notes
    #[arg(long, value_name = "DIR", num_args = 0..=1)]
    pub import: Option<Option<PathBuf>>,
    /// Upload each session's transcript as a source, for evidence and dreaming
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub upload_transcripts: Option<bool>,
    /// Add to each prompt the few passages of memory that bear on it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub recall: Option<bool>,
    /// For weaker models: also tell them to read first, and to test what they note
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub strict: Option<bool>,
    /// Ask nothing, and take each offer: the import, and switching Claude Code's own memory off
    #[arg(short, long)]
    pub yes: bool,
    /// Only show what would change
    #[arg(long)]
    pub dry_run: bool,
    /// Take out what was added. The pages stay in memhold
    #[arg(long, conflicts_with_all = ["import", "upload_transcripts", "recall", "strict"])]
    pub remove: bool,
}

impl Choices {
    /// `None` if there is nobody to ask.
    pub fn ask(&self, context: &Context, question: &str) -> Result<Option<bool>> {
        if self.yes {
            return Ok(Some(true));
        }
        if context.json || self.dry_run || !io::stdin().is_terminal() {
            return Ok(None);
        }
        loop {
            let mut answer = String::new();
            let asked = write!(io::stderr(), "{} [Y/n] ", output::inline(question));
            let read = asked.and_then(|()| io::stdin().read_line(&mut answer));
            match (read.map_err(Error::io("ask"))?, &*answer.trim().to_lowercase()) {
                (0, _) | (_, "n" | "no") => return Ok(Some(false)),
                (_, "" | "y" | "yes") => return Ok(Some(true)),
                _ => {}
            }
        }
    }
}

/// Puts offers to the user, and keeps those that nobody could be asked.
pub struct Offers<'a> {
    pub context: &'a Context,
    pub choices: &'a Choices,
    pub left: Vec<String>,
}

impl Offers<'_> {
    pub fn is_taken(&mut self, question: &str, flag: &str) -> Result<bool> {
        let answer = self.choices.ask(self.context, question)?;
        if answer.is_none() {
            self.left.push(format!("{question} Add {flag}."));
        }
        Ok(answer == Some(true))
    }

    /// Returns what to import and where it goes. What was `found` is offered only while it `is_in_use`.
    pub async fn import(
        &mut self,
        project: &Path,
        found: Vec<Memory>,
        is_in_use: bool,
    ) -> Result<Option<(Vec<Memory>, Destination)>> {
        let memories = match &self.choices.import {
            Some(Some(given)) if given.is_dir() => {
                vec![Memory { folder: given.clone(), subfolder: "" }]
            }
            Some(Some(given)) => {
                let message = format!("{} is not a directory", given.display());
                return Err(Error::usage(message, "name the folder that holds MEMORY.md"));
            }
            Some(None) if found.is_empty() => {
                let message = "no memory folder of Claude Code's was found for this project";
                return Err(Error::usage(message, "name it: --import DIR"));
            }
            None if found.is_empty() || !is_in_use => return Ok(None),
            _ => found,
        };
        let destination = Destination::find(self.context, project).await?;
        let question = format!("Import {}? {}", Memory::list(&memories), destination.readers());
        let imports = self.choices.import.is_some() || self.is_taken(&question, "--import")?;
        Ok(imports.then_some((memories, destination)))
    }
}
