//! Accepting a proposal. The engine merges it with the pages as they are, and the core checks the
//! result like any commit. If a page changes between the two, it is merged again.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::time::Duration;

use memhold_core::Result;
use memhold_core::events::{Record, RequestId};
use memhold_core::rules::{
    Caller, Change, Command, Commit, Hashed, Kind, PromotionChange, ProposalCommand, Request,
    proposal_closed,
};
use memhold_core::state::State;
use memhold_model::{
    Base, EventKind, Fence, Path, ProposalState, ProposedAction, Reason, Refusal, Revision, limits,
};

use super::effect::{Effect, Effects};
use super::merge::merge_proposal;
use super::review::assess;
use crate::admit::first_try;
use crate::handle::Engine;
use crate::read::View;

/// How often a proposal is merged again because a page changed under it.
const REMERGES: usize = 8;

/// Whether the core found a page in another state than the merge did.
fn was_overtaken(why: &Refusal) -> bool {
    use Reason::{Conflict, Exists, ManyMatches, NoMatch, NotFound};
    matches!(why.reason, Conflict | NotFound | Exists | NoMatch | ManyMatches)
}

#[derive(Clone)]
pub struct Accept {
    pub id: Revision,
    /// The pages or folders whose changes are accepted. If there is any, the other changes are rejected.
    pub only: Vec<Path>,
    /// The digest of the review that the caller saw.
    pub shown: Option<String>,
    /// The fences of the caller's leases, with their paths where it has named them.
    pub fences: Vec<(Option<Path>, Fence)>,
    pub message: String,
    pub wait: Duration,
}

impl Accept {
    /// Merges the proposal, and gives the command to queue and its size.
    fn plan(&self, view: &View) -> Result<(Command, usize)> {
        let (state, rights) = (view.state(), view.rights()?);
        let id = self.id;
        rights.require_reviewer(&rights.proposal(id)?)?;
        match state.proposals.state(id)? {
            ProposalState::Open => {}
            closed => return Err(proposal_closed(id, closed)),
        }
        let merged = match merge_proposal(view, id, &self.only)? {
            Ok(merged) => merged,
            // Another part may still fit, so the proposal stays open.
            Err(why) if !self.only.is_empty() => {
                let message = format!("that part of proposal {id} is stale: {why}");
                return Err(Refusal::new(Reason::Conflict, message)
                    .with_hint("accept another part, or reject it"));
            }
            Err(why) => {
                let end = ProposalCommand::End { id, is_stale: true, message: Some(why.into()) };
                return Ok((Command::Proposal(end), 0));
            }
        };
        if let Some(shown) = &self.shown
            && *shown != assess(view, id, &merged, usize::MAX, |_, _, _| false)?.digest
        {
            let message = format!("proposal {id} would no longer do just what was shown");
            return Err(Refusal::new(Reason::Conflict, message).with_hint("show it again"));
        }
        let place = |(path, fence): &(Option<Path>, Fence)| {
            let path = if path.is_some() { path.clone() } else { state.leased_with(*fence)? };
            let lost =
                || Refusal::new(Reason::LeaseLost, format!("no live lease has the fence {fence}"));
            Ok((path.ok_or_else(lost)?, *fence))
        };
        let fences = self.fences.iter().map(place).collect::<Result<_>>()?;
        self.command(state, &merged, &fences)
    }

