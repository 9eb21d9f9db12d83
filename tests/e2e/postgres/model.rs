//! Holds the simulation's model of a database to the real PostgreSQL. Each test puts the same statements
//! to both.

#[allow(dead_code, unused_imports, reason = "only the simulation uses all of it")]
#[path = "../../../daemon/engine/tests/sim/database/mod.rs"]
mod database;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use memhold_core::events::EventId;
use memhold_model::{Revision, Sha256};
use memhold_store::statements::{
    Beat, Claim, DaemonRow, HeadRow, LogState, Span, Statements, WantedTexts, Writer,
};
use memhold_store::{AppendError, Head, Parts};
use uuid::Uuid;

use self::database::{Line, Link, Network};
use super::replication::synchronous;
use crate::rig::{Postgres, seconds};

const DAEMONS: [Uuid; 3] = [Uuid::from_u128(1), Uuid::from_u128(2), Uuid::from_u128(3)];

fn real(server: &Postgres, timeout: Duration) -> Arc<dyn Statements> {
    memhold_server::database(&server.url(), None).unwrap().statements(timeout).unwrap()
}

fn model() -> Arc<dyn Statements> {
    Link::new(&Arc::new(Mutex::new(Network::new(0))), 0)
}

/// A log, and the statements that a daemon would make of it.
struct Log {
    database: Arc<dyn Statements>,
    first: HeadRow,
}

fn text_id(revision: u64) -> EventId {
    EventId { revision: Revision(revision), index: 0 }
}

impl Log {
    async fn join(database: Arc<dyn Statements>, name: &str) -> Self {
        Self { first: database.join(name, Some([7; 16])).await.unwrap().unwrap(), database }
    }

    async fn row(&self) -> HeadRow {
        self.database.join(&self.first.name, None).await.unwrap().unwrap()
    }

    fn beat(daemon: usize, beat: u64, sequence: u64) -> Beat {
        let (id, folder) = (DAEMONS[daemon], DAEMONS[daemon / 2]);
        let (revision, scrubbed, report) = (Revision(beat), Revision(beat / 2), vec![beat as u8]);
        let own = DaemonRow {
            id,
            folder,
            address: format!("é{daemon}"),
            beat,
            revision,
            scrubbed,
            report,
        };
        Beat { own, receipts: (beat as i32 % 3, vec![beat as u8; 2]), sequence }
    }

    fn claim(&self, daemon: usize, leader_epoch: u64) -> Claim {
        let (history, leader) = (self.first.history, DAEMONS[daemon]);
        Claim { leader_epoch, history, leader, format: 2, is_repairing: false }
    }

    /// Appends a batch of one text. The database does not look into records or hashes.
    async fn append(
        &self,
        daemon: usize,
        epoch: u64,
        previous: Head,
        text: &str,
    ) -> (Head, Result<Option<u64>, AppendError>) {
        let (sequence, revision) = (previous.sequence + 1, Revision(previous.revision.0 + 2));
        let hash = Sha256::of(format!("{previous:?} {text}"));
        let head = Head { epoch, sequence, revision, hash, ..previous };
        let texts = vec![(text_id(revision.0), Some(text.as_bytes()))];
        let batch = [Parts { previous, head, records: &hash.0[..text.len() % 32], texts }];
        let writer = Writer { daemon: Some(DAEMONS[daemon]), epoch };
        (head, self.database.append(self.first.key, writer, &batch).await)
    }

    async fn text(&self, seen: Head, revision: Revision) -> Option<Vec<u8>> {
        let wanted = [text_id(revision.0)];
        let found = self.database.texts(self.first.key, seen, WantedTexts::Listed(&wanted));
        found.await.unwrap()?.remove(0).body
    }
}

/// Leaves out what differs by chance.
fn shown(row: &HeadRow) -> String {
    format!("{:?}", HeadRow { key: 0, history: Uuid::nil(), ..row.clone() })
}

