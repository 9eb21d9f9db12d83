//! The released data folder of format 1, upgraded on a disk that fails at each step in turn.

use std::process::Command as Program;
use std::time::Duration;

use memhold_core::rules::{Change, Command, Commit, Kind, ProposalCommand, Propose, Request};
use memhold_core::tables::Order;
use memhold_engine::Parts;
use memhold_engine::proposal::{list_proposals, review_proposal};
use memhold_engine::read::{Filter, Moment, Paging, View, list_events};
use memhold_model::markdown::Section;
use memhold_model::{Path, Revision, Sha256, limits};
use memhold_store::{Disk, FORMAT};

use crate::disk::{FakeDisk, Fault};
use crate::world::{commit, open_with_stopped_clock, poll};

const ARCHIVE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/released/format-1/data.tar.xz");
const TOKEN: &str = "admin-of-the-fixture";
const HEADLINE: &str = "Append under Later: after the upgrade";

fn tar(arguments: &[&str]) -> Vec<u8> {
    let output = Program::new("tar").args(["--file", ARCHIVE]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

/// Each file's name in the data folder, and its bytes. The search index is not on the fake disk.
fn released_files() -> Vec<(String, Vec<u8>)> {
    let names = String::from_utf8(tar(&["--list"])).unwrap();
    let names = names.lines().filter(|name| !name.ends_with('/') && !name.contains("/search/"));
    let read = |name: &str| tar(&["--extract", "--to-stdout", name]);
    names.map(|name| (name.trim_start_matches("data/").to_owned(), read(name))).collect()
}

fn disk_with(files: &[(String, Vec<u8>)], seed: u64) -> FakeDisk {
    let disk = FakeDisk::new(seed);
    for (name, bytes) in files {
        let file = disk.create(name).unwrap();
        file.write_at(0, bytes).and_then(|()| file.sync()).unwrap();
    }
    disk.sync_dir(".").and_then(|()| disk.sync_dir("log")).unwrap();
    disk
}

fn open(disk: &FakeDisk) -> Result<Parts, memhold_engine::Error> {
    open_with_stopped_clock(disk, TOKEN, limits::MEMORY_BYTES_DEFAULT)
}

fn view(parts: &Parts) -> View {
    let admin = parts.engine.authenticate(Sha256::of(TOKEN), None, None).unwrap();
    parts.workers.view(&admin).unwrap()
}

/// Starts, files a proposal that only format 2 can hold, and stops. Returns whether that was acknowledged.
fn upgrade(disk: &FakeDisk) -> bool {
    let Ok(mut parts) = open(disk) else { return false };
    let (text, section) = ("after the upgrade".into(), Section::parse("Later").ok());
    let kind = Kind::Append { text, section, source: None };
    let path = Path::parse("wiki/a.md").unwrap();
    let change = Change { path, kind, base: None, fence: None, done: false };
    let propose = Propose::of(Commit::new(vec![change], String::new()).unwrap());
    let request = Request {
        caller: parts.engine.authenticate(Sha256::of(TOKEN), None, None).unwrap(),
        command: Command::Proposal(ProposalCommand::Propose(propose)),
        id: None,
        age: Duration::ZERO,
        wait: Duration::ZERO,
    };
    let answer = std::pin::pin!(parts.engine.submit(request, 0).unwrap());
    if commit(&mut parts).is_ok() {
        parts.checkpointer.step();
    }
    matches!(poll(answer), std::task::Poll::Ready(Ok(_)))
}

/// Every event up to a revision with its message, the text of every version, and every proposal.
fn contents(view: &View, until: Revision) -> Vec<String> {
    let filter = Filter { until: Some(Moment::Revision(until)), ..Filter::default() };
    let (events, _) =
        list_events(view, &filter, Order::Ascending, &Paging::default(), |_| 0).unwrap();
    let mut contents = Vec::new();
    for shown in events.items {
        let text = shown.entry.event.page().map(|event| view.shown_text(&event.page));
        contents.push(format!("{:?} {:?} {text:?}", shown.entry, shown.message));
    }
    for summary in
        list_proposals(view, &Path::root(), true, &Paging::default(), |_| 0).unwrap().items
    {
        if summary.proposal.id() <= until {
            let (_, review) =
                review_proposal(view, summary.proposal.id(), &Default::default(), |_| 0, |_| 0)
                    .unwrap();
            contents.push(format!("{} {:?} {}", summary.state, summary.reason, review.digest));
        }
    }
    contents
}

fn read(disk: &FakeDisk, name: &str) -> Vec<u8> {
    let file = disk.open(name).unwrap();
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(0, &mut bytes).unwrap();
    bytes
}

fn without_room(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)]
}

#[test]
fn a_fault_at_every_step_of_the_upgrade_loses_nothing() {
    let files = released_files();
    let clean = disk_with(&files, 0);
    let first_step = clean.operations();
    assert!(upgrade(&clean));
    let steps = first_step..clean.operations();

    // The last revision of the old log names the segment that the upgrade begins.
    let newest = clean.list("log").unwrap().into_iter().filter(|it| it.ends_with(".seg")).max();
    let until: Revision = newest.unwrap().trim_end_matches(".seg").parse().unwrap();
    let expected = contents(&view(&open(&clean.restart(false)).unwrap()), until);
    assert!(expected.len() > 150 && steps.end - steps.start > 10, "{} {steps:?}", expected.len());

    let faults = [Fault::Fail, Fault::Full, Fault::Crash];
    for (step, fault) in steps.clone().flat_map(|step| faults.map(|fault| (step, fault))) {
        let disk = disk_with(&files, step);
        disk.arm(Some((step, fault)));
        let is_acknowledged = upgrade(&disk);
        disk.arm(None);
        let mut disk = disk.restart(true);
        // A disk that was full stays so for a few writes.
        let mut starts = (0..4).map(|_| {
            disk = disk.restart(false);
            open(&disk)
        });
        let view = view(&starts.find_map(Result::ok).unwrap());
        assert!(contents(&view, until) == expected, "{fault:?} at step {step}");
        let waiting =
            list_proposals(&view, &Path::root(), false, &Paging::default(), |_| 0).unwrap().items;
        let is_there = waiting.iter().any(|summary| summary.headline == HEADLINE);
        assert!(is_there || !is_acknowledged, "{fault:?} at step {step}");

        // The old segments hold what they held, and an earlier release refuses the new one.
        for name in disk.list("log").unwrap().iter().filter(|name| name.ends_with(".seg")) {
            let (name, now) = (format!("log/{name}"), read(&disk, &format!("log/{name}")));
            match files.iter().find(|(old, _)| *old == name) {
                Some((_, old)) => assert!(without_room(&now) == without_room(old), "{name}"),
                None => assert_eq!(now[8..12], FORMAT.to_le_bytes()),
            }
        }
    }
    println!("{} steps", steps.count());
}
