//! What one step of an undo comes to, given the pages as they are now.

use std::sync::Arc;

use memhold_core::Result;
use memhold_core::events::{Event, EventId, How, Page, PageEvent, Promotion, Text};
use memhold_core::rules::{Change, Hashed, Kind, PromotionChange};
use memhold_core::state::Entry;
use memhold_model::markdown::cut;
use memhold_model::merge::changed_lines;
use memhold_model::weave::{Turns, Unwoven, Version, Weave};
use memhold_model::{Act, Base, Path, Reason, Refusal, Revision, UndoAction};

use super::select::{Selected, Step};
use super::{Effect, Lines, Planned, UndoItem};
use crate::base::VersionReader;
use crate::read::View;

/// What one list of lines may take of a reply.
const LISTED_BYTES: usize = 256 << 10;
const LINE_BYTES: usize = 4 << 10;

impl Lines {
    fn of(lines: Vec<String>) -> Self {
        let (count, mut bytes) = (lines.len(), 0);
        let listed = lines.iter().map(|line| cut(line, LINE_BYTES).to_owned()).take_while(|line| {
            bytes += line.len() + 4;
            bytes <= LISTED_BYTES
        });
        Self { listed: listed.collect(), count }
    }
}

impl Planned {
    fn new(item: UndoItem, effect: Option<Effect>, text_bytes: usize) -> Self {
        let paths = item.path.as_str().len() + item.to.as_ref().map_or(0, |to| to.as_str().len());
        Self { bytes: text_bytes + paths, item, effect }
    }
}

fn change(path: &Path, kind: Kind, base: Option<Revision>) -> Option<Effect> {
    let base = base.map(Base::Revision);
    Some(Effect::Page(Change { path: path.clone(), kind, base, fence: None, done: false }))
}

/// A reason to leave a page as it is.
fn conflict(why: impl Into<String>) -> Refusal {
    Refusal::new(Reason::Conflict, why)
}

/// A page's versions from one of them to its latest. Never empty.
struct Versions(Vec<Arc<Entry>>);

impl Versions {
    fn events(&self) -> impl DoubleEndedIterator<Item = (&Entry, &PageEvent)> {
        self.0.iter().filter_map(|entry| Some((&**entry, entry.event.page()?)))
    }

    fn last(&self) -> Result<(&Entry, &PageEvent)> {
        self.events()
            .next_back()
            .ok_or_else(|| Refusal::new(Reason::Damaged, "a page has no version"))
    }
}

pub(super) struct Planner<'a> {
    pub view: &'a View,
    pub selected: &'a Selected,
    pub pin: Option<Revision>,
    /// If so, the earlier steps have not been applied, and have to be allowed for.
    pub is_preview: bool,
}

