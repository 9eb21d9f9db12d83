//! Turns what a caller searches for into terms and phrases.
//!
//! A query is plain text, with quotes around phrases. It has no operators, so none is malformed.
//! The engine parses one for each search, and `rank.rs` scores pages by it.

use std::collections::BTreeSet;

use memhold_model::{Refusal, work};

use crate::phrases::Phrases;
use crate::words::{self, Role};

/// These are written as the stemmer leaves them. They are indexed, for phrases, and count in a
/// query only if it has nothing else.
const STOP_WORDS: &[&str] = &[
    "a", "an", "and", "are", "as", "at", "be", "but", "by", "for", "if", "in", "into", "is", "it",
    "no", "not", "of", "on", "or", "s", "such", "that", "the", "their", "then", "there", "these",
    "they", "this", "to", "was", "will", "with",
];

/// Terms, each with its position.
type Phrase = Vec<(usize, String)>;

#[derive(Default)]
pub struct Query {
    /// A page ranks by how many of these it has.
    pub(crate) terms: BTreeSet<String>,
    /// A page must have each of these.
    pub(crate) phrases: Vec<Phrase>,
    pub(crate) compounds: Vec<Phrase>,
    /// The phrases and the compounds, ready to be counted.
    pub(crate) together: Phrases,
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
        query.together = Phrases::of(&query);
        query
    }

    /// Says whether a page with these texts matches. It is for a version that the index may lack.
    pub fn matches(&self, texts: &[&str]) -> Result<bool, Refusal> {
        let (mut has_term, mut has_phrase) = (false, vec![false; self.together.list.len()]);
        for text in texts {
            work::step_text(text.len())?;
            let mut occurrences = Vec::new();
            words::each(text, |term| {
                has_term |= self.terms.contains(term.text);
                if let Ok(number) = self.together.terms.binary_search_by(|it| (**it).cmp(term.text))
                {
                    occurrences.push((term.position as u32, number as u32));
                }
            });
            for (has, count) in has_phrase.iter_mut().zip(self.together.count(&occurrences)?) {
                *has |= count > 0;
            }
        }
        let mut phrases = self.together.list.iter().zip(&has_phrase);
        let has_quoted = phrases.all(|(phrase, has)| *has || phrase.quoted == 0);
        Ok(has_quoted && (has_term || has_phrase.contains(&true)))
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
    fn a_text_matches_with_any_term_and_every_phrase() {
        let matches = |query, texts: [&str; 2]| Query::parse(query).matches(&texts).unwrap();
        assert!(matches("disk full", ["disks.md", "empty"]));
        assert!(!matches("disk full", ["a.md", "empty"]));
        assert!(matches("disk \"to be\"", ["a.md", "to be"]));
        assert!(!matches("disk \"to be\"", ["to", "be a disk"]));
    }

    #[test]
    fn a_hash_also_finds_its_abbreviation_and_an_identifier_only_itself() {
        assert_eq!(terms("41cf6bd90a"), ["41cf6bd", "41cf6bd90a"]);
        assert_eq!(terms("getUserId"), ["getuserid"]);
    }
}
