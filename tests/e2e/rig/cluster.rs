//! Several real daemons on one log. Each has a link of its own to PostgreSQL, and a proxy whose
//! address stays the same when the daemon is started again.

use std::ops::{Deref, Index, IndexMut};

use futures_util::future::join_all;
use memhold_client::{Client, Token};
use rustix::process::Signal;
use tokio::process::Child;

use super::process::BINARY;
use super::tcp_link::TcpLink;
use super::{DEADLINE, Home, Postgres, Proxy, in_time, until};

pub struct Node {
    child: Child,
    pub database: TcpLink,
    pub proxy: Proxy,
    flags: Vec<String>,
    home: Home,
}

impl Deref for Node {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}

impl Node {
    async fn start(port: u16, more: &[&str], binary: &str) -> Self {
        let (home, database) = (Home::new(), TcpLink::to(port).await);
        let mut flags = vec!["--postgres".to_owned(), Postgres::url_at(database.port)];
        flags.retain(|_| !more.contains(&"--postgres"));
        flags.extend(more.iter().map(|flag| flag.to_string()));
        Self {
            child: home.serve_with(binary, "data", &flags).await,
            proxy: Proxy::start(&home).await,
            database,
            flags,
            home,
        }
    }

    pub async fn start_again(&mut self) {
        self.child = self.home.serve("data", &self.flags).await;
    }

    /// What a start says that fails.
    pub async fn fail_to_start(&self, reason: &str) -> serde_json::Value {
        let line = format!("serve --listen 127.0.0.1:0 --log-level off {}", self.flags.join(" "));
        self.ask(&line).await.error(if reason == "UNAVAILABLE" { 3 } else { 1 }, reason)
    }

    pub fn send_signal(&self, signal: Signal) {
        Home::signal(&self.child, signal);
    }

    pub async fn kill(&mut self) {
        self.child.kill().await.unwrap();
    }

    pub async fn exit_code(&mut self) -> Option<i32> {
        in_time(self.child.wait()).await.unwrap().code()
    }

    pub async fn stop(&mut self) {
        self.send_signal(Signal::TERM);
        assert_eq!(self.exit_code().await, Some(0), "{}", self.read("trace").unwrap());
    }

    /// What it has said, without the routine lines.
    pub fn troubles(&self) -> String {
        let is_routine = |line: &&str| ["TRACE", "DEBUG"].iter().any(|level| line.contains(level));
        let trace = self.read("trace").unwrap();
        Vec::from_iter(trace.lines().filter(|line| !is_routine(line))).join("\n")
    }

    pub fn discard_folder(&self) {
        std::fs::remove_dir_all(self.data()).unwrap();
    }
}

pub struct Cluster {
    pub nodes: Vec<Node>,
    pub token: Token,
}

impl Index<usize> for Cluster {
    type Output = Node;

    fn index(&self, at: usize) -> &Node {
        &self.nodes[at % self.nodes.len()]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, at: usize) -> &mut Node {
        let count = self.nodes.len();
        &mut self.nodes[at % count]
    }
}

impl Cluster {
    /// For a test in which no leader is to be replaced for its silence, however busy the machine is.
    pub const NO_FAILOVER: [&str; 2] = ["--failover-after", "60s"];

    /// Starts them all at once, and checks that exactly one of them made the admin token.
    pub async fn start(server: &Postgres, count: usize, flags: &[&str]) -> Self {
        Self::start_with(BINARY, server, count, flags).await
    }

    /// Starts the daemons of another build. Each is of this one when it is started again.
    pub async fn start_with(binary: &str, server: &Postgres, count: usize, flags: &[&str]) -> Self {
        let nodes = join_all((0..count).map(|_| Node::start(server.port, flags, binary))).await;
        let tokens: Vec<_> =
            nodes.iter().filter_map(|node| node.read("data/admin.token")).collect();
        assert_eq!(tokens.len(), 1);
        Self { token: Token::parse(&tokens[0]).unwrap(), nodes }
    }

    pub async fn add(&mut self, server: &Postgres, flags: &[&str]) -> usize {
        self.nodes.push(Node::start(server.port, flags, BINARY).await);
        self.nodes.len() - 1
    }

    /// Returns admin's client of one daemon only.
    pub fn at(&self, node: usize) -> Client {
        self[node].client(&self.token)
    }

    /// A client of all the daemons, which tries this one first.
    pub fn client(&self, first: usize, token: &Token) -> Client {
        let addresses: Vec<_> =
            (0..self.nodes.len()).map(|at| self[first + at].proxy.address()).collect();
        let client = Client::builder().address(addresses.join(",")).token(token.clone());
        client.build().unwrap().with_retry_for(DEADLINE)
    }

    pub fn admin(&self, first: usize) -> Client {
        self.client(first, &self.token)
    }

    /// The daemon that leads, as the one at `asked` has it.
    pub async fn leader(&self, asked: usize) -> usize {
        let mut found = None;
        until(async || {
            let daemons = self.admin(asked).status().await.unwrap().daemons;
            let leader =
                daemons.into_iter().find(|daemon| daemon.leader).map(|it| it.address + "\n");
            found = self
                .nodes
                .iter()
                .position(|node| leader.is_some() && node.read("data/address") == leader);
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    pub fn redirect_to(&self, server: &Postgres) {
        self.nodes.iter().for_each(|node| node.database.redirect_to(server.port));
    }
}
