//! Reviewing proposals. What is shown and what is accepted come from the same merge (`merge.rs`).

mod merge;
mod review;

use std::time::Duration;

use memhold_core::access::Caller;
use memhold_core::proposal::{self, Ending, Proposal};
use memhold_core::record::Record;
use memhold_core::request::RequestId;
use memhold_core::source::key;
use memhold_core::table::Order;
use memhold_core::text::Text;
use memhold_core::{Command, Request, Result};
use memhold_model::{Fence, Path, ProposalState, Reason, Refusal, Revision};

pub use self::review::{Check, Evidence, Review, ReviewedPage};
use crate::Engine;
use crate::read::{Paging, Part, View};

/// How often a proposal is merged again because a page changed under it.
const REMERGES: usize = 8;

pub struct Summary {
    pub proposal: Proposal,
    /// An open one that can no longer be merged is stale here, before that is logged.
    pub state: ProposalState,
    pub why_stale: Option<String>,
    pub reason: Option<Text>,
    pub ending: Option<(Ending, Option<Text>)>,
    pub failed_checks: usize,
}

impl View {
    pub fn summary(&self, id: Revision) -> Result<Summary> {
        Ok(self.summary_and_merge(id)?.0)
    }

    /// The effects are empty unless the proposal is open.
    fn summary_and_merge(&self, id: Revision) -> Result<(Summary, Vec<merge::Effect>)> {
        let state = self.state();
        let proposal = self.rights()?.proposal(state, id)?;
        let ending = state.proposal_endings.get(key(id))?.as_deref().cloned();
        let merged = if ending.is_none() { self.merged(id)? } else { Ok(Vec::new()) };
        let why_stale = merged.as_ref().err().cloned();
        let now =
            if why_stale.is_some() { ProposalState::Stale } else { state.proposal_state(id)? };
        let reason =
            if now == ProposalState::Purged { None } else { self.message_at(&proposal.header)? };
        let said =
            ending.as_ref().map(|ending| self.message_at(&ending.header)).transpose()?.flatten();
        let failed_checks = self
            .filed(id)?
            .iter()
            .filter(|(_, event)| *event == proposal::ProposalEvent::Checked(false))
            .count();
        let ending = ending.map(|ending| (ending, said));
        let summary = Summary { proposal, state: now, why_stale, reason, ending, failed_checks };
        Ok((summary, merged.unwrap_or_default()))
    }

    /// Oldest first. Without `all`, only those that nobody has closed.
    pub fn proposals(&self, folder: &Path, all: bool, paging: &Paging) -> Result<Part<Summary>> {
        let (state, rights, span) = (self.state(), self.rights()?, paging.ids()?);
        let rows: Box<dyn Iterator<Item = Result<Proposal>>> = match all {
            true => Box::new(
                state
                    .proposals
                    .rows(&span, Order::Ascending)
                    .map(|row| Ok(Proposal::clone(&*row?))),
            ),
            false => Box::new(state.open_proposals.rows(&span).cloned().map(Ok)),
        };
        let summary = |proposal: Result<Proposal>| {
            let proposal = proposal?;
            let is_listed = proposal.filing.paths.iter().any(|path| folder.covers(path))
                && rights.sees(&proposal)?;
            is_listed.then(|| self.summary(proposal.id())).transpose()
        };
        let bytes = |summary: &Summary| {
            12_000
                + summary
                    .proposal
                    .filing
                    .paths
                    .iter()
                    .take(20)
                    .map(|path| path.as_str().len() + 4)
                    .sum::<usize>()
        };
        Part::collect(
            rows.filter_map(|row| summary(row).transpose()),
            paging.limit(),
            bytes,
            |last| last.proposal.id().to_string(),
        )
    }

    pub fn may_review(&self, proposal: &Proposal) -> Result<bool> {
        Ok(self.rights()?.require_reviewer(self.state(), &proposal.filing).is_ok())
    }

