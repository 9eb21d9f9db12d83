//! `PoolService` offers pages as work, and lets agents claim and finish that work.

use memhold_core::events::{Event, Record, Work};
use memhold_core::rules::{Command, PoolCommand};
use memhold_engine::read::{count_work, list_work};
use memhold_model::{Fence, LeaseEnd, Path, WorkState, limits};
use memhold_proto::v1;
use memhold_proto::v1::pool_service_server::PoolService;

use super::call::{Call, Envelope, Reply, answer};
use super::{Api, lease};
use crate::wire;

fn work(work: &Work) -> v1::Work {
    let claim = work.claim.as_ref();
    v1::Work {
        path: work.path.to_string(),
        state: work.state.to_wire(),
        attempt: work.attempt,
        max_attempts: work.max_attempts,
        offered_revision: work.offered.0,
        manager: work.manager.to_string(),
        worker: wire::text(claim.map(|claim| &claim.agent)),
        session: wire::text(claim.and_then(|claim| claim.session.as_ref())),
        fence: claim.map_or(0, |claim| claim.fence.0),
        lease_end: work.ended.map_or(0, LeaseEnd::to_wire),
    }
}

fn work_in(record: &Record) -> impl Iterator<Item = v1::Work> {
    record.events.iter().filter_map(|event| {
        if let Event::Work(event) = event { Some(work(&event.work)) } else { None }
    })
}

#[tonic::async_trait]
impl PoolService for Api {
    async fn offer(&self, call: Call<v1::OfferRequest>) -> Reply<v1::OfferResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "Offer", &request)?;
            let command = PoolCommand::Offer {
                paths: wire::read_bulk(&request.paths, |path| Path::parse_page(path))?,
                attempts: match request.max_attempts {
                    0 => limits::POOL_ATTEMPTS_DEFAULT,
                    attempts => attempts,
                },
                only_new: request.only_new,
            };
            let record = self.run(caller, envelope, Command::Pool(command)).await?;
            Ok(v1::OfferResponse { work: work_in(&record).collect() })
        })
        .await
    }

    async fn claim(&self, call: Call<v1::ClaimRequest>) -> Reply<v1::ClaimResponse> {
        answer(call, async |caller, mut request| {
            let (id, wait) = (request.request_id.take(), request.wait.take());
            let envelope = Envelope::new(id, "Claim", &request)?.waiting(wait)?;
            let command = PoolCommand::Claim {
                folder: Path::parse_folder(&request.folder)?,
                terms: lease::read_terms(request.ttl, request.max_hold)?,
                until_finished: request.until_finished,
            };
            let record = self.run(caller, envelope, Command::Pool(command)).await?;
            Ok(v1::ClaimResponse { work: work_in(&record).next(), lease: self.lease_in(&record) })
        })
        .await
    }

    async fn mark_done(&self, call: Call<v1::MarkDoneRequest>) -> Reply<v1::MarkDoneResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "MarkDone", &request)?;
            let path = Path::parse_page(&request.path)?;
            let command = PoolCommand::Done { path, fence: Fence(request.fence) };
            let record = self.run(caller, envelope, Command::Pool(command)).await?;
            Ok(v1::MarkDoneResponse { work: work_in(&record).next() })
        })
        .await
    }

    async fn withdraw(&self, call: Call<v1::WithdrawRequest>) -> Reply<v1::WithdrawResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "Withdraw", &request)?;
            let paths = wire::read_bulk(&request.paths, |path| Path::parse_page(path))?;
            let record =
                self.run(caller, envelope, Command::Pool(PoolCommand::Withdraw { paths })).await?;
            Ok(v1::WithdrawResponse { work: work_in(&record).collect() })
        })
        .await
    }

    async fn list_work(&self, call: Call<v1::ListWorkRequest>) -> Reply<v1::ListWorkResponse> {
        self.read(call, |view, query| {
            let path = wire::scope(&query.path)?;
            let read =
                |state| WorkState::from_wire(state).ok_or_else(|| wire::unknown("the state"));
            let only = if query.state == 0 { None } else { Some(read(query.state)?) };
            let part = list_work(view, &path, only, &wire::paging(query.limit, query.cursor))?;
            let work = part.items.iter().map(work).collect();
            Ok(v1::ListWorkResponse { work, next_cursor: part.next_cursor.to_string() })
        })
        .await
    }

    async fn count_work(&self, call: Call<v1::CountWorkRequest>) -> Reply<v1::CountWorkResponse> {
        self.read(call, |view, query| {
            let counts = count_work(view, &Path::parse_folder(&query.folder)?)?;
            Ok(v1::CountWorkResponse {
                waiting: counts.get(WorkState::Waiting),
                held: counts.get(WorkState::Held),
                done: counts.get(WorkState::Done),
                failed: counts.get(WorkState::Failed),
            })
        })
        .await
    }
}
