//! Runs the stories in `tests/scripts` against the real arbiter and state.
//!
//! A line is `[ann|bob|boss] command arguments`, by default admin's. Under `---` stand the events
//! that it logged and the answers that callers got. `commands.rs` has the commands that change
//! something, and `looks.rs` those that only read. After changing a rule, run with
//! `UPDATE_GOLDENFILES=1` and read the diff.

mod commands;
mod looks;
mod runner;
mod story;

use test_each_file::test_each_path;

test_each_path! { in "daemon/core/tests/scripts" as scripts => run }

fn run(script: &std::path::Path) {
    if let Err(error) = goldenscript::run(&mut runner::Runner::new(), script) {
        panic!("{error}");
    }
}
