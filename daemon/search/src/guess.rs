//! Adds to a query the terms that its words may stand for: their stems in other languages, the words
//! that start so, the file names that hold them, and near spellings.
//!
//! The last three are guesses, and count for less. They are made for a word that is in no page that
//! the search could find. Pages outside its scope and its reader's rights have no say in that.

use std::collections::BTreeSet;

use memhold_model::work;
use tantivy::schema::{Field, IndexRecordOption};
use tantivy::{DocSet, TERMINATED, Term};

use crate::query::Word;
use crate::rank::POSTINGS_PER_STEP;
use crate::search::{Reader, Scope, Scoped};
use crate::terms::language::LANGUAGES;
use crate::terms::spelling::{normalise, without_marks};
use crate::{Naming, Query, Result, Snapshot};

const GUESS_WEIGHT: f32 = 0.5;
/// Guesses are made for this many of a query's words.
const GUESSED_WORDS: usize = 8;
/// One word gets this many guesses at most.
const GUESSES: usize = 16;
/// Looking for terms by their start, or by a part, goes through this many in each segment.
const TERMS_BY_START: usize = 256;
const TERMS_BY_PART: usize = 20_000;
/// A shorter word is too like too many others.
const START_LETTERS: usize = 3;
const PART_LETTERS: usize = 4;
const MISSPELT_LETTERS: std::ops::RangeInclusive<usize> = 5..=24;
/// A name of this many bytes more than a word that it starts with is taken for words run together.
const RUN_TOGETHER_BYTES: usize = 7;

/// Returns the terms of the words that are one slip away: a letter left out, added, changed or swapped
/// with the next. A short word keeps its first letter, in which people rarely slip.
fn near_spellings(word: &str) -> BTreeSet<String> {
    let letters: Vec<_> = word.chars().collect();
    let alphabets = ['a'..='z', 'α'..='ω', 'а'..='я'];
    let alphabet = alphabets.into_iter().find(|it| letters.last().is_some_and(|c| it.contains(c)));
    let alphabet: Vec<_> = alphabet.into_iter().flatten().collect();
    let (mut terms, mut term) = (BTreeSet::new(), String::new());
    let mut add = |at: usize, new: &[char], removed: usize| {
        if let Some(rest) = letters.get(at + removed..) {
            normalise(&String::from_iter([&letters[..at], new, rest].concat()), &mut term);
            terms.insert(term.clone());
        }
    };
    for at in usize::from(letters.len() < 8)..=letters.len() {
        add(at, &[], 1);
        if let [one, other, ..] = letters[at..] {
            add(at, &[other, one], 2);
        }
        for letter in &alphabet {
            add(at, &[*letter], 0);
            add(at, &[*letter], 1);
        }
    }
    // A stem that has lost much of the word stands for other words than the one that was meant.
    terms.retain(|term| 2 * term.len() > word.len());
    terms
}

struct Guesser<'a, R> {
    index: &'a Snapshot,
    scope: &'a Scope,
    reader: &'a mut R,
}

