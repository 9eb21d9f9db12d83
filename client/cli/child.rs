//! Runs a user's command for `run`, `lease run` and `pool work`. Signals and the exit code pass
//! through, and the command is stopped when the lease or token that it runs under is lost.
//!
//! Commands that must tidy up before they exit also catch their signals here.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use memhold_client::Refusal;
use rustix::fs::Access;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::{Child, Command};
use tokio::signal::unix::{self, SignalKind};

use crate::{Error, Result};

/// How long a command has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);

/// Catches signals. While it exists, they no longer end the process.
pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    /// These signals ask a program to stop.
    pub const STOPS: [Signal; 4] = [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT];

    pub fn catch(signals: &[Signal]) -> Result<Self> {
        let mut caught = Vec::new();
        for signal in signals {
            let stream = unix::signal(SignalKind::from_raw(signal.as_raw()));
            caught.push((*signal, stream.map_err(Error::io("catch signals"))?));
        }
        Ok(Self(caught))
    }

    pub fn catch_stops() -> Result<Self> {
        Self::catch(&Self::STOPS)
    }

    pub async fn next(&mut self) -> Signal {
        std::future::poll_fn(|context| {
            let ready = self.0.iter_mut().find_map(|(signal, stream)| {
                stream.poll_recv(context).is_ready().then_some(*signal)
            });
            ready.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        })
        .await
    }

    /// Runs `work` to its end, unless a signal comes first and so ends the command.
    pub async fn interrupt<T>(&mut self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            done = work => Ok(done),
            signal = self.next() => Err(Error::stopped_by(signal)),
        }
    }
}

/// The exit code that a shell gives a command that a signal ended.
pub fn code_for(signal: i32) -> u8 {
    128_u8.saturating_add(signal as u8)
}

pub fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(words.first().cloned().unwrap_or_default());
    command.args(words.iter().skip(1));
    command
}

/// Checks that a command can be started, before anything is taken on its behalf.
pub fn check(words: &[OsString]) -> Result<()> {
    let program = Path::new(words.first().map_or("".as_ref(), OsString::as_os_str));
    let runs = |file: &Path| file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok();
    let found = match std::env::var_os("PATH").filter(|_| program.components().count() == 1) {
        Some(folders) => std::env::split_paths(&folders).any(|folder| runs(&folder.join(program))),
        // Without a PATH the system has a default of its own.
        None => program.components().count() == 1 || runs(program),
    };
    let name = program.display();
    let message = format!("cannot run {name}: there is no such program, or it is not executable");
    if found { Ok(()) } else { Err(Error::usage(message, "check the command after `--`")) }
}

pub struct Ended {
    pub code: u8,
    /// Why the command was stopped, if it was.
    pub lost: Option<Refusal>,
    /// The last signal that came for this process meanwhile.
    pub signal: Option<Signal>,
}

impl Ended {
    pub fn into_result(self) -> Result<()> {
        match self {
            Self { lost: Some(why), .. } => {
                let message = format!("the command was stopped: {}", why.message);
                let hint = "`memhold log` shows what ended its lease or its token";
                Err(Error::refused(why.reason, message, hint))
            }
            Self { code: 0, .. } => Ok(()),
            Self { code, .. } => Err(Error::Exit(code)),
        }
    }
}

/// Runs a command to its end, or until `lost` comes and it has been stopped.
pub async fn supervise(
    mut command: Command,
    signals: &mut Signals,
    lost: impl Future<Output = Refusal>,
) -> Result<Ended> {
    // A process group lets the command's children be stopped too. But a command in a group of its
    // own cannot read the terminal, so on a terminal it gets none.
    let has_group = !io::stdin().is_terminal();
    if has_group {
        command.process_group(0);
    }
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let mut child = command.spawn().map_err(|error| {
        Error::usage(format!("cannot run {program}: {error}"), "check the command after `--`")
    })?;
    let pid = pid_of(&child);
    // Sending fails only if the command has just ended, so the result is ignored.
    let kill = if has_group { kill_process_group } else { kill_process };
    let send = |signal| pid.map(|pid| kill(pid, signal));

    let mut lost = std::pin::pin!(lost);
    let mut why = None;
    let mut last_signal = None;
    let status = loop {
        tokio::select! {
            status = child.wait() => break status,
            signal = signals.next() => {
                last_signal = Some(signal);
                // A terminal has already sent these to the whole group.
                if has_group || !matches!(signal, Signal::INT | Signal::QUIT) {
                    send(signal);
                }
            }
            lost = &mut lost => {
                why = Some(lost);
                send(Signal::TERM);
                send(Signal::CONT);
                if tokio::time::timeout(GRACE, child.wait()).await.is_err() || has_group {
                    send(Signal::KILL);
                }
                break child.wait().await;
            }
        }
    };
    let status = status.map_err(Error::io("wait for the command"))?;
    let code = status
        .code()
        .map_or_else(|| code_for(status.signal().unwrap_or_default()), |code| code as u8);
    Ok(Ended { code, lost: why, signal: last_signal })
}

fn pid_of(child: &Child) -> Option<Pid> {
    Pid::from_raw(child.id()?.try_into().ok()?)
}
