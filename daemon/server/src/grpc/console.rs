//! `ConsoleService` makes the link with which a caller signs in to the web console once.

use memhold_proto::v1;
use memhold_proto::v1::console_service_server::ConsoleService;

use super::Api;
use super::call::{Call, Reply, answer};

#[tonic::async_trait]
impl ConsoleService for Api {
    async fn create_sign_in(
        &self,
        call: Call<v1::CreateSignInRequest>,
    ) -> Reply<v1::CreateSignInResponse> {
        answer(call, async |caller, _| {
            Ok(v1::CreateSignInResponse { path: self.console.invite(caller)? })
        })
        .await
    }
}
