//! Scores the documents of the index for a query, by BM25. `search.rs` keeps the best. A document is
//! called a page here, although it may be one block of a long page.
//!
//! tantivy's own queries hold a page's positions once for each phrase, go through them once for
//! each word of each, and can be neither counted nor stopped. Here a term has the same few readers
//! however often the query has it, and the positions of one page are held once. They are read only
//! for a page that its caller wants and that could still be among the best.

use std::collections::BTreeMap;

use memhold_model::work;
use tantivy::fieldnorm::FieldNormReader;
use tantivy::postings::{Postings, SegmentPostings};
use tantivy::query::Bm25Weight;
use tantivy::schema::{Field, IndexRecordOption};
use tantivy::{DocId, DocSet, Score, Searcher, SegmentReader, TERMINATED, Term};

use crate::phrases::{Occurrence, Phrases};
use crate::schema::Fields;
use crate::{Query, Result};

/// A match in a page's name, title or description adds this much, beside the same match in its
/// text.
pub(crate) const TITLE_WEIGHT: Score = 0.3;
/// A page gains this much if the parts of `std::fs` or `multi-agent` stand together in it.
pub(crate) const COMPOUND_WEIGHT: Score = 0.3;

/// The terms' scores are added up for this many pages at a time.
const WINDOW_PAGES: u32 = 4096;
/// Going through this many entries of a term's list of pages is one step of work.
pub(crate) const POSTINGS_PER_STEP: usize = 32;

/// Whatever has two entries here has them in this order.
const TEXT: usize = 0;
const TITLE: usize = 1;

/// What one term in one field does for a page that has it.
#[derive(Default)]
struct Clause {
    weight: Option<Bm25Weight>,
    /// The most that the phrases can add whose rarest term this is.
    phrase_bound: Score,
    /// The share of that which a page can get, since a phrase is no more frequent than its terms.
    phrase_share: Option<Bm25Weight>,
    /// No page can match without one of the clauses that have this set.
    is_required: bool,
}

impl Clause {
    fn bound(&self) -> Score {
        self.weight.as_ref().map_or(0.0, bound) + self.phrase_bound
    }
}

/// More than any page can score, with room for rounding in the sums.
fn bound(weight: &Bm25Weight) -> Score {
    weight.score(0, u32::MAX) * 1.001
}

