//! [`Engine`], the handle through which a server reaches the daemon. It only passes each call on to
//! the part whose job that is.

mod backup;
mod gauges;
mod near_match;

use std::sync::Arc;
use std::time::Duration;

use memhold_core::Result;
use memhold_core::events::{Lease, Timestamp};
use memhold_core::rules::{Caller, Request};
use memhold_core::state::LastJump;
use memhold_model::{AgentName, Fence, Path, Revision, Session, Sha256};
use memhold_store::Log;

pub use self::backup::Backup;
pub use self::near_match::Edits;
use crate::admit::{Account, Admission, Lane, Pending};
use crate::base::{Published, unknown};
use crate::cluster::Membership;
use crate::prepare::Kind;
use crate::read::{Cursor, Filter, PageAndText, Reads, View};
use crate::search::{Places, SearchIndex};
use crate::watch::{AuditStream, Outlet, Stream, Watch, WatchHub};

/// A clone is cheap, and reaches the same daemon.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Handles>);

pub(crate) struct Handles {
    pub admission: Admission,
    pub reads: Arc<Reads>,
    pub membership: Arc<Membership>,
    pub watches: Arc<WatchHub>,
    pub log: Arc<dyn Log>,
    pub started: Timestamp,
    pub quota_bytes: Option<u64>,
    pub retention: Option<Duration>,
}

/// How full the store is, as admin is told.
pub struct StoreUsage {
    pub pages: u64,
    pub log_bytes: u64,
    pub quota_bytes: Option<u64>,
    pub retention: Option<Duration>,
    /// The last change was refused for lack of room.
    pub is_full: bool,
}

impl Engine {
    pub fn membership(&self) -> &Membership {
        &self.0.membership
    }

    pub fn authenticate(
        &self,
        token: Sha256,
        act_as: Option<AgentName>,
        session: Option<Session>,
    ) -> Result<Caller> {
        self.0.admission.authenticate(token, act_as, session)
    }

    /// Finds whom an invitation is for. That caller must be given no command but `Join`, and no view.
    pub fn invited(&self, invitation: Sha256) -> Result<Caller> {
        self.0.admission.invited(invitation)
    }

    /// The account that a call is charged to. All callers without a token share one.
    pub fn account(&self, caller: Option<&Caller>, lane: Lane) -> Arc<Account> {
        let accounts = &self.0.admission.accounts;
        caller
            .map_or_else(|| accounts.without_token.clone(), |it| accounts.of(&it.actor.agent, lane))
    }

    /// Queues a request, which takes up about `bytes` of memory. One agent's requests for one page
    /// are decided in the order in which they are queued.
    pub fn submit(&self, request: Request, bytes: usize) -> Result<Pending> {
        self.0.admission.submit(request, bytes, None)
    }

    /// Does as [`Self::submit`], and also keeps the order of all requests with the same `stream`.
    pub fn submit_on(&self, stream: u64, request: Request, bytes: usize) -> Result<Pending> {
        self.0.admission.submit(request, bytes, Some(stream))
    }

