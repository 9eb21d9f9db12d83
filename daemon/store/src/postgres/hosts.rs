//! Opens connections to the primary among the URL's hosts, for the pool.
//!
//! Each address has a deadline of its own, for all from the first packet to the proof that it takes
//! writes. A search starts at the last good host, unless that has since left a statement unanswered.

use std::future::poll_fn;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::lookup_host;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::{AsyncMessage, Client, Config, NoTls, SimpleQueryMessage};

use super::database::{Database, Host};
use super::failure::{FILE_HINT, SILENT_HINT, STANDBY_HINT, describe};
use crate::log::Trouble;

/// One of several hosts gets the daemon's timeout, kept within these bounds.
const SHORTEST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// A host's place in the URL, and one of its addresses. A socket's folder has none.
pub(super) type Server = (usize, Option<IpAddr>);

pub(super) struct Connection {
    pub client: Client,
    pub server: Server,
    /// Whether a commit's wait for a standby was cut short. The server says so only in a warning.
    pub was_warned: Arc<AtomicBool>,
    task: AbortHandle,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Connection {
    fn drive<S, T>(
        server: Server,
        (client, mut connection): (Client, tokio_postgres::Connection<S, T>),
    ) -> Self
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
        T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let was_warned = Arc::new(AtomicBool::new(false));
        let flag = was_warned.clone();
        // A notice is handed over before the replies that follow it, so the flag is set in time.
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await
            {
                if let AsyncMessage::Notice(notice) = message
                    && notice.parsed_severity() == Some(Severity::Warning)
                {
                    tracing::warn!("PostgreSQL warns: {}", notice.message());
                    // Other warnings, such as of a collation's version, come with every connection.
                    let is_cut_short =
                        notice.file().is_none_or(|source| source.ends_with("syncrep.c"));
                    flag.fetch_or(is_cut_short, SeqCst);
                }
            }
        });
        Self { client, server, was_warned, task: task.abort_handle() }
    }

    async fn check_writable(self) -> Result<Self, Trouble> {
        let replies = self.client.simple_query("SHOW transaction_read_only").await;
        let is_off =
            |reply| matches!(reply, SimpleQueryMessage::Row(row) if row.get(0) == Some("off"));
        if replies.map_err(|error| describe(&error))?.into_iter().any(is_off) {
            return Ok(self);
        }
        Err(Trouble { why: "it takes no writes".into(), hint: STANDBY_HINT })
    }
}

pub(super) struct Hosts {
    database: Database,
    /// The daemon's timeout.
    timeout: Duration,
    /// The server to which the last connection was made.
    pub current: watch::Sender<Server>,
    /// A server that is tried last, since a statement found it silent or behind.
    distrusted: Mutex<Option<Server>>,
}

async fn within<T>(
    wait: Duration,
    work: impl Future<Output = Result<T, Trouble>>,
) -> Result<T, Trouble> {
    let silent = |_| Trouble { why: format!("no answer in {wait:.1?}"), hint: SILENT_HINT };
    timeout(wait, work).await.map_err(silent)?
}

async fn addresses(host: &Host) -> Result<Vec<Option<IpAddr>>, Trouble> {
    if host.is_socket() || host.address.is_some() {
        return Ok(vec![host.address]);
    }
    let hint = "check the host's name in the URL or PGHOST";
    let found = lookup_host((&*host.name, host.port)).await;
    let found = found.map_err(|error| Trouble { why: error.to_string(), hint })?;
    Ok(found.map(|address| Some(address.ip())).collect())
}

/// Names each host's failure. The hint is that of a server which answered, and is not just a standby.
fn summary(failures: Vec<(&Host, Trouble)>) -> Trouble {
    let is_absent = |it: &Trouble| it.hint == SILENT_HINT || it.why.contains("error connecting");
    let troubles = failures.iter().map(|(_, trouble)| trouble);
    let best = troubles.min_by_key(|it| (is_absent(it), it.hint == STANDBY_HINT));
    let mut lines: Vec<_> =
        failures.iter().map(|(host, why)| format!("{}:{}: {why}", host.name, host.port)).collect();
    // The order is fixed, so that a failure which lasts is logged once.
    lines.sort();
    lines.dedup();
    Trouble { why: lines.join("; "), hint: best.map_or(SILENT_HINT, |it| it.hint) }
}

