//! Proposals: changes that wait for review, who may see and close them, and closing them.

use memhold_model::turn::TurnKind;
use memhold_model::{Act, Level, Path, ProposalState, Reason, Refusal, Revision, Sha256};
use minicbor::{Decode, Encode};

use crate::access::Rights;
use crate::amendment::Amendment;
use crate::change::Commit;
use crate::decide::Deciding;
use crate::history::Window;
use crate::page::Page;
use crate::record::{Actor, Event, EventId, Header, Record};
use crate::source::{key, quote_key};
use crate::table::Order;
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
        /// Only in format 1, which kept appends this way. Their page may have come to be meanwhile.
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
    /// Edits and appends as they were asked. Their texts are beside the event.
    #[n(6)]
    Amend(#[n(0)] Vec<Amendment>),
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Filing {
    /// Every path that it touches, in order.
    #[n(0)]
    pub paths: Vec<Path>,
    /// The same for the same changes under the same headings, whatever else their pages have gained.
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
    /// The same only for proposals that do the same to the same versions. Format 1 has none.
    #[n(5)]
    pub effect: Option<Sha256>,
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
                Event::Proposal(ProposalEvent::Item(Item { step: Step::Amend(all), .. })) => {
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
pub enum Command {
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
                for hash in [filing.fingerprint].into_iter().chain(filing.effect) {
                    self.fingerprints.put(fingerprint_key(header, hash), id.revision);
                }
                self.open_proposals.put(key(id.revision), proposal.clone());
                self.proposals.put(key(id.revision), proposal);
            }
            ProposalEvent::Ended(proposal, _, state) => {
                self.note_decision(header, *proposal, *state);
                self.open_proposals.remove(key(*proposal));
                self.proposal_endings
                    .put(key(*proposal), Ending { header: header.clone(), state: *state });
            }
            ProposalEvent::Item(_) | ProposalEvent::Checked(_) | ProposalEvent::Refiled(_) => {}
        }
    }

    /// A copy of a record of format 1 with the author that it lacks, if it accepts a proposal.
    pub(crate) fn with_author(&self, record: &Record) -> Option<Record> {
        let mut pages = record.events.iter().filter_map(Event::page);
        let id = pages.next().filter(|event| event.author.is_none())?.proposal?;
        // One that is not open was filed by this very record.
        let filed = self.open_proposals.get(key(id)).map_or(&record.header, |open| &open.header);
        let mut record = record.clone();
        for event in &mut record.events {
            if let Event::Page(event) = event {
                event.author = filed.actor.clone().map(Box::new);
            }
        }
        Some(record)
    }

    /// Where the page that was at one of a proposal's paths is now, if it has moved since the filing.
    pub fn moved_since(&self, path: &Path, proposal: Revision) -> Result<Option<Path>> {
        if self.departures.get(path.key())?.is_none_or(|left| left.revision < proposal) {
            return Ok(None);
        }
        let Some(then) = self.page_at(path, proposal)? else { return Ok(None) };
        Ok(self.follow(then)?.map(|now| now.path).filter(|now| now != path))
    }

    /// As it is logged. An open one may have gone stale since.
    pub fn proposal_state(&self, id: Revision) -> Result<ProposalState> {
        Ok(self.proposal_endings.get(key(id))?.map_or(ProposalState::Open, |ending| ending.state))
    }
}

impl Rights<'_> {
    /// Whether it manages the path or, where that is enough, owns it.
    fn may_review_at(&self, path: &Path, needs_manager: bool) -> Result<bool> {
        Ok(self.manages(path)? || (!needs_manager && self.owns(path)?))
    }

    /// The same for a proposal's page, at the path that the proposal names or where it has moved.
    fn may_review_page(
        &self,
        state: &State,
        (path, proposal): (&Path, Revision),
        needs_manager: bool,
    ) -> Result<bool> {
        if self.may_review_at(path, needs_manager)? {
            return Ok(true);
        }
        let moved = state.moved_since(path, proposal)?;
        moved.map_or(Ok(false), |moved| self.may_review_at(&moved, needs_manager))
    }

    /// Whether it manages or owns one of the pages. It must also be able to read them all.
    pub fn is_concerned(&self, state: &State, proposal: &Proposal) -> Result<bool> {
        let mut is_concerned = false;
        for path in &proposal.filing.paths {
            if !self.reads(path)? {
                return Ok(false);
            }
            is_concerned =
                is_concerned || self.may_review_page(state, (path, proposal.id()), false)?;
        }
        Ok(is_concerned)
    }

    pub fn sees(&self, state: &State, proposal: &Proposal) -> Result<bool> {
        if !proposal.is_by(self) {
            return self.is_concerned(state, proposal);
        }
        proposal.filing.paths.iter().try_fold(true, |all, path| Ok(all && self.reads(path)?))
    }

    pub fn proposal(&self, state: &State, id: Revision) -> Result<Proposal> {
        match state.proposals.get(key(id))? {
            Some(proposal) if self.sees(state, &proposal)? => Ok(Proposal::clone(&proposal)),
            _ => Err(Refusal::new(
                Reason::NotFound,
                format!("there is no proposal {id} that you may see"),
            )
            .with_hint("list the proposals")),
        }
    }

    pub fn require_reviewer(&self, state: &State, proposal: &Proposal) -> Result<()> {
        let filing = &proposal.filing;
        for path in &filing.paths {
            let is_free = || {
                Ok::<_, Refusal>(
                    state.owner(path)?.is_none() && state.pages.get(path.key())?.is_none(),
                )
            };
            let is_reviewer =
                self.may_review_page(state, (path, proposal.id()), filing.needs_manager)?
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
            let credit = Credit::of(&deciding.own_header(), deciding.draft.events.iter());
            deciding.accept(credit, &filing, Some(&propose.commit))
        }
        Command::Accept { id, commit, pages } => {
            let (proposal, state) = (deciding.open_proposal(*id)?, deciding.state);
            deciding.rights.require_reviewer(state, &proposal)?;
            let Proposal { header, filing } = proposal;
            for (path, page) in pages {
                if state.pages.get(path.key())?.map(|now| now.id) != *page {
                    let message = format!("the page at {path} has come or gone meanwhile");
                    return Err(Refusal::new(Reason::Conflict, message).with_path(path));
                }
            }
            let filed = state.entries(Window::of(*id), Order::Ascending);
            let filed = filed.collect::<Result<Vec<_>>>()?;
            let credit = Credit::of(&header, filed.iter().map(|entry| &entry.event));
            deciding.accept(credit, &filing, commit.as_ref())
        }
        Command::End { id, is_stale, message } => {
            let proposal = deciding.open_proposal(*id)?;
            let state = match deciding.rights.require_reviewer(deciding.state, &proposal) {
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

    fn accept(&mut self, credit: Credit, filing: &Filing, commit: Option<&Commit>) -> Result<()> {
        self.end_proposal(credit.proposal, filing, ProposalState::Accepted);
        commit.map_or(Ok(()), |commit| commit::run(self, commit, Some(Act::Accept), Some(credit)))
    }
}
