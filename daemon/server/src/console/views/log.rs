//! The view of the audit log. Its filter is in the URL, so that it can be shared as a link.

use std::time::{SystemTime, UNIX_EPOCH};

use askama::Template;
use memhold_core::Result;
use memhold_core::events::Timestamp;
use memhold_engine::read::{Filter, Moment, View};
use memhold_model::{EventKind, Path, Refusal, Revision};

use super::latest_events;
use crate::console::render::events::Events;
use crate::console::visit::frame::{Fields, Screen};
use crate::console::visit::sign_in::Visitor;

const EVENTS: u32 = 50;
const GROUPS: [&str; 8] =
    ["page", "refusal", "lease", "pool", "proposal", "owner", "agent", "source"];

/// Parses a revision, an age or a time. A time is in UTC unless it has an offset.
pub fn moment(text: &str, now: Timestamp) -> Result<Moment> {
    let text = text.trim();
    if let Ok(revision) = text.parse() {
        return Ok(Moment::Revision(Revision(revision)));
    }
    if let Ok(age) = humantime::parse_duration(text) {
        return Ok(Moment::Time(Timestamp(now.0.saturating_sub(Timestamp(0).after(age).0))));
    }
    exact_time(text).map(Moment::Time).ok_or_else(|| {
        Refusal::invalid(format!("{text:?} is not a time"))
            .with_hint("give an age such as 8h, a time such as 2026-03-01 09:30, or a revision")
    })
}

fn exact_time(text: &str) -> Option<Timestamp> {
    let forms = [text.to_owned(), format!("{text}Z"), format!("{text}T00:00Z")];
    let time = forms.iter().find_map(|it| it.parse::<jiff::Timestamp>().ok())?;
    Some(Timestamp(0).after(SystemTime::try_from(time).ok()?.duration_since(UNIX_EPOCH).ok()?))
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
    /// The events, or what is wrong with the filter.
    events: Result<Events, Refusal>,
    is_live: bool,
    more: Option<String>,
}

pub fn show(view: &View, _: &Visitor, fields: &Fields) -> Result<Screen> {
    let part = match filter(fields, view.now()) {
        Ok(filter) => Ok(latest_events(view, &filter, &fields.paging(EVENTS))?),
        Err(why) => Err(why),
    };
    let is_offered = |kind: &&EventKind| !matches!(kind, EventKind::Unknown | EventKind::Refusal);
    let log = Log {
        groups: GROUPS,
        kinds: EventKind::ALL.iter().filter(is_offered).map(|kind| kind.as_str()).collect(),
        is_live: fields.text("cursor").is_empty(),
        more: part.as_ref().ok().and_then(|part| fields.more("/log", &part.next_cursor)),
        events: part.map(|part| Events::of(&part.items)),
        fields: fields.clone(),
    };
    Screen::new("Log", log)
}
