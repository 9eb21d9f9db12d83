//! The high-water mark: how far the log is known to have reached. The tables note it at each
//! checkpoint, and a start or a survey of the segments checks the log against it.
//!
//! A log that has lost its end looks whole, and the tables may be deleted to be rebuilt. The mark
//! is in a file apart from both, so it still keeps the lost revisions from being given out again.

use super::Disk;

const FILE: &str = "reached";

/// Notes a batch that is on stable storage. The note itself is not synced: an older one is still
/// true, and a torn one fails its checksum.
pub(crate) fn note_high_water(disk: &dyn Disk, sequence: u64) {
    let sequence = sequence.to_le_bytes();
    let bytes = [&sequence[..], &crc32fast::hash(&sequence).to_le_bytes()].concat();
    let _ =
        disk.open(FILE).or_else(|_| disk.create(FILE)).and_then(|file| file.write_at(0, &bytes));
}

/// Returns the sequence number of a batch that the log once had, or 0 if there is no valid note.
pub(crate) fn read_high_water(disk: &dyn Disk) -> u64 {
    let (mut sequence, mut checksum) = ([0; 8], [0; 4]);
    let read = disk
        .open(FILE)
        .and_then(|file| file.read_at(0, &mut sequence).and(file.read_at(8, &mut checksum)));
    let is_valid = read.is_ok() && crc32fast::hash(&sequence).to_le_bytes() == checksum;
    if is_valid { u64::from_le_bytes(sequence) } else { 0 }
}
