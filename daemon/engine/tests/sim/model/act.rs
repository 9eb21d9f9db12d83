//! Judging an accept or an undo. To foresee the text of a merge or a weave would be to copy it, so
//! the model takes over what really happened, and checks that: exactly in the plain cases, and
//! against the promises in all.

use std::collections::BTreeMap;

use memhold_model::ProposalState;
use memhold_model::Reason::*;

use super::{Model, Outcome, Step, promise};
use crate::op::{Call, Op, PAGES, Path, Rules};

/// What an act was seen to do.
#[derive(Debug, Default, PartialEq)]
pub struct Effects {
    pub steps: Vec<(Path, Step)>,
    /// What became of its proposal.
    pub closed: Option<ProposalState>,
}

/// The texts, lines and proposals that differ, as they are afterwards.
type Difference = BTreeMap<String, Option<String>>;

#[derive(Debug, PartialEq)]
struct Forecast {
    outcome: Outcome,
    difference: Difference,
    /// What may be in its way at each of its paths: a lease, the pool and the folder's rules.
    obstacles: Vec<(Option<u64>, bool, Rules)>,
}

fn require(holds: bool, complaint: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint.into()) }
}

impl Model {
    fn difference(&self, after: &Self) -> Difference {
        let mut difference = Difference::new();
        let mut compare = |what: String, [old, new]: [Option<String>; 2]| {
            difference.extend((old != new).then_some((what, new)));
        };
        for path in PAGES {
            compare(path.into(), [self, after].map(|it| Some(it.present(path)?.text.to_string())));
            compare(format!("line of {path}"), [self, after].map(|it| it.lines.get(path).cloned()));
        }
        for (old, new) in self.proposals.iter().zip(&after.proposals) {
            compare(format!("{:?}", old.id), [old, new].map(|it| Some(it.state.to_string())));
        }
        difference
    }

    fn paths_of(&self, call: &Call) -> Vec<Path> {
        match &call.op {
            Op::Accept { id, .. } => {
                let proposals = self.proposals.iter().filter(|it| it.id == Some(*id));
                proposals.flat_map(|it| self.places(&call.agent, it)).collect()
            }
            Op::Undo(crate::op::Undo::Commit { call, .. }) => {
                let made = self.history.iter().filter(|it| it.call == *call);
                made.flat_map(|it| it.from.into_iter().chain([it.path])).collect()
            }
            _ => Vec::new(),
        }
    }

    fn forecast(&self, call: &Call) -> Option<Forecast> {
        let mut next = self.clone();
        let outcome = match &call.op {
            _ if !self.works(&call.token) => Err(Unauthenticated),
            Op::Accept { id, fences } => next.accept(&call.agent, *id, fences)?,
            Op::Undo(undo) => next.undo(&call.agent, undo)?,
            op => unreachable!("{op:?} is no act"),
        };
        let difference = self.difference(if outcome.is_ok() { &next } else { self });
        let is_stale = self
            .proposals
            .iter()
            .zip(&next.proposals)
            .any(|(old, new)| old.state != new.state && new.state == ProposalState::Stale);
        let obstacles = self.paths_of(call).into_iter().map(|path| {
            (self.leases.get(path).and_then(|it| it.fence), self.in_pool(path), self.rules_at(path))
        });
        let outcome = if is_stale { Err(Conflict) } else { outcome };
        Some(Forecast { outcome, difference, obstacles: obstacles.collect() })
    }

