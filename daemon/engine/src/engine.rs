//! The handle through which servers reach the daemon.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use memhold_core::access::Caller;
use memhold_core::lease::{self, Lease};
use memhold_core::record::EventId;
use memhold_core::request::RequestId;
use memhold_core::start::Jumped;
use memhold_core::text::{Text, Texts};
use memhold_core::{Answer, Command, Now, QueueLengths, Request, Result, State, Timestamp, World};
use memhold_model::{AgentName, Fence, Path, Refusal, Revision, Session, Sha256};
use memhold_store::{Log, PostgresLog};
use tokio::sync::{Semaphore, watch};

use crate::bells::Bells;
use crate::clock::StoreClock;
use crate::deadlines::Deadlines;
use crate::inbox::{self, Inbox, Pending};
use crate::metrics::Metrics;
use crate::read::{Indexed, View};
use crate::receipts::Receipts;
use crate::search::Desk;
use crate::texts::TextStore;

/// What readers see. All of it is on stable storage.
pub(crate) struct Published {
    pub state: State,
    pub queues: QueueLengths,
    pub is_closed: bool,
}

pub(crate) struct Shared {
    pub log: Arc<dyn Log>,
    /// The same log, if it is in PostgreSQL.
    pub postgres: Option<Arc<PostgresLog>>,
    /// Whether the committer decides requests.
    pub leads: watch::Sender<bool>,
    pub clock: StoreClock,
    pub started: Timestamp,
    pub quota_bytes: Option<u64>,
    pub inbox: Inbox,
    pub published: watch::Sender<Arc<Published>>,
    /// Apart from `published`, so that those who wait for the end are not woken by every batch.
    pub has_stopped: watch::Sender<bool>,
    pub bells: Bells,
    pub deadlines: Deadlines,
    pub texts: TextStore,
    pub desk: Desk,
    pub metrics: Arc<Metrics>,
    pub retention: Option<Duration>,
    pub receipts: Receipts,
    /// When each agent last called, since this start.
    pub seen: DashMap<AgentName, Timestamp>,
    pub read_turns: DashMap<AgentName, Arc<Semaphore>>,
}

impl Shared {
    pub fn leads(&self) -> bool {
        *self.leads.borrow()
    }

    /// For the engine's own threads. Not to be held for long: it keeps the tables from reusing space.
    pub fn state(&self) -> Result<State> {
        let published = self.published.borrow().clone();
        if published.is_closed { Err(inbox::stopping()) } else { Ok(published.state.clone()) }
    }
}

impl Texts for Shared {
    fn stored(&self, id: EventId) -> Result<Text> {
        self.texts.stored(id)
    }

    fn cached(&self, id: EventId) -> Option<Text> {
        self.texts.cached(id)
    }
}

impl World for Shared {
    fn now(&self) -> Now {
        self.clock.now()
    }

    fn time_left(&self, lease: &Lease) -> Duration {
        // A lease granted in the open batch has no deadline yet.
        self.deadlines
            .time_left(lease.fence, self.clock.uptime())
            .unwrap_or(lease.terms.first_span())
    }
}

#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

impl Engine {
    pub(crate) fn published(&self) -> Result<Arc<Published>> {
        let published = self.0.published.borrow().clone();
        if published.is_closed { Err(inbox::stopping()) } else { Ok(published) }
    }

    pub fn authenticate(
        &self,
        token: Sha256,
        act_as: Option<AgentName>,
        session: Option<Session>,
    ) -> Result<Caller> {
        let now = self.0.clock.wall();
        let caller = self.published()?.state.authenticate(token, act_as, session, now)?;
        self.saw(&caller, now);
        Ok(caller)
    }

    pub fn knows_token(&self, token: Sha256) -> bool {
        self.0.published.borrow().state.tokens.get(token.0).is_some()
    }

    /// To the second, so that most calls only read.
    fn saw(&self, caller: &Caller, now: Timestamp) {
        let agent = caller.actor.via.as_ref().unwrap_or(&caller.actor.agent);
        if self.0.seen.get(agent).is_none_or(|seen| now.since(*seen).as_secs() > 0) {
            self.0.seen.insert(agent.clone(), now);
        }
    }

    /// Everything acknowledged before the last [`Self::barrier`], as the caller may see it. Do not
    /// hold it across a send: it keeps the tables from reusing space.
    pub fn view(&self, caller: &Caller) -> Result<View> {
        let (published, now) = (self.published()?, self.0.clock.wall());
        Ok(View {
            engine: self.clone(),
            published,
            caller: caller.clone(),
            now,
            last_record_read: Default::default(),
        })
    }