pub(crate) struct Ranking<'a> {
    fields: [Field; 2],
    phrases: &'a Phrases,
    /// A phrase has no weight in a field in which it does not count, or cannot be.
    phrase_weights: [Vec<Option<Bm25Weight>>; 2],
    /// Each has its field and its term. The required ones come first, and then the weightiest.
    clauses: Vec<((usize, &'a str), Clause)>,
    has_quotes: bool,
}

impl<'a> Ranking<'a> {
    pub fn new(query: &'a Query, searcher: &Searcher, fields: Fields) -> Result<Self> {
        let (fields, phrases) = ([fields.text, fields.title], &query.together);
        let segments = searcher.segment_readers().len();
        let weigh = |terms: &[Term], boost: Score| -> Result<Bm25Weight> {
            work::step(terms.len() * segments)?;
            Ok(Bm25Weight::for_terms(searcher, terms)?.boost_by(boost))
        };
        let mut clauses = BTreeMap::<_, Clause>::new();
        let mut phrase_weights = [Vec::new(), Vec::new()];
        // For each phrase, its rarest term in each field, and how many pages have those.
        let mut rarest_terms = vec![(0, Vec::new()); phrases.list.len()];
        for (field, boost) in [(TEXT, 1.0), (TITLE, TITLE_WEIGHT)] {
            let term = |text: &str| Term::from_field_text(fields[field], text);
            for (text, share) in &query.terms {
                let weight = weigh(&[term(text)], boost * share)?;
                clauses.entry((field, text.as_str())).or_default().weight = Some(weight);
            }
            work::step(phrases.terms.len() * segments)?;
            let pages = phrases.terms.iter().map(|text| searcher.doc_freq(&term(text)));
            let pages = pages.collect::<Result<Vec<_>, _>>()?;
            for (phrase, rarest_terms) in phrases.list.iter().zip(&mut rarest_terms) {
                let joined = if field == TEXT { phrase.joined } else { 0 };
                let boost = phrase.quoted as Score + joined as Score * COMPOUND_WEIGHT;
                let rarest = phrase.distinct.iter().copied().min_by_key(|number| pages[*number]);
                let Some(rarest) = rarest.filter(|it| pages[*it] > 0 && boost > 0.0) else {
                    phrase_weights[field].push(None);
                    continue;
                };
                let terms: Vec<_> =
                    phrase.terms.iter().map(|it| term(&phrases.terms[*it])).collect();
                let weight = weigh(&terms, boost)?;
                let key = (field, phrases.terms[rarest].as_str());
                let clause = clauses.entry(key).or_default();
                clause.phrase_bound += bound(&weight);
                let most = weight.score(0, u32::MAX).max(Score::MIN_POSITIVE);
                clause.phrase_share = Some(weight.boost_by(1.0 / most));
                phrase_weights[field].push(Some(weight));
                rarest_terms.0 += pages[rarest];
                rarest_terms.1.push(key);
            }
        }
        let quoted = phrases.list.iter().zip(rarest_terms).filter(|(phrase, _)| phrase.quoted > 0);
        let required = quoted.map(|(_, rarest_terms)| rarest_terms).min();
        for key in required.iter().flat_map(|(_, keys)| keys) {
            clauses.entry(*key).or_default().is_required = true;
        }
        let mut clauses = Vec::from_iter(clauses);
        clauses.sort_by(|(_, one), (_, other)| {
            other.is_required.cmp(&one.is_required).then(other.bound().total_cmp(&one.bound()))
        });
        Ok(Self { fields, phrases, phrase_weights, clauses, has_quotes: required.is_some() })
    }

    /// Returns `None` if the segment has none of the terms.
    pub fn of_segment(&self, segment: &SegmentReader) -> Result<Option<Candidates<'_>>> {
        let open = |field: usize, text: &str, option| -> Result<_> {
            work::step(1)?;
            let term = Term::from_field_text(self.fields[field], text);
            Ok(segment.inverted_index(self.fields[field])?.read_postings(&term, option)?)
        };
        let (mut readers, mut rest_bound) = (Vec::new(), 0.0);
        for ((field, text), clause) in self.clauses.iter().rev() {
            if let Some(postings) = open(*field, text, IndexRecordOption::WithFreqs)? {
                rest_bound += clause.bound();
                readers.push(Reader { clause, field: *field, postings, rest_bound });
            }
        }
        if readers.is_empty() {
            return Ok(None);
        }
        readers.reverse();
        let mut positions = [Vec::new(), Vec::new()];
        for field in [TEXT, TITLE] {
            for text in &self.phrases.terms {
                positions[field].push(open(field, text, IndexRecordOption::WithFreqsAndPositions)?);
            }
        }
        let lengths = |field: usize| segment.get_fieldnorms_reader(self.fields[field]);
        Ok(Some(Candidates {
            ranking: self,
            readers,
            lengths: [lengths(TEXT)?, lengths(TITLE)?],
            positions,
            sums: vec![(0.0, 0.0); WINDOW_PAGES.min(segment.max_doc()) as usize],
            buffers: Default::default(),
        }))
    }
}

struct Reader<'a> {
    clause: &'a Clause,
    field: usize,
    postings: SegmentPostings,
    /// The most that this clause and all the later ones can add.
    rest_bound: Score,
}

/// A page that may match.
pub(crate) struct Candidate {
    pub document: DocId,
    /// What its terms score, and the most that phrases can add.
    terms: Score,
    phrase_bound: Score,
}

impl Candidate {
    pub fn bound(&self) -> Score {
        self.terms + self.phrase_bound
    }
}

