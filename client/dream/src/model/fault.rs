//! What went wrong with one call, as its status, its error and its stop reason tell it.

use std::time::Duration;

use serde_json::Value;

use super::request::Feature;
use super::{Unanswered, failure};

/// Providers share no code for a filtered prompt. One that has none of these marks is still found out, at
/// the price of a further call.
const FILTER_MARKS: [&str; 7] = [
    "content_filter",
    "content filter",
    "content_policy",
    "content policy",
    "content management policy",
    "invalid_prompt",
    "data_inspection_failed",
];
const LENGTH_MARKS: [&str; 7] = [
    "context_length",
    "context length",
    "context size",
    "context window",
    "context limit",
    "prompt is too long",
    "input is too long",
];
/// An error inside a stream of Anthropic's has a type in place of a status.
const ERROR_TYPES: [(&str, u16); 7] = [
    ("invalid_request_error", 400),
    ("authentication_error", 401),
    ("billing_error", 402),
    ("permission_error", 403),
    ("not_found_error", 404),
    ("request_too_large", 413),
    ("rate_limit_error", 429),
];

/// The variants that [`Unanswered`] has too mean the same there.
#[derive(Debug)]
pub(super) enum Fault {
    /// The same call may succeed later, after the pause if the server has named one.
    Passing {
        why: String,
        pause: Option<Duration>,
        is_unreachable: bool,
    },
    Unsupported(Feature),
    /// The call was turned away, for its data or for something else.
    Unexplained(String),
    TooLong {
        why: String,
        seen_tokens: Option<usize>,
    },
    Refused(String),
    Spoiled(String),
    OverBudget(usize),
    Failed(String),
}

impl From<Fault> for Unanswered {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Passing { why, .. } => Self::Unavailable(why),
            Fault::TooLong { why, .. } => Self::TooLong(why),
            Fault::Refused(why) => Self::Refused(why),
            Fault::Spoiled(why) | Fault::Unexplained(why) => Self::Spoiled(why),
            Fault::OverBudget(most) => Self::OverBudget(most),
            Fault::Failed(why) => Self::Failed(failure(why)),
            Fault::Unsupported(feature) => {
                Self::Failed(failure(format!("the server lacks {feature:?}")))
            }
        }
    }
}

/// What a server's headers say about trying again.
#[derive(Clone, Copy, Default)]
pub(super) struct Advice {
    pub pause: Option<Duration>,
    pub should_retry: Option<bool>,
}

/// The status that an error stands for when it came inside a reply whose own status was 200.
pub(super) fn status_of(error: &Value) -> u16 {
    let number = |code: &Value| code.as_u64().or_else(|| code.as_str()?.parse().ok());
    let code = [&error["code"], &error["status"]].into_iter().find_map(number);
    let by_type = ERROR_TYPES.iter().find(|(name, _)| error["type"] == *name);
    let code = code.filter(|code| (400..600).contains(code)).map(|code| code as u16);
    code.or(by_type.map(|(_, status)| *status)).unwrap_or(500)
}

impl Fault {
    pub fn passing(why: String) -> Self {
        Self::Passing { why, pause: None, is_unreachable: false }
    }

    pub fn too_long(why: &str, seen_tokens: Option<usize>) -> Self {
        let advice = "give the server a larger context, or set --context-tokens and --reply-tokens to fit it";
        Self::TooLong { why: format!("{why}; {advice}"), seen_tokens }
    }

    pub fn timed_out(timeout: Duration) -> Self {
        let timeout = humantime::format_duration(timeout);
        Self::Spoiled(format!(
            "the call took more than {timeout}; raise --timeout, or lower --context-tokens"
        ))
    }

    /// `said` is the whole error, `why` is what to tell of it, and `asked` is the body of the call.
    pub fn of_error(status: u16, said: &str, why: String, asked: &Value, advice: Advice) -> Self {
        let said = said.to_lowercase();
        let has = |marks: &[&str]| marks.iter().any(|mark| said.contains(mark));
        // llama.cpp answers 500 to a prompt or a schema that it cannot take.
        let is_about_call = matches!(status, 400 | 403 | 422 | 451 | 500);
        let may_pass = matches!(status, 408 | 409 | 429 | 500..) && !has(&["insufficient_quota"]);
        // OpenAI answers 429 to a prompt that is more than a whole minute's allowance.
        let is_too_large = status == 413 || (status == 429 && has(&["request too large"]));
        if is_about_call && has(&FILTER_MARKS) {
            Self::Refused(why)
        } else if is_too_large || (is_about_call && has(&LENGTH_MARKS)) {
            Self::too_long(&why, None)
        } else if let Some(feature) = Feature::named_in(&said, asked).filter(|_| is_about_call) {
            Self::Unsupported(feature)
        } else if advice.should_retry.unwrap_or(may_pass) {
            Self::Passing { why, pause: advice.pause, is_unreachable: false }
        } else if is_about_call {
            Self::Unexplained(why)
        } else {
            Self::Failed(why)
        }
    }

    /// Gives `None` if the reason is that the reply is whole.
    pub fn of_stop(reason: &str, has_only_thoughts: bool) -> Option<Self> {
        let unfinished = format!("the reply is unfinished (stop reason: {reason})");
        Some(match reason {
            "stop" | "end_turn" | "stop_sequence" | "eos" | "eos_token" => return None,
            "refusal" | "content_filter" | "safety" | "prohibited_content" | "recitation" => {
                Self::Refused(format!("the model or its filter refused (stop reason: {reason})"))
            }
            "length" | "max_tokens" if has_only_thoughts => {
                Self::Spoiled(format!("{unfinished}: thinking used it up; raise --reply-tokens"))
            }
            "length" | "max_tokens" => Self::Spoiled(format!("{unfinished}; raise --reply-tokens")),
            "model_context_window_exceeded" | "model_length" => Self::too_long(&unfinished, None),
            "error" => Self::passing(unfinished),
            _ => Self::Spoiled(unfinished),
        })
    }
}