    /// The open proposals for pages that the caller owns or manages.
    pub fn waiting_proposals(&self) -> Result<usize> {
        let rights = self.rights()?;
        self.state()
            .open_proposals
            .all()
            .try_fold(0, |count, proposal| Ok(count + usize::from(rights.is_concerned(proposal)?)))
    }
}

#[derive(Clone)]
pub struct Accept {
    pub id: Revision,
    /// The digest of the review that the caller saw.
    pub shown: Option<String>,
    /// Of the caller's leases, with their paths where it has named them.
    pub fences: Vec<(Option<Path>, Fence)>,
    pub message: String,
    pub wait: Duration,
}

impl Accept {
    /// Also returns the size of the command.
    fn plan(&self, view: &View) -> Result<(Command, usize)> {
        let (state, rights, id) = (view.state(), view.rights()?, self.id);
        rights.require_reviewer(state, &rights.proposal(state, id)?.filing)?;
        match state.proposal_state(id)? {
            ProposalState::Open => {}
            closed => return Err(proposal::closed(id, closed)),
        }
        let merged = match view.merged(id)? {
            Ok(merged) => merged,
            Err(why) => {
                return Ok((
                    Command::Proposal(proposal::Command::End {
                        id,
                        is_stale: true,
                        message: Some(why.into()),
                    }),
                    0,
                ));
            }
        };
        if self.shown.is_some() && self.shown != Some(view.assess(id, &merged)?.digest) {
            return Err(Refusal::new(
                Reason::Conflict,
                format!("proposal {id} would no longer do just what was shown"),
            )
            .with_hint("show it again"));
        }
        let place = |(path, fence): &(Option<Path>, Fence)| {
            let live = || state.leases.all().map(|held| &held.lease).find(|it| it.fence == *fence);
            let path = path.clone().or_else(|| live().map(|lease| lease.path.clone()));
            let lost =
                || Refusal::new(Reason::LeaseLost, format!("no live lease has the fence {fence}"));
            Ok((path.ok_or_else(lost)?, *fence))
        };
        let fences = self.fences.iter().map(place).collect::<Result<_>>()?;
        let (commit, bytes) = merge::commit(state, merged, &fences, &self.message)?;
        Ok((Command::Proposal(proposal::Command::Accept { id, commit }), bytes))
    }

    /// Fails if the proposal turns out to be stale, which is logged.
    pub async fn run(
        self,
        engine: &Engine,
        caller: Caller,
        id: Option<RequestId>,
        age: Duration,
    ) -> Result<Revision> {
        let mut remerges = 0;
        let record = loop {
            let (view, accept) = (engine.view(&caller)?, self.clone());
            if let Some(record) = view.first_outcome(id.as_ref(), age)? {
                break record;
            }
            let planned = view.off_thread(move |view| accept.plan(view)).await;
            let is_planned = planned.is_ok();
            let (command, bytes) =
                planned.unwrap_or_else(|why| (Command::Refuse("accept", why), 0));
            // Without an age, so that a refusal that only leads to another merge is not remembered.
            let request = Request {
                caller: caller.clone(),
                command,
                id: id.clone(),
                age: Duration::ZERO,
                wait: self.wait,
            };
            match engine.submit(request, bytes)?.await {
                Err(why)
                    if is_planned
                        && remerges < REMERGES
                        && matches!(
                            why.reason,
                            Reason::Conflict | Reason::NotFound | Reason::Exists
                        ) =>
                {
                    remerges += 1
                }
                Err(why) => {
                    let settled = engine.settle(caller.clone(), (id, age), "accept", why);
                    break Record::clone(&*settled.await?);
                }
                Ok(record) => break Record::clone(&record),
            }
        };
        if record
            .events
            .iter()
            .any(|event| event.kind() == memhold_model::EventKind::ProposalAccept)
        {
            return Ok(record.header.revision);
        }
        let why = engine.view(&caller)?.message_at(&record.header)?.unwrap_or_default();
        Err(Refusal::new(Reason::Conflict, format!("proposal {} is stale: {why}", self.id))
            .with_hint("nothing was changed; its author can file a new one"))
    }
}
