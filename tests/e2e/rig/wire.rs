//! A loopback line from one daemon to PostgreSQL, which can be cut or led to another server.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq)]
pub struct Line {
    pub port: u16,
    /// What is held back is delivered late, when the line is mended.
    pub holds_requests: bool,
    pub holds_replies: bool,
    /// Each change of it closes the connections.
    pub resets: u32,
}

pub struct Wire {
    pub port: u16,
    line: watch::Sender<Line>,
}

impl Wire {
    pub async fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (line, lines) =
            watch::channel(Line { port, holds_requests: false, holds_replies: false, resets: 0 });
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(relay(near, lines.clone()));
            }
        });
        Self { port, line }
    }

    pub fn set(&self, change: impl FnOnce(&mut Line)) {
        self.line.send_modify(change);
    }

    pub fn cut(&self, is_cut: bool) {
        self.set(|line| (line.holds_requests, line.holds_replies) = (is_cut, is_cut));
    }

    pub fn lead_to(&self, port: u16) {
        self.set(|line| (line.port, line.resets) = (port, line.resets + 1));
    }
}

async fn pass(
    (mut from, mut to): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    mut lines: watch::Receiver<Line>,
    holds: fn(&Line) -> bool,
) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let count = from.read(&mut buffer).await?;
        if lines.wait_for(|line| !holds(line)).await.is_err() || count == 0 {
            return to.shutdown().await;
        }
        to.write_all(&buffer[..count]).await?;
    }
}

async fn relay(mut near: TcpStream, mut lines: watch::Receiver<Line>) -> io::Result<()> {
    let first = *lines.borrow();
    let mut far = TcpStream::connect(("127.0.0.1", first.port)).await?;
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    let ((from_near, to_near), (from_far, to_far)) = (near.split(), far.split());
    let requests = pass((from_near, to_far), lines.clone(), |line| line.holds_requests);
    let replies = pass((from_far, to_near), lines.clone(), |line| line.holds_replies);
    tokio::select! {
        _ = async { tokio::join!(requests, replies) } => Ok(()),
        _ = lines.wait_for(|line| line.resets != first.resets) => Ok(()),
    }
}
