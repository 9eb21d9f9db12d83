//! `memhold bench`: measures a temporary daemon, and never the user's own. `load` times the work.

mod agent;
mod dream;
mod embeddings;
mod isolation;
mod load;
mod recall;
mod scale;
mod search;

use std::time::Duration;

use memhold_client::{Reason, Refusal};

use self::load::{Failure, Measured, Store};
use crate::child::Signals;
use crate::parse::up_to;
use crate::temporary_daemon::TemporaryDaemon;
use crate::{Context, Error, Result, output};

/// Measure a daemon of its own, in a temporary folder under TMPDIR
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    work: Work,
    /// Keep the daemon's log in this database, under a new name, and remove it afterwards
    #[arg(long, global = true, value_name = "URL")]
    postgres: Option<String>,
}

#[derive(clap::Subcommand)]
enum Work {
    #[command(flatten)]
    OnOneDaemon(OnOneDaemon),
    /// Score a model's dreaming on invented notes and transcripts, with every proposal accepted
    Dream(dream::Args),
    /// Time a quiet agent's calls alone, beside each kind of noisy neighbour, and beside them all
    Isolation(isolation::Args),
    /// Score how much of the evidence for your own questions one search shows
    Recall(recall::Args),
    /// Score the order of a search's hits on a data set in BEIR's form, and time it
    Search(search::Args),
}

#[derive(clap::Subcommand)]
enum OnOneDaemon {
    /// Replace pages by compare-and-swap, each writer cycling over 16 of its own
    Write {
        /// How many writes are in flight
        #[arg(long, value_name = "N", default_value_t = 64, value_parser = up_to(1024))]
        writers: usize,
        /// Make a call for each write, and not one stream for all
        #[arg(long)]
        unary: bool,
        /// Have each writer, in a session of its own, append short lines to one page
        #[arg(long, conflicts_with_all = ["bytes", "agents"])]
        one_page: bool,
        /// First write slowly for this long, so as to measure a daemon that has been up for a while
        #[arg(long, value_name = "N", value_parser = seconds, conflicts_with = "one_page")]
        warm_up: Option<Duration>,
        #[command(flatten)]
        size: Size,
        #[command(flatten)]
        run: Run,
    },
    /// Get pages, each reader cycling over 16 of its own
    Read {
        /// How many reads are in flight
        #[arg(long, value_name = "N", default_value_t = 64, value_parser = up_to(1024))]
        readers: usize,
        #[command(flatten)]
        size: Size,
        #[command(flatten)]
        run: Run,
    },
    /// Acquire a lease and release it; the two count as one cycle
    Lease {
        /// How many cycles are in flight
        #[arg(long, value_name = "N", default_value_t = 64, value_parser = up_to(1024))]
        holders: usize,
        #[command(flatten)]
        run: Run,
    },
    /// Time the way from a write to each watcher of its folder
    Watch {
        /// How many watches are open
        #[arg(long, value_name = "N", default_value_t = 1000, value_parser = up_to(4000))]
        watchers: usize,
        /// Writes a second
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = up_to(1000))]
        rate: usize,
        #[command(flatten)]
        run: Run,
    },
    /// Fill a store, kill it, and report its memory, its size on disk and the cost of one call
    Scale {
        /// How many pages to make
        #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = up_to(100_000_000))]
        pages: usize,
        #[command(flatten)]
        size: Size,
        /// How long to time each kind of call
        #[arg(long, value_name = "N", default_value = "5", value_parser = seconds)]
        seconds: Duration,
    },
}

#[derive(clap::Args)]
struct Size {
    /// The size of each page
    #[arg(long, value_name = "N", default_value_t = 1024, value_parser = up_to(load::LARGEST_TEXT))]
    bytes: usize,
}

#[derive(clap::Args)]
struct Run {
    /// How long to measure
    #[arg(long, value_name = "N", default_value = "10", value_parser = seconds)]
    seconds: Duration,
    /// How many agents share the work, each on a connection of its own
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = up_to(1024))]
    agents: usize,
}

fn seconds(text: &str) -> std::result::Result<Duration, String> {
    let span = crate::parse::duration(text)?;
    let is_fit = !span.is_zero() && span <= Duration::from_secs(3600);
    is_fit.then_some(span).ok_or_else(|| "a run lasts more than 0 and at most 3600 seconds".into())
}

fn failed(failure: Failure) -> Error {
    match failure.downcast::<Refusal>() {
        Ok(refusal) => Error::Refused(*refusal),
        Err(other) => Refusal::new(Reason::Other, format!("the run failed: {other}")).into(),
    }
}

