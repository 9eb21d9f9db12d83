//! The bytes of a segment file, which a backup has too. All numbers are little-endian, and all
//! checksums are CRC-32.

use memhold_core::events::EventId;
use memhold_model::{Revision, Sha256};

use crate::log::{Error, FORMAT, Head, LogId, Parts};

const SEGMENT_MAGIC: [u8; 8] = *b"memhold\0";
/// 0xFF is not UTF-8, so a page's text cannot pass for a batch when recovery searches for one.
const BATCH_MAGIC: [u8; 4] = *b"\xFFMH\xFF";

pub const SEGMENT_HEADER_BYTES: usize = 88;
pub const BATCH_HEADER_BYTES: usize = 96;
pub const SLOT_BYTES: usize = 20;

struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.take().map(u64::from_le_bytes)
    }
}

fn push_checksum(header: &mut Vec<u8>) {
    header.extend(crc32fast::hash(header).to_le_bytes());
}

/// Returns the fields of a header of `size` bytes, if its checksum holds.
fn checked(bytes: &[u8], size: usize) -> Option<Fields<'_>> {
    let (fields, checksum) = bytes.get(..size)?.split_last_chunk()?;
    (crc32fast::hash(fields) == u32::from_le_bytes(*checksum)).then_some(Fields(fields))
}

/// A segment starts with the head that its first batch follows.
pub fn encode_segment_header(head: &Head) -> Vec<u8> {
    let mut out = SEGMENT_MAGIC.to_vec();
    out.extend(FORMAT.to_le_bytes());
    out.extend(head.log);
    out.extend([head.epoch, head.sequence, head.revision.0].map(u64::to_le_bytes).as_flattened());
    out.extend(head.hash.0);
    push_checksum(&mut out);
    out
}

/// Returns whether these are the bytes of a valid segment header that this release would write.
pub fn has_current_format(bytes: &[u8]) -> bool {
    let format = checked(bytes, SEGMENT_HEADER_BYTES).and_then(|mut fields| {
        fields.take::<{ SEGMENT_MAGIC.len() }>()?;
        fields.u32()
    });
    format == Some(FORMAT)
}

pub fn decode_segment_header(name: &str, bytes: &[u8]) -> Result<Head, Error> {
    let damaged = || Error::Damaged(format!("{name} does not start with a valid header"));
    // Every format keeps this size and checksum, so that a damaged version number does not pass for
    // a later one.
    let mut fields = checked(bytes, SEGMENT_HEADER_BYTES).ok_or_else(damaged)?;
    fields.take().filter(|magic| *magic == SEGMENT_MAGIC).ok_or_else(damaged)?;
    if let Some(format) = fields.u32().filter(|format| *format > FORMAT) {
        return Err(Error::NewerFormat(format));
    }
    let mut decode = || {
        Some(Head {
            log: fields.take()?,
            epoch: fields.u64()?,
            sequence: fields.u64()?,
            revision: Revision(fields.u64()?),
            hash: Sha256(fields.take()?),
        })
    };
    decode().ok_or_else(damaged)
}

/// A batch is this header, its records, a [`Slot`] for each text, and the texts.
#[derive(Clone, Copy, Debug)]
pub struct BatchHeader {
    pub log: LogId,
    pub epoch: u64,
    pub sequence: u64,
    pub revision: Revision,
    pub previous_hash: Sha256,
    pub record_bytes: u32,
    pub record_checksum: u32,
    pub text_count: u32,
    pub text_bytes: u32,
}

impl BatchHeader {
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut fields = checked(bytes, BATCH_HEADER_BYTES)?;
        fields.take().filter(|magic| *magic == BATCH_MAGIC)?;
        Some(Self {
            log: fields.take()?,
            epoch: fields.u64()?,
            sequence: fields.u64()?,
            revision: Revision(fields.u64()?),
            previous_hash: Sha256(fields.take()?),
            record_bytes: fields.u32()?,
            record_checksum: fields.u32()?,
            text_count: fields.u32()?,
            text_bytes: fields.u32()?,
        })
    }

    pub fn follows(&self, head: &Head) -> bool {
        (self.log, self.sequence, self.previous_hash) == (head.log, head.sequence + 1, head.hash)
    }

    /// Returns the offset of the slots. Like that of the texts, it counts from the start of the
    /// batch.
    pub fn slots_at(&self) -> u64 {
        BATCH_HEADER_BYTES as u64 + u64::from(self.record_bytes)
    }

    pub fn texts_at(&self) -> u64 {
        self.slots_at() + u64::from(self.text_count) * SLOT_BYTES as u64
    }

    pub fn size(&self) -> u64 {
        self.texts_at() + u64::from(self.text_bytes)
    }
}

