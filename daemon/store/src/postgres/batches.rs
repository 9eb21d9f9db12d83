//! The SQL that appends, reads and erases batches and texts. `shared/statements.rs` says what each
//! statement does.

use std::time::Duration;

use memhold_core::events::EventId;
use memhold_model::Revision;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::failure::Failure;
use super::pool::{Parameters, guarded};
use super::schema::{head_in, number};
use super::{LONG, Postgres};
use crate::log::{Error, Head, Parts, READ_TOGETHER_BYTES};
use crate::segments::Slot;
use crate::shared::statements::{BatchRow, Span, TextRow, WantedTexts, Writer};

/// An append's timeout grows by a second for each time that it holds this many bytes.
const BYTES_PER_SECOND: f64 = (2 << 20) as f64;
/// A follower's read of batches gets this much longer than a small statement.
const FOLLOW_TIME: Duration = Duration::from_secs(3);

/// The function that this calls is defined in `schema.sql`.
const APPEND: &str = concat!(
    "SELECT memhold.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)
     AS bytes WHERE ",
    guarded!()
);

/// Wraps a query, so that it gives no row if the log lacks the batch with number `$2` and hash `$3`.
/// If the query itself finds nothing, the result is a row of nulls.
macro_rules! if_seen {
    ($query:literal, $order:literal) => {
        concat!(
            "SELECT found.* FROM (SELECT WHERE $2 = 0 OR EXISTS (
                SELECT FROM memhold.batches WHERE log = $1 AND sequence = $2 AND hash = $3)) seen
             LEFT JOIN (",
            $query,
            ") found ON true ",
            $order
        )
    };
}

/// Selects as many batches as fit in `$6` bytes, and at least one. The size of their texts is
/// counted `$7` times.
const BATCHES: &str = if_seen!(
    "SELECT * FROM (
        SELECT *, sum(weight) OVER (ORDER BY sequence) - weight AS before FROM (
            SELECT *, octet_length(records) + text_bytes * $7 AS weight FROM memhold.batches
            WHERE log = $1 AND sequence > $4 AND sequence <= $5 ORDER BY sequence LIMIT 1000) next
    ) counted WHERE before < $6",
    "ORDER BY sequence"
);
const ONE_TEXT: &str =
    if_seen!("SELECT * FROM memhold.texts WHERE log = $1 AND revision = $4 AND index = $5", "");
/// The limit keeps the planner to the index, even before the table has statistics.
const LISTED_TEXTS: &str = if_seen!(
    "SELECT * FROM (
        SELECT text.*, sum(text.size) OVER (ORDER BY place) - text.size AS before
        FROM unnest($4, $5) WITH ORDINALITY wanted (revision, index, place), LATERAL (
            SELECT * FROM memhold.texts
            WHERE log = $1 AND revision = wanted.revision AND index = wanted.index
            LIMIT 1) text
    ) counted WHERE before < $6",
    ""
);
const TEXTS_BETWEEN: &str = if_seen!(
    "SELECT * FROM memhold.texts WHERE log = $1 AND revision > $4 AND revision <= $5",
    "ORDER BY revision, index"
);

fn each<'a, I, T>(items: &'a [I], column: impl Fn(&'a I) -> T) -> Vec<T> {
    items.iter().map(column).collect()
}

fn columns(ids: &[EventId]) -> (Vec<i64>, Vec<i64>) {
    ids.iter().map(|id| (id.revision.0 as i64, i64::from(id.index))).unzip()
}

pub(super) async fn append(
    Postgres { pool, timeout, .. }: &Postgres,
    log: i32,
    writer: Writer,
    batches: &[Parts<'_>],
) -> Result<Option<u64>, Failure> {
    let Some(first) = batches.first() else { return Ok(None) };
    let texts: Vec<_> = batches.iter().flat_map(|batch| batch.texts.iter().copied()).collect();
    let slots = each(&texts, |(id, text)| Slot::holding(*id, text.unwrap_or_default()));
    let bytes: usize = batches.iter().map(|batch| batch.records.len() + batch.text_bytes()).sum();
    let parameters: &Parameters<'_> = &[
        (&log, Type::INT4),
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
    let timeout = *timeout + Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND);
    let rows = pool.run(timeout, APPEND, parameters).await?;
    Ok(rows.first().and_then(|row| number(row, "bytes").ok()))
}

