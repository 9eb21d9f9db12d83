//! What others have made of the caller's proposals.

use std::time::SystemTime;

use memhold_model::{ProposalState, Revision};
use memhold_proto::v1::{self, proposal_service_client::ProposalServiceClient};
use serde::Serialize;

use crate::retry::call;
use crate::{Client, Result, wire};

/// What became of one of the caller's proposals.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Decision {
    pub proposal: u64,
    /// `None` for one that a later daemon knows and this library does not.
    pub state: Option<ProposalState>,
    /// The first of its paths. Empty if the caller may no longer read them all.
    pub path: String,
    pub reviewer: Option<String>,
    /// The commit that closed it.
    pub revision: Revision,
    #[serde(serialize_with = "wire::as_rfc3339")]
    pub time: SystemTime,
    /// What its reviewer said, or why it is stale.
    pub message: Option<String>,
}

/// The caller's proposals that another agent or session has closed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decisions {
    /// Up to 10 that were turned down, and then the latest 5 that were accepted.
    pub items: Vec<Decision>,
    pub more: bool,
    /// The same in words, a line for each. Empty if there are none.
    pub text: String,
    /// Pass it to [`Client::decisions`] to hear only of later ones.
    pub reached: Revision,
}

impl Decisions {
    pub(crate) fn read(decisions: Option<v1::Decisions>) -> Self {
        let v1::Decisions { items, more, text, reached } = decisions.unwrap_or_default();
        let items = items.into_iter().map(|decision| Decision {
            proposal: decision.proposal,
            state: ProposalState::from_wire(decision.state),
            path: decision.path,
            reviewer: wire::text(decision.reviewer),
            revision: Revision(decision.revision),
            time: wire::read_time(decision.time),
            message: wire::text(decision.message),
        });
        Self { items: items.collect(), more, text, reached: Revision(reached) }
    }
}

impl Client {
    /// The decisions after a revision or, without one, the latest.
    pub async fn decisions(&self, since: impl Into<Option<Revision>>) -> Result<Decisions> {
        let request = v1::ListDecisionsRequest { since: since.into().map(|since| since.0) };
        let reply = call!(self, read ProposalServiceClient::list_decisions(request))?;
        Ok(Decisions::read(reply.decisions))
    }
}
