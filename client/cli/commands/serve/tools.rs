//! Gives the daemon the model's tools. Neither crate knows the other, so they meet here.

use std::io;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use memhold_client::{Client, Result};
use memhold_mcp::{Host, Http, TOOL_TIME, Wording};
use memhold_proto::v1;
use memhold_server::{ToolCaller, Tools};

struct Served {
    host: Arc<Host>,
    url: String,
    origins: Vec<String>,
}

/// `url` is where the tools reach the daemon that serves them.
pub fn at(url: &str, origins: Vec<String>) -> io::Result<Arc<dyn Tools>> {
    Ok(Arc::new(Served { host: Host::start(url)?, url: url.to_owned(), origins }))
}

/// To MCP's server, an origin without a port stands for every port.
fn with_port(origin: &str) -> String {
    match origin.rsplit(':').next().map(str::parse::<u16>) {
        Some(Ok(_)) => origin.into(),
        _ => format!("{origin}:{}", if origin.starts_with("https:") { 443 } else { 80 }),
    }
}

impl Tools for Served {
    fn list(&self) -> v1::ListToolsResponse {
        memhold_mcp::list_tools()
    }

    fn call(
        &self,
        ToolCaller { token, agent, is_acted_as, session }: ToolCaller,
        request: v1::CallToolRequest,
    ) -> BoxFuture<'static, Result<v1::CallToolResponse>> {
        let host = self.host.clone();
        Box::pin(async move { host.call(token, (agent, is_acted_as), session, request).await })
    }

    fn mcp(&self) -> memhold_mcp::Router {
        self.host.mcp(Http {
            wording: Wording::Plain,
            daemon: Client::builder().address(&self.url),
            retry_for: TOOL_TIME,
            session: "mcp".into(),
            hosts: None,
            origins: self.origins.iter().map(|it| with_port(it)).collect(),
        })
    }
}
