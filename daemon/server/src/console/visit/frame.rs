//! The way from a request to a view, and the frame of navigation and notices around every view.
//!
//! A view is a function that reads as the visitor, off the async runtime, and makes a [`Screen`].
//! If it is refused, the frame shows the refusal in its place.

use std::collections::HashMap;
use std::sync::Arc;

use askama::Template;
use axum::body::Body;
use axum::extract::{FromRequestParts, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use http_body_util::BodyExt;
use memhold_core::Result;
use memhold_engine::Lane;
use memhold_engine::proposal::waiting_proposals;
use memhold_engine::read::{Paging, View};
use memhold_model::{AgentName, Path, Reason, Refusal, Revision, Session, secret};

use super::Console;
use super::sign_in::{self, Visitor};
use crate::console::render::html;
use crate::wire::{self, unsent};

/// A request's query, or a form's fields. An empty field counts as absent.
#[derive(Clone, Default)]
pub struct Fields(pub HashMap<String, String>);

impl<S: Sync> FromRequestParts<S> for Fields {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        Ok(Self(Query::try_from_uri(&request.uri).map(|Query(fields)| fields).unwrap_or_default()))
    }
}

impl Fields {
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn get<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        wire::optional(self.text(name), parse)
    }

    pub fn page(&self) -> Result<Path> {
        Path::parse_page(self.text("path"))
    }

    pub fn folder(&self) -> Result<Path> {
        Path::parse_folder(self.text("path"))
    }

    pub fn agent(&self, name: &str) -> Result<Option<AgentName>> {
        self.get(name, |text| AgentName::parse(text.trim()))
    }

    pub fn session(&self) -> Result<Option<Session>> {
        Session::parse(self.text("session"))
    }

    pub fn revision(&self, name: &str) -> Result<Option<Revision>> {
        self.get(name, |text| {
            text.parse().map_err(|_| Refusal::invalid(format!("{name} is not a number")))
        })
    }

    pub fn required(&self, name: &str) -> Result<Revision> {
        self.revision(name)?.ok_or_else(|| Refusal::invalid(format!("{name} is missing")))
    }

    pub fn paging(&self, limit: u32) -> Paging {
        Paging { limit, cursor: self.text("cursor").to_owned().into() }
    }

    /// Returns the URL of the same view from a cursor on, or `None` if the cursor is empty.
    pub fn more(&self, route: &str, cursor: &str) -> Option<String> {
        let is_kept = |key: &str| key != "cursor" && key.bytes().all(|it| it.is_ascii_lowercase());
        let kept = self.0.iter().filter(|(key, _)| is_kept(key));
        let mut query: Vec<_> =
            kept.map(|(key, value)| (key.as_str(), value as &dyn std::fmt::Display)).collect();
        query.sort_by_key(|(key, _)| *key);
        query.push(("cursor", &cursor));
        (!cursor.is_empty()).then(|| html::url(route, &query))
    }
}

/// The hidden fields of every form.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<input type="hidden" name="secret" value="{{ secret }}"><input type="hidden" name="back" value="{{ back }}">"#
)]
pub struct Hidden {
    secret: String,
    back: String,
}

