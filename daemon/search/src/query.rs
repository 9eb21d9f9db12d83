//! Queries are plain text, with quotes around phrases. None is malformed.

use std::collections::BTreeSet;

use tantivy::Term;
use tantivy::query::{
    self as tantivy_query, BooleanQuery, BoostQuery, Occur, PhraseQuery, TermQuery,
};
use tantivy::schema::{Field, IndexRecordOption};

use crate::index::Fields;
use crate::words::{self, Role};

/// What a match in a page's name, title or description adds, beside the same match in its text.
const TITLE_WEIGHT: f32 = 0.3;
/// What it adds that the parts of `std::fs` or `multi-agent` stand together.
const COMPOUND_WEIGHT: f32 = 0.3;

/// As stemmed. They are indexed, for phrases, and count in a query only if it has nothing else.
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
    /// It must have each of these.
    phrases: Vec<Phrase>,
    compounds: Vec<Phrase>,
}

/// A run of characters is looked for by its pairs, and a lone one by itself.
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
                query.phrases.extend(Some(phrase(piece)).filter(|phrase| !phrase.is_empty()));
            } else {
                let compounds = piece.split_whitespace().map(phrase);
                query.compounds.extend(compounds.filter(|compound| compound.len() > 1));
            }
            query.terms.extend(phrase(piece).into_iter().map(|(_, term)| term));
            words::each(piece, |term| {
                query.terms.extend((term.role == Role::ShortHash).then(|| term.text.to_owned()));
            });
        }
        let is_stop_word = |term: &String| STOP_WORDS.contains(&term.as_str());
        if !query.terms.iter().all(is_stop_word) {
            query.terms.retain(|term| !is_stop_word(term));
        }
        query
    }

    pub(crate) fn to_tantivy(&self, fields: Fields) -> BooleanQuery {
        type Boxed = Box<dyn tantivy_query::Query>;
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
            clauses
                .push((Occur::Should, weighted(together(fields.text, compound), COMPOUND_WEIGHT)));
        }
        for phrase in &self.phrases {
            let anywhere = [fields.text, fields.title].map(|field| together(field, phrase));
            clauses.push((Occur::Must, Box::new(BooleanQuery::union(anywhere.into()))));
        }
        BooleanQuery::new(clauses)
    }
}
