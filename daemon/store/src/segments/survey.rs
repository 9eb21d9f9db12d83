//! Reads a whole log or backup without trusting it, to say what is damaged and to copy what is not.
//! Verifying and restoring both call this.
//!
//! A backup is one segment that holds every batch, followed by the header that a next segment would
//! have. That closing header names the last batch's hash, so a backup that was cut short shows.

use std::sync::Arc;

use memhold_core::events::{EventId, Record};
use memhold_model::{Path, Revision};

use super::format::{
    SEGMENT_HEADER_BYTES, decode_segment_header, encode_segment_header, headers_in,
};
use super::reader::{FIRST_BATCH, Reader};
use super::recover::ends_early;
use super::{DIR, begin_segment, segment_name, segment_starts};
use crate::disk::{Disk, DiskFile, read_high_water};
use crate::log::{Error, Head, decode_records};

/// How much is read at a time in the search for batches beyond damage.
const SEARCH_BYTES: u64 = 1 << 20;

/// Returns the bytes that open a backup of the log up to `head`, and those that close it. Its
/// batches go between.
pub fn backup_ends(head: &Head) -> (Vec<u8>, Vec<u8>) {
    (encode_segment_header(&Head::empty(head.log)), encode_segment_header(head))
}

pub enum FileSource<'a> {
    /// The log in a data folder, and the last batch that its tables have seen.
    Log {
        disk: &'a dyn Disk,
        checkpoint: u64,
    },
    Backup {
        disk: &'a dyn Disk,
        name: &'a str,
    },
}

#[derive(Debug, Default)]
pub struct Survey {
    /// How far the log is whole. Everything up to there can be saved.
    pub batches: u64,
    pub revision: Revision,
    /// Where the log breaks off, if that is before its end.
    pub damage: Option<String>,
    /// The readable batches beyond the damage, which depend on what was lost.
    pub batches_beyond: u64,
    pub last_revision: Revision,
    /// The files whose header is damaged. Nothing is lost with a header.
    pub damaged_headers: Vec<String>,
    pub damaged_texts: Vec<DamagedText>,
    /// The size of an unfinished last write, which is no damage: a start sets it aside.
    pub torn_bytes: u64,
}

#[derive(Debug)]
pub struct DamagedText {
    pub revision: Revision,
    /// The page that the text belongs to, or `None` for a commit's message.
    pub path: Option<Path>,
}

impl Survey {
    pub fn is_whole(&self) -> bool {
        self.damage.is_none() && self.damaged_headers.is_empty() && self.damaged_texts.is_empty()
    }

    pub(crate) fn note_damaged(&mut self, records: &[Record], texts: Vec<EventId>) {
        for EventId { revision, index } in texts {
            let record = records.iter().find(|record| record.header.revision == revision);
            let path = record.and_then(|record| record.events.get(index as usize)?.path().cloned());
            self.damaged_texts.push(DamagedText { revision, path });
        }
    }
}

/// Takes each batch's bytes, and the head that it follows.
pub type Keep<'a> = dyn FnMut(&Head, &[u8]) -> Result<(), Error> + 'a;

