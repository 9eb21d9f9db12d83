//! `bench isolation`: what a quiet agent's calls take beside each kind of noisy neighbour.
//!
//! `quiet` makes the timed calls, `neighbours` says what each neighbour does, and `noise` runs them.
//! Each row has a daemon of its own, so that no neighbour's backlog is charged to the next.

mod neighbours;
mod noise;
mod quiet;
mod raw;

use std::collections::BTreeMap;
use std::time::Duration;

use bytesize::ByteSize;
use clap::ValueEnum;
use memhold_client::{Reason, Refusal};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::Serialize;

use self::neighbours::Neighbour;
use self::noise::{Running, Tally};
use self::quiet::{Figures, Quiet, Timed};
use super::load::Tried;
use crate::child::Signals;
use crate::table::{Row, Table};
use crate::temporary_daemon::TemporaryDaemon;
use crate::{Result, output};

#[derive(clap::Args)]
pub struct Args {
    /// Measure only beside this neighbour; repeat it for several
    #[arg(long, value_name = "NAME")]
    neighbour: Vec<Neighbour>,
    /// How long to measure beside each
    #[arg(long, value_name = "N", default_value = "5", value_parser = super::seconds)]
    seconds: Duration,
    /// The daemon's memory budget, such as 1GiB
    #[arg(long, value_name = "SIZE", value_parser = crate::parse::size)]
    memory: Option<u64>,
}

/// One row. If it failed, it has none of the quiet agent's figures.
#[derive(Default, Serialize)]
struct Report {
    neighbour: String,
    #[serde(flatten)]
    summary: Option<Summary>,
    #[serde(flatten)]
    figures: Option<Figures>,
    noise: BTreeMap<String, Tally>,
    peak_memory_bytes: Option<u64>,
    failure: Option<String>,
}

#[derive(Serialize)]
struct Summary {
    /// The two times are the worst among the write, the get and the renewal.
    p50_us: u64,
    p99_us: u64,
    errors: u64,
    admin_refused: u64,
}

impl Summary {
    fn of(figures: &Figures) -> Self {
        let Figures { write, get, renew, search, status, lease_break, agent_revoke, .. } = figures;
        let errors = |all: &[&Timed]| all.iter().flat_map(|timed| timed.errors.values()).sum();
        Self {
            p50_us: write.p50_us.max(get.p50_us).max(renew.p50_us),
            p99_us: write.p99_us.max(get.p99_us).max(renew.p99_us),
            errors: errors(&[write, get, renew, search]),
            admin_refused: errors(&[status, lease_break, agent_revoke]),
        }
    }
}

impl Row for Report {
    const HEADINGS: &[&str] = &[
        "NEIGHBOUR",
        "P50 MS",
        "P99 MS",
        "SEARCH P99 MS",
        "LAPSED",
        "ERRORS",
        "ADMIN REFUSED",
        "PEAK MEMORY",
        "THE NEIGHBOUR'S CALLS",
    ];

    fn cells(&self) -> Vec<String> {
        let ms = |us: Option<u64>| output::or_dash(us.map(|us| format!("{:.1}", us as f64 / 1e3)));
        let (summary, figures) = (self.summary.as_ref(), self.figures.as_ref());
        let total = |count: fn(&Tally) -> u64| self.noise.values().map(count).sum::<u64>();
        let counts = [
            (total(|it| it.sent), "sent"),
            (total(|it| it.done), "done"),
            (total(|it| it.refused.values().sum()), "refused"),
            (total(|it| it.received), "received"),
        ];
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let counts: Vec<_> = counts.map(|(count, what)| format!("{count} {what}")).collect();
        vec![
            self.neighbour.clone(),
            ms(summary.map(|it| it.p50_us)),
            ms(summary.map(|it| it.p99_us)),
            ms(figures.map(|it| it.search.p99_us)),
            output::or_dash(figures.map(|it| it.leases_lapsed)),
            output::or_dash(summary.map(|it| it.errors)),
            output::or_dash(summary.map(|it| it.admin_refused)),
            output::or_dash(self.peak_memory_bytes.map(ByteSize)),
            self.failure.as_ref().map_or_else(|| counts.join(", "), |why| format!("FAILED: {why}")),
        ]
    }
}

