//! Admits requests to `/mcp`. Each is charged to its agent before its body is read, as a call is.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use http_body::Body;
use memhold_core::Result;
use memhold_engine::{Engine, Lane, Part, Share};
use memhold_model::{Reason, Refusal, limits};

use crate::console::Console;
use crate::grpc::{self, Tools};

pub fn routes(tools: &dyn Tools, engine: Engine, console: Arc<Console>) -> axum::Router {
    tools.mcp().route_layer(from_fn_with_state((engine, console), admit))
}

fn charge(engine: &Engine, request: &Request) -> Result<[Share; 2]> {
    let no_token =
        || Refusal::new(Reason::Unauthenticated, "send the header `Authorization: Bearer TOKEN`");
    let token = grpc::token_shown(request.headers()).ok_or_else(no_token)?;
    let account = engine.account(Some(&engine.authenticate(token, None, None)?), Lane::Ordinary);
    let bytes = request.body().size_hint().upper().map_or(usize::MAX, |bytes| bytes as usize);
    Ok([
        account.take(Part::Calls, 1)?,
        account.take(Part::Arriving, bytes.min(limits::MCP_BODY_BYTES))?,
    ])
}

async fn admit(
    State((engine, console)): State<(Engine, Arc<Console>)>,
    request: Request,
    next: Next,
) -> Response {
    let (head, body) = request.into_parts();
    if !console.answers_to(&head) {
        let why = "The daemon does not go by that name. Start it with --allow-host NAME.\n";
        return (StatusCode::FORBIDDEN, why).into_response();
    }
    let request = Request::from_parts(head, body);
    // A browser sends no token with its preflight, and the route answers that without reading on.
    if request.method() == Method::OPTIONS {
        return next.run(request).await;
    }
    let why = match charge(&engine, &request) {
        Ok(_shares) => return next.run(request).await,
        Err(why) => why,
    };
    engine.note_refusal(&why);
    let said = format!("{why}\n");
    match why.reason {
        Reason::Unauthenticated => {
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], said).into_response()
        }
        Reason::Busy => (StatusCode::TOO_MANY_REQUESTS, said).into_response(),
        _ => (StatusCode::SERVICE_UNAVAILABLE, said).into_response(),
    }
}
