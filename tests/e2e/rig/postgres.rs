//! Real PostgreSQL servers on loopback, each a test's own.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use super::{in_time, until, wait_or_kill};

const NOBODY: u32 = 65534;

/// Where the whole suite keeps its logs, if not in files.
pub fn suite_database() -> Option<String> {
    std::env::var("MEMHOLD_TEST_POSTGRES").ok()
}

/// Debian keeps the server's programs off the PATH.
pub fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = std::env::var_os("PATH").unwrap();
    let folders = std::env::split_paths(&path).chain(versions.map(|it| it.path().join("bin")));
    let mut found = folders.chain(["/usr/sbin".into()]).map(|folder| folder.join(name));
    found.find(|file| file.is_file()).unwrap_or_else(|| panic!("no {name}; `tests/run` sets it up"))
}

/// Neither PostgreSQL nor PgBouncer runs as root.
fn unprivileged(name: &str, folder: &Path) -> Command {
    let mut command = Command::new(program(name));
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(folder, Some(NOBODY), Some(NOBODY)).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder).env_clear().env("LC_ALL", "C");
    command
}

fn output(command: &mut Command) -> Vec<u8> {
    // A file never fills up as a pipe does, so nothing has to be read during the wait.
    let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
    command.stdout(files[0].try_clone().unwrap()).stderr(files[1].try_clone().unwrap());
    let status = wait_or_kill(&mut command.spawn().unwrap());
    let [stdout, stderr] = files.map(|mut file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
        bytes
    });
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    stdout
}

/// All that a log's rows hold, with the bytes beyond ASCII escaped.
pub fn contents(url: &str, log: &str) -> Vec<u8> {
    let of = format!("WHERE log = (SELECT log FROM memhold.logs WHERE name = '{log}')");
    let query = format!(
        "SELECT encode(body, 'escape') FROM memhold.texts {of} UNION ALL
         SELECT encode(records, 'escape') FROM memhold.batches {of}"
    );
    output(Command::new(program("psql")).args(["-XAt", url, "-c", &query]))
}

/// A server, or a pooler in front of one.
pub struct Postgres {
    folder: TempDir,
    pub port: u16,
    addresses: String,
    child: Option<Child>,
    /// The processes that `freeze` has stopped.
    frozen: Vec<Pid>,
    /// What ends it at once. PostgreSQL sets a handler for SIGQUIT, which also ends its backends.
    /// PgBouncer sets none, so it ignores that signal if the tests are a script's background job.
    crash_signal: Signal,
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

impl Postgres {
    fn new() -> Self {
        let (folder, addresses) = (TempDir::new().unwrap(), "127.0.0.1".into());
        Self {
            folder,
            port: 0,
            addresses,
            child: None,
            frozen: Vec::new(),
            crash_signal: Signal::QUIT,
        }
    }

    fn run(&self, name: &str, arguments: &str) {
        output(unprivileged(name, self.folder.path()).args(arguments.split(' ')));
    }

    fn initialized() -> Self {
        let server = Self::new();
        server.run("initdb", "-D data --no-sync --auth=trust --username=test --encoding=UTF8");
        server
    }

    pub async fn start() -> Self {
        let mut server = Self::initialized();
        server.start_again().await;
        server
    }

    /// A server that also lets in the test's own hosts, at this address of their network.
    pub async fn start_also_at(address: &str) -> Self {
        let mut server = Self::initialized();
        server.addresses += &format!(",{address}");
        server.put("pg_hba.conf", b"host all all samenet trust");
        server.start_again().await;
        server
    }

    /// A streaming standby, which its primary knows as `standby`.
    pub async fn standby(&self) -> Self {
        let (mut standby, from) = (Self::new(), self.url() + "?application_name=standby");
        standby.run("pg_basebackup", &format!("-D data -R --no-sync --checkpoint=fast -d {from}"));
        standby.start_again().await;
        until(async || self.sql("SELECT state FROM pg_stat_replication").await == ["streaming"])
            .await;
        standby
    }

