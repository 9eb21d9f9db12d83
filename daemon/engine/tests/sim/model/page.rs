//! Pages, their history and their promoted lines, and the commits that change them.

use std::rc::Rc;

use memhold_model::Reason::*;

use super::{Model, Outcome, check, folder};
use crate::op::{Change, Commit, Edit, Path, Promotion, Rules};

#[derive(Clone, Debug)]
pub struct Version {
    /// The index in the history of the page's first version.
    pub page: usize,
    pub path: Path,
    pub from: Option<Path>,
    pub text: Rc<str>,
    /// The index of the version that brought the text, which a move or a deletion shares.
    pub(super) written: usize,
    pub is_deletion: bool,
    pub is_erased: bool,
    pub revision: Option<u64>,
    pub call: u64,
    pub(super) tick: usize,
}

#[derive(Clone, Debug)]
pub struct LineChange {
    pub(super) page: usize,
    pub(super) before: Option<String>,
    pub(super) after: Option<String>,
    pub(super) is_erased: bool,
    pub call: u64,
}

/// What happens at a path.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Write(String),
    /// Brings back the page that was deleted there.
    Revive(String),
    Keep,
    Delete,
    Move(Path),
    Line(Option<String>),
}

fn append(page: &str, text: &str, heading: Option<&str>) -> String {
    let heading = heading.map(|title| format!("## {title}"));
    let mut lines: Vec<_> = page.lines().collect();
    let mut at = lines.len();
    match heading.as_deref().map(|it| (it, lines.iter().position(|line| *line == it))) {
        Some((_, Some(start))) => {
            if let Some(next) = (start + 1..at).find(|at| lines[*at].starts_with('#')) {
                at = 1 + (start..next).rfind(|at| !lines[*at].is_empty()).unwrap();
            }
        }
        Some((heading, None)) => {
            lines.extend(lines.last().is_some_and(|line| !line.is_empty()).then_some(""));
            lines.push(heading);
            at = lines.len();
        }
        None => {}
    }
    let keeps_end = at < lines.len() && page.ends_with('\n');
    lines.insert(at, text);
    lines.join("\n") + if keeps_end { "\n" } else { "" }
}

impl Model {
    pub fn present(&self, path: Path) -> Option<&Version> {
        self.pages.get(path).map(|at| &self.history[*at])
    }

    pub(super) fn versions(&self, page: usize) -> impl DoubleEndedIterator<Item = &Version> {
        self.history.iter().filter(move |version| version.page == page)
    }

    /// The last that happened at a path up to a revision, or else so far.
    fn last_at(&self, path: Path, until: Option<u64>) -> Option<(usize, &Version)> {
        self.history.iter().enumerate().rfind(|(_, it)| {
            (it.path == path || it.from == Some(path))
                && until.is_none_or(|until| it.revision.is_some_and(|at| at <= until))
        })
    }

    pub(super) fn stood_at(&self, path: Path, revision: u64) -> Option<usize> {
        let last = self.last_at(path, Some(revision));
        last.filter(|(_, it)| it.path == path && !it.is_deletion).map(|(at, _)| at)
    }

    pub(super) fn deleted_at(&self, path: Path) -> Option<&Version> {
        self.last_at(path, None).map(|(_, last)| last).filter(|last| last.is_deletion)
    }

    pub(super) fn rules_at(&self, path: Path) -> Rules {
        self.rules.get(folder(path)).copied().unwrap_or_default()
    }

    pub(super) fn set_rules(&mut self, me: &str, at: Path, new: Rules, reset: bool) -> Outcome {
        check(self.manages(me, at), Forbidden)?;
        let old = if reset { Rules::default() } else { self.rules_at(at) };
        let require_leases = new.require_leases.or(old.require_leases);
        self.rules.insert(at, Rules { require_leases, max_bytes: new.max_bytes.or(old.max_bytes) });
        Ok(())
    }

    /// A page that is over its folder's limit may still shrink.
    pub(super) fn check_size(&self, path: Path, text: &str, old: Option<&Version>) -> Outcome {
        let limit = self.rules_at(path).max_bytes.unwrap_or(u32::MAX) as usize;
        check(text.len() <= limit.max(old.map_or(0, |old| old.text.len())), TooLarge)
    }

    pub(super) fn check_room(&self, to: Path, text: &str) -> Outcome {
        check(!self.pages.contains_key(to), Exists).and(self.check_size(to, text, None))
    }

    /// The one of these fences that is for a path, whether or not it is live.
    pub(super) fn fence_for(path: Path, fences: &[(Path, u64)]) -> Option<u64> {
        fences.iter().find(|held| held.0 == path).map(|held| held.1)
    }

    /// A manager's act needs no ownership.
    pub(super) fn gate(
        &self,
        me: &str,
        path: Path,
        fence: Option<u64>,
        creates: bool,
        is_act: bool,
    ) -> Outcome {
        let unleased = check(fence.is_some() || !self.leases.contains_key(path), LeaseHeld);
        if is_act && self.manages(me, path) {
            fence.map_or(unleased, |fence| self.check_holds(me, path, fence))?;
            return check(!self.in_pool(path), NotOwner);
        }
        fence.map(|fence| self.holder(me, path, fence)).transpose()?;
        self.check_owner(me, path, creates).and(unleased)?;
        check(fence.is_some() || self.rules_at(path).require_leases != Some(true), LeaseRequired)
    }

