//! Accepts the daemon's connections, plain or with TLS, and tells each request which one it came
//! on.
//!
//! `port.rs` serves them. Handshakes run side by side, so a slow one holds up no other.
//! `room.rs` bounds how many there are, and `turns.rs` decides which is read next.

mod contact;
mod room;
mod tls;
mod turns;

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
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
use tonic::transport::server::Connected;

pub use self::contact::Contact;
pub use self::room::Room;
use self::room::{Place, Standing};
pub use self::tls::{Tls, TlsError, TlsFiles};
pub use self::turns::Payer;
use self::turns::{READ_BYTES, Reader, Turns};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// After this many new connections, the other tasks run.
const ACCEPTED_TOGETHER: u64 = 16;

#[derive(Clone)]
pub struct Listeners {
    pub plain: Arc<TcpListener>,
    pub secure: Option<(Arc<TcpListener>, Arc<Tls>)>,
}

/// The connection over which a follower forwards one client's calls, once it has one. Only the
/// relay uses it. It is kept here because it must end with the client's connection.
pub type ToLeader = Arc<Mutex<Option<(Leader, SendRequest<Body>)>>>;

/// What a request knows of its connection. Each request has this among its extensions.
#[derive(Clone)]
pub struct Arrival {
    pub is_secure: bool,
    pub to_leader: ToLeader,
    pub standing: Arc<Standing>,
    pub payer: Arc<Payer>,
}

/// A socket that is read in its agent's turn. Its reads and writes fail once it must give up its
/// place, which makes whatever serves it drop it.
pub struct Placed {
    socket: Socket,
    place: Place,
    reader: Reader,
}

impl Placed {
    fn socket(self: Pin<&mut Self>, context: &Context<'_>) -> io::Result<Pin<&mut Socket>> {
        self.place.standing.check(context)?;
        Ok(Pin::new(&mut self.get_mut().socket))
    }
}

impl AsyncRead for Placed {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        to: &mut ReadBuf<'_>,
    ) -> Polled<()> {
        ready!(self.as_mut().socket(context)?.poll_readable(context))?;
        ready!(self.reader.poll_turn(context));
        let mut part = ReadBuf::new(to.initialize_unfilled_to(to.remaining().min(READ_BYTES)));
        let read = Pin::new(&mut self.socket).poll_read(context, &mut part);
        let bytes = part.filled().len();
        to.advance(bytes);
        self.reader.charge_read(bytes);
        read
    }
}

impl AsyncWrite for Placed {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Polled<usize> {
        self.socket(context)?.poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled<()> {
        self.socket(context)?.poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled<()> {
        self.socket(context)?.poll_shutdown(context)
    }
}

pub enum Connection {
    Plain(Placed),
    Secure(Box<TlsStream<Placed>>),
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

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Polled<usize> {
        either!(self.poll_write_vectored(context, parts))
    }

    /// Without this, HTTP/1 copies a whole reply into a buffer that no budget counts.
    fn is_write_vectored(&self) -> bool {
        true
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
        let (is_secure, placed) = match self {
            Self::Plain(placed) => (false, placed),
            Self::Secure(stream) => (true, stream.get_ref().0),
        };
        Arrival {
            is_secure,
            to_leader: ToLeader::default(),
            standing: placed.place.standing.clone(),
            payer: placed.reader.payer.clone(),
        }
    }
}

/// Returns `None` if the handshake fails, since that is the client's trouble and not the port's.
async fn handshake(acceptor: TlsAcceptor, socket: Placed) -> Option<Connection> {
    let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket)).await.ok()?;
    let stream = stream.inspect_err(|error| tracing::debug!("a TLS handshake failed: {error}"));
    Some(Connection::Secure(Box::new(stream.ok()?)))
}

fn sockets(
    listener: Arc<TcpListener>,
    room: Arc<Room>,
    turns: Arc<Turns>,
) -> impl Stream<Item = Placed> {
    stream::unfold((listener, room, turns), async |(listener, room, turns)| {
        loop {
            let (stream, place) = room.accept(&listener).await;
            // Each connection starts tasks, so a flood of them would get ahead of every call.
            if place.standing.number.is_multiple_of(ACCEPTED_TOGETHER) {
                tokio::task::yield_now().await;
            }
            // This fails only if the client has already hung up.
            if let Ok(socket) = Socket::new(stream) {
                let reader = Reader::new(turns.clone());
                return Some((Placed { socket, place, reader }, (listener, room, turns)));
            }
        }
    })
}

impl Listeners {
    pub fn connections(self, room: Arc<Room>) -> impl Stream<Item = io::Result<Connection>> {
        let turns = Turns::new();
        let plain = sockets(self.plain, room.clone(), turns.clone()).map(Connection::Plain);
        let secure = stream::iter(self.secure).flat_map(move |(listener, tls)| {
            let sockets = sockets(listener, room.clone(), turns.clone());
            // The room bounds the handshakes. With a lower bound, silent ones could shut the port.
            let handshakes = sockets.map(move |socket| handshake(tls.acceptor(), socket));
            handshakes.buffer_unordered(usize::MAX).filter_map(std::future::ready)
        });
        stream::select(plain, secure).map(Ok)
    }
}
