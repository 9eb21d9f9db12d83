#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use memhold_core::events::{Event, EventId, Header, Record, Timestamp};
use memhold_core::schedule::Torn;
use memhold_model::Revision;
use memhold_store::{
    AppendError, Error, FileSource, Head, Log, LogSource, OsDisk, Sealed, SegmentLog, Survey,
};
use tempfile::TempDir;

const LOG_ID: [u8; 16] = [7; 16];

struct Folder {
    dir: TempDir,
    segment_bytes: u64,
}

fn id(revision: u64) -> EventId {
    EventId::first(Revision(revision))
}

fn text(revision: u64) -> String {
    format!("text of {revision} ").repeat(revision as usize % 7 + 1)
}

fn append_after(log: &SegmentLog, head: Head) -> Result<(), AppendError> {
    let revision = Revision(head.revision.0 + 1);
    let header = Header { revision, time: Timestamp(1), actor: None, has_message: false };
    let record =
        Record { header, events: vec![Event::Stopped], uptime: Duration::ZERO, request: None };
    let texts = BTreeMap::from([(id(revision.0), Arc::new(text(revision.0)))]);
    log.append(&Sealed::new(head, 1, &[Arc::new(record)], &texts))
}

fn revisions(log: &SegmentLog) -> Result<Vec<u64>, Error> {
    let mut seen = Vec::new();
    log.follow(Head::empty(LOG_ID), &mut |_, records| {
        seen.extend(records.iter().map(|record| record.header.revision.0));
        Ok(())
    })?;
    Ok(seen)
}

fn without_room(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)]
}

impl Folder {
    fn with(batches: u64, segment_bytes: u64) -> Self {
        let folder = Self { dir: TempDir::new().unwrap(), segment_bytes };
        folder.append(batches);
        folder
    }

    fn append(&self, batches: u64) {
        let (log, _) = self.open(0).unwrap();
        (0..batches).for_each(|_| append_after(&log, log.head()).unwrap());
    }

    fn open(&self, checkpoint: u64) -> Result<(SegmentLog, Torn), Error> {
        SegmentLog::open(
            Arc::new(OsDisk(self.dir.path().into())),
            LOG_ID,
            checkpoint,
            self.segment_bytes,
        )
    }

    fn survey(&self, checkpoint: u64) -> Survey {
        FileSource::Log { disk: &OsDisk(self.dir.path().into()), checkpoint }.survey().unwrap()
    }

    fn files(&self, containing: &str) -> Vec<PathBuf> {
        let entries =
            fs::read_dir(self.dir.path().join("log")).unwrap().map(|entry| entry.unwrap());
        let named =
            entries.filter(|entry| entry.file_name().to_string_lossy().contains(containing));
        let mut files: Vec<_> = named.map(|entry| entry.path()).collect();
        files.sort();
        files
    }

    /// The last segment, without the room at its end.
    fn segment(&self) -> (PathBuf, Vec<u8>) {
        let path = self.files(".seg").pop().unwrap();
        (path.clone(), without_room(&fs::read(path).unwrap()).to_vec())
    }
}

#[test]
fn records_and_texts_come_back_across_segments_and_offsets() {
    let folder = Folder::with(700, 40_000);
    assert!(folder.files(".seg").len() >= 3);
    let (log, torn) = folder.open(700).unwrap();
    assert_eq!(torn, Torn::default());
    assert_eq!(revisions(&log).unwrap(), (1..=700).collect::<Vec<_>>());
    for revision in (1..=700).rev() {
        assert_eq!(log.read_text(id(revision)).unwrap(), text(revision));
    }
}

#[test]
fn texts_are_read_together_except_those_that_are_gone() {
    let folder = Folder::with(700, 40_000);
    let (log, _) = folder.open(700).unwrap();
    log.erase_texts(&[id(300)].into()).unwrap();
    let (log, _) = folder.open(700).unwrap();
    let there = (1..=700).filter(|revision| *revision != 300);
    assert_eq!(
        log.read_texts(&Vec::from_iter((1..=701).map(id))),
        Vec::from_iter(there.map(|revision| (id(revision), text(revision))))
    );
}

#[test]
fn a_last_batch_cut_at_any_byte_is_set_aside() {
    let folder = Folder::with(2, 1 << 20);
    let whole = folder.segment().1.len();
    folder.append(1);
    let (path, bytes) = folder.segment();
    for cut in whole + 1..bytes.len() {
        // The file may be short, or long enough and not filled in, or have room beyond that.
        for zeros in [0, bytes.len() - cut, 5000] {
            let torn_file = [&bytes[..cut], &vec![0; zeros]].concat();
            fs::write(&path, &torn_file).unwrap();
            let survey = folder.survey(2);
            assert!(
                survey.is_whole() && survey.batches == 2 && survey.torn_bytes > 0,
                "{survey:?}"
            );
            let (log, torn) = folder.open(2).unwrap();
            assert_eq!((revisions(&log).unwrap(), torn.batches), (vec![1, 2], 1), "cut at {cut}");
            let aside = folder.files("torn").pop().unwrap();
            assert_eq!(fs::read(&aside).unwrap(), without_room(&torn_file[whole..]));
            fs::remove_file(aside).unwrap();
        }
    }
}

