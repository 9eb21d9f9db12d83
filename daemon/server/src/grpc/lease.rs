//! `LeaseService` grants, renews, ends and lists leases.
//!
//! `pool.rs` uses the same terms and messages, since a claim on work is a lease.

use memhold_core::Result;
use memhold_core::events::{Lease, Record, Terms};
use memhold_core::rules::{Command, LeaseCommand, commit_message};
use memhold_engine::read::{LeaseSeen, list_leases};
use memhold_model::{Fence, Path};
use memhold_proto::v1;
use memhold_proto::v1::lease_service_server::LeaseService;

use super::Api;
use super::call::{Call, Envelope, Reply, answer};
use crate::wire;

pub fn read_terms(
    ttl: Option<prost_types::Duration>,
    max_hold: Option<prost_types::Duration>,
) -> Result<Terms> {
    let ttl = wire::read_duration("the time to live", ttl)?;
    Terms::new(ttl, wire::read_duration("the longest hold", max_hold)?)
}

impl Api {
    fn lease(&self, lease: &Lease) -> v1::Lease {
        v1::Lease {
            path: lease.path.to_string(),
            fence: lease.fence.0,
            agent: lease.agent.to_string(),
            session: wire::text(lease.session.as_ref()),
            grant_time: wire::time(lease.granted),
            ttl: wire::duration(lease.terms.ttl),
            max_hold: lease.terms.max_hold.and_then(wire::duration),
            time_left: wire::duration(self.engine.time_left(lease.fence)),
            ..Default::default()
        }
    }

    fn listed_lease(&self, seen: &LeaseSeen) -> v1::Lease {
        let waiting = seen.waiting.iter().map(|waiter| v1::Waiter {
            agent: waiter.agent.to_string(),
            session: wire::text(waiter.session.as_ref()),
            start_time: wire::time(waiter.since),
        });
        let (waiters, waiting) = (seen.waiters as u32, waiting.collect());
        v1::Lease { waiters, waiting, ..self.lease(&seen.lease) }
    }

    /// Returns the lease that a record granted or ended.
    pub fn lease_in(&self, record: &Record) -> Option<v1::Lease> {
        record.events.iter().find_map(|event| Some(self.lease(event.lease()?)))
    }
}

#[tonic::async_trait]
impl LeaseService for Api {
    async fn acquire_lease(
        &self,
        call: Call<v1::AcquireLeaseRequest>,
    ) -> Reply<v1::AcquireLeaseResponse> {
        answer(call, async |caller, mut request| {
            let (id, wait) = (request.request_id.take(), request.wait.take());
            let envelope = Envelope::new(id, "AcquireLease", &request)?.waiting(wait)?;
            let path = Path::parse_page(&request.path)?;
            let terms = read_terms(request.ttl, request.max_hold)?;
            let command = LeaseCommand::Acquire { path, terms };
            let record = self.run(caller, envelope, Command::Lease(command)).await?;
            Ok(v1::AcquireLeaseResponse { lease: self.lease_in(&record) })
        })
        .await
    }

    async fn renew_lease(
        &self,
        call: Call<v1::RenewLeaseRequest>,
    ) -> Reply<v1::RenewLeaseResponse> {
        answer(call, async |caller, request| {
            let path = Path::parse_page(&request.path)?;
            let lease = self.engine.renew(caller, path, Fence(request.fence)).await?;
            Ok(v1::RenewLeaseResponse { lease: Some(self.lease(&lease)) })
        })
        .await
    }

    async fn release_lease(
        &self,
        call: Call<v1::ReleaseLeaseRequest>,
    ) -> Reply<v1::ReleaseLeaseResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "ReleaseLease", &request)?;
            let command = LeaseCommand::Release {
                path: Path::parse_page(&request.path)?,
                fence: Fence(request.fence),
                message: commit_message(request.message)?,
            };
            let record = self.run(caller, envelope, Command::Lease(command)).await?;
            let revision = record.header.revision.0;
            Ok(v1::ReleaseLeaseResponse { lease: self.lease_in(&record), revision })
        })
        .await
    }

    async fn break_lease(
        &self,
        call: Call<v1::BreakLeaseRequest>,
    ) -> Reply<v1::BreakLeaseResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "BreakLease", &request)?;
            let command = LeaseCommand::Break {
                path: Path::parse_page(&request.path)?,
                fence: request.fence.map(Fence),
                message: commit_message(request.message)?,
            };
            let record = self.run(caller, envelope, Command::Lease(command)).await?;
            let revision = record.header.revision.0;
            Ok(v1::BreakLeaseResponse { lease: self.lease_in(&record), revision })
        })
        .await
    }

    async fn list_leases(
        &self,
        call: Call<v1::ListLeasesRequest>,
    ) -> Reply<v1::ListLeasesResponse> {
        let api = self.clone();
        self.read(call, move |view, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let part = list_leases(view, &folder, &wire::paging(query.limit, query.cursor))?;
            let leases = part.items.iter().map(|seen| api.listed_lease(seen)).collect();
            Ok(v1::ListLeasesResponse { leases, next_cursor: part.next_cursor.to_string() })
        })
        .await
    }
}
