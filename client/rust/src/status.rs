//! The call that says whether the daemon serves, and who the caller is to it.

use memhold_proto::v1::{self, status_service_client::StatusServiceClient};

use crate::retry::call;
use crate::{Client, Result, Status, wire};

impl Client {
    pub async fn status(&self) -> Result<Status> {
        let reply = call!(self, read StatusServiceClient::get_status(v1::GetStatusRequest {}))?;
        wire::required(reply.agent.as_ref())?;
        Ok(reply.into())
    }
}
