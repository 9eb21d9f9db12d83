//! Runs the tools inside the daemon.
//!
//! A tool reaches the daemon as any client does, with its caller's token. So it has no rights of its
//! own, and its work is charged to that agent. The tools have a thread of their own, so that the text
//! which they read and write never holds up the daemon's other calls.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use memhold_client::{Client, Reason, Refusal, Result, Sha256, Token};
use memhold_model::{AgentName, Session, limits};
use memhold_proto::v1;
use quick_cache::sync::Cache;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinSet;
use tower::ServiceExt;

use crate::relay::{self, Http};
use crate::tools;

/// This many callers keep their connections to the daemon. One that is dropped connects again.
const CALLERS: usize = 256;
/// Comparing versions can take a second, so it is done on the side, on this many threads.
const SIDE_THREADS: usize = 4;

pub struct Host {
    url: String,
    runtime: Handle,
    /// Each is for a token, and the agent that admin acts as with it.
    clients: Cache<(Sha256, Option<AgentName>), Client>,
    places: Cache<AgentName, Arc<Semaphore>>,
    _stop: oneshot::Sender<()>,
}

impl Host {
    /// `url` is where the daemon listens without TLS.
    pub fn start(url: &str) -> io::Result<Arc<Self>> {
        let runtime = Builder::new_current_thread()
            .max_blocking_threads(SIDE_THREADS)
            .enable_all()
            .build()?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::Builder::new()
            .name("tools".into())
            .spawn(move || runtime.block_on(stopped))?;
        let (clients, places) = (Cache::new(CALLERS), Cache::new(CALLERS));
        Ok(Arc::new(Self { url: url.to_owned(), runtime: handle, clients, places, _stop: stop }))
    }

    /// Runs work on the tools' thread. It stops when this future is dropped, which takes a change out
    /// of a lease's queue.
    async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Option<T> {
        let mut task = JoinSet::new();
        task.spawn_on(work, &self.runtime);
        task.join_next().await?.ok()
    }

    fn client(&self, token: Token, acts_as: Option<AgentName>) -> Result<Client> {
        self.clients.get_or_insert_with(&(token.sha256(), acts_as.clone()), || {
            let mut builder = Client::builder().address(&self.url).token(token);
            if let Some(agent) = acts_as {
                builder = builder.act_as(agent.as_str());
            }
            // The tool's caller retries, and knows how long it can wait.
            Ok(builder.build()?.with_retry_for(Duration::ZERO))
        })
    }

    /// The flag beside the agent says that the token is admin's, who acts as that agent.
    pub async fn call(
        &self,
        token: Token,
        (agent, is_acted_as): (AgentName, bool),
        session: Option<Session>,
        request: v1::CallToolRequest,
    ) -> Result<v1::CallToolResponse> {
        let new = || Ok::<_, Refusal>(Arc::new(Semaphore::new(limits::AGENT_TOOL_CALLS)));
        let _place = self.places.get_or_insert_with(&agent, new)?.acquire_owned().await;
        let client = self.client(token, is_acted_as.then_some(agent))?;
        let client = client.with_session(session.as_ref().map_or("", Session::as_str))?;
        let failed = || Err(Refusal::new(Reason::OutcomeUnknown, "the tool did not finish"));
        self.run(tools::run(client, request)).await.unwrap_or_else(failed)
    }

    /// Returns the route `/mcp`, which is served on the tools' thread too.
    pub fn mcp(self: &Arc<Self>, settings: Http) -> axum::Router {
        let (host, routes) = (self.clone(), relay::routes(settings));
        let serve = move |request: Request| async move {
            match host.run(routes.oneshot(request)).await {
                Some(Ok(response)) => response,
                None => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            }
        };
        axum::Router::new().route("/mcp", axum::routing::any(serve))
    }
}
