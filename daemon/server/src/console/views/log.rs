//! The view of the audit log. Its filter is in the URL, so that it can be shared as a link.

use askama::Template;
use memhold_core::Result;
use memhold_engine::read::{Filter, View};
use memhold_model::{EventKind, Path, Reason, Refusal};

use super::{Title, latest_events, manages};
use crate::console::render::events::Events;
use crate::console::visit::fields::{Fields, Pager};
use crate::console::visit::frame::Screen;
use crate::console::visit::sign_in::Visitor;

const EVENTS: u32 = 50;
const GROUPS: [&str; 8] =
    ["page", "refusal", "lease", "pool", "proposal", "owner", "agent", "source"];

pub(super) fn filter(view: &View, fields: &Fields) -> Result<Filter> {
    let unknown = |word: &str, what| Refusal::invalid(format!("{word:?} is no {what}"));
    let kinds = |word: &str| EventKind::named(word).ok_or_else(|| unknown(word, "kind of event"));
    let reason =
        |word: &str| Reason::from_word(word).ok_or_else(|| unknown(word, "refusal's reason"));
    Ok(Filter {
        path: fields.get("path", Path::parse)?,
        agent: fields.agent("agent")?,
        session: fields.session(view)?,
        kinds: fields.get("kind", kinds)?.unwrap_or_default(),
        reason: fields.get("reason", reason)?,
        since: fields.moment("since", view.now())?,
        until: fields.moment("until", view.now())?,
    })
}

#[derive(Template)]
#[template(path = "log.html")]
struct Log {
    events: Events,
    /// The filter's path, if the visitor does not manage all that is there.
    unmanaged: Option<Path>,
    is_live: bool,
    pager: Pager,
}

impl Log {
    fn of(view: &View, fields: &Fields) -> Result<Self> {
        let filter = filter(view, fields)?;
        let part = latest_events(view, &filter, &fields.paging(EVENTS))?;
        Ok(Self {
            events: Events::of(view, &part.items)?,
            unmanaged: filter.path.filter(|path| manages(view, &path.to_folder()) != Ok(true)),
            is_live: !fields.has("cursor"),
            pager: fields.pager(&part.next_cursor),
        })
    }
}

pub fn show(view: &View, _: &Visitor, fields: &Fields) -> Result<Screen> {
    let is_offered = |kind: &&EventKind| !matches!(kind, EventKind::Unknown | EventKind::Refusal);
    let kinds = EventKind::ALL.iter().filter(is_offered).map(|kind| kind.as_str());
    let mut inputs = fields
        .filter("Filter")
        .text("Path", "path", "a page or a folder")
        .text("Agent", "agent", "")
        .text("Session", "session", "")
        .choice("Kind", "kind", GROUPS.into_iter().chain(kinds).collect())
        .time("Since", "since", "8h")
        .time("Until", "until", "2026-03-01 09:30");
    if fields.has("reason") {
        inputs = inputs.text("Refused as", "reason", "");
    }
    let buttons = Vec::from_iter((!fields.values.is_empty()).then(|| ("Clear", "/log".into())));
    let title = Title { buttons, ..Title::new("Log") };
    Screen::new("Log", title)?.and(inputs)?.and_asked(Log::of(view, fields))
}
