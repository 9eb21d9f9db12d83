//! The calls as plain HTTP, and the parts of gRPC and MCP that other stacks' clients rely on.

use std::io::Write;

use memhold_client::{LeaseOptions, Level, NewAgent, Token};
use memhold_model::limits;
use memhold_proto::v1;
use prost::Message;
use serde_json::{Value, json};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::rig::http::{JSON, LINES};
use crate::rig::{Daemon, Output, seconds, text_of, until};

const COMMIT: &str = "/memhold.v1.PageService/Commit";
const GET: &str = "/memhold.v1.PageService/GetPage";
const WATCH: &str = "/memhold.v1.WatchService/Watch";

async fn writer(daemon: &Daemon, name: &str) -> Token {
    daemon.admin().add_agent(NewAgent::new(name).grant("/", Level::Write)).await.unwrap()
}

fn append(path: &str, text: &str) -> String {
    json!({ "changes": [{ "path": path, "append": { "text": text } }] }).to_string()
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes.as_ref()).unwrap();
    packer.finish().unwrap()
}

fn framed(flag: u8, message: impl AsRef<[u8]>) -> Vec<u8> {
    [&[flag][..], &(message.as_ref().len() as u32).to_be_bytes(), message.as_ref()].concat()
}

#[tokio::test]
async fn a_request_id_holds_across_json_protobuf_and_grpc() {
    let daemon = Daemon::start().await;
    let ann = writer(&daemon, "ann").await;
    let text = r#"{"changes": [{"path": "a.md", "append": {"text": "\u00e9"}}], "request_id": {"id": "1"}}"#;
    let saved_so =
        [("content-type", "Application/JSON; charset=utf-8"), ("memhold-session", "a%20b")];
    let mut first = daemon.post(Some(&ann), COMMIT, &saved_so, format!("\u{feff}{text}\r\n")).await;
    let revision: u64 = first.line().await.unwrap()["revision"].as_str().unwrap().parse().unwrap();

    let kind = v1::change::Kind::Append(v1::Append { text: "é".into(), ..Default::default() });
    let request = v1::CommitRequest {
        changes: vec![v1::Change { path: "a.md".into(), kind: Some(kind), ..Default::default() }],
        request_id: Some(v1::RequestId { id: "1".into(), age: None }),
        ..Default::default()
    };
    let (bytes, grpc) = (request.encode_to_vec(), ("content-type", "application/grpc"));
    let (proto, packed) = (("content-type", "application/proto"), ("grpc-encoding", "gzip"));
    for (path, headers, body, prefix) in [
        (COMMIT, &[proto][..], bytes.clone(), 0),
        (COMMIT, &[proto, ("content-encoding", "gzip")], gzip(&bytes), 0),
        (COMMIT, &[grpc], framed(0, &bytes), 5),
        (COMMIT, &[grpc, packed], framed(1, gzip(&bytes)), 5),
    ] {
        let reply = daemon.post(Some(&ann), path, headers, body).await.bytes().await;
        assert_eq!(v1::CommitResponse::decode(&reply[prefix..]).unwrap().revision, revision);
    }
    let streamed = v1::CommitStreamRequest { commit: Some(request), ..Default::default() };
    let (path, body) = (format!("{COMMIT}Stream"), framed(1, gzip(streamed.encode_to_vec())));
    let (_, reply) =
        daemon.post(Some(&ann), &path, &[grpc, packed], body).await.envelope().await.unwrap();
    let outcome = format!("{:?}", v1::CommitStreamResponse::decode(&*reply).unwrap());
    assert!(outcome.contains(&format!("revision: {revision}")), "{outcome}");

    let write = daemon.ask("history a.md").await.json();
    assert_eq!((&write["agent"], &write["session"]), (&json!("ann"), &json!("a b")));
    assert_eq!(text_of(&daemon.admin(), "a.md").await.unwrap(), "é");
}

