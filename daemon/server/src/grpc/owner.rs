//! `OwnerService` gives pages and folders to agents, takes them back, and says who owns what.

use memhold_core::Result;
use memhold_core::events::{Event, Handover, Record};
use memhold_core::rules::{Assign, Beneath, Command, Expected, OwnerCommand};
use memhold_core::state::Assignment;
use memhold_engine::read::{get_assignment, list_owners};
use memhold_model::{AgentName, Path};
use memhold_proto::v1;
use memhold_proto::v1::owner_service_server::OwnerService;

use super::Api;
use super::call::{Call, Envelope, Reply, answer};
use crate::wire;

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

fn read_handover(handover: &v1::Handover) -> Result<Assign> {
    Ok(Assign {
        path: Path::parse(&handover.path)?,
        agent: AgentName::parse(&handover.owner)?,
        expected: read_expected(handover.expected_owner.as_deref())?,
        beneath: read_beneath(handover.beneath)?,
    })
}

fn assignment(row: &Assignment) -> v1::Assignment {
    let Assignment { path, owner, revision, .. } = row;
    v1::Assignment { path: path.to_string(), owner: owner.to_string(), revision: revision.0 }
}

fn outcome(record: &Record, handover: &Handover) -> v1::Assignment {
    let (path, owner) = (handover.path.to_string(), wire::text(handover.owner.as_ref()));
    v1::Assignment { path, owner, revision: record.header.revision.0 }
}

#[tonic::async_trait]
impl OwnerService for Api {
    async fn assign(&self, call: Call<v1::AssignRequest>) -> Reply<v1::AssignResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "Assign", &request)?;
            let command = OwnerCommand::Assign(wire::read_bulk(&request.handovers, read_handover)?);
            let record = self.run(caller, envelope, Command::Owner(command)).await?;
            let assignments = record.events.iter().filter_map(|event| match event {
                Event::Assigned(handover) => Some(outcome(&record, handover)),
                _ => None,
            });
            Ok(v1::AssignResponse { assignments: assignments.collect() })
        })
        .await
    }

    async fn unassign(&self, call: Call<v1::UnassignRequest>) -> Reply<v1::UnassignResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "Unassign", &request)?;
            let path = Path::parse(&request.path)?;
            let expected = read_expected(request.expected_owner.as_deref())?;
            let command = OwnerCommand::Unassign { path, expected };
            let record = self.run(caller, envelope, Command::Owner(command)).await?;
            let Some(Event::Unassigned(handover)) = record.events.first() else {
                return Ok(Default::default());
            };
            Ok(v1::UnassignResponse { assignment: Some(outcome(&record, handover)) })
        })
        .await
    }

    async fn get_owner(&self, call: Call<v1::GetOwnerRequest>) -> Reply<v1::GetOwnerResponse> {
        self.read(call, |view, query| {
            let found = get_assignment(view, &Path::parse(&query.path)?)?;
            Ok(v1::GetOwnerResponse { assignment: found.as_ref().map(assignment) })
        })
        .await
    }

    async fn list_owners(
        &self,
        call: Call<v1::ListOwnersRequest>,
    ) -> Reply<v1::ListOwnersResponse> {
        self.read(call, |view, query| {
            let folder = Path::parse_folder(&query.folder)?;
            let part = list_owners(view, &folder, &wire::paging(query.limit, query.cursor))?;
            let assignments = part.items.iter().map(assignment).collect();
            Ok(v1::ListOwnersResponse { assignments, next_cursor: part.next_cursor.to_string() })
        })
        .await
    }
}
