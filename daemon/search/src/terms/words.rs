//! Cuts text into the terms that are indexed and searched for.
//!
//! A word is a run of letters and digits, so `std::fs` and `notes.md` are two each. Chinese,
//! Japanese and Korean have no spaces to go by: each character is a word, and each pair is a term
//! too.
//!
//! The index, queries and snippets all call [`each`], so they agree on what a term is. A change to
//! the terms needs a new `VERSION` in `index.rs`.

use std::ops::{ControlFlow, Range};

use memhold_model::markdown::cut;
use tantivy::tokenizer::{Token, TokenStream, Tokenizer};
use unicode_normalization::char::is_combining_mark;

use crate::terms::language::Language;
use crate::terms::spelling::{is_invisible, normalise};

/// This is enough for a SHA-512. A longer word is known by its start.
const TERM_BYTES: usize = 128;
/// Git usually abbreviates a hash to this length.
const SHORT_HASH_BYTES: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Word,
    /// One character of a script without spaces.
    Character,
    /// That character and the next.
    Pair,
    /// A piece of a word such as `getUserName`.
    Part,
    ShortHash,
    /// All of a number such as `1.2.3`.
    Version,
    /// An emoji or a currency's sign. It takes no position, so it does not break a phrase.
    Symbol,
    /// A word's stem in the text's [`Language`].
    Stem,
}

pub struct Term<'a> {
    pub text: &'a str,
    pub role: Role,
    pub position: usize,
    pub span: Range<usize>,
}

fn is_unspaced(c: char) -> bool {
    matches!(u32::from(c),
        0x0E00..=0x0EFF | 0x1100..=0x11FF | 0x3005..=0x3007 | 0x3041..=0x30FF | 0x31F0..=0x31FF | 0x3400..=0x9FFF
        | 0xAC00..=0xD7AF | 0xF900..=0xFAFF | 0xFF66..=0xFF9F | 0x20000..=0x323AF)
        && c.is_alphanumeric()
}

fn is_symbol(c: char) -> bool {
    matches!(u32::from(c),
        0xA3 | 0xA5 | 0x20A0..=0x20BF | 0x2600..=0x2775 | 0x2B50..=0x2B55 | 0x1F300..=0x1F3FA
        | 0x1F400..=0x1FAFF)
}

fn is_in_word(c: char) -> bool {
    let is_letter = || c.is_alphanumeric() || is_combining_mark(c) || is_invisible(c);
    c.is_ascii_alphanumeric() || (!c.is_ascii() && is_letter() && !is_unspaced(c))
}

/// Returns the end of the character at `at`, with its marks, if it is of a script without spaces. A
/// Korean syllable may be written as its letters, as it is in a file's name on macOS.
fn character_end(text: &str, at: usize) -> Option<usize> {
    let mut chars = text[at..].chars();
    let first = chars.next().filter(|c| is_unspaced(*c))?;
    let marks = chars.take_while(|c| {
        matches!(u32::from(*c), 0x1160..=0x11FF | 0x3099 | 0x309A | 0xFF9E | 0xFF9F)
    });
    Some(at + first.len_utf8() + marks.take(2).map(char::len_utf8).sum::<usize>())
}

/// Returns the end of the word at `at`. The signs of `C++` and `F#` are part of the word.
fn word_end(text: &str, at: usize) -> usize {
    let end = text[at..].find(|c| !is_in_word(c)).map_or(text.len(), |len| at + len);
    if end == at + 1 && text.as_bytes()[at].is_ascii_alphabetic() {
        for sign in ["++", "#"] {
            if text[end..].strip_prefix(sign).is_some_and(|it| !it.starts_with(char::is_alphabetic))
            {
                return end + sign.len();
            }
        }
    }
    end
}

/// Finds a number with dots that starts in the last digits of a word, as in `v1.2.3` or `python3.11`.
fn version_from(text: &str, word: &Range<usize>) -> Option<Range<usize>> {
    let is_digit = |c: char| c.is_ascii_digit();
    let start = word.start + text[word.clone()].trim_end_matches(is_digit).len();
    let mut rest = &text[word.end..];
    while start < word.end
        && let Some(next) = rest.strip_prefix('.').filter(|next| next.starts_with(is_digit))
    {
        rest = next.trim_start_matches(is_digit);
    }
    Some(start..text.len() - rest.len()).filter(|version| version.end > word.end)
}

