//! The one error type that callers see, on every route.
//!
//! The core refuses with it, the log stores it, the server sends it as gRPC metadata and the
//! clients rebuild it from there. It never holds page text or a token, since no purge reaches a
//! logged refusal. It always has a hint, so that an agent knows what to do next.

use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;

use minicbor::{Decode, Encode};
use serde::Serialize;

use crate::Revision;
use crate::word::words;

words! {
    /// Why a call failed.
    #[derive(Encode, Decode)]
    #[cbor(index_only)]
    pub enum Reason {
        /// The token is missing, unknown, expired or revoked.
        #[n(0)] Unauthenticated = "UNAUTHENTICATED",
        /// The caller's grants do not allow it.
        #[n(1)] Forbidden = "FORBIDDEN",
        /// The page belongs to another agent, or to nobody.
        #[n(2)] NotOwner = "NOT_OWNER",
        /// The path has a live lease, and its fence was not presented.
        #[n(3)] LeaseHeld = "LEASE_HELD",
        /// The fence that was presented is not that of the path's live lease.
        #[n(4)] LeaseLost = "LEASE_LOST",
        /// The folder accepts changes only under a lease.
        #[n(5)] LeaseRequired = "LEASE_REQUIRED",
        /// The base or the expected owner is stale.
        #[n(6)] Conflict = "CONFLICT",
        #[n(7)] Exists = "EXISTS",
        #[n(8)] NotFound = "NOT_FOUND",
        /// An edit's old text is not in the page.
        #[n(9)] NoMatch = "NO_MATCH",
        /// An edit's old text is in the page more than once.
        #[n(10)] ManyMatches = "MANY_MATCHES",
        #[n(11)] Invalid = "INVALID",
        #[n(12)] TooLarge = "TOO_LARGE",
        /// The daemon's disk has no room.
        #[n(13)] StoreFull = "STORE_FULL",
        /// The daemon is overloaded, or the caller has too much queued.
        #[n(14)] Busy = "BUSY",
        /// A cursor is not from this store's history.
        #[n(15)] Resync = "RESYNC",
        /// The text was erased on purpose.
        #[n(16)] Erased = "ERASED",
        /// Stored data cannot be read, or fails its checksum.
        #[n(17)] Damaged = "DAMAGED",
        /// No daemon took the call.
        #[n(18)] Unavailable = "UNAVAILABLE",
        /// The change may or may not have been applied.
        #[n(19)] OutcomeUnknown = "OUTCOME_UNKNOWN",
        /// A failure with no reason that this library knows.
        #[n(20)] Other = "OTHER",
        /// No path is waiting to be claimed.
        #[n(21)] PoolEmpty = "POOL_EMPTY",
        /// The text holds what looks like a key.
        #[n(22)] Secret = "SECRET",
        /// A quote is not in its source, or is only memory that was read back.
        #[n(23)] BadEvidence = "BAD_EVIDENCE",
    }
}

impl Reason {
    /// Whether a change that is refused for this can be kept as a proposal.
    #[doc(hidden)]
    pub fn can_be_kept(self) -> bool {
        use Reason::{Forbidden, LeaseHeld, LeaseLost, LeaseRequired, NotOwner};
        matches!(self, NotOwner | Forbidden | LeaseHeld | LeaseLost | LeaseRequired)
    }

    fn hint(self) -> &'static str {
        match self {
            Self::Unauthenticated => "use a current token; the agent's manager can rotate it",
            Self::Forbidden => "ask a manager for a grant",
            Self::NotOwner => "write to a page of your own, or ask a manager to assign this one",
            Self::LeaseHeld => "wait for the lease to end, or present its fence if it is yours",
            Self::LeaseLost => "acquire a new lease, and read the page again before writing",
            Self::LeaseRequired => "acquire a lease on the page, and present its fence",
            Self::Conflict => "read the page again, and redo the change on that version",
            Self::Exists => "choose another name",
            Self::NotFound => "check the spelling",
            Self::NoMatch => "read the page again, and copy the old text exactly",
            Self::ManyMatches => "add surrounding text until the old text occurs only once",
            Self::Invalid => "correct the request and send it again",
            Self::TooLarge => "shorten it, or split it into smaller parts",
            Self::StoreFull => "free space on the daemon's disk, then try again",
            Self::Busy => "try again shortly, with fewer calls at once",
            Self::Resync => "list the pages again, and continue from that list's revision",
            Self::Erased => {
                "pick another version; if it is the latest, its owner can replace the page"
            }
            Self::Damaged => "tell the operator: `memhold verify` names the damage",
            Self::Unavailable => "check the address, and that the daemon is running",
            Self::OutcomeUnknown => "retry with the same request id, or read to see what happened",
            Self::Other => "see the daemon's output",
            Self::Secret => {
                "take the key out and say where it is kept; a manager can exempt a folder"
            }
            Self::BadEvidence => "copy the words exactly as the source has them",
            Self::PoolEmpty => "wait for more work, or stop if nothing is held either",
        }
    }
}

words! {
    /// Whether a failed call changed anything.
    pub enum Outcome {
        /// Nothing was saved.
        NotApplied = "not_applied",
        /// The change may have been saved.
        Unknown = "unknown",
    }
}

