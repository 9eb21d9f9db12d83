//! The pool, which hands paths to workers that may die or hang.

use memhold_model::{Fence, LeaseEnd, Refusal, Revision, WorkState, limits};
use memhold_proto::v1::{self, pool_service_client::PoolServiceClient};
use serde::Serialize;

use crate::listing::Part;
use crate::retry::call;
use crate::{
    Change, Client, Lease, LeaseGuard, LeaseOptions, Listing, PageResult, Reason, Result, wire,
};

/// One path in the pool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Work {
    pub path: String,
    pub state: WorkState,
    /// How many times it has been claimed.
    pub attempt: u32,
    pub max_attempts: u32,
    /// When it was first offered. Anything later in the page is from earlier attempts.
    pub offered_revision: Revision,
    /// Who offered it, and gets the page when it is done.
    pub manager: String,
    /// Its last claim: who made it, and how it ended if it has.
    pub worker: Option<String>,
    pub session: Option<String>,
    pub fence: Option<Fence>,
    pub lease_end: Option<LeaseEnd>,
}

impl Work {
    fn read(work: v1::Work) -> Self {
        Self {
            path: work.path,
            // A state that this library does not know is at least not work to wait for.
            state: WorkState::from_wire(work.state).unwrap_or(WorkState::Failed),
            attempt: work.attempt,
            max_attempts: work.max_attempts,
            offered_revision: Revision(work.offered_revision),
            manager: work.manager,
            worker: wire::text(work.worker),
            session: wire::text(work.session),
            fence: wire::number(work.fence, Fence),
            lease_end: LeaseEnd::from_wire(work.lease_end),
        }
    }
}

/// How much work is in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct WorkCounts {
    pub waiting: u64,
    pub held: u64,
    pub done: u64,
    pub failed: u64,
}

impl WorkCounts {
    /// Whether nothing is waiting or held.
    pub fn is_finished(&self) -> bool {
        self.waiting + self.held == 0
    }
}

/// How to offer paths. By default each gets three attempts.
#[derive(Clone, Debug, Default)]
pub struct OfferOptions(v1::OfferRequest);

impl OfferOptions {
    pub fn max_attempts(self, attempts: std::num::NonZeroU32) -> Self {
        Self(v1::OfferRequest { max_attempts: attempts.get(), ..self.0 })
    }

    /// Leaves done and failed paths as they are, so that the offer is safe to make again.
    pub fn only_new(self, only_new: bool) -> Self {
        Self(v1::OfferRequest { only_new, ..self.0 })
    }
}

/// Claimed work, whose lease renews itself. Dropping it gives the work back to the pool.
pub struct Claim {
    work: Work,
    guard: LeaseGuard,
}

impl Claim {
    pub fn work(&self) -> &Work {
        &self.work
    }

    /// Write the page through this.
    pub fn lease(&self) -> &LeaseGuard {
        &self.guard
    }

    /// Marks the work done. `LEASE_LOST` means that it had already gone back to the pool.
    pub async fn done(self) -> Result<()> {
        let (client, lease) = self.guard.into_parts();
        client.mark_done(&lease.path, lease.fence).await.map(drop)
    }

    /// Makes the last change and marks the work done, in one commit. If that is refused, the work
    /// goes back to the pool.
    pub async fn done_with(self, change: Change) -> Result<PageResult> {
        let result = self.guard.apply(change.done()).await?;
        self.forget();
        Ok(result)
    }

    /// Stops renewing and does nothing more, for work that was marked done by another route.
    pub fn forget(self) {
        self.guard.into_parts();
    }

    /// Gives the work back, which uses up this attempt. The message says why, for the log.
    pub async fn give_back(self, message: &str) -> Result<()> {
        let (client, lease) = self.guard.into_parts();
        client.release_saying(&lease.path, lease.fence, message).await.map(drop)
    }
}

impl Client {
    /// For a manager: offers pages as work, in order, whether or not they exist. They are sent 1,000
    /// at a time, and each such part is all or none.
    pub async fn offer(
        &self,
        paths: impl IntoIterator<Item = impl Into<String>>,
        options: OfferOptions,
    ) -> Result<Vec<Work>> {
        let mut offered = Vec::new();
        for paths in in_parts(paths)? {
            let request = v1::OfferRequest { paths, ..options.0.clone() };
            offered.extend(
                call!(self, write PoolServiceClient::offer(request))?
                    .work
                    .into_iter()
                    .map(Work::read),
            );
        }
        Ok(offered)
    }