impl Planner<'_> {
    /// Also returns the paths that the outcome depends on.
    pub fn plan(&self, step: &Step) -> Result<(Vec<Path>, Option<Planned>)> {
        let state = self.view.state();
        let first_of = |page: &EventId| self.selected.firsts.get(page).cloned();
        let (first, subject) = match step {
            Step::Text(page) => (first_of(page), None),
            Step::Place(entry) => {
                (entry.event.page().and_then(|event| first_of(&event.page.id)), Some(entry))
            }
            Step::Line(_, last) => {
                let path = last
                    .event
                    .path()
                    .map(|path| state.history.last_change(path, last.header.revision));
                (path.transpose()?.flatten(), Some(last))
            }
        };
        let Some(first) = first else { return Ok((Vec::new(), None)) };
        let history = Versions(state.history.versions_from(first.clone())?);
        let rights = self.view.rights()?;
        for path in history.0.iter().flat_map(|entry| entry.event.paths()) {
            if !rights.manages(path)? {
                let why = "the page has also been at a path that you do not manage";
                let path = first.event.path().filter(|_| matches!(step, Step::Text(_)));
                return Ok((Vec::new(), path.map(|path| Planned::skip(path, why.into()))));
            }
        }

        let now = &history.last()?.1.page.path;
        let paths =
            subject.iter().flat_map(|entry| entry.event.paths()).chain([now]).cloned().collect();
        let planned = match step {
            Step::Text(_) => self.text(&history),
            Step::Place(entry) if entry.event.kind() == How::Move.kind() => {
                self.move_back(&history, entry)
            }
            Step::Place(entry) => self.restore(&history, entry),
            Step::Line(first, last) => self.line(&history, first, last),
        };
        let checked = planned.and_then(|planned| match planned {
            Some(Planned { effect: Some(Effect::Page(_)), .. }) => {
                self.check_free(&history).map(|()| planned)
            }
            planned => Ok(planned),
        });
        match checked {
            Err(why) if matches!(why.reason, Reason::Conflict | Reason::Erased) => {
                Ok((paths, Some(Planned::skip(now, why.message.clone()))))
            }
            planned => Ok((paths, planned?)),
        }
    }

    fn is_selected(&self, entry: &Entry) -> bool {
        self.selected.events.contains(&entry.id())
    }

    /// Checks that the page has no lease, and has not changed since the pin except by this undo.
    fn check_free(&self, history: &Versions) -> Result<()> {
        let me = Some(&self.view.caller.actor);
        let is_mine = |entry: &Entry, event: &PageEvent| {
            event.act == Some(Act::Undo) && entry.header.actor.as_ref() == me
        };
        let mut later = history
            .events()
            .filter(|(entry, _)| self.pin.is_some_and(|pin| entry.header.revision > pin));
        if let Some((entry, _)) = later.find(|(entry, event)| !is_mine(entry, event)) {
            return Err(conflict(format!(
                "it changed at revision {}, after the preview",
                entry.header.revision
            )));
        }
        match self.view.state().leases.get(&history.last()?.1.page.path) {
            Some(lease) => {
                Err(conflict(format!("it is leased to {}; wait, or break the lease", lease.agent)))
            }
            None => Ok(()),
        }
    }

    /// The page's text without the selected changes, or `None` if there would be no page.
    fn unwind(&self, history: &Versions) -> Result<Option<Unwoven>> {
        let state = self.view.state();
        let mut texts = VersionReader::new(&self.view.reads.texts);
        let mut read = |page: Option<&Page>| page.map(|page| texts.read(state, page)).transpose();
        let before = history
            .events()
            .next()
            .map_or(Ok(None), |(_, first)| state.history.version_before(first))?;
        let before = read(before.as_ref())?;
        let versions: Vec<_> =
            history.events().filter(|(_, event)| event.how != How::Move).collect();
        let kind = |(entry, event): &(&Entry, &PageEvent)| match event {
            _ if self.is_selected(entry) => Version::Undone,
            PageEvent { act: Some(Act::Undo), .. } | PageEvent { how: How::Revert, .. } => {
                Version::Reversal
            }
            PageEvent { under_heading: true, .. } => Version::KeptUnderHeading,
            _ => Version::Kept,
        };
        // Of a run of selected versions, or of others' appends, only the end matters.
        let runs = versions.chunk_by(|one, next| {
            let are_appends = one.1.how == How::Append && next.1.how == How::Append;
            kind(one) == kind(next) && (are_appends || kind(one) == Version::Undone)
        });
        let ends: Vec<_> = runs.filter_map(<[_]>::last).collect();
        if matches!(ends[..], [(entry, _)] if self.is_selected(entry)) {
            return Ok(
                before.map(|text| Unwoven { text: String::clone(&text), conflicts: Vec::new() })
            );
        }

        let mut weave = Weave::new(before.as_deref().map_or("", String::as_str));
        let (mut exists, mut turns) = (before.is_some(), Turns::default());
        for version @ (_, event) in ends {
            let text = read((event.how != How::Delete).then_some(&event.page))?;
            if std::mem::replace(&mut exists, text.is_some()) != exists {
                turns.add(kind(version));
            }
            weave.add(&text.unwrap_or_default(), kind(version));
        }
        let (unwoven, is_turned) = (weave.finish(), turns.is_undone());
        let stays = if exists { !is_turned || !unwoven.text.trim().is_empty() } else { is_turned };
        Ok(stays.then_some(unwoven))
    }

    fn rewrite(
        &self,
        path: &Path,
        action: UndoAction,
        old: &str,
        new: Unwoven,
        base: Option<Revision>,
    ) -> Planned {
        let (removed, restored) = changed_lines(old, &new.text);
        let mut item = UndoItem {
            removed: Lines::of(removed),
            restored: Lines::of(restored),
            ..UndoItem::new(path, action)
        };
        if !new.conflicts.is_empty() {
            item.conflict =
                Some("others have changed some of the lines since, and those stay".into());
            item.conflict_lines = Lines::of(new.conflicts);
        }
        let (bytes, whole) = (new.text.len(), Hashed::changed_from(old, new.text));
        let effect = match (action, base) {
            (UndoAction::Skip, _) => None,
            (UndoAction::Delete, _) => change(path, Kind::Delete, base),
            (_, Some(_)) => change(path, Kind::Replace(whole), base),
            (_, None) => change(path, Kind::Create(whole), None),
        };
        Planned::new(item, effect, bytes)
    }

    fn text(&self, history: &Versions) -> Result<Option<Planned>> {
        let (_, last) = history.last()?;
        let is_changed = history
            .events()
            .any(|(entry, event)| event.how != How::Move && self.is_selected(entry));
        if last.how == How::Delete || !is_changed {
            return Ok(None);
        }
        let (new, old) = (self.unwind(history)?, self.view.text(&last.page)?);
        let action = match &new {
            None => UndoAction::Delete,
            Some(new) if new.text != *old => UndoAction::Rewrite,
            Some(new) if new.conflicts.is_empty() => return Ok(None),
            Some(_) => UndoAction::Skip,
        };
        let new = new.unwrap_or(Unwoven { text: String::new(), conflicts: Vec::new() });
        Ok(Some(self.rewrite(&last.page.path, action, &old, new, Some(last.page.revision))))
    }

    /// The other page that stands at a path and will stay there.
    fn occupant(&self, path: &Path, page: &Page) -> Result<Option<Arc<Page>>> {
        let leaves = |other: &Page| self.is_preview && self.selected.arrivals.contains(&other.id);
        Ok(self.view.state().pages.get(path)?.filter(|other| other.id != page.id && !leaves(other)))
    }

    fn restore(&self, history: &Versions, deletion: &Entry) -> Result<Option<Planned>> {
        let (last, PageEvent { page, how, .. }) = history.last()?;
        let latest = history
            .events()
            .rfind(|(entry, event)| event.how == How::Delete && self.is_selected(entry));
        let is_due =
            *how == How::Delete && latest.is_some_and(|(entry, _)| entry.id() == deletion.id());
        let new = if is_due { self.unwind(history)? } else { None };
        let Some(new) = new else { return Ok(None) };
        match self.occupant(&page.path, page)? {
            Some(other) if other.content.sha256 == memhold_model::Sha256::of(&new.text) => {
                return Ok(None);
            }
            Some(_) => return Err(conflict("it was deleted, and another page has its path now")),
            None => {}
        }
        // If another page has been there since, it comes back as a new page.
        let latest = self.view.state().history.last_change(&page.path, self.view.revision())?;
        let base = latest.filter(|latest| latest.id() == last.id()).map(|_| page.revision);
        Ok(Some(self.rewrite(&page.path, UndoAction::Restore, "", new, base)))
    }

    fn move_back(&self, history: &Versions, step: &Entry) -> Result<Option<Planned>> {
        // The moves that stand. Another's move straight back cancels one: first another's, so that
        // an undo that was itself undone counts for nothing, and then a selected one.
        let mut moves: Vec<_> =
            history.events().filter(|(_, event)| event.how == How::Move).collect();
        for cancels_selected in [false, true] {
            for (entry, event) in std::mem::take(&mut moves) {
                let is_reversed = |(earlier, last): &mut (&Entry, &PageEvent)| {
                    !self.is_selected(entry)
                        && (cancels_selected || !self.is_selected(earlier))
                        && last.from.as_ref().map(Path::as_str) == Some(event.page.path.as_str())
                };
                if moves.pop_if(is_reversed).is_none() {
                    moves.push((entry, event));
                }
            }
        }
        let Some(at) = moves.iter().position(|(entry, _)| entry.id() == step.id()) else {
            return Ok(None);
        };
        let ((_, last), (_, event)) = (history.last()?, moves[at]);
        let may_go = last.how == How::Delete
            || history.events().next().is_some_and(|(_, first)| first.how == How::Create);
        let is_there = if self.is_preview && may_go {
            self.unwind(history)?.is_some()
        } else {
            last.how != How::Delete
        };
        let Some(from) = event.from.as_ref().filter(|_| is_there) else { return Ok(None) };
        if moves[at + 1..].iter().any(|(entry, _)| !(self.is_preview && self.is_selected(entry))) {
            return Err(conflict(format!(
                "it was moved from {from}, and has been moved again since"
            )));
        }
        if self.occupant(from, &last.page)?.is_some() {
            return Err(conflict(format!(
                "it was moved from {from}, where there is another page now"
            )));
        }
        let (path, kind) = (&event.page.path, Kind::Move { to: from.clone(), to_fence: None });
        let item = UndoItem { to: Some(from.clone()), ..UndoItem::new(path, UndoAction::Move) };
        Ok(Some(Planned::new(item, change(path, kind, Some(last.page.revision)), 0)))
    }

    fn line(&self, history: &Versions, first: &Entry, last: &Entry) -> Result<Option<Planned>> {
        let (Event::Promotion(first), Event::Promotion(last)) = (&first.event, &last.event) else {
            return Ok(None);
        };
        let (state, (entry, PageEvent { page, how, .. })) = (self.view.state(), history.last()?);
        if *how == How::Delete && !(self.is_preview && self.is_selected(entry)) {
            return Ok(None);
        }
        let purge = state.erasures.page_purges.get(page.id);
        let rights = self.view.rights()?;
        let text = |promotion: Option<&Promotion>| match promotion {
            Some(Promotion { vouched, .. }) if !rights.reads(&vouched.path)? => {
                Err(conflict("its promoted line is from a path that you may not read"))
            }
            Some(Promotion { line, .. }) if purge.is_some_and(|purge| *line < purge.event) => {
                Err(conflict("its promoted line was purged"))
            }
            known => known.map(|it| self.view.stored(it.line)).transpose(),
        };
        let now = text(state.promotions.get(&page.path).filter(|_| *how != How::Delete))?;
        let line = text(first.before.as_ref())?;
        if now == line {
            return Ok(None);
        }
        if now != text(last.after.as_ref())? {
            return Err(conflict("its promoted line has been changed again since"));
        }
        let lines =
            |line: &Option<Text>| Lines::of(line.iter().map(|line| String::clone(line)).collect());
        let action = if line.is_some() { UndoAction::Promote } else { UndoAction::Demote };
        let item = UndoItem {
            removed: lines(&now),
            restored: lines(&line),
            ..UndoItem::new(&page.path, action)
        };
        let vouched = first.before.clone().map(|before| before.vouched);
        let owner_only = first.before.as_ref().is_some_and(|before| before.owner_only);
        let change =
            PromotionChange { path: page.path.clone(), line, base: None, vouched, owner_only };
        Ok(Some(Planned::new(item, Some(Effect::Line(change)), 0)))
    }
}
