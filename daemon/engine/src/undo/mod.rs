//! Undoing what a session, an agent or a commit did.
//!
//! The selected changes give a fixed list of steps (`select.rs`). Each step is planned against the
//! pages as they are now (`plan.rs`), so one that has been done comes to nothing, and an undo that
//! was cut short can be run again. One call previews a part of the list, or applies it as one
//! commit.

mod plan;
mod select;

use std::collections::HashSet;
use std::time::Duration;

use memhold_core::Result;
use memhold_core::events::{Event, Record, RequestId};
use memhold_core::rules::{Caller, Change, Command, Commit, PromotionChange, commit_message};
use memhold_model::{Act, Path, Reason, Refusal, Revision, UndoAction, limits};

use self::plan::Planner;
use self::select::Selected;
pub use self::select::Selection;
use crate::admit::first_try;
use crate::base::unknown;
use crate::handle::Engine;
use crate::read::{Cursor, Size, View};

/// How often a part is planned again because a page changed under it.
const REPLANS: usize = 8;

/// What happens, or cannot happen, to one page.
#[derive(Clone)]
pub struct UndoItem {
    pub path: Path,
    pub action: UndoAction,
    /// The path to which a move takes the page.
    pub to: Option<Path>,
    pub removed: Lines,
    pub restored: Lines,
    /// What could not be undone, and the lines that stay because of it.
    pub conflict: Option<String>,
    pub conflict_lines: Lines,
}

/// As many lines as suit a reply, and a count of them all.
#[derive(Clone, Default)]
pub struct Lines {
    pub listed: Vec<String>,
    pub count: usize,
}

#[derive(Clone)]
enum Effect {
    Page(Change),
    Line(PromotionChange),
}

#[derive(Clone)]
struct Planned {
    item: UndoItem,
    effect: Option<Effect>,
    /// How much its change counts against the limit on a commit.
    bytes: usize,
}

pub struct Undone {
    pub items: Vec<UndoItem>,
    /// Later changes are not selected. Give it as the pin to apply just what was previewed.
    pub as_of: Revision,
    pub commit: Option<Revision>,
    pub next_cursor: Cursor,
}

#[derive(Clone)]
pub struct Undo {
    pub selection: Selection,
    /// The undo selects nothing after this revision, and leaves alone the pages that have changed
    /// since.
    pub pin: Option<Revision>,
    pub cursor: Cursor,
    pub size: Size<UndoItem>,
}

struct Plan {
    planned: Vec<Planned>,
    as_of: Revision,
    next_cursor: Cursor,
}

/// The refusal by which the log remembers a retry that found nothing to do. Its caller is told of a
/// success.
fn changed_nothing() -> Refusal {
    Refusal::new(Reason::Conflict, "this part of the undo changed nothing")
}

impl Undo {
    /// Reads the cursor: the revision that the selection is as of, a revision before the first
    /// selected change, and the next step.
    fn place(&self, view: &View) -> Result<(Revision, Revision, usize)> {
        let start = (self.pin.unwrap_or(view.revision()), Revision(0), 0);
        let (as_of, since, step) = self.cursor.read()?.unwrap_or(start);
        let known = view.state().history.check_cursor(as_of);
        known.map_err(|why| why.with_hint("preview the undo again"))?;
        Ok((as_of, since, step))
    }

    fn plan(&self, view: &View, is_preview: bool, steps: usize) -> Result<Plan> {
        let (as_of, since, first) = self.place(view)?;
        self.plan_of(
            view,
            &self.selection.select(view, since, as_of)?,
            (as_of, first),
            is_preview,
            steps,
        )
    }

