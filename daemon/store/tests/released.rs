//! A backup of each format is taken apart as `docs/format.md` says, and not by the store's own
//! readers.
#![allow(clippy::unwrap_used)]

use memhold_core::events::Record;

/// Every variant of the events and of what they hold, and each optional field that is rare.
const HELD: &str = "Started|Stopped|Page(|Unchanged(|Assigned(|Unassigned(|LeaseGranted(|\
    LeaseRenewed(|LeaseEnded(|Refused|AgentAdded|Granted|TokenAdded|TokensEnded|FolderSet|Work(|\
    AgentRetired|TokenRenewed|Jumped|Promotion(|Purged(|Erased(|Proposal(|Source(|SourcePurged(|\
    Trimmed(|Retention {|Item(|Cited(|Checked(true)|Checked(false)|Filed(|Refiled(|Ended(|\
    operation: Write|operation: Move|operation: Delete|operation: Promote|operation: Demote|\
    operation: Keep|transition: Offer,|transition: OfferAgain|transition: Claim|transition: Done|\
    transition: Fail|transition: Withdraw|transition: Unchanged|\
    splice: Some|is_revival: true|under_heading: true|sources: Some|last_repeat: Some|copy: Some|\
    kept: Some|kept: None|owner_only: true|needs_manager: true|level: None|via: Some";
/// What each format holds that the one before it does not, from the first on.
const ADDED: [&str; memhold_store::FORMAT as usize] = [
    HELD,
    "operation: Amend|Edit { old_bytes|Append { heading_bytes|effect: Some|author: Some|also: [Re|\
    AgentAdopted|Invited|tie: Some|private: Some|accept_appends: Some|leaves_unclaimed: true",
];

#[test]
fn every_kind_of_record_is_still_written_as_it_was_released() {
    for format in 1..=ADDED.len() {
        let read =
            |folder| std::fs::read(format!("../../tests/{folder}/format-{format}/store.backup"));
        let shown = records(&read("released").or_else(|_| read("unreleased")).unwrap());
        let held = ADDED[..format].iter().flat_map(|held| held.split('|'));
        let missing: Vec<_> = held.filter(|held| !shown.contains(held)).collect();
        assert_eq!(missing, [""; 0], "format {format}");
    }
}

/// Returns every record as `Debug` shows it. Each must encode to the bytes that it was read from.
fn records(backup: &[u8]) -> String {
    let (mut batches, mut shown) = (&backup[88..backup.len() - 88], String::new());
    while !batches.is_empty() {
        let size = |at: usize| u32::from_le_bytes(*batches[at..].first_chunk().unwrap()) as usize;
        let stored = &batches[96..][..size(76)];
        let (mut decoder, mut written) = (minicbor::Decoder::new(stored), Vec::new());
        while decoder.position() < stored.len() {
            let record: Record = decoder.decode().unwrap();
            minicbor::encode(&record, &mut written).unwrap();
            shown += &format!("{record:?}");
        }
        assert_eq!(written, stored);
        batches = &batches[96 + size(76) + 20 * size(84) + size(88)..];
    }
    shown
}
