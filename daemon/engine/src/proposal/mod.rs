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
use memhold_core::history::Entry;
use memhold_core::proposal::{Ending, Proposal, ProposalEvent};
use memhold_core::record::{Event, EventId};
use memhold_core::source::key;
use memhold_core::table::Order;
use memhold_core::text::Text;
use memhold_model::{Path, ProposalState, Reason, Revision};

pub use self::accept::Accept;
pub use self::decision::{Decision, Decisions};
use self::effect::Effect;
pub use self::review::{Check, Evidence, Review, ReviewedPage};
use crate::read::{Paging, Part, View};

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

impl View {
    pub fn summary(&self, id: Revision) -> Result<Summary> {
        Ok(self.summary_and_merge(id)?.0)
    }

    /// The effects are empty unless the proposal is open.
    fn summary_and_merge(&self, id: Revision) -> Result<(Summary, Vec<Effect>)> {
        let state = self.state();
        let proposal = self.rights()?.proposal(state, id)?;
        let ending = state.proposal_endings.get(key(id))?.as_deref().cloned();
        let merged = if ending.is_none() { self.merged(id)? } else { Ok(Vec::new()) };
        let mut paths = proposal.filing.paths.clone();
        if let Ok(effects) = merged.as_ref().map(Vec::as_slice)
            && !effects.is_empty()
        {
            paths = effects
                .iter()
                .flat_map(|it| [&it.path].into_iter().chain(&it.to))
                .cloned()
                .collect();
            paths.sort();
            paths.dedup();
        }
        let why_stale = merged.as_ref().err().cloned();
        let now =
            if why_stale.is_some() { ProposalState::Stale } else { state.proposal_state(id)? };
        let filed = self.filed(id)?;
        let (mut reason, mut headline) = (None, String::new());
        if now != ProposalState::Purged {
            headline = self.headline(&filed)?;
            reason = match proposal.header.has_message {
                true => self.message_at(&proposal.header)?,
                false => Some(headline.clone().into()),
            };
        }
        let refused = match state.events.get(EventId::first(id).to_key())?.as_deref() {
            Some(Entry { event: Event::Refused { refusal, .. }, .. }) => Some(refusal.reason),
            _ => None,
        };
        let failed_checks =
            filed.iter().filter(|(_, event)| *event == ProposalEvent::Checked(false)).count();
        let said =
            ending.as_ref().map(|ending| self.message_at(&ending.header)).transpose()?.flatten();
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
    fn summary_or_warning(&self, proposal: Proposal) -> Result<Summary> {
        let (state, id) = (self.state(), proposal.id());
        match self.summary(id) {
            Err(why) if why.reason == Reason::Damaged => Ok(Summary {
                paths: proposal.filing.paths.clone(),
                proposal,
                state: state.proposal_state(id)?,
                why_stale: None,
                reason: Some(DAMAGED.to_owned().into()),
                headline: DAMAGED.into(),
                refused: None,
                ending: state.proposal_endings.get(key(id))?.map(|it| (Ending::clone(&it), None)),
                failed_checks: 0,
            }),
            summary => summary,
        }
    }

    /// Oldest first. Without `all`, only those that nobody has closed.
    pub fn proposals(&self, folder: &Path, all: bool, paging: &Paging) -> Result<Part<Summary>> {
        let (state, rights, span) = (self.state(), self.rights()?, paging.ids()?);
        let rows: Box<dyn Iterator<Item = Result<Proposal>>> = match all {
            true => Box::new(
                state
                    .proposals
                    .rows(&span, Order::Ascending)
                    .map(|row| Ok(Proposal::clone(&*row?))),
            ),
            false => Box::new(state.open_proposals.rows(&span).cloned().map(Ok)),
        };
        let summary = |proposal: Result<Proposal>| {
            let proposal = proposal?;
            let mut is_in_folder = false;
            for path in &proposal.filing.paths {
                let moved = || state.moved_since(path, proposal.id());
                is_in_folder = is_in_folder
                    || folder.covers(path)
                    || moved()?
                        .is_some_and(|it| folder.covers(&it) && rights.reads(&it) == Ok(true));
            }
            (is_in_folder && rights.sees(state, &proposal)?)
                .then(|| self.summary_or_warning(proposal))
                .transpose()
        };
        let bytes = |summary: &Summary| {
            12_000
                + summary.paths.iter().take(20).map(|path| path.as_str().len() + 4).sum::<usize>()
        };
        Part::collect(
            rows.filter_map(|row| summary(row).transpose()),
            paging.limit(),
            bytes,
            |last| last.proposal.id().to_string(),
        )
    }

    pub fn may_review(&self, proposal: &Proposal) -> Result<bool> {
        Ok(self.rights()?.require_reviewer(self.state(), proposal).is_ok())
    }

    /// The open proposals for pages that the caller owns or manages.
    pub fn waiting_proposals(&self) -> Result<usize> {
        let rights = self.rights()?;
        self.state().open_proposals.all().try_fold(0, |count, proposal| {
            Ok(count + usize::from(rights.is_concerned(self.state(), proposal)?))
        })
    }
}