    fn plan_of(
        &self,
        view: &View,
        selected: &Selected,
        (as_of, first): (Revision, usize),
        is_preview: bool,
        steps: usize,
    ) -> Result<Plan> {
        let mut planner = Planner::new(view, selected, self.pin, is_preview);
        let (mut planned, mut bytes, mut named) = (Vec::new(), 0, HashSet::new());
        for (at, step) in selected.steps.iter().enumerate().skip(first) {
            let (paths, next) = planner.plan(step)?;
            bytes += next.as_ref().map_or(0, |next| next.bytes.max((self.size)(&next.item)));
            // A step at a path that this commit already changes must see how that came out.
            let must_wait = !is_preview && paths.iter().any(|path| named.contains(path));
            let is_full = at - first == steps || bytes > limits::COMMIT_BYTES;
            if must_wait || (is_full && at > first) {
                let next_cursor = Cursor::of(&[&as_of, &selected.since, &at]);
                return Ok(Plan { planned, as_of, next_cursor });
            }
            if next.as_ref().is_some_and(|next| next.effect.is_some()) {
                named.extend(paths);
            }
            planned.extend(next);
        }
        Ok(Plan { planned, as_of, next_cursor: Cursor::default() })
    }

    /// Says what the undo would do, and looks at no more than this many steps.
    pub fn preview(&self, view: &View, steps: usize) -> Result<Undone> {
        Ok(self.plan(view, true, steps)?.finish(None))
    }

    /// Gives the same steps as [`Self::preview`], but reads no more of the log than those need. So it may
    /// not notice that the undo is over the limit, for which applying it is still refused.
    pub fn preview_quickly(&self, view: &View, steps: usize) -> Result<Undone> {
        let (as_of, since, first) = self.place(view)?;
        match self.selection.select_start(view, (since, as_of), first.saturating_add(steps))? {
            Some(start) => {
                Ok(self.plan_of(view, &start, (as_of, first), true, steps)?.finish(None))
            }
            None => self.preview(view, steps),
        }
    }

    /// Answers a retry, given the record of the earlier try if that changed anything. The cursor
    /// goes over the same steps again, which are now done.
    fn recall(&self, view: &View, record: Option<&Record>) -> Result<Undone> {
        let (mut as_of, since, step) = self.place(view)?;
        let mut items = Vec::new();
        if let Some(record) = record {
            as_of = as_of.min(view.state().history.revision_preceding(record.header.revision)?);
            items.extend(record.events.iter().filter_map(UndoItem::recalled));
        }
        let commit = record.map(|record| record.header.revision);
        Ok(Undone { items, as_of, commit, next_cursor: Cursor::of(&[&as_of, &since, &step]) })
    }

    /// Applies the next part of the undo as one commit.
    pub async fn apply(
        self,
        engine: &Engine,
        caller: Caller,
        message: String,
        id: Option<RequestId>,
        age: Duration,
    ) -> Result<Undone> {
        commit_message(message.clone())?;
        let (undo, first_id) = (self.clone(), id.clone());
        let begin = move |view: &View| match view.first_outcome(first_id.as_ref(), age) {
            Ok(None) => Ok(Begun::Planned(undo.plan(view, false, limits::COMMIT_CHANGES))),
            Ok(Some(record)) => undo.recall(view, Some(&record)).map(Begun::Earlier),
            Err(why) if why == changed_nothing() => undo.recall(view, None).map(Begun::Earlier),
            Err(why) => Err(why),
        };
        let tried = match engine.read(&caller, begin).await? {
            Begun::Earlier(undone) => return Ok(undone),
            Begun::Planned(Ok(plan)) => self.try_apply(engine, plan, &caller, &message, &id).await,
            Begun::Planned(Err(why)) => Err(why),
        };
        let why = match &tried {
            Ok(undone) if undone.commit.is_some() => return tried,
            Ok(_) => changed_nothing(),
            // The plan was refused before the core saw it, and only the core can log that.
            Err(why) if why.reason == Reason::Forbidden && age.is_zero() => {
                let command = Command::Refuse("undo", why.clone());
                let _ = engine.submit(first_try(&caller, command, None), 0)?.await;
                return tried;
            }
            Err(why) => why.clone(),
        };
        let settled = engine.0.admission.settle(caller.clone(), (id, age), "undo", why.clone());
        let record = match settled.await {
            Ok(record) => Some(record),
            Err(settled) if settled == why => return tried,
            Err(settled) if settled == changed_nothing() => None,
            Err(settled) => return Err(settled),
        };
        let is_applied = record.is_some();
        let undone = engine.read(&caller, move |view| self.recall(view, record.as_deref())).await;
        // The record may be this try's own, so a failure to describe it must not pass for "not applied".
        undone.map_err(|why| if is_applied { unknown() } else { why })
    }

