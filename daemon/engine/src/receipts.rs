//! Who read which version. Receipts are outside the log and are never synced: a crash loses the last
//! few seconds, and the oldest make way for new ones. On PostgreSQL they are stored there, for all
//! daemons to see, and not in files.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::Arc;

use memhold_core::record::EventId;
use memhold_core::table::encode;
use memhold_core::{Result, Timestamp};
use memhold_model::{AgentName, ReadBy, Revision, Session, limits};
use memhold_store::{Disk, PostgresLog};
use minicbor::{Decode, Decoder, Encode};
use parking_lot::Mutex;

const OLDER: &str = "receipts.old";
const NEWER: &str = "receipts";

#[derive(Clone, Debug, Encode, Decode)]
pub struct Receipt {
    #[n(0)]
    pub page: EventId,
    #[n(1)]
    pub revision: Revision,
    #[n(2)]
    pub agent: AgentName,
    #[n(3)]
    pub session: Option<Session>,
    #[n(4)]
    pub by: ReadBy,
    #[n(5)]
    pub time: Timestamp,
    /// The store's revision at the time: what the reader wrote afterwards comes after it.
    #[n(6)]
    pub store_revision: Revision,
}

#[derive(Default)]
struct Book {
    older: Vec<Receipt>,
    newer: Vec<Receipt>,
    /// Hashes of the newer ones. A session's reads of one version on one day count once.
    known: HashSet<u64>,
    /// How many of the newer ones are in their file, and its size. Absent if both files are outdated.
    saved: Option<(usize, u64)>,
}

pub(crate) struct Receipts {
    disk: Arc<dyn Disk>,
    postgres: Option<Arc<PostgresLog>>,
    hasher: RandomState,
    book: Mutex<Book>,
}

/// As many as are whole, and the bytes that they take.
fn load(disk: &dyn Disk, name: &str) -> io::Result<(Vec<Receipt>, u64)> {
    const FILE_BYTES: u64 = 1024 * limits::RECEIPTS as u64;
    let file = disk.open(name)?;
    let mut bytes = vec![0; file.size()?.min(FILE_BYTES) as usize];
    file.read_at(0, &mut bytes)?;
    Ok(decoded(&bytes))
}

fn decoded(bytes: &[u8]) -> (Vec<Receipt>, u64) {
    let (mut decoder, mut receipts, mut end) = (Decoder::new(bytes), Vec::new(), 0);
    // One that a later release wrote may be whole, and still unreadable.
    while decoder.skip().is_ok() {
        receipts.extend(minicbor::decode::<Receipt>(&bytes[end as usize..decoder.position()]).ok());
        end = decoder.position() as u64;
    }
    (receipts, end)
}

fn encoded(receipts: &[Receipt]) -> Vec<u8> {
    let mut bytes = Vec::new();
    receipts.iter().for_each(|receipt| encode(receipt, &mut bytes));
    bytes
}

impl Receipts {
    pub fn open(disk: Arc<dyn Disk>, postgres: Option<Arc<PostgresLog>>) -> Self {
        let [(older, _), (newer, end)] =
            [OLDER, NEWER].map(|name| load(&*disk, name).unwrap_or_default());
        let mut receipts =
            Self { disk, postgres, hasher: RandomState::new(), book: Mutex::default() };
        let known = newer.iter().map(|receipt| receipts.hash(receipt)).collect();
        receipts.book = Mutex::new(Book { saved: Some((newer.len(), end)), older, newer, known });
        receipts
    }

    fn hash(&self, receipt: &Receipt) -> u64 {
        let day = receipt.time.0 / 86_400_000_000;
        self.hasher.hash_one((
            receipt.page,
            receipt.revision,
            &receipt.agent,
            &receipt.session,
            day,
            // A brief does not count as use, so it must not stand for the read that follows.
            receipt.by == ReadBy::Brief,
        ))
    }

    /// Returns whether it is new, and so has to be saved.
    pub fn add(&self, receipt: Receipt) -> bool {
        let (hash, book) = (self.hash(&receipt), &mut *self.book.lock());
        if book.known.len() >= limits::RECEIPTS {
            *book = Book { older: std::mem::take(&mut book.newer), ..Book::default() };
        }
        match (book.known.insert(hash), &self.postgres) {
            (true, Some(log)) => log.add_receipt(&encoded(&[receipt])),
            (true, None) => book.newer.push(receipt),
            (false, _) => return false,
        }
        self.postgres.is_none()
    }

    /// Oldest first. Also returns the time of the oldest of all.
    pub fn matching(
        &self,
        wanted: impl Fn(&Receipt) -> bool,
    ) -> Result<(Vec<Receipt>, Option<Timestamp>)> {
        let pick = |all: &mut dyn Iterator<Item = &Receipt>| {
            let mut all = all.peekable();
            let oldest = all.peek().map(|receipt| receipt.time);
            Ok((all.filter(|receipt| wanted(receipt)).cloned().collect(), oldest))
        };
        if let Some(log) = &self.postgres {
            let (mut all, _) = decoded(&log.receipts()?);
            all.sort_by_key(|receipt| (receipt.store_revision, receipt.time));
            return pick(&mut all.iter());
        }
        let book = self.book.lock();
        pick(&mut book.older.iter().chain(&book.newer))
    }

    pub fn save(&self) {
        let mut book = self.book.lock();
        let older = book.saved.is_none().then(|| encoded(&book.older));
        let (count, end) = book.saved.unwrap_or_default();
        let bytes = encoded(&book.newer[count..]);
        book.saved = Some((book.newer.len(), end + bytes.len() as u64));
        drop(book);

        let write = || {
            older.map_or(Ok(()), |older| self.disk.create(OLDER)?.write_at(0, &older))?;
            let file = if end == 0 { self.disk.create(NEWER) } else { self.disk.open(NEWER) }?;
            file.set_size(end).and_then(|()| file.write_at(end, &bytes))
        };
        if !bytes.is_empty()
            && let Err(error) = write()
        {
            tracing::warn!("cannot save the read receipts: {error}");
            self.book.lock().saved = None;
        }
    }
}
