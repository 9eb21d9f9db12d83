//! The log as rows in PostgreSQL, which several daemons share. The engine uses [`PostgresLog`] both
//! as its [`Log`] and as its [`Cluster`].
//!
//! PostgreSQL is the only arbiter. The head row names the leader, and an append takes effect only
//! if it finds that row as it expects (`append.rs`). Each daemon learns of the others, and of how
//! far the log is confirmed, from its own heartbeat (`heartbeat.rs`). Daemons never ask each other.

mod append;
mod cleanup;
mod copy;
mod database;
mod heartbeat;
mod high_water;
mod pool;
mod read;
mod schema;
mod status;

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use memhold_core::events::EventId;
use memhold_model::Revision;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;
use tokio_postgres::types::Type;
use uuid::Uuid;

pub use self::database::Database;
use self::heartbeat::Heartbeat;
pub use self::high_water::follows_postgres;
use self::high_water::{HighWaterMark, Seen};
use self::pool::{Parameters, Pool, guarded};
use self::read::{Rows, damaged, records_of};
use self::schema::{HeadRow, LONG};
use crate::disk::Disk;
use crate::log::{
    AppendError, Cluster, ClusterStatus, Confirming, Error, Halt, Head, Identity, Leader, Log,
    LogId, OnBatch, Parts, Sealed,
};
use crate::segments::format;

/// How many bytes of records a follower reads at once.
const FOLLOW_BYTES: usize = 2 << 20;
/// Roughly what PostgreSQL takes to insert a text's row, and each of its bytes.
const TEXT_NANOS: u64 = 10_000;
const BYTE_NANOS: u64 = 8;

/// How a daemon takes part in a log.
#[derive(Clone)]
pub struct Joining {
    pub database: Database,
    /// The URL at which the other daemons reach this one.
    pub address: String,
    /// How long a leader may be silent, and how long PostgreSQL may take to answer.
    pub timeout: Duration,
    /// Whether this is a restore, which works on a log that no daemon may serve.
    pub is_repairing: bool,
}

/// What the log shares with its heartbeat and clean-up tasks.
struct Inner {
    pool: Pool,
    /// The head row as it was at the start.
    row: HeadRow,
    me: Identity,
    seizes: AtomicBool,
    is_leaving: AtomicBool,
    is_repairing: bool,
    high_water: HighWaterMark,
    bytes: AtomicU64,
    /// The last batch of which a try was left unanswered.
    in_doubt: Mutex<Option<Head>>,
    /// The revision that this daemon's state has reached. Each heartbeat stores it.
    applied: AtomicU64,
    /// The last purge that is gone from this daemon's folder. Each heartbeat stores it.
    scrubbed: AtomicU64,
    /// How many receipts wait for the next heartbeat, and their bytes.
    receipts: Mutex<(i32, Vec<u8>)>,
    /// How many heartbeats have begun.
    rounds: AtomicU64,
    /// Wakes the heartbeat task before the next one is due.
    asked: Notify,
    status: watch::Sender<Arc<ClusterStatus>>,
    /// The leader has a channel apart from `status`, so that those who wait for a new leader are
    /// not woken by every heartbeat.
    leader: watch::Sender<Option<Leader>>,
    listener: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

pub struct PostgresLog {
    inner: Arc<Inner>,
    tasks: [AbortHandle; 2],
}

impl Drop for PostgresLog {
    fn drop(&mut self) {
        self.tasks.iter().for_each(AbortHandle::abort);
    }
}

impl PostgresLog {
    /// Joins the log, or makes one with `new_id` if there is none. `checkpoint` is the last batch
    /// that the folder's tables have seen.
    pub fn open(
        joining: Joining,
        disk: &dyn Disk,
        new_id: LogId,
        checkpoint: Option<Head>,
    ) -> Result<Self, Error> {
        let Joining { database, address, timeout, is_repairing } = joining;
        let name = database.log.clone();
        let pool = Pool::new(database, timeout)?;
        let row = match pool.block_on(schema::find(&pool, &name))? {
            Some(row) => row,
            None if Seen::read(disk).is_some() => return Err(Halt::Foreign(name).into()),
            None => pool.block_on(schema::create(&pool, &name, new_id, "open"))?,
        };
        // A fork is left to the first heartbeat, which adds what this folder has seen.
        if row.halt() == Some(Halt::HalfRestored) && !is_repairing {
            return Err(Halt::HalfRestored.into());
        }
        let inner = Arc::new(Inner {
            high_water: HighWaterMark::open(disk, &row, checkpoint)?,
            status: watch::Sender::new(Arc::new(ClusterStatus::unknown(Head::empty(row.head.log)))),
            me: Identity { log_name: name, id: Uuid::new_v4(), address, timeout },
            seizes: false.into(),
            is_leaving: false.into(),
            bytes: row.bytes.into(),
            in_doubt: Mutex::default(),
            applied: AtomicU64::default(),
            scrubbed: AtomicU64::default(),
            receipts: Mutex::default(),
            rounds: AtomicU64::default(),
            asked: Notify::new(),
            leader: watch::Sender::default(),
            listener: OnceLock::new(),
            pool,
            row,
            is_repairing,
        });
        inner.check_standby()?;
        // The folder's lock shows that its last daemon is gone, so the others need not wait until
        // that daemon has been silent for long enough.
        inner.forget_folder()?;
        let runtime = &inner.pool.runtime;
        let tasks = [
            runtime.spawn(Heartbeat::new(inner.clone()).run()),
            runtime.spawn(inner.clone().clean_up()),
        ];
        let log = Self { inner, tasks: tasks.map(|task| task.abort_handle()) };
        log.confirm_now().inspect_err(|_| log.leave()).map(|_| log)
    }

