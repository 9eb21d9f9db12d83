//! Events in a script's words.

use memhold_core::record::{Event, Record};
use memhold_model::AgentName;

pub fn lines(record: &Record) -> String {
    let via = record.header.actor.as_ref().and_then(|actor| actor.via.as_ref());
    let via = via.map_or(String::new(), |via| format!(" via {via}"));
    let lines = record
        .events
        .iter()
        .map(|event| format!("r{} {}{via}\n", record.header.revision, describe(event)));
    lines.collect()
}

fn describe(event: &Event) -> String {
    let name =
        |agent: &Option<AgentName>| agent.as_ref().map_or("nobody".into(), ToString::to_string);
    let detail = match event {
        Event::Unchanged(page) => return format!("unchanged {} at r{}", page.path, page.revision),
        Event::TokenRenewed { .. } => return "token renewed".into(),
        Event::Work(change) if event.is_hidden() => {
            return format!("unchanged {}, {}", change.work.path, change.work.state);
        }
        Event::Work(change) => {
            format!(
                "attempt {} of {}, offered at r{}",
                change.work.attempt, change.work.max_attempts, change.work.offered
            )
        }
        Event::AgentRetired { heir, .. } => format!("-> {heir}"),
        Event::Page(change) => [
            change.from.as_ref().map(|from| format!("from {from}")),
            Some(format!("id={}", change.page.id)),
            change.fence.map(|fence| format!("fence={fence}")),
            change.splice.map(|_| "(splice)".into()),
        ]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" "),
        Event::Assigned(handover) | Event::Unassigned(handover) => {
            format!("{} -> {}", name(&handover.previous), name(&handover.owner))
        }
        Event::LeaseGranted(lease) | Event::LeaseRenewed(lease) => {
            let session =
                lease.session.as_ref().map_or(String::new(), |session| format!("/{session}"));
            format!("{}{session} fence={}", lease.agent, lease.fence)
        }
        Event::LeaseEnded(lease, how) => format!("fence={} {how}", lease.fence),
        Event::Refused { action, refusal, count, .. } => {
            format!("{action} {} x{count}", refusal.reason)
        }
        Event::Granted { level, .. } => level.map_or("removed".into(), |level| level.to_string()),
        Event::TokensEnded { tokens, .. } => format!("x{}", tokens.len()),
        Event::FolderSet { settings, .. } => {
            format!("leases={:?} cap={:?}", settings.require_leases, settings.max_page_bytes)
        }
        Event::Started { .. }
        | Event::Stopped
        | Event::Promotion(_)
        | Event::Purged(_)
        | Event::Proposal(_)
        | Event::Source(_)
        | Event::SourcePurged(_)
        | Event::Erased(_)
        | Event::Trimmed(_)
        | Event::Expired { .. }
        | Event::Jumped { .. }
        | Event::AgentAdded { .. }
        | Event::TokenAdded { .. } => String::new(),
    };
    let words = [
        Some(event.kind().to_string()),
        event.path().map(ToString::to_string),
        event.subject().map(ToString::to_string),
    ];
    format!("{} {detail}", words.into_iter().flatten().collect::<Vec<_>>().join(" "))
        .trim_end()
        .to_owned()
}
