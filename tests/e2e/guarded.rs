//! Walks every RPC in the protocol's descriptor with each kind of caller, so that a new one cannot
//! ship without saying here who may call it.

use std::sync::LazyLock;

use memhold_client::{
    AssignOptions, Change, LeaseOptions, Level, NewAgent, NewMember, NewProposal, NewSource,
    OfferOptions, Token, Turn, TurnKind,
};
use memhold_proto::v1;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage};
use tonic_types::StatusExt;

use crate::protocol::services;
use crate::rig::http::{JSON, LINES};
use crate::rig::{Daemon, Raw};

/// Who gets anything out of a call.
#[derive(Clone, Copy)]
enum Needs {
    Token,
    /// Anyone may ask, and only readers see the marker in the reply.
    ReadToSee,
    Level(Level),
    /// The page's owner, the agent's adder or admin: none of the callers here.
    More,
    /// No token will do.
    Invitation,
}

/// Everything that `none` must not see has this in its name.
const MARKER: &str = "marker";

#[derive(Clone, Copy)]
struct Ids {
    fence: u64,
    source: u64,
    proposals: [u64; 2],
}

#[allow(clippy::needless_update)]
fn request(method: &str, caller: &str, ids: Ids) -> (Needs, Vec<u8>) {
    let fence = ids.fence;
    macro_rules! ask {
        ($needs:expr, $request:ident $(, $field:ident: $value:expr)*) => {
            ($needs, v1::$request { $($field: $value.into(),)* ..Default::default() }.encode_to_vec())
        };
    }
    let (read, write, manage) =
        (Needs::Level(Level::Read), Needs::Level(Level::Write), Needs::Level(Level::Manage));
    let (page, own, hash) = (
        "f/marker",
        format!("f/{method}-{caller}"),
        memhold_client::Sha256::of(caller).to_string(),
    );
    let kind = Some(v1::change::Kind::Create(v1::Create::default()));
    let changes = vec![v1::Change { path: own.clone(), kind, ..Default::default() }];
    let selection = v1::UndoSelection { agent: "other".into(), ..Default::default() };
    match method {
        "GetStatus" => ask!(Needs::Token, GetStatusRequest),
        "CreateSignIn" => ask!(Needs::Token, CreateSignInRequest),
        "GetPage" => ask!(read, GetPageRequest, path: page),
        "GetPages" => ask!(read, GetPagesRequest, paths: [page.to_owned()]),
        "GetLastChanges" => ask!(Needs::ReadToSee, GetLastChangesRequest, paths: [page.to_owned()]),
        "GetExcerpt" => {
            ask!(read, GetExcerptRequest, path: page, part: v1::get_excerpt_request::Part::Outline(true))
        }
        "ListChanges" => ask!(Needs::ReadToSee, ListChangesRequest),
        "ListTools" => ask!(Needs::Token, ListToolsRequest),
        "CallTool" => ask!(Needs::ReadToSee, CallToolRequest, name: "memory_search"),
        "ListHistory" => ask!(read, ListHistoryRequest, path: page),
        "Blame" => ask!(read, BlameRequest, path: page),
        "GetOwner" => ask!(read, GetOwnerRequest, path: page),
        "GetFolder" => ask!(read, GetFolderRequest, folder: "f"),
        "ListPages" => ask!(Needs::ReadToSee, ListPagesRequest),
        "ListOwners" => ask!(Needs::ReadToSee, ListOwnersRequest),
        "ListLeases" => ask!(Needs::ReadToSee, ListLeasesRequest),
        "ListWork" => ask!(Needs::ReadToSee, ListWorkRequest),
        "CountWork" => ask!(Needs::ReadToSee, CountWorkRequest),
        "Watch" => ask!(Needs::ReadToSee, WatchRequest, since: 0),
        "WatchStream" => {
            let watch = v1::WatchRequest { path: String::new(), since: Some(0) };
            ask!(Needs::ReadToSee, WatchStreamRequest, open: watch)
        }
        "ListAgents" => ask!(Needs::Token, ListAgentsRequest),
        "Commit" => ask!(write, CommitRequest, changes: changes),
        "CommitStream" => {
            ask!(write, CommitStreamRequest, commit: v1::CommitRequest { changes, ..Default::default() })
        }
        "CommitEach" => {
            ask!(write, CommitEachRequest, commits: [v1::CommitRequest { changes, ..Default::default() }])
        }
        "AcquireLease" => ask!(write, AcquireLeaseRequest, path: own),
        "Claim" => ask!(write, ClaimRequest, folder: "f"),
        "RenewLease" => ask!(Needs::More, RenewLeaseRequest, path: page, fence: fence),
        "ReleaseLease" => ask!(Needs::More, ReleaseLeaseRequest, path: page, fence: fence),
        "MarkDone" => ask!(Needs::More, MarkDoneRequest, path: page, fence: fence),
        "BreakLease" => ask!(manage, BreakLeaseRequest, path: "f/leased"),
        "Assign" => {
            ask!(manage, AssignRequest, handovers: [v1::Handover { path: own, owner: "other".into(), ..Default::default() }])
        }
        "Unassign" => ask!(manage, UnassignRequest, path: "f/assigned"),
        "Offer" => ask!(manage, OfferRequest, paths: [own]),
        "Withdraw" => ask!(manage, WithdrawRequest, paths: ["f/marker-3".to_owned()]),
        "SetFolder" => ask!(manage, SetFolderRequest, folder: "f"),
        "ListEvents" => ask!(manage, ListEventsRequest),
        "FollowEvents" => ask!(manage, FollowEventsRequest),
        "GetAgent" => ask!(manage, GetAgentRequest, name: "other"),
        "AddAgent" => ask!(manage, AddAgentRequest, name: "added", token_sha256: hash),
        "SetGrants" => {
            ask!(manage, SetGrantsRequest, name: "other", grants: [v1::Grant { folder: "f".into(), level: 2 }])
        }
        "AddToken" => ask!(Needs::More, AddTokenRequest, name: "other", token_sha256: hash),
        "RenewToken" => ask!(Needs::More, RenewTokenRequest, name: "other", token_sha256: hash),
        "RevokeTokens" => ask!(Needs::More, RevokeTokensRequest, name: "other"),
        "RetireAgent" => ask!(Needs::More, RetireAgentRequest, name: "other", to: caller),
        "PreviewRetirement" => {
            ask!(Needs::More, PreviewRetirementRequest, name: "other", to: caller)
        }
        "AdoptAgent" => ask!(Needs::More, AdoptAgentRequest, name: "other", parent: caller),
        "Invite" => {
            let hash = memhold_client::Sha256::of(&own).to_string();
            ask!(manage, InviteRequest, name: "invited", invitation_sha256: hash)
        }
        "Join" => ask!(Needs::Invitation, JoinRequest, token_sha256: hash),
        "Search" => ask!(Needs::ReadToSee, SearchRequest, query: MARKER),
        "Grep" => ask!(Needs::ReadToSee, GrepRequest, text: "link", history: true),
        "ListLinks" => ask!(Needs::ReadToSee, ListLinksRequest),
        "ListOrphans" => ask!(Needs::ReadToSee, ListOrphansRequest),
        "ListRows" => ask!(Needs::ReadToSee, ListRowsRequest),
        "GetBrief" => ask!(Needs::ReadToSee, GetBriefRequest),
        "ListPromotions" => ask!(Needs::ReadToSee, ListPromotionsRequest),
        "Promote" => ask!(manage, PromoteRequest, path: page, line: "a line"),
        "Demote" => ask!(manage, DemoteRequest, path: "f/promoted"),
        "Trace" => ask!(manage, TraceRequest, path: page),
        "PreviewUndo" => ask!(manage, PreviewUndoRequest, selection: selection),
        "ApplyUndo" => ask!(manage, ApplyUndoRequest, selection: selection),
        "Purge" => {
            ask!(Needs::More, PurgeRequest, target: v1::purge_request::Target::Path(page.into()))
        }
        "ListUsage" => ask!(Needs::ReadToSee, ListUsageRequest),
        "Propose" => {
            ask!(Needs::Level(Level::Propose), ProposeRequest, changes: changes, reason: "why")
        }
        "ListProposals" => ask!(Needs::Token, ListProposalsRequest),
        "ListDecisions" => ask!(Needs::Token, ListDecisionsRequest),
        "GetProposal" => ask!(manage, GetProposalRequest, id: ids.proposals[0]),
        "AcceptProposal" => ask!(manage, AcceptProposalRequest, id: ids.proposals[0]),
        "RejectProposal" => ask!(manage, RejectProposalRequest, id: ids.proposals[1]),
        "AppendSource" => {
            ask!(Needs::Token, AppendSourceRequest, name: "own", turns: [v1::Turn { kind: 1, ..Default::default() }])
        }
        "ListSources" => ask!(Needs::Token, ListSourcesRequest),
        "SearchSources" => ask!(Needs::Token, SearchSourcesRequest, query: MARKER),
        "GetSource" => ask!(Needs::More, GetSourceRequest, source: MARKER),
        "ListTurns" => ask!(Needs::More, ListTurnsRequest, source: MARKER),
        "ShareSource" => ask!(Needs::More, ShareSourceRequest, id: ids.source, public: true),
        "Backup" => ask!(Needs::More, BackupRequest),
        _ => panic!("say here who may call {method}"),
    }
}