    fn rows(&self) -> Rows<'_> {
        Rows { pool: &self.inner.pool, key: self.inner.row.key }
    }
}

impl Inner {
    /// Fails if commits are stuck waiting for a standby. Such a commit keeps its connection after
    /// its daemon has gone, so a daemon that restarts in a loop would use one up each time.
    fn check_standby(&self) -> Result<(), Error> {
        let statement = "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'
                         AND application_name = $1 AND query_start < now() - $2 * interval '1 second'";
        let parameters: &Parameters<'_> =
            &[(&database::APPLICATION, Type::TEXT), (&self.me.timeout.as_secs_f64(), Type::FLOAT8)];
        if self.pool.read(self.me.timeout, statement, parameters)?.is_empty() {
            return Ok(());
        }
        Err(Error::Unreachable("PostgreSQL's commits are waiting for a synchronous standby".into()))
    }

    fn forget_folder(&self) -> Result<(), Error> {
        let statement =
            concat!("DELETE FROM memhold.daemons WHERE log = $1 AND folder = $2 AND ", guarded!());
        let parameters: &Parameters<'_> =
            &[(&self.row.key, Type::INT4), (&self.high_water.folder(), Type::UUID)];
        self.pool.block_on(self.pool.run(self.me.timeout, statement, parameters))?;
        Ok(())
    }
}

impl Cluster for PostgresLog {
    fn identity(&self) -> Option<&Identity> {
        Some(&self.inner.me)
    }

    fn status(&self) -> Arc<ClusterStatus> {
        self.inner.status.borrow().clone()
    }

    fn leader(&self) -> watch::Receiver<Option<Leader>> {
        self.inner.leader.subscribe()
    }

