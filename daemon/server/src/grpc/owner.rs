//! `OwnerService`.

use memhold_core::owner::{self, Beneath, Expected};
use memhold_core::record::{Event, Record};
use memhold_core::{Command, Result};
use memhold_model::{AgentName, Path};
use memhold_proto::v1::{self, owner_service_server::OwnerService};
use tonic::Request;

use super::call::{Envelope, Reply, answer};
use super::{Api, wire};

pub fn read_beneath(number: i32) -> Result<Beneath> {
    match v1::Beneath::try_from(number).map_err(|_| wire::unknown("beneath"))? {
        v1::Beneath::Unspecified => Ok(Beneath::Refuse),
        v1::Beneath::Keep => Ok(Beneath::Keep),
        v1::Beneath::Take => Ok(Beneath::Take),
    }
}

fn read_expected(owner: Option<&str>) -> Result<Expected> {
    Ok(match owner {
        None => Expected::Anyone,
        Some("") => Expected::Owner(None),
        Some(name) => Expected::Owner(Some(AgentName::parse(name)?)),
    })
}

fn assignment_in(record: &Record) -> Option<v1::Assignment> {
    record.events.iter().find_map(|event| {
        let (Event::Assigned(handover) | Event::Unassigned(handover)) = event else { return None };
        let (path, owner) = (handover.path.to_string(), wire::text(handover.owner.as_ref()));
        Some(v1::Assignment { path, owner, revision: record.header.revision.0 })
    })
}

#[tonic::async_trait]
impl OwnerService for Api {
    async fn assign(&self, request: Request<v1::AssignRequest>) -> Reply<v1::AssignResponse> {
        answer(request, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "Assign", &request)?;
            let command = owner::Command::Assign {
                path: Path::parse(&request.path)?,
                agent: AgentName::parse(&request.agent)?,
                expected: read_expected(request.expected_owner.as_deref())?,
                beneath: read_beneath(request.beneath)?,
            };
            let record = self.run(caller, envelope, Command::Owner(command)).await?;
            Ok(v1::AssignResponse { assignment: assignment_in(&record) })
        })
        .await
    }

    async fn unassign(&self, request: Request<v1::UnassignRequest>) -> Reply<v1::UnassignResponse> {
        answer(request, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "Unassign", &request)?;
            let (path, expected) =
                (Path::parse(&request.path)?, read_expected(request.expected_owner.as_deref())?);
            let record = self
                .run(caller, envelope, Command::Owner(owner::Command::Unassign { path, expected }))
                .await?;
            Ok(v1::UnassignResponse { assignment: assignment_in(&record) })
        })
        .await
    }

    async fn list_owners(
        &self,
        request: Request<v1::ListOwnersRequest>,
    ) -> Reply<v1::ListOwnersResponse> {
        self.read(request, |view, query| {
            let part = view.owners(
                &Path::parse_folder(&query.folder)?,
                &wire::paging(query.limit, query.cursor),
            )?;
            let assignments = part.items.iter().map(|row| v1::Assignment {
                path: row.path.to_string(),
                owner: row.owner.to_string(),
                revision: row.revision.0,
            });
            Ok(v1::ListOwnersResponse {
                assignments: assignments.collect(),
                next_cursor: part.next_cursor,
            })
        })
        .await
    }
}
