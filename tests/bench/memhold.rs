//! memhold, through the `bench` command that users have.

use std::process::Command;
use std::time::Duration;

use crate::load::{Measured, Tried};
use crate::{WATCHED_WRITES_PER_SECOND, WATCHERS, Work, server};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_memhold");

pub fn run(work: Work, connections: usize, span: Duration, flags: &str) -> Tried<Measured> {
    let work = match work {
        Work::Write { writers, bytes, is_unary } => {
            let unary = if is_unary { " --unary" } else { "" };
            format!("write --writers {writers} --bytes {bytes}{unary}")
        }
        Work::Read { readers, bytes } => format!("read --readers {readers} --bytes {bytes}"),
        Work::Watch => format!("watch --watchers {WATCHERS} --rate {WATCHED_WRITES_PER_SECOND}"),
    };
    let line = format!(
        "bench {work} --agents {connections} --seconds {} --json{flags}",
        span.as_secs_f64()
    );
    Ok(serde_json::from_str(&server::output(Command::new(PROGRAM).args(line.split(' ')))?)?)
}
