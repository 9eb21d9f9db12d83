//! Events, as watches, histories and the audit log give them.

use std::time::{Duration, SystemTime};

use memhold_model::{
    Act, EventKind, Fence, LeaseEnd, Level, ProposalState, Reason, Refusal, Revision, Sha256,
};
use memhold_proto::v1;
use serde::Serialize;

use crate::{FolderSettings, wire};

/// One thing that happened. Fields that do not apply to its kind are `None`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// Shared by the events of one commit.
    pub revision: Revision,
    pub kind: EventKind,
    pub path: Option<String>,
    /// Who did it. For a lease that ran out, its holder.
    pub agent: Option<String>,
    pub session: Option<String>,
    #[serde(serialize_with = "wire::as_rfc3339")]
    pub time: SystemTime,
    /// `admin`, if admin acted as `agent`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    /// The commit's message. Watches do not carry it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub page_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Sha256>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_revision: Option<Revision>,
    /// Where a moved page was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverted_to: Option<Revision>,
    /// Present if a manager's act made the change, and not the page's owner as such.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub act: Option<Act>,
    /// The proposal that the event is about, or whose acceptance made it, and how that ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposal: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposal_state: Option<ProposalState>,
    /// Who wrote the accepted proposal that made a change, and in which session. `agent` accepted it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author_session: Option<String>,
    /// The sources that an append cites or its proposal quotes, or the one that the event is about.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<u64>,

    /// The lease that the event is about, or under which a page was changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fence: Option<Fence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder_session: Option<String>,
    /// Of a lease, or a new token or agent.
    #[serde(
        rename = "ttl_ms",
        serialize_with = "wire::as_ms",
        skip_serializing_if = "Option::is_none"
    )]
    pub ttl: Option<Duration>,
    #[serde(
        rename = "max_hold_ms",
        serialize_with = "wire::as_ms",
        skip_serializing_if = "Option::is_none"
    )]
    pub max_hold: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease_end: Option<LeaseEnd>,

    /// Who owns the path after an assignment or its removal, and who did before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_owner: Option<String>,

    /// For a refusal: why, what was tried, how many times, and what the caller was told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
    /// Present if the event counts repeats of an earlier refusal: when the last of them was.
    #[serde(serialize_with = "wire::as_rfc3339", skip_serializing_if = "Option::is_none")]
    pub last_repeat: Option<SystemTime>,

    /// The agent that an agent, grant or token event is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// A grant's level. `None` if it was removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub level: Option<Level>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<FolderSettings>,
    /// For a start, the size of the unfinished write that it set aside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub torn_bytes: Option<u64>,

    /// For the pool's events, how many times the path has been claimed, and may be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_attempts: Option<u32>,
}

impl Event {
    pub(crate) fn read(event: v1::Event) -> Self {
        let refusal = event.refusal.map(wire::read_refusal);
        Self {
            revision: Revision(event.revision),
            kind: EventKind::from_wire(event.kind).unwrap_or(EventKind::Unknown),
            path: wire::text(event.path),
            agent: wire::text(event.agent),
            session: wire::text(event.session),
            time: wire::read_time(event.time),
            via: wire::text(event.via),
            message: wire::text(event.message),
            page_id: wire::text(event.page_id),
            sha256: event.sha256.parse().ok(),
            size: event.size,
            previous_revision: wire::number(event.previous_revision, Revision),
            from_path: wire::text(event.from_path),
            reverted_to: wire::number(event.reverted_to, Revision),
            proposal: wire::number(event.proposal, u64::from),
            proposal_state: ProposalState::from_wire(event.proposal_state),
            author: wire::text(event.author),
            author_session: wire::text(event.author_session),
            sources: event.sources,
            act: Act::from_wire(event.act),
            fence: wire::number(event.fence, Fence),
            holder: wire::text(event.holder),
            holder_session: wire::text(event.holder_session),
            ttl: wire::read_duration(event.ttl),
            max_hold: wire::read_duration(event.max_hold),
            lease_end: LeaseEnd::from_wire(event.lease_end),
            owner: wire::text(event.owner),
            previous_owner: wire::text(event.previous_owner),
            reason: refusal.as_ref().map(|refusal| refusal.reason),
            action: wire::text(event.action),
            count: wire::number(event.count, u64::from),
            refusal,
            subject: wire::text(event.subject),
            level: Level::from_wire(event.level),
            settings: event.settings.map(FolderSettings::read),
            torn_bytes: wire::number(event.torn_bytes, u64::from),
            attempt: event.attempt,
            max_attempts: event.attempt.and(Some(event.max_attempts)),
            last_repeat: event.last_repeat_time.map(|time| wire::read_time(Some(time))),
        }
    }
}
