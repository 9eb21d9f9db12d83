//! memhold as the load sees it: agents with tokens, each of which owns a folder.

use std::time::Duration;

use memhold_client::{Change, Client, Commit, LeaseOptions, NewAgent, Revision, Watch};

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
