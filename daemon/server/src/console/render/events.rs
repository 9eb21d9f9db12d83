//! Events as the rows of a table, for every view that lists them.

use askama::Template;
use memhold_core::events::{Event, ProposalEvent};
use memhold_engine::read::{Side, VisibleEvent};
use memhold_model::markdown::one_line;
use memhold_model::{EventKind, LeaseEnd, Revision};
use memhold_proto::record;

use super::html::{self, When, Who};
use crate::wire::ToWire;

pub struct Row {
    pub revision: Revision,
    pub when: When,
    pub kind: String,
    /// The row's CSS class: `good`, `bad`, `warn`, `info` or none.
    pub tone: &'static str,
    /// The event's path, and the URL that the path links to.
    pub path: Option<(String, String)>,
    pub who: Option<Who>,
    /// The author of an accepted change. `who` is then the agent that accepted it.
    pub author: Option<Who>,
    pub detail: String,
    /// The URL of the view that shows more of the event.
    pub url: Option<String>,
    pub message: String,
}

#[derive(Template)]
#[template(path = "events.html")]
pub struct Events {
    pub rows: Vec<Row>,
}

impl Events {
    pub fn of(events: &[VisibleEvent]) -> Self {
        Self { rows: events.iter().map(Row::of).collect() }
    }
}

pub fn ending(how: LeaseEnd) -> (String, &'static str) {
    let is_clean = matches!(how, LeaseEnd::Released | LeaseEnd::Done | LeaseEnd::PageMoved);
    (how.as_str().replace('_', " "), if is_clean { "good" } else { "warn" })
}

/// Describes an event in the command line's words, without what has a column of its own here.
fn detail(shown: &VisibleEvent) -> String {
    let mut event = record::Event::from(shown.to_wire());
    (event.message, event.author) = (None, None);
    event.describe(|time| humantime::format_rfc3339_seconds(time).to_string(), html::span)
}

fn url(shown: &VisibleEvent) -> Option<String> {
    let revision = shown.entry.header.revision;
    let path = shown.paths().next();
    Some(match &shown.entry.event {
        Event::Page(_) if shown.side == Side::Departure => return None,
        Event::Page(_) => html::url("/diff", &[("path", path?), ("at", &revision)]),
        Event::Proposal(ProposalEvent::Ended(id, ..)) => html::url("/proposal", &[("id", id)]),
        Event::Proposal(_) => html::url("/proposal", &[("id", &revision)]),
        Event::Source(change) => html::url("/transcript", &[("id", &change.source.id)]),
        event => event.lease().map(|lease| html::at("/timeline", &lease.path))?,
    })
}

impl Row {
    pub fn of(shown: &VisibleEvent) -> Self {
        let (event, kind) = (&shown.entry.event, shown.kind());
        let tone = match (event, kind) {
            (_, EventKind::Refusal | EventKind::PoolFail) => "bad",
            (_, EventKind::Delete | EventKind::Purge | EventKind::Jump) => "warn",
            (Event::LeaseEnded(_, how), _) if ending(*how).1 == "warn" => "warn",
            (Event::Page(_), _) => "good",
            (Event::Proposal(_), _) => "info",
            _ => "",
        };
        // Work and leases can be at a path that has no page.
        let place = |path| match event {
            Event::Work(_) => html::at("/log", path),
            _ if event.lease().is_some() => html::at("/timeline", path),
            _ => html::place(path),
        };
        Self {
            revision: shown.entry.header.revision,
            when: html::when(shown.entry.header.time),
            kind: kind.as_str().replace('_', " "),
            tone,
            path: shown.paths().next().map(|path| (path.to_string(), place(path))),
            who: shown.actor().as_ref().map(html::actor),
            author: event.author().map(html::actor),
            detail: detail(shown),
            url: url(shown),
            message: html::text(shown.message.as_ref().map(|message| one_line(message, 400))),
        }
    }
}
