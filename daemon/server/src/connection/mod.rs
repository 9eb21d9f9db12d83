//! Accepts the daemon's connections, plain or with TLS, and tells each request which one it came
//! on.
//!
//! `port.rs` serves them. Handshakes run side by side, so a slow one holds up no other.

mod tls;

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use futures_util::{Stream, StreamExt, stream};
use hyper::client::conn::http2::SendRequest;
use memhold_proto::Socket;
use memhold_store::Leader;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tonic::transport::server::{Connected, TcpIncoming};

pub use self::tls::{Tls, TlsError, TlsFiles};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How many TLS handshakes may be under way at once.
const HANDSHAKES: usize = 1024;

pub struct Listeners {
    pub plain: TcpListener,
    pub secure: Option<(TcpListener, Arc<Tls>)>,
}

/// The connection over which a follower forwards one client's calls, once it has one. Only the
/// relay uses it. It is kept here because it must end with the client's connection.
pub type ToLeader = Arc<Mutex<Option<(Leader, SendRequest<Body>)>>>;

/// What a request knows of its connection. Each request has this among its extensions.
#[derive(Clone)]
pub struct Arrival {
    pub is_secure: bool,
    pub to_leader: ToLeader,
}

pub enum Connection {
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
        Arrival { is_secure: matches!(self, Self::Secure(_)), to_leader: ToLeader::default() }
    }
}

/// Returns `None` if the handshake fails, since that is the client's trouble and not the port's.
async fn handshake(
    acceptor: TlsAcceptor,
    socket: io::Result<Socket>,
) -> Option<io::Result<Connection>> {
    let socket = match socket {
        Ok(socket) => socket,
        Err(error) => return Some(Err(error)),
    };
    let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket)).await.ok()?;
    let stream = stream.inspect_err(|error| tracing::debug!("a TLS handshake failed: {error}"));
    Some(Ok(Connection::Secure(Box::new(stream.ok()?))))
}

impl Listeners {
    pub fn connections(self) -> impl Stream<Item = io::Result<Connection>> {
        let sockets = |listener| TcpIncoming::from(listener).map(|stream| Socket::new(stream?));
        let secure = stream::iter(self.secure).flat_map(move |(listener, tls)| {
            let handshakes = sockets(listener).map(move |socket| handshake(tls.acceptor(), socket));
            handshakes.buffer_unordered(HANDSHAKES).filter_map(std::future::ready)
        });
        stream::select(sockets(self.plain).map(|socket| socket.map(Connection::Plain)), secure)
    }
}
