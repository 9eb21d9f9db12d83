//! What every rule works with: the state, the caller's rights, and the draft of the record.
//!
//! The scheduler makes one [`Deciding`] for each attempt at a request. Each file of rules adds its
//! own methods to it.

use std::time::Duration;

use memhold_model::{AgentName, Path, Refusal, Revision, limits};

use super::access::Rights;
use super::text_work::{Task, TextWork};
use crate::events::{Actor, Event, EventId, Header, Lease, Now, Text};
use crate::state::State;
use crate::tables::Result;

/// What the rules need from outside.
pub trait Environment {
    fn now(&self) -> Now;
    /// Says whether the store may grow. If not, only what ends or keeps something is logged.
    fn has_room(&self) -> bool;
    /// Returns the whole content whose `Content::text` is `id`, if it is in memory. The committer
    /// has no other way to a text.
    fn cached(&self, id: EventId) -> Option<Text>;
    /// Returns the time until the lease lapses. Most renewals are not in the log, so the state does
    /// not know it.
    fn time_left(&self, lease: &Lease) -> Duration;
}

/// A record that is still being decided.
#[derive(Default)]
pub(crate) struct Draft {
    pub events: Vec<Event>,
    /// What the log stores beside the events, in the order of their ids.
    pub texts: Vec<(EventId, Text)>,
    /// The whole content of each new version.
    pub contents: Vec<(EventId, Text)>,
    /// The contents that the new versions replace.
    pub superseded: Vec<EventId>,
    /// The hints that a claim found for `Pool::queue_starts`.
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
    pub environment: &'a dyn Environment,
    pub text_work: &'a TextWork<'a>,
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

    /// Stores a text beside the next event that is emitted.
    pub fn attach(&mut self, text: Text) {
        self.draft.texts.push((self.next_event(), text));
    }

    /// Does a piece of work on text, as [`TextWork::run`] describes.
    pub fn with_text<R: Clone + Send + Sync + 'static>(
        &self,
        task: Task<'_>,
        make: impl FnOnce(Text) -> Result<R>,
    ) -> Result<R> {
        self.text_work.run(self.state, task, make)
    }

    /// Gives the record a message. It comes after every other text. A record that changes nothing
    /// gets none: no view would show it, and no purge could find it.
    pub fn set_message(&mut self, message: &Option<Text>) {
        if let Some(message) = message
            && !self.draft.events.iter().all(Event::is_hidden)
        {
            self.draft.texts.push((EventId::message(self.revision), message.clone()));
        }
    }

    pub fn next_event(&self) -> EventId {
        EventId { revision: self.revision, index: self.draft.events.len() as u32 }
    }

    /// Returns the header that the record will have, with the caller as its actor and no message.
    pub fn own_header(&self) -> Header {
        let actor = Some(self.actor.clone());
        Header { revision: self.revision, time: self.now.time, actor, has_message: false }
    }

    /// Decides the items of a bulk request, each on the state that those before it leave. `decide`
    /// may only emit events, and none that changes an agent.
    pub fn decide_each<I>(
        &mut self,
        items: &[I],
        decide: impl Fn(&mut Deciding<'_>, &I) -> Result<()>,
    ) -> Result<()> {
        if items.is_empty() {
            return Err(Refusal::invalid("the request names no path"));
        }
        let header = self.own_header();
        let mut state = self.state.clone();
        for item in items {
            let rights = Rights { state: &state, ..self.rights };
            let mut turn = Deciding { state: &state, rights, draft: Draft::default(), ..*self };
            decide(&mut turn, item)?;
            let events = turn.draft.events;
            state.apply_events(&header, self.draft.events.len(), &events);
            self.draft.events.extend(events);
            let effects = self.draft.events.len();
            limits::check("the request", effects, 4 * limits::TAKEN_ASSIGNMENTS, "effects")?;
        }
        Ok(())
    }
}
