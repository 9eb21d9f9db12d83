//! A loopback proxy in front of a test's daemon, which counts calls, loses replies and cuts connections.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use memhold_client::{Client, Token};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{DEADLINE, Home};

#[derive(Default)]
struct Controls {
    loses_replies: AtomicBool,
    /// How many more bytes of replies pass before a cut. 0 is no cut.
    cut_after: AtomicUsize,
    connections: AtomicUsize,
    calls: AtomicUsize,
}

pub struct Proxy {
    address: String,
    controls: Arc<Controls>,
}

impl Proxy {
    pub async fn start(home: &Home) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy =
            Self { address: listener.local_addr().unwrap().to_string(), controls: Arc::default() };
        let (data, controls) = (home.data(), proxy.controls.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                controls.connections.fetch_add(1, SeqCst);
                tokio::spawn(relay(client, data.clone(), controls.clone()));
            }
        });
        proxy
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn client(&self, token: &Token) -> Client {
        Client::builder()
            .address(&self.address)
            .token(token.clone())
            .build()
            .unwrap()
            .with_retry_for(DEADLINE)
    }

    pub fn lose_replies(&self, loses: bool) {
        self.controls.loses_replies.store(loses, SeqCst);
    }

    pub fn cut_after(&self, bytes: usize) {
        self.controls.cut_after.store(bytes, SeqCst);
    }

    pub fn connections(&self) -> usize {
        self.controls.connections.load(SeqCst)
    }

    pub fn calls(&self) -> usize {
        self.controls.calls.load(SeqCst)
    }
}

async fn relay(
    mut client: TcpStream,
    data: PathBuf,
    controls: Arc<Controls>,
) -> std::io::Result<()> {
    // A killed daemon's port may be another test's by now, so its address counts only while locked.
    let file = std::fs::File::open(data.join("address"))?;
    if file.try_lock_shared().is_ok() {
        return Ok(());
    }
    let mut daemon =
        TcpStream::connect(std::io::read_to_string(file)?.trim().trim_start_matches("http://"))
            .await?;
    client.set_nodelay(true).and(daemon.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (mut from_daemon, mut to_daemon)) =
        (client.split(), daemon.split());
    let replies = async {
        let (mut buffer, mut has_lost) = (vec![0; 1 << 16], false);
        loop {
            let count = from_daemon.read(&mut buffer).await?;
            has_lost |= controls.loses_replies.load(SeqCst);
            let room = controls.cut_after.load(SeqCst);
            if !has_lost {
                to_client
                    .write_all(&buffer[..if room == 0 { count } else { count.min(room) }])
                    .await?;
            }
            if room > 0 {
                controls.cut_after.store(room.saturating_sub(count), SeqCst);
            }
            if count == 0 || (1..=count).contains(&room) {
                return Ok(());
            }
        }
    };
    let requests = async {
        let (mut unread, mut at) = (Vec::new(), b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".len());
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = from_client.read(&mut buffer).await? {
            // A frame has nine bytes before its payload, and one of type 1 starts a call.
            unread.extend(&buffer[..count]);
            while let Some(head) = unread.get(at..at + 9) {
                controls.calls.fetch_add(usize::from(head[3] == 1), SeqCst);
                at += 9 + u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize;
            }
            at -= unread.drain(..at.min(unread.len())).len();
            to_daemon.write_all(&buffer[..count]).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = replies => ended,
        ended = requests => ended,
    }
}
