//! The noisy neighbours: what each one stores first, and the calls that it then repeats. Each is an
//! ordinary agent, and sends only what the limits allow.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use clap::ValueEnum;
use futures_util::{StreamExt, TryStreamExt, stream};
use memhold_client::{Change, Client, Commit, LeaseOptions, Level, NewAgent, Token};
use memhold_model::limits::{
    BULK_PATHS, CALL_COMMITS, CALLS_PER_AGENT, COMMIT_CHANGES, LEASE_TTL_MAX, SHARED_GETS,
};
use memhold_proto::v1::agent_service_client::AgentServiceClient;
use memhold_proto::v1::change::{Base, Kind};
use memhold_proto::v1::lease_service_client::LeaseServiceClient;
use memhold_proto::v1::link_service_client::LinkServiceClient;
use memhold_proto::v1::page_service_client::PageServiceClient;
use memhold_proto::v1::{self, watch_service_client::WatchServiceClient};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use super::noise::{Calls, Noise, SharedTally};
use super::raw::{Answer, Login, Raw, within};
use crate::commands::bench::load::{self, Tried};
use crate::temporary_daemon::TemporaryDaemon;

const LARGE_BYTES: usize = 1_000_000;
const PAGE: &str = "page.md";

/// The rows of the report. `docs/performance.md` describes each.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Neighbour {
    Alone,
    PhraseSearches,
    DeepQuotes,
    CostlyCommits,
    SectionAppends,
    UnreadReplies,
    LargeGets,
    OldCursors,
    Waiters,
    RefusedRetries,
    Orphans,
    LongHistory,
    LargePages,
    BulkImport,
    AgentChurn,
    NarrowReader,
    IdleConnections,
    GetFlood,
    GetFloodSpread,
    WriteFlood,
    Watchers,
    SharedGets,
    SharedCommits,
    SharedWatches,
    All,
}

impl Neighbour {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    /// The neighbours that run in this one's row.
    pub fn members(self) -> Vec<Self> {
        let noisy =
            Self::value_variants().iter().filter(|it| ![Self::Alone, Self::All].contains(it));
        noisy.copied().filter(|it| self == Self::All || self == *it).collect()
    }

    /// Adds its agent, and stores what its calls need.
    pub async fn prepare(self, daemon: &TemporaryDaemon) -> Tried<Noise> {
        let name = self.name();
        let folder = format!("agents/{name}/");
        let agent = match self {
            Self::AgentChurn => NewAgent::new(&name).grant(&folder, Level::Manage),
            Self::NarrowReader | Self::RefusedRetries => {
                NewAgent::new(&name).grant("/", Level::None)
            }
            _ => NewAgent::new(&name),
        };
        let token = daemon.admin.add_agent(agent).await?;
        let login = Login::new(&daemon.admin.address().await?, &name, &token)?;
        let client = daemon.connect(&token, "bench").map_err(crate::Error::into_refusal)?;
        let tally = SharedTally::default();
        let calls = self.calls(&daemon.admin, &client, &folder, &login, tally.clone()).await?;
        Ok(Noise { login, calls, tally })
    }

