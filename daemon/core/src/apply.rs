//! How a record changes the state. It cannot fail, and checks nothing: `decide` has done that.

use std::collections::BTreeMap;

use memhold_model::Revision;

use crate::agent::{Agent, TokenRow};
use crate::lease::Held;
use crate::owner::Assignment;
use crate::page::{Departure, How, PageEvent};
use crate::record::{Event, Handover, Header, Record};
use crate::{Reached, State};

impl State {
    pub fn apply(&mut self, record: &Record) {
        let header = &record.header;
        for event in &record.events {
            self.apply_event(header, event);
        }
        self.index_events(record);
        self.remember_request(record);
        self.reached =
            Reached { revision: header.revision, time: header.time, uptime: record.uptime };
    }

    /// The state as a draft's events would leave it, without their history.
    pub(crate) fn with_events(&self, revision: Revision, events: &[Event]) -> Self {
        let header = Header { revision, time: self.reached.time, actor: None, has_message: false };
        let mut state = self.clone();
        events.iter().for_each(|event| state.apply_event(&header, event));
        state
    }

    fn apply_event(&mut self, header: &Header, event: &Event) {
        match event {
            Event::Started { .. } => {
                let leases: Vec<_> = self.leases.all().map(|held| held.lease.clone()).collect();
                for lease in leases {
                    self.leases.put(lease.path.key_bytes(), Held { lease, on_grace: true });
                }
            }
            Event::Stopped | Event::Unchanged(_) | Event::Refused { .. } => {}
            Event::Page(event) => self.apply_page(event),
            Event::Assigned(Handover { path, owner: Some(owner), .. }) => {
                let row = Assignment {
                    path: path.clone(),
                    owner: owner.clone(),
                    revision: header.revision,
                };
                if path.is_folder() {
                    self.folder_owners.put(path.key_bytes(), row.clone());
                }
                self.owners.put(path.key_bytes(), row);
            }
            Event::Assigned(Handover { path, owner: None, .. })
            | Event::Unassigned(Handover { path, .. }) => {
                if path.is_folder() {
                    self.folder_owners.remove(path.key_bytes());
                }
                self.owners.remove(path.key_bytes());
            }
            Event::LeaseGranted(lease) | Event::LeaseRenewed(lease) => {
                let held = Held { lease: lease.clone(), on_grace: false };
                self.leases.put(lease.path.key_bytes(), held);
            }
            Event::LeaseEnded(lease, _) => self.leases.remove(lease.path.key_bytes()),
            Event::AgentAdded { agent, added_by } => {
                let row = Agent {
                    name: agent.clone(),
                    added_by: added_by.clone(),
                    added: header.time,
                    grants: BTreeMap::new(),
                    tokens: Vec::new(),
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

    fn apply_page(&mut self, event: &PageEvent) {
        let page = &event.page;
        let deleted = event.how == How::Delete;
        if let Some(left) = if deleted { Some(&page.path) } else { event.from.as_ref() } {
            self.pages.remove(left.key_bytes());
            self.departures
                .put(left.key_bytes(), Departure { path: left.clone(), revision: page.revision });
        }
        if !deleted {
            self.pages.put(page.path.key_bytes(), page.clone());
        }
    }
}
