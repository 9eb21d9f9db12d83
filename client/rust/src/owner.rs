//! The calls that say and change who owns a path. An assignment can state whom it expects as the
//! owner, so that two managers cannot both win.

use memhold_proto::v1::{self, owner_service_client::OwnerServiceClient};

use crate::listing::list;
use crate::retry::call;
use crate::{Assignment, Client, Listing, Result, wire};

/// What to do with other agents' assignments beneath a folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Beneath {
    /// Refuse with `CONFLICT` if there are any.
    #[default]
    Refuse,
    /// Leave them with their owners.
    Keep,
    /// Take them from their owners.
    Take,
}

impl Beneath {
    pub(crate) fn to_wire(self) -> i32 {
        match self {
            Self::Refuse => v1::Beneath::Unspecified,
            Self::Keep => v1::Beneath::Keep,
            Self::Take => v1::Beneath::Take,
        }
        .into()
    }
}

/// What an assignment assumes. By default, nothing about the path's present owner.
#[derive(Clone, Debug, Default)]
pub struct AssignOptions {
    expected_owner: Option<String>,
    beneath: Beneath,
}

impl AssignOptions {
    /// `CONFLICT` unless this agent owns the path now, so that two orchestrators cannot both win.
    pub fn expect_owner(self, agent: impl Into<String>) -> Self {
        Self { expected_owner: Some(agent.into()), ..self }
    }

    /// `CONFLICT` if anyone owns the path now.
    pub fn expect_no_owner(self) -> Self {
        self.expect_owner("")
    }

    pub fn beneath(self, beneath: Beneath) -> Self {
        Self { beneath, ..self }
    }
}

/// One of several paths to assign together.
#[derive(Clone, Debug)]
pub struct Handover(v1::Handover);

impl Handover {
    pub fn new(path: impl Into<String>, agent: impl Into<String>, options: AssignOptions) -> Self {
        let AssignOptions { expected_owner, beneath } = options;
        Self(v1::Handover {
            path: path.into(),
            owner: agent.into(),
            expected_owner,
            beneath: beneath.to_wire(),
        })
    }
}

impl Client {
    /// Gives a page, or a folder if `path` ends in `/`, to an agent. It needs `manage`.
    pub async fn assign(
        &self,
        path: &str,
        agent: &str,
        options: AssignOptions,
    ) -> Result<Assignment> {
        wire::required(self.assign_all([Handover::new(path, agent, options)]).await?.pop())
    }

    /// Makes up to 1,000 assignments in order, all or none. It needs `manage`.
    pub async fn assign_all(
        &self,
        handovers: impl IntoIterator<Item = Handover>,
    ) -> Result<Vec<Assignment>> {
        let handovers: Vec<_> = handovers.into_iter().map(|handover| handover.0).collect();
        if handovers.is_empty() {
            return Ok(Vec::new());
        }
        let request = v1::AssignRequest { handovers, request_id: None };
        Ok(wire::records(call!(self, write OwnerServiceClient::assign(request))?.assignments))
    }

    /// The assignment that decides who owns a path: its own, or a folder's above it.
    pub async fn owner(&self, path: &str) -> Result<Option<Assignment>> {
        let request = v1::GetOwnerRequest { path: path.to_owned() };
        let reply = call!(self, read OwnerServiceClient::get_owner(request))?;
        Ok(reply.assignment.map(Assignment::from))
    }

    /// Removes a path's own assignment, if `expected_owner` has it or is `None`, and returns who
    /// owns the path now. It needs `manage`.
    pub async fn unassign(&self, path: &str, expected_owner: Option<&str>) -> Result<Assignment> {
        let expected_owner = expected_owner.map(str::to_owned);
        let request =
            v1::UnassignRequest { path: path.to_owned(), expected_owner, request_id: None };
        wire::record(call!(self, write OwnerServiceClient::unassign(request))?.assignment)
    }

    /// The assignment that covers a folder, if any, and then those beneath it.
    pub async fn owners(&self, folder: &str) -> Result<Listing<Assignment>> {
        let request = v1::ListOwnersRequest { folder: folder.to_owned(), ..Default::default() };
        list!(self, OwnerServiceClient::list_owners(request).assignments)
    }
}
