//! The Connect protocol, which is the gRPC calls as plain HTTP with JSON.
//!
//! It has no services of its own. `port.rs` gives [`serve`] each request for a call that is not gRPC.
//! That notes the request's [`Form`], and sends it the way of any call: through the relay, the gate and
//! the meter. The meter has it translated, in its agent's turn and on its agent's budget.

mod error;
mod form;
mod json;
mod reply;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, Request, Response, StatusCode, header};
use memhold_model::{Reason, Refusal};
use tonic::Status;
use tonic::body::Body;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

pub use self::form::Form;
use crate::wire::refusal;

const TIMEOUT_HEADER: &str = "connect-timeout-ms";
/// A browser may remember the answer to its preflight for this long.
const PREFLIGHT_LIFE: Duration = Duration::from_secs(600);

/// Says whether a request is meant as a call, whether or not there is such a call. Only MCP takes JSON
/// besides, so a call with a wrong path is told so, and is not shown the console's sign-in page.
pub fn is_meant(request: &Request<Body>) -> bool {
    let (path, kind) = (request.uri().path(), request.headers().get(header::CONTENT_TYPE));
    let is_json = kind.is_some_and(|it| it.as_bytes().starts_with(form::JSON.as_bytes()));
    path.starts_with("/memhold.")
        || path.starts_with("/grpc.")
        || (is_json && request.method() == Method::POST && !path.starts_with("/mcp"))
}

/// The origins of the web pages that may make calls, each as a browser sends it.
#[derive(Clone)]
pub struct Origins(pub Arc<[String]>);

impl Origins {
    fn allow(&self, origin: &HeaderValue) -> bool {
        self.0.iter().any(|allowed| origin == allowed)
    }
}

fn timeout(head: &Parts) -> Result<Option<Duration>, Refusal> {
    let Some(given) = head.headers.get(TIMEOUT_HEADER) else { return Ok(None) };
    let millis = given.to_str().ok().filter(|it| it.len() <= 10).and_then(|it| it.parse().ok());
    let flaw = || Refusal::invalid(format!("{TIMEOUT_HEADER} is not a number of up to 10 digits"));
    millis.map(|it| Some(Duration::from_millis(it))).ok_or_else(flaw)
}

fn late() -> Status {
    let why = format!("there was no answer within {TIMEOUT_HEADER}");
    let status = refusal::status(Refusal::new(Reason::OutcomeUnknown, why));
    refusal::with_code(tonic::Code::DeadlineExceeded, &status)
}

async fn answer<S>(request: Request<Body>, calls: S) -> Response<Body>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible>,
{
    let (mut head, body) = request.into_parts();
    let form = match Form::of(&head) {
        Ok(form) => form,
        Err(unfit) => return error::unfit(&unfit),
    };
    let limit = match timeout(&head) {
        Ok(limit) => limit.unwrap_or(Duration::MAX),
        Err(why) => return form.failure(&refusal::status(why)),
    };
    // The leader may allow other origins, and must not answer for this daemon.
    head.headers.remove(header::ORIGIN);
    head.extensions.insert(form.clone());
    match tokio::time::timeout(limit, calls.oneshot(Request::from_parts(head, body))).await {
        // Whatever refuses a call on its way does so as gRPC does, in the headers.
        Ok(Ok(response)) => match Status::from_header_map(response.headers()) {
            Some(status) => form.failure(&status),
            None => response,
        },
        Err(_) => form.failure(&late()),
    }
}

pub async fn serve<S>(request: Request<Body>, origins: Origins, calls: S) -> Response<Body>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible> + Clone,
{
    let Some(origin) = request.headers().get(header::ORIGIN) else {
        return answer(request, calls).await;
    };
    if !origins.allow(origin) {
        let why =
            Refusal::new(Reason::Forbidden, "web pages of that origin may not call the daemon")
                .with_hint("start it with --allow-origin ORIGIN");
        return error::response(StatusCode::FORBIDDEN, &refusal::status(why));
    }
    let cors = CorsLayer::new()
        .allow_origin(AllowOrigin::mirror_request())
        .allow_methods([Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .max_age(PREFLIGHT_LIFE);
    let answer = service_fn(move |request| {
        let calls = calls.clone();
        async move { Ok::<_, Infallible>(answer(request, calls).await) }
    });
    let Ok(response) = cors.layer(answer).oneshot(request).await;
    response
}
