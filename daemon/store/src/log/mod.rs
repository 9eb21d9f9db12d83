//! What any log offers the engine, and the batch, which is the same in every log.
//!
//! Each batch's head hashes the head before it, so a batch that is missing, altered or from another
//! log shows. Texts are outside that hash, so that they can be erased.

mod cluster;
mod error;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use memhold_core::events::{EventId, Record, Text};
use memhold_core::tables::encode;
use memhold_model::{Revision, Sha256};
use minicbor::{Decode, Decoder, Encode};

pub use self::cluster::{
    Cluster, ClusterStatus, Confirming, Identity, Leader, Member, Reach, Report,
};
pub use self::error::{AppendError, Error, Halt, Trouble, log_unavailable};

/// The version of the log's encoding. A daemon refuses a log of a later one.
pub const FORMAT: u32 = 2;

/// This bounds the memory of one call of [`Log::read_texts`].
pub(crate) const READ_TOGETHER_BYTES: usize = 16 << 20;

/// A log's id. It is random and fixed when the log is made, so that the batches of two logs cannot
/// be mixed up.
pub type LogId = [u8; 16];

/// The log as of one batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Head {
    #[cbor(n(0), with = "minicbor::bytes")]
    pub log: LogId,
    /// The epoch is higher for each writer that takes over the log.
    #[n(1)]
    pub epoch: u64,
    /// Batches are numbered from 1, with no gaps.
    #[n(2)]
    pub sequence: u64,
    /// The revision of the batch's last record.
    #[n(3)]
    pub revision: Revision,
    /// The hash covers every record so far, and no text, so that text can be erased.
    #[n(4)]
    pub hash: Sha256,
}

impl Head {
    pub fn empty(log: LogId) -> Self {
        Self { log, epoch: 0, sequence: 0, revision: Revision(0), hash: Sha256::default() }
    }

    /// Returns the head after a batch of these encoded records.
    pub(crate) fn next(&self, epoch: u64, revision: Revision, records: &[u8]) -> Self {
        let sequence = self.sequence + 1;
        let numbers = [epoch, sequence, revision.0].map(u64::to_le_bytes);
        let hash = Sha256::of_parts(&[&self.hash.0, &self.log, numbers.as_flattened(), records]);
        Self { log: self.log, epoch, sequence, revision, hash }
    }
}

/// A batch that is ready to append.
pub struct Sealed<'a> {
    pub previous: Head,
    pub head: Head,
    /// The records as CBOR items, one after another.
    pub records: Vec<u8>,
    pub texts: &'a BTreeMap<EventId, Text>,
}

impl<'a> Sealed<'a> {
    pub fn new(
        previous: Head,
        epoch: u64,
        records: &[Arc<Record>],
        texts: &'a BTreeMap<EventId, Text>,
    ) -> Self {
        let mut bytes = Vec::with_capacity(records.len() * 256);
        for record in records {
            encode(&**record, &mut bytes);
        }
        let revision = records.last().map_or(previous.revision, |record| record.header.revision);
        Self { previous, head: previous.next(epoch, revision, &bytes), records: bytes, texts }
    }

    pub fn parts(&self) -> Parts<'_> {
        let texts = self.texts.iter().map(|(id, text)| (*id, Some(text.as_bytes()))).collect();
        Parts { previous: self.previous, head: self.head, records: &self.records, texts }
    }
}

/// A batch on its way into a log or out of one.
pub struct Parts<'a> {
    pub previous: Head,
    pub head: Head,
    pub records: &'a [u8],
    /// The texts, in the order of their ids. A text that is erased has no bytes.
    pub texts: Vec<(EventId, Option<&'a [u8]>)>,
}

impl Parts<'_> {
    pub fn text_bytes(&self) -> usize {
        self.texts.iter().map(|(_, text)| text.map_or(0, <[u8]>::len)).sum()
    }
}

pub(crate) fn decode_records(bytes: &[u8]) -> Result<Vec<Record>, minicbor::decode::Error> {
    let mut decoder = Decoder::new(bytes);
    let mut records = Vec::new();
    while decoder.position() < bytes.len() {
        records.push(decoder.decode()?);
    }
    Ok(records)
}

pub type OnBatch<'a> = dyn FnMut(Head, Vec<Record>) -> Result<(), Error> + 'a;

pub trait Log: Send + Sync {
    fn head(&self) -> Head;

    /// Returns `Ok` only once the batch is on stable storage.
    fn append(&self, batch: &Sealed<'_>) -> Result<(), AppendError>;

    /// Roughly what these texts add to the time of an append, beyond a copy to a file. The leader
    /// keeps its batches short by it.
    fn cost_of(&self, _texts: usize, _bytes: usize) -> Duration {
        Duration::ZERO
    }

    /// Visits every batch after `after`, in order. It is damage if they do not follow from it.
    fn follow(&self, after: Head, visit: &mut OnBatch<'_>) -> Result<(), Error>;

    /// Returns the batches after `after` as a backup holds them, up to `until` or just past
    /// `bytes`, and the head that they lead to. Their texts are checked.
    fn export(&self, after: Head, until: Head, bytes: usize) -> Result<(Vec<u8>, Head), Error>;

    /// Returns the space that the log takes.
    fn bytes(&self) -> u64;

    fn read_text(&self, id: EventId) -> Result<String, Error>;

    /// Returns the texts for less than it costs to read each by itself. It
    /// leaves out any that it cannot read, and stops once it has 16 MiB.
    fn read_texts(&self, ids: &[EventId]) -> Vec<(EventId, String)>;

    /// Does as [`Self::read_texts`], but only if this log reads many for the price of one.
    fn read_ahead(&self, _ids: &[EventId]) -> Vec<(EventId, String)> {
        Vec::new()
    }

    /// Returns the text, if it can be read without waiting for a disk or a network.
    fn text_if_cached(&self, id: EventId) -> Option<String>;

    /// Removes these texts' bytes for good, with any stray copies that the log has. None may be in
    /// the last batch, where an interrupted erasure would look like a torn write. Repeating it
    /// finishes an interrupted one.
    fn erase_texts(&self, ids: &BTreeSet<EventId>) -> Result<(), Error>;

    /// Gives back some of the room that erased texts take. Returns whether to call it again.
    fn reclaim(&self) -> Result<bool, Error>;
}
