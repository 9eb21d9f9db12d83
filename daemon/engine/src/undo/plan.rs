//! What one step of an undo comes to, given the pages as they are now. A preview and an apply both
//! plan here. What others have changed since stays, and is reported as a conflict.

use std::sync::Arc;

use memhold_core::Result;
use memhold_core::events::{Event, EventId, How, Page, PageEvent, Promotion, Text};
use memhold_core::rules::{Change, Hashed, Kind, PromotionChange};
use memhold_core::state::Entry;
use memhold_model::markdown::cut;
use memhold_model::merge::changed_lines;
use memhold_model::weave::{Turns, Unwoven, Version, Weave};
use memhold_model::{Act, Base, Path, Reason, Refusal, Revision, Sha256, UndoAction};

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

fn change(path: &Path, kind: Kind, base: Option<Revision>) -> Option<Effect> {
    let base = base.map(Base::Revision);
    Some(Effect::Page(Change { path: path.clone(), kind, base, fence: None, done: false }))
}

/// A reason to leave a page as it is.
fn conflict(why: impl Into<String>) -> Refusal {
    Refusal::new(Reason::Conflict, why)
}

/// A page's versions from one of them to its latest. There is always at least one.
struct Versions(Vec<Arc<Entry>>);

impl Versions {
    fn events(&self) -> impl DoubleEndedIterator<Item = (&Entry, &PageEvent)> {
        self.0.iter().filter_map(|entry| Some((&**entry, entry.event.page()?)))
    }

    fn last(&self) -> Result<(&Entry, &PageEvent)> {
        let last = self.events().next_back();
        last.ok_or_else(|| Refusal::new(Reason::Damaged, "a page has no version"))
    }
}

pub(super) struct Planner<'a> {
    pub view: &'a View,
    pub selected: &'a Selected,
    pub pin: Option<Revision>,
    /// In a preview the earlier steps have not been applied, and have to be allowed for.
    pub is_preview: bool,
}

