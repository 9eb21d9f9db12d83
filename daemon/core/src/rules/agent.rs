//! Adding agents, and giving, renewing and revoking their tokens. Only admin, or the agent that
//! added another, may do these things for it.
//!
//! A member is an agent that was invited, and whose scratchpad is private. Whoever holds its token can
//! read that folder, so only it and admin can give it one. An invitation works once, and only to make a token.

use std::collections::BTreeMap;
use std::time::Duration;

use memhold_model::project::Project;
use memhold_model::{AgentName, Level, Path, Reason, Refusal, Sha256, limits};

use super::access::{Rights, forbidden};
use super::deciding::Deciding;
use super::page;
use crate::events::{Event, Settings, Tie, Timestamp};
use crate::state::Agent;
use crate::tables::{Order, Result, Span};

/// An expired token is kept for this long, which is an hour, so that it can still be renewed.
const LAPSED_TOKEN_GRACE_MICROS: u64 = 3_600_000_000;

/// The hash of a token that is being given or renewed, and how long it is to work.
#[derive(Clone, Copy, Debug)]
pub struct NewToken {
    sha256: Sha256,
    ttl: Option<Duration>,
}

impl NewToken {
    pub fn new(sha256: Sha256, ttl: Option<Duration>) -> Result<Self> {
        check_ttl("a token's", ttl)?;
        Ok(Self { sha256, ttl })
    }
}

fn check_ttl(whose: &str, ttl: Option<Duration>) -> Result<()> {
    if ttl.is_some_and(|ttl| ttl.is_zero() || ttl > limits::TOKEN_TTL_MAX) {
        let message = format!("{whose} time to live is above 0 and at most 10 years");
        return Err(Refusal::invalid(message));
    }
    Ok(())
}

#[derive(Clone, Debug)]
pub enum AgentCommand {
    Add {
        name: AgentName,
        token: NewToken,
        grants: BTreeMap<Path, Level>,
        scratchpad: bool,
        ttl: Option<Duration>,
    },
    AddToken {
        name: AgentName,
        token: NewToken,
        revoke_others: bool,
    },
    RevokeTokens {
        name: AgentName,
        token: Option<Sha256>,
    },
    RenewToken {
        name: AgentName,
        token: NewToken,
    },
    Retire {
        name: AgentName,
        heir: AgentName,
        /// If this is true, the agents that it added keep only what they own.
        locks_out: bool,
    },
    Adopt {
        name: AgentName,
        parent: AgentName,
    },
    Invite {
        name: AgentName,
        invitation: NewToken,
        grants: BTreeMap<Path, Level>,
    },
    /// The caller exchanges its invitation for this token.
    Join {
        token: NewToken,
    },
}

impl AgentCommand {
    pub(super) fn action(&self) -> &'static str {
        match self {
            Self::Add { .. } => "agent_add",
            Self::AddToken { .. } => "token_add",
            Self::RevokeTokens { .. } => "token_revoke",
            Self::RenewToken { .. } => "token_renew",
            Self::Retire { .. } => "agent_retire",
            Self::Adopt { .. } => "agent_adopt",
            Self::Invite { .. } => "invite",
            Self::Join { .. } => "join",
        }
    }
}