/// A failed call: what stands in the way, whether anything was saved, and what to do next.
///
/// It never holds page text or a token. Its fields are those of [`Details`].
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, Serialize)]
#[cbor(transparent)]
#[serde(transparent)]
pub struct Refusal(#[n(0)] Box<Details>);

/// The fields of a [`Refusal`], boxed so that a `Result` stays small.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, Serialize)]
#[non_exhaustive]
pub struct Details {
    #[n(0)]
    pub reason: Reason,
    /// A sentence for people. Its wording may change.
    #[n(1)]
    pub message: String,
    /// What to do next.
    #[n(2)]
    pub hint: String,
    /// The path that the refusal is about.
    #[n(3)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[n(4)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The agent whose lease is in the way, its session, and the time until that lease lapses.
    #[n(5)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
    #[n(6)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder_session: Option<String>,
    #[n(7)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_left_ms: Option<u64>,
    /// The page's current revision.
    #[n(8)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    /// The limit that was passed.
    #[n(9)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
    /// For an empty pool, how many paths are held and may yet come back.
    #[n(10)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<u64>,
    /// The proposal as which the refused change was kept.
    #[n(11)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposal: Option<u64>,
}

impl Refusal {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            reason,
            message: message.into(),
            hint: reason.hint().to_owned(),
            path: None,
            owner: None,
            holder: None,
            holder_session: None,
            time_left_ms: None,
            revision: None,
            limit: None,
            held: None,
            proposal: None,
        }))
    }

    pub fn outcome(&self) -> Outcome {
        if self.reason == Reason::OutcomeUnknown { Outcome::Unknown } else { Outcome::NotApplied }
    }
}

/// Only memhold's own crates call these, so they are no API.
#[doc(hidden)]
impl Refusal {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Reason::Invalid, message)
    }

    /// Turns a failure of this machine, met while trying to do `what`, into a refusal.
    pub fn io(what: impl fmt::Display) -> impl FnOnce(std::io::Error) -> Self {
        move |error| {
            Self::new(Reason::Other, format!("cannot {what}: {error}"))
                .with_hint("remove the cause and try again")
        }
    }

    /// Whether it is about the daemon or the caller, so that the next of several items would fare no better.
    pub fn stops_everything(&self) -> bool {
        use Reason::*;
        matches!(self.reason, Unavailable | OutcomeUnknown | Unauthenticated | StoreFull)
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = hint.into();
        self
    }

    pub fn with_path(mut self, path: impl fmt::Display) -> Self {
        self.0.path = Some(path.to_string());
        self
    }

    pub fn with_owner(mut self, owner: Option<impl fmt::Display>) -> Self {
        self.0.owner = owner.map(|owner| owner.to_string());
        self
    }

    pub fn with_holder(mut self, agent: &str, session: Option<&str>, time_left_ms: u64) -> Self {
        self.0.holder = Some(agent.to_owned());
        self.0.holder_session = session.map(str::to_owned);
        self.0.time_left_ms = Some(time_left_ms);
        self
    }

    pub fn with_revision(mut self, revision: Revision) -> Self {
        self.0.revision = Some(revision);
        self
    }

    pub fn with_limit(mut self, limit: u64) -> Self {
        self.0.limit = Some(limit);
        self
    }

    pub fn with_held(mut self, held: u64) -> Self {
        self.0.held = Some(held);
        self
    }

    pub fn with_proposal(mut self, id: u64) -> Self {
        self.0.proposal = Some(id);
        self
    }

    /// Returns the details as the metadata of a `google.rpc.ErrorInfo`.
    pub fn to_metadata(&self) -> HashMap<String, String> {
        let entries = [
            ("hint", Some(self.hint.clone())),
            ("outcome", Some(self.outcome().to_string())),
            ("path", self.path.clone()),
            ("owner", self.owner.clone()),
            ("holder", self.holder.clone()),
            ("holder_session", self.holder_session.clone()),
            ("time_left_ms", self.time_left_ms.map(|left| left.to_string())),
            ("revision", self.revision.map(|revision| revision.to_string())),
            ("limit", self.limit.map(|limit| limit.to_string())),
            ("held", self.held.map(|held| held.to_string())),
            ("proposal", self.proposal.map(|id| id.to_string())),
        ];
        entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }

    pub fn from_metadata(reason: &str, message: &str, mut data: HashMap<String, String>) -> Self {
        // A reason from a later daemon must not turn an unknown outcome into "not applied".
        let unknown = data.get("outcome").is_some_and(|word| word == Outcome::Unknown.as_str());
        let fallback = if unknown { Reason::OutcomeUnknown } else { Reason::Other };
        let reason = Reason::from_word(reason).unwrap_or(fallback);
        let mut number = |key: &str| data.remove(key).and_then(|value| value.parse().ok());
        Self(Box::new(Details {
            reason,
            message: message.to_owned(),
            time_left_ms: number("time_left_ms"),
            revision: number("revision").map(Revision),
            limit: number("limit"),
            held: number("held"),
            proposal: number("proposal"),
            hint: data.remove("hint").unwrap_or_else(|| reason.hint().to_owned()),
            path: data.remove("path"),
            owner: data.remove("owner"),
            holder: data.remove("holder"),
            holder_session: data.remove("holder_session"),
        }))
    }
}

impl Deref for Refusal {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.reason, self.message)
    }
}

impl std::error::Error for Refusal {}
