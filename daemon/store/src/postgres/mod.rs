//! The log as rows in PostgreSQL, which several daemons share.
//!
//! PostgreSQL is the only arbiter. The head row names the leader, and an append takes effect only
//! if it finds that row as it expects (`append.rs`). Each daemon learns of the others, and of how far
//! the log is confirmed, from its own heartbeat (`heartbeat.rs`). Daemons never ask each other.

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

use memhold_core::Result;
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
use self::read::{Rows, damaged};
use self::schema::{HeadRow, LONG};
use crate::disk::Disk;
use crate::log::{
    AppendError, Cluster, ClusterStatus, Confirming, Error, Halt, Head, Identity, Leader, Log,
    LogId, Parts, Sealed, Visit, decode_records,
};
use crate::segments::format;

/// How many bytes of records a follower reads at once.
const FOLLOW_BYTES: usize = 2 << 20;

/// How a daemon takes part in a log.
#[derive(Clone)]
pub struct Joining {
    pub database: Database,
    /// The URL at which the other daemons reach this one.
    pub address: String,
    /// How long a leader may be silent, and how long PostgreSQL may take to answer.
    pub timeout: Duration,
    /// It is a restore, which works on a log that no daemon may serve.
    pub is_repairing: bool,
}

struct Inner {
    pool: Pool,
    /// As it was at the start.
    row: HeadRow,
    /// Random, and new at each start.
    id: Uuid,
    address: String,
    timeout: Duration,
    seizes: AtomicBool,
    is_leaving: AtomicBool,
    is_repairing: bool,
    high_water: HighWaterMark,
    bytes: AtomicU64,
    /// The last batch of which a try was left unanswered.
    in_doubt: Mutex<Option<Head>>,
    /// These three go out with each heartbeat.
    applied: AtomicU64,
    scrubbed: AtomicU64,
    receipts: Mutex<(i32, Vec<u8>)>,
    /// How many heartbeats have begun.
    rounds: AtomicU64,
    asked: Notify,
    status: watch::Sender<Arc<ClusterStatus>>,
    /// Apart from `status`, so that those who wait for a new leader are not woken by every heartbeat.
    leader: watch::Sender<Option<Leader>>,
    listener: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

pub struct PostgresLog {
    inner: Arc<Inner>,
    identity: Identity,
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
        let (name, pool) = (database.log.clone(), Pool::new(database, timeout)?);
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
            id: Uuid::new_v4(),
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
            address,
            timeout,
            is_repairing,
        });
        inner.check_standby()?;
        // The folder's lock shows that its last daemon is gone, so nobody need wait for its silence.
        inner.forget_folder()?;
        let runtime = &inner.pool.runtime;
        let tasks = [
            runtime.spawn(Heartbeat::new(inner.clone()).run()),
            runtime.spawn(inner.clone().clean_up()),
        ];
        let (id, address) = (inner.id, inner.address.clone());
        let identity = Identity { log_name: name, id, address, timeout };
        let log = Self { inner, identity, tasks: tasks.map(|task| task.abort_handle()) };
        log.confirm_now().inspect_err(|_| log.leave()).map(|_| log)
    }

    fn rows(&self) -> Rows<'_> {
        Rows { pool: &self.inner.pool, key: self.inner.row.key }
    }
}

impl Inner {
    /// A commit that waits for a standby keeps its connection after its daemon has gone. So each start
    /// of a daemon in a loop would use one up.
    fn check_standby(&self) -> Result<(), Error> {
        let statement = "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'
                         AND application_name = $1 AND query_start < now() - $2 * interval '1 second'";
        let parameters: &Parameters<'_> =
            &[(&database::APPLICATION, Type::TEXT), (&self.timeout.as_secs_f64(), Type::FLOAT8)];
        if self.pool.read(self.timeout, statement, parameters)?.is_empty() {
            return Ok(());
        }
        Err(Error::Unreachable("PostgreSQL's commits are waiting for a synchronous standby".into()))
    }

    fn forget_folder(&self) -> Result<(), Error> {
        let statement =
            concat!("DELETE FROM memhold.daemons WHERE log = $1 AND folder = $2 AND ", guarded!());
        let parameters: &Parameters<'_> =
            &[(&self.row.key, Type::INT4), (&self.high_water.folder(), Type::UUID)];
        self.pool.block_on(self.pool.run(self.timeout, statement, parameters))?;
        Ok(())
    }
}

impl Cluster for PostgresLog {
    fn identity(&self) -> Option<&Identity> {
        Some(&self.identity)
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

    fn follow_part(&self, after: Head, until: Head, visit: &mut Visit<'_>) -> Result<Head, Error> {
        let timeout = self.inner.timeout + Duration::from_secs(3);
        let batches = self.rows().batches(timeout, (after, until), FOLLOW_BYTES, false);
        let mut reached = after;
        // What looks like damage may be a fork.
        for batch in batches.or_else(|error| self.confirm_now().and(Err(error)))? {
            let records = decode_records(batch.records()?)
                .map_err(|error| damaged(format!("batch {}: {error}", batch.head.sequence)))?;
            visit(batch.head, records)?;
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
        // The heartbeat ends by itself, since one that was on its way would put the row back.
        let is_in_touch = !matches!(self.confirm_now(), Err(Error::Unreachable(_)));
        self.tasks.iter().for_each(AbortHandle::abort);
        self.inner.fail(u64::MAX, Err(Halt::Left));
        if is_in_touch {
            // If this fails, the others wait for the silence.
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

    fn follow(&self, mut after: Head, visit: &mut Visit<'_>) -> Result<(), Error> {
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
        // Each of a thousand reads would otherwise wait its own turn for the same silence.
        self.status().check()?;
        self.rows().text(self.inner.timeout.min(LONG), id)
    }

    fn read_ahead(&self, ids: &[EventId]) -> Vec<(EventId, String)> {
        let is_worth_it = ids.len() > 1 && self.status().check().is_ok();
        is_worth_it.then(|| self.rows().texts(ids).ok()).flatten().unwrap_or_default()
    }

    fn text_at_hand(&self, _: EventId) -> Option<String> {
        None
    }

    fn erase_texts(&self, ids: &BTreeSet<EventId>) -> Result<(), Error> {
        self.rows().erase(ids)
    }

    /// That is the work of PostgreSQL's vacuum.
    fn reclaim(&self) -> Result<bool, Error> {
        Ok(false)
    }
}