/// Goes through the pages of one segment, in order.
pub(crate) struct Candidates<'a> {
    ranking: &'a Ranking<'a>,
    readers: Vec<Reader<'a>>,
    lengths: [FieldNormReader; 2],
    /// The readers of the phrases' terms, by field and number.
    positions: [Vec<Option<SegmentPostings>>; 2],
    /// The two sums of a [`Candidate`], for each page of the window. They are zero between windows.
    sums: Vec<(Score, Score)>,
    /// These are kept between pages, to spare their allocations.
    buffers: (Vec<Occurrence>, Vec<u32>),
}

/// Moves on to a page, or to the first one after it, and returns where it is.
fn seek(postings: &mut SegmentPostings, document: DocId) -> DocId {
    if postings.doc() < document { postings.seek(document) } else { postings.doc() }
}

impl Candidates<'_> {
    /// Gives the next pages that may score more than `to_beat`, which must never fall.
    pub fn next_window(&mut self, to_beat: Score) -> Result<Option<Vec<Candidate>>> {
        // A page must have a leading clause. The others are only looked up for such pages.
        let leading = self.readers.partition_point(|reader| match self.ranking.has_quotes {
            true => reader.clause.is_required,
            false => reader.rest_bound > to_beat,
        });
        let (leading, others) = self.readers.split_at_mut(leading);
        let start = leading.iter().map(|reader| reader.postings.doc()).min();
        let Some(start) = start.filter(|start| *start != TERMINATED) else { return Ok(None) };
        let end = start.saturating_add(WINDOW_PAGES).min(TERMINATED);

        // This adds a clause to the page that its reader is at, and says if it was the first.
        let mut add = |reader: &Reader<'_>| {
            let Reader { clause, field, postings, .. } = reader;
            let sums = &mut self.sums[(postings.doc() - start) as usize];
            let is_first = *sums == (0.0, 0.0);
            let length = self.lengths[*field].fieldnorm_id(postings.doc());
            if let Some(weight) = &clause.weight {
                sums.0 += weight.score(length, postings.term_freq());
            }
            if let Some(share) = &clause.phrase_share {
                sums.1 += clause.phrase_bound * share.score(length, postings.term_freq());
            }
            is_first
        };
        let (mut documents, mut visited) = (Vec::new(), leading.len() + others.len());
        for reader in leading {
            while reader.postings.doc() < end {
                if add(reader) {
                    documents.push(reader.postings.doc());
                }
                reader.postings.advance();
                visited += 1;
            }
        }
        documents.sort_unstable();
        documents.dedup();
        for reader in others {
            let mut rest = &documents[..];
            while let Some(&document) = rest.first() {
                let found = seek(&mut reader.postings, document);
                if found == document {
                    add(reader);
                    rest = &rest[1..];
                } else {
                    rest = &rest[rest.partition_point(|document| *document < found)..];
                }
                visited += 1;
            }
        }
        work::step(1 + visited / POSTINGS_PER_STEP)?;

        let mut candidates = Vec::new();
        for document in documents {
            let (terms, phrase_bound) = std::mem::take(&mut self.sums[(document - start) as usize]);
            if terms + phrase_bound > to_beat {
                candidates.push(Candidate { document, terms, phrase_bound });
            }
        }
        Ok(Some(candidates))
    }

    /// Says whether scoring a page may cost more than finding out whether it is wanted.
    pub fn is_costly(&self, candidate: &Candidate) -> bool {
        const MANY_WORDS: u32 = 1000;
        candidate.phrase_bound > 0.0
            && self.lengths[TEXT].fieldnorm(candidate.document) > MANY_WORDS
    }

    /// Returns the score and whether a quoted phrase is missing, or `None` if the page does not match
    /// after all. One that has none of the quoted phrases does not. Pages must be scored in order.
    pub fn score(&mut self, candidate: &Candidate) -> Result<Option<(Score, bool)>> {
        let (ranking, document, mut score) = (self.ranking, candidate.document, candidate.terms);
        let (mut has_quoted, mut lacks_quoted) = (false, false);
        if candidate.phrase_bound > 0.0 {
            let counts = [self.count(TEXT, document)?, self.count(TITLE, document)?];
            for (at, phrase) in ranking.phrases.list.iter().enumerate() {
                if phrase.quoted > 0 {
                    let is_there = counts[TEXT][at] + counts[TITLE][at] > 0;
                    has_quoted |= is_there;
                    lacks_quoted |= !is_there;
                }
                for field in [TEXT, TITLE] {
                    if let Some(weight) = &ranking.phrase_weights[field][at] {
                        let length = self.lengths[field].fieldnorm_id(document);
                        score += weight.score(length, counts[field][at]);
                    }
                }
            }
        }
        Ok((score > 0.0 && has_quoted == ranking.has_quotes).then_some((score, lacks_quoted)))
    }

    /// Says how often each phrase is in one field of a page.
    fn count(&mut self, field: usize, document: DocId) -> Result<Vec<u32>> {
        let (phrases, readers) = (self.ranking.phrases, &mut self.positions[field]);
        let (mut needed, mut lone, mut visited) = (Vec::<usize>::new(), Vec::new(), 0);
        for (at, phrase) in phrases.list.iter().enumerate() {
            let has = |number: &usize| {
                visited += 1;
                readers[*number].as_mut().is_some_and(|it| seek(it, document) == document)
            };
            if self.ranking.phrase_weights[field][at].is_some() && phrase.distinct.iter().all(has) {
                match phrase.terms[..] {
                    [number] => lone.push((at, number)),
                    _ => needed.extend(&phrase.distinct),
                }
            }
        }
        work::step((phrases.list.len() + visited) / POSTINGS_PER_STEP)?;
        needed.sort_unstable();
        needed.dedup();
        let (occurrences, positions) = &mut self.buffers;
        occurrences.clear();
        for number in needed {
            let Some(reader) = &mut readers[number] else { continue };
            reader.positions(positions);
            occurrences.extend(positions.iter().map(|position| (*position, number as u32)));
        }
        occurrences.sort_unstable();
        let mut counts = phrases.count(occurrences)?;
        for (at, number) in lone {
            counts[at] = readers[number].as_ref().map_or(0, Postings::term_freq);
        }
        Ok(counts)
    }
}

