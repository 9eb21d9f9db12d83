//! Starting the engine, which a server or a test does once. [`open`] recovers the log, brings the
//! state up to it, gives each part what that part needs, and logs the start. This is the only place
//! that knows how the parts are connected.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use memhold_core::schedule::Jump;
use memhold_core::state::State;
use memhold_model::Revision;
use memhold_search::Embedder;
use memhold_store::{Disk, Head, Log, LogId, Tables};

use crate::admit::{Accounts, Admission, Deadlines, Inbox};
use crate::background::Background;
use crate::base::{Clock, Error, Metrics, Publisher, StoreClock, TextCache, TextStore, Wakeup};
use crate::cluster::{LogPlace, Membership, OpenLog};
use crate::commit::{
    AdminToken, Appender, Backlog, Committer, Opening, Replica, Space, checkpoints,
};
use crate::erase::{Eraser, Retention};
use crate::handle::{Engine, Handles};
use crate::prepare::{Preparer, Workers};
use crate::read::{Reads, ReceiptWriter, Receipts};
use crate::running::{ByHand, Parts};
use crate::search::{Embedding, IndexRequests, Meaning, SearchIndexer};
use crate::watch::WatchHub;

pub struct Config {
    pub disk: Arc<dyn Disk>,
    pub log: LogPlace,
    pub clock: Arc<dyn Clock>,
    /// The search index maps its files into memory, so it does not go through `disk`.
    pub search_folder: PathBuf,
    /// The model for search by meaning, if that is on. Its vectors are in a file beside the index.
    pub embedder: Option<Arc<dyn Embedder>>,
    /// This must be random. It is used only if there is no log yet.
    pub new_log_id: LogId,
    /// The memory budget, which requests, replies and caches share.
    pub memory_bytes: u64,
    /// The size of the file that is given up when the disk fills.
    pub reserve_bytes: usize,
    /// The size at which the log refuses every request that is not essential.
    pub quota_bytes: Option<u64>,
    /// How long the text of old versions and sources is kept, if not for ever.
    pub retention: Option<Duration>,
    pub admin_token: AdminToken,
    /// The jump in revisions and fences that the first start of a restored log makes.
    pub jump: Option<Jump>,
}

/// Gives the parts unstarted. It returns once the daemon can serve.
pub fn open(config: Config) -> Result<Parts, Error> {
    let Config { disk, quota_bytes, retention, memory_bytes, .. } = config;
    // The tables and the texts have a cache each.
    let cache_bytes = memory_bytes / 16;
    let space = Space::new(disk.clone(), config.reserve_bytes, quota_bytes);
    let (mut tables, mut state, checkpoint) = Tables::open(disk.clone(), cache_bytes as usize)?;
    let OpenLog { log, cluster, torn } =
        config.log.open(disk.clone(), config.new_log_id, checkpoint)?;
    let (head, replayed) = replay(&*log, checkpoint, &mut state, &mut tables)?;

    let clock = Arc::new(StoreClock::new(config.clock, state.reached.uptime));
    let started = clock.wall();
    let published = Arc::new(Publisher::new(state.clone()));
    let texts = Arc::new(TextStore::new(log.clone(), cache_bytes));
    let metrics = Arc::<Metrics>::default();
    let wakeup = Arc::<Wakeup>::default();
    let inbox = Arc::<Inbox>::default();
    let deadlines = Arc::<Deadlines>::default();
    let accounts = Arc::new(Accounts::new(memory_bytes, &metrics));
    let workers = Workers::new(clock.clone(), memory_bytes);
    let watches = WatchHub::new(published.clone(), workers.clone(), memory_bytes);
    let index = Arc::new(IndexRequests::new(wakeup.clone()));
    let receipts = Arc::new(Receipts::open(&*disk, cluster.clone(), wakeup.clone()));
    let membership = Arc::new(Membership {
        cluster: cluster.clone(),
        published: published.clone(),
        is_deciding: Default::default(),
    });
    // A follower may serve a watch before it has followed a batch.
    watches.announce(&[], state.revision());
    index.note_change(state.revision());
    wakeup.within(Duration::ZERO);

    let (mut backlog, mut checkpointer) = checkpoints(tables, inbox.clone());
    backlog.add(replayed, clock.uptime());
    let replica = Replica {
        state,
        head,
        backlog,
        space,
        jobs: Default::default(),
        rests_until: Duration::ZERO,
        is_closed: false,
        terms: 0,
        log: Appender::to(log.clone()),
        preparer: Preparer::new(workers.clone(), texts.clone(), inbox.clone()),
        accounts: accounts.clone(),
        membership: membership.clone(),
        inbox: inbox.clone(),
        clock: clock.clone(),
        deadlines: deadlines.clone(),
        texts: TextCache::of(texts.clone()),
        metrics: metrics.clone(),
        published: published.clone(),
        watches: watches.clone(),
        index: index.clone(),
        wakeup: wakeup.clone(),
    };
    let opening = Opening { torn, admin_token: Some(config.admin_token), jump: config.jump };
    let committer = Committer::start(replica, opening, &mut checkpointer)?;

    let eraser = Eraser {
        texts: texts.clone(),
        published: published.clone(),
        membership: membership.clone(),
        inbox: inbox.clone(),
        wakeup: wakeup.clone(),
        erased: Default::default(),
    };
    let vectors = config.search_folder.with_file_name("vectors");
    let meaning = Arc::new(Meaning::new(config.embedder, vectors, memory_bytes as usize / 8));
    let embedding = Embedding::of(&meaning, &published, &texts, head.log);
    let indexer = SearchIndexer {
        requests: index.clone(),
        published: published.clone(),
        texts: texts.clone(),
        cluster,
        wakeup: wakeup.clone(),
        folder: config.search_folder,
        log_id: head.log,
        index: None,
        turns: Default::default(),
        scrubbed: Revision(0),
    };
    let writer = ReceiptWriter { receipts: receipts.clone(), disk };
    let background =
        Background { wakeup, receipts: writer, eraser, indexer, meaning: meaning.clone() };
    let sweeper = retention.map(|retention| Retention {
        texts: texts.clone(),
        published: published.clone(),
        membership: membership.clone(),
        inbox: inbox.clone(),
        clock: clock.clone(),
        metrics: metrics.clone(),
        retention,
        swept: Revision(0),
    });

    let admission = Admission {
        inbox,
        deadlines,
        membership: membership.clone(),
        published: published.clone(),
        clock: clock.clone(),
        accounts: accounts.clone(),
    };
    let reads = Arc::new(Reads {
        published,
        clock,
        texts,
        index,
        meaning,
        receipts,
        blames: Default::default(),
        metrics,
        accounts,
        workers,
    });
    let handles =
        Handles { admission, reads, membership, watches, log, started, quota_bytes, retention };
    let engine = Engine(Arc::new(handles));
    let workers = ByHand(engine.clone());
    Ok(Parts {
        engine,
        committer,
        checkpointer,
        background,
        embedding,
        retention: sweeper,
        workers,
    })
}

/// Applies the log from the checkpoint on. Returns where that ends, and how many events are not yet
/// in the tables.
fn replay(
    log: &dyn Log,
    checkpoint: Option<Head>,
    state: &mut State,
    tables: &mut Tables,
) -> Result<(Head, usize), memhold_store::Error> {
    let mut reached = checkpoint.unwrap_or(Head::empty(log.head().log));
    let mut unflushed = 0;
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
