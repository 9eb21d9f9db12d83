//! Answers MCP's requests for both transports. It only lists the tools and passes calls to the daemon.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use memhold_client::{Client, Reason, Refusal, Result};
use memhold_model::markdown::one_line;
use memhold_model::{Session, limits};
use memhold_proto::v1;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    JsonObject, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};

use super::deadline::Deadline;
use super::decision_cursor::DecisionCursor;
use super::seen_pages::SeenPages;
use crate::catalogue::{Effect, Tool, Wording};
use crate::explain::explain;
use crate::reply::Style;

/// Gives the client for the next call, which may name its session. It may start a daemon.
pub type Connect = Box<dyn Fn(Option<String>) -> BoxFuture<'static, Result<Client>> + Send + Sync>;

/// Codex names the session in each call's `_meta`. opencode's plugin can only add an argument.
const SESSION_META: &str = "sessionId";
const SESSION_ARGUMENT: &str = "memhold_session";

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

    /// `Err` is a tool error: the tool did not do what was asked.
    async fn call(
        &self,
        tool: &Tool,
        mut given: JsonObject,
        session: Option<Value>,
        deadline: Deadline,
    ) -> Result<String, String> {
        let session = given.shift_remove(SESSION_ARGUMENT).or(session);
        let session = session.and_then(|id| Session::parse(id.as_str()?).ok()?);
        let mut request = v1::CallToolRequest { name: tool.name.clone(), ..Default::default() };
        let flaw = add_arguments(&mut request, given);
        let changes = tool.changes(&request);
        let refused = |why| explain(&why, changes, Style::Mcp);
        flaw.map_err(refused)?;
        let late = |_| Err(Refusal::new(Reason::Unavailable, "the daemon did not answer in time"));
        let connect = (self.connect)(session.map(|id| id.to_string()));
        let client = tokio::time::timeout_at(deadline.0.into(), connect).await;
        let client = client.unwrap_or_else(late).map_err(refused)?.with_deadline(deadline.0);
        request.wait = deadline.lease_wait().try_into().ok();
        let reply = client.call_tool(request, changes).await.map_err(refused)?;
        if let Some(seen) = reply.seen {
            self.seen.note(seen);
        }
        // A notice is not worth waiting for a daemon that has just gone.
        let client = client.with_retry_for(Duration::ZERO);
        let notices: [_; 2] =
            tokio::join!(self.seen.notice(&client), self.decisions.notice(&client)).into();
        let text = notices.iter().flatten().fold(reply.text, |text, notice| text + "\n\n" + notice);
        if reply.failed { Err(text) } else { Ok(text) }
    }
}

/// Allows for what models really send, such as a number for a string, or null for an absent value.
fn add_arguments(request: &mut v1::CallToolRequest, given: JsonObject) -> Result<()> {
    for (name, value) in given {
        let text = match value {
            Value::Null => continue,
            Value::String(text) => text,
            Value::Number(number) => number.to_string(),
            _ => return Err(Refusal::invalid(format!("{} must be a string", one_line(&name, 60)))),
        };
        request.arguments.insert(name, text);
    }
    let bytes = request.arguments.iter().map(|(name, text)| name.len() + text.len()).sum();
    // The daemon would refuse it too, but could not say why if gRPC did not carry it.
    limits::check("the call", bytes, limits::COMMIT_BYTES, "bytes")
}

fn describe(tool: &Tool) -> rmcp::model::Tool {
    let property = |(name, description): (&String, &Value)| {
        (name.clone(), json!({ "type": "string", "description": description }))
    };
    let schema = JsonObject::from_iter([
        ("type".to_owned(), json!("object")),
        ("properties".to_owned(), tool.arguments().map(property).collect()),
        ("required".to_owned(), tool.required.keys().cloned().collect()),
    ]);
    let hints = ToolAnnotations::new().open_world(false);
    let hints = match tool.effect {
        Effect::Read => hints.read_only(true),
        Effect::Add => hints.destructive(false),
        Effect::Destructive => hints,
    };
    rmcp::model::Tool::new(tool.name.clone(), tool.description.clone(), schema).annotate(hints)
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
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if page.and_then(|it| it.cursor).is_some_and(|cursor| !cursor.is_empty()) {
            return Err(ErrorData::invalid_params("the list has one part, and no cursor", None));
        }
        Ok(ListToolsResult::with_all_items(Tool::all().iter().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = Tool::named(&request.name);
        let tool = tool.ok_or_else(|| ErrorData::invalid_params("there is no such tool", None))?;
        let http = context.extensions.get::<axum::http::request::Parts>();
        // Over HTTP the time began to run before the token was checked.
        let deadline = http.and_then(|request| request.extensions.get().copied());
        let deadline = deadline.unwrap_or_else(|| Deadline::start(self.retry_for));
        let caller: &Arc<Caller> = (self.caller.as_ref().or_else(|| http?.extensions.get()))
            .ok_or_else(|| ErrorData::internal_error("the call has no caller", None))?;
        let session = context.meta.get(SESSION_META).cloned();
        let run = caller.call(tool, request.arguments.unwrap_or_default(), session, deadline);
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
