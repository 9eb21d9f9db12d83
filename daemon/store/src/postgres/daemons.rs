//! The SQL by which daemons learn of each other and change their leader, and that of their receipts.
//! `shared/statements.rs` says what each statement does.

use std::time::Duration;

use memhold_model::{Revision, Sha256};
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use uuid::Uuid;

use super::database::APPLICATION;
use super::failure::Failure;
use super::pool::{Parameters, guarded};
use super::schema::{SHORT, head_row, number};
use super::{LONG, Postgres};
use crate::log::{Error, Trouble};
use crate::shared::statements::{Beat, Claim, DaemonRow, Found, HeadRow};

/// The function that this calls is defined in `heartbeat.sql`. The guard has no column in it, and so
/// is evaluated first.
const HEARTBEAT: &str = concat!(
    "SELECT * FROM memhold.beat($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) WHERE ",
    guarded!()
);

/// Ends any daemon's statement that holds the head row while it waits for the rest of its request.
/// A statement that waits for a standby is left alone.
const UNBLOCK: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = $2 AND wait_event = 'ClientRead'
      AND backend_xid = (SELECT xmax FROM memhold.logs WHERE log = $1)";

const CLAIM: &str = concat!(
    "UPDATE memhold.logs
     SET leader = $2, leader_epoch = greatest(leader_epoch, epoch) + 1, format = greatest(format, $6)
     WHERE log = $1 AND leader_epoch = $3 AND history = $4 AND (state = 'open' OR $5) AND ",
    guarded!()
);

macro_rules! receipts {
    () => {
        "(SELECT *, sum(count) OVER (ORDER BY number DESC) - count AS newer
          FROM memhold.receipts WHERE log = $1) counted"
    };
}

/// Returns whether commits are stuck waiting for a standby. Such a commit keeps its connection after
/// its daemon has gone, so a daemon that restarts in a loop would use one up each time.
async fn is_stuck(Postgres { pool, timeout, .. }: &Postgres) -> Result<bool, Error> {
    let statement = "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'
                     AND application_name = $1 AND query_start < now() - $2 * interval '1 second'";
    let parameters: &Parameters<'_> =
        &[(&APPLICATION, Type::TEXT), (&timeout.as_secs_f64(), Type::FLOAT8)];
    Ok(!pool.run(SHORT, statement, parameters).await?.is_empty())
}

/// Settles on a server that confirms commits. A former primary takes connections and writes too, so
/// where there is a choice, each is tried with a commit that changes no value.
pub(super) async fn find_primary(postgres: &Postgres) -> Result<(), Error> {
    let Postgres { pool, timeout, .. } = postgres;
    let statement = concat!("UPDATE memhold.version SET version = version WHERE ", guarded!());
    let hangs = async || {
        let committed = pool.run(*timeout, statement, &[]).await;
        matches!(
            committed,
            Err(Failure::Unknown(_) | Failure::Refused(SqlState::LOCK_NOT_AVAILABLE, _))
        )
    };
    for left in (0..pool.hosts.count()).rev() {
        if !(is_stuck(postgres).await? || (left > 0 && hangs().await)) {
            return Ok(());
        }
        pool.distrust_host();
    }
    Err(Error::Unreachable(Trouble {
        why: "PostgreSQL's commits are waiting for a synchronous standby".into(),
        hint: "start the standby; if it has been promoted, put it in the URL",
    }))
}

fn daemon_in(row: &Row) -> Result<Option<(DaemonRow, Duration)>, Error> {
    let Some(id) = row.try_get("daemon")? else { return Ok(None) };
    let daemon = DaemonRow {
        id,
        folder: row.try_get("folder")?,
        address: row.try_get("address")?,
        beat: number(row, "beat")?,
        revision: Revision(number(row, "applied")?),
        scrubbed: Revision(number(row, "scrubbed")?),
        report: row.try_get::<_, Option<_>>("report")?.unwrap_or_default(),
    };
    let silent_ms: i64 = row.try_get("silent_ms")?;
    Ok(Some((daemon, Duration::from_millis(silent_ms.max(0) as u64))))
}

