//! A daemon's heartbeat: one statement that writes its own row and reads the head row.
//! `PostgresLog::open` starts the task that repeats it, and failover is decided here.
//!
//! Being a commit, a heartbeat proves what a read could not: that this server is still the primary,
//! and that every batch it showed is on the standbys too. So it is at once the barrier of all reads
//! that came before it began, the sign of life by which leaders are chosen, and the check for a
//! fork. A timeout makes a daemon try to lead, but safety does not depend on it: the head row
//! decides who may write.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use memhold_model::Revision;
use tokio::time::{Instant, timeout_at};
use tokio_postgres::Row;
use tokio_postgres::types::Type;
use uuid::Uuid;

use super::Inner;
use super::database::APPLICATION;
use super::pool::{Parameters, guarded};
use super::schema::{HeadRow, number};
use crate::log::{ClusterStatus, Error, FORMAT, Halt, Head, Leader, Member};

const INTERVAL: Duration = Duration::from_millis(250);
/// How often a follower looks for news. It has to poll, because a pooler rules out `LISTEN`.
const PEEK_INTERVAL: Duration = Duration::from_millis(20);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

const HEARTBEAT: &str = concat!(
    "WITH own AS (
        INSERT INTO memhold.daemons SELECT $1, $2, $3, $4, $5, now(), $6, $7 WHERE ",
    guarded!(),
    "   ON CONFLICT (log, id) DO UPDATE SET beat = $5, seen = now(), revision = $6, scrubbed = $7),
     receipts AS (INSERT INTO memhold.receipts (log, count, body) SELECT $1, $8, $9 WHERE $8 > 0)
     SELECT logs.*, (SELECT hash FROM memhold.batches WHERE log = $1 AND sequence = $10) AS seen_hash,
        other.id AS daemon, address, beat, other.revision AS applied, scrubbed,
        (extract(epoch FROM now() - seen) * 1000)::bigint AS silent_ms
     FROM memhold.logs LEFT JOIN memhold.daemons other ON other.log = $1 AND other.id <> $2
     WHERE logs.log = $1"
);

/// Ends any daemon's statement that holds the head row while it waits for the rest of its request.
/// A statement that waits for a standby is left alone.
const UNBLOCK: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = $2 AND wait_event = 'ClientRead'
      AND backend_xid = (SELECT xmax FROM memhold.logs WHERE log = $1)";

/// Takes the lead. It also raises the log's format, before this daemon can append. A daemon of an
/// earlier release reads only as far as a heartbeat has shown it, and its next heartbeat stops it.
const CLAIM: &str = concat!(
    "UPDATE memhold.logs
     SET leader = $2, leader_epoch = greatest(leader_epoch, epoch) + 1, format = greatest(format, $6)
     WHERE log = $1 AND leader_epoch = $3 AND history = $4 AND (state = 'open' OR $5) AND ",
    guarded!()
);

pub(super) struct Heartbeat {
    log: Arc<Inner>,
    /// Each other daemon's count of heartbeats, and when this machine first saw that count.
    beats: HashMap<Uuid, (u64, Instant)>,
}

impl Heartbeat {
    pub fn new(log: Arc<Inner>) -> Self {
        Self { log, beats: HashMap::new() }
    }

    pub async fn run(mut self) {
        let log = self.log.clone();
        loop {
            let round = log.rounds.fetch_add(1, SeqCst) + 1;
            let started = Instant::now();
            let is_last = log.is_leaving.load(SeqCst);
            let mut outcome = self.beat(round).await;
            // A connection that broke at once is no outage.
            if matches!(outcome, Err(Error::Unreachable(_))) && started.elapsed() < INTERVAL {
                outcome = self.beat(round).await;
            }
            match outcome {
                Ok(_) if is_last => return log.halt(round, Halt::Left),
                Ok((row, members)) => {
                    let status = self.publish(round, &row, members);
                    if !(self.should_lead(&status) && self.try_to_lead(&row).await) {
                        self.wait_for_next(&row, &status).await;
                    }
                }
                Err(Error::Unreachable(why)) => {
                    // The others may have been shut out too, so their silence until now means
                    // nothing.
                    self.beats.clear();
                    log.note_trouble(round, why);
                    tokio::time::sleep(RETRY_INTERVAL).await;
                }
                Err(Error::Halted(halt)) => return log.halt(round, halt),
                Err(other) => return log.halt(round, Halt::Unreadable(other.to_string())),
            }
        }
    }

    async fn beat(&mut self, round: u64) -> Result<(HeadRow, Vec<Member>), Error> {
        let log = &*self.log;
        // The high-water mark is read first, so that it is older than the statement's snapshot.
        let seen = log.high_water.head();
        let (count, receipts) = log.receipts.lock().clone();
        let parameters: &Parameters<'_> = &[
            (&log.row.key, Type::INT4),
            (&log.me.id, Type::UUID),
            (&log.high_water.folder(), Type::UUID),
            (&log.me.address, Type::TEXT),
            (&(round as i64), Type::INT8),
            (&(log.applied.load(Relaxed) as i64), Type::INT8),
            (&(log.scrubbed.load(Relaxed) as i64), Type::INT8),
            (&count, Type::INT4),
            (&receipts, Type::BYTEA),
            (&(seen.sequence as i64), Type::INT8),
        ];
        let rows = log.pool.run(log.me.timeout, HEARTBEAT, parameters).await?;
        log.forget_receipts(count, receipts.len());

