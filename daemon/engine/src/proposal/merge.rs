//! What an open proposal would do to its pages as they are now.
//!
//! Edits and appends are applied as they were asked. A whole new text is merged by lines with what
//! has changed since. Both follow a page that has moved. A review and an accept start from here.

use std::collections::HashSet;
use std::sync::Arc;

use memhold_core::Result;
use memhold_core::events::{EventId, Item, Operation, Page};
use memhold_core::rules::{Kind, unpack_amendments};
use memhold_model::merge::{changed_lines, three_way};
use memhold_model::{Path, ProposedAction, Reason, Refusal, Revision, limits};

use super::effect::{Effect, Effects, amended, filed_events, item_effect, items_of, text_of};
use super::fit::{self, Fit};
use super::part::keep_part;
use crate::base::unless_erased;
use crate::read::View;

/// What would happen, or else why the proposal is stale.
pub(super) type Merged<T> = Result<T, String>;

fn stale<T>(why: &str) -> Result<Merged<T>> {
    Ok(Err(why.to_owned()))
}

/// Takes the items at or beneath the paths of `only`, or all of them if it is empty.
pub(super) fn merge_proposal<'a>(
    view: &'a View,
    id: Revision,
    only: &[Path],
) -> Result<Merged<Effects<'a>>> {
    let items = items_of(filed_events(view, id)?);
    let mut named = HashSet::new();
    for (_, item) in &items {
        named.insert(item.path.clone());
        if let Operation::Move(to) = &item.operation {
            named.insert(to.clone());
        }
    }
    let mut effects = Effects::default();
    let mut placed = Vec::new();
    for (text, item) in items {
        let now = page_now(view, &item, &named)?;
        placed.push((text, item, now));
    }
    effects.left_out = keep_part(id, &mut placed, only)?;
    for (text, item, now) in placed {
        let path = item.path.clone();
        let merge = move || merge_item(view, text, item.clone(), now.clone());
        let erased = |why| Refusal::new(Reason::Erased, format!("a page of the proposal {why}"));
        match merge()? {
            Ok(effect) => effects.push(effect, move || merge()?.map_err(erased)),
            Err(why) => return Ok(Err(format!("{path} {why}"))),
        }
    }
    Ok(Ok(effects))
}

/// The page that an item would change. New text follows its page through moves, except to a path
/// that the caller may not read, or that the proposal has `named` for something else.
fn page_now(view: &View, item: &Item, named: &HashSet<Path>) -> Result<Option<Page>> {
    let state = view.state();
    let here = state.pages.get(&item.path)?.as_deref().cloned();
    let brings_text = matches!(item.operation, Operation::Write { .. } | Operation::Amend(_));
    if let Some(base) = item.base.as_ref().filter(|_| brings_text)
        && here.as_ref().is_none_or(|here| here.id != base.id)
        && let Some(moved) = state.current_version(base.clone())?
        && !named.contains(&moved.path)
        && view.rights()?.reads(&moved.path)?
    {
        return Ok(Some(moved));
    }
    Ok(here)
}

fn merge_item(view: &View, text: EventId, item: Item, now: Option<Page>) -> Result<Merged<Effect>> {
    if item.base.is_some() && now.is_none() {
        return stale("has been deleted or moved");
    }
    let Operation::Amend(amendments) = &item.operation else {
        return merge_whole(view, text, item, now);
    };
    let texts = unless_erased(view.stored(text))?;
    let old = unless_erased(text_of(view, now.as_ref()))?;
    let (Some(texts), Some(old)) = (texts, old) else {
        return stale("has lost the text that it needs");
    };
    if amendments.len() * old.len() > limits::COMMIT_REWRITE_BYTES {
        return stale("has grown too large for so many changes at once");
    }
    let path = now.as_ref().map_or(&item.path, |now| &now.path).clone();
    let amendments = unpack_amendments(amendments, &texts)?;
    let hash = |page: &Option<Page>| page.as_ref().map(|page| page.content.sha256);
    let is_merged = hash(&item.base) != hash(&now);
    let why = match amended(&path, &old, &amendments) {
        Ok(new) => match check_fit(view, &item, &old, &amendments, is_merged)? {
            Fit::AsAsked => {
                let effect = Effect::write(path, now, [old, new]);
                return Ok(Ok(Effect { amendments, is_merged, ..effect }));
            }
            Fit::ByLines(why) => why,
            Fit::Stale(why) => return stale(why),
        },
        Err(why) if why.reason == Reason::NoMatch => "no longer has the text to replace",
        Err(why) if why.reason == Reason::ManyMatches => "now has the text to replace twice",
        Err(why) => return Err(why),
    };
    // The version that the change was made on may still say which line was meant.
    Ok(merge_whole(view, text, item, now)?.map_err(|_| why.to_owned()))
}

/// Judges whether amendments that can be applied to the text `now` still mean there what they did.
fn check_fit(
    view: &View,
    item: &Item,
    now: &str,
    amendments: &[Kind],
    is_merged: bool,
) -> Result<Fit> {
    if !is_merged || !fit::is_in_doubt(now, amendments) {
        return Ok(Fit::AsAsked);
    }
    let Some(base) = unless_erased(text_of(view, item.base.as_ref()))? else {
        return Ok(Fit::AsAsked);
    };
    // An edit that keeps its old text could be applied again, though another has made the same.
    let can_repeat = |kind: &Kind| matches!(kind, Kind::Edit { old, new } if new.contains(old));
    if amendments.iter().all(can_repeat)
        && three_way(&base, now, &amended(&item.path, &base, amendments)?).as_deref() == Some(now)
    {
        return Ok(Fit::ByLines("has the change already"));
    }
    fit::fit(&item.path, &base, now, amendments)
}

fn merge_whole(
    view: &View,
    text: EventId,
    item: Item,
    now: Option<Page>,
) -> Result<Merged<Effect>> {
    let appends = matches!(item.operation, Operation::Write { appends: true, .. });
    let Some(mut effect) = unless_erased(item_effect(view, text, item))? else {
        return stale("has lost the text that it was made from");
    };
    if let Some(to) = effect.to.as_ref().filter(|to| **to != effect.path)
        && view.state().pages.get(to)?.is_some()
    {
        return stale(&format!("cannot move to {to}, where there is a page now"));
    }
    let Some(now) = now else { return Ok(Ok(effect)) };
    effect.is_merged = match &effect.base {
        Some(base) if base.id != now.id => return stale("has been deleted or moved"),
        Some(base) => base.content.sha256 != now.content.sha256,
        None if appends => true,
        None => return stale("has been created by someone else"),
    };
    if effect.is_merged {
        let text = view.text(&now)?;
        match effect.action {
            ProposedAction::Create | ProposedAction::Rewrite => {
                let Some(merged) = three_way(&effect.old, &text, &effect.new) else {
                    return stale("has changed in the same lines, or in their headings");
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
    Ok(Ok(Effect { path: now.path.clone(), base: Some(now), ..effect }))
}
