//! The hosts of a database and how to log in there, with the name of a log in it.
//!
//! No error here repeats the URL, which may hold a password. A setting that would make a connection
//! safer is obeyed or refused, and never passed over.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslNegotiation};

use super::settings::Settings;
use super::tls::Tls;

pub(super) const APPLICATION: &str = "memhold";
const NAME_BYTES: usize = 63;
const DEFAULT_PORT: u16 = 5432;
/// tokio-postgres would leave a dead connection alone for two hours.
const KEEPALIVE: Duration = Duration::from_secs(30);
/// Debian's and Red Hat's servers have their socket in the first folder, and others in the second.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];
/// Whichever of these is asked for, memhold needs the primary.
const SESSION_KINDS: [&str; 6] =
    ["any", "read-write", "read-only", "primary", "standby", "prefer-standby"];

#[derive(Clone)]
pub(super) struct Host {
    /// A name, an address, or the folder of a socket.
    pub name: String,
    /// The address that is used in place of the name's.
    pub address: Option<IpAddr>,
    pub port: u16,
    pub config: Config,
}

impl Host {
    pub fn is_socket(&self) -> bool {
        self.name.starts_with('/') && self.address.is_none()
    }

    fn is_local(&self) -> bool {
        let is_named = self.name.starts_with('/')
            || self.name == "localhost"
            || self.name.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        is_named && self.address.is_none_or(|address| address.is_loopback())
    }
}

#[derive(Clone)]
pub struct Database {
    pub(super) hosts: Vec<Host>,
    /// The deadline for each address, if the user has set one.
    pub(super) connect_timeout: Option<Duration>,
    pub(super) tls: Tls,
    pub(super) log: String,
}

/// As in libpq, a span of 0 or less is none.
fn span(settings: &Settings, key: &str, unit_ms: u64) -> Result<Option<Duration>, String> {
    let count = settings.number::<i32>(key)?.filter(|count| *count > 0);
    Ok(count.map(|count| Duration::from_millis(count as u64 * unit_ms)))
}

/// Returns the settings that all hosts share.
fn common(settings: &Settings) -> Result<Config, String> {
    let unsupported = ["require_auth", "requirepeer", "sslcrldir"];
    if let Some(key) = unsupported.into_iter().find(|key| settings.text(key).is_some()) {
        return Err(settings.fault(key, "asks for a check that memhold does not have"));
    }
    let modes = [("disable", false), ("prefer", false), ("require", true)];
    if settings.choice("gssencmode", &modes)? == Some(true) {
        return Err(settings.fault("gssencmode", "asks for GSSAPI, which memhold does not have"));
    }
    settings.choice("target_session_attrs", &SESSION_KINDS.map(|kind| (kind, ())))?;

    let mut config = Config::new();
    let user = settings.text("user").or_else(|| whoami::username().ok());
    let user = user.ok_or("the PostgreSQL URL names no user")?;
    config.dbname(settings.text("dbname").unwrap_or(user.clone())).user(user);
    config.application_name(APPLICATION);
    config.keepalives(settings.number::<i32>("keepalives")? != Some(0));
    config.keepalives_idle(span(settings, "keepalives_idle", 1000)?.unwrap_or(KEEPALIVE));
    if let Some(interval) = span(settings, "keepalives_interval", 1000)? {
        config.keepalives_interval(interval);
    }
    let count = settings.number("keepalives_count")?.or(settings.number("keepalives_retries")?);
    if let Some(count) = count.filter(|count| *count > 0) {
        config.keepalives_retries(count);
    }
    if let Some(timeout) = span(settings, "tcp_user_timeout", 1)? {
        config.tcp_user_timeout(timeout);
    }
    if let Some(options) = settings.text("options") {
        config.options(options);
    }
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    if let Some(binding) = settings.choice("channel_binding", &bindings)? {
        config.channel_binding(binding);
    }
    let ways = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
    if let Some(way) = settings.choice("sslnegotiation", &ways)? {
        config.ssl_negotiation(way);
    }
    Ok(config)
}

fn hosts(settings: &Settings) -> Result<Vec<Host>, String> {
    let list = |key| -> Vec<String> {
        settings
            .text(key)
            .iter()
            .flat_map(|all| all.split(','))
            .map(|it| it.trim().into())
            .collect()
    };
    let (names, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
    let count = names.len().max(addresses.len()).max(1);
    if [&names, &addresses].iter().any(|list| !list.is_empty() && list.len() != count) {
        return Err(settings.fault("hostaddr", "must have one address for each host"));
    }
    if ports.len() > 1 && ports.len() != count {
        return Err(settings.fault("port", "must be one port, or one for each host"));
    }
    let (common, mut hosts) = (common(settings)?, Vec::new());
    for at in 0..count {
        let given = |list: &[String], at: usize| list.get(at).filter(|it| !it.is_empty()).cloned();
        let port = given(&ports, if ports.len() == 1 { 0 } else { at });
        let port = port.map_or(Ok(DEFAULT_PORT), |port| port.parse());
        let port = port.map_err(|_| settings.fault("port", "is not a number up to 65535"))?;
        let address = given(&addresses, at).map(|address| address.parse()).transpose();
        let address = address.map_err(|_| settings.fault("hostaddr", "is not an IP address"))?;
        let name = given(&names, at).or(given(&addresses, at));
        let name = name.unwrap_or_else(|| {
            let [usual, other] = SOCKET_FOLDERS;
            (if Path::new(usual).is_dir() { usual } else { other }).into()
        });
        let listed_as = if SOCKET_FOLDERS.contains(&&*name) { "localhost" } else { &name };
        let (database, user) = (common.get_dbname(), common.get_user());
        let wanted = [listed_as, &port.to_string(), database.unwrap_or(""), user.unwrap_or("")];
        let mut config = common.clone();
        if let Some(password) = settings.password(wanted)? {
            config.password(password);
        }
        config.host(&name).port(port);
        hosts.push(Host { name, address, port, config });
    }
    Ok(hosts)
}

impl Database {
    pub const DEFAULT_LOG: &str = "main";

    /// What the URL leaves out is taken from libpq's variables and files.
    pub fn parse(url: &str, log: &str) -> Result<Self, String> {
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
        if log.is_empty() || log.len() > NAME_BYTES || !log.chars().all(is_allowed) {
            return Err(format!("a log's name is 1 to {NAME_BYTES} letters, digits, -, _ and ."));
        }
        let settings = Settings::gather(url)?;
        let hosts = hosts(&settings)?;
        Ok(Self {
            connect_timeout: span(&settings, "connect_timeout", 1000)?,
            tls: Tls::new(&settings, hosts.iter().all(Host::is_local))?,
            log: log.to_lowercase(),
            hosts,
        })
    }

    pub fn log(&self) -> &str {
        &self.log
    }
}
