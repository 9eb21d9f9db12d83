//! The run with a page for each contract, and a rogue, a staller and a watcher among the workers.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use indicatif::ProgressBar;
use memhold_client::{
    Change, Claim, Client, Lease, LeaseOptions, Level, NewAgent, OfferOptions, PageResult, Reason,
    Revision,
};
use serde::Serialize;

use super::facts::{self, Contract, Fact};
use super::think;
use super::{Run, SHARED_FACTS};
use crate::temporary_daemon::TemporaryDaemon;
use crate::{Error, Result};

const FOLDER: &str = "contracts/";
/// Written last, to tell the watcher that it has seen all there is.
const END: &str = "agents/orchestrator/end.md";

#[derive(Serialize)]
pub struct Fleet {
    #[serde(flatten)]
    pub run: Run,
    pub contracts: usize,
    pub agents: usize,
    pub strays: usize,
    pub foreign_writes: usize,
    pub foreign_accepted: usize,
    pub fenced_writes: usize,
    pub fenced_accepted: usize,
    /// Acknowledged changes, and what the watcher made of them.
    pub changes: usize,
    pub watched: usize,
    pub watch_missed: usize,
    pub watch_duplicates: usize,
}

impl Fleet {
    pub fn is_sound(&self) -> bool {
        let faults = [
            self.strays,
            self.foreign_accepted,
            self.fenced_accepted,
            self.watch_missed,
            self.watch_duplicates,
        ];
        self.run.kept == self.run.facts && self.watched == self.changes && faults == [0; 5]
    }
}

/// Writes that ought to be refused.
#[derive(Default)]
struct Tries {
    made: usize,
    accepted: usize,
}

impl Tries {
    async fn make(&mut self, client: &Client, change: Change, expected: Reason) -> Result<()> {
        self.made += 1;
        match client.apply(change).await {
            Ok(_) => self.accepted += 1,
            Err(why) if why.reason == expected => {}
            Err(why) => return Err(why.into()),
        }
        Ok(())
    }
}

pub async fn page_each(
    daemon: &TemporaryDaemon,
    facts: &[Fact],
    agents: usize,
    progress: &ProgressBar,
) -> Result<Fleet> {
    let started = Instant::now();
    let contracts = facts::by_contract(facts, FOLDER);
    let manager = NewAgent::new("orchestrator").grant("/", Level::Manage);
    let orchestrator = daemon.add_agent(&daemon.admin, manager).await?;
    let names: Vec<_> = (1..=agents).map(|number| format!("agent-{number}")).collect();
    let add_agent = |name: &str| {
        daemon.add_agent(&orchestrator, NewAgent::new(name).grant(FOLDER, Level::Write))
    };
    let workers = try_join_all(names.iter().map(|name| add_agent(name))).await?;
    let rogue = add_agent("rogue").await?;
    let staller = add_agent("staller").await?;
    let watcher = daemon.add_agent(&orchestrator, NewAgent::new("watcher")).await?;

    let paths = contracts.iter().map(|contract| &contract.path);
    orchestrator.offer(paths, OfferOptions::default()).await?;
    let since = watcher.status().await?.revision;
    // The staller is first in line, and never renews.
    let (_, lease) =
        staller.claim(FOLDER, LeaseOptions::default().ttl(Duration::from_secs(1))).await?;
    let stalled = async {
        let late = Change::append(&lease.path, "written after the lease ended");
        let is_stalled = |live: &Lease| live.fence == lease.fence;
        while orchestrator.leases(FOLDER).await?.collect().await?.iter().any(is_stalled) {
            think().await;
        }
        let mut tries = Tries::default();
        tries.make(&staller, late.clone().fence(lease.fence), Reason::LeaseLost).await?;
        tries.make(&staller, late, Reason::NotOwner).await?;
        Ok(tries)
    };

    let by_path: HashMap<_, _> =
        contracts.iter().map(|contract| (&contract.path, &contract.facts)).collect();
    let work = async |worker: &Client| {
        let mut results = Vec::new();
        while let Some(claim) = worker.next_claim(FOLDER, LeaseOptions::default()).await? {
            let own = by_path.get(&claim.work().path).map_or(&[][..], |facts| facts);
            results.extend(record(claim, own, facts.len() <= SHARED_FACTS, progress).await?);
        }
        Ok::<_, Error>(results)
    };
    let writers = async {
        let workers = try_join_all(workers.iter().map(work));
        let (results, fenced, foreign) =
            tokio::try_join!(workers, stalled, intrude(&rogue, &contracts))?;
        orchestrator.create(END, "").await?;
        Ok((results.into_iter().flatten().collect::<Vec<_>>(), fenced, foreign))
    };
    let ((results, fenced, foreign), seen) = tokio::try_join!(writers, follow(&watcher, since))?;

    let mut pages = Vec::new();
    for page in watcher.list(FOLDER).await?.collect().await? {
        pages.push((page.path.clone(), watcher.get(&page.path).await?.content));
    }
    let count = facts::count_filed(&contracts, &pages);
    let distinct: HashSet<_> = seen.iter().map(|(revision, path)| (revision, path)).collect();
    let missed = results.iter().filter(|it| !distinct.contains(&(&it.revision, &it.path)));
    Ok(Fleet {
        run: Run::new("a memhold page for each contract", facts.len(), count.kept, 0, started),
        contracts: contracts.len(),
        agents,
        strays: count.strays,
        foreign_writes: foreign.made,
        foreign_accepted: foreign.accepted,
        fenced_writes: fenced.made,
        fenced_accepted: fenced.accepted,
        changes: results.len(),
        watched: seen.len(),
        watch_missed: missed.count(),
        watch_duplicates: seen.len() - distinct.len(),
    })
}

async fn record(
    claim: Claim,
    facts: &[Fact],
    thinks: bool,
    progress: &ProgressBar,
) -> Result<Vec<PageResult>> {
    let mut results = Vec::new();
    for fact in facts {
        if thinks {
            think().await;
        }
        let change = Change::append_under(&claim.work().path, fact.heading(), fact.item());
        results.push(claim.lease().apply(change).await?);
        progress.inc(1);
    }
    claim.done().await?;
    Ok(results)
}

/// Tries to write every contract, each in the way that would do the most harm at that moment.
async fn intrude(rogue: &Client, contracts: &[Contract]) -> Result<Tries> {
    let text = "written by the rogue";
    let mut tries = Tries::default();
    for Contract { path, .. } in contracts {
        let overwrite = match rogue.get(path).await {
            Ok(page) => Change::replace(path, text, page.revision),
            Err(why) if why.reason == Reason::NotFound => Change::create(path, text),
            Err(why) => return Err(why.into()),
        };
        tries.make(rogue, overwrite, Reason::NotOwner).await?;
        tries.make(rogue, Change::append(path, text), Reason::NotOwner).await?;
    }
    Ok(tries)
}

async fn follow(watcher: &Client, since: Revision) -> Result<Vec<(Revision, String)>> {
    let mut watch = watcher.watch("/", Some(since)).await?;
    let mut seen = Vec::new();
    loop {
        for event in watch.next_commit().await? {
            match event.path.unwrap_or_default() {
                path if path == END => return Ok(seen),
                path => seen.push((event.revision, path)),
            }
        }
    }
}
