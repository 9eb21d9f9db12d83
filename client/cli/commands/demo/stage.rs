//! The demo's own daemon, in a process and a temporary folder of its own.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use memhold_client::{Client, NewAgent, Token};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::{Error, Result};

pub struct Stage {
    /// Dropped before the folder. The daemon also stops when its stdin closes.
    daemon: Child,
    folder: TempDir,
    pub admin: Client,
}

impl Stage {
    pub async fn start() -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("memhold-demo-")
            .tempdir()
            .map_err(Error::io("make a temporary folder"))?;
        let data = folder.path().join("data");
        let daemon = std::env::current_exe().and_then(|program| {
            Command::new(program)
                .args([
                    "serve",
                    "--listen",
                    "127.0.0.1:0",
                    "--log-level",
                    "warn",
                    "--until-stdin-closes",
                    "--data",
                ])
                .arg(&data)
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .kill_on_drop(true)
                .spawn()
        });
        let daemon = daemon.map_err(Error::io("start the demo's daemon"))?;
        let admin = Client::builder().data(data).build()?;
        admin.status().await?;
        Ok(Self { daemon, folder, admin })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A client with a connection of its own.
    pub fn connect(&self, token: &Token, session: &str) -> Result<Client> {
        Ok(Client::builder()
            .data(self.folder().join("data"))
            .token(token.clone())
            .session(session)
            .build()?)
    }

    /// Has `manager` add an agent, and connects as it.
    pub async fn hire(&self, manager: &Client, agent: NewAgent) -> Result<Client> {
        self.connect(&manager.add_agent(agent).await?, "demo")
    }

    pub async fn stop(mut self) -> Result<()> {
        self.daemon.kill().await.map_err(Error::io("stop the demo's daemon"))
    }
}

/// Stands in for a model's turn.
pub async fn think() {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(5..=50))).await;
}
