//! Who may see and review a proposal, and accepting or closing one. `filing.rs` files it.
//!
//! The engine merges a proposal with its pages as they are now. What arrives here is that result, which is checked
//! like any commit.

use memhold_model::{Act, Level, Path, ProposalState, Reason, Refusal, Revision};

use super::access::Rights;
use super::change::Commit;
use super::commit;
use super::deciding::Deciding;
use crate::events::{
    Actor, Amendment, Citation, Event, EventId, Filing, Header, Item, Operation, ProposalEvent,
    Text,
};
use crate::state::Proposal;
use crate::tables::Result;

/// The quotes that bear a proposal out.
#[derive(Clone, Debug, Default)]
pub struct Support {
    /// The proposal's own quotes, and then one for each append that cites a source.
    pub evidence: Vec<(Citation, Text)>,
    pub supporting: u32,
    pub examined: u32,
}

#[derive(Clone, Debug)]
pub struct Propose {
    /// Its message is the reason.
    pub commit: Commit,
    pub support: Support,
    pub checks: Vec<(bool, Text)>,
    /// Do not file again what the author has had accepted or rejected.
    pub only_new: bool,
    pub accepts: bool,
}

impl Propose {
    /// With no checks, and no evidence but that of its cited appends.
    pub fn of(mut commit: Commit) -> Self {
        let support = *commit.support.take().unwrap_or_default();
        Self { commit, support, checks: Vec::new(), only_new: false, accepts: false }
    }
}

/// What an accepted proposal's page events say of where their text came from.
pub(crate) struct Credit {
    pub proposal: Revision,
    pub author: Option<Actor>,
    /// The sources that it quotes, for the pages whose appends cite none of their own.
    pub sources: Vec<Revision>,
}

impl Credit {
    /// `filed` are the events that filed the proposal.
    fn of<'a>(header: &Header, filed: impl Iterator<Item = &'a Event>) -> Self {
        let (mut quoted, mut cited) = (Vec::new(), 0);
        for event in filed {
            match event {
                Event::Proposal(ProposalEvent::Cited(citation)) => quoted.push(citation.source),
                Event::Proposal(ProposalEvent::Item(Item {
                    operation: Operation::Amend(all),
                    ..
                })) => {
                    let cites = |it: &&_| matches!(it, Amendment::Append { source: Some(_), .. });
                    cited += all.iter().filter(cites).count();
                }
                _ => {}
            }
        }
        quoted.truncate(quoted.len().saturating_sub(cited));
        quoted.sort();
        quoted.dedup();
        Self { proposal: header.revision, author: header.actor.clone(), sources: quoted }
    }
}

#[derive(Clone, Debug)]
pub enum ProposalCommand {
    Propose(Propose),
    /// The engine has merged the proposal into this commit. Absent if nothing is left to change.
    Accept {
        id: Revision,
        commit: Option<Commit>,
        /// The id of the page that each of these paths must have, or none. Its changes there name no
        /// base, so that a busy page cannot keep them out.
        pages: Vec<(Path, Option<EventId>)>,
    },
    End {
        id: Revision,
        is_stale: bool,
        message: Option<Text>,
    },
}

