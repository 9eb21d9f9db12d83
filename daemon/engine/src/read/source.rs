//! Reading and searching the turns of sources.

use memhold_core::Result;
use memhold_core::source::{self, Source};
use memhold_core::table::{Order, Span};
use memhold_core::text::Texts;
use memhold_model::markdown::{cut, one_line};
use memhold_model::turn::Turn;
use memhold_model::{Reason, Refusal, Revision, limits, secret};

use super::sessions::first_name;
use super::{Paging, Part, View, bad_cursor, keep};

pub struct Numbered {
    pub source: Revision,
    /// Counted from 0.
    pub number: u64,
    pub turn: Turn,
    pub digest: u64,
}

impl Numbered {
    fn bytes(&self) -> usize {
        self.turn.text.len()
            + self.turn.tool.len()
            + self.turn.call.len()
            + self.turn.time.len()
            + 64
    }
}

pub struct Listed {
    pub source: Source,
    pub is_purged: bool,
}

impl View {
    /// By its id, or by its name: the caller's own, or else the latest that it may read.
    pub(crate) fn find_source(&self, name: &str) -> Result<Source> {
        let (state, rights) = (self.state(), self.rights()?);
        if let Some(found) = name.parse().ok().and_then(|id| rights.source(state, id).ok()) {
            return Ok(found);
        }
        if let Some(own) = state.source_named(rights.name(), name)? {
            return Ok(own);
        }
        let all = state.sources.rows(&Span::all(), Order::Descending);
        let found =
            keep(all, |source| Ok(source.name == name && rights.reads_source(state, source)?))
                .next();
        found
            .transpose()?
            .as_deref()
            .cloned()
            .ok_or_else(|| source::not_found(secret::mask(cut(name, limits::LABEL_BYTES))))
    }

    fn listed(&self, source: Source) -> Listed {
        Listed { is_purged: self.state().is_purged(source.id), source }
    }

    /// With `only_own`, `name` is the name of one of the caller's own.
    pub fn source(&self, name: &str, only_own: bool) -> Result<Listed> {
        let own = || {
            self.state()
                .source_named(self.rights()?.name(), name)?
                .ok_or_else(|| source::not_found("of that name"))
        };
        Ok(self.listed(if only_own { own() } else { self.find_source(name) }?))
    }

    pub fn sources(&self, paging: &Paging) -> Result<Part<Listed>> {
        let (state, rights) = (self.state(), self.rights()?);
        let rows = state.sources.rows(&paging.ids()?, Order::Ascending);
        let sources = keep(rows, |source| rights.reads_source(state, source))
            .map(|source| Ok(self.listed(Source::clone(&*source?))));
        let bytes =
            |listed: &Listed| 2048 + listed.source.readers.len() * (limits::SEGMENT_BYTES + 4);
        Part::collect(sources, paging.limit(), bytes, |last| last.source.id.to_string())
    }

    /// The transcripts of a session, among the latest sources.
    pub fn transcripts(&self, session: &str) -> Result<Vec<Listed>> {
        let (state, rights) = (self.state(), self.rights()?);
        let rows =
            state.sources.rows(&Span::all(), Order::Descending).take(limits::REPLY_SCAN_ROWS);
        // A fork has its parent's label, and its own id as its name.
        let is_of_session = |source: &Source| {
            source.session == session
                || (!source.session.is_empty() && first_name(&source.name) == session)
        };
        keep(rows, |source| Ok(is_of_session(source) && rights.reads_source(state, source)?))
            .map(|source| Ok(self.listed(Source::clone(&*source?))))
            .take(limits::REPLY_ITEMS)
            .collect()
    }

