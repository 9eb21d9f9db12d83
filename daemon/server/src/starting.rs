//! Answers on the daemon's port while the store is being recovered, which can take minutes.
//! `daemon.rs` runs this beside the recovery.
//!
//! A supervisor learns that the process is alive, and a balancer or a client that it is to go elsewhere.

use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use memhold_model::{Reason, Refusal};
use tokio::sync::oneshot;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic_health::ServingStatus;
use tower::layer::layer_fn;

use crate::connect::{Form, Origins};
use crate::connection::{Listeners, Room};
use crate::wire::refusal;
use crate::{grpc, port, probes};

/// A call that comes during a short start waits for its end, and is then served.
const SHORT_START: Duration = Duration::from_millis(500);
/// How long the answers that are on their way get, once the start has ended.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

async fn refuse(request: Request) -> Response {
    let why = Refusal::new(Reason::Unavailable, "the daemon is starting")
        .with_hint("try again, or try another daemon; its output says how far it has got");
    if grpc::wants_status(&request) {
        return refusal::status(why).into_http();
    }
    let closes = [(header::CONNECTION, "close")];
    (StatusCode::SERVICE_UNAVAILABLE, closes, format!("{}\n", why.message)).into_response()
}

async fn routes() -> Routes {
    let (reporter, health) = tonic_health::server::health_reporter();
    for service in [""].iter().chain(memhold_proto::SERVICES.iter()) {
        reporter.set_service_status(service, ServingStatus::NotServing).await;
    }
    // A call in JSON is read by the engine's gate, which is not there yet.
    let only_grpc = async |request: Request, next: Next| match request.extensions().get::<Form>() {
        Some(_) => refuse(request).await,
        None => next.run(request).await,
    };
    let health = Routes::new(health).into_axum_router().layer(from_fn(only_grpc));
    let probes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/metrics", get(async || probes::metrics_while_starting()));
    health.merge(probes).fallback(refuse).into()
}

/// Runs `start`, and answers on the listeners until it has ended.
pub async fn answer_during<T>(
    listeners: &Listeners,
    origins: &Origins,
    start: impl Future<Output = T>,
) -> T {
    let mut start = std::pin::pin!(start);
    if let Ok(started) = tokio::time::timeout(SHORT_START, &mut start).await {
        return started;
    }
    let (stop, stopped) = oneshot::channel::<()>();
    let origins = origins.clone();
    let server = Server::builder()
        .accept_http1(true)
        .layer(layer_fn(move |routes| port::by_protocol(routes, origins.clone())))
        .add_routes(routes().await);
    let connections = listeners.clone().connections(Room::new(false));
    let mut serving = tokio::spawn(
        server.serve_with_incoming_shutdown(connections, async { drop(stopped.await) }),
    );
    let started = start.await;
    drop(stop);
    if tokio::time::timeout(DRAIN_TIMEOUT, &mut serving).await.is_err() {
        serving.abort();
    }
    started
}
