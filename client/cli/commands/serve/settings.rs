//! The daemon's settings. Each is a flag, a variable and a key of the config file, in that order of
//! precedence. The file's values go through the flags' own parsers, so the three cannot differ.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{BoolishValueParser, EnumValueParser, PathBufValueParser};
use clap::{Args, FromArgMatches};
use memhold_model::limits;
use toml::Value;
use tracing::level_filters::LevelFilter;

use super::embeddings::{self, Embeddings};
use crate::logging::{self, Format};
use crate::postgres::PostgresFlags;
use crate::setting::{Setting, optional};
use crate::{Error, Result, input, parse};

const FILE_BYTES: usize = 1 << 20;
const PATH_KEYS: [&str; 4] = ["data", "tls_cert", "tls_key", "peer_ca_file"];

#[derive(Default, clap::Args)]
pub struct Settings {
    /// Where to listen; port 0 picks a free one [default: 127.0.0.1:7411]
    #[arg(long, value_name = "HOST:PORT", env = "MEMHOLD_LISTEN")]
    #[arg(value_parser = optional(listen), default_value = "", hide_default_value = true)]
    pub listen: Setting<String>,
    /// Serve TLS with the certificates in this PEM file, the daemon's own first
    #[arg(long, value_name = "FILE", env = "MEMHOLD_TLS_CERT")]
    #[arg(value_parser = optional(PathBufValueParser::new()), default_value = "", hide_default_value = true)]
    pub tls_cert: Setting<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", env = "MEMHOLD_TLS_KEY")]
    #[arg(value_parser = optional(PathBufValueParser::new()), default_value = "", hide_default_value = true)]
    pub tls_key: Setting<PathBuf>,
    /// Serve TLS with a certificate that the daemon makes itself, and that invitations carry
    #[arg(long, value_name = "BOOL", env = "MEMHOLD_TLS_AUTO", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    #[arg(value_parser = optional(BoolishValueParser::new()), default_value = "", hide_default_value = true)]
    pub tls_auto: Setting<bool>,
    /// Listen beyond loopback without TLS, as behind a proxy that has it
    #[arg(long, value_name = "BOOL", env = "MEMHOLD_ALLOW_PLAINTEXT", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    #[arg(value_parser = optional(BoolishValueParser::new()), default_value = "", hide_default_value = true)]
    pub allow_plaintext: Setting<bool>,
    /// A name by which browsers reach the console, beside localhost, addresses and the certificate's
    #[arg(long, value_name = "HOST", env = "MEMHOLD_ALLOW_HOST", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// A web origin whose pages may call the daemon, such as https://app.example
    #[arg(long, value_name = "ORIGIN", env = "MEMHOLD_ALLOW_ORIGIN", value_delimiter = ',')]
    #[arg(value_parser = optional(origin))]
    allow_origin: Vec<Setting<String>>,
    /// Refuse writes once the log has reached this size, such as 10GiB
    #[arg(long, value_name = "SIZE", env = "MEMHOLD_QUOTA")]
    #[arg(value_parser = optional(parse::size), default_value = "", hide_default_value = true)]
    pub quota: Setting<u64>,
    /// The memory that requests, replies and caches may take in all, from 256MiB [default: 1GiB]
    #[arg(long, value_name = "SIZE", env = "MEMHOLD_MEMORY")]
    #[arg(value_parser = optional(memory), default_value = "", hide_default_value = true)]
    pub memory: Setting<u64>,
    /// Erase the text of versions that were replaced this long ago, and of sources as old, such as
    /// 90d [default: forever]
    #[arg(long, value_name = "DURATION", env = "MEMHOLD_RETENTION")]
    #[arg(value_parser = optional(retention), default_value = "", hide_default_value = true)]
    retention: Setting<Duration>,
    /// Search by meaning too: local, local:NAME for a model on Hugging Face, local:FOLDER, or
    /// openai:NAME [default: off]
    #[arg(long, value_name = "MODEL", env = "MEMHOLD_EMBEDDINGS")]
    #[arg(value_parser = optional(embeddings::parse), default_value = "", hide_default_value = true)]
    pub embeddings: Setting<Embeddings>,
    /// With openai:NAME: the server, such as http://127.0.0.1:11434/v1 [default: OPENAI_BASE_URL, or OpenAI's]
    #[arg(long, value_name = "URL", env = "MEMHOLD_EMBEDDINGS_URL")]
    #[arg(value_parser = optional(embeddings::url), default_value = "", hide_default_value = true)]
    pub embeddings_url: Setting<String>,
    #[command(flatten)]
    pub postgres: PostgresFlags,
    /// Where invited members, and with --postgres the other daemons, reach this one [default: where it listens]
    #[arg(long, value_name = "URL", env = "MEMHOLD_ADVERTISE")]
    #[arg(value_parser = optional(advertise), default_value = "", hide_default_value = true)]
    pub advertise: Setting<String>,
    /// With --postgres: trust the authorities in this PEM file for the other daemons' certificates
    #[arg(long, value_name = "FILE", env = "MEMHOLD_PEER_CA_FILE")]
    #[arg(value_parser = optional(PathBufValueParser::new()), default_value = "", hide_default_value = true)]
    pub peer_ca_file: Setting<PathBuf>,
    /// With --postgres: how long the leader, or PostgreSQL, may be silent, from 500ms to 10m
    /// [default: 2s]
    #[arg(long, value_name = "DURATION", env = "MEMHOLD_FAILOVER_AFTER")]
    #[arg(value_parser = optional(failover), default_value = "", hide_default_value = true)]
    pub failover_after: Setting<Duration>,
    /// How much to say on stderr: off, error, warn, info, debug or trace [default: info]
    #[arg(long, value_name = "LEVEL", env = "MEMHOLD_LOG_LEVEL")]
    #[arg(value_parser = optional(logging::level), default_value = "", hide_default_value = true)]
    pub log_level: Setting<LevelFilter>,
    /// The form of what it says there [default: text]
    #[arg(long, value_name = "FORMAT", env = "MEMHOLD_LOG_FORMAT", ignore_case = true)]
    #[arg(value_parser = optional(EnumValueParser::<Format>::new()), default_value = "", hide_default_value = true)]
    pub log_format: Setting<Format>,
}

