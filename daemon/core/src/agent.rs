//! Agents and their tokens.

use std::collections::BTreeMap;
use std::time::Duration;

use memhold_model::{AgentName, Level, Path, Reason, Refusal, Sha256, limits};
use minicbor::{Decode, Encode};

use crate::decide::Deciding;
use crate::record::Event;
use crate::table::{Order, Span};
use crate::{Result, State, Timestamp, page};

#[derive(Clone, Debug, Encode, Decode)]
pub struct Agent {
    #[n(0)]
    pub name: AgentName,
    /// Absent only for admin.
    #[n(1)]
    pub added_by: Option<AgentName>,
    #[n(2)]
    pub added: Timestamp,
    #[n(3)]
    pub grants: BTreeMap<Path, Level>,
    #[n(4)]
    pub tokens: Vec<Sha256>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct TokenRow {
    #[n(0)]
    pub agent: AgentName,
    #[n(1)]
    pub expires: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug)]
pub struct NewToken {
    sha256: Sha256,
    ttl: Option<Duration>,
}

impl NewToken {
    pub fn new(sha256: Sha256, ttl: Option<Duration>) -> Result<Self> {
        if ttl.is_some_and(|ttl| ttl.is_zero() || ttl > limits::TOKEN_TTL_MAX) {
            return Err(Refusal::invalid("a token's time to live is above 0 and at most 10 years"));
        }
        Ok(Self { sha256, ttl })
    }
}

#[derive(Clone, Debug)]
pub enum Command {
    Add { name: AgentName, token: NewToken, grants: BTreeMap<Path, Level>, scratchpad: bool },
    AddToken { name: AgentName, token: NewToken, revoke_others: bool },
    RevokeTokens { name: AgentName, token: Option<Sha256> },
}

impl Command {
    pub(crate) fn action(&self) -> &'static str {
        match self {
            Self::Add { .. } => "agent_add",
            Self::AddToken { .. } => "token_add",
            Self::RevokeTokens { .. } => "token_revoke",
        }
    }
}

impl State {
    pub fn agent(&self, name: &AgentName) -> Result<&Agent> {
        self.agents.get(name.key()).ok_or_else(|| {
            Refusal::new(Reason::NotFound, format!("there is no agent named {name}"))
                .with_hint("check the spelling, or add the agent first")
        })
    }

    pub fn token_works(&self, token: Sha256, now: Timestamp) -> bool {
        self.token_holder(token, now).is_ok()
    }
}

pub(crate) fn decide(deciding: &mut Deciding<'_>, command: &Command) -> Result<()> {
    match command {
        Command::Add { name, token, grants, scratchpad } => {
            deciding.add_agent(name, grants)?;
            deciding.add_token(name, token)?;
            if *scratchpad { deciding.give_scratchpad(name) } else { Ok(()) }
        }
        Command::AddToken { name, token, revoke_others } => {
            let agent = deciding.charge(name)?;
            if name.is_admin() && token.ttl.is_some() {
                return Err(Refusal::invalid("admin's token cannot expire"));
            }
            // Expired tokens go now, so that short-lived ones do not pile up.
            let works = |token: &Sha256| deciding.state.token_works(*token, deciding.now.time);
            let (kept, tokens): (Vec<_>, Vec<_>) =
                agent.tokens.iter().partition(|token| !revoke_others && works(token));
            limits::check("the agent", kept.len() + 1, limits::AGENT_TOKENS, "tokens")?;
            if !tokens.is_empty() {
                deciding.emit(Event::TokensEnded { agent: agent.name.clone(), tokens });
            }
            deciding.add_token(&agent.name, token)
        }
        Command::RevokeTokens { name, token } => {
            let agent = deciding.charge(name)?;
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

impl<'a> Deciding<'a> {
    /// An agent that the caller answers for.
    fn charge(&self, name: &AgentName) -> Result<&'a Agent> {
        if self.rights.answers_for(name) {
            return self.state.agent(name);
        }
        let message = format!("only admin, or the agent that added {name}, can do that");
        Err(Refusal::new(Reason::Forbidden, message).with_hint("ask one of them"))
    }

    fn add_agent(&mut self, name: &AgentName, grants: &BTreeMap<Path, Level>) -> Result<()> {
        self.rights.require_manager("add agents")?;
        if let Some(agent) = self.state.agents.get(name.key()) {
            return Err(Refusal::new(Reason::Exists, format!("the agent {} exists", agent.name))
                .with_hint("choose another name, or rotate that agent's token"));
        }
        let depth = self.rights.lineage().count();
        limits::check(
            "the chain from admin to the new agent",
            depth,
            limits::AGENT_DEPTH,
            "steps",
        )?;
        for (folder, level) in grants {
            self.check_within_reach(folder, *level)?;
        }
        let mut grants = grants.clone();
        grants.entry(Path::root()).or_insert(Level::Propose);
        limits::check("the agent", grants.len(), limits::AGENT_GRANTS, "grants")?;

        self.emit(Event::AgentAdded { agent: name.clone(), added_by: Some(self.me().clone()) });
        for (folder, level) in grants {
            self.emit(Event::Granted { agent: name.clone(), folder, level: Some(level) });
        }
        Ok(())
    }

    fn add_token(&mut self, name: &AgentName, token: &NewToken) -> Result<()> {
        if self.state.tokens.get(token.sha256.0).is_some() {
            let refusal = Refusal::new(Reason::Exists, "that token is already in use");
            return Err(refusal.with_hint("make a new random token"));
        }
        let expires = token.ttl.map(|ttl| self.now.time.after(ttl));
        self.emit(Event::TokenAdded { agent: name.clone(), token: token.sha256, expires });
        Ok(())
    }

    /// Any manager can give out an unused scratchpad. One that is in use would change hands, so it
    /// takes an assignment.
    fn give_scratchpad(&mut self, name: &AgentName) -> Result<()> {
        let folder = name.scratchpad();
        let inside = Span::prefix(folder.key());
        let in_use = self.state.owners.first(&inside, Order::Ascending)?.is_some()
            || self.state.pages.first(&inside, Order::Ascending)?.is_some()
            || self.state.leases.rows(&inside).next().is_some()
            || (self.state.owner(&folder)?.is_some() && !self.rights.manages(&folder)?);
        let hint = "choose another name, or add the agent without a scratchpad";
        if in_use {
            let message = format!("its scratchpad, {folder}, is already in use");
            return Err(Refusal::new(Reason::Exists, message).with_hint(hint).with_path(folder));
        }
        let folder =
            page::make_room(&self.state.pages, &folder).map_err(|why| why.with_hint(hint))?;
        self.assign(folder, name)
    }
}
