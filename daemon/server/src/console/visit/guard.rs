//! The checks that every request to the console passes, and the headers that every answer has.
//!
//! They keep another web site from using a visitor's browser to reach the console.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Console;

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-dns-prefetch-control", "off"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Returns the host and port that the browser asked for.
pub fn authority(request: &Parts) -> Option<Authority> {
    let named = || request.headers.get(header::HOST)?.to_str().ok()?.parse().ok();
    request.uri.authority().cloned().or_else(named)
}

impl Console {
    /// Returns whether a request names this daemon by a host that it goes by.
    pub fn answers_to(&self, request: &Parts) -> bool {
        authority(request).is_some_and(|own| self.allows_host(own.host()))
    }

    /// Returns whether the console answers to this host. Any IP address is allowed: another site
    /// can point a name of its own at this machine, but it cannot own an address.
    fn allows_host(&self, host: &str) -> bool {
        host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || self.hosts.iter().any(|known| known.eq_ignore_ascii_case(host))
            || self.tls.as_ref().is_some_and(|tls| tls.covers(host))
    }
}

/// Returns whether a form was sent from the console itself. Forms carry a secret as well, but this
/// check also covers the sign-in form, which cannot have one.
fn is_from_here(request: &Parts, own: &Authority) -> bool {
    let text = |name| request.headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, host)| own == host),
        (None, None) => true,
    }
}

pub async fn guard(State(console): State<Arc<Console>>, request: Request, next: Next) -> Response {
    let (request, body) = request.into_parts();
    let mut response = match authority(&request).filter(|own| console.allows_host(own.host())) {
        None => {
            let why =
                "The console does not go by that name. Start the daemon with --allow-host NAME.\n";
            (StatusCode::FORBIDDEN, why).into_response()
        }
        Some(own) if request.method == Method::POST && !is_from_here(&request, &own) => {
            (StatusCode::FORBIDDEN, "The form came from another site.\n").into_response()
        }
        Some(_) => next.run(Request::from_parts(request, body)).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
