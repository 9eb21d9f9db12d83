//! Turns what a caller searches for into terms, and those into a query for tantivy.
//!
//! A query is plain text, with quotes around phrases. It has no operators, so none is malformed.
//! The engine parses one for each search, and `snapshot.rs` runs it.

use std::collections::BTreeSet;

use tantivy::Term;
use tantivy::query::{BooleanQuery, BoostQuery, Occur, PhraseQuery, TermQuery};
use tantivy::schema::{Field, IndexRecordOption};

use crate::schema::Fields;
use crate::words::{self, Role};

/// A match in a page's name, title or description adds this much, beside the same match in its
/// text.
const TITLE_WEIGHT: f32 = 0.3;
/// A page gains this much if the parts of `std::fs` or `multi-agent` stand together in it.
const COMPOUND_WEIGHT: f32 = 0.3;

/// These are written as the stemmer leaves them. They are indexed, for phrases, and count in a
/// query only if it has nothing else.
const STOP_WORDS: &[&str] = &[
    "a", "an", "and", "are", "as", "at", "be", "but", "by", "for", "if", "in", "into", "is", "it",
    "no", "not", "of", "on", "or", "s", "such", "that", "the", "their", "then", "there", "these",
    "they", "this", "to", "was", "will", "with",
];

/// Terms, each with its position.
type Phrase = Vec<(usize, String)>;

#[derive(Debug, Default)]
pub struct Query {
    /// A page ranks by how many of these it has.
    pub(crate) terms: BTreeSet<String>,
    /// A page must have each of these.
    phrases: Vec<Phrase>,
    compounds: Vec<Phrase>,
}

/// Returns the terms that must stand together for a match of the text. A run of characters without
/// spaces is looked for by its pairs, and a lone one by itself.
fn phrase(text: &str) -> Phrase {
    let (mut terms, mut covered) = (Phrase::new(), None);
    words::each(text, |term| match term.role {
        Role::Character if covered == Some(term.position) => {}
        Role::Word | Role::Character => terms.push((term.position, term.text.to_owned())),
        Role::Pair => {
            terms.pop_if(|(position, _)| *position == term.position);
            terms.push((term.position, term.text.to_owned()));
            covered = Some(term.position + 1);
        }
        Role::Part | Role::ShortHash => {}
    });
    terms
}

impl Query {
    pub fn parse(text: &str) -> Self {
        let mut query = Self::default();
        let pieces: Vec<_> = text.split(['"', '“', '”']).collect();
        for (at, piece) in pieces.iter().enumerate() {
            // A quote that is never closed is only punctuation.
            if at % 2 == 1 && at + 1 < pieces.len() {
                query.phrases.push(phrase(piece));
            } else {
                let compounds = piece.split_whitespace().map(phrase);
                query.compounds.extend(compounds.filter(|compound| compound.len() > 1));
            }
            query.terms.extend(phrase(piece).into_iter().map(|(_, term)| term));
            words::each(piece, |term| {
                if term.role == Role::ShortHash {
                    query.terms.insert(term.text.to_owned());
                }
            });
        }
        query.phrases.retain(|phrase| !phrase.is_empty());
        let is_stop_word = |term: &String| STOP_WORDS.contains(&term.as_str());
        if !query.terms.iter().all(is_stop_word) {
            query.terms.retain(|term| !is_stop_word(term));
        }
        query
    }

    pub(crate) fn to_tantivy(&self, fields: Fields) -> BooleanQuery {
        type Boxed = Box<dyn tantivy::query::Query>;
        let one = |field: Field, term: &str| -> Boxed {
            let term = Term::from_field_text(field, term);
            Box::new(TermQuery::new(term, IndexRecordOption::WithFreqs))
        };
        let together = |field: Field, phrase: &Phrase| -> Boxed {
            if let [(_, term)] = &phrase[..] {
                return one(field, term);
            }
            let terms = phrase.iter().map(|(at, term)| (*at, Term::from_field_text(field, term)));
            Box::new(PhraseQuery::new_with_offset(terms.collect()))
        };
        let weighted =
            |query: Boxed, weight: f32| -> Boxed { Box::new(BoostQuery::new(query, weight)) };

        let mut clauses = Vec::new();
        for term in &self.terms {
            clauses.push((Occur::Should, one(fields.text, term)));
            clauses.push((Occur::Should, weighted(one(fields.title, term), TITLE_WEIGHT)));
        }
        for compound in &self.compounds {
            let compound = together(fields.text, compound);
            clauses.push((Occur::Should, weighted(compound, COMPOUND_WEIGHT)));
        }
        for phrase in &self.phrases {
            let anywhere = [fields.text, fields.title].map(|field| together(field, phrase));
            clauses.push((Occur::Must, Box::new(BooleanQuery::union(anywhere.into()))));
        }
        BooleanQuery::new(clauses)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(query: &str) -> Vec<String> {
        Query::parse(query).terms.into_iter().collect()
    }

    fn written(phrases: &[Phrase]) -> Vec<String> {
        let words = |phrase: &Phrase| Vec::from_iter(phrase.iter().map(|(_, term)| term.clone()));
        phrases.iter().map(|phrase| words(phrase).join(" ")).collect()
    }

    #[test]
    fn stop_words_count_only_when_there_is_nothing_else() {
        assert_eq!(terms("the backups of a server"), ["backup", "server"]);
        assert_eq!(terms("to be or not"), ["be", "not", "or", "to"]);
    }

    #[test]
    fn quotes_of_either_kind_make_a_phrase_that_keeps_its_stop_words() {
        let query = Query::parse("\"out of disks\" or “cold start”");
        assert_eq!(written(&query.phrases), ["out of disk", "cold start"]);
    }

    #[test]
    fn no_query_is_malformed() {
        for text in ["\"cold start", "cold AND (start", "\"\" +cold -start*", "cold:\"!\" start"] {
            assert_eq!(terms(text), ["cold", "start"], "{text}");
            assert!(Query::parse(text).phrases.is_empty(), "{text}");
        }
        assert!(terms("").is_empty());
    }

    #[test]
    fn words_that_punctuation_joins_are_a_compound() {
        let query = Query::parse("std::fs multi-agent plain");
        assert_eq!(written(&query.compounds), ["std fs", "multi agent"]);
    }

    #[test]
    fn a_run_of_characters_is_looked_for_by_its_pairs() {
        assert_eq!(phrase("数据库"), [(0, "数据".into()), (1, "据库".into())]);
        assert_eq!(phrase("库"), [(0, "库".into())]);
    }

    #[test]
    fn a_hash_also_finds_its_abbreviation_and_an_identifier_only_itself() {
        assert_eq!(terms("41cf6bd90a"), ["41cf6bd", "41cf6bd90a"]);
        assert_eq!(terms("getUserId"), ["getuserid"]);
    }
}
