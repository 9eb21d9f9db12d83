//! The run with a page for each contract, and a rogue, a staller and a watcher among the workers.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use indicatif::ProgressBar;
use memhold_client::{
    AssignOptions, Change, Client, LeaseOptions, Level, NewAgent, PageResult, Reason, Revision,
};
use serde::Serialize;

use super::facts::{self, Contract, Fact};
use super::stage::{Stage, think};
use super::{Run, SHARED_FACTS};
use crate::{Error, Result};

const FOLDER: &str = "contracts/";
/// Written last, to tell the watcher that it has seen all there is.
const END: &str = "end.md";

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
    stage: &Stage,
    facts: &[Fact],
    agents: usize,
    progress: &ProgressBar,
) -> Result<Fleet> {
    let (started, contracts) = (Instant::now(), facts::by_contract(facts, FOLDER));
    let orchestrator =
        stage.hire(&stage.admin, NewAgent::new("orchestrator").grant("/", Level::Manage)).await?;
    let names: Vec<_> = (1..=agents).map(|number| format!("agent-{number}")).collect();
    let hire =
        |name: &str| stage.hire(&orchestrator, NewAgent::new(name).grant(FOLDER, Level::Write));
    let workers = try_join_all(names.iter().map(|name| hire(name))).await?;
    let (rogue, staller) = (hire("rogue").await?, hire("staller").await?);
    let watcher = stage.hire(&orchestrator, NewAgent::new("watcher")).await?;

    // The first contract goes to the staller, and to the first worker once the staller has lost it.
    let owners = std::iter::once("staller").chain(names.iter().map(String::as_str).cycle().skip(1));
    let assign = |(contract, owner): (&Contract, _)| {
        let (orchestrator, path) = (&orchestrator, contract.path.clone());
        async move {
            orchestrator.assign(&path, owner, AssignOptions::default().expect_no_owner()).await
        }
    };
    for some in contracts.iter().zip(owners).collect::<Vec<_>>().chunks(256) {
        try_join_all(some.iter().copied().map(assign)).await?;
    }

    let since = watcher.status().await?.revision;
    let thinks = facts.len() <= SHARED_FACTS;
    let work = async |(number, worker): (usize, &Client)| {
        let mut results = Vec::new();
        for contract in contracts.iter().skip(number).step_by(agents).skip(usize::from(number == 0))
        {
            results.extend(record(worker, contract, thinks, progress).await?);
        }
        Ok::<_, Error>(results)
    };
    let stalled = async {
        let (contract, mut tries) = (&contracts[0], Tries::default());
        let lease = staller
            .acquire_lease(&contract.path, LeaseOptions::default().ttl(Duration::from_secs(1)))
            .await?;
        let late =
            Change::append(&contract.path, "written after the lease ended").fence(lease.fence);
        while orchestrator
            .leases(FOLDER)
            .await?
            .collect()
            .await?
            .iter()
            .any(|live| live.fence == lease.fence)
        {
            think().await;
        }
        tries.make(&staller, late.clone(), Reason::LeaseLost).await?;
        orchestrator
            .assign(&contract.path, &names[0], AssignOptions::default().expect_owner("staller"))
            .await?;
        let results = record(&workers[0], contract, thinks, progress).await?;
        tries.make(&staller, late, Reason::LeaseLost).await?;
        Ok((tries, results))
    };
    let writers = async {
        let workers = try_join_all(workers.iter().enumerate().map(work));
        let (results, (fenced, late), foreign) =
            tokio::try_join!(workers, stalled, intrude(&rogue, &contracts))?;
        orchestrator.create(END, "").await?;
        Ok((results.into_iter().flatten().chain(late).collect::<Vec<_>>(), fenced, foreign))
    };
    let ((results, fenced, foreign), seen) = tokio::try_join!(writers, follow(&watcher, since))?;

    let mut pages = Vec::new();
    for page in watcher.list(FOLDER).await?.collect().await? {
        pages.push(watcher.get(&page.path).await?.content);
    }
    let count = facts::count(facts, &pages);
    let distinct: HashSet<_> = seen.iter().map(|(revision, path)| (revision, path)).collect();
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
        watch_missed: results
            .iter()
            .filter(|result| !distinct.contains(&(&result.revision, &result.path)))
            .count(),
        watch_duplicates: seen.len() - distinct.len(),
    })
}

async fn record(
    worker: &Client,
    contract: &Contract,
    thinks: bool,
    progress: &ProgressBar,
) -> Result<Vec<PageResult>> {
    let lease = worker.lease(&contract.path, LeaseOptions::default()).await?;
    let mut results = Vec::new();
    for fact in &contract.facts {
        if thinks {
            think().await;
        }
        results.push(lease.apply(Change::append(&contract.path, fact.entry())).await?);
        progress.inc(1);
    }
    lease.release().await?;
    Ok(results)
}

/// Tries to write every contract, each in the way that would do the most harm at that moment.
async fn intrude(rogue: &Client, contracts: &[Contract]) -> Result<Tries> {
    let mut tries = Tries::default();
    for Contract { path, .. } in contracts {
        let overwrite = match rogue.get(path).await {
            Ok(page) => Change::replace(path, "written by the rogue", page.revision),
            Err(why) if why.reason == Reason::NotFound => {
                Change::create(path, "written by the rogue")
            }
            Err(why) => return Err(why.into()),
        };
        tries.make(rogue, overwrite, Reason::NotOwner).await?;
        tries.make(rogue, Change::append(path, "written by the rogue"), Reason::NotOwner).await?;
    }
    Ok(tries)
}

async fn follow(watcher: &Client, since: Revision) -> Result<Vec<(Revision, String)>> {
    let (mut watch, mut seen) = (watcher.watch("/", Some(since)).await?, Vec::new());
    loop {
        for event in watch.next_commit().await? {
            match event.path.unwrap_or_default() {
                path if path == END => return Ok(seen),
                path => seen.push((event.revision, path)),
            }
        }
    }
}