fn is_hash(word: &str) -> bool {
    word.len() > SHORT_HASH_BYTES
        && word.bytes().all(|byte| byte.is_ascii_hexdigit())
        && word.contains(char::is_numeric)
        && word.contains(char::is_alphabetic)
}

/// Returns where a word such as `parseHTTPReply` has a new part.
fn part_starts(word: &str) -> impl Iterator<Item = usize> {
    let bytes = word.as_bytes();
    (1..bytes.len().min(TERM_BYTES)).filter(move |at| {
        let is_lower = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_lowercase);
        bytes[*at].is_ascii_uppercase()
            && (is_lower(at - 1) || (is_lower(at + 1) && is_lower(at + 2)))
    })
}

/// Visits the terms in the order of their positions.
pub fn each(text: &str, language: Option<&Language>, mut visit: impl FnMut(Term<'_>)) {
    each_until(text, language, |term| {
        visit(term);
        ControlFlow::Continue(())
    });
}

/// Does as [`each`], but stops after the word at which the visitor breaks.
pub fn each_until(
    text: &str,
    language: Option<&Language>,
    mut visit: impl FnMut(Term<'_>) -> ControlFlow<()>,
) {
    let (mut term, mut version_end) = (String::new(), 0);
    let (mut at, mut position, mut is_done) = (0, 0, false);
    let starts_term = |(_, c): &(usize, char)| c.is_alphanumeric() || is_symbol(*c);
    while !is_done && let Some((skipped, first)) = text[at..].char_indices().find(starts_term) {
        at += skipped;
        let mut emit = |role, span: Range<usize>| {
            let written = cut(&text[span.clone()], TERM_BYTES);
            match role {
                Role::ShortHash => term = written[..SHORT_HASH_BYTES].to_ascii_lowercase(),
                Role::Stem => match language.and_then(|language| language.term(written)) {
                    Some(stem) => term = stem,
                    None => return,
                },
                _ => normalise(written, &mut term),
            }
            is_done |= visit(Term { text: &term, role, position, span }).is_break();
        };
        if is_symbol(first) {
            emit(Role::Symbol, at..at + first.len_utf8());
            at += first.len_utf8();
            continue;
        }
        if let Some(end) = character_end(text, at) {
            emit(Role::Character, at..end);
            if let Some(pair_end) = character_end(text, end) {
                emit(Role::Pair, at..pair_end);
            }
            at = end;
        } else {
            let end = word_end(text, at);
            let (word, mut part) = (&text[at..end], at);
            let version = if at >= version_end { version_from(text, &(at..end)) } else { None };
            if version.as_ref().is_some_and(|it| text[at..it.start].eq_ignore_ascii_case("v")) {
                // People write a version with its `v` and without.
                emit(Role::Word, at + 1..end);
                emit(Role::Part, at..end);
            } else {
                emit(Role::Word, at..end);
            }
            if is_hash(word) {
                emit(Role::ShortHash, at..end);
            } else if part_starts(word).next().is_some() {
                for next in part_starts(word).map(|start| at + start).chain([end]) {
                    emit(Role::Part, std::mem::replace(&mut part, next)..next);
                }
            } else if language.is_some() {
                emit(Role::Stem, at..end);
            }
            if let Some(version) = version {
                version_end = version.end;
                // With this, `3.11` finds `3.11.7`.
                if let Some((dot, _)) = text[version.clone()].match_indices('.').nth(1) {
                    emit(Role::Part, version.start..version.start + dot);
                }
                emit(Role::Version, version);
            }
            at = end;
        }
        position += 1;
    }
}

/// Gives tantivy the terms. It keeps its tokens between texts, to spare their allocations.
#[derive(Clone, Default)]
pub struct Words(Vec<Token>);

pub struct Stream<'a> {
    tokens: &'a mut [Token],
    given: usize,
}

impl Tokenizer for Words {
    type TokenStream<'a> = Stream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Stream<'a> {
        const KEPT_TOKENS: usize = 4096;
        self.0.truncate(KEPT_TOKENS);
        self.0.shrink_to(2 * KEPT_TOKENS);
        let mut count = 0;
        each(text, Language::of(text), |term| {
            if count == self.0.len() {
                self.0.push(Token::default());
            }
            term.text.clone_into(&mut self.0[count].text);
            self.0[count].position = term.position;
            count += 1;
        });
        Stream { tokens: &mut self.0[..count], given: 0 }
    }
}

impl TokenStream for Stream<'_> {
    fn advance(&mut self) -> bool {
        self.given += 1;
        self.given <= self.tokens.len()
    }

    fn token(&self) -> &Token {
        &self.tokens[self.given - 1]
    }

    fn token_mut(&mut self) -> &mut Token {
        &mut self.tokens[self.given - 1]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writes each term as `position:text`.
    fn terms(text: &str) -> String {
        let mut terms = Vec::new();
        each(text, Language::of(text), |term| {
            terms.push(format!("{}:{}", term.position, term.text))
        });
        terms.join(" ")
    }

    #[test]
    fn punctuation_parts_words() {
        assert_eq!(terms("std::fs, db.md (v2)"), "0:std 1:fs 2:db 3:md 4:v2");
        assert_eq!(terms(" -- … "), "");
    }

    #[test]
    fn signs_and_versions_are_terms() {
        assert_eq!(terms("C++17, C# or C. a#b"), "0:c++ 1:17 2:c# 3:or 4:c 5:a 6:b");
        assert_eq!(terms("v1.2.3."), "0:1 0:v1 0:1.2 0:1.2.3 1:2 2:3");
        assert_eq!(terms("cold 🙂 5€"), "0:cold 1:🙂 1:5 2:€");
    }

    #[test]
    fn korean_is_the_same_composed_or_not() {
        use unicode_normalization::UnicodeNormalization;
        assert_eq!(terms(&"한국어 서버".nfd().collect::<String>()), terms("한국어 서버"));
    }

    #[test]
    fn case_width_accents_and_endings_make_no_difference() {
        assert_eq!(terms("Running RUNS"), "0:run 1:run");
        assert_eq!(terms("Café cafe\u{301} ＣＡＦＥ"), "0:cafe 1:cafe 2:cafe");
        assert_eq!(terms("the Straße of STRASSE"), "0:the 1:strass 2:of 3:strass");
    }

    #[test]
    fn the_parts_of_an_identifier_share_its_position() {
        assert_eq!(terms("getUserId ok"), "0:getuserid 0:get 0:user 0:id 1:ok");
        assert_eq!(terms("newHTTPPort"), "0:newhttpport 0:new 0:http 0:port");
        assert_eq!(terms("URLs"), "0:url");
    }

    #[test]
    fn a_hash_is_also_known_by_its_abbreviation() {
        assert_eq!(terms("41CF6BD90a"), "0:41cf6bd90a 0:41cf6bd");
        assert_eq!(terms("1234567890"), "0:1234567890");
    }

    #[test]
    fn a_script_without_spaces_gives_characters_and_pairs() {
        assert_eq!(terms("数据库v2"), "0:数 0:数据 1:据 1:据库 2:库 3:v2");
        assert_eq!(terms("か\u{3099}"), "0:が");
    }

    #[test]
    fn a_long_word_is_known_by_its_start() {
        assert_eq!(terms(&"z".repeat(500)), format!("0:{}", "z".repeat(TERM_BYTES)));
    }

    #[test]
    fn a_span_is_the_place_in_the_text_as_it_was_written() {
        let (text, mut written) = ("«Été» myNotes", Vec::new());
        each(text, None, |term| written.push(&text[term.span]));
        assert_eq!(written, ["Été", "myNotes", "my", "Notes"]);
    }

    #[test]
    fn the_tokenizer_gives_nothing_of_an_earlier_text() {
        let (mut words, mut tokens) = (Words::default(), Vec::new());
        words.token_stream("one two three");
        words.token_stream("four").process(&mut |token| tokens.push(token.text.clone()));
        assert_eq!(tokens, ["four"]);
    }
}
