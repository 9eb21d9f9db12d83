//! Tells a key from what documentation writes in its place, such as `your-key-here` or `xxxxxxxx`.
//! The rest of `secret` asks this before it reports a key.
//!
//! All of a placeholder must read as words, short numbers and filler. One such word beside a real
//! key therefore does not let the key through.

/// A placeholder's run of letters may hold one of these, and a real key all but never does.
const PLACEHOLDER_WORDS: [&str; 8] =
    ["example", "placeholder", "redacted", "changeme", "replace", "yourkey", "yourapi", "goeshere"];
const LONGEST_WORD_BYTES: usize = 14;
/// Up to this length a word may mix letters and digits, as `api03` does.
const LONGEST_TAG_BYTES: usize = 5;
const SHORTEST_FILLER_BYTES: usize = 4;

fn is_word(word: &[u8]) -> bool {
    let is_one_case = |letters: &[u8]| {
        !letters.iter().any(u8::is_ascii_lowercase) || !letters.iter().any(u8::is_ascii_uppercase)
    };
    let digits = word.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_short = match word.len() {
        0..=LONGEST_TAG_BYTES if digits > 0 => is_one_case(word),
        0 => true,
        len => len <= LONGEST_WORD_BYTES && [0, len].contains(&digits) && is_one_case(&word[1..]),
    };
    is_short || is_phrase(word)
}

/// Whether it is words that are run together, as in `YourApiKeyGoesHere`, perhaps with a number
/// after them.
fn is_phrase(word: &[u8]) -> bool {
    let lower = String::from_utf8_lossy(word).to_lowercase();
    let letters = lower.trim_end_matches(|c: char| c.is_ascii_digit());
    letters.bytes().all(|byte| byte.is_ascii_alphabetic())
        && (letters.starts_with("your")
            || letters.ends_with("here")
            || PLACEHOLDER_WORDS.iter().any(|word| letters.contains(word)))
}

pub fn is_placeholder(secret: &[u8]) -> bool {
    // AWS ends the keys in its documentation in this way, and the rest of them looks real.
    if secret.ends_with(b"EXAMPLE") || secret.ends_with(b"EXAMPLEKEY") {
        return true;
    }
    let mut words = secret.to_vec();
    for repeated in words.chunk_by_mut(u8::eq) {
        if repeated.len() >= SHORTEST_FILLER_BYTES && b"xX0".contains(&repeated[0]) {
            repeated.fill(b' ');
        }
    }
    words.split(|byte| !byte.is_ascii_alphanumeric()).all(is_word)
}
