//! Finds the best pages for a query, and counts those that match.
//!
//! The index knows no rights. The engine gives a [`Scope`] and a [`Reader`] for each search, and both
//! apply before the best hits are chosen, so hidden pages cannot crowd out the others. A long page
//! scores as its best block does.

use std::collections::HashSet;
use std::ops::Range;

use memhold_model::{Path, Refusal, Revision, fold};
use tantivy::columnar::Column;
use tantivy::postings::SegmentPostings;
use tantivy::schema::IndexRecordOption;
use tantivy::{DocId, DocSet, Score, SegmentReader, Term};

use crate::rank::{Candidate, Candidates, Ranking};
use crate::schema::{BLOCK, OUTDATED_FROM};
use crate::snapshot::Keys;
use crate::{About, Naming, Query, Result, Snapshot, documents};

/// A count stops at this many pages.
const COUNTED_PAGES: usize = 1000;

/// Which pages a search may find, as far as the index can tell.
#[derive(Default)]
pub struct Scope {
    /// Folders and pages, in order.
    pub places: Vec<Path>,
    /// A page must have each of these tags, and this type.
    pub tags: Vec<String>,
    pub kind: Option<String>,
    /// Pages that are outdated at this time come last.
    pub unix_seconds: u64,
}

impl Scope {
    /// The terms of the field `names` that a page must have.
    fn filters(&self) -> impl Iterator<Item = String> {
        let tags = self.tags.iter().map(|tag| (Naming::Tag, tag.trim().trim_start_matches('#')));
        let kind = self.kind.iter().map(|kind| (Naming::Kind, kind.trim()));
        tags.chain(kind).map(|(naming, name)| naming.term(&fold(name)))
    }

    pub(crate) fn allows(&self, about: &About) -> bool {
        let has = documents::filters(about);
        self.filters().all(|filter| has.contains(&filter))
    }
}

/// What only the engine knows of a page, which is named by its folded path.
pub trait Reader {
    fn admits(&mut self, key: &str) -> Result<bool, Refusal>;

    /// Whether [`Self::admits`] would let every page through.
    fn admits_all(&self) -> bool;

    /// Says whether the page's whole text matches, when no one document of the index can tell.
    fn confirms(&mut self, key: &str, query: &Query) -> Result<bool, Refusal>;

    /// Says whether this is the page's latest version.
    fn is_current(&mut self, key: &str, revision: Revision) -> Result<bool, Refusal>;
}

/// A page that matches.
#[derive(Default)]
pub struct Ranked {
    pub key: String,
    pub score: Score,
    /// It is outdated or an attachment.
    pub comes_last: bool,
    /// The checksums of its best blocks, best first. A short page has none.
    pub blocks: Vec<u32>,
    /// It was found by its meaning, and need have none of the words.
    pub is_by_meaning: bool,
}

pub struct Count {
    pub pages: usize,
    /// Counting stopped there.
    pub has_more: bool,
}

/// The part of one segment that lies in a scope.
pub(crate) struct Scoped<'a> {
    segment: &'a SegmentReader,
    pub keys: Keys,
    ranges: Vec<Range<u64>>,
    filters: Vec<SegmentPostings>,
}

impl<'a> Scoped<'a> {
    /// Returns `None` if no part does.
    pub fn of(index: &Snapshot, segment: &'a SegmentReader, scope: &Scope) -> Result<Option<Self>> {
        let keys = Keys::of(segment)?;
        let ranges = scope.places.iter().map(|place| keys.numbers(place));
        let mut ranges = ranges.collect::<Result<Vec<_>>>()?;
        ranges.retain(|range| !range.is_empty());
        let mut filters = Vec::new();
        for filter in scope.filters() {
            let term = Term::from_field_text(index.fields.names, &filter);
            let names = segment.inverted_index(index.fields.names)?;
            let Some(postings) = names.read_postings(&term, IndexRecordOption::Basic)? else {
                return Ok(None);
            };
            filters.push(postings);
        }
        Ok((!ranges.is_empty()).then_some(Self { segment, keys, ranges, filters }))
    }

