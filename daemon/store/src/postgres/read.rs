//! Reads batches and texts, and erases texts, for the log in `mod.rs` and the copies in `copy.rs`.
//!
//! Nothing that is read is trusted: a batch must follow from the one before, and a text must pass
//! its checksum.

use std::collections::BTreeSet;
use std::time::Duration;

use memhold_core::events::{EventId, Record};
use memhold_model::Revision;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::pool::{Parameters, Pool, guarded};
use super::schema::{LONG, head_in, number};
use crate::log::{Error, Head, Parts, READ_TOGETHER_BYTES, decode_records};
use crate::segments::Slot;

/// Selects as many batches as fit in `$4` bytes, and at least one. The size of their texts is
/// counted `$5` times.
const BATCHES: &str = "
    SELECT * FROM (
        SELECT *, sum(weight) OVER (ORDER BY sequence) - weight AS before FROM (
            SELECT *, octet_length(records) + text_bytes * $5 AS weight FROM memhold.batches
            WHERE log = $1 AND sequence > $2 AND sequence <= $3 ORDER BY sequence LIMIT 1000) next
    ) counted WHERE before < $4 ORDER BY sequence";
const ERASED_AT_ONCE: usize = 1000;

/// A log's rows.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub pool: &'a Pool,
    pub key: i32,
}

pub(super) struct Batch {
    pub previous: Head,
    pub head: Head,
    row: Row,
}

impl Batch {
    pub fn records(&self) -> Result<&[u8], Error> {
        Ok(self.row.try_get("records")?)
    }
}

pub(super) fn damaged(what: String) -> Error {
    Error::Damaged(format!("{what} in PostgreSQL"))
}

/// Decodes the records of the batch that leads to `head`.
pub(super) fn records_of(head: Head, bytes: &[u8]) -> Result<Vec<Record>, Error> {
    decode_records(bytes).map_err(|error| damaged(format!("batch {}: {error}", head.sequence)))
}

fn id_in(row: &Row) -> Result<EventId, Error> {
    let revision = Revision(number(row, "revision")?);
    Ok(EventId { revision, index: number(row, "index")? as u32 })
}

fn text_in(row: &Row) -> Result<&str, Error> {
    let id = id_in(row)?;
    let body = row.try_get::<_, Option<&[u8]>>("body")?.ok_or(Error::Erased)?;
    let is_whole = Slot::holding(id, body).checksum == row.try_get::<_, i32>("checksum")? as u32;
    let text = str::from_utf8(body).ok().filter(|_| is_whole);
    text.ok_or_else(|| damaged(format!("text {id} fails its checksum")))
}

fn columns<'a>(ids: impl IntoIterator<Item = &'a EventId>) -> (Vec<i64>, Vec<i64>) {
    ids.into_iter().map(|id| (id.revision.0 as i64, i64::from(id.index))).unzip()
}

