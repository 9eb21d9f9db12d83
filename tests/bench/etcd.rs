//! etcd over tonic: a `Txn` compares and puts. It keeps history by itself.
//!
//! The few messages that this needs are declared here, since etcd's Rust clients need `protoc`.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use prost::Message;
use rustix::process::Signal;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Streaming};
use tonic_prost::ProstCodec;

use crate::load::{self, Measured, Store, Tried, Watcher};
use crate::python;
use crate::server::{self, Server};
use crate::work::{Kind, WATCHED_WRITES_PER_SECOND, Work};

macro_rules! messages {
    ($($name:ident { $($field:ident: $type:ty = ($($how:tt)*),)* })*) => {$(
        #[derive(Clone, Message)]
        struct $name { $(#[prost($($how)*)] $field: $type,)* }
    )*};
}

messages! {
    Header { revision: u64 = (uint64, tag = "3"), }
    Compare {
        target: i32 = (int32, tag = "2"),
        key: String = (string, tag = "3"),
        mod_revision: Option<u64> = (uint64, optional, tag = "6"),
    }
    Put { key: String = (string, tag = "1"), value: String = (string, tag = "2"), }
    Operation { put: Option<Put> = (message, optional, tag = "2"), }
    Txn {
        compare: Option<Compare> = (message, optional, tag = "1"),
        success: Option<Operation> = (message, optional, tag = "2"),
    }
    TxnReply {
        header: Option<Header> = (message, optional, tag = "1"),
        succeeded: bool = (bool, tag = "2"),
    }
    Range { key: String = (string, tag = "1"), end: String = (string, tag = "2"), }
    Pair { key: String = (string, tag = "1"), value: String = (string, tag = "5"), }
    RangeReply { pair: Option<Pair> = (message, optional, tag = "2"), }
    Watch { create: Option<Range> = (message, optional, tag = "1"), }
    Event { pair: Option<Pair> = (message, optional, tag = "2"), }
    WatchReply {
        watch: u64 = (uint64, tag = "2"),
        created: bool = (bool, tag = "3"),
        events: Vec<Event> = (message, repeated, tag = "11"),
    }
}

const MOD_REVISION: i32 = 2;

fn program() -> Tried<PathBuf> {
    server::find(&["etcd"], Vec::new())
}

pub fn version() -> Tried<String> {
    let version = server::version(&program()?)?;
    let is_old = version.contains(": 3.4.");
    Ok(if is_old {
        format!("{version}, an old release; a later one may be faster")
    } else {
        version
    })
}

#[derive(Clone)]
struct Etcd(Grpc<Channel>);

impl Etcd {
    async fn call<A: Message + Default + 'static>(
        &mut self,
        method: &'static str,
        request: impl Message + 'static,
    ) -> Tried<A> {
        self.0.ready().await?;
        let method = PathAndQuery::from_static(method);
        Ok(self.0.unary(Request::new(request), method, ProstCodec::default()).await?.into_inner())
    }

    /// The watches share a stream, as they do in etcd's own client.
    async fn watch(mut self, watches: usize) -> Tried<Watches> {
        let (key, end) = (self.folder(), self.folder().replace('/', "0"));
        let watch = Watch { create: Some(Range { key, end }) };
        let requests = Request::new(stream::repeat(watch).take(watches).chain(stream::pending()));
        let method = PathAndQuery::from_static("/etcdserverpb.Watch/Watch");
        self.0.ready().await?;
        let replies = self.0.streaming(requests, method, ProstCodec::default()).await?;
        let mut replies: Streaming<WatchReply> = replies.into_inner();
        for _ in 0..watches {
            replies.message().await?.filter(|reply| reply.created).ok_or("a watch was refused")?;
        }
        Ok(Watches { replies, watches })
    }
}

impl Store for Etcd {
    async fn write(&mut self, path: &str, value: String, base: Option<u64>) -> Tried<u64> {
        let mod_revision = base.or(Some(0));
        let request = Txn {
            compare: Some(Compare { target: MOD_REVISION, key: path.into(), mod_revision }),
            success: Some(Operation { put: Some(Put { key: path.into(), value }) }),
        };
        let reply: TxnReply = self.call("/etcdserverpb.KV/Txn", request).await?;
        Ok(reply.header.filter(|_| reply.succeeded).ok_or("stale base")?.revision)
    }

    /// Linearizable, which is the default.
    async fn read(&mut self, path: &str) -> Tried<usize> {
        let request = Range { key: path.into(), end: String::new() };
        let reply: RangeReply = self.call("/etcdserverpb.KV/Range", request).await?;
        Ok(reply.pair.map_or(0, |pair| pair.value.len()))
    }
}

struct Watches {
    replies: Streaming<WatchReply>,
    watches: usize,
}

impl Watcher for Watches {
    async fn next(&mut self, watches: &mut Vec<usize>) -> Tried<()> {
        let reply = self.replies.message().await?.ok_or("the watch ended")?;
        watches.extend(reply.events.iter().map(|_| reply.watch as usize));
        Ok(())
    }

    fn watches(&self) -> usize {
        self.watches
    }
}

pub async fn run(work: Work, connections: usize, span: Duration) -> Tried<Measured> {
    let url = || server::free_port().map(|port| format!("http://127.0.0.1:{port}"));
    let (mut command, clients, peers) = (Command::new(program()?), url()?, url()?);
    command.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
    command.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
    command
        .arg(format!("--initial-cluster=default={peers}"))
        .arg("--quota-backend-bytes=8000000000");
    let mut server = Server::start(&mut command, tempfile::tempdir()?, Signal::KILL)?;
    let connect = async || {
        let mut etcd = Etcd(Grpc::new(Endpoint::new(clients.clone())?.connect().await?));
        etcd.read("ready").await.map(|_| etcd)
    };
    if work.is_in_python {
        server.connect(1, connect).await?;
        return python::run(("etcd", &clients, &[]), work, connections, span);
    }
    let stores = server.connect(connections, connect).await?;
    if work.kind != Kind::Watch {
        return work.on(&stores, span).await;
    }
    let mut watchers = Vec::new();
    for (at, store) in stores.into_iter().enumerate() {
        watchers.push(store.watch((at..work.workers).step_by(connections).len()).await?);
    }
    load::fan_out(connect().await?, watchers, WATCHED_WRITES_PER_SECOND, span).await
}
