//! What the log holds: records of decided events, without text.
//!
//! The indices in this file, and in the types that it names, are the stored format. None is ever
//! changed or reused. Adding one raises the log's format, since an earlier daemon would pass over a
//! field that it does not know, and take an optional variant that it does not know for none.

use std::fmt;
use std::time::Duration;

use memhold_model::{AgentName, LeaseEnd, Level, Path, Refusal, Revision, Session, Sha256};
use minicbor::{Decode, Encode};

use crate::Timestamp;
use crate::expiry::TrimEvent;
use crate::folder::Settings;
use crate::lease::Lease;
use crate::page::{Page, PageEvent};
use crate::promotion::PromotionEvent;
use crate::proposal::ProposalEvent;
use crate::purge::PurgeEvent;
use crate::request::RequestId;
use crate::source::SourceEvent;
use crate::work::WorkEvent;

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

    /// Big-endian, so that keys sort as ids do.
    pub fn to_key(self) -> [u8; 12] {
        let mut key = [0; 12];
        key[..8].copy_from_slice(&self.revision.0.to_be_bytes());
        key[8..].copy_from_slice(&self.index.to_be_bytes());
        key
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (revision, index) = text.split_once('.')?;
        Some(Self { revision: revision.parse().ok()?, index: index.parse().ok()? })
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.revision, self.index)
    }
}

/// Each event carries all that applying it needs, so replay reads no stored row and no text.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub enum Event {
    #[n(0)]
    Started {
        /// The size of the torn batch that recovery set aside.
        #[n(0)]
        torn_bytes: u64,
    },
    #[n(1)]
    Stopped,
    #[n(2)]
    Page(#[n(0)] PageEvent),
    /// A change that altered nothing. No view shows it: it is logged so that a retry gets the
    /// same answer after the page has moved on.
    #[n(3)]
    Unchanged(#[n(0)] Page),
    #[n(4)]
    Assigned(#[n(0)] Handover),
    #[n(5)]
    Unassigned(#[n(0)] Handover),
    #[n(6)]
    LeaseGranted(#[n(0)] Lease),
    #[n(7)]
    LeaseRenewed(#[n(0)] Lease),
    #[n(8)]
    LeaseEnded(#[n(0)] Lease, #[n(1)] LeaseEnd),
    #[n(9)]
    Refused {
        #[n(0)]
        action: String,
        #[n(1)]
        path: Option<Path>,
        #[n(2)]
        refusal: Refusal,
        #[n(3)]
        count: u64,
        /// Present if these are repeats of a refusal that is already logged: when the last was.
        #[n(4)]
        last_repeat: Option<Timestamp>,
    },
    #[n(10)]
    AgentAdded {
        #[n(0)]
        agent: AgentName,
        #[n(1)]
        added_by: Option<AgentName>,
        /// When the daemon will retire it.
        #[n(2)]
        expires: Option<Timestamp>,
    },
    #[n(11)]
    Granted {
        #[n(0)]
        agent: AgentName,
        #[n(1)]
        folder: Path,
        /// Absent when the grant is removed.
        #[n(2)]
        level: Option<Level>,
    },
    #[n(12)]
    TokenAdded {
        #[n(0)]
        agent: AgentName,
        #[n(1)]
        token: Sha256,
        #[n(2)]
        expires: Option<Timestamp>,
    },
    #[n(13)]
    TokensEnded {
        #[n(0)]
        agent: AgentName,
        #[n(1)]
        tokens: Vec<Sha256>,
    },
    #[n(14)]
    FolderSet {
        #[n(0)]
        folder: Path,
        #[n(1)]
        settings: Settings,
    },
    #[n(15)]
    Work(#[n(0)] WorkEvent),
    #[n(16)]
    AgentRetired {
        #[n(0)]
        agent: AgentName,
        #[n(1)]
        heir: AgentName,
        /// If not, it owned more than one record hands over, and more such records follow.
        #[n(2)]
        is_finished: bool,
    },
    /// No view shows it: a token that is kept alive is renewed every few seconds.
    #[n(17)]
    TokenRenewed {
        #[n(0)]
        token: Sha256,
        #[n(1)]
        expires: Timestamp,
    },
    #[n(18)]
    Jumped {
        /// The last revision that was restored.
        #[n(0)]
        restored: Revision,
    },
    #[n(19)]
    Promotion(#[n(0)] PromotionEvent),
    #[n(20)]
    Purged(#[n(0)] PurgeEvent),
    /// The bytes of the purge at this revision are gone. No view shows it.
    #[n(21)]
    Erased(#[n(0)] Revision),
    #[n(22)]
    Proposal(#[n(0)] ProposalEvent),
    #[n(23)]
    Source(#[n(0)] SourceEvent),
    /// The source with this id was purged.
    #[n(24)]
    SourcePurged(#[n(0)] Revision),
    /// No view shows it: the `Expired` that ends its record stands for all of them.
    #[n(25)]
    Trimmed(#[n(0)] TrimEvent),
    /// A round of retention.
    #[n(26)]
    Expired {
        #[n(0)]
        reached: Revision,
        /// How many pages and sources lost text.
        #[n(1)]
        count: u64,
    },
}

/// A path's owner before and after its own assignment changed.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Handover {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub owner: Option<AgentName>,
    #[n(2)]
    pub previous: Option<AgentName>,
}
