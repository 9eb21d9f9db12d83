//! The real binary.

use std::fs::{self, File};
use std::ops::Deref;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use super::{Home, in_time};

pub struct Daemon {
    child: Child,
    flags: &'static [&'static str],
    home: Home,
}

impl Deref for Daemon {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}

impl Daemon {
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    pub async fn start_with(flags: &'static [&'static str]) -> Self {
        let home = Home::new();
        Self { child: serve(&home, flags).await, flags, home }
    }

    pub async fn start_again(&mut self) {
        self.child = serve(&self.home, self.flags).await;
    }

    pub fn signal_it(&self, signal: Signal) {
        Home::signal(&self.child, signal);
    }

    /// SIGKILL.
    pub async fn kill(&mut self) {
        self.child.kill().await.unwrap();
    }

    pub async fn crash_and_restart(&mut self) {
        self.kill().await;
        self.start_again().await;
    }

    /// SIGTERM. Returns the exit code.
    pub async fn stop(&mut self) -> Option<i32> {
        Home::signal(&self.child, Signal::TERM);
        in_time(self.child.wait()).await.unwrap().code()
    }

    /// Everything that it has said on stderr, at the most talkative level.
    pub fn trace(&self) -> String {
        fs::read_to_string(self.file("trace")).unwrap()
    }

    pub async fn resident_mib(&self) -> u64 {
        self.memory_mib("VmRSS:").await
    }

    /// The most that it has ever held, where the system says; otherwise what it holds now.
    pub async fn peak_mib(&self) -> u64 {
        self.memory_mib("VmHWM:").await
    }

    async fn memory_mib(&self, field: &str) -> u64 {
        let pid = self.child.id().unwrap().to_string();
        if let Ok(status) = fs::read_to_string(format!("/proc/{pid}/status")) {
            return status
                .split_whitespace()
                .skip_while(|word| *word != field)
                .nth(1)
                .unwrap()
                .parse::<u64>()
                .unwrap()
                / 1024;
        }
        let kib =
            Command::new("ps").args(["-o", "rss=", "-p", &pid]).output().await.unwrap().stdout;
        String::from_utf8(kib).unwrap().trim().parse::<u64>().unwrap() / 1024
    }
}

async fn serve(home: &Home, flags: &[&str]) -> Child {
    let trace = File::options().create(true).append(true).open(home.file("trace")).unwrap();
    let mut command = home.command(&[
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--log-level",
        "trace",
        "--until-stdin-closes",
    ]);
    let mut child = command.args(flags).stderr(trace).spawn().unwrap();
    let greeting =
        in_time(BufReader::new(child.stdout.take().unwrap()).lines().next_line()).await.unwrap();
    let greeting =
        greeting.unwrap_or_else(|| panic!("{}", fs::read_to_string(home.file("trace")).unwrap()));
    assert!(greeting.ends_with(&home.url()), "{greeting}");
    // Waiting for a child closes its stdin, which would stop this one. The pipe closes with the tests.
    std::mem::forget(child.stdin.take().unwrap().into_owned_fd());
    child
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub async fn of(mut command: Command, stdin: impl AsRef<[u8]>) -> Self {
        let mut child = command.spawn().unwrap();
        // The command may refuse its input before it has read it all.
        let _ = child.stdin.take().unwrap().write_all(stdin.as_ref()).await;
        Self::wait(child).await
    }

    pub async fn wait(child: Child) -> Self {
        let output = in_time(child.wait_with_output()).await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn lines(self) -> Vec<Value> {
        self.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let [line] = self.lines().try_into().unwrap();
        line
    }

    /// The one line of JSON on stderr.
    #[track_caller]
    pub fn error(self, code: i32, reason: &str) -> Value {
        assert_eq!(
            (self.code, self.stderr.lines().count(), self.stdout.as_str()),
            (code, 1, ""),
            "{self:?}"
        );
        let error: Value = serde_json::from_str(&self.stderr).unwrap();
        assert_eq!(error["reason"], reason, "{error}");
        assert!(error["message"].is_string() && error["hint"].is_string(), "{error}");
        error
    }
}

impl Home {
    /// `memhold` with this data folder, and none of the tester's own settings.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.program(env!("CARGO_BIN_EXE_memhold"), arguments)
    }

    /// Any program, with `memhold` on its PATH.
    pub fn program(&self, program: &str, arguments: &[&str]) -> Command {
        let binary = std::path::Path::new(env!("CARGO_BIN_EXE_memhold"));
        let path =
            format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command.env_clear().env("PATH", path).env("MEMHOLD_DATA", self.data()).env("TZ", "UTC");
        command.args(arguments).current_dir(self.file("")).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub async fn run(&self, arguments: &[&str]) -> Output {
        Output::of(self.command(arguments), "").await
    }

    /// Runs `memhold --json` with the words of `line`.
    pub async fn ask(&self, line: &str) -> Output {
        self.feed(line, "").await
    }

    pub async fn feed(&self, line: &str, stdin: impl AsRef<[u8]>) -> Output {
        let arguments: Vec<_> = ["--json"].into_iter().chain(line.split(' ')).collect();
        Output::of(self.command(&arguments), stdin).await
    }

    pub fn signal(child: &Child, signal: Signal) {
        kill_process(Pid::from_raw(child.id().unwrap() as i32).unwrap(), signal).unwrap();
    }
}
