//! The seam between the rules of a shared log and its database. PostgreSQL implements it, and so does
//! the simulation's model of a database. One set of tests holds both to what is said here.
//!
//! Each call is one statement, which takes effect whole or not at all. One that fails may still take
//! effect, even much later. One that changes a row succeeds only once the standbys have that change
//! and all that came before it. Any statement may reach a server that is no longer the primary.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::time::Duration;

use futures_util::future::BoxFuture;
use memhold_core::events::EventId;
use memhold_model::{Revision, Sha256};
use uuid::Uuid;

use crate::log::{AppendError, Error, FORMAT, Halt, Head, LogId, Parts};
use crate::segments::Slot;

pub type Answer<'a, T> = BoxFuture<'a, Result<T, Error>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogState {
    Open,
    Restoring,
    Forked,
}

/// The row whose compare-and-swap orders all appends and all changes of leader.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeadRow {
    /// The number by which the other statements name the log.
    pub key: i32,
    pub name: String,
    pub format: u32,
    /// A random id, which is new after a restore or an accepted loss. A data folder follows one
    /// history.
    pub history: Uuid,
    pub state: LogState,
    /// The highest revision that a daemon had seen when it found the fork.
    pub lost: Revision,
    pub leader: Option<Uuid>,
    pub leader_epoch: u64,
    pub head: Head,
    pub bytes: u64,
}

impl HeadRow {
    pub(crate) fn check_format(&self) -> Result<(), Error> {
        if self.format > FORMAT { Err(Error::NewerFormat(self.format)) } else { Ok(()) }
    }

    pub(crate) fn foreign(&self) -> Halt {
        Halt::Foreign(self.name.clone())
    }

    /// Returns why no daemon may serve the log, if there is a reason.
    pub(crate) fn halt(&self) -> Option<Halt> {
        match self.state {
            LogState::Open => None,
            LogState::Restoring => Some(Halt::HalfRestored),
            LogState::Forked => Some(Halt::Forked { log: self.name.clone(), seen: self.lost }),
        }
    }
}

/// What a daemon's heartbeat writes of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DaemonRow {
    pub id: Uuid,
    pub folder: Uuid,
    pub address: String,
    pub beat: u64,
    pub revision: Revision,
    pub scrubbed: Revision,
    /// An encoded `Report`. A daemon of format 1 leaves it empty.
    pub report: Vec<u8>,
}

#[derive(Clone)]
pub struct Beat {
    pub own: DaemonRow,
    /// How many receipts are to be stored, and their bytes.
    pub receipts: (i32, Vec<u8>),
    /// The number of the batch whose hash is wanted.
    pub sequence: u64,
}

/// What a heartbeat reads, all as of one moment.
pub struct Found {
    pub row: HeadRow,
    pub hash: Option<Sha256>,
    /// Each other daemon, and the time since its row was written, by the database's clock.
    pub others: Vec<(DaemonRow, Duration)>,
}

/// A change of leader. It takes effect only if the log is open and still has this epoch and history.
#[derive(Clone, Copy)]
pub struct Claim {
    pub leader_epoch: u64,
    pub history: Uuid,
    pub leader: Uuid,
    /// The new leader's format, to which the log's is raised before that daemon can append. A daemon
    /// of an earlier release reads only as far as a heartbeat has shown it, and its next one stops it.
    pub format: u32,
    /// A restore also claims a log that is not open.
    pub is_repairing: bool,
}

/// The daemon or the restore that appends. The hash that an append expects stands for the log's id
/// and its sequence number, so this holds neither.
#[derive(Clone, Copy)]
pub struct Writer {
    /// A restore writes as no daemon.
    pub daemon: Option<Uuid>,
    pub epoch: u64,
}

