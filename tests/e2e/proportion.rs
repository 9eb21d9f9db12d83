//! Holds the work of every RPC to the size of its job.
//!
//! A case fills a store to some size, and gives a table of calls. It runs once at that size and once
//! at ten times it. The daemon counts each agent's work in steps, so no row depends on a clock.

use std::collections::BTreeSet;

use futures_util::future::{LocalBoxFuture, join_all};
use memhold_client::{Level, NewAgent, Reason, Sha256, Token};
use memhold_proto::v1::change::Kind;
use memhold_proto::v1::{self, purge_request};
use prost::Message;
use tonic::Status;

use self::Growth::{AtMostLinear, Flat, Linear};
use crate::protocol::services;
use crate::rig::{Daemon, Raw, reason_of};

/// The RPCs that have no row, and why.
const UNMEASURED: [(&str, &str); 6] = [
    ("Backup", "its job is the whole log, which it copies once in bounded parts"),
    ("Watch", "its work comes after the call, and one shared scan does it for all watches"),
    ("WatchStream", "each of its watches is a Watch"),
    ("CommitEach", "each of its commits is a Commit, which has rows"),
    ("FollowEvents", "it streams the replies of ListEvents, which has rows"),
    ("CommitStream", "each of its messages is a Commit, which has rows"),
];

/// What ten times the input may do to a call's work.
#[derive(Clone, Copy, Debug)]
enum Growth {
    /// The input is no part of the call's job.
    Flat,
    Linear,
    /// A fixed cost can outweigh the input at these sizes.
    AtMostLinear,
}

impl Growth {
    /// A linear row must also grow, or its work is not being counted and the row proves nothing.
    fn allows(self, small: u64, large: u64) -> bool {
        match self {
            Flat => large <= small + small / 4 + 15,
            Linear => (2 * small..=14 * small).contains(&large) && small > 0,
            AtMostLinear => large <= 14 * small,
        }
    }
}

