//! Answers MCP's requests for both transports, and serves the one on stdio. It only lists the tools
//! and passes calls to `tools`.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use memhold_client::{Client, Reason, Refusal, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::catalogue::{TOOLS, Tool, Wording};
use crate::deadline::Deadline;
use crate::decision_cursor::DecisionCursor;
use crate::seen_pages::SeenPages;
use crate::tools;

/// Gives the client for the next call. It may start a daemon, or follow a change of session.
pub type Connect = Box<dyn Fn() -> BoxFuture<'static, Result<Client>> + Send + Sync>;

/// One MCP client.
pub struct Caller {
    connect: Connect,
    seen: SeenPages,
    decisions: DecisionCursor,
}

impl Caller {
    pub fn new(connect: Connect) -> Arc<Self> {
        Arc::new(Self { connect, seen: SeenPages::default(), decisions: DecisionCursor::default() })
    }
}

#[derive(Clone)]
pub struct Server {
    pub wording: Wording,
    pub retry_for: Duration,
    /// Over HTTP this is `None`, since each request brings its own caller.
    pub caller: Option<Arc<Caller>>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("memhold", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.wording.instructions())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(TOOLS.iter().map(Tool::describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = TOOLS.iter().find(|tool| tool.name == request.name);
        let tool = tool.ok_or_else(|| ErrorData::invalid_params("there is no such tool", None))?;
        let http = context.extensions.get::<axum::http::request::Parts>();
        // Over HTTP the time began to run before the token was checked.
        let deadline = http.and_then(|request| request.extensions.get().copied());
        let deadline = deadline.unwrap_or_else(|| Deadline::start(self.retry_for));
        let caller: &Arc<Caller> = (self.caller.as_ref().or_else(|| http?.extensions.get()))
            .ok_or_else(|| ErrorData::internal_error("the call has no caller", None))?;
        let arguments = request.arguments.unwrap_or_default();
        let Caller { connect, seen, decisions } = &**caller;
        let run = async {
            let late =
                |_| Err(Refusal::new(Reason::Unavailable, "the daemon did not answer in time"));
            let client =
                tokio::time::timeout_at(deadline.0.into(), connect()).await.unwrap_or_else(late);
            tools::run(tool, arguments, client, deadline, seen, decisions).await
        };
        // Dropping a change takes it out of a lease's queue.
        let answer = context.ct.run_until_cancelled(run).await;
        let answer = answer.ok_or_else(|| ErrorData::internal_error("it was cancelled", None))?;
        tracing::debug!(tool = tool.name, done = answer.is_ok(), "call");
        let result = match answer {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
        };
        Ok(result.into())
    }
}

/// Serves one client until stdin closes.
pub async fn serve_stdio(
    wording: Wording,
    retry_for: Duration,
    connect: Connect,
) -> io::Result<()> {
    let server = Server { wording, retry_for, caller: Some(Caller::new(connect)) };
    match server.serve(rmcp::transport::stdio()).await {
        Ok(running) => running.waiting().await.map(drop).map_err(io::Error::other),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(io::Error::other(error)),
    }
}
