//! Reads one segment file through a small buffer, for the log, for recovery and for surveys.
//!
//! No size in the file is trusted: a read never goes past the file's end.

use std::sync::Arc;

use memhold_core::events::EventId;
use memhold_model::Revision;

use super::format::{
    self, BATCH_HEADER_BYTES, BatchHeader, SEGMENT_HEADER_BYTES, SLOT_BYTES, Slot,
};
use crate::disk::{Disk, DiskFile};
use crate::log::{Error, Head};

pub const FIRST_BATCH: u64 = SEGMENT_HEADER_BYTES as u64;
/// The least distance between two sparse offsets. One read of this size covers every header up to
/// the next offset.
const OFFSET_GAP_BYTES: u64 = 16 * 1024;

/// Where some of a segment's batches start, each with the last revision before it. It takes a
/// thousandth of the segment's size, and is never stored.
#[derive(Default)]
pub struct SparseOffsets(Vec<(Revision, u64)>);

impl SparseOffsets {
    pub fn note(&mut self, before: Revision, offset: u64) {
        if self.0.last().is_none_or(|(_, last)| offset >= last + OFFSET_GAP_BYTES) {
            self.0.push((before, offset));
        }
    }

    /// Returns the offset of a batch at or shortly before the one that holds `revision`.
    pub fn seek(&self, revision: Revision) -> u64 {
        let after = self.0.partition_point(|(before, _)| *before < revision);
        after.checked_sub(1).map_or(FIRST_BATCH, |at| self.0[at].1)
    }
}

/// A text's slot, and the offsets in the file of the slot and of the text.
#[derive(Clone, Copy)]
pub struct Placed {
    pub slot: Slot,
    pub slot_at: u64,
    pub text_at: u64,
}

/// A batch whose header and records are intact.
pub struct Whole<'a> {
    pub header: BatchHeader,
    pub head: Head,
    pub records: &'a [u8],
}

pub struct Reader {
    pub name: String,
    pub file: Arc<dyn DiskFile>,
    pub size: u64,
    /// Whether a read may wait for the disk. If not, it fails unless its bytes are in memory.
    pub may_wait: bool,
    buffer: Vec<u8>,
    buffer_at: u64,
}

impl Reader {
    pub fn open(disk: &dyn Disk, name: String) -> Result<Self, Error> {
        let file = disk.open(&name).map_err(Error::io("open", &name))?;
        let size = file.size().map_err(Error::io("read", &name))?;
        Ok(Self { name, file, size, may_wait: true, buffer: Vec::new(), buffer_at: 0 })
    }

    pub fn damaged(&self, offset: u64, what: &str) -> Error {
        Error::Damaged(format!("{} at byte {offset}: {what}", self.name))
    }

    /// Reads `len` bytes, or fewer at the end of the file.
    pub fn bytes(&mut self, offset: u64, len: u64) -> Result<&[u8], Error> {
        let offset = offset.min(self.size);
        let len = len.min(self.size - offset);
        if offset < self.buffer_at || offset + len > self.buffer_at + self.buffer.len() as u64 {
            let ahead = (OFFSET_GAP_BYTES + BATCH_HEADER_BYTES as u64).min(self.size - offset);
            let mut buffer = std::mem::take(&mut self.buffer);
            buffer.resize(len.max(ahead) as usize, 0);
            let read = if self.may_wait { DiskFile::read_at } else { DiskFile::read_from_memory };
            read(&*self.file, offset, &mut buffer).map_err(Error::io("read", &self.name))?;
            (self.buffer, self.buffer_at) = (buffer, offset);
        }
        let start = (offset - self.buffer_at) as usize;
        Ok(&self.buffer[start..start + len as usize])
    }

    /// Returns where the zeros at the end of the file begin. They are room that no write has
    /// reached, though the last batch may end among them. Every batch that starts before there,
    /// except the last, is complete even if a daemon is appending.
    pub fn written(&mut self) -> Result<u64, Error> {
        const CHUNK_BYTES: u64 = 256 << 10;
        let mut end = self.size;
        while end > 0 {
            let start = end.saturating_sub(CHUNK_BYTES);
            let last = self.bytes(start, end - start)?.iter().rposition(|byte| *byte != 0);
            self.buffer.clear();
            if let Some(last) = last {
                return Ok(start + last as u64 + 1);
            }
            end = start;
        }
        Ok(0)
    }

    /// Returns the head that the segment's first batch follows.
    pub fn start(&mut self) -> Result<Head, Error> {
        let name = self.name.clone();
        format::decode_segment_header(&name, self.bytes(0, FIRST_BATCH)?)
    }

