//! Serves one MCP client on stdin and stdout.
//!
//! rmcp passes over a line that is not JSON, and its sender then waits for ever. Half of an emoji in a
//! model's text is enough for that. So each line is checked here first, and a bad one is answered.

use std::io;
use std::time::Duration;

use memhold_model::limits;
use rmcp::model::RequestId;
use rmcp::service::{RxJsonRpcMessage, ServerInitializeError, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServiceExt};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, Stdout};
use tokio::sync::mpsc;

use super::server::{Caller, Connect, Server};
use crate::catalogue::Wording;

const PIPE_BYTES: usize = 64 << 10;

type Reply = TxJsonRpcMessage<RoleServer>;

/// What can often be read of a request that is otherwise unreadable.
#[derive(Deserialize)]
struct Identified {
    id: RequestId,
}

fn parse_error(line: &[u8]) -> Option<Reply> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let error =
        serde_json::from_slice::<Value>(line).err().filter(|_| !line.trim_ascii().is_empty())?;
    let id = serde_json::from_slice::<Identified>(line).ok().map(|it| it.id);
    Some(Reply::error(ErrorData::parse_error(format!("the line is not JSON: {error}"), None), id))
}

/// Copies stdin's good lines. One that is too long to check is left to rmcp, which has a limit too.
async fn check_lines(mut good: DuplexStream, errors: mpsc::Sender<Reply>) -> io::Result<()> {
    let (mut stdin, mut is_at_start) = (BufReader::new(tokio::io::stdin()), true);
    loop {
        let mut part = Vec::new();
        let mut bounded = (&mut stdin).take(limits::MCP_BODY_BYTES as u64);
        if bounded.read_until(b'\n', &mut part).await? == 0 {
            return Ok(());
        }
        let is_whole = std::mem::replace(&mut is_at_start, part.ends_with(b"\n")) && is_at_start;
        match is_whole.then(|| parse_error(&part)).flatten() {
            Some(error) => errors.send(error).await.map_err(io::Error::other)?,
            None => good.write_all(&part).await?,
        }
    }
}

struct Checked {
    lines: AsyncRwTransport<RoleServer, DuplexStream, Stdout>,
    errors: mpsc::Receiver<Reply>,
}

impl Transport<RoleServer> for Checked {
    type Error = io::Error;

    fn send(&mut self, reply: Reply) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.lines.send(reply)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        loop {
            let error = tokio::select! {
                biased;
                Some(error) = self.errors.recv() => error,
                message = self.lines.receive() => return message,
            };
            // The task goes on if rmcp drops this future.
            tokio::spawn(self.lines.send(error)).await.ok()?.ok()?;
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.lines.close().await
    }
}

/// Serves until stdin closes.
pub async fn serve_stdio(
    wording: Wording,
    retry_for: Duration,
    connect: Connect,
) -> io::Result<()> {
    let ((good, checked), (report, errors)) = (tokio::io::duplex(PIPE_BYTES), mpsc::channel(1));
    tokio::spawn(check_lines(good, report));
    let lines = AsyncRwTransport::new(checked, tokio::io::stdout());
    let server = Server { wording, retry_for, caller: Some(Caller::new(connect)) };
    match server.serve(Checked { lines, errors }).await {
        Ok(running) => running.waiting().await.map(drop).map_err(io::Error::other),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(io::Error::other(error)),
    }
}
