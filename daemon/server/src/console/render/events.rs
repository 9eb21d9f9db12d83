//! Events as the rows of a table, for every view that lists them. A row links only to what its viewer
//! can open.

use askama::Template;
use memhold_core::Result;
use memhold_core::events::{Event, ProposalEvent, Transition};
use memhold_engine::proposal::sees_proposal;
use memhold_engine::read::{Side, View, VisibleEvent};
use memhold_engine::source::get_source;
use memhold_model::markdown::one_line;
use memhold_model::{EventKind, LeaseEnd, Level, Path, Revision};
use memhold_proto::record;

use super::html::{self, Link, When, Who};
use crate::wire::ToWire;

pub struct Row {
    pub revision: Revision,
    pub when: When,
    pub kind: String,
    /// The row's CSS class: `good`, `bad`, `warn`, `info` or none.
    pub tone: &'static str,
    pub path: Option<Link>,
    /// The path that a moved page left.
    pub from: Option<Path>,
    pub who: Option<Who>,
    /// The author of an accepted change. `who` is then the agent that accepted it.
    pub author: Option<Who>,
    pub detail: String,
    /// The URL of the view that shows more of the event.
    pub url: Option<String>,
    pub message: String,
}

#[derive(Default, Template)]
#[template(path = "events.html")]
pub struct Events {
    pub rows: Vec<Row>,
}

impl Events {
    pub fn of(view: &View, events: &[VisibleEvent]) -> Result<Self> {
        Ok(Self { rows: events.iter().map(|shown| Row::of(view, shown)).collect::<Result<_>>()? })
    }
}

pub fn ending(how: LeaseEnd) -> (String, &'static str) {
    let is_clean = matches!(how, LeaseEnd::Released | LeaseEnd::Done | LeaseEnd::PageMoved);
    (how.as_str().replace('_', " "), if is_clean { "good" } else { "warn" })
}

/// Returns whether an event says that a claim ended with its work undone.
pub fn is_failed_attempt(event: &Event) -> bool {
    matches!(event, Event::Work(it) if matches!(it.transition, Transition::OfferAgain | Transition::Fail))
}

/// Describes an event in the command line's words, without what has a column of its own here. A change's
/// size is by how much it grew or shrank the page.
fn detail(view: &View, shown: &VisibleEvent) -> Result<String> {
    let mut event = record::Event::from(shown.to_wire());
    (event.message, event.author, event.from_path) = (None, None, None);
    if let (Some(refusal), Some(action)) = (&event.refusal, &event.action) {
        let times = event.count.filter(|count| *count > 1).map(|count| format!(" {count} times"));
        let (action, times) = (action.replace('_', " "), html::text(times));
        return Ok(format!("tried {action}{times}; {}: {}", refusal.reason, refusal.message));
    }
    let before = view.version_before(shown)?.map_or(0, |page| page.content.size);
    let growth = event.size.take().filter(|size| *size != before).map(|size| {
        let sign = if size > before { '+' } else { '−' };
        format!("{sign}{}", html::counted(size.abs_diff(before), "byte"))
    });
    let rest =
        event.describe(|time| humantime::format_rfc3339_seconds(time).to_string(), html::span);
    Ok(Vec::from_iter(growth.into_iter().chain((!rest.is_empty()).then_some(rest))).join(", "))
}

pub fn timeline_url(view: &View, path: &Path) -> Result<Option<String>> {
    Ok((view.level(path)? == Level::Manage).then(|| html::at("/timeline", path)))
}

fn url(view: &View, shown: &VisibleEvent) -> Result<Option<String>> {
    let revision = shown.entry.header.revision;
    let proposal =
        |id| Ok(sees_proposal(view, id)?.then(|| html::url("/proposal", &[("id", &id)])));
    match (&shown.entry.event, shown.paths().next()) {
        (Event::Page(_), Some(path)) => {
            Ok(Some(html::url("/diff", &[("path", path), ("at", &revision)])))
        }
        (Event::Proposal(ProposalEvent::Ended(id, ..) | ProposalEvent::Refiled(id)), _) => {
            proposal(*id)
        }
        // A change that was refused may have been kept as a proposal, which shows what was tried.
        (Event::Proposal(_) | Event::Refused { .. }, _) => proposal(revision),
        (Event::Source(change), _) => {
            let id = change.source.id.to_string();
            let is_shown = get_source(view, &id, false).is_ok_and(|listed| !listed.is_purged);
            Ok(is_shown.then(|| html::url("/transcript", &[("id", &id)])))
        }
        (event, Some(path)) if event.lease().is_some() => timeline_url(view, path),
        _ => Ok(None),
    }
}

/// Returns the URL that an event's path links to. For a change that is its page, wherever it is now.
fn place(view: &View, shown: &VisibleEvent, path: &Path) -> Result<Option<String>> {
    match &shown.entry.event {
        Event::Page(change) if shown.side != Side::Departure => {
            match view.latest_change(&change.page)? {
                Some(latest) => Ok(latest.paths().next().map(html::place)),
                None if view.page(path, None).is_ok() => Ok(None),
                None => html::known_place(view, path),
            }
        }
        // Work and leases can be at a path that has no page.
        event if event.lease().is_some() || matches!(event, Event::Work(_)) => {
            timeline_url(view, path)
        }
        _ => html::known_place(view, path),
    }
}

impl Row {
    pub fn of(view: &View, shown: &VisibleEvent) -> Result<Self> {
        let (event, kind) = (&shown.entry.event, shown.kind());
        let tone = match (event, kind) {
            (_, EventKind::Refusal | EventKind::PoolFail) => "bad",
            (_, EventKind::Delete | EventKind::Purge | EventKind::Jump) => "warn",
            _ if is_failed_attempt(event) => "warn",
            (Event::LeaseEnded(_, how), _) if ending(*how).1 == "warn" => "warn",
            (Event::Page(_), _) => "good",
            (Event::Proposal(_), _) => "info",
            _ => "",
        };
        let mut paths = shown.paths();
        let link =
            |path| Ok::<_, memhold_model::Refusal>(html::link(path, place(view, shown, path)?));
        Ok(Self {
            revision: shown.entry.header.revision,
            when: html::when(shown.entry.header.time),
            kind: kind.as_str().replace('_', " "),
            tone,
            path: paths.next().map(link).transpose()?,
            from: paths.next().cloned(),
            who: shown.actor().as_ref().map(html::actor),
            author: event.author().map(html::actor),
            detail: detail(view, shown)?,
            url: url(view, shown)?,
            message: html::text(shown.message.as_ref().map(|message| one_line(message, 400))),
        })
    }
}