impl Planner<'_> {
    /// Gives the paths that a step's outcome depends on, and the outcome if there is anything to do
    /// or to report.
    pub fn plan(&self, step: &Step) -> Result<(Vec<Path>, Option<Planned>)> {
        let state = self.view.state();
        let first_of = |page: &EventId| self.selected.firsts.get(page).cloned();
        let (first, subject) = match step {
            Step::Text(page) => (first_of(page), None),
            Step::Place(entry) => {
                (entry.event.page().and_then(|event| first_of(&event.page.id)), Some(entry))
            }
            Step::Line(_, last) => match last.event.path() {
                Some(path) => (state.history.last_change(path, last.header.revision)?, Some(last)),
                None => (None, None),
            },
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
        let checked = planned.and_then(|planned| {
            if let Some(Planned { effect: Some(Effect::Page(_)), .. }) = planned {
                self.check_free(&history)?;
            }
            Ok(planned)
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
        for (entry, event) in history.events() {
            let at = entry.header.revision;
            let is_mine = event.act == Some(Act::Undo) && entry.header.actor.as_ref() == me;
            if self.pin.is_some_and(|pin| at > pin) && !is_mine {
                return Err(conflict(format!("it changed at revision {at}, after the preview")));
            }
        }
        let leases = &self.view.state().leases;
        let Some(lease) = leases.get(&history.last()?.1.page.path) else { return Ok(()) };
        Err(conflict(format!("it is leased to {}; wait, or break the lease", lease.agent)))
    }

    /// The page's text without the selected changes, or `None` if there would be no page.
    fn unwind(&self, history: &Versions) -> Result<Option<Unwoven>> {
        let state = self.view.state();
        let mut texts = VersionReader::new(&self.view.reads.texts);
        let mut read = |page: Option<&Page>| page.map(|page| texts.read(state, page)).transpose();
        let before = match history.events().next() {
            Some((_, first)) => read(state.history.version_before(first)?.as_ref())?,
            None => None,
        };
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
            let whole = |text: Text| Unwoven { text: String::clone(&text), conflicts: Vec::new() };
            return Ok(before.map(whole));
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
        let unwoven = weave.finish();
        let is_turned = turns.is_undone();
        let stays = if exists { !is_turned || !unwoven.text.trim().is_empty() } else { is_turned };
        Ok(stays.then_some(unwoven))
    }

    fn rewrite(
        path: &Path,
        action: UndoAction,
        old: &str,
        new: Unwoven,
        base: Option<Revision>,
    ) -> Planned {
        let (removed, restored) = changed_lines(old, &new.text);
        let mut item = UndoItem::new(path, action);
        (item.removed, item.restored) = (Lines::of(removed), Lines::of(restored));
        if !new.conflicts.is_empty() {
            item.conflict =
                Some("others have changed some of the lines since, and those stay".into());
            item.conflict_lines = Lines::of(new.conflicts);
        }
        let bytes = new.text.len();
        let whole = Hashed::changed_from(old, new.text);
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
        let mut changes = history.events().filter(|(_, event)| event.how != How::Move);
        let is_changed = changes.any(|(entry, _)| self.is_selected(entry));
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
        Ok(Some(Self::rewrite(&last.page.path, action, &old, new, Some(last.page.revision))))
    }

    /// The other page that stands at a path and will stay there.
    fn occupant(&self, path: &Path, page: &Page) -> Result<Option<Arc<Page>>> {
        let leaves = |other: &Page| self.is_preview && self.selected.arrivals.contains(&other.id);
        Ok(self.view.state().pages.get(path)?.filter(|other| other.id != page.id && !leaves(other)))
    }

    fn restore(&self, history: &Versions, deletion: &Entry) -> Result<Option<Planned>> {
        let (last, PageEvent { page, how, .. }) = history.last()?;
        let deletions = history.events().filter(|(_, event)| event.how == How::Delete);
        let latest = deletions.map(|(entry, _)| entry).rfind(|entry| self.is_selected(entry));
        if *how != How::Delete || latest.is_none_or(|entry| entry.id() != deletion.id()) {
            return Ok(None);
        }
        let Some(new) = self.unwind(history)? else { return Ok(None) };
        match self.occupant(&page.path, page)? {
            Some(other) if other.content.sha256 == Sha256::of(&new.text) => return Ok(None),
            Some(_) => return Err(conflict("it was deleted, and another page has its path now")),
            None => {}
        }
        // If another page has been there since, this one comes back as a new page.
        let latest = self.view.state().history.last_change(&page.path, self.view.revision())?;
        let base = latest.filter(|latest| latest.id() == last.id()).map(|_| page.revision);
        Ok(Some(Self::rewrite(&page.path, UndoAction::Restore, "", new, base)))
    }

    fn move_back(&self, history: &Versions, step: &Entry) -> Result<Option<Planned>> {
        // This finds the moves that still stand. An unselected move straight back cancels the move
        // before it. The first pass cancels only unselected moves, so that an undo that was itself
        // undone counts for nothing. The second cancels selected ones too.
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
        let (_, last) = history.last()?;
        let (_, event) = moves[at];
        let may_go = last.how == How::Delete
            || history.events().next().is_some_and(|(_, first)| first.how == How::Create);
        let is_there = if self.is_preview && may_go {
            self.unwind(history)?.is_some()
        } else {
            last.how != How::Delete
        };
        let Some(from) = event.from.as_ref().filter(|_| is_there) else { return Ok(None) };
        if moves[at + 1..].iter().any(|(entry, _)| !(self.is_preview && self.is_selected(entry))) {
            let why = format!("it was moved from {from}, and has been moved again since");
            return Err(conflict(why));
        }
        if self.occupant(from, &last.page)?.is_some() {
            let why = format!("it was moved from {from}, where there is another page now");
            return Err(conflict(why));
        }
        let (path, kind) = (&event.page.path, Kind::Move { to: from.clone(), to_fence: None });
        let item = UndoItem { to: Some(from.clone()), ..UndoItem::new(path, UndoAction::Move) };
        Ok(Some(Planned::new(item, change(path, kind, Some(last.page.revision)), 0)))
    }

    fn line(&self, history: &Versions, first: &Entry, last: &Entry) -> Result<Option<Planned>> {
        let (Event::Promotion(first), Event::Promotion(last)) = (&first.event, &last.event) else {
            return Ok(None);
        };
        let state = self.view.state();
        let (entry, PageEvent { page, how, .. }) = history.last()?;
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
        let mut item = UndoItem::new(&page.path, action);
        (item.removed, item.restored) = (lines(&now), lines(&line));
        let vouched = first.before.clone().map(|before| before.vouched);
        let owner_only = first.before.as_ref().is_some_and(|before| before.owner_only);
        let change =
            PromotionChange { path: page.path.clone(), line, base: None, vouched, owner_only };
        Ok(Some(Planned::new(item, Some(Effect::Line(change)), 0)))
    }
}
