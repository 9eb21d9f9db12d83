//! PostgreSQL as the database of a shared log: its SQL, and the connections that carry it.
//!
//! [`Database`] is what the URL and the environment say, as `psql` reads them. `Postgres` here answers
//! each of the shared log's [`Statements`], and `copy.rs` is the work that needs no daemon.

mod batches;
mod certificate;
mod copy;
mod daemons;
mod database;
mod failure;
mod hosts;
mod pool;
mod schema;
mod settings;
mod tls;
mod url;

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use memhold_core::events::EventId;
use memhold_model::Revision;
use uuid::Uuid;

pub use self::database::Database;
use self::pool::Pool;
use crate::log::{AppendError, Error, Head, LogId, Parts};
use crate::shared::statements::{
    Answer, BatchRow, Beat, Claim, Found, HeadRow, Runtime, Span, Statements, TextRow, WantedTexts,
    Writer,
};

/// The timeout for work that is rare, and may be large.
const LONG: Duration = Duration::from_secs(60);

struct Postgres {
    pool: Pool,
    /// How long a small statement may take.
    timeout: Duration,
    started: Instant,
}

impl Database {
    fn open(&self, timeout: Duration) -> Result<Postgres, Error> {
        Ok(Postgres { pool: Pool::new(self.clone(), timeout)?, timeout, started: Instant::now() })
    }

    /// Connections are made when they are needed. A small statement may take `timeout`.
    pub fn statements(&self, timeout: Duration) -> Result<Arc<dyn Statements>, Error> {
        Ok(Arc::new(self.open(timeout)?))
    }
}

impl Runtime for Postgres {
    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    fn sleep(&self, span: Duration) -> BoxFuture<'static, ()> {
        let _context = self.pool.runtime.enter();
        tokio::time::sleep(span).boxed()
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.pool.runtime.spawn(task);
    }

    fn block_on(&self, work: Pin<&mut dyn Future<Output = ()>>) {
        self.pool.block_on(work);
    }
}

impl Statements for Postgres {
    fn join<'a>(&'a self, name: &'a str, new_id: Option<LogId>) -> Answer<'a, Option<HeadRow>> {
        Box::pin(async move {
            daemons::find_primary(self).await?;
            let row = match (schema::find(&self.pool, name).await?, new_id) {
                (None, None) => return Ok(None),
                (None, Some(id)) => schema::create(&self.pool, name, id, "open").await?,
                (Some(row), _) => row,
            };
            schema::complete(&self.pool).await.map(|()| Some(row))
        })
    }

    fn beat(&self, log: i32, beat: Beat) -> Answer<'_, Option<Found>> {
        daemons::beat(self, log, beat).boxed()
    }

    fn is_unchanged<'a>(&'a self, row: &'a HeadRow) -> Answer<'a, bool> {
        daemons::is_unchanged(self, row).boxed()
    }

    fn claim(&self, log: i32, claim: Claim) -> Answer<'_, ()> {
        daemons::claim(self, log, claim).boxed()
    }

    fn mark_forked(&self, log: i32, history: Uuid, seen: Revision) -> Answer<'_, ()> {
        daemons::mark_forked(self, log, history, seen).boxed()
    }

    fn forget_folder(&self, log: i32, folder: Uuid) -> Answer<'_, ()> {
        daemons::forget_folder(self, log, folder).boxed()
    }

    fn append<'a>(
        &'a self,
        log: i32,
        writer: Writer,
        batches: &'a [Parts<'a>],
    ) -> BoxFuture<'a, Result<Option<u64>, AppendError>> {
        Box::pin(async move { Ok(batches::append(self, log, writer, batches).await?) })
    }

    fn batches(&self, log: i32, seen: Head, span: Span) -> Answer<'_, Option<Vec<BatchRow>>> {
        batches::batches(self, log, seen, span).boxed()
    }

    fn texts<'a>(
        &'a self,
        log: i32,
        seen: Head,
        wanted: WantedTexts<'a>,
    ) -> Answer<'a, Option<Vec<TextRow>>> {
        batches::texts(self, log, seen, wanted).boxed()
    }

    fn erase<'a>(&'a self, log: i32, ids: &'a [EventId]) -> Answer<'a, ()> {
        batches::erase(self, log, ids).boxed()
    }

    fn receipts(&self, log: i32, count: i64) -> Answer<'_, Vec<u8>> {
        daemons::receipts(self, log, count).boxed()
    }

    fn clear_old(&self, log: i32, receipts: i64) -> Answer<'_, ()> {
        daemons::clear_old(self, log, receipts).boxed()
    }
}
