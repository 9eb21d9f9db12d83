use std::io;

use memhold_client::{Reason, Refusal, default_data_folder};
use memhold_model::files;
use memhold_server::{Daemon, Options};
use rustix::process::Signal;
use serde_json::json;
use tracing::level_filters::LevelFilter;

use crate::child::Signals;
use crate::local::background;
use crate::{Context, Error, Result, logging, output, parse};

/// Run the daemon until SIGTERM or Ctrl-C
#[derive(clap::Args)]
pub struct Args {
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = files::DEFAULT_LISTEN)]
    listen: String,
    /// Refuse writes once the log has reached this size, such as 10GiB
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    quota: Option<u64>,
    /// How much to say on stderr: off, error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", env = "MEMHOLD_LOG", default_value = "info")]
    log_level: LevelFilter,
    /// Run in the background, and return once it serves; `memhold stop` stops it
    #[arg(long)]
    detach: bool,
    /// This is the process that `--detach` started
    #[arg(long, hide = true)]
    detached: bool,
    /// Stop when stdin closes, so that a daemon started by another program cannot outlive it
    #[arg(long, hide = true)]
    until_stdin_closes: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let data = std::path::absolute(context.data()?).map_err(Error::io("find the data folder"))?;
    if args.detach && !args.detached {
        let (url, log) = (background::detach(&data).await?, background::log_file(&data));
        let sentence = format!(
            "memhold is serving {} at {url}. Its output goes to {}, and `memhold stop` stops it.",
            data.display(),
            log.display()
        );
        let fields = json!({"addr": url, "data": data.to_string_lossy()});
        return output::result(context.json, &fields, &sentence);
    }
    let _pid_file = args.detached.then(|| background::settle(&data)).transpose()?;
    logging::start(args.log_level);

    let mut signals = Signals::catch(&[Signal::TERM, Signal::INT])?;
    let daemon = tokio::select! {
        daemon = Daemon::start(Options { quota_bytes: args.quota, ..Options::new(data.clone(), args.listen) }) => daemon.map_err(failed)?,
        // A long rebuild can be cut short at any point, as a crash would cut it.
        _ = signals.next() => return Ok(()),
    };
    if args.detached {
        // It must not keep a project's folder, or its disk, in use.
        std::env::set_current_dir("/").map_err(Error::io("leave the working directory"))?;
    }
    // The daemon serves whether or not anyone reads this.
    let _ = greet(context, &daemon, &data);

    let orphaned = async {
        if !args.until_stdin_closes {
            std::future::pending::<()>().await;
        }
        let _ = tokio::task::spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())).await;
    };
    let stop = async {
        tokio::select! {
            _ = signals.next() => {}
            () = orphaned => {}
        }
    };
    daemon.serve(stop).await.map_err(failed)
}

fn greet(context: &Context, daemon: &Daemon, data: &std::path::Path) -> Result<()> {
    let (url, token) = (daemon.url(), data.join(files::ADMIN_TOKEN));
    if context.json {
        return output::line(&output::to_json(
            &json!({"addr": url, "data": data.to_string_lossy()}),
        ));
    }
    let mut lines = vec![format!("memhold is serving {} at {url}", data.display())];
    if daemon.has_new_token() {
        lines.push(format!("The admin token is in {}", token.display()));
    }
    lines.push("\nIn another terminal, try:".into());
    if default_data_folder().ok().as_deref() != Some(data) {
        lines.push(format!(
            "  export MEMHOLD_DATA='{}'",
            data.to_string_lossy().replace('\'', r"'\''")
        ));
    }
    lines.push("  memhold append notes/hello.md \"Hello, fleet.\"\n  memhold get notes/hello.md\n  memhold log".into());
    output::line(&lines.join("\n"))
}

pub fn failed(error: memhold_server::Error) -> Error {
    let (reason, hint) = match &error {
        memhold_server::Error::InUse(_) => {
            (Reason::Busy, "use that daemon, or give this one another --data")
        }
        memhold_server::Error::StillServed(_) => {
            (Reason::Busy, "stop it first, or take a backup instead")
        }
        memhold_server::Error::Unrestorable { can_be_salvaged: true, .. } => {
            (Reason::Damaged, "`memhold verify` on it says what --salvage would save")
        }
        memhold_server::Error::Unrestorable { .. } => {
            (Reason::Damaged, "nothing in it can be saved; use another backup")
        }
        memhold_server::Error::NotEmpty(_) => {
            (Reason::Exists, "a restore never overwrites; name a new folder with --data")
        }
        memhold_server::Error::HalfRestored(_) => {
            (Reason::Other, "delete that folder, and restore again")
        }
        memhold_server::Error::Listen { .. } => {
            (Reason::Other, "choose another HOST:PORT with --listen")
        }
        error if error.is_damage() => {
            (Reason::Damaged, "nothing was changed; `memhold verify` says what can be saved")
        }
        _ => (Reason::Other, "remove the cause and start again"),
    };
    Refusal::new(reason, error.to_string()).with_hint(hint).into()
}
