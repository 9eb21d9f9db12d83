//! Asking a model, and telling apart the ways in which that fails. Nothing here is used unless the user
//! has named a back end.
//!
//! A caller needs to know whose fault a failure is. If it is the prompt's, the run goes on with other
//! prompts. If it is the server's, the run waits or stops. [`Unanswered`] says which.

mod answer;
mod budget;
mod command;
mod endpoint;
mod fault;
mod http;
mod reply;
mod request;
mod tokens;

use std::time::Duration;

use memhold_client::{Reason, Refusal, Result, Sha256};
use parking_lot::Mutex;
use serde_json::Value;

pub(crate) use self::answer::{json_in, without_thoughts};
pub use self::budget::TokenUsage;
use self::budget::{Budget, Cost};
pub use self::endpoint::Endpoint;
pub(crate) use self::endpoint::without_keys;
use self::fault::Fault;
use self::request::Dialect;
use self::tokens::BYTES_PER_TOKEN;

/// How often one prompt is sent while its failures may pass.
const TRIES: u32 = 6;
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// A call is never given less room for its data than this.
const LEAST_ROOM_BYTES: usize = 500;
/// What a server adds to a prompt, such as the marks between its messages.
const FRAMING_BYTES: usize = 200;

#[derive(Clone)]
pub enum Backend {
    Http(Endpoint),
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

#[derive(Clone, Copy)]
pub(crate) struct Prompt<'a> {
    pub instructions: &'a str,
    pub data: &'a str,
    /// The JSON Schema that a server is asked to hold the reply to.
    pub schema: Option<&'a Value>,
}

impl Prompt<'_> {
    fn bytes(&self) -> usize {
        self.instructions.len() + self.data.len()
    }
}

/// Why a prompt got no answer.
#[derive(Clone, Debug)]
pub(crate) enum Unanswered {
    /// The call could take this many tokens, which the budget does not have.
    OverBudget(usize),
    /// The server cut the prompt or would not take so much. A smaller one may do.
    TooLong(String),
    /// A filter or the model will not have what this prompt says, however often it is sent.
    Refused(String),
    /// The reply was paid for and is no use, though another may be.
    Spoiled(String),
    /// The server was overloaded or dropped the call, on every try.
    Unavailable(String),
    /// No prompt will do better.
    Failed(Refusal),
}

impl Unanswered {
    pub fn why(&self) -> String {
        match self {
            Self::OverBudget(most) => format!(
                "a call can take {most} tokens with its longest reply, and the budget has no room for that; see --reply-tokens"
            ),
            Self::TooLong(why)
            | Self::Refused(why)
            | Self::Spoiled(why)
            | Self::Unavailable(why) => why.clone(),
            Self::Failed(refusal) => refusal.message.clone(),
        }
    }
}

pub(crate) fn failure(message: String) -> Refusal {
    Refusal::new(Reason::Other, memhold_model::secret::mask(&message)).with_hint(
        "if this lasts, check the model's name, address and key, or its command; the next run goes on from here",
    )
}

/// One call's outcome, and what it cost whatever that was.
struct Attempt {
    outcome: Result<String, Fault>,
    cost: Cost,
}

pub struct Model {
    backend: Backend,
    pub limits: Limits,
    pub(crate) budget: Budget,
    dialect: Mutex<Dialect>,
    /// The longest prompt that the server seems to take whole, once it has shown that there is a limit.
    server_bytes: Mutex<Option<(usize, String)>>,
}

impl Model {
    pub fn new(backend: Backend, limits: Limits) -> Result<Self> {
        if limits.context_tokens < limits.reply_tokens + 1500 {
            return Err(Refusal::invalid(
                "the context must be at least 1,500 tokens larger than the longest reply",
            ));
        }
        let (dialect, server_bytes) = Default::default();
        Ok(Self {
            backend,
            limits,
            budget: Budget::new(limits.budget_tokens),
            dialect,
            server_bytes,
        })
    }

    /// Tells one back end's replies from another's.
    pub(crate) fn label(&self) -> String {
        match &self.backend {
            Backend::Http(endpoint) => format!("{} {}", endpoint.place(), endpoint.model),
            Backend::Command(command) => command.clone(),
        }
    }

    /// Changes with every setting that could make a failed prompt succeed.
    pub(crate) fn settings(&self) -> Sha256 {
        let Limits { context_tokens, reply_tokens, timeout, .. } = self.limits;
        Sha256::of(format!("{} {context_tokens} {reply_tokens} {timeout:?}", self.label()))
    }

