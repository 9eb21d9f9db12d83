//! Proposals as their authors and reviewers meet them: listed here, shown in `review.rs`, applied
//! in `accept.rs` and reported back in `decision.rs`. What is shown and what is accepted come from
//! the same merge.

mod accept;
mod decision;
mod effect;
mod fit;
mod headline;
mod merge;
mod part;
mod review;
mod warnings;

use memhold_core::Result;
use memhold_core::events::{Event, EventId, ProposalEvent, Text};
use memhold_core::state::{Ending, Entry, Proposal, State};
use memhold_model::{AgentName, Path, ProposalState, Reason, Revision};

pub use self::accept::Accept;
pub use self::decision::{Decision, Decisions, list_decisions};
use self::effect::{Effects, filed_events, items_of};
use self::headline::make_headline;
use self::merge::merge_proposal;
pub use self::review::{Check, Evidence, Review, ReviewedPage, review_proposal};
use crate::read::{Cursor, Paging, Part, Size, View, keep};

const DAMAGED: &str = "Warning: its text, or its page's, is damaged or lost";

pub struct Summary {
    pub proposal: Proposal,
    /// The paths that it names. While it is open, a page that has moved has its new path.
    pub paths: Vec<Path>,
    /// An open proposal that can no longer be merged is stale here, before that is logged.
    pub state: ProposalState,
    pub why_stale: Option<String>,
    /// Its author's words. A kept change that came with none has its headline.
    pub reason: Option<Text>,
    /// Its own text, on one line. This is empty once it is purged.
    pub headline: String,
    /// Why its change was refused, if that is how it came to be a proposal.
    pub refused: Option<Reason>,
    pub ending: Option<(Ending, Option<Text>)>,
    pub failed_checks: usize,
    /// The paths that were rejected when the rest was accepted, or that the part under review leaves out.
    pub left_out: Vec<Path>,
}

pub fn summarize(view: &View, id: Revision) -> Result<Summary> {
    Ok(summary_and_merge(view, id, &[])?.0)
}

/// The effects are empty unless the proposal is open. They are then those of the part that `only` names.
fn summary_and_merge<'a>(
    view: &'a View,
    id: Revision,
    only: &[Path],
) -> Result<(Summary, Effects<'a>)> {
    let State { proposals, history, .. } = view.state();
    let proposal = view.rights()?.proposal(id)?;
    let ending = proposals.endings.get(id)?.as_deref().cloned();
    let merged =
        if ending.is_none() { merge_proposal(view, id, only)? } else { Ok(Effects::default()) };
    let mut paths = proposal.filing.paths.clone();
    if let Ok(effects) = &merged
        && !effects.paths.is_empty()
    {
        paths = [&effects.paths[..], &effects.left_out].concat();
        paths.sort();
        paths.dedup();
    }
    let why_stale = merged.as_ref().err().cloned();
    let state = if why_stale.is_some() { ProposalState::Stale } else { proposals.state(id)? };
    let filed = filed_events(view, id)?;
    let failed_checks = filed.iter().filter(|(_, it)| *it == ProposalEvent::Checked(false)).count();
    let (mut reason, mut headline) = (None, String::new());
    if state != ProposalState::Purged {
        headline = make_headline(view, &items_of(filed))?;
        reason = match proposal.header.has_message {
            true => view.message_at(&proposal.header)?,
            false => Some(headline.clone().into()),
        };
    }
    let refused = match history.entry(EventId::first(id))?.as_deref() {
        Some(Entry { event: Event::Refused { refusal, .. }, .. }) => Some(refusal.reason),
        _ => None,
    };

    let left_out = match &ending {
        Some(ending) => part::left_out(view, ending)?,
        None => merged.as_ref().map(|effects| effects.left_out.clone()).unwrap_or_default(),
    };
    let ending = match ending {
        Some(ending) => Some((ending.clone(), view.message_at(&ending.header)?)),
        None => None,
    };
    let summary = Summary {
        proposal,
        paths,
        state,
        why_stale,
        reason,
        headline,
        refused,
        ending,
        failed_checks,
        left_out,
    };
    Ok((summary, merged.unwrap_or_default()))
}

/// Puts a warning in place of damaged text, because one proposal that cannot be read must not keep
/// the others out of a list.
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
            left_out: Vec::new(),
        }),
        summary => summary,
    }
}

/// Which proposals a list has.
#[derive(Clone)]
pub struct Wanted {
    pub folder: Path,
    pub author: Option<AgentName>,
    /// Without this, only those that nobody has closed are wanted.
    pub all: bool,
}

impl Wanted {
    fn after<'a>(
        &'a self,
        view: &'a View,
        id: Revision,
    ) -> Result<impl Iterator<Item = Result<Proposal>>> {
        let (state, rights, folder) = (view.state(), view.rights()?, &self.folder);
        let is_listed = move |proposal: &Proposal| {
            if self.author.as_ref().is_some_and(|author| !proposal.is_by(author)) {
                return Ok(false);
            }
            let is_seen_in_folder = |it: Path| folder.covers(&it) && rights.reads(&it) == Ok(true);
            for path in &proposal.filing.paths {
                if folder.covers(path)
                    || state.moved_since(path, proposal.id())?.is_some_and(is_seen_in_folder)
                {
                    return rights.sees(proposal);
                }
            }
            Ok(false)
        };
        let rows = rights.proposals_after(id, self.all)?;
        Ok(keep(rows.map(|row| Ok(Proposal::clone(&*row?))), is_listed))
    }

    /// Lists them from the oldest on.
    pub fn list(&self, view: &View, paging: &Paging, size: Size<Summary>) -> Result<Part<Summary>> {
        let proposals = self.after(view, paging.cursor.last_id()?)?;
        let summaries = proposals.map(|proposal| summary_or_warning(view, proposal?));
        Part::collect(summaries, paging.limit(), size, |last| Cursor::of(&[&last.proposal.id()]))
    }

    /// Lists the ids of those that the caller may decide, from the oldest on.
    pub fn to_review(&self, view: &View) -> Result<Vec<Revision>> {
        let open = Self { all: false, ..self.clone() };
        let proposals = keep(open.after(view, Revision(0))?, |it| may_review(view, it));
        proposals.map(|proposal| Ok(proposal?.id())).collect()
    }
}

/// Lists a folder's proposals by any author.
pub fn list_proposals(
    view: &View,
    folder: &Path,
    all: bool,
    paging: &Paging,
    size: Size<Summary>,
) -> Result<Part<Summary>> {
    Wanted { folder: folder.clone(), author: None, all }.list(view, paging, size)
}

pub fn sees_proposal(view: &View, id: Revision) -> Result<bool> {
    Ok(view.rights()?.proposal(id).is_ok())
}

pub fn may_review(view: &View, proposal: &Proposal) -> Result<bool> {
    Ok(view.rights()?.require_reviewer(proposal).is_ok())
}

/// Counts the open proposals for pages that the caller owns or manages.
pub fn waiting_proposals(view: &View) -> Result<usize> {
    let rights = view.rights()?;
    let mut count = 0;
    for proposal in rights.proposals_after(Revision(0), false)? {
        count += usize::from(rights.is_concerned(&*proposal?)?);
    }
    Ok(count)
}
