//! `memhold serve`: checks the settings, and runs `memhold_server` until a signal comes. With
//! `--detach`, it starts itself again in the background.

pub mod embeddings;
mod settings;
mod tools;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::PathBufValueParser;
use memhold_client::default_data_folder;
use memhold_model::{files, limits};
use memhold_server::{ClusterOptions, Daemon, Options, TlsFiles};
use rustix::process::Signal;
use serde_json::json;
use tracing::level_filters::LevelFilter;

use self::settings::Settings;
use crate::child::Signals;
use crate::daemon_error::failed;
use crate::local::background;
use crate::logging::{self, Format};
use crate::setting::{Setting, optional};
use crate::{Context, Error, Result, listen, output};

const FAILOVER_AFTER: Duration = Duration::from_secs(2);

/// Run the daemon until SIGTERM or Ctrl-C
#[derive(clap::Args)]
pub struct Args {
    /// A TOML file of settings, named as these flags are. Flags and variables go over it
    #[arg(long, value_name = "FILE", env = "MEMHOLD_CONFIG")]
    #[arg(value_parser = optional(PathBufValueParser::new()), default_value = "", hide_default_value = true)]
    config: Setting<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    /// End admin's tokens, and put a new one into the data folder
    #[arg(long)]
    new_admin_token: bool,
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

fn cluster(settings: &Settings, address: &str) -> Result<Option<ClusterOptions>> {
    let Some(database) = settings.postgres.database()? else { return Ok(None) };
    let is_anywhere = address.parse().is_ok_and(|it: SocketAddr| it.ip().is_unspecified());
    if is_anywhere && settings.advertise.is_none() {
        let message = format!("the other daemons cannot reach this one at {address}");
        return Err(Error::usage(message, "say where they can, with --advertise URL"));
    }
    Ok(Some(ClusterOptions {
        database,
        failover_after: settings.failover_after.unwrap_or(FAILOVER_AFTER),
        peer_ca_file: settings.peer_ca_file.clone(),
    }))
}

async fn options(settings: &Settings, data: PathBuf) -> Result<Options> {
    let absolute = |path| std::path::absolute(path).map_err(Error::io("find a file"));
    let tls = match (settings.tls_cert.clone(), settings.tls_key.clone()) {
        (Some(own), Some(key)) => {
            Some(TlsFiles { certificates: absolute(own)?, key: absolute(key)? })
        }
        (None, None) => None,
        _ => {
            let message = "TLS needs a certificate and its key";
            return Err(Error::usage(message, "give both --tls-cert and --tls-key"));
        }
    };
    let address = settings.listen.as_deref().unwrap_or(files::DEFAULT_LISTEN);
    let makes_certificate = settings.tls_auto == Some(true);
    if makes_certificate && tls.is_some() {
        let message = "--tls-auto makes a certificate, and --tls-cert names another";
        return Err(Error::usage(message, "give only one of them"));
    }
    if tls.is_none() && !makes_certificate && settings.allow_plaintext != Some(true) {
        let hint = "give --tls-auto, or --tls-cert and --tls-key, or else --allow-plaintext";
        listen::require_loopback(address, hint).await?;
    }
    let (data, url) = (absolute(data)?, settings.embeddings_url.as_deref());
    Ok(Options {
        embedder: embeddings::model(settings.embeddings.as_ref(), url, &data)?,
        tls,
        makes_certificate,
        advertise: settings.advertise.clone(),
        host_name: whoami::hostname().ok(),
        hosts: settings.hosts(),
        origins: settings.origins(),
        quota_bytes: settings.quota,
        memory_bytes: settings.memory.unwrap_or(limits::MEMORY_BYTES_DEFAULT),
        retention: settings.retention(),
        cluster: cluster(settings, address)?,
        ..Options::new(data, address.to_owned())
    })
}

pub async fn run(context: &Context, mut args: Args) -> Result<()> {
    let mut data = None;
    if let Some(file) = &args.config {
        (args.settings, data) = args.settings.over(file)?;
    }
    let mut options = options(&args.settings, context.data_or(data)?).await?;
    options.renews_admin_token = args.new_admin_token;
    let data = options.data.clone();
    let store = options.cluster.as_ref().map(|it| format!("the log {} from ", it.database.log()));
    let store = format!("{}{}", store.unwrap_or_default(), data.display());
    if args.detach && !args.detached {
        let url = background::detach(&data).await?;
        let log = background::log_file(&data);
        let folder = shlex::try_quote(&data.to_string_lossy()).map(|it| format!(" --data {it}"));
        let folder =
            folder.ok().filter(|_| default_data_folder().as_ref() != Ok(&data)).unwrap_or_default();
        let place = match options.tls.is_some() || options.makes_certificate {
            true => format!("with TLS on {}, and for this machine at {url}", options.listen),
            false => format!("at {url}"),
        };
        let sentence = format!(
            "memhold is serving {store} {place}. Its output goes to {}, and `memhold stop{folder}` stops it.",
            log.display()
        );
        let fields = json!({"address": url, "data": data.to_string_lossy()});
        return output::result(context.json, &fields, &sentence);
    }
    let format = args.settings.log_format.unwrap_or_default();
    logging::start(args.settings.log_level.unwrap_or(LevelFilter::INFO), format);
    match serve(context, &args, options, &store).await {
        // Whatever collects the log should get this line in the same form as the others.
        Err(Error::Refused(why)) if format == Format::Json && !context.json => {
            tracing::error!(reason = why.reason.as_str(), hint = why.hint, "{}", why.message);
            Err(Error::Exit(1))
        }
        served => served,
    }
}

async fn serve(context: &Context, args: &Args, options: Options, store: &str) -> Result<()> {
    let data = options.data.clone();
    let _pid_file = if args.detached { Some(background::become_daemon(&data)?) } else { None };
    if let Some(retention) = options.retention {
        let units = [(24 * 3600, "day"), (3600, "hour"), (60, "minute")];
        let fitting = units.into_iter().find(|(unit, _)| retention.as_secs() >= 2 * unit);
        let (unit, name) = fitting.unwrap_or((1, "second"));
        let span = output::counted((retention.as_secs() / unit) as usize, name);
        tracing::info!("old versions and sources are erased after {span}");
    }
    let mut signals = Signals::catch(&[Signal::TERM, Signal::INT])?;
    let daemon = tokio::select! {
        daemon = Daemon::start(options) => daemon.map_err(failed)?,
        // A long rebuild can be cut short at any point, as a crash would cut it.
        _ = signals.next() => return Ok(()),
    };
    let tools = tools::at(daemon.local_url(), args.settings.origins())
        .map_err(Error::io("start the tools"))?;
    let daemon = daemon.with_tools(tools);
    if args.detached {
        // A background daemon must not keep a project's folder, or its disk, in use.
        std::env::set_current_dir("/").map_err(Error::io("leave the working directory"))?;
    }
    // The daemon serves whether or not anyone reads this.
    let json = context.json || args.settings.log_format == Some(Format::Json);
    let _ = print_address(json, &daemon, &data, store);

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

fn print_address(json: bool, daemon: &Daemon, data: &std::path::Path, store: &str) -> Result<()> {
    let url = daemon.url();
    let token = data.join(files::ADMIN_TOKEN);
    if json {
        return output::json(&json!({"address": url, "data": data.to_string_lossy()}));
    }
    let mut lines = vec![format!("memhold is serving {store} at {url}")];
    if daemon.has_new_token() {
        lines.push(format!("The admin token is in {}", token.display()));
    }
    if !token.exists() {
        lines.push("The admin token is in the folder of the log's first daemon.".into());
        return output::line(&lines.join("\n"));
    }
    lines.push("\nIn another terminal, try:".into());
    if default_data_folder().ok().as_deref() != Some(data) {
        let data = data.to_string_lossy();
        lines
            .push(format!("  export MEMHOLD_DATA={}", shlex::try_quote(&data).unwrap_or_default()));
    }
    lines.push("  memhold append notes/hello.md \"Hello, fleet.\"\n  memhold get notes/hello.md\n  memhold console".into());
    output::line(&lines.join("\n"))
}
