//! What a proposal does to each of its pages: as it was filed, or as it was applied.
//!
//! `merge.rs` works out the third form, which is what it would do to the pages as they are now.

use std::collections::HashMap;
use std::sync::Arc;

use memhold_core::change::Kind;
use memhold_core::history::Window;
use memhold_core::page::{How, Page, PageEvent};
use memhold_core::promotion::{Promotion, PromotionEvent};
use memhold_core::proposal::{Item, ProposalEvent, Step};
use memhold_core::record::{Event, EventId};
use memhold_core::table::Order;
use memhold_core::text::{Text, Texts};
use memhold_core::{Result, amendment};
use memhold_model::{Path, ProposedAction, Reason, Refusal, Revision};

use crate::read::{View, unless_erased};

pub(super) struct Effect {
    pub path: Path,
    pub action: ProposedAction,
    pub to: Option<Path>,
    /// The version that it changes.
    pub base: Option<Page>,
    /// The page's text, or for a promotion its line, before and after.
    pub old: Text,
    pub new: Text,
    /// The edits and appends that make `new` of `old`. Empty if the new text is taken whole.
    pub amendments: Vec<Kind>,
    /// The page has changed since the proposal was filed.
    pub is_merged: bool,
}

impl Effect {
    pub fn new(path: Path, action: ProposedAction, base: Option<Page>, texts: [Text; 2]) -> Self {
        let [old, new] = texts;
        Self { path, action, to: None, base, old, new, amendments: Vec::new(), is_merged: false }
    }

