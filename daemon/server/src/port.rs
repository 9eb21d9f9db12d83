//! The daemon's port: gRPC, the console and the probes on one listener, with or without TLS.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::extract::Request;
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use futures_util::{Stream, StreamExt, stream};
use memhold_engine::Engine;
use memhold_model::limits;
use memhold_proto::Socket;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpListener;
use tokio_rustls::server::TlsStream;
use tonic::transport::Server;
use tonic::transport::server::{Connected, TcpIncoming};
use tonic_health::ServingStatus;
use tower::ServiceExt;

use crate::console::Console;
use crate::relay::{self, Onward, Relay};
use crate::tls::Tls;
use crate::{Error, grpc};

/// A peer that vanishes is noticed, and leaves the lease queues, within the sum of these.
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a stop waits for clients that do not read their last replies.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const HANDSHAKES: usize = 1024;

pub struct Listeners {
    pub plain: TcpListener,
    pub secure: Option<(TcpListener, Arc<Tls>)>,
}

/// On each request: what is known of its connection.
#[derive(Clone)]
pub struct Arrival {
    pub is_secure: bool,
    pub onward: Onward,
}

enum Connection {
    Plain(Socket),
    Secure(Box<TlsStream<Socket>>),
}

macro_rules! either {
    ($connection:ident.$method:ident($($argument:expr),*)) => {
        match $connection.get_mut() {
            Connection::Plain(socket) => Pin::new(socket).$method($($argument),*),
            Connection::Secure(stream) => Pin::new(stream).$method($($argument),*),
        }
    };
}

type Polled<T> = Poll<io::Result<T>>;

impl AsyncRead for Connection {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        to: &mut ReadBuf<'_>,
    ) -> Polled<()> {
        either!(self.poll_read(context, to))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Polled<usize> {
        either!(self.poll_write(context, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled<()> {
        either!(self.poll_flush(context))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled<()> {
        either!(self.poll_shutdown(context))
    }
}

impl Connected for Connection {
    type ConnectInfo = Arrival;

    fn connect_info(&self) -> Arrival {
        Arrival { is_secure: matches!(self, Self::Secure(_)), onward: Onward::default() }
    }
}

impl Listeners {
    fn connections(self) -> impl Stream<Item = io::Result<Connection>> {
        let sockets = |listener| TcpIncoming::from(listener).map(|stream| Socket::new(stream?));
        let secure = stream::iter(self.secure).flat_map(move |(listener, tls)| {
            let handshakes = sockets(listener).map(move |socket| {
                let acceptor = tls.acceptor();
                async move {
                    let socket = match socket {
                        Ok(socket) => socket,
                        Err(error) => return Some(Err(error)),
                    };
                    let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket));
                    let failed =
                        |error: &io::Error| tracing::debug!("a TLS handshake failed: {error}");
                    Some(Ok(Connection::Secure(Box::new(
                        stream.await.ok()?.inspect_err(failed).ok()?,
                    ))))
                }
            });
            handshakes.buffer_unordered(HANDSHAKES).filter_map(std::future::ready)
        });
        stream::select(sockets(self.plain).map(|socket| socket.map(Connection::Plain)), secure)
    }
}

/// Serves until the engine has stopped.
pub async fn serve(
    engine: Engine,
    listeners: Listeners,
    console: Arc<Console>,
    probes: axum::Router,
    relay: Option<Arc<Relay>>,
) -> Result<(), Error> {
    let (reporter, health) = tonic_health::server::health_reporter();
    let services = grpc::routes(&engine, health, console.clone())?;
    let web = probes.merge(console.routes());
    // The services' own routes come first, so a call pays nothing for the others.
    let others = move |request: Request| async move {
        if grpc::is_call(request.headers()) {
            return tonic::Status::unimplemented("no such service").into_http();
        }
        web.oneshot(request).await.into_response()
    };
    let mut routes = services.into_axum_router().fallback(others);
    if let Some(relay) = relay {
        routes = routes.layer(from_fn_with_state(relay, relay::direct));
    }
    let router = Server::builder()
        .accept_http1(true)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        .max_concurrent_streams(limits::CONNECTION_STREAMS)
        .initial_connection_window_size(limits::CONNECTION_WINDOW_BYTES)
        .add_routes(routes.into());

    let drained = async {
        engine.stopped().await;
        reporter.set_service_status("", ServingStatus::NotServing).await;
        tokio::time::sleep(DRAIN_TIMEOUT).await;
    };
    tokio::select! {
        served = router.serve_with_incoming_shutdown(listeners.connections(), engine.stopped()) => {
            served.map_err(|error| Error::Serve(error.to_string()))
        }
        () = drained => Ok(()),
    }
}