    /// PgBouncer in transaction mode, with fewer connections than the daemons have.
    pub async fn pooler(&self) -> Self {
        let mut pooler = Self::new();
        pooler.crash_signal = Signal::KILL;
        let folder = pooler.folder.path().to_owned();
        fs::write(folder.join("users"), "\"test\" \"\"\n").unwrap();
        let command = |port| {
            let settings = format!(
                "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
                 listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = users\n\
                 pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n",
                self.port
            );
            fs::write(folder.join("pooler.ini"), settings).unwrap();
            let mut command = unprivileged("pgbouncer", &folder);
            command.arg("pooler.ini");
            command
        };
        pooler.launch(command, "process up").await;
        pooler
    }

    /// Starts it on another port each time, since another test may have taken the last.
    pub async fn start_again(&mut self) {
        let (folder, addresses) = (self.folder.path().to_owned(), self.addresses.clone());
        let command = |port: u16| {
            let mut command = unprivileged("postgres", &folder);
            command.args(["-D", "data", "-h", &addresses, "-k", "", "-p", &port.to_string()]);
            // No test cuts the power, and a start after a crash would sync every file.
            command.args(["--fsync=off", "--shared_buffers=32MB"]);
            command
        };
        self.launch(command, "is ready to accept").await;
    }

    async fn launch(&mut self, command: impl Fn(u16) -> Command, ready: &str) {
        let trace = self.folder.path().join("trace");
        for _ in 0..5 {
            self.port =
                std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let child = command(self.port).stderr(File::create(&trace).unwrap()).spawn().unwrap();
            let (child, is_ready) =
                (self.child.insert(child), || fs::read_to_string(&trace).unwrap().contains(ready));
            until(async || is_ready() || child.try_wait().unwrap().is_some()).await;
            if is_ready() {
                return;
            }
        }
        panic!("{}", fs::read_to_string(trace).unwrap());
    }

    /// Stops it without a checkpoint, and without waiting for a standby.
    pub fn crash(&mut self) {
        self.thaw();
        if let Some(mut child) = self.child.take() {
            let _ = kill_process(Pid::from_child(&child), self.crash_signal);
            wait_or_kill(&mut child);
        }
    }

    /// Stops all its processes. The system still accepts connections for them.
    pub async fn freeze(&mut self) {
        let (client, first) =
            (self.connect("test").await, Pid::from_child(self.child.as_ref().unwrap()));
        // Once the first process has stopped, no other can start.
        kill_process(first, Signal::STOP).unwrap();
        let rows = client.query("SELECT pid FROM pg_stat_activity", &[]).await.unwrap();
        self.frozen =
            rows.iter().filter_map(|row| Pid::from_raw(row.get(0))).chain([first]).collect();
        self.frozen.retain(|pid| kill_process(*pid, Signal::STOP).is_ok());
    }

    pub fn thaw(&mut self) {
        self.frozen.drain(..).for_each(|pid| kill_process(pid, Signal::CONT).unwrap_or(()));
    }

    pub async fn promote(&self) {
        assert_eq!(self.sql("SELECT pg_promote()").await, ["t"]);
    }

    /// Writes a file of the server's own, such as `pg_hba.conf`.
    pub fn put(&self, name: &str, bytes: &[u8]) {
        use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
        let data = self.folder.path().join("data");
        let mut options = File::options();
        let mut file = options
            .create(true)
            .write(true)
            .truncate(true)
            .mode(0o600)
            .open(data.join(name))
            .unwrap();
        file.write_all(bytes).unwrap();
        std::os::unix::fs::fchown(file, Some(data.metadata().unwrap().uid()), None).unwrap();
    }

    pub async fn set(&self, name: &str, value: &str) {
        self.sql(&format!("ALTER SYSTEM SET {name} = '{value}'")).await;
        self.sql("SELECT pg_reload_conf()").await;
        until(async || self.sql(&format!("SHOW {name}")).await == [value]).await;
    }

    pub fn url_at(port: u16) -> String {
        format!("postgres://test@127.0.0.1:{port}/postgres")
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    pub async fn connect(&self, application: &str) -> Client {
        let url = format!("{}?application_name={application}", self.url());
        let (client, connection) = in_time(tokio_postgres::connect(&url, NoTls)).await.unwrap();
        tokio::spawn(connection);
        client
    }

    /// Returns the first column of the query's rows.
    pub async fn sql(&self, query: &str) -> Vec<String> {
        let replies = in_time(self.connect("test").await.simple_query(query)).await.unwrap();
        let first = |reply| match reply {
            SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or_default().to_owned()),
            _ => None,
        };
        replies.into_iter().filter_map(first).collect()
    }
}
