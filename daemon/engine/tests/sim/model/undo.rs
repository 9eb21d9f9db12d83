//! The plain cases of undo: a commit that is still the last to have touched its pages.

use memhold_model::Reason::*;

use super::page::Version;
use super::{Model, Outcome, Step, check, words};
use crate::op::Undo;

impl Model {
    /// `None` if it is not a plain case.
    pub(super) fn undo(&mut self, me: &str, undo: &Undo) -> Option<Outcome> {
        if !self.is_manager(me) {
            return Some(Err(Forbidden));
        }
        let Undo::Commit { call, .. } = *undo else { return None };
        let made: Vec<_> = self.history.iter().filter(|it| it.call == call).cloned().collect();
        let manages_all = |page| self.versions(page).all(|it| self.manages(me, it.path));
        let last = |page| self.versions(page).next_back().unwrap();
        // An undo can change the lines of several pages in one commit.
        let mut lines = Vec::new();
        for change in self.line_changes.iter().filter(|it| it.call == call) {
            let is_last = self.line_changes.iter().rfind(|it| it.page == change.page)?.call == call;
            let page = last(change.page);
            let is_there = !change.is_erased && !page.is_deletion && manages_all(page.page);
            if !(made.is_empty() && is_last && is_there) {
                return None;
            }
            lines.push((page.path, Step::Line(change.before.clone())));
        }
        if !lines.is_empty() {
            for (path, step) in lines {
                self.take(None, path, step);
            }
            return Some(Ok(()));
        }
        let is_plain = |version: &Version| {
            let was_last_there = self.deleted_at(version.path).is_some_and(|it| it.call == call);
            last(version.page).call == call
                && manages_all(version.page)
                && (was_last_there || !version.is_deletion)
        };
        if !made.iter().all(is_plain) {
            return None;
        }
        for version in made {
            // What stands in the way of one page stops no other.
            if let Ok(step) = self.step_back(me, &version) {
                self.take(None, version.path, step);
            }
        }
        Some(Ok(()))
    }

    fn step_back(&self, me: &str, last: &Version) -> Outcome<Step> {
        self.gate(me, last.path, None, true, true)?;
        if let Some(from) = last.from {
            self.gate(me, from, None, true, true)?;
            return self.check_room(from, &last.text).map(|()| Step::Move(from));
        }
        let before = self.versions(last.page).nth_back(1).filter(|it| !it.is_deletion);
        let Some(before) = before else { return Ok(Step::Delete) };
        check(!before.is_erased, Erased)?;
        self.check_size(last.path, &before.text, self.present(last.path))?;
        let text = before.text.to_string();
        Ok(if last.is_deletion { Step::Revive(text) } else { Step::Write(text) })
    }

    /// Whether `after` still has every word that an undone commit had no part in.
    pub(super) fn keeps_others_words(&self, undo: &Undo, after: &Self) -> bool {
        let Undo::Commit { call, .. } = *undo else { return true };
        self.pages.values().map(|at| &self.history[*at]).all(|page| {
            let undone = self.versions(page.page).find(|it| it.call == call);
            let now = after.versions(page.page).next_back().filter(|it| !it.is_deletion);
            words(&page.text)
                .all(|word| undone.into_iter().chain(now).any(|it| it.text.contains(word)))
        })
    }

    /// Whether each word of the text is in a version that can still be read.
    pub(super) fn has_had(&self, text: &str) -> bool {
        words(text)
            .all(|word| self.history.iter().any(|it| !it.is_erased && it.text.contains(word)))
    }
}