#[cfg(test)]
mod tests {
    use memhold_model::{Path, Reason, Revision};
    use tantivy::collector::TopDocs;
    use tantivy::query::{BooleanQuery, BoostQuery, Occur, PhraseQuery, TermQuery};
    use tempfile::TempDir;

    use super::*;
    use crate::search::tests::ranked;
    use crate::{Error, Index, Scope, Snapshot};

    /// Each list of pages becomes one segment.
    fn index_of(segments: &[Vec<(String, String)>]) -> (TempDir, Snapshot) {
        let home = TempDir::new().unwrap();
        let mut index = Index::create(home.path().join("index"), [7; 16]).unwrap();
        for pages in segments {
            for (name, text) in pages {
                index.put(&Path::parse(name).unwrap(), Revision(1), Some(text)).unwrap();
            }
            index.commit(Revision(1), Revision(1)).unwrap();
        }
        (home, index.snapshot())
    }

    fn search(index: &Snapshot, query: &str, limit: usize) -> Result<Vec<(String, Score)>> {
        let scope = Scope { places: vec![Path::root()], ..Scope::default() };
        let hits = ranked(index, &Query::parse(query), &scope, limit, "hidden")?;
        Ok(hits.into_iter().map(|hit| (hit.key, hit.score)).collect())
    }

    /// Builds the same query from tantivy's own parts.
    fn reference(query: &Query, fields: Fields) -> BooleanQuery {
        type Boxed = Box<dyn tantivy::query::Query>;
        let clause = |field, phrase: &[(usize, String)], boost| -> Boxed {
            let terms = phrase.iter().map(|(at, term)| (*at, Term::from_field_text(field, term)));
            let query: Boxed = match &Vec::from_iter(terms)[..] {
                [(_, term)] => Box::new(TermQuery::new(term.clone(), IndexRecordOption::WithFreqs)),
                terms => Box::new(PhraseQuery::new_with_offset(terms.to_vec())),
            };
            Box::new(BoostQuery::new(query, boost))
        };
        let mut clauses = Vec::new();
        for term in query.terms.keys() {
            for (field, boost) in [(fields.text, 1.0), (fields.title, TITLE_WEIGHT)] {
                clauses.push((Occur::Should, clause(field, &[(0, term.clone())], boost)));
            }
        }
        for compound in &query.compounds {
            clauses.push((Occur::Should, clause(fields.text, compound, COMPOUND_WEIGHT)));
        }
        for phrase in &query.phrases {
            let anywhere = [fields.text, fields.title].map(|field| clause(field, phrase, 1.0));
            clauses.push((Occur::Must, Box::new(BooleanQuery::union(anywhere.into()))));
        }
        BooleanQuery::new(clauses)
    }

