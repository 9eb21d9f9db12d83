//! The connections to PostgreSQL on which the rest of this folder runs its statements.
//!
//! Every statement is unnamed and is its own transaction, so a pooler in transaction mode can stand
//! between, and a daemon that is paused holds no lock. None is ever cancelled: a commit that is
//! cancelled while it waits for a standby reports success.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{Semaphore, oneshot};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};

use super::database::Database;
use super::failure::{Failure, SLOW_HINT};
use super::hosts::{Connection, Hosts};
use crate::log::{Error, Trouble};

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

enum Query<'a> {
    One(&'a str, &'a Parameters<'a>),
    Script(&'a str),
}

pub(super) struct Pool {
    pub hosts: Hosts,
    idle: Mutex<Vec<Connection>>,
    readers: Semaphore,
    /// Whether the server's default isolation has turned out to be stricter than read committed.
    is_strict: AtomicBool,
    /// A thread of its own drives the sockets, so that no load on the daemon's runtime delays a
    /// heartbeat.
    pub runtime: Handle,
    _stop: oneshot::Sender<()>,
}

fn unconfirmed(why: impl Into<String>) -> Failure {
    Failure::Unknown(Trouble { why: why.into(), hint: SLOW_HINT })
}

impl Pool {
    pub fn new(database: Database, timeout: Duration) -> Result<Self, Error> {
        let failed = || Error::io("start", "a thread");
        let runtime = Builder::new_current_thread().enable_all().build().map_err(failed())?;
        let handle = runtime.handle().clone();
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("postgres".into());
        thread.spawn(move || runtime.block_on(stopped)).map_err(failed())?;
        if let Some(warning) = &database.tls.warning {
            tracing::warn!("{warning}");
        }
        Ok(Self {
            hosts: Hosts::new(database, timeout),
            idle: Mutex::default(),
            readers: Semaphore::new(READERS),
            is_strict: false.into(),
            runtime: handle,
            _stop: stop,
        })
    }

    /// Runs work that uses the pool on the calling thread, whichever that is.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        let _context = self.runtime.enter();
        futures_executor::block_on(tokio::task::coop::unconstrained(work))
    }

    /// Has the next statement look for a server anew, and try the present one last.
    pub fn distrust_host(&self) {
        let current = *self.hosts.current.borrow();
        self.hosts.distrust(current);
        self.idle.lock().clear();
    }

    async fn connection(&self, timeout: Duration) -> Result<Connection, Failure> {
        let current = *self.hosts.current.borrow();
        let is_usable = |it: &Connection| it.server == current && !it.client.is_closed();
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(is_usable);
        match idle {
            Some(idle) => Ok(idle),
            None => self.hosts.connect(timeout).await.map_err(Failure::NotSent),
        }
    }

    async fn send(
        &self,
        client: &Client,
        query: &Query<'_>,
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        let (statement, parameters) = match *query {
            Query::Script(script) => {
                return client.batch_execute(script).await.map(|()| Vec::new());
            }
            Query::One(statement, parameters) => (statement, parameters),
        };
        if !self.is_strict.load(Relaxed) {
            match client.query_typed(statement, parameters).await {
                Err(error) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {
                    self.is_strict.store(true, Relaxed)
                }
                outcome => return outcome,
            }
        }
        // Through a pooler, a setting of the session would reach other programs' transactions. The
        // three requests leave together, so the transaction waits for no round trip.
        let (_, rows, committed) = tokio::join!(
            biased;
            client.batch_execute("BEGIN ISOLATION LEVEL READ COMMITTED"),
            client.query_typed(statement, parameters),
            client.batch_execute("COMMIT"),
        );
        rows.and_then(|rows| committed.map(|()| rows))
    }

    async fn query(&self, timeout: Duration, query: Query<'_>) -> Result<Vec<Row>, Failure> {
        let connection = self.connection(timeout).await?;
        let mut servers = self.hosts.current.subscribe();
        let has_moved = async { drop(servers.wait_for(|now| *now != connection.server).await) };
        let outcome = tokio::select! {
            biased;
            outcome = self.send(&connection.client, &query) => match outcome {
                _ if connection.was_warned.load(SeqCst) => {
                    Err(unconfirmed("a commit stopped waiting for its standby"))
                }
                outcome => outcome.map_err(|error| Failure::of(&error)),
            },
            // A long statement would otherwise wait out its time on a server that has frozen.
            () = has_moved => return Err(unconfirmed("another server has become the primary")),
            () = tokio::time::sleep(timeout) => {
                self.hosts.distrust(connection.server);
                Err(unconfirmed(format!("no answer in {timeout:.1?}")))
            }
        };
        match &outcome {
            Ok(_) => self.idle.lock().push(connection),
            // The idle connections lead to the same server, and each would cost a wait of its own.
            Err(Failure::Unknown(_)) => self.idle.lock().clear(),
            // On a former primary, rows stay locked by commits that wait for ever.
            Err(Failure::Refused(SqlState::LOCK_NOT_AVAILABLE, _)) if self.hosts.count() > 1 => {
                self.hosts.distrust(connection.server);
                self.idle.lock().clear();
            }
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
        self.query(timeout, Query::One(statement, parameters)).await
    }

    pub async fn script(&self, timeout: Duration, statements: &str) -> Result<(), Failure> {
        self.query(timeout, Query::Script(statements)).await.map(drop)
    }

    /// Runs a statement that many threads may want at once, and that can be repeated.
    pub async fn read(
        &self,
        timeout: Duration,
        statement: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<Row>, Failure> {
        let busy = || Trouble { why: "every connection is busy".into(), hint: SLOW_HINT };
        let turn = tokio::time::timeout(timeout, self.readers.acquire()).await;
        let _turn = turn.map_err(|_| Failure::NotSent(busy()))?;
        self.run(timeout, statement, parameters).await
    }
}