pub async fn run(
    args: Args,
    postgres: Option<&str>,
    signals: &mut Signals,
    json: bool,
) -> Result<()> {
    let rows =
        if args.neighbour.is_empty() { Neighbour::value_variants() } else { &args.neighbour };
    let settings = Vec::from_iter(args.memory.map(|bytes| ("MEMHOLD_MEMORY", bytes.to_string())));
    let progress = output::progress(json, rows.len());
    let mut table = Table::new(json);
    let mut failed = Vec::new();
    for neighbour in rows {
        let row = async |daemon: &mut TemporaryDaemon| row(daemon, *neighbour, args.seconds).await;
        let report = super::on_daemon(postgres, settings.clone(), signals, row).await?;
        table.add(&report)?;
        // A table waits for all its rows, so that its columns line up.
        if json {
            table.flush()?;
        }
        failed.extend(report.failure.map(|why| format!("beside {}, {why}", report.neighbour)));
        progress.inc(1);
    }
    drop(progress);
    table.flush()?;
    if failed.is_empty() {
        Ok(())
    } else {
        Err(Refusal::new(Reason::Other, failed.join("; ")).into())
    }
}

async fn row(daemon: &mut TemporaryDaemon, neighbour: Neighbour, span: Duration) -> Result<Report> {
    // Idle connections need many descriptors. The limit is put back before the next daemon starts,
    // which would inherit it. If it cannot be raised, the neighbour's refusals show that.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let mut report = Report { neighbour: neighbour.name(), ..Report::default() };
    let mut running = Vec::new();
    let mut peak = None;
    let mut measured = tokio::select! {
        measured = measure(daemon, neighbour, span, &mut running, &mut report.noise) => measured,
        () = until_death(daemon, &mut peak) => Err("the daemon died".into()),
    };
    report.peak_memory_bytes = peak.max(peak_memory(daemon));
    if let Some(status) = daemon.exit_status() {
        measured = Err(format!("the daemon died ({status})").into());
    }
    daemon.kill().await?;
    for neighbour in running {
        let stopped = neighbour.stop().await;
        measured = measured.and_then(|figures| stopped.map(|()| figures));
    }
    let _ = setrlimit(Resource::Nofile, files);
    match measured {
        Ok(figures) => {
            report.summary = Some(Summary::of(&figures));
            report.figures = Some(figures);
        }
        Err(why) => report.failure = Some(why.to_string()),
    }
    Ok(report)
}

async fn measure(
    daemon: &TemporaryDaemon,
    neighbour: Neighbour,
    span: Duration,
    running: &mut Vec<Running>,
    tallies: &mut BTreeMap<String, Tally>,
) -> Tried<Figures> {
    let quiet = Quiet::prepare(daemon, span).await?;
    let mut noises = Vec::new();
    for member in neighbour.members() {
        noises.push((member.name(), member.prepare(daemon).await?));
    }
    // What the set-up left to be indexed is not the neighbours' noise.
    let admin = daemon.admin.with_retry_for(Duration::from_secs(600));
    admin.search("caught up", Default::default()).await?;

    quiet.take_lease().await?;
    let mut shared = Vec::new();
    for (name, noise) in noises {
        shared.push((name, noise.tally.clone()));
        running.push(noise.start()?);
    }
    let figures = quiet.run().await?;
    tallies.extend(shared.into_iter().map(|(name, tally)| (name, tally.lock().clone())));
    Ok(figures)
}

fn peak_memory(daemon: &TemporaryDaemon) -> Option<u64> {
    super::scale::memory(daemon, "VmHWM:")
}

/// Notes the daemon's peak memory meanwhile, since that of a dead process cannot be read.
async fn until_death(daemon: &TemporaryDaemon, peak: &mut Option<u64>) {
    while daemon.exit_status().is_none() {
        *peak = peak_memory(daemon).max(*peak);
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
