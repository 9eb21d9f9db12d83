//! Brings the ways of writing one word to one term, for `words.rs`.
//!
//! Case, width, accents, vowel points and invisible marks make no difference, and a word is stemmed
//! by the rules that go with its script. A change here needs a new `VERSION` in `index.rs`.

use memhold_model::fold;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;

/// Whether it can stand inside a word and not be seen: a soft hyphen, or a joiner.
pub fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200d}' | '\u{2060}')
}

/// Whether people leave the mark out when they type: an accent, a vowel point of Hebrew or Arabic,
/// or the stroke that stretches an Arabic word.
fn is_optional(c: char) -> bool {
    is_invisible(c)
        || matches!(u32::from(c),
            0x300..=0x36F | 0x591..=0x5C7 | 0x610..=0x61A | 0x640 | 0x64B..=0x65F | 0x670
            | 0xFE00..=0xFE0F)
}

/// Returns the word without case, width or optional marks.
pub fn without_marks(word: &str) -> String {
    let mut bare = String::with_capacity(word.len());
    for c in fold(&word.nfkd().collect::<String>()).nfd() {
        match c {
            // The Russian stemmer needs й, which is a letter of its own and not и with an accent.
            '\u{306}' if bare.ends_with('и') => bare.push(c),
            _ if is_optional(c) => {}
            // Unicode does not take these letters apart, but people type them as these.
            'ı' => bare.push('i'),
            'ø' => bare.push('o'),
            'ł' => bare.push('l'),
            'đ' | 'ð' => bare.push('d'),
            'æ' => bare.push_str("ae"),
            'œ' => bare.push_str("oe"),
            'þ' => bare.push_str("th"),
            _ => bare.push(c),
        }
    }
    bare.nfc().collect()
}

fn stemmer_for(word: &str) -> Option<Algorithm> {
    let last = word.chars().next_back()?;
    Some(match u32::from(last) {
        // Every suffix that the English stemmer knows ends in one of these letters.
        0..=0x7F => {
            let may_have_suffix = word.len() > 2 && "cdegilmnrsty".contains(last);
            let is_plain = may_have_suffix && word.bytes().all(|byte| byte.is_ascii_lowercase());
            is_plain.then_some(Algorithm::English)?
        }
        0x370..=0x3FF => Algorithm::Greek,
        0x400..=0x4FF => Algorithm::Russian,
        0x620..=0x64A => Algorithm::Arabic,
        _ => return None,
    })
}

/// Writes the word's term to `out`.
pub fn normalise(word: &str, out: &mut String) {
    if word.is_ascii() {
        word.clone_into(out);
        out.make_ascii_lowercase();
    } else {
        *out = without_marks(word);
    }
    if let Some(algorithm) = stemmer_for(out) {
        let stem = Stemmer::create(algorithm).stem(out);
        if !stem.is_empty() && stem != out.as_str() {
            *out = stem.into_owned();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn term(word: &str) -> String {
        let mut term = String::new();
        normalise(word, &mut term);
        term
    }

    #[test]
    fn the_ways_of_writing_a_word_have_one_term() {
        for ways in [
            "Işık ışık ISIK isik",
            "İzmir izmir IZMIR",
            "Łódź lodz",
            "Søren soren",
            "œuvre oeuvre",
            "soft\u{ad}ware software",
            "копия копию КОПИЕЙ ко\u{301}пия",
            "ёлка елки",
            "миграцией миграциеи\u{306} миграция",
            "άνθρωπος ΑΝΘΡΩΠΟΣ ανθρώπων",
            "שָׁלוֹם שלום",
            "كِتَاب كتاب كتـــاب",
            "Việt viet",
        ] {
            let mut terms: Vec<_> = ways.split(' ').map(term).collect();
            terms.dedup();
            assert_eq!(terms.len(), 1, "{ways}: {terms:?}");
        }
    }

    #[test]
    fn a_vowel_sign_that_is_always_written_is_kept() {
        assert_ne!(term("कम"), term("काम"));
    }
}
