//! The log as a folder of checksummed segment files, each named by the last revision before it. The
//! engine uses it for a daemon that is alone.
//!
//! An append returns only after its sync, so at most one batch is ever unsynced. Only the last
//! segment is appended to.

pub(crate) mod format;
mod reader;
mod reclaim;
mod recover;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use memhold_core::events::EventId;
use memhold_core::schedule::Torn;
use memhold_model::Revision;
use parking_lot::{Mutex, RwLock};

use self::format::BatchHeader;
pub use self::format::Slot;
use self::reader::{FIRST_BATCH, Placed, Reader, SparseOffsets, Whole};
pub use self::survey::{DamagedText, FileSource, Keep, LogSource, Survey, backup_ends};
use crate::disk::{Disk, DiskFile, read_high_water};
use crate::log::{
    AppendError, Error, Head, Log, LogId, OnBatch, READ_TOGETHER_BYTES, Sealed, decode_records,
};

const DIR: &str = "log";
/// How many zeros are written ahead of the log's end. A sync that grows a file must also commit the
/// file system's journal, which can double its cost.
const ROOM_BYTES: u64 = 1 << 20;
static ZEROS: LazyLock<Vec<u8>> = LazyLock::new(|| vec![0; ROOM_BYTES as usize]);
/// No zeros are written ahead of a batch this large, since writing twice would cost more.
const LARGE_BATCH_BYTES: usize = 128 << 10;

pub struct SegmentLog {
    disk: Arc<dyn Disk>,
    segment_bytes: u64,
    bytes: AtomicU64,
    /// This lock is held through a sync, so readers never take it.
    writer: Mutex<Writer>,
    /// Each segment's sparse offsets, keyed by the last revision before it. Those of an earlier
    /// segment are made when it is first read.
    segments: RwLock<BTreeMap<Revision, Option<SparseOffsets>>>,
    /// This lock keeps a reader from taking a text for damaged while it is half erased or is being
    /// moved.
    erasing: RwLock<()>,
    /// The segments that may have erased text in them. The lock is held while a segment is erased
    /// in or rewritten.
    with_erased: Mutex<BTreeSet<Revision>>,
}

struct Writer {
    file: Arc<dyn DiskFile>,
    end: u64,
    /// Where the zeros that were written ahead end. That is never past a segment's size, so a full
    /// segment has none.
    zeroed: u64,
    head: Head,
    /// Whether a write is in doubt. After a failed sync a later one proves nothing: the kernel may
    /// have dropped the data.
    poisoned: bool,
    /// Whether no batch may go into this segment, because the next one's file may exist or its
    /// format is an earlier one.
    is_closed: bool,
    buffer: Vec<u8>,
}

fn segment_name(before: Revision) -> String {
    format!("{DIR}/{:016}.seg", before.0)
}

/// Returns the revisions that name the segments, in order.
fn segment_starts(disk: &dyn Disk) -> Result<Vec<Revision>, Error> {
    let names = match disk.list(DIR) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        names => names.map_err(Error::io("list", DIR))?,
    };
    let mut starts: Vec<_> =
        names.iter().filter_map(|name| name.strip_suffix(".seg")?.parse().ok()).collect();
    starts.sort();
    Ok(starts)
}

/// Returns whether the folder has a log of its own.
pub fn has_segments(disk: &dyn Disk) -> bool {
    segment_starts(disk).is_ok_and(|starts| !starts.is_empty())
}

/// Makes a file appear whole or not at all.
fn write_file(disk: &dyn Disk, name: &str, bytes: &[u8]) -> io::Result<Arc<dyn DiskFile>> {
    let staged = format!("{DIR}/staged");
    let file = disk.create(&staged)?;
    file.write_at(0, bytes)?;
    file.sync()?;
    disk.rename(&staged, name)?;
    disk.sync_dir(DIR)?;
    Ok(file)
}

fn begin_segment(disk: &dyn Disk, head: &Head) -> io::Result<Arc<dyn DiskFile>> {
    write_file(disk, &segment_name(head.revision), &format::encode_segment_header(head))
}

impl SegmentLog {
    /// A segment is small enough that a start can scan the last one quickly.
    pub const SEGMENT_BYTES: u64 = 32 << 20;

