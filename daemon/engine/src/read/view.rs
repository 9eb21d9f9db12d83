//! A caller's view of the store. It holds one published state, so nothing changes under a read.
//!
//! A view can wait for a disk and go through long texts, so it exists only on a worker. The server
//! hands `Engine::read` a function, which is lent one there.

use std::sync::Arc;
use std::time::Duration;

use memhold_core::Result;
use memhold_core::events::{Actor, EventId, Page, Record, RequestId, Text, Timestamp};
use memhold_core::rules::{Caller, Rights};
use memhold_core::schedule::first_outcome;
use memhold_core::state::{State, Texts};
use memhold_model::{AgentName, Level, Path, ReadBy, Reason, Revision};

use super::blame::Blames;
use super::receipts::{Receipt, Receipts};
use crate::admit::{Accounts, Lane, Part};
use crate::base::{Metrics, Published, Publisher, StoreClock, TextStore};
use crate::prepare::{Kind, OnWorker, Workers};
use crate::search::{IndexRequests, Meaning};

/// What all views share.
pub(crate) struct Reads {
    pub published: Arc<Publisher>,
    pub clock: Arc<StoreClock>,
    pub texts: Arc<TextStore>,
    pub index: Arc<IndexRequests>,
    pub meaning: Arc<Meaning>,
    pub receipts: Arc<Receipts>,
    pub blames: Blames,
    pub metrics: Arc<Metrics>,
    pub accounts: Arc<Accounts>,
    pub workers: Arc<Workers>,
}

impl Reads {
    /// Runs a read on a worker, in its agent's turn. It first waits until the agent has room for a
    /// reply of `reply_bytes`, which is 0 if the size is not known.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        caller: &Caller,
        lane: Lane,
        reply_bytes: usize,
        read: impl FnOnce(&View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let account = self.accounts.of(&caller.actor.agent, lane);
        let _counted = account.charge(Part::Requests, 1);
        let turn = account.wait_for(Part::Reading, 1).await;
        let _room = account.wait_for(Part::Unsent, reply_bytes).await;
        let (reads, caller) = (self.clone(), caller.clone());
        // The turn goes with the task, which is queued until a worker finds that nobody waits for it.
        let task = move |on_worker: &OnWorker| Ok((read(&reads.view(caller, on_worker)?)?, turn));
        let answer = self.workers.run(account, Kind::Read, task).await.map(|(answer, _)| answer);
        // Of the reasons for which a read is refused, only this one is an operator's concern.
        answer.inspect_err(|why| {
            if why.reason == Reason::Damaged {
                self.metrics.refused(why);
            }
        })
    }

    /// Notes that a caller was shown a version, at a time and a revision of the store.
    pub(super) fn leave_receipt(
        &self,
        caller: &Caller,
        (time, store_revision): (Timestamp, Revision),
        page: EventId,
        revision: Revision,
        by: ReadBy,
    ) {
        let Actor { agent, session, .. } = caller.actor.clone();
        self.receipts.add(Receipt { page, revision, agent, session, by, time, store_revision });
    }

    pub fn view(self: &Arc<Self>, caller: Caller, _: &OnWorker) -> Result<View> {
        Ok(View {
            reads: self.clone(),
            published: self.published.latest()?,
            caller,
            now: self.clock.wall(),
            last_record_read: Default::default(),
            leaves_receipts: true,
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
    leaves_receipts: bool,
}

impl View {
    pub fn revision(&self) -> Revision {
        self.state().revision()
    }

    /// Shows admin the same store as another agent sees it. That agent is shown nothing, so the view
    /// leaves no receipts.
    pub fn as_agent(&self, name: &AgentName) -> Result<Self> {
        Ok(Self {
            reads: self.reads.clone(),
            published: self.published.clone(),
            caller: self.caller.acting_as(self.state(), name, self.now)?,
            now: self.now,
            last_record_read: Default::default(),
            leaves_receipts: false,
        })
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

    pub fn reads(&self, path: &Path) -> Result<bool> {
        self.rights()?.reads(path)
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
        let read = self.reads.texts.stored(id);
        // A text whose erasure was cut short fails its checksum until the eraser has tried again.
        if read.as_ref().is_err_and(|why| why.reason == Reason::Damaged) {
            for purge in self.state().erasures.pending.all() {
                if self.state().purged_texts(*purge)?.contains(&id) {
                    return Err(memhold_store::Error::Erased.into());
                }
            }
        }
        read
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
        if self.leaves_receipts {
            self.reads.leave_receipt(&self.caller, (self.now, self.revision()), page, revision, by);
        }
    }
}
