//! A request's query or a form's fields, and the links and inputs that are made from them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::{SystemTime, UNIX_EPOCH};

use askama::Template;
use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use memhold_core::Result;
use memhold_core::events::Timestamp;
use memhold_engine::read::{Moment, Paging, View, last_of_session};
use memhold_model::{AgentName, Path, Refusal, Revision, Session};

use crate::console::render::html;
use crate::console::render::lines::Lines;
use crate::wire;

const DAY_MICROS: u64 = 86_400_000_000;

/// An empty field counts as absent.
#[derive(Clone, Default)]
pub struct Fields {
    pub route: String,
    pub values: BTreeMap<String, String>,
}

impl<S: Sync> FromRequestParts<S> for Fields {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        let values = Query::try_from_uri(&request.uri).map(|Query(it)| it).unwrap_or_default();
        Ok(Self { route: request.uri.path().to_owned(), values })
    }
}

/// Reads a date, a time of day or both. A time alone is the last one that has been.
fn exact_time(text: &str, now: Timestamp) -> Option<Timestamp> {
    let (date, clock) = match text.split_once([' ', 'T']) {
        Some((date, clock)) => (date, clock.trim()),
        None if text.contains(':') => ("", text),
        None => (text, "00:00"),
    };
    let clock = if clock.find(':') == Some(1) { format!("0{clock}") } else { clock.to_owned() };
    if date.is_empty() {
        let into_day = exact_time(&format!("1970-01-01 {clock}"), now)?.0;
        let age = (now.0 + DAY_MICROS - into_day % DAY_MICROS) % DAY_MICROS;
        return Some(Timestamp(now.0.saturating_sub(age)));
    }
    let with_zone = |zone: &&str| format!("{date}T{clock}{zone}").parse::<jiff::Timestamp>().ok();
    let time = ["", "Z"].iter().find_map(with_zone)?;
    Some(Timestamp(0).after(SystemTime::try_from(time).ok()?.duration_since(UNIX_EPOCH).ok()?))
}

impl Fields {
    pub fn text(&self, name: &str) -> &str {
        self.values.get(name).map_or("", String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        !self.text(name).trim().is_empty()
    }

    /// Parses a field without the spaces around it, which come with text that is pasted.
    pub fn get<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        wire::optional(self.text(name).trim(), parse)
    }

    /// Returns the path, which is a folder's only if it ends in `/`.
    pub fn path(&self) -> Result<Path> {
        Ok(self.get("path", Path::parse)?.unwrap_or_else(Path::root))
    }

    pub fn page(&self) -> Result<Path> {
        Path::parse_page(self.text("path").trim())
    }

    pub fn folder(&self) -> Result<Path> {
        Path::parse_folder(self.text("path").trim())
    }

    pub fn agent(&self, name: &str) -> Result<Option<AgentName>> {
        self.get(name, AgentName::parse)
    }

    pub fn required_agent(&self, name: &str) -> Result<AgentName> {
        let missing = || Refusal::invalid("no agent is named").with_hint("give its name");
        self.agent(name)?.ok_or_else(missing)
    }

    /// A label may itself begin or end with a space, so those are dropped only if no session has them.
    pub fn session(&self, view: &View) -> Result<Option<Session>> {
        let text = self.text("session");
        if text != text.trim()
            && let Ok(Some(exact)) = Session::parse(text)
            && last_of_session(view, &exact, None)?.is_some()
        {
            return Ok(Some(exact));
        }
        Session::parse(text.trim())
    }

    pub fn number(&self, name: &str) -> Result<Option<usize>> {
        Ok(self.revision(name)?.map(|it| it.0 as usize))
    }

    pub fn revision(&self, name: &str) -> Result<Option<Revision>> {
        let wrong =
            || Refusal::invalid(format!("{name} is not a number")).with_hint("give digits alone");
        self.get(name, |text| text.parse().map_err(|_| wrong()))
    }

