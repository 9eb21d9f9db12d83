//! What one step of an undo comes to, given the pages as they are now. A preview and an apply both
//! plan here. What others have changed since stays, and is reported as a conflict.

use std::cell::OnceCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use memhold_core::Result;
use memhold_core::events::{Event, EventId, How, Page, PageEvent, Promotion, Text};
use memhold_core::rules::{Change, Hashed, Kind, PromotionChange};
use memhold_core::state::{Entry, VersionWalk, Window};
use memhold_core::tables::Order;
use memhold_model::markdown::cut;
use memhold_model::merge::changed_lines;
use memhold_model::weave::{Turns, Unwoven, Version, Weave};
use memhold_model::{Act, Base, Path, Reason, Refusal, Revision, Sha256, UndoAction};

use super::select::{Selected, Step};
use super::{Effect, Lines, Planned, UndoItem};
use crate::read::{View, keep};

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

/// A move that has not been taken back.
struct Move {
    id: EventId,
    is_selected: bool,
    from: Path,
    to: Path,
}

impl Move {
    /// Adds this move to those that stand, unless it is unselected and goes straight back.
    fn add_to(self, moves: &mut Vec<Self>, cancels_selected: bool) {
        let is_reversed = |earlier: &mut Self| {
            !self.is_selected
                && (cancels_selected || !earlier.is_selected)
                && earlier.from.as_str() == self.to.as_str()
        };
        if moves.pop_if(is_reversed).is_none() {
            moves.push(self);
        }
    }
}

/// What a page's versions come to, from one of them to its latest. A page can have a step for each
/// of its moves, so this is worked out once for them all.
struct Versions {
    first: Arc<Entry>,
    last: Arc<Entry>,
    /// The caller manages every path that they were at.
    are_managed: bool,
    /// A change other than a move is selected.
    is_changed: bool,
    /// The first version after the pin that this undo did not make.
    after_pin: Option<Revision>,
    last_selected_deletion: Option<EventId>,
    /// These are in order.
    moves: Vec<Move>,
    /// How many of the last moves are selected.
    selected_moves: usize,
    /// Whether there is a page without the selected changes.
    remains: OnceCell<Result<bool>>,
}

impl Versions {
    fn last(&self) -> Result<(&Entry, &PageEvent)> {
        let event = self.last.event.page();
        Ok((
            &self.last,
            event.ok_or_else(|| Refusal::new(Reason::Damaged, "a page has no version"))?,
        ))
    }
}

pub(super) struct Planner<'a> {
    view: &'a View,
    selected: &'a Selected,
    pin: Option<Revision>,
    /// In a preview the earlier steps have not been applied, and have to be allowed for.
    is_preview: bool,
    /// The versions that steps have needed so far, by the first of them.
    known: HashMap<EventId, Rc<Versions>>,
}

impl<'a> Planner<'a> {
    pub fn new(
        view: &'a View,
        selected: &'a Selected,
        pin: Option<Revision>,
        is_preview: bool,
    ) -> Self {
        Self { view, selected, pin, is_preview, known: HashMap::new() }
    }