    /// A view, and the search index with all that has been acknowledged.
    pub async fn indexed_view(&self, caller: &Caller) -> Result<Indexed> {
        let index = self.0.desk.caught_up().await?;
        Ok(Indexed { view: self.view(caller)?, index })
    }

    /// The same with the index as it is, if there is one yet.
    pub fn view_with_lagging_index(&self, caller: &Caller) -> Result<Option<Indexed>> {
        let view = self.view(caller)?;
        Ok(self.0.desk.as_it_is().map(|index| Indexed { view, index }))
    }

    pub fn now(&self) -> Timestamp {
        self.0.clock.wall()
    }

    /// Queues a request, which takes up about `bytes` of memory. Requests are decided in the order
    /// in which they are queued.
    pub fn submit(&self, request: Request, bytes: usize) -> Result<Pending> {
        // A commit stream authenticates only once.
        self.saw(&request.caller, self.0.clock.wall());
        let (uptime, metrics) = (self.0.clock.uptime(), self.0.metrics.clone());
        let posted =
            self.check_in_touch().and_then(|()| self.0.inbox.post(request, bytes, uptime, metrics));
        posted.inspect_err(|why| self.note_refusal(why))
    }

    /// Ends a call that was planned outside the committer and changed nothing. If it is a retry, its
    /// first try may still be on the way: either that has been applied by now, and this is its
    /// record, or the refusal is remembered and it never will be.
    pub(crate) async fn settle(
        &self,
        caller: Caller,
        (id, age): (Option<RequestId>, Duration),
        action: &'static str,
        why: Refusal,
    ) -> Answer {
        if age.is_zero() {
            return Err(why);
        }
        let command = Command::Refuse(action, why);
        self.submit(Request { caller, command, id, age, wait: Duration::ZERO }, 0)?.await
    }

    fn renew_in_memory(&self, caller: &Caller, path: &Path, fence: Fence) -> Result<Option<Lease>> {
        let state = &self.published()?.state;
        let me = state.rights(caller, self.0.clock.wall())?.name();
        let held = state.leases.get(path.key());
        let held = held.filter(|held| held.lease.fence == fence && held.lease.agent == *me);
        let renewed = held.filter(|held| self.0.deadlines.renew(&held.lease, &self.0.clock));
        Ok(renewed.filter(|held| !held.on_grace).map(|held| held.lease.clone()))
    }

    pub async fn renew(&self, caller: Caller, path: Path, fence: Fence) -> Result<Lease> {
        if let Some(lease) = self.renew_in_memory(&caller, &path, fence)? {
            // Second, so that the lease outlasts an outage of PostgreSQL.
            return self.confirm_lead().await.map(|()| lease);
        }
        // The committer logs the first renewal after a start, and says that a lease is lost only
        // once its end is on stable storage.
        let command = Command::Lease(lease::Command::Renew { path, fence });
        let request =
            Request { caller, command, id: None, age: Duration::ZERO, wait: Duration::ZERO };
        let record = self.submit(request, 0)?.await?;
        record.events.iter().find_map(|event| event.lease().cloned()).ok_or_else(inbox::unknown)
    }

    /// Returns when the bytes of the purge at this revision are gone.
    pub async fn erased(&self, purge: Revision) -> Result<()> {
        let mut published = self.0.published.subscribe();
        let now = published.wait_for(|now| now.state.erasures.get(purge.0.to_be_bytes()).is_none());
        now.await.ok().filter(|now| !now.is_closed).map(drop).ok_or_else(inbox::unknown)
    }

    /// Zero if the lease has ended.
    pub fn time_left(&self, fence: Fence) -> Duration {
        self.0.deadlines.time_left(fence, self.0.clock.uptime()).unwrap_or_default()
    }

    pub fn last_jump(&self) -> Option<Jumped> {
        self.0.published.borrow().state.jump.get([]).copied()
    }

    pub fn started(&self) -> Timestamp {
        self.0.started
    }

    /// Returns when the log is past `revision`, or the engine has stopped.
    pub(crate) async fn past(&self, revision: Revision) {
        let mut published = self.0.published.subscribe();
        let _ = published.wait_for(|now| now.is_closed || now.state.revision() > revision).await;
    }

    /// Returns when the engine has stopped, whether it was told to or failed.
    pub async fn stopped(&self) {
        let _ = self.0.has_stopped.subscribe().wait_for(|has_stopped| *has_stopped).await;
    }
}
