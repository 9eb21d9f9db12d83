//! A peer's server: found on the PATH, started on loopback in a temporary folder, killed on drop.

use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::load::Tried;

const START_TIMEOUT: Duration = Duration::from_secs(30);

/// The first of these programs that is on the PATH, or else in one of the folders `also`.
pub fn find(names: &[&str], also: Vec<PathBuf>) -> Tried<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders: Vec<_> = std::env::split_paths(&path).chain(also).collect();
    let mut places = names.iter().flat_map(|name| folders.iter().map(move |at| at.join(name)));
    let missing = || format!("there is no {} on the PATH", names.join(" or ")).into();
    places.find(|place| place.is_file()).ok_or_else(missing)
}

/// What a command prints, if it succeeds.
pub fn output(command: &mut Command) -> Tried<String> {
    let output = command.output()?;
    if !output.status.success() {
        return Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

pub fn version(program: &Path) -> Tried<String> {
    let printed = output(Command::new(program).arg("--version"))?;
    Ok(printed.lines().next().unwrap_or_default().to_owned())
}

pub fn free_port() -> Tried<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

pub struct Server {
    child: Child,
    /// Ends it at once, with any children.
    signal: Signal,
    folder: TempDir,
}

impl Server {
    pub fn start(command: &mut Command, folder: TempDir, signal: Signal) -> Tried<Self> {
        let log = File::create(folder.path().join("output"))?;
        command.current_dir(&folder).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(Self { child: command.spawn()?, signal, folder })
    }

    /// Makes connections, waiting for the server to take them.
    pub async fn connect<C>(
        &mut self,
        count: usize,
        connect: impl AsyncFn() -> Tried<C>,
    ) -> Tried<Vec<C>> {
        let (started, mut connections) = (Instant::now(), Vec::new());
        while connections.len() < count {
            match connect().await {
                Ok(connection) => connections.push(connection),
                Err(why)
                    if self.child.try_wait()?.is_some() || started.elapsed() > START_TIMEOUT =>
                {
                    let said = std::fs::read_to_string(self.folder.path().join("output"))?;
                    return Err(format!("{why}; the server said: {said}").into());
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
        Ok(connections)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Once it has been waited for, its id may be another's.
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process(Pid::from_child(&self.child), self.signal);
            let _ = self.child.wait();
        }
    }
}
