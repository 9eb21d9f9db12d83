//! Runs `load.py`, which does a work through a system's Python client.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::load::{Measured, Tried};
use crate::server;
use crate::work::{Kind, Work};

fn script() -> Tried<Command> {
    let mut command = Command::new(server::find(&["python3"], Vec::new())?);
    command.arg(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/bench/load.py"));
    Ok(command)
}

/// Names Python and the clients. It is an error if one is not installed.
pub fn versions() -> Tried<String> {
    Ok(server::output(script()?.arg("--version"))?.trim().to_owned())
}

/// `place` is the server's URL, or memhold's data folder. `statements` are the peer's SQL or script.
pub fn run(
    (system, place, statements): (&str, &str, &[&str]),
    work: Work,
    connections: usize,
    span: Duration,
) -> Tried<Measured> {
    let mut command = script()?;
    command.args([system, place, if work.kind == Kind::Read { "read" } else { "write" }]);
    command.args([work.workers, work.bytes, connections].map(|number| number.to_string()));
    command.arg(span.as_secs_f64().to_string()).args(statements);
    Ok(serde_json::from_str(&server::output(&mut command)?)?)
}
