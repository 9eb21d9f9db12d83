//! The calls with which memhold's own crates relay a model's tools, and carry them out. They are no API.

use std::time::Duration;

use memhold_model::{Fence, Path};
use memhold_proto::v1::search_service_client::SearchServiceClient;
use memhold_proto::v1::table_service_client::TableServiceClient;
use memhold_proto::v1::{self, tool_service_client::ToolServiceClient};

use crate::retry::call;
use crate::{Client, Result};

#[doc(hidden)]
impl Client {
    /// Has the daemon run a tool. Only one that `changes` something can have an unknown outcome.
    pub async fn call_tool(
        &self,
        request: v1::CallToolRequest,
        changes: bool,
    ) -> Result<v1::CallToolResponse> {
        let request = v1::CallToolRequest { fences: self.inherited_fences(), ..request };
        match changes {
            true => call!(self, write ToolServiceClient::call_tool(request)),
            false => call!(self, read ToolServiceClient::call_tool(request)),
        }
    }

    /// A client that presents the fences of a tool's caller. If the call is a retry, so is a commit
    /// that is given its request id.
    pub fn relaying(&self, fences: Vec<(Path, Fence)>, age: Option<Duration>) -> Self {
        Self { inherited: fences, relayed_age: age, ..self.clone() }
    }

    pub async fn grep_part(&self, request: v1::GrepRequest) -> Result<v1::GrepResponse> {
        call!(self, read SearchServiceClient::grep(request))
    }

    pub async fn table_part(&self, request: v1::ListRowsRequest) -> Result<v1::ListRowsResponse> {
        call!(self, read TableServiceClient::list_rows(request))
    }
}
