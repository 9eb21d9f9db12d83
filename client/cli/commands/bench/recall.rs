//! `memhold bench recall`: how much of the evidence for a question one search shows.

use std::collections::HashSet;
use std::path::PathBuf;

use memhold_client::{Client, Hit, SearchOptions};
use memhold_model::fold;
use memhold_sync::{Report, Reporter};
use serde::Deserialize;
use serde_json::json;

use super::embeddings::{EmbeddingFlags, wait_for_index};
use crate::{Error, Result, input, output};

const FILE_BYTES: usize = 256 << 20;
/// Texts are compared by their runs of this many words.
const RUN_WORDS: usize = 6;
/// A piece of evidence is shown if half of its runs are, or this many of a long one's.
const ENOUGH_RUNS: usize = 30;

#[derive(clap::Args)]
pub struct Args {
    /// A directory of text files
    pages: PathBuf,
    /// A file with a line for each: {"question", "folder", "evidence": [{"path", "text"}]}
    questions: PathBuf,
    /// The text that one search may show
    #[arg(long, value_name = "N", default_value_t = 4000)]
    max_bytes: u32,
    #[command(flatten)]
    pub model: EmbeddingFlags,
}

#[derive(Deserialize)]
struct Question {
    question: String,
    #[serde(default)]
    folder: String,
    evidence: Vec<Evidence>,
}

#[derive(Deserialize)]
struct Evidence {
    path: String,
    text: String,
}

/// Reads a file that has a JSON value on each line.
pub fn json_lines<T: for<'a> Deserialize<'a>>(file: &std::path::Path) -> Result<Vec<T>> {
    let text = input::document(Some(file), FILE_BYTES)?;
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let read = |(number, line): (usize, &str)| {
        serde_json::from_str(line).map_err(|why| {
            Error::invalid(
                format!("{}, line {number}: {why}", file.display()),
                "see `memhold help bench`",
            )
        })
    };
    lines.map(read).collect()
}

fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

impl Evidence {
    fn is_shown_in(&self, hits: &[Hit]) -> bool {
        let own = words(&self.text);
        let length = own.len().clamp(1, RUN_WORDS);
        let passages = hits
            .iter()
            .filter(|hit| fold(&hit.path) == fold(&self.path))
            .flat_map(|hit| &hit.passages);
        let passages: Vec<_> = passages.map(|passage| words(&passage.text)).collect();
        let shown: HashSet<_> = passages.iter().flat_map(|words| words.windows(length)).collect();
        let wanted: HashSet<_> = own.windows(length).collect();
        let found = wanted.intersection(&shown).count();
        found > 0 && (2 * found >= wanted.len() || found >= ENOUGH_RUNS)
    }
}

struct Quiet;

impl Reporter for Quiet {
    fn expect(&mut self, _: usize) {}

    fn report(&mut self, _: Report) {}
}

pub async fn run(client: &Client, args: Args, json: bool) -> Result<()> {
    let questions: Vec<Question> = json_lines(&args.questions)?;
    if questions.is_empty() || questions.iter().any(|question| question.evidence.is_empty()) {
        let message =
            format!("{} has no question, or one without evidence", args.questions.display());
        return Err(Error::invalid(message, "see `memhold help bench recall`"));
    }
    memhold_sync::import(client, &args.pages, Some("/"), false, "", &mut Quiet).await?;
    // A wrong path would pass for evidence that was missed.
    for path in
        HashSet::<_>::from_iter(questions.iter().flat_map(|it| &it.evidence).map(|it| &it.path))
    {
        client
            .get(path)
            .await
            .map_err(|why| why.with_hint("evidence names a text file, by its path below PAGES"))?;
    }
    wait_for_index(client).await?;
    let mut total = 0.0;
    for Question { question, folder, evidence } in &questions {
        let options = SearchOptions::default().folder(folder).max_bytes(args.max_bytes);
        let hits = client.search(question, options).await?;
        total += evidence.iter().filter(|it| it.is_shown_in(&hits)).count() as f64
            / evidence.len() as f64;
    }
    let (share, count, bytes) = (total / questions.len() as f64, questions.len(), args.max_bytes);
    let fields = json!({ "shown": share, "questions": count, "max_bytes": bytes });
    let sentence = format!(
        "{bytes} bytes show {share:.3} of the evidence, over {}",
        output::counted(count, "question")
    );
    output::result(json, &fields, &sentence)
}
