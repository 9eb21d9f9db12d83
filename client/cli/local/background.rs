//! Starts, finds and stops a daemon that outlives whatever started it, for `mcp`, `hook`, `serve
//! --detach` and `stop`. A process id counts only while its file is locked.

use std::fs::{self, File, TryLockError};
use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use memhold_client::{Reason, Refusal, default_data_folder};
use memhold_model::files;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;

use crate::{Error, Result};

const POLL: Duration = Duration::from_millis(10);
/// A daemon that is paused or stuck never acts on the signal to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);
/// The daemon's output file is emptied at a start that finds it larger than this.
const LOG_BYTES: u64 = 8 << 20;

pub fn log_file(data: &Path) -> PathBuf {
    data.join("local/daemon.log")
}

fn pid_file(data: &Path) -> PathBuf {
    data.join("local/daemon.pid")
}

fn memhold(data: &Path) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe().map_err(Error::io("find memhold"))?);
    command.env("MEMHOLD_DATA", data).env_remove("MEMHOLD_TOKEN");
    command.stdin(Stdio::null()).stdout(Stdio::null());
    Ok(command)
}

/// Starts the folder's daemon unless it is running.
///
/// The start is left to `serve --detach`, which then exits. So the daemon is no descendant of this
/// process, and survives an editor that kills the whole tree below it.
pub async fn ensure(data: &Path) -> Result<()> {
    if files::served_address(data).is_ok() {
        return Ok(());
    }
    let is_usual = default_data_folder().is_ok_and(|usual| usual == data)
        && TcpListener::bind(files::DEFAULT_LISTEN).is_ok();
    let listen = if is_usual { files::DEFAULT_LISTEN } else { "127.0.0.1:0" };
    let mut command = memhold(data)?;
    // Settings in variables are for a daemon that someone starts on purpose: one may erase old text.
    command.env_clear().env("MEMHOLD_DATA", data);
    command.args(["serve", "--detach", "--json", "--listen", listen]).stderr(Stdio::piped());
    let child = command.process_group(0).spawn().map_err(Error::io("start the daemon"))?;
    let output = child.wait_with_output().await.map_err(Error::io("start the daemon"))?;
    if files::served_address(data).is_ok() {
        return Ok(());
    }
    let silent = Refusal::new(Reason::Unavailable, "the daemon did not start");
    Err(last_error(&String::from_utf8_lossy(&output.stderr)).unwrap_or(silent).into())
}

/// Runs this process's command line again in the background, and returns the daemon's URL.
pub async fn detach(data: &Path) -> Result<String> {
    // When several processes get here together, the first starts the daemon and the rest find it.
    let _turn = super::lock(super::folder(data, "")?.join("start.lock")).await?;
    if let Ok(url) = files::served_address(data) {
        let hint = "use that daemon, or stop it to start one with other flags";
        return Err(Error::refused(
            Reason::Busy,
            format!("a daemon is already serving, at {url}"),
            hint,
        ));
    }
    let path = log_file(data);
    let old_bytes = fs::metadata(&path).map_or(0, |file| file.len());
    let old_bytes = if old_bytes > LOG_BYTES { 0 } else { old_bytes };
    let log = File::options().create(true).append(true).open(&path);
    let log = log.map_err(Error::io("open the log"))?;
    log.set_len(old_bytes).map_err(Error::io("open the log"))?;
    let mut command = memhold(data)?;
    command.args(std::env::args_os().skip(1)).arg("--detached").stderr(log);
    let mut child = command.spawn().map_err(Error::io("start the daemon"))?;
    loop {
        if let Ok(url) = files::served_address(data) {
            return Ok(url);
        }
        if tokio::time::timeout(POLL, child.wait()).await.is_ok() {
            let said = fs::read(&path).unwrap_or_default();
            let said = String::from_utf8_lossy(said.get(old_bytes as usize..).unwrap_or_default());
            let silent = Refusal::new(Reason::Unavailable, "the daemon ended without a word")
                .with_hint(format!("its output is in {}", path.display()));
            return Err(last_error(&said).unwrap_or(silent).into());
        }
    }
}

/// The failure that a process of ours reported last, in either of its forms.
pub fn last_error(output: &str) -> Option<Refusal> {
    let mut lines = output.lines().rev();
    let mut hint = "";
    lines.find_map(|line| {
        let refusal = |reason: &str, message: &str, hint: &str| {
            Some(Refusal::new(Reason::from_word(reason)?, message).with_hint(hint))
        };
        if let Ok(fields) = serde_json::from_str::<serde_json::Value>(line) {
            let [reason, message, hint] =
                ["reason", "message", "hint"].map(|it| fields[it].as_str());
            return refusal(reason?, message?, hint?);
        }
        hint = line.strip_prefix("hint: ").unwrap_or(hint);
        let (reason, message) = line.strip_prefix("error: ")?.split_once(": ")?;
        refusal(reason, message, hint)
    })
}

/// Detaches this process from its terminal, and writes its id to a file. The id counts for as long
/// as the returned file is open.
pub fn become_daemon(data: &Path) -> Result<File> {
    let become_daemon = || {
        rustix::process::setsid()?;
        let mut file = File::options().create(true).append(true).open(pid_file(data))?;
        file.try_lock().map_err(|_| io::Error::other("another daemon is starting or stopping"))?;
        file.set_len(0)?;
        io::Write::write_all(&mut file, format!("{}\n", std::process::id()).as_bytes())?;
        Ok(file)
    };
    become_daemon().map_err(Error::io("go into the background"))
}

/// The daemon that is running in the background. An unlocked file's number may be another program's.
fn running(data: &Path) -> Option<Pid> {
    let file = File::open(pid_file(data)).ok()?;
    let Err(TryLockError::WouldBlock) = file.try_lock_shared() else { return None };
    Pid::from_raw(io::read_to_string(file).ok()?.trim().parse().ok().filter(|pid| *pid > 1)?)
}

/// Returns whether there was one to stop.
pub async fn stop(data: &Path) -> Result<bool> {
    let Some(pid) = running(data) else { return Ok(false) };
    kill_process(pid, Signal::TERM).map_err(|error| Error::io("stop the daemon")(error.into()))?;
    let asked = Instant::now();
    while running(data).is_some() {
        if asked.elapsed() >= STOP_TIMEOUT {
            let message = "the daemon was told to stop a minute ago, and is still running";
            let hint = format!("wait for it, or end it with `kill -KILL {}`", pid.as_raw_nonzero());
            return Err(Error::refused(Reason::Unavailable, message, &hint));
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(true)
}
