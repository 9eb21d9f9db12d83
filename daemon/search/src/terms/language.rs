//! The languages other than English that are written in Latin letters, and their stemmers.
//!
//! Every word in Latin letters is stemmed as English. In a text that is in one of these languages, it
//! is also known by its stem there, behind the language's code. A query looks for those stems too. So
//! `Vertrag` finds `Verträge`, and no English page matches a word by a German rule.

use std::collections::HashMap;
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

use crate::terms::spelling::without_marks;

/// A text's language is judged by this much of its start.
const SAMPLE_BYTES: usize = 600;

pub struct Language {
    pub code: &'static str,
    algorithm: Algorithm,
    /// Frequent words that are not English words too.
    words: &'static str,
    /// Letters that give away a text which is too short to have such words.
    letters: &'static str,
}

const ENGLISH_WORDS: &str = "the of and to is are was with that for this it be on not";

const fn language(
    code: &'static str,
    algorithm: Algorithm,
    words: &'static str,
    letters: &'static str,
) -> Language {
    Language { code, algorithm, words, letters }
}

const COUNT: usize = 8;

pub static LANGUAGES: [Language; COUNT] = [
    language(
        "de",
        Algorithm::German,
        "der die das den dem und ist sind nicht ein eine mit für von zu auf wir wird wurde wurden im",
        "äöüß",
    ),
    language(
        "fr",
        Algorithm::French,
        "le la les des du de et est sont une un pas pour dans avec nous sur au aux été",
        "èêàçœ",
    ),
    language(
        "es",
        Algorithm::Spanish,
        "el la los las del de y es una un para con por que en se está están hay",
        "ñ¿¡ó",
    ),
    language(
        "pt",
        Algorithm::Portuguese,
        "o os da de dos das não uma um para com por que em é são foi foram ao",
        "ãõç",
    ),
    language(
        "it",
        Algorithm::Italian,
        "il lo la gli le di del della dei è sono una un che con per nel alla",
        "ìòù",
    ),
    language("nl", Algorithm::Dutch, "de het een van en niet zijn voor met op wordt dat", ""),
    language("sv", Algorithm::Swedish, "och att är det som på för inte ett av har med", "å"),
    language("tr", Algorithm::Turkish, "ve bir bu için ile değil çok olarak daha", "ışğİ"),
];

/// For each frequent word, the places in [`LANGUAGES`] of those that have it. English comes after them.
static SPEAKERS: LazyLock<HashMap<&str, Vec<usize>>> = LazyLock::new(|| {
    let mut speakers = HashMap::<_, Vec<_>>::new();
    for (at, words) in LANGUAGES.iter().map(|it| it.words).chain([ENGLISH_WORDS]).enumerate() {
        for word in words.split(' ') {
            speakers.entry(word).or_default().push(at);
        }
    }
    speakers
});

impl Language {
    /// Returns `None` for English, and for a text that gives no sign.
    pub fn of(text: &str) -> Option<&'static Self> {
        let sample = memhold_model::markdown::cut(text, SAMPLE_BYTES);
        let mut signs = [0; COUNT + 1];
        for word in sample.to_lowercase().split_whitespace() {
            for at in SPEAKERS.get(word).into_iter().flatten() {
                signs[*at] += 1;
            }
        }
        if !sample.is_ascii() {
            for (signs, language) in signs.iter_mut().zip(&LANGUAGES) {
                *signs += usize::from(language.letters.chars().any(|c| sample.contains(c)));
            }
        }
        // English wins a tie, and otherwise the language that is listed first.
        let most = signs.iter().copied().max().filter(|most| *most > signs[COUNT])?;
        LANGUAGES.get(signs.iter().position(|signs| *signs == most)?)
    }

    /// Returns a word's term in this language, if the word is in Latin letters.
    pub fn term(&self, word: &str) -> Option<String> {
        let word = memhold_model::fold(word);
        let is_latin = |c: char| c.is_alphabetic() && c < '\u{250}';
        if word.len() <= 2 || !word.chars().all(is_latin) {
            return None;
        }
        let stem = without_marks(&Stemmer::create(self.algorithm).stem(&word));
        Some(format!("{}:{stem}", self.code))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_told_by_its_small_words_or_its_letters() {
        for (text, code) in [
            ("Wir haben die Verträge gestern unterschrieben.", "de"),
            ("Zwei Häuser gekauft", "de"),
            ("Les chevaux sont dans le pré.", "fr"),
            ("Los servidores están en el sótano.", "es"),
            ("As migrações não foram feitas.", "pt"),
            ("Il server è nella stanza di Anna.", "it"),
            ("Sunucular kapalı.", "tr"),
            ("The die is cast at the Café de Flore.", ""),
            ("port 5432", ""),
        ] {
            assert_eq!(Language::of(text).map_or("", |it| it.code), code, "{text}");
        }
    }
}
