//! Killing, starting and restoring the daemon.

use std::sync::Arc;

use memhold_core::events::Event;
use memhold_core::schedule::Jump;
use memhold_engine::{AdminToken, Config, LogPlace, Parts};
use memhold_model::{EventKind, Revision, Sha256, limits};
use memhold_store::{Disk, FileSource, LogSource, SegmentLog};

use super::{Checked, Clocks, World};
use crate::cluster::Cluster;
use crate::disk::{FakeDisk, Fault};
use crate::model::Model;
use crate::op::MARKER;
use crate::running::Setup;

const SEGMENT_BYTES: u64 = 2000;

/// For a test that needs no model, and in which no time passes.
pub fn stopped_clock(admin_token: &'static str) -> Setup {
    Setup { clock: Arc::new(Clocks((0, 1_800_000_000).into())), retention: None, admin_token }
}

pub fn open_with_stopped_clock(
    disk: &FakeDisk,
    admin_token: &'static str,
    memory_bytes: u64,
) -> Result<Parts, memhold_engine::Error> {
    let log = LogPlace::Files { segment_bytes: SegmentLog::SEGMENT_BYTES };
    memhold_engine::open(Config { memory_bytes, ..stopped_clock(admin_token).config(disk, log) })
}

impl World {
    fn config(&self) -> Config {
        self.setup.config(&self.disk, LogPlace::Files { segment_bytes: SEGMENT_BYTES })
    }

    /// Whether the daemon has crashed, or the cluster's calm has ended.
    pub(super) fn is_down(&self) -> bool {
        self.disk.is_dead() || !self.cluster.as_ref().is_none_or(Cluster::is_calm)
    }

    /// Restarts the daemon if it is down.
    pub(super) fn has_survived(&mut self) -> Checked<bool> {
        if self.is_down() { self.restart(None).map(|()| false) } else { Ok(true) }
    }

    /// `unknown` is the model with a batch that may or may not have survived, as it would be with
    /// room and without.
    pub(super) fn restart(&mut self, unknown: Option<[Model; 2]>) -> Checked {
        let (starts, has_survivors) = self.reopen()?;
        if let Some([with_room, without_room]) = unknown {
            let had_room =
                self.text(MARKER).as_deref() == with_room.present(MARKER).map(|it| &*it.text);
            // In a cluster, the survivors may be only what a leader logged by itself.
            let is_kept = if self.cluster.is_some() { had_room } else { has_survivors };
            self.note(if is_kept { "unknown, kept" } else { "unknown, lost" });
            if is_kept {
                self.model = if had_room { with_room } else { without_room };
            }
        }
        self.resume((starts, has_survivors))
    }

    /// Kills the daemon and starts it until it stays up. Returns what `count_starts` does.
    pub(super) fn reopen(&mut self) -> Checked<(usize, bool)> {
        self.pending.clear();
        if self.cluster.is_some() {
            return self.fail_over();
        }
        for tries in 0.. {
            let loses_power = !self.plan.random_faults || self.random.bool();
            self.disk = self.disk.restart(loses_power);
            self.alone = None;
            self.note(if loses_power { "power cut" } else { "killed" });
            if self.plan.random_faults && tries == 0 && self.random.u8(..4) == 0 {
                self.disk.arm(Some((self.disk.operations() + self.random.u64(..25), Fault::Crash)));
            }
            match memhold_engine::open(self.config()) {
                Ok(parts) if !self.disk.is_dead() => self.alone = Some(parts.into()),
                Err(error) if tries > 5 || error.to_string().contains("the log is damaged") => {
                    return Err(format!("durable: the store does not open: {error}"));
                }
                _ => self.note("failed start"),
            }
            if self.alone.is_some() {
                break;
            }
        }
        self.count_starts()
    }

    /// Takes the model through the starts, and checks all that can be read.
    pub(super) fn resume(&mut self, (starts, has_survivors): (usize, bool)) -> Checked {
        self.model.answers.clear();
        self.model.waiting.clear();
        // In a cluster, a leader logs what it owes without waiting for a call.
        let is_cluster = self.cluster.is_some();
        if is_cluster && has_survivors {
            self.model.begin_batch();
        }
        (0..starts).for_each(|_| self.model.start());
        if is_cluster && starts > 0 {
            self.model.begin_batch();
        }
        self.check_state("durable", true)?;
        if self.is_erasure_owed() {
            self.note("started with an erasure owed");
        }
        Ok(())
    }

    /// Copies the log to a new disk, as a salvage does, and goes on from there.
    pub(super) fn restore(&mut self) -> Checked {
        let (old, new) = (self.disk.restart(false), FakeDisk::new(self.random.u64(..)));
        (self.alone, self.disk) = (None, new);
        self.pending.clear();
        let mut survey = FileSource::Log { disk: &old, checkpoint: 0 }
            .copy_to(&self.disk as &dyn Disk, SEGMENT_BYTES)
            .unwrap();
        // A text whose erasure was cut short fails its checksum. All others are read back below.
        if self.is_erasure_owed() {
            survey.damaged_texts.clear();
        }
        if !survey.is_whole() {
            return Err(format!("damage_is_loud: an undamaged log was called damaged: {survey:?}"));
        }
        let jump = Jump { past: Revision(self.seen.latest), keeps_tokens: true };
        let admin_token = AdminToken::New(Sha256::of(format!("{jump:?}")));
        let config = Config { admin_token, jump: Some(jump), ..self.config() };
        self.alone = Some(memhold_engine::open(config).unwrap().into());
        self.note("restored");
        self.model.restore();
        self.check_jump()?;
        let starts = self.count_starts()?;
        self.resume(starts)
    }

    /// How many starts have been logged since the last look, and whether records that nobody has
    /// seen come before them.
    fn count_starts(&mut self) -> Checked<(usize, bool)> {
        let starts = self.events(vec![EventKind::Start], self.seen.last_start)?;
        let first = starts.first().map_or(0, |start| start.header.revision.0);
        if first <= self.seen.latest {
            return Err(format!(
                "durable: the store starts at revision {first}, after readers saw {}",
                self.seen.latest
            ));
        }
        for start in &starts {
            self.seen.last_start = start.header.revision.0;
            if matches!(start.event, Event::Started { torn_bytes: 1.. }) {
                self.note("torn");
            }
        }
        // A start after a tear skips a whole number of batches.
        let skipped = first - 1 - self.seen.latest;
        Ok((starts.len(), !skipped.is_multiple_of(limits::BATCH_RECORDS as u64)))
    }
}
