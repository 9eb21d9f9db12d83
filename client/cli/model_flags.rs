//! The flags that name a language model and its limits, for `dream`, `quiz` and `bench dream`. A
//! key comes only from the environment, so that it is in no command line.

use std::time::Duration;

use memhold_dream::model::{Backend, Endpoint, Limits, Model};

use crate::{Error, Result, parse};

#[derive(clap::Args)]
#[command(next_help_heading = "The model")]
pub struct ModelFlags {
    /// anthropic:NAME (key in ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN), or openai:NAME for any server that speaks OpenAI's
    /// chat completions (key in OPENAI_API_KEY)
    #[arg(long, value_name = "API:NAME", conflicts_with = "model_command")]
    model: Option<String>,
    /// The server, such as http://127.0.0.1:8080/v1 [default: ANTHROPIC_BASE_URL or OPENAI_BASE_URL, or
    /// else the API's own]
    #[arg(long, value_name = "URL", requires = "model")]
    model_url: Option<String>,
    /// A shell command that reads a prompt on stdin and prints the reply
    #[arg(long, value_name = "COMMAND", value_parser = parse::command)]
    model_command: Option<String>,
    /// What one call may hold, its reply included
    #[arg(long, value_name = "N", default_value_t = 64_000, value_parser = parse::up_to(10_000_000))]
    context_tokens: usize,
    /// The longest reply
    #[arg(long, value_name = "N", default_value_t = 8_000, value_parser = parse::up_to(1_000_000))]
    reply_tokens: usize,
    /// Make no call that could take a run past this many tokens; each dream and each quiz is a run
    #[arg(long, value_name = "TOKENS")]
    budget: Option<usize>,
    /// How many calls are in flight
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = parse::up_to(64))]
    concurrency: usize,
    /// How long one call, or one run of a gate, may take
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse::duration)]
    pub timeout: Duration,
}

impl ModelFlags {
    fn backend(&self) -> Result<Option<Backend>> {
        let Some(named) = &self.model else {
            return Ok(self.model_command.clone().map(Backend::Command));
        };
        let endpoint = Endpoint::new(named, self.model_url.as_deref()).map_err(Error::Usage)?;
        Ok(Some(Backend::Http(endpoint)))
    }

    pub fn model(&self) -> Result<Option<Model>> {
        let Self { context_tokens, reply_tokens, budget, concurrency, timeout, .. } = *self;
        let limits =
            Limits { context_tokens, reply_tokens, budget_tokens: budget, concurrency, timeout };
        let Some(backend) = self.backend()? else { return Ok(None) };
        Model::new(backend, limits).map(Some).map_err(Error::Usage)
    }

    pub fn required(&self) -> Result<Model> {
        self.model()?
            .ok_or_else(|| Error::usage("this needs a model", "give --model or --model-command"))
    }
}