/// Makes statements that are mostly right and otherwise stale, and returns all that they came to.
async fn random_life(log: Log, seed: u64) -> Vec<String> {
    let (mut random, mut story) = (Rng::with_seed(seed), Vec::new());
    let (database, key) = (&log.database, log.first.key);
    let (mut heads, mut rows) = (vec![log.first.head], vec![log.first.clone()]);
    for step in 0..150 {
        let row = log.row().await;
        rows.push(row.clone());
        let mut any_head = || heads[random.usize(..heads.len())];
        let (one, other, seen) = (any_head(), any_head(), any_head());
        let is_stale = random.u8(..4) == 0;
        let leader = DAEMONS.iter().position(|id| Some(*id) == row.leader);
        let daemon = leader.filter(|_| random.u8(..5) > 0).unwrap_or(random.usize(..3));
        let epoch = row.leader_epoch.saturating_sub(is_stale.into());
        let ids = [one, other].map(|head| text_id(head.revision.0));
        let said = match random.u8(..40) {
            0..6 => {
                let beat = Log::beat(random.usize(..3), step, one.sequence);
                let found = database.beat(key, beat).await.unwrap().unwrap();
                let mut others = Vec::from_iter(found.others.into_iter().map(|(other, _)| other));
                others.sort_by_key(|other| other.id);
                format!("beat {} {:?} {others:?}", shown(&found.row), found.hash)
            }
            6..9 => {
                let history = if random.u8(..6) == 0 { Uuid::nil() } else { row.history };
                let (format, is_repairing) = (random.u32(1..3), random.bool());
                let claim =
                    Claim { history, format, is_repairing, ..log.claim(random.usize(..3), epoch) };
                format!("claim {:?}", database.claim(key, claim).await)
            }
            9..21 => {
                let previous = if random.u8(..5) == 0 { one } else { row.head };
                let (head, stored) =
                    log.append(daemon, epoch, previous, &"é".repeat(random.usize(..50))).await;
                heads.push(head);
                format!("append {stored:?}")
            }
            21..26 => {
                let span = Span {
                    after: one,
                    until: other,
                    bytes: random.usize(1..200),
                    counts_texts: is_stale,
                };
                format!("batches {:?}", database.batches(key, seen, span).await)
            }
            26..31 => {
                let (listed, between) = (
                    &ids[..random.usize(1..3)],
                    WantedTexts::Between(one.revision, other.revision),
                );
                let wanted = if is_stale { between } else { WantedTexts::Listed(listed) };
                let mut texts = database.texts(key, seen, wanted).await.unwrap();
                texts
                    .iter_mut()
                    .filter(|_| !is_stale)
                    .for_each(|all| all.sort_by_key(|text| text.id));
                format!("texts {texts:?}")
            }
            31 | 32 => format!("erase {:?}", database.erase(key, &ids).await),
            33..36 => {
                let then = &rows[rows.len() - 1 - random.usize(..2)];
                format!("peek {:?}", database.is_unchanged(then).await)
            }
            36 => format!("forget {:?}", database.forget_folder(key, DAEMONS[daemon]).await),
            37 => format!("clear {:?}", database.clear_old(key, random.i64(1..9)).await),
            38 if step > 100 => {
                let history = if is_stale { Uuid::nil() } else { row.history };
                format!("fork {:?}", database.mark_forked(key, history, one.revision).await)
            }
            _ => {
                let mut receipts = database.receipts(key, random.i64(1..9)).await.unwrap();
                receipts.sort();
                format!("receipts {receipts:?}")
            }
        };
        story.extend([shown(&row), said]);
    }
    story
}

#[tokio::test]
async fn random_statements_come_to_the_same() {
    let (server, mut all) = (Postgres::start().await, Vec::new());
    for seed in 0..8 {
        let name = format!("log{seed}");
        let expected = random_life(Log::join(real(&server, seconds(60)), &name).await, seed).await;
        let modelled = random_life(Log::join(model(), &name).await, seed).await;
        for (step, (modelled, expected)) in modelled.iter().zip(&expected).enumerate() {
            assert_eq!(modelled, expected, "broke the model, at step {step} of seed {seed}");
        }
        all.extend(expected);
    }
    let outcomes =
        ["append Ok(Some", "append Ok(None", "batches Ok(None", "batches Ok(Some([Batch"];
    for outcome in
        outcomes.into_iter().chain(["texts None", "body: None", "peek Ok(true", "Forked"])
    {
        assert!(all.iter().any(|said| said.contains(outcome)), "no statement came to {outcome}");
    }
}

