//! Checking what the calls of a batch were told.

use std::collections::BTreeMap;

use memhold_model::Reason;

use super::send::Told;
use super::{Checked, World, same};
use crate::coverage;
use crate::model::{Model, promise};
use crate::op::MARKER;

impl World {
    pub(super) fn check_answers(
        &mut self,
        before: &Model,
        told: &BTreeMap<u64, Told>,
        too_old: &[u64],
    ) -> Checked {
        let mut expected = std::mem::take(&mut self.model.answers);
        std::mem::take(&mut self.model.notes).into_iter().for_each(|what| self.note(what));
        for (id, told) in told {
            let (outcome, first) = (told.map(drop), before.decided.get(id));
            let expected = expected.remove(id);
            // Past the window, the first outcome may be forgotten, and no new one may be made.
            let is_fine = match too_old.contains(id) {
                true => {
                    first == Some(&outcome)
                        || matches!(outcome, Err(Reason::OutcomeUnknown | Reason::Unauthenticated))
                }
                false => expected == Some(outcome),
            };
            let is_retry = first.is_some() || too_old.contains(id);
            let promise = if is_retry { "once" } else { promise(expected.unwrap_or(Ok(()))) };
            if !is_fine {
                return Err(format!(
                    "{promise}: call {id} was told {outcome:?}, and should be told {expected:?}"
                ));
            }
            self.check_revision(*id, *told, first.is_none())?;
            match outcome {
                _ if first.is_some() => self.note("replayed"),
                _ if before.waiting.iter().any(|call| call.id == *id) => self.note("waited"),
                Ok(()) => self.count_accepted(*id),
                Err(why) => self.note(why.as_str()),
            }
        }
        same("leases_end", "the calls that still wait", expected, BTreeMap::new())
    }

    pub(super) fn count_accepted(&mut self, id: u64) {
        let call = &self.sent[id as usize].0;
        if self.model.present(MARKER).is_none_or(|marker| marker.call != id) {
            coverage::names(call).into_iter().for_each(|name| self.note(name));
        }
    }

    /// A retry gets its first revision, and a new call one that nobody has had.
    pub(super) fn check_revision(&mut self, id: u64, told: Told, is_new: bool) -> Checked {
        let Ok(Some(revision)) = told else { return Ok(()) };
        let revisions = &mut self.memory.revisions;
        let is_used = revision <= self.seen.latest || revisions.values().any(|it| *it == revision);
        match revisions.insert(id, revision) {
            Some(first) => same("once", "a retry's revision", revision, first),
            None => same(
                "time_never_rewinds",
                "whether a revision was used before",
                is_new && is_used,
                false,
            ),
        }
    }

    /// In a batch that failed, only a retry of something earlier can succeed.
    pub(super) fn check_nothing_acknowledged(
        &self,
        before: &Model,
        told: &BTreeMap<u64, Told>,
    ) -> Checked {
        let acknowledged = told
            .iter()
            .filter(|(id, told)| told.is_ok() && before.decided.get(id) != Some(&Ok(())));
        same("durable", "what a failed batch acknowledged", acknowledged.collect(), Vec::new())
    }
}
