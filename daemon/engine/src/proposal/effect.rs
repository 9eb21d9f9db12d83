//! What a proposal does to each of its pages: as it was filed, or as it was applied.
//!
//! `merge.rs` works out the third form, which is what it would do to the pages as they are now.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use memhold_core::Result;
use memhold_core::events::{
    Event, EventId, How, Item, Operation, Page, PageEvent, Promotion, PromotionEvent,
    ProposalEvent, Text,
};
use memhold_core::rules::{Kind, unpack_amendments};
use memhold_model::{Path, ProposedAction, Reason, Refusal, Revision, Sha256};

use crate::base::unless_erased;
use crate::read::View;

#[derive(Clone)]
pub(super) struct Effect {
    pub path: Path,
    pub action: ProposedAction,
    pub to: Option<Path>,
    /// The version that it changes.
    pub base: Option<Page>,
    /// The page's text, or for a promotion its line, before and after.
    pub old: Text,
    pub new: Text,
    /// The edits and appends that make `new` of `old`. There are none if the new text is taken
    /// whole.
    pub amendments: Vec<Kind>,
    /// The page has changed since the proposal was filed.
    pub is_merged: bool,
}

impl Effect {
    pub fn new(path: Path, action: ProposedAction, base: Option<Page>, texts: [Text; 2]) -> Self {
        let [old, new] = texts;
        Self { path, action, to: None, base, old, new, amendments: Vec::new(), is_merged: false }
    }

    /// Gives a page new text. The page is created if there is no `base`.
    pub fn write(path: Path, base: Option<Page>, texts: [Text; 2]) -> Self {
        let action = if base.is_some() { ProposedAction::Rewrite } else { ProposedAction::Create };
        Self::new(path, action, base, texts)
    }
}

/// The text that is kept. Most proposals fit, and are worked out only once.
const KEPT_BYTES: usize = 8 << 20;

enum Slot<'a> {
    Kept(Box<Effect>),
    Again(Box<dyn Fn() -> Result<Effect> + 'a>),
}

/// All of a proposal's effects. A proposal of a few kilobytes can name a thousand pages of a megabyte
/// each. So only the first effects are kept, and each of the others is worked out again when needed.
#[derive(Default)]
pub(super) struct Effects<'a> {
    slots: Vec<Slot<'a>>,
    bytes: usize,
    /// Each page's path, and each path that one moves to.
    pub paths: Vec<Path>,
    /// The proposal's other paths, if these are the effects of only a part.
    pub left_out: Vec<Path>,
}

impl<'a> Effects<'a> {
    /// `again` must give the same effect. It may fail if a purge has erased a text since.
    pub fn push(&mut self, effect: Effect, again: impl Fn() -> Result<Effect> + 'a) {
        self.paths.push(effect.path.clone());
        self.paths.extend(effect.to.clone());
        self.bytes += effect.old.len() + effect.new.len();
        self.slots.push(match self.bytes <= KEPT_BYTES {
            true => Slot::Kept(Box::new(effect)),
            false => Slot::Again(Box::new(again)),
        });
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Result<Effect>> {
        self.slots.iter().map(|slot| match slot {
            Slot::Kept(effect) => Ok(Effect::clone(effect)),
            Slot::Again(again) => again(),
        })
    }
}

/// The text after all of the edits and appends.
pub(super) fn amended(path: &Path, text: &Text, amendments: &[Kind]) -> Result<Text> {
    let mut text = text.clone();
    for amendment in amendments {
        text = amendment.amend(path, &text)?.map_or(text, Arc::new);
    }
    Ok(text)
}

pub(super) fn filed_events(view: &View, id: Revision) -> Result<Vec<(EventId, ProposalEvent)>> {
    let mut events = Vec::new();
    for entry in view.state().history.entries_of(id) {
        let entry = entry?;
        if let Event::Proposal(event) = &entry.event {
            events.push((entry.id(), event.clone()));
        }
    }
    Ok(events)
}

/// Picks out the items of a proposal, each with the id of the text that is stored beside it.
pub(super) fn items_of(events: Vec<(EventId, ProposalEvent)>) -> Vec<(EventId, Item)> {
    let item = |(text, event)| match event {
        ProposalEvent::Item(item) => Some((text, item)),
        _ => None,
    };
    events.into_iter().filter_map(item).collect()
}

/// Gives an empty text if there is no page.
pub(super) fn text_of(view: &View, page: Option<&Page>) -> Result<Text> {
    match page {
        Some(page) => view.text(page),
        None => Ok(Text::default()),
    }
}

/// Gives an empty text if there is no promoted line, if it is erased, or if it is from a path that
/// the caller may not read.
fn line_of(view: &View, promotion: Option<&Promotion>) -> Result<Text> {
    match promotion {
        Some(promotion) if view.rights()?.reads(&promotion.vouched.path)? => {
            Ok(unless_erased(view.stored(promotion.line))?.unwrap_or_default())
        }
        _ => Ok(Text::default()),
    }
}

/// What an item does to the version that it was made from.
pub(super) fn item_effect(view: &View, text: EventId, item: Item) -> Result<Effect> {
    let Item { path, base, operation } = item;
    let page_text = || text_of(view, base.as_ref());
    let line_now = || line_of(view, view.state().promotions.get(&path));
    let (action, texts) = match &operation {
        Operation::Write { at, removed, .. } => {
            let (old, at) = (page_text()?, *at as usize);
            let unfit = || Refusal::new(Reason::Damaged, "a proposal does not fit its base");
            let before = old.get(..at).ok_or_else(unfit)?;
            let after = old.get(at + *removed as usize..).ok_or_else(unfit)?;
            let new = Arc::new([before, &view.stored(text)?, after].concat());
            return Ok(Effect::write(path, base, [old, new]));
        }
        Operation::Amend(amendments) => {
            let old = page_text()?;
            let new = amended(&path, &old, &unpack_amendments(amendments, &view.stored(text)?)?)?;
            return Ok(Effect::write(path, base, [old, new]));
        }
        Operation::Move(_) => (ProposedAction::Move, [page_text()?, page_text()?]),
        Operation::Keep => (ProposedAction::Keep, [page_text()?, page_text()?]),
        Operation::Delete => (ProposedAction::Delete, [page_text()?, Text::default()]),
        Operation::Promote => (ProposedAction::Promote, [line_now()?, view.stored(text)?]),
        Operation::Demote => (ProposedAction::Demote, [line_now()?, Text::default()]),
    };
    let to = if let Operation::Move(to) = operation { Some(to) } else { None };
    Ok(Effect { to, ..Effect::new(path, action, base, texts) })
}

/// What is left of an item whose base is erased: the text that it takes out and brings.
fn effect_without_base(view: &View, text: EventId, item: Item) -> Result<Effect> {
    let (mut old, mut new) = (String::new(), String::new());
    match &item.operation {
        Operation::Write { .. } => new.push_str(&view.stored(text)?),
        Operation::Amend(amendments) => {
            for kind in unpack_amendments(amendments, &view.stored(text)?)? {
                if let Kind::Edit { old: taken, new: brought } = &kind {
                    old.extend([taken, "\n"]);
                    new.extend([brought, "\n"]);
                } else {
                    new = kind.amend(&item.path, &new)?.unwrap_or(new);
                }
            }
        }
        _ => {
            let base = item.base.clone();
            return Ok(Effect { base, ..item_effect(view, text, Item { base: None, ..item })? });
        }
    }
    Ok(Effect::write(item.path, item.base, [old.into(), new.into()]))
}

/// Gives what the proposal does to the versions that it was made from.
pub(super) fn as_filed(view: &View, id: Revision) -> Result<Effects<'_>> {
    let mut effects = Effects::default();
    for (text, item) in items_of(filed_events(view, id)?) {
        let effect = move || match unless_erased(item_effect(view, text, item.clone()))? {
            Some(effect) => Ok(effect),
            None => effect_without_base(view, text, item.clone()),
        };
        effects.push(effect()?, effect);
    }
    Ok(effects)
}

