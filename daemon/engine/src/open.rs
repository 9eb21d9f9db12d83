//! Starting: recover the log, bring the tables up to it, and log the start.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use memhold_core::State;
use memhold_core::start::Jump;
use memhold_model::{AgentName, Sha256};
use memhold_store::{Disk, Head, Log, LogId, SegmentLog, Tables};
use tokio::sync::watch;

use crate::clock::StoreClock;
use crate::engine::{Published, Shared};
use crate::indexer::Backlog;
use crate::receipts::Receipts;
use crate::space::Space;
use crate::texts::TextStore;
use crate::{Clock, Committer, Engine, Error, Indexer, Keeper, Librarian};

pub struct Config {
    pub disk: Arc<dyn Disk>,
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
    /// It takes the place of admin's tokens.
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
    let seen = checkpoint.map_or(0, |head| head.sequence);
    let (log, torn) =
        SegmentLog::open(config.disk.clone(), config.new_log_id, seen, config.segment_bytes)?;
    let log: Arc<dyn Log> = Arc::new(log);
    let unflushed = replay(&*log, checkpoint, &mut state, &mut tables)?;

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
        receipts: Receipts::open(config.disk),
        log,
    });
    shared.desk.note_change(state.revision());
    shared.desk.call_within(Duration::ZERO);

    let admin_token = match config.admin_token {
        AdminToken::Existing(_) if state.agent(&AgentName::admin()).is_ok() => None,
        AdminToken::Existing(token) | AdminToken::New(token) => Some(token),
    };

    let (sender, chores) = mpsc::channel();
    let mut backlog = Backlog::new(sender);
    backlog.add(unflushed, shared.clock.uptime());
    let mut committer = Committer::new(shared.clone(), state, backlog, space);
    match (config.jump, admin_token) {
        (Some(jump), Some(token)) => {
            committer.jump(jump, token).and_then(|()| committer.begin(torn, None))?
        }
        _ => committer.begin(torn, admin_token)?,
    }
    let indexer = Indexer { shared: shared.clone(), tables, chores, unfinished: None };
    let librarian = Librarian::new(shared.clone(), config.search_folder);
    let keeper = config.retention.map(|retention| Keeper::new(shared.clone(), retention));
    Ok(Parts { engine: Engine(shared), committer, indexer, librarian, keeper })
}

/// Applies the log from the checkpoint on. Returns how many events are not yet in the tables.
fn replay(
    log: &dyn Log,
    checkpoint: Option<Head>,
    state: &mut State,
    tables: &mut Tables,
) -> Result<usize, memhold_store::Error> {
    let mut unflushed = 0;
    log.follow(checkpoint.unwrap_or(Head::empty(log.head().log)), &mut |head, records| {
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
    Ok(unflushed)
}
