//! Runs a daemon for `demo` and `bench`, in a process and a temporary folder of its own. It takes
//! none of the user's settings, so it cannot touch the user's store.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use memhold_client::{Client, NewAgent, Token};
use memhold_model::files;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::local::background;
use crate::{Error, Result};

pub struct TemporaryDaemon {
    /// The process is declared before the folder, so that it is killed first. It also stops when
    /// its stdin closes. A daemon that runs in the background is no child, and has `None`.
    process: Option<Mutex<Child>>,
    folder: TempDir,
    /// The variables that its daemon is started with.
    settings: Vec<(&'static str, String)>,
    pub admin: Client,
}

/// These say how to connect to PostgreSQL, and where its files and the system's authorities are.
fn is_for_postgres(variable: &OsStr) -> bool {
    let name = variable.to_string_lossy();
    name == "HOME" || name.starts_with("PG") || name.starts_with("SSL_CERT_")
}

/// Returns once the daemon has greeted, which it does when it has its port, or has died.
async fn serve(data: &Path, settings: &[(&'static str, String)]) -> Result<Child> {
    let start = async {
        let mut process = Command::new(std::env::current_exe()?)
            .args(["serve", "--listen", "127.0.0.1:0", "--log-level", "warn", "--json"])
            .args(["--until-stdin-closes", "--data"])
            .arg(data)
            // The user's own daemon may be set up by variables.
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| is_for_postgres(name)))
            .envs(settings.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        if let Some(greeting) = process.stdout.as_mut() {
            BufReader::new(greeting).read_line(&mut String::new()).await?;
        }
        Ok(process)
    };
    start.await.map_err(Error::io("start a daemon"))
}

impl TemporaryDaemon {
    pub async fn start(settings: Vec<(&'static str, String)>) -> Result<Self> {
        let mut daemon = Self::unstarted(settings)?;
        daemon.restart().await?;
        daemon.admin.status().await?;
        Ok(daemon)
    }

    /// Starts a daemon that, like its folder, outlives this process.
    pub async fn start_to_keep() -> Result<Self> {
        let mut daemon = Self::unstarted(Vec::new())?;
        background::ensure(&daemon.data()).await?;
        daemon.admin.status().await?;
        daemon.folder.disable_cleanup(true);
        Ok(daemon)
    }

    fn unstarted(settings: Vec<(&'static str, String)>) -> Result<Self> {
        let folder =
            TempDir::with_prefix("memhold-").map_err(Error::io("make a temporary folder"))?;
        let admin = Client::builder().data(folder.path().join("data")).build()?;
        Ok(Self { process: None, folder, settings, admin })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn data(&self) -> PathBuf {
        self.folder().join("data")
    }

    pub fn process_id(&self) -> Option<u32> {
        self.process.as_ref()?.lock().id()
    }

    /// How a daemon that is a child has ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.process.as_ref()?.lock().try_wait().ok()?
    }

    pub fn admin_token(&self) -> Result<Token> {
        let text = std::fs::read_to_string(self.data().join(files::ADMIN_TOKEN));
        Ok(Token::parse(&text.map_err(Error::io("read the temporary daemon's token"))?)?)
    }

    /// A client with a connection of its own.
    pub fn connect(&self, token: &Token, session: &str) -> Result<Client> {
        Ok(Client::builder().data(self.data()).token(token.clone()).session(session).build()?)
    }

    /// Has `manager` add an agent, and connects as it.
    pub async fn add_agent(&self, manager: &Client, agent: NewAgent) -> Result<Client> {
        self.connect(&manager.add_agent(agent).await?, "demo")
    }

    /// Ends the daemon, with SIGKILL if it is a child.
    pub async fn kill(&mut self) -> Result<()> {
        match &mut self.process {
            Some(process) => process.get_mut().kill().await.map_err(Error::io("stop the daemon")),
            None => {
                self.folder.disable_cleanup(false);
                background::stop(&self.data()).await.map(drop)
            }
        }
    }

    pub async fn restart(&mut self) -> Result<()> {
        self.process = Some(Mutex::new(serve(&self.data(), &self.settings).await?));
        Ok(())
    }
}
