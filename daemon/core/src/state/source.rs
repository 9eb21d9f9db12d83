//! The sources, where the chunks of each are stored, and where proposals quote it.
//!
//! The engine reads the chunks to find quotes, and `purged.rs` reads both to find what a purge
//! erases.

use std::sync::Arc;

use memhold_model::{AgentName, Revision};
use minicbor::{Decode, Encode};

use super::agent::Agents;
use crate::events::{EventId, Source, SourceEvent};
use crate::tables::{Folded, Key, Layered, Order, Result, Rows, Span, merge, tables};

/// Turns that are stored as one text.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct SourceChunk {
    #[n(0)]
    pub first_turn: u64,
    #[n(1)]
    pub text: EventId,
}

/// The name under which public sources are listed, which no agent can have.
const EVERYONE: Folded<'_> = Folded("");

tables! {
    pub struct Sources {
        pub by_id: Layered<Revision, Source> = "sources",
        by_name: Layered<(AgentName, String), Revision> = "source_names",
        /// The sources of each name, whoever uploaded them.
        namesakes: Layered<(String, Revision), Revision> = "source_namesakes",
        /// A source is listed under its uploader, the agents above that, and whoever it was ever
        /// shared with. The list spares a scan, and decides no right.
        by_reader: Layered<(AgentName, Revision), Revision> = "source_readers",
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

    /// Returns the sources of one name, the latest first.
    pub fn all_named<'a>(
        &'a self,
        name: &'a str,
    ) -> impl Iterator<Item = Result<Arc<Source>>> + use<'a> {
        let ids = self.namesakes.rows(&Span::under(name), Order::Descending);
        let sources = ids.filter_map(|id| id.and_then(|id| self.by_id.get(*id)).transpose());
        sources.filter(move |source| source.as_ref().map_or(true, |source| source.name == name))
    }

    /// Returns the sources from `first` on that are listed under an agent or under everyone.
    pub(crate) fn listed_for<'a>(
        &'a self,
        agent: &AgentName,
        first: Revision,
    ) -> impl Iterator<Item = Result<Arc<Source>>> + use<'a> {
        let [own, public] = [Folded(agent.key()), EVERYONE].map(|reader| -> Rows<'a, Revision> {
            let span = Span::under(reader).from((reader, first));
            let ids = self.by_reader.rows(&span, Order::Ascending);
            Box::new(ids.map(|id| id.map(|id| (id.to_shared(), *id))))
        });
        let ids = merge(own, public, Order::Ascending);
        ids.filter_map(|row| row.and_then(|(_, id)| self.by_id.get(id)).transpose())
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

    pub(super) fn apply(&mut self, id: EventId, event: &SourceEvent, agents: &Agents) {
        let SourceEvent { source, first_turn } = event;
        let mut readers = Vec::new();
        if id.revision == source.id {
            self.namesakes.put((source.name.as_str(), source.id), source.id);
            readers.extend(agents.lineage(&source.uploader).map(|agent| Folded(agent.name.key())));
        }
        if first_turn.is_none() {
            readers.extend(source.readers.iter().map(|reader| Folded(reader.key())));
            readers.extend(source.is_public.then_some(EVERYONE));
        }
        for reader in readers {
            self.by_reader.put((reader, source.id), source.id);
        }
        self.by_id.put(source.id, source.clone());
        self.by_name.put((&source.uploader, source.name.as_str()), source.id);
        if let Some(first_turn) = *first_turn {
            self.chunks.put((source.id, first_turn), SourceChunk { first_turn, text: id });
        }
    }
}
