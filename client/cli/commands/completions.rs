//! `memhold completions`: prints a shell's completion script, made from the flags themselves.

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::{Context, Result, output};

/// Print a script that completes memhold's commands and flags in a shell
///
/// For bash, put `source <(memhold completions bash)` into ~/.bashrc.
#[derive(clap::Args)]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub async fn run(_: &Context, Args { shell }: Args) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "memhold", &mut script);
    output::exact(&String::from_utf8_lossy(&script))
}
