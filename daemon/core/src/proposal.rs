//! Proposals: changes that wait for review, who may see and close them, and closing them.

use memhold_model::turn::TurnKind;
use memhold_model::{Act, Level, Path, ProposalState, Reason, Refusal, Revision, Sha256};
use minicbor::{Decode, Encode};

use crate::access::Rights;
use crate::change::Commit;
use crate::decide::Deciding;
use crate::page::Page;
use crate::record::{Event, EventId, Header};
use crate::source::{key, quote_key};
use crate::text::Text;
use crate::{Result, State, commit};

/// What is proposed for one page.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Item {
    #[n(0)]
    pub path: Path,
    /// The version that it was made from. Absent if there was no page.
    #[n(1)]
    pub base: Option<Page>,
    #[n(2)]
    pub step: Step,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub enum Step {
    /// The text beside the event takes the place of these bytes of the base.
    #[n(0)]
    Write {
        #[n(0)]
        at: u32,
        #[n(1)]
        removed: u32,
        /// An append does not mind if its page has come to be meanwhile.
        #[n(2)]
        appends: bool,
    },
    #[n(1)]
    Move(#[n(0)] Path),
    #[n(2)]
    Delete,
    /// The line is beside the event.
    #[n(3)]
    Promote,
    #[n(4)]
    Demote,
    /// Nothing, but the rest counts on this page's text.
    #[n(5)]
    Keep,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Filing {
    /// Every path that it touches, in order.
    #[n(0)]
    pub paths: Vec<Path>,
    /// The same for the same changes, wherever in their pages they have come to lie.
    #[n(1)]
    pub fingerprint: Sha256,
    /// How many sessions its quotes come from, of how many its author looked at.
    #[n(2)]
    pub supporting: u32,
    #[n(3)]
    pub examined: u32,
    /// Its author may have stalled, or it promotes, so owning its pages is not enough to accept it.
    #[n(4)]
    pub needs_manager: bool,
}

/// Its id is its header's revision, and its reason that record's message.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Proposal {
    #[n(0)]
    pub header: Header,
    #[n(1)]
    pub filing: Filing,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Ending {
    #[n(0)]
    pub header: Header,
    #[n(1)]
    pub state: ProposalState,
}

/// Where a quote was found. The quote is beside the event.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Citation {
    #[n(0)]
    pub source: Revision,
    #[n(1)]
    pub turn: u64,
    #[n(2)]
    pub kind: TurnKind,
    /// The other kinds of turn in the source that bear witness to the same words.
    #[cbor(n(3), skip_if = "Vec::is_empty")]
    pub also: Vec<TurnKind>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub enum ProposalEvent {
    #[n(0)]
    Item(#[n(0)] Item),
    #[n(1)]
    Cited(#[n(0)] Citation),
    /// Whether a check passed. Its name, a line feed and its output are beside the event.
    #[n(2)]
    Checked(#[n(0)] bool),
    /// It follows the three above in their record.
    #[n(3)]
    Filed(#[n(0)] Filing),
    /// The same was filed before, under this id.
    #[n(4)]
    Refiled(#[n(0)] Revision),
    /// One for each of its paths.
    #[n(5)]
    Ended(#[n(0)] Revision, #[n(1)] Path, #[n(2)] ProposalState),
}

#[derive(Clone, Debug)]
pub struct Propose {
    /// Its message is the reason.
    pub commit: Commit,
    pub evidence: Vec<(Citation, Text)>,
    pub checks: Vec<(bool, Text)>,
    pub supporting: u32,
    pub examined: u32,
    /// Do not file again what the author has had accepted or rejected.
    pub only_new: bool,
    pub accepts: bool,
}

impl Propose {
    /// With no evidence and no checks.
    pub fn of(commit: Commit) -> Self {
        let (evidence, checks) = Default::default();
        Self {
            commit,
            evidence,
            checks,
            supporting: 0,
            examined: 0,
            only_new: false,
            accepts: false,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Command {
    Propose(Propose),
    /// The engine has merged the proposal into this commit. Absent if nothing is left to change.
    Accept {
        id: Revision,
        commit: Option<Commit>,
    },
    End {
        id: Revision,
        is_stale: bool,
        message: Option<Text>,
    },
}

pub(crate) fn path_key(path: &Path, id: Option<Revision>) -> Vec<u8> {
    [path.key().as_bytes(), &[0], id.map(key).as_ref().map_or(&[], |id| &id[..])].concat()
}

pub(crate) fn fingerprint_key(header: &Header, fingerprint: Sha256) -> Vec<u8> {
    let author = header.actor.as_ref().map_or("", |actor| actor.agent.key());
    Sha256::of_parts(&[author.as_bytes(), &fingerprint.0]).0.to_vec()
}

impl Proposal {
    pub fn id(&self) -> Revision {
        self.header.revision
    }

    pub(crate) fn is_by(&self, rights: &Rights<'_>) -> bool {
        self.header.actor.as_ref().is_some_and(|actor| actor.agent == *rights.name())
    }
}

impl State {
    pub(crate) fn apply_proposal(&mut self, header: &Header, id: EventId, event: &ProposalEvent) {
        match event {
            ProposalEvent::Cited(citation) => self.quotes.put(quote_key(citation.source, id), id),
            ProposalEvent::Filed(filing) => {
                let proposal = Proposal { header: header.clone(), filing: filing.clone() };
                for path in &filing.paths {
                    self.proposals_at.put(path_key(path, Some(id.revision)), id.revision);
                }
                self.fingerprints.put(fingerprint_key(header, filing.fingerprint), id.revision);
                self.open_proposals.put(key(id.revision), proposal.clone());
                self.proposals.put(key(id.revision), proposal);
            }
            ProposalEvent::Ended(proposal, _, state) => {
                self.open_proposals.remove(key(*proposal));
                self.proposal_endings
                    .put(key(*proposal), Ending { header: header.clone(), state: *state });
            }
            ProposalEvent::Item(_) | ProposalEvent::Checked(_) | ProposalEvent::Refiled(_) => {}
        }
    }

    /// As it is logged. An open one may have gone stale since.
    pub fn proposal_state(&self, id: Revision) -> Result<ProposalState> {
        Ok(self.proposal_endings.get(key(id))?.map_or(ProposalState::Open, |ending| ending.state))
    }
}

impl Rights<'_> {
    /// Whether it manages or owns one of the pages. It must also be able to read them all.
    pub fn is_concerned(&self, proposal: &Proposal) -> Result<bool> {
        let mut is_concerned = false;
        for path in &proposal.filing.paths {
            if !self.reads(path)? {
                return Ok(false);
            }
            is_concerned = is_concerned || self.manages(path)? || self.owns(path)?;
        }
        Ok(is_concerned)
    }

    pub fn sees(&self, proposal: &Proposal) -> Result<bool> {
        if !proposal.is_by(self) {
            return self.is_concerned(proposal);
        }
        proposal.filing.paths.iter().try_fold(true, |all, path| Ok(all && self.reads(path)?))
    }

    pub fn proposal(&self, state: &State, id: Revision) -> Result<Proposal> {
        match state.proposals.get(key(id))? {
            Some(proposal) if self.sees(&proposal)? => Ok(Proposal::clone(&proposal)),
            _ => Err(Refusal::new(
                Reason::NotFound,
                format!("there is no proposal {id} that you may see"),
            )
            .with_hint("list the proposals")),
        }
    }

    pub fn require_reviewer(&self, state: &State, filing: &Filing) -> Result<()> {
        for path in &filing.paths {
            let is_free = || {
                Ok::<_, Refusal>(
                    state.owner(path)?.is_none() && state.pages.get(path.key())?.is_none(),
                )
            };
            let is_own = self.owns(path)? || (self.level(path)? >= Level::Write && is_free()?);
            if !self.manages(path)? && (filing.needs_manager || !is_own) {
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

pub(crate) fn decide(deciding: &mut Deciding<'_>, command: &Command) -> Result<()> {
    match command {
        Command::Propose(propose) => {
            let (id, filing) = deciding.file(propose, false)?;
            if !propose.accepts {
                deciding.give_reason(id, &propose.commit.message);
                return Ok(());
            }
            filing
                .paths
                .iter()
                .try_for_each(|path| deciding.rights.require(Level::Manage, path))?;
            deciding.accept(id, &filing, Some(&propose.commit))
        }
        Command::Accept { id, commit } => {
            let filing = deciding.open_proposal(*id)?.filing;
            deciding.rights.require_reviewer(deciding.state, &filing)?;
            deciding.accept(*id, &filing, commit.as_ref())
        }
        Command::End { id, is_stale, message } => {
            let proposal = deciding.open_proposal(*id)?;
            let state = match deciding.rights.require_reviewer(deciding.state, &proposal.filing) {
                Ok(()) if *is_stale => ProposalState::Stale,
                Ok(()) => ProposalState::Rejected,
                Err(_) if !is_stale && proposal.is_by(&deciding.rights) => ProposalState::Withdrawn,
                Err(why) => return Err(why),
            };
            deciding.end_proposal(*id, &proposal.filing, state);
            deciding.say(message);
            Ok(())
        }
    }
}

pub fn closed(id: Revision, state: ProposalState) -> Refusal {
    Refusal::new(Reason::Conflict, format!("proposal {id} is {state}"))
        .with_hint("it is closed for good; any further change needs a new proposal")
}

impl Deciding<'_> {
    fn open_proposal(&self, id: Revision) -> Result<Proposal> {
        let proposal = self.rights.proposal(self.state, id)?;
        match self.state.proposal_state(id)? {
            ProposalState::Open => Ok(proposal),
            state => Err(closed(id, state)),
        }
    }

    pub fn end_proposal(&mut self, id: Revision, filing: &Filing, state: ProposalState) {
        for path in &filing.paths {
            self.emit(Event::Proposal(ProposalEvent::Ended(id, path.clone(), state)));
        }
    }

    fn accept(&mut self, id: Revision, filing: &Filing, commit: Option<&Commit>) -> Result<()> {
        self.end_proposal(id, filing, ProposalState::Accepted);
        commit.map_or(Ok(()), |commit| commit::run(self, commit, Some(Act::Accept), Some(id)))
    }
}