    async fn calls(
        self,
        admin: &Client,
        client: &Client,
        folder: &str,
        login: &Login,
        tally: SharedTally,
    ) -> Tried<Vec<Calls>> {
        let page = format!("{folder}{PAGE}");
        let put = async |text: String| client.commit(Change::create(&page, text)).await;
        let facts = || {
            let lines = (0..29_000).map(|n| format!("- fact {n}: **bold** and `code`\n"));
            lines.collect::<String>() + "## Notes\n"
        };
        let get = |raw: Raw, _| async move { raw.get(PAGE).await };
        let append_to_section = |raw: Raw, _| async move {
            raw.commit(vec![raw.append(PAGE, "Notes", "- x")]).await.map(drop)
        };
        Ok(match self {
            Self::Alone | Self::All => Vec::new(),
            Self::PhraseSearches => {
                put("0 ".repeat(LARGE_BYTES / 2)).await?;
                vec![Calls::new(4, |raw, _| async move {
                    raw.search("0,0 ".repeat(1000)).await.map(drop)
                })]
            }
            Self::DeepQuotes => {
                // The page is made during the run, since indexing it is part of the noise.
                vec![Calls::new(4, append_to_deep_quotes).paced(10_000, 20)]
            }
            Self::CostlyCommits => {
                put(facts()).await?;
                vec![Calls::new(20, |raw, _| within(Duration::from_secs(1), costly_commit(raw)))]
            }
            Self::SectionAppends => {
                put(facts()).await?;
                vec![Calls::new(8, append_to_section).paced(2000, 5)]
            }
            Self::UnreadReplies => {
                put("x".repeat(LARGE_BYTES)).await?;
                let unread = move |raw, _| leave_unread(raw, tally.clone());
                vec![Calls::new(1000, unread).window_bytes(64 << 10)]
            }
            Self::LargeGets => {
                put("x".repeat(LARGE_BYTES)).await?;
                vec![Calls::new(1000, get)]
            }
            Self::OldCursors => {
                let append = |n| Change::append(format!("{folder}{}", n % COMMIT_CHANGES), "x");
                fill(client, 50_000, append).await?;
                client.create(&format!("{folder}still/{PAGE}"), "The last change.").await?;
                vec![Calls::new(500, |raw, _| catch_up(raw))]
            }
            Self::Waiters => {
                client.acquire_lease(&page, LeaseOptions::default().ttl(LEASE_TTL_MAX)).await?;
                vec![Calls::new(4100, |raw, _| async move {
                    let minute = Duration::from_secs(60);
                    raw.acquire(PAGE, minute, minute).await.map(drop)
                })]
            }
            Self::RefusedRetries => vec![Calls::new(250, refused_retry).paced(200_000, 500)],
            Self::Orphans => {
                fill(client, 5000, |n| Change::create(format!("{folder}n{n}.md"), "done\n"))
                    .await?;
                put((0..5000).map(|n| format!("- [{n}](n{n}.md)\n")).collect()).await?;
                vec![Calls::new(8, |raw, _| async move {
                    let request =
                        v1::ListOrphansRequest { folder: raw.folder, ..Default::default() };
                    LinkServiceClient::new(raw.service).list_orphans(request).await.map(drop)
                })]
            }
            Self::LongHistory => {
                let versions = stream::iter(0..20_000).map(|n| client.append(&page, n.to_string()));
                versions.buffer_unordered(256).map_ok(drop).try_collect::<()>().await?;
                let limit = Duration::from_millis(100);
                vec![Calls::new(8, move |raw, turn| within(limit, read_history(raw, turn)))]
            }
            Self::LargePages => {
                let revisions: Arc<[_]> = (0..64).map(|_| AtomicU64::new(0)).collect();
                let write = move |raw, turn| write_large_page(raw, turn, revisions.clone());
                vec![Calls::new(4, write).paced(500, 1)]
            }
            Self::BulkImport => vec![Calls::new(4, import).paced(200, 1)],
            Self::AgentChurn => vec![Calls::new(16, add_and_retire).paced(20_000, 50)],
            Self::NarrowReader => {
                fill(admin, 20_000, |n| Change::create(format!("a-hidden/{n}.md"), "x\n")).await?;
                put("Its only page.\n".into()).await?;
                vec![Calls::new(8, read_everything)]
            }
            Self::IdleConnections => {
                let address = login.endpoint.uri().authority().ok_or("no address")?.to_string();
                vec![Calls::new(2000, move |_, _| stay_idle(address.clone(), tally.clone()))]
            }
            Self::GetFlood | Self::GetFloodSpread => {
                put(load::text(0, 1024)).await?;
                let connections = if self == Self::GetFlood { 1 } else { 64 };
                vec![Calls::new(CALLS_PER_AGENT, get).connections(connections)]
            }
            Self::WriteFlood => vec![Calls::new(CALLS_PER_AGENT, small_write).paced(200_000, 1000)],
            Self::Watchers => vec![
                Calls::new(2000, move |raw, _| watch(raw, tally.clone())),
                Calls::new(16, small_write).paced(0, 200),
            ],
            Self::SharedGets => {
                put(load::text(0, 2048)).await?;
                vec![Calls::new(1000, get_many)]
            }
            Self::SharedCommits => vec![Calls::new(32, commit_many).paced(1500, 8)],
            Self::SharedWatches => vec![
                Calls::new(2, move |raw, _| watch_many(raw, tally.clone())),
                Calls::new(16, small_write).paced(0, 200),
            ],
        })
    }
}

