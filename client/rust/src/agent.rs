//! The calls that manage agents, their grants and their tokens. Each token is made here, and the
//! daemon is sent only its hash.

use std::time::Duration;

use memhold_model::{Level, Reason, Refusal, Revision, Token};
use memhold_proto::v1::{self, agent_service_client::AgentServiceClient};

use crate::listing::list;
use crate::retry::call;
use crate::{Agent, Beneath, Client, Listing, Result, Retirement, wire};

/// An agent to add. By default it has `propose` on the root, and owns `agents/NAME/`.
#[derive(Clone, Debug)]
pub struct NewAgent(v1::AddAgentRequest);

impl NewAgent {
    pub fn new(name: impl Into<String>) -> Self {
        Self(v1::AddAgentRequest { name: name.into(), ..Default::default() })
    }

    pub fn grant(mut self, folder: impl Into<String>, level: Level) -> Self {
        self.0.grants.push(v1::Grant { folder: folder.into(), level: level.to_wire() });
        self
    }

    /// Makes its first token expire.
    pub fn token_ttl(self, ttl: impl Into<Option<Duration>>) -> Self {
        Self(v1::AddAgentRequest { token_ttl: ttl.into().and_then(wire::duration), ..self.0 })
    }

    /// Has the daemon retire it after this long, to the agent that adds it.
    pub fn ttl(self, ttl: impl Into<Option<Duration>>) -> Self {
        Self(v1::AddAgentRequest { ttl: ttl.into().and_then(wire::duration), ..self.0 })
    }

    /// Says whether the agent gets the folder `agents/NAME/`.
    pub fn scratchpad(self, wanted: bool) -> Self {
        Self(v1::AddAgentRequest { no_scratchpad: !wanted, ..self.0 })
    }
}

/// Grants to set and remove, all or none.
#[derive(Clone, Debug, Default)]
pub struct GrantChanges(v1::SetGrantsRequest);

impl GrantChanges {
    pub fn grant(mut self, folder: impl Into<String>, level: Level) -> Self {
        self.0.grants.push(v1::Grant { folder: folder.into(), level: level.to_wire() });
        self
    }

    /// Removes a folder's grant, so that a wider one decides there.
    pub fn remove(mut self, folder: impl Into<String>) -> Self {
        self.0.remove.push(folder.into());
        self
    }

    /// Says what to do with what the agent owns in a folder that is being hidden from it.
    pub fn beneath(self, beneath: Beneath) -> Self {
        Self(v1::SetGrantsRequest { beneath: beneath.to_wire(), ..self.0 })
    }
}

/// An agent to retire, and who gets what it owns.
#[derive(Clone, Debug)]
pub struct Retire(v1::PreviewRetirementRequest);

impl Retire {
    pub fn new(name: impl Into<String>, to: impl Into<String>) -> Self {
        Self(v1::PreviewRetirementRequest { name: name.into(), to: to.into(), lock_out: false })
    }

    /// Leaves the agents that it added with only what they own.
    pub fn lock_out(self, lock_out: bool) -> Self {
        Self(v1::PreviewRetirementRequest { lock_out, ..self.0 })
    }
}

pub(crate) fn new_token() -> Result<Token> {
    Token::generate()
        .map_err(|error| Refusal::new(Reason::Other, format!("cannot make a token: {error}")))
}

impl Client {
    /// Adds an agent and returns its token, which the daemon never sees. It needs `manage`.
    pub async fn add_agent(&self, agent: NewAgent) -> Result<Token> {
        let token = new_token()?;
        let request = v1::AddAgentRequest { token_sha256: token.sha256().to_string(), ..agent.0 };
        call!(self, write AgentServiceClient::add_agent(request)).map(|_| token)
    }

    /// Gets one agent, even a retired one. Only a manager can look at others.
    pub async fn agent(&self, name: &str) -> Result<Agent> {
        let request = v1::GetAgentRequest { name: name.to_owned() };
        wire::record(call!(self, read AgentServiceClient::get_agent(request))?.agent)
    }