pub(super) fn decide(deciding: &mut Deciding<'_>, command: &AgentCommand) -> Result<()> {
    match command {
        AgentCommand::Retire { name, heir, locks_out } => {
            deciding.draft.events = deciding.rights.retirement(name, heir, *locks_out)?;
            Ok(())
        }
        AgentCommand::Adopt { name, parent } => deciding.adopt(name, parent),
        AgentCommand::Invite { name, invitation, grants } => {
            deciding.invite(name, invitation, grants)
        }
        AgentCommand::Join { token } => deciding.join(token),
        AgentCommand::RenewToken { name, token } => {
            let agent = deciding.rights.agent_answered_for(name)?;
            let row = deciding.state.agents.tokens.get(token.sha256);
            let row = row.filter(|row| row.is_invitation.is_none());
            let Some(row) = row.filter(|row| row.agent == agent.name) else {
                let message = format!("the token of {name} has been ended");
                let hint = "give the agent a new token";
                return Err(Refusal::new(Reason::NotFound, message).with_hint(hint));
            };
            let (Some(_), Some(ttl)) = (row.expires, token.ttl) else {
                let message = "only a token with a time to live is renewed, and to another";
                return Err(Refusal::invalid(message));
            };
            let expires = deciding.now.time.after(ttl);
            deciding.emit(Event::TokenRenewed { token: token.sha256, expires });
            Ok(())
        }
        AgentCommand::Add { name, token, grants, scratchpad, ttl } => {
            check_ttl("an agent's", *ttl)?;
            deciding.add_agent(name, grants, *ttl, None)?;
            deciding.add_token(name, token)?;
            if *scratchpad { deciding.give_scratchpad(name) } else { Ok(()) }
        }
        AgentCommand::AddToken { name, token, revoke_others } => {
            let agent = deciding.agent_given_tokens(name)?;
            if name.is_admin() && token.ttl.is_some() {
                return Err(Refusal::invalid("admin's token cannot expire"));
            }
            // Expired tokens go now, so that short-lived ones do not pile up. One that lapsed only
            // lately is spared while there is room: the daemon may have been down when it was due
            // to be renewed.
            let has_room = agent.tokens.len() < limits::AGENT_TOKENS;
            let spared = if has_room { LAPSED_TOKEN_GRACE_MICROS } else { 0 };
            let cutoff = Timestamp(deciding.now.time.0.saturating_sub(spared));
            let (kept, tokens): (Vec<_>, Vec<_>) = agent.tokens.iter().partition(|token| {
                !revoke_others && deciding.state.agents.token_works(**token, cutoff)
            });
            limits::check("the agent", kept.len() + 1, limits::AGENT_TOKENS, "tokens")?;
            if !tokens.is_empty() {
                deciding.emit(Event::TokensEnded { agent: agent.name.clone(), tokens });
            }
            deciding.add_token(&agent.name, token)
        }
        AgentCommand::RevokeTokens { name, token } => {
            let agent = deciding.rights.agent_answered_for(name)?;
            if name.is_admin() {
                let refusal = Refusal::invalid("admin's token cannot be revoked");
                return Err(refusal.with_hint("rotate it instead"));
            }
            let mut tokens = agent.tokens.clone();
            tokens.retain(|each| token.is_none_or(|token| token == *each));
            if token.is_some() && tokens.is_empty() {
                return Err(Refusal::new(Reason::NotFound, format!("{name} has no such token")));
            }
            deciding.emit(Event::TokensEnded { agent: agent.name.clone(), tokens });
            Ok(())
        }
    }
}

impl<'a> Rights<'a> {
    /// Returns an agent that this one answers for, and refuses any other.
    pub(super) fn agent_answered_for(&self, name: &AgentName) -> Result<&'a Agent> {
        if self.answers_for(name)? {
            return self.state.agents.active(name);
        }
        let message = format!("only admin, or the agent that added {name}, can do that");
        Err(forbidden(message).with_hint("ask one of them"))
    }
}

impl<'a> Deciding<'a> {
    fn add_agent(
        &mut self,
        name: &AgentName,
        grants: &BTreeMap<Path, Level>,
        ttl: Option<Duration>,
        tie: Option<Tie>,
    ) -> Result<()> {
        self.rights.require_manager("add agents")?;
        if let Some(agent) = self.state.agents.find(name)? {
            let rotate = "choose another name; `memhold agent rotate` gives it a new token";
            let (state, hint) = match agent.retired_to {
                None => ("exists", rotate),
                Some(_) => ("was retired", "choose another name: a name is never used twice"),
            };
            let message = format!("the agent {} {state}", agent.name);
            return Err(Refusal::new(Reason::Exists, message).with_hint(hint));
        }
        let chain = "the chain from admin to the new agent";
        limits::check(chain, self.rights.lineage().count(), limits::AGENT_DEPTH, "steps")?;
        for (folder, level) in grants {
            self.check_within_reach(folder, *level)?;
        }
        let mut grants = grants.clone();
        grants.entry(Path::root()).or_insert(Level::Propose);
        limits::check("the agent", grants.len(), limits::AGENT_GRANTS, "grants")?;

        let expires = ttl.map(|ttl| self.now.time.after(ttl));
        let added_by = Some(self.me().clone());
        self.emit(Event::AgentAdded { agent: name.clone(), added_by, expires, tie });
        for (folder, level) in grants {
            self.emit(Event::Granted { agent: name.clone(), folder, level: Some(level) });
        }
        Ok(())
    }

