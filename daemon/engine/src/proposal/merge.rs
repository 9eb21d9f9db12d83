//! What a proposal does to its pages: as it was filed, or as they are now.

use std::collections::HashMap;
use std::sync::Arc;

use memhold_core::change::{Change, Commit, Hashed, Kind};
use memhold_core::history::Window;
use memhold_core::page::Page;
use memhold_core::proposal::{Item, ProposalEvent, Step};
use memhold_core::record::{Event, EventId};
use memhold_core::table::Order;
use memhold_core::text::{Text, Texts};
use memhold_core::{Result, State, promotion};
use memhold_model::merge::{changed_lines, three_way};
use memhold_model::{Base, Fence, Path, ProposedAction, Reason, Refusal, Revision};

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
    /// The page has changed since the proposal was filed.
    pub is_merged: bool,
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

    fn effect(&self, text: EventId, Item { path, base, step }: Item) -> Result<Effect> {
        let stored = || self.engine.0.texts.stored(text);
        let page_text = || {
            Ok::<_, Refusal>(
                base.as_ref().map(|page| self.text(page)).transpose()?.unwrap_or_default(),
            )
        };
        let line_now = || match self.rights()?.promotion(&path)? {
            Some(promotion) => unless_erased(self.engine.0.texts.stored(promotion.line))
                .map(Option::unwrap_or_default),
            None => Ok(Text::default()),
        };
        let (action, to, old, new) = match step {
            Step::Write { at, removed, .. } => {
                let (old, (at, removed)) = (page_text()?, (at as usize, removed as usize));
                let (before, after) =
                    old.get(..at).zip(old.get(at + removed..)).ok_or_else(|| {
                        Refusal::new(Reason::Damaged, "a proposal does not fit its base")
                    })?;
                let new = Arc::new([before, &stored()?, after].concat());
                (
                    if base.is_some() { ProposedAction::Rewrite } else { ProposedAction::Create },
                    None,
                    old,
                    new,
                )
            }
            Step::Move(to) => (ProposedAction::Move, Some(to), page_text()?, page_text()?),
            Step::Keep => (ProposedAction::Keep, None, page_text()?, page_text()?),
            Step::Delete => (ProposedAction::Delete, None, page_text()?, Text::default()),
            Step::Promote => (ProposedAction::Promote, None, line_now()?, stored()?),
            Step::Demote => (ProposedAction::Demote, None, line_now()?, Text::default()),
        };
        Ok(Effect { path, action, to, base, old, new, is_merged: false })
    }

    fn items(&self, id: Revision) -> Result<Vec<(EventId, Item)>> {
        let item = |(text, event)| {
            if let ProposalEvent::Item(item) = event { Some((text, item)) } else { None }
        };
        Ok(self.filed(id)?.into_iter().filter_map(item).collect())
    }

    /// On the versions that it was made from. Where one is erased, only what it brings is left.
    pub(super) fn as_filed(&self, id: Revision) -> Result<Vec<Effect>> {
        let effect = |(text, mut item): (EventId, Item)| {
            if let Some(effect) = unless_erased(self.effect(text, item.clone()))? {
                return Ok(effect);
            }
            if let Step::Write { at, removed, .. } = &mut item.step {
                (*at, *removed) = (0, 0);
            }
            let base = item.base.take();
            let mut effect = Effect { base, ..self.effect(text, item)? };
            if effect.action == ProposedAction::Create {
                effect.action = ProposedAction::Rewrite;
            }
            Ok(effect)
        };
        self.items(id)?.into_iter().map(effect).collect()
    }

    /// On the pages as they are, or else why that cannot be.
    pub(super) fn merged(&self, id: Revision) -> Result<Result<Vec<Effect>, String>> {
        let (pages, mut effects) = (&self.state().pages, Vec::new());
        for (text, item) in self.items(id)? {
            let (path, appends) =
                (item.path.clone(), matches!(item.step, Step::Write { appends: true, .. }));
            let stale = |why: &str| Ok(Err(format!("{path} {why}")));
            let Some(mut effect) = unless_erased(self.effect(text, item))? else {
                return stale("has lost the text that it was made from");
            };
            if let Some(to) = effect.to.as_ref().filter(|to| **to != path)
                && pages.get(to.key())?.is_some()
            {
                return stale(&format!("cannot move to {to}, where there is a page now"));
            }
            let now = pages.get(path.key())?.as_deref().cloned();
            match (&effect.base, &now) {
                (Some(base), now) if now.as_ref().is_none_or(|now| now.id != base.id) => {
                    return stale("has been deleted or moved");
                }
                (None, Some(_)) if !appends => return stale("has been created by someone else"),
                (base, Some(now))
                    if base
                        .as_ref()
                        .is_none_or(|base| base.content.sha256 != now.content.sha256) =>
                {
                    effect.is_merged = true;
                    let text = self.text(now)?;
                    match effect.action {
                        ProposedAction::Create | ProposedAction::Rewrite => {
                            let Some(merged) = three_way(&effect.old, &text, &effect.new) else {
                                return stale("has changed in the same lines");
                            };
                            (effect.action, effect.old, effect.new) =
                                (ProposedAction::Rewrite, text, Arc::new(merged));
                        }
                        ProposedAction::Move => (effect.old, effect.new) = (text.clone(), text),
                        ProposedAction::Keep if changed_lines(&effect.old, &text).0.is_empty() => {
                            (effect.old, effect.new) = (text.clone(), text)
                        }
                        ProposedAction::Demote => {}
                        _ => return stale("has changed"),
                    }
                }
                _ => {}
            }
            effects.push(Effect { base: now, ..effect });
        }
        Ok(Ok(effects))
    }
}

/// The commit that has these effects, if any is left to have, and its size.
pub(super) fn commit(
    state: &State,
    effects: Vec<Effect>,
    fences: &HashMap<Path, Fence>,
    message: &str,
) -> Result<(Option<Commit>, usize)> {
    let fence_at = |path: &Path| fences.get(path).copied();
    let (mut changes, mut promotions, mut bytes) = (Vec::<Change>::new(), Vec::new(), 0);
    for Effect { path, action, to, base, old, new, .. } in effects {
        let base = base.map(|page| Base::Revision(page.revision));
        let whole = || Hashed::changed_from(&old, String::clone(&new));
        let kind = match (action, to) {
            (ProposedAction::Create, _) => Kind::Create(whole()),
            (ProposedAction::Rewrite, _) => Kind::Replace(whole()),
            // Appending nothing checks the base, and makes no version.
            (ProposedAction::Keep, _) => {
                Kind::Append { text: String::new(), section: None, source: None }
            }
            (ProposedAction::Delete, _) => Kind::Delete,
            (_, Some(to)) => Kind::Move { to_fence: fence_at(&to), to },
            (ProposedAction::Demote, _) if state.promotion(&path).is_none() => continue,
            _ => {
                // The change to the page has its own base.
                let base = base.filter(|_| changes.iter().all(|change| change.path != path));
                promotions.push(promotion::Change {
                    line: (action == ProposedAction::Promote).then_some(new),
                    path,
                    base,
                    vouched: None,
                    owner_only: false,
                });
                continue;
            }
        };
        bytes += if matches!(kind, Kind::Move { .. }) { 0 } else { new.len() };
        changes.push(Change { fence: fence_at(&path), path, kind, base, done: false });
    }
    let is_empty = changes.is_empty() && promotions.is_empty();
    Ok((
        (!is_empty).then(|| Commit::of(changes, promotions, message.into(), None)).transpose()?,
        bytes,
    ))
}