/// A stretch of batches to read: as many as fit in `bytes`, and at least one.
#[derive(Clone, Copy)]
pub struct Span {
    pub after: Head,
    pub until: Head,
    pub bytes: usize,
    /// Whether their texts count towards `bytes`.
    pub counts_texts: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BatchRow {
    pub head: Head,
    pub records: Vec<u8>,
    pub text_count: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TextRow {
    pub id: EventId,
    pub checksum: u32,
    /// An erased text has none.
    pub body: Option<Vec<u8>>,
}

impl TextRow {
    pub fn holding(id: EventId, body: Option<&[u8]>) -> Self {
        let checksum = Slot::holding(id, body.unwrap_or_default()).checksum;
        Self { id, checksum, body: body.map(<[u8]>::to_vec) }
    }
}

#[derive(Clone, Copy)]
pub enum WantedTexts<'a> {
    /// Those of these that exist, until there are 16 MiB.
    Listed(&'a [EventId]),
    /// All after the first revision and up to the second, in order.
    Between(Revision, Revision),
}

pub trait Statements: Runtime {
    /// Returns a log's head row. If there is none, it makes the log with `new_id`, if that is given.
    fn join<'a>(&'a self, name: &'a str, new_id: Option<LogId>) -> Answer<'a, Option<HeadRow>>;

    /// Writes a daemon's row. Returns `None` if the log is gone.
    fn beat(&self, log: i32, beat: Beat) -> Answer<'_, Option<Found>>;

    /// Returns whether the head and the epoch are as in `row`, and the leader still has its own row.
    fn is_unchanged<'a>(&'a self, row: &'a HeadRow) -> Answer<'a, bool>;

    /// Gives the lead to a daemon, in the next epoch. A later heartbeat says whether it did.
    fn claim(&self, log: i32, claim: Claim) -> Answer<'_, ()>;

    /// Marks the log as forked and leaves it with no leader, if it still has this history.
    fn mark_forked(&self, log: i32, history: Uuid, seen: Revision) -> Answer<'_, ()>;

    /// Removes the rows of the daemons that have run on a folder.
    fn forget_folder(&self, log: i32, folder: Uuid) -> Answer<'_, ()>;

    /// Stores the batches and returns the log's size. Returns `None`, and stores nothing, unless the
    /// writer leads in its epoch and the first batch follows the head.
    fn append<'a>(
        &'a self,
        log: i32,
        writer: Writer,
        batches: &'a [Parts<'a>],
    ) -> BoxFuture<'a, Result<Option<u64>, AppendError>>;

    /// Returns `None` if the server lacks the batch `seen`, and so may hold another history.
    fn batches(&self, log: i32, seen: Head, span: Span) -> Answer<'_, Option<Vec<BatchRow>>>;

    /// Returns `None` as [`Self::batches`] does.
    fn texts<'a>(
        &'a self,
        log: i32,
        seen: Head,
        wanted: WantedTexts<'a>,
    ) -> Answer<'a, Option<Vec<TextRow>>>;

    /// Erases the texts. Their rows stay, so that a missing row is known to be damage.
    fn erase<'a>(&'a self, log: i32, ids: &'a [EventId]) -> Answer<'a, ()>;

    /// Returns the bytes of the last heartbeats that together stored at least `count` receipts.
    fn receipts(&self, log: i32, count: i64) -> Answer<'_, Vec<u8>>;

    /// Removes the receipts that are older than those, and daemons that have been silent for an hour.
    fn clear_old(&self, log: i32, receipts: i64) -> Answer<'_, ()>;
}

/// The time and the tasks that go with a database's connections.
pub trait Runtime: Send + Sync {
    /// Returns the time since any fixed point.
    fn now(&self) -> Duration;

    fn sleep(&self, span: Duration) -> BoxFuture<'static, ()>;

    fn spawn(&self, task: BoxFuture<'static, ()>);

    /// Runs work to its end on the calling thread, whichever that is.
    fn block_on(&self, work: Pin<&mut dyn Future<Output = ()>>);
}

/// Does as [`Runtime::block_on`], for work that has a result.
pub(crate) fn wait<T>(runtime: &dyn Runtime, work: impl Future<Output = T>) -> T {
    let result = Cell::new(None);
    let mut work = pin!(async { result.set(Some(work.await)) });
    loop {
        runtime.block_on(work.as_mut());
        if let Some(result) = result.take() {
            return result;
        }
    }
}
