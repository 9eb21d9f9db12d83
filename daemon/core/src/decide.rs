//! From a request to its events. Each concept's rules are in the module of its name.

use std::time::Duration;

use memhold_model::{AgentName, Path, Refusal, Revision, limits};

use crate::access::{Caller, Rights};
use crate::change::Commit;
use crate::lease::Lease;
use crate::record::{Actor, Event, EventId, Header};
use crate::request::RequestId;
use crate::text::{Text, Texts};
use crate::{
    Now, Result, State, agent, commit, folder, grant, lease, owner, pool, proposal, purge, source,
};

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
    Pool(pool::Command),
    Purge(purge::Target),
    Proposal(proposal::Command),
    Source(source::Command),
    /// The engine found a request wanting. It comes here to be logged, and in case it is a retry.
    Refuse(&'static str, Refusal),
}

impl Command {
    /// Whether it only keeps or ends something, and so is taken even when the store is full.
    pub fn is_essential(&self) -> bool {
        use agent::Command::{RenewToken, RevokeTokens};
        use lease::Command::{Break, Release, Renew};
        matches!(
            self,
            Self::Lease(Renew { .. } | Release { .. } | Break { .. })
                | Self::Agent(RenewToken { .. } | RevokeTokens { .. })
                | Self::Pool(pool::Command::Done { .. })
                | Self::Purge(_)
        )
    }

    /// Its name in the audit log.
    pub(crate) fn action(&self) -> &'static str {
        match self {
            Self::Commit(commit) => commit.action(),
            Self::Lease(command) => command.action(),
            Self::Owner(command) => command.action(),
            Self::Agent(command) => command.action(),
            Self::Grant(_) => "grant",
            Self::Folder(_) => "folder_set",
            Self::Pool(command) => command.action(),
            Self::Purge(_) => "purge",
            Self::Proposal(proposal::Command::Propose(_)) => "propose",
            Self::Proposal(proposal::Command::Accept { .. }) => "accept",
            Self::Proposal(proposal::Command::End { .. }) => "reject",
            Self::Source(_) => "source",
            Self::Refuse(action, _) => action,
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
    /// The contents that those replace.
    pub superseded: Vec<EventId>,
    /// See `State::queue_starts`.
    pub queue_starts: Vec<(Path, EventId)>,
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

    /// Gives the record a message. It comes after every other text. A record that changes nothing gets
    /// none: no view would show it, and no purge could find it.
    pub fn say(&mut self, message: &Option<Text>) {
        if self.draft.events.iter().all(Event::is_hidden) {
            return;
        }
        self.draft
            .texts
            .extend(message.clone().map(|message| (EventId::message(self.revision), message)));
    }

    pub fn next_event(&self) -> EventId {
        EventId { revision: self.revision, index: self.draft.events.len() as u32 }
    }

    pub fn header(&self) -> Header {
        Header { revision: self.revision, time: self.now.time, actor: None, has_message: false }
    }

    /// The same, with the caller as its actor.
    pub fn own_header(&self) -> Header {
        Header { actor: Some(self.actor.clone()), ..self.header() }
    }

    /// The state as the draft's events would leave it.
    pub fn state_after(&self) -> State {
        let mut state = self.state.clone();
        state.apply_events(&self.header(), 0, &self.draft.events);
        state
    }

    /// Decides the items of a bulk request, each on the state that those before it leave. `decide`
    /// may only emit events.
    pub fn in_turn<I>(
        &mut self,
        items: &[I],
        decide: impl Fn(&mut Deciding<'_>, &I) -> Result<()>,
    ) -> Result<()> {
        if items.is_empty() {
            return Err(Refusal::invalid("the request names no path"));
        }
        let mut state = self.state.clone();
        for item in items {
            let rights = state.rights_of(self.me())?;
            let mut turn = Deciding { state: &state, rights, draft: Draft::default(), ..*self };
            decide(&mut turn, item)?;
            let events = turn.draft.events;
            state.apply_events(&self.header(), self.draft.events.len(), &events);
            self.draft.events.extend(events);
            limits::check(
                "the request",
                self.draft.events.len(),
                4 * limits::TAKEN_ASSIGNMENTS,
                "effects",
            )?;
        }
        Ok(())
    }

    pub fn decide(mut self, command: &Command) -> Result<Draft> {
        match command {
            Command::Commit(command) => commit::run(&mut self, command, command.act, None),
            Command::Lease(command) => lease::decide(&mut self, command),
            Command::Owner(command) => owner::decide(&mut self, command),
            Command::Agent(command) => agent::decide(&mut self, command),
            Command::Grant(command) => grant::decide(&mut self, command),
            Command::Folder(command) => folder::decide(&mut self, command),
            Command::Pool(command) => pool::decide(&mut self, command),
            Command::Purge(target) => purge::decide(&mut self, target),
            Command::Proposal(command) => proposal::decide(&mut self, command),
            Command::Source(command) => source::decide(&mut self, command),
            Command::Refuse(_, why) => Err(why.clone()),
        }?;
        Ok(self.draft)
    }
}
