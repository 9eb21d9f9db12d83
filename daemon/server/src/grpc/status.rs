//! `StatusService`.

use memhold_core::Timestamp;
use memhold_proto::v1::{self, status_service_server::StatusService};
use tonic::Request;

use super::call::Reply;
use super::{Api, agent, proposal, wire};

#[tonic::async_trait]
impl StatusService for Api {
    async fn get_status(
        &self,
        request: Request<v1::GetStatusRequest>,
    ) -> Reply<v1::GetStatusResponse> {
        let start_time = wire::time(self.engine.started());
        let jump = self.engine.last_jump().map(|jump| v1::Jump {
            restored_revision: jump.restored.0,
            revision: jump.revision.0,
            time: wire::time(jump.time),
        });
        let log = self.engine.postgres().map(|log| log.name().to_owned()).unwrap_or_default();
        let now = self.engine.now();
        let daemons = self.engine.peers().into_iter().map(|peer| v1::Daemon {
            address: peer.address,
            leader: peer.is_leader,
            answering: peer.is_me,
            live: peer.is_live,
            revision: peer.revision.0,
            lag: peer.lag,
            last_seen_time: wire::time(Timestamp(
                now.0.saturating_sub(peer.silent_for.as_micros() as u64),
            )),
        });
        let daemons = daemons.collect();
        self.read(request, move |view, _| {
            let store = view.store()?;
            Ok(v1::GetStatusResponse {
                proposals: view.waiting_proposals()? as u32,
                decisions: Some(proposal::decisions(view.decisions(None)?)),
                full: store.as_ref().is_some_and(|store| store.is_full),
                log_bytes: store.as_ref().map(|store| store.log_bytes),
                quota_bytes: store.and_then(|store| store.quota_bytes),
                version: env!("CARGO_PKG_VERSION").to_owned(),
                revision: view.revision().0,
                start_time,
                jump,
                log,
                daemons,
                agent: Some(agent::agent(&view.me()?)),
            })
        })
        .await
    }
}
