//! A daemon's heartbeat: one statement that writes its own row and reads the head row.
//! `SharedLog::open` starts the task that repeats it, and failover is decided here.
//!
//! Being a commit, a heartbeat proves what a read could not: that this server is still the primary,
//! and that every batch it showed is on the standbys too. So it is at once the barrier of all reads
//! that came before it began, the sign of life by which leaders are chosen, and the check for a
//! fork. A timeout makes a daemon try to lead, but safety does not depend on it: the head row
//! decides who may write.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use futures_util::future::{Either, select};
use memhold_model::Revision;
use uuid::Uuid;

use super::Inner;
use super::statements::{Beat, Claim, DaemonRow, Found, HeadRow};
use super::succession::successor;
use crate::log::{ClusterStatus, Error, FORMAT, Halt, Head, Leader, Member, Report};

const INTERVAL: Duration = Duration::from_millis(250);
/// How often a follower looks for news. It has to poll, because a pooler rules out `LISTEN`.
const PEEK_INTERVAL: Duration = Duration::from_millis(20);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Heartbeat {
    log: Arc<Inner>,
    /// How many heartbeats have been answered. The others go by this count, so a daemon whose
    /// statements arrive, but whose answers are lost, does not pass for live.
    answered: u64,
    /// Each other daemon's count of heartbeats, and when this machine first saw that count.
    beats: HashMap<Uuid, (u64, Duration)>,
    /// The daemons whose settings have been compared with this one's.
    compared: HashSet<Uuid>,
    /// A head that the state has yet to reach, and when it reached the one before.
    goal: Option<(Revision, Option<Duration>)>,
}

impl Heartbeat {
    pub fn new(log: Arc<Inner>) -> Self {
        Self { log, answered: 0, beats: HashMap::new(), compared: HashSet::new(), goal: None }
    }

    pub async fn run(mut self) {
        let log = self.log.clone();
        loop {
            let round = log.rounds.fetch_add(1, SeqCst) + 1;
            let started = log.database.now();
            let is_last = log.is_leaving.load(SeqCst);
            let mut outcome = self.beat().await;
            // A connection that broke at once is no outage.
            let is_quick = log.database.now() - started < INTERVAL;
            if matches!(outcome, Err(Error::Unreachable(_))) && is_quick {
                outcome = self.beat().await;
            }
            match outcome {
                Ok(_) if is_last => return log.halt(round, Halt::Left),
                Ok((found, own)) => {
                    let others = self.members(found.others);
                    let status = self.publish(round, &found.row, own, others);
                    if !self.change_leader(&found.row, &status).await {
                        self.wait_for_next(&found.row, &status).await;
                    }
                }
                Err(Error::Unreachable(trouble)) => {
                    // The others may have been shut out too, so their silence until now means
                    // nothing.
                    self.beats.clear();
                    log.note_trouble(round, trouble);
                    log.database.sleep(RETRY_INTERVAL).await;
                }
                Err(Error::Halted(halt)) => return log.halt(round, halt),
                Err(other) => return log.halt(round, Halt::Unreadable(other.to_string())),
            }
        }
    }

    async fn beat(&mut self) -> Result<(Found, Report), Error> {
        let revision = Revision(self.log.applied.load(Relaxed));
        let is_keeping_up = self.is_keeping_up(revision);
        let log = &*self.log;
        let report = Report { is_keeping_up, ..log.report.lock().clone() };
        // The high-water mark is read first, so that it is older than the statement's snapshot.
        let seen = log.high_water.head();
        let receipts = log.receipts.lock().clone();
        let (count, bytes) = (receipts.0, receipts.1.len());
        let own = DaemonRow {
            id: log.me.id,
            folder: log.high_water.folder(),
            address: log.me.address.clone(),
            beat: self.answered + 1,
            revision,
            scrubbed: Revision(log.scrubbed.load(Relaxed)),
            report: minicbor::to_vec(&report).unwrap_or_default(),
        };
        let beat = Beat { own, receipts, sequence: seen.sequence };
        let found = log.database.beat(log.row.key, beat).await?;
        self.answered += 1;
        log.forget_receipts(count, bytes);

        let found = found.filter(|found| found.row.history == log.row.history);
        let found = found.ok_or_else(|| log.row.foreign())?;
        found.row.check_format()?;
        if seen.sequence > 0 && found.hash != Some(seen.hash) {
            return Err(self.report_fork(seen, &found.row).await?.into());
        }
        match found.row.halt() {
            Some(halt) if !log.is_repairing => Err(halt.into()),
            _ => Ok((found, report)),
        }
    }