    fn check_unused(&self, token: &NewToken) -> Result<()> {
        if self.state.agents.tokens.get(token.sha256).is_some() {
            let refusal = Refusal::new(Reason::Exists, "that token is already in use");
            return Err(refusal.with_hint("make a new random token"));
        }
        Ok(())
    }

    fn add_token(&mut self, name: &AgentName, token: &NewToken) -> Result<()> {
        self.check_unused(token)?;
        let expires = token.ttl.map(|ttl| self.now.time.after(ttl));
        self.emit(Event::TokenAdded { agent: name.clone(), token: token.sha256, expires });
        Ok(())
    }

    /// Any manager can give out an unused scratchpad. One that is in use would change hands, so it
    /// takes an assignment.
    fn give_scratchpad(&mut self, name: &AgentName) -> Result<()> {
        let folder = name.scratchpad();
        let inside = Span::prefix(&folder);
        // The new owner could read the history of the pages that were there.
        let is_taken = self.state.owner(&folder)?.is_some()
            || self.state.pages.departures.first(&inside, Order::Ascending)?.is_some();
        let in_use = self.state.owners.by_path.first(&inside, Order::Ascending)?.is_some()
            || self.state.pages.by_path.first(&inside, Order::Ascending)?.is_some()
            || self.state.pool.counts(&folder).has_unfinished()
            || self.state.leases.by_path.rows(&inside).next().is_some();
        let hint = "choose another name, or add the agent without a scratchpad";
        if in_use {
            let message = format!("its scratchpad, {folder}, is already in use");
            return Err(Refusal::new(Reason::Exists, message).with_hint(hint).with_path(folder));
        }
        if is_taken && !self.rights.manages(&folder)? {
            let me = self.me();
            let message = format!(
                "its scratchpad, {folder}, has an owner or once had pages, and {me} does not manage it"
            );
            let hint = "ask admin to add it, or add it without a scratchpad";
            return Err(Refusal::new(Reason::Exists, message).with_hint(hint).with_path(folder));
        }
        let folder = page::make_room(&self.state.pages.by_path, &folder)
            .map_err(|why| why.with_hint(hint))?;
        self.assign(folder, name)
    }

    /// Returns an agent that the caller may give a token, and refuses any other.
    fn agent_given_tokens(&self, name: &AgentName) -> Result<&'a Agent> {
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
    fn invite(
        &mut self,
        name: &AgentName,
        invitation: &NewToken,
        grants: &BTreeMap<Path, Level>,
    ) -> Result<()> {
        let ttl = invitation.ttl.unwrap_or(limits::INVITATION_TTL_DEFAULT);
        let agents = &self.state.agents;
        let agent = match agents.get(name).filter(|it| it.is_member() && it.retired_to.is_none()) {
            Some(member) => {
                // Until a member has had a token, its inviter may try again. Its first record is its
                // joining, unless admin gave it one.
                let is_new = member.active.is_none()
                    && agents.invitations(member).len() == member.tokens.len();
                let agent = match is_new {
                    true => self.rights.agent_answered_for(name)?,
                    false => self.agent_given_tokens(name)?,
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
        // A member starts a project's pages without a manager, unless it is only to read, or is kept
        // from all but a few folders.
        let (projects, mut grants) = (Project::shared_parent(), grants.clone());
        let is_usual = match grants.get("") {
            None | Some(Level::Propose) => true,
            Some(Level::Read) => grants.values().any(|level| *level >= Level::Write),
            Some(_) => false,
        };
        if is_usual && self.rights.reach(&projects)? >= Level::Write {
            grants.entry(projects).or_insert(Level::Write);
        }
        self.add_agent(name, &grants, None, Some(Tie::Member))?;
        self.give_scratchpad(name)?;
        let folder = name.scratchpad();
        let kept = self.state.folders.by_path.get(&folder).copied().unwrap_or_default();
        self.emit(Event::FolderSet { folder, settings: Settings { private: Some(true), ..kept } });
        Ok(())
    }

    /// An agent has one invitation at most, which is the one that the caller came with.
    fn join(&mut self, token: &NewToken) -> Result<()> {
        let agent = self.rights.agent;
        let tokens = self.state.agents.invitations(agent);
        self.emit(Event::TokensEnded { agent: agent.name.clone(), tokens });
        self.add_token(&agent.name, token)
    }
}
