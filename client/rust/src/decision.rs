//! The call by which an author learns what reviewers have made of its proposals.

use memhold_model::Revision;
use memhold_proto::v1::{self, proposal_service_client::ProposalServiceClient};

use crate::retry::call;
use crate::{Client, Decisions, Result};

impl Client {
    /// The decisions after a revision or, without one, the latest.
    pub async fn decisions(&self, since: impl Into<Option<Revision>>) -> Result<Decisions> {
        let request = v1::ListDecisionsRequest { since: since.into().map(|since| since.0) };
        let reply = call!(self, read ProposalServiceClient::list_decisions(request))?;
        Ok(reply.decisions.unwrap_or_default().into())
    }
}
