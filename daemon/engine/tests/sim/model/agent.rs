//! Agents and their tokens. Both expire by the wall clock.

use std::collections::BTreeMap;

use memhold_model::Level;
use memhold_model::Reason::*;

use super::{Model, Outcome, check};
use crate::op::{Name, Path};

/// For this long, a token that has lapsed can still be renewed after another is added.
const SPARED: u64 = 3600;

#[derive(Clone, Debug, Default)]
pub struct Agent {
    pub added_by: Option<Name>,
    pub grants: BTreeMap<Path, Level>,
    pub(super) expires: Option<u64>,
    pub retired_to: Option<Name>,
    pub is_member: bool,
    pub has_acted: bool,
    /// It is a member, or was adopted.
    pub stands_alone: bool,
    /// The code, and when it expires.
    pub invitation: Option<(String, u64)>,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub agent: Name,
    pub expires: Option<u64>,
}

impl Model {
    pub(super) fn add_admin(&mut self) {
        let grants = [("/", Level::Manage)].into();
        self.agents.insert("admin".into(), Agent { grants, ..Agent::default() });
        self.tokens.insert("admin".into(), Token { agent: "admin".into(), expires: None });
    }

    pub fn works(&self, token: &str) -> bool {
        self.tokens.get(token).is_some_and(|Token { agent, expires }| {
            expires.iter().chain(&self.agents[agent].expires).all(|end| self.wall < *end)
        })
    }

    pub fn active(&self, name: &str) -> Outcome {
        check(self.agents.get(name).is_some_and(|agent| agent.retired_to.is_none()), NotFound)
    }

    /// Who stands in an agent's place now.
    pub(super) fn heir(&self, name: &str) -> Name {
        self.agents[name].retired_to.as_ref().map_or(name.into(), |heir| self.heir(heir))
    }

    pub(super) fn answers_for(&self, me: &str, name: &str) -> bool {
        me == "admin" || self.agents.get(name).is_some_and(|it| it.added_by.as_deref() == Some(me))
    }

    pub(super) fn charge(&self, me: &str, name: &str) -> Outcome {
        check(self.answers_for(me, name), Forbidden).and(self.active(name))
    }

    /// Its first token is its name.
    pub(super) fn add_agent(
        &mut self,
        me: &str,
        name: &str,
        grants: &BTreeMap<Path, Level>,
        ttl: Option<u64>,
    ) -> Outcome {
        check(self.is_manager(me), Forbidden)?;
        check(grants.iter().all(|(folder, level)| self.reach(me, folder) >= *level), Forbidden)?;
        let mut grants = grants.clone();
        grants.entry("/").or_insert(Level::Propose);
        let (added_by, expires) = (Some(me.into()), ttl.map(|ttl| self.wall + ttl));
        self.agents.insert(name.into(), Agent { added_by, grants, expires, ..Agent::default() });
        self.tokens.insert(name.into(), Token { agent: name.into(), expires: None });
        Ok(())
    }

    pub(super) fn add_token(
        &mut self,
        me: &str,
        name: &str,
        token: &str,
        ttl: Option<u64>,
        rotates: bool,
    ) -> Outcome {
        self.check_gives_tokens(me, name)?;
        self.agents.get_mut(name).unwrap().invitation = None;
        let wall = self.wall;
        let stays = |old: &Token| !rotates && old.expires.is_none_or(|end| wall < end + SPARED);
        self.tokens.retain(|_, old| old.agent != name || stays(old));
        let expires = ttl.map(|ttl| wall + ttl);
        self.tokens.insert(token.into(), Token { agent: name.into(), expires });
        Ok(())
    }

    pub(super) fn renew_token(&mut self, me: &str, name: &str, token: &str, ttl: u64) -> Outcome {
        self.charge(me, name)?;
        let token = self.tokens.get_mut(token).filter(|it| it.agent == name).ok_or(NotFound)?;
        *token.expires.as_mut().ok_or(Invalid)? = self.wall + ttl;
        Ok(())
    }

    pub(super) fn revoke(&mut self, me: &str, name: &str, only: Option<&str>) -> Outcome {
        self.charge(me, name)?;
        let count = self.tokens.len();
        self.agents.get_mut(name).unwrap().invitation.take_if(|_| only.is_none());
        self.tokens.retain(|token, it| it.agent != name || only.is_some_and(|only| only != token));
        check(only.is_none() || self.tokens.len() < count, NotFound)
    }

    pub(super) fn retire(&mut self, me: &str, name: &str, heir: &str, locks_out: bool) -> Outcome {
        self.charge(me, name).and(self.active(heir)).and(check(name != heir, Invalid))?;
        if !locks_out {
            self.find_parents(name, heir);
        }
        self.hand_over(name, heir);
        Ok(())
    }

    /// An expired agent's heir is whoever stands for its adder.
    pub(super) fn expire_agents(&mut self) {
        let active = self.agents.iter().filter(|(_, agent)| agent.retired_to.is_none());
        let ends = active.filter_map(|(name, agent)| Some((agent.expires?, name.clone())));
        let mut due: Vec<_> = ends.filter(|(end, _)| *end <= self.wall).collect();
        due.sort();
        for (_, name) in due {
            let heir = self.heir(self.agents[&name].added_by.as_ref().unwrap());
            self.hand_over(&name, if heir == name { "admin" } else { &heir });
            self.notes.push("agent expired");
        }
    }

    fn hand_over(&mut self, name: &str, heir: &str) {
        let agent = self.agents.get_mut(name).unwrap();
        agent.invitation = None;
        (agent.retired_to, agent.grants) = (Some(heir.into()), BTreeMap::new());
        self.tokens.retain(|_, token| token.agent != name);
        let owned = self.assigned.values_mut().filter(|owner| *owner == name);
        owned.for_each(|owner| *owner = heir.into());
        self.end_displaced_leases();
    }
}
