//! How a record changes the state. It cannot fail, and checks nothing: `decide` has done that.

use std::collections::BTreeMap;

use memhold_model::{AgentName, ProposalState};

use crate::agent::{Agent, TokenRow};
use crate::expiry::Expired;
use crate::lease::Held;
use crate::owner::Assignment;
use crate::page::{Departure, How, PageEvent};
use crate::proposal::ProposalEvent;
use crate::record::{Event, EventId, Handover, Header, Record};
use crate::retire::{due_key, owned_key};
use crate::start::Jumped;
use crate::{Reached, State, Timestamp};

impl State {
    pub fn apply(&mut self, record: &Record) {
        let completed = self.with_author(record);
        let record = completed.as_ref().unwrap_or(record);
        let header = &record.header;
        self.apply_events(header, 0, &record.events);
        self.note_activity(header);
        self.index_events(record);
        self.mark(header, &record.events);
        self.remember_request(record);
        self.reached = Reached {
            revision: header.revision,
            time: header.time,
            uptime: record.uptime,
            ..self.reached
        };
    }

    /// Applies a record's events from the one at index `first`, without their history. A draft
    /// uses it on a clone, to see what its own events lead to.
    pub(crate) fn apply_events(&mut self, header: &Header, first: usize, events: &[Event]) {
        for (index, event) in (first as u32..).zip(events) {
            self.apply_event(header, EventId { revision: header.revision, index }, event);
        }
    }

    /// To the minute, so that few records touch an agent's row.
    fn note_activity(&mut self, header: &Header) {
        let Some(actor) = header.actor.as_ref().filter(|actor| actor.via.is_none()) else { return };
        let is_news = |agent: &Agent| {
            agent.active.is_none_or(|active| header.time.since(active).as_secs() >= 60)
        };
        if self.agents.get(actor.agent.key()).is_some_and(is_news) {
            self.agents
                .update(actor.agent.key().as_bytes(), |agent| agent.active = Some(header.time));
        }
    }

    fn apply_event(&mut self, header: &Header, id: EventId, event: &Event) {
        match event {
            Event::Started { .. } => {
                let leases: Vec<_> = self.leases.all().map(|held| held.lease.clone()).collect();
                for lease in leases {
                    self.leases.put(lease.path.key_bytes(), Held { lease, on_grace: true });
                }
            }
            Event::Stopped | Event::Unchanged(_) | Event::Refused { .. } => {}
            Event::Page(event) => self.apply_page(event),
            Event::Assigned(handover) => self.apply_handover(handover, handover.owner.as_ref(), id),
            Event::Unassigned(handover) => self.apply_handover(handover, None, id),
            Event::Work(event) => self.apply_work(id, event),
            Event::Promotion(event) => self.apply_promotion(event),
            Event::Purged(event) => self.apply_purge(id, event),
            Event::Proposal(event) => {
                self.apply_proposal(header, id, event);
                if let ProposalEvent::Ended(proposal, _, ProposalState::Purged) = event {
                    self.apply_purge_of(id, *proposal);
                }
            }
            Event::Source(event) => self.apply_source(id, event),
            Event::SourcePurged(source) => self.apply_purge_of(id, *source),
            Event::Trimmed(event) => self.floors.put(event.page.id.to_key(), event.floor),
            Event::Expired { reached, .. } => {
                self.expired.put([], Expired { revision: id.revision, reached: *reached });
                self.note_purge(id);
            }
            Event::Erased(purge) => self.erasures.remove(purge.0.to_be_bytes()),
            Event::LeaseGranted(lease) | Event::LeaseRenewed(lease) => {
                if matches!(event, Event::LeaseGranted(_)) {
                    self.count_lease(&lease.agent, 1);
                }
                let held = Held { lease: lease.clone(), on_grace: false };
                self.leases.put(lease.path.key_bytes(), held);
            }
            Event::LeaseEnded(lease, _) => {
                self.leases.remove(lease.path.key_bytes());
                self.count_lease(&lease.agent, -1);
            }
            Event::Jumped { restored } => {
                self.jump.put(
                    [],
                    Jumped { restored: *restored, revision: header.revision, time: header.time },
                );
            }
            Event::AgentRetired { agent, heir, is_finished } => {
                self.apply_retirement(agent, heir, *is_finished)
            }
            Event::TokenRenewed { token, expires } => {
                self.tokens.update(&token.0, |row| row.expires = Some(*expires))
            }
            Event::AgentAdded { agent, added_by, expires } => {
                if let Some(at) = *expires {
                    self.retirements.put(due_key(at, agent), (at, agent.clone()));
                }
                let row = Agent {
                    name: agent.clone(),
                    added_by: added_by.clone(),
                    added: header.time,
                    grants: BTreeMap::new(),
                    tokens: Vec::new(),
                    expires: *expires,
                    retired_to: None,
                    active: None,
                };
                self.agents.put(agent.key().as_bytes(), row);
            }
            Event::Granted { agent, folder, level } => {
                self.agents.update(agent.key().as_bytes(), |agent| {
                    agent.grants.remove(folder);
                    agent.grants.extend(level.map(|level| (folder.clone(), level)));
                });
            }
            Event::TokenAdded { agent, token, expires } => {
                self.agents.update(agent.key().as_bytes(), |agent| agent.tokens.push(*token));
                self.tokens.put(token.0, TokenRow { agent: agent.clone(), expires: *expires });
            }
            Event::TokensEnded { agent, tokens } => {
                self.agents.update(agent.key().as_bytes(), |agent| {
                    agent.tokens.retain(|token| !tokens.contains(token));
                });
                tokens.iter().for_each(|token| self.tokens.remove(token.0));
            }
            Event::FolderSet { folder, settings } => {
                self.folders.put(folder.key_bytes(), *settings)
            }
        }
    }

