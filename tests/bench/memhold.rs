//! memhold, through the `bench` command that users have, or through its Python client.

use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;

use crate::load::{Measured, Tried};
use crate::python;
use crate::server::{self, Server};
use crate::work::{Kind, WATCHED_WRITES_PER_SECOND, Work};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_memhold");

pub fn run(work: Work, connections: usize, span: Duration, flags: &str) -> Tried<Measured> {
    let Work { workers, bytes, warm_up, .. } = work;
    let work = match work.kind {
        Kind::Write if work.is_apart => {
            format!("write --writers {workers} --bytes {bytes} --unary")
        }
        Kind::Write if warm_up.is_zero() => format!("write --writers {workers} --bytes {bytes}"),
        Kind::Write => {
            format!("write --writers {workers} --bytes {bytes} --warm-up {}", warm_up.as_secs())
        }
        Kind::Read => format!("read --readers {workers} --bytes {bytes}"),
        Kind::Watch => format!("watch --watchers {workers} --rate {WATCHED_WRITES_PER_SECOND}"),
    };
    let line = format!(
        "bench {work} --agents {connections} --seconds {} --json{flags}",
        span.as_secs_f64()
    );
    Ok(serde_json::from_str(&server::output(Command::new(PROGRAM).args(line.split(' ')))?)?)
}

/// The client waits by itself for the daemon to start.
pub fn run_python(work: Work, connections: usize, span: Duration) -> Tried<Measured> {
    let (mut command, folder) = (Command::new(PROGRAM), tempfile::tempdir()?);
    let data = folder.path().join("data").display().to_string();
    command.args(["serve", "--data", &data, "--listen", "127.0.0.1:0"]);
    let _server = Server::start(&mut command, folder, Signal::KILL)?;
    python::run(("memhold", &data, &[]), work, connections, span)
}
