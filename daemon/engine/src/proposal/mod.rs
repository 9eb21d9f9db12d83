//! Proposals as their authors and reviewers meet them: listed here, shown in `review.rs`, applied in
//! `accept.rs` and reported back in `decision.rs`. What is shown and what is accepted come from the
//! same merge.

mod accept;
mod decision;
mod effect;
mod fit;
mod headline;
mod merge;
mod review;

use memhold_core::Result;
use memhold_core::events::{Event, EventId, ProposalEvent, Text};
use memhold_core::state::{Ending, Entry, Proposal};
use memhold_core::tables::Order;
use memhold_model::{Path, ProposalState, Reason, Revision};

pub use self::accept::Accept;
pub use self::decision::{Decision, Decisions, list_decisions};
use self::effect::{Effect, filed_events};
use self::headline::make_headline;
use self::merge::merge_proposal;
pub use self::review::{Check, Evidence, Review, ReviewedPage, review_proposal};
use crate::read::{Cursor, Paging, Part, Size, View};

const DAMAGED: &str = "Warning: its text, or its page's, is damaged or lost";

pub struct Summary {
    pub proposal: Proposal,
    /// Those that it names. While it is open, a page that has moved has its new path.
    pub paths: Vec<Path>,
    /// An open one that can no longer be merged is stale here, before that is logged.
    pub state: ProposalState,
    pub why_stale: Option<String>,
    /// Its author's words. A kept change that came with none has its headline.
    pub reason: Option<Text>,
    /// Its own text, on one line. Empty once it is purged.
    pub headline: String,
    /// Why its change was refused, if that is how it came to be a proposal.
    pub refused: Option<Reason>,
    pub ending: Option<(Ending, Option<Text>)>,
    pub failed_checks: usize,
}

pub fn summarize(view: &View, id: Revision) -> Result<Summary> {
    Ok(summary_and_merge(view, id)?.0)
}

/// The effects are empty unless the proposal is open.
fn summary_and_merge(view: &View, id: Revision) -> Result<(Summary, Vec<Effect>)> {
    let state = view.state();
    let proposal = view.rights()?.proposal(id)?;
    let ending = state.proposals.endings.get(id)?.as_deref().cloned();
    let merged = if ending.is_none() { merge_proposal(view, id)? } else { Ok(Vec::new()) };
    let mut paths = proposal.filing.paths.clone();
    if let Ok(effects) = merged.as_ref().map(Vec::as_slice)
        && !effects.is_empty()
    {
        paths =
            effects.iter().flat_map(|it| [&it.path].into_iter().chain(&it.to)).cloned().collect();
        paths.sort();
        paths.dedup();
    }
    let why_stale = merged.as_ref().err().cloned();
    let now = if why_stale.is_some() { ProposalState::Stale } else { state.proposals.state(id)? };
    let filed = filed_events(view, id)?;
    let (mut reason, mut headline) = (None, String::new());
    if now != ProposalState::Purged {
        headline = make_headline(view, &filed)?;
        reason = match proposal.header.has_message {
            true => view.message_at(&proposal.header)?,
            false => Some(headline.clone().into()),
        };
    }
    let refused = match state.history.entry(EventId::first(id))?.as_deref() {
        Some(Entry { event: Event::Refused { refusal, .. }, .. }) => Some(refusal.reason),
        _ => None,
    };
    let failed_checks =
        filed.iter().filter(|(_, event)| *event == ProposalEvent::Checked(false)).count();
    let said = ending.as_ref().map(|ending| view.message_at(&ending.header)).transpose()?.flatten();
    let summary = Summary {
        proposal,
        paths,
        state: now,
        why_stale,
        reason,
        headline,
        refused,
        ending: ending.map(|ending| (ending, said)),
        failed_checks,
    };
    Ok((summary, merged.unwrap_or_default()))
}

/// One that cannot be read must not keep the others out of a list.
fn summary_or_warning(view: &View, proposal: Proposal) -> Result<Summary> {
    let (state, id) = (view.state(), proposal.id());
    match summarize(view, id) {
        Err(why) if why.reason == Reason::Damaged => Ok(Summary {
            paths: proposal.filing.paths.clone(),
            proposal,
            state: state.proposals.state(id)?,
            why_stale: None,
            reason: Some(DAMAGED.to_owned().into()),
            headline: DAMAGED.into(),
            refused: None,
            ending: state.proposals.endings.get(id)?.map(|it| (Ending::clone(&it), None)),
            failed_checks: 0,
        }),
        summary => summary,
    }
}

/// Oldest first. Without `all`, only those that nobody has closed.
pub fn list_proposals(
    view: &View,
    folder: &Path,
    all: bool,
    paging: &Paging,
    size: Size<Summary>,
) -> Result<Part<Summary>> {
    let (state, rights, span) = (view.state(), view.rights()?, paging.cursor.later_ids()?);
    let rows: Box<dyn Iterator<Item = Result<Proposal>>> = match all {
        true => Box::new(
            state
                .proposals
                .by_id
                .rows(&span, Order::Ascending)
                .map(|row| Ok(Proposal::clone(&*row?))),
        ),
        false => Box::new(state.proposals.open.rows(&span).cloned().map(Ok)),
    };
    let summary = |proposal: Result<Proposal>| {
        let proposal = proposal?;
        let mut is_in_folder = false;
        for path in &proposal.filing.paths {
            let moved = || state.moved_since(path, proposal.id());
            is_in_folder = is_in_folder
                || folder.covers(path)
                || moved()?.is_some_and(|it| folder.covers(&it) && rights.reads(&it) == Ok(true));
        }
        (is_in_folder && rights.sees(&proposal)?)
            .then(|| summary_or_warning(view, proposal))
            .transpose()
    };

    Part::collect(rows.filter_map(|row| summary(row).transpose()), paging.limit(), size, |last| {
        Cursor::of(&[&last.proposal.id()])
    })
}

pub fn may_review(view: &View, proposal: &Proposal) -> Result<bool> {
    Ok(view.rights()?.require_reviewer(proposal).is_ok())
}

/// The open proposals for pages that the caller owns or manages.
pub fn waiting_proposals(view: &View) -> Result<usize> {
    let rights = view.rights()?;
    let mut count = 0;
    for proposal in view.state().proposals.open.all() {
        count += usize::from(rights.is_concerned(proposal)?);
    }
    Ok(count)
}
