//! From a request to its events. Each concept's rules are in the module of its name.

use std::time::Duration;

use memhold_model::{AgentName, Revision};

use crate::access::{Caller, Rights};
use crate::change::Commit;
use crate::lease::Lease;
use crate::record::{Actor, Event, EventId};
use crate::request::RequestId;
use crate::text::{Text, Texts};
use crate::{Now, Result, State, agent, commit, folder, grant, lease, owner};

/// What the rules need from outside.
pub trait World: Texts {
    fn now(&self) -> Now;
    /// Until the lease lapses. Renewals are not in the log, so the state does not know.
    fn time_left(&self, lease: &Lease) -> Duration;
}

#[derive(Clone, Debug)]
pub struct Request {
    pub caller: Caller,
    pub command: Command,
    pub id: Option<RequestId>,
    /// Zero on a first try.
    pub age: Duration,
    /// How long it may wait for a lease that is in its way.
    pub wait: Duration,
}

#[derive(Clone, Debug)]
pub enum Command {
    Commit(Commit),
    Lease(lease::Command),
    Owner(owner::Command),
    Agent(agent::Command),
    Grant(grant::Command),
    Folder(folder::Command),
}

impl Command {
    /// Its name in the audit log.
    pub(crate) fn action(&self) -> &'static str {
        match self {
            Self::Commit(commit) => commit.action(),
            Self::Lease(command) => command.action(),
            Self::Owner(command) => command.action(),
            Self::Agent(command) => command.action(),
            Self::Grant(_) => "grant",
            Self::Folder(_) => "folder_set",
        }
    }
}

/// A record in the making.
#[derive(Default)]
pub(crate) struct Draft {
    pub events: Vec<Event>,
    /// What the log stores beside the events, in the order of their ids.
    pub texts: Vec<(EventId, Text)>,
    /// The whole content of each new version.
    pub contents: Vec<(EventId, Text)>,
}

impl Draft {
    pub fn of(events: Vec<Event>) -> Self {
        Self { events, ..Self::default() }
    }
}

/// One request being decided. The state does not change until the draft is applied.
pub(crate) struct Deciding<'a> {
    pub state: &'a State,
    pub world: &'a dyn World,
    pub texts: &'a dyn Texts,
    pub actor: &'a Actor,
    pub rights: Rights<'a>,
    pub now: Now,
    /// The revision that the record will have.
    pub revision: Revision,
    pub draft: Draft,
}

impl<'a> Deciding<'a> {
    pub fn me(&self) -> &'a AgentName {
        &self.actor.agent
    }

    pub fn emit(&mut self, event: Event) {
        self.draft.events.push(event);
    }

    pub fn next_event(&self) -> EventId {
        EventId { revision: self.revision, index: self.draft.events.len() as u32 }
    }

    pub fn decide(mut self, command: &Command) -> Result<Draft> {
        match command {
            Command::Commit(command) => commit::decide(&mut self, command),
            Command::Lease(command) => lease::decide(&mut self, command),
            Command::Owner(command) => owner::decide(&mut self, command),
            Command::Agent(command) => agent::decide(&mut self, command),
            Command::Grant(command) => grant::decide(&mut self, command),
            Command::Folder(command) => folder::decide(&mut self, command),
        }?;
        Ok(self.draft)
    }
}