    /// Opens the log and recovers its end, or makes one with `new_id` if there is none.
    /// `checkpoint` is the last sequence number that the tables have seen.
    pub fn open(
        disk: Arc<dyn Disk>,
        new_id: LogId,
        checkpoint: u64,
        segment_bytes: u64,
    ) -> Result<(Self, Torn), Error> {
        let checkpoint = checkpoint.max(read_high_water(&*disk));
        // An earlier start may have made a name here and died before it was durable.
        let settle = || disk.create_dir(DIR).and(disk.sync_dir(".")).and(disk.sync_dir(DIR));
        settle().map_err(Error::io("prepare", DIR))?;
        let mut segments: BTreeMap<_, _> =
            segment_starts(&*disk)?.into_iter().map(|before| (before, None)).collect();
        if segments.is_empty() && checkpoint == 0 {
            begin_segment(&*disk, &Head::empty(new_id)).map_err(Error::io("write", DIR))?;
        } else if !segments.contains_key(&Revision(0)) {
            return Err(Error::Damaged(format!("{} is missing", segment_name(Revision(0)))));
        }
        let last = segments.last_key_value().map_or(Revision(0), |(before, _)| *before);
        let mut reader = Reader::open(&*disk, segment_name(last))?;
        // Closing a segment of an earlier format is the whole upgrade. The first batch then begins
        // a segment that is marked with the present format, which an earlier release refuses. That
        // file appears whole or not at all.
        let is_closed = !format::has_current_format(reader.bytes(0, FIRST_BATCH)?);
        let tail = recover::recover(&*disk, &mut reader, checkpoint)?;
        segments.insert(last, Some(tail.offsets));

        let mut bytes = tail.end;
        for (before, _) in segments.range(..last) {
            bytes += Reader::open(&*disk, segment_name(*before))?.size;
        }

        let (file, end, head) = (reader.file, tail.end, tail.head);
        let buffer = Vec::new();
        let writer = Writer { file, end, zeroed: end, head, poisoned: false, is_closed, buffer };
        let log = Self {
            disk,
            segment_bytes,
            bytes: bytes.into(),
            writer: Mutex::new(writer),
            with_erased: Mutex::new(segments.keys().copied().collect()),
            segments: RwLock::new(segments),
            erasing: RwLock::new(()),
        };
        Ok((log, tail.torn))
    }

    /// Begins the next segment. This one is cut to its end first, since only the last may end in
    /// zeros.
    fn close_segment(&self, writer: &mut Writer) -> io::Result<()> {
        if writer.poisoned {
            return Err(io::Error::other("an earlier write is in doubt"));
        }
        writer.is_closed = true;
        if writer.end < self.segment_bytes {
            writer.file.set_size(writer.end).and_then(|()| writer.file.sync())?;
        }
        writer.file = begin_segment(&*self.disk, &writer.head)?;
        (writer.end, writer.zeroed, writer.is_closed) = (FIRST_BATCH, FIRST_BATCH, false);
        self.segments.write().insert(writer.head.revision, Some(SparseOffsets::default()));
        Ok(())
    }

    /// Returns the segment that holds `revision` and, if that has its sparse offsets, where in it
    /// to start looking.
    fn find(&self, revision: Revision) -> Result<(Revision, Option<u64>), Error> {
        let segments = self.segments.read();
        let missing = || Error::Damaged(format!("no segment holds revision {revision}"));
        let (before, offsets) = segments.range(..revision).next_back().ok_or_else(missing)?;
        Ok((*before, offsets.as_ref().map(|offsets| offsets.seek(revision))))
    }

    /// Opens the segment that holds `revision`, and says where in it to start looking.
    fn seek(&self, revision: Revision) -> Result<(Reader, u64), Error> {
        let (before, known) = self.find(revision)?;
        let mut reader = Reader::open(&*self.disk, segment_name(before))?;
        if let Some(offset) = known {
            return Ok((reader, offset));
        }
        let offsets = reader.offsets()?;
        let offset = offsets.seek(revision);
        self.segments.write().insert(before, Some(offsets));
        Ok((reader, offset))
    }

