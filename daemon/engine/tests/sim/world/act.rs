//! An accept or an undo. The engine plans it, a batch of other calls gets in between, and only then
//! does the committer see it, as often as it is planned again.

use std::collections::BTreeSet;
use std::task::Poll;

use memhold_core::events::{Event, How, ProposalEvent};
use memhold_model::{ProposalState, Reason};

use super::send::{Pending, Told, poll_and_plan};
use super::{Checked, World, same};
use crate::model::{Effects, Step, WINDOW};
use crate::op::{Call, PAGES, Path};

fn known(path: &memhold_model::Path) -> Checked<Path> {
    let known = PAGES.into_iter().find(|known| *known == path.as_str());
    known.ok_or(format!("one_writer: an act changed {path}"))
}

impl World {
    pub fn act(
        &mut self,
        call: &Call,
        between: impl FnOnce(&mut Self) -> Checked<bool>,
    ) -> Checked {
        let mut pending = self.send(call);
        let told = poll_and_plan(&self.workers(), &mut pending);
        if !self.model.lets_in(call) {
            return same(
                "one_writer",
                "an act's answer",
                told,
                Poll::Ready(Err(Reason::Unauthenticated)),
            );
        }
        if self.model.decided.contains_key(&call.id) || call.age >= WINDOW {
            // A worker finds the first outcome, and another may read what it left.
            let told = (0..2).fold(told, |told, _| match told {
                Poll::Pending => poll_and_plan(&self.workers(), &mut pending),
                ready => ready,
            });
            return self.check_replay(call, told);
        }
        same("once", "a new act's answer before it is planned", told, Poll::Pending)?;
        let earlier = self.model.clone();
        if !between(self)? {
            return Ok(());
        }

        let (told, has_died) = self.drive(pending)?;
        self.story.push(format!("  {} was told {told:?}", call.id));
        let is_in_doubt = told == Err(Reason::OutcomeUnknown);
        // A process that has crashed still runs here, and finds its files unreadable.
        let has_failed = matches!(told, Err(Reason::Unavailable | Reason::StoreFull))
            || (told == Err(Reason::Damaged) && self.disk.is_dead());
        let starts = if has_died { self.reopen()? } else { (0, false) };
        let effects = self.effects()?;
        if is_in_doubt {
            self.note("act in doubt");
        }
        if (is_in_doubt || has_failed) && effects == Effects::default() {
            self.hang_up();
            // A retry's failure may have been remembered or not, and no read shows which.
            self.leads.retain(|id| *id != call.id || call.age == 0);
        } else {
            let outcome = match effects.closed {
                _ if !is_in_doubt => told.map(drop),
                Some(ProposalState::Stale) => Err(Reason::Conflict),
                _ => Ok(()),
            };
            let before = self.model.clone();
            self.model.judge(&earlier, call, outcome, &effects)?;
            self.check_revision(call.id, told, true)?;
            outcome.into_iter().for_each(|()| self.count_accepted(call.id));
            if !has_died {
                let woken = self.take_answers();
                self.check_answers(&before, &woken, &[])?;
            }
        }
        if has_died { self.resume(starts) } else { self.check_state("linearizable", false) }
    }

    /// The engine answers these without the committer.
    fn check_replay(&mut self, call: &Call, told: Poll<Told>) -> Checked {
        self.note("act replayed");
        if call.age >= WINDOW && told == Poll::Ready(Err(Reason::OutcomeUnknown)) {
            return Ok(());
        }
        let first = self.model.decided.get(&call.id).map_or(Poll::Pending, |it| Poll::Ready(*it));
        same("once", "a retried act's answer", told.map_ok(drop), first)?;
        let Poll::Ready(told) = told else { return Err("once: too old an act was planned".into()) };
        self.check_revision(call.id, told, false)
    }

    /// Steps the committer until the act is answered. Also returns whether the daemon died of it.
    fn drive(&mut self, mut pending: Pending) -> Checked<(Told, bool)> {
        let mut has_died = false;
        loop {
            // Once to take an answer and plan again, and once to send that plan.
            for _ in 0..2 {
                if let Poll::Ready(told) = poll_and_plan(&self.workers(), &mut pending) {
                    return Ok((told, has_died));
                }
            }
            if has_died {
                return Ok((Err(Reason::OutcomeUnknown), true));
            }
            has_died = self.commit()?;
        }
    }

    /// What has happened to pages, lines and proposals since the last check. It must be one commit.
    fn effects(&mut self) -> Checked<Effects> {
        let (mut effects, mut commits) = (Effects::default(), BTreeSet::new());
        for entry in self.events(Vec::new(), self.seen.latest)? {
            match &entry.event {
                Event::Page(event) => {
                    let text = || self.read(&event.page).map_err(|why| format!("durable: {why:?}"));
                    let step = match event.how {
                        How::Delete => Step::Delete,
                        How::Move => Step::Move(known(&event.page.path)?),
                        _ if event.is_revival => Step::Revive(text()?),
                        _ => Step::Write(text()?),
                    };
                    let path = known(event.from.as_ref().unwrap_or(&event.page.path))?;
                    effects.steps.push((path, step));
                }
                Event::Promotion(event) => {
                    let line = self.lines()?.remove(event.path.as_str());
                    effects.steps.push((known(&event.path)?, Step::Line(line)));
                }
                Event::Proposal(ProposalEvent::Ended(.., state)) => effects.closed = Some(*state),
                _ => continue,
            }
            commits.insert(entry.header.revision);
        }
        self.story.push(format!("  {effects:?}"));
        same("once", "whether an act made several commits", commits.len() > 1, false)?;
        Ok(effects)
    }
}