    async fn try_apply(
        &self,
        engine: &Engine,
        mut part: Plan,
        caller: &Caller,
        message: &str,
        id: &Option<RequestId>,
    ) -> Result<Undone> {
        let mut replans = 0;
        loop {
            let Some((commit, bytes)) = part.commit(message)? else {
                return Ok(part.finish(None));
            };
            let request = first_try(caller, Command::Commit(commit), id.clone());
            match engine.submit(request, bytes)?.await {
                Ok(record) => return Ok(part.finish(Some(record.header.revision))),
                Err(why) if why.reason == Reason::Conflict && replans < REPLANS => {
                    let undo = self.clone();
                    let plan = move |view: &View| undo.plan(view, false, limits::COMMIT_CHANGES);
                    part = engine.read(caller, plan).await?;
                    replans += 1;
                }
                Err(why) => part.skip(why)?,
            }
        }
    }
}

/// What the first look at a request to undo finds.
enum Begun {
    /// The request is a retry, and this is what its first try did.
    Earlier(Undone),
    Planned(Result<Plan>),
}

impl Plan {
    fn commit(&self, message: &str) -> Result<Option<(Commit, usize)>> {
        let (mut changes, mut lines) = (Vec::new(), Vec::new());
        for effect in self.planned.iter().filter_map(|planned| planned.effect.clone()) {
            match effect {
                Effect::Page(change) => changes.push(change),
                Effect::Line(change) => lines.push(change),
            }
        }
        let bytes = self.planned.iter().map(|planned| planned.bytes).sum();
        if changes.is_empty() && lines.is_empty() {
            return Ok(None);
        }
        Ok(Some((Commit::of(changes, lines, message.into(), Some(Act::Undo))?, bytes)))
    }

    /// Leaves out the page that a refusal is about, so that it does not stop the others.
    fn skip(&mut self, why: Refusal) -> Result<()> {
        let path = why.path.as_deref().and_then(|path| Path::parse(path).ok());
        let is_meant = |planned: &&mut Planned| {
            planned.effect.is_some()
                && (path.as_ref() == Some(&planned.item.path)
                    || (path.is_some() && path == planned.item.to))
        };
        let Some(planned) = self.planned.iter_mut().find(is_meant) else { return Err(why) };
        *planned = Planned::skip(&planned.item.path, why.message.clone());
        Ok(())
    }

    fn finish(self, commit: Option<Revision>) -> Undone {
        let items = self.planned.into_iter().map(|planned| planned.item).collect();
        Undone { items, as_of: self.as_of, commit, next_cursor: self.next_cursor }
    }
}

impl UndoItem {
    fn new(path: &Path, action: UndoAction) -> Self {
        let (removed, restored, conflict_lines) = Default::default();
        let path = path.clone();
        Self { path, action, to: None, removed, restored, conflict: None, conflict_lines }
    }

    /// Makes the item again from an event of an undo, which shows all but the lines.
    fn recalled(event: &Event) -> Option<Self> {
        use memhold_model::EventKind as Kind;
        let action = match event.kind() {
            Kind::Replace => UndoAction::Rewrite,
            Kind::Create | Kind::Revert => UndoAction::Restore,
            Kind::Delete => UndoAction::Delete,
            Kind::Move => UndoAction::Move,
            Kind::Promote => UndoAction::Promote,
            Kind::Demote => UndoAction::Demote,
            _ => return None,
        };
        let to = event.path().filter(|_| action == UndoAction::Move).cloned();
        Some(Self { to, ..Self::new(event.paths().last()?, action) })
    }
}

impl Planned {
    fn new(item: UndoItem, effect: Option<Effect>, text_bytes: usize) -> Self {
        let paths = item.path.as_str().len() + item.to.as_ref().map_or(0, |to| to.as_str().len());
        Self { bytes: text_bytes + paths, item, effect }
    }

    fn skip(path: &Path, why: String) -> Self {
        let item = UndoItem { conflict: Some(why), ..UndoItem::new(path, UndoAction::Skip) };
        Self { item, effect: None, bytes: 0 }
    }
}
