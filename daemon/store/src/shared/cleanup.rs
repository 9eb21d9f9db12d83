//! The read receipts that the daemons share, and the clearing of old rows.
//!
//! Receipts wait in memory until a heartbeat stores them. Every daemon runs the clearing task, but
//! it does its work only on the leader.

use std::sync::Arc;
use std::time::Duration;

use memhold_model::limits;

use super::Inner;
use crate::log::Error;

const INTERVAL: Duration = Duration::from_secs(60);
/// The database keeps as many receipts as the two files of an embedded store hold.
const KEPT_RECEIPTS: i64 = 2 * limits::RECEIPTS as i64;

impl Inner {
    pub(super) fn forget_receipts(&self, count: i32, bytes: usize) {
        let mut unsaved = self.receipts.lock();
        unsaved.0 -= count;
        unsaved.1.drain(..bytes);
    }

    pub(super) async fn clean_up(self: Arc<Self>) {
        loop {
            self.database.sleep(INTERVAL).await;
            if self.status.borrow().epoch().is_some() {
                // The heartbeat reports an outage, and the next round makes up for this one.
                let _ = self.database.clear_old(self.row.key, KEPT_RECEIPTS).await;
            }
        }
    }

    /// Queues a receipt for the next heartbeat to store.
    pub(super) fn add_receipt(&self, encoded: &[u8]) {
        let mut unsaved = self.receipts.lock();
        if (unsaved.0 as usize) < limits::RECEIPTS {
            unsaved.0 += 1;
            unsaved.1.extend(encoded);
        }
    }

    /// Returns every daemon's stored receipts, one after another.
    pub(super) fn stored_receipts(&self) -> Result<Vec<u8>, Error> {
        self.wait(self.database.receipts(self.row.key, KEPT_RECEIPTS))
    }
}
