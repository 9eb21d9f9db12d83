//! Signs visitors in and out, and finds out who a request is from.
//!
//! A handler that takes a [`Visitor`] runs only for someone who is signed in. The cookie holds a
//! random key, and never the agent's token.

use std::sync::Arc;

use askama::Template;
use axum::Form;
use axum::extract::{FromRequestParts, Query, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use memhold_core::Result;
use memhold_core::rules::Caller;
use memhold_engine::{Engine, Lane, Part, Share};
use memhold_model::{Reason, Refusal, Token};
use serde::Deserialize;

use super::form::Posted;
use super::visits::{Pass, Visit};
use super::{Console, frame, guard};
use crate::connection::Arrival;
use crate::console::render::html;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    problem: Option<&'a str>,
    back: &'a str,
}

pub fn form(problem: Option<&str>, back: &str) -> Response {
    frame::answer(StatusCode::UNAUTHORIZED, &SignIn { problem, back })
}

/// The browser's cookie for this daemon.
pub struct Cookie {
    /// The name includes the port, since a browser sends a host's cookies to all of its ports.
    name: String,
    value: Option<String>,
    is_secure: bool,
}

impl<S: Sync> FromRequestParts<S> for Cookie {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        let port = guard::authority(request).and_then(|own| own.port_u16()).unwrap_or_default();
        let name = format!("memhold-{port}");
        let lines = request.headers.get_all(header::COOKIE).into_iter();
        let mut pairs =
            lines.filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(';'));
        let value = pairs.find_map(|pair| pair.trim().strip_prefix(&name)?.strip_prefix('='));
        let is_secure = match request.headers.get("x-forwarded-proto") {
            Some(scheme) => scheme == "https",
            None => request.extensions.get().is_some_and(|it: &Arrival| it.is_secure),
        };
        Ok(Self { value: value.map(str::to_owned), name, is_secure })
    }
}

impl Cookie {
    fn set(&self, value: &str, seconds: u64, to: &str) -> Response {
        let name = &self.name;
        let secure = if self.is_secure { "; Secure" } else { "" };
        let cookie =
            format!("{name}={value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax{secure}");
        ([(header::SET_COOKIE, cookie)], Redirect::to(html::local(to))).into_response()
    }
}

/// A request from someone who is signed in.
#[derive(Clone)]
pub struct Visitor {
    pub engine: Engine,
    pub visit: Arc<Visit>,
    /// The path and the query of the request.
    pub here: String,
    /// Whether the request is from the script, which fetches the live parts again.
    pub is_refresh: bool,
    /// The request counts as one of its agent's open calls.
    pub open: Arc<Share>,
}

impl FromRequestParts<Arc<Console>> for Visitor {
    type Rejection = Response;

    async fn from_request_parts(
        request: &mut Parts,
        console: &Arc<Console>,
    ) -> Result<Self, Response> {
        let here = request.uri.path_and_query().map_or("/", |here| here.as_str()).to_owned();
        let Ok(cookie) = Cookie::from_request_parts(request, console).await;
        let now = console.engine.now();
        let found = cookie.value.and_then(|key| console.visits.find(&key, Pass::Cookie, now));
        let visit = found.ok_or_else(|| match request.method.is_safe() {
            true => form(None, &here),
            false => form(Some("Your visit had ended, so nothing was changed."), "/"),
        })?;
        let is_refresh = request.headers.contains_key("memhold-refresh");
        let open = console.engine.account(Some(&visit.caller), Lane::Ordinary).take(Part::Calls, 1);
        let busy = |why: Refusal| (frame::status(&why), why.message.clone()).into_response();
        let open = Arc::new(open.map_err(busy)?);
        Ok(Self { engine: console.engine.clone(), visit, here, is_refresh, open })
    }
}

impl Console {
    /// Returns the path of a link that signs the caller in once.
    pub fn invite(&self, caller: Caller) -> Result<String> {
        Ok(format!("/sign-in?code={}", self.visits.begin(caller, Pass::Link, self.engine.now())?))
    }

    fn admit(&self, caller: Result<Caller>, cookie: &Cookie, back: &str) -> Response {
        match caller.and_then(|caller| self.visits.begin(caller, Pass::Cookie, self.engine.now())) {
            Ok(key) => {
                if let Some(earlier) = &cookie.value {
                    self.visits.end(earlier);
                }
                cookie.set(&key, Pass::Cookie.lasts().as_secs(), back)
            }
            Err(why) => {
                self.engine.note_refusal(&why);
                form(Some(&html::sentence(&why.message)), back)
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Given {
    code: String,
    token: String,
    back: String,
}

pub async fn by_link(
    State(console): State<Arc<Console>>,
    cookie: Cookie,
    Query(given): Query<Given>,
) -> Response {
    if given.code.is_empty() {
        return form(None, "/");
    }
    let link = console.visits.find(&given.code, Pass::Link, console.engine.now());
    let caller = link.filter(|_| console.visits.end(&given.code)).map(|link| link.caller.clone());
    let spent = || Refusal::new(Reason::Unauthenticated, "that link has been used, or is too old");
    console.admit(caller.ok_or_else(spent), &cookie, "/")
}

pub async fn by_token(
    State(console): State<Arc<Console>>,
    cookie: Cookie,
    Form(given): Form<Given>,
) -> Response {
    let token = Token::parse(&given.token);
    let caller = token.and_then(|token| console.engine.authenticate(token.sha256(), None, None));
    console.admit(caller, &cookie, &given.back)
}

pub async fn leave(State(console): State<Arc<Console>>, cookie: Cookie, _: Posted) -> Response {
    if let Some(key) = &cookie.value {
        console.visits.end(key);
    }
    cookie.set("", 0, "/sign-in")
}
