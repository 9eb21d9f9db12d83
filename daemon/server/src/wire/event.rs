//! An event on the wire. A new field of an event is set here, and reaches every client from the
//! protocol.

use memhold_core::events::{Event, ProposalEvent};
use memhold_core::state::Entry;
use memhold_engine::read::{Side, VisibleEvent};
use memhold_model::{Act, EventKind, LeaseEnd, Level};
use memhold_proto::v1;

use super::{ToWire, duration, refusal, text, time};

impl ToWire for VisibleEvent {
    type Message = v1::Event;

    fn to_wire(&self) -> v1::Event {
        let Entry { header, event, .. } = &*self.entry;
        let kind = self.kind();
        let mut paths = self.paths();
        let mut out = v1::Event {
            revision: header.revision.0,
            time: time(header.time),
            kind: kind.to_wire(),
            path: text(paths.next()),
            from_path: text(paths.next()),
            message: text(self.message.as_ref()),
            subject: text(event.subject()),
            ..Default::default()
        };
        if let Some(actor) = self.actor() {
            out.agent = actor.agent.to_string();
            out.session = text(actor.session);
            out.via = text(actor.via);
        }
        if let Some(lease) = event.lease() {
            out.fence = lease.fence.0;
            out.holder = lease.agent.to_string();
            out.holder_session = text(lease.session.as_ref());
            out.ttl = duration(lease.terms.ttl);
            out.max_hold = lease.terms.max_hold.and_then(duration);
        }
        match event {
            Event::Page(change) => {
                out.page_id = change.page.id.to_string();
                if kind != EventKind::Delete {
                    out.sha256 = change.page.content.sha256.to_string();
                    out.size = Some(change.page.content.size);
                }
                // These describe the page at the path that it left.
                if self.side != Side::Arrival {
                    out.previous_revision = change.previous.unwrap_or_default().0;
                    out.fence = change.fence.unwrap_or_default().0;
                }
                out.reverted_to = change.reverted_to.unwrap_or_default().0;
                out.proposal = change.proposal.unwrap_or_default().0;
                out.sources = change.sources.iter().flatten().map(|id| id.0).collect();
                out.act = change.act.map_or(0, Act::to_wire);
                if let Some(author) = &change.author {
                    out.author = author.agent.to_string();
                    out.author_session = text(author.session.as_ref());
                }
            }
            Event::Proposal(ProposalEvent::Ended(id, _, state)) => {
                (out.proposal, out.proposal_state) = (id.0, state.to_wire())
            }
            Event::Proposal(_) => out.proposal = header.revision.0,
            Event::Source(change) => out.sources = vec![change.source.id.0],
            Event::SourcePurged(id) => out.sources = vec![id.0],
            Event::Promotion(change) => out.page_id = change.page.to_string(),
            Event::Purged(purge) => out.page_id = purge.page.to_string(),
            Event::Assigned(handover) | Event::Unassigned(handover) => {
                out.owner = text(handover.owner.as_ref());
                out.previous_owner = text(handover.previous.as_ref());
            }
            Event::LeaseEnded(_, how) => out.lease_end = how.to_wire(),
            Event::Refused { action, refusal, count, last_repeat, .. } => {
                out.last_repeat_time = last_repeat.and_then(time);
                (out.action, out.count) = (action.clone(), *count);
                out.refusal = Some(refusal::message(refusal));
            }
            Event::Granted { level, .. } => out.level = level.map_or(0, Level::to_wire),
            Event::TokenAdded { expires, .. } | Event::AgentAdded { expires, .. } => {
                out.ttl = expires.and_then(|end| duration(end.since(header.time)))
            }
            Event::FolderSet { settings, .. } => out.settings = Some(settings.to_wire()),
            Event::Started { torn_bytes } => out.torn_bytes = *torn_bytes,
            Event::Work(change) => {
                (out.attempt, out.max_attempts) =
                    (Some(change.work.attempt), change.work.max_attempts);
                out.lease_end = change.claim().and(change.work.ended).map_or(0, LeaseEnd::to_wire);
            }
            Event::Jumped { restored } => out.previous_revision = restored.0,
            Event::AgentRetired { heir, .. } => out.owner = heir.to_string(),
            Event::AgentAdopted { parent, .. } => out.owner = parent.to_string(),
            Event::Invited { expires, .. } => out.ttl = duration(expires.since(header.time)),
            Event::Retention { count, .. } => out.count = *count,
            Event::Stopped
            | Event::Trimmed(_)
            | Event::Erased(_)
            | Event::Unchanged(_)
            | Event::LeaseGranted(_)
            | Event::LeaseRenewed(_)
            | Event::TokenRenewed { .. }
            | Event::TokensEnded { .. } => {}
        }
        out
    }
}
