//! The daemon's status.

use std::time::SystemTime;

use memhold_model::Revision;
use memhold_proto::v1::{self, status_service_client::StatusServiceClient};
use serde::Serialize;

use crate::retry::call;
use crate::{Agent, Client, Decisions, Result, wire};

/// The daemon, and who the caller is to it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    pub version: String,
    pub revision: Revision,
    pub started: SystemTime,
    pub agent: Agent,
    /// The last restore or salvage.
    pub jump: Option<Jump>,
    /// The size of the log. Only admin is told.
    pub log_bytes: Option<u64>,
    /// The size of the log at which writes are refused. Only admin is told.
    pub quota_bytes: Option<u64>,
    /// Whether the last change was refused for lack of room. Only admin is told.
    pub full: bool,
    /// The open proposals for pages that the caller owns or manages.
    pub proposals: u32,
    /// What others have lately made of the caller's own proposals.
    pub decisions: Decisions,
    /// The log's name, if it is in PostgreSQL.
    pub log: Option<String>,
    /// The daemons of a log in PostgreSQL, the leader first.
    pub daemons: Vec<Daemon>,
}

/// A daemon of a log in PostgreSQL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Daemon {
    /// Where the other daemons reach it.
    pub address: String,
    pub leader: bool,
    /// Whether it is the one that answered.
    pub answering: bool,
    /// False once it has been silent for as long as a failover waits.
    pub live: bool,
    pub revision: Revision,
    /// How many revisions it is behind.
    pub lag: u64,
    #[serde(serialize_with = "wire::as_rfc3339")]
    pub last_seen: SystemTime,
}

impl Daemon {
    fn read(daemon: v1::Daemon) -> Self {
        let v1::Daemon { address, leader, answering, live, revision, lag, last_seen_time } = daemon;
        let (revision, last_seen) = (Revision(revision), wire::read_time(last_seen_time));
        Self { address, leader, answering, live, revision, lag, last_seen }
    }
}

/// A restore or a salvage. What came between its two revisions is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Jump {
    pub restored_revision: Revision,
    pub revision: Revision,
    #[serde(serialize_with = "wire::as_rfc3339")]
    pub time: SystemTime,
}

impl Client {
    pub async fn status(&self) -> Result<Status> {
        let reply = call!(self, read StatusServiceClient::get_status(v1::GetStatusRequest {}))?;
        Ok(Status {
            version: reply.version,
            revision: Revision(reply.revision),
            started: wire::read_time(reply.start_time),
            jump: reply.jump.map(|jump| Jump {
                restored_revision: Revision(jump.restored_revision),
                revision: Revision(jump.revision),
                time: wire::read_time(jump.time),
            }),
            log_bytes: reply.log_bytes,
            quota_bytes: reply.quota_bytes,
            full: reply.full,
            proposals: reply.proposals,
            decisions: Decisions::read(reply.decisions),
            log: Some(reply.log).filter(|name| !name.is_empty()),
            daemons: reply.daemons.into_iter().map(Daemon::read).collect(),
            agent: Agent::read(wire::required(reply.agent)?),
        })
    }
}
