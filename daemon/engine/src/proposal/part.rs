//! Part of a proposal: choosing it for a review or an accept, and telling afterwards what was left out.

use std::collections::{BTreeSet, HashSet};

use memhold_core::Result;
use memhold_core::events::{Event, EventId, Item, Operation, Page, ProposalEvent};
use memhold_core::state::Ending;
use memhold_model::{Path, ProposalState, Reason, Refusal, Revision};

use crate::read::View;

/// An item, with the id of its text and its page as that is now.
pub(super) type Placed = (EventId, Item, Option<Page>);

fn filed_paths(item: &Item) -> impl Iterator<Item = &Path> {
    let to = if let Operation::Move(to) = &item.operation { Some(to) } else { None };
    [&item.path].into_iter().chain(to)
}

/// Keeps the items that `only` names, by their pages or their folders, and returns the paths of the others.
/// A page that the proposal merely relies on stays, so that the part is stale whenever the whole would be
/// for that page's sake.
pub(super) fn keep_part(id: Revision, items: &mut Vec<Placed>, only: &[Path]) -> Result<Vec<Path>> {
    if only.is_empty() {
        return Ok(Vec::new());
    }
    let wanted: HashSet<_> = only.iter().map(|path| path.key().trim_end_matches('/')).collect();
    let (mut matched, mut left_out) = (HashSet::new(), BTreeSet::new());
    items.retain(|(_, item, now)| {
        let paths = filed_paths(item).chain(now.as_ref().map(|page| &page.path));
        let keys = paths.flat_map(|path| path.folder_keys().chain([path.key(), ""]));
        let found =
            Vec::from_iter(keys.filter_map(|key| wanted.get(key.trim_end_matches('/')).copied()));
        let stays = !found.is_empty() || item.operation == Operation::Keep;
        if !stays {
            left_out.extend(filed_paths(item).cloned());
        }
        matched.extend(found.iter().copied());
        stays
    });
    let changes_nothing = items.iter().all(|(_, item, _)| item.operation == Operation::Keep);
    if let Some(path) =
        only.iter().find(|it| changes_nothing || !matched.contains(it.key().trim_end_matches('/')))
    {
        let why =
            Refusal::new(Reason::NotFound, format!("proposal {id} changes nothing at {path}"));
        return Err(why.with_path(path).with_hint("show it, and name the pages that it changes"));
    }
    for path in items.iter().flat_map(|(_, item, _)| filed_paths(item)) {
        left_out.remove(path);
    }
    Ok(left_out.into_iter().collect())
}

/// The paths that were rejected when the rest of a proposal was accepted.
pub(super) fn left_out(view: &View, ending: &Ending) -> Result<Vec<Path>> {
    let mut paths = Vec::new();
    let entries = view.state().history.entries_of(ending.header.revision);
    for entry in entries.take_while(|_| ending.state == ProposalState::Accepted) {
        match &entry?.event {
            Event::Proposal(ProposalEvent::Ended(_, path, ProposalState::Rejected)) => {
                paths.push(path.clone())
            }
            Event::Proposal(ProposalEvent::Ended(..)) => break,
            _ => {}
        }
    }
    Ok(paths)
}
