//! What the end-to-end tests share: a daemon as a process or in this one, and proxies that can
//! fail.
//!
//! With `MEMHOLD_TEST_POSTGRES` set to a database's URL, the same tests run with their logs there.
//! A [`Daemon`] is then a follower with a leader behind it, and an [`InProcess`] one leads alone.

mod cluster;
pub mod http;
mod in_process;
mod mcp;
mod model;
mod postgres;
mod process;
mod proxy;
mod raw;
mod tcp_link;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::PathBuf;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use memhold_client::{
    Change, Client, Commit, Event, EventFilter, EventKind, Level, NewAgent, Order, Reason, Refusal,
    Token,
};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Request, Status};
use tonic_types::StatusExt;

pub use self::cluster::Cluster;
pub use self::in_process::{Fault, InProcess};
pub use self::mcp::{AutoStartHome, Mcp, after};
pub use self::model::{Reply, ScriptedModel};
pub use self::postgres::{Postgres, program, suite_database};
pub use self::process::{Daemon, Output, first_line};
pub use self::proxy::Proxy;
pub use self::raw::Raw;
pub use self::tcp_link::TcpLink;

/// One wait may take this long, which only a hung test does. `tests/deadline.py` bounds the whole
/// test.
const DEADLINE: Duration = Duration::from_secs(120);

pub async fn in_time<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, future).await.unwrap()
}

/// Waits until a condition holds.
pub async fn until(mut holds: impl AsyncFnMut() -> bool) {
    in_time(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

/// Waits for a child where nothing can be awaited, as in a `drop`, and kills it at the deadline.
fn wait_or_kill(child: &mut Child) -> ExitStatus {
    let started = Instant::now();
    loop {
        if let Some(status) = child.try_wait().unwrap() {
            return status;
        }
        if started.elapsed() > DEADLINE {
            child.kill().unwrap();
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn refused<T>(result: Result<T, Refusal>, reason: Reason) -> Refusal {
    let Err(refusal) = result else { panic!("it succeeded, and {reason} was expected") };
    assert_eq!(refusal.reason, reason, "{refusal}");
    refusal
}

pub fn reason_of(result: Result<impl Debug, Status>) -> String {
    result.unwrap_err().get_details_error_info().unwrap().reason
}

pub async fn text_of(client: &Client, path: &str) -> Option<String> {
    client.get(path).await.ok().map(|page| page.content)
}

pub async fn create_all(client: &Client, pages: &[(&str, &str)]) {
    client
        .commit(Commit::new(pages.iter().map(|(path, text)| Change::create(*path, *text))))
        .await
        .unwrap();
}

pub fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// A data folder, and clients of whichever daemon serves it.
pub struct Home(TempDir);

impl Home {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn data(&self) -> PathBuf {
        self.file("data")
    }

    /// A path beside the data folder.
    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file beside the data folder, with its folders.
    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.file(name).parent().unwrap()).unwrap();
        std::fs::write(self.file(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.file(name)).ok()
    }

    /// Every file below a folder beside the data folder, by its name within it.
    pub fn tree(&self, name: &str) -> BTreeMap<String, Vec<u8>> {
        let (mut files, mut folders) = (BTreeMap::new(), vec![self.file(name)]);
        while let Some(folder) = folders.pop() {
            for path in
                std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
            {
                match std::fs::read(&path) {
                    Ok(bytes) => drop(files.insert(
                        path.strip_prefix(self.file(name)).unwrap().display().to_string(),
                        bytes,
                    )),
                    Err(_) => folders.push(path),
                }
            }
        }
        files
    }

    /// The name of its log, if that is in PostgreSQL.
    pub fn log_name(&self) -> String {
        let random = self.0.path().file_name().unwrap().to_str().unwrap();
        format!("test{}", random.bytes().map(|byte| format!("{byte:02x}")).collect::<String>())
    }

    /// The files below a folder that hold a text. The data folder stands for the whole store.
    pub fn holding(&self, name: &str, text: &str) -> Vec<String> {
        let mut files = self.tree(name);
        if let Some(url) = suite_database().filter(|_| self.file(name).join("postgres").exists()) {
            files.extend(self.tree("leader"));
            files.insert("PostgreSQL".into(), postgres::contents(&url, &self.log_name()));
        }
        let holds = |(_, bytes): &(_, Vec<u8>)| String::from_utf8_lossy(bytes).contains(text);
        files.into_iter().filter(holds).map(|(name, _)| name).collect()
    }

    pub fn url(&self) -> String {
        std::fs::read_to_string(self.data().join("address")).unwrap().trim().to_owned()
    }

    pub fn admin_token(&self) -> Token {
        Token::parse(&std::fs::read_to_string(self.data().join("admin.token")).unwrap()).unwrap()
    }

    pub fn admin(&self) -> Client {
        Client::builder().data(self.data()).build().unwrap().with_retry_for(DEADLINE)
    }

    pub fn client(&self, token: &Token) -> Client {
        Client::builder()
            .data(self.data())
            .token(token.clone())
            .build()
            .unwrap()
            .with_retry_for(DEADLINE)
    }

    pub async fn agent(&self, name: &str, grants: &[(&str, Level)]) -> Client {
        let agent = grants
            .iter()
            .fold(NewAgent::new(name), |agent, (folder, level)| agent.grant(*folder, *level));
        self.client(&self.admin().add_agent(agent).await.unwrap())
    }

    /// An agent that may create pages anywhere.
    pub async fn writer(&self, name: &str) -> Client {
        self.agent(name, &[("/", Level::Write)]).await
    }

    pub async fn events(&self, kind: EventKind) -> Vec<Event> {
        let events =
            self.admin().events(EventFilter::default().kinds([kind]), Order::OldestFirst).await;
        events.unwrap().collect().await.unwrap()
    }

    /// The whole answer to a GET.
    pub async fn http(&self, path: &str) -> String {
        self.http_with(path, "").await
    }

    pub async fn http_with(&self, path: &str, headers: &str) -> String {
        let host = self.url().replace("http://", "");
        let request = format!("GET {path} HTTP/1.0\r\nHost: {host}\r\n{headers}\r\n");
        let (mut socket, mut answer) = (TcpStream::connect(host).await.unwrap(), String::new());
        socket.write_all(request.as_bytes()).await.unwrap();
        in_time(socket.read_to_string(&mut answer)).await.unwrap();
        answer
    }

    pub async fn channel(&self) -> Channel {
        // As in the client: a default window has no room for the progress marks of unread watches.
        let endpoint = Channel::from_shared(self.url()).unwrap();
        endpoint.initial_connection_window_size(1 << 30).connect().await.unwrap()
    }

    /// For a generated client, with no library in between.
    pub async fn raw(
        &self,
        token: &Token,
    ) -> InterceptedService<Channel, impl tonic::service::Interceptor + Clone + use<>> {
        let bearer = format!("Bearer {}", token.expose());
        InterceptedService::new(self.channel().await, move |mut request: Request<()>| {
            request.metadata_mut().insert("authorization", bearer.parse().unwrap());
            Ok(request)
        })
    }
}
