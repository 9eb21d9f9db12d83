//! Sources, which are the transcripts and documents that evidence can quote. A source only grows, by one
//! chunk of turns at a time.

use memhold_model::{AgentName, Revision};
use minicbor::{Decode, Encode};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Source {
    /// The revision of its first chunk.
    #[n(0)]
    pub id: Revision,
    /// Unique among its uploader's sources.
    #[n(1)]
    pub name: String,
    #[n(2)]
    pub uploader: AgentName,
    #[n(3)]
    pub format: String,
    /// The session that it is a transcript of. A subagent's has its parent's.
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
    /// As it is afterwards.
    #[n(0)]
    pub source: Source,
    /// That of the chunk beside this event. Absent if only its readers changed.
    #[n(1)]
    pub first_turn: Option<u64>,
}