fn listen(text: &str) -> std::result::Result<String, &'static str> {
    let parts = text.rsplit_once(':');
    let is_whole =
        parts.is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
    is_whole.then(|| text.to_owned()).ok_or("write it as HOST:PORT, such as 127.0.0.1:7411")
}

fn advertise(text: &str) -> std::result::Result<String, &'static str> {
    let url = text.trim().trim_end_matches('/');
    let place = ["http://", "https://"].iter().find_map(|scheme| url.strip_prefix(scheme));
    let is_plain =
        |place: &&str| place.chars().all(|it| it.is_ascii_alphanumeric() || ".-_:[]".contains(it));
    let place = place.filter(is_plain).and_then(|place| listen(place).ok());
    place.map(|_| url.to_owned()).ok_or("write it as https://HOST:PORT or http://HOST:PORT")
}

fn memory(text: &str) -> std::result::Result<u64, String> {
    let bytes = parse::size(text)?;
    (bytes >= limits::MEMORY_BYTES_MIN)
        .then_some(bytes)
        .ok_or_else(|| "it is at least 256MiB".into())
}

fn failover(text: &str) -> std::result::Result<Duration, String> {
    let span = parse::duration(text)?;
    let is_fit = (Duration::from_millis(500)..=Duration::from_secs(600)).contains(&span);
    is_fit.then_some(span).ok_or_else(|| "it is from 500ms to 10m".into())
}

/// A bare number is refused: days that were taken for seconds would erase everything.
fn retention(text: &str) -> std::result::Result<Duration, &'static str> {
    match humantime::parse_duration(text) {
        _ if text.eq_ignore_ascii_case("forever") => Ok(Duration::MAX),
        Ok(span) if span >= Duration::from_secs(1) => Ok(span),
        Ok(_) if text.trim() != "0" => Err("it is at least 1s; to keep everything, write forever"),
        _ => Err("write it with its unit, as 12h, 90d or 1y, or write forever"),
    }
}

/// Returns an origin as a browser sends it: in lower case, and without its scheme's usual port.
fn origin(text: &str) -> std::result::Result<String, &'static str> {
    let read = || {
        let url: http::Uri = text.to_lowercase().parse().ok()?;
        let (scheme, authority) = (url.scheme_str()?, url.authority()?.as_str());
        let usual_port = if scheme == "https" { ":443" } else { ":80" };
        let is_bare = url.path() == "/" && url.query().is_none() && !authority.contains(['*', '@']);
        is_bare.then(|| format!("{scheme}://{}", authority.trim_end_matches(usual_port)))
    };
    read().ok_or("write it as https://HOST or http://HOST:PORT, with no path and no *")
}

