//! The settings of a connection, gathered as libpq gathers them: from the URL, then from a service
//! file, then from the `PG` variables. `database.rs` and `tls.rs` act on them.

use std::collections::BTreeMap;
use std::env;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::url;

/// Each setting of libpq's, and its variable if it has one. Some make no difference to memhold, and
/// are here so that a URL which `psql` takes is not refused.
const KNOWN: &[(&str, &str)] = &[
    ("application_name", ""),
    ("channel_binding", "PGCHANNELBINDING"),
    ("client_encoding", ""),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("fallback_application_name", ""),
    ("gssdelegation", ""),
    ("gssencmode", "PGGSSENCMODE"),
    ("gsslib", ""),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("keepalives", ""),
    ("keepalives_count", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_retries", ""),
    ("krbsrvname", ""),
    ("load_balance_hosts", ""),
    ("max_protocol_version", ""),
    ("min_protocol_version", ""),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("requiressl", "PGREQUIRESSL"),
    ("service", "PGSERVICE"),
    ("ssl", ""),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcompression", ""),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslkey", "PGSSLKEY"),
    ("sslkeylogfile", ""),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslpassword", ""),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", ""),
    ("tcp_user_timeout", ""),
    ("user", "PGUSER"),
];
const IN_URL: &str = "the URL";

fn known(key: &str) -> Option<&'static str> {
    KNOWN.iter().copied().map(|(key, _)| key).find(|known| *known == key)
}

pub(super) fn unusable(file: &Path, why: impl std::fmt::Display) -> String {
    format!("cannot use {}: {why}", file.display())
}

/// Reads a file of settings, as any editor may have saved it.
pub(super) fn read_file(file: &Path) -> Result<Vec<u8>, String> {
    let bytes = std::fs::read(file).map_err(|why| unusable(file, why))?;
    Ok(bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&bytes).to_vec())
}

/// Returns a file in the user's home folder, if it is there.
pub(super) fn in_home(name: &str) -> Option<PathBuf> {
    env::home_dir().map(|home| home.join(name)).filter(|file| file.exists())
}

/// Returns the settings under `[name]`, in the user's service file or else in the system's.
fn service(name: &str) -> Result<Vec<(&'static str, Vec<u8>)>, String> {
    let own = env::var_os("PGSERVICEFILE").map(PathBuf::from).or(in_home(".pg_service.conf"));
    let folder = env::var_os("PGSYSCONFDIR").unwrap_or("/etc/postgresql-common".into());
    let system = Some(Path::new(&folder).join("pg_service.conf")).filter(|file| file.exists());
    for file in own.into_iter().chain(system) {
        let text = String::from_utf8_lossy(&read_file(&file)?).into_owned();
        let lines = (1..).zip(text.lines().map(str::trim));
        let mut lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        if lines.any(|(_, line)| line.starts_with(&format!("[{name}]"))) {
            let pair = |(number, line): (usize, &str)| {
                let (key, value) = line.split_once('=').unwrap_or_default();
                let why = || format!("line {number} of {} is no setting", file.display());
                Ok((known(key.trim()).ok_or_else(why)?, value.trim().into()))
            };
            return lines.take_while(|(_, line)| !line.starts_with('[')).map(pair).collect();
        }
    }
    Err(format!("no service file defines the service {name}"))
}

/// Splits a line of a password file at each `:` that has no `\` before it.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut chars) = (Vec::new(), String::new(), line.chars());
    while let Some(next) = chars.next() {
        match next {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.extend(chars.next()),
            _ => field.push(next),
        }
    }
    fields.push(field);
    fields
}

/// Each value, and where it was given.
pub(super) struct Settings(BTreeMap<&'static str, (Vec<u8>, &'static str)>);

impl Settings {
    pub fn gather(url: &str) -> Result<Self, String> {
        // A blank in a template must not switch off what a variable asks for. A blank `sslmode` stays,
        // and is refused.
        let is_given = |(key, value): &(&str, Vec<u8>)| !value.is_empty() || *key == "sslmode";
        let given = url::parse(url, known)?
            .into_iter()
            .filter(is_given)
            .map(|(key, value)| (key, (value, IN_URL)));
        let mut settings = Self(given.collect());
        if let Some(name) = settings.text("service").or(env::var("PGSERVICE").ok())
            && !name.is_empty()
        {
            for (key, value) in service(&name)?.into_iter().filter(is_given) {
                settings.0.entry(key).or_insert((value, "the service file"));
            }
        }
        for (key, variable) in KNOWN.iter().copied().filter(|(_, variable)| !variable.is_empty()) {
            if let Some(value) = env::var_os(variable).filter(|value| !value.is_empty()) {
                settings.0.entry(key).or_insert((value.into_vec(), variable));
            }
        }
        Ok(settings)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.0.get(key).map(|(value, _)| String::from_utf8_lossy(value).into_owned())
    }

    pub fn is_in_url(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|(_, origin)| *origin == IN_URL)
    }

    /// Says what is wrong with a setting, and where it was given. The value may be part of a password.
    pub fn fault(&self, key: &str, what: &str) -> String {
        format!("{key}, in {}, {what}", self.0.get(key).map_or(IN_URL, |(_, origin)| origin))
    }

    pub fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>, String> {
        let parsed = self.text(key).map(|text| text.trim().parse()).transpose();
        parsed.map_err(|_| self.fault(key, "is not a whole number"))
    }

    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>, String> {
        let Some(given) = self.text(key) else { return Ok(None) };
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(given.trim()));
        let names = Vec::from_iter(choices.iter().map(|(name, _)| *name)).join(", ");
        let fault = || self.fault(key, &format!("must be one of {names}"));
        found.map(|(_, value)| Some(*value)).ok_or_else(fault)
    }

    /// The path is absolute, because a daemon in the background leaves its working directory.
    pub fn file(&self, key: &str) -> Result<Option<PathBuf>, String> {
        let absolute = self.text(key).map(std::path::absolute).transpose();
        absolute.map_err(|why| self.fault(key, &format!("cannot be found: {why}")))
    }

    /// Returns the password that is given, or else the first in the password file for this host, port,
    /// database and user.
    pub fn password(&self, wanted: [&str; 4]) -> Result<Option<Vec<u8>>, String> {
        if let Some((password, _)) = self.0.get("password") {
            return Ok(Some(password.clone()));
        }
        let file = self.file("passfile")?.or(in_home(".pgpass"));
        // As in libpq, a file that cannot be read holds no password.
        let bytes = file.and_then(|file| read_file(&file).ok()).unwrap_or_default();
        let matches = |fields: &Vec<String>| {
            fields.len() > 4
                && fields.iter().zip(wanted).all(|(it, wanted)| it == "*" || it == wanted)
        };
        let line = String::from_utf8_lossy(&bytes).lines().map(fields).find(matches);
        Ok(line.map(|mut fields| fields.swap_remove(4).into_bytes()))
    }
}