        let first = rows.first().ok_or_else(|| log.row.foreign())?;
        let row = HeadRow::read(first)?;
        if row.history != log.row.history {
            return Err(row.foreign().into());
        }
        let hash: Option<&[u8]> = first.try_get("seen_hash")?;
        if seen.sequence > 0 && hash != Some(&seen.hash.0) {
            return Err(self.report_fork(seen, &row).await?.into());
        }
        if let Some(halt) = row.halt().filter(|_| !log.is_repairing) {
            return Err(halt.into());
        }
        let members = self.members(&rows)?;
        Ok((row, members))
    }

    /// Marks the log as forked. That stops the other daemons too, which may not have seen the lost
    /// batches and would go on.
    async fn report_fork(&self, seen: Head, row: &HeadRow) -> Result<Halt, Error> {
        let statement = "UPDATE memhold.logs
                         SET state = 'forked', leader = NULL, lost_revision = greatest(lost_revision, $3)
                         WHERE log = $1 AND history = $2";
        let revision = seen.revision.0 as i64;
        let parameters: &Parameters<'_> =
            &[(&row.key, Type::INT4), (&row.history, Type::UUID), (&revision, Type::INT8)];
        self.log.pool.run(self.log.me.timeout, statement, parameters).await?;
        Ok(Halt::Forked { log: row.name.clone(), seen: seen.revision.max(row.lost) })
    }

    fn members(&mut self, rows: &[Row]) -> Result<Vec<Member>, Error> {
        let earlier = std::mem::take(&mut self.beats);
        let mut members = Vec::new();
        for row in rows {
            let Some(id) = row.try_get("daemon")? else { continue };
            let beat = number(row, "beat")?;
            let same = earlier.get(&id).filter(|(before, _)| *before == beat);
            let since = same.map_or_else(Instant::now, |(_, since)| *since);
            self.beats.insert(id, (beat, since));
            let silent_ms: i64 = row.try_get("silent_ms")?;
            members.push(Member {
                id,
                address: row.try_get("address")?,
                beat,
                revision: Revision(number(row, "applied")?),
                scrubbed: Revision(number(row, "scrubbed")?),
                silent_for: Duration::from_millis(silent_ms.max(0) as u64),
                is_live: since.elapsed() < self.log.me.timeout,
            });
        }
        Ok(members)
    }

    fn publish(&self, round: u64, row: &HeadRow, others: Vec<Member>) -> Arc<ClusterStatus> {
        let log = &self.log;
        let address = |id| match others.iter().find(|other| other.id == id) {
            Some(other) => other.is_live.then(|| other.address.clone()),
            None => (id == log.me.id).then(|| log.me.address.clone()),
        };
        let leader = row.leader.and_then(|id| {
            Some(Leader {
                id,
                epoch: row.leader_epoch,
                address: address(id)?,
                is_me: id == log.me.id,
            })
        });
        log.high_water.note(row.head);
        log.bytes.store(row.bytes, Relaxed);
        log.succeed(ClusterStatus { round, leader, others, ..ClusterStatus::unknown(row.head) })
    }

    /// This decides a failover. `members` takes a daemon for dead once its heartbeats have stood
    /// still for the timeout, and the status then has no leader.
    fn should_lead(&self, status: &ClusterStatus) -> bool {
        let is_caught_up = self.log.applied.load(Relaxed) >= status.head.revision.0;
        match &status.leader {
            Some(Leader { is_me: true, .. }) => false,
            leader => self.log.seizes.load(Relaxed) || (leader.is_none() && is_caught_up),
        }
    }

    /// Tries to take the lead, and returns whether PostgreSQL answered. The next heartbeat says who
    /// won.
    async fn try_to_lead(&self, row: &HeadRow) -> bool {
        let log = &self.log;
        let parameters: &Parameters<'_> = &[(&row.key, Type::INT4), (&APPLICATION, Type::TEXT)];
        // The daemon's role may lack the right to do this. The claim then waits for the other
        // connection to end.
        let _ = log.pool.run(log.me.timeout, UNBLOCK, parameters).await;
        let parameters: &Parameters<'_> = &[
            (&row.key, Type::INT4),
            (&log.me.id, Type::UUID),
            (&(row.leader_epoch as i64), Type::INT8),
            (&row.history, Type::UUID),
            (&log.is_repairing, Type::BOOL),
            (&(FORMAT as i32), Type::INT4),
        ];
        let claimed = log.pool.run(log.me.timeout, CLAIM, parameters).await;
        claimed.inspect_err(|why| tracing::warn!("cannot take the lead: {why}")).is_ok()
    }

    /// Waits until a read needs a heartbeat, the next one is due, or a follower has news.
    async fn wait_for_next(&self, row: &HeadRow, status: &ClusterStatus) {
        let log = &self.log;
        let due = Instant::now() + INTERVAL.min(log.me.timeout / 4);
        let statement = "
            SELECT FROM memhold.logs JOIN memhold.daemons USING (log)
            WHERE log = $1 AND sequence = $2 AND leader_epoch = $3 AND daemons.id = leader";
        let (sequence, epoch) = (row.head.sequence as i64, row.leader_epoch as i64);
        let parameters: &Parameters<'_> =
            &[(&row.key, Type::INT4), (&sequence, Type::INT8), (&epoch, Type::INT8)];
        loop {
            let next = if status.epoch().is_some() { due } else { Instant::now() + PEEK_INTERVAL };
            if timeout_at(next.min(due), log.asked.notified()).await.is_ok() || next >= due {
                return;
            }
            match log.pool.run(log.me.timeout, statement, parameters).await {
                Ok(unchanged) if !unchanged.is_empty() => {}
                _ => return,
            }
        }
    }
}