impl Hidden {
    pub fn back_to(self, back: String) -> Self {
        Self { back, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Overview,
    Pages,
    Leases,
    Log,
    Proposals,
}

/// A view: a function that makes a screen from what the visitor may read.
type MakeScreen = fn(&View, &Visitor, &Fields) -> Result<Screen>;

/// Makes the route that shows a view within a section of the console.
pub fn screen(section: Section, make: MakeScreen) -> MethodRouter<Arc<Console>> {
    get(move |visitor: Visitor, fields: Fields| visitor.show(section, make, fields))
}

/// A view's title and HTML, which the frame is put around.
pub struct Screen {
    title: String,
    body: String,
}

impl Screen {
    pub fn new(title: impl ToString, body: impl Template) -> Result<Self> {
        let body = body.render().map_err(|error| Refusal::new(Reason::Other, error.to_string()))?;
        Ok(Self { title: title.to_string(), body })
    }
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Problem {
    reason: Reason,
    message: String,
    hint: String,
}

impl Problem {
    fn of(why: &Refusal) -> Self {
        let message = html::sentence(&secret::mask(&why.message));
        Self { reason: why.reason, message, hint: why.hint.clone() }
    }
}

#[derive(Template)]
#[template(path = "frame.html")]
struct Frame {
    screen: Screen,
    /// Each section's name, URL, and whether it is this one.
    sections: Vec<(&'static str, &'static str, bool)>,
    proposals: usize,
    agent: String,
    news: Option<Result<String, Problem>>,
    hidden: Hidden,
}

pub fn answer(status: StatusCode, page: &impl Template) -> Response {
    let page = page.render().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
    page.map(|page| (status, Html(page))).into_response()
}

pub fn status(why: &Refusal) -> StatusCode {
    match why.reason {
        Reason::Forbidden => StatusCode::FORBIDDEN,
        Reason::NotFound => StatusCode::NOT_FOUND,
        Reason::Erased => StatusCode::GONE,
        Reason::Unavailable | Reason::Busy => StatusCode::SERVICE_UNAVAILABLE,
        Reason::Damaged | Reason::Other => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::BAD_REQUEST,
    }
}

impl Visitor {
    pub fn agent(&self) -> &AgentName {
        &self.visit.caller.actor.agent
    }

    pub fn hidden(&self) -> Hidden {
        Hidden { secret: self.visit.secret.clone(), back: self.here.clone() }
    }

    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&View, &Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let visitor = self.clone();
        self.engine.read(&self.visit.caller, move |view| read(view, &visitor)).await
    }

    pub async fn show(self, section: Section, make: MakeScreen, fields: Fields) -> Response {
        let page = self.read(move |view, it| it.frame(view, section, make(view, it, &fields)));
        self.send(page.await)
    }

    /// Puts the frame around a screen, or around its refusal. Call it in the read that made the
    /// screen, since one that waited for a second read would be outside the memory budget.
    pub fn frame(&self, view: &View, section: Section, screen: Result<Screen>) -> Result<Response> {
        let status = screen.as_ref().map_or_else(status, |_| StatusCode::OK);
        let screen = screen.or_else(|why| Screen::new("Cannot show that", Problem::of(&why)))?;
        let all = [
            (Section::Overview, "Overview", "/"),
            (Section::Pages, "Pages", "/pages"),
            (Section::Leases, "Leases", "/leases"),
            (Section::Log, "Log", "/log"),
            (Section::Proposals, "Proposals", "/proposals"),
        ];
        let is_manager = view.is_manager()?;
        let offered = all.into_iter().filter(|(it, ..)| is_manager || *it != Section::Log);
        let sections = offered.map(|(it, name, url)| (name, url, it == section)).collect();
        let news = if self.is_refresh { None } else { self.visit.news.lock().take() };
        let frame = Frame {
            screen,
            sections,
            proposals: waiting_proposals(view)?,
            agent: self.agent().to_string(),
            news: news.map(|news| news.map_err(|why| Problem::of(&why))),
            hidden: self.hidden(),
        };
        Ok(answer(status, &frame))
    }

    /// Has a page count against the visitor's agent until it has been sent.
    pub fn send(&self, page: Result<Response>) -> Response {
        let account = self.engine.account(Some(&self.visit.caller), Lane::Ordinary);
        let open = self.open.clone();
        let charge = move |frame: http_body::Frame<_>| {
            frame.map_data(|it| unsent::charged(&account, it, open.clone()))
        };
        let page = page.map(|page| page.map(|body| Body::new(body.map_frame(charge))));
        page.unwrap_or_else(|why| match why.reason {
            Reason::Unauthenticated => {
                sign_in::form(Some(&html::sentence(&why.message)), &self.here)
            }
            _ => (status(&why), why.message.clone()).into_response(),
        })
    }
}

pub async fn not_found(visitor: Visitor) -> Response {
    let refuse: MakeScreen = |_, _, _| {
        let why = Refusal::new(Reason::NotFound, "the console has no such view");
        Err(why.with_hint("pick one from the top"))
    };
    visitor.show(Section::Overview, refuse, Fields::default()).await
}
