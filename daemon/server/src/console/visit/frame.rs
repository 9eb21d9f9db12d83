//! The way from a request to a view, and the frame of navigation and notices around every view.
//!
//! A view is a function that reads as the visitor, off the async runtime, and makes a [`Screen`].
//! If it is refused, the frame shows the refusal in its place.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use askama::Template;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use http_body_util::BodyExt;
use memhold_core::Result;
use memhold_engine::Lane;
use memhold_engine::proposal::waiting_proposals;
use memhold_engine::read::View;
use memhold_model::{AgentName, Reason, Refusal, secret};

use super::Console;
use super::fields::Fields;
use super::sign_in::{self, Visitor};
use super::visits::Done;
use crate::console::render::html;
use crate::wire::unsent;

/// The hidden fields of every form.
#[derive(Template)]
#[template(path = "hidden.html")]
pub struct Hidden {
    secret: String,
    /// Where the browser goes once the form has worked, and where it goes to try it again.
    back: String,
    again: String,
    /// How many forms the visit had sent. It tells an act that is meant again from one sent twice.
    sent: u64,
}

impl Hidden {
    pub fn back_to(self, back: String) -> Self {
        Self { back, ..self }
    }

    pub fn again_at(self, again: String) -> Self {
        Self { again, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Overview,
    Pages,
    Leases,
    Log,
    Proposals,
    Agents,
}

/// A view: a function that makes a screen from what the visitor may read.
pub type MakeScreen = fn(&View, &Visitor, &Fields) -> Result<Screen>;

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
        Self { title: title.to_string(), body: String::new() }.and(body)
    }

    pub fn and(mut self, more: impl Template) -> Result<Self> {
        let rendered = more.render_into(&mut self.body);
        rendered.map_err(|error| Refusal::new(Reason::Other, error.to_string()))?;
        Ok(self)
    }

    /// Adds what a form above it asked for. If the form has a mistake, that is said here and the form stays.
    pub fn and_asked(self, more: Result<impl Template>) -> Result<Self> {
        use Reason::{Conflict, Invalid, NotFound, Resync, TooLarge};
        match more {
            Err(why) if matches!(why.reason, Invalid | TooLarge | NotFound | Conflict | Resync) => {
                self.and(Problem::of(&why))
            }
            more => self.and(more?),
        }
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
        // The usual hints for these speak of bases and fences, which a person never gives.
        let hint = match why.reason {
            Reason::Conflict => "look at it as it is now, and then decide",
            Reason::LeaseHeld => "wait for that lease to end, or have it broken under Leases",
            _ => &why.hint,
        };
        Self { reason: why.reason, message, hint: hint.into() }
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
    news: Option<Result<Done, Problem>>,
    secret: String,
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
        let (secret, sent) = (self.visit.secret.clone(), self.visit.sent.load(Relaxed));
        Hidden { secret, back: self.here.clone(), again: self.here.clone(), sent }
    }

    /// Returns what was in a field of the form that has just been refused.
    pub fn typed(&self, name: &str) -> Option<String> {
        self.visit.news.lock().as_ref()?.typed.get(name).cloned()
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
            (Section::Agents, "Agents", "/agents"),
        ];
        let is_manager = view.is_manager()?;
        let offered = all.into_iter().filter(|(it, ..)| is_manager || *it != Section::Log);
        let sections = offered.map(|(it, name, url)| (name, url, it == section)).collect();
        let news = if self.is_refresh { None } else { self.visit.news.lock().take() };
        let news = news.map(|news| news.outcome.map_err(|why| Problem::of(&why)));
        // The form's own view may run into the same refusal, and once is enough.
        let news =
            news.filter(|it| !it.as_ref().is_err_and(|it| screen.body.contains(&it.to_string())));
        let frame = Frame {
            screen,
            sections,
            proposals: waiting_proposals(view)?,
            agent: self.agent().to_string(),
            news,
            secret: self.visit.secret.clone(),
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
