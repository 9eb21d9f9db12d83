//! The ids by which events and their texts are found. They sort in the order of the log.

use std::fmt;
use std::str::FromStr;

use memhold_model::Revision;
use minicbor::{Decode, Encode};

use crate::tables::Key;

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

    /// Returns an id that follows every event of the revision.
    pub fn last(revision: Revision) -> Self {
        Self { revision, index: u32::MAX }
    }

    /// Returns where a commit's message is stored, which is at the one index that no event has.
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
