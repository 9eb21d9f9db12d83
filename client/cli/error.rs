//! The one way in which a command fails: a reason, a message, a hint and an exit code. `report`
//! prints it on stderr, with keys and database passwords masked.

use std::io;
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use memhold_client::{Outcome, Reason, Refusal};
use memhold_model::secret;
use rustix::process::Signal;
use serde_json::json;

use crate::{child, output, postgres};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum Error {
    Refused(Refusal),
    Usage(Refusal),
    /// A command that makes many changes was refused after it had made some.
    Partial(Refusal),
    /// Nothing more to say: the code is a child's, or whoever read the output has stopped.
    Exit(u8),
}

impl Error {
    pub fn usage(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Usage(Refusal::invalid(message).with_hint(hint))
    }

    pub fn refused(reason: Reason, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Refused(Refusal::new(reason, message).with_hint(hint))
    }

    /// Refuses a file's content. That is no mistake of usage, so it has another exit code.
    pub fn invalid(message: impl Into<String>, hint: &str) -> Self {
        Self::refused(Reason::Invalid, message, hint)
    }

    /// Wraps a failure of this machine that was met while trying to do `what`.
    pub fn io(what: &str) -> impl FnOnce(io::Error) -> Self {
        move |error| Refusal::io(what)(error).into()
    }

    pub fn stopped_by(signal: Signal) -> Self {
        Self::Exit(child::code_for(signal.as_raw()))
    }

    /// Wraps a refusal that came after `changes` changes were made.
    pub fn after(changes: usize, refusal: Refusal) -> Self {
        if changes > 0 { Self::Partial(refusal) } else { Self::Refused(refusal) }
    }

    /// Gives the bare refusal to a caller that reports it in a way of its own.
    pub fn into_refusal(self) -> Refusal {
        match self {
            Self::Refused(refusal) | Self::Usage(refusal) | Self::Partial(refusal) => refusal,
            Self::Exit(code) => Refusal::new(Reason::Other, format!("it ended with code {code}")),
        }
    }

    pub fn report(self, json: bool) -> ExitCode {
        let is_partial = matches!(self, Self::Partial(_));
        let (refusal, code) = match self {
            Self::Exit(code) => return code.into(),
            Self::Usage(refusal) => (refusal, 2),
            Self::Refused(refusal) | Self::Partial(refusal) => match refusal.reason {
                Reason::Unavailable | Reason::OutcomeUnknown => (refusal, 3),
                _ => (refusal, 1),
            },
        };
        let message = postgres::without_passwords(&refusal.message);
        if json {
            let mut fields = json!(refusal);
            fields["message"] = json!(message);
            fields["outcome"] = match refusal.outcome() {
                Outcome::NotApplied if is_partial => json!("partial"),
                outcome => json!(outcome),
            };
            output::note(&secret::mask(&output::to_json(&fields)));
        } else {
            let red = AnsiColor::Red.on_default().bold();
            let bold = Style::new().bold();
            let message = secret::mask(&output::inline(&message));
            let hint = output::inline(&refusal.hint);
            let reason = refusal.reason;
            output::note(&format!(
                "{red}error:{red:#} {reason}: {message}\n{bold}hint:{bold:#} {hint}"
            ));
        }
        code.into()
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<clap::Error> for Error {
    fn from(error: clap::Error) -> Self {
        let rendered = error.render().to_string();
        let first = rendered.split("\n\n").next().unwrap_or_default().trim_start_matches("error:");
        let words: Vec<_> = first.split_whitespace().collect();
        Self::usage(words.join(" "), "see `memhold help COMMAND`")
    }
}
