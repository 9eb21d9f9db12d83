//! Leases, call by call. Most programs want [`Client::lease`], whose guard makes these calls.

use std::time::Duration;

use memhold_model::Fence;
use memhold_proto::v1::{self, lease_service_client::LeaseServiceClient};

use crate::listing::list;
use crate::retry::{TRY_TIMEOUT, call};
use crate::{Client, Lease, Listing, Result, wire};

/// The terms on which to take a lease. By default it lives 30 seconds from each renewal, and is
/// refused at once if another has it.
#[derive(Clone, Debug, Default)]
pub struct LeaseOptions {
    pub(crate) ttl: Option<Duration>,
    pub(crate) max_hold: Option<Duration>,
    pub(crate) wait: Duration,
    pub(crate) request_id: Option<String>,
}

impl LeaseOptions {
    /// How long it lives without a renewal: from 1 second to 24 hours.
    pub fn ttl(self, ttl: impl Into<Option<Duration>>) -> Self {
        Self { ttl: ttl.into(), ..self }
    }

    /// A longest hold that no renewal extends, for a holder that hangs and still renews.
    pub fn max_hold(self, max_hold: impl Into<Option<Duration>>) -> Self {
        Self { max_hold: max_hold.into(), ..self }
    }

    /// Waits this long for a live lease to end, first come first served.
    pub fn wait(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    /// Uses this id in place of a random one, so that even another process can retry the call.
    pub fn request_id(self, id: impl Into<String>) -> Self {
        Self { request_id: Some(id.into()), ..self }
    }
}

impl Client {
    /// Takes the lease on a page that the caller owns. The caller must renew it.
    pub async fn acquire_lease(&self, path: &str, options: LeaseOptions) -> Result<Lease> {
        let request = v1::AcquireLeaseRequest {
            path: path.to_owned(),
            ttl: options.ttl.and_then(wire::duration),
            max_hold: options.max_hold.and_then(wire::duration),
            wait: wire::duration(options.wait),
            request_id: None,
        };
        let id = options.request_id.as_deref();
        let reply =
            call!(self, write LeaseServiceClient::acquire_lease(request), id, options.wait)?;
        wire::record(reply.lease)
    }

    /// Starts a lease's time to live again.
    pub async fn renew_lease(&self, path: &str, fence: Fence) -> Result<Lease> {
        self.renew_within(path, fence, TRY_TIMEOUT).await
    }

    pub(crate) async fn renew_within(
        &self,
        path: &str,
        fence: Fence,
        timeout: Duration,
    ) -> Result<Lease> {
        let reply = self.read_within(timeout, |service| async move {
            let request = v1::RenewLeaseRequest { path: path.to_owned(), fence: fence.0 };
            Ok(LeaseServiceClient::new(service.channel()).renew_lease(request).await?.into_inner())
        });
        wire::record(reply.await?.lease)
    }

    /// Ends the caller's own lease, and returns it.
    pub async fn release_lease(&self, path: &str, fence: Fence) -> Result<Lease> {
        self.release_saying(path, fence, "").await
    }

    pub(crate) async fn release_saying(
        &self,
        path: &str,
        fence: Fence,
        message: &str,
    ) -> Result<Lease> {
        let request = v1::ReleaseLeaseRequest {
            path: path.to_owned(),
            fence: fence.0,
            message: message.to_owned(),
            request_id: None,
        };
        wire::record(call!(self, write LeaseServiceClient::release_lease(request))?.lease)
    }

    /// Ends whichever lease a page has, or only the one with this fence. It needs `manage`. The
    /// message says why, for the log, and may be empty.
    pub async fn break_lease(
        &self,
        path: &str,
        fence: Option<Fence>,
        message: &str,
    ) -> Result<Lease> {
        let fence = fence.map(|fence| fence.0);
        let request = v1::BreakLeaseRequest {
            path: path.to_owned(),
            fence,
            message: message.to_owned(),
            request_id: None,
        };
        wire::record(call!(self, write LeaseServiceClient::break_lease(request))?.lease)
    }

    /// The live leases below a folder.
    pub async fn leases(&self, folder: &str) -> Result<Listing<Lease>> {
        let request = v1::ListLeasesRequest { folder: folder.to_owned(), ..Default::default() };
        list!(self, LeaseServiceClient::list_leases(request).leases)
    }
}
