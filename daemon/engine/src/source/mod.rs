//! Sources, which are the transcripts and documents that a proposal can quote as its evidence.
//!
//! This file reads and searches their turns. `chunk.rs` has the form in which an upload is stored,
//! and `evidence.rs` finds a proposal's quotes. Who may read a source is for the core's rules to
//! say.

mod chunk;
mod evidence;
mod sessions;

use memhold_core::Result;
use memhold_core::events::Source;
use memhold_core::rules::{source_not_found, text_purged};
use memhold_core::state::SourceChunk;
use memhold_core::tables::{Order, Span};
use memhold_model::markdown::{cut, one_line};
use memhold_model::turn::Turn;
use memhold_model::{Reason, Refusal, Revision, limits, secret, work};

pub use self::chunk::encode_chunk;
pub use self::evidence::{FoundQuotes, Quote, find_support};
use self::sessions::first_name;
use crate::read::{Cursor, Paging, Part, Size, View, keep};

/// A turn, with its place in its source.
pub struct NumberedTurn {
    pub source: Revision,
    /// Turns are counted from 0.
    pub number: u64,
    pub turn: Turn,
    pub digest: u64,
}

impl NumberedTurn {
    /// How much reading the turn counts against the limit on one scan.
    fn bytes(&self) -> usize {
        let Turn { text, tool, call, time, .. } = &self.turn;
        text.len() + tool.len() + call.len() + time.len() + 64
    }
}

pub struct ListedSource {
    pub source: Source,
    pub is_purged: bool,
}

/// Finds a source by its id, or by its name. A name means the caller's own source, or else the
/// latest that it may read.
fn find_source(view: &View, name: &str) -> Result<Source> {
    let (state, rights) = (view.state(), view.rights()?);
    if let Some(found) = name.parse().ok().and_then(|id| rights.source(id).ok()) {
        return Ok(found);
    }
    if let Some(own) = state.sources.named(rights.name(), name)? {
        return Ok(own);
    }
    for source in state.sources.all_named(name) {
        let source = source?;
        if rights.reads_source(&source)? {
            return Ok(Source::clone(&source));
        }
    }
    Err(source_not_found(secret::mask(cut(name, limits::LABEL_BYTES))))
}

fn as_listed(view: &View, source: &Source) -> ListedSource {
    ListedSource { source: source.clone(), is_purged: view.state().erasures.is_purged(source.id) }
}

/// With `only_own`, `name` must be the name of one of the caller's own sources.
pub fn get_source(view: &View, name: &str, only_own: bool) -> Result<ListedSource> {
    if !only_own {
        return Ok(as_listed(view, &find_source(view, name)?));
    }
    let own = view.state().sources.named(view.rights()?.name(), name)?;
    Ok(as_listed(view, &own.ok_or_else(|| source_not_found("of that name"))?))
}

pub fn list_sources(
    view: &View,
    paging: &Paging,
    size: Size<ListedSource>,
) -> Result<Part<ListedSource>> {
    let rights = view.rights()?;
    let readable = rights.sources_from(Revision(paging.cursor.last_id()?.0.saturating_add(1)));
    let sources = readable.map(|source| Ok(as_listed(view, &*source?)));
    Part::collect(sources, paging.limit(), size, |last| Cursor::of(&[&last.source.id]))
}

/// Looks among the latest sources for the transcripts of a session.
pub fn list_transcripts(view: &View, session: &str) -> Result<Vec<ListedSource>> {
    let (state, rights) = (view.state(), view.rights()?);
    let rows =
        state.sources.by_id.rows(&Span::all(), Order::Descending).take(limits::REPLY_SCAN_ROWS);
    // A fork has its parent's label, and its own id as its name.
    let is_of_session = |source: &Source| {
        source.session == session
            || (!source.session.is_empty() && first_name(&source.name) == session)
    };
    let found = keep(rows, |source| Ok(is_of_session(source) && rights.reads_source(source)?));
    found.take(limits::REPLY_ITEMS).map(|source| Ok(as_listed(view, &*source?))).collect()
}

