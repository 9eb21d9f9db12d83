//! Asking a model, within a budget. Nothing here is used unless the user has named a back end.

mod command;
mod http;

use std::time::Duration;

use memhold_client::{Reason, Refusal, Result};
use parking_lot::Mutex;
use serde::Serialize;

/// A guess that errs towards more tokens, for budgets and for back ends that do not count.
const BYTES_PER_TOKEN: usize = 3;

#[derive(Clone)]
pub enum Backend {
    Anthropic {
        url: String,
        key: Option<String>,
        model: String,
    },
    OpenAi {
        url: String,
        key: Option<String>,
        model: String,
    },
    /// A shell command that reads the prompt on stdin.
    Command(String),
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub context_tokens: usize,
    pub reply_tokens: usize,
    pub budget_tokens: Option<usize>,
    pub concurrency: usize,
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct TokenUsage {
    pub calls: usize,
    pub input_tokens: usize,
    pub output_tokens: usize,
    /// The back end did not count some of them.
    pub estimated: bool,
}

struct Reply {
    text: String,
    /// Why it is not a whole answer.
    unfinished: Option<String>,
    tokens: Option<(usize, usize)>,
}

/// Why a call gave no answer.
#[derive(Debug)]
pub enum Unanswered {
    /// The call could take this many tokens, which the budget does not have.
    OverBudget(usize),
    /// This reply is no use, though the next may be.
    Unfinished(String),
    /// No call will do better.
    Failed(Refusal),
}

pub struct Model {
    backend: Backend,
    pub limits: Limits,
    /// What has been used, and the tokens that are set aside for calls in flight.
    spent: Mutex<(TokenUsage, usize)>,
    /// The part of the budget that may be used for now.
    allowance: Mutex<Option<usize>>,
}

fn failure(message: String) -> Unanswered {
    let message = memhold_model::secret::mask(&message);
    Unanswered::Failed(Refusal::new(Reason::Other, message).with_hint(
        "check the model's name, address and key, or its command; the next run goes on from here",
    ))
}

impl Model {
    pub fn new(backend: Backend, limits: Limits) -> Result<Self> {
        if limits.context_tokens < limits.reply_tokens + 1500 {
            return Err(Refusal::invalid(
                "the context must be at least 1,500 tokens larger than the longest reply",
            ));
        }
        Ok(Self {
            backend,
            limits,
            spent: Mutex::default(),
            allowance: Mutex::new(limits.budget_tokens),
        })
    }

    /// Tells one back end's replies from another's.
    pub(crate) fn label(&self) -> String {
        match &self.backend {
            Backend::Anthropic { url, model, .. } | Backend::OpenAi { url, model, .. } => {
                format!("{url} {model}")
            }
            Backend::Command(command) => command.clone(),
        }
    }

    /// The room for data beside these instructions.
    pub(crate) fn room_bytes(&self, instructions: &str) -> usize {
        ((self.limits.context_tokens - self.limits.reply_tokens) * BYTES_PER_TOKEN)
            .saturating_sub(instructions.len() + 200)
            .max(500)
    }

    pub(crate) fn use_share_of_budget(&self, parts: usize, of: usize) {
        *self.allowance.lock() = self.limits.budget_tokens.map(|budget| budget / of * parts);
    }

    /// Returns what has been used since this was last asked, and starts the budget again.
    pub fn take_usage(&self) -> TokenUsage {
        std::mem::take(&mut self.spent.lock().0)
    }

    /// A reply that was cut off is never an answer.
    pub async fn ask(&self, instructions: &str, data: &str) -> Result<String, Unanswered> {
        let input = (instructions.len() + data.len()).div_ceil(BYTES_PER_TOKEN);
        let most = input + self.limits.reply_tokens;
        {
            let (used, reserved) = &mut *self.spent.lock();
            if self.allowance.lock().is_some_and(|budget| {
                used.input_tokens + used.output_tokens + *reserved + most > budget
            }) {
                return Err(Unanswered::OverBudget(most));
            }
            *reserved += most;
        }
        let reply = match &self.backend {
            Backend::Command(command) => {
                command::ask(command, &format!("{instructions}\n{data}"), self.limits).await
            }
            backend => http::ask(backend, instructions, data, self.limits).await,
        };
        let (used, reserved) = &mut *self.spent.lock();
        *reserved -= most;
        let reply = reply?;
        let (input, output) =
            reply.tokens.unwrap_or((input, reply.text.len().div_ceil(BYTES_PER_TOKEN)));
        used.calls += 1;
        used.input_tokens += input;
        used.output_tokens += output;
        used.estimated |= reply.tokens.is_none();
        reply.unfinished.map_or(Ok(reply.text), |why| Err(Unanswered::Unfinished(why)))
    }
}

/// A reply without the thoughts that some models write before it. It is empty if they never end.
pub(crate) fn without_thoughts(reply: &str) -> &str {
    let tags = ["think", "thinking", "thought", "reasoning"];
    let mut answer = reply.trim_start();
    // Some servers put the opening tag in the prompt, so the reply holds only the closing one.
    let mut may_be_open = true;
    // An answer in JSON may quote a tag.
    while !answer.starts_with(['{', '`']) {
        let lower = answer.to_ascii_lowercase();
        let opened = tags.iter().find(|tag| lower.starts_with(&format!("<{tag}>")));
        let end = |tag: &&str| Some(lower.find(&format!("</{tag}>"))? + tag.len() + 3);
        let end = match opened {
            Some(tag) => Some(end(tag).unwrap_or(answer.len())),
            None => tags.iter().filter(|_| may_be_open).find_map(end),
        };
        let Some(end) = end else { break };
        (answer, may_be_open) = (answer[end..].trim_start(), false);
    }
    answer
}

/// The JSON object in a reply, which may have words or a fence around it. Only the first counts, and one
/// that starts a line goes before others, so that no piece of a broken answer passes for the whole.
pub(crate) fn json_in<T: serde::de::DeserializeOwned>(reply: &str) -> Result<T, String> {
    let reply = without_thoughts(reply);
    let start = if reply.starts_with('{') {
        Some(0)
    } else {
        reply.find("\n{").or_else(|| reply.find('{'))
    };
    let mut values =
        serde_json::Deserializer::from_str(&reply[start.ok_or("the reply holds no JSON")?..])
            .into_iter();
    match values.next() {
        Some(Ok(value)) => Ok(value),
        Some(Err(error)) if !error.is_eof() => {
            Err(format!("the reply is not the JSON that was asked for: {error}"))
        }
        _ => Err("the reply breaks off".into()),
    }
}
