//! `AgentService`.

use std::collections::BTreeMap;

use memhold_core::Result;
use memhold_core::rules::{AgentCommand, Command, GrantCommand, NewToken};
use memhold_engine::read::{get_agent, list_agents};
use memhold_model::{AgentName, Level, Path, Refusal, limits};
use memhold_proto::v1;
use memhold_proto::v1::agent_service_server::AgentService;
use tonic::Request;

use super::call::{Envelope, Reply, answer};
use super::{Api, owner};
use crate::wire::{self, ToWire};

/// Each folder's new level, or `None` for those to `remove`.
fn read_grants(grants: &[v1::Grant], remove: &[String]) -> Result<BTreeMap<Path, Option<Level>>> {
    limits::check("the request", grants.len() + remove.len(), limits::AGENT_GRANTS, "grants")?;
    let set = grants.iter().map(|grant| (&grant.folder, Some(grant.level)));
    let mut read = BTreeMap::new();
    for (folder, level) in set.chain(remove.iter().map(|folder| (folder, None))) {
        let folder = Path::parse_folder(folder)?;
        let level = level
            .map(|level| Level::from_wire(level).ok_or_else(|| wire::unknown("a grant's level")))
            .transpose()?;
        if read.insert(folder.clone(), level).is_some_and(|other| other != level) {
            return Err(Refusal::invalid(format!("{folder} is given two different grants")));
        }
    }
    Ok(read)
}

fn read_token(sha256: &str, ttl: Option<prost_types::Duration>) -> Result<NewToken> {
    NewToken::new(sha256.parse()?, wire::read_duration("the token's time to live", ttl)?)
}

#[tonic::async_trait]
impl AgentService for Api {
    async fn add_agent(
        &self,
        request: Request<v1::AddAgentRequest>,
    ) -> Reply<v1::AddAgentResponse> {
        answer(request, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "AddAgent", &request)?;
            let grants = read_grants(&request.grants, &[])?.into_iter();
            let command = AgentCommand::Add {
                name: AgentName::parse(&request.name)?,
                token: read_token(&request.token_sha256, request.token_ttl)?,
                grants: grants.filter_map(|(folder, level)| Some((folder, level?))).collect(),
                scratchpad: !request.no_scratchpad,
                ttl: wire::read_duration("the agent's time to live", request.ttl)?,
            };
            let record = self.run(caller, envelope, Command::Agent(command)).await?;
            Ok(v1::AddAgentResponse { revision: record.header.revision.0 })
        })
        .await
    }

    async fn get_agent(
        &self,
        request: Request<v1::GetAgentRequest>,
    ) -> Reply<v1::GetAgentResponse> {
        self.read(request, |view, query| {
            Ok(v1::GetAgentResponse {
                agent: Some(get_agent(view, &AgentName::parse(&query.name)?)?.to_wire()),
            })
        })
        .await
    }

    async fn retire_agent(
        &self,
        request: Request<v1::RetireAgentRequest>,
    ) -> Reply<v1::RetireAgentResponse> {
        answer(request, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "RetireAgent", &request)?;
            let (name, heir) = (AgentName::parse(&request.name)?, AgentName::parse(&request.to)?);
            let record = self
                .run(caller, envelope, Command::Agent(AgentCommand::Retire { name, heir }))
                .await?;
            Ok(v1::RetireAgentResponse { revision: record.header.revision.0 })
        })
        .await
    }

    async fn renew_token(
        &self,
        request: Request<v1::RenewTokenRequest>,
    ) -> Reply<v1::RenewTokenResponse> {
        answer(request, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "RenewToken", &request)?;
            let (name, token) = (
                AgentName::parse(&request.name)?,
                read_token(&request.token_sha256, request.token_ttl)?,
            );
            self.run(caller, envelope, Command::Agent(AgentCommand::RenewToken { name, token }))
                .await?;
            Ok(v1::RenewTokenResponse {})
        })
        .await
    }

    async fn list_agents(
        &self,
        request: Request<v1::ListAgentsRequest>,
    ) -> Reply<v1::ListAgentsResponse> {
        self.read(request, |view, query| {
            let part =
                list_agents(view, query.all, &wire::paging(query.limit, query.cursor), wire::size)?;
            Ok(v1::ListAgentsResponse {
                agents: wire::all(&part.items),
                next_cursor: part.next_cursor.to_string(),
            })
        })
        .await
    }

    async fn set_grants(
        &self,
        request: Request<v1::SetGrantsRequest>,
    ) -> Reply<v1::SetGrantsResponse> {
        answer(request, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "SetGrants", &request)?;
            let grants = read_grants(&request.grants, &request.remove)?;
            if grants.is_empty() {
                return Err(Refusal::invalid("the request names no grant to set or remove"));
            }
            let (name, beneath) =
                (AgentName::parse(&request.name)?, owner::read_beneath(request.beneath)?);
            let record = self
                .run(caller, envelope, Command::Grant(GrantCommand { name, grants, beneath }))
                .await?;
            Ok(v1::SetGrantsResponse { revision: record.header.revision.0 })
        })
        .await
    }

    async fn add_token(
        &self,
        request: Request<v1::AddTokenRequest>,
    ) -> Reply<v1::AddTokenResponse> {
        answer(request, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "AddToken", &request)?;
            let command = AgentCommand::AddToken {
                name: AgentName::parse(&request.name)?,
                token: read_token(&request.token_sha256, request.token_ttl)?,
                revoke_others: request.revoke_others,
            };
            let record = self.run(caller, envelope, Command::Agent(command)).await?;
            Ok(v1::AddTokenResponse { revision: record.header.revision.0 })
        })
        .await
    }

    async fn revoke_tokens(
        &self,
        request: Request<v1::RevokeTokensRequest>,
    ) -> Reply<v1::RevokeTokensResponse> {
        answer(request, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "RevokeTokens", &request)?;
            let token = request.token_sha256.map(|digits| digits.parse()).transpose()?;
            let command =
                AgentCommand::RevokeTokens { name: AgentName::parse(&request.name)?, token };
            let record = self.run(caller, envelope, Command::Agent(command)).await?;
            Ok(v1::RevokeTokensResponse { revision: record.header.revision.0 })
        })
        .await
    }
}