    /// Visits the batches after `after` up to `until`, for as long as `visit` says to go on.
    /// Returns the last head visited.
    fn walk(
        &self,
        after: Head,
        until: Head,
        mut visit: impl FnMut(&mut Reader, u64, &BatchHeader, Head) -> Result<bool, Error>,
    ) -> Result<Head, Error> {
        let mut head = after;
        while head.sequence < until.sequence {
            let next = Revision(head.revision.0 + 1);
            let (mut reader, offset) = self.seek(next)?;
            let (mut offset, _) = reader.find(offset, next)?;
            while offset < reader.size && head.sequence < until.sequence {
                let Some(Whole { header, head: next, .. }) = reader.batch(offset, &head)? else {
                    let what = format!("batch {} is unreadable", head.sequence + 1);
                    return Err(reader.damaged(offset, &what));
                };
                head = next;
                if !visit(&mut reader, offset, &header, head)? {
                    return Ok(head);
                }
                offset += header.size();
            }
        }
        Ok(head)
    }

    fn place(&self, id: EventId) -> Result<(Reader, Placed), Error> {
        let (mut reader, offset) = self.seek(id.revision)?;
        let placed = reader.place(offset, id)?;
        Ok((reader, placed))
    }

    /// Reads a text through the reader that is `open`, if that is on the right segment.
    fn read_next(&self, open: &mut Option<(Revision, Reader)>, id: EventId) -> Option<String> {
        let (segment, offset) = self.find(id.revision).ok()?;
        let (reader, offset) = match (open.take(), offset) {
            (Some((same, reader)), Some(offset)) if same == segment => (reader, offset),
            _ => self.seek(id.revision).ok()?,
        };
        let (_, reader) = open.insert((segment, reader));
        let placed = reader.place(offset, id).ok()?;
        Some(str::from_utf8(reader.text(&placed).ok()??).ok()?.to_owned())
    }
}

impl Log for SegmentLog {
    fn head(&self) -> Head {
        self.writer.lock().head
    }

    fn append(&self, batch: &Sealed<'_>) -> Result<(), AppendError> {
        let writer = &mut *self.writer.lock();
        if writer.poisoned {
            return Err(AppendError::NotApplied(io::Error::other("an earlier write is in doubt")));
        }
        if batch.previous != writer.head {
            return Err(AppendError::Deposed);
        }
        if writer.is_closed || writer.end >= self.segment_bytes.max(FIRST_BATCH + 1) {
            self.close_segment(writer).map_err(AppendError::NotApplied)?;
        }

        format::encode_batch(&batch.parts(), &mut writer.buffer);
        writer.poisoned = true;
        if let Err(error) = writer.file.write_at(writer.end, &writer.buffer) {
            // Only once the bytes are durably gone can callers be told that nothing was saved.
            let undone = writer.file.set_size(writer.end).and_then(|()| writer.file.sync());
            undone.map_err(AppendError::Unknown)?;
            (writer.poisoned, writer.zeroed) = (false, writer.end);
            return Err(AppendError::NotApplied(error));
        }
        let end = writer.end + writer.buffer.len() as u64;
        if end > writer.zeroed && writer.buffer.len() < LARGE_BATCH_BYTES {
            let room = self.segment_bytes.saturating_sub(end).min(ROOM_BYTES);
            // The batch does not need the zeros, so on a full disk it goes on without them.
            let _ = writer.file.write_at(end, &ZEROS[..room as usize]);
            writer.zeroed = end + room;
        }
        writer.file.sync().map_err(AppendError::Unknown)?;
        writer.poisoned = false;

        if let Some(Some(offsets)) = self.segments.write().values_mut().next_back() {
            offsets.note(writer.head.revision, writer.end);
        }
        (writer.end, writer.head) = (end, batch.head);
        self.bytes.fetch_add(writer.buffer.len() as u64, Relaxed);
        Ok(())
    }

    fn follow(&self, after: Head, visit: &mut OnBatch<'_>) -> Result<(), Error> {
        let last = self.head();
        let reached = self.walk(after, last, |reader, offset, header, head| {
            let records = decode_records(reader.records(offset, header)?);
            visit(head, records.map_err(|error| reader.damaged(offset, &error.to_string()))?)?;
            Ok(true)
        })?;
        if reached == last {
            return Ok(());
        }
        let what = format!("batch {} is not the one that state.redb has seen", last.sequence);
        Err(Error::Damaged(what))
    }

