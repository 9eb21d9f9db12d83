//! Erasing texts and giving their room back, with a fault at each disk operation.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use memhold_core::events::{Event, EventId, Header, Record, Timestamp};
use memhold_model::Revision;
use memhold_store::{Error, FileSource, Log, LogSource, Sealed, SegmentLog};

use crate::disk::{FakeDisk, Fault};

const BATCHES: u64 = 12;

fn id(revision: u64) -> EventId {
    EventId::first(Revision(revision))
}

fn text(revision: u64) -> String {
    format!("text of {revision}. ").repeat(40)
}

fn open(disk: &FakeDisk) -> SegmentLog {
    // A disk that was full stays so for a few more writes.
    (0..10).find_map(|_| SegmentLog::open(Arc::new(disk.clone()), [7; 16], 0, 3000).ok()).unwrap().0
}

fn append(log: &SegmentLog) -> bool {
    let revision = Revision(log.head().revision.0 + 1);
    let header = Header { revision, time: Timestamp(1), actor: None, has_message: false };
    let record =
        Record { header, events: vec![Event::Stopped], uptime: Duration::ZERO, request: None };
    let texts = BTreeMap::from([(id(revision.0), Arc::new(text(revision.0)))]);
    log.append(&Sealed::new(log.head(), 1, &[Arc::new(record)], &texts)).is_ok()
}

fn tidy(log: &SegmentLog) -> Result<(), Error> {
    log.erase_texts(&(1..BATCHES).step_by(2).map(id).collect::<BTreeSet<_>>())?;
    while log.reclaim()? {}
    Ok(())
}

/// Returns how many disk operations the tidying took, and the log's size in the end.
fn live(fault: Option<(u64, Fault)>, loses_power: bool) -> (u64, u64) {
    let disk = FakeDisk::new(fault.map_or(0, |(at, _)| at));
    let log = open(&disk);
    assert!((0..BATCHES).all(|_| append(&log)));
    let (before, full) = (disk.operations(), log.bytes());
    disk.arm(fault.map(|(at, fault)| (before + at, fault)));
    let _ = tidy(&log);
    let operations = disk.operations() - before;
    let acknowledged = BATCHES + u64::from(append(&log));

    disk.arm(None);
    let disk = disk.restart(loses_power);
    let log = open(&disk);
    (0..10).find(|_| tidy(&log).is_ok()).unwrap();
    for revision in 1..=acknowledged {
        match log.read_text(id(revision)) {
            Err(Error::Erased) if revision % 2 == 1 && revision < BATCHES => {}
            read => assert_eq!(read.unwrap(), text(revision), "{fault:?}"),
        }
    }
    let survey = FileSource::Log { disk: &disk, checkpoint: acknowledged }.survey().unwrap();
    assert!(survey.is_whole(), "{fault:?}: {survey:?}");
    (operations, full - log.bytes())
}

#[test]
fn a_fault_while_giving_back_room_loses_no_other_text() {
    let (operations, freed) = live(None, true);
    assert!(operations > 20 && freed > 1500, "{operations} operations freed {freed} bytes");
    for at in 0..operations {
        for fault in [Fault::Fail, Fault::Full, Fault::Crash] {
            assert!([true, false].iter().all(|power| live(Some((at, fault)), *power).1 >= freed));
        }
    }
}
