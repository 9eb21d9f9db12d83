//! The released store of format 1. Its folder is upgraded on a disk that fails at each step in turn,
//! and its log by three daemons that take over from an old leader, while faults come and go.

use std::process::Command as Program;
use std::time::Duration;

use memhold_core::rules::{Change, Command, Commit, Kind, ProposalCommand, Propose, Request};
use memhold_core::tables::Order;
use memhold_engine::Parts;
use memhold_engine::proposal::{list_proposals, review_proposal};
use memhold_engine::read::{Filter, Moment, Paging, View, list_events};
use memhold_model::markdown::Section;
use memhold_model::{Path, Revision, Sha256, limits};
use memhold_store::statements::{Beat, Claim, DaemonRow, Writer};
use memhold_store::{Disk, FORMAT, FileSource, LogSource, SegmentLog, decode_batch};

use crate::cluster::Cluster;
use crate::database::{Batch, Rows};
use crate::disk::{FakeDisk, Fault};
use crate::world::{commit, open_with_stopped_clock, poll, stopped_clock, with_timers};

const ARCHIVE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/released/format-1/data.tar.xz");
const BACKUP: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/released/format-1/store.backup");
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
            let (_, review) = review_proposal(
                view,
                summary.proposal.id(),
                &[],
                &Default::default(),
                |_| 0,
                |_| 0,
            )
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

/// Stands in for a daemon of format 1 that leads, and appends the released log's batches one by one.
struct OldLeader {
    row: DaemonRow,
    left: Vec<Batch>,
}

impl OldLeader {
    /// Returns whether it has more to write. A real one stops when its heartbeat shows a later format.
    fn step(&mut self, rows: &mut Rows, now: Duration) -> bool {
        self.row.beat += 1;
        let beat = Beat { own: self.row.clone(), receipts: (0, Vec::new()), sequence: 0 };
        let row = rows.beat(beat, now).unwrap().row;
        let Some(next) = self.left.last().filter(|_| row.format == 1) else { return false };
        let (leader, history) = (self.row.id, row.history);
        while rows.row().leader_epoch < next.row.head.epoch {
            let leader_epoch = rows.row().leader_epoch;
            rows.claim(Claim { leader_epoch, history, leader, format: 1, is_repairing: false });
        }
        let writer = Writer { daemon: Some(leader), epoch: next.row.head.epoch };
        assert!(rows.append(writer, vec![self.left.pop().unwrap()]).is_some());
        true
    }
}

fn upgrade_cluster(seed: u64, batches: &[Batch]) -> Result<Cluster, String> {
    let mut cluster = Cluster::new(seed, stopped_clock(TOKEN));
    let (id, folder) = (uuid::Uuid::new_v4(), uuid::Uuid::new_v4());
    let (address, beat, revision, scrubbed, report) = Default::default();
    let row = DaemonRow { id, folder, address, beat, revision, scrubbed, report };
    let mut old = OldLeader { row, left: batches.iter().rev().cloned().collect() };
    cluster.network().primary.join("main".into(), Some(batches[0].row.head.log), 1);
    loop {
        let mut network = cluster.network();
        let now = network.now;
        // The old leader's appends wait for the standby too.
        if network.lagging.is_none() && !(0..=seed % 4).all(|_| old.step(&mut network.primary, now))
        {
            break;
        }
        drop(network);
        cluster.stir()?;
    }
    if seed.is_multiple_of(2) {
        // It is stopped, as the manual says. Otherwise it has died.
        cluster.network().primary.forget(|(daemon, _)| daemon.id == id);
    }
    cluster.settle()?;
    // Now every daemon is mended, so that each can catch up.
    cluster.is_diligent = true;
    cluster.settle()?;
    (0..8).try_for_each(|_| cluster.tend())?;
    Ok(cluster)
}

#[test]
fn three_daemons_take_over_a_log_of_format_1_and_lose_nothing() {
    let (backup, copy) =
        (disk_with(&[("backup".into(), std::fs::read(BACKUP).unwrap())], 0), FakeDisk::new(0));
    let (source, mut batches) = (FileSource::Backup { disk: &backup, name: "backup" }, Vec::new());
    let mut keep = |previous: &_, bytes: &[u8]| {
        batches.push(Batch::of(&decode_batch(*previous, bytes).unwrap()));
        Ok(())
    };
    let until = source.walk(&mut keep).unwrap().revision;
    source.copy_to(&copy, SegmentLog::SEGMENT_BYTES).unwrap();
    let expected = contents(&view(&open(&copy).unwrap()), until);

    let mut whole = 0;
    let seeds = crate::setting("MEMHOLD_CLUSTER_SEEDS").unwrap_or(200) / 20;
    for seed in 0..seeds {
        let cluster = with_timers(|| upgrade_cluster(seed, &batches));
        let cluster =
            cluster.unwrap_or_else(|violation| panic!("broke {violation}\nin seed {seed}"));
        assert_eq!(cluster.network().primary.row().format, FORMAT);
        // A new daemon that takes the lead early cuts the old leader's work short.
        let views = cluster.daemons.iter().filter_map(|daemon| daemon.up()?.view(TOKEN).ok());
        for view in
            views.filter(|_| cluster.network().primary.has(batches.last().unwrap().row.head))
        {
            assert!(view.revision() >= until, "a daemon is at {}, in seed {seed}", view.revision());
            assert!(contents(&view, until) == expected, "broke durable, in seed {seed}");
            whole += 1;
        }
    }
    println!("{seeds} upgrades of a cluster, and {whole} daemons compared");
    assert!(whole > seeds);
}
