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
use crate::admit::{Admission, Pending};
use crate::base::{Published, unknown};
use crate::cluster::Membership;
use crate::read::{Cursor, Filter, Indexed, Reads, View};
use crate::watch::{AuditStream, Stream, Watch, WatchHub};

/// A clone is cheap, and reaches the same daemon.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Handles>);

pub(crate) struct Handles {
    pub admission: Admission,
    pub reads: Arc<Reads>,
    pub membership: Arc<Membership>,
    pub watches: WatchHub,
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

    /// Queues a request, which takes up about `bytes` of memory. Requests are decided in the order
    /// in which they are queued.
    pub fn submit(&self, request: Request, bytes: usize) -> Result<Pending> {
        self.0.admission.submit(request, bytes)
    }

    pub async fn renew(&self, caller: Caller, path: Path, fence: Fence) -> Result<Lease> {
        self.0.admission.renew(caller, path, fence).await
    }

    /// How long a lease has left, which is zero if it has ended.
    pub fn time_left(&self, fence: Fence) -> Duration {
        let Admission { deadlines, clock, .. } = &self.0.admission;
        deadlines.time_left(fence, clock.uptime()).unwrap_or_default()
    }

    /// Gives everything acknowledged before the last [`Membership::barrier`], as the caller may see
    /// it. Do not hold the view across a send, because it keeps the tables from reusing space.
    pub fn view(&self, caller: &Caller) -> Result<View> {
        self.0.reads.view(caller)
    }

    /// Gives a view, and the search index once that has all that has been acknowledged.
    pub async fn indexed_view(&self, caller: &Caller) -> Result<Indexed> {
        let index = self.0.reads.index.caught_up().await?;
        Ok(Indexed { view: self.view(caller)?, index })
    }

    /// Gives a view and the search index without waiting, or `None` if there is no index yet.
    pub fn view_with_lagging_index(&self, caller: &Caller) -> Result<Option<Indexed>> {
        let view = self.view(caller)?;
        Ok(self.0.reads.index.as_it_is().map(|index| Indexed { view, index }))
    }

    /// Watches the pages in a scope, from after `since` or else from now.
    pub fn watch(&self, caller: Caller, scope: Path, since: Option<Revision>) -> Result<Watch> {
        Watch::new(self.stream(caller), &self.0.watches, scope, since)
    }

    /// Follows the audit log from a cursor, or from the filter's start if that is empty.
    pub fn follow(&self, caller: Caller, filter: Filter, cursor: &Cursor) -> Result<AuditStream> {
        AuditStream::new(self.stream(caller), filter, cursor)
    }

    fn stream(&self, caller: Caller) -> Stream {
        let Handles { reads, membership, .. } = &*self.0;
        Stream { reads: reads.clone(), membership: membership.clone(), caller, timer: None }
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

    pub fn knows_token(&self, token: Sha256) -> bool {
        self.latest().is_ok_and(|latest| latest.state.agents.tokens.get(token).is_some())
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