    /// Ends an agent's tokens, grants and leases, offers its claims again, and hands what it owns
    /// to another. Its name stays taken, its private folders go to admin, and the agents that it added
    /// go on working.
    pub async fn retire_agent(&self, name: &str, to: &str) -> Result<Revision> {
        self.retire(Retire::new(name, to)).await
    }

    /// [`Self::retire_agent`], with options.
    pub async fn retire(&self, retire: Retire) -> Result<Revision> {
        let v1::PreviewRetirementRequest { name, to, lock_out } = retire.0;
        let request = v1::RetireAgentRequest { name, to, lock_out, request_id: None };
        Ok(Revision(call!(self, write AgentServiceClient::retire_agent(request))?.revision))
    }

    /// Says what [`Self::retire`] would do now, and changes nothing.
    pub async fn preview_retirement(&self, retire: Retire) -> Result<Retirement> {
        let request = retire.0;
        call!(self, read AgentServiceClient::preview_retirement(request)).map(Retirement::from)
    }

    /// For admin: puts another agent in the place of the one that added an agent.
    pub async fn adopt_agent(&self, name: &str, parent: &str) -> Result<Revision> {
        let (name, parent) = (name.to_owned(), parent.to_owned());
        let request = v1::AdoptAgentRequest { name, parent, request_id: None };
        Ok(Revision(call!(self, write AgentServiceClient::adopt_agent(request))?.revision))
    }

    /// Lists every agent that is not retired. A caller who is no manager gets only itself.
    pub async fn agents(&self) -> Result<Listing<Agent>> {
        self.list_agents(false).await
    }

    /// [`Self::agents`], with the retired ones.
    pub async fn all_agents(&self) -> Result<Listing<Agent>> {
        self.list_agents(true).await
    }

    async fn list_agents(&self, all: bool) -> Result<Listing<Agent>> {
        let request = v1::ListAgentsRequest { all, ..Default::default() };
        list!(self, AgentServiceClient::list_agents(request).agents)
    }

    pub async fn set_grants(&self, agent: &str, changes: GrantChanges) -> Result<Revision> {
        let request = v1::SetGrantsRequest { name: agent.to_owned(), ..changes.0 };
        Ok(Revision(call!(self, write AgentServiceClient::set_grants(request))?.revision))
    }

    /// Gives an agent one more token.
    pub async fn add_token(&self, agent: &str, ttl: Option<Duration>) -> Result<Token> {
        self.new_token_for(agent, ttl, false).await
    }

    /// Gives an agent a new token, and ends its others.
    pub async fn rotate_token(&self, agent: &str, ttl: Option<Duration>) -> Result<Token> {
        self.new_token_for(agent, ttl, true).await
    }

    async fn new_token_for(
        &self,
        agent: &str,
        ttl: Option<Duration>,
        revoke_others: bool,
    ) -> Result<Token> {
        let token = new_token()?;
        let request = v1::AddTokenRequest {
            name: agent.to_owned(),
            token_sha256: token.sha256().to_string(),
            token_ttl: ttl.and_then(wire::duration),
            revoke_others,
            request_id: None,
        };
        call!(self, write AgentServiceClient::add_token(request)).map(|_| token)
    }

    /// Gives a token that expires a new time to live, from now.
    pub async fn renew_token(&self, agent: &str, token: &Token, ttl: Duration) -> Result<()> {
        let request = v1::RenewTokenRequest {
            name: agent.to_owned(),
            token_sha256: token.sha256().to_string(),
            token_ttl: wire::duration(ttl),
            request_id: None,
        };
        call!(self, write AgentServiceClient::renew_token(request)).map(drop)
    }

    /// Ends one of an agent's tokens, or all of them. Its pages stay its own.
    pub async fn revoke_tokens(&self, agent: &str, only: Option<&Token>) -> Result<Revision> {
        let token_sha256 = only.map(|token| token.sha256().to_string());
        let request =
            v1::RevokeTokensRequest { name: agent.to_owned(), token_sha256, request_id: None };
        Ok(Revision(call!(self, write AgentServiceClient::revoke_tokens(request))?.revision))
    }
}
