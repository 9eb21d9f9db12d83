//! Who may see and review a proposal, and accepting or closing one. `filing.rs` files it.
//!
//! The engine merges a proposal with its pages as they are now. What arrives here is that result,
//! which is checked like any commit.

use std::collections::BTreeSet;
use std::sync::Arc;

use memhold_model::{Level, Path, ProposalState, Reason, Refusal, Revision, limits};

use super::access::{Rights, forbidden};
use super::change::{Commit, Support};
use super::commit::{self, Credit};
use super::deciding::Deciding;
use crate::events::{Amendment, Event, EventId, Filing, Header, Operation, ProposalEvent, Text};
use crate::state::Proposal;
use crate::tables::{Order, Result, Span};

/// A request to file a proposal.
#[derive(Clone, Debug)]
pub struct Propose {
    /// The changes that are proposed. The commit's message is the proposal's reason.
    pub commit: Commit,
    pub support: Support,
    /// Each check says whether it passed, and has its name and output as one text.
    pub checks: Vec<(bool, Text)>,
    /// If this is true, what the author has had accepted or rejected is not filed again.
    pub only_new: bool,
    /// If this is true, the author is a manager, and accepts the proposal in the record that files
    /// it.
    pub accepts: bool,
    /// This becomes [`Filing::leaves_unclaimed`].
    pub leaves_unclaimed: bool,
}

impl Propose {
    /// Proposes a commit with no checks, and with no evidence but that of its cited appends.
    pub fn of(mut commit: Commit) -> Self {
        let support = *commit.support.take().unwrap_or_default();
        Self {
            commit,
            support,
            checks: Vec::new(),
            only_new: false,
            accepts: false,
            leaves_unclaimed: false,
        }
    }
}

impl Credit {
    /// Works out the credit from the header and the events that filed a proposal.
    fn of<'a>(header: &Header, filing: &Filing, filed: impl Iterator<Item = &'a Event>) -> Self {
        let mut quoted = Vec::new();
        let mut cited = 0;
        for event in filed {
            if let Event::Proposal(ProposalEvent::Cited(citation)) = event {
                quoted.push(citation.source);
            } else if let Event::Proposal(ProposalEvent::Item(item)) = event
                && let Operation::Amend(all) = &item.operation
            {
                let cites = |it: &&_| matches!(it, Amendment::Append { source: Some(_), .. });
                cited += all.iter().filter(cites).count();
            }
        }
        // The last quotes belong to the appends that cite a source, and not to the whole proposal.
        quoted.truncate(quoted.len().saturating_sub(cited));
        quoted.sort();
        quoted.dedup();
        let (author, leaves_unclaimed) = (header.actor.clone(), filing.leaves_unclaimed);
        Self { proposal: header.revision, author, sources: quoted, leaves_unclaimed }
    }
}

#[derive(Clone, Debug)]
pub enum ProposalCommand {
    Propose(Propose),
    /// The engine has merged the proposal into `commit`, which is `None` if nothing is left to
    /// change.
    Accept {
        id: Revision,
        commit: Option<Commit>,
        /// The id of the page that each of these paths must have, or `None` if it must have no
        /// page. The commit's changes there name no base, so that a busy page cannot keep them out.
        pages: Vec<(Path, Option<EventId>)>,
        /// The proposal's paths whose changes are rejected, and are not in `commit`.
        left_out: Vec<Path>,
    },
    End {
        id: Revision,
        is_stale: bool,
        message: Option<Text>,
    },
}

impl<'a> Rights<'a> {
    /// Says whether this agent manages a proposal's page or, where that is enough, owns it. The
    /// page counts both at the path that the proposal names and where it has moved.
    fn may_review(&self, path: &Path, proposal: Revision, needs_manager: bool) -> Result<bool> {
        let may_at = |path: &Path| Ok(self.manages(path)? || (!needs_manager && self.owns(path)?));
        if may_at(path)? {
            return Ok(true);
        }
        let Some(moved) = self.state.moved_since(path, proposal)? else { return Ok(false) };
        may_at(&moved)
    }

