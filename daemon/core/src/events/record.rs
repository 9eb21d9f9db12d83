//! A record, which is the unit that the log stores and that the state applies.

use std::time::Duration;

use memhold_model::Revision;
use minicbor::{Decode, Encode};

use super::actor::Actor;
use super::event::Event;
use super::event_id::EventId;
use super::time::Timestamp;

/// One commit: events that happened together, under one revision.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Record {
    #[n(0)]
    pub header: Header,
    /// A record has at least one event.
    #[n(1)]
    pub events: Vec<Event>,
    #[n(2)]
    pub uptime: Duration,
    #[n(3)]
    pub request: Option<RequestId>,
}

/// What all the events of a record have in common.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Header {
    #[n(0)]
    pub revision: Revision,
    #[n(1)]
    pub time: Timestamp,
    /// The caller, or `None` if the daemon itself acted.
    #[n(2)]
    pub actor: Option<Actor>,
    /// This is true if there is a text at [`EventId::message`].
    #[n(3)]
    pub has_message: bool,
}
impl Header {
    /// Returns where the record's message is stored, if it has one.
    pub(crate) fn message(&self) -> Option<EventId> {
        self.has_message.then(|| EventId::message(self.revision))
    }
}

/// The id that a caller gave a request, so that a retry of it takes effect once.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct RequestId {
    #[n(0)]
    pub id: String,
    /// A hash of the request's body, to catch an id that is used twice.
    #[cbor(n(1), with = "minicbor::bytes")]
    pub body: [u8; 16],
}
