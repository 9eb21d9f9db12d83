//! Adding a chunk of turns to a source, sharing it, and who may read it.

use std::sync::Arc;

use memhold_model::{AgentName, Level, Path, Reason, Refusal, Revision, limits};

use super::access::{Rights, forbidden};
use super::deciding::Deciding;
use crate::events::{Event, Source, SourceEvent, Text};
use crate::tables::{Order, Result, Span};

/// One chunk of turns to add to a source, which is created if it is new.
#[derive(Clone, Debug)]
pub struct SourceUpload {
    pub name: String,
    pub format: String,
    pub session: String,
    /// The digest of what the uploader takes the source to hold. `digest` is the source's digest
    /// with this chunk.
    pub previous_digest: u64,
    pub digest: u64,
    pub turns: u64,
    pub bytes: u64,
    pub text: Text,
}

#[derive(Clone, Debug)]
pub enum SourceCommand {
    Append(SourceUpload),
    Share { id: Revision, readers: Vec<AgentName>, is_public: bool },
}

/// Makes the refusal for a source, which is the same whether there is none or the caller may not
/// read it.
pub fn source_not_found(name: impl std::fmt::Display) -> Refusal {
    Refusal::new(Reason::NotFound, format!("there is no source {name} that you may read"))
        .with_hint("list the sources; its uploader can share it")
}

impl Rights<'_> {
    /// Says whether this is the uploader, an agent whose own agent the uploader is, or one that
    /// manages its scratchpad.
    fn may_share(&self, source: &Source) -> Result<bool> {
        if self.manages(&source.uploader.scratchpad())? {
            return Ok(true);
        }
        let mut next = Some(source.uploader.clone());
        while let Some(name) = next.take_if(|name| name != self.name()) {
            let agent = self.state.agents.find(&name)?.filter(|agent| agent.tie.is_none());
            next = agent.and_then(|agent| agent.added_by.clone());
        }
        Ok(next.is_some())
    }

    /// Returns the sources from `first` on that this agent may read, in the order of their ids.
    pub fn sources_from(&self, first: Revision) -> impl Iterator<Item = Result<Arc<Source>>> {
        let sources = &self.state.sources;
        // Whoever manages a scratchpad reads its agent's sources, which are not listed under it.
        let scratchpads = self.name().scratchpad().ancestor(1).unwrap_or_else(Path::root);
        let may_manage_one = self.agent.grants.iter().any(|(folder, level)| {
            *level == Level::Manage && (folder.covers(&scratchpads) || scratchpads.covers(folder))
        });
        let rows: Box<dyn Iterator<Item = Result<Arc<Source>>>> = if may_manage_one {
            Box::new(sources.by_id.rows(&Span::all().from(first), Order::Ascending))
        } else {
            Box::new(sources.listed_for(self.name(), first))
        };
        let readable = |source: Arc<Source>| Ok(self.reads_source(&source)?.then_some(source));
        rows.filter_map(move |source| source.and_then(readable).transpose())
    }

    pub fn reads_source(&self, source: &Source) -> Result<bool> {
        Ok(source.is_public || source.readers.contains(self.name()) || self.may_share(source)?)
    }

    pub fn source(&self, id: Revision) -> Result<Source> {
        match self.state.sources.by_id.get(id)? {
            Some(source) if self.reads_source(&source)? => Ok(Source::clone(&source)),
            _ => Err(source_not_found(id)),
        }
    }
}

pub(super) fn decide(deciding: &mut Deciding<'_>, command: &SourceCommand) -> Result<()> {
    let Deciding { state, rights, .. } = *deciding;
    let event = match command {
        SourceCommand::Append(append) => {
            let known = state.sources.named(deciding.me(), &append.name)?;
            let mut source = known.unwrap_or_else(|| Source {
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
            if state.erasures.is_purged(source.id) {
                return Err(text_purged("source", source.id));
            }
            if source.digest != append.previous_digest {
                let message = format!(
                    "the source has {} turns, which are not those that this piece follows",
                    source.turns
                );
                return Err(Refusal::new(Reason::Conflict, message).with_hint("upload it again"));
            }
            let first_turn = Some(source.turns);
            source.turns += append.turns;
            source.bytes += append.bytes;
            source.digest = append.digest;
            limits::check("the source", source.bytes as usize, limits::SOURCE_BYTES, "bytes")?;
            deciding.attach(append.text.clone());
            SourceEvent { source, first_turn }
        }
        SourceCommand::Share { id, readers, is_public } => {
            let mut source = rights.source(*id)?;
            if !rights.may_share(&source)? {
                return Err(forbidden("only a source's uploader and its managers can share it"));
            }
            limits::check("the source", readers.len(), limits::SOURCE_READERS, "readers")?;
            let active = |name| Ok(state.agents.active(name)?.name.clone());
            source.readers = readers.iter().map(active).collect::<Result<_>>()?;
            source.is_public = *is_public;
            SourceEvent { source, first_turn: None }
        }
    };
    deciding.emit(Event::Source(event));
    Ok(())
}

/// Makes the refusal for reading a source or a proposal whose text is erased.
pub fn text_purged(what: &str, id: Revision) -> Refusal {
    let message = format!("{what} {id} was purged, or is past the store's retention");
    Refusal::new(Reason::Erased, message).with_hint("its text is gone for good")
}
