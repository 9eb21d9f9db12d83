//! A caller's view of the store, and the threads on which a slow read runs. A view holds one
//! published state, so nothing changes under a read. The server gets one from `Engine::view`.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use memhold_core::Result;
use memhold_core::events::{Actor, EventId, Page, Record, RequestId, Text, Timestamp};
use memhold_core::rules::{Caller, Rights};
use memhold_core::schedule::first_outcome;
use memhold_core::state::{State, Texts};
use memhold_model::{AgentName, Level, Path, ReadBy, Reason, Refusal, Revision, limits};
use tokio::sync::Semaphore;

use super::receipts::{Receipt, Receipts};
use crate::base::{Metrics, Published, Publisher, StoreClock, TextStore};
use crate::search::IndexRequests;

/// What all views share.
pub(crate) struct Reads {
    pub published: Arc<Publisher>,
    pub clock: Arc<StoreClock>,
    pub texts: Arc<TextStore>,
    pub index: Arc<IndexRequests>,
    pub receipts: Arc<Receipts>,
    pub metrics: Arc<Metrics>,
    /// When each agent last called, since this start.
    pub last_seen: Arc<DashMap<AgentName, Timestamp>>,
    /// These bound how many slow reads one agent has running.
    pub turns: DashMap<AgentName, Arc<Semaphore>>,
}

impl Reads {
    pub fn view(self: &Arc<Self>, caller: &Caller) -> Result<View> {
        Ok(View {
            reads: self.clone(),
            published: self.published.latest()?,
            caller: caller.clone(),
            now: self.clock.wall(),
            last_record_read: Default::default(),
        })
    }
}

/// The store at one revision, for one caller.
pub struct View {
    pub(crate) reads: Arc<Reads>,
    pub(super) published: Arc<Published>,
    pub(crate) caller: Caller,
    pub(crate) now: Timestamp,
    /// Whether the caller reads every path of the last record asked about, which may have
    /// thousands.
    pub(super) last_record_read: parking_lot::Mutex<(Revision, bool)>,
}

impl View {
    pub fn revision(&self) -> Revision {
        self.state().revision()
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub(super) fn unix_seconds(&self) -> u64 {
        self.now.0 / 1_000_000
    }

    pub(crate) fn state(&self) -> &State {
        &self.published.state
    }

    pub(crate) fn rights(&self) -> Result<Rights<'_>> {
        Rights::of(self.state(), &self.caller, self.now)
    }

    /// What the caller may do at a path, by its grants.
    pub fn level(&self, path: &Path) -> Result<Level> {
        self.rights()?.level(path)
    }

    pub fn is_manager(&self) -> Result<bool> {
        self.rights()?.is_manager()
    }

    /// A version's text. It may wait for the disk.
    pub(crate) fn text(&self, page: &Page) -> Result<Text> {
        self.state().read(&*self.reads.texts, page)
    }

    /// The text that is stored beside an event. It may wait for the disk.
    pub(crate) fn stored(&self, id: EventId) -> Result<Text> {
        self.reads.texts.stored(id)
    }

    /// Finds what the caller's request came to the first time. A request that is planned before it
    /// is queued must ask, or a retry would be planned on its own result.
    pub(crate) fn first_outcome(
        &self,
        id: Option<&RequestId>,
        age: Duration,
    ) -> Result<Option<Record>> {
        let Some(id) = id else { return Ok(None) };
        first_outcome(self.state(), &self.caller.actor.agent, id, age, self.reads.clock.uptime())
    }

    /// Notes that the caller was shown a version.
    pub(crate) fn leave_receipt(&self, page: EventId, revision: Revision, by: ReadBy) {
        let Actor { agent, session, .. } = self.caller.actor.clone();
        let time = self.now;
        let store_revision = self.revision();
        let receipt = Receipt { page, revision, agent, session, by, time, store_revision };
        self.reads.receipts.add(receipt);
    }

    /// Runs a read that may take long, or wait for the disk, where it holds up no other call.
    pub async fn off_thread<T: Send + 'static>(
        self,
        read: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let failed = |_| Err(Refusal::new(Reason::Other, "the daemon failed while reading"));
        let turns = self.reads.turns.entry(self.caller.actor.agent.clone());
        let turns =
            turns.or_insert_with(|| Arc::new(Semaphore::new(limits::READS_PER_AGENT))).clone();
        // The permit goes to the thread, which runs on even if the caller hangs up.
        let turn = turns.acquire_owned().await;
        let metrics = self.reads.metrics.clone();
        let answer = tokio::task::spawn_blocking(move || (read(&self), turn).0).await;
        // Of the reasons for which a read is refused, only this one is an operator's concern.
        answer.unwrap_or_else(failed).inspect_err(|why| {
            if why.reason == Reason::Damaged {
                metrics.refused(why);
            }
        })
    }
}
