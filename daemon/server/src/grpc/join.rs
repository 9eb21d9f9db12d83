//! `JoinService` exchanges an invitation for a token. It is the one service of memhold's that is not
//! behind the gate, since an invitation must open nothing else.

use std::time::Duration;

use memhold_core::rules::{AgentCommand, Command};
use memhold_model::{Reason, Sha256};
use memhold_proto::v1;
use memhold_proto::v1::join_service_server::JoinService;
use tonic::Response;

use super::Api;
use super::agent::read_token;
use super::call::{Call, Envelope, Reply, token_shown};
use crate::wire::refusal;

/// Callers without a token share a few open calls, so this pause bounds all their guesses together.
const WRONG_INVITATION_PAUSE: Duration = Duration::from_secs(1);

#[tonic::async_trait]
impl JoinService for Api {
    async fn join(&self, call: Call<v1::JoinRequest>) -> Reply<v1::JoinResponse> {
        let invitation = token_shown(call.metadata().as_ref()).unwrap_or(Sha256::of(""));
        let mut request = call.into_inner();
        let joined = async {
            let caller =
                self.engine.invited(invitation).inspect_err(|why| self.engine.note_refusal(why))?;
            let envelope = Envelope::new(request.request_id.take(), "Join", &request)?;
            let command = AgentCommand::Join { token: read_token(&request.token_sha256, None)? };
            self.run(caller, envelope, Command::Agent(command)).await
        };
        let record = joined.await;
        if record.as_ref().is_err_and(|why| why.reason == Reason::Unauthenticated) {
            tokio::time::sleep(WRONG_INVITATION_PAUSE).await;
        }
        let revision = record.map_err(refusal::status)?.header.revision.0;
        Ok(Response::new(v1::JoinResponse { revision }))
    }
}
