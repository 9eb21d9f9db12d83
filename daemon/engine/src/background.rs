//! The one thread for the work that follows the log and needs its text. No write waits for it.

use std::sync::Arc;

use crate::base::Wakeup;
use crate::erase::Eraser;
use crate::read::ReceiptWriter;
use crate::search::SearchIndexer;

pub struct Background {
    pub(crate) wakeup: Arc<Wakeup>,
    pub(crate) receipts: ReceiptWriter,
    pub(crate) eraser: Eraser,
    pub(crate) indexer: SearchIndexer,
}

impl Background {
    /// Does all that is owed. Each part asks for another round if it has failed.
    pub fn step(&mut self) {
        self.receipts.save();
        self.eraser.erase_pending();
        self.indexer.step();
        self.eraser.report_finished(self.indexer.scrubbed);
    }

    /// Runs until the committer is gone.
    pub(crate) fn run(mut self) {
        while self.wakeup.wait() {
            self.step();
        }
        self.receipts.save();
    }
}