    /// Says whether this agent manages or owns one of a proposal's pages, and can read them all.
    pub fn is_concerned(&self, proposal: &Proposal) -> Result<bool> {
        let mut is_concerned = false;
        for path in &proposal.filing.paths {
            if !self.reads(path)? {
                return Ok(false);
            }
            is_concerned = is_concerned || self.may_review(path, proposal.id(), false)?;
        }
        Ok(is_concerned)
    }

    /// Says whether this agent may see a proposal. Even its author must be able to read all its
    /// pages.
    pub fn sees(&self, proposal: &Proposal) -> Result<bool> {
        if !proposal.is_by(self.name()) {
            return self.is_concerned(proposal);
        }
        proposal.filing.paths.iter().try_fold(true, |all, path| Ok(all && self.reads(path)?))
    }

    /// Returns the proposals after an id, oldest first, among which are all that this agent sees.
    /// Without `all`, they are only the open ones.
    pub fn proposals_after(
        &self,
        after: Revision,
        all: bool,
    ) -> Result<Box<dyn Iterator<Item = Result<Arc<Proposal>>> + 'a>> {
        let proposals = &self.state.proposals;
        let most = if all { limits::REPLY_SCAN_ROWS } else { proposals.open.count() };
        let later = Span::all().after(after);
        Ok(match self.proposals_at_readable_paths(most)? {
            Some(ids) => {
                Box::new(ids.into_iter().filter(move |id| *id > after).filter_map(move |id| {
                    if all {
                        proposals.by_id.get(id).transpose()
                    } else {
                        proposals.open.shared(id).map(Ok)
                    }
                }))
            }
            None if all => Box::new(proposals.by_id.rows(&later, Order::Ascending)),
            None => Box::new(proposals.open.scan(&later).map(|row| Ok(row?.1))),
        })
    }

    /// Returns `None` if finding them takes more than `most` rows, so that a scan is no dearer.
    fn proposals_at_readable_paths(&self, most: usize) -> Result<Option<BTreeSet<Revision>>> {
        if self.reads_everything() {
            return Ok(None);
        }
        let scan = |span: &_| self.state.proposals.at_paths(span);
        let mut rows = self.readable(Span::all(), scan, |(path, _)| path);
        let ids = rows.by_ref().take(most).map(|row| Ok(row?.1)).collect::<Result<_>>()?;
        Ok(rows.next().is_none().then_some(ids))
    }

    /// Returns a proposal that this agent may see. Any other is refused as if it did not exist.
    pub fn proposal(&self, id: Revision) -> Result<Proposal> {
        if let Some(proposal) = self.state.proposals.by_id.get(id)?
            && self.sees(&proposal)?
        {
            return Ok(Proposal::clone(&proposal));
        }
        let message = format!("there is no proposal {id} that you may see");
        Err(Refusal::new(Reason::NotFound, message).with_hint("list the proposals"))
    }

    /// Requires the right to review every page of a proposal.
    pub fn require_reviewer(&self, proposal: &Proposal) -> Result<()> {
        let needs_manager = proposal.filing.needs_manager;
        for path in &proposal.filing.paths {
            if self.may_review(path, proposal.id(), needs_manager)?
                || (!needs_manager && self.may_claim(path)?)
            {
                continue;
            }
            let either = "a manager, or the owner of all its pages,";
            let who = if needs_manager { "a manager" } else { either };
            let refusal = forbidden(format!("only {who} can review this proposal"));
            return Err(refusal.with_hint("ask a manager to").with_path(path));
        }
        Ok(())
    }

    /// Says whether the path is free, and this agent could come to own it by writing there.
    fn may_claim(&self, path: &Path) -> Result<bool> {
        Ok(self.level(path)? >= Level::Write
            && self.state.owner(path)?.is_none()
            && (self.state.pages.get(path)?.is_none() || self.state.is_unclaimed(path)?))
    }
}

