//! The flags that name a log in PostgreSQL, for `serve`, `verify` and `restore`. `error` uses this
//! module too, to keep a URL's password out of what it prints.

use clap::builder::StringValueParser;
use memhold_server::Database;

use crate::setting::{Setting, optional};
use crate::{Error, Result};

#[derive(Clone, Default, clap::Args)]
pub struct PostgresFlags {
    /// The database that has the log, as postgres://USER@HOST/DATABASE; psql's variables and files fill in the rest
    #[arg(long, value_name = "URL", env = "MEMHOLD_POSTGRES", hide_env_values = true)]
    #[arg(value_parser = optional(StringValueParser::new()), default_value = "", hide_default_value = true)]
    pub postgres: Setting<String>,
    /// Which log in that database; each is a store of its own [default: main]
    #[arg(long, value_name = "NAME", env = "MEMHOLD_POSTGRES_LOG")]
    #[arg(value_parser = optional(StringValueParser::new()), default_value = "", hide_default_value = true)]
    pub log: Setting<String>,
}

impl PostgresFlags {
    pub fn database(&self) -> Result<Option<Database>> {
        match (&self.postgres, &self.log) {
            (Some(url), log) => database(url, log.as_deref()).map(Some),
            (None, None) => Ok(None),
            (None, Some(_)) => Err(Error::usage(
                "--log names a log in PostgreSQL, and no database is given",
                "add --postgres URL; how much the daemon says is set by --log-level",
            )),
        }
    }
}

pub fn database(url: &str, log: Option<&str>) -> Result<Database> {
    if let Some(level) = log.filter(|log| ["trace", "debug", "info", "warn", "error"].contains(log))
    {
        let message = "--log names a store, not a level";
        return Err(Error::usage(message, format!("use --log-level {level}")));
    }
    memhold_server::database(url, log).map_err(|why| {
        let hint = match why.starts_with("the PostgreSQL URL") || why.starts_with("a log's name") {
            true => "the form is --postgres postgres://USER@HOST:PORT/DATABASE --log NAME",
            false => "correct that setting or file; one that is not in the URL comes from a PG variable, the service file or ~/.postgresql/",
        };
        Error::usage(why, hint)
    })
}

/// The text without any database URL that has a password. An error may repeat a misplaced argument.
pub fn without_passwords(text: &str) -> String {
    let mask = |word: &str| {
        let at = word.find("postgres://").or(word.find("postgresql://"))?;
        let (_, rest) = word[at..].split_once("://")?;
        let is_in_front = rest.rsplit_once('@').is_some_and(|(user, _)| user.contains(':'));
        (is_in_front || rest.contains("password=")).then(|| format!("{}postgres://…", &word[..at]))
    };
    text.split(' ').map(|word| mask(word).unwrap_or(word.into())).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_url_with_a_password_is_hidden() {
        assert_eq!(
            without_passwords("got 'postgres://u:secret@h/db' here"),
            "got 'postgres://… here"
        );
        assert_eq!(without_passwords("postgresql://h/db?password=secret"), "postgres://…");
        assert_eq!(without_passwords("postgres://u@h:5432/db"), "postgres://u@h:5432/db");
    }
}
