//! The pages that are held for requests while workers prepare them.
//!
//! Work on a page's text is wasted if the page changes meanwhile. So other agents' changes to a held
//! page wait, and a manager's accept cannot be outrun for ever by the page's busy owner. A request
//! holds, and waits for, only the pages that it has the right to change. No answer depends on a hold,
//! since every request is checked again when it is decided.

use std::collections::BTreeMap;

use memhold_model::{AgentName, Path};

use super::waiting::Job;
use crate::rules::{Command, ProposalCommand, Request, Rights};
use crate::state::State;

#[derive(Default)]
pub(super) struct Holds {
    /// How many requests hold each page.
    by_page: BTreeMap<Path, usize>,
    /// How many holds each agent has.
    by_agent: BTreeMap<AgentName, usize>,
}

/// Says whether a request has the right to change or lease a page, and not only to propose.
pub(super) fn may_change(
    state: &State,
    rights: Rights<'_>,
    request: &Request,
    page: &Path,
) -> bool {
    let is_managers_act = match &request.command {
        Command::Commit(commit) => commit.act.is_some(),
        Command::Proposal(ProposalCommand::Propose(propose)) if !propose.accepts => return false,
        Command::Proposal(_) => true,
        Command::Purge(_) => return rights.name().is_admin(),
        _ => false,
    };
    // If the tables cannot be read, the rules will say so.
    state.owner(page).is_ok_and(|owner| owner.as_ref() == Some(rights.name()))
        || (is_managers_act && rights.manages(page).unwrap_or(false))
}

impl Holds {
    pub fn is_empty(&self) -> bool {
        self.by_page.is_empty()
    }

    pub fn has_page(&self, page: &Path) -> bool {
        self.by_page.contains_key(page)
    }

    pub fn has_agent(&self, agent: &AgentName) -> bool {
        self.by_agent.contains_key(agent)
    }

    pub fn take<T>(&mut self, state: &State, rights: Rights<'_>, job: &mut Job<T>) {
        let (request, agent) = (&job.request, rights.name());
        for page in request.command.pages().filter(|it| may_change(state, rights, request, it)) {
            *self.by_page.entry(page.clone()).or_default() += 1;
            *self.by_agent.entry(agent.clone()).or_default() += 1;
            job.holds.push(page.clone());
        }
    }

    /// Ends a request's holds, and returns their pages.
    pub fn release<T>(&mut self, job: &mut Job<T>) -> Vec<Path> {
        for page in &job.holds {
            count_down(&mut self.by_page, page);
            count_down(&mut self.by_agent, &job.request.caller.actor.agent);
        }
        std::mem::take(&mut job.holds)
    }
}

/// Takes one from a count, and removes a count that has come to nothing.
pub(super) fn count_down<K: Ord>(counts: &mut BTreeMap<K, usize>, key: &K) {
    match counts.get_mut(key) {
        Some(count) if *count > 1 => *count -= 1,
        _ => drop(counts.remove(key)),
    }
}
