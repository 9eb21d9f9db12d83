//! Events as rows of a table.

use anstyle::{AnsiColor, Style};
use memhold_client::{Event, EventKind};

use crate::output::{counted, local_time, or_dash, span};
use crate::table::Row;

impl Row for Event {
    const HEADINGS: &[&str] = &["REV", "TIME", "KIND", "PATH", "AGENT", "SESSION", "DETAIL"];

    fn cells(&self) -> Vec<String> {
        let via = self.via.as_ref().map_or(String::new(), |via| format!(" (via {via})"));
        vec![
            self.revision.to_string(),
            local_time(self.time),
            self.kind.to_string(),
            or_dash(self.path.as_ref()),
            or_dash(self.agent.as_ref()) + &via,
            or_dash(self.session.as_ref()),
            detail(self),
        ]
    }

    fn style(&self) -> Style {
        if self.kind == EventKind::Refusal { AnsiColor::Red.on_default() } else { Style::new() }
    }
}

fn detail(event: &Event) -> String {
    let name = |agent: &Option<String>| agent.clone().unwrap_or_else(|| "nobody".into());
    let subject = name(&event.subject);
    let headline = match event.kind {
        EventKind::Assign | EventKind::Unassign => {
            Some(format!("to {}, from {}", name(&event.owner), name(&event.previous_owner)))
        }
        EventKind::LeaseEnd => {
            let session = event
                .holder_session
                .as_ref()
                .map_or(String::new(), |session| format!(" in {session}"));
            Some(format!("{}, held by {}{session}", or_dash(event.lease_end), name(&event.holder)))
        }
        EventKind::Refusal => event.refusal.as_ref().map(|refusal| {
            let times = event.last_repeat.map_or(String::new(), |last| {
                format!(
                    " again ({}, last at {})",
                    counted(event.count.unwrap_or(1) as usize, "time"),
                    local_time(last)
                )
            });
            format!(
                "{}{times} on {}: {}",
                refusal.reason,
                or_dash(event.action.as_ref()),
                refusal.message
            )
        }),
        EventKind::Jump => {
            event.previous_revision.map(|restored| format!("restored as of revision {restored}"))
        }
        EventKind::Retention => event.count.map(|count| format!("pages and sources: {count}")),
        EventKind::AgentRetire => Some(format!("{subject}, to {}", name(&event.owner))),
        EventKind::FolderSet if event.settings == Some(Default::default()) => {
            Some("no settings of its own".into())
        }
        _ if event.attempt.is_some() => Some(attempt(event)),
        EventKind::Grant => Some(match event.level {
            Some(level) => format!("{level} for {subject}"),
            None => format!("removed for {subject}"),
        }),
        _ => event.subject.clone(),
    };
    let settings = event.settings.unwrap_or_default();
    let has_terms = event.lease_end.is_none() && event.attempt.is_none();
    let parts = [
        headline,
        event.act.map(|act| format!("by {act}")),
        event.proposal.map(|id| format!("proposal {id}")),
        event.author.as_ref().map(|author| match &event.author_session {
            Some(session) => format!("written by {author} in {session}"),
            None => format!("written by {author}"),
        }),
        event.proposal_state.map(|state| state.to_string()),
        event.sources.first().map(|id| format!("source {id}")),
        event.from_path.as_ref().map(|from| format!("from {from}")),
        event.reverted_to.map(|to| format!("to revision {to}")),
        event.size.map(|size| counted(size as usize, "byte")),
        event.fence.map(|fence| format!("fence {fence}")),
        event.ttl.filter(|_| has_terms).map(|ttl| format!("ttl {}", span(ttl))),
        event.max_hold.filter(|_| has_terms).map(|hold| format!("longest hold {}", span(hold))),
        settings.require_leases.map(|required| format!("require leases: {required}")),
        settings.max_page_bytes.map(|bytes| format!("max page bytes: {bytes}")),
        settings.allow_secrets.map(|allowed| format!("allow secrets: {allowed}")),
        event.torn_bytes.map(|bytes| format!("set aside an unfinished write of {bytes} bytes")),
        event.message.as_ref().map(|message| format!("\"{message}\"")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn attempt(event: &Event) -> String {
    let (attempt, last) =
        (event.attempt.unwrap_or_default(), event.max_attempts.unwrap_or_default());
    match (event.kind, event.lease_end) {
        (EventKind::PoolOffer, None) => {
            format!("for {}", counted(last.saturating_sub(attempt) as usize, "attempt"))
        }
        (EventKind::PoolOffer, Some(end)) => {
            format!("again, after attempt {attempt} of {last} ended: {end}")
        }
        (EventKind::PoolFail, Some(end)) => format!("attempt {attempt} of {last} ended: {end}"),
        (EventKind::PoolWithdraw, _) => format!("after {}", counted(attempt as usize, "attempt")),
        _ => format!("attempt {attempt} of {last}"),
    }
}