/// Does as [`call`] over plain HTTP, with the request and the reply as JSON on the way.
async fn call_with_json(
    daemon: &Daemon,
    token: Option<&Token>,
    path: &str,
    request: Vec<u8>,
) -> Result<Vec<u8>, String> {
    static PROTOCOL: LazyLock<DescriptorPool> =
        LazyLock::new(|| DescriptorPool::decode(memhold_proto::DESCRIPTORS).unwrap());
    let (service, name) = path[1..].split_once('/').unwrap();
    let service = PROTOCOL.get_service_by_name(service).unwrap();
    let method = service.methods().find(|it| it.name() == name).unwrap();
    let request = serde_json::to_vec(&DynamicMessage::decode(method.input(), &*request).unwrap());
    let mut answer = daemon.post(token, path, &[JSON, LINES], request.unwrap()).await;
    let reply = answer.line().await.unwrap();
    match answer.status() {
        200 => Ok(DynamicMessage::deserialize(method.output(), reply).unwrap().encode_to_vec()),
        401 | 403 | 404 | 400 => Err(reply["reason"].as_str().unwrap().into()),
        other => panic!("{path}: {other} {reply}"),
    }
}

/// The first reply, or the reason for the refusal.
async fn call(
    (daemon, is_json): (&Daemon, bool),
    token: Option<&Token>,
    path: &str,
    request: Vec<u8>,
) -> Result<Vec<u8>, String> {
    if is_json && !path.ends_with("Stream") {
        return unless_refused(path, call_with_json(daemon, token, path, request).await?);
    }
    let reply = Raw::new(daemon, token).await.call(path, request).await;
    unless_refused(path, reply.map_err(|status| status.get_details_error_info().unwrap().reason)?)
}

