//! A person's words that arrive as a tool's result: the reason for rejecting a call, and the answer
//! to a question.
//!
//! A file or a web page can hold the same phrases. So a rejection must be marked as an error and
//! start the result, and an answer must come from a tool that asks.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::fields::{blocks, word};

const REJECTIONS: [&str; 2] = [
    "The user doesn't want to proceed with this tool use.",
    "Permission for this tool use was denied.",
];
/// What Claude Code itself writes after a reason, and in the place of one.
const AFTER_REASON: &str = "\n\nNote: The user's next message";
const NO_REASON: &str = "The user wants to clarify these questions.";
/// The whole result of these tools is what a person typed.
const PLAIN_QUESTIONS: [&str; 5] = ["ask_user", "ask_human", "askhuman", "human", "human_input"];

/// The harness's words about a rejection, and the person's.
pub fn rejection(result: &str) -> Option<(&str, &str)> {
    let said = result.lines().next()?.find("he user said:")? + "he user said:".len();
    let (notice, reason) = result.split_at(said);
    let reason = reason.split(AFTER_REASON).next()?.trim();
    (REJECTIONS.iter().any(|start| notice.starts_with(start)) && !reason.starts_with(NO_REASON))
        .then_some((notice, reason))
}

/// The values of an `answers` object, whose keys are the agent's questions, and any notes on them.
fn listed(details: &Value) -> Option<Vec<String>> {
    let mut answers: Vec<_> = details["answers"].as_object()?.iter().collect();
    answers.sort_by_key(|(question, _)| *question);
    let said = answers.into_iter().flat_map(|(question, answer)| {
        let chosen =
            blocks(answer.get("answers").unwrap_or(answer)).iter().filter_map(Value::as_str);
        let notes = word(&details["annotations"][question], "notes");
        chosen.map(|text| text.strip_prefix("user_note: ").unwrap_or(text)).chain([notes])
    });
    Some(said.map(str::to_owned).collect())
}

/// The answers in a sentence of `"QUESTION"="ANSWER"` pairs.
fn quoted(result: &str) -> Vec<String> {
    static ANSWER: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#"(?s)"="(.*?)"(?:, "|\. [A-Z]|\.?\s*$| user notes:| selected preview:)"#).ok()
    });
    ANSWER.iter().flat_map(|it| it.captures_iter(result)).map(|found| found[1].into()).collect()
}

/// Returns what a person answered, if the tool is one that asks. `details` is the harness's own
/// record of the result, if it keeps one.
pub fn to_question(tool: &str, result: &str, details: &Value) -> Vec<String> {
    match &*tool.to_lowercase() {
        "askuserquestion" | "question" => listed(details).unwrap_or_else(|| quoted(result)),
        tool if tool == "request_user_input" || PLAIN_QUESTIONS.contains(&tool) => {
            let whole = || Vec::from_iter(PLAIN_QUESTIONS.contains(&tool).then(|| result.into()));
            listed(&serde_json::from_str(result).unwrap_or_default()).unwrap_or_else(whole)
        }
        _ => Vec::new(),
    }
}
