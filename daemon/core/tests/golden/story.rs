//! Events in a script's words.

use memhold_core::events::{Event, Item, Operation, ProposalEvent, Record};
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

fn proposed(item: &Item) -> String {
    let step = match &item.operation {
        Operation::Write { .. } => "write".into(),
        Operation::Amend(_) => "amend".into(),
        Operation::Move(to) => format!("move to {to}"),
        Operation::Delete => "delete".into(),
        Operation::Promote => "promote".into(),
        Operation::Demote => "demote".into(),
        Operation::Keep => "keep".into(),
    };
    match &item.base {
        Some(page) => format!("{step}, on r{}", page.revision),
        None => format!("{step}, a new page"),
    }
}

fn describe(event: &Event) -> String {
    let name =
        |agent: &Option<AgentName>| agent.as_ref().map_or("nobody".into(), ToString::to_string);
    let detail = match event {
        Event::Unchanged(page) => return format!("unchanged {} at r{}", page.path, page.revision),
        Event::TokenRenewed { .. } => return "token renewed".into(),
        Event::Erased(purge) => return format!("the purge of r{purge} is finished"),
        Event::Proposal(ProposalEvent::Filed(filing)) if filing.needs_manager => {
            return "filed, for a manager to review".into();
        }
        Event::Proposal(ProposalEvent::Filed(_)) => return "filed".into(),
        Event::Proposal(ProposalEvent::Refiled(id)) => return format!("filed before, as {id}"),
        Event::Proposal(ProposalEvent::Cited(quote)) => {
            return format!("quotes source {}", quote.source);
        }
        Event::Proposal(ProposalEvent::Item(item)) => proposed(item),
        Event::Proposal(ProposalEvent::Ended(id, _, state)) => format!("proposal {id} {state}"),
        Event::Purged(purge) if purge.kept.is_some() => {
            format!("id={}, keeps its text", purge.page)
        }
        Event::Purged(purge) => format!("id={}", purge.page),
        Event::SourcePurged(id) => format!("source {id}"),
        Event::Source(event) => {
            let source = &event.source;
            let readers: Vec<_> = source.readers.iter().map(AgentName::as_str).collect();
            let readers = if source.is_public { "all".into() } else { readers.join(",") };
            let name = format!("{}/{}", source.uploader, source.name);
            format!("{name} id={} turns={} readers=[{readers}]", source.id, source.turns)
        }
        Event::Work(change) if event.is_hidden() => {
            return format!("unchanged {}, {}", change.work.path, change.work.state);
        }
        Event::Work(change) => {
            format!(
                "attempt {} of {}, offered at r{}",
                change.work.attempt, change.work.max_attempts, change.work.offered
            )
        }
        Event::AgentRetired { heir, .. } | Event::AgentAdopted { parent: heir, .. } => {
            format!("-> {heir}")
        }
        Event::Page(change) => [
            change.from.as_ref().map(|from| format!("from {from}")),
            Some(format!("id={}", change.page.id)),
            change.fence.map(|fence| format!("fence={fence}")),
            change.splice.map(|_| "(splice)".into()),
            change.proposal.map(|id| format!("proposal={id}")),
            event.author().map(|author| format!("author={}", author.agent)),
            change.sources.as_ref().map(|sources| {
                let ids: Vec<_> = sources.iter().map(ToString::to_string).collect();
                format!("sources={}", ids.join(","))
            }),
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
        | Event::Proposal(ProposalEvent::Checked(_))
        | Event::Trimmed(_)
        | Event::Retention { .. }
        | Event::Jumped { .. }
        | Event::AgentAdded { .. }
        | Event::Invited { .. }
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
