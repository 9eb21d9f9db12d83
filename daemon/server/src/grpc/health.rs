//! gRPC's standard health service, which says what `/readyz` does, for the daemon and for each of its
//! services.

use std::time::Duration;

use futures_util::stream;
use memhold_engine::Engine;
use tonic::{Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_server::Health;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

use super::call::{Call, Replies, Reply};

/// Clients check health to see whether a daemon is there at all, and give that one second.
const CHECK_TIME: Duration = Duration::from_millis(500);
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Readiness(pub Engine);

impl Readiness {
    async fn of(&self, service: &str) -> ServingStatus {
        if !service.is_empty() && !memhold_proto::SERVICES.contains(&service) {
            return ServingStatus::ServiceUnknown;
        }
        match tokio::time::timeout(CHECK_TIME, self.0.membership().check_ready()).await {
            Ok(Ok(())) => ServingStatus::Serving,
            _ => ServingStatus::NotServing,
        }
    }

    /// Waits for a status other than the one that was told. Gives `None` if the daemon stops first.
    async fn change(&self, service: &str, told: Option<ServingStatus>) -> Option<ServingStatus> {
        loop {
            let status = self.of(service).await;
            if Some(status) != told {
                return Some(status);
            }
            if tokio::time::timeout(WATCH_INTERVAL, self.0.stopped()).await.is_ok() {
                return (status == ServingStatus::Serving).then_some(ServingStatus::NotServing);
            }
        }
    }
}

#[tonic::async_trait]
impl Health for Readiness {
    type WatchStream = Replies<HealthCheckResponse>;

    async fn check(&self, call: Call<HealthCheckRequest>) -> Reply<HealthCheckResponse> {
        match self.of(&call.get_ref().service).await {
            ServingStatus::ServiceUnknown => Err(Status::not_found("there is no such service")),
            status => Ok(Response::new(HealthCheckResponse { status: status.into() })),
        }
    }

    async fn watch(&self, call: Call<HealthCheckRequest>) -> Reply<Self::WatchStream> {
        let start = (self.clone(), call.into_inner().service, None);
        let changes = stream::unfold(start, async |(readiness, service, told)| {
            let status = readiness.change(&service, told).await?;
            let reply = HealthCheckResponse { status: status.into() };
            Some((Ok(reply), (readiness, service, Some(status))))
        });
        Ok(Response::new(Box::pin(changes)))
    }
}