    fn confirm(&self) -> Confirming<'_> {
        Box::pin(self.inner.confirm())
    }

    fn confirm_now(&self) -> Result<Arc<ClusterStatus>, Error> {
        self.inner.pool.block_on(self.inner.confirm())
    }

    fn listen(&self, listener: Box<dyn Fn() + Send + Sync>) {
        let _ = self.inner.listener.set(listener);
    }

    fn follow_part(
        &self,
        after: Head,
        until: Head,
        visit: &mut OnBatch<'_>,
    ) -> Result<Head, Error> {
        let timeout = self.inner.me.timeout + Duration::from_secs(3);
        let batches = self.rows().batches(timeout, (after, until), FOLLOW_BYTES, false);
        let mut reached = after;
        // What looks like damage may be a fork.
        for batch in batches.or_else(|error| self.confirm_now().and(Err(error)))? {
            visit(batch.head, records_of(batch.head, batch.records()?)?)?;
            reached = batch.head;
        }
        Ok(reached)
    }

    fn seize(&self) {
        self.inner.seizes.store(true, Relaxed);
        self.inner.asked.notify_one();
    }

    fn leave(&self) {
        if self.inner.is_leaving.swap(true, SeqCst) {
            return;
        }
        // The heartbeat task is left to end by itself, since a heartbeat that was still on its way
        // would put this daemon's row back.
        let is_in_touch = !matches!(self.confirm_now(), Err(Error::Unreachable(_)));
        self.tasks.iter().for_each(AbortHandle::abort);
        self.inner.halt(u64::MAX, Halt::Left);
        if is_in_touch {
            // If this fails, the others take the lead once this daemon has been silent for long
            // enough.
            let _ = self.inner.forget_folder();
        }
    }

    fn note_applied(&self, revision: Revision) {
        self.inner.applied.store(revision.0, Relaxed);
    }

    fn note_scrubbed(&self, purge: Revision) {
        if self.inner.scrubbed.swap(purge.0, Relaxed) != purge.0 {
            self.inner.asked.notify_one();
        }
    }

    fn add_receipt(&self, encoded: &[u8]) {
        self.inner.add_receipt(encoded);
    }

    fn receipts(&self) -> Result<Vec<u8>, Error> {
        self.inner.stored_receipts()
    }
}

impl Log for PostgresLog {
    fn head(&self) -> Head {
        self.inner.high_water.head()
    }

    fn append(&self, batch: &Sealed<'_>) -> Result<(), AppendError> {
        self.inner.pool.block_on(self.inner.append(batch.parts()))
    }

    fn cost_of(&self, texts: usize, bytes: usize) -> Duration {
        Duration::from_nanos(TEXT_NANOS * texts as u64 + BYTE_NANOS * bytes as u64)
    }

    fn follow(&self, mut after: Head, visit: &mut OnBatch<'_>) -> Result<(), Error> {
        let until = self.head();
        while after.sequence < until.sequence {
            after = self.follow_part(after, until, visit)?;
        }
        Ok(())
    }

    fn export(&self, after: Head, until: Head, bytes: usize) -> Result<(Vec<u8>, Head), Error> {
        let (mut out, mut encoded) = (Vec::new(), Vec::new());
        let reached =
            self.rows().whole_batches((after, until), bytes, |batch: &Parts<'_>, broken| {
                if let Some(id) = broken.first() {
                    return Err(damaged(format!("text {id} fails its checksum")));
                }
                format::encode_batch(batch, &mut encoded);
                out.extend(&encoded);
                Ok(())
            })?;
        Ok((out, reached))
    }

    fn bytes(&self) -> u64 {
        self.inner.bytes.load(Relaxed)
    }

    fn read_text(&self, id: EventId) -> Result<String, Error> {
        // During an outage this fails at once. Otherwise each of many reads would wait for its own
        // timeout, one after another.
        self.status().check()?;
        self.rows().text(self.inner.me.timeout.min(LONG), id)
    }

    fn read_ahead(&self, ids: &[EventId]) -> Vec<(EventId, String)> {
        self.read_texts(ids)
    }

    fn read_texts(&self, ids: &[EventId]) -> Vec<(EventId, String)> {
        if ids.len() <= 1 || self.status().check().is_err() {
            return Vec::new();
        }
        self.rows().texts(ids).unwrap_or_default()
    }

    fn text_if_cached(&self, _: EventId) -> Option<String> {
        None
    }

    fn erase_texts(&self, ids: &BTreeSet<EventId>) -> Result<(), Error> {
        self.rows().erase(ids)
    }

    /// Does nothing, since PostgreSQL's vacuum gives the room back.
    fn reclaim(&self) -> Result<bool, Error> {
        Ok(false)
    }
}