    /// Returns the number of a document's key, if it is in the scope. Ask in the documents' order.
    pub fn number(&mut self, document: DocId) -> Option<u64> {
        let has = |postings: &mut SegmentPostings| {
            postings.doc() <= document && postings.seek(document) == document
        };
        if self.segment.is_deleted(document) || !self.filters.iter_mut().all(has) {
            return None;
        }
        let number = self.keys.number(document);
        let range = self.ranges.get(self.ranges.partition_point(|range| range.end <= number))?;
        range.contains(&number).then_some(number)
    }
}

/// The documents of one segment that may match a query in a scope.
struct Matches<'a> {
    query: &'a Query,
    candidates: Candidates<'a>,
    scoped: Scoped<'a>,
    blocks: Column<u64>,
}

impl<'a> Matches<'a> {
    fn of(
        index: &Snapshot,
        segment: &'a SegmentReader,
        (query, ranking): (&'a Query, &'a Ranking<'a>),
        scope: &Scope,
    ) -> Result<Option<Self>> {
        let Some(candidates) = ranking.of_segment(segment)? else { return Ok(None) };
        let Some(scoped) = Scoped::of(index, segment, scope)? else { return Ok(None) };
        Ok(Some(Self { query, candidates, scoped, blocks: segment.fast_fields().u64(BLOCK)? }))
    }

    /// Returns a candidate's score if that is above `to_beat`, and if its page matches. The page may
    /// yet be one that the reader does not admit.
    fn score(
        &mut self,
        (candidate, number): (&Candidate, u64),
        to_beat: Score,
        reader: &mut impl Reader,
    ) -> Result<Option<Score>> {
        let keys = &self.scoped.keys;
        if self.candidates.is_costly(candidate) && !reader.admits(&keys.key(number)?)? {
            return Ok(None);
        }
        let scored = self.candidates.score(candidate)?.filter(|(score, _)| *score > to_beat);
        let Some((score, lacks_phrase)) = scored else { return Ok(None) };
        if lacks_phrase && self.blocks.first(candidate.document).is_none() {
            return Ok(None);
        }
        if lacks_phrase || self.query.whole.is_some() {
            let key = keys.key(number)?;
            return Ok(
                (reader.admits(&key)? && reader.confirms(&key, self.query)?).then_some(score)
            );
        }
        Ok(Some(score))
    }
}

/// The best so far, best first.
struct Best<T> {
    items: Vec<(T, Score)>,
    limit: usize,
}

impl<T> Best<T> {
    fn new(limit: usize) -> Self {
        Self { items: Vec::new(), limit: limit.max(1) }
    }

    fn score_to_beat(&self) -> Score {
        self.items.get(self.limit - 1).map_or(Score::MIN, |(_, score)| *score)
    }

    fn add(&mut self, item: T, score: Score) {
        self.items
            .insert(self.items.partition_point(|(_, better)| *better >= score), (item, score));
        self.items.truncate(self.limit);
    }
}

/// A page's folded path, and the checksum of one of its blocks if it is long.
type Document = (String, Option<u32>);

/// The best pages, each with its best block, and the best documents, of which one page may have many.
struct Tier {
    pages: Best<Document>,
    documents: Best<Document>,
}

impl Tier {
    fn score_to_beat(&self) -> Score {
        self.pages.score_to_beat().min(self.documents.score_to_beat())
    }

    fn add(&mut self, document: Document, score: Score) {
        self.documents.add(document.clone(), score);
        let pages = &mut self.pages.items;
        if document.1.is_some()
            && let Some(at) = pages.iter().position(|((key, _), _)| *key == document.0)
        {
            if pages[at].1 >= score {
                return;
            }
            pages.remove(at);
        }
        self.pages.add(document, score);
    }