    /// Checks what a first decision on an act came to, and takes it over. The daemon planned it on
    /// `earlier`, before the last batch.
    pub fn judge(
        &mut self,
        earlier: &Self,
        call: &Call,
        outcome: Outcome,
        effects: &Effects,
    ) -> Result<(), String> {
        self.deciding = call.id;
        let is_logged = *effects != Effects::default();
        let is_stale = effects.closed == Some(ProposalState::Stale);
        require(
            !is_logged || outcome.is_ok() || (is_stale && effects.steps.is_empty()),
            "durable: an act that was refused took effect",
        )?;
        require(!is_logged || self.works(&call.token), "one_writer: an act needed no token")?;
        let mut after = self.clone();
        match &call.op {
            Op::Accept { id, fences } if is_logged => {
                self.judge_accept(&mut after, &call.agent, *id, fences, effects)?
            }
            Op::Accept { .. } => require(outcome.is_err(), "durable: an accept left no trace")?,
            _ => self.judge_undo(earlier, &mut after, call, effects)?,
        }

        // If the batch between made no difference to it, neither did when it was planned.
        let forecast = self.forecast(call).filter(|it| Some(it) == earlier.forecast(call).as_ref());
        if let Some(Forecast { outcome: expected, difference, .. }) = &forecast {
            let promise = promise(*expected);
            let (real, expected) = ((&outcome, &self.difference(&after)), (expected, difference));
            let complaint = format!("{promise}: the act came to {real:?}, not {expected:?}");
            require(real == expected, &complaint)?;
        }
        if !effects.steps.is_empty() {
            after.notes.push(match (&call.op, forecast) {
                (Op::Accept { .. }, Some(_)) => "accepted as foreseen",
                (Op::Accept { .. }, None) => "accepted with a merge",
                (_, Some(_)) => "undone as foreseen",
                (_, None) => "undone with a weave",
            });
        }
        after.notes.extend(is_stale.then_some("stale"));
        after.remember(call, outcome, is_logged);
        after.wake();
        *self = after;
        Ok(())
    }

    /// Takes the steps in `after`, if the caller could take each here.
    fn follow(
        &self,
        after: &mut Self,
        me: &str,
        fences: Option<&[(Path, u64)]>,
        effects: &Effects,
    ) -> Result<(), String> {
        for (path, step) in &effects.steps {
            let to = if let Step::Move(to) = step { Some(*to) } else { None };
            for path in to.into_iter().chain([*path]) {
                let fence = Self::fence_for(path, fences.unwrap_or_default());
                let needs_manager = fences.is_none() || matches!(step, Step::Line(Some(_)));
                let gate = match step {
                    _ if needs_manager && !self.manages(me, path) => Err(Forbidden),
                    Step::Line(_) => Ok(()),
                    _ => self.gate(me, path, fence, true, true),
                };
                gate.map_err(|why| {
                    let promise = promise(Err(why));
                    format!("{promise}: an act changed {path}, and should be told {why:?}")
                })?;
            }
            after.take(fences.map(|_| me), path, step.clone());
        }
        Ok(())
    }

    fn judge_accept(
        &self,
        after: &mut Self,
        me: &str,
        id: u64,
        fences: &[(Path, u64)],
        effects: &Effects,
    ) -> Result<(), String> {
        let at = self.proposals.iter().position(|it| it.id == Some(id)).unwrap();
        let proposal = &self.proposals[at];
        require(proposal.state == ProposalState::Open, "once: a proposal was closed twice")?;
        after.close(at, effects.closed.ok_or("once: an accepted proposal stayed open")?);
        require(self.open_to_review(me, id).is_ok(), "one_writer: a stranger closed a proposal")?;
        let has_followed = effects.steps.iter().any(|(path, _)| !proposal.paths.contains(path));
        after.notes.extend(has_followed.then_some("accepted at a new path"));
        require(
            effects.steps.iter().all(|(path, _)| self.places(me, proposal).contains(path)),
            "one_writer: an accept changed a page that was not proposed",
        )?;
        self.follow(after, me, Some(fences), effects)?;
        require(
            effects.closed == Some(ProposalState::Stale)
                || self.is_merged_whole(me, proposal, after),
            "no_lost_update: an accept lost a part of its proposal, or another's line",
        )
    }

    fn judge_undo(
        &self,
        earlier: &Self,
        after: &mut Self,
        call: &Call,
        effects: &Effects,
    ) -> Result<(), String> {
        self.follow(after, &call.agent, None, effects)?;
        for (_, step) in &effects.steps {
            if let Step::Write(text) | Step::Revive(text) = step {
                let is_known = self.has_had(text) || earlier.has_had(text);
                require(is_known, "erased: an undo wrote a line that no kept version has")?;
            }
        }
        require(
            matches!(&call.op, Op::Undo(undo) if self.keeps_others_words(undo, after)),
            "no_lost_update: an undo took another's line",
        )
    }
}