    /// New text for a page, which is created if there is no `base`.
    pub fn write(path: Path, base: Option<Page>, texts: [Text; 2]) -> Self {
        let action = if base.is_some() { ProposedAction::Rewrite } else { ProposedAction::Create };
        Self::new(path, action, base, texts)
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

impl View {
    pub(super) fn filed(&self, id: Revision) -> Result<Vec<(EventId, ProposalEvent)>> {
        let mut events = Vec::new();
        for entry in self.state().entries(Window::of(id), Order::Ascending) {
            let entry = entry?;
            if let Event::Proposal(event) = &entry.event {
                events.push((entry.id(), event.clone()));
            }
        }
        Ok(events)
    }

    /// Each with the id of the text beside it.
    pub(super) fn items(&self, id: Revision) -> Result<Vec<(EventId, Item)>> {
        let item = |(text, event)| {
            if let ProposalEvent::Item(item) = event { Some((text, item)) } else { None }
        };
        Ok(self.filed(id)?.into_iter().filter_map(item).collect())
    }

    pub(super) fn stored(&self, text: EventId) -> Result<Text> {
        self.engine.0.texts.stored(text)
    }

    /// Empty for no page.
    pub(super) fn text_of(&self, page: Option<&Page>) -> Result<Text> {
        Ok(page.map(|page| self.text(page)).transpose()?.unwrap_or_default())
    }

    /// Empty for no line, for an erased one, and for one from a path that the caller may not read.
    fn line_of(&self, promotion: Option<&Promotion>) -> Result<Text> {
        match promotion {
            Some(promotion) if self.rights()?.reads(&promotion.vouched.path)? => {
                Ok(unless_erased(self.stored(promotion.line))?.unwrap_or_default())
            }
            _ => Ok(Text::default()),
        }
    }

    /// What an item does to the version that it was made from.
    pub(super) fn effect(&self, text: EventId, Item { path, base, step }: Item) -> Result<Effect> {
        let page_text = || self.text_of(base.as_ref());
        let line_now = || self.line_of(self.state().promotion(&path));
        let (action, texts) = match &step {
            Step::Write { at, removed, .. } => {
                let (old, at) = (page_text()?, *at as usize);
                let unfit = || Refusal::new(Reason::Damaged, "a proposal does not fit its base");
                let before = old.get(..at).ok_or_else(unfit)?;
                let after = old.get(at + *removed as usize..).ok_or_else(unfit)?;
                let new = Arc::new([before, &self.stored(text)?, after].concat());
                return Ok(Effect::write(path, base, [old, new]));
            }
            Step::Amend(amendments) => {
                let old = page_text()?;
                let new =
                    amended(&path, &old, &amendment::unpack(amendments, &self.stored(text)?)?)?;
                return Ok(Effect::write(path, base, [old, new]));
            }
            Step::Move(_) => (ProposedAction::Move, [page_text()?, page_text()?]),
            Step::Keep => (ProposedAction::Keep, [page_text()?, page_text()?]),
            Step::Delete => (ProposedAction::Delete, [page_text()?, Text::default()]),
            Step::Promote => (ProposedAction::Promote, [line_now()?, self.stored(text)?]),
            Step::Demote => (ProposedAction::Demote, [line_now()?, Text::default()]),
        };
        let to = if let Step::Move(to) = step { Some(to) } else { None };
        Ok(Effect { to, ..Effect::new(path, action, base, texts) })
    }

    /// What is left of an item whose base is erased: the text that it takes out and brings.
    fn effect_without_base(&self, text: EventId, item: Item) -> Result<Effect> {
        let (mut old, mut new) = (String::new(), String::new());
        match &item.step {
            Step::Write { .. } => new.push_str(&self.stored(text)?),
            Step::Amend(amendments) => {
                for kind in amendment::unpack(amendments, &self.stored(text)?)? {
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
                return Ok(Effect { base, ..self.effect(text, Item { base: None, ..item })? });
            }
        }
        Ok(Effect::write(item.path, item.base, [old.into(), new.into()]))
    }

    /// On the versions that it was made from.
    pub(super) fn as_filed(&self, id: Revision) -> Result<Vec<Effect>> {
        let effect =
            |(text, item): (EventId, Item)| match unless_erased(self.effect(text, item.clone()))? {
                Some(effect) => Ok(effect),
                None => self.effect_without_base(text, item),
            };
        self.items(id)?.into_iter().map(effect).collect()
    }

    /// What the commit that accepted it did. `None` if the caller may not read a page where that
    /// found it, or if those versions are erased.
    pub(super) fn as_applied(&self, id: Revision, at: Revision) -> Result<Option<Vec<Effect>>> {
        let (rights, mut effects) = (self.rights()?, Vec::new());
        let filed_on = self.items(id)?.into_iter().filter_map(|(_, item)| item.base);
        let filed_on: HashMap<_, _> = filed_on.map(|base| (base.id, base.content.sha256)).collect();
        for entry in self.state().entries(Window::of(at), Order::Ascending) {
            let entry = entry?;
            for path in entry.event.paths() {
                if !rights.reads(path)? {
                    return Ok(None);
                }
            }
            let effect = match &entry.event {
                Event::Page(event) => self.applied_change(event),
                Event::Unchanged(page) => self.text(page).map(|text| {
                    let (path, base) = (page.path.clone(), Some(page.clone()));
                    Effect::new(path, ProposedAction::Keep, base, [text.clone(), text])
                }),
                Event::Promotion(event) => self.applied_line(event, at),
                _ => continue,
            };
            let Some(mut effect) = unless_erased(effect)? else { return Ok(None) };
            effect.is_merged = !matches!(entry.event, Event::Promotion(_))
                && (effect.base.as_ref())
                    .is_some_and(|base| filed_on.get(&base.id) != Some(&base.content.sha256));
            effects.push(effect);
        }
        Ok(Some(effects))
    }

    fn applied_change(&self, event: &PageEvent) -> Result<Effect> {
        let base = self.state().version_before(event)?;
        let (path, old) = (event.page.path.clone(), self.text_of(base.as_ref())?);
        Ok(match (&event.from, event.how) {
            (Some(from), _) => Effect {
                to: Some(path),
                ..Effect::new(from.clone(), ProposedAction::Move, base, [old.clone(), old])
            },
            (_, How::Delete) => {
                Effect::new(path, ProposedAction::Delete, base, [old, Text::default()])
            }
            _ => Effect::write(path, base, [old, self.text(&event.page)?]),
        })
    }

    fn applied_line(&self, event: &PromotionEvent, at: Revision) -> Result<Effect> {
        let action =
            if event.after.is_some() { ProposedAction::Promote } else { ProposedAction::Demote };
        let lines = [self.line_of(event.before.as_ref())?, self.line_of(event.after.as_ref())?];
        let page = self.state().page_at(&event.path, Revision(at.0 - 1))?;
        Ok(Effect::new(event.path.clone(), action, page, lines))
    }
}
