//! `StatusService` describes the daemon, its cluster, and what waits for the caller.

use std::time::Duration;

use memhold_core::events::Timestamp;
use memhold_engine::Lane;
use memhold_engine::proposal::{list_decisions, waiting_proposals};
use memhold_engine::read::{embedding_backlog, own_agent};
use memhold_proto::v1;
use memhold_proto::v1::status_service_server::StatusService;

use super::Api;
use super::call::{Call, Reply};
use crate::wire::{self, ToWire};

#[tonic::async_trait]
impl StatusService for Api {
    async fn get_status(&self, call: Call<v1::GetStatusRequest>) -> Reply<v1::GetStatusResponse> {
        let start_time = wire::time(self.engine.started());
        let jump = self.engine.last_jump().map(|jump| v1::Jump {
            restored_revision: jump.restored.0,
            revision: jump.revision.0,
            time: wire::time(jump.time),
        });
        let log = wire::text(self.engine.membership().identity().map(|me| &me.log_name));
        let now = self.engine.now();
        let ago = |span: Duration| Timestamp(now.0.saturating_sub(span.as_micros() as u64));
        let daemons = self.engine.membership().peers().into_iter().map(|peer| v1::Daemon {
            address: peer.address,
            leader: peer.is_leader,
            answering: peer.is_me,
            live: peer.is_live,
            revision: peer.revision.0,
            lag: peer.lag,
            leader_trouble: peer.leader_trouble.unwrap_or_default(),
            unreached_by: peer.unreached_by as u32,
            disk_failing: peer.is_disk_failing,
            differing_settings: peer.differing_settings,
            last_seen_time: wire::time(ago(peer.silent_for)),
        });
        let daemons = daemons.collect();
        let engine = self.engine.clone();
        self.read_in(Lane::Control, call, move |view, _| {
            let store = engine.store_usage(view)?;
            let (unembedded_pages, trouble) = embedding_backlog(view)?.unzip();
            Ok(v1::GetStatusResponse {
                unembedded_pages,
                embedding_trouble: trouble.flatten().unwrap_or_default(),
                proposals: waiting_proposals(view)? as u32,
                decisions: Some(list_decisions(view, None)?.to_wire()),
                full: store.as_ref().is_some_and(|store| store.is_full),
                log_bytes: store.as_ref().map(|store| store.log_bytes),
                quota_bytes: store.and_then(|store| store.quota_bytes),
                version: env!("CARGO_PKG_VERSION").to_owned(),
                revision: view.revision().0,
                start_time,
                jump,
                log,
                daemons,
                agent: Some(own_agent(view)?.to_wire()),
            })
        })
        .await
    }
}
