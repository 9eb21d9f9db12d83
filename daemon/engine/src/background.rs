//! The one thread for the work that follows the log and needs its text. No write waits for it. It
//! sleeps until another part asks for a round through `base/wakeup.rs`.

use std::sync::Arc;
use std::time::Duration;

use crate::base::Wakeup;
use crate::erase::Eraser;
use crate::read::ReceiptWriter;
use crate::search::{Meaning, SearchIndexer};

pub struct Background {
    pub(crate) wakeup: Arc<Wakeup>,
    pub(crate) receipts: ReceiptWriter,
    pub(crate) eraser: Eraser,
    pub(crate) indexer: SearchIndexer,
    pub(crate) meaning: Arc<Meaning>,
}

impl Background {
    /// Does one round of all the work that is due. A part that has failed asks for another round.
    pub fn step(&mut self) {
        self.receipts.save();
        let has_pending = self.eraser.erase_pending();
        self.indexer.step();
        let scrubbed = self.indexer.published.state().map(|state| self.meaning.scrub(&state));
        self.meaning.wakeup.within(Duration::ZERO);
        self.eraser.report_finished(self.indexer.scrubbed.min(scrubbed.unwrap_or_default()));
        if has_pending {
            // The next round retries an erasure that failed, and repeats a report that the
            // committer dropped. The delay counts from here, so that a slow round is still followed
            // by a rest.
            self.wakeup.later();
        }
    }

    /// Runs until the committer is gone.
    pub(crate) fn run(mut self) {
        while self.wakeup.wait() {
            self.step();
        }
        self.receipts.save();
        self.meaning.close();
    }
}
