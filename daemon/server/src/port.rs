//! The daemon's port: gRPC, Connect, MCP, the console and the probes on one listener, with or without TLS.
//!
//! `daemon.rs` runs [`serve`] as a task. In a cluster, every request passes the relay first.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::Request;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use futures_util::future::{Either, FutureExt};
use memhold_engine::Engine;
use memhold_model::limits;
use tonic::service::Routes;
use tonic::transport::Server;
use tower::layer::layer_fn;
use tower::util::MapRequestLayer;
use tower::{Service, ServiceExt, service_fn};

use crate::connect::{self, Origins};
use crate::connection::{Arrival, Contact, Listeners, Room};
use crate::console::{self, Console};
use crate::error::Error;
use crate::grpc::{self, Tools};
use crate::mcp;
use crate::relay::{self, Relay};

/// A peer that vanishes is noticed, and leaves the lease queues, within the sum of this interval
/// and the timeout below.
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a stop waits for clients that do not read their last replies.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

type Call = Request<tonic::body::Body>;
type Reply = Response<tonic::body::Body>;

pub struct Port {
    pub listeners: Listeners,
    pub console: Arc<Console>,
    pub probes: axum::Router,
    pub relay: Option<Arc<Relay>>,
    pub tools: Option<Arc<dyn Tools>>,
    pub contact: Arc<Contact>,
    pub origins: Origins,
}

/// Lets the routes be called as plain HTTP with JSON too.
pub fn by_protocol(
    routes: Routes,
    origins: Origins,
) -> impl Service<Call, Response = Reply, Error = Infallible, Future: Send> + Clone + Send {
    service_fn(move |request: Call| {
        if grpc::is_call(request.headers()) || !connect::is_meant(&request) {
            return Either::Left(routes.clone().oneshot(request));
        }
        Either::Right(connect::serve(request, origins.clone(), routes.clone()).map(Ok).boxed())
    })
}

/// Serves until the engine has stopped.
pub async fn serve(engine: Engine, port: Port) -> Result<(), Error> {
    let Port { listeners, console, probes, relay, tools, contact, origins } = port;
    tokio::spawn(engine.clone().serve_watches());
    let services = grpc::routes(&engine, console.clone(), tools.clone(), contact)
        .map_err(|error| Error::Serve(error.to_string()))?;
    let room = Room::new(relay.is_some());
    let mcp = tools.map(|tools| mcp::routes(&*tools, engine.clone(), console.clone()));
    let web = probes.layer(Extension(room.clone())).merge(mcp.unwrap_or_default());
    let web = web.merge(console::routes(console));
    // The services' own routes come first, so a call pays nothing for the others.
    let others = move |request: Request| async move {
        if grpc::is_call(request.headers()) {
            return tonic::Status::unimplemented("no such service").into_http();
        }
        web.oneshot(request).await.into_response()
    };
    let mut routes = services.into_axum_router().fallback(others);
    if let Some(relay) = relay {
        tokio::spawn(relay.clone().try_others());
        routes = routes.layer(from_fn_with_state(relay, relay::direct));
    }
    // This comes before the relay, since a call that is forwarded never reaches this daemon's gate.
    let note_call = {
        let (engine, room) = (engine.clone(), room.clone());
        move |request: Call| {
            if let Some(Arrival { standing, payer, .. }) = request.extensions().get() {
                if !standing.is_kept()
                    && let Some(token) = grpc::token_shown(request.headers())
                    && let Some(agent) = engine.agent_of(token)
                {
                    room.keep(standing);
                    payer.note_agent(&agent);
                }
                payer.charge_calls(1);
            }
            request
        }
    };
    let router = Server::builder()
        .accept_http1(true)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        .max_concurrent_streams(limits::CONNECTION_STREAMS)
        .initial_connection_window_size(limits::CONNECTION_WINDOW_BYTES)
        .layer(MapRequestLayer::new(note_call))
        .layer(layer_fn(move |routes| by_protocol(routes, origins.clone())))
        .add_routes(routes.into());

    let drained = async {
        engine.stopped().await;
        tokio::time::sleep(DRAIN_TIMEOUT).await;
    };
    tokio::select! {
        served = router.serve_with_incoming_shutdown(listeners.connections(room), engine.stopped()) => {
            served.map_err(|error| Error::Serve(error.to_string()))
        }
        () = drained => Ok(()),
    }
}
