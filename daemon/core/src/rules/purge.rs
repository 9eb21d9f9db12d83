//! Purging a page's past text, a source or a proposal. Only admin may purge.
//!
//! The record makes the text unreadable at once, and holds a whole copy of the present version,
//! which may have been built on it. The engine's eraser (`daemon/engine/src/erase/`) then removes
//! the bytes, and has that logged.

use std::collections::BTreeSet;

use memhold_model::{Path, ProposalState, Revision, limits};

use super::access::forbidden;
use super::deciding::Deciding;
use super::text_work::{Purpose, Task};
use crate::events::{Event, How, PurgeEvent};
use crate::tables::{Order, Result, Span};

#[derive(Clone, Debug)]
pub enum PurgeTarget {
    Page(Path),
    Source(Revision),
    Proposal(Revision),
}

pub(super) fn decide(deciding: &mut Deciding<'_>, target: &PurgeTarget) -> Result<()> {
    if !deciding.me().is_admin() {
        let mut refusal = forbidden("only admin can purge");
        if let PurgeTarget::Page(path) = target {
            refusal = refusal.with_path(path);
        }
        return Err(refusal.with_hint("ask the operator, who holds the admin token"));
    }
    match target {
        PurgeTarget::Page(path) => return purge_pages(deciding, path),
        PurgeTarget::Source(id) => {
            deciding.emit(Event::SourcePurged(deciding.rights.source(*id)?.id))
        }
        PurgeTarget::Proposal(id) => {
            let proposal = deciding.rights.proposal(*id)?;
            deciding.end_proposal(*id, &proposal.filing.paths, ProposalState::Purged);
        }
    }
    Ok(())
}

/// Purges every page that is at the path or was deleted there, and the proposals for it. A page
/// that moved away is not among them.
fn purge_pages(deciding: &mut Deciding<'_>, path: &Path) -> Result<()> {
    let mut paths = BTreeSet::from([path.clone()]);
    let state = deciding.state;
    let mut until = state.revision();
    let mut seen = BTreeSet::new();
    let mut moved = None;
    while let Some(entry) = state.history.last_change(path, until)?
        && let Some(event) = entry.event.page()
    {
        let page = &event.page;
        let is_here = page.path == *path;
        // A page that left has the arrival at its new path, so the walk goes on from just before
        // its move.
        until = Revision(if is_here { page.arrived.0 } else { page.revision.0 } - 1);
        if !seen.insert(page.id) {
            continue;
        }
        if !is_here {
            moved.get_or_insert(page.path.clone());
            continue;
        }
        limits::check("the path", seen.len(), limits::TAKEN_ASSIGNMENTS, "past pages")?;
        paths.extend(state.history.stays(path, page.revision)?.into_iter().map(|stay| stay.path));
        let mut kept = None;
        if event.how != How::Delete {
            deciding.demote(page);
            deciding.attach(deciding.with_text(Task::over(Purpose::Read, page), Ok)?);
            kept = Some(page.content.text);
        }
        let (path, last_change) = (page.path.clone(), page.revision);
        deciding.emit(Event::Purged(PurgeEvent { path, page: page.id, kept, last_change }));
    }
    let mut proposals = BTreeSet::new();
    for path in &paths {
        for id in state.proposals.by_path.rows(&Span::under(path), Order::Ascending) {
            proposals.insert(*id?);
        }
    }
    for id in proposals.into_iter().filter(|id| !state.erasures.is_purged(*id)) {
        if let Some(proposal) = state.proposals.by_id.get(id)? {
            deciding.end_proposal(id, &proposal.filing.paths, ProposalState::Purged);
        }
    }
    if !deciding.draft.events.is_empty() {
        return Ok(());
    }
    let refusal = state.pages.not_found(path);
    let Some(to) = moved else { return Err(refusal) };
    Err(refusal.with_hint(format!("it moved to {to}; purge that")))
}
