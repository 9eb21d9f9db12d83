//! Failovers between three hosts, each a network namespace, while every link loses packets.
//! `tests/faults hosts` runs this, as root and in a network of its own.

use std::process::Stdio;
use std::time::{Duration, Instant};

use memhold_client::{Client, EventKind, Token};
use rustix::process::Signal;
use tokio::process::{Child, Command};

use super::count;
use crate::chaos::Load;
use crate::rig::{Home, Postgres, first_line, seconds, until};

/// PostgreSQL and the clients are at this end of the bridge.
const DATABASE: &str = "10.78.0.1";
const PORT: u16 = 7411;
/// One in this many packets is lost, on its way into a host and again on its way out of one.
const LOSS: u32 = 100;

/// Each fault, and the rules by which the leader's host then drops packets.
const FAULTS: [(&str, &[&str]); 7] = [
    ("killed", &[]),
    ("paused", &[]),
    ("cut off from everything", &["in", "out"]),
    ("its packets to PostgreSQL lost", &["out ip daddr 10.78.0.1 tcp sport != 7411"]),
    ("PostgreSQL's packets to it lost", &["in ip saddr 10.78.0.1 tcp dport != 7411"]),
    ("packets to its port lost", &["in tcp dport 7411"]),
    ("packets from its port lost", &["out tcp sport 7411"]),
];

struct Host {
    address: String,
    network: String,
    home: Home,
    daemon: Option<Child>,
    _holder: Child,
}