/// Finds the refusal that a call of several requests has inside its reply.
fn unless_refused(path: &str, reply: Vec<u8>) -> Result<Vec<u8>, String> {
    use v1::{commit_outcome, commit_stream_response, page_outcome};
    macro_rules! refusal {
        ($kind:ident, $outcome:expr) => {
            if let Some($kind::Outcome::Refusal(refusal)) = $outcome.outcome {
                return Err(refusal.reason);
            }
        };
    }
    let bytes = &*reply;
    match path.rsplit('/').next().unwrap() {
        "CommitStream" => {
            refusal!(commit_stream_response, v1::CommitStreamResponse::decode(bytes).unwrap())
        }
        "CommitEach" => refusal!(
            commit_outcome,
            v1::CommitEachResponse::decode(bytes).unwrap().outcomes.remove(0)
        ),
        "GetPages" => {
            refusal!(page_outcome, v1::GetPagesResponse::decode(bytes).unwrap().outcomes.remove(0))
        }
        _ => {}
    }
    Ok(reply)
}

#[tokio::test]
async fn every_rpc_is_guarded() {
    walk(false).await;
}

#[tokio::test]
async fn every_rpc_is_guarded_over_plain_http() {
    walk(true).await;
}

async fn walk(is_json: bool) {
    let daemon = Daemon::start().await;
    let (admin, hour) = (daemon.admin(), LeaseOptions::default().ttl(crate::rig::seconds(3600)));
    for page in ["f/marker", "f/promoted"] {
        admin.create(page, "a [[link]]").await.unwrap();
        admin.promote(page, "a line", Default::default()).await.unwrap();
    }
    let fence = admin.acquire_lease("f/marker", hour.clone()).await.unwrap().fence.0;
    admin.acquire_lease("f/leased", hour).await.unwrap();
    admin.assign("f/assigned", "admin", AssignOptions::default()).await.unwrap();
    admin
        .offer([1, 2, 3].map(|number| format!("f/marker-{number}")), OfferOptions::default())
        .await
        .unwrap();
    admin.add_agent(NewAgent::new("other")).await.unwrap();
    let revoked =
        admin.add_agent(NewAgent::new("revoked").grant("/", Level::Manage)).await.unwrap();
    admin.revoke_tokens("revoked", None).await.unwrap();
    let code =
        admin.invite(NewMember::new("member").grant("/", Level::Manage)).await.unwrap().code();
    let invitation = Token::parse(code.split('.').next().unwrap()).unwrap();
    let turns = vec![Turn::new(TurnKind::User, MARKER)];
    let source = admin.append_source(&NewSource::new(MARKER, "chat"), 0, turns).await.unwrap().id;
    let propose = async |path| {
        admin
            .propose(NewProposal::new(MARKER).change(Change::create(path, "")))
            .await
            .unwrap()
            .proposal
            .id
    };
    let ids = Ids { fence, source, proposals: [propose("f/one").await, propose("f/two").await] };
    let mut callers = Vec::new();
    for level in Level::ALL {
        let agent = NewAgent::new(level.as_str()).grant("/", Level::None).grant("f/", *level);
        callers.push((*level, admin.add_agent(agent).await.unwrap()));
    }

    for service in services() {
        for method in service.method.iter().map(|method| method.name()) {
            let path = format!("/memhold.v1.{}/{method}", service.name());
            // An invitation opens nothing but the call that spends it.
            for token in [None, Some(&revoked), Some(&invitation).filter(|_| method != "Join")] {
                assert_eq!(
                    call((&daemon, is_json), token, &path, request(method, "x", ids).1)
                        .await
                        .unwrap_err(),
                    "UNAUTHENTICATED",
                    "{path}"
                );
            }
            for (level, token) in &callers {
                let (needs, request) = request(method, level.as_str(), ids);
                let reply = call((&daemon, is_json), Some(token), &path, request).await;
                let is_allowed = match needs {
                    Needs::Token | Needs::ReadToSee => true,
                    Needs::Level(needed) => *level >= needed,
                    Needs::More | Needs::Invitation => false,
                };
                let is_denial = |reason: &String| {
                    // A source or a proposal that the caller may not see is not there.
                    let is_hidden = *reason == "NOT_FOUND"
                        && ["SourceService", "ProposalService"].contains(&service.name());
                    let is_no_invitation = method == "Join" && *reason == "UNAUTHENTICATED";
                    is_hidden
                        || is_no_invitation
                        || ["FORBIDDEN", "NOT_OWNER", "LEASE_LOST"].contains(&&**reason)
                };
                assert!(
                    if is_allowed { reply.is_ok() } else { reply.as_ref().is_err_and(is_denial) },
                    "{path} as {level}: {reply:?}"
                );

                let reply = reply.unwrap_or_default();
                let sees = if method == "CountWork" {
                    !reply.is_empty()
                } else {
                    String::from_utf8_lossy(&reply).contains(MARKER)
                };
                if *level == Level::None || matches!(needs, Needs::ReadToSee) {
                    assert_eq!(sees, *level >= Level::Read, "{path} as {level}");
                }
            }
        }
    }
}
