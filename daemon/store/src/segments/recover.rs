//! Finds the end of the log after a crash. `SegmentLog::open` calls this at every start.
//!
//! Only one batch is ever unsynced, so only the last can be torn. A bad batch with anything valid
//! after it, or that a checkpoint has seen, was once whole: that is damage, and stops the start.

use memhold_core::schedule::Torn;

use super::format::headers_in;
use super::reader::{FIRST_BATCH, Reader, SparseOffsets};
use super::{DIR, write_file};
use crate::disk::Disk;
use crate::log::{Error, Head};

pub struct Tail {
    pub head: Head,
    pub end: u64,
    pub offsets: SparseOffsets,
    pub torn: Torn,
}

/// Scans the last segment. `checkpoint` is the last sequence number that the tables have seen.
pub fn recover(disk: &dyn Disk, reader: &mut Reader, checkpoint: u64) -> Result<Tail, Error> {
    let mut head = reader.start()?;
    let mut end = FIRST_BATCH;
    let mut offsets = SparseOffsets::default();
    let mut last = None;
    while let Some(batch) = reader.batch(end, &head)? {
        offsets.note(head.revision, end);
        last = Some((end, batch.header, head));
        (head, end) = (batch.head, end + batch.header.size());
    }

    let written = reader.written()?;
    let mut is_torn = written > end;
    let rest = reader.bytes(end, u64::MAX)?;
    if let Some(later) = later_batch(rest, &head) {
        let what =
            format!("batch {} is unreadable, and batch {later} follows it", head.sequence + 1);
        return Err(reader.damaged(end, &what));
    }
    if head.sequence < checkpoint {
        return Err(reader.damaged(end, &ends_early(head.sequence, checkpoint)));
    }
    if let Some((offset, header, before)) = last.filter(|_| !is_torn && head.sequence > checkpoint)
    {
        if reader.mended(offset, &header)?.1.is_empty() {
            // The last batch is written again, because it may be only in the page cache and, after
            // a failed sync, no longer marked as dirty.
            let bytes = reader.bytes(offset, header.size())?.to_vec();
            reader.file.write_at(offset, &bytes).map_err(Error::io("write", &reader.name))?;
        } else {
            (is_torn, head, end) = (true, before, offset);
        }
    }

    // The files that hold torn batches also count them, in case this start does not get far
    // enough to log its own batch.
    let prefix = format!("torn-{:016}-", head.sequence + 1);
    let names = disk.list(DIR).map_err(Error::io("list", DIR))?;
    let mut torn = Torn::default();
    for name in names.iter().filter(|name| name.starts_with(&prefix)) {
        let size = Reader::open(disk, format!("{DIR}/{name}"))?.size;
        torn = Torn { batches: torn.batches + 1, bytes: torn.bytes + size };
    }
    if is_torn {
        let name = format!("{DIR}/{prefix}{}", torn.batches + 1);
        let bytes = reader.bytes(end, written.saturating_sub(end))?;
        write_file(disk, &name, bytes).map_err(Error::io("write", &name))?;
        tracing::warn!(
            bytes = bytes.len(),
            file = name,
            "set aside an unfinished write at the end of the log"
        );
        torn = Torn { batches: torn.batches + 1, bytes: torn.bytes + bytes.len() as u64 };
    }
    let settle = || reader.file.set_size(end).and_then(|()| reader.file.sync());
    settle().map_err(Error::io("sync", &reader.name))?;
    Ok(Tail { head, end, offsets, torn })
}

/// Describes a log that has lost its end.
pub fn ends_early(last: u64, checkpoint: u64) -> String {
    format!("the log ends at batch {last}, and it had reached batch {checkpoint}")
}

/// Returns the sequence number of any batch in `rest` that comes after the one following `head`.
fn later_batch(rest: &[u8], head: &Head) -> Option<u64> {
    let mut headers = headers_in(rest, rest.len());
    let later =
        headers.find(|header| header.log == head.log && header.sequence > head.sequence + 1);
    later.map(|header| header.sequence)
}
