//! memhold as the load sees it: agents with tokens, each of which owns a folder.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use memhold_client::{Change, Client, Commit, LeaseOptions, NewAgent, Revision, Watch};
use memhold_model::limits;

use super::load::{Store, Tried, Watcher, Worker};
use crate::Result;
use crate::temporary_daemon::TemporaryDaemon;

#[derive(Clone)]
pub struct Agent {
    pub client: Client,
    folder: String,
    is_unary: bool,
}

/// Adds this many agents, each with a connection of its own.
pub async fn add_all(
    daemon: &TemporaryDaemon,
    agents: usize,
    is_unary: bool,
) -> Result<Vec<Agent>> {
    let mut added = Vec::new();
    for number in 0..agents {
        let name = format!("bench-{number}");
        let client =
            daemon.connect(&daemon.admin.add_agent(NewAgent::new(&name)).await?, "bench")?;
        added.push(Agent { client, folder: format!("agents/{name}/"), is_unary });
    }
    Ok(added)
}

impl Store for Agent {
    fn folder(&self) -> String {
        self.folder.clone()
    }

    async fn write(&mut self, path: &str, text: String, base: Option<u64>) -> Tried<u64> {
        let change = match base {
            Some(base) => Change::replace(path, text, Revision(base)),
            None => Change::create(path, text),
        };
        // The client gives a commit that may wait a call of its own.
        let wait = Duration::from_secs(self.is_unary.into());
        let committed = self.client.commit(Commit::from(change).wait(wait)).await?;
        Ok(committed.results.first().ok_or("the commit has no result")?.revision.0)
    }

    async fn read(&mut self, path: &str) -> Tried<usize> {
        Ok(self.client.get(path).await?.content.len())
    }
}

impl Watcher for Watch {
    async fn next(&mut self, watches: &mut Vec<usize>) -> Tried<()> {
        watches.extend(self.next_commit().await?.iter().map(|_| 0));
        Ok(())
    }
}

/// One of the sessions that append to the same page. When that is full, they all go on to a new one.
pub struct Appender {
    agent: Agent,
    /// The lines that all the sessions have sent.
    lines: Arc<AtomicUsize>,
}

impl Appender {
    const LINE_BYTES: usize = 64;

    pub fn sessions(owner: &Agent, count: usize) -> Result<Vec<Self>> {
        let lines = Arc::new(AtomicUsize::new(0));
        let session = |number| {
            let client = owner.client.with_session(&format!("bench-{number}"))?;
            Ok(Self { agent: Agent { client, ..owner.clone() }, lines: lines.clone() })
        };
        (0..count).map(session).collect()
    }
}

impl Worker for Appender {
    async fn step(&mut self) -> Tried<()> {
        let Agent { client, folder, is_unary } = &self.agent;
        let line = self.lines.fetch_add(1, Relaxed);
        let page = line / (limits::PAGE_BYTES / Self::LINE_BYTES);
        let text = super::load::text(line as u64, Self::LINE_BYTES - 1) + "\n";
        let change = Change::append(format!("{folder}journal-{page}.md"), text);
        client.commit(Commit::from(change).wait(Duration::from_secs((*is_unary).into()))).await?;
        Ok(())
    }
}

/// Takes a lease and gives it back.
pub struct Holder {
    client: Client,
    path: String,
}

impl Holder {
    pub fn new((number, agent): (usize, &Agent)) -> Self {
        Self { client: agent.client.clone(), path: format!("{}held-{number}.md", agent.folder) }
    }
}

impl Worker for Holder {
    async fn step(&mut self) -> Tried<()> {
        let lease = self.client.acquire_lease(&self.path, LeaseOptions::default()).await?;
        self.client.release_lease(&self.path, lease.fence).await?;
        Ok(())
    }
}
