//! The sources, where the chunks of each are stored, and where proposals quote it.
//!
//! The engine reads the chunks to find quotes, and `purged.rs` reads both to find what a purge
//! erases.

use memhold_model::{AgentName, Revision};
use minicbor::{Decode, Encode};

use crate::events::{EventId, Source, SourceEvent};
use crate::tables::{Layered, Order, Result, Span, tables};

/// Turns that are stored as one text.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct SourceChunk {
    #[n(0)]
    pub first_turn: u64,
    #[n(1)]
    pub text: EventId,
}

tables! {
    pub struct Sources {
        pub by_id: Layered<Revision, Source> = "sources",
        by_name: Layered<(AgentName, String), Revision> = "source_names",
        /// The key is the source and the chunk's first turn.
        chunks: Layered<(Revision, u64), SourceChunk> = "pieces",
        /// A purge of a source must find the quotes of it.
        pub(super) quotes: Layered<(Revision, EventId), EventId> = "quotes",
    }
}

impl Sources {
    pub fn named(&self, uploader: &AgentName, name: &str) -> Result<Option<Source>> {
        let Some(id) = self.by_name.get((uploader, name))? else { return Ok(None) };
        Ok(self.by_id.get(*id)?.as_deref().cloned())
    }

    /// Returns the chunk that holds a turn, and those after it.
    pub fn chunks_from(
        &self,
        id: Revision,
        turn: u64,
    ) -> Result<impl Iterator<Item = Result<SourceChunk>> + use<'_>> {
        let holder = self.chunks.first(&Span::under(id).through((id, turn)), Order::Descending)?;
        let span = Span::under(id).from((id, holder.map_or(0, |chunk| chunk.first_turn)));
        Ok(self.chunks.rows(&span, Order::Ascending).map(|chunk| Ok(*chunk?)))
    }

    pub(super) fn apply(&mut self, id: EventId, SourceEvent { source, first_turn }: &SourceEvent) {
        self.by_id.put(source.id, source.clone());
        self.by_name.put((&source.uploader, source.name.as_str()), source.id);
        if let Some(first_turn) = *first_turn {
            self.chunks.put((source.id, first_turn), SourceChunk { first_turn, text: id });
        }
    }
}