/// Runs a statement that `if_seen!` has made. `more` is its parameters from the fourth on.
async fn read_if_seen<T>(
    postgres: &Postgres,
    (log, seen): (i32, Head),
    (timeout, statement): (Duration, &str),
    more: &Parameters<'_>,
    read: impl Fn(&Row) -> Result<T, Error>,
) -> Result<Option<Vec<T>>, Error> {
    let (sequence, hash) = (seen.sequence as i64, &seen.hash.0[..]);
    let first: &Parameters<'_> =
        &[(&log, Type::INT4), (&sequence, Type::INT8), (&hash, Type::BYTEA)];
    let rows = postgres.pool.read(timeout, statement, &[first, more].concat()).await?;
    let Some(first) = rows.first() else {
        postgres.pool.distrust_host();
        return Ok(None);
    };
    let is_empty = first.try_get::<_, Option<i32>>("log")?.is_none();
    rows.iter().filter(|_| !is_empty).map(read).collect::<Result<_, _>>().map(Some)
}

pub(super) async fn batches(
    postgres: &Postgres,
    log: i32,
    seen: Head,
    span: Span,
) -> Result<Option<Vec<BatchRow>>, Error> {
    let parameters: &Parameters<'_> = &[
        (&(span.after.sequence as i64), Type::INT8),
        (&(span.until.sequence as i64), Type::INT8),
        (&(span.bytes as i64), Type::INT8),
        (&i32::from(span.counts_texts), Type::INT4),
    ];
    let timeout = if span.counts_texts { LONG } else { postgres.timeout + FOLLOW_TIME };
    let read = |row: &Row| {
        Ok(BatchRow {
            head: head_in(row, span.after.log)?,
            records: row.try_get("records")?,
            text_count: row.try_get::<_, i32>("text_count")? as usize,
        })
    };
    read_if_seen(postgres, (log, seen), (timeout, BATCHES), parameters, read).await
}

fn text_in(row: &Row) -> Result<TextRow, Error> {
    let revision = Revision(number(row, "revision")?);
    Ok(TextRow {
        id: EventId { revision, index: number(row, "index")? as u32 },
        checksum: row.try_get::<_, i32>("checksum")? as u32,
        body: row.try_get("body")?,
    })
}

pub(super) async fn texts(
    postgres: &Postgres,
    log: i32,
    seen: Head,
    wanted: WantedTexts<'_>,
) -> Result<Option<Vec<TextRow>>, Error> {
    let (statement, [first, second]) = match wanted {
        WantedTexts::Listed([id]) => {
            ((postgres.timeout.min(LONG), ONE_TEXT), [id.revision.0, id.index.into()])
        }
        WantedTexts::Between(after, until) => ((LONG, TEXTS_BETWEEN), [after.0, until.0]),
        WantedTexts::Listed(ids) => {
            let (revisions, indexes) = columns(ids);
            let parameters: &Parameters<'_> = &[
                (&revisions, Type::INT8_ARRAY),
                (&indexes, Type::INT8_ARRAY),
                (&(READ_TOGETHER_BYTES as i64), Type::INT8),
            ];
            return read_if_seen(postgres, (log, seen), (LONG, LISTED_TEXTS), parameters, text_in)
                .await;
        }
    };
    let parameters: &Parameters<'_> =
        &[(&(first as i64), Type::INT8), (&(second as i64), Type::INT8)];
    read_if_seen(postgres, (log, seen), statement, parameters, text_in).await
}

pub(super) async fn erase(postgres: &Postgres, log: i32, ids: &[EventId]) -> Result<(), Error> {
    let statement = concat!(
        "WITH erased AS (
            UPDATE memhold.texts SET body = NULL, checksum = 0
            WHERE log = $1 AND (revision, index) IN (SELECT * FROM unnest($2, $3))
              AND body IS NOT NULL RETURNING size)
         UPDATE memhold.logs SET bytes = bytes - (SELECT coalesce(sum(size), 0) FROM erased)
         WHERE log = $1 AND ",
        guarded!()
    );
    let (revisions, indexes) = columns(ids);
    let parameters: &Parameters<'_> =
        &[(&log, Type::INT4), (&revisions, Type::INT8_ARRAY), (&indexes, Type::INT8_ARRAY)];
    postgres.pool.read(LONG, statement, parameters).await?;
    Ok(())
}
