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
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use memhold_core::Result;
use memhold_core::rules::Caller;
use memhold_engine::{Engine, Lane, Part, Share};
use memhold_model::{Reason, Refusal, Token};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;

use super::visits::{Pass, Visit};
use super::{Console, frame, guard};
use crate::connection::{Arrival, Contact};
use crate::console::render::html;

/// How long the browser remembers the view that it asked for before it was signed in.
const WANTED_SECONDS: u64 = 600;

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
    /// The view that was asked for without a visit. A sign-in link leads on to it.
    wanted: Option<String>,
    is_secure: bool,
}

impl<S: Sync> FromRequestParts<S> for Cookie {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        let port = guard::authority(request).and_then(|own| own.port_u16()).unwrap_or_default();
        let name = format!("memhold-{port}");
        let find = |name: &str| {
            let lines = request.headers.get_all(header::COOKIE).into_iter();
            let mut pairs =
                lines.filter_map(|it| it.to_str().ok()).flat_map(|line| line.split(';'));
            pairs.find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
        };
        let (value, wanted) = (find(&name), find(&format!("{name}-wanted")));
        let wanted = wanted.map(|url| percent_decode_str(url).decode_utf8_lossy().into_owned());
        let is_secure = match request.headers.get("x-forwarded-proto") {
            Some(scheme) => scheme == "https",
            None => request.extensions.get().is_some_and(|it: &Arrival| it.is_secure),
        };
        Ok(Self { value: value.map(str::to_owned), wanted, name, is_secure })
    }
}

impl Cookie {
    fn header(&self, suffix: &str, value: &str, seconds: u64) -> (header::HeaderName, String) {
        let (name, secure) = (&self.name, if self.is_secure { "; Secure" } else { "" });
        let terms = format!("Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax{secure}");
        (header::SET_COOKIE, format!("{name}{suffix}={value}; {terms}"))
    }

    fn set(&self, value: &str, seconds: u64, to: &str) -> Response {
        let forget = self.wanted.as_ref().map(|_| self.header("-wanted", "", 0));
        let headers = Vec::from_iter([self.header("", value, seconds)].into_iter().chain(forget));
        (AppendHeaders(headers), Redirect::to(html::local(to))).into_response()
    }

    /// Asks the visitor to sign in, and has the browser remember the view if a person asked for it.
    fn ask(&self, request: &Parts, here: &str) -> Response {
        let is_view = request.headers.get("sec-fetch-dest").is_none_or(|it| it == "document")
            && !request.headers.contains_key("memhold-refresh");
        let url = utf8_percent_encode(here, NON_ALPHANUMERIC).to_string();
        let remember = is_view.then(|| self.header("-wanted", &url, WANTED_SECONDS));
        (AppendHeaders(remember), form(None, here)).into_response()
    }
}

/// A request from someone who is signed in.
#[derive(Clone)]
pub struct Visitor {
    pub engine: Engine,
    pub contact: Arc<Contact>,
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
        let found =
            cookie.value.as_ref().and_then(|key| console.visits.find(key, Pass::Cookie, now));
        let visit = found.ok_or_else(|| match request.method.is_safe() {
            true => cookie.ask(request, &here),
            false => form(Some("Your visit had ended, so nothing was changed."), "/"),
        })?;
        let is_refresh = request.headers.contains_key("memhold-refresh");
        let open = console.engine.account(Some(&visit.caller), Lane::Ordinary).take(Part::Calls, 1);
        let busy = |why: Refusal| (frame::status(&why), why.message.clone()).into_response();
        let open = Arc::new(open.map_err(busy)?);
        let (engine, contact) = (console.engine.clone(), console.contact.clone());
        Ok(Self { engine, contact, visit, here, is_refresh, open })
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
    console.admit(caller.ok_or_else(spent), &cookie, cookie.wanted.as_deref().unwrap_or("/"))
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

/// Needs no secret, so that it works from a tab of an earlier sign-in. The guard keeps other sites from it.
pub async fn leave(State(console): State<Arc<Console>>, cookie: Cookie) -> Response {
    if let Some(key) = &cookie.value {
        console.visits.end(key);
    }
    cookie.set("", 0, "/sign-in")
}