impl Rows<'_> {
    /// Reads some of the batches after `after`, up to `until`. The list ends before a damaged
    /// batch, which is an error only when it would be the first.
    pub fn batches(
        self,
        timeout: Duration,
        (after, until): (Head, Head),
        bytes: usize,
        counts_texts: bool,
    ) -> Result<Vec<Batch>, Error> {
        let parameters: &Parameters<'_> = &[
            (&self.key, Type::INT4),
            (&(after.sequence as i64), Type::INT8),
            (&(until.sequence as i64), Type::INT8),
            (&(bytes as i64), Type::INT8),
            (&i32::from(counts_texts), Type::INT4),
        ];
        let mut batches = Vec::new();
        let mut previous = after;
        for row in self.pool.read(timeout, BATCHES, parameters)? {
            let head = head_in(&row, after.log)?;
            if previous.next(head.epoch, head.revision, row.try_get("records")?) != head {
                break;
            }
            batches.push(Batch { previous: std::mem::replace(&mut previous, head), head, row });
        }
        if batches.is_empty() && after.sequence < until.sequence {
            return Err(damaged(format!("batch {} is missing or altered", after.sequence + 1)));
        }
        Ok(batches)
    }

    /// Visits some batches with their texts. A damaged text is left out, and `visit` gets its id.
    pub fn whole_batches(
        self,
        span: (Head, Head),
        bytes: usize,
        mut visit: impl FnMut(&Parts<'_>, Vec<EventId>) -> Result<(), Error>,
    ) -> Result<Head, Error> {
        let batches = self.batches(LONG, span, bytes, true)?;
        let reached = batches.last().map_or(span.0, |batch| batch.head);
        let statement = "SELECT * FROM memhold.texts
                         WHERE log = $1 AND revision > $2 AND revision <= $3 ORDER BY revision, index";
        let parameters: &Parameters<'_> = &[
            (&self.key, Type::INT4),
            (&(span.0.revision.0 as i64), Type::INT8),
            (&(reached.revision.0 as i64), Type::INT8),
        ];
        let rows = self.pool.read(LONG, statement, parameters)?;
        let mut rows = rows.iter().peekable();
        for batch in &batches {
            let (previous, head) = (batch.previous, batch.head);
            let (mut texts, mut broken) = (Vec::new(), Vec::new());
            let is_within = |row: &&Row| id_in(row).is_ok_and(|id| id.revision <= head.revision);
            while let Some(row) = rows.next_if(is_within) {
                let (id, text) = (id_in(row)?, text_in(row));
                if let Err(Error::Damaged(_)) = text {
                    broken.push(id);
                }
                texts.push((id, text.ok().map(str::as_bytes)));
            }
            if texts.len() as i32 != batch.row.try_get::<_, i32>("text_count")? {
                return Err(damaged(format!("a text of batch {} is missing", head.sequence)));
            }
            visit(&Parts { previous, head, records: batch.records()?, texts }, broken)?;
        }
        Ok(reached)
    }

    pub fn text(self, timeout: Duration, id: EventId) -> Result<String, Error> {
        let statement =
            "SELECT * FROM memhold.texts WHERE log = $1 AND revision = $2 AND index = $3";
        let parameters: &Parameters<'_> = &[
            (&self.key, Type::INT4),
            (&(id.revision.0 as i64), Type::INT8),
            (&i64::from(id.index), Type::INT8),
        ];
        let rows = self.pool.read(timeout, statement, parameters)?;
        let row = rows.first().ok_or_else(|| damaged(format!("text {id} is missing")))?;
        text_in(row).map(str::to_owned)
    }

    /// Reads the texts, and leaves out any that are not whole or come after too many bytes.
    pub fn texts(self, ids: &[EventId]) -> Result<Vec<(EventId, String)>, Error> {
        // The limit keeps the planner to the index, even before the table has statistics.
        let statement = "
            SELECT * FROM (
                SELECT text.*, sum(text.size) OVER (ORDER BY place) - text.size AS before
                FROM unnest($2, $3) WITH ORDINALITY wanted (revision, index, place), LATERAL (
                    SELECT * FROM memhold.texts
                    WHERE log = $1 AND revision = wanted.revision AND index = wanted.index
                    LIMIT 1) text
            ) counted WHERE before < $4";
        let (revisions, indexes) = columns(ids);
        let parameters: &Parameters<'_> = &[
            (&self.key, Type::INT4),
            (&revisions, Type::INT8_ARRAY),
            (&indexes, Type::INT8_ARRAY),
            (&(READ_TOGETHER_BYTES as i64), Type::INT8),
        ];
        let rows = self.pool.read(LONG, statement, parameters)?;
        let whole = |row| Some((id_in(row).ok()?, text_in(row).ok()?.into()));
        Ok(rows.iter().filter_map(whole).collect())
    }

    /// Erases the texts. Their rows stay, so that a missing row is known to be damage.
    pub fn erase(self, ids: &BTreeSet<EventId>) -> Result<(), Error> {
        let statement = concat!(
            "WITH erased AS (
                UPDATE memhold.texts SET body = NULL, checksum = 0
                WHERE log = $1 AND (revision, index) IN (SELECT * FROM unnest($2, $3))
                  AND body IS NOT NULL AND ",
            guarded!(),
            "   RETURNING size)
             UPDATE memhold.logs SET bytes = bytes - (SELECT coalesce(sum(size), 0) FROM erased)
             WHERE log = $1"
        );
        for part in Vec::from_iter(ids).chunks(ERASED_AT_ONCE) {
            let (revisions, indexes) = columns(part.iter().copied());
            let parameters: &Parameters<'_> = &[
                (&self.key, Type::INT4),
                (&revisions, Type::INT8_ARRAY),
                (&indexes, Type::INT8_ARRAY),
            ];
            self.pool.read(LONG, statement, parameters)?;
        }
        Ok(())
    }
}
