//! Sources: transcripts and documents that evidence can quote. They only grow, a piece at a time.

use memhold_model::{AgentName, Reason, Refusal, Revision, limits};
use minicbor::{Decode, Encode};

use crate::access::Rights;
use crate::decide::Deciding;
use crate::record::{Event, EventId};
use crate::table::{Order, Span};
use crate::text::Text;
use crate::{Result, State};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Source {
    /// The revision of its first piece.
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

/// Turns that are stored as one text.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Piece {
    #[n(0)]
    pub first_turn: u64,
    #[n(1)]
    pub text: EventId,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct SourceEvent {
    /// As it is afterwards.
    #[n(0)]
    pub source: Source,
    /// That of the piece beside this event. Absent if only its readers changed.
    #[n(1)]
    pub first_turn: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Append {
    pub name: String,
    pub format: String,
    pub session: String,
    /// The digest of what the uploader takes the source to hold, and its digest with this piece.
    pub previous_digest: u64,
    pub digest: u64,
    pub turns: u64,
    pub bytes: u64,
    pub text: Text,
}

#[derive(Clone, Debug)]
pub enum Command {
    Append(Append),
    Share { id: Revision, readers: Vec<AgentName>, is_public: bool },
}

pub fn key(id: Revision) -> [u8; 8] {
    id.0.to_be_bytes()
}

fn name_key(uploader: &AgentName, name: &str) -> Vec<u8> {
    [uploader.key().as_bytes(), &[0], name.as_bytes()].concat()
}

fn piece_key(id: Revision, first_turn: u64) -> Vec<u8> {
    [key(id), first_turn.to_be_bytes()].concat()
}

pub(crate) fn quote_key(source: Revision, quote: EventId) -> Vec<u8> {
    [&key(source)[..], &quote.to_key()].concat()
}

/// The same whether there is none, or the caller may not read it.
pub fn not_found(name: impl std::fmt::Display) -> Refusal {
    Refusal::new(Reason::NotFound, format!("there is no source {name} that you may read"))
        .with_hint("list the sources; its uploader can share it")
}

impl State {
    pub(crate) fn apply_source(
        &mut self,
        id: EventId,
        SourceEvent { source, first_turn }: &SourceEvent,
    ) {
        self.sources.put(key(source.id), source.clone());
        self.source_names.put(name_key(&source.uploader, &source.name), source.id);
        if let Some(first_turn) = *first_turn {
            self.pieces.put(piece_key(source.id, first_turn), Piece { first_turn, text: id });
        }
    }

    pub fn source_named(&self, uploader: &AgentName, name: &str) -> Result<Option<Source>> {
        let Some(id) = self.source_names.get(name_key(uploader, name))? else { return Ok(None) };
        Ok(self.sources.get(key(*id))?.as_deref().cloned())
    }

    /// The piece that holds a turn, and those after it.
    pub fn pieces_from(
        &self,
        id: Revision,
        turn: u64,
    ) -> Result<impl Iterator<Item = Result<Piece>> + use<'_>> {
        let all = Span::prefix(key(id));
        let holder =
            self.pieces.first(&all.clone().through(piece_key(id, turn)), Order::Descending)?;
        let span = all.from(piece_key(id, holder.map_or(0, |piece| piece.first_turn)));
        Ok(self.pieces.rows(&span, Order::Ascending).map(|piece| piece.map(|piece| *piece)))
    }

    pub fn is_purged(&self, id: Revision) -> bool {
        self.purged.get(key(id)).is_some()
    }
}

impl Rights<'_> {
    /// Whether this is the uploader, an agent that it descends from, or one that manages its scratchpad.
    fn keeps(&self, state: &State, source: &Source) -> Result<bool> {
        let uploader = state.agents.get(source.uploader.key());
        let mut lineage = std::iter::successors(uploader, |agent| {
            state.agents.get(agent.added_by.as_ref()?.key())
        });
        Ok(lineage.any(|agent| agent.name == *self.name())
            || self.manages(&source.uploader.scratchpad())?)
    }

    pub fn reads_source(&self, state: &State, source: &Source) -> Result<bool> {
        Ok(source.is_public || source.readers.contains(self.name()) || self.keeps(state, source)?)
    }

    pub fn source(&self, state: &State, id: Revision) -> Result<Source> {
        match state.sources.get(key(id))? {
            Some(source) if self.reads_source(state, &source)? => Ok(Source::clone(&source)),
            _ => Err(not_found(id)),
        }
    }
}

pub(crate) fn decide(deciding: &mut Deciding<'_>, command: &Command) -> Result<()> {
    let (state, rights) = (deciding.state, deciding.rights);
    let event = match command {
        Command::Append(append) => {
            let mut source =
                state.source_named(deciding.me(), &append.name)?.unwrap_or_else(|| Source {
                    id: deciding.revision,
                    name: append.name.clone(),
                    uploader: deciding.me().clone(),
                    format: append.format.clone(),
                    session: append.session.clone(),
                    turns: 0,
                    bytes: 0,
                    digest: 0,
                    readers: Vec::new(),
                    is_public: false,
                });
            if state.is_purged(source.id) {
                return Err(purged("source", source.id));
            }
            if source.digest != append.previous_digest {
                let message = format!(
                    "the source has {} turns, which are not those that this piece follows",
                    source.turns
                );
                return Err(Refusal::new(Reason::Conflict, message).with_hint("upload it again"));
            }
            let first_turn = Some(source.turns);
            (source.turns, source.bytes) =
                (source.turns + append.turns, source.bytes + append.bytes);
            source.digest = append.digest;
            limits::check("the source", source.bytes as usize, limits::SOURCE_BYTES, "bytes")?;
            deciding.draft.texts.push((deciding.next_event(), append.text.clone()));
            SourceEvent { source, first_turn }
        }
        Command::Share { id, readers, is_public } => {
            let source = rights.source(state, *id)?;
            if !rights.keeps(state, &source)? {
                return Err(Refusal::new(
                    Reason::Forbidden,
                    "only a source's uploader and its managers can share it",
                ));
            }
            limits::check("the source", readers.len(), limits::SOURCE_READERS, "readers")?;
            let readers = readers
                .iter()
                .map(|name| Ok(state.agent(name)?.name.clone()))
                .collect::<Result<_>>()?;
            SourceEvent {
                source: Source { readers, is_public: *is_public, ..source },
                first_turn: None,
            }
        }
    };
    deciding.emit(Event::Source(event));
    Ok(())
}

pub fn purged(what: &str, id: Revision) -> Refusal {
    Refusal::new(
        Reason::Erased,
        format!("{what} {id} was purged, or is past the store's retention"),
    )
    .with_hint("its text is gone for good")
}
