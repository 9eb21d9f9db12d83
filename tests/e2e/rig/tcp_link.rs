//! A loopback TCP link to a server such as PostgreSQL, which can be cut or redirected to another.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq)]
pub struct LinkState {
    pub port: u16,
    /// What is held back is delivered late, once the link stops holding it.
    pub holds_requests: bool,
    pub holds_replies: bool,
    /// Each change of it closes the connections.
    pub resets: u32,
}

pub struct TcpLink {
    pub port: u16,
    state: watch::Sender<LinkState>,
}

impl TcpLink {
    pub async fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (state, states) = watch::channel(LinkState {
            port,
            holds_requests: false,
            holds_replies: false,
            resets: 0,
        });
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, states.clone()));
            }
        });
        Self { port, state }
    }

    pub fn set(&self, change: impl FnOnce(&mut LinkState)) {
        self.state.send_modify(change);
    }

    pub fn cut(&self, is_cut: bool) {
        self.set(|state| (state.holds_requests, state.holds_replies) = (is_cut, is_cut));
    }

    pub fn redirect_to(&self, port: u16) {
        self.set(|state| (state.port, state.resets) = (port, state.resets + 1));
    }
}

async fn forward(
    (mut from, mut to): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    mut states: watch::Receiver<LinkState>,
    holds: fn(&LinkState) -> bool,
) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let count = from.read(&mut buffer).await?;
        if states.wait_for(|state| !holds(state)).await.is_err() || count == 0 {
            return to.shutdown().await;
        }
        to.write_all(&buffer[..count]).await?;
    }
}

async fn relay(mut client: TcpStream, mut states: watch::Receiver<LinkState>) -> io::Result<()> {
    let first = *states.borrow();
    let mut server = TcpStream::connect(("127.0.0.1", first.port)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let requests = forward((from_client, to_server), states.clone(), |state| state.holds_requests);
    let replies = forward((from_server, to_client), states.clone(), |state| state.holds_replies);
    tokio::select! {
        _ = async { tokio::join!(requests, replies) } => Ok(()),
        _ = states.wait_for(|state| state.resets != first.resets) => Ok(()),
    }
}