impl<R: Reader> Guesser<'_, R> {
    /// Says whether a page that the search could find has the term.
    fn is_found(&mut self, text: &str) -> Result<bool> {
        let term = Term::from_field_text(self.index.fields.text, text);
        let title = Term::from_field_text(self.index.fields.title, text);
        for term in [term, title] {
            for segment in self.index.searcher.segment_readers() {
                work::step(1)?;
                let terms = segment.inverted_index(term.field())?;
                let Some(mut postings) = terms.read_postings(&term, IndexRecordOption::Basic)?
                else {
                    continue;
                };
                let Some(mut scoped) = Scoped::of(self.index, segment, self.scope)? else {
                    continue;
                };
                let mut visited = 0;
                while postings.doc() != TERMINATED {
                    if let Some(number) = scoped.number(postings.doc())
                        && (self.reader.admits_all()
                            || self.reader.admits(&scoped.keys.key(number)?)?)
                    {
                        return Ok(true);
                    }
                    postings.advance();
                    visited += 1;
                }
                work::step(visited / POSTINGS_PER_STEP)?;
            }
        }
        Ok(false)
    }

    /// Returns the first few of these terms that are found, the shortest first.
    fn found(&mut self, terms: BTreeSet<String>) -> Result<Vec<String>> {
        let (mut terms, mut found) = (Vec::from_iter(terms), Vec::new());
        terms.sort_by_key(String::len);
        for term in terms {
            if found.len() < GUESSES && self.is_found(&term)? {
                found.push(term);
            }
        }
        Ok(found)
    }

    /// Returns those of a field's first `limit` terms with this start that pass a test.
    fn terms(
        &self,
        field: Field,
        start: &str,
        limit: usize,
        test: impl Fn(&str) -> bool,
    ) -> Result<BTreeSet<String>> {
        let (end, mut found) = ([start.as_bytes(), &[0xFF]].concat(), BTreeSet::new());
        for segment in self.index.searcher.segment_readers() {
            let terms = segment.inverted_index(field)?;
            let (mut terms, mut seen) =
                (terms.terms().range().ge(start).lt(&end).into_stream()?, 0);
            while seen < limit && terms.advance() {
                let term = str::from_utf8(terms.key()).unwrap_or_default();
                // A colon marks a stem in another language.
                if test(term) && !term.contains(':') {
                    found.insert(term.to_owned());
                }
                seen += 1;
            }
            work::step(1 + seen / POSTINGS_PER_STEP)?;
        }
        Ok(found)
    }

    /// Finds the words that start so. The index has stems, and the start may reach into the ending.
    fn starting(&mut self, start: &str) -> Result<Vec<String>> {
        let mut terms = self.terms(self.index.fields.text, start, TERMS_BY_START, |_| true)?;
        let shorter = start.char_indices().rev().take(3).map(|(end, _)| &start[..end]);
        terms.extend(shorter.filter(|stem| stem.chars().count() > 5).map(Into::into));
        self.found(terms)
    }

    /// Makes the guesses for a word that is not found, given as it is written and as its term.
    fn guesses(&mut self, bare: &str, stem: &str) -> Result<Vec<String>> {
        let (letters, mut guesses) = (bare.chars().count(), Vec::new());
        if letters >= START_LETTERS {
            guesses = self.starting(bare)?;
        }
        if guesses.is_empty() && MISSPELT_LETTERS.contains(&letters) {
            guesses = self.found(near_spellings(bare))?;
        }
        if guesses.is_empty() && letters >= PART_LETTERS {
            // A name has lost its ending too.
            let holds = |term: &str| {
                term.contains(bare) || (stem.len() >= PART_LETTERS && term.ends_with(stem))
            };
            guesses =
                self.found(self.terms(self.index.fields.title, "", TERMS_BY_PART, holds)?)?;
        }
        Ok(guesses)
    }

    /// Finds the names such as `ACMEHOLDINGSCORP` that start with a word.
    fn names_starting(&mut self, bare: &str) -> Result<Vec<String>> {
        let is_long = |term: &str| term.len() >= bare.len() + RUN_TOGETHER_BYTES;
        self.found(self.terms(self.index.fields.title, bare, TERMS_BY_START, is_long)?)
    }
}

impl Snapshot {
    /// Adds to a query the terms that its words may stand for. Without `may_guess`, only their stems.
    pub fn widen(
        &self,
        query: &mut Query,
        scope: &Scope,
        may_guess: bool,
        reader: &mut impl Reader,
    ) -> Result<()> {
        let mut languages = Vec::new();
        for language in &LANGUAGES {
            let term =
                Term::from_field_text(self.fields.names, &Naming::Language.term(language.code));
            if self.searcher.doc_freq(&term)? > 0 {
                languages.push(language);
            }
        }
        let (mut guesser, mut guesses_left) =
            (Guesser { index: self, scope, reader }, GUESSED_WORDS);
        for (term, Word { written, is_start }) in &query.words {
            let bare = without_marks(written);
            let stems = languages.iter().filter_map(|language| language.term(written));
            let stems = guesser.found(stems.collect())?;
            let mut guesses = Vec::new();
            if !may_guess {
                // Only the stems are added.
            } else if *is_start && guesses_left > 0 {
                guesses_left -= 1;
                guesses = guesser.starting(&bare)?;
            } else if bare.contains(|c: char| c.is_ascii_digit() || c.is_ascii_punctuation()) {
                // A number or an id that is nearly the same names something else.
            } else if !stems.is_empty() || guesser.is_found(term)? {
                if bare.len() >= PART_LETTERS {
                    guesses = guesser.names_starting(&bare)?;
                }
            } else if guesses_left > 0 {
                guesses_left -= 1;
                guesses = guesser.guesses(&bare, term)?;
                query.guessed.extend((!guesses.is_empty()).then(|| written.clone()));
            }
            let weight = if *is_start { 1.0 } else { GUESS_WEIGHT };
            let stems = stems.into_iter().map(|stem| (stem, GUESS_WEIGHT));
            for (term, weight) in guesses.into_iter().map(|guess| (guess, weight)).chain(stems) {
                query.terms.entry(term).or_insert(weight);
            }
        }
        Ok(())
    }

    /// Says how rare each of a query's terms is in the whole index, as BM25 does, in their order.
    pub fn rarities(&self, query: &Query) -> Result<Vec<f32>> {
        let documents =
            self.searcher.segment_readers().iter().map(|it| it.max_doc() as usize).sum();
        let rarity = |text: &String| {
            let having = self.searcher.doc_freq(&Term::from_field_text(self.fields.text, text))?;
            Ok(rarity(having as usize, documents))
        };
        query.terms.keys().map(rarity).collect()
    }
}

/// BM25's inverse document frequency.
pub(crate) fn rarity(having: usize, all: usize) -> f32 {
    ((all.saturating_sub(having) as f32 + 0.5) / (having as f32 + 0.5)).ln_1p()
}
