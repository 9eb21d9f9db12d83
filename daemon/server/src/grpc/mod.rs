//! The gRPC services, one file each. They translate, and leave every decision to the engine.
//!
//! `port.rs` serves [`routes`]. Every service of memhold's but `join.rs` is behind the gate in `call.rs` and the
//! budgets in `meter.rs`.

mod agent;
mod audit;
mod backup;
mod brief;
mod call;
mod commit;
mod console;
mod folder;
mod health;
mod join;
mod lease;
mod link;
mod messages;
mod meter;
mod owner;
mod page;
mod pool;
mod proposal;
mod repair;
mod search;
mod source;
mod status;
mod table;
mod tool;
mod watch;

use std::sync::Arc;

use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use memhold_engine::Engine;
use memhold_proto::v1;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic_health::pb::health_server::HealthServer;

pub use self::call::token_shown;
use self::meter::Metered;
use self::tool::ToolApi;
pub use self::tool::{ToolCaller, Tools};
use crate::connection::Contact;
use crate::console::Console;

/// Implements every service except `WatchService` and `ToolService`.
#[derive(Clone)]
struct Api {
    engine: Engine,
    console: Arc<Console>,
    contact: Arc<Contact>,
}

pub fn is_call(headers: &HeaderMap) -> bool {
    let rest =
        headers.get(CONTENT_TYPE).and_then(|it| it.as_bytes().strip_prefix(b"application/grpc"));
    // gRPC-Web is another protocol.
    rest.is_some_and(|rest| !rest.starts_with(b"-"))
}

/// Says whether a request is a call, in gRPC or in Connect, and so must be refused with a status.
pub fn wants_status<B>(request: &axum::http::Request<B>) -> bool {
    is_call(request.headers()) || request.extensions().get::<crate::connect::Form>().is_some()
}

pub fn routes(
    engine: &Engine,
    console: Arc<Console>,
    tools: Option<Arc<dyn Tools>>,
    contact: Arc<Contact>,
) -> Result<Routes, tonic_reflection::server::Error> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(memhold_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let api = Api { engine: engine.clone(), console, contact };
    // Every service passes the gate, which runs before a request's body is read.
    let gate = call::Gate(engine.clone());
    macro_rules! gated {
        ($service:expr) => {
            InterceptedService::new(Metered($service, engine.clone()), gate.clone())
        };
    }

    Ok(Routes::new(Metered(HealthServer::new(health::Readiness(engine.clone())), engine.clone()))
        .add_service(Metered(reflection().build_v1()?, engine.clone()))
        .add_service(Metered(reflection().build_v1alpha()?, engine.clone()))
        .add_service(Metered(
            v1::join_service_server::JoinServiceServer::new(api.clone()),
            engine.clone(),
        ))
        .add_service(gated!(v1::agent_service_server::AgentServiceServer::new(api.clone())))
        .add_service(gated!(v1::audit_service_server::AuditServiceServer::new(api.clone())))
        .add_service(gated!(v1::backup_service_server::BackupServiceServer::new(api.clone())))
        .add_service(gated!(v1::folder_service_server::FolderServiceServer::new(api.clone())))
        .add_service(gated!(v1::lease_service_server::LeaseServiceServer::new(api.clone())))
        .add_service(gated!(v1::owner_service_server::OwnerServiceServer::new(api.clone())))
        .add_service(gated!(v1::page_service_server::PageServiceServer::new(api.clone())))
        .add_service(gated!(v1::pool_service_server::PoolServiceServer::new(api.clone())))
        .add_service(gated!(v1::status_service_server::StatusServiceServer::new(api.clone())))
        .add_service(gated!(v1::brief_service_server::BriefServiceServer::new(api.clone())))
        .add_service(gated!(v1::link_service_server::LinkServiceServer::new(api.clone())))
        .add_service(gated!(v1::repair_service_server::RepairServiceServer::new(api.clone())))
        .add_service(gated!(v1::search_service_server::SearchServiceServer::new(api.clone())))
        .add_service(gated!(v1::table_service_server::TableServiceServer::new(api.clone())))
        .add_service(gated!(v1::proposal_service_server::ProposalServiceServer::new(api.clone())))
        .add_service(gated!(v1::source_service_server::SourceServiceServer::new(api.clone())))
        .add_service(gated!(v1::console_service_server::ConsoleServiceServer::new(api)))
        .add_service(gated!(v1::tool_service_server::ToolServiceServer::new(ToolApi(tools))))
        .add_service(gated!(watch::Watches::new(engine.clone()))))
}
