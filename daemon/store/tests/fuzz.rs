//! The log's decoders on mangled input. `MEMHOLD_FUZZ_CASES` sets how many cases to try.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use fastrand::Rng;
use memhold_core::events::{EventId, Now, Record};
use memhold_core::schedule::{Batch, Torn};
use memhold_core::state::State;
use memhold_core::tables::encode;
use memhold_model::{Revision, Sha256};
use memhold_store::{FileSource, Head, Log, LogSource, OsDisk, ReadOnlyDisk, Sealed, SegmentLog};

fn cases(default: u64) -> u64 {
    std::env::var("MEMHOLD_FUZZ_CASES").map_or(default, |cases| cases.parse().unwrap())
}

fn mangle(random: &mut Rng, original: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..=bytes.len());
        let span = at..bytes.len().min(at + random.usize(1..200));
        match random.u8(..6) {
            0 => bytes.truncate(at),
            1 => bytes[span].fill(random.choice([0, 0xFF, 0x9B]).unwrap()),
            2 => drop(bytes.drain(span)),
            3 => drop(bytes.splice(
                at..at,
                original.iter().copied().skip(random.usize(..original.len())).take(300),
            )),
            _ => bytes.get_mut(at).into_iter().for_each(|byte| *byte = random.u8(..)),
        }
    }
    bytes
}

/// Makes the records of daemon starts, each of which also replaces admin's token.
fn records() -> Vec<Arc<Record>> {
    let mut batch = Batch::<()>::new(State::default());
    (0..6).for_each(|start| {
        drop(batch.start(Torn::default(), Some(Sha256::of([start])), Now::default()))
    });
    batch.records
}

#[test]
fn a_mangled_record_is_refused_or_applies_without_a_panic() {
    let mut original = Vec::new();
    encode(&*records()[0], &mut original);
    let mut decoded = 0;
    for seed in 0..20 * cases(2000) {
        if let Ok(record) =
            minicbor::decode::<Record>(&mangle(&mut Rng::with_seed(seed), &original))
        {
            State::default().apply(&record);
            decoded += 1;
        }
    }
    assert!(decoded > 0);
}

#[test]
fn a_mangled_segment_gives_a_true_prefix_or_an_error() {
    let (folder, records) = (tempfile::tempdir().unwrap(), records());
    let open = || SegmentLog::open(Arc::new(OsDisk(folder.path().into())), [7; 16], 0, 1 << 20);
    let text = |revision: Revision| format!("text {revision}");
    let (log, _) = open().unwrap();
    for record in &records {
        let texts = BTreeMap::from([(
            EventId::first(record.header.revision),
            Arc::new(text(record.header.revision)),
        )]);
        log.append(&Sealed::new(log.head(), 1, std::slice::from_ref(record), &texts)).unwrap();
    }
    let segment = folder.path().join("log/0000000000000000.seg");
    let (mut original, mut opened) = (fs::read(&segment).unwrap(), 0);
    // Keep a little of the zeroed room, so that most mangling falls on the batches.
    original.truncate(original.iter().rposition(|&byte| byte != 0).unwrap() + 200);

    for seed in 0..cases(2000) {
        fs::write(&segment, mangle(&mut Rng::with_seed(seed), &original)).unwrap();
        let survey =
            FileSource::Log { disk: &ReadOnlyDisk(folder.path().into()), checkpoint: 0 }.survey();
        let Ok((log, _)) = open() else {
            assert!(
                !survey.is_ok_and(|survey| survey.is_whole()),
                "seed {seed}: verify passed a log that does not open"
            );
            continue;
        };
        let mut read = Vec::new();
        log.follow(Head::empty([7; 16]), &mut |_, batch| {
            read.extend(batch.into_iter().map(Arc::new));
            Ok(())
        })
        .unwrap();
        assert_eq!(read, records[..read.len()], "seed {seed}");
        for revision in read.iter().map(|record| record.header.revision) {
            assert!(
                log.read_text(EventId::first(revision))
                    .ok()
                    .is_none_or(|read| read == text(revision)),
                "seed {seed}"
            );
        }
        opened += 1;
        let _ = fs::remove_file(folder.path().join(format!("log/torn-{:016}-1", read.len() + 1)));
    }
    assert!(opened > 0);
}