/// Finds the valid batch headers that start within the first `starts` bytes, at any offset.
pub fn headers_in(bytes: &[u8], starts: usize) -> impl Iterator<Item = BatchHeader> {
    let starts = (0..starts.min(bytes.len())).filter(|at| bytes[*at..].starts_with(&BATCH_MAGIC));
    starts.filter_map(|at| BatchHeader::decode(&bytes[at..]))
}

pub fn encode_batch(batch: &Parts<'_>, out: &mut Vec<u8>) {
    let head = &batch.head;
    out.clear();
    out.extend(BATCH_MAGIC);
    out.extend(head.log);
    out.extend([head.epoch, head.sequence, head.revision.0].map(u64::to_le_bytes).as_flattened());
    out.extend(batch.previous.hash.0);
    // The limits on a batch and on a record keep these far below 4 GiB.
    let (record_bytes, text_count) = (batch.records.len() as u32, batch.texts.len() as u32);
    let text_bytes = batch.text_bytes() as u32;
    let sizes = [record_bytes, crc32fast::hash(batch.records), text_count, text_bytes];
    out.extend(sizes.map(u32::to_le_bytes).as_flattened());
    push_checksum(out);

    out.extend(batch.records);
    for (id, text) in &batch.texts {
        let slot = Slot::holding(*id, text.unwrap_or_default());
        out.extend(if text.is_some() { slot } else { slot.erased() }.encode());
    }
    for (_, text) in &batch.texts {
        out.extend(text.unwrap_or_default());
    }
}

/// Decodes a batch whose checksums the caller has already checked.
pub fn decode_batch(previous: Head, bytes: &[u8]) -> Option<Parts<'_>> {
    let header = BatchHeader::decode(bytes)?;
    let (slots_at, texts_at) = (header.slots_at() as usize, header.texts_at() as usize);
    let records = bytes.get(BATCH_HEADER_BYTES..slots_at)?;
    let mut rest = bytes.get(texts_at..)?;
    let text = |slot: &[u8]| {
        let slot = Slot::decode(slot)?;
        let text = rest.split_off(..slot.size as usize).or(slot.is_erased().then_some(&[]))?;
        Some((slot.id, (!slot.is_erased()).then_some(text)))
    };
    let texts =
        bytes.get(slots_at..texts_at)?.chunks(SLOT_BYTES).map(text).collect::<Option<_>>()?;
    let head = previous.next(header.epoch, header.revision, records);
    Some(Parts { previous, head, records, texts })
}

/// Changes the last field of the header that `batch` starts with.
pub fn set_text_bytes(batch: &mut [u8], bytes: u32) {
    let mut header = [&batch[..BATCH_HEADER_BYTES - 8], &bytes.to_le_bytes()].concat();
    push_checksum(&mut header);
    batch[..BATCH_HEADER_BYTES].copy_from_slice(&header);
}

/// Names and checks one text. It is outside the batch's hash, so that erasure can rewrite it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub id: EventId,
    pub size: u32,
    pub checksum: u32,
}

impl Slot {
    pub fn holding(id: EventId, text: &[u8]) -> Self {
        Self::checking(id, text.len() as u32, text)
    }

    /// An erased text's slot has the checksum of one 0xFF byte, which no text can be.
    pub fn erased(&self) -> Self {
        Self::checking(self.id, self.size, &[0xFF])
    }

    pub fn is_erased(&self) -> bool {
        *self == self.erased()
    }

    /// Returns the slot of an erased text that takes no room.
    pub fn emptied(&self) -> Self {
        Self { size: 0, ..*self }.erased()
    }

    fn checking(id: EventId, size: u32, bytes: &[u8]) -> Self {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&Self { id, size, checksum: 0 }.encode()[..SLOT_BYTES - 4]);
        hasher.update(bytes);
        Self { id, size, checksum: hasher.finalize() }
    }

    pub fn encode(&self) -> [u8; SLOT_BYTES] {
        let mut out = [0; SLOT_BYTES];
        out[..8].copy_from_slice(&self.id.revision.0.to_le_bytes());
        let rest = [self.id.index, self.size, self.checksum].map(u32::to_le_bytes);
        out[8..].copy_from_slice(rest.as_flattened());
        out
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let id = EventId { revision: Revision(fields.u64()?), index: fields.u32()? };
        Some(Self { id, size: fields.u32()?, checksum: fields.u32()? })
    }
}
