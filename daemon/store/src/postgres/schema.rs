//! Makes PostgreSQL's tables, and finds, makes and removes a log's head row in them.
//!
//! A daemon that joins and a restore both call this. A schema or a log of a later version is
//! refused.

use std::time::Duration;

use memhold_model::{Revision, Sha256};
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use uuid::Uuid;

use super::LONG;
use super::failure::Failure;
use super::pool::{Parameters, Pool, guarded};
use crate::log::{Error, FORMAT, Head, LogId};
use crate::shared::statements::{HeadRow, LogState};

const VERSION: i32 = 1;
const SCHEMA: &str = concat!(include_str!("schema.sql"), include_str!("heartbeat.sql"));
pub(super) const SHORT: Duration = Duration::from_secs(10);

pub(super) fn number(row: &Row, column: &str) -> Result<u64, Error> {
    Ok(row.try_get::<_, i64>(column)? as u64)
}

pub(super) fn head_in(row: &Row, log: LogId) -> Result<Head, Error> {
    let hash = row.try_get::<_, &[u8]>("hash")?.try_into();
    Ok(Head {
        log,
        epoch: number(row, "epoch")?,
        sequence: number(row, "sequence")?,
        revision: Revision(number(row, "revision")?),
        hash: Sha256(hash.map_err(|_| Error::Damaged("a hash in PostgreSQL is cut".into()))?),
    })
}

pub(super) fn head_row(row: &Row) -> Result<HeadRow, Error> {
    Ok(HeadRow {
        key: row.try_get("log")?,
        name: row.try_get("name")?,
        format: row.try_get::<_, i32>("format")? as u32,
        history: row.try_get("history")?,
        state: match row.try_get("state")? {
            "open" => LogState::Open,
            "restoring" => LogState::Restoring,
            _ => LogState::Forked,
        },
        lost: Revision(number(row, "lost_revision")?),
        leader: row.try_get("leader")?,
        leader_epoch: number(row, "leader_epoch")?,
        head: head_in(row, row.try_get::<_, Uuid>("id")?.into_bytes())?,
        bytes: number(row, "bytes")?,
    })
}

/// Returns whether the tables are there.
async fn exists(pool: &Pool) -> Result<bool, Error> {
    let statement = "SELECT max(version) FROM memhold.version";
    let rows = match pool.run(SHORT, statement, &[]).await {
        Err(Failure::Refused(SqlState::UNDEFINED_TABLE, _)) => return Ok(false),
        rows => rows?,
    };
    match rows.first().map(|row| row.try_get::<_, i32>(0)).transpose()? {
        Some(version) if version > VERSION => Err(Error::NewerSchema(version)),
        _ => Ok(true),
    }
}

pub(super) async fn find(pool: &Pool, name: &str) -> Result<Option<HeadRow>, Error> {
    if !exists(pool).await? {
        return Ok(None);
    }
    let statement = "SELECT * FROM memhold.logs WHERE name = $1";
    let rows = pool.run(SHORT, statement, &[(&name, Type::TEXT)]).await?;
    let row = rows.first().map(head_row).transpose()?;
    row.iter().try_for_each(HeadRow::check_format).map(|()| row)
}

/// Adds the column and the function that the schema of format 1 lacks. It keeps its version, because
/// the daemons of that format go on working with it.
pub(super) async fn complete(pool: &Pool) -> Result<(), Error> {
    match pool.run(SHORT, "SELECT 'memhold.beat'::regproc::text", &[]).await {
        Err(Failure::Refused(SqlState::UNDEFINED_FUNCTION, _)) => {}
        found => return Ok(found.map(drop)?),
    }
    // Every heartbeat waits behind this while it waits for its lock, which also keeps two daemons from
    // making the function at once.
    let script = concat!(
        "SET LOCAL lock_timeout = '500ms';
         ALTER TABLE memhold.daemons ADD COLUMN IF NOT EXISTS report bytea;\n",
        include_str!("heartbeat.sql")
    );
    Ok(pool.script(SHORT, script).await?)
}

/// Makes the tables and the log, unless they are there. Of daemons that do so at once, one wins.
pub(super) async fn create(
    pool: &Pool,
    name: &str,
    id: LogId,
    state: &str,
) -> Result<HeadRow, Error> {
    if !exists(pool).await?
        && let Err(failure) = pool.script(LONG, SCHEMA).await
        && (matches!(failure, Failure::Unknown(_)) || !exists(pool).await?)
    {
        return Err(failure.into());
    }
    let statement = "INSERT INTO memhold.logs (name, id, format, history, state, hash)
                     VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (name) DO NOTHING RETURNING log";
    let parameters: &Parameters<'_> = &[
        (&name, Type::TEXT),
        (&Uuid::from_bytes(id), Type::UUID),
        (&(FORMAT as i32), Type::INT4),
        (&Uuid::new_v4(), Type::UUID),
        (&state, Type::TEXT),
        (&&Head::empty(id).hash.0[..], Type::BYTEA),
    ];
    if !pool.run(SHORT, statement, parameters).await?.is_empty() {
        // The name may have been mistyped.
        tracing::warn!("the database had no log named {name}, so this is a new, empty store");
    }
    find(pool, name).await?.ok_or_else(|| Error::NoLog(name.to_owned()))
}

/// Removes a log, if it is in this state.
pub(super) async fn discard(pool: &Pool, key: i32, state: &str) -> Result<(), Error> {
    let statement = "
        WITH gone AS (DELETE FROM memhold.logs WHERE log = $1 AND state = $2 RETURNING log),
             batches AS (DELETE FROM memhold.batches WHERE log IN (TABLE gone)),
             receipts AS (DELETE FROM memhold.receipts WHERE log IN (TABLE gone)),
             daemons AS (DELETE FROM memhold.daemons WHERE log IN (TABLE gone))
        DELETE FROM memhold.texts WHERE log IN (TABLE gone)";
    pool.run(60 * LONG, statement, &[(&key, Type::INT4), (&state, Type::TEXT)]).await?;
    Ok(())
}

pub(super) async fn release(pool: &Pool, row: &HeadRow) -> Result<(), Error> {
    let statement = concat!(
        "UPDATE memhold.logs SET state = 'open', lost_revision = 0, leader = NULL
         WHERE log = $1 AND history = $2 AND ",
        guarded!(),
        " RETURNING log"
    );
    let parameters: &Parameters<'_> = &[(&row.key, Type::INT4), (&row.history, Type::UUID)];
    let released = pool.run(SHORT, statement, parameters).await?;
    if released.is_empty() { Err(row.foreign().into()) } else { Ok(()) }
}

/// Starts a new history, which the folders of the old one cannot follow. Returns `None`, and
/// changes nothing, if daemons still serve the log.
pub(super) async fn renew(pool: &Pool, key: i32) -> Result<Option<HeadRow>, Error> {
    let statement = "
        WITH renewed AS (
            UPDATE memhold.logs SET state = 'forked', history = $2, leader = NULL
            WHERE log = $1 AND (state = 'forked' OR NOT EXISTS (
                SELECT FROM memhold.daemons WHERE log = $1 AND seen > now() - interval '10 seconds'))
            RETURNING *),
        gone AS (DELETE FROM memhold.daemons WHERE log IN (SELECT log FROM renewed))
        TABLE renewed";
    let parameters: &Parameters<'_> = &[(&key, Type::INT4), (&Uuid::new_v4(), Type::UUID)];
    pool.run(SHORT, statement, parameters).await?.first().map(head_row).transpose()
}
