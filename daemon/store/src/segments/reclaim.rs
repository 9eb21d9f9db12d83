//! Gives back the room of erased texts, for `Log::reclaim`. A segment is written again with each of
//! them as an empty slot, which changes no record and so no hash.

use std::sync::atomic::Ordering::Relaxed;

use memhold_model::Revision;

use super::format::{self, BatchHeader, Slot};
use super::reader::{FIRST_BATCH, Reader};
use super::{DIR, SegmentLog, segment_name};
use crate::disk::DiskFile;
use crate::log::Error;

pub(super) const REWRITING: &str = "rewriting";
/// A segment is left alone until one byte in this many is erased.
const ERASED_ONE_IN: u64 = 8;

/// Returns the size of the segment's batches, and how much of that is erased text.
fn measure(reader: &mut Reader) -> Result<(u64, u64), Error> {
    let (mut offset, mut erased) = (FIRST_BATCH, 0);
    while let Some(header) = reader.header(offset)? {
        let slots = reader.slots(offset, &header)?.map(|placed| placed.slot);
        erased += slots.filter(Slot::is_erased).map(|slot| u64::from(slot.size)).sum::<u64>();
        offset += header.size();
    }
    Ok((offset, erased))
}

/// Returns a batch without its erased texts. The others are copied with their checksums, so damage
/// to one still shows.
fn without_erased(
    reader: &mut Reader,
    offset: u64,
    header: &BatchHeader,
) -> Result<Vec<u8>, Error> {
    let slots: Vec<_> = reader.slots(offset, header)?.collect();
    let sizes: u64 = slots.iter().map(|placed| u64::from(placed.slot.size)).sum();
    if sizes != u64::from(header.text_bytes) {
        return Err(reader.damaged(offset, "its texts do not add up"));
    }
    let mut batch = reader.bytes(offset, header.slots_at())?.to_vec();
    let mut texts = Vec::new();
    for placed in slots {
        let slot = if placed.slot.is_erased() { placed.slot.emptied() } else { placed.slot };
        batch.extend(slot.encode());
        texts.extend_from_slice(reader.bytes(placed.text_at, slot.size.into())?);
    }
    format::set_text_bytes(&mut batch, texts.len() as u32);
    batch.extend(texts);
    Ok(batch)
}

/// Copies a segment without its erased texts, and returns the copy's size.
fn copy(reader: &mut Reader, to: &dyn DiskFile) -> Result<u64, Error> {
    let mut offset = FIRST_BATCH;
    let mut bytes = reader.bytes(0, FIRST_BATCH)?.to_vec();
    while offset < reader.size {
        let header = reader.header(offset)?;
        let header = header.ok_or_else(|| reader.damaged(offset, "no valid batch"))?;
        bytes.extend(without_erased(reader, offset, &header)?);
        offset += header.size();
    }
    to.write_at(0, &bytes).and_then(|()| to.sync()).map_err(Error::io("write", REWRITING))?;
    Ok(bytes.len() as u64)
}

impl SegmentLog {
    /// Rewrites a segment, if enough of it is erased. The caller holds `with_erased`, so that no
    /// erasure is made in the file that this replaces.
    pub(super) fn rewrite(&self, before: Revision) -> Result<(), Error> {
        let (name, staged) = (segment_name(before), format!("{DIR}/{REWRITING}"));
        let (size, erased) = measure(&mut Reader::open(&*self.disk, name.clone())?)?;
        if erased * ERASED_ONE_IN < size {
            return Ok(());
        }
        {
            let writer = &mut *self.writer.lock();
            if self.segments.read().keys().next_back() == Some(&before) {
                self.close_segment(writer).map_err(Error::io("close", &name))?;
            }
        }
        let mut reader = Reader::open(&*self.disk, name.clone())?;
        let file = self.disk.create(&staged).map_err(Error::io("create", &staged))?;
        let size = copy(&mut reader, &*file).inspect_err(|_| drop(self.disk.remove(&staged)))?;

        let moving = self.erasing.write();
        // The offsets are dropped first, since a rename that reports a failure may yet have
        // happened.
        self.segments.write().insert(before, None);
        self.disk.rename(&staged, &name).map_err(Error::io("replace", &name))?;
        drop(moving);
        self.bytes.fetch_sub(reader.size - size, Relaxed);
        self.disk.sync_dir(DIR).map_err(Error::io("sync", DIR))
    }
}
