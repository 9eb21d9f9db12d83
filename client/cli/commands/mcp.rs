//! `memhold mcp`: serves `memhold_mcp` on stdio or HTTP, and decides which agent the model works
//! as. That is never admin by default.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::future::BoxFuture;
use memhold_client::Client;
use memhold_mcp::{Http, TOOL_TIME, Wording};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tracing::level_filters::LevelFilter;

use crate::child::Signals;
use crate::local::{agent, repository, window};
use crate::setting::{Setting, optional};
use crate::{Context, Error, Result, listen, logging, output};

/// Serve memory to a model over MCP, on stdin and stdout or over HTTP
///
/// With no token, it works as an agent named after you and the project, and starts the daemon if
/// none is running.
#[derive(clap::Args)]
pub struct Args {
    /// Serve Streamable HTTP at /mcp. Each request then brings its own agent's token
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// A name by which clients reach it, beside those of loopback; give it again for more
    #[arg(long, value_name = "HOST", requires = "listen", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// A web origin that may call it, beside those of loopback, such as https://app.example:443
    #[arg(long, value_name = "ORIGIN", requires = "listen")]
    allow_origin: Vec<String>,
    /// Listen beyond loopback although tokens then travel unencrypted, as behind a TLS proxy
    #[arg(long, requires = "listen")]
    allow_plaintext: bool,
    /// For weaker models: also tell them to read first, and to test what they note
    #[arg(long)]
    strict: bool,
    /// The project that names the agent [default: the working directory's repository]
    #[arg(long, value_name = "DIR", conflicts_with = "listen")]
    project: Option<PathBuf>,
    /// How much to say on stderr: off, error, warn, info, debug or trace [default: warn]
    #[arg(long, value_name = "LEVEL", env = "MEMHOLD_LOG_LEVEL")]
    #[arg(value_parser = optional(logging::level), default_value = "", hide_default_value = true)]
    log_level: Setting<LevelFilter>,
}

/// The one client of a server on stdio. It is made by the first call, so that the tools are listed
/// even while the daemon is away.
struct Caller {
    context: Context,
    folder: PathBuf,
    started: SystemTime,
    /// Whether the user gave the label.
    keeps_session: bool,
    /// The client is cached with the session that it was made for, since `/clear` changes that.
    client: Mutex<Option<(Client, Option<String>)>>,
}

impl Caller {
    /// `named` is the session that the call itself names.
    async fn client(&self, named: Option<String>) -> Result<Client> {
        let mut known = self.client.lock().await;
        let noted = || window::session(&self.context.data().ok()?, self.started);
        let session = named.or_else(noted).filter(|_| !self.keeps_session);
        let client = match &*known {
            Some((client, its)) if *its == session => {
                agent::ensure_daemon(&self.context).await?;
                return Ok(client.clone());
            }
            _ => agent::identify(&self.context, &self.folder).await?.1,
        };
        let client = session.as_ref().map_or(Ok(client.clone()), |id| client.with_session(id))?;
        Ok(known.insert((client, session)).0.clone())
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    logging::start(args.log_level.unwrap_or(LevelFilter::WARN), logging::Format::Text);
    let wording = if args.strict { Wording::Strict } else { Wording::Plain };
    let keeps_session = context.given_session().is_some();
    let context = context.with_default_session("mcp").with_default_retry(TOOL_TIME);
    // Flags that cannot work are better refused now than at each call.
    context.client()?;
    if let Some(listen) = &args.listen {
        return serve_http(&context, listen, wording, &args).await;
    }
    // The model's writes would be another agent's, and the claimed work would still pass for done.
    if std::env::var_os(crate::change::FENCE_VARIABLE).is_some() && agent::is_local(&context) {
        return Err(Error::usage(
            "the lease of this command is admin's, and a model does not work as admin",
            "start `pool work` or `lease run` with --as, a token, or under `memhold run --as`",
        ));
    }
    let folder = repository::start_folder(args.project.as_deref())?;
    let started = SystemTime::now();
    let retry_for = context.retry_for();
    let caller =
        Arc::new(Caller { context, folder, started, keeps_session, client: Mutex::default() });
    let connect = move |session| -> BoxFuture<'static, memhold_client::Result<Client>> {
        let caller = caller.clone();
        Box::pin(async move { caller.client(session).await.map_err(Error::into_refusal) })
    };
    // Connecting early spares the first call the wait for the daemon to start.
    let warming = connect(None);
    tokio::spawn(async {
        if let Err(why) = warming.await {
            tracing::warn!("memory is unavailable: {}", why.message);
        }
    });
    memhold_mcp::serve_stdio(wording, retry_for, Box::new(connect))
        .await
        .map_err(Error::io("serve MCP"))
}

async fn serve_http(context: &Context, listen: &str, wording: Wording, args: &Args) -> Result<()> {
    if context.acts_as().is_some() {
        let hint = "leave out --as: each request works as the agent whose token it brings";
        return Err(Error::usage("a server on HTTP has no agent of its own", hint));
    }
    if !args.allow_plaintext {
        let hint = "put a TLS proxy in front, and add --allow-plaintext";
        listen::require_loopback(listen, hint).await?;
    }
    let mut signals = Signals::catch_stops()?;
    let listener =
        TcpListener::bind(listen).await.map_err(Error::io(&format!("listen on {listen}")))?;
    let address = listener.local_addr().map_err(Error::io("listen"))?;
    let url = format!("http://{address}/mcp");
    output::result(context.json, &json!({ "url": url }), &format!("MCP is served at {url}"))?;
    let own = Some(address.ip()).filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string());
    let settings = Http {
        wording,
        daemon: context.builder()?.without_lease(),
        retry_for: context.retry_for(),
        session: context.session.clone().unwrap_or_default(),
        hosts: Some(args.allow_host.iter().cloned().chain(own).collect()),
        origins: args.allow_origin.clone(),
    };
    let stop = async move {
        signals.next().await;
    };
    memhold_mcp::serve_http(listener, settings, stop).await.map_err(Error::io("serve MCP"))
}
