//! A TCP connection that gathers its writes.
//!
//! The HTTP/2 library makes a system call for nearly every message, and under load those cost more
//! than the calls that they carry. Here a task of its own sends whatever has built up by its turn.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tonic::transport::server::Connected;

/// With this much unsent, a write waits.
const GATHERED_BYTES: usize = 64 << 10;
/// A buffer that has grown past this is freed once it is empty, so an idle connection holds little.
const KEPT_BYTES: usize = 8 << 10;

pub struct Socket {
    incoming: OwnedReadHalf,
    outbox: Arc<(Mutex<Outbox>, Notify)>,
    /// The task is `None` once it has ended.
    sender: Option<JoinHandle<io::Result<()>>>,
}

#[derive(Default)]
struct Outbox {
    bytes: Vec<u8>,
    is_closed: bool,
    /// A writer that found it full.
    waiting: Option<Waker>,
}

async fn send(
    mut wire: OwnedWriteHalf,
    (outbox, news): &(Mutex<Outbox>, Notify),
) -> io::Result<()> {
    let mut bytes = Vec::new();
    loop {
        news.notified().await;
        // Whatever else is ready runs first, and may add to it.
        tokio::task::yield_now().await;
        let (is_closed, waiting) = {
            let mut outbox = outbox.lock();
            std::mem::swap(&mut outbox.bytes, &mut bytes);
            (outbox.is_closed, outbox.waiting.take())
        };
        waiting.into_iter().for_each(Waker::wake);
        wire.write_all(&bytes).await?;
        bytes.clear();
        if bytes.capacity() > KEPT_BYTES {
            bytes = Vec::new();
        }
        if is_closed {
            return wire.shutdown().await;
        }
    }
}

impl Socket {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let (incoming, wire) = stream.into_split();
        let outbox = Arc::<(Mutex<Outbox>, Notify)>::default();
        let shared = outbox.clone();
        let sender = tokio::spawn(async move { send(wire, &shared).await });
        Ok(Self { incoming, outbox, sender: Some(sender) })
    }

    /// Ready once there may be something to read.
    pub fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.incoming.as_ref().poll_read_ready(context)
    }

    /// Ready once nothing more can be sent.
    fn poll_sender(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(sender) = &mut self.sender else { return Poll::Ready(Ok(())) };
        let sent = ready!(Pin::new(sender).poll(context));
        self.sender = None;
        Poll::Ready(sent?)
    }
}

/// A peer that has stopped reading must not keep the task alive.
impl Drop for Socket {
    fn drop(&mut self) {
        self.sender.iter().for_each(JoinHandle::abort);
    }
}

impl Connected for Socket {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.incoming).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut outbox = self.outbox.0.lock();
        let has_ended = self.sender.as_ref().is_none_or(JoinHandle::is_finished);
        if has_ended || outbox.bytes.len() >= GATHERED_BYTES {
            outbox.waiting = Some(context.waker().clone());
            drop(outbox);
            ready!(self.poll_sender(context))?;
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        let was_empty = outbox.bytes.is_empty();
        let bytes = &bytes[..bytes.len().min(GATHERED_BYTES - outbox.bytes.len())];
        outbox.bytes.extend_from_slice(bytes);
        drop(outbox);
        if was_empty {
            self.outbox.1.notify_one();
        }
        Poll::Ready(Ok(bytes.len()))
    }

    /// What is written is on its way already.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.outbox.0.lock().is_closed = true;
        self.outbox.1.notify_one();
        self.poll_sender(context)
    }
}
