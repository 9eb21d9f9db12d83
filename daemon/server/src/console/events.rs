//! Events as rows of a table.

use askama::Template;
use memhold_core::proposal::ProposalEvent;
use memhold_core::record::Event;
use memhold_engine::read::{Shown, Side};
use memhold_model::{EventKind, LeaseEnd, Revision, markdown::one_line};

use super::html::{self, When, Who, counted};

pub struct Row {
    pub revision: Revision,
    pub when: When,
    pub kind: String,
    /// A class: `good`, `bad`, `warn`, `info` or none.
    pub tone: &'static str,
    /// With its URL.
    pub path: Option<(String, String)>,
    pub who: Option<Who>,
    /// Who wrote an accepted change. `who` accepted it.
    pub author: Option<Who>,
    pub detail: String,
    /// Where to see more of it.
    pub url: Option<String>,
    pub message: String,
}

#[derive(Template)]
#[template(path = "events.html")]
pub struct Events {
    pub rows: Vec<Row>,
}

impl Events {
    pub fn of(events: &[Shown]) -> Self {
        Self { rows: events.iter().map(Row::of).collect() }
    }
}

pub fn ending(how: LeaseEnd) -> (String, &'static str) {
    let is_clean = matches!(how, LeaseEnd::Released | LeaseEnd::Done | LeaseEnd::PageMoved);
    (how.as_str().replace('_', " "), if is_clean { "good" } else { "warn" })
}

fn detail(shown: &Shown) -> String {
    let name = |agent: &Option<_>| {
        Some(html::text(agent.as_ref())).filter(|it| !it.is_empty()).unwrap_or("nobody".into())
    };
    match &shown.entry.event {
        Event::Page(change) => {
            let size =
                (shown.kind() != EventKind::Delete).then(|| html::bytes(change.page.content.size));
            let parts = [
                shown.paths().nth(1).map(|from| format!("from {from}")),
                change.reverted_to.map(|to| format!("to revision {to}")),
                size,
                change.act.map(|act| format!("by {act}")),
                change.proposal.map(|id| format!("proposal {id}")),
            ];
            parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
        }
        Event::Assigned(change) | Event::Unassigned(change) => {
            format!("to {}, from {}", name(&change.owner), name(&change.previous))
        }
        Event::LeaseGranted(lease) | Event::LeaseRenewed(lease) => {
            format!("for {}", html::span(lease.terms.ttl))
        }
        Event::LeaseEnded(lease, how) => format!("{}; {} held it", ending(*how).0, lease.agent),
        Event::Refused { refusal, count, last_repeat, .. } => {
            let times = last_repeat.map(|_| format!(" (again, {})", counted(*count, "time")));
            // The path has a column of its own.
            let rest =
                refusal.path.as_ref().and_then(|path| refusal.message.strip_prefix(path.as_str()));
            format!(
                "{}: {}{}",
                refusal.reason,
                rest.map_or(&*refusal.message, str::trim_start),
                html::text(times)
            )
        }
        Event::Granted { agent, level: Some(level), .. } => format!("{level} for {agent}"),
        Event::Granted { agent, .. } => format!("removed for {agent}"),
        Event::AgentRetired { agent, heir, .. } => format!("{agent}, to {heir}"),
        Event::Work(change) if change.work.attempt > 0 => {
            format!("attempt {} of {}", change.work.attempt, change.work.max_attempts)
        }
        Event::Proposal(ProposalEvent::Ended(id, _, state)) => format!("proposal {id}, {state}"),
        Event::Proposal(_) => format!("proposal {}", shown.entry.header.revision),
        Event::Source(change) => format!("source {}", change.source.id),
        Event::SourcePurged(id) => format!("source {id}"),
        Event::Jumped { restored } => format!("restored as of revision {restored}"),
        Event::Expired { count, .. } => format!("old text of {} erased", counted(*count, "item")),
        Event::Started { torn_bytes: bytes @ 1.. } => {
            format!("set aside an unfinished write of {bytes} bytes")
        }
        event => html::text(event.subject()),
    }
}

fn url(shown: &Shown) -> Option<String> {
    let (revision, path) = (shown.entry.header.revision, shown.paths().next());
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
    pub fn of(shown: &Shown) -> Self {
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