    /// Under load a follower is seldom at the head, so it counts as keeping up if it has lately
    /// reached a head that it had been shown.
    fn is_keeping_up(&mut self, applied: Revision) -> bool {
        let (head, now) = (self.log.status.borrow().head.revision, self.log.database.now());
        let (goal, reached) = self.goal.unwrap_or((head, None));
        let (goal, reached) = if applied >= goal { (head, Some(now)) } else { (goal, reached) };
        self.goal = (self.answered > 0).then_some((goal, reached));
        self.answered > 0 && reached.is_some_and(|then| now - then < self.log.me.timeout)
    }

    /// Marks the log as forked. That stops the other daemons too, which may not have seen the lost
    /// batches and would go on.
    async fn report_fork(&self, seen: Head, row: &HeadRow) -> Result<Halt, Error> {
        self.log.database.mark_forked(row.key, row.history, seen.revision).await?;
        Ok(Halt::Forked { log: row.name.clone(), seen: seen.revision.max(row.lost) })
    }

    fn members(&mut self, rows: Vec<(DaemonRow, Duration)>) -> Vec<Member> {
        let (earlier, now) = (std::mem::take(&mut self.beats), self.log.database.now());
        let mut members = Vec::new();
        for (DaemonRow { id, address, beat, revision, scrubbed, report, .. }, silent_for) in rows {
            let same = earlier.get(&id).filter(|(before, _)| *before == beat);
            let since = same.map_or(now, |(_, since)| *since);
            self.beats.insert(id, (beat, since));
            let is_live = now - since < self.log.me.timeout;
            let report = minicbor::decode(&report).ok();
            members.push(Member {
                id,
                address,
                beat,
                revision,
                scrubbed,
                silent_for,
                is_live,
                report,
            });
        }
        members
    }

    /// Warns once of each running daemon whose settings are not this one's.
    fn compare_settings(&mut self, own: &Report, others: &[Member]) {
        self.compared.retain(|id| self.beats.contains_key(id));
        for other in others.iter().filter(|other| other.silent_for < self.log.me.timeout) {
            let Some(theirs) = other.report.as_ref().filter(|_| self.compared.insert(other.id))
            else {
                continue;
            };
            for (name, here, there) in own.differences(theirs) {
                tracing::warn!(
                    "{name} is {here} here, and {there} on the daemon at {}; give all the daemons of a log the same",
                    other.address
                );
            }
        }
    }

    fn publish(
        &mut self,
        round: u64,
        row: &HeadRow,
        own: Report,
        others: Vec<Member>,
    ) -> Arc<ClusterStatus> {
        self.compare_settings(&own, &others);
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
        log.succeed(ClusterStatus {
            round,
            leader,
            own,
            others,
            ..ClusterStatus::unknown(row.head)
        })
    }

    /// This decides a failover. `members` takes a daemon for dead once its heartbeats have stood
    /// still for the timeout, and the status then has no leader. Returns the daemon that is to take
    /// the lead, and its format.
    fn next_leader(&self, status: &ClusterStatus) -> Option<(Uuid, u32)> {
        let log = &self.log;
        let successor = successor(&log.me, status);
        if status.epoch().is_some() {
            let next = successor?;
            let address = &next.member.address;
            tracing::warn!("this daemon is giving the lead to {address}, because {}", next.why);
            return Some((next.member.id, next.format));
        }
        let is_caught_up = log.applied.load(Relaxed) >= status.head.revision.0;
        let is_due = status.leader.is_none() && is_caught_up && successor.is_none();
        (is_due || log.seizes.load(Relaxed)).then_some((log.me.id, FORMAT))
    }

    /// Returns whether a change was due, and the database answered. The next heartbeat says who won.
    async fn change_leader(&self, row: &HeadRow, status: &ClusterStatus) -> bool {
        let Some((leader, format)) = self.next_leader(status) else { return false };
        let HeadRow { key, leader_epoch, history, .. } = *row;
        let is_repairing = self.log.is_repairing;
        let claim = Claim { leader_epoch, history, leader, format, is_repairing };
        let claimed = self.log.database.claim(key, claim).await;
        claimed.inspect_err(|why| tracing::warn!("cannot change the leader: {why}")).is_ok()
    }

    /// Waits until a read needs a heartbeat, the next one is due, or a follower has news.
    async fn wait_for_next(&self, row: &HeadRow, status: &ClusterStatus) {
        let (log, database) = (&self.log, &self.log.database);
        let due = database.now() + INTERVAL.min(log.me.timeout / 4);
        loop {
            let left = due.saturating_sub(database.now());
            let span = if status.epoch().is_some() { left } else { left.min(PEEK_INTERVAL) };
            let asked = pin!(log.asked.notified());
            let is_asked = matches!(select(asked, database.sleep(span)).await, Either::Left(_));
            if is_asked || span == left || !matches!(database.is_unchanged(row).await, Ok(true)) {
                return;
            }
        }
    }
}
