//! Cutting text into the terms that are indexed and searched for.
//!
//! A word is a run of letters and digits, so `std::fs` and `notes.md` are two each. Chinese,
//! Japanese and Korean have no spaces to go by: each character is a word, and each pair is a term too.

use std::ops::Range;

use rust_stemmers::{Algorithm, Stemmer};
use tantivy::tokenizer::{Token, TokenStream, Tokenizer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Enough for a SHA-512. A longer word is known by its start.
const TERM_BYTES: usize = 128;
/// Git's usual abbreviation.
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
}

pub struct Term<'a> {
    pub text: &'a str,
    pub role: Role,
    pub position: usize,
    pub span: Range<usize>,
}

fn is_unspaced(c: char) -> bool {
    matches!(u32::from(c),
        0x0E00..=0x0EFF | 0x3005..=0x3007 | 0x3041..=0x30FF | 0x31F0..=0x31FF | 0x3400..=0x9FFF
        | 0xAC00..=0xD7AF | 0xF900..=0xFAFF | 0xFF66..=0xFF9F | 0x20000..=0x323AF)
        && c.is_alphanumeric()
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric()
        || (!c.is_ascii() && (c.is_alphanumeric() || is_combining_mark(c)) && !is_unspaced(c))
}

/// The end of the character at `at`, with its marks, if it is of a script without spaces.
fn character_end(text: &str, at: usize) -> Option<usize> {
    let mut chars = text[at..].chars();
    let first = chars.next().filter(|c| is_unspaced(*c))?;
    let marks =
        chars.take_while(|c| matches!(c, '\u{3099}' | '\u{309a}' | '\u{ff9e}' | '\u{ff9f}'));
    Some(at + first.len_utf8() + marks.take(1).map(char::len_utf8).sum::<usize>())
}

/// Without case, width or Latin accents, and stemmed as English.
fn normalise(word: &str, stemmer: &Stemmer, out: &mut String) {
    let word = memhold_model::markdown::cut(word, TERM_BYTES);
    out.clear();
    if word.is_ascii() {
        out.push_str(word);
        out.make_ascii_lowercase();
    } else {
        let bare: String = word.nfkd().filter(|c| !('\u{300}'..='\u{36f}').contains(c)).collect();
        out.push_str(&memhold_model::fold(&bare));
    }
    // Every suffix that the stemmer knows ends in one of these.
    if out.len() > 2
        && out.ends_with(|c| "cdegilmnrsty".contains(c))
        && out.bytes().all(|byte| byte.is_ascii_lowercase())
    {
        *out = stemmer.stem(out).into_owned();
    }
}

fn is_hash(word: &str) -> bool {
    word.len() > SHORT_HASH_BYTES
        && word.bytes().all(|byte| byte.is_ascii_hexdigit())
        && word.contains(char::is_numeric)
        && word.contains(char::is_alphabetic)
}

/// Where a word such as `parseHTTPReply` has a new part.
fn humps(word: &str) -> impl Iterator<Item = usize> {
    let bytes = word.as_bytes();
    (1..bytes.len().min(TERM_BYTES)).filter(move |at| {
        let is_lower = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_lowercase);
        bytes[*at].is_ascii_uppercase()
            && (is_lower(at - 1) || (is_lower(at + 1) && is_lower(at + 2)))
    })
}

/// Visits the terms in the order of their positions.
pub fn each(text: &str, mut visit: impl FnMut(Term<'_>)) {
    let (stemmer, mut term) = (Stemmer::create(Algorithm::English), String::new());
    let (mut at, mut position) = (0, 0);
    while let Some(skipped) = text[at..].find(|c: char| c.is_alphanumeric()) {
        at += skipped;
        let mut emit = |role, span: Range<usize>| {
            match role {
                Role::ShortHash => {
                    term = text[span.start..][..SHORT_HASH_BYTES].to_ascii_lowercase()
                }
                _ => normalise(&text[span.clone()], &stemmer, &mut term),
            }
            visit(Term { text: &term, role, position, span });
        };
        if let Some(end) = character_end(text, at) {
            emit(Role::Character, at..end);
            character_end(text, end).into_iter().for_each(|next| emit(Role::Pair, at..next));
            at = end;
        } else {
            let end = text[at..].find(|c| !is_in_word(c)).map_or(text.len(), |len| at + len);
            let (word, mut part) = (&text[at..end], at);
            emit(Role::Word, at..end);
            if is_hash(word) {
                emit(Role::ShortHash, at..end);
            } else if humps(word).next().is_some() {
                for next in humps(word).map(|hump| at + hump).chain([end]) {
                    emit(Role::Part, std::mem::replace(&mut part, next)..next);
                }
            }
            at = end;
        }
        position += 1;
    }
}

/// The terms, for tantivy. It keeps its tokens between texts, to spare their allocations.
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
        each(text, |term| {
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