impl Rights<'_> {
    /// Whether it manages the path or, where that is enough, owns it.
    fn may_review_at(&self, path: &Path, needs_manager: bool) -> Result<bool> {
        Ok(self.manages(path)? || (!needs_manager && self.owns(path)?))
    }

    /// The same for a proposal's page, at the path that the proposal names or where it has moved.
    fn may_review_page(
        &self,
        (path, proposal): (&Path, Revision),
        needs_manager: bool,
    ) -> Result<bool> {
        if self.may_review_at(path, needs_manager)? {
            return Ok(true);
        }
        let moved = self.state.moved_since(path, proposal)?;
        moved.map_or(Ok(false), |moved| self.may_review_at(&moved, needs_manager))
    }

    /// Whether it manages or owns one of the pages. It must also be able to read them all.
    pub fn is_concerned(&self, proposal: &Proposal) -> Result<bool> {
        let mut is_concerned = false;
        for path in &proposal.filing.paths {
            if !self.reads(path)? {
                return Ok(false);
            }
            is_concerned = is_concerned || self.may_review_page((path, proposal.id()), false)?;
        }
        Ok(is_concerned)
    }

    pub fn sees(&self, proposal: &Proposal) -> Result<bool> {
        if !proposal.is_by(self.name()) {
            return self.is_concerned(proposal);
        }
        proposal.filing.paths.iter().try_fold(true, |all, path| Ok(all && self.reads(path)?))
    }

    pub fn proposal(&self, id: Revision) -> Result<Proposal> {
        match self.state.proposals.by_id.get(id)? {
            Some(proposal) if self.sees(&proposal)? => Ok(Proposal::clone(&proposal)),
            _ => Err(Refusal::new(
                Reason::NotFound,
                format!("there is no proposal {id} that you may see"),
            )
            .with_hint("list the proposals")),
        }
    }

    pub fn require_reviewer(&self, proposal: &Proposal) -> Result<()> {
        let filing = &proposal.filing;
        for path in &filing.paths {
            let is_free = || {
                Ok::<_, Refusal>(
                    self.state.owner(path)?.is_none() && self.state.pages.get(path)?.is_none(),
                )
            };
            let is_reviewer = self.may_review_page((path, proposal.id()), filing.needs_manager)?
                || (!filing.needs_manager && self.level(path)? >= Level::Write && is_free()?);
            if !is_reviewer {
                let who = if filing.needs_manager {
                    "a manager"
                } else {
                    "a manager, or the owner of all its pages,"
                };
                return Err(Refusal::new(
                    Reason::Forbidden,
                    format!("only {who} can review this proposal"),
                )
                .with_hint("ask a manager to")
                .with_path(path));
            }
        }
        Ok(())
    }
}

pub(super) fn decide(deciding: &mut Deciding<'_>, command: &ProposalCommand) -> Result<()> {
    match command {
        ProposalCommand::Propose(propose) => {
            let (id, filing) = deciding.file(propose, false)?;
            if !propose.accepts {
                deciding.give_reason(id, &propose.commit.message);
                return Ok(());
            }
            for path in &filing.paths {
                deciding.rights.require(Level::Manage, path)?;
            }
            let credit = Credit::of(&deciding.own_header(), deciding.draft.events.iter());
            deciding.accept(credit, &filing, Some(&propose.commit))
        }
        ProposalCommand::Accept { id, commit, pages } => {
            let (proposal, state) = (deciding.open_proposal(*id)?, deciding.state);
            deciding.rights.require_reviewer(&proposal)?;
            let Proposal { header, filing } = proposal;
            for (path, page) in pages {
                if state.pages.get(path)?.map(|now| now.id) != *page {
                    let message = format!("the page at {path} has come or gone meanwhile");
                    return Err(Refusal::new(Reason::Conflict, message).with_path(path));
                }
            }
            let filed = state.history.entries_of(*id);
            let filed = filed.collect::<Result<Vec<_>>>()?;
            let credit = Credit::of(&header, filed.iter().map(|entry| &entry.event));
            deciding.accept(credit, &filing, commit.as_ref())
        }
        ProposalCommand::End { id, is_stale, message } => {
            let proposal = deciding.open_proposal(*id)?;
            let state = match deciding.rights.require_reviewer(&proposal) {
                Ok(()) if *is_stale => ProposalState::Stale,
                Ok(()) => ProposalState::Rejected,
                Err(_) if !is_stale && proposal.is_by(deciding.me()) => ProposalState::Withdrawn,
                Err(why) => return Err(why),
            };
            deciding.end_proposal(*id, &proposal.filing, state);
            deciding.set_message(message);
            Ok(())
        }
    }
}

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

    pub fn end_proposal(&mut self, id: Revision, filing: &Filing, state: ProposalState) {
        for path in &filing.paths {
            self.emit(Event::Proposal(ProposalEvent::Ended(id, path.clone(), state)));
        }
    }

    fn accept(&mut self, credit: Credit, filing: &Filing, commit: Option<&Commit>) -> Result<()> {
        self.end_proposal(credit.proposal, filing, ProposalState::Accepted);
        commit.map_or(Ok(()), |commit| commit::run(self, commit, Some(Act::Accept), Some(credit)))
    }
}