/// A method's name, and its encoded request.
type Call = (&'static str, Vec<u8>);

macro_rules! call {
    ($method:literal, $request:ident $(, $field:ident: $value:expr)* $(,)?) => {{
        #[allow(clippy::needless_update)]
        let request = v1::$request { $($field: $value.into(),)* ..Default::default() };
        ($method, request.encode_to_vec())
    }};
}

#[derive(Clone)]
struct Agent {
    name: &'static str,
    raw: Raw,
}

impl Agent {
    async fn try_call(&self, (method, request): Call) -> Result<Vec<u8>, Status> {
        let has_it = |it: &&prost_types::ServiceDescriptorProto| {
            it.method.iter().any(|it| it.name() == method)
        };
        static SERVICES: std::sync::LazyLock<Vec<prost_types::ServiceDescriptorProto>> =
            std::sync::LazyLock::new(services);
        let service = SERVICES.iter().find(has_it).unwrap().name();
        self.raw.clone().call(&format!("/memhold.v1.{service}/{method}"), request).await
    }

    async fn call(&self, call: Call) -> Vec<u8> {
        let method = call.0;
        self.try_call(call).await.unwrap_or_else(|why| panic!("{method} as {}: {why}", self.name))
    }

    async fn ask<R: Message + Default>(&self, call: Call) -> R {
        R::decode(&*self.call(call).await).unwrap()
    }

    /// Makes the calls in any order, so that they share syncs.
    async fn call_all(&self, calls: impl Iterator<Item = Call>) {
        for part in calls.collect::<Vec<_>>().chunks(250) {
            join_all(part.iter().map(|call| self.call(call.clone()))).await;
        }
    }

    async fn propose(&self, call: Call) -> u64 {
        self.ask::<v1::ProposeResponse>(call).await.proposal.unwrap().id
    }

    async fn lease(&self, path: &str) -> u64 {
        self.ask::<v1::AcquireLeaseResponse>(acquire(path)).await.lease.unwrap().fence
    }
}

struct Store {
    daemon: Daemon,
    admin: Agent,
    /// Each row so far, with the steps that its call took.
    rows: Vec<(&'static str, Growth, u64)>,
}

impl Store {
    async fn new() -> Self {
        let daemon = Daemon::on_files().await;
        let admin =
            Agent { name: "admin", raw: Raw::new(&daemon, Some(&daemon.admin_token())).await };
        Self { daemon, admin, rows: Vec::new() }
    }

    async fn agent(&self, name: &'static str, grants: &[(&str, Level)]) -> Agent {
        let agent =
            grants.iter().fold(NewAgent::new(name), |it, (at, level)| it.grant(*at, *level));
        let token: Token = self.daemon.admin().add_agent(agent).await.unwrap();
        Agent { name, raw: Raw::new(&self.daemon, Some(&token)).await }
    }

    async fn manager(&self, name: &'static str) -> Agent {
        self.agent(name, &[("/", Level::Manage)]).await
    }

    async fn steps(&self, agent: &Agent) -> u64 {
        let request = call!("GetAgent", GetAgentRequest, name: agent.name);
        let reply: v1::GetAgentResponse = self.admin.ask(request).await;
        reply.agent.unwrap().load.unwrap_or_default().steps
    }

    /// Makes a table's calls in order, and notes the work of each.
    async fn measure(&mut self, agent: &Agent, table: impl IntoIterator<Item = (Growth, Call)>) {
        for (growth, call) in table {
            let (method, before) = (call.0, self.steps(agent).await);
            agent.call(call).await;
            self.rows.push((method, growth, self.steps(agent).await - before));
        }
    }
}

fn change(path: impl Into<String>, kind: Kind) -> v1::Change {
    v1::Change { path: path.into(), kind: Some(kind), ..Default::default() }
}

fn create(path: impl Into<String>, text: impl Into<String>) -> v1::Change {
    change(path, Kind::Create(v1::Create { content: text.into() }))
}

fn append(path: impl Into<String>, section: &str, text: impl Into<String>) -> v1::Change {
    let append = v1::Append { text: text.into(), section: section.into(), ..Default::default() };
    change(path, Kind::Append(append))
}

fn commit(changes: impl IntoIterator<Item = v1::Change>) -> Call {
    call!("Commit", CommitRequest, changes: Vec::from_iter(changes))
}

fn propose(changes: impl IntoIterator<Item = v1::Change>) -> Call {
    call!("Propose", ProposeRequest, changes: Vec::from_iter(changes), reason: "why")
}

fn promote(paths: &[String]) -> Call {
    let line = |path: &String| v1::ProposedLine {
        path: path.clone(),
        line: "a line".into(),
        ..Default::default()
    };
    call!("Propose", ProposeRequest, lines: Vec::from_iter(paths.iter().map(line)), reason: "why", accept: true)
}

fn assign(paths: &[String], owner: &str) -> Call {
    let handover = |path: &String| v1::Handover {
        path: path.clone(),
        owner: owner.into(),
        ..Default::default()
    };
    call!("Assign", AssignRequest, handovers: Vec::from_iter(paths.iter().map(handover)))
}

fn hour() -> Option<prost_types::Duration> {
    Some(prost_types::Duration { seconds: 3600, nanos: 0 })
}

fn acquire(path: &str) -> Call {
    call!("AcquireLease", AcquireLeaseRequest, path: path, ttl: hour())
}

fn add_agent(name: &str) -> Call {
    call!("AddAgent", AddAgentRequest, name: name, token_sha256: Sha256::of(name).to_string())
}

fn upload(name: &str, texts: impl IntoIterator<Item = String>, continues: bool) -> Call {
    let kind = v1::TurnKind::User.into();
    let turns =
        texts.into_iter().map(|text| v1::Turn { kind, text, continues, ..Default::default() });
    call!("AppendSource", AppendSourceRequest, name: name, format: "chat", turns: Vec::from_iter(turns))
}

fn by(agent: &str) -> v1::UndoSelection {
    v1::UndoSelection { agent: agent.into(), ..Default::default() }
}

fn paths(start: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{start}{number}")).collect()
}

/// Others have more of everything, and none of it is the caller's business.
async fn hidden_rows(store: &mut Store, size: usize) {
    let bob = store.manager("bob").await;
    let grants = [
        ("/", Level::None),
        ("z/", Level::Manage),
        ("pool/", Level::Write),
        ("pool/hidden/", Level::None),
    ];
    let ann = store.agent("ann", &grants).await;
    let (hidden, few) = (paths("h/", size), size / 5);
    bob.call(commit(hidden.iter().map(|path| create(path, "filler\n")))).await;
    bob.call(promote(&hidden)).await;
    bob.call(call!("Offer", OfferRequest, paths: paths("pool/hidden/", size))).await;
    bob.call(call!("Offer", OfferRequest, paths: paths("pool/open/", 3))).await;
    bob.call_all(hidden.iter().map(|path| acquire(path))).await;
    bob.call_all(hidden.iter().map(|path| call!("GetPage", GetPageRequest, path: path))).await;
    bob.call_all(paths("h/new-", few - 1).iter().map(|path| propose([create(path, "text")]))).await;
    bob.call_all(paths("source-", few).iter().map(|name| upload(name, ["text".into()], false)))
        .await;
    let retired = paths("retired-", few);
    bob.call_all(retired.iter().map(|name| add_agent(name))).await;
    bob.call_all(
        retired.iter().map(|name| call!("RetireAgent", RetireAgentRequest, name: name, to: "bob")),
    )
    .await;

    let first: v1::CommitResponse =
        ann.ask(commit([create("z/a", "word [[b]]\n"), create("z/b", "text\n")])).await;
    let (released, broken) = (ann.lease("z/released").await, ann.lease("z/broken").await);
    let claim = || call!("Claim", ClaimRequest, folder: "pool", ttl: hour());
    let claimed = ann.ask::<v1::ClaimResponse>(claim()).await.lease.unwrap();
    assert_eq!(claimed.path, "pool/open/0");
    let accepted = ann.propose(propose([create("z/c", "text")])).await;
    let rejected = ann.propose(propose([create("z/d", "text")])).await;
    let source: v1::AppendSourceResponse = ann.ask(upload("own", ["word".into()], false)).await;
    let shared: v1::AppendSourceResponse = bob.ask(upload("shared", ["word".into()], false)).await;
    bob.call(call!("ShareSource", ShareSourceRequest, id: shared.source.unwrap().id, public: true))
        .await;
    bob.call_all(paths("later-", few).iter().map(|name| upload(name, ["text".into()], false)))
        .await;
    let token = Sha256::of("token").to_string();
    let own_commit = v1::UndoSelection { commits: vec![first.revision], ..Default::default() };
    let at_page = v1::EventFilter { path: "z/a".into(), ..Default::default() };
    let grant = v1::Grant { folder: "z".into(), level: v1::Level::Read.into() };
    let table = [
        call!("GetStatus", GetStatusRequest),
        call!("CreateSignIn", CreateSignInRequest),
        call!("GetPage", GetPageRequest, path: "z/a"),
        call!("GetExcerpt", GetExcerptRequest, path: "z/a", part: v1::get_excerpt_request::Part::Outline(true)),
        call!("GetPages", GetPagesRequest, paths: vec!["z/a".to_owned(); 100]),
        call!("GetLastChanges", GetLastChangesRequest, paths: ["z/a".to_owned()]),
        call!("ListTools", ListToolsRequest),
        call!("CallTool", CallToolRequest, name: "memory_search", arguments: [("query".into(), "word".into())]),
        call!("Trace", TraceRequest, path: "z/a"),
        call!("Search", SearchRequest, query: "word"),
        call!("ListPages", ListPagesRequest),
        call!("ListRows", ListRowsRequest),
        call!("ListUsage", ListUsageRequest),
        call!("ListLinks", ListLinksRequest, path: "z/a"),
        call!("ListHistory", ListHistoryRequest, path: "z/a"),
        call!("Blame", BlameRequest, path: "z/a"),
        call!("Grep", GrepRequest, text: "word"),
        call!("Grep", GrepRequest, text: "word", history: true),
        call!("ListEvents", ListEventsRequest, filter: at_page),
        call!("GetBrief", GetBriefRequest),
        call!("Promote", PromoteRequest, path: "z/a", line: "a line"),
        call!("ListPromotions", ListPromotionsRequest),
        call!("Demote", DemoteRequest, path: "z/a"),
        commit([append("z/b", "", "more\n")]),
        call!("SetFolder", SetFolderRequest, folder: "z"),
        call!("GetFolder", GetFolderRequest, folder: "z"),
        acquire("z/leased"),
        call!("ListLeases", ListLeasesRequest),
        call!("RenewLease", RenewLeaseRequest, path: "z/released", fence: released),
        call!("ReleaseLease", ReleaseLeaseRequest, path: "z/released", fence: released),
        call!("BreakLease", BreakLeaseRequest, path: "z/broken", fence: broken),
        claim(),
        call!("MarkDone", MarkDoneRequest, path: claimed.path, fence: claimed.fence),
        call!("Offer", OfferRequest, paths: paths("z/work-", 1)),
        call!("ListWork", ListWorkRequest),
        call!("CountWork", CountWorkRequest),
        call!("Withdraw", WithdrawRequest, paths: paths("z/work-", 1)),
        propose([create("z/e", "text")]),
        call!("ListProposals", ListProposalsRequest),
        call!("ListProposals", ListProposalsRequest, all: true),
        call!("GetProposal", GetProposalRequest, id: accepted),
        call!("AcceptProposal", AcceptProposalRequest, id: accepted),
        call!("RejectProposal", RejectProposalRequest, id: rejected),
        call!("ListDecisions", ListDecisionsRequest),
        upload("more", ["text".into()], false),
        call!("ShareSource", ShareSourceRequest, id: source.source.unwrap().id, public: true),
        call!("GetSource", GetSourceRequest, source: "shared"),
        call!("ListSources", ListSourcesRequest),
        call!("ListTurns", ListTurnsRequest, source: "shared"),
        call!("SearchSources", SearchSourcesRequest, query: "word"),
        add_agent("cy"),
        call!("GetAgent", GetAgentRequest, name: "retired-0"),
        call!("ListAgents", ListAgentsRequest),
        call!("SetGrants", SetGrantsRequest, name: "cy", grants: [grant]),
        call!("AddToken", AddTokenRequest, name: "cy", token_sha256: &token, token_ttl: hour()),
        call!("RenewToken", RenewTokenRequest, name: "cy", token_sha256: token, token_ttl: hour()),
        call!("RevokeTokens", RevokeTokensRequest, name: "cy"),
        assign(&paths("z/given-", 2), "cy"),
        call!("GetOwner", GetOwnerRequest, path: "z/given-0"),
        call!("ListOwners", ListOwnersRequest),
        call!("Unassign", UnassignRequest, path: "z/given-0"),
        call!("Invite", InviteRequest, name: "dee", invitation_sha256: Sha256::of("code").to_string()),
        call!("PreviewRetirement", PreviewRetirementRequest, name: "cy", to: "ann"),
        call!("RetireAgent", RetireAgentRequest, name: "cy", to: "ann"),
        call!("PreviewUndo", PreviewUndoRequest, selection: own_commit.clone()),
        call!("ApplyUndo", ApplyUndoRequest, selection: own_commit),
    ];
    store.measure(&ann, table.map(|call| (Flat, call))).await;
    let purge = call!("Purge", PurgeRequest, target: purge_request::Target::Path("z/b".into()));
    let adopt = call!("AdoptAgent", AdoptAgentRequest, name: "dee", parent: "bob");
    store.measure(&store.admin.clone(), [(Flat, purge), (Flat, adopt)]).await;
    let raw = Raw::new(&store.daemon, Some(&Token::parse("code").unwrap())).await;
    let join = call!("Join", JoinRequest, token_sha256: Sha256::of("dee").to_string());
    store.measure(&Agent { name: "dee", raw }, [(Flat, join)]).await;
    // It walks the log of its period, as a watch does, so the hidden events there count too.
    let changes = call!("ListChanges", ListChangesRequest, since: v1::Moment { kind: Some(v1::moment::Kind::Revision(first.revision)) });
    store.measure(&ann, [(AtMostLinear, changes)]).await;
}

async fn one_page(store: &mut Store, text: String) {
    let (ann, bob) = (store.manager("ann").await, store.manager("bob").await);
    let edit = |old: &str| {
        change("p", Kind::Edit(v1::Edit { old_text: old.into(), new_text: "new".into() }))
    };
    ann.call(commit([create("p", format!("one two\n\n{text}"))])).await;
    let id = bob.propose(propose([edit("two"), append("p", "Notes", "proposed\n")])).await;
    let table = [
        commit([append("p", "", "plain\n")]),
        commit([append("p", "Notes", "under\n")]),
        commit([edit("one")]),
        propose([append("p", "Notes", "again\n")]),
        call!("GetProposal", GetProposalRequest, id: id),
        call!("AcceptProposal", AcceptProposalRequest, id: id),
        call!("Blame", BlameRequest, path: "p"),
        call!("Grep", GrepRequest, text: "plain"),
        call!("PreviewUndo", PreviewUndoRequest, selection: by("bob")),
    ];
    store.measure(&ann, table.map(|call| (Linear, call))).await;
    store.measure(&ann, [(Flat, call!("ListHistory", ListHistoryRequest, path: "p"))]).await;
}

async fn page_size(store: &mut Store, size: usize) {
    one_page(store, paths("- fact ", size).join("\n") + "\n").await;
}

async fn nesting(store: &mut Store, size: usize) {
    one_page(store, ">".repeat(2 * size) + &"a\n".repeat(size) + "[\n").await;
}

/// Two agents take turns at one page, so that an undo of one must weave every version.
async fn versions(store: &mut Store, size: usize) {
    let (ann, bob) = (store.manager("ann").await, store.manager("bob").await);
    let first: v1::CommitResponse = ann.ask(commit([create("p", "first\n")])).await;
    let line = |number| format!("{number} {}\n", "word ".repeat(6));
    let accepted = |number| call!("Propose", ProposeRequest, changes: [append("p", "", line(number))], reason: "why", accept: true);
    for part in Vec::from_iter(0..size).chunks(100) {
        let write = |number: &usize| match number % 2 {
            0 => ann.call(commit([append("p", "", line(*number))])),
            _ => bob.call(accepted(*number)),
        };
        join_all(part.iter().map(write)).await;
    }
    ann.call(call!("GetPage", GetPageRequest, path: "p")).await;
    let table = [
        (Linear, call!("Blame", BlameRequest, path: "p")),
        // A later part of a blame does not go through the versions again.
        (Flat, call!("Blame", BlameRequest, path: "p", first_line: size as u32)),
        (Linear, call!("Grep", GrepRequest, text: "first", history: true)),
        (Linear, call!("Trace", TraceRequest, path: "p", at: first.revision)),
        (Linear, call!("PreviewUndo", PreviewUndoRequest, selection: by("bob"))),
        (Flat, call!("ListHistory", ListHistoryRequest, path: "p", limit: 10_u32)),
        (Flat, call!("GetPage", GetPageRequest, path: "p", at: first.revision)),
        (Flat, call!("GetLastChanges", GetLastChangesRequest, paths: ["p".to_owned()])),
        (
            Linear,
            call!("GetPages", GetPagesRequest, paths: vec!["p".to_owned(); size / 10], at: first.revision),
        ),
        (Linear, call!("ApplyUndo", ApplyUndoRequest, selection: by("bob"))),
    ];
    store.measure(&ann, table).await;
}

async fn moves(store: &mut Store, size: usize) {
    let ann = store.manager("ann").await;
    let (places, mut revisions) = (paths("p", size + 1), Vec::new());
    ann.call(commit([create("p0", "text\n")])).await;
    for pair in places.windows(2) {
        let to = Kind::Move(v1::Move { to: pair[1].clone(), to_fence: None });
        let base = Some(v1::change::Base::BaseSha256(Sha256::of("text\n").to_string()));
        let moved: v1::CommitResponse =
            ann.ask(commit([v1::Change { base, ..change(&pair[0], to) }])).await;
        revisions.push(moved.revision);
    }
    let path = &places[size];
    let table = [
        (Linear, call!("ListHistory", ListHistoryRequest, path: path)),
        (
            Flat,
            call!("ListHistory", ListHistoryRequest, path: path, newest_first: true, limit: 3_u32),
        ),
        (Flat, call!("GetPage", GetPageRequest, path: path, at: revisions[size - 3])),
        (Linear, call!("Blame", BlameRequest, path: path)),
        (Linear, call!("Grep", GrepRequest, text: "text", history: true)),
        (Linear, call!("PreviewUndo", PreviewUndoRequest, selection: by("ann"))),
    ];
    store.measure(&ann, table).await;
    let purge = call!("Purge", PurgeRequest, target: purge_request::Target::Path(path.clone()));
    store.measure(&store.admin.clone(), [(Linear, purge)]).await;
}

async fn grants(store: &mut Store, size: usize) {
    let folders: Vec<_> = paths("f", size).into_iter().map(|name| name + "/").collect();
    let mut grants = vec![("/", Level::None)];
    grants.extend(folders.iter().map(|folder| (&**folder, Level::Manage)));
    let ann = store.agent("ann", &grants).await;
    let inside =
        |name: &str| Vec::from_iter(folders.iter().map(|folder| format!("{folder}{name}")));
    ann.call(commit(inside("page").iter().map(|path| create(path, "text")))).await;
    store
        .admin
        .call(commit(paths("f", size).iter().map(|name| create(format!("{name}x/p"), "text"))))
        .await;
    ann.call(call!("Offer", OfferRequest, paths: inside("work"))).await;
    let table = [
        (Flat, call!("GetPage", GetPageRequest, path: "f0/page")),
        (Flat, commit([append("f0/page", "", "more")])),
        (Linear, call!("ListPages", ListPagesRequest, bare: true)),
        (Linear, call!("CountWork", CountWorkRequest)),
        (Linear, call!("Claim", ClaimRequest)),
    ];
    store.measure(&ann, table).await;
}

/// The request or the reply has more items.
async fn items(store: &mut Store, size: usize) {
    let (ann, bob) = (store.manager("ann").await, store.manager("bob").await);
    let (pages, work) = (paths("p/", size), paths("work/", size));
    let linked = |(at, path)| create(path, format!("[[{}]] [[0]]\n", at / 2));
    let id =
        bob.propose(propose(paths("new/", size).iter().map(|path| create(path, "text")))).await;
    let agents = paths("agent-", size);
    ann.call_all(agents.iter().map(|name| add_agent(name))).await;
    bob.call_all(paths("leased/", size).iter().map(|path| acquire(path))).await;
    bob.call_all(paths("proposed/", size / 2).iter().map(|path| propose([create(path, "text")])))
        .await;
    let table = [
        commit(pages.iter().enumerate().map(linked)),
        call!("ListPages", ListPagesRequest),
        call!("ListRows", ListRowsRequest),
        call!("ListUsage", ListUsageRequest),
        call!("ListLinks", ListLinksRequest, path: "p/"),
        call!("ListLinks", ListLinksRequest, path: "p/0", direction: v1::Direction::In),
        call!("ListOrphans", ListOrphansRequest),
        call!("ListEvents", ListEventsRequest, filter: v1::EventFilter { path: "p/".into(), ..Default::default() }),
        promote(&pages),
        call!("ListPromotions", ListPromotionsRequest),
        call!("GetBrief", GetBriefRequest, max_lines: 10_000_u32),
        call!("PreviewUndo", PreviewUndoRequest, selection: by("ann")),
        call!("ListProposals", ListProposalsRequest),
        call!("GetProposal", GetProposalRequest, id: id),
        call!("AcceptProposal", AcceptProposalRequest, id: id),
        call!("Offer", OfferRequest, paths: work.clone()),
        call!("ListWork", ListWorkRequest),
        call!("Withdraw", WithdrawRequest, paths: work),
        call!("ListLeases", ListLeasesRequest),
        call!("ListAgents", ListAgentsRequest),
        assign(&pages, "agent-0"),
        call!("ListOwners", ListOwnersRequest),
        call!("RetireAgent", RetireAgentRequest, name: "agent-0", to: "ann"),
        call!("ApplyUndo", ApplyUndoRequest, selection: by("ann")),
    ];
    store.measure(&ann, table.map(|call| (Linear, call))).await;
}

async fn query_terms(store: &mut Store, size: usize) {
    let ann = store.manager("ann").await;
    ann.call(commit([create("p", paths("word", 100).join(" "))])).await;
    let query = paths("word", size).join(" ");
    store.measure(&ann, [(AtMostLinear, call!("Search", SearchRequest, query: query))]).await;
}

/// Each turn continues the last, so a quote could span any two.
async fn turns(store: &mut Store, size: usize) {
    let ann = store.manager("ann").await;
    let texts = (0..size).map(|number| format!("turn {number} {}", "word ".repeat(20)));
    ann.call(upload("chat", texts, true)).await;
    let quote = v1::Quote { source: "chat".into(), text: "turn 1 word".into() };
    let table = [
        call!("ListTurns", ListTurnsRequest, source: "chat"),
        call!("SearchSources", SearchSourcesRequest, query: "absent"),
        call!("Propose", ProposeRequest, changes: [create("p", "text")], reason: "why", evidence: [quote]),
    ];
    store.measure(&ann, table.map(|call| (Linear, call))).await;
}

async fn quoted_sources(store: &mut Store, size: usize) {
    let (ann, names) = (store.manager("ann").await, paths("chat-", size));
    ann.call_all(names.iter().map(|name| upload(name, [format!("said in {name}")], false))).await;
    let quotes = names.into_iter().map(|source| v1::Quote { source, text: "said".into() });
    let table = [
        call!("ListSources", ListSourcesRequest),
        call!("SearchSources", SearchSourcesRequest, query: "said"),
        call!("Propose", ProposeRequest, changes: [create("p", "text")], reason: "why", evidence: Vec::from_iter(quotes)),
    ];
    store.measure(&ann, table.map(|call| (Linear, call))).await;
}

type Case = for<'a> fn(&'a mut Store, usize) -> LocalBoxFuture<'a, ()>;

/// Gives each case with its name and its smaller size.
macro_rules! cases {
    ($($case:ident: $size:literal),*) => {
        [$((stringify!($case), $size, (|store, size| Box::pin($case(store, size))) as Case)),*]
    };
}

/// With `--nocapture`, this prints the whole table.
#[tokio::test]
async fn every_rpc_costs_in_proportion_to_its_job() {
    let cases = cases!(hidden_rows: 100, page_size: 2000, nesting: 5000, versions: 260, moves: 15,
        grants: 25, items: 30, query_terms: 6, turns: 100, quoted_sources: 10);
    let (mut methods, mut faults) =
        (BTreeSet::from(UNMEASURED.map(|(method, _)| method)), Vec::new());
    for (input, size, case) in cases {
        let run = async |size| {
            let mut store = Store::new().await;
            case(&mut store, size).await;
            store.rows
        };
        let (small, large) = tokio::join!(run(size), run(10 * size));
        for ((method, growth, small), (.., large)) in small.into_iter().zip(large) {
            let row = format!(
                "{input} {size}, ten times: {method} is {growth:?}, and takes {small}, {large} steps"
            );
            println!("{row}");
            faults.extend((!growth.allows(small, large)).then_some(row));
            methods.insert(method);
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
    for method in services().iter().flat_map(|service| &service.method).map(|it| it.name()) {
        assert!(methods.contains(method), "give {method} a row, or say why it needs none");
    }
}

/// Lists skip what is hidden. Under random grants and owners, they must still have just the pages
/// that the caller can get one by one.
#[tokio::test]
async fn skipping_hidden_pages_loses_no_readable_one() {
    let store = Store::new().await;
    let folders = ["a/", "a/a/", "a/a/a/", "a/b/", "a0/", "b/", "b/a/"];
    let names = folders
        .iter()
        .flat_map(|folder| ["a.md", "a0.md", "b0"].map(|name| format!("{folder}{name}")));
    let pages = BTreeSet::from_iter(names);
    let (lead, admin) = (store.manager("lead").await, &store.admin);
    admin.call(commit(pages.iter().map(|path| create(path, "word")))).await;
    admin.call_all(pages.iter().map(|path| call!("Unassign", UnassignRequest, path: path))).await;
    let token = Token::generate().unwrap();
    lead.call(
        call!("AddAgent", AddAgentRequest, name: "ann", token_sha256: token.sha256().to_string()),
    )
    .await;
    let ann = Agent { name: "ann", raw: Raw::new(&store.daemon, Some(&token)).await };

    let (mut random, mut counts) = (fastrand::Rng::with_seed(1), BTreeSet::new());
    let keep = i32::from(v1::Beneath::Keep);
    for _ in 0..120 {
        let folder = random.choice([&folders[..], &["/"]].concat()).unwrap().to_owned();
        let name = random.choice(["ann", "lead"]).unwrap();
        if random.u8(..3) > 0 {
            let level =
                random.choice([v1::Level::None, v1::Level::None, v1::Level::Read]).unwrap().into();
            let grants = [v1::Grant { folder, level }];
            admin
                .call(
                    call!("SetGrants", SetGrantsRequest, name: name, grants: grants, beneath: keep),
                )
                .await;
        } else {
            let path = if random.bool() { folder } else { random.choice(&pages).unwrap().clone() };
            let owner = random.choice([name, "admin"]).unwrap().into();
            let handover = v1::Handover { path, owner, expected_owner: None, beneath: keep };
            admin.call(call!("Assign", AssignRequest, handovers: [handover])).await;
        }
        let gets =
            pages.iter().map(|path| ann.try_call(call!("GetPage", GetPageRequest, path: path)));
        let got = pages.iter().zip(join_all(gets).await).filter(|(_, got)| got.is_ok());
        let readable: Vec<_> = got.map(|(path, _)| path.clone()).collect();
        let listed: v1::ListPagesResponse =
            ann.ask(call!("ListPages", ListPagesRequest, bare: true)).await;
        assert_eq!(Vec::from_iter(listed.pages.into_iter().map(|page| page.path)), readable);
        let found: v1::GrepResponse =
            ann.ask(call!("Grep", GrepRequest, text: "word", history: true)).await;
        assert_eq!(Vec::from_iter(found.matches.into_iter().map(|it| it.path)), readable);
        counts.insert(readable.len());
    }
    assert!(counts.len() > 8, "{counts:?}");
}

#[tokio::test]
async fn a_blame_that_was_kept_shows_nobody_a_hidden_or_purged_version() {
    let store = Store::new().await;
    let (ann, admin) = (store.agent("ann", &[("hidden/", Level::None)]).await, &store.admin);
    admin
        .call_all((0..300).map(|line| commit([append("hidden/p", "", format!("{line}\n"))])))
        .await;
    let last: v1::CommitResponse = admin.ask(commit([append("hidden/p", "", "last\n")])).await;
    let to = Kind::Move(v1::Move { to: "p".into(), to_fence: None });
    let base = Some(v1::change::Base::BaseRevision(last.revision));
    admin.call(commit([v1::Change { base, ..change("hidden/p", to) }])).await;
    let ranges = async |agent: &Agent| {
        agent.ask::<v1::BlameResponse>(call!("Blame", BlameRequest, path: "p")).await.ranges.len()
    };
    assert_eq!([ranges(admin).await, ranges(&ann).await, ranges(admin).await], [301, 1, 301]);
    admin.call(call!("Purge", PurgeRequest, target: purge_request::Target::Path("p".into()))).await;
    assert_eq!(ranges(admin).await, 1);
}

#[tokio::test]
async fn a_claim_past_much_hidden_work_still_takes_the_oldest() {
    let store = Store::new().await;
    let grants =
        [("pool/", Level::Write), ("pool/a/no/", Level::Read), ("pool/a/no/yes/", Level::Write)];
    let ann = store.agent("ann", &grants).await;
    let open = ["pool/b/1", "pool/a/2", "pool/3", "pool/a/no/yes/4", "pool/a/b/5", "pool/0"];
    let offered = [paths("pool/a/no/", 40), open.map(String::from).into()].concat();
    store.admin.call(call!("Offer", OfferRequest, paths: offered)).await;
    let claim = || call!("Claim", ClaimRequest, folder: "pool", ttl: hour());
    for path in open {
        assert_eq!(ann.ask::<v1::ClaimResponse>(claim()).await.lease.unwrap().path, path);
    }
    assert_eq!(reason_of(ann.try_call(claim()).await), Reason::PoolEmpty.to_string());
}

#[tokio::test]
async fn naming_a_large_folder_again_and_again_is_refused() {
    let admin = &Store::new().await;
    admin.admin.call(assign(&paths("f/", 1000), "admin")).await;
    admin.admin.call(assign(&vec!["f/".into(); 10], "admin")).await;
    let refused = admin.admin.try_call(assign(&vec!["f/".into(); 1000], "admin")).await;
    assert_eq!(reason_of(refused), "TOO_LARGE");
}

#[tokio::test]
async fn one_commit_cannot_take_promotions_past_their_limit() {
    let store = Store::new().await;
    let pages = paths("p/", 10_001);
    for part in pages.chunks(1000) {
        store.admin.call(commit(part.iter().map(|path| create(path, "")))).await;
    }
    for part in pages[3..].chunks(1000) {
        store.admin.call(promote(part)).await;
    }
    assert_eq!(reason_of(store.admin.try_call(promote(&pages[..3])).await), "TOO_LARGE");
    // A line that is only replaced takes no more room.
    store.admin.call(promote(&pages[1..5])).await;
}