fn word(key: &str, value: Value, folder: &Path) -> Option<OsString> {
    Some(match value {
        Value::String(text) if PATH_KEYS.contains(&key) && !text.trim().is_empty() => {
            folder.join(text.trim()).into()
        }
        Value::String(text) => text.trim().into(),
        Value::Integer(number) => number.to_string().into(),
        Value::Boolean(is) => is.to_string().into(),
        Value::Array(items) if ["allow_host", "allow_origin"].contains(&key) => {
            items.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.join(",").into()
        }
        _ => return None,
    })
}

impl Settings {
    pub fn hosts(&self) -> Vec<String> {
        let hosts = self.allow_host.iter().map(|host| host.trim().to_owned());
        hosts.filter(|host| !host.is_empty()).collect()
    }

    pub fn origins(&self) -> Vec<String> {
        self.allow_origin.iter().flatten().cloned().collect()
    }

    pub fn retention(&self) -> Option<Duration> {
        self.retention.filter(|span| *span != Duration::MAX)
    }

    /// Fills in from a config file what these settings leave out. Also returns the file's data
    /// folder.
    pub fn over(self, file: &Path) -> Result<(Self, Option<PathBuf>)> {
        let command = Self::augment_args(clap::Command::new("serve").no_binary_name(true));
        let command = command.mut_args(|flag| flag.env(None));
        let flags = command.get_arguments().map(|flag| flag.get_id().as_str());
        let keys: Vec<_> = ["data"].into_iter().chain(flags).collect();
        let flaw = |flaw: String| {
            let hint = format!("its keys are {}", keys.join(", "));
            Error::usage(format!("{}: {flaw}", file.display()), hint)
        };
        let text = input::document(Some(file), FILE_BYTES)?;
        let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let line = 1 + before.matches('\n').count();
            flaw(format!("line {line} is not TOML: {}", error.message()))
        })?;
        let mut words = Vec::new();
        let mut data = None;
        let mut seen = Vec::new();
        for (written, value) in table {
            let key = written.to_lowercase().replace('-', "_");
            if !keys.contains(&&*key) {
                return Err(flaw(format!("there is no setting {written:?}")));
            }
            if seen.contains(&key) {
                return Err(flaw(format!("it sets {key} twice")));
            }
            let value = word(&key, value, file.parent().unwrap_or(Path::new("")));
            let value = value.ok_or_else(|| flaw(format!("{key} has the wrong kind of value")))?;
            if key == "data" {
                data = (!value.is_empty()).then(|| value.into());
            } else {
                let flag = format!("--{}=", key.replace('_', "-"));
                words.push(OsString::from_iter([flag.into(), value]));
            }
            seen.push(key);
        }
        let matches = command.clone().try_get_matches_from(words);
        let file = matches.and_then(|it| Self::from_arg_matches(&it)).map_err(|error| {
            let message =
                format!("{}: {}", file.display(), Error::from(error).into_refusal().message);
            Error::usage(message, "a key takes what the flag of its name does")
        })?;
        let (has_hosts, has_origins) = (!self.hosts().is_empty(), !self.origins().is_empty());
        let settings = Self {
            allow_host: if has_hosts { self.allow_host } else { file.allow_host },
            allow_origin: if has_origins { self.allow_origin } else { file.allow_origin },
            listen: self.listen.or(file.listen),
            tls_cert: self.tls_cert.or(file.tls_cert),
            tls_key: self.tls_key.or(file.tls_key),
            tls_auto: self.tls_auto.or(file.tls_auto),
            allow_plaintext: self.allow_plaintext.or(file.allow_plaintext),
            quota: self.quota.or(file.quota),
            memory: self.memory.or(file.memory),
            retention: self.retention.or(file.retention),
            embeddings: self.embeddings.or(file.embeddings),
            embeddings_url: self.embeddings_url.or(file.embeddings_url),
            postgres: PostgresFlags {
                postgres: self.postgres.postgres.or(file.postgres.postgres),
                log: self.postgres.log.or(file.postgres.log),
            },
            advertise: self.advertise.or(file.advertise),
            peer_ca_file: self.peer_ca_file.or(file.peer_ca_file),
            failover_after: self.failover_after.or(file.failover_after),
            log_level: self.log_level.or(file.log_level),
            log_format: self.log_format.or(file.log_format),
        };
        Ok((settings, data))
    }
}
