//! Parses the URL of a database, with the name of a log in it.
//!
//! No error here repeats the URL, which may hold a password. TLS always checks the server's
//! certificate, and is on by default for any host but this machine.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

pub(super) const APPLICATION: &str = "memhold";
const SECOND_AT: &str = "the PostgreSQL URL has a second @; in a password, write it as %40";
const UNKNOWN_MODE: &str =
    "sslmode must be verify-full or disable; require and verify-ca mean verify-full";
const NAME_BYTES: usize = 63;
/// tokio-postgres would leave a dead connection alone for two hours.
const KEEPALIVE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Database {
    pub(super) config: Config,
    /// The TLS set-up, or `None` for a plain connection.
    pub(super) tls: Option<MakeRustlsConnect>,
    pub(super) log: String,
}

fn is_local(host: &Host) -> bool {
    let Host::Tcp(name) = host else { return true };
    name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Takes `sslmode` and `sslrootcert` out of a URL, because tokio-postgres does not read them as
/// libpq does. Returns the rest of the URL, and their values.
fn take_tls(url: &str) -> (String, Option<String>, Option<PathBuf>) {
    // A password may hold a `?` that nobody escaped.
    let after_user = url.find('@').unwrap_or(0);
    let Some(at) = url[after_user..].find('?').map(|at| after_user + at) else {
        return (url.to_owned(), None, None);
    };
    let (mut kept, mut mode, mut roots) = (Vec::new(), None, None);
    for pair in url[at + 1..].split('&').filter(|pair| !pair.is_empty()) {
        let decoded = |value| percent_decode_str(value).decode_utf8_lossy().into_owned();
        match pair.split_once('=') {
            Some(("sslmode", value)) => mode = Some(decoded(value).to_lowercase()),
            Some(("sslrootcert", value)) => roots = Some(decoded(value).into()),
            _ => kept.push(pair),
        }
    }
    (format!("{}?{}", &url[..at], kept.join("&")), mode, roots)
}

impl Database {
    pub const DEFAULT_LOG: &str = "main";

    /// `trust` makes a TLS set-up that trusts the authorities in a file, or else the system's.
    pub fn parse(
        url: &str,
        password: Option<&str>,
        log: &str,
        trust: impl FnOnce(Option<&Path>) -> Result<ClientConfig, String>,
    ) -> Result<Self, String> {
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
        if log.is_empty() || log.len() > NAME_BYTES || !log.chars().all(is_allowed) {
            return Err(format!("a log's name is 1 to {NAME_BYTES} letters, digits, -, _ and ."));
        }
        let url = url.trim();
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err("the PostgreSQL URL does not start with postgres://".into());
        }
        let (url, mode, roots) = take_tls(url);
        let mut config: Config = url.parse().map_err(|error: tokio_postgres::Error| {
            // Past a second `@`, what the cause quotes may be part of the password.
            match std::error::Error::source(&error).filter(|_| url.matches('@').count() < 2) {
                Some(cause) => format!("the PostgreSQL URL is not valid: {cause}"),
                None => SECOND_AT.into(),
            }
        })?;
        let is_odd = |host: &Host| matches!(host, Host::Tcp(name) if name.contains('@'));
        let is_split = config.get_dbname().is_some_and(|name| name.contains('@'));
        if is_split || config.get_hosts().iter().any(is_odd) {
            return Err(SECOND_AT.into());
        }
        if config.get_hosts().is_empty() {
            return Err("the PostgreSQL URL names no host".into());
        }
        let is_near = config.get_hosts().iter().all(is_local)
            && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        let has_tls = match mode.as_deref() {
            None => roots.is_some() || !is_near,
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            Some(_) => return Err(UNKNOWN_MODE.into()),
        };
        let roots = roots.filter(|roots| roots != Path::new("system"));
        let tls = has_tls.then(|| trust(roots.as_deref())).transpose()?.map(|mut tls| {
            tls.alpn_protocols = vec![b"postgresql".into()];
            MakeRustlsConnect::new(tls)
        });
        if let Some(password) = password.filter(|_| config.get_password().is_none()) {
            config.password(password);
        }
        config
            .ssl_mode(if has_tls { SslMode::Require } else { SslMode::Disable })
            .application_name(APPLICATION)
            .target_session_attrs(TargetSessionAttrs::ReadWrite)
            .keepalives_idle(KEEPALIVE);
        Ok(Self { config, tls, log: log.to_lowercase() })
    }

    pub fn log(&self) -> &str {
        &self.log
    }
}