    /// Gives the paths that a step's outcome depends on, and the outcome if there is anything to do
    /// or to report.
    pub fn plan(&mut self, step: &Step) -> Result<(Vec<Path>, Option<Planned>)> {
        let (state, selected) = (self.view.state(), self.selected);
        let entry = |id: &EventId| {
            let missing = || Refusal::new(Reason::Damaged, format!("event {id} is missing"));
            state.history.entry(*id)?.ok_or_else(missing)
        };
        let first_of = |page: &EventId| selected.firsts.get(page).map(entry).transpose();
        let (first, subject) = match step {
            Step::Text(page) => (first_of(page)?, None),
            Step::Place { page, event } => (first_of(page)?, Some(entry(event)?)),
            Step::Line(_, last) => {
                let last = entry(last)?;
                let version = |path| state.history.last_change(path, last.header.revision);
                (last.event.path().map(version).transpose()?.flatten(), Some(last.clone()))
            }
        };
        let Some(first) = first else { return Ok((Vec::new(), None)) };
        let history = self.versions_from(first)?;
        if !history.are_managed {
            let why = "the page has also been at a path that you do not manage";
            let path = history.first.event.path().filter(|_| matches!(step, Step::Text(_)));
            return Ok((Vec::new(), path.map(|path| Planned::skip(path, why.into()))));
        }

        let now = &history.last()?.1.page.path;
        let paths =
            subject.iter().flat_map(|entry| entry.event.paths()).chain([now]).cloned().collect();
        let planned = match (step, &subject) {
            (Step::Line(first, _), Some(last)) => self.line(&history, &*entry(first)?, last),
            (_, Some(entry)) if entry.event.kind() == How::Move.kind() => {
                self.move_back(&history, entry)
            }
            (_, Some(entry)) => self.restore(&history, entry),
            (_, None) => self.text(&history),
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

    fn versions_from(&mut self, first: Arc<Entry>) -> Result<Rc<Versions>> {
        if let Some(known) = self.known.get(&first.id()) {
            return Ok(known.clone());
        }
        let (rights, me) = (self.view.rights()?, Some(&self.view.caller.actor));
        let mut all = Versions {
            first: first.clone(),
            last: first.clone(),
            are_managed: true,
            is_changed: false,
            after_pin: None,
            last_selected_deletion: None,
            moves: Vec::new(),
            selected_moves: 0,
            remains: OnceCell::new(),
        };
        for entry in self.view.state().history.versions_from(first) {
            let entry = entry?;
            let Some(event) = entry.event.page() else { continue };
            for path in entry.event.paths() {
                all.are_managed = all.are_managed && rights.manages(path)?;
            }
            let (id, is_selected) = (entry.id(), self.is_selected(&entry));
            let is_mine = event.act == Some(Act::Undo) && entry.header.actor.as_ref() == me;
            if self.pin.is_some_and(|pin| id.revision > pin) && !is_mine {
                all.after_pin.get_or_insert(id.revision);
            }
            if let Some(from) = event.from.clone() {
                // At first only unselected moves cancel, so that an undo that was itself undone
                // counts for nothing.
                Move { id, is_selected, from, to: event.page.path.clone() }
                    .add_to(&mut all.moves, false);
            } else if is_selected {
                all.is_changed = true;
                if event.how == How::Delete {
                    all.last_selected_deletion = Some(id);
                }
            }
            all.last = entry;
        }
        for standing in std::mem::take(&mut all.moves) {
            standing.add_to(&mut all.moves, true);
        }
        all.selected_moves = all.moves.iter().rev().take_while(|it| it.is_selected).count();
        let all = Rc::new(all);
        self.known.insert(all.first.id(), all.clone());
        Ok(all)
    }

    /// Checks that the page has no lease, and has not changed since the pin except by this undo.
    fn check_free(&self, history: &Versions) -> Result<()> {
        if let Some(at) = history.after_pin {
            return Err(conflict(format!("it changed at revision {at}, after the preview")));
        }
        let (state, path) = (self.view.state(), &history.last()?.1.page.path);
        if let Some(lease) = state.leases.get(path) {
            return Err(conflict(format!(
                "it is leased to {}; wait, or break the lease",
                lease.agent
            )));
        }
        // The preview skipped a page that was leased then, so it has not shown what would happen to it.
        let Some(pin) = self.pin else { return Ok(()) };
        let since_pin = Window::new(pin, state.revision());
        for entry in state.history.entries_at(path, false, since_pin, Order::Ascending) {
            if matches!(&entry?.event, Event::LeaseEnded(lease, _) if lease.fence.0 <= pin.0) {
                return Err(conflict("it was leased at the preview, which therefore skipped it"));
            }
        }
        Ok(())
    }

    fn kind_of(&self, entry: &Entry) -> Version {
        match entry.event.page() {
            _ if self.is_selected(entry) => Version::Undone,
            Some(PageEvent { act: Some(Act::Undo), .. } | PageEvent { how: How::Revert, .. }) => {
                Version::Reversal
            }
            Some(PageEvent { under_heading: true, .. }) => Version::KeptUnderHeading,
            _ => Version::Kept,
        }
    }

    /// Gives the versions that changed the text, and whether each ends a run. Of a run of selected
    /// versions, or of others' appends, only the end matters to the weave.
    fn runs(&self, history: &Versions) -> impl Iterator<Item = Result<(Arc<Entry>, bool)>> {
        let how = |entry: &Entry| entry.event.page().map(|event| event.how);
        let versions = self.view.state().history.versions_from(history.first.clone());
        let mut versions =
            keep(versions, move |entry| Ok(how(entry) != Some(How::Move))).peekable();
        std::iter::from_fn(move || {
            Some(versions.next()?.map(|one| {
                let goes_on = matches!(versions.peek(), Some(Ok(next))
                    if self.kind_of(&one) == self.kind_of(next)
                        && (self.is_selected(&one) || [how(&one), how(next)] == [Some(How::Append); 2]));
                (one, !goes_on)
            }))
        })
    }

    /// The page's text without the selected changes, or `None` if there would be no page.
    fn unwind(&self, history: &Versions) -> Result<Option<Unwoven>> {
        let state = self.view.state();
        let mut walk = VersionWalk::new(state, &*self.view.reads.texts);
        // This is the content that the walk is at.
        let mut reached = None;
        if let Some(first) = history.first.event.page()
            && let Some(before) = state.history.version_before(first)?
        {
            walk.go_to_page(&before)?;
            reached = Some(before.content.text);
        }
        let mut exists = reached.is_some();
        let ends = keep(self.runs(history), |(_, is_end)| Ok(*is_end)).take(2);
        if matches!(&ends.collect::<Result<Vec<_>>>()?[..], [(only, _)] if self.is_selected(only)) {
            let text = String::clone(walk.text());
            return Ok(exists.then_some(Unwoven { text, conflicts: Vec::new() }));
        }

        let (mut weave, mut turns) = (Weave::new(walk.text()), Turns::default());
        let (mut versions, mut queue) = (self.runs(history), VecDeque::new());
        while let Some((entry, is_end)) =
            walk.next_of(&mut queue, &mut versions, |(entry, _)| Some(entry))?
        {
            let event = entry.event.page().filter(|event| event.how != How::Delete);
            // Following a run's splices is cheaper than reading its end whole.
            let follows =
                |event: &PageEvent| event.splice.is_some_and(|it| Some(it.base) == reached);
            if let Some(event) = event.filter(|event| is_end || follows(event)) {
                walk.go_to(event)?;
                reached = Some(event.page.content.text);
            }
            if !is_end {
                continue;
            }
            if std::mem::replace(&mut exists, event.is_some()) != exists {
                turns.add(self.kind_of(&entry));
            }
            weave.add(if exists { walk.text() } else { "" }, self.kind_of(&entry));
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
        if last.how == How::Delete || !history.is_changed {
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
        if *how != How::Delete || history.last_selected_deletion != Some(deletion.id()) {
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
        let Ok(at) = history.moves.binary_search_by_key(&step.id(), |standing| standing.id) else {
            return Ok(None);
        };
        let (_, last) = history.last()?;
        let Move { from, to: path, .. } = &history.moves[at];
        let may_go = last.how == How::Delete
            || history.first.event.page().is_some_and(|first| first.how == How::Create);
        let is_there = if self.is_preview && may_go {
            history.remains.get_or_init(|| Ok(self.unwind(history)?.is_some())).clone()?
        } else {
            last.how != How::Delete
        };
        if !is_there {
            return Ok(None);
        }
        let later_moves = history.moves.len() - at - 1;
        if later_moves > if self.is_preview { history.selected_moves } else { 0 } {
            let why = format!("it was moved from {from}, and has been moved again since");
            return Err(conflict(why));
        }
        if self.occupant(from, &last.page)?.is_some() {
            let why = format!("it was moved from {from}, where there is another page now");
            return Err(conflict(why));
        }
        let kind = Kind::Move { to: from.clone(), to_fence: None };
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
