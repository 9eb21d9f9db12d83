//! A log that several daemons share, as rows in a database. The engine uses [`SharedLog`] both as its
//! [`Log`] and as its [`Cluster`].
//!
//! The database is the only arbiter. The head row names the leader, and an append takes effect only
//! if it finds that row as it expects (`append.rs`). Each daemon learns of the others, and of how
//! far the log is confirmed, from its own heartbeat (`heartbeat.rs`). Nothing here has SQL, a socket
//! or a clock: all that is behind [`Statements`], so that the simulation runs these very rules.

mod append;
mod cleanup;
mod heartbeat;
mod high_water;
mod read;
pub mod statements;
mod status;
mod succession;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{AbortHandle, abortable, join};
use memhold_core::events::EventId;
use memhold_model::Revision;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use uuid::Uuid;

use self::heartbeat::Heartbeat;
pub use self::high_water::follows_postgres;
use self::high_water::{HighWaterMark, Seen};
use self::read::damaged;
pub(crate) use self::read::{Rows, records_of};
pub(crate) use self::statements::wait;
use self::statements::{HeadRow, Span, Statements};
use crate::disk::Disk;
use crate::log::{
    AppendError, Cluster, ClusterStatus, Confirming, Error, FORMAT, Halt, Head, Identity, Leader,
    Log, LogId, OnBatch, Parts, Reach, Report, Sealed,
};
use crate::segments::format;

const ERASED_AT_ONCE: usize = 1000;
/// How many bytes of records a follower reads at once.
const FOLLOW_BYTES: usize = 2 << 20;
/// Roughly what PostgreSQL takes to insert a text's row, and each of its bytes.
const TEXT_NANOS: u64 = 10_000;
const BYTE_NANOS: u64 = 8;

/// How a daemon takes part in a log.
pub struct Joining {
    pub database: Arc<dyn Statements>,
    pub log_name: String,
    /// The URL at which the other daemons reach this one.
    pub address: String,
    /// How long a leader may be silent, and how long PostgreSQL may take to answer.
    pub timeout: Duration,
    /// The settings that all the daemons of a log should share, by name.
    pub settings: BTreeMap<String, String>,
    /// Whether this is a restore, which works on a log that no daemon may serve.
    pub is_repairing: bool,
}

/// What the log shares with its heartbeat and clean-up tasks.
struct Inner {
    database: Arc<dyn Statements>,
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
    /// What the next heartbeat tells the others of this daemon.
    report: Mutex<Report>,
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

pub struct SharedLog {
    inner: Arc<Inner>,
    tasks: AbortHandle,
}

impl Drop for SharedLog {
    fn drop(&mut self) {
        self.tasks.abort();
    }
}

impl SharedLog {
    /// Joins the log, or makes one with `new_id` if there is none. `checkpoint` is the last batch
    /// that the folder's tables have seen.
    pub fn open(
        joining: Joining,
        disk: &dyn Disk,
        new_id: LogId,
        checkpoint: Option<Head>,
    ) -> Result<Self, Error> {
        let Joining { database, log_name: name, address, timeout, settings, is_repairing } =
            joining;
        // A folder that has followed a log is not the start of a new one.
        let new_id = Some(new_id).filter(|_| Seen::is_unbound(Seen::read(disk), checkpoint));
        let row = wait(&*database, database.join(&name, new_id))?;
        let row = row.ok_or_else(|| Halt::Foreign(name.clone()))?;
        row.check_format()?;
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
            report: Mutex::new(Report { format: FORMAT, settings, ..Report::default() }),
            receipts: Mutex::default(),
            rounds: AtomicU64::default(),
            asked: Notify::new(),
            leader: watch::Sender::default(),
            listener: OnceLock::new(),
            database,
            row,
            is_repairing,
        });
        // The folder's lock shows that its last daemon is gone, so the others need not wait until
        // that daemon has been silent for long enough.
        inner.forget_folder()?;
        let tasks = join(Heartbeat::new(inner.clone()).run(), inner.clone().clean_up());
        let (running, tasks) = abortable(tasks);
        inner.database.spawn(running.map(drop).boxed());
        let log = Self { inner, tasks };
        log.confirm_now().inspect_err(|_| log.leave()).map(|_| log)
    }
}