/// Makes `count` changes, which is a multiple of the most that one commit takes.
async fn fill(client: &Client, count: usize, change: impl Fn(usize) -> Change) -> Tried<()> {
    for first in (0..count).step_by(COMMIT_CHANGES) {
        client.commit(Commit::new((first..first + COMMIT_CHANGES).map(&change))).await?;
    }
    Ok(())
}

async fn append_to_deep_quotes(raw: Raw, turn: u64) -> Answer {
    // An append makes a missing page, so there is no harm in whichever of these comes first.
    let change = match turn {
        0 => raw.append(PAGE, "", &(">".repeat(100_000) + &"a\n".repeat(50_000) + "[")),
        _ => raw.append(PAGE, "Notes", "x"),
    };
    raw.commit(vec![change]).await.map(drop)
}

/// The last change cannot be made, so the work of the others is for nothing.
async fn costly_commit(raw: Raw) -> Answer {
    let mut changes = vec![raw.append(PAGE, "Notes", "- x"); 20];
    let edit = v1::Edit { old_text: "absent".into(), ..Default::default() };
    changes.push(raw.change(PAGE, Kind::Edit(edit)));
    raw.commit(changes).await.map(drop)
}

async fn leave_unread(raw: Raw, tally: SharedTally) -> Answer {
    let _reply = raw.begin_get(PAGE).await?;
    tally.lock().received += 1;
    std::future::pending().await
}

/// Watches a folder from the start of the log until its only event.
async fn catch_up(raw: Raw) -> Answer {
    let request = v1::WatchRequest { path: raw.path("still/"), since: Some(0) };
    let mut replies = WatchServiceClient::new(raw.service).watch(request).await?.into_inner();
    while replies.message().await?.is_some_and(|reply| reply.events.is_empty()) {}
    Ok(())
}

async fn watch(raw: Raw, tally: SharedTally) -> Answer {
    let request = v1::WatchRequest { path: raw.folder, since: None };
    let mut replies = WatchServiceClient::new(raw.service).watch(request).await?.into_inner();
    while let Some(reply) = replies.message().await? {
        tally.lock().received += reply.events.len() as u64;
    }
    Ok(())
}

/// Releases a lease that it never had. The daemon remembers how it answered a retry.
async fn refused_retry(raw: Raw, turn: u64) -> Answer {
    let id = v1::RequestId { id: turn.to_string(), age: Duration::from_millis(1).try_into().ok() };
    let request = v1::ReleaseLeaseRequest {
        path: raw.path(&"p".repeat(250)),
        fence: 1,
        request_id: Some(id),
        ..Default::default()
    };
    LeaseServiceClient::new(raw.service).release_lease(request).await.map(drop)
}

async fn read_history(raw: Raw, turn: u64) -> Answer {
    if turn.is_multiple_of(2) {
        return raw.grep(raw.path(PAGE), true).await;
    }
    let request = v1::BlameRequest { path: raw.path(PAGE), ..Default::default() };
    PageServiceClient::new(raw.service).blame(request).await.map(drop)
}

