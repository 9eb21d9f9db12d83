//! Read receipts, which say who was shown which version. `trace` and `usage` are made from them.
//!
//! Receipts are outside the log and are never synced: a crash loses the last few seconds, and the
//! oldest make way for new ones. Daemons that share a log store theirs with it, for all to see. One
//! that is alone uses two files.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::Arc;

use memhold_core::Result;
use memhold_core::events::{EventId, Timestamp};
use memhold_core::tables::encode;
use memhold_model::{AgentName, ReadBy, Revision, Session, limits, work};
use memhold_store::{Cluster, Disk};
use minicbor::{Decode, Decoder, Encode};
use parking_lot::Mutex;

use crate::base::Wakeup;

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
    /// The store's revision at the time. Whatever the reader wrote afterwards has a later one.
    #[n(6)]
    pub store_revision: Revision,
}

/// Receipts in the order of their reads.
#[derive(Default)]
struct Generation {
    all: Vec<Receipt>,
    /// The places in `all` of each page's receipts. Every read takes the lock, so nobody may hold it
    /// through a scan.
    by_page: HashMap<EventId, Vec<u32>>,
}

impl Generation {
    fn push(&mut self, receipt: Receipt) {
        self.by_page.entry(receipt.page).or_default().push(self.all.len() as u32);
        self.all.push(receipt);
    }

    fn of_page(&self, page: EventId) -> impl Iterator<Item = &Receipt> {
        self.by_page.get(&page).into_iter().flatten().map(|at| &self.all[*at as usize])
    }
}

#[derive(Default)]
struct Recent {
    older: Generation,
    newer: Generation,
    /// Hashes of the newer ones. A session's reads of one version on one day count once.
    known: HashSet<u64>,
    /// How many of the newer ones are in their file, and its size. This is `None` if both files are
    /// outdated.
    saved: Option<(usize, u64)>,
}

pub(crate) struct Receipts {
    cluster: Arc<dyn Cluster>,
    wakeup: Arc<Wakeup>,
    hasher: RandomState,
    recent: Mutex<Recent>,
}

/// Reads as many receipts as are whole, and gives the bytes that they take.
fn load(disk: &dyn Disk, name: &str) -> io::Result<(Generation, u64)> {
    const FILE_BYTES: u64 = 1024 * limits::RECEIPTS as u64;
    let file = disk.open(name)?;
    let mut bytes = vec![0; file.size()?.min(FILE_BYTES) as usize];
    file.read_at(0, &mut bytes)?;
    let mut generation = Generation::default();
    let end = decode(&bytes, |receipt| generation.push(receipt));
    Ok((generation, end))
}

/// Visits the receipts that are whole, and gives the bytes that they take.
fn decode(bytes: &[u8], mut visit: impl FnMut(Receipt)) -> u64 {
    let (mut decoder, mut end) = (Decoder::new(bytes), 0);
    // A receipt that a later release wrote may be whole, and still unreadable.
    while decoder.skip().is_ok() {
        if let Ok(receipt) = minicbor::decode(&bytes[end..decoder.position()]) {
            visit(receipt);
        }
        end = decoder.position();
    }
    end as u64
}

fn encoded(receipts: &[Receipt]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for receipt in receipts {
        encode(receipt, &mut bytes);
    }
    bytes
}

impl Receipts {
    pub fn open(disk: &dyn Disk, cluster: Arc<dyn Cluster>, wakeup: Arc<Wakeup>) -> Self {
        let [(older, _), (newer, end)] =
            [OLDER, NEWER].map(|name| load(disk, name).unwrap_or_default());
        let receipts =
            Self { cluster, wakeup, hasher: RandomState::new(), recent: Mutex::default() };
        let known = newer.all.iter().map(|receipt| receipts.hash(receipt)).collect();
        *receipts.recent.lock() =
            Recent { saved: Some((newer.all.len(), end)), older, newer, known };
        receipts
    }

    fn hash(&self, receipt: &Receipt) -> u64 {
        let Receipt { page, revision, agent, session, by, time, .. } = receipt;
        let day = time.0 / 86_400_000_000;
        // A brief does not count as use, so it must not stand for the read that follows.
        self.hasher.hash_one((page, revision, agent, session, day, *by == ReadBy::Brief))
    }

    pub fn add(&self, receipt: Receipt) {
        let hash = self.hash(&receipt);
        let mut recent = self.recent.lock();
        if recent.known.len() >= limits::RECEIPTS {
            *recent = Recent { older: std::mem::take(&mut recent.newer), ..Recent::default() };
        }
        if !recent.known.insert(hash) {
            return;
        }
        if self.cluster.identity().is_some() {
            return self.cluster.add_receipt(&encoded(&[receipt]));
        }
        recent.newer.push(receipt);
        drop(recent);
        self.wakeup.later();
    }

    /// Gives the wanted receipts of some pages, and the time of the oldest of all receipts. Of each
    /// page, the oldest receipt comes first.
    pub fn matching(
        &self,
        pages: &HashSet<EventId>,
        wanted: impl Fn(&Receipt) -> bool,
    ) -> Result<(Vec<Receipt>, Option<Timestamp>)> {
        let mut found = Vec::new();
        if self.cluster.identity().is_some() {
            let order = |receipt: &Receipt| (receipt.store_revision, receipt.time);
            let (bytes, mut oldest) = (self.cluster.receipts()?, None);
            work::step_text(bytes.len())?;
            decode(&bytes, |receipt| {
                oldest = Some(oldest.unwrap_or(order(&receipt)).min(order(&receipt)));
                if pages.contains(&receipt.page) && wanted(&receipt) {
                    found.push(receipt);
                }
            });
            found.sort_by_key(order);
            return Ok((found, oldest.map(|(_, time)| time)));
        }
        for page in pages {
            let Recent { older, newer, .. } = &*self.recent.lock();
            let receipts = older.of_page(*page).chain(newer.of_page(*page));
            found.extend(receipts.inspect(|_| work::count(1)).filter(|it| wanted(it)).cloned());
        }
        let Recent { older, newer, .. } = &*self.recent.lock();
        Ok((found, older.all.first().or(newer.all.first()).map(|receipt| receipt.time)))
    }
}

/// Writes new receipts to their files, on the background thread.
pub(crate) struct ReceiptWriter {
    pub receipts: Arc<Receipts>,
    pub disk: Arc<dyn Disk>,
}

impl ReceiptWriter {
    pub fn save(&self) {
        let mut recent = self.receipts.recent.lock();
        let older = recent.saved.is_none().then(|| encoded(&recent.older.all));
        let (count, end) = recent.saved.unwrap_or_default();
        let bytes = encoded(&recent.newer.all[count..]);
        recent.saved = Some((recent.newer.all.len(), end + bytes.len() as u64));
        drop(recent);

        let write = || {
            if let Some(older) = older {
                self.disk.create(OLDER)?.write_at(0, &older)?;
            }
            let file = if end == 0 { self.disk.create(NEWER) } else { self.disk.open(NEWER) }?;
            file.set_size(end).and_then(|()| file.write_at(end, &bytes))
        };
        if !bytes.is_empty()
            && let Err(error) = write()
        {
            tracing::warn!("cannot save the read receipts: {error}");
            self.receipts.recent.lock().saved = None;
        }
    }
}
