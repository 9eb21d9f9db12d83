//! `ToolService` hands a model's calls to the [`Tools`] that the daemon was given.
//!
//! The tools are written against the client, which the daemon does not depend on. So the binary
//! supplies them, and they call back to this daemon with their caller's own token.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use memhold_core::Result;
use memhold_model::{AgentName, Reason, Refusal, Session, Token};
use memhold_proto::v1;
use memhold_proto::v1::tool_service_server::ToolService;

use super::call::{Call, Reply, answer, bearer};

/// Who calls a tool.
pub struct ToolCaller {
    pub token: Token,
    pub agent: AgentName,
    /// The token is admin's, who acts as the agent.
    pub is_acted_as: bool,
    pub session: Option<Session>,
}

pub trait Tools: Send + Sync {
    fn list(&self) -> v1::ListToolsResponse;

    fn call(
        &self,
        caller: ToolCaller,
        request: v1::CallToolRequest,
    ) -> BoxFuture<'static, Result<v1::CallToolResponse>>;

    /// The route `/mcp`. The daemon has checked a request's token and its host before it gets there.
    fn mcp(&self) -> axum::Router;
}

#[derive(Clone)]
pub(super) struct ToolApi(pub Option<Arc<dyn Tools>>);

impl ToolApi {
    fn tools(&self) -> Result<&dyn Tools> {
        self.0.as_deref().ok_or_else(|| Refusal::new(Reason::Other, "this daemon serves no tools"))
    }
}

#[tonic::async_trait]
impl ToolService for ToolApi {
    async fn list_tools(&self, call: Call<v1::ListToolsRequest>) -> Reply<v1::ListToolsResponse> {
        answer(call, async |_, _| Ok(self.tools()?.list())).await
    }

    async fn call_tool(&self, call: Call<v1::CallToolRequest>) -> Reply<v1::CallToolResponse> {
        let token = Token::parse(bearer(call.metadata().as_ref()).unwrap_or_default());
        answer(call, async |caller, request| {
            let actor = caller.actor;
            let (agent, is_acted_as, session) = (actor.agent, actor.via.is_some(), actor.session);
            self.tools()?
                .call(ToolCaller { token: token?, agent, is_acted_as, session }, request)
                .await
        })
        .await
    }
}