    #[test]
    fn scores_are_those_of_tantivys_own_queries() {
        let words =
            ["the", "of", "disk", "full", "get", "getUser", "user", "数据库", "据", "v2", "x"];
        let mut seed = 1_u64;
        let mut below = |limit: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 33) as usize % limit
        };
        let mut text = |most: usize, between: &str| {
            // The later words are the rarer.
            let picked = (0..=below(most)).map(|_| words[below(11).min(below(11))]);
            picked.collect::<Vec<_>>().join(between)
        };
        let mut page = |at| (format!("{at}/{}", text(3, "-")), text(30, " "));
        let pages: Vec<_> = (0..5000).map(&mut page).collect();
        let (_home, index) = index_of(&[pages[..4500].to_vec(), pages[4500..].to_vec()]);

        let mut hits = 0;
        for round in 0..300 {
            let mut query = text(4, " ");
            for _ in 0..[0, 1, 2, 0, 40][round % 5] {
                query += &format!(" {}", text(4, "-"));
            }
            for _ in 0..[0, 0, 1, 2][round % 4] {
                query += &format!(" \"{}\"", text(3, " "));
            }
            let limit = [3, 10, 1000][round % 3];
            let reference = reference(&Query::parse(&query), index.fields);
            let best = TopDocs::with_limit(limit).order_by_score();
            let expected = index.searcher.search(&reference, &best).unwrap();
            let found = search(&index, &query, limit).unwrap();
            assert_eq!(found.len(), expected.len(), "{query}");
            for ((_, found), (expected, _)) in found.iter().zip(&expected) {
                assert!((found - expected).abs() < 1e-4 * expected, "{query}: {found} {expected}");
            }
            hits += found.len();
        }
        assert!(hits > 10_000, "{hits}");
    }

    #[test]
    fn no_query_costs_much_more_than_one_pass_over_the_pages_that_it_may_find() {
        let run = ("run".to_owned(), "数".repeat(20_000));
        // Equal blocks are one document, so each line has a word of its own.
        let zeros = (0..5000).map(|at| format!("{}w{at}\n", "0 1 0 0 ".repeat(4))).collect();
        let hidden = ("hidden".to_owned(), "7 ".repeat(200_000));
        let (_home, index) = index_of(&[vec![("zeros".into(), zeros), run, hidden]]);
        let steps = |query: &str| {
            let before = work::done();
            search(&index, query, 10).unwrap();
            work::done() - before
        };
        let digits = |number: u32| Vec::from_iter(format!("{number:b}").chars().map(String::from));
        let distinct: Vec<_> = (2..280).map(|number| digits(number).join(",")).collect();
        let once = steps("0,1");
        assert!(once > 2000, "{once}");
        for query in [
            "0,0 ".repeat(1000),
            "\"0 1\"".repeat(800),
            distinct.join(" "),
            format!("\"{}\"", "0 1 0 0 ".repeat(500)),
            "数".repeat(1300),
        ] {
            assert!(steps(&query) < 5 * once, "{}", &query[..12]);
        }
        assert!(steps("7,7") < 100);
    }

    #[test]
    fn a_search_stops_when_its_caller_has_gone() {
        let (_home, index) = index_of(&[vec![("a".into(), "0 0".into())]]);
        let stopped = work::until_gone(|| true, || search(&index, "0,0", 10));
        assert!(matches!(stopped, Err(Error::Refused(why)) if why.reason == Reason::Unavailable));
    }
}
