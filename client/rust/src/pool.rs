//! The calls of the pool, which hands paths to workers that may die or hang. A [`Claim`] that is
//! dropped gives its work back.

use std::time::{Duration, Instant};

use memhold_model::{Fence, WorkState, limits};
use memhold_proto::v1::{self, pool_service_client::PoolServiceClient};

use crate::listing::list;
use crate::retry::call;
use crate::{
    Change, Client, Lease, LeaseGuard, LeaseOptions, Listing, PageResult, Reason, Result, Work,
    WorkCounts, wire,
};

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
    /// Offers pages as work, in order, whether or not they exist. It needs `manage`. The paths are
    /// sent 1,000 at a time, and each such part is all or none.
    pub async fn offer(
        &self,
        paths: impl IntoIterator<Item = impl Into<String>>,
        options: OfferOptions,
    ) -> Result<Vec<Work>> {
        let mut offered = Vec::new();
        for paths in in_parts(paths)? {
            let request = v1::OfferRequest { paths, ..options.0.clone() };
            let reply = call!(self, write PoolServiceClient::offer(request))?;
            offered.extend(reply.work.into_iter().map(Work::from));
        }
        Ok(offered)
    }

    /// Takes paths out of the pool, in parts as [`Self::offer`] does. It needs `manage`.
    pub async fn withdraw(
        &self,
        paths: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Vec<Work>> {
        let mut withdrawn = Vec::new();
        for paths in in_parts(paths)? {
            let request = v1::WithdrawRequest { paths, request_id: None };
            let reply = call!(self, write PoolServiceClient::withdraw(request))?;
            withdrawn.extend(reply.work.into_iter().map(Work::from));
        }
        Ok(withdrawn)
    }

    /// Claims the next path in a folder. While nothing is waiting and others hold work that may come
    /// back, it waits. `None` means that nothing is waiting or held, and that nothing was offered
    /// within the options' `wait`.
    pub async fn next_claim(&self, folder: &str, options: LeaseOptions) -> Result<Option<Claim>> {
        // One call waits only this long, which is far below the window for retrying a request.
        const LONGEST_CALL: Duration = Duration::from_secs(20);
        let each = LeaseOptions { request_id: None, ..options.clone() };
        let mut idle_since: Option<Instant> = None;
        loop {
            let left = idle_since.map(|since| options.wait.saturating_sub(since.elapsed()));
            if left.is_some_and(|left| left.is_zero()) {
                return Ok(None);
            }
            let wait = left.map_or(LONGEST_CALL, |left| left.min(LONGEST_CALL));
            match self.claim_once(folder, each.clone().wait(wait), left.is_none()).await {
                Ok((work, lease)) => {
                    return Ok(Some(Claim { work, guard: LeaseGuard::keep(self.clone(), lease) }));
                }
                Err(why) if why.reason != Reason::PoolEmpty => return Err(why),
                Err(why) if why.held == Some(0) => idle_since = idle_since.or(Some(Instant::now())),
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
        Ok((wire::record(reply.work)?, wire::record(reply.lease)?))
    }

    pub async fn mark_done(&self, path: &str, fence: Fence) -> Result<Work> {
        let request =
            v1::MarkDoneRequest { path: path.to_owned(), fence: fence.0, request_id: None };
        wire::record(call!(self, write PoolServiceClient::mark_done(request))?.work)
    }

    /// The work at a page or in a folder, by path: all of it, or that in one state.
    pub async fn work(&self, path: &str, only: Option<WorkState>) -> Result<Listing<Work>> {
        let state = only.map_or(0, WorkState::to_wire);
        let request = v1::ListWorkRequest { path: path.to_owned(), state, ..Default::default() };
        list!(self, PoolServiceClient::list_work(request).work)
    }

    pub async fn count_work(&self, folder: &str) -> Result<WorkCounts> {
        let request = v1::CountWorkRequest { folder: folder.to_owned() };
        call!(self, read PoolServiceClient::count_work(request)).map(WorkCounts::from)
    }
}

/// Checks every path before any is sent, so that a slip in the last leaves nothing half done.
fn in_parts(paths: impl IntoIterator<Item = impl Into<String>>) -> Result<Vec<Vec<String>>> {
    let paths: Vec<String> = paths.into_iter().map(Into::into).collect();
    paths.iter().try_for_each(|path| memhold_model::Path::parse_page(path).map(drop))?;
    Ok(paths.chunks(limits::BULK_PATHS).map(<[String]>::to_vec).collect())
}
