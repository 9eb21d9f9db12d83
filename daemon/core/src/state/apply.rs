//! How a record changes the state. Applying cannot fail and checks nothing, because the rules have
//! already decided the record.
//!
//! A batch applies each record that it gains, and replay applies the log's records in the same way.

use memhold_model::ProposalState;

use super::State;
use super::agent::{Agent, TokenRow};
use crate::events::{Event, EventId, Header, How, PageEvent, ProposalEvent, Record};

impl State {
    /// Applies the next record of the log.
    pub fn apply(&mut self, record: &Record) {
        let completed = self.proposals.with_author(record);
        let record = completed.as_ref().unwrap_or(record);
        let header = &record.header;
        self.apply_events(header, 0, &record.events);
        self.agents.note_activity(header);
        self.history.add(record);
        self.requests.remember(record);
        self.reached.revision = header.revision;
        self.reached.time = header.time;
        self.reached.uptime = record.uptime;
    }

    /// Applies a record's events from the one at index `first`, without their history. A draft
    /// uses it on a clone, to see what its own events lead to.
    pub(crate) fn apply_events(&mut self, header: &Header, first: usize, events: &[Event]) {
        for (index, event) in (first as u32..).zip(events) {
            self.apply_event(header, EventId { revision: header.revision, index }, event);
        }
    }

    fn apply_event(&mut self, header: &Header, id: EventId, event: &Event) {
        match event {
            Event::Stopped | Event::Unchanged(_) | Event::Refused { .. } => {}
            Event::Started { .. } => self.leases.start_grace(),
            Event::Jumped { restored } => self.history.note_jump(header, *restored),
            Event::Page(event) => self.apply_page(event),
            Event::Assigned(handover) => self.owners.apply(handover, handover.owner.as_ref(), id),
            Event::Unassigned(handover) => self.owners.apply(handover, None, id),
            Event::LeaseGranted(lease) => self.leases.grant(lease),
            Event::LeaseRenewed(lease) => self.leases.renew(lease),
            Event::LeaseEnded(lease, _) => self.leases.end(lease),
            Event::FolderSet { folder, settings } => self.folders.set(folder, *settings),
            Event::Work(event) => self.pool.apply(id, event),
            Event::Promotion(event) => self.promotions.apply(event),
            Event::Source(event) => self.sources.apply(id, event, &self.agents),
            Event::Proposal(event) => {
                self.proposals.apply(header, id, event);
                if let ProposalEvent::Cited(citation) = event {
                    self.sources.quotes.put((citation.source, id), id);
                }
                if let ProposalEvent::Ended(proposal, _, ProposalState::Purged) = event {
                    self.erasures.purge_whole(id, *proposal);
                }
            }
            Event::Purged(event) => self.erasures.purge_page(id, event),
            Event::SourcePurged(source) => self.erasures.purge_whole(id, *source),
            Event::Trimmed(event) => self.erasures.floors.put(event.page.id, event.floor),
            Event::Retention { reached, .. } => self.erasures.end_round(id, *reached),
            Event::Erased(purge) => self.erasures.pending.remove(purge),
            Event::AgentAdded { agent, added_by, expires, tie } => self.agents.add(Agent {
                name: agent.clone(),
                added_by: added_by.clone(),
                added: header.time,
                grants: Default::default(),
                tokens: Vec::new(),
                expires: *expires,
                retired_to: None,
                active: None,
                tie: *tie,
            }),
            Event::AgentAdopted { agent, parent } => self.agents.adopt(agent, parent),
            Event::Invited { agent, token, expires } => {
                let (agent, expires) = (agent.clone(), Some(*expires));
                self.agents
                    .add_token(*token, TokenRow { agent, expires, is_invitation: Some(true) })
            }
            Event::AgentRetired { agent, heir, is_finished } => {
                self.agents.retire(agent, heir, *is_finished)
            }
            Event::Granted { agent, folder, level } => self.agents.grant(agent, folder, *level),
            Event::TokenAdded { agent, token, expires } => {
                let (agent, expires) = (agent.clone(), *expires);
                self.agents.add_token(*token, TokenRow { agent, expires, is_invitation: None })
            }
            Event::TokenRenewed { token, expires } => {
                self.agents.tokens.update(token, |row| row.expires = Some(*expires))
            }
            Event::TokensEnded { agent, tokens } => self.agents.end_tokens(agent, tokens),
        }
    }

    fn apply_page(&mut self, event: &PageEvent) {
        let arrived = u64::from(event.how == How::Create || event.is_revival);
        let deleted = u64::from(event.how == How::Delete);
        self.reached.pages = (self.reached.pages + arrived).saturating_sub(deleted);
        self.pages.apply(event);
        if let Some(from) = &event.from {
            self.promotions.follow_move(from, &event.page.path);
        }
    }
}