    /// The room for data beside these instructions.
    pub(crate) fn room_bytes(&self, instructions: &str) -> usize {
        let stated = (self.limits.context_tokens - self.limits.reply_tokens) * BYTES_PER_TOKEN;
        let found = self.server_bytes.lock().as_ref().map_or(stated, |(bytes, _)| *bytes);
        stated.min(found).saturating_sub(instructions.len() + FRAMING_BYTES).max(LEAST_ROOM_BYTES)
    }

    /// What the server said, if it has taken less than the stated context.
    pub(crate) fn shortfall(&self) -> Option<String> {
        self.server_bytes.lock().as_ref().map(|(_, why)| why.clone())
    }

    /// Returns what has been used since this was last asked. It also starts the budget again and forgets
    /// what the server has shown, since another may stand there by the next run.
    pub fn take_usage(&self) -> TokenUsage {
        (*self.dialect.lock(), *self.server_bytes.lock()) = Default::default();
        self.budget.take_usage()
    }

    /// A reply is an answer only if it is whole, and the model was shown the whole prompt.
    pub(crate) async fn ask(&self, prompt: Prompt<'_>) -> Result<String, Unanswered> {
        loop {
            let why = match self.send(prompt).await {
                Ok(reply) => return Ok(without_keys(&reply)),
                Err(Fault::Unexplained(why)) => why,
                Err(fault) => return Err(fault.into()),
            };
            // Servers word their errors freely, so a prompt with no data shows whether the data is at fault.
            let dialect = *self.dialect.lock();
            let trial = self.send(Prompt { data: "There is nothing to read.", ..prompt }).await;
            let is_command = matches!(self.backend, Backend::Command(_));
            return Err(match trial {
                Err(Fault::Unexplained(_)) if !is_command && !dialect.is_plain() => {
                    self.dialect.lock().make_plain();
                    continue;
                }
                Err(Fault::Unexplained(_) | Fault::Refused(_)) => Unanswered::Failed(failure(why)),
                Ok(_) | Err(Fault::Spoiled(_)) if is_command => Unanswered::Spoiled(why),
                Ok(_) | Err(Fault::Spoiled(_)) => Unanswered::Refused(why),
                Err(fault) => fault.into(),
            });
        }
    }

    /// Sends a prompt, and again while the failure may pass. Every try is charged to the budget.
    async fn send(&self, prompt: Prompt<'_>) -> Result<String, Fault> {
        let mut tried = 0;
        loop {
            if let Some(why) = self.shortfall()
                && prompt.data.len() > self.room_bytes(prompt.instructions) + FRAMING_BYTES
            {
                return Err(Fault::TooLong { why, seen_tokens: None });
            }
            let input = tokens::most_tokens(prompt);
            let reserved = self.budget.reserve(input, self.limits.reply_tokens).await?;
            let dialect = *self.dialect.lock();
            let Attempt { outcome, cost } = match &self.backend {
                Backend::Command(command) => command::ask(command, prompt, self.limits).await,
                Backend::Http(endpoint) => http::ask(endpoint, dialect, prompt, self.limits).await,
            };
            reserved.settle(cost);
            match outcome {
                Err(Fault::Unsupported(feature)) => self.dialect.lock().go_without(feature),
                Err(Fault::Passing { why, pause, is_unreachable }) => {
                    tried += 1;
                    let backoff = Duration::from_millis(250 << tried);
                    let pause = pause.unwrap_or(backoff.mul_f64(0.5 + fastrand::f64() / 2.0));
                    if (is_unreachable && tried >= TRIES / 2) || pause > LONGEST_PAUSE {
                        return Err(Fault::Failed(why));
                    } else if tried == TRIES {
                        return Err(Fault::Passing { why, pause: None, is_unreachable });
                    }
                    tokio::time::sleep(pause).await;
                }
                Err(Fault::TooLong { why, seen_tokens }) => {
                    let half = prompt.instructions.len() + prompt.data.len() / 2;
                    let bytes = seen_tokens.map_or(half, |seen| half.min(seen * BYTES_PER_TOKEN));
                    let mut known = self.server_bytes.lock();
                    if known.as_ref().is_none_or(|(known, _)| bytes < *known) {
                        *known = Some((bytes, why.clone()));
                    }
                    return Err(Fault::TooLong { why, seen_tokens });
                }
                outcome => return outcome,
            }
        }
    }
}
