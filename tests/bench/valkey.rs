//! Valkey or Redis with `appendfsync always`: a script compares, swaps and adds a stream entry.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use rustix::process::Signal;

use crate::load::{Measured, Store, Tried};
use crate::python;
use crate::server::{self, Server};
use crate::work::Work;

const SCRIPT: &str = "
    if tonumber(redis.call('HGET', KEYS[1], 'revision') or 0) ~= tonumber(ARGV[1]) then
        return redis.error_reply('stale base')
    end
    local revision = ARGV[1] + 1
    redis.call('HSET', KEYS[1], 'revision', revision, 'text', ARGV[2])
    redis.call('XADD', KEYS[2], '*', 'path', KEYS[1], 'revision', revision, 'text', ARGV[2])
    return revision";

pub fn program() -> Tried<PathBuf> {
    server::find(&["valkey-server", "redis-server"], Vec::new())
}

/// Requests that share a connection are pipelined.
#[derive(Clone)]
struct Valkey {
    connection: MultiplexedConnection,
    script: String,
}

impl Store for Valkey {
    async fn write(&mut self, path: &str, text: String, base: Option<u64>) -> Tried<u64> {
        let mut call = redis::cmd("EVALSHA");
        call.arg(&self.script).arg(2).arg(path).arg("history").arg(base.unwrap_or(0)).arg(text);
        Ok(call.query_async(&mut self.connection).await?)
    }

    async fn read(&mut self, path: &str) -> Tried<usize> {
        let mut call = redis::cmd("HMGET");
        call.arg(path).arg("text").arg("revision");
        let (text, _): (String, u64) = call.query_async(&mut self.connection).await?;
        Ok(text.len())
    }
}

pub async fn run(work: Work, connections: usize, span: Duration) -> Tried<Measured> {
    let (mut command, port) = (Command::new(program()?), server::free_port()?);
    command.args(["--bind", "127.0.0.1", "--port", &port.to_string()]);
    command.args(["--appendonly", "yes", "--appendfsync", "always"]);
    // Snapshots and rewrites would only slow it down.
    command.args(["--save", "", "--auto-aof-rewrite-percentage", "0"]);
    let mut server = Server::start(&mut command, tempfile::tempdir()?, Signal::KILL)?;
    let client = redis::Client::open(("127.0.0.1", port))?;
    let config = redis::AsyncConnectionConfig::new().set_response_timeout(None);
    let connect = async || {
        let mut connection = client.get_multiplexed_async_connection_with_config(&config).await?;
        let script =
            redis::cmd("SCRIPT").arg("LOAD").arg(SCRIPT).query_async(&mut connection).await?;
        Ok(Valkey { connection, script })
    };
    if work.is_in_python {
        server.connect(1, connect).await?;
        let url = format!("valkey://127.0.0.1:{port}");
        return python::run(("valkey", &url, &[SCRIPT]), work, connections, span);
    }
    work.on(&server.connect(connections, connect).await?, span).await
}