    /// One piece is in memory at a time.
    pub(crate) fn turns_from(
        &self,
        id: Revision,
        first: u64,
    ) -> Result<impl Iterator<Item = Result<Numbered>> + use<'_>> {
        if self.state().is_purged(id) {
            return Err(source::purged("source", id));
        }
        let read = move |piece: Result<source::Piece>| {
            let piece = piece?;
            let turns = crate::piece::decode(&self.engine.0.texts.stored(piece.text)?).ok_or_else(
                || Refusal::new(Reason::Damaged, format!("a piece of source {id} is unreadable")),
            )?;
            let numbered = (piece.first_turn..).zip(turns).map(move |(number, (turn, digest))| {
                Ok(Numbered { source: id, number, turn, digest })
            });
            Ok(numbered.skip(first.saturating_sub(piece.first_turn) as usize).collect())
        };
        Ok(self
            .state()
            .pieces_from(id, first)?
            .flat_map(move |piece| read(piece).unwrap_or_else(|why| vec![Err(why)])))
    }

    /// The cursor is the number of the first turn.
    pub fn turns(&self, name: &str, paging: &Paging) -> Result<Part<Numbered>> {
        let first = if paging.cursor.is_empty() {
            0
        } else {
            paging.cursor.parse().map_err(|_| bad_cursor())?
        };
        let turns = self.turns_from(self.find_source(name)?.id, first)?;
        Part::collect(turns, paging.limit(), Numbered::bytes, |last| (last.number + 1).to_string())
    }

    /// The turns that hold every word and quoted phrase of the query, in any case, each cut to a snippet.
    pub fn search_sources(
        &self,
        query: &str,
        name: &str,
        paging: &Paging,
    ) -> Result<Part<Numbered>> {
        limits::check("the query", query.len(), limits::QUERY_BYTES, "bytes")?;
        // A pasted phrase may have curly quotes, and other line breaks than the turn has.
        let query = one_line(&query.to_lowercase(), usize::MAX);
        let pieces = query.split(['"', '“', '”', '„']).enumerate();
        let terms = pieces.flat_map(|(at, piece)| piece.split(move |c| at % 2 == 0 && c == ' '));
        let terms: Vec<_> = terms.filter(|term| !term.trim().is_empty()).collect();
        let words = terms.iter().flat_map(|term| term.split(' '));
        let Some(longest) = words.max_by_key(|word| word.len()) else {
            return Err(Refusal::invalid("the query is empty"));
        };
        let (id, first): (u64, u64) = match paging.cursor.split_once(':') {
            None if paging.cursor.is_empty() => (0, 0),
            parts => parts
                .and_then(|(id, turn)| id.parse().ok().zip(turn.parse().ok()))
                .ok_or_else(bad_cursor)?,
        };
        let (state, rights, mut span) =
            (self.state(), self.rights()?, Span::all().from(id.to_be_bytes()));
        if !name.is_empty() {
            let only = source::key(self.find_source(name)?.id);
            span = span.from(only).through(only);
        }
        let (mut items, mut read) = (Vec::new(), 0);
        for source in keep(state.sources.rows(&span, Order::Ascending), |source| {
            Ok(!state.is_purged(source.id) && rights.reads_source(state, source)?)
        }) {
            let source = source?.id;
            for turn in self.turns_from(source, if source.0 == id { first } else { 0 })? {
                let mut turn = turn?;
                if items.len() >= paging.limit() || read >= limits::REPLY_SCAN_BYTES {
                    return Ok(Part { items, next_cursor: format!("{source}:{}", turn.number) });
                }
                read += turn.bytes();
                let lower = turn.turn.text.to_lowercase();
                let holds_all = || {
                    let line = one_line(&lower, usize::MAX);
                    terms.iter().all(|term| line.contains(term))
                };
                if let Some(at) = lower.find(longest).filter(|_| holds_all()) {
                    let start = cut(&turn.turn.text, at.saturating_sub(80)).len();
                    turn.turn.text = [
                        if start > 0 { "…" } else { "" },
                        &one_line(&turn.turn.text[start..], 300),
                    ]
                    .concat();
                    items.push(turn);
                }
            }
        }
        Ok(Part { items, next_cursor: String::new() })
    }
}