/// A log or a backup that can be read from its first batch to its last.
pub trait LogSource {
    /// Gives each batch that is whole to `keep`, and says what is not.
    fn walk(&self, keep: &mut Keep<'_>) -> Result<Survey, Error>;

    fn survey(&self) -> Result<Survey, Error> {
        self.walk(&mut |_, _| Ok(()))
    }

    /// Makes a log on `target` of what can be saved. A damaged text is erased in the copy.
    fn copy_to(&self, target: &dyn Disk, segment_bytes: u64) -> Result<Survey, Error> {
        target.create_dir(DIR).map_err(Error::io("create", DIR))?;
        let mut open: Option<(Arc<dyn DiskFile>, u64)> = None;
        let survey = self.walk(&mut |previous, batch| {
            let mut append = || {
                let (file, end) = match open.take() {
                    Some((file, end)) if end < segment_bytes => (file, end),
                    full => {
                        if let Some((file, _)) = full {
                            file.sync()?;
                        }
                        (begin_segment(target, previous)?, FIRST_BATCH)
                    }
                };
                file.write_at(end, batch)?;
                open = Some((file, end + batch.len() as u64));
                Ok(())
            };
            append().map_err(Error::io("write", DIR))
        })?;
        if let Some((file, _)) = open {
            file.sync().map_err(Error::io("sync", DIR))?;
        }
        Ok(survey)
    }
}

impl LogSource for FileSource<'_> {
    fn walk(&self, keep: &mut Keep<'_>) -> Result<Survey, Error> {
        let (disk, names) = match *self {
            Self::Log { disk, .. } => {
                (disk, segment_starts(disk)?.into_iter().map(segment_name).collect())
            }
            Self::Backup { disk, name } => (disk, vec![name.to_owned()]),
        };
        let mut survey = Survey::default();
        let mut head = None;
        for (at, name) in names.iter().enumerate() {
            let mut reader = Reader::open(disk, name.clone())?;
            let mut offset = 0;
            if survey.damage.is_none() {
                let is_last = at + 1 == names.len();
                let walked =
                    self.walk_file(&mut reader, is_last, &mut offset, &mut head, &mut survey, keep);
                match walked {
                    Err(Error::Damaged(damage)) => survey.damage = Some(damage),
                    walked => walked?,
                }
            }
            while survey.damage.is_some() && offset < reader.size {
                let whole = head.map_or(0, |head: Head| head.sequence);
                let bytes = reader.bytes(offset, 2 * SEARCH_BYTES)?;
                let headers = headers_in(bytes, SEARCH_BYTES as usize);
                for header in headers.filter(|header| header.sequence > whole) {
                    survey.batches_beyond += u64::from(header.sequence > whole + 1);
                    survey.last_revision = survey.last_revision.max(header.revision);
                }
                offset += SEARCH_BYTES;
            }
        }
        (survey.batches, survey.revision) =
            head.map_or(Default::default(), |head| (head.sequence, head.revision));
        survey.last_revision = survey.last_revision.max(survey.revision);
        let checkpoint = self.checkpoint();
        if names.is_empty() {
            survey.damage = Some("there is no log".into());
        } else if survey.batches < checkpoint {
            survey.damage.get_or_insert(ends_early(survey.batches, checkpoint));
            survey.torn_bytes = 0;
        }
        Ok(survey)
    }
}

impl FileSource<'_> {
    /// Returns the last batch that the log is known to have had.
    fn checkpoint(&self) -> u64 {
        match *self {
            Self::Log { disk, checkpoint } => checkpoint.max(read_high_water(disk)),
            Self::Backup { .. } => 0,
        }
    }

    /// Walks the batches of one file, and leaves `offset` and `head` at the last whole one.
    fn walk_file(
        &self,
        reader: &mut Reader,
        is_last: bool,
        offset: &mut u64,
        head: &mut Option<Head>,
        survey: &mut Survey,
        keep: &mut Keep<'_>,
    ) -> Result<(), Error> {
        let checkpoint = self.checkpoint();
        let is_backup = matches!(self, Self::Backup { .. });
        let mut previous = match (reader.start(), reader.header(FIRST_BATCH)?) {
            // The header says nothing that the batches do not.
            (Err(Error::Damaged(_)), Some(first)) => {
                survey.damaged_headers.push(reader.name.clone());
                head.unwrap_or(Head::empty(first.log))
            }
            (Err(Error::Damaged(_)), None) if is_backup => {
                return Err(Error::Damaged(format!("{} is not a memhold backup", reader.name)));
            }
            (start, _) => start?,
        };
        if previous != head.unwrap_or(Head::empty(previous.log)) {
            let what = format!("the log before its batch {} is missing", previous.sequence + 1);
            return Err(reader.damaged(0, &what));
        }
        *offset = FIRST_BATCH;
        let written = if is_last && !is_backup { reader.written()? } else { reader.size };
        while *offset < written
            && let Some(batch) = reader.batch(*offset, &previous)?
        {
            let header = batch.header;
            let next = batch.head;
            let records = decode_records(batch.records);
            let records = records.map_err(|error| reader.damaged(*offset, &error.to_string()))?;
            let (bytes, damaged) = reader.mended(*offset, &header)?;
            let is_unsealed = !is_backup && checkpoint < next.sequence;
            if !damaged.is_empty() && is_last && is_unsealed && *offset + header.size() >= written {
                break;
            }
            survey.note_damaged(&records, damaged);
            keep(&previous, &bytes)?;
            (previous, *head, *offset) = (next, Some(next), *offset + header.size());
        }

        let name = reader.name.clone();
        let left = written.saturating_sub(*offset);
        let rest = reader
            .bytes(*offset, if is_backup { SEGMENT_HEADER_BYTES as u64 + 1 } else { left })?;
        let is_end = if is_backup {
            rest.len() == SEGMENT_HEADER_BYTES
                && decode_segment_header(&name, rest).is_ok_and(|closing| closing == previous)
        } else if is_last
            && !headers_in(rest, rest.len()).any(|header| header.sequence > previous.sequence + 1)
        {
            survey.torn_bytes = left;
            true
        } else {
            rest.is_empty()
        };
        if is_end {
            return Ok(());
        }
        let what = format!("what follows batch {} is unreadable or cut short", previous.sequence);
        Err(reader.damaged(*offset, &what))
    }
}