    /// The text that the page, or else an earlier one at its path, had at a revision.
    fn text_at(&self, me: &str, page: &Version, revision: u64) -> Outcome<String> {
        let own = self.versions(page.page).rfind(|it| it.revision.is_some_and(|at| at <= revision));
        let own = own.filter(|it| !it.is_deletion && self.reads(me, it.path));
        let other = self.stood_at(page.path, revision).map(|at| &self.history[at]);
        let version = own.or(other).ok_or(NotFound)?;
        check(!version.is_erased, Erased).map(|()| version.text.to_string())
    }

    /// What a change to this version comes to.
    pub(super) fn step(&self, me: &str, change: &Change, old: Option<&Version>) -> Outcome<Step> {
        let based = |version: Option<&Version>, base: u64| {
            check(version.ok_or(NotFound)?.revision == Some(base), Conflict)
        };
        let new = match change.edit {
            Edit::Create(ref text) => check(old.is_none(), Exists).map(|()| text.clone())?,
            Edit::Replace(ref text, base) => based(old, base).map(|()| text.clone())?,
            Edit::Append(ref text, heading) => append(old.map_or("", |it| &it.text), text, heading),
            Edit::Swap(ref from, ref to) => {
                let text = &old.ok_or(NotFound)?.text;
                match text.matches(from).count() {
                    1 => text.replace(from, to),
                    count => return Err(if count == 0 { NoMatch } else { ManyMatches }),
                }
            }
            Edit::Delete(base) => return based(old, base).map(|()| Step::Delete),
            Edit::Move(to, base) => return based(old, base).map(|()| Step::Move(to)),
            Edit::Revert(to, base) => {
                let page = old.or(self.deleted_at(change.path));
                based(page, base)?;
                self.text_at(me, page.unwrap(), to)?
            }
        };
        self.check_size(change.path, &new, old)?;
        Ok(match (old, &change.edit) {
            (Some(old), _) if *old.text == new => Step::Keep,
            (None, Edit::Revert(..)) => Step::Revive(new),
            _ => Step::Write(new),
        })
    }

    /// `accepting` has the caller's fences, if the commit is a proposal's.
    pub(super) fn commit(
        &mut self,
        me: &str,
        commit: &Commit,
        accepting: Option<&[(Path, u64)]>,
    ) -> Outcome {
        for change @ Change { path, edit, fence } in &commit.changes {
            let creates = matches!(edit, Edit::Create(_) | Edit::Append(..) | Edit::Revert(..));
            self.gate(me, path, *fence, creates, accepting.is_some())?;
            let step = self.step(me, change, self.present(path))?;
            if let Step::Move(to) = step {
                let fence = Self::fence_for(to, accepting.unwrap_or_default());
                self.gate(me, to, fence, true, accepting.is_some())?;
                self.check_room(to, &self.present(path).unwrap().text)?;
            }
            self.take(Some(me), path, step);
        }
        if let Some(promotion @ Promotion { path, line, .. }) = &commit.promotion {
            check(self.manages(me, path), Forbidden)?;
            self.check_promoted_page(promotion)?;
            check(line.is_some() || self.lines.contains_key(path), NotFound)?;
            self.take(None, path, Step::Line(line.clone()));
        }
        Ok(())
    }

    pub(super) fn check_promoted_page(&self, Promotion { path, base, .. }: &Promotion) -> Outcome {
        let page = self.present(path).ok_or(NotFound)?;
        check(base.is_none() || page.revision == *base, Conflict)
    }

    /// Takes a step that has been checked. The `writer` comes to own a page that nobody does.
    pub(super) fn take(&mut self, writer: Option<&str>, path: Path, step: Step) {
        let (at, old) = (self.history.len(), self.present(path).cloned());
        let written = |page: usize, text: String| Version {
            page,
            path,
            from: None,
            text: text.into(),
            written: at,
            is_deletion: false,
            is_erased: false,
            revision: None,
            call: 0,
            tick: 0,
        };
        let new = match step {
            Step::Keep => return,
            Step::Line(after) => return self.set_line(path, after),
            Step::Write(text) => written(old.map_or(at, |old| old.page), text),
            Step::Revive(text) => {
                self.notes.push("revived");
                written(self.deleted_at(path).unwrap().page, text)
            }
            Step::Delete => {
                self.set_line(path, None);
                Version { is_deletion: true, from: None, ..old.unwrap() }
            }
            Step::Move(to) => {
                let line = self.lines.remove(path);
                self.lines.extend(line.map(|line| (to, line)));
                self.end_lease(path);
                Version { path: to, from: Some(path), ..old.unwrap() }
            }
        };
        self.pages.remove(path);
        if !new.is_deletion {
            self.pages.insert(new.path, at);
            writer.into_iter().for_each(|me| self.take_if_free(me, new.path));
        }
        let (call, tick) = (self.deciding, self.ticks.len() - 1);
        self.history.push(Version { revision: None, call, tick, ..new });
    }

    fn set_line(&mut self, path: Path, after: Option<String>) {
        let before = self.lines.remove(path);
        self.lines.extend(after.clone().map(|line| (path, line)));
        if before.is_some() || after.is_some() {
            let (page, call) = (self.present(path).unwrap().page, self.deciding);
            self.line_changes.push(LineChange { page, before, after, is_erased: false, call });
        }
    }
}