impl Host {
    async fn new(number: usize) -> Self {
        let mut holder = Command::new("unshare");
        let holder =
            holder.args(["--net", "cat"]).stdin(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let (pid, home, address) =
            (holder.id().unwrap(), Home::new(), format!("10.78.0.{}", number + 2));
        let network = format!("/proc/{pid}/ns/net");
        let namespace = |path: &str| std::fs::read_link(path).unwrap();
        until(async || namespace(&network) != namespace("/proc/self/ns/net")).await;
        home.sh(&format!(
            "ip link add host{number} type veth peer name wire netns {pid}
             ip link set host{number} master office up
             nsenter --net={network} sh -ec 'ip address add {address}/24 dev wire; ip link set wire up'"
        ))
        .await;
        let host = Self { address, network, home, daemon: None, _holder: holder };
        host.drop_packets(&[]).await;
        host
    }

    /// Packets are dropped at the bridge's end of the wire, so that their sender is told nothing.
    async fn drop_packets(&self, rules: &[&str]) {
        let (table, address) =
            (format!("bridge host{}", self.address.replace('.', "_")), &self.address);
        let mut script = format!("add table {table}; flush table {table};");
        for (chain, hook, end) in [("in", "postrouting", "daddr"), ("out", "prerouting", "saddr")] {
            script +=
                &format!("add chain {table} {chain}_ {{ type filter hook {hook} priority 0; }};");
            let loss = format!("numgen random mod {LOSS} == 0");
            for rule in rules.iter().filter_map(|rule| rule.strip_prefix(chain)).chain([&*loss]) {
                script += &format!("add rule {table} {chain}_ ip {end} {address} {rule} drop;");
            }
        }
        self.home.sh(&format!("nft '{script}'")).await;
    }

    fn url(&self) -> String {
        format!("http://{}:{PORT}", self.address)
    }

    /// A start fails if PostgreSQL is slow to answer, and a supervisor would then try again.
    async fn start(&mut self, server: &Postgres) {
        let (network, listen) =
            (format!("--net={}", self.network), format!("{}:{PORT}", self.address));
        let url = format!("postgres://test@{DATABASE}:{}/postgres?sslmode=disable", server.port);
        let flags = ["serve", "--allow-plaintext", "--listen", &listen, "--postgres", &url];
        for _ in 0..3 {
            let trace =
                std::fs::File::options().create(true).append(true).open(self.home.file("trace"));
            let mut command = self.home.program("nsenter", &[&network, "memhold"]);
            let mut daemon = command.args(flags).stderr(trace.unwrap()).spawn().unwrap();
            if first_line(&mut daemon).await.is_some() {
                return self.daemon = Some(daemon);
            }
        }
        panic!("{}", self.home.read("trace").unwrap());
    }
}

fn client(hosts: &[Host], first: usize, token: &Token) -> Client {
    let urls = Vec::from_iter((0..hosts.len()).map(|at| hosts[(first + at) % hosts.len()].url()));
    let client = Client::builder().address(urls.join(",")).token(token.clone());
    client.build().unwrap().with_retry_for(seconds(120))
}

/// Returns the leader, once every daemon is ready.
async fn settled(hosts: &mut [Host], token: &Token) -> usize {
    let mut leader = None;
    for at in 0..hosts.len() {
        let client = client(&hosts[at..=at], 0, token);
        until(async || {
            let daemons = client.status().await.map(|status| status.daemons).unwrap_or_default();
            leader = hosts
                .iter()
                .position(|host| daemons.iter().any(|it| it.leader && it.address == host.url()));
            let is_well =
                daemons.iter().filter(|it| it.live && it.leader_trouble.is_none()).count() == 3;
            for host in hosts.iter_mut() {
                let has_ended = host.daemon.as_mut().unwrap().try_wait().unwrap();
                assert!(has_ended.is_none(), "{}", host.home.read("trace").unwrap());
            }
            is_well && leader.is_some()
        })
        .await;
    }
    leader.unwrap()
}

fn summary(waits: &mut [Duration]) -> String {
    waits.sort();
    let late = waits.iter().filter(|wait| **wait > seconds(5)).count();
    format!(
        "median {:.2?}, at most {:.2?}, {late} over 5 s",
        waits[waits.len() / 2],
        waits[waits.len() - 1]
    )
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it needs root, and a network of its own"]
async fn failovers_between_hosts_lose_nothing() {
    let rounds = std::env::var("MEMHOLD_FAILOVERS").map_or(14, |rounds| rounds.parse().unwrap());
    let bridge = format!("ip link add office type bridge; ip address add {DATABASE}/24 dev office");
    Home::new()
        .sh(&format!("[ $(ip -o link | wc -l) = 1 ]; {bridge}; ip link set office up"))
        .await;
    let server = Postgres::start_also_at(DATABASE).await;
    let mut hosts = [Host::new(0).await, Host::new(1).await, Host::new(2).await];
    for host in &mut hosts {
        host.start(&server).await;
    }
    let token = hosts[0].home.admin_token();
    let load = Load::start(|number| client(&hosts, number as usize, &token)).await;
    let (mut random, mut waits) =
        (fastrand::Rng::with_seed(1), [const { [Vec::new(), Vec::new()] }; 7]);

    for round in 0..rounds {
        let (leader, kind) = (settled(&mut hosts, &token).await, round % FAULTS.len());
        load.progress(random.usize(10..200)).await;
        let host = &mut hosts[leader];
        match FAULTS[kind] {
            ("killed", _) => host.daemon.take().unwrap().kill().await.unwrap(),
            ("paused", _) => Home::signal(host.daemon.as_ref().unwrap(), Signal::STOP),
            (_, rules) => host.drop_packets(rules).await,
        }
        let started = Instant::now();
        let first = async { (load.progress_of_any().await, started.elapsed()).1 };
        let (first, ()) = tokio::join!(first, load.progress_of_each());
        waits[kind][0].push(first);
        waits[kind][1].push(started.elapsed());
        println!("round {round}, {}: {first:.2?}, {:.2?}", FAULTS[kind].0, started.elapsed());
        match &host.daemon {
            Some(daemon) => Home::signal(daemon, Signal::CONT),
            None if random.bool() => std::fs::remove_dir_all(host.home.data()).unwrap(),
            None => {}
        }
        host.drop_packets(&[]).await;
        if host.daemon.is_none() {
            host.start(&server).await;
        }
    }
    settled(&mut hosts, &token).await;
    let (operations, versions) = load.check().await;
    let starts = count(&client(&hosts, 0, &token), EventKind::Start).await;
    assert!(starts > rounds);
    assert_eq!(
        hosts[0].home.ask(&format!("verify --postgres {}", server.url())).await.json()["whole"],
        true
    );
    println!(
        "{rounds} faults and {} changes of leader: {operations} operations, {versions} versions",
        starts - 1
    );
    for ((fault, _), [first, last]) in
        FAULTS.iter().zip(&mut waits).filter(|(_, waits)| !waits[0].is_empty())
    {
        println!("{fault}: first write {}; every client {}", summary(first), summary(last));
    }
}
