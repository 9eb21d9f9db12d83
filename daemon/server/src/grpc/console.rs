//! `ConsoleService`.

use std::sync::Arc;

use memhold_proto::v1;
use memhold_proto::v1::console_service_server::ConsoleService;
use tonic::Request;

use super::call::{Reply, answer};
use crate::console::Console;

pub struct SignIns(pub Arc<Console>);

#[tonic::async_trait]
impl ConsoleService for SignIns {
    async fn create_sign_in(
        &self,
        request: Request<v1::CreateSignInRequest>,
    ) -> Reply<v1::CreateSignInResponse> {
        answer(request, async |caller, _| {
            Ok(v1::CreateSignInResponse { path: self.0.invite(caller)? })
        })
        .await
    }
}
