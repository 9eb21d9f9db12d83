//! The connections to PostgreSQL that the rest of this folder uses, and what became of a statement.
//!
//! Every statement is unnamed and is its own transaction, so a pooler in transaction mode can stand
//! between, and a daemon that is paused holds no lock. None is ever cancelled: a commit that is
//! cancelled while it waits for a standby reports success.

use std::error::Error as _;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::{Builder, Handle};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout_at};
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, Client, NoTls, Row};

use super::database::Database;
use crate::log::Error;

/// Reads share this many connections. The few writers have their own.
const READERS: usize = 6;

/// A condition that always holds, for the `WHERE` of every write. It makes the commit reach the
/// disk and its warning reach us, whatever the server's defaults. It also bounds the wait for a
/// lock: a statement that is given up goes on in the server, so later ones must not queue behind it
/// without end.
macro_rules! guarded {
    () => {
        "(SELECT set_config('lock_timeout', '1s', true) || set_config('client_min_messages', 'warning', true)
           || set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)) <> ''"
    };
}
pub(super) use guarded;

pub(super) type Parameters<'a> = [(&'a (dyn ToSql + Sync), Type)];

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("cannot reach PostgreSQL: {0}")]
    NotSent(String),
    /// Nothing was done, or it was rolled back.
    #[error("PostgreSQL refused: {1}")]
    Refused(SqlState, String),
    #[error("PostgreSQL did not confirm: {0}")]
    Unknown(String),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Unreachable(failure.to_string())
    }
}

/// An error of the driver's reaches this only when a row is not of the shape that its statement
/// gives.
impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Damaged(format!("a table in PostgreSQL has been altered: {}", describe(&error)))
    }
}

/// Describes an error without its detail, which can quote a row and so a page.
fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(said), _) => said.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl Failure {
    fn of(error: &tokio_postgres::Error) -> Self {
        // A pooler that has lost its server says so with an error of class 08.
        let said = error.as_db_error().filter(|said| {
            said.parsed_severity() == Some(Severity::Error) && !said.code().code().starts_with("08")
        });
        match said {
            Some(said) => Self::Refused(said.code().clone(), describe(error)),
            None => Self::Unknown(describe(error)),
        }
    }
}

struct Connection {
    client: Client,
    /// Whether a commit's wait for a standby was cut short. The server says so only in a warning.
    was_warned: Arc<AtomicBool>,
    task: AbortHandle,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Connection {
    fn drive<S, T>((client, mut connection): (Client, tokio_postgres::Connection<S, T>)) -> Self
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
        Self { client, was_warned, task: task.abort_handle() }
    }
}

pub(super) struct Pool {
    database: Database,
    idle: Mutex<Vec<Connection>>,
    readers: Semaphore,
    /// A thread of its own drives the sockets, so that no load on the daemon's runtime delays a
    /// heartbeat.
    pub runtime: Handle,
    _stop: oneshot::Sender<()>,
}

impl Pool {
    pub fn new(mut database: Database, timeout: Duration) -> Result<Self, Error> {
        // Connecting gets half of the timeout, so that there is time left for a second host.
        if database.config.get_connect_timeout().is_none() {
            database.config.connect_timeout(timeout / 2);
        }
        let failed = || Error::io("start", "a thread");
        let runtime = Builder::new_current_thread().enable_all().build().map_err(failed())?;
        let handle = runtime.handle().clone();
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("postgres".into());
        thread.spawn(move || runtime.block_on(stopped)).map_err(failed())?;
        let readers = Semaphore::new(READERS);
        Ok(Self { database, idle: Mutex::default(), readers, runtime: handle, _stop: stop })
    }

    /// Runs work that uses the pool on the calling thread, whichever that is.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        let _context = self.runtime.enter();
        futures_executor::block_on(tokio::task::coop::unconstrained(work))
    }

    async fn connect(&self) -> Result<Connection, tokio_postgres::Error> {
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(|it| !it.client.is_closed());
        let Database { config, tls, .. } = &self.database;
        Ok(match (idle, tls) {
            (Some(idle), _) => idle,
            (None, Some(tls)) => Connection::drive(config.connect(tls.clone()).await?),
            (None, None) => Connection::drive(config.connect(NoTls).await?),
        })
    }

    async fn with<T>(
        &self,
        timeout: Duration,
        run: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Failure> {
        let deadline = Instant::now() + timeout;
        let late = || format!("no answer in {timeout:.1?}");
        let connection = timeout_at(deadline, self.connect()).await;
        let connection = connection.map_err(|_| Failure::NotSent(late()))?;
        let connection = connection.map_err(|error| match error.code() {
            Some(code) => Failure::Refused(code.clone(), describe(&error)),
            None => Failure::NotSent(describe(&error)),
        })?;
        let outcome = match timeout_at(deadline, run(&connection.client)).await {
            Err(_) => Err(Failure::Unknown(late())),
            Ok(_) if connection.was_warned.load(SeqCst) => {
                Err(Failure::Unknown("a commit stopped waiting for its standby".into()))
            }
            Ok(outcome) => outcome.map_err(|error| Failure::of(&error)),
        };
        match &outcome {
            Ok(_) => self.idle.lock().push(connection),
            // The idle connections lead to the same server, and each would cost a wait of its own.
            Err(Failure::Unknown(_)) => self.idle.lock().clear(),
            Err(_) => {}
        }
        outcome
    }

    /// Runs one statement. `Ok` means that what it wrote is as durable as the server is set to make
    /// it.
    pub async fn run(
        &self,
        timeout: Duration,
        statement: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<Row>, Failure> {
        self.with(timeout, async |client| client.query_typed(statement, parameters).await).await
    }

    pub async fn script(&self, timeout: Duration, statements: &str) -> Result<(), Failure> {
        self.with(timeout, async |client| client.batch_execute(statements).await).await
    }

    /// Runs a statement that many threads may want at once, and that can be repeated.
    pub fn read(
        &self,
        timeout: Duration,
        statement: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<Row>, Failure> {
        self.block_on(async {
            let turn = tokio::time::timeout(timeout, self.readers.acquire()).await;
            let _turn = turn.map_err(|_| Failure::NotSent("every connection is busy".into()))?;
            self.run(timeout, statement, parameters).await
        })
    }
}
