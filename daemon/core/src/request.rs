//! Request ids, which make a retry take effect once.
//!
//! Ids are filed by generation, a stretch of uptime as long as the window. The current generation
//! and the one before are searched, so an id lasts at least one window and older ones are dropped
//! as a range.

use std::time::Duration;

use memhold_model::{AgentName, Reason, Refusal, Revision, limits};
use minicbor::{Decode, Encode};

use crate::history::Window;
use crate::record::{Event, Record};
use crate::table::{Order, Span, Table};
use crate::{Result, State};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct RequestId {
    #[n(0)]
    pub id: String,
    /// A hash of the request's body, to catch an id that is used twice.
    #[cbor(n(1), with = "minicbor::bytes")]
    pub body: [u8; 16],
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Receipt {
    #[n(0)]
    revision: Revision,
    #[cbor(n(1), with = "minicbor::bytes")]
    body: [u8; 16],
}

fn generation(uptime: Duration) -> u64 {
    uptime.as_secs() / limits::REQUEST_WINDOW.as_secs()
}

fn key(generation: u64, agent: &AgentName, id: &str) -> Vec<u8> {
    [&generation.to_be_bytes(), agent.key().as_bytes(), &[0], id.as_bytes()].concat()
}

impl State {
    pub(crate) fn remember_request(&mut self, record: &Record) {
        if let (Some(request), Some(actor)) = (&record.request, &record.header.actor) {
            let receipt = Receipt { revision: record.header.revision, body: request.body };
            self.requests.put(key(generation(record.uptime), &actor.agent, &request.id), receipt);
        }
    }

    /// The table and the keys in it that will never be read again.
    pub fn forgotten_requests(&self) -> (&'static str, Span) {
        let oldest = generation(self.reached.uptime).saturating_sub(1);
        (self.requests.name(), Span::all().before(oldest.to_be_bytes()))
    }

    /// What a request came to the first time, or `None` if it is safe to decide it now.
    pub fn first_outcome(
        &self,
        agent: &AgentName,
        request: &RequestId,
        age: Duration,
        uptime: Duration,
    ) -> Result<Option<Record>> {
        let current = generation(uptime);
        for generation in current.saturating_sub(1)..=current {
            let Some(receipt) = self.requests.get(key(generation, agent, &request.id))? else {
                continue;
            };
            if receipt.body != request.body {
                return Err(reused(request));
            }
            let record = self.record(receipt.revision)?;
            return match record.events.first() {
                Some(Event::Refused { refusal, .. }) => Err(refusal.clone()),
                _ => Ok(Some(record)),
            };
        }
        if age < limits::REQUEST_WINDOW {
            return Ok(None);
        }
        let message = "the request is too old to tell whether an earlier try was applied";
        let hint = "read to see what happened, and use a new request id if it must be done again";
        Err(Refusal::new(Reason::OutcomeUnknown, message).with_hint(hint))
    }

    fn record(&self, revision: Revision) -> Result<Record> {
        let window = Window::of(revision);
        let entries: Vec<_> = self.entries(window, Order::Ascending).collect::<Result<_>>()?;
        let missing = || Refusal::new(Reason::Damaged, format!("revision {revision} is missing"));
        Ok(Record {
            header: entries.first().ok_or_else(missing)?.header.clone(),
            events: entries.iter().map(|entry| entry.event.clone()).collect(),
            uptime: Duration::ZERO,
            request: None,
        })
    }
}

pub(crate) fn reused(request: &RequestId) -> Refusal {
    Refusal::invalid(format!("the request id {:?} was used for another request", request.id))
        .with_hint("give each request an id of its own")
}
