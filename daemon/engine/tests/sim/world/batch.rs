//! One batch of calls, decided by the real committer and by the model.

use std::collections::BTreeMap;
use std::task::Poll;

use memhold_model::Reason;

use super::send::{Told, poll};
use super::{Checked, World};
use crate::command::command;
use crate::model::{Model, WINDOW};
use crate::op::{Call, Change, Commit, Edit, MARKER, Op};

/// The model after a batch. Without room, only retries and calls that need none get through.
fn decided(before: &Model, calls: &[Call], has_room: bool) -> Model {
    let mut model = before.clone();
    model.begin_batch();
    for call in calls {
        let is_answered_early = model.decided.contains_key(&call.id) || !model.lets_in(call);
        if has_room || is_answered_early || command(call).unwrap().is_essential() {
            model.call(call);
        }
    }
    model
}

pub fn marker(id: u64) -> Call {
    let change = Change { path: MARKER, edit: Edit::Append(id.to_string(), None), fence: None };
    let commit = Commit { changes: vec![change], promotion: None };
    let op = Op::Commit { commit, or_propose: false };
    Call { id, agent: "admin".into(), token: "admin".into(), op, age: 0, flaw: None }
}

impl World {
    /// The marker, some new calls, and perhaps a retry.
    fn calls(&mut self) -> Vec<Call> {
        let recent = &self.sent[self.sent.len().saturating_sub(20)..];
        let is_retried = |call: &&Call| match &call.op {
            // Whether it keeps its place in the queue depends on when its hang-up was noticed.
            Op::Acquire { waits: true, .. } => self.model.decided.contains_key(&call.id),
            Op::Commit { commit, .. } => commit.changes.iter().all(|change| change.path != MARKER),
            op => !matches!(op, Op::Renew(..) | Op::Purge(_) | Op::Accept { .. } | Op::Undo(_)),
        };
        let retry = self.random.choice(recent).map(|(call, _)| call).filter(is_retried);
        let retry = retry.map(|call| self.retry(call.id));
        let mut calls = vec![self.invent(|inventor| marker(inventor.id))];
        for _ in 0..self.random.u8(1..6) {
            calls.push(self.invent(|inventor| inventor.call()));
        }
        calls.extend(retry);
        calls
    }

    /// Returns whether it is left for the committer.
    fn queue(&mut self, call: &mut Call) -> Checked<bool> {
        let mut pending = self.send(call);
        let at_once = match call.op {
            _ if !self.model.lets_in(call) => Poll::Ready(Err(Reason::Unauthenticated)),
            Op::Renew(path, fence) if self.model.renew(&call.agent, path, fence) => {
                Poll::Ready(Ok(None))
            }
            _ => Poll::Pending,
        };
        let mut told = poll(pending.as_mut());
        if let Some(cluster) =
            self.cluster.as_ref().filter(|_| told.is_pending() && at_once.is_ready())
        {
            cluster.confirm_leader();
            told = poll(pending.as_mut());
        }
        // A heartbeat that failed before the calm began may only now have been heard of.
        if told == Poll::Ready(Err(Reason::Unavailable)) && self.cluster.is_some() && self.is_down()
        {
            return Ok(false);
        }
        if told != at_once {
            let id = call.id;
            return Err(format!(
                "leases_end or access: {id} got {told:?} at once, not {at_once:?}"
            ));
        }
        if told.is_pending() {
            call.flaw = self.model.flaw_in_evidence(call);
            self.pending.insert(call.id, pending);
        }
        Ok(told.is_pending())
    }

    pub(super) fn take_answers(&mut self) -> BTreeMap<u64, Told> {
        let mut told = BTreeMap::new();
        self.pending.retain(|id, pending| {
            poll(pending.as_mut()).map(|answer| told.insert(*id, answer)).is_pending()
        });
        self.story.push(format!("  told {told:?}"));
        told
    }

    /// Those who wait hang up, so that the model need not know which of them were answered.
    pub(super) fn hang_up(&mut self) {
        self.pending.clear();
        self.model.waiting.clear();
    }

    /// A purge goes first, since the committer would put it off if any text came before it.
    pub(super) fn batch(&mut self, purge: Option<Call>) -> Checked<bool> {
        let calls = self.calls();
        self.decide(calls[0].id, purge.into_iter().chain(calls).collect())
    }

    /// Returns whether the batch was logged, and the daemon lives on.
    pub(super) fn decide(&mut self, marker: u64, calls: Vec<Call>) -> Checked<bool> {
        let (mut queued, mut too_old) = (Vec::new(), Vec::new());
        for mut call in calls {
            if self.queue(&mut call)? {
                if call.age >= WINDOW { too_old.push(call.id) } else { queued.push(call) }
            }
        }
        let before = self.model.clone();
        let is_halted = self.commit()?;
        let mut told = self.take_answers();

        let marker_told = told.get(&marker).copied();
        // Even if the marker found no room, calls that need none may have been taken.
        let is_short_of_room = marker_told == Some(Err(Reason::StoreFull))
            && self.view().revision().0 > self.seen.latest;
        if is_short_of_room || matches!(marker_told, Some(Ok(_))) {
            self.model = decided(&before, &queued, !is_short_of_room);
            if is_short_of_room {
                told.retain(|_, told| *told != Err(Reason::StoreFull));
                self.note("only what needs no room");
            }
            if is_halted {
                // A leader may be killed right after its batch, which cuts off those who wait.
                let waits = |id| self.model.waiting.iter().any(|call| call.id == id);
                told.retain(|id, told| !(waits(*id) && *told == Err(Reason::OutcomeUnknown)));
            }
            self.check_answers(&before, &told, &too_old)?;
            if !self.has_survived()? {
                return Ok(false);
            }
            self.check_state("linearizable", self.model.erasures > before.erasures)?;
            return Ok(true);
        }

        self.check_nothing_acknowledged(&before, &told)?;
        let is_unknown = marker_told.is_none_or(|told| told == Err(Reason::OutcomeUnknown));
        self.unanswered.extend(self.pending.remove_entry(&marker));
        if !is_unknown {
            self.note("not applied");
        }
        self.hang_up();
        self.model.sweeps.planned = None;
        if is_halted {
            let kept = || [true, false].map(|has_room| decided(&before, &queued, has_room));
            self.restart(is_unknown.then(kept))?;
        } else {
            self.check_state("durable", false)?;
        }
        Ok(false)
    }
}
