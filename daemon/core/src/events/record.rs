//! A record, who made it, and the ids by which its events and their texts are found.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use memhold_model::{AgentName, Revision, Session};
use minicbor::{Decode, Encode};

use super::event::Event;
use super::time::Timestamp;
use crate::tables::{Key, Result};

/// One commit: events that happened together, under one revision.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Record {
    #[n(0)]
    pub header: Header,
    /// Never empty.
    #[n(1)]
    pub events: Vec<Event>,
    #[n(2)]
    pub uptime: Duration,
    #[n(3)]
    pub request: Option<RequestId>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Header {
    #[n(0)]
    pub revision: Revision,
    #[n(1)]
    pub time: Timestamp,
    /// Absent when the daemon itself acted.
    #[n(2)]
    pub actor: Option<Actor>,
    /// Whether there is a text at [`EventId::message`].
    #[n(3)]
    pub has_message: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Actor {
    #[n(0)]
    pub agent: AgentName,
    #[n(1)]
    pub session: Option<Session>,
    /// Admin, when it acted as `agent`.
    #[n(2)]
    pub via: Option<AgentName>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct RequestId {
    #[n(0)]
    pub id: String,
    /// A hash of the request's body, to catch an id that is used twice.
    #[cbor(n(1), with = "minicbor::bytes")]
    pub body: [u8; 16],
}

/// An event's place in the log. It also names the text stored beside that event, and the page that
/// the event created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct EventId {
    #[n(0)]
    pub revision: Revision,
    #[n(1)]
    pub index: u32,
}

impl EventId {
    pub fn first(revision: Revision) -> Self {
        Self { revision, index: 0 }
    }

    /// Past every event of the revision.
    pub fn last(revision: Revision) -> Self {
        Self { revision, index: u32::MAX }
    }

    /// Where a commit's message is stored: at the one index that no event has.
    pub fn message(revision: Revision) -> Self {
        Self::last(revision)
    }
}

impl Key<EventId> for EventId {
    fn encode(&self) -> impl AsRef<[u8]> {
        let mut key = [0; 12];
        key[..8].copy_from_slice(&self.revision.0.to_be_bytes());
        key[8..].copy_from_slice(&self.index.to_be_bytes());
        key
    }
}

impl FromStr for EventId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (revision, index) = text.split_once('.').ok_or(())?;
        Ok(Self { revision: revision.parse().map_err(drop)?, index: index.parse().map_err(drop)? })
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.revision, self.index)
    }
}