    /// Returns the header at `offset`, if it is valid and its batch fits in the file.
    pub fn header(&mut self, offset: u64) -> Result<Option<BatchHeader>, Error> {
        let header = BatchHeader::decode(self.bytes(offset, BATCH_HEADER_BYTES as u64)?);
        Ok(header.filter(|header| offset + header.size() <= self.size))
    }

    /// Returns the batch at `offset`, or `None` if there is no intact one. It must follow
    /// `previous`.
    pub fn batch(&mut self, offset: u64, previous: &Head) -> Result<Option<Whole<'_>>, Error> {
        let Some(header) = self.header(offset)? else { return Ok(None) };
        if !header.follows(previous) {
            let what =
                format!("batch {} does not follow batch {}", header.sequence, previous.sequence);
            return Err(self.damaged(offset, &what));
        }
        let records = self.records(offset, &header)?;
        Ok((crc32fast::hash(records) == header.record_checksum).then(|| Whole {
            header,
            head: previous.next(header.epoch, header.revision, records),
            records,
        }))
    }

    pub fn records(&mut self, offset: u64, header: &BatchHeader) -> Result<&[u8], Error> {
        self.bytes(offset + BATCH_HEADER_BYTES as u64, header.record_bytes.into())
    }

    pub fn offsets(&mut self) -> Result<SparseOffsets, Error> {
        let mut offsets = SparseOffsets::default();
        let mut offset = FIRST_BATCH;
        let mut before = self.start()?.revision;
        while let Some(header) = self.header(offset)? {
            offsets.note(before, offset);
            (before, offset) = (header.revision, offset + header.size());
        }
        Ok(offsets)
    }

    /// Walks from the batch at `offset` to the one that holds `revision`.
    pub fn find(
        &mut self,
        mut offset: u64,
        revision: Revision,
    ) -> Result<(u64, BatchHeader), Error> {
        while let Some(header) = self.header(offset)? {
            if header.revision >= revision {
                return Ok((offset, header));
            }
            offset += header.size();
        }
        Err(self.damaged(offset, &format!("no valid batch, in the search for revision {revision}")))
    }

    pub fn slots(
        &mut self,
        offset: u64,
        header: &BatchHeader,
    ) -> Result<impl Iterator<Item = Placed>, Error> {
        let (slots_at, mut text_at) = (offset + header.slots_at(), offset + header.texts_at());
        let slots =
            self.bytes(slots_at, text_at - slots_at)?.chunks(SLOT_BYTES).filter_map(Slot::decode);
        let place = move |(slot, slot_at): (Slot, u64)| {
            let placed = Placed { slot, slot_at, text_at };
            text_at += u64::from(slot.size);
            placed
        };
        Ok(slots.zip((slots_at..).step_by(SLOT_BYTES)).map(place))
    }

    /// Finds a text, searching from the batch at `offset`.
    pub fn place(&mut self, offset: u64, id: EventId) -> Result<Placed, Error> {
        let (offset, header) = self.find(offset, id.revision)?;
        let inside = |placed: &Placed| {
            placed.text_at + u64::from(placed.slot.size) <= offset + header.size()
        };
        let found = self.slots(offset, &header)?.find(|placed| placed.slot.id == id);
        found.filter(inside).ok_or_else(|| self.damaged(offset, &format!("text {id} is missing")))
    }

    /// Returns a batch's bytes with each damaged text erased, and the ids of those texts.
    pub fn mended(
        &mut self,
        offset: u64,
        header: &BatchHeader,
    ) -> Result<(Vec<u8>, Vec<EventId>), Error> {
        let mut bytes = self.bytes(offset, header.size())?.to_vec();
        let mut damaged = Vec::new();
        for Placed { slot, slot_at, text_at } in self.slots(offset, header)? {
            let (slot_at, text_at) = ((slot_at - offset) as usize, (text_at - offset) as usize);
            let text = bytes.get_mut(text_at..text_at + slot.size as usize);
            let is_whole = |text| Slot::holding(slot.id, text) == slot;
            if slot.is_erased() || text.as_deref().is_some_and(is_whole) {
                continue;
            }
            damaged.push(slot.id);
            if let Some(text) = text {
                text.fill(0);
            }
            bytes[slot_at..][..SLOT_BYTES].copy_from_slice(&slot.erased().encode());
        }
        Ok((bytes, damaged))
    }

    /// Returns a text's bytes, if they pass its checksum.
    pub fn text(&mut self, placed: &Placed) -> Result<Option<&[u8]>, Error> {
        let bytes = self.bytes(placed.text_at, placed.slot.size.into())?;
        Ok((Slot::holding(placed.slot.id, bytes) == placed.slot).then_some(bytes))
    }
}