/// Cycles over a few pages, so that the search index stays small.
async fn write_large_page(raw: Raw, turn: u64, revisions: Arc<[AtomicU64]>) -> Answer {
    let number = turn as usize % revisions.len();
    let (page, content) = (format!("{number}.md"), load::text(turn, LARGE_BYTES));
    let change = match revisions[number].load(Relaxed) {
        0 => raw.create(&page, content),
        base => v1::Change {
            base: Some(Base::BaseRevision(base)),
            ..raw.change(&page, Kind::Replace(v1::Replace { content }))
        },
    };
    revisions[number].store(raw.commit(vec![change]).await?, Relaxed);
    Ok(())
}

async fn import(raw: Raw, turn: u64) -> Answer {
    let create = |n| raw.create(&format!("{turn}/{n}.md"), load::text(turn, 200));
    raw.commit((0..COMMIT_CHANGES).map(create).collect()).await.map(drop)
}

async fn add_and_retire(raw: Raw, turn: u64) -> Answer {
    let mut agents = AgentServiceClient::new(raw.service);
    let name = format!("passing-{turn}");
    let token_sha256 = Token::generate()?.sha256().to_string();
    let add = v1::AddAgentRequest { name: name.clone(), token_sha256, ..Default::default() };
    agents.add_agent(add).await?;
    let to = Neighbour::AgentChurn.name();
    agents.retire_agent(v1::RetireAgentRequest { name, to, ..Default::default() }).await.map(drop)
}

async fn read_everything(raw: Raw, turn: u64) -> Answer {
    if turn.is_multiple_of(2) {
        return raw.grep(String::new(), false).await;
    }
    PageServiceClient::new(raw.service).list_pages(v1::ListPagesRequest::default()).await.map(drop)
}

/// Connects, and says nothing until the daemon hangs up.
async fn stay_idle(address: String, tally: SharedTally) -> Answer {
    let mut socket = TcpStream::connect(address).await?;
    tally.lock().received += 1;
    while socket.read(&mut [0; 64]).await? > 0 {}
    Ok(())
}

async fn small_write(raw: Raw, turn: u64) -> Answer {
    let change = raw.append(&format!("{}.md", turn % 1024), "", &load::text(turn, 16));
    raw.commit(vec![change]).await.map(drop)
}

/// Mostly asks for as much as is read without a worker, and at times for as much as a call may.
async fn get_many(raw: Raw, turn: u64) -> Answer {
    let pages = if turn.is_multiple_of(16) { BULK_PATHS } else { SHARED_GETS };
    let request = v1::GetPagesRequest { paths: vec![raw.path(PAGE); pages], at: None };
    PageServiceClient::new(raw.service).get_pages(request).await.map(drop)
}

async fn commit_many(raw: Raw, turn: u64) -> Answer {
    let commit = |number| v1::CommitRequest {
        changes: vec![raw.append(&format!("{number}.md"), "", &load::text(turn, 16))],
        ..Default::default()
    };
    let request = v1::CommitEachRequest { commits: (0..CALL_COMMITS).map(commit).collect() };
    PageServiceClient::new(raw.service).commit_each(request).await.map(drop)
}

/// Keeps 1,000 watches on one stream, and without a pause opens and closes one more.
async fn watch_many(raw: Raw, tally: SharedTally) -> Answer {
    let watch = v1::WatchRequest { path: raw.folder, since: None };
    let open = move |tag| v1::WatchStreamRequest { tag, open: Some(watch.clone()) };
    let requests = (0..).flat_map(move |tag| {
        let close = (tag >= 1000).then_some(v1::WatchStreamRequest { tag, open: None });
        [open(tag)].into_iter().chain(close)
    });
    let mut stub = WatchServiceClient::new(raw.service);
    let mut messages = stub.watch_stream(stream::iter(requests)).await?.into_inner();
    while let Some(message) = messages.message().await? {
        for tagged in message.replies {
            if let Some(v1::tagged_reply::Outcome::Reply(reply)) = tagged.outcome {
                tally.lock().received += (tagged.tags.len() * reply.events.len()) as u64;
            }
        }
    }
    Ok(())
}
