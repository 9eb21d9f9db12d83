//! Sources, which are the transcripts and documents that evidence can quote. A source only grows,
//! by one chunk of turns at a time.

use memhold_model::{AgentName, Revision};
use minicbor::{Decode, Encode};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Source {
    /// The revision of the source's first chunk.
    #[n(0)]
    pub id: Revision,
    /// The name is unique among the uploader's sources.
    #[n(1)]
    pub name: String,
    #[n(2)]
    pub uploader: AgentName,
    #[n(3)]
    pub format: String,
    /// The session that the source is a transcript of. A subagent's transcript has its parent's
    /// session.
    #[n(4)]
    pub session: String,
    #[n(5)]
    pub turns: u64,
    #[n(6)]
    pub bytes: u64,
    #[n(7)]
    pub digest: u64,
    #[n(8)]
    pub readers: Vec<AgentName>,
    #[n(9)]
    pub is_public: bool,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct SourceEvent {
    /// The source as it is after the event.
    #[n(0)]
    pub source: Source,
    /// The first turn of the chunk beside this event, or `None` if only the readers changed.
    #[n(1)]
    pub first_turn: Option<u64>,
}