impl Hosts {
    pub fn new(database: Database, timeout: Duration) -> Self {
        Self { database, timeout, current: Default::default(), distrusted: Mutex::default() }
    }

    pub fn count(&self) -> usize {
        self.database.hosts.len()
    }

    pub fn distrust(&self, server: Server) {
        if *self.current.borrow() == server {
            *self.distrusted.lock() = Some(server);
        }
    }

    /// A server that is the only one may take as long as the statement that needs it, which is
    /// `patience`.
    pub async fn connect(&self, patience: Duration) -> Result<Connection, Trouble> {
        let (hosts, current) = (&self.database.hosts, *self.current.borrow());
        let is_distrusted = *self.distrusted.lock() == Some(current);
        let wait = |is_only: bool| {
            let shared = self.timeout.clamp(SHORTEST_WAIT, LONGEST_WAIT);
            self.database.connect_timeout.unwrap_or(if is_only { patience } else { shared })
        };
        let mut failures = Vec::new();
        for at in
            (0..hosts.len()).map(|at| (current.0 + usize::from(is_distrusted) + at) % hosts.len())
        {
            let found = within(wait(hosts.len() == 1), addresses(&hosts[at])).await;
            let mut found = found.unwrap_or_else(|why| {
                failures.push((&hosts[at], why));
                Vec::new()
            });
            found.sort_by_key(|address| ((at, *address) == current) == is_distrusted);
            let wait = wait(hosts.len() == 1 && found.len() == 1);
            for address in found {
                match within(wait, self.open((at, address))).await {
                    Ok(connection) => return Ok(self.settle_on(connection)),
                    Err(why) => failures.push((&hosts[at], why)),
                }
            }
        }
        Err(summary(failures))
    }

    fn settle_on(&self, connection: Connection) -> Connection {
        let server = connection.server;
        *self.distrusted.lock() = None;
        let has_moved =
            self.current.send_if_modified(|now| std::mem::replace(now, server) != server);
        if has_moved && self.count() > 1 {
            let Host { name, port, .. } = &self.database.hosts[server.0];
            tracing::info!("PostgreSQL's primary is at {name}:{port}");
        }
        connection
    }

    async fn open(&self, server: Server) -> Result<Connection, Trouble> {
        let host = &self.database.hosts[server.0];
        let mut config = host.config.clone();
        if let Some(address) = server.1 {
            config.hostaddr(address);
        }
        // A socket's folder is on this machine, and PostgreSQL has no TLS there.
        let (first, second) =
            if host.is_socket() { (SslMode::Disable, None) } else { self.database.tls.tries };
        let opened = match (self.open_with(server, config.ssl_mode(first)).await?, second) {
            // pg_hba.conf may let in only connections with TLS, or only those without.
            (Err(refused), Some(second))
                if refused.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION) =>
            {
                let again = self.open_with(server, config.ssl_mode(second)).await?;
                let is_news = |error: &tokio_postgres::Error| {
                    error.code().is_some() && !describe(error).why.contains("pg_hba.conf")
                };
                again.map_err(|error| if is_news(&error) { error } else { refused })
            }
            (opened, _) => opened,
        };
        opened.map_err(|error| describe(&error))?.check_writable().await
    }

    /// The outer error is that of a file which TLS needs.
    async fn open_with(
        &self,
        server: Server,
        config: &Config,
    ) -> Result<Result<Connection, tokio_postgres::Error>, Trouble> {
        if config.get_ssl_mode() == SslMode::Disable {
            return Ok(config.connect(NoTls).await.map(|both| Connection::drive(server, both)));
        }
        let tls = self.database.tls.connector().map_err(|why| Trouble { why, hint: FILE_HINT })?;
        Ok(config.connect(tls).await.map(|both| Connection::drive(server, both)))
    }
}
