//! What a store of many pages costs: in time for each call, in memory, on disk and at a restart.

use std::path::Path;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use memhold_client::{Change, Commit};
use memhold_model::limits;
use serde::Serialize;

use super::agent::{self, Agent};
use super::failed;
use super::load::{self, Measured, Store, Tried, Worker};
use crate::temporary_daemon::TemporaryDaemon;
use crate::{Result, output};

const PAGES_PER_FOLDER: usize = 20;

#[derive(Serialize)]
pub struct Report {
    pages: usize,
    idle_memory_bytes: Option<u64>,
    idle_cpu_us_per_second: Option<u64>,
    filled_per_second: u64,
    text_bytes: u64,
    log_bytes: u64,
    derived_bytes: u64,
    get: Measured,
    write: Measured,
    list: Measured,
    peak_memory_bytes: Option<u64>,
    restart_ms: u64,
    /// This is the time from the restart until the search index had caught up.
    indexed_ms: u64,
}

impl Report {
    pub fn print(&self) -> Result<()> {
        let size = |bytes: Option<u64>| output::or_dash(bytes.map(ByteSize));
        let times = |call: &Measured| format!("median {} µs, p99 {} µs", call.p50_us, call.p99_us);
        let ratio = self.log_bytes as f64 / self.text_bytes as f64;
        output::fields(&[
            ("idle memory", size(self.idle_memory_bytes)),
            ("idle CPU", format!("{} µs a second", output::or_dash(self.idle_cpu_us_per_second))),
            ("filled", format!("{} pages, {} a second", self.pages, self.filled_per_second)),
            ("log", format!("{}, {ratio:.2} times the text", ByteSize(self.log_bytes))),
            ("derived files", size(Some(self.derived_bytes))),
            ("get", times(&self.get)),
            ("write", times(&self.write)),
            ("list", times(&self.list)),
            ("peak memory", size(self.peak_memory_bytes)),
            ("restart", format!("{} ms after kill -9", self.restart_ms)),
            ("indexed", format!("{} ms after it", self.indexed_ms)),
        ])
    }
}

/// Reads the daemon's memory in bytes from `/proc`, which only Linux has.
pub fn memory(daemon: &TemporaryDaemon, field: &str) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", daemon.process_id()?)).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

/// Reads the daemon's CPU time from `/proc`, which only Linux has.
fn cpu_ns(daemon: &TemporaryDaemon) -> Option<u64> {
    let threads = std::fs::read_dir(format!("/proc/{}/task", daemon.process_id()?)).ok()?;
    let spent = |thread: std::fs::DirEntry| {
        let times = std::fs::read_to_string(thread.path().join("schedstat")).ok()?;
        times.split(' ').next()?.parse::<u64>().ok()
    };
    threads.flatten().map(spent).sum()
}

fn bytes_under(path: &Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_under(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

#[derive(Clone, Copy)]
enum Call {
    Get,
    Write,
    List,
}

#[derive(Clone)]
struct Dataset {
    agent: Agent,
    pages: usize,
    bytes: usize,
}

impl Dataset {
    fn folder(&self, page: usize) -> String {
        format!("{}shelf-{}/", self.agent.folder(), page / PAGES_PER_FOLDER)
    }

    fn path(&self, page: usize) -> String {
        format!("{}page-{}.md", self.folder(page), page % PAGES_PER_FOLDER)
    }

    async fn fill(&self, json: bool) -> Result<()> {
        let progress = output::progress(json, self.pages);
        let step = (limits::COMMIT_BYTES / 2 / self.bytes).clamp(1, 500);
        for first in (0..self.pages).step_by(step) {
            let pages = first..self.pages.min(first + step);
            let create = |page| Change::create(self.path(page), load::text(0, self.bytes));
            self.agent.client.commit(Commit::new(pages.clone().map(create))).await?;
            progress.inc(pages.len() as u64);
        }
        Ok(())
    }
}

/// Makes calls on pages that are picked at random, so that no cache is favoured.
struct RandomCalls(Dataset, Call);

impl Worker for RandomCalls {
    async fn step(&mut self) -> Tried<()> {
        let Self(dataset, call) = self;
        let page = fastrand::usize(..dataset.pages);
        let client = &dataset.agent.client;
        match call {
            Call::Get => drop(client.get(&dataset.path(page)).await?),
            // An append needs no base, and has the daemon find both the page and its text.
            Call::Write => drop(client.append(&dataset.path(page), load::text(1, 100)).await?),
            Call::List => drop(client.list(&dataset.folder(page)).await?.collect().await?),
        }
        Ok(())
    }
}

pub async fn run(
    daemon: &mut TemporaryDaemon,
    pages: usize,
    bytes: usize,
    span: Duration,
    json: bool,
) -> Result<Report> {
    let agent = agent::add_all(daemon, 1, false).await?.remove(0);
    // The first wait lets the start's own work end.
    tokio::time::sleep(span).await;
    let before = cpu_ns(daemon);
    tokio::time::sleep(span).await;
    let spent_ns = cpu_ns(daemon).zip(before).map(|(now, then)| now.saturating_sub(then) as f64);
    let idle_cpu_us_per_second = spent_ns.map(|ns| (ns / 1000.0 / span.as_secs_f64()) as u64);
    let idle_memory_bytes = memory(daemon, "VmRSS:");

    let dataset = Dataset { agent, pages, bytes };
    let started = Instant::now();
    dataset.fill(json).await?;
    let filled_per_second = (pages as f64 / started.elapsed().as_secs_f64()) as u64;
    let log_bytes = daemon.admin.status().await?.log_bytes.unwrap_or_default();
    let filled_peak = memory(daemon, "VmHWM:");

    // The kill comes while the tables are furthest behind.
    daemon.kill().await?;
    let started = Instant::now();
    daemon.restart().await?;
    dataset.agent.client.get(&dataset.path(pages - 1)).await?;
    let restart_ms = started.elapsed().as_millis() as u64;

    let client = dataset.agent.client.with_retry_for(Duration::from_secs(3600));
    client.search("caught up", Default::default()).await?;
    let indexed_ms = started.elapsed().as_millis() as u64;

    let time = async |call| load::drive(vec![RandomCalls(dataset.clone(), call)], span).await;
    let get = time(Call::Get).await.map_err(failed)?;
    let list = time(Call::List).await.map_err(failed)?;
    let data = daemon.data();
    let stored_bytes = bytes_under(&data.join("log")) + bytes_under(&data.join("reserve"));
    let derived_bytes = bytes_under(&data).saturating_sub(stored_bytes);
    let write = time(Call::Write).await.map_err(failed)?;
    Ok(Report {
        pages,
        idle_memory_bytes,
        idle_cpu_us_per_second,
        filled_per_second,
        text_bytes: (pages * bytes) as u64,
        log_bytes,
        derived_bytes,
        get,
        write,
        list,
        peak_memory_bytes: filled_peak.max(memory(daemon, "VmHWM:")),
        restart_ms,
        indexed_ms,
    })
}
