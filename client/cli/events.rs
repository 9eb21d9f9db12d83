//! Events as rows of a table.

use anstyle::{AnsiColor, Style};
use memhold_client::{Event, EventKind};

use crate::output::{local_time, or_dash, span};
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
            let times = event
                .count
                .filter(|count| *count > 1)
                .map_or(String::new(), |count| format!(" ({count} times)"));
            format!(
                "{}{times} on {}: {}",
                refusal.reason,
                or_dash(event.action.as_ref()),
                refusal.message
            )
        }),
        EventKind::Grant => Some(match event.level {
            Some(level) => format!("{level} for {subject}"),
            None => format!("removed for {subject}"),
        }),
        _ => event.subject.clone(),
    };
    let settings = event.settings.unwrap_or_default();
    let has_terms = event.kind != EventKind::LeaseEnd;
    let parts = [
        headline,
        event.from_path.as_ref().map(|from| format!("from {from}")),
        event.reverted_to.map(|to| format!("to revision {to}")),
        event.size.map(|size| format!("{size} bytes")),
        event.fence.map(|fence| format!("fence {fence}")),
        event.ttl.filter(|_| has_terms).map(|ttl| format!("ttl {}", span(ttl))),
        event.max_hold.filter(|_| has_terms).map(|hold| format!("longest hold {}", span(hold))),
        settings.require_leases.map(|required| format!("require leases: {required}")),
        settings.max_page_bytes.map(|bytes| format!("max page bytes: {bytes}")),
        event.torn_bytes.map(|bytes| format!("set aside an unfinished write of {bytes} bytes")),
        event.message.as_ref().map(|message| format!("\"{message}\"")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
