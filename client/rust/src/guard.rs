//! A lease that renews itself, and is released when it is dropped. `pool` builds its claims on it.
//! Safety rests on the fence, and never on the guard noticing a loss in time.

use std::time::Duration;

use memhold_model::{Fence, Reason, Refusal};
use tokio::sync::{oneshot, watch};

use crate::{Change, Client, Lease, LeaseOptions, PageResult, Result};

/// However long the lease, its holder hears this soon that it was broken.
const LONGEST_INTERVAL: Duration = Duration::from_secs(5);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

/// Holds a lease, renewing it from a task of its own, so do not block the runtime's only thread.
///
/// Dropping it releases the lease in the background. A program that is about to exit should call
/// [`Self::release`], or the lease stays until its time to live has passed.
pub struct LeaseGuard {
    client: Client,
    lease: Lease,
    lost: watch::Receiver<Option<Refusal>>,
    /// A message stops the renewals. Dropping it unsent also releases the lease.
    stop: oneshot::Sender<()>,
}

impl Client {
    /// Takes the lease on a page that the caller owns, and keeps it until the guard is gone.
    pub async fn lease(&self, path: &str, options: LeaseOptions) -> Result<LeaseGuard> {
        Ok(LeaseGuard::keep(self.clone(), self.acquire_lease(path, options).await?))
    }
}

impl LeaseGuard {
    pub(crate) fn keep(client: Client, lease: Lease) -> Self {
        let (stop, stopped) = oneshot::channel();
        let (tell, lost) = watch::channel(None);
        let guard = Self { client: client.clone(), lease: lease.clone(), lost, stop };
        // The deadline is for the holder's own calls, and the lease must outlive it.
        let client = Client { deadline: None, ..client };
        tokio::spawn(async move {
            tokio::select! {
                why = renew_until_lost(&client, &lease) => drop(tell.send(Some(why))),
                stopped = stopped => if stopped.is_err() {
                    // If this fails, the lease lapses by itself.
                    let _ = client.release_lease(&lease.path, lease.fence).await;
                },
            }
        });
        guard
    }

    /// The lease as it was granted.
    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    pub fn fence(&self) -> Fence {
        self.lease.fence
    }

    /// Whether [`Self::lost`] would return at once.
    pub fn is_lost(&self) -> bool {
        self.lost.borrow().is_some()
    }

    /// Returns when the lease is lost, and says why: select on it to abandon the work early. A
    /// daemon that stays unreachable for the time to live and the client's retry time counts too.
    ///
    /// Safety does not depend on it: a change under a lost lease is always refused.
    pub async fn lost(&self) -> Refusal {
        let why =
            self.lost.clone().wait_for(Option::is_some).await.ok().and_then(|why| why.clone());
        why.unwrap_or_else(|| {
            Refusal::new(Reason::LeaseLost, "the lease is no longer being renewed")
        })
    }

    /// Commits a change to the leased page, with the fence.
    pub async fn apply(&self, change: Change) -> Result<PageResult> {
        self.client.apply(change.fence(self.fence())).await
    }

    /// [`Client::update`] on the leased page, with the fence.
    pub async fn update(&self, change: impl FnMut(Option<&str>) -> String) -> Result<PageResult> {
        self.client.update_fenced(&self.lease.path, Some(self.fence()), change).await
    }

    /// Ends the lease. `LEASE_LOST` means that it had already ended.
    pub async fn release(self) -> Result<()> {
        let (client, lease) = self.into_parts();
        client.release_lease(&lease.path, lease.fence).await.map(drop)
    }

    /// Stops the renewals, and leaves the lease's end to the caller.
    pub(crate) fn into_parts(self) -> (Client, Lease) {
        let _ = self.stop.send(());
        (self.client, self.lease)
    }
}

async fn renew_until_lost(client: &Client, lease: &Lease) -> Refusal {
    // A daemon that comes back gives the lease a fresh time to live, so it is worth waiting for.
    let client = client.with_retry_for(client.retry_for.saturating_add(lease.ttl));
    let interval = (lease.ttl / 3).min(LONGEST_INTERVAL);
    let mut time_left = lease.time_left;
    loop {
        // Less is left than an interval only as the longest hold comes to its end.
        tokio::time::sleep(interval.min(time_left).max(SHORTEST_INTERVAL)).await;
        match client.renew_within(&lease.path, lease.fence, lease.ttl / 2).await {
            Ok(renewed) => time_left = renewed.time_left,
            // The daemon has renewed it and could not log that, which the next renewal will.
            Err(why) if why.reason == Reason::StoreFull => {}
            Err(why) => return why,
        }
    }
}
