//! Stepping retention and the eraser, and checking that what they erase leaves the disk.

use std::pin::pin;

use memhold_model::{EventKind, Reason, Refusal};

use super::send::poll;
use super::{Checked, World, same};
use crate::disk::word_in;

/// A fault can spoil a few attempts at an erasure, and no more.
const ATTEMPTS: usize = 8;

impl World {
    pub(super) fn is_erasure_owed(&self) -> bool {
        self.seen.erasures < self.model.erasures
    }

    /// Has the eraser remove the bytes, which the next batch logs. Returns whether it survived.
    pub fn erase(&mut self) -> Checked<bool> {
        self.note("eraser");
        if self.random.bool() && !(self.tend()? && self.tend()?) {
            return Ok(false);
        }
        self.running_mut().background.step();
        self.has_survived()
    }

    pub(super) fn finish_erasures(&mut self) -> Checked {
        for _ in 0..ATTEMPTS {
            if self.is_erasure_owed() && self.tend()? && self.tend()? && self.erase()? {
                self.play(&[])?;
            }
        }
        same("erased", "whether an erasure never finishes", self.is_erasure_owed(), false)
    }

    /// One sweep of the real retention, with batches and the eraser's work wherever it waits.
    pub(super) fn sweep(&mut self) -> Checked {
        let retention = self.running().retention.clone().unwrap();
        self.model.plan_sweep(self.plan.retention.unwrap(), self.running().swept);
        self.note("retention");
        let (mut waits, mut goes_on) = (0, Ok(true));
        // If the disk fails it, a later sweep makes up for that.
        let _ = retention.borrow_mut().sweep(|| {
            waits += 1;
            goes_on = if waits == 1 { Ok(true) } else { self.erase() };
            if goes_on == Ok(true) {
                goes_on = self.batch(None);
            }
            let is_waiting = goes_on == Ok(true) && waits < ATTEMPTS;
            is_waiting.then_some(()).ok_or(Refusal::new(Reason::Unavailable, "it gave up"))
        });
        goes_on?;
        if let Some(swept) = self.model.skip_sweep() {
            self.running_mut().swept = swept;
        }
        if self.has_survived()? { self.check_history("linearizable") } else { Ok(()) }
    }

    /// Once the daemon says that all is erased, no file holds it, nor would after a power cut.
    pub(super) fn check_erasures(&mut self) -> Checked {
        if !self.is_erasure_owed() {
            return Ok(());
        }
        let engine = self.running().engine.clone();
        let kinds = vec![EventKind::Purge, EventKind::Retention, EventKind::ProposalEnd];
        let purges = self.events(kinds, self.seen.erased_by)?;
        if purges.iter().any(|purge| poll(pin!(engine.erased(purge.header.revision))).is_pending())
        {
            return Ok(());
        }
        (self.seen.erasures, self.seen.erased_by) = (self.model.erasures, self.seen.latest);
        self.note("erasure finished");
        let words = self.model.erased_words();
        let Some(cluster) = &self.cluster else {
            return same("erased", "what the disk still holds", self.disk.find(&words), None);
        };
        let in_rows = cluster.network().safe().bytes().find_map(|bytes| word_in(bytes, &words));
        same("erased", "what the database still holds", in_rows, None)?;
        let on_disk = cluster.daemons.iter().find_map(|daemon| daemon.disk.find(&words));
        same("erased", "what a folder still holds", on_disk, None)?;
        let mut of_pages = purges.iter().filter(|it| it.event.kind() == EventKind::Purge);
        of_pages.try_for_each(|purge| cluster.check_cleaned(purge.header.revision.0))
    }
}