pub(super) fn decide(deciding: &mut Deciding<'_>, command: &ProposalCommand) -> Result<()> {
    match command {
        ProposalCommand::Propose(propose) => {
            let (_, filing) = deciding.file(propose, false)?;
            if !propose.accepts {
                return Ok(());
            }
            for path in &filing.paths {
                deciding.rights.require(Level::Manage, path)?;
            }
            let credit = Credit::of(&deciding.own_header(), &filing, deciding.draft.events.iter());
            deciding.accept(credit, &filing, &[], Some(&propose.commit))
        }
        ProposalCommand::Accept { id, commit, pages, left_out } => {
            let proposal = deciding.open_proposal(*id)?;
            deciding.rights.require_reviewer(&proposal)?;
            let Proposal { header, filing } = proposal;
            for (path, page) in pages {
                if deciding.state.pages.get(path)?.map(|now| now.id) != *page {
                    let message = format!("the page at {path} has come or gone meanwhile");
                    return Err(Refusal::new(Reason::Conflict, message).with_path(path));
                }
            }
            let filed: Vec<_> = deciding.state.history.entries_of(*id).collect::<Result<_>>()?;
            let credit = Credit::of(&header, &filing, filed.iter().map(|entry| &entry.event));
            deciding.accept(credit, &filing, left_out, commit.as_ref())
        }
        ProposalCommand::End { id, is_stale, message } => {
            let proposal = deciding.open_proposal(*id)?;
            let state = match deciding.rights.require_reviewer(&proposal) {
                Ok(()) if *is_stale => ProposalState::Stale,
                Ok(()) => ProposalState::Rejected,
                Err(_) if !is_stale && proposal.is_by(deciding.me()) => ProposalState::Withdrawn,
                Err(why) => return Err(why),
            };
            deciding.end_proposal(*id, &proposal.filing.paths, state);
            deciding.set_message(message);
            Ok(())
        }
    }
}

/// Makes the refusal for reviewing a proposal that is no longer open.
pub fn proposal_closed(id: Revision, state: ProposalState) -> Refusal {
    Refusal::new(Reason::Conflict, format!("proposal {id} is {state}"))
        .with_hint("it is closed for good; any further change needs a new proposal")
}

impl Deciding<'_> {
    fn open_proposal(&self, id: Revision) -> Result<Proposal> {
        let proposal = self.rights.proposal(id)?;
        match self.state.proposals.state(id)? {
            ProposalState::Open => Ok(proposal),
            state => Err(proposal_closed(id, state)),
        }
    }

    pub fn end_proposal(&mut self, id: Revision, paths: &[Path], state: ProposalState) {
        for path in paths {
            self.emit(Event::Proposal(ProposalEvent::Ended(id, path.clone(), state)));
        }
    }

    /// The first event that ends a proposal decides how its author is told, and the last gives its state.
    /// So one that is accepted in part counts as accepted, and is told of as surely as a rejection.
    fn accept(
        &mut self,
        credit: Credit,
        filing: &Filing,
        left_out: &[Path],
        commit: Option<&Commit>,
    ) -> Result<()> {
        let left_out: BTreeSet<_> = left_out.iter().collect();
        let (rejected, accepted): (Vec<_>, _) =
            filing.paths.iter().cloned().partition(|it| left_out.contains(it));
        if accepted.is_empty() {
            return Err(Refusal::invalid("no page of the proposal is left to accept"));
        }
        self.end_proposal(credit.proposal, &rejected, ProposalState::Rejected);
        self.end_proposal(credit.proposal, &accepted, ProposalState::Accepted);
        let Some(commit) = commit else { return Ok(()) };
        commit::run(self, commit, Some(credit))
    }
}
