//! `memhold quiz`: a gate for `dream` that compares a model's answers before and after a proposal.
//! A quiz that can tell nothing fails.

use std::path::{Path, PathBuf};

use memhold_client::Reason;
use memhold_dream::quiz::{self, Question, Score};
use serde_json::json;

use crate::model_flags::ModelFlags;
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

fn describe(score: &Score) -> String {
    let Score { right, questions, misled, unanswered, tokens, .. } = score;
    let unanswered = if *unanswered > 0 { format!(", {unanswered} unanswered") } else { "".into() };
    format!("{right} of {questions} right, {misled} misled{unanswered}, {tokens} tokens")
}

fn exported(variable: &str) -> Result<Vec<(String, String)>> {
    let Some(root) = std::env::var_os(variable).filter(|it| !it.is_empty()).map(PathBuf::from)
    else {
        return Err(Error::usage(
            format!("{variable} is not set"),
            "run it as `memhold dream --gate`",
        ));
    };
    let mut pages = Vec::new();
    let mut folders = vec![root.clone()];
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(folder).map_err(Error::io("read the export"))?.flatten() {
            let path = entry.path();
            if !path.is_dir() {
                let text = std::fs::read_to_string(&path).map_err(Error::io("read the export"))?;
                pages.push((path.strip_prefix(&root).unwrap_or(&path).display().to_string(), text));
            } else if path != root.join("archive") {
                folders.push(path);
            }
        }
    }
    pages.sort();
    Ok(pages)
}

fn read_questions(file: &Path) -> Result<Vec<Question>> {
    let mut questions = Vec::new();
    for mut object in objects::read(Some(file), QUESTION_FILE_BYTES)? {
        // People write a port or a year without quotes.
        for value in object.fields.values_mut().filter(|value| value.is_number()) {
            *value = json!(value.to_string());
        }
        let question: Question = object.parse_known(&[&["question"], &["answer"], &["misled"]])?;
        if question.question.trim().is_empty() || question.answer.trim().is_empty() {
            return Err(object.flaw("its question or its answer is empty"));
        }
        questions.push(question);
    }
    if questions.is_empty() {
        let hint = r#"write one {"question","answer"} a line"#;
        return Err(Error::invalid(format!("{} holds no question", file.display()), hint));
    }
    Ok(questions)
}

fn undecided(why: String, hint: &str) -> Error {
    Error::refused(Reason::Other, format!("the quiz can tell nothing: {why}"), hint)
}

fn verdict(before: &Score, after: &Score) -> Result<()> {
    let unanswered = before.unanswered + after.unanswered;
    if after.right < before.right || after.misled > before.misled {
        Err(Error::Exit(1))
    } else if unanswered > 0 {
        let why = format!("{unanswered} of the replies were cut off, empty or only thoughts");
        Err(undecided(why, "raise --reply-tokens or --timeout, or use another model"))
    } else if after.right == 0 && after.misled == before.misled {
        let why = "no answer was right, before or after".into();
        Err(undecided(why, "ask what the folder's pages say, and check the model"))
    } else {
        Ok(())
    }
}

pub async fn run(context: &Context, Args { questions: file, model: flags }: Args) -> Result<()> {
    let questions = read_questions(&file)?;
    let model = flags.required()?;
    let before = exported("MEMHOLD_EXPORT_BEFORE")?;
    let after = exported("MEMHOLD_EXPORT")?;
    if before.is_empty() && after.is_empty() {
        return Err(undecided("the folder has no page".into(), "run it as `memhold dream --gate`"));
    }
    let before = quiz::score(&model, &before, &questions).await?;
    let after = quiz::score(&model, &after, &questions).await?;
    let sentence = format!("Before: {}. After: {}.", describe(&before), describe(&after));
    output::result(context.json, &json!({"before": before, "after": after}), &sentence)?;
    verdict(&before, &after)
}