    /// Runs work on a large request on a worker, in its agent's turn.
    pub async fn prepare<T: Send + 'static>(
        &self,
        account: Arc<Account>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        self.0.reads.workers.run(account, Kind::Prepare, |_| Ok(work())).await
    }

    pub async fn renew(&self, caller: Caller, path: Path, fence: Fence) -> Result<Lease> {
        self.0.admission.renew(caller, path, fence).await
    }

    /// How long a lease has left, which is zero if it has ended.
    pub fn time_left(&self, fence: Fence) -> Duration {
        let Admission { deadlines, clock, .. } = &self.0.admission;
        deadlines.time_left(fence, clock.uptime()).unwrap_or_default()
    }

    /// Runs a read on a worker. Its view has everything that was acknowledged before the last
    /// [`Membership::barrier`], as the caller may see it.
    pub async fn read<T: Send + 'static>(
        &self,
        caller: &Caller,
        read: impl FnOnce(&View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.read_in(Lane::Ordinary, caller, read).await
    }

    pub async fn read_in<T: Send + 'static>(
        &self,
        lane: Lane,
        caller: &Caller,
        read: impl FnOnce(&View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.reads.read(caller, lane, 0, read).await
    }

    /// Gives a page and its text, as it is or as it was at a revision.
    pub async fn get(
        &self,
        caller: &Caller,
        path: Path,
        at: Option<Revision>,
    ) -> Result<PageAndText> {
        self.0.reads.get(caller, path, at).await
    }

    /// Does as [`Self::get`] for as many pages as fit in a reply, and gives their one revision too.
    pub async fn get_each(
        &self,
        caller: &Caller,
        paths: Vec<Result<Path>>,
        at: Option<Revision>,
    ) -> Result<(Vec<Result<PageAndText>>, Revision)> {
        self.0.reads.get_each(caller, paths, at).await
    }

    /// Gives the search index, once that has all that has been acknowledged where the caller may
    /// read in a folder. With `within` it waits no longer than that, and then gives what there is.
    pub async fn index(
        &self,
        caller: &Caller,
        folder: Path,
        within: Option<Duration>,
    ) -> Result<SearchIndex> {
        let requests = &self.0.reads.index;
        let needed = requests.needed_for(self.latest()?.state.revision());
        let index = requests.now(needed);
        if index.is_complete {
            return Ok(index);
        }
        drop(index);
        let caught_up = async {
            let places = move |view: &View| Places::readable(view.state(), view.rights()?, &folder);
            let places = self.read(caller, places).await?;
            requests.caught_up(caller.actor.agent.clone(), places, needed).await
        };
        let Some(within) = within else { return caught_up.await };
        match tokio::time::timeout(within, caught_up).await {
            Ok(Ok(index)) => Ok(index),
            _ => Ok(requests.now(needed)),
        }
    }

    /// Does as [`Self::read`], for a read that uses the search index.
    pub async fn read_indexed<T: Send + 'static>(
        &self,
        caller: &Caller,
        index: SearchIndex,
        read: impl FnOnce(&View, &SearchIndex) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.read(caller, move |view| view.reads.index.catch_panic(|| read(view, &index))).await
    }

    /// Wakes the watches that have something to send, until the engine has stopped. A server runs
    /// this beside its calls.
    pub async fn serve_watches(self) {
        self.0.watches.run().await;
    }

    /// Watches the pages in a scope, from after `since` or else from now. Watches whose replies
    /// travel together have the same `outlet`.
    pub fn watch(
        &self,
        caller: Caller,
        scope: Path,
        since: Option<Revision>,
        outlet: Outlet,
    ) -> Result<Watch> {
        Watch::new(self.stream(caller), self.0.watches.clone(), scope, since, outlet)
    }

    /// Follows the audit log from a cursor, or from the filter's start if that is empty.
    pub fn follow(&self, caller: Caller, filter: Filter, cursor: &Cursor) -> Result<AuditStream> {
        AuditStream::new(self.stream(caller), filter, cursor)
    }

    fn stream(&self, caller: Caller) -> Stream {
        let Handles { reads, membership, .. } = &*self.0;
        Stream { reads: reads.clone(), membership: membership.clone(), caller }
    }

    /// Tells admin how full the store is. Anyone else gets `None`.
    pub fn store_usage(&self, view: &View) -> Result<Option<StoreUsage>> {
        if !view.rights()?.name().is_admin() {
            return Ok(None);
        }
        let Handles { quota_bytes, retention, .. } = *self.0;
        let log_bytes = self.0.log.bytes();
        // A follower is sent no changes, so it can only compare the log with its quota.
        let is_full = match self.0.membership.is_deciding() {
            true => self.0.reads.metrics.store_full.get() > 0,
            false => quota_bytes.is_some_and(|quota| log_bytes >= quota),
        };
        let pages = view.state().reached.pages;
        Ok(Some(StoreUsage { pages, log_bytes, quota_bytes, retention, is_full }))
    }

    fn latest(&self) -> Result<Arc<Published>> {
        self.0.reads.published.latest()
    }

    /// The agent whose token this is, even if the token has run out.
    pub fn agent_of(&self, token: Sha256) -> Option<AgentName> {
        Some(self.latest().ok()?.state.agents.tokens.get(token)?.agent.clone())
    }

    pub fn last_jump(&self) -> Option<LastJump> {
        self.latest().ok()?.state.history.last_jump()
    }

    pub fn now(&self) -> Timestamp {
        self.0.reads.clock.wall()
    }

    pub fn started(&self) -> Timestamp {
        self.0.started
    }

    /// Returns when the bytes of the purge at this revision are gone.
    pub async fn erased(&self, purge: Revision) -> Result<()> {
        let published = &self.0.reads.published;
        published.wait_until(|state| !state.erasures.is_pending(purge)).await.map_err(|_| unknown())
    }

    /// Returns when the engine has stopped, whether it was told to or failed.
    pub async fn stopped(&self) {
        let mut has_stopped = self.0.reads.published.has_stopped.subscribe();
        let _ = has_stopped.wait_for(|has_stopped| *has_stopped).await;
    }
}