    pub fn required(&self, name: &str) -> Result<Revision> {
        self.revision(name)?.ok_or_else(|| Refusal::invalid(format!("{name} is missing")))
    }

    /// Reads a revision, an age or a time. A time is in UTC unless it has an offset, which the script
    /// gives to what is typed.
    pub fn moment(&self, name: &str, now: Timestamp) -> Result<Option<Moment>> {
        self.get(name, |text| {
            if let Ok(revision) = text.parse() {
                return Ok(Moment::Revision(Revision(revision)));
            }
            let age = humantime::parse_duration(text).ok().map(|age| now.before(age));
            age.or_else(|| exact_time(text, now)).map(Moment::Time).ok_or_else(|| {
                Refusal::invalid(format!("{text:?} is not a time")).with_hint(
                    "give an age such as 8h, a time such as 2026-03-01 09:30, or a revision",
                )
            })
        })
    }

    pub fn paging(&self, limit: u32) -> Paging {
        Paging { limit, cursor: self.text("cursor").to_owned().into() }
    }

    /// Returns the URL of a view with the same fields, except for these.
    pub fn url(&self, route: &str, changed: &[(&str, &dyn Display)]) -> String {
        let is_kept = |key: &str| {
            key.bytes().all(|it| it.is_ascii_lowercase()) && changed.iter().all(|it| it.0 != key)
        };
        let kept = self.values.iter().filter(|(key, _)| is_kept(key));
        let kept = kept.map(|(key, value)| (key.as_str(), value as &dyn Display));
        html::url(route, &Vec::from_iter(kept.chain(changed.iter().copied())))
    }

    pub fn with(&self, changed: &[(&str, &dyn Display)]) -> String {
        self.url(&self.route, changed)
    }

    /// Returns the URL of this view with nothing cut short, unless this is that one.
    pub fn whole(&self) -> Option<String> {
        (!self.has("whole")).then(|| self.with(&[("whole", &1)]))
    }

    pub fn lines(&self) -> Lines {
        Lines::new(self.whole())
    }

    /// Makes the links to the start of this list, and to the part at `next` unless that is empty.
    pub fn pager(&self, next: &str) -> Pager {
        Pager {
            start: self.has("cursor").then(|| self.with(&[("cursor", &"")])),
            more: (!next.is_empty()).then(|| self.with(&[("cursor", &next)])),
        }
    }

    /// Starts a form that loads this view again with other fields.
    pub fn filter(&self, button: &'static str) -> Inputs<'_> {
        Inputs { fields: self, button, inputs: Vec::new() }
    }
}

#[derive(Default, Template)]
#[template(path = "more.html")]
pub struct Pager {
    pub start: Option<String>,
    pub more: Option<String>,
}

enum Input {
    Kept,
    Text { example: &'static str },
    Time { example: &'static str },
    Choice(Vec<&'static str>),
}

/// A form whose inputs show the request's own fields, so that a mistake in one can be mended.
#[derive(Template)]
#[template(path = "filter.html")]
pub struct Inputs<'a> {
    fields: &'a Fields,
    button: &'static str,
    /// Each input has a label and a name.
    inputs: Vec<(&'static str, &'static str, Input)>,
}

impl Inputs<'_> {
    fn add(mut self, label: &'static str, name: &'static str, input: Input) -> Self {
        self.inputs.push((label, name, input));
        self
    }

    pub fn keep(self, name: &'static str) -> Self {
        self.add("", name, Input::Kept)
    }

    pub fn text(self, label: &'static str, name: &'static str, example: &'static str) -> Self {
        self.add(label, name, Input::Text { example })
    }

    pub fn time(self, label: &'static str, name: &'static str, example: &'static str) -> Self {
        self.add(label, name, Input::Time { example })
    }

    pub fn choice(self, label: &'static str, name: &'static str, words: Vec<&'static str>) -> Self {
        self.add(label, name, Input::Choice(words))
    }
}