    /// For a manager: takes paths out of the pool, in parts as [`Self::offer`] does.
    pub async fn withdraw(
        &self,
        paths: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Vec<Work>> {
        let mut withdrawn = Vec::new();
        for paths in in_parts(paths)? {
            let request = v1::WithdrawRequest { paths, request_id: None };
            withdrawn.extend(
                call!(self, write PoolServiceClient::withdraw(request))?
                    .work
                    .into_iter()
                    .map(Work::read),
            );
        }
        Ok(withdrawn)
    }

    /// Claims the next path in a folder. While nothing is waiting and others hold work that may come
    /// back, it waits. `None` means that nothing is waiting or held, and that nothing was offered
    /// within the options' `wait`.
    pub async fn next_claim(&self, folder: &str, options: LeaseOptions) -> Result<Option<Claim>> {
        // Far below the window in which a request can be retried.
        const TURN: std::time::Duration = std::time::Duration::from_secs(20);
        let (mut idle_since, each) = (None, LeaseOptions { request_id: None, ..options.clone() });
        loop {
            let left = idle_since
                .map(|since: std::time::Instant| options.wait.saturating_sub(since.elapsed()));
            if left.is_some_and(|left| left.is_zero()) {
                return Ok(None);
            }
            match self
                .claim_once(
                    folder,
                    each.clone().wait(left.map_or(TURN, |left| left.min(TURN))),
                    left.is_none(),
                )
                .await
            {
                Ok((work, lease)) => {
                    return Ok(Some(Claim { work, guard: LeaseGuard::keep(self.clone(), lease) }));
                }
                Err(why) if why.reason != Reason::PoolEmpty => return Err(why),
                Err(why) if why.held == Some(0) => {
                    idle_since = idle_since.or(Some(std::time::Instant::now()))
                }
                Err(_) => idle_since = None,
            }
        }
    }

    /// Claims the next path in a folder, or is refused with `POOL_EMPTY` after the options' `wait`.
    /// The caller must renew the lease.
    pub async fn claim(&self, folder: &str, options: LeaseOptions) -> Result<(Work, Lease)> {
        self.claim_once(folder, options, false).await
    }

    async fn claim_once(
        &self,
        folder: &str,
        options: LeaseOptions,
        until_finished: bool,
    ) -> Result<(Work, Lease)> {
        let request = v1::ClaimRequest {
            folder: folder.to_owned(),
            ttl: options.ttl.and_then(wire::duration),
            max_hold: options.max_hold.and_then(wire::duration),
            wait: wire::duration(options.wait),
            until_finished,
            request_id: None,
        };
        let id = options.request_id.as_deref();
        let reply = call!(self, write PoolServiceClient::claim(request), id, options.wait)?;
        Ok((Work::read(wire::required(reply.work)?), Lease::read(wire::required(reply.lease)?)))
    }

    pub async fn mark_done(&self, path: &str, fence: Fence) -> Result<Work> {
        let request =
            v1::MarkDoneRequest { path: path.to_owned(), fence: fence.0, request_id: None };
        wire::required(call!(self, write PoolServiceClient::mark_done(request))?.work)
            .map(Work::read)
    }

    /// The work at a page or in a folder, by path: all of it, or that in one state.
    pub async fn work(&self, path: &str, only: Option<WorkState>) -> Result<Listing<Work>> {
        let request = v1::ListWorkRequest {
            path: path.to_owned(),
            state: only.map_or(0, WorkState::to_wire),
            ..Default::default()
        };
        Listing::start(self, request, async |client, request, cursor| {
            let reply = call!(client, read PoolServiceClient::list_work(v1::ListWorkRequest { cursor, ..request }))?;
            Part::read(reply.work, Work::read, reply.next_cursor, 0)
        })
        .await
    }

    pub async fn count_work(&self, folder: &str) -> Result<WorkCounts> {
        let reply = call!(self, read PoolServiceClient::count_work(v1::CountWorkRequest { folder: folder.to_owned() }))?;
        Ok(WorkCounts {
            waiting: reply.waiting,
            held: reply.held,
            done: reply.done,
            failed: reply.failed,
        })
    }
}

/// Checks every path before any is sent, so that a slip in the last leaves nothing half done.
fn in_parts(
    paths: impl IntoIterator<Item = impl Into<String>>,
) -> Result<Vec<Vec<String>>, Refusal> {
    let paths: Vec<String> = paths.into_iter().map(Into::into).collect();
    paths.iter().try_for_each(|path| memhold_model::Path::parse_page(path).map(drop))?;
    Ok(paths.chunks(limits::BULK_PATHS).map(<[String]>::to_vec).collect())
}
