//! Streamable HTTP. It keeps no MCP sessions and has no rights of its own: each request brings an
//! agent's token, which goes to the daemon.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use memhold_client::{Builder, Client, Reason, Refusal, Result, Sha256, Token};
use memhold_model::limits;
use percent_encoding::percent_decode;
use quick_cache::sync::Cache;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::deadline::Deadline;
use super::server::{Caller, Server};
use crate::catalogue::Wording;

/// This many callers are cached, each with a connection to the daemon. A caller that is dropped
/// only loses its notices.
const CALLERS: usize = 512;
/// The check of a token takes at most this much of a request's time.
const CHECK_TIME: Duration = Duration::from_secs(3);

pub struct Http {
    pub wording: Wording,
    /// Says where the daemon is.
    pub daemon: Builder,
    pub retry_for: Duration,
    /// The session label of requests that name none.
    pub session: String,
    /// These hosts and origins are allowed beside those of loopback. With `None`, hosts are checked
    /// by whoever serves the route.
    pub hosts: Option<Vec<String>>,
    pub origins: Vec<String>,
}

struct Authenticator {
    settings: Http,
    callers: Cache<(Sha256, String), (Client, Arc<Caller>)>,
}

impl Authenticator {
    async fn admit(&self, headers: &HeaderMap) -> Result<Arc<Caller>> {
        let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let words = value.and_then(|value| value.split_once(' '));
        let bearer = words.filter(|(word, _)| word.eq_ignore_ascii_case("bearer"));
        let no_token = || {
            Refusal::new(Reason::Unauthenticated, "send the header `Authorization: Bearer TOKEN`")
        };
        let token = Token::parse(bearer.ok_or_else(no_token)?.1)?;
        let session = headers.get("memhold-session").filter(|label| !label.is_empty());
        let session = session.map(|label| percent_decode(label.as_bytes()).decode_utf8_lossy());
        let key =
            (token.sha256(), session.map_or_else(|| self.settings.session.clone(), Into::into));

        let (client, caller) = match self.callers.get(&key) {
            Some(known) => known,
            None => {
                let client = self.settings.daemon.clone().token(token).session(&key.1).build()?;
                let client = client.with_retry_for(self.settings.retry_for);
                let (same, has_label) = (client.clone(), key.1 != self.settings.session);
                let connect = move |named: Option<String>| {
                    let named = named.filter(|_| !has_label);
                    let client = named.map_or(Ok(same.clone()), |id| same.with_session(&id));
                    Box::pin(std::future::ready(client)) as _
                };
                (client, Caller::new(Box::new(connect)))
            }
        };
        let checking =
            client.with_retry_for(Duration::ZERO).with_deadline(Instant::now() + CHECK_TIME);
        match checking.status().await {
            Ok(_) => self.callers.insert(key, (client, caller.clone())),
            Err(why) if why.reason == Reason::Unauthenticated => return Err(why),
            // The daemon checks the token of every call too. The tool will say that it is away.
            Err(_) => {}
        }
        Ok(caller)
    }
}

async fn authenticate(
    State(authenticator): State<Arc<Authenticator>>,
    mut request: Request,
    next: Next,
) -> Response {
    request.extensions_mut().insert(Deadline::start(authenticator.settings.retry_for));
    match authenticator.admit(request.headers()).await {
        Ok(caller) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        Err(why) if why.reason == Reason::Unauthenticated => {
            let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
            (StatusCode::UNAUTHORIZED, challenge, why.to_string()).into_response()
        }
        Err(why) => (StatusCode::BAD_REQUEST, why.to_string()).into_response(),
    }
}

/// Matches an origin as rmcp does, where one without a port or with `:*` stands for every port.
fn covers(allowed: &str, origin: &str) -> bool {
    let parse = |text: &str| text.trim().trim_end_matches(":*").to_lowercase().parse::<Uri>().ok();
    parse(allowed).zip(parse(origin)).is_some_and(|(allowed, origin)| {
        let usual = if origin.scheme_str() == Some("https") { 443 } else { 80 };
        (allowed.scheme(), allowed.host()) == (origin.scheme(), origin.host())
            && allowed.port_u16().is_none_or(|port| port == origin.port_u16().unwrap_or(usual))
    })
}

/// Returns the route `/mcp`.
pub fn routes(settings: Http) -> axum::Router {
    let loopback = ["localhost", "127.0.0.1", "[::1]"];
    let origins = loopback.map(|host| format!("http://{host}:*")).into_iter();
    let origins = Vec::from_iter(origins.chain(settings.origins.iter().cloned()));
    let mut config = StreamableHttpServerConfig::default().with_allowed_origins(origins.clone());
    let is_allowed = move |origin: &HeaderValue, _: &_| {
        origins.iter().any(|allowed| covers(allowed, origin.to_str().unwrap_or_default()))
    };
    let cors = CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(is_allowed))
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request());
    match &settings.hosts {
        Some(hosts) => config.allowed_hosts.extend(hosts.iter().cloned()),
        None => config = config.disable_allowed_hosts(),
    }
    (config.legacy_session_mode, config.json_response) = (false, true);
    config.max_request_body_bytes = limits::MCP_BODY_BYTES;

    let server = Server { wording: settings.wording, retry_for: settings.retry_for, caller: None };
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(server.clone()), sessions, config);
    let authenticator = Arc::new(Authenticator { settings, callers: Cache::new(CALLERS) });
    axum::Router::new()
        .route_service("/mcp", service)
        .route_layer(from_fn_with_state(authenticator, authenticate))
        .route_layer(cors)
}

/// Serves `/mcp` until `stop`, and then finishes the calls that have begun.
pub async fn serve_http(
    listener: TcpListener,
    settings: Http,
    stop: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    axum::serve(listener, routes(settings)).with_graceful_shutdown(stop).await
}
