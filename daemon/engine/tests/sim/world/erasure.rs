//! Stepping retention and the eraser, and checking that what they erase leaves the disk.

use std::pin::pin;

use memhold_model::{EventKind, Reason, Refusal};

use super::send::poll;
use super::{Checked, World, same};

/// A fault can spoil a few attempts at an erasure, and no more.
const ATTEMPTS: usize = 8;

impl World {
    pub(super) fn is_erasure_owed(&self) -> bool {
        self.seen.erasures < self.model.erasures
    }

    /// Has the eraser remove the bytes, which the next batch logs. Returns whether it survived.
    pub fn erase(&mut self) -> Checked<bool> {
        self.note("eraser");
        self.parts().background.step();
        self.has_survived()
    }

    pub(super) fn finish_erasures(&mut self) -> Checked {
        for _ in 0..ATTEMPTS {
            if self.is_erasure_owed() && self.erase()? {
                self.play(&[])?;
            }
        }
        same("erased", "whether an erasure never finishes", self.is_erasure_owed(), false)
    }

    /// One sweep of the real retention, with batches and the eraser's work wherever it waits.
    pub(super) fn sweep(&mut self) -> Checked {
        let mut retention = self.parts().retention.take().unwrap();
        self.model.plan_sweep(self.plan.retention.unwrap());
        self.note("retention");
        let (mut waits, mut goes_on) = (0, Ok(true));
        // If the disk fails it, a later sweep makes up for that.
        let _ = retention.sweep(|| {
            waits += 1;
            goes_on = if waits == 1 { Ok(true) } else { self.erase() };
            if goes_on == Ok(true) {
                goes_on = self.batch(None);
            }
            let is_waiting = goes_on == Ok(true) && waits < ATTEMPTS;
            is_waiting.then_some(()).ok_or(Refusal::new(Reason::Unavailable, "it gave up"))
        });
        goes_on?;
        // After a restart there is a new one.
        self.parts().retention.get_or_insert(retention);
        self.model.skip_sweep();
        if self.has_survived()? { self.check_history("linearizable") } else { Ok(()) }
    }

    /// Once the daemon says that all is erased, no file holds it, nor would after a power cut.
    pub(super) fn check_erasures(&mut self) -> Checked {
        if !self.is_erasure_owed() {
            return Ok(());
        }
        let engine = self.parts().engine.clone();
        let kinds = vec![EventKind::Purge, EventKind::Retention, EventKind::ProposalEnd];
        let mut purges = self.events(kinds, self.seen.erased_by)?.into_iter();
        if purges.any(|purge| poll(pin!(engine.erased(purge.header.revision))).is_pending()) {
            return Ok(());
        }
        (self.seen.erasures, self.seen.erased_by) = (self.model.erasures, self.seen.latest);
        self.note("erasure finished");
        same(
            "erased",
            "what the disk still holds",
            self.disk.find(&self.model.erased_words()),
            None,
        )
    }
}
