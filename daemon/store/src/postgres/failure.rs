//! What became of a statement that failed, and the hint that names its cause.

use std::error::Error as _;
use std::io;

use tokio_postgres::error::{Severity, SqlState};

use crate::log::{AppendError, Error, Trouble};

pub(super) const SILENT_HINT: &str = "check that the host is up, that no firewall drops its packets, and that the port is PostgreSQL's";
pub(super) const SLOW_HINT: &str = "check that the server and its synchronous standby are up; if it is only slow, raise --failover-after";
pub(super) const STANDBY_HINT: &str = "add the primary to the URL, or promote this standby, or turn default_transaction_read_only off";
pub(super) const FILE_HINT: &str =
    "check the files that sslrootcert, sslcrl, sslcert and sslkey name";
const NAME_HINT: &str = "use a name that the certificate has, with hostaddr for its address, or give sslrootcert with sslmode=verify-ca";
const EXPIRED_HINT: &str = "renew the certificate, or check this machine's clock";
const BROKEN_HINT: &str = "check that the server is up, and that the port is PostgreSQL's";
const OTHER_HINT: &str = "see PostgreSQL's own log";

/// Each hint follows a sign of its cause, which is an error's code or some of its words. The first
/// that matches counts.
const HINTS: &[(&str, &str)] = &[
    ("28P01", "check the user, and the password in the URL, PGPASSWORD or ~/.pgpass"),
    ("password missing", "give the password in the URL, PGPASSWORD or ~/.pgpass"),
    ("valid client certificate", "name this daemon's certificate and key with sslcert and sslkey"),
    ("certificate authentication failed", "the common name in sslcert must be the user's"),
    (
        "pg_hba.conf",
        "let this host, user and database in with a line of pg_hba.conf, or change sslmode to fit one",
    ),
    ("28000", "check the user in the URL or PGUSER, and that its role may log in"),
    ("3D000", "create the database, or check its name in the URL or PGDATABASE"),
    ("must be owner", "start a daemon once as the role that owns the tables, which completes them"),
    ("42501", "the role needs CREATE on the database, or else to own the schema memhold"),
    ("53300", "raise max_connections, or put PgBouncer between; a daemon opens up to 10"),
    ("53100", "make room on PostgreSQL's disk"),
    ("57P03", "wait until PostgreSQL has started"),
    ("55P03", "another session holds a lock on memhold's tables; pg_stat_activity shows which"),
    ("25006", STANDBY_HINT),
    ("does not support TLS", "turn ssl on in PostgreSQL, or add sslmode=disable to the URL"),
    ("not valid for name", NAME_HINT),
    ("NotValidForName", NAME_HINT),
    ("Revoked", "the server's certificate is in the file of revoked ones; give it a new one"),
    ("Expired", EXPIRED_HINT),
    ("expired", EXPIRED_HINT),
    ("ValidYet", "check this machine's clock"),
    ("not valid yet", "check this machine's clock"),
    (
        "invalid peer certificate",
        "name the server's authority, or its own certificate, with sslrootcert",
    ),
    (
        "received fatal alert",
        "check that the server's ssl_ca_file has the authority of sslcert, and that it speaks TLS 1.2 or later",
    ),
    (
        "channel binding",
        "the server must use TLS and SCRAM, or else take channel_binding=require out",
    ),
    (
        "error connecting to server",
        "check that PostgreSQL is running, and the host and port in the URL, PGHOST or PGPORT",
    ),
    ("connection closed", BROKEN_HINT),
    ("error communicating", BROKEN_HINT),
];

#[derive(Debug)]
pub(super) enum Failure {
    NotSent(Trouble),
    /// Nothing was done, or it was rolled back.
    Refused(SqlState, Trouble),
    Unknown(Trouble),
}

/// Describes an error without its detail, which can quote a row and so a page.
pub(super) fn describe(error: &tokio_postgres::Error) -> Trouble {
    let why = match (error.as_db_error(), error.source()) {
        (Some(said), _) => said.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    };
    let code = error.code().map(SqlState::code);
    let known = HINTS.iter().copied().find(|(sign, _)| code == Some(sign) || why.contains(sign));
    Trouble { why, hint: known.map_or(OTHER_HINT, |(_, hint)| hint) }
}

impl Failure {
    pub fn of(error: &tokio_postgres::Error) -> Self {
        // A pooler that has lost its server says so with an error of class 08.
        let said = error.as_db_error().filter(|said| {
            said.parsed_severity() == Some(Severity::Error) && !said.code().code().starts_with("08")
        });
        match said {
            Some(said) => Self::Refused(said.code().clone(), describe(error)),
            None => Self::Unknown(describe(error)),
        }
    }

    fn trouble(self) -> Trouble {
        let (what, Trouble { why, hint }) = match self {
            Self::NotSent(trouble) => ("cannot connect to PostgreSQL", trouble),
            Self::Refused(_, trouble) => ("PostgreSQL refused", trouble),
            Self::Unknown(trouble) => ("PostgreSQL did not confirm", trouble),
        };
        Trouble { why: format!("{what}: {why}"), hint }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Unreachable(failure.trouble())
    }
}

impl From<Failure> for AppendError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Unknown(_) => Self::Unknown(io::Error::other(failure.trouble())),
            Failure::Refused(SqlState::DISK_FULL, _) => {
                Self::NotApplied(io::Error::new(io::ErrorKind::StorageFull, failure.trouble()))
            }
            _ => Self::NotApplied(io::Error::other(failure.trouble())),
        }
    }
}

/// An error of the driver's reaches this only when a row is not of the shape that its statement
/// gives.
impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Damaged(format!("a table in PostgreSQL has been altered: {}", describe(&error)))
    }
}