pub(super) async fn beat(
    Postgres { pool, timeout, .. }: &Postgres,
    log: i32,
    Beat { own, receipts, sequence }: Beat,
) -> Result<Option<Found>, Error> {
    let parameters: &Parameters<'_> = &[
        (&log, Type::INT4),
        (&own.id, Type::UUID),
        (&own.folder, Type::UUID),
        (&own.address, Type::TEXT),
        (&(own.beat as i64), Type::INT8),
        (&(own.revision.0 as i64), Type::INT8),
        (&(own.scrubbed.0 as i64), Type::INT8),
        (&own.report, Type::BYTEA),
        (&receipts.0, Type::INT4),
        (&receipts.1, Type::BYTEA),
        (&(sequence as i64), Type::INT8),
    ];
    let rows = pool.run(*timeout, HEARTBEAT, parameters).await?;
    let Some(first) = rows.first() else { return Ok(None) };
    let hash: Option<&[u8]> = first.try_get("seen_hash")?;
    Ok(Some(Found {
        row: head_row(first)?,
        hash: hash.and_then(|hash| hash.try_into().ok()).map(Sha256),
        others: rows
            .iter()
            .filter_map(|row| daemon_in(row).transpose())
            .collect::<Result<_, _>>()?,
    }))
}

pub(super) async fn is_unchanged(
    Postgres { pool, timeout, .. }: &Postgres,
    row: &HeadRow,
) -> Result<bool, Error> {
    let statement = "
        SELECT FROM memhold.logs JOIN memhold.daemons USING (log)
        WHERE log = $1 AND sequence = $2 AND leader_epoch = $3 AND daemons.id = leader";
    let (sequence, epoch) = (row.head.sequence as i64, row.leader_epoch as i64);
    let parameters: &Parameters<'_> =
        &[(&row.key, Type::INT4), (&sequence, Type::INT8), (&epoch, Type::INT8)];
    Ok(!pool.run(*timeout, statement, parameters).await?.is_empty())
}

pub(super) async fn claim(
    Postgres { pool, timeout, .. }: &Postgres,
    log: i32,
    claim: Claim,
) -> Result<(), Error> {
    // The daemon's role may lack the right to do this. The claim then waits for the other connection
    // to end.
    let _ = pool.run(*timeout, UNBLOCK, &[(&log, Type::INT4), (&APPLICATION, Type::TEXT)]).await;
    let parameters: &Parameters<'_> = &[
        (&log, Type::INT4),
        (&claim.leader, Type::UUID),
        (&(claim.leader_epoch as i64), Type::INT8),
        (&claim.history, Type::UUID),
        (&claim.is_repairing, Type::BOOL),
        (&(claim.format as i32), Type::INT4),
    ];
    pool.run(*timeout, CLAIM, parameters).await?;
    Ok(())
}

pub(super) async fn mark_forked(
    Postgres { pool, timeout, .. }: &Postgres,
    log: i32,
    history: Uuid,
    seen: Revision,
) -> Result<(), Error> {
    let statement = concat!(
        "UPDATE memhold.logs
         SET state = 'forked', leader = NULL, lost_revision = greatest(lost_revision, $3)
         WHERE log = $1 AND history = $2 AND ",
        guarded!()
    );
    let parameters: &Parameters<'_> =
        &[(&log, Type::INT4), (&history, Type::UUID), (&(seen.0 as i64), Type::INT8)];
    pool.run(*timeout, statement, parameters).await?;
    Ok(())
}

pub(super) async fn forget_folder(
    Postgres { pool, timeout, .. }: &Postgres,
    log: i32,
    folder: Uuid,
) -> Result<(), Error> {
    let statement =
        concat!("DELETE FROM memhold.daemons WHERE log = $1 AND folder = $2 AND ", guarded!());
    pool.run(*timeout, statement, &[(&log, Type::INT4), (&folder, Type::UUID)]).await?;
    Ok(())
}

pub(super) async fn receipts(postgres: &Postgres, log: i32, count: i64) -> Result<Vec<u8>, Error> {
    let statement = concat!("SELECT body FROM ", receipts!(), " WHERE newer < $2");
    let parameters: &Parameters<'_> = &[(&log, Type::INT4), (&count, Type::INT8)];
    let mut bytes = Vec::new();
    for row in postgres.pool.read(LONG, statement, parameters).await? {
        bytes.extend(row.try_get::<_, &[u8]>(0)?);
    }
    Ok(bytes)
}

pub(super) async fn clear_old(postgres: &Postgres, log: i32, receipts: i64) -> Result<(), Error> {
    let statement = concat!(
        "WITH daemons AS (
            DELETE FROM memhold.daemons WHERE log = $1 AND seen < now() - interval '1 hour')
         DELETE FROM memhold.receipts WHERE log = $1 AND number <= (SELECT max(number) FROM ",
        receipts!(),
        " WHERE newer >= $2)"
    );
    postgres.pool.run(LONG, statement, &[(&log, Type::INT4), (&receipts, Type::INT8)]).await?;
    Ok(())
}
