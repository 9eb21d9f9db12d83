//! Members and their invitations, and the agents that get a new parent.

use memhold_model::Level;
use memhold_model::Reason::*;

use super::agent::Token;
use super::{Model, Outcome, check, folder};
use crate::op::{Call, FOLDERS, INVITATION_SECONDS, Op, Path};

const DEPTH: usize = 8;

impl Model {
    /// Whether the call's token, or its invitation if it joins, lets it in.
    pub fn lets_in(&self, call: &Call) -> bool {
        let Op::Join(_) = call.op else { return self.works(&call.token) };
        let mut invitations = self.agents.values().filter_map(|agent| agent.invitation.as_ref());
        invitations.any(|(code, expires)| *code == call.token && self.wall < *expires)
    }

    pub(super) fn check_gives_tokens(&self, me: &str, name: &str) -> Outcome {
        let is_member = self.agents.get(name).is_some_and(|agent| agent.is_member);
        if is_member && me == name {
            return Ok(());
        }
        self.charge(me, name).and(check(!is_member || me == "admin", Forbidden))
    }

    /// A member that exists is invited again only by admin or itself, or by its inviter while it has
    /// no token and has done nothing.
    pub(super) fn invite(&mut self, me: &str, name: &str, code: &str) -> Outcome {
        if let Some(agent) = self.agents.get(name) {
            check(
                agent.retired_to.is_none(),
                if self.is_manager(me) { Exists } else { Forbidden },
            )?;
            let is_new = !agent.has_acted && self.tokens.values().all(|token| token.agent != name);
            if is_new { self.charge(me, name) } else { self.check_gives_tokens(me, name) }?;
        } else {
            self.add_agent(me, name, &Default::default(), None)?;
            self.tokens.remove(name);
            if self.reach(me, "projects/") >= Level::Write {
                self.agents.get_mut(name).unwrap().grants.insert("projects/", Level::Write);
            }
        }
        let agent = self.agents.get_mut(name).unwrap();
        (agent.is_member, agent.stands_alone) = (true, true);
        agent.invitation = Some((code.into(), self.wall + INVITATION_SECONDS));
        Ok(())
    }

    pub(super) fn join(&mut self, me: &str, token: &str) -> Outcome {
        self.agents.get_mut(me).unwrap().invitation = None;
        self.tokens.insert(token.into(), Token { agent: me.into(), expires: None });
        Ok(())
    }

    pub(super) fn adopt(&mut self, me: &str, name: &str, parent: &str) -> Outcome {
        check(me == "admin", Forbidden).and(self.active(name)).and(self.active(parent))?;
        check(self.lineage(parent).all(|above| above != name), Invalid)?;
        let agent = self.agents.get_mut(name).unwrap();
        (agent.added_by, agent.stands_alone) = (Some(parent.into()), true);
        let mut active = self.agents.keys().filter(|name| self.active(name).is_ok());
        check(active.all(|name| self.lineage(name).count() <= DEPTH + 1), TooLarge)
    }

    fn own_grant(&self, name: &str, path: Path) -> Level {
        let grants = &self.agents[name].grants;
        grants.get(folder(path)).or(grants.get("/")).copied().unwrap_or(Level::None)
    }

    fn granted(&self, name: &str, path: Path) -> Level {
        self.lineage(name).map(|above| self.own_grant(above, path)).min().unwrap()
    }

    /// Those that a retiring agent added keep what their grants gave them, and gain nothing.
    pub(super) fn find_parents(&mut self, name: &str, heir: &str) {
        let (before, places) = (self.clone(), || ["/", "projects/"].into_iter().chain(FOLDERS));
        let added = before.agents.iter().filter(|(_, it)| it.added_by.as_deref() == Some(name));
        for (child, _) in added.filter(|(_, agent)| agent.retired_to.is_none()) {
            for place in places() {
                let level = before.granted(child, place);
                if self.own_grant(child, place) != level {
                    self.agents.get_mut(child).unwrap().grants.insert(place, level);
                }
            }
            let suits =
                before.lineage(heir).all(|it| it != name && before.agents[it].expires.is_none())
                    && places().all(|at| before.granted(heir, at) >= before.granted(child, at))
                    && (before.lineage(heir).count() <= before.lineage(name).count()
                        || before.is_leaf(child));
            let parent =
                if suits { Some(heir.into()) } else { before.agents[name].added_by.clone() };
            let agent = self.agents.get_mut(child).unwrap();
            (agent.added_by, agent.stands_alone) = (parent, true);
            self.notes.push("outlasted its adder");
        }
    }

    fn is_leaf(&self, name: &str) -> bool {
        let mut others = self.agents.keys().filter(|it| *it != name && self.active(it).is_ok());
        others.all(|other| self.lineage(other).all(|above| above != name))
    }
}
