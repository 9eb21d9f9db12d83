//! The `memhold` command: the daemon, and a client for people and scripts. Internal: not an API.
//!
//! Each command has a file in `commands/`. The modules beside this file are what several commands
//! share, and none of them imports a command. Stored text is printed only through `output`, and
//! every failure ends in `Error::report`.

mod change;
mod child;
mod columns;
mod commands;
mod context;
mod daemon_error;
mod error;
mod events;
mod file_reporter;
mod input;
mod listen;
mod local;
mod logging;
mod model_flags;
mod objects;
mod output;
mod parse;
mod path_lists;
mod postgres;
mod setting;
mod table;
mod temporary_daemon;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Cli;
use crate::context::Context;
use crate::error::{Error, Result};

fn is_secret(text: &str) -> bool {
    memhold_model::secret::find(text).is_some() || postgres::without_passwords(text) != text
}

/// Runs the command that the process's arguments name, and reports any failure.
pub fn main() -> ExitCode {
    match Cli::try_parse() {
        Ok(cli) => {
            let json = cli.context.json;
            run(cli).map_or_else(|error| error.report(json), |()| ExitCode::SUCCESS)
        }
        // Claude Code takes a hook's exit code 2 as an order to block the agent.
        Err(error) if error.use_stderr() && parse::names_command::<Cli>("hook") => {
            Error::from(error).report(false);
            ExitCode::FAILURE
        }
        Err(error) if error.use_stderr() && parse::has_flag("--json") => {
            Error::from(error).report(true)
        }
        // clap would repeat the argument as it is.
        Err(error) if error.use_stderr() && is_secret(&error.to_string()) => {
            Error::from(error).report(false)
        }
        Err(error) => error.exit(),
    }
}

fn run(Cli { command, context }: Cli) -> Result<()> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    if command.needs_threads() {
        // One core is left to the committer, which every write waits for.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads((cores - 1).max(1));
    }
    let runtime = builder.enable_all().build().map_err(Error::io("start"))?;
    let result = runtime.block_on(command.run(&context));
    // A read that is stuck on the disk or on stdin must not hold up the exit.
    runtime.shutdown_background();
    result
}