    /// The command that has these effects, and its size.
    fn command(
        &self,
        state: &State,
        effects: &Effects<'_>,
        fences: &HashMap<Path, Fence>,
    ) -> Result<(Command, usize)> {
        let fence_at = |path: &Path| fences.get(path).copied();
        let (mut changes, mut promotions) = (Vec::<Change>::new(), Vec::new());
        let (mut pages, mut bytes) = (Vec::new(), 0);
        for effect in effects.iter() {
            let Effect { path, action, to, base: page, old, new, amendments, .. } = effect?;
            let mut base = page.as_ref().map(|page| Base::Revision(page.revision));
            let whole = || Hashed::changed_from(&old, String::clone(&new));
            let kinds = match (action, to) {
                _ if !amendments.is_empty() => {
                    // What an edit removes depends on the rest of its line, which the reviewer was
                    // shown.
                    let has_edit = amendments.iter().any(|kind| matches!(kind, Kind::Edit { .. }));
                    base = base.filter(|_| has_edit && self.shown.is_some());
                    pages.push((path.clone(), page.map(|page| page.id)));
                    amendments
                }
                (ProposedAction::Create, _) => vec![Kind::Create(whole())],
                (ProposedAction::Rewrite, _) => vec![Kind::Replace(whole())],
                // Appending nothing checks the base, and makes no version.
                (ProposedAction::Keep, _) => {
                    vec![Kind::Append { text: String::new(), section: None, source: None }]
                }
                (ProposedAction::Delete, _) => vec![Kind::Delete],
                (_, Some(to)) => vec![Kind::Move { to_fence: fence_at(&to), to }],
                (ProposedAction::Demote, _) if state.promotions.get(&path).is_none() => continue,
                _ => {
                    // A change to the page comes first in the commit, and leaves it at another
                    // revision.
                    let base = base.filter(|_| changes.iter().all(|change| change.path != path));
                    let line = (action == ProposedAction::Promote).then_some(new);
                    let (vouched, owner_only) = (None, false);
                    promotions.push(PromotionChange { line, path, base, vouched, owner_only });
                    continue;
                }
            };
            bytes += kinds.iter().map(Kind::bytes).sum::<usize>();
            // The pages may have grown since, and all of their new texts must not be held.
            limits::check("the commit", bytes, limits::COMMIT_BYTES, "bytes")?;
            let fence = fence_at(&path);
            let change = |kind| Change { path: path.clone(), kind, base, fence, done: false };
            changes.extend(kinds.into_iter().map(change));
        }
        let commit = match changes.is_empty() && promotions.is_empty() {
            true => None,
            false => Some(Commit::of(changes, promotions, self.message.clone(), None)?),
        };
        let left_out = effects.left_out.clone();
        Ok((
            Command::Proposal(ProposalCommand::Accept { id: self.id, commit, pages, left_out }),
            bytes,
        ))
    }

    /// Accepts the proposal. This fails if the proposal turns out to be stale, which is logged.
    pub async fn run(
        self,
        engine: &Engine,
        caller: Caller,
        id: Option<RequestId>,
        age: Duration,
    ) -> Result<Revision> {
        let mut remerges = 0;
        let record = loop {
            let (accept, first_id) = (self.clone(), id.clone());
            let begin = move |view: &View| match view.first_outcome(first_id.as_ref(), age)? {
                Some(record) => Ok(ControlFlow::Break(record)),
                None => Ok(ControlFlow::Continue(accept.plan(view))),
            };
            let planned = match engine.read(&caller, begin).await? {
                ControlFlow::Break(record) => break record,
                ControlFlow::Continue(planned) => planned,
            };
            let is_planned = planned.is_ok();
            let (command, bytes) =
                planned.unwrap_or_else(|why| (Command::Refuse("accept", why), 0));
            let request = Request { wait: self.wait, ..first_try(&caller, command, id.clone()) };
            match engine.submit(request, bytes)?.await {
                Err(why) if is_planned && remerges < REMERGES && was_overtaken(&why) => {
                    remerges += 1
                }
                Err(why) => {
                    let settled =
                        engine.0.admission.settle(caller.clone(), (id, age), "accept", why);
                    break Record::clone(&*settled.await?);
                }
                Ok(record) => break Record::clone(&record),
            }
        };
        if record.events.iter().any(|event| event.kind() == EventKind::ProposalAccept) {
            return Ok(record.header.revision);
        }
        // The proposal has been closed, so a failure of this read must not pass for "not applied".
        let why = engine.read(&caller, move |view| view.message_at(&record.header)).await;
        let why = why.ok().flatten().map(|why| format!(": {why}")).unwrap_or_default();
        Err(Refusal::new(Reason::Conflict, format!("proposal {} is stale{why}", self.id))
            .with_hint("nothing was changed; its author can file a new one"))
    }
}
