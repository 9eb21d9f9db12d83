//! How a command fails: a reason, a message, a hint and an exit code.

use std::io;
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use memhold_client::{Reason, Refusal};
use memhold_model::secret;
use serde_json::json;

use crate::{output, postgres};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub enum Error {
    Refused(Refusal),
    Usage(Refusal),
    /// Nothing more to say: the code is a child's, or whoever read the output has stopped.
    Exit(u8),
}

impl Error {
    pub fn usage(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Usage(Refusal::invalid(message).with_hint(hint))
    }

    /// For a failure of this machine, met while trying to do `what`.
    pub fn io(what: &str) -> impl FnOnce(io::Error) -> Self {
        move |error| {
            let refusal = Refusal::new(Reason::Other, format!("cannot {what}: {error}"));
            Self::Refused(refusal.with_hint("remove the cause and try again"))
        }
    }

    /// For a caller that reports it in a way of its own.
    pub fn into_refusal(self) -> Refusal {
        match self {
            Self::Refused(refusal) | Self::Usage(refusal) => refusal,
            Self::Exit(code) => Refusal::new(Reason::Other, format!("it ended with code {code}")),
        }
    }

    pub fn report(self, json: bool) -> ExitCode {
        let (refusal, code) = match self {
            Self::Exit(code) => return code.into(),
            Self::Usage(refusal) => (refusal, 2),
            Self::Refused(refusal)
                if matches!(refusal.reason, Reason::Unavailable | Reason::OutcomeUnknown) =>
            {
                (refusal, 3)
            }
            Self::Refused(refusal) => (refusal, 1),
        };
        let message = postgres::without_passwords(&refusal.message);
        if json {
            let mut fields = json!(refusal);
            fields["message"] = json!(message);
            fields["outcome"] = json!(refusal.outcome());
            output::note(&secret::mask(&output::to_json(&fields)));
        } else {
            let (red, bold) = (AnsiColor::Red.on_default().bold(), Style::new().bold());
            let (message, hint) =
                (secret::mask(&output::inline(&message)), output::inline(&refusal.hint));
            output::note(&format!(
                "{red}error:{red:#} {}: {message}\n{bold}hint:{bold:#} {hint}",
                refusal.reason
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
        Self::usage(
            first.split_whitespace().collect::<Vec<_>>().join(" "),
            "see `memhold help COMMAND`",
        )
    }
}