/// Reads a source's turns from the number `first` on, with only one chunk in memory at a time.
pub(crate) fn turns_from(
    view: &View,
    id: Revision,
    first: u64,
) -> Result<impl Iterator<Item = Result<NumberedTurn>> + use<'_>> {
    if view.state().erasures.is_purged(id) {
        return Err(text_purged("source", id));
    }
    let read = move |chunk: Result<SourceChunk>| {
        let chunk = chunk?;
        let text = view.stored(chunk.text)?;
        work::step_text(text.len())?;
        let turns = chunk::decode(&text).ok_or_else(|| {
            Refusal::new(Reason::Damaged, format!("a piece of source {id} is unreadable"))
        })?;
        let numbered =
            |(number, (turn, digest))| Ok(NumberedTurn { source: id, number, turn, digest });
        let turns = (chunk.first_turn..).zip(turns).map(numbered);
        Ok(turns.skip(first.saturating_sub(chunk.first_turn) as usize).collect())
    };
    let chunks = view.state().sources.chunks_from(id, first)?;
    Ok(chunks.flat_map(move |chunk| read(chunk).unwrap_or_else(|why| vec![Err(why)])))
}

/// The cursor is the number of the first turn.
pub fn list_turns(
    view: &View,
    name: &str,
    paging: &Paging,
    size: Size<NumberedTurn>,
) -> Result<Part<NumberedTurn>> {
    let (first,) = paging.cursor.read()?.unwrap_or_default();
    let turns = turns_from(view, find_source(view, name)?.id, first)?;
    Part::collect(turns, paging.limit(), size, |last| Cursor::of(&[&(last.number + 1)]))
}

/// Finds the turns that hold every word and quoted phrase of the query, in any case. Each is cut to
/// a snippet.
pub fn search_sources(
    view: &View,
    query: &str,
    name: &str,
    paging: &Paging,
) -> Result<Part<NumberedTurn>> {
    limits::check("the query", query.len(), limits::QUERY_BYTES, "bytes")?;
    // A pasted phrase may have curly quotes, and other line breaks than the turn has.
    let query = one_line(&query.to_lowercase(), usize::MAX);
    let parts = query.split(['"', '“', '”', '„']).enumerate();
    let terms = parts.flat_map(|(at, part)| part.split(move |c| at % 2 == 0 && c == ' '));
    let terms: Vec<_> = terms.filter(|term| !term.trim().is_empty()).collect();
    let words = terms.iter().flat_map(|term| term.split(' '));
    let Some(longest) = words.max_by_key(|word| word.len()) else {
        return Err(Refusal::invalid("the query is empty"));
    };
    let (id, first): (Revision, u64) = paging.cursor.read()?.unwrap_or_default();
    let (state, rights) = (view.state(), view.rights()?);
    let sources: Box<dyn Iterator<Item = _>> = if name.is_empty() {
        Box::new(rights.sources_from(id).map(|source| source.map(|source| source.id)))
    } else {
        Box::new(Some(find_source(view, name)?.id).filter(|only| *only >= id).map(Ok).into_iter())
    };
    let (mut items, mut read) = (Vec::new(), 0);
    for source in sources {
        let source = source?;
        if state.erasures.is_purged(source) {
            continue;
        }
        for turn in turns_from(view, source, if source == id { first } else { 0 })? {
            let mut turn = turn?;
            if items.len() >= paging.limit() || read >= limits::REPLY_SCAN_BYTES {
                return Ok(Part { items, next_cursor: Cursor::of(&[&source, &turn.number]) });
            }
            read += turn.bytes();
            let lower = turn.turn.text.to_lowercase();
            let holds_all = || {
                let line = one_line(&lower, usize::MAX);
                terms
                    .iter()
                    .inspect(|_| work::count_copy(line.len()))
                    .all(|term| line.contains(term))
            };
            if let Some(at) = lower.find(longest).filter(|_| holds_all()) {
                let start = cut(&turn.turn.text, at.saturating_sub(80)).len();
                let dots = if start > 0 { "…" } else { "" };
                turn.turn.text = [dots, &one_line(&turn.turn.text[start..], 300)].concat();
                items.push(turn);
            }
        }
    }
    Ok(Part { items, next_cursor: Cursor::default() })
}
