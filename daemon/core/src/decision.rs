//! Decisions: what others have made of an agent's proposals, indexed so that it can be told.
//!
//! Accepted proposals are indexed apart from the rest. Otherwise hundreds of accepts could hide the
//! one rejection, which is what an author most needs to hear of.

use std::sync::Arc;

use memhold_model::{AgentName, ProposalState, Revision};
use minicbor::{Decode, Encode};

use crate::record::Header;
use crate::source::key;
use crate::table::{Order, Span};
use crate::{Result, State, Timestamp};

#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Decided {
    #[n(0)]
    pub proposal: Revision,
    /// The record that closed it, and when that was.
    #[n(1)]
    pub revision: Revision,
    #[n(2)]
    pub time: Timestamp,
}

fn prefix(author: &AgentName, is_accepted: bool) -> Vec<u8> {
    [author.key().as_bytes(), &[0, u8::from(is_accepted)]].concat()
}

impl State {
    /// Call it while the proposal is still open.
    pub(crate) fn note_decision(&mut self, ending: &Header, id: Revision, state: ProposalState) {
        let open = self.open_proposals.get(key(id));
        let Some(author) = open.and_then(|proposal| proposal.header.actor.as_ref()) else { return };
        // A session knows what it did itself.
        if let Some(reviewer) = &ending.actor
            && (&reviewer.agent, &reviewer.session) == (&author.agent, &author.session)
        {
            return;
        }
        let mut row_key = prefix(&author.agent, state == ProposalState::Accepted);
        row_key.extend([key(ending.revision), key(id)].as_flattened());
        let decided = Decided { proposal: id, revision: ending.revision, time: ending.time };
        self.decisions.put(row_key, decided);
    }

    /// An author's proposals that were accepted after a revision, or those closed in any other way.
    pub fn decisions_after(
        &self,
        author: &AgentName,
        is_accepted: bool,
        since: Revision,
        order: Order,
    ) -> impl Iterator<Item = Result<Arc<Decided>>> + use<'_> {
        let prefix = prefix(author, is_accepted);
        let first = [&prefix[..], &key(Revision(since.0.saturating_add(1)))].concat();
        self.decisions.rows(&Span::prefix(prefix).from(first), order)
    }
}
