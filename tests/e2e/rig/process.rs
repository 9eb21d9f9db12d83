//! The real binary, run as a daemon or for one command.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Deref;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use super::{Home, in_time, suite_database};

pub const BINARY: &str = env!("CARGO_BIN_EXE_memhold");

pub struct Daemon {
    child: Child,
    /// On PostgreSQL the daemon follows this leader, which is signalled and restarted with it.
    leader: Option<Child>,
    pub flags: Vec<String>,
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

    pub async fn start_with(flags: &[&str]) -> Self {
        let Some(url) = suite_database() else { return Self::on_files_with(flags).await };
        let home = Home::new();
        // A busy machine must not set off a failover that the test does not expect.
        let own = ["--postgres", &url, "--log", &home.log_name(), "--failover-after", "60s"];
        let flags: Vec<_> = flags.iter().chain(&own).map(|flag| flag.to_string()).collect();
        let leader = Some(home.serve("leader", &flags).await);
        home.put("data/admin.token", home.read("leader/admin.token").unwrap());
        Self { child: home.serve("data", &flags).await, leader, flags, home }
    }

    /// For a test of the log's own files.
    pub async fn on_files() -> Self {
        Self::on_files_with(&[]).await
    }

    pub async fn on_files_with(flags: &[&str]) -> Self {
        let (home, flags) =
            (Home::new(), Vec::from_iter(flags.iter().map(|flag| flag.to_string())));
        Self { child: home.serve("data", &flags).await, leader: None, flags, home }
    }

    pub async fn start_again(&mut self) {
        if let Some(leader) = &mut self.leader {
            *leader = self.home.serve("leader", &self.flags).await;
        }
        self.child = self.home.serve("data", &self.flags).await;
    }

    pub fn send_signal(&self, signal: Signal) {
        self.leader.iter().chain([&self.child]).for_each(|child| Home::signal(child, signal));
    }

    /// Sends SIGKILL.
    pub async fn kill(&mut self) {
        for child in [&mut self.child].into_iter().chain(&mut self.leader) {
            child.kill().await.unwrap();
        }
    }

    pub async fn crash_and_restart(&mut self) {
        self.kill().await;
        self.start_again().await;
    }

    /// Sends SIGTERM, and returns the exit code.
    pub async fn stop(&mut self) -> Option<i32> {
        let mut worst = Some(0);
        for child in [&mut self.child].into_iter().chain(&mut self.leader) {
            Home::signal(child, Signal::TERM);
            let code = in_time(child.wait()).await.unwrap().code();
            worst = if code == Some(0) { worst } else { code };
        }
        worst
    }

    /// Has the daemon serve a new store, which the `restore` with these arguments makes.
    pub async fn restore(&mut self, arguments: &str) -> Value {
        self.stop().await;
        let _ = fs::remove_dir_all(self.file("old"));
        fs::rename(self.data(), self.file("old")).unwrap();
        let mut line = format!("restore {arguments}");
        if let Some(at) = self.flags.iter().position(|flag| flag == "--postgres") {
            fs::remove_dir_all(self.file("leader")).unwrap();
            self.flags[at + 3] += "x";
            line += &format!(" --data leader {}", self.flags[at..at + 4].join(" "));
        }
        let restored = self.ask(&line).await.json();
        if let Some(token) = self.read("leader/admin.token") {
            self.put("data/admin.token", token);
        }
        self.start_again().await;
        restored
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

pub async fn first_line(child: &mut Child) -> Option<String> {
    in_time(BufReader::new(child.stdout.take().unwrap()).lines().next_line()).await.unwrap()
}

impl Home {
    /// Starts a daemon on a folder beside the data folder, or on that.
    pub async fn serve(&self, folder: &str, flags: &[impl AsRef<OsStr>]) -> Child {
        self.serve_with(BINARY, folder, flags).await
    }

    pub async fn serve_with(
        &self,
        binary: &str,
        folder: &str,
        flags: &[impl AsRef<OsStr>],
    ) -> Child {
        let trace = File::options().create(true).append(true).open(self.file("trace")).unwrap();
        let mut command =
            self.program(binary, &["serve", "--listen", "127.0.0.1:0", "--log-level", "trace"]);
        command.env("MEMHOLD_DATA", self.file(folder)).arg("--until-stdin-closes");
        let mut child = command.args(flags).stderr(trace).spawn().unwrap();
        let greeting = first_line(&mut child).await;
        let greeting = greeting.unwrap_or_else(|| panic!("{}", self.read("trace").unwrap()));
        let url = self.read(&format!("{folder}/address")).unwrap();
        assert!(greeting.ends_with(url.trim()), "{greeting}");
        // Waiting for a child closes its stdin, which would stop this one. The pipe closes with the tests.
        std::mem::forget(child.stdin.take().unwrap().into_owned_fd());
        child
    }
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
        let _ = in_time(child.stdin.take().unwrap().write_all(stdin.as_ref())).await;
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
        self.program(BINARY, arguments)
    }

    /// Any program, with `memhold` on its PATH.
    pub fn program(&self, program: &str, arguments: &[&str]) -> Command {
        let binary = std::path::Path::new(BINARY);
        let path =
            format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command.env_clear().env("PATH", path).env("MEMHOLD_DATA", self.data()).env("TZ", "UTC");
        command.env("HOME", self.file("home"));
        command.args(arguments).current_dir(self.file("")).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs a script that may use git and must succeed, and returns its stdout.
    pub async fn sh(&self, script: &str) -> String {
        let mut command = self.program("bash", &["-ec", script]);
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "test");
            command.env(format!("GIT_{role}_EMAIL"), "test@example.com");
        }
        Output::of(command, "").await.ok()
    }

    /// `memhold verify` on its log, wherever that is.
    pub async fn verify(&self) -> Output {
        let url = suite_database().filter(|_| self.data().join("postgres").exists());
        let named = url.map(|url| format!(" --postgres {url} --log {}", self.log_name()));
        self.ask(&format!("verify{}", named.unwrap_or_default())).await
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
