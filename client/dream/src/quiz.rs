//! Measures a memory by the questions that a model can answer from it, for `memhold quiz` and
//! `bench dream`. Answers are scored by the text that they hold, and not by a model.

use futures_util::{StreamExt, TryStreamExt, stream};
use memhold_client::{Reason, Refusal, Result};
use memhold_model::markdown::one_line;
use memhold_model::turn::{holds, squeeze};
use serde::{Deserialize, Serialize};

use crate::consolidate::wrap;
use crate::model::{Model, Prompt, Unanswered, failure, without_thoughts};

const PROMPT: &str = include_str!("../prompts/quiz.md");

#[derive(Deserialize)]
pub struct Question {
    pub question: String,
    /// A right answer holds this text, in any case.
    pub answer: String,
    /// If the memory could mislead on this question, only a misled answer holds this text.
    pub misled: Option<String>,
}

#[derive(Serialize)]
pub struct Score {
    pub right: usize,
    pub misled: usize,
    /// This counts the replies that were cut off, empty or only thoughts.
    pub unanswered: usize,
    pub questions: usize,
    /// What the model read and wrote for all the questions.
    pub tokens: usize,
    pub answers: Vec<String>,
}

/// Up to this many letters, a text is also the start of words that mean something else.
const SHORT_WORD_LETTERS: usize = 4;

/// The text must start a word and cut no number, or "unknown" would say "no", and 54321 would say
/// 5432. A short one must also end its word, or "not" would say "no".
fn says(answer: &str, text: &str) -> bool {
    let answer = squeeze(&answer.to_lowercase());
    let text = squeeze(&text.to_lowercase());
    let is_letter = |c: char| c.is_ascii_alphabetic();
    let starts_word =
        |at: usize| !(text.starts_with(is_letter) && answer[..at].ends_with(is_letter));
    let is_short = text.len() <= SHORT_WORD_LETTERS && text.ends_with(is_letter);
    let ends_word = |at: usize| !(is_short && answer[at + text.len()..].starts_with(is_letter));
    !text.is_empty()
        && holds(&answer, &text)
        && answer.match_indices(&text).any(|(at, _)| starts_word(at) && ends_word(at))
}

/// Each question is asked by itself, with all the pages, which are paths and texts.
pub async fn score(
    model: &Model,
    pages: &[(String, String)],
    questions: &[Question],
) -> Result<Score> {
    let memory: String = pages.iter().map(|(path, text)| wrap("page", path, text)).collect();
    memhold_model::limits::check("the memory", memory.len(), model.room_bytes(PROMPT), "bytes")
        .map_err(|why| why.with_hint("raise --context-tokens, or quiz a smaller folder"))?;
    let ask = async |question: &Question| {
        let data = &format!("{memory}\nQuestion: {}", question.question);
        match model.ask(Prompt { instructions: PROMPT, data, schema: None }).await {
            Ok(answer) => Ok(one_line(without_thoughts(&answer), 2000)),
            Err(Unanswered::Spoiled(_) | Unanswered::Refused(_)) => Ok(String::new()),
            Err(Unanswered::OverBudget(_)) => {
                Err(Refusal::new(Reason::TooLarge, "the token budget is spent")
                    .with_hint("raise --budget"))
            }
            Err(Unanswered::TooLong(why) | Unanswered::Unavailable(why)) => Err(failure(why)),
            Err(Unanswered::Failed(why)) => Err(why),
        }
    };
    let answers: Vec<_> =
        stream::iter(questions).map(ask).buffered(model.limits.concurrency).try_collect().await?;
    let mut right = 0;
    let mut misled = 0;
    for (question, answer) in questions.iter().zip(&answers) {
        let holds = |text: &String| says(answer, text);
        right += usize::from(holds(&question.answer));
        misled +=
            usize::from(!holds(&question.answer) && question.misled.as_ref().is_some_and(holds));
    }
    let usage = model.take_usage();
    Ok(Score {
        right,
        misled,
        unanswered: answers.iter().filter(|answer| answer.is_empty()).count(),
        questions: questions.len(),
        tokens: usage.input_tokens + usage.output_tokens,
        answers,
    })
}
