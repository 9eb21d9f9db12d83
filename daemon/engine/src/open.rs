//! Starting: recover the log, bring the tables up to it, and log the start.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use memhold_core::State;
use memhold_core::start::{Jump, Torn};
use memhold_model::Sha256;
use memhold_store::{Disk, Head, Joining, Log, LogId, PostgresLog, SegmentLog, Tables};
use tokio::sync::watch;

use crate::clock::StoreClock;
use crate::committer::{Backlog, Opening};
use crate::engine::{Published, Shared};
use crate::receipts::Receipts;
use crate::space::Space;
use crate::texts::TextStore;
use crate::{Clock, Committer, Engine, Error, Indexer, Keeper, Librarian};

pub struct Config {
    pub disk: Arc<dyn Disk>,
    /// Where the log is, if not on `disk`.
    pub postgres: Option<Joining>,
    pub clock: Arc<dyn Clock>,
    /// The search index maps its files into memory, so it does not go through `disk`.
    pub search_folder: PathBuf,
    /// Random. It is used only if there is no log yet.
    pub new_log_id: LogId,
    pub segment_bytes: u64,
    pub reserve_bytes: usize,
    /// The size at which the log stops taking what it can do without.
    pub quota_bytes: Option<u64>,
    /// How long the text of old versions and sources is kept, if not for ever.
    pub retention: Option<Duration>,
    pub admin_token: AdminToken,
    /// For the first start of a log that was restored.
    pub jump: Option<Jump>,
}

/// The hash of the token that the operator holds.
#[derive(Clone, Copy)]
pub enum AdminToken {
    /// It becomes admin's only if the log has no admin, so that a start cannot undo a rotation.
    Existing(Sha256),
    /// It takes the place of admin's tokens. On PostgreSQL, the daemon takes the lead to log that.
    New(Sha256),
}

pub struct Parts {
    pub engine: Engine,
    pub committer: Committer,
    pub indexer: Indexer,
    pub librarian: Librarian,
    pub keeper: Option<Keeper>,
}

pub fn open(config: Config) -> Result<Parts, Error> {
    let space = Space::new(config.disk.clone(), config.reserve_bytes, config.quota_bytes);
    let (mut tables, mut state, checkpoint) = Tables::open(config.disk.clone())?;
    let join = |joining| PostgresLog::open(joining, &*config.disk, config.new_log_id, checkpoint);
    let postgres = config.postgres.map(join).transpose()?.map(Arc::new);
    let (log, torn): (Arc<dyn Log>, _) = match postgres.clone() {
        Some(log) => (log, Torn::default()),
        None => {
            let (disk, seen) = (config.disk.clone(), checkpoint.map_or(0, |head| head.sequence));
            let (log, torn) =
                SegmentLog::open(disk, config.new_log_id, seen, config.segment_bytes)?;
            (Arc::new(log), torn)
        }
    };
    let (head, unflushed) = replay(&*log, checkpoint, &mut state, &mut tables)?;

    let clock = StoreClock::new(config.clock, state.reached.uptime);
    let published =
        Published { state: state.clone(), queues: Default::default(), is_closed: false };
    let shared = Arc::new(Shared {
        started: clock.wall(),
        clock,
        quota_bytes: config.quota_bytes,
        inbox: Default::default(),
        published: watch::Sender::new(Arc::new(published)),
        has_stopped: watch::Sender::new(false),
        bells: Default::default(),
        deadlines: Default::default(),
        seen: Default::default(),
        read_turns: Default::default(),
        texts: TextStore::new(log.clone()),
        desk: Default::default(),
        metrics: Default::default(),
        retention: config.retention,
        receipts: Receipts::open(config.disk, postgres.clone()),
        leads: watch::Sender::new(false),
        postgres,
        log,
    });
    // A follower may serve a watch before it has followed a batch.
    shared.bells.ring(&[], state.revision());
    shared.desk.note_change(state.revision());
    shared.desk.call_within(Duration::ZERO);

    let (sender, chores) = mpsc::channel();
    let mut backlog = Backlog::new(sender);
    backlog.add(unflushed, shared.clock.uptime());
    let opening = Opening { torn, admin_token: Some(config.admin_token), jump: config.jump };
    let mut committer = Committer::new(shared.clone(), (state, head), backlog, space, opening);
    let mut indexer = Indexer { shared: shared.clone(), tables, chores, unfinished: None };
    if let Some(log) = &shared.postgres {
        let listener = Arc::downgrade(&shared);
        log.listen(move || listener.upgrade().iter().for_each(|it| it.inbox.report_news()));
        committer.join(log, &mut indexer)?;
    } else {
        committer.begin()?;
    }
    let librarian = Librarian::new(shared.clone(), config.search_folder);
    let keeper = config.retention.map(|retention| Keeper::new(shared.clone(), retention));
    Ok(Parts { engine: Engine(shared), committer, indexer, librarian, keeper })
}

/// Applies the log from the checkpoint on. Returns where that ends, and how many events are not yet
/// in the tables.
fn replay(
    log: &dyn Log,
    checkpoint: Option<Head>,
    state: &mut State,
    tables: &mut Tables,
) -> Result<(Head, usize), memhold_store::Error> {
    let (mut reached, mut unflushed) = (checkpoint.unwrap_or(Head::empty(log.head().log)), 0);
    log.follow(reached, &mut |head, records| {
        reached = head;
        for record in &records {
            state.apply(record);
            unflushed += record.events.len();
        }
        if unflushed >= 5 * Backlog::EVENTS {
            state.freeze();
            tables.write(state, head)?;
            state.rebase(&tables.view()?, true);
            unflushed = 0;
            tracing::info!(revision = head.revision.0, "replaying the log");
        }
        Ok(())
    })?;
    Ok((reached, unflushed))
}