    fn export(&self, after: Head, until: Head, bytes: usize) -> Result<(Vec<u8>, Head), Error> {
        let _whole = self.erasing.read();
        let mut out = Vec::new();
        let reached = self.walk(after, until, |reader, offset, header, _| {
            let (batch, damaged) = reader.mended(offset, header)?;
            if let Some(id) = damaged.first() {
                return Err(reader.damaged(offset, &format!("text {id} fails its checksum")));
            }
            out.extend(batch);
            Ok(out.len() < bytes)
        })?;
        Ok((out, reached))
    }

    fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    fn read_text(&self, id: EventId) -> Result<String, Error> {
        let _whole = self.erasing.read();
        let (mut reader, placed) = self.place(id)?;
        match reader.text(&placed)?.map(str::from_utf8) {
            Some(Ok(text)) => Ok(text.to_owned()),
            _ if placed.slot.is_erased() => Err(Error::Erased),
            _ => Err(reader.damaged(placed.text_at, &format!("text {id} fails its checksum"))),
        }
    }

    fn read_texts(&self, ids: &[EventId]) -> Vec<(EventId, String)> {
        let _whole = self.erasing.read();
        let (mut texts, mut bytes, mut open) = (Vec::new(), 0, None);
        for id in ids {
            if bytes >= READ_TOGETHER_BYTES {
                break;
            }
            if let Some(text) = self.read_next(&mut open, *id) {
                bytes += text.len();
                texts.push((*id, text));
            }
        }
        texts
    }

    fn text_if_cached(&self, id: EventId) -> Option<String> {
        let _whole = self.erasing.try_read()?;
        let (before, offset) = self.find(id.revision).ok()?;
        let mut reader = Reader::open(&*self.disk, segment_name(before)).ok()?;
        reader.may_wait = false;
        let placed = reader.place(offset?, id).ok()?;
        Some(str::from_utf8(reader.text(&placed).ok()??).ok()?.to_owned())
    }

    fn erase_texts(&self, ids: &BTreeSet<EventId>) -> Result<(), Error> {
        let sync = |reader: Reader| reader.file.sync().map_err(Error::io("sync", &reader.name));
        let mut unsynced: Option<Reader> = None;
        let mut with_erased = self.with_erased.lock();
        for id in ids {
            with_erased.insert(self.find(id.revision)?.0);
            let (reader, placed) = self.place(*id)?;
            if let Some(last) = unsynced.take()
                && last.name != reader.name
            {
                sync(last)?;
            }
            let _erasing = self.erasing.write();
            let write = |at, bytes: &[u8]| {
                reader.file.write_at(at, bytes).map_err(Error::io("erase text in", &reader.name))
            };
            write(placed.slot_at, &placed.slot.erased().encode())?;
            write(placed.text_at, &vec![0; placed.slot.size as usize])?;
            unsynced = Some(reader);
        }
        unsynced.map_or(Ok(()), sync)?;

        // A write that was torn may have held one of the texts. The writer's lock is taken because
        // the writer uses the file `staged`.
        let _writer = self.writer.lock();
        let remove_strays = || {
            for name in self.disk.list(DIR)? {
                if name.starts_with("torn-") || name == "staged" || name == reclaim::REWRITING {
                    self.disk.remove(&format!("{DIR}/{name}"))?;
                }
            }
            self.disk.sync_dir(DIR)
        };
        remove_strays().map_err(Error::io("remove torn writes from", DIR))
    }

    fn reclaim(&self) -> Result<bool, Error> {
        let mut with_erased = self.with_erased.lock();
        let Some(&before) = with_erased.first() else { return Ok(false) };
        match self.rewrite(before) {
            // A damaged segment is given up, or it would be found again and again and keep the
            // others from their turn.
            Err(Error::Damaged(what)) => tracing::error!("cannot give back room: {what}"),
            rewritten => rewritten?,
        }
        with_erased.remove(&before);
        Ok(true)
    }
}