#[tokio::test]
async fn whatever_is_not_done_gets_a_status_that_says_so_and_the_cause() {
    let daemon = Daemon::start().await;
    let (ann, admin) = (writer(&daemon, "ann").await, daemon.admin());
    admin.create("taken.md", "").await.unwrap();
    let (good, many) =
        (append("a.md", "x"), format!(r#"{{"changes": [{}{{}}]}}"#, "{},".repeat(1 << 20)));
    let mut lying = gzip(append("a.md", &"x".repeat(1 << 20)));
    let end = lying.len() - 4;
    lying[end..].copy_from_slice(&100_u32.to_le_bytes());
    let (packed, kind) = ([JSON, ("content-encoding", "gzip")], |it| [("content-type", it)]);
    let key = format!("ghp_{}", "a1B2".repeat(9));
    let cases: [(&str, &[_], Vec<u8>, _, _, _); _] = [
        (COMMIT, &[JSON], append("taken.md", "x").into(), 403, "NOT_OWNER", "admin"),
        (GET, &[JSON], r#"{"path": "a.md"}"#.into(), 404, "NOT_FOUND", "a.md"),
        (COMMIT, &[JSON], append("a.md", &key).into(), 400, "SECRET", "line 1"),
        (COMMIT, &[JSON], good.replace("text", "test").into(), 400, "INVALID", "test"),
        (COMMIT, &[JSON], r#"{"requestid": {}}"#.into(), 400, "INVALID", "requestId"),
        (COMMIT, &[JSON], format!(r#"{{"changes": "{key}"}}"#).into(), 400, "INVALID", "line 1"),
        (COMMIT, &[JSON], format!("{good}\n{good}").into(), 400, "INVALID", "line 2"),
        (COMMIT, &[JSON], good.replace('x', "\\ud83d").into(), 400, "INVALID", "JSON"),
        (COMMIT, &[JSON], b"{\"message\": \"\xe9\"}".into(), 400, "INVALID", "JSON"),
        (COMMIT, &[JSON], "[".repeat(9999).into(), 400, "INVALID", "JSON"),
        (COMMIT, &[JSON], many.into(), 400, "TOO_LARGE", "values"),
        (COMMIT, &[JSON], append("a.md", &"x".repeat(5 << 20)).into(), 400, "TOO_LARGE", "4194304"),
        (COMMIT, &packed, gzip(vec![b' '; 13 << 20]), 400, "TOO_LARGE", "12582912"),
        (COMMIT, &packed, good.clone().into(), 400, "INVALID", "gzip"),
        (
            COMMIT,
            &[JSON],
            good.replacen('{', r#"{"changes": [],"#, 1).into(),
            400,
            "INVALID",
            "twice",
        ),
        (
            COMMIT,
            &[JSON],
            r#"{"changes": [{"baseRevision": 1, "base_revision": 2}]}"#.into(),
            400,
            "INVALID",
            "twice",
        ),
        ("/PageService/Commit", &[JSON], good.clone().into(), 404, "INVALID", "no such"),
        (COMMIT, &packed, lying, 400, "INVALID", "gzip"),
        (COMMIT, &packed, [gzip(&good), gzip(&good)].concat(), 400, "INVALID", "gzip"),
        (COMMIT, &[JSON, ("content-encoding", "br")], good.clone().into(), 501, "INVALID", "gzip"),
        (
            COMMIT,
            &[JSON, ("connect-timeout-ms", "1s")],
            good.clone().into(),
            400,
            "INVALID",
            "digits",
        ),
        (COMMIT, &[], good.clone().into(), 415, "INVALID", JSON.1),
        (
            COMMIT,
            &kind("application/x-www-form-urlencoded"),
            good.clone().into(),
            415,
            "INVALID",
            JSON.1,
        ),
        (COMMIT, &kind("application/grpc-web"), good.clone().into(), 415, "INVALID", JSON.1),
        (COMMIT, &kind("application/connect+json"), framed(0, &good), 415, "INVALID", JSON.1),
        (WATCH, &[JSON], "{}".into(), 415, "INVALID", LINES.1),
        (WATCH, &[JSON, LINES], r#"{"path": ".."}"#.into(), 400, "INVALID", ".."),
        (GET, &[JSON, ("method", "GET")], "".into(), 405, "INVALID", "POST"),
        ("/memhold.v1.PageService/commit", &[JSON], good.clone().into(), 404, "INVALID", "no such"),
        ("/memhold.v1.PageService/CommitStream", &[JSON], "{}".into(), 404, "INVALID", "gRPC"),
    ];
    for (path, headers, body, status, reason, cause) in cases {
        let error =
            daemon.post(Some(&ann), path, headers, body).await.refusal(status, reason).await;
        assert!(error.to_string().contains(cause) && !error.to_string().contains(&key), "{error}");
        assert_eq!(error["outcome"], "not_applied");
    }
    let stranger = daemon.post(None, COMMIT, &[JSON], good).await;
    assert_eq!(stranger.header("www-authenticate"), Some("Bearer"));
    stranger.refusal(401, "UNAUTHENTICATED").await;
    assert_eq!(text_of(&admin, "a.md").await, None);
    assert!(daemon.peak_mib().await < 256);
}

#[tokio::test]
async fn the_largest_page_passes_both_ways_with_every_byte_escaped() {
    let daemon = Daemon::start().await;
    let (ann, text) = (writer(&daemon, "ann").await, "\u{1}".repeat(limits::PAGE_BYTES));
    assert_eq!(daemon.post(Some(&ann), COMMIT, &[JSON], append("a.md", &text)).await.status(), 200);
    let reply = daemon.post(Some(&ann), GET, &[JSON], r#"{"path": "a.md"}"#).await.bytes().await;
    assert!(serde_json::from_slice::<Value>(&reply).unwrap()["content"] == text);
}

#[tokio::test]
async fn an_agents_unread_json_counts_against_it_and_holds_up_no_other() {
    let daemon = Daemon::on_files().await;
    let (ann, bob) = (writer(&daemon, "ann").await, writer(&daemon, "bob").await);
    daemon.admin().create("a.md", "\u{1}".repeat(limits::PAGE_BYTES)).await.unwrap();
    let get = |token| daemon.post(Some(token), GET, &[JSON], r#"{"path": "a.md"}"#);
    let held = async || daemon.admin().agent("ann").await.unwrap().load.unwrap().memory_bytes;
    let unread = [get(&ann).await, get(&ann).await];
    assert!(held().await >= 12 << 20);
    assert!(get(&bob).await.bytes().await.len() > 6 << 20);
    drop(unread);
    until(async || held().await == 0).await;
}

#[tokio::test]
async fn a_deadline_ends_a_wait_and_says_that_the_outcome_is_unknown() {
    let daemon = Daemon::start().await;
    let (admin, token) = (daemon.admin(), daemon.admin_token());
    admin.acquire_lease("a.md", LeaseOptions::default().ttl(seconds(3600))).await.unwrap();
    let (path, body) =
        ("/memhold.v1.LeaseService/AcquireLease", r#"{"path": "a.md", "wait": "3600s"}"#);
    let late = daemon.post(Some(&token), path, &[JSON, ("connect-timeout-ms", "200")], body).await;
    assert_eq!(late.refusal(504, "OUTCOME_UNKNOWN").await["code"], "deadline_exceeded");
    until(async || daemon.ask("lease ls").await.json()["waiters"] == 0).await;
}

#[tokio::test]
async fn a_stream_comes_as_lines_or_envelopes_and_ends_with_its_refusal() {
    let daemon = Daemon::start().await;
    let (ann, admin) = (writer(&daemon, "ann").await, daemon.admin());
    let (since, enveloped) = (r#"{"since": 0}"#, [("content-type", "application/connect+json")]);
    let mut lines = daemon.post(Some(&ann), WATCH, &[JSON, LINES], since).await;
    let mut envelopes = daemon.post(Some(&ann), WATCH, &enveloped, framed(0, since)).await;
    let mut next = async |wanted: &str| {
        let (mut line, mut envelope) = (Value::Null, (0, Value::Null));
        while line[wanted].is_null() {
            line = lines.line().await.unwrap();
        }
        while envelope.1[wanted].is_null() {
            let (flag, message) = envelopes.envelope().await.unwrap();
            envelope = (flag, serde_json::from_slice(&message).unwrap());
        }
        // The details hold a map in protobuf's binary form, whose order is not fixed.
        for message in [&mut line, &mut envelope.1] {
            message.pointer_mut("/error/details/0/value").map(Value::take);
        }
        assert_eq!(
            (u8::from(wanted == "error") * 2, &line[wanted]),
            (envelope.0, &envelope.1[wanted])
        );
        line[wanted].take()
    };
    admin.create("a.md", "x").await.unwrap();
    assert_eq!(next("events").await[0]["kind"], "EVENT_KIND_CREATE");
    admin.revoke_tokens("ann", None).await.unwrap();
    assert_eq!(next("error").await["reason"], "UNAUTHENTICATED");
    assert_eq!((lines.line().await, envelopes.envelope().await), (None, None));

    let (path, proto) =
        ("/memhold.v1.BackupService/Backup", [("content-type", "application/connect+proto")]);
    let mut parts = daemon.post(Some(&daemon.admin_token()), path, &proto, framed(0, "")).await;
    let mut backup = Vec::new();
    while let (0, part) = parts.envelope().await.unwrap() {
        backup.extend(v1::BackupResponse::decode(&*part).unwrap().data);
    }
    daemon.put("backup", backup);
    assert_eq!(daemon.ask("verify backup").await.json()["whole"], true);
}

#[tokio::test]
async fn a_web_page_gets_nothing_unless_its_origin_is_allowed() {
    let daemon = Daemon::start_with(&["--allow-origin", "HTTPS://App.example:443/"]).await;
    let (token, allowed) = (daemon.admin_token(), "https://app.example");
    let others =
        ["https://app.example:8443", "http://app.example", "https://app.example.evil.test", "null"];
    for (origin, path) in
        [allowed].iter().chain(&others).flat_map(|it| [(*it, COMMIT), (*it, "/mcp")])
    {
        let asks = [
            ("method", "OPTIONS"),
            ("origin", origin),
            ("access-control-request-method", "POST"),
            ("access-control-request-headers", "authorization,content-type"),
        ];
        let preflight = daemon.post(None, path, &asks, "").await;
        let headers = [JSON, ("origin", origin), ("accept", "application/json, text/event-stream")];
        let list = r#"{"jsonrpc": "2.0", "id": 1, "method": "ping"}"#;
        let body = if path == COMMIT { append("a.md", origin) } else { list.into() };
        let call = daemon.post(Some(&token), path, &headers, body).await;
        for answer in [&preflight, &call] {
            let told = answer.header("access-control-allow-origin");
            assert_eq!(told, (origin == allowed).then_some(origin), "{origin} {path}");
        }
        assert_eq!(call.status(), if origin == allowed { 200 } else { 403 }, "{origin} {path}");
        assert!(origin != allowed || preflight.status() == 200);
    }
    assert_eq!(text_of(&daemon.admin(), "a.md").await.unwrap(), allowed);
    for wrong in ["*", "app.example", "https://app.example/path", "https://*.example"] {
        daemon.ask(&format!("serve --allow-origin {wrong}")).await.error(2, "INVALID");
    }
}

#[tokio::test]
async fn health_knows_each_service_by_name() {
    let daemon = Daemon::start().await;
    let mut health = HealthClient::new(daemon.channel().await);
    for service in memhold_proto::SERVICES.iter().chain(&[""]) {
        let reply = health.check(HealthCheckRequest { service: service.to_string() }).await;
        assert_eq!(reply.unwrap().get_ref().status(), ServingStatus::Serving);
    }
    let unknown = health.check(HealthCheckRequest { service: "other".into() }).await;
    assert_eq!(unknown.unwrap_err().code(), tonic::Code::NotFound);
    let mut plain = daemon.post(None, "/grpc.health.v1.Health/Check", &[JSON], "").await;
    assert_eq!(plain.line().await, Some(json!({ "status": "SERVING" })));
}

#[tokio::test]
async fn mcp_answers_a_line_that_is_not_json_and_a_cursor_that_it_never_gave() {
    let daemon = Daemon::start().await;
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "a", "version": "1" } });
    let lines = [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }).to_string(),
        "{\"jsonrpc\": ".into(),
        " \r".into(),
        r#"{"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "\ud83d"}}"#
            .into(),
        r#"{"jsonrpc": "2.0", "id": 3, "method": "tools/list", "params": {"cursor": "x"}}"#.into(),
    ];
    let replies = Output::of(daemon.command(&["mcp"]), lines.join("\n") + "\n").await.lines();
    let mut codes =
        Vec::from_iter(replies.iter().map(|it| (it["id"].as_i64(), it["error"]["code"].as_i64())));
    codes.sort();
    assert_eq!(
        codes,
        [(None, Some(-32700)), (Some(1), None), (Some(2), Some(-32700)), (Some(3), Some(-32602))]
    );
}
