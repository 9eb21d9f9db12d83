//! PostgreSQL: one prepared statement makes a conditional update and adds a history row.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use tokio_postgres::{Client, NoTls, Statement};

use crate::load::{Measured, Store, Tried};
use crate::python;
use crate::server::{self, Server};
use crate::work::Work;

const NOBODY: u32 = 65534;
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS pages (path text PRIMARY KEY, revision bigint, body text);
    CREATE TABLE IF NOT EXISTS history (
        path text, revision bigint, body text, PRIMARY KEY (path, revision))";
const CREATE: &str = "INSERT INTO pages VALUES ($1, $2::bigint + 1, $3)";
const REPLACE: &str =
    "UPDATE pages SET revision = revision + 1, body = $3 WHERE path = $1 AND revision = $2";
const READ: &str = "SELECT body, revision FROM pages WHERE path = $1";

/// Debian keeps the server's programs off the PATH.
pub fn program(name: &str) -> Tried<PathBuf> {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    server::find(&[name], versions.map(|version| version.path().join("bin")).collect())
}

/// PostgreSQL does not run as root.
fn unprivileged(name: &str, folder: &Path) -> Tried<Command> {
    let mut command = Command::new(program(name)?);
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(folder, Some(NOBODY), Some(NOBODY))?;
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder).args(["-D", "data"]);
    Ok(command)
}

/// Requests that share a connection are pipelined.
#[derive(Clone)]
struct Postgres {
    client: Arc<Client>,
    create: Statement,
    replace: Statement,
    read: Statement,
}

impl Store for Postgres {
    async fn write(&mut self, path: &str, text: String, base: Option<u64>) -> Tried<u64> {
        let statement = if base.is_some() { &self.replace } else { &self.create };
        let base = base.unwrap_or(0);
        let rows = self.client.execute(statement, &[&path, &(base as i64), &text]).await?;
        if rows == 1 { Ok(base + 1) } else { Err("stale base".into()) }
    }

    async fn read(&mut self, path: &str) -> Tried<usize> {
        Ok(self.client.query_one(&self.read, &[&path]).await?.try_get::<_, &str>(0)?.len())
    }
}

/// A new server, and its URL.
fn start() -> Tried<(Server, String)> {
    let (folder, port) = (tempfile::tempdir()?, server::free_port()?);
    let options =
        ["--no-sync", "--auth=trust", "--username=bench", "--no-locale", "--encoding=UTF8"];
    server::output(unprivileged("initdb", folder.path())?.args(options))?;
    let mut command = unprivileged("postgres", folder.path())?;
    command.args(["-h", "127.0.0.1", "-p", &port.to_string(), "-k", ""]);
    // With these, no checkpoint falls inside a run.
    command.args(["--shared_buffers=1GB", "--max_wal_size=8GB"]);
    let server = Server::start(&mut command, folder, Signal::QUIT)?;
    Ok((server, format!("postgres://bench@127.0.0.1:{port}/postgres")))
}

/// memhold, with its log in the same kind of server.
pub async fn run_under(work: Work, connections: usize, span: Duration) -> Tried<Measured> {
    let (mut server, address) = start()?;
    server
        .connect(1, async || Ok(tokio_postgres::connect(&address, NoTls).await.map(drop)?))
        .await?;
    crate::memhold::run(work, connections, span, &format!(" --postgres {address}"))
}

pub async fn run(work: Work, connections: usize, span: Duration) -> Tried<Measured> {
    let (mut server, address) = start()?;
    let [create, replace] = [CREATE, REPLACE]
        .map(|change| format!("WITH new AS ({change} RETURNING *) INSERT INTO history TABLE new"));
    let connect = async || {
        let (client, connection) = tokio_postgres::connect(&address, NoTls).await?;
        tokio::spawn(connection);
        client.batch_execute(TABLES).await?;
        let (create, replace) = (client.prepare(&create).await?, client.prepare(&replace).await?);
        Ok(Postgres { create, replace, read: client.prepare(READ).await?, client: client.into() })
    };
    if work.is_in_python {
        server.connect(1, connect).await?;
        return python::run(
            ("postgres", &address, &[&create, &replace, READ]),
            work,
            connections,
            span,
        );
    }
    work.on(&server.connect(connections, connect).await?, span).await
}