#[tokio::test]
async fn only_the_leader_appends_in_its_epoch_and_at_the_head() {
    let server = Postgres::start().await;
    for database in [model(), real(&server, seconds(60))] {
        let log = Log::join(database, "main").await;
        let (key, empty) = (log.first.key, log.first.head);
        log.database.claim(key, log.claim(0, 0)).await.unwrap();
        let (head, stored) = log.append(0, 1, empty, "one").await;
        assert!(stored.unwrap().is_some());
        // The second claim was made on an epoch that has passed.
        for (daemon, epoch) in [(1, 1), (2, 1), (0, 2)] {
            log.database.claim(key, log.claim(daemon, epoch)).await.unwrap();
        }
        for (daemon, epoch, previous) in [(0, 1, head), (1, 2, head), (2, 3, head), (0, 3, empty)] {
            let stored = log.append(daemon, epoch, previous, "two").await.1.unwrap();
            assert_eq!(stored, None, "broke one_writer: daemon {daemon} appended in epoch {epoch}");
        }
        assert!(log.append(0, 3, head, "two").await.1.unwrap().is_some());
        log.database.mark_forked(key, log.first.history, Revision(9)).await.unwrap();
        log.database.claim(key, log.claim(1, 3)).await.unwrap();
        let row = log.row().await;
        assert_eq!((row.state, row.leader, row.lost), (LogState::Forked, None, Revision(9)));
    }
}

/// `connect` gives the first server, or with `true` the standby.
async fn promote_a_standby_that_lags(
    connect: impl Fn(bool) -> Arc<dyn Statements>,
    stall: impl AsyncFnOnce(),
    promote: impl AsyncFnOnce(),
) {
    let old = Log::join(connect(false), "main").await;
    let key = old.first.key;
    old.database.claim(key, old.claim(0, 0)).await.unwrap();
    let (safe, stored) = old.append(0, 1, old.first.head, "safe").await;
    stored.unwrap().unwrap();

    stall().await;
    // A statement that changes nothing does not wait for the standby.
    assert_eq!(old.append(1, 1, safe, "refused").await.1.unwrap(), None);
    assert!(matches!(old.append(0, 1, safe, "lost").await.1, Err(AppendError::Unknown(_))));
    assert!(old.database.beat(key, Log::beat(0, 1, 0)).await.is_err());

    promote().await;
    let (old, new) =
        (Log::join(connect(false), "main").await, Log::join(connect(true), "main").await);
    assert_eq!(new.row().await.head, safe);
    let (later, stored) = new.append(0, 1, safe, "later").await;
    stored.unwrap().unwrap();
    assert!(old.database.beat(key, Log::beat(1, 1, 0)).await.is_err());
    assert_eq!(old.text(safe, safe.revision).await.unwrap(), b"safe");
    assert_eq!(old.text(later, safe.revision).await, None);
    assert_eq!(new.text(later, later.revision).await.unwrap(), b"later");
}

#[tokio::test]
async fn a_promotion_keeps_what_was_confirmed_and_the_former_primary_confirms_nothing() {
    let network = Arc::new(Mutex::new(Network::new(0)));
    let connect =
        |is_standby: bool| -> Arc<dyn Statements> { Link::new(&network, is_standby.into()) };
    let promote = async || {
        let mut network = network.lock().unwrap();
        network.promote();
        network.lines[0] = Line::Stale;
    };
    promote_a_standby_that_lags(connect, async || network.lock().unwrap().stall_standby(), promote)
        .await;

    let primary = Postgres::start().await;
    let standby = tokio::sync::Mutex::new(synchronous(&primary).await);
    // A commit that waits for the standby is not taken for a stuck one while this test lasts.
    primary.sql("CREATE VIEW public.pg_stat_activity AS SELECT * FROM pg_catalog.pg_stat_activity WHERE false").await;
    primary.sql("ALTER ROLE test SET search_path = public, pg_catalog").await;
    let connect = |is_standby| match is_standby {
        true => real(&standby.try_lock().unwrap(), seconds(60)),
        false => real(&primary, seconds(3)),
    };
    let promote = async || {
        let mut standby = standby.lock().await;
        standby.put("postgresql.auto.conf", b"");
        standby.start_again().await;
        standby.promote().await;
    };
    promote_a_standby_that_lags(connect, async || standby.lock().await.crash(), promote).await;
}
