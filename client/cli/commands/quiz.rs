use std::path::PathBuf;

use memhold_dream::quiz::{self, Question, Score};
use serde_json::json;

use crate::model::ModelFlags;
use crate::{Context, Error, Result, objects, output};

const QUESTION_FILE_BYTES: usize = 1 << 20;

/// A gate for `dream`: fails if a model answers fewer questions rightly with the proposal applied
#[derive(clap::Args)]
pub struct Args {
    /// JSON Lines of {"question", "answer"}, with an optional "misled"
    questions: PathBuf,
    #[command(flatten)]
    model: ModelFlags,
}

pub fn describe(score: &Score) -> String {
    format!(
        "{} of {} right, {} misled, {} tokens",
        score.right, score.questions, score.misled, score.tokens
    )
}

fn exported(variable: &str) -> Result<Vec<(String, String)>> {
    let root = PathBuf::from(std::env::var_os(variable).ok_or_else(|| {
        Error::usage(format!("{variable} is not set"), "run it as `memhold dream --gate`")
    })?);
    let (mut pages, mut folders) = (Vec::new(), vec![root.clone()]);
    while let Some(folder) = folders.pop() {
        for path in std::fs::read_dir(folder)
            .map_err(Error::io("read the export"))?
            .flatten()
            .map(|entry| entry.path())
        {
            match std::fs::read_to_string(&path) {
                Ok(text) => pages
                    .push((path.strip_prefix(&root).unwrap_or(&path).display().to_string(), text)),
                Err(_) => {
                    folders.extend((path.is_dir() && path != root.join("archive")).then_some(path))
                }
            }
        }
    }
    pages.sort();
    Ok(pages)
}

pub async fn run(context: &Context, Args { questions: file, model: flags }: Args) -> Result<()> {
    let questions = objects::read(Some(&file), QUESTION_FILE_BYTES)?
        .iter_mut()
        .map(objects::Object::parse)
        .collect::<Result<Vec<Question>>>()?;
    let (model, before, after) =
        (flags.required()?, exported("MEMHOLD_EXPORT_BEFORE")?, exported("MEMHOLD_EXPORT")?);
    let (before, after) = (
        quiz::score(&model, &before, &questions).await?,
        quiz::score(&model, &after, &questions).await?,
    );
    output::result(
        context.json,
        &json!({"before": before, "after": after}),
        &format!("Before: {}. After: {}.", describe(&before), describe(&after)),
    )?;
    if after.right < before.right || after.misled > before.misled {
        Err(Error::Exit(1))
    } else {
        Ok(())
    }
}