    fn count_lease(&mut self, agent: &AgentName, change: i64) {
        let count = self.lease_counts.get(agent.key()).copied().unwrap_or_default();
        self.lease_counts.put(agent.key().as_bytes(), count.saturating_add_signed(change));
    }

    /// Makes `assigned` the path's own assignment.
    fn apply_handover(&mut self, handover: &Handover, assigned: Option<&AgentName>, id: EventId) {
        let path = &handover.path;
        if let Some(previous) = &handover.previous {
            self.owned.remove(owned_key(previous, path.key()));
        }
        let Some(owner) = assigned else {
            if path.is_folder() {
                self.folder_owners.remove(path.key_bytes());
            }
            return self.owners.remove(path.key_bytes());
        };
        let row = Assignment { path: path.clone(), owner: owner.clone(), revision: id.revision };
        if path.is_folder() {
            self.folder_owners.put(path.key_bytes(), row.clone());
        }
        self.owners.put(path.key_bytes(), row);
        self.owned.put(owned_key(owner, path.key()), path.clone());
    }

    fn apply_retirement(&mut self, name: &AgentName, heir: &AgentName, is_finished: bool) {
        const AT_ONCE: Timestamp = Timestamp(0);
        let expires = self.agents.get(name.key()).and_then(|agent| agent.expires);
        for at in expires.into_iter().chain([AT_ONCE]) {
            self.retirements.remove(due_key(at, name));
        }
        if !is_finished {
            self.retirements.put(due_key(AT_ONCE, name), (AT_ONCE, name.clone()));
        }
        self.agents.update(name.key().as_bytes(), |agent| {
            agent.retired_to = Some(heir.clone());
            agent.grants.clear();
        });
    }

    fn apply_page(&mut self, event: &PageEvent) {
        let page = &event.page;
        let deleted = event.how == How::Delete;
        let arrives = event.how == How::Create || event.is_revival;
        self.reached.pages =
            (self.reached.pages + u64::from(arrives)).saturating_sub(deleted.into());
        if let Some(left) = if deleted { Some(&page.path) } else { event.from.as_ref() } {
            self.pages.remove(left.key_bytes());
            self.departures
                .put(left.key_bytes(), Departure { path: left.clone(), revision: page.revision });
        }
        if let Some(from) = &event.from {
            self.move_promotion(from, &page.path);
        }
        if !deleted {
            self.pages.put(page.path.key_bytes(), page.clone());
        }
    }
}
