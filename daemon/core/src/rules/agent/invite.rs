//! Inviting a person, and joining. An invitation is a secret that works once, and only to make a token.
//!
//! The person becomes a member: an agent whose scratchpad is private. Whoever holds a member's token can
//! read that folder, so only it and admin can give it one.

use std::collections::BTreeMap;

use memhold_model::{AgentName, Level, Path, Refusal, limits};

use super::NewToken;
use crate::events::{Event, Settings, Tie};
use crate::rules::access::forbidden;
use crate::rules::deciding::Deciding;
use crate::state::Agent;
use crate::tables::Result;

impl<'a> Deciding<'a> {
    /// Returns an agent that the caller may give a token, and refuses any other.
    pub(super) fn agent_given_tokens(&self, name: &AgentName) -> Result<&'a Agent> {
        if self.rights.agent.is_member() && self.me() == name {
            return Ok(self.rights.agent);
        }
        let agent = self.rights.agent_answered_for(name)?;
        if agent.is_member() && !self.me().is_admin() {
            let message = format!("{name} is a member, so only it and admin can give it a token");
            return Err(forbidden(message).with_hint("ask one of them to run `memhold invite`"));
        }
        Ok(agent)
    }

    /// Adds a member or, given one that exists, lets it join again. That ends its earlier invitation.
    pub(super) fn invite(
        &mut self,
        name: &AgentName,
        invitation: &NewToken,
        grants: &BTreeMap<Path, Level>,
    ) -> Result<()> {
        let ttl = invitation.ttl.unwrap_or(limits::INVITATION_TTL_DEFAULT);
        let agents = &self.state.agents;
        let agent = match agents.get(name).filter(|it| it.is_member() && it.retired_to.is_none()) {
            Some(member) => {
                // A member's first record is its joining. Until then its inviter may try again.
                let agent = match member.active {
                    None => self.rights.agent_answered_for(name)?,
                    Some(_) => self.agent_given_tokens(name)?,
                };
                if grants.iter().any(|(folder, level)| agent.grants.get(folder) != Some(level)) {
                    let message = format!("{name} is already a member, with other grants");
                    let hint =
                        "invite it without grants, and change those with `memhold agent grant`";
                    return Err(Refusal::invalid(message).with_hint(hint));
                }
                let tokens = agents.invitations(agent);
                let count = agent.tokens.len() - tokens.len() + 1;
                limits::check("the agent", count, limits::AGENT_TOKENS, "tokens")?;
                if !tokens.is_empty() {
                    self.emit(Event::TokensEnded { agent: agent.name.clone(), tokens });
                }
                agent.name.clone()
            }
            None => self.add_member(name, grants).map(|()| name.clone())?,
        };
        self.check_unused(invitation)?;
        let expires = self.now.time.after(ttl);
        self.emit(Event::Invited { agent, token: invitation.sha256, expires });
        Ok(())
    }

    fn add_member(&mut self, name: &AgentName, grants: &BTreeMap<Path, Level>) -> Result<()> {
        self.add_agent(name, grants, None, Some(Tie::Member))?;
        self.give_scratchpad(name)?;
        let folder = name.scratchpad();
        let kept = self.state.folders.by_path.get(&folder).copied().unwrap_or_default();
        self.emit(Event::FolderSet { folder, settings: Settings { private: Some(true), ..kept } });
        Ok(())
    }

    /// An agent has one invitation at most, which is the one that the caller came with.
    pub(super) fn join(&mut self, token: &NewToken) -> Result<()> {
        let agent = self.rights.agent;
        let tokens = self.state.agents.invitations(agent);
        self.emit(Event::TokensEnded { agent: agent.name.clone(), tokens });
        self.add_token(&agent.name, token)
    }
}
