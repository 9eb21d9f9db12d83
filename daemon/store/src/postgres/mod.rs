//! The log as rows in PostgreSQL, which several daemons share.
//!
//! PostgreSQL is the only arbiter. The head row names the leader, and an append takes effect only
//! if it finds that row as it expects (`append.rs`). Each daemon learns of the others, and of how far
//! the log is confirmed, from its own pulse (`pulse.rs`). Daemons never ask each other.

mod append;
mod chores;
mod copy;
mod database;
mod pool;
mod pulse;
mod read;
mod schema;
mod standing;
mod witness;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use memhold_core::record::EventId;
use memhold_model::Revision;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;
use tokio_postgres::types::Type;
use uuid::Uuid;

pub use self::database::Database;
use self::pool::{Parameters, Pool, guarded};
use self::pulse::Pulse;
use self::read::{Rows, damaged};
use self::schema::{HeadRow, LONG};
pub use self::standing::{Leader, Member, Standing};
pub use self::witness::follows_postgres;
use self::witness::{Seen, Witness};
use crate::log::{Parts, Visit, decode_records};
use crate::segments::format;
use crate::{AppendError, Disk, Error, Halt, Head, Log, LogId, Sealed};

/// How many bytes of records a follower reads at once.
const FOLLOW_BYTES: usize = 2 << 20;

/// How a daemon takes part in a log.
#[derive(Clone)]
pub struct Joining {
    pub database: Database,
    /// The URL at which the other daemons reach this one.
    pub address: String,
    /// How long a leader may be silent, and how long PostgreSQL may take to answer.
    pub patience: Duration,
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
    patience: Duration,
    seizes: AtomicBool,
    is_leaving: AtomicBool,
    is_repairing: bool,
    witness: Witness,
    bytes: AtomicU64,
    /// The last batch of which a try was left unanswered.
    in_doubt: Mutex<Option<Head>>,
    /// These three go out with each pulse.
    applied: AtomicU64,
    scrubbed: AtomicU64,
    receipts: Mutex<(i32, Vec<u8>)>,
    /// How many pulses have begun.
    rounds: AtomicU64,
    asked: Notify,
    standing: watch::Sender<Arc<Standing>>,
    /// Apart from `standing`, so that those who wait for a new leader are not woken by every pulse.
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
        let Joining { database, address, patience, is_repairing } = joining;
        let (name, pool) = (database.log.clone(), Pool::new(database, patience)?);
        let row = match pool.block_on(schema::find(&pool, &name))? {
            Some(row) => row,
            None if Seen::read(disk).is_some() => return Err(Halt::Foreign(name).into()),
            None => pool.block_on(schema::create(&pool, &name, new_id, "open"))?,
        };
        // A fork is left to the first pulse, which adds what this folder has seen.
        if row.halt() == Some(Halt::HalfRestored) && !is_repairing {
            return Err(Halt::HalfRestored.into());
        }
        let inner = Arc::new(Inner {
            witness: Witness::open(disk, &row, checkpoint)?,
            standing: watch::Sender::new(Arc::new(Standing::unknown(Head::empty(row.head.log)))),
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
            patience,
            is_repairing,
        });
        inner.check_standby()?;
        // The folder's lock shows that its last daemon is gone, so nobody need wait for its silence.
        inner.forget_folder()?;
        let runtime = &inner.pool.runtime;
        let tasks =
            [runtime.spawn(Pulse::new(inner.clone()).run()), runtime.spawn(inner.clone().tidy())];
        let log = Self { inner, tasks: tasks.map(|task| task.abort_handle()) };
        log.confirm_now().inspect_err(|_| log.leave()).map(|_| log)
    }

    pub fn name(&self) -> &str {
        &self.inner.row.name
    }

    pub fn id(&self) -> Uuid {
        self.inner.id
    }

    pub fn address(&self) -> &str {
        &self.inner.address
    }

    pub fn patience(&self) -> Duration {
        self.inner.patience
    }

    pub fn standing(&self) -> Arc<Standing> {
        self.inner.standing.borrow().clone()
    }

    pub fn leader(&self) -> watch::Receiver<Option<Leader>> {
        self.inner.leader.subscribe()
    }

    /// `listener` is called whenever the committer may have something to do.
    pub fn listen(&self, listener: impl Fn() + Send + Sync + 'static) {
        let _ = self.inner.listener.set(Box::new(listener));
    }

    /// How things stood at some moment after this call. Its head has every write that any daemon had
    /// acknowledged before. Calls that come together share one statement.
    pub async fn confirm(&self) -> Result<Arc<Standing>, Error> {
        self.inner.confirm().await
    }

    pub fn confirm_now(&self) -> Result<Arc<Standing>, Error> {
        self.inner.pool.block_on(self.confirm())
    }

    /// Takes the lead once, even from a live leader.
    pub fn seize(&self) {
        self.inner.seizes.store(true, Relaxed);
        self.inner.asked.notify_one();
    }

    pub fn note_applied(&self, revision: Revision) {
        self.inner.applied.store(revision.0, Relaxed);
    }

    pub fn note_scrubbed(&self, purge: Revision) {
        if self.inner.scrubbed.swap(purge.0, Relaxed) != purge.0 {
            self.inner.asked.notify_one();
        }
    }

    /// Visits some of the batches after `after`, up to `until`. Returns the last.
    pub fn follow_part(
        &self,
        after: Head,
        until: Head,
        visit: &mut Visit<'_>,
    ) -> Result<Head, Error> {
        let patience = self.inner.patience + Duration::from_secs(3);
        let batches = self.rows().batches(patience, (after, until), FOLLOW_BYTES, false);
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

    /// Stores the last receipts and removes this daemon's row, so that another leads at once.
    pub fn leave(&self) {
        if self.inner.is_leaving.swap(true, SeqCst) {
            return;
        }
        // The pulse ends by itself, since one that was on its way would put the row back.
        let is_in_touch = !matches!(self.confirm_now(), Err(Error::Unreachable(_)));
        self.tasks.iter().for_each(AbortHandle::abort);
        self.inner.fail(u64::MAX, Err(Halt::Left));
        if is_in_touch {
            // If this fails, the others wait for the silence.
            let _ = self.inner.forget_folder();
        }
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
            &[(&database::APPLICATION, Type::TEXT), (&self.patience.as_secs_f64(), Type::FLOAT8)];
        if self.pool.read(self.patience, statement, parameters)?.is_empty() {
            return Ok(());
        }
        Err(Error::Unreachable("PostgreSQL's commits are waiting for a synchronous standby".into()))
    }

    fn forget_folder(&self) -> Result<(), Error> {
        let statement =
            concat!("DELETE FROM memhold.daemons WHERE log = $1 AND folder = $2 AND ", guarded!());
        let parameters: &Parameters<'_> =
            &[(&self.row.key, Type::INT4), (&self.witness.folder(), Type::UUID)];
        self.pool.block_on(self.pool.run(self.patience, statement, parameters))?;
        Ok(())
    }
}

impl Log for PostgresLog {
    fn head(&self) -> Head {
        self.inner.witness.head()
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
        self.standing().check()?;
        self.rows().text(self.inner.patience.min(LONG), id)
    }

    fn read_ahead(&self, ids: &[EventId]) -> Vec<(EventId, String)> {
        let is_worth_it = ids.len() > 1 && self.standing().check().is_ok();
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
