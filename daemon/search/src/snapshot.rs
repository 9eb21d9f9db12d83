//! Reads the index as of one commit.
//!
//! A [`Snapshot`] never changes, so all the reads of one call agree. It knows no rights: the engine
//! passes the scopes and a filter for each search, and these apply before the best hits are chosen,
//! so hidden pages cannot crowd out the others.

use std::ops::Range;

use memhold_model::Path;
use tantivy::collector::DocSetCollector;
use tantivy::columnar::StrColumn;
use tantivy::query::{EnableScoring, Query as _, TermQuery};
use tantivy::schema::{IndexRecordOption, Value};
use tantivy::{DocAddress, DocId, Score, Searcher, SegmentReader, TantivyDocument, Term};

use crate::schema::{Fields, KEY, OUTDATED_FROM};
use crate::{Error, Naming, Notes, Query, Result};

#[derive(Clone)]
pub struct Snapshot {
    pub(crate) searcher: Searcher,
    pub(crate) fields: Fields,
}

/// A segment's folded paths, which it numbers in order.
struct Keys(StrColumn);

impl Keys {
    fn of(segment: &SegmentReader) -> Result<Self> {
        segment.fast_fields().str(KEY)?.map(Self).ok_or(Error::Damaged)
    }

    fn number(&self, document: DocId) -> u64 {
        self.0.ords().first(document).unwrap_or(u64::MAX)
    }

    fn key(&self, document: DocId) -> Result<String> {
        let mut key = String::new();
        self.0.ord_to_str(self.number(document), &mut key)?.then_some(key).ok_or(Error::Damaged)
    }

    /// Returns the numbers of a page, or of the pages in a folder.
    fn numbers(&self, scope: &Path) -> Result<Range<u64>> {
        let first_from = |key: &[u8]| -> Result<u64> {
            let mut from = self.0.dictionary().range().ge(key).limit(1).into_stream()?;
            Ok(if from.advance() { from.term_ord() } else { u64::MAX })
        };
        let end = [scope.key().as_bytes(), if scope.is_folder() { &[0xFF] } else { &[0] }].concat();
        Ok(first_from(scope.key().as_bytes())?..first_from(&end)?)
    }
}

/// The best hits so far, best first.
struct TopHits {
    hits: Vec<(String, Score)>,
    limit: usize,
}

impl TopHits {
    fn score_to_beat(&self) -> Score {
        self.hits.get(self.limit - 1).map_or(Score::MIN, |(_, score)| *score)
    }

    fn add(&mut self, key: String, score: Score) {
        self.hits.insert(self.hits.partition_point(|(_, better)| *better >= score), (key, score));
        self.hits.truncate(self.limit);
    }
}

impl Snapshot {
    /// Returns the folded paths and scores of the best pages that lie in `scopes` and that `admits`
    /// lets through. Those that are outdated at `unix_seconds` come last. `scopes` must be in
    /// order.
    pub fn search(
        &self,
        query: &Query,
        scopes: &[Path],
        unix_seconds: u64,
        limit: usize,
        mut admits: impl FnMut(&str) -> bool,
    ) -> Result<Vec<(String, Score)>> {
        let scoring = EnableScoring::enabled_from_searcher(&self.searcher);
        let weight = query.to_tantivy(self.fields).weight(scoring)?;
        let [mut current, mut outdated] =
            [(); 2].map(|()| TopHits { hits: Vec::new(), limit: limit.max(1) });
        for segment in self.searcher.segment_readers() {
            let (keys, outdated_from) =
                (Keys::of(segment)?, segment.fast_fields().u64(OUTDATED_FROM)?);
            let ranges = scopes.iter().map(|scope| keys.numbers(scope));
            let mut ranges = ranges.collect::<Result<Vec<_>>>()?;
            ranges.retain(|range| !range.is_empty());
            if ranges.is_empty() {
                continue;
            }
            // tantivy's callback cannot fail, so the first error waits here until the segment is done.
            let mut outcome = Ok(());
            weight.for_each_pruning(current.score_to_beat(), segment, &mut |document, score| {
                let number = keys.number(document);
                let range = ranges.get(ranges.partition_point(|range| range.end <= number));
                let is_outdated =
                    outdated_from.first(document).is_some_and(|from| from <= unix_seconds);
                let best = if is_outdated { &mut outdated } else { &mut current };
                if score > best.score_to_beat()
                    && range.is_some_and(|range| range.contains(&number))
                    && !segment.is_deleted(document)
                {
                    match keys.key(document) {
                        Ok(key) if admits(&key) => best.add(key, score),
                        Err(error) if outcome.is_ok() => outcome = Err(error),
                        _ => {}
                    }
                }
                current.score_to_beat()
            })?;
            outcome?;
        }
        Ok(current.hits.into_iter().chain(outdated.hits).take(limit).collect())
    }

    pub fn notes(&self, path: &Path) -> Result<Option<Notes>> {
        let key = Term::from_field_text(self.fields.key, path.key());
        for (at, segment) in (0..).zip(self.searcher.segment_readers()) {
            let index = segment.inverted_index(self.fields.key)?;
            let Some(mut postings) = index.read_block_postings(&key, IndexRecordOption::Basic)?
            else {
                continue;
            };
            while !postings.docs().is_empty() {
                if let Some(live) = postings.docs().iter().find(|it| !segment.is_deleted(**it)) {
                    return self.notes_at(DocAddress::new(at, *live)).map(Some);
                }
                postings.advance();
            }
        }
        Ok(None)
    }

    fn notes_at(&self, address: DocAddress) -> Result<Notes> {
        let document: TantivyDocument = self.searcher.doc(address)?;
        let bytes = document.get_first(self.fields.notes).and_then(|notes| notes.as_bytes());
        minicbor::decode(bytes.ok_or(Error::Damaged)?).map_err(|_| Error::Damaged)
    }

    /// Returns the folded paths of the pages to which a name leads in this way, in order.
    pub fn named(&self, naming: Naming, name: &str) -> Result<Vec<String>> {
        let term = Term::from_field_text(self.fields.names, &naming.term(name));
        let query = TermQuery::new(term, IndexRecordOption::Basic);
        let mut found = Vec::from_iter(self.searcher.search(&query, &DocSetCollector)?);
        found.sort();
        let mut named = Vec::new();
        for run in found.chunk_by(|one, other| one.segment_ord == other.segment_ord) {
            let keys = Keys::of(self.searcher.segment_reader(run[0].segment_ord))?;
            for found in run {
                named.push(keys.key(found.doc_id)?);
            }
        }
        named.sort();
        Ok(named)
    }
}