    fn into_ranked(self, comes_last: bool) -> impl Iterator<Item = Ranked> {
        self.pages.items.into_iter().map(move |((key, best), score)| {
            let others = self.documents.items.iter().filter(|((other, _), _)| *other == key);
            let others = others.filter_map(|((_, block), _)| block.filter(|_| *block != best));
            let blocks = best.into_iter().chain(others).collect();
            Ranked { blocks, key, score, comes_last, is_by_meaning: false }
        })
    }
}

impl Snapshot {
    /// Returns the best `pages` pages, with those of their blocks that are among the best `documents`.
    pub fn search(
        &self,
        query: &Query,
        scope: &Scope,
        (pages, documents): (usize, usize),
        reader: &mut impl Reader,
    ) -> Result<Vec<Ranked>> {
        let ranking = Ranking::new(query, &self.searcher, self.fields)?;
        let [mut current, mut last] =
            [(); 2].map(|()| Tier { pages: Best::new(pages), documents: Best::new(documents) });
        for segment in self.searcher.segment_readers() {
            let Some(mut matches) = Matches::of(self, segment, (query, &ranking), scope)? else {
                continue;
            };
            let outdated_from = segment.fast_fields().u64(OUTDATED_FROM)?;
            while let Some(window) = matches.candidates.next_window(current.score_to_beat())? {
                for candidate in window {
                    let (document, bound) = (candidate.document, candidate.bound());
                    if bound <= current.score_to_beat() {
                        continue;
                    }
                    let Some(number) = matches.scoped.number(document) else { continue };
                    let comes_last = outdated_from
                        .first(document)
                        .is_some_and(|from| from <= scope.unix_seconds);
                    let tier = if comes_last { &mut last } else { &mut current };
                    let to_beat = tier.score_to_beat();
                    if bound > to_beat
                        && let Some(score) = matches.score((&candidate, number), to_beat, reader)?
                    {
                        let key = matches.scoped.keys.key(number)?;
                        if reader.admits(&key)? {
                            let block = matches.blocks.first(document).map(|sum| sum as u32);
                            tier.add((key, block), score);
                        }
                    }
                }
            }
        }
        Ok(current.into_ranked(false).chain(last.into_ranked(true)).take(pages).collect())
    }

    pub fn count(&self, query: &Query, scope: &Scope, reader: &mut impl Reader) -> Result<Count> {
        let ranking = Ranking::new(query, &self.searcher, self.fields)?;
        let (mut pages, mut long_pages) = (0, HashSet::new());
        for segment in self.searcher.segment_readers() {
            let Some(mut matches) = Matches::of(self, segment, (query, &ranking), scope)? else {
                continue;
            };
            // The numbers of the long pages that are counted, which need no further look.
            let mut counted = HashSet::new();
            while let Some(window) = matches.candidates.next_window(Score::MIN)? {
                for candidate in window {
                    let number = matches.scoped.number(candidate.document);
                    let Some(number) = number.filter(|it| !counted.contains(it)) else { continue };
                    if matches.score((&candidate, number), Score::MIN, reader)?.is_none() {
                        continue;
                    }
                    let is_long = matches.blocks.first(candidate.document).is_some();
                    counted.extend(is_long.then_some(number));
                    if is_long || !reader.admits_all() {
                        let key = matches.scoped.keys.key(number)?;
                        if !reader.admits(&key)? || (is_long && !long_pages.insert(key)) {
                            continue;
                        }
                    }
                    if pages == COUNTED_PAGES {
                        return Ok(Count { pages, has_more: true });
                    }
                    pages += 1;
                }
            }
        }
        Ok(Count { pages, has_more: false })
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// Reads all but the page with this key.
    struct AllBut<'a>(&'a str);

    impl Reader for AllBut<'_> {
        fn admits(&mut self, key: &str) -> Result<bool, Refusal> {
            Ok(key != self.0)
        }

        fn admits_all(&self) -> bool {
            false
        }

        fn confirms(&mut self, _: &str, _: &Query) -> Result<bool, Refusal> {
            Ok(false)
        }

        fn is_current(&mut self, _: &str, _: Revision) -> Result<bool, Refusal> {
            Ok(true)
        }
    }

    pub fn ranked(
        index: &Snapshot,
        query: &Query,
        scope: &Scope,
        limit: usize,
        hidden: &str,
    ) -> Result<Vec<Ranked>> {
        index.search(query, scope, (limit, limit), &mut AllBut(hidden))
    }
}
