//! The proposals, how each ended, and the indexes by path, by content and by author.
//!
//! A proposal's id is the revision that filed it. Its items and their texts stay in that record.

use std::sync::Arc;

use memhold_model::{AgentName, Path, ProposalState, Revision, Sha256, limits};
use minicbor::{Decode, Encode};

use crate::events::{Event, EventId, Filing, Header, ProposalEvent, Record, Timestamp};
use crate::tables::{Layered, Order, Resident, Result, Span, leading_path, tables};

/// A filed proposal. Its id is its header's revision, and its reason is that record's message.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Proposal {
    #[n(0)]
    pub header: Header,
    #[n(1)]
    pub filing: Filing,
}

impl Proposal {
    pub fn id(&self) -> Revision {
        self.header.revision
    }

    /// How many it counts as, against the limits on open proposals.
    fn weight(&self) -> i64 {
        let bytes = |path: &Path| path.as_str().len() + limits::PROPOSAL_PATH_BYTES;
        self.filing.paths.iter().map(bytes).sum::<usize>().div_ceil(limits::PROPOSAL_BYTES) as i64
    }

    pub fn is_by(&self, agent: &AgentName) -> bool {
        self.header.actor.as_ref().is_some_and(|actor| actor.agent == *agent)
    }
}

/// How a proposal was closed, and the header of the record that closed it.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Ending {
    #[n(0)]
    pub header: Header,
    #[n(1)]
    pub state: ProposalState,
}

/// A proposal that someone other than its author has closed.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Decided {
    #[n(0)]
    pub proposal: Revision,
    /// The record that closed the proposal. `time` is that record's time.
    #[n(1)]
    pub revision: Revision,
    #[n(2)]
    pub time: Timestamp,
}

tables! {
    pub struct Proposals {
        pub by_id: Layered<Revision, Proposal> = "proposals",
        pub open: Resident<Revision, Proposal> = "open_proposals",
        open_counts: Resident<AgentName, u64> = "open_proposal_counts",
        pub endings: Layered<Revision, Ending> = "proposal_endings",
        pub(crate) by_path: Layered<(Path, Revision), Revision> = "proposals_at",
        by_hash: Layered<Sha256, Revision> = "fingerprints",
        /// The key is the author and whether it was accepted, and then the closing revision and the
        /// id. Accepts are kept apart, or hundreds of them could hide the one rejection.
        decisions: Layered<((AgentName, bool), (Revision, Revision)), Decided> = "decisions",
    }
}

/// Mixes the author into a hash, so that two authors who file the same change have a proposal each.
fn hash_with_author(header: &Header, hash: Sha256) -> Sha256 {
    let author = header.actor.as_ref().map_or("", |actor| actor.agent.key());
    Sha256::of_parts(&[author.as_bytes(), &hash.0])
}

impl Proposals {
    /// Returns a proposal's state as it is logged. An open proposal may have gone stale since.
    pub fn state(&self, id: Revision) -> Result<ProposalState> {
        Ok(self.endings.get(id)?.map_or(ProposalState::Open, |ending| ending.state))
    }

    /// Returns what all open proposals count as.
    pub(crate) fn count_all_open(&self) -> usize {
        self.open_counts.all().sum::<u64>() as usize
    }

    /// Returns what an author's open proposals count as.
    pub(crate) fn count_open(&self, author: &AgentName) -> usize {
        self.open_counts.number(author) as usize
    }

    /// Returns the last proposal with this hash that the header's actor filed.
    pub(crate) fn with_hash(&self, header: &Header, hash: Sha256) -> Result<Option<Revision>> {
        Ok(self.by_hash.get(hash_with_author(header, hash))?.map(|id| *id))
    }

    /// Returns the proposals at the paths of a span, open or not, each after its path.
    pub(crate) fn at_paths(
        &self,
        span: &Span<Path>,
    ) -> impl Iterator<Item = Result<(Path, Revision)>> + use<'_> {
        self.by_path.scan(&span.leading(), Order::Ascending).map(|row| {
            let (key, id) = row?;
            Ok((leading_path(&key), *id))
        })
    }

    /// Returns an author's proposals that were accepted after a revision, or those closed in any
    /// other way.
    pub fn decisions_after(
        &self,
        author: &AgentName,
        is_accepted: bool,
        since: Revision,
        order: Order,
    ) -> impl Iterator<Item = Result<Arc<Decided>>> + use<'_> {
        let group = (author, is_accepted);
        let first = (Revision(since.0.saturating_add(1)), Revision(0));
        self.decisions.rows(&Span::under(group).from((group, first)), order)
    }

    pub(super) fn apply(&mut self, header: &Header, id: EventId, event: &ProposalEvent) {
        match event {
            ProposalEvent::Filed(filing) => {
                let proposal = Proposal { header: header.clone(), filing: filing.clone() };
                for path in &filing.paths {
                    self.by_path.put((path, id.revision), id.revision);
                }
                for hash in [filing.fingerprint].into_iter().chain(filing.effect) {
                    self.by_hash.put(hash_with_author(header, hash), id.revision);
                }
                if let Some(author) = &header.actor {
                    self.open_counts.add(&author.agent, proposal.weight());
                }
                self.open.put(id.revision, proposal.clone());
                self.by_id.put(id.revision, proposal);
            }
            ProposalEvent::Ended(proposal, _, state) => {
                self.note_decision(header, *proposal, *state);
                if let Some(open) = self.open.get(proposal)
                    && let Some(author) = &open.header.actor
                {
                    self.open_counts.add(&author.agent, -open.weight());
                }
                self.open.remove(proposal);
                self.endings.put(proposal, Ending { header: header.clone(), state: *state });
            }
            ProposalEvent::Item(_)
            | ProposalEvent::Cited(_)
            | ProposalEvent::Checked(_)
            | ProposalEvent::Refiled(_) => {}
        }
    }

    /// Notes a decision for the proposal's author to learn of. The proposal must still be in
    /// `open`.
    fn note_decision(&mut self, ending: &Header, id: Revision, state: ProposalState) {
        let open = self.open.get(id);
        let Some(author) = open.and_then(|proposal| proposal.header.actor.as_ref()) else { return };
        // A session knows what it did itself.
        if let Some(reviewer) = &ending.actor
            && (&reviewer.agent, &reviewer.session) == (&author.agent, &author.session)
        {
            return;
        }
        let group = (&author.agent, state == ProposalState::Accepted);
        let decided = Decided { proposal: id, revision: ending.revision, time: ending.time };
        self.decisions.put((group, (ending.revision, id)), decided);
    }

    /// Format 1 did not log the author in the record that accepts a proposal. Returns a copy of
    /// such a record with the author added, and `None` for any other record.
    pub(super) fn with_author(&self, record: &Record) -> Option<Record> {
        let mut pages = record.events.iter().filter_map(Event::page);
        let id = pages.next().filter(|event| event.author.is_none())?.proposal?;
        // One that is not open was filed by this very record.
        let filed = self.open.get(id).map_or(&record.header, |open| &open.header);
        let mut record = record.clone();
        for event in &mut record.events {
            if let Event::Page(event) = event {
                event.author = filed.actor.clone().map(Box::new);
            }
        }
        Some(record)
    }
}
