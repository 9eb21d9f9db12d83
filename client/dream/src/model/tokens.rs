//! Estimates of tokens, made without the model's tokenizer. They size prompts, and show when a server has
//! cut one without saying so.

use super::Prompt;

/// A guess that errs towards more tokens, for budgets and for back ends that do not count.
pub(super) const BYTES_PER_TOKEN: usize = 3;
/// No tokenizer packs ordinary text more tightly than this.
const MOST_BYTES_PER_TOKEN: usize = 6;
/// No server has so small a context, so a lower count is a placeholder or leaves out what was cached.
const LEAST_REAL_COUNT: usize = 250;

/// What a call reserves for its prompt. Hashes and other runs with digits take about twice the usual.
pub(super) fn most_tokens(prompt: Prompt<'_>) -> usize {
    let words = prompt.data.split(|c: char| !c.is_ascii_alphanumeric());
    let dense: usize =
        words.filter(|word| word.contains(|c: char| c.is_ascii_digit())).map(str::len).sum();
    (prompt.bytes() + dense).div_ceil(BYTES_PER_TOKEN)
}

/// A guess that errs towards fewer tokens. Padding can pack more tightly than any text, so the words bound
/// it too.
fn least_tokens(text: &str) -> usize {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    // Chinese and Japanese have no spaces, and a token seldom holds more than two of their characters.
    let tokens = |word: &str| (word.chars().filter(|c| *c >= '\u{2e80}').count() / 2).max(1);
    (words.map(tokens).sum::<usize>() * 9 / 10).min(text.len() / MOST_BYTES_PER_TOKEN)
}

/// Judges by the count of tokens that the server says it read. The instructions are left out of the
/// estimate, because some servers do not count a start that they have seen before.
pub(super) fn was_cut(prompt: Prompt<'_>, counted: usize) -> bool {
    // A server cuts to its context or to half of it. So a round count needs only to be lower than usual,
    // which is a token for each four bytes or fewer.
    let is_at_a_limit = (counted + 1) % 1024 <= 4 && counted * 17 < prompt.bytes() * 4;
    counted >= LEAST_REAL_COUNT && (is_at_a_limit || counted < least_tokens(prompt.data))
}