#[test]
fn a_tear_is_reported_until_a_batch_follows_it() {
    let folder = Folder::with(3, 1 << 20);
    let (path, bytes) = folder.segment();
    fs::write(path, &bytes[..bytes.len() - 1]).unwrap();
    let first = folder.open(0).unwrap().1;
    assert_eq!((first.batches, folder.open(0).unwrap().1), (1, first));
    folder.append(1);
    assert_eq!(folder.open(0).unwrap().1, Torn::default());
}

#[test]
fn damage_is_loud() {
    let folder = Folder::with(2, 1 << 20);
    let before_last = folder.segment().1.len();
    folder.append(1);
    let (path, bytes) = folder.segment();
    // A flip is damage in any bit before the last batch, and in any bit of that batch once a
    // checkpoint has seen it.
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << (at % 8);
        fs::write(&path, &flipped).unwrap();
        let read_all = folder.open(if at < before_last { 0 } else { 3 }).and_then(|(log, _)| {
            assert_eq!(revisions(&log)?, [1, 2, 3], "byte {at}");
            (1..=3).try_for_each(|revision| {
                log.read_text(id(revision)).map(|read| assert_eq!(read, text(revision)))
            })
        });
        assert!(matches!(read_all, Err(Error::Damaged(_))), "byte {at}: {read_all:?}");
        assert_eq!(fs::read(&path).unwrap(), flipped, "byte {at}");
    }
}

#[test]
fn a_missing_segment_is_damage() {
    for missing in 0..3 {
        let folder = Folder::with(3, 1);
        fs::remove_file(&folder.files(".seg")[missing]).unwrap();
        let read = folder.open(3).and_then(|(log, _)| revisions(&log));
        assert!(matches!(read, Err(Error::Damaged(_))), "segment {missing}: {read:?}");
    }
}

#[test]
fn a_later_format_is_refused() {
    let folder = Folder::with(1, 1 << 20);
    let (path, mut bytes) = folder.segment();
    assert_eq!(&bytes[..12], b"memhold\0\x02\0\0\0");
    bytes[8] = 3;
    let checksum = crc32fast::hash(&bytes[..84]);
    bytes[84..88].copy_from_slice(&checksum.to_le_bytes());
    fs::write(path, bytes).unwrap();
    assert!(matches!(folder.open(0), Err(Error::NewerFormat(3))));
}

#[test]
fn erased_text_is_gone_and_the_log_still_replays() {
    let folder = Folder::with(3, 1 << 20);
    folder.open(0).unwrap().0.erase_texts(&[id(2)].into()).unwrap();
    assert!(!String::from_utf8_lossy(&folder.segment().1).contains("text of 2"));
    let (log, _) = folder.open(0).unwrap();
    assert_eq!(revisions(&log).unwrap(), [1, 2, 3]);
    assert!(matches!(log.read_text(id(2)), Err(Error::Erased)));
    assert_eq!(log.read_text(id(3)).unwrap(), text(3));
}

#[test]
fn a_batch_that_does_not_follow_the_head_is_refused() {
    let folder = Folder::with(1, 1 << 20);
    let (log, _) = folder.open(0).unwrap();
    assert!(matches!(append_after(&log, Head::empty(LOG_ID)), Err(AppendError::Deposed)));
    assert_eq!(revisions(&log).unwrap(), [1]);
}

#[test]
fn room_is_no_part_of_the_log_and_a_full_segment_has_none() {
    let folder = Folder::with(700, 40_000);
    let mut files: Vec<_> =
        folder.files(".seg").iter().map(|file| fs::read(file).unwrap()).collect();
    let last = files.pop().unwrap();
    assert!(last.len() == 40_000 && without_room(&last).len() < 40_000);
    assert!(files.iter().all(|full| without_room(full) == full));

    let survey = folder.survey(0);
    assert!(survey.is_whole() && (survey.batches, survey.torn_bytes) == (700, 0), "{survey:?}");
    let written = files.concat().len() + without_room(&last).len();
    assert_eq!(folder.open(0).unwrap().0.bytes(), written as u64);
}

#[test]
fn a_log_that_is_being_written_is_never_taken_for_damaged() {
    let folder = Folder::with(1, 1 << 20);
    let (log, _) = folder.open(0).unwrap();
    std::thread::scope(|scope| {
        let writer =
            scope.spawn(|| (0..1500).for_each(|_| append_after(&log, log.head()).unwrap()));
        while !writer.is_finished() {
            let (before, survey) = (log.head().sequence, folder.survey(0));
            assert!(survey.is_whole() && survey.batches >= before, "{survey:?}");
        }
    });
}

#[test]
fn running_out_of_files_is_not_damage() {
    let reason = |code: rustix::io::Errno| {
        let error = Error::Io { what: "open".into(), source: code.into() };
        memhold_model::Refusal::from(error).reason.as_str()
    };
    assert_eq!(
        [rustix::io::Errno::MFILE, rustix::io::Errno::IO].map(reason),
        ["UNAVAILABLE", "DAMAGED"]
    );
}
