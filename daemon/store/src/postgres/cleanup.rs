//! The read receipts that the daemons share, and the clearing of old rows.
//!
//! Receipts wait in memory until a heartbeat stores them. Every daemon runs the clearing task, but
//! it does its work only on the leader.

use std::sync::Arc;
use std::time::Duration;

use memhold_model::limits;
use tokio_postgres::types::Type;

use super::Inner;
use super::pool::Parameters;
use super::schema::LONG;
use crate::log::Error;

const INTERVAL: Duration = Duration::from_secs(60);
/// PostgreSQL keeps as many receipts as the two files of an embedded store hold.
const KEPT_RECEIPTS: i64 = 2 * limits::RECEIPTS as i64;

macro_rules! receipts {
    () => {
        "(SELECT *, sum(count) OVER (ORDER BY number DESC) - count AS newer
          FROM memhold.receipts WHERE log = $1) counted"
    };
}

impl Inner {
    pub(super) fn forget_receipts(&self, count: i32, bytes: usize) {
        let mut unsaved = self.receipts.lock();
        unsaved.0 -= count;
        unsaved.1.drain(..bytes);
    }

    /// Clears away old receipts, and daemons that have been silent for an hour, while this daemon
    /// leads.
    pub(super) async fn clean_up(self: Arc<Self>) {
        let statement = concat!(
            "WITH daemons AS (
                DELETE FROM memhold.daemons WHERE log = $1 AND seen < now() - interval '1 hour')
             DELETE FROM memhold.receipts WHERE log = $1 AND number <= (SELECT max(number) FROM ",
            receipts!(),
            " WHERE newer >= $2)"
        );
        let parameters: &Parameters<'_> =
            &[(&self.row.key, Type::INT4), (&KEPT_RECEIPTS, Type::INT8)];
        loop {
            tokio::time::sleep(INTERVAL).await;
            if self.status.borrow().epoch().is_some() {
                // The heartbeat reports an outage, and the next round makes up for this one.
                let _ = self.pool.run(LONG, statement, parameters).await;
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
        let statement = concat!("SELECT body FROM ", receipts!(), " WHERE newer < $2");
        let parameters: &Parameters<'_> =
            &[(&self.row.key, Type::INT4), (&KEPT_RECEIPTS, Type::INT8)];
        let mut bytes = Vec::new();
        for row in self.pool.read(LONG, statement, parameters)? {
            bytes.extend(row.try_get::<_, &[u8]>(0)?);
        }
        Ok(bytes)
    }
}
