//! The flags that every command takes, and the client that they describe. A flag goes before its
//! variable, and a variable before the default.

mod forward;

use std::path::PathBuf;
use std::time::Duration;

use memhold_client::{Builder, Client, Profile, Token, default_data_folder};

use crate::setting::{Setting, optional, trimmed};
use crate::{Error, Result, input, parse};

/// How long a command that runs on, such as a watch, waits for a daemon that it has already reached.
const RESTART_ALLOWANCE: Duration = Duration::from_secs(60);
const TOKEN_FILE_BYTES: usize = 4096;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Everywhere")]
pub struct Context {
    /// The data folder, where a local client finds the daemon and the admin token [env: MEMHOLD_DATA]
    #[arg(long, global = true, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The daemon, or several separated by commas [env: MEMHOLD_ADDR]
    #[arg(long, global = true, value_name = "URL")]
    addr: Option<String>,
    /// For an https:// address: trust the authorities in this PEM file [env: MEMHOLD_CA_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A file that holds the caller's token [env: MEMHOLD_TOKEN, the token itself]
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Admin acts as this agent, with that agent's rights [env: MEMHOLD_AS]
    #[arg(long = "as", global = true, value_name = "NAME")]
    act_as: Option<String>,
    /// A label that is logged with what the command does [env: MEMHOLD_SESSION]
    #[arg(long, global = true, value_name = "ID")]
    pub session: Option<String>,
    /// How long to keep trying while the daemon is unreachable or busy [default: 3s, or 10s with several]
    #[arg(long, global = true, value_name = "DURATION", env = "MEMHOLD_RETRY_FOR")]
    #[arg(value_parser = optional(parse::duration), default_value = "", hide_default_value = true)]
    retry_for: Setting<Duration>,
    /// Print one JSON object a line
    #[arg(long, global = true)]
    pub json: bool,
    /// In place of any that the flags name.
    #[arg(skip)]
    own_token: Option<Token>,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn path_in(name: &str) -> Option<PathBuf> {
    trimmed(&std::env::var_os(name)?).map(PathBuf::from)
}

impl Context {
    pub fn data(&self) -> Result<PathBuf> {
        self.data_or(None)
    }

    /// `otherwise` comes after the flag and the variable, and before the default.
    pub fn data_or(&self, otherwise: Option<PathBuf>) -> Result<PathBuf> {
        let given = self.data.clone().or_else(|| path_in("MEMHOLD_DATA"));
        Ok(given.or(otherwise).map_or_else(default_data_folder, Ok)?)
    }

    /// Takes `--as` out for `run`, to which it names the command's agent and not the caller's.
    pub fn without_as(&self) -> (Self, Option<String>) {
        (Self { act_as: None, ..self.clone() }, self.act_as.clone())
    }

    pub fn acts_as(&self) -> Option<String> {
        self.act_as.clone().or_else(|| variable("MEMHOLD_AS"))
    }

    pub fn address(&self) -> Option<String> {
        self.addr.clone().or_else(|| variable("MEMHOLD_ADDR"))
    }

    pub fn given_session(&self) -> Option<String> {
        self.session.clone().or_else(|| variable("MEMHOLD_SESSION")).filter(|it| !it.is_empty())
    }

    pub fn with_token(&self, token: Token) -> Self {
        Self { own_token: Some(token), ..self.clone() }
    }

    pub fn with_default_retry(&self, retry_for: Duration) -> Self {
        Self { retry_for: self.retry_for.or(Some(retry_for)), ..self.clone() }
    }

    pub fn retry_for(&self) -> Duration {
        // With several daemons, the retries must outlast a failover.
        let has_several = self.address().is_some_and(|addresses| addresses.contains(','))
            || self.profile().is_ok_and(|it| it.is_some_and(|it| it.addresses.len() > 1));
        self.retry_for.unwrap_or(Duration::from_secs(if has_several { 10 } else { 3 }))
    }

    /// Makes up a session label that starts with `prefix`, unless the user gave one.
    pub fn with_default_session(&self, prefix: &str) -> Self {
        let random = || format!("{prefix}-{:08x}", fastrand::u32(..));
        Self { session: Some(self.given_session().unwrap_or_else(random)), ..self.clone() }
    }

    /// Whether the caller is whoever holds the data folder's admin token.
    pub fn uses_admin_token(&self) -> bool {
        self.own_token.is_none()
            && self.token_file.is_none()
            && std::env::var_os("MEMHOLD_TOKEN").is_none()
            && matches!(self.profile(), Ok(None))
    }

    /// The profile that the caller uses, if it has one and names no other daemon.
    pub fn profile(&self) -> Result<Option<Profile>> {
        Ok(self.builder()?.found_profile()?)
    }

    /// The token in `--token-file`. It is read once, since the file may be a pipe.
    fn token(&self) -> Result<Option<&Token>> {
        static TOKEN: std::sync::OnceLock<Token> = std::sync::OnceLock::new();
        if let (Some(file), None) = (&self.token_file, TOKEN.get()) {
            let text = input::document(Some(file), TOKEN_FILE_BYTES)?;
            let token = Token::parse(&text).map_err(|why| {
                let hint = "`memhold agent rotate NAME` prints a new token";
                Error::refused(why.reason, format!("{}: {}", file.display(), why.message), hint)
            })?;
            TOKEN.get_or_init(|| token);
        }
        Ok(self.own_token.as_ref().or(TOKEN.get()))
    }

    pub fn builder(&self) -> Result<Builder> {
        let mut builder = Builder::from_env()?;
        if let Some(span) = self.retry_for {
            builder = builder.retry_for(span);
        }
        if let Some(data) = &self.data {
            builder = builder.data(data);
        }
        if let Some(address) = &self.addr {
            builder = builder.address(address);
        }
        if let Some(file) = &self.ca_file {
            builder = builder.ca_file(file);
        }
        if let Some(token) = self.token()? {
            builder = builder.token(token.clone());
        }
        if let Some(session) = &self.session {
            builder = builder.session(session);
        }
        if let Some(agent) = &self.act_as {
            builder = builder.act_as(agent);
        }
        Ok(builder)
    }

    pub fn client(&self) -> Result<Client> {
        Ok(self.builder()?.build()?.with_retry_for(self.retry_for()))
    }

    /// A client for a command that runs on. It fails as soon as any other if there is no daemon,
    /// and from then on rides out a restart.
    pub async fn long_lived_client(&self) -> Result<Client> {
        let client = self.client()?;
        client.address().await?;
        Ok(client.with_retry_for(self.retry_for.unwrap_or(RESTART_ALLOWANCE)))
    }
}
