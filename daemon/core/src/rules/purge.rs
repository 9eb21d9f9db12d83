//! Purging a page's past text, a source or a proposal. Only admin may.
//!
//! The record makes the text unreadable at once, and holds a whole copy of the present version, which may have
//! been built on it. The engine's eraser (`daemon/engine/src/erase/`) then removes the bytes, and has that logged.

use std::collections::BTreeSet;

use memhold_model::{Path, ProposalState, Reason, Refusal, Revision, limits};

use super::deciding::Deciding;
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
        let refusal = Refusal::new(Reason::Forbidden, "only admin can purge")
            .with_hint("ask the operator, who holds the admin token");
        return Err(if let PurgeTarget::Page(path) = target {
            refusal.with_path(path)
        } else {
            refusal
        });
    }
    match target {
        PurgeTarget::Page(path) => return purge_pages(deciding, path),
        PurgeTarget::Source(id) => {
            deciding.emit(Event::SourcePurged(deciding.rights.source(*id)?.id))
        }
        PurgeTarget::Proposal(id) => {
            let proposal = deciding.rights.proposal(*id)?;
            deciding.end_proposal(*id, &proposal.filing, ProposalState::Purged);
        }
    }
    Ok(())
}

/// Every page that is at the path or was deleted there, with the proposals for it. One that moved
/// away is not among them.
fn purge_pages(deciding: &mut Deciding<'_>, path: &Path) -> Result<()> {
    let mut paths = BTreeSet::from([path.clone()]);
    let state = deciding.state;
    let (mut until, mut seen, mut moved) = (state.revision(), BTreeSet::new(), None);
    while let Some(entry) = state.history.last_change(path, until)?
        && let Some(event) = entry.event.page()
    {
        let page = &event.page;
        let is_here = page.path == *path;
        // The arrival of a page that left is that at its new path.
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
            let text = state.read(deciding.texts, page)?;
            deciding.draft.texts.push((deciding.next_event(), text));
            kept = Some(page.content.text);
        }
        let (path, last_change) = (page.path.clone(), page.revision);
        deciding.emit(Event::Purged(PurgeEvent { path, page: page.id, kept, last_change }));
    }
    let proposals = paths
        .iter()
        .flat_map(|path| state.proposals.by_path.rows(&Span::under(path), Order::Ascending));
    for id in proposals.map(|id| Ok(*id?)).collect::<Result<BTreeSet<_>>>()? {
        if let Some(proposal) =
            state.proposals.by_id.get(id)?.filter(|_| !state.erasures.is_purged(id))
        {
            deciding.end_proposal(id, &proposal.filing, ProposalState::Purged);
        }
    }
    match moved {
        _ if !deciding.draft.events.is_empty() => Ok(()),
        Some(to) => {
            Err(state.pages.not_found(path).with_hint(format!("it moved to {to}; purge that")))
        }
        None => Err(state.pages.not_found(path)),
    }
}
