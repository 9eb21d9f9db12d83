//! A backup of the log as it was when the backup began. The server reads it part by part while
//! writes go on. It fails if text is erased meanwhile, because it might then have a hole.

use memhold_core::Result;
use memhold_core::rules::Caller;
use memhold_model::{Reason, Refusal, Revision};
use memhold_store::{Head, backup_ends};

use super::Engine;

const PART_BYTES: usize = 1 << 20;

pub struct Backup {
    engine: Engine,
    caller: Caller,
    read: Head,
    until: Head,
    unsent: Vec<u8>,
    /// The bytes that end the backup, until they have been sent.
    closing: Option<Vec<u8>>,
}

impl Backup {
    pub async fn new(engine: &Engine, caller: Caller) -> Result<Self> {
        if !caller.actor.agent.is_admin() {
            return Err(Refusal::new(Reason::Forbidden, "only admin can back up")
                .with_hint("use the admin token"));
        }
        let log = engine.0.log.clone();
        let until = engine.read(&caller, move |_| Ok(log.head())).await?;
        let (unsent, closing) = backup_ends(&until);
        let read = Head::empty(until.log);
        Ok(Self { engine: engine.clone(), caller, read, until, unsent, closing: Some(closing) })
    }

    /// The last revision that the backup holds.
    pub fn revision(&self) -> Revision {
        self.until.revision
    }

    pub async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        if self.unsent.is_empty() && self.read == self.until {
            self.engine.0.reads.metrics.backup_time.set((self.engine.now().0 / 1_000_000) as i64);
            return Ok(self.closing.take());
        }
        if self.unsent.is_empty() {
            let (log, after, until) = (self.engine.0.log.clone(), self.read, self.until);
            let export = self.engine.read(&self.caller, move |view| {
                view.rights()?;
                Ok(log.export(after, until, PART_BYTES)?)
            });
            let part = export.await?;
            // The part may lack text whose copy is past the end of this backup.
            self.engine.membership().barrier().await?;
            if self.engine.latest()?.state.erasures.last_purge() > until.revision {
                let message = "text was purged, or erased by retention, during the backup";
                return Err(Refusal::new(Reason::Conflict, message).with_hint("back up again"));
            }
            (self.unsent, self.read) = part;
        }
        // One batch can be larger than a message.
        let rest = self.unsent.split_off(self.unsent.len().min(2 * PART_BYTES));
        Ok(Some(std::mem::replace(&mut self.unsent, rest)))
    }
}