/// Gives what the commit that accepted the proposal did. Gives `None` if the caller may not read a
/// page where that commit found it, or if those versions are erased.
pub(super) fn as_applied(view: &View, id: Revision, at: Revision) -> Result<Option<Effects<'_>>> {
    let rights = view.rights()?;
    let mut effects = Effects::default();
    let filed_on = items_of(filed_events(view, id)?).into_iter().filter_map(|(_, item)| item.base);
    let filed_on = Rc::new(HashMap::from_iter(filed_on.map(|base| (base.id, base.content.sha256))));
    for entry in view.state().history.entries_of(at) {
        let entry = entry?;
        for path in entry.event.paths() {
            if !rights.reads(path)? {
                return Ok(None);
            }
        }
        if !matches!(entry.event, Event::Page(_) | Event::Unchanged(_) | Event::Promotion(_)) {
            continue;
        }
        let filed_on = filed_on.clone();
        let again = move || applied(view, &entry.event, at, &filed_on);
        let Some(effect) = unless_erased(again())? else { return Ok(None) };
        effects.push(effect, again);
    }
    Ok(Some(effects))
}

/// `filed_on` has the hash of the text that each page had when the proposal was filed.
fn applied(
    view: &View,
    event: &Event,
    at: Revision,
    filed_on: &HashMap<EventId, Sha256>,
) -> Result<Effect> {
    let effect = match event {
        Event::Promotion(event) => return applied_line(view, event, at),
        Event::Page(event) => applied_change(view, event)?,
        Event::Unchanged(page) => {
            let (path, base, text) = (page.path.clone(), Some(page.clone()), view.text(page)?);
            Effect::new(path, ProposedAction::Keep, base, [text.clone(), text])
        }
        _ => return Err(Refusal::new(Reason::Other, "this event changes no page")),
    };
    let has_changed = |base: &Page| filed_on.get(&base.id) != Some(&base.content.sha256);
    Ok(Effect { is_merged: effect.base.as_ref().is_some_and(has_changed), ..effect })
}

fn applied_change(view: &View, event: &PageEvent) -> Result<Effect> {
    let base = view.state().history.version_before(event)?;
    let path = event.page.path.clone();
    let old = text_of(view, base.as_ref())?;
    Ok(match (&event.from, event.how) {
        (Some(from), _) => Effect {
            to: Some(path),
            ..Effect::new(from.clone(), ProposedAction::Move, base, [old.clone(), old])
        },
        (_, How::Delete) => Effect::new(path, ProposedAction::Delete, base, [old, Text::default()]),
        _ => Effect::write(path, base, [old, view.text(&event.page)?]),
    })
}

fn applied_line(view: &View, event: &PromotionEvent, at: Revision) -> Result<Effect> {
    let action =
        if event.after.is_some() { ProposedAction::Promote } else { ProposedAction::Demote };
    let lines = [line_of(view, event.before.as_ref())?, line_of(view, event.after.as_ref())?];
    let page = view.state().history.page_at(&event.path, Revision(at.0 - 1))?;
    Ok(Effect::new(event.path.clone(), action, page, lines))
}