pub async fn run(context: &Context, Args { work, postgres }: Args) -> Result<()> {
    // Signals are caught so that the temporary folder is still removed.
    let mut signals = Signals::catch_stops()?;
    let postgres = postgres.as_deref();
    match work {
        Work::Dream(args) => dream::run(args, postgres, &mut signals, context.json).await,
        Work::Isolation(args) => isolation::run(args, postgres, &mut signals, context.json).await,
        Work::Recall(args) => {
            let settings = args.model.settings();
            let work = async |daemon: &mut TemporaryDaemon| {
                recall::run(&daemon.admin, args, context.json).await
            };
            on_daemon(postgres, settings, &mut signals, work).await
        }
        Work::Search(args) => {
            let settings = args.model.settings();
            let work = async |daemon: &mut TemporaryDaemon| {
                search::run(&daemon.admin, args, context.json).await
            };
            on_daemon(postgres, settings, &mut signals, work).await
        }
        Work::OnOneDaemon(work) => {
            let work = async |daemon: &mut _| measure(daemon, work, context.json).await;
            on_daemon(postgres, Vec::new(), &mut signals, work).await
        }
    }
}

/// Starts a daemon for `work`, and afterwards removes it and its log.
async fn on_daemon<T>(
    postgres: Option<&str>,
    mut settings: Vec<(&'static str, String)>,
    signals: &mut Signals,
    work: impl AsyncFnOnce(&mut TemporaryDaemon) -> Result<T>,
) -> Result<T> {
    let log = format!("bench-{:016x}", fastrand::u64(..));
    let mut database = None;
    if let Some(url) = postgres {
        database = Some(crate::postgres::database(url, Some(&log))?);
        settings.extend([("MEMHOLD_POSTGRES", url.into()), ("MEMHOLD_POSTGRES_LOG", log)]);
    }
    let mut daemon = TemporaryDaemon::start(settings).await?;
    let measured = signals.interrupt(work(&mut daemon)).await;
    daemon.kill().await?;
    let removed = database.map_or(Ok(()), |database| database.remove());
    let measured = measured??;
    removed.map_err(|error| crate::daemon_error::failed(error.into()))?;
    Ok(measured)
}

async fn measure(daemon: &mut TemporaryDaemon, work: OnOneDaemon, json: bool) -> Result<()> {
    let (measured, what) = match work {
        OnOneDaemon::Write { writers, unary, one_page: true, run, .. } => {
            let owner = agent::add_all(daemon, 1, unary).await?.remove(0);
            (load::drive(agent::Appender::sessions(&owner, writers)?, run.seconds).await, "appends")
        }
        OnOneDaemon::Write { writers, unary, one_page: false, warm_up, size, run } => {
            let agents = agent::add_all(daemon, run.agents.min(writers), unary).await?;
            let warm_up = warm_up.unwrap_or_default();
            (load::writes(&agents, writers, size.bytes, warm_up, run.seconds).await, "writes")
        }
        OnOneDaemon::Read { readers, size, run } => {
            let agents = agent::add_all(daemon, run.agents.min(readers), false).await?;
            (load::reads(&agents, readers, size.bytes, run.seconds).await, "reads")
        }
        OnOneDaemon::Lease { holders, run } => {
            let agents = agent::add_all(daemon, run.agents.min(holders), false).await?;
            let holders = (0..holders).zip(agents.iter().cycle()).map(agent::Holder::new);
            (load::drive(holders.collect(), run.seconds).await, "lease cycles")
        }
        OnOneDaemon::Watch { watchers, rate, run } => {
            let mut agents = agent::add_all(daemon, 1 + run.agents.min(watchers), false).await?;
            let writer = agents.remove(0);
            let mut watches = Vec::new();
            for agent in agents.iter().cycle().take(watchers) {
                watches.push(agent.client.watch(&writer.folder(), None).await?);
            }
            (load::fan_out(writer, watches, rate as u32, run.seconds).await, "events")
        }
        OnOneDaemon::Scale { pages, size, seconds } => {
            let report = scale::run(daemon, pages, size.bytes, seconds, json).await?;
            return if json { output::json(&report) } else { report.print() };
        }
    };
    let measured = measured.map_err(failed)?;
    let Measured { per_second, p50_us, p99_us, max_us, .. } = measured;
    let times = format!("median {p50_us} µs, p99 {p99_us} µs, slowest {max_us} µs");
    output::result(json, &measured, &format!("{per_second} {what} a second; {times}"))
}
