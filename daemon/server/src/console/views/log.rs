//! The audit log, with its filter in the URL.

use askama::Template;
use axum::response::Response;
use memhold_core::Result;
use memhold_core::events::Timestamp;
use memhold_core::tables::Order;
use memhold_engine::read::{Filter, Moment, View, list_events};
use memhold_model::{EventKind, Path, Refusal, Revision};

use crate::console::render::events::Events;
use crate::console::visit::frame::{Fields, Screen, Section};
use crate::console::visit::sign_in::Visitor;
use crate::wire;

const EVENTS: u32 = 50;
const GROUPS: [&str; 8] =
    ["page", "refusal", "lease", "pool", "proposal", "owner", "agent", "source"];

/// A revision, an age, or a time, which is in UTC unless it has an offset.
pub fn moment(text: &str, now: Timestamp) -> Result<Moment> {
    let text = text.trim();
    if let Ok(revision) = text.parse() {
        return Ok(Moment::Revision(Revision(revision)));
    }
    let age = humantime::parse_duration(text).ok();
    let ago = age.map(|age| Timestamp(now.0.saturating_sub(Timestamp(0).after(age).0)));
    let exact = || {
        [text.to_owned(), format!("{text}Z"), format!("{text}T00:00Z")]
            .iter()
            .find_map(|it| it.parse::<jiff::Timestamp>().ok())
    };
    let exact = || {
        std::time::SystemTime::try_from(exact()?).ok()?.duration_since(std::time::UNIX_EPOCH).ok()
    };
    ago.or_else(|| exact().map(|span| Timestamp(0).after(span))).map(Moment::Time).ok_or_else(
        || {
            Refusal::invalid(format!("{text:?} is not a time"))
                .with_hint("give an age such as 8h, a time such as 2026-03-01 09:30, or a revision")
        },
    )
}

fn filter(fields: &Fields, now: Timestamp) -> Result<Filter> {
    let kinds = |word: &str| {
        EventKind::named(word)
            .ok_or_else(|| Refusal::invalid(format!("{word:?} is no kind of event")))
    };
    Ok(Filter {
        path: fields.get("path", |text| Path::parse(text.trim()))?,
        agent: fields.agent("agent")?,
        session: fields.session()?,
        kinds: fields.get("kind", kinds)?.unwrap_or_default(),
        since: fields.get("since", |text| moment(text, now))?,
        until: fields.get("until", |text| moment(text, now))?,
    })
}

#[derive(Template)]
#[template(path = "log.html")]
struct Log {
    fields: Fields,
    groups: [&'static str; 8],
    kinds: Vec<&'static str>,
    /// Or what is wrong with the filter.
    events: Result<Events, Refusal>,
    is_live: bool,
    more: Option<String>,
}

pub async fn show(visitor: Visitor, fields: Fields) -> Response {
    let make = move |view: &View, _: &Visitor| {
        let part = match filter(&fields, view.now()) {
            Ok(filter) => Ok(list_events(
                view,
                &filter,
                Order::Descending,
                &fields.paging(EVENTS),
                wire::size,
            )?
            .0),
            Err(why) => Err(why),
        };
        let kinds = EventKind::ALL
            .iter()
            .filter(|kind| !matches!(kind, EventKind::Unknown | EventKind::Refusal));
        let log = Log {
            groups: GROUPS,
            kinds: kinds.map(|kind| kind.as_str()).collect(),
            is_live: fields.text("cursor").is_empty(),
            more: part.as_ref().ok().and_then(|part| fields.more("/log", &part.next_cursor)),
            events: part.map(|part| Events::of(&part.items)),
            fields,
        };
        Screen::new("Log", log)
    };
    visitor.show(Section::Log, make).await
}
