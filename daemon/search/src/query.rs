//! Turns what a caller searches for into terms and phrases.
//!
//! A query is plain text, with quotes around phrases. Its one operator is a `*` after a word, and
//! none is malformed.
//! The engine parses one for each search, and `rank.rs` scores pages by it.

use std::collections::BTreeMap;

use memhold_model::markdown::cut;
use memhold_model::{Refusal, work};

use crate::cut::OVERLAP_BYTES;
use crate::phrases::Phrases;
use crate::terms::language::Language;
use crate::terms::words::{self, Role};

/// These are written as the stemmer leaves them. They are indexed, for phrases, and count in a
/// query only if it has nothing else. The second half are those that make a question.
const STOP_WORDS: &[&str] = &[
    "a", "an", "and", "are", "as", "at", "be", "but", "by", "for", "if", "in", "into", "is", "it",
    "no", "not", "of", "on", "or", "s", "such", "that", "the", "their", "then", "there", "these",
    "they", "this", "to", "was", "will", "with", "about", "ani", "been", "can", "could", "did",
    "do", "doe", "had", "has", "have", "how", "i", "me", "might", "must", "my", "our", "should",
    "we", "were", "what", "when", "where", "which", "who", "whom", "whose", "whi", "would", "you",
];

/// Terms, each with its position.
pub(crate) type Phrase = Vec<(usize, String)>;

/// A word as the query has it.
pub(crate) struct Word {
    pub written: String,
    /// It ends in `*`.
    pub is_start: bool,
}

#[derive(Default)]
pub struct Query {
    /// A page ranks by how many of these it has. Each has a weight, which is 1 unless it is a guess.
    pub(crate) terms: BTreeMap<String, f32>,
    /// The words outside quotes that count, by their terms. `guess.rs` adds terms for them.
    pub(crate) words: BTreeMap<String, Word>,
    /// The terms that follow each other in the query.
    pub(crate) neighbours: Vec<(String, String)>,
    /// A page must have each of these. Of a long one, this is the start, which lies in one block.
    pub(crate) phrases: Vec<Phrase>,
    pub(crate) compounds: Vec<Phrase>,
    /// The phrases and the compounds, ready to be counted.
    pub(crate) together: Phrases,
    /// The whole phrases, if any was too long.
    pub(crate) whole: Option<Phrases>,
    /// All of it is one name such as `ERR_4021` or `getUser`.
    pub(crate) is_identifier: bool,
    /// The words that matched nothing as they stand, so that words like them were looked for.
    pub guessed: Vec<String>,
}

/// Returns the terms that must stand together for a match of the text. A run of characters without
/// spaces is looked for by its pairs, and a lone one by itself.
fn phrase(text: &str) -> Phrase {
    let (mut terms, mut covered) = (Phrase::new(), None);
    words::each(text, None, |term| match term.role {
        Role::Character if covered == Some(term.position) => {}
        Role::Word | Role::Character => terms.push((term.position, term.text.to_owned())),
        Role::Pair => {
            terms.pop_if(|(position, _)| *position == term.position);
            terms.push((term.position, term.text.to_owned()));
            covered = Some(term.position + 1);
        }
        Role::Part | Role::ShortHash | Role::Version | Role::Symbol | Role::Stem => {}
    });
    terms
}

/// Returns as much of a phrase as is sure to lie in one block of a page that has it.
fn phrase_start(text: &str) -> Phrase {
    let start = cut(text, OVERLAP_BYTES / 2);
    let mut terms = phrase(start);
    if start.len() < text.len() {
        // The last word may have been cut.
        terms.pop();
    }
    terms
}

impl Query {
    pub fn parse(text: &str) -> Self {
        let (mut query, mut whole, mut order) = (Self::default(), Vec::new(), Vec::new());
        let pieces: Vec<_> = text.split(['"', '“', '”']).collect();
        for (at, piece) in pieces.iter().enumerate() {
            // A quote that is never closed is only punctuation.
            let is_quoted = at % 2 == 1 && at + 1 < pieces.len();
            if is_quoted {
                query.phrases.push(phrase_start(piece));
                whole.push(phrase(piece));
            } else {
                let compounds = piece.split_whitespace().map(phrase);
                query.compounds.extend(compounds.filter(|compound| compound.len() > 1));
            }
            order.extend(phrase(piece).into_iter().map(|(_, term)| term));
            words::each(piece, None, |term| match term.role {
                Role::ShortHash | Role::Version | Role::Symbol => {
                    query.terms.insert(term.text.to_owned(), 1.0);
                }
                Role::Word if !is_quoted => {
                    let is_start = piece[term.span.end..].starts_with('*')
                        && !piece[..term.span.start].ends_with('*');
                    let written = piece[term.span].to_owned();
                    query.words.insert(term.text.to_owned(), Word { written, is_start });
                }
                _ => {}
            });
        }
        let is_stop_word = |term: &String| STOP_WORDS.contains(&term.as_str());
        if !order.iter().all(is_stop_word) {
            order.retain(|term| !is_stop_word(term));
        }
        query.words.retain(|term, word| word.is_start || !is_stop_word(term));
        query.neighbours = order.windows(2).map(|it| (it[0].clone(), it[1].clone())).collect();
        query.terms.extend(order.into_iter().map(|term| (term, 1.0)));
        let mut inner = text.trim().trim_end_matches(['?', '.', '!']).chars().skip(1);
        query.is_identifier = !text.trim().contains(char::is_whitespace)
            && inner.any(|c| c.is_ascii_digit() || c.is_uppercase() || "_:./".contains(c));
        query.phrases.retain(|phrase| !phrase.is_empty());
        whole.retain(|phrase| !phrase.is_empty());
        query.whole = (whole != query.phrases).then(|| Phrases::of(&whole, &query.compounds));
        query.together = Phrases::of(&query.phrases, &query.compounds);
        query
    }

    /// Says whether a page with these texts matches. It is for a version that the index may lack,
    /// and for phrases that no one block can vouch for.
    pub fn matches(&self, texts: &[&str]) -> Result<bool, Refusal> {
        let together = self.whole.as_ref().unwrap_or(&self.together);
        let (mut has_term, mut has_phrase) = (false, vec![false; together.list.len()]);
        for text in texts {
            work::step_text(text.len())?;
            let mut occurrences = Vec::new();
            words::each(text, Language::of(text), |term| {
                has_term |= self.terms.contains_key(term.text);
                if let Ok(number) = together.terms.binary_search_by(|it| (**it).cmp(term.text)) {
                    occurrences.push((term.position as u32, number as u32));
                }
            });
            for (has, count) in has_phrase.iter_mut().zip(together.count(&occurrences)?) {
                *has |= count > 0;
            }
        }
        let mut phrases = together.list.iter().zip(&has_phrase);
        let has_quoted = phrases.all(|(phrase, has)| *has || phrase.quoted == 0);
        Ok(has_quoted && (has_term || has_phrase.contains(&true)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(query: &str) -> Vec<String> {
        Query::parse(query).terms.into_keys().collect()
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
