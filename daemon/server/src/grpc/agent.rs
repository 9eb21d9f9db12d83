//! `AgentService` adds and retires agents, and manages their tokens and grants.
//!
//! A token arrives only as its hash, so the daemon never holds another agent's secret.

use std::collections::BTreeMap;

use memhold_core::Result;
use memhold_core::rules::{AgentCommand, Command, GrantCommand, NewToken};
use memhold_engine::read::{get_agent, list_agents, preview_retirement};
use memhold_model::{AgentName, Level, Path, Refusal, limits};
use memhold_proto::v1;
use memhold_proto::v1::agent_service_server::AgentService;

use super::call::{Call, Envelope, Reply, answer};
use super::{Api, owner};
use crate::wire::{self, ToWire};

/// Returns each folder's new level, which is `None` for the folders in `remove`.
fn read_grants(grants: &[v1::Grant], remove: &[String]) -> Result<BTreeMap<Path, Option<Level>>> {
    limits::check("the request", grants.len() + remove.len(), limits::AGENT_GRANTS, "grants")?;
    let set = grants.iter().map(|grant| (&grant.folder, Some(grant.level)));
    let read_level =
        |level| Level::from_wire(level).ok_or_else(|| wire::unknown("a grant's level"));
    let mut read = BTreeMap::new();
    for (folder, level) in set.chain(remove.iter().map(|folder| (folder, None))) {
        let folder = Path::parse_folder(folder)?;
        let level = level.map(read_level).transpose()?;
        if read.insert(folder.clone(), level).is_some_and(|other| other != level) {
            return Err(Refusal::invalid(format!("{folder} is given two different grants")));
        }
    }
    Ok(read)
}

fn read_first_grants(grants: &[v1::Grant]) -> Result<BTreeMap<Path, Level>> {
    let grants = read_grants(grants, &[])?.into_iter();
    Ok(grants.filter_map(|(folder, level)| Some((folder, level?))).collect())
}

pub(super) fn read_token(sha256: &str, ttl: Option<prost_types::Duration>) -> Result<NewToken> {
    NewToken::new(sha256.parse()?, wire::read_duration("the token's time to live", ttl)?)
}

#[tonic::async_trait]
impl AgentService for Api {
    async fn add_agent(&self, call: Call<v1::AddAgentRequest>) -> Reply<v1::AddAgentResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "AddAgent", &request)?;
            let command = AgentCommand::Add {
                name: AgentName::parse(&request.name)?,
                token: read_token(&request.token_sha256, request.token_ttl)?,
                grants: read_first_grants(&request.grants)?,
                scratchpad: !request.no_scratchpad,
                ttl: wire::read_duration("the agent's time to live", request.ttl)?,
            };
            let record = self.run(caller, envelope, Command::Agent(command)).await?;
            Ok(v1::AddAgentResponse { revision: record.header.revision.0 })
        })
        .await
    }

    async fn get_agent(&self, call: Call<v1::GetAgentRequest>) -> Reply<v1::GetAgentResponse> {
        self.read(call, |view, query| {
            let agent = get_agent(view, &AgentName::parse(&query.name)?)?;
            Ok(v1::GetAgentResponse { agent: Some(agent.to_wire()) })
        })
        .await
    }

    async fn retire_agent(
        &self,
        call: Call<v1::RetireAgentRequest>,
    ) -> Reply<v1::RetireAgentResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "RetireAgent", &request)?;
            let (name, heir) = (AgentName::parse(&request.name)?, AgentName::parse(&request.to)?);
            let command = AgentCommand::Retire { name, heir, locks_out: request.lock_out };
            let record = self.run(caller, envelope, Command::Agent(command)).await?;
            Ok(v1::RetireAgentResponse { revision: record.header.revision.0 })
        })
        .await
    }

    async fn preview_retirement(
        &self,
        call: Call<v1::PreviewRetirementRequest>,
    ) -> Reply<v1::PreviewRetirementResponse> {
        self.read(call, |view, query| {
            let (name, heir) = (AgentName::parse(&query.name)?, AgentName::parse(&query.to)?);
            Ok(preview_retirement(view, &name, &heir, query.lock_out)?.to_wire())
        })
        .await
    }

    async fn adopt_agent(
        &self,
        call: Call<v1::AdoptAgentRequest>,
    ) -> Reply<v1::AdoptAgentResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "AdoptAgent", &request)?;
            let (name, parent) =
                (AgentName::parse(&request.name)?, AgentName::parse(&request.parent)?);
            let command = AgentCommand::Adopt { name, parent };
            let record = self.run(caller, envelope, Command::Agent(command)).await?;
            Ok(v1::AdoptAgentResponse { revision: record.header.revision.0 })
        })
        .await
    }

    async fn invite(&self, call: Call<v1::InviteRequest>) -> Reply<v1::InviteResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "Invite", &request)?;
            let command = AgentCommand::Invite {
                name: AgentName::parse(&request.name)?,
                invitation: read_token(&request.invitation_sha256, request.ttl)?,
                grants: read_first_grants(&request.grants)?,
            };
            let record = self.run(caller, envelope, Command::Agent(command)).await?;
            Ok(v1::InviteResponse {
                revision: record.header.revision.0,
                addresses: self.contact.addresses(&self.engine),
                authority: self.contact.authority.clone().unwrap_or_default(),
            })
        })
        .await
    }

    async fn renew_token(
        &self,
        call: Call<v1::RenewTokenRequest>,
    ) -> Reply<v1::RenewTokenResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "RenewToken", &request)?;
            let name = AgentName::parse(&request.name)?;
            let token = read_token(&request.token_sha256, request.token_ttl)?;
            let command = AgentCommand::RenewToken { name, token };
            self.run(caller, envelope, Command::Agent(command)).await?;
            Ok(v1::RenewTokenResponse {})
        })
        .await
    }

    async fn list_agents(
        &self,
        call: Call<v1::ListAgentsRequest>,
    ) -> Reply<v1::ListAgentsResponse> {
        self.read(call, |view, query| {
            let paging = wire::paging(query.limit, query.cursor);
            let part = list_agents(view, query.all, &paging, wire::size)?;
            let (agents, next_cursor) = wire::list(part);
            Ok(v1::ListAgentsResponse { agents, next_cursor })
        })
        .await
    }

    async fn set_grants(&self, call: Call<v1::SetGrantsRequest>) -> Reply<v1::SetGrantsResponse> {
        answer(call, async |caller, mut request| {
            let envelope = Envelope::new(request.request_id.take(), "SetGrants", &request)?;
            let grants = read_grants(&request.grants, &request.remove)?;
            if grants.is_empty() {
                return Err(Refusal::invalid("the request names no grant to set or remove"));
            }
            let name = AgentName::parse(&request.name)?;
            let beneath = owner::read_beneath(request.beneath)?;
            let command = GrantCommand { name, grants, beneath };
            let record = self.run(caller, envelope, Command::Grant(command)).await?;
            Ok(v1::SetGrantsResponse { revision: record.header.revision.0 })
        })
        .await
    }

    async fn add_token(&self, call: Call<v1::AddTokenRequest>) -> Reply<v1::AddTokenResponse> {
        answer(call, async |caller, mut request| {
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
        call: Call<v1::RevokeTokensRequest>,
    ) -> Reply<v1::RevokeTokensResponse> {
        answer(call, async |caller, mut request| {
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