impl Inner {
    fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        wait(&*self.database, work)
    }

    fn rows(&self) -> Rows<'_> {
        Rows { database: &*self.database, key: self.row.key, seen: self.high_water.head() }
    }

    fn forget_folder(&self) -> Result<(), Error> {
        self.wait(self.database.forget_folder(self.row.key, self.high_water.folder()))
    }

    /// Has the others told of a change at once.
    fn update_report(&self, change: impl FnOnce(&mut Report)) {
        let mut report = self.report.lock();
        let earlier = report.clone();
        change(&mut report);
        if *report != earlier {
            self.asked.notify_one();
        }
    }
}

impl Cluster for SharedLog {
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
        self.inner.wait(self.inner.confirm())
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
        let span = Span { after, until, bytes: FOLLOW_BYTES, counts_texts: false };
        let batches = self.inner.wait(self.inner.rows().batches(span));
        let mut reached = after;
        // What looks like damage may be a fork.
        for batch in batches.or_else(|error| self.confirm_now().and(Err(error)))? {
            visit(batch.head, records_of(batch.head, &batch.records)?)?;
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
        self.tasks.abort();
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

    fn note_disk(&self, is_failing: bool) {
        self.inner.update_report(|report| report.is_disk_failing = is_failing);
    }

    fn note_reach(&self, reach: Vec<Reach>) {
        self.inner.update_report(|report| report.reach = reach);
    }

    fn pause(&self, span: Duration) {
        self.inner.wait(self.inner.database.sleep(span));
    }

    fn add_receipt(&self, encoded: &[u8]) {
        self.inner.add_receipt(encoded);
    }

    fn receipts(&self) -> Result<Vec<u8>, Error> {
        self.inner.stored_receipts()
    }
}

impl Log for SharedLog {
    fn head(&self) -> Head {
        self.inner.high_water.head()
    }

    fn append(&self, batch: &Sealed<'_>) -> Result<(), AppendError> {
        self.inner.wait(self.inner.append(batch.parts()))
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
        let reached = self.inner.rows().whole_batches(
            (after, until),
            bytes,
            |batch: &Parts<'_>, broken| {
                if let Some(id) = broken.first() {
                    return Err(damaged(format!("text {id} fails its checksum")));
                }
                format::encode_batch(batch, &mut encoded);
                out.extend(&encoded);
                Ok(())
            },
        )?;
        Ok((out, reached))
    }

    fn bytes(&self) -> u64 {
        self.inner.bytes.load(Relaxed)
    }

    fn read_text(&self, id: EventId) -> Result<String, Error> {
        // During an outage this fails at once. Otherwise each of many reads would wait for its own
        // timeout, one after another.
        self.status().check()?;
        self.inner.wait(self.inner.rows().text(id))
    }

    fn read_ahead(&self, ids: &[EventId]) -> Vec<(EventId, String)> {
        self.read_texts(ids)
    }

    fn read_texts(&self, ids: &[EventId]) -> Vec<(EventId, String)> {
        if ids.len() <= 1 || self.status().check().is_err() {
            return Vec::new();
        }
        self.inner.wait(self.inner.rows().texts(ids)).unwrap_or_default()
    }

    fn text_if_cached(&self, _: EventId) -> Option<String> {
        None
    }

    fn erase_texts(&self, ids: &BTreeSet<EventId>) -> Result<(), Error> {
        let (Inner { database, row, .. }, ids) =
            (&*self.inner, Vec::from_iter(ids.iter().copied()));
        ids.chunks(ERASED_AT_ONCE)
            .try_for_each(|part| self.inner.wait(database.erase(row.key, part)))
    }

    /// Does nothing, since PostgreSQL's vacuum gives the room back.
    fn reclaim(&self) -> Result<bool, Error> {
        Ok(false)
    }
}
