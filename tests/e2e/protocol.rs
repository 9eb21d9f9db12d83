//! The protocol as a generic gRPC client meets it.

use memhold_proto::v1::{self, page_service_client::PageServiceClient};
use prost::Message;
use tonic::Code;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_types::StatusExt;

use crate::rig::Daemon;

pub fn services() -> Vec<prost_types::ServiceDescriptorProto> {
    let files = prost_types::FileDescriptorSet::decode(memhold_proto::DESCRIPTORS).unwrap().file;
    files.into_iter().flat_map(|file| file.service).collect()
}

#[test]
fn enum_numbers_match_the_protocol() {
    macro_rules! check {
        ($($name:ident $prefix:literal),*) => {$(
            let known = memhold_client::$name::ALL.iter().filter(|it| it.as_str() != "unknown");
            let ours: Vec<_> = known.map(|it| (it.to_wire(), format!("{}_{it}", $prefix).to_uppercase())).collect();
            let theirs = (1..).map_while(|number| Some((number, v1::$name::try_from(number).ok()?.as_str_name().to_owned())));
            assert_eq!(ours, theirs.collect::<Vec<_>>());
        )*};
    }
    check!(
        Act "ACT", EventKind "EVENT_KIND", FactKind "FACT_KIND", LeaseEnd "LEASE_END", Level "LEVEL",
        ProposalState "PROPOSAL_STATE", ProposedAction "PROPOSED_ACTION", ReadBy "READ_BY",
        TurnKind "TURN_KIND", UndoAction "UNDO_ACTION", WorkState "WORK_STATE"
    );
}

#[tokio::test]
async fn health_and_both_reflections_need_no_token() {
    let daemon = Daemon::start().await;
    let health = HealthClient::new(daemon.channel().await)
        .check(HealthCheckRequest::default())
        .await
        .unwrap();
    assert_eq!(health.get_ref().status(), ServingStatus::Serving);

    macro_rules! listed {
        ($version:ident) => {{
            use tonic_reflection::pb::$version::{
                server_reflection_client as client, server_reflection_request as request, *,
            };
            let message_request = Some(request::MessageRequest::ListServices(String::new()));
            let asked = futures_util::stream::iter([ServerReflectionRequest {
                host: String::new(),
                message_request,
            }]);
            let replies = client::ServerReflectionClient::new(daemon.channel().await)
                .server_reflection_info(asked)
                .await;
            format!("{:?}", replies.unwrap().get_mut().message().await.unwrap())
        }};
    }
    for listed in [listed!(v1), listed!(v1alpha)] {
        assert!(services().iter().all(|service| listed.contains(service.name())), "{listed}");
    }
}

#[tokio::test]
async fn a_refusal_has_a_code_and_typed_details() {
    let daemon = Daemon::start().await;
    daemon.writer("ann").await.create("a.md", "").await.unwrap();
    let kind =
        Some(v1::change::Kind::Append(v1::Append { text: "x".into(), ..Default::default() }));
    let request = v1::CommitRequest {
        changes: vec![v1::Change { path: "a.md".into(), kind, ..Default::default() }],
        ..Default::default()
    };
    let status = PageServiceClient::new(daemon.raw(&daemon.admin_token()).await)
        .commit(request)
        .await
        .unwrap_err();

    let info = status.get_details_error_info().unwrap();
    assert_eq!((status.code(), status.message()), (Code::PermissionDenied, "a.md belongs to ann"));
    assert_eq!((info.reason.as_str(), info.domain.as_str()), ("NOT_OWNER", "memhold"));
    assert_eq!(
        ["owner", "path", "outcome"].map(|key| info.metadata[key].as_str()),
        ["ann", "a.md", "not_applied"]
    );
    assert!(info.metadata["hint"].contains("assign"));
}

#[tokio::test]
async fn the_commit_stream_keeps_its_order_and_goes_on_after_a_refusal() {
    let daemon = Daemon::start().await;
    let requests = (0..3000).map(|tag| {
        let kind = Some(v1::change::Kind::Append(v1::Append {
            cite: String::new(),
            text: tag.to_string(),
            section: String::new(),
        }));
        let path = if tag == 7 { "not/../a/path" } else { "a.md" };
        let changes = vec![v1::Change { path: path.into(), kind, ..Default::default() }];
        v1::CommitStreamRequest {
            tag,
            commit: Some(v1::CommitRequest { changes, ..Default::default() }),
        }
    });
    let mut raw = PageServiceClient::new(daemon.raw(&daemon.admin_token()).await);
    let mut answers =
        raw.commit_stream(futures_util::stream::iter(requests)).await.unwrap().into_inner();
    let (mut committed, mut refused) = (0, Vec::new());
    while let Some(answer) = answers.message().await.unwrap() {
        match answer.outcome.unwrap() {
            v1::commit_stream_response::Outcome::Committed(_) => committed += 1,
            v1::commit_stream_response::Outcome::Refusal(refusal) => {
                refused.push((answer.tag, refusal.reason))
            }
        }
    }
    assert_eq!((committed, refused), (2999, vec![(7, "INVALID".to_owned())]));
    let content = daemon.admin().get("a.md").await.unwrap().content;
    assert!(
        content
            .lines()
            .map(|line| line.parse::<u64>().unwrap())
            .eq((0..3000).filter(|tag| *tag != 7))
    );
}
