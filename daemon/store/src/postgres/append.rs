//! Appends batches, for the leader and for a restore.
//!
//! An append is one statement, which inserts only if its compare-and-swap of the head row matched.
//! So a deposed leader can add nothing.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use uuid::Uuid;

use super::pool::{Failure, Parameters, Pool, guarded};
use super::{Inner, schema};
use crate::log::{AppendError, Error, Head, Parts};
use crate::segments::Slot;

/// An append's timeout grows by a second for each time that it holds this many bytes.
const BYTES_PER_SECOND: f64 = (2 << 20) as f64;

/// The function that this calls is defined in `schema.sql`.
const APPEND: &str = concat!(
    "SELECT memhold.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)
     AS bytes WHERE ",
    guarded!()
);

/// The daemon or the restore that appends. The hash that an append expects stands for the log's id
/// and its sequence number, so this holds neither.
#[derive(Clone, Copy)]
pub(super) struct Writer {
    pub key: i32,
    /// A restore writes as no daemon.
    pub daemon: Option<Uuid>,
    pub epoch: u64,
}

/// Stores the batches and returns the log's size, or `None` if the head row is not as expected.
pub(super) async fn store(
    pool: &Pool,
    timeout: Duration,
    writer: Writer,
    batches: &[Parts<'_>],
) -> Result<Option<u64>, Failure> {
    fn each<'a, I, T>(items: &'a [I], column: impl Fn(&'a I) -> T) -> Vec<T> {
        items.iter().map(column).collect()
    }
    let Some(first) = batches.first() else { return Ok(None) };
    let texts: Vec<_> = batches.iter().flat_map(|batch| &batch.texts).collect();
    let slots = each(&texts, |(id, text)| Slot::holding(*id, text.unwrap_or_default()));
    let bytes: usize = batches.iter().map(|batch| batch.records.len() + batch.text_bytes()).sum();
    let parameters: &Parameters<'_> = &[
        (&writer.key, Type::INT4),
        (&writer.daemon, Type::UUID),
        (&(writer.epoch as i64), Type::INT8),
        (&&first.previous.hash.0[..], Type::BYTEA),
        (&(bytes as i64), Type::INT8),
        (&each(batches, |it| it.head.sequence as i64), Type::INT8_ARRAY),
        (&each(batches, |it| it.head.epoch as i64), Type::INT8_ARRAY),
        (&each(batches, |it| it.head.revision.0 as i64), Type::INT8_ARRAY),
        (&each(batches, |it| it.texts.len() as i32), Type::INT4_ARRAY),
        (&each(batches, |it| it.text_bytes() as i32), Type::INT4_ARRAY),
        (&each(batches, |it| &it.head.hash.0[..]), Type::BYTEA_ARRAY),
        (&each(batches, |it| it.records), Type::BYTEA_ARRAY),
        (&each(&slots, |it| it.id.revision.0 as i64), Type::INT8_ARRAY),
        (&each(&slots, |it| i64::from(it.id.index)), Type::INT8_ARRAY),
        (&each(&slots, |it| it.size as i32), Type::INT4_ARRAY),
        (&each(&slots, |it| it.checksum as i32), Type::INT4_ARRAY),
        (&each(&texts, |(_, text)| *text), Type::BYTEA_ARRAY),
    ];
    let timeout = timeout + Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND);
    let rows = pool.run(timeout, APPEND, parameters).await?;
    Ok(rows.first().and_then(|row| schema::number(row, "bytes").ok()))
}

impl Inner {
    /// Appends a batch. After [`AppendError::Unknown`], appending the same batch again finds out
    /// what became of it.
    pub(super) async fn append(&self, batch: Parts<'_>) -> Result<(), AppendError> {
        let head = batch.head;
        let started = Instant::now();
        let writer = Writer { key: self.row.key, daemon: Some(self.me.id), epoch: head.epoch };
        let mut may_repeat = true;
        loop {
            let was_in_doubt = *self.in_doubt.lock() == Some(head);
            let stored = store(&self.pool, self.me.timeout, writer, std::slice::from_ref(&batch));
            let failure = match stored.await {
                Ok(Some(bytes)) => {
                    self.bytes.store(bytes, Relaxed);
                    break;
                }
                // The earlier try may be what moved the head row. If that try is still on its way,
                // it will find the same head row and fail too.
                Ok(None) if was_in_doubt => match self.holds(head).await {
                    Ok(true) => break,
                    Ok(false) => return Err(AppendError::Deposed),
                    Err(why) => return Err(AppendError::Unknown(io::Error::other(why))),
                },
                Ok(None) => return Err(AppendError::Deposed),
                Err(failure) => failure,
            };
            if let Failure::Unknown(_) = failure {
                *self.in_doubt.lock() = Some(head);
            } else if !was_in_doubt {
                let is_full = matches!(failure, Failure::Refused(SqlState::DISK_FULL, _));
                let kind = if is_full { io::ErrorKind::StorageFull } else { io::ErrorKind::Other };
                return Err(AppendError::NotApplied(io::Error::new(kind, failure)));
            }
            // If a connection broke at once, another is tried before any caller hears of it.
            if !std::mem::take(&mut may_repeat) || started.elapsed() > self.me.timeout / 2 {
                return Err(AppendError::Unknown(io::Error::other(failure)));
            }
        }
        self.high_water.note(head);
        Ok(())
    }

    /// Returns whether the log has this batch. A row can be visible before a standby has it, so it
    /// counts only after a clean commit, which the standby cannot have without the row.
    async fn holds(&self, head: Head) -> Result<bool, Error> {
        self.confirm_anew().await?;
        let statement =
            "SELECT FROM memhold.batches WHERE log = $1 AND sequence = $2 AND hash = $3";
        let parameters: &Parameters<'_> = &[
            (&self.row.key, Type::INT4),
            (&(head.sequence as i64), Type::INT8),
            (&&head.hash.0[..], Type::BYTEA),
        ];
        let is_there = !self.pool.run(self.me.timeout, statement, parameters).await?.is_empty();
        Ok(is_there && self.high_water.head().sequence >= head.sequence)
    }
}
