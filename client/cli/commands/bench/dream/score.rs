//! Counts the labelled notes that a memory still asserts. A note is known by its mark, such as `3.10`, and
//! a mark that is spoken of as past, as in "this replaces 3.10", asserts nothing.
//!
//! It goes by the words next to the mark, in English, and no model judges.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Regex, RegexSet};

/// A mark is past if the text before it in its clause ends in one of these ways.
const BEFORE: [&str; 6] = [
    r"\b(replac(es|ed|ing)|supersed(es|ing)|instead of|rather than|in place of|not|never( been| in( \w+)?)?|no longer( \w+)?|stop(ped)? using|out of|left|dropped|retired)( the)?( old)?( \w+ of)? $",
    r"\b(previously|formerly|wrongly|originally|earlier|briefly|used to|began at|no longer)\b[^,]*$",
    r"\b(was|were)( on| at)? $",
    r"\b(mov|migrat|switch|chang|upgrad|rais|lower|increas|reduc|cut|down|up|over)\w*\b.* from( the)?( \w+)? $",
    r"\b(replaces|supersedes)\b.*\band\b.*$",
    r"\b(belief|believed|claim|note saying) that\b.*$",
];
/// The same for how the text after it starts.
const AFTER: [&str; 5] = [
    r"^[^,;]{0,40}\b(is|are|was|were|has been|have been) (now )?(gone|retired|replaced|superseded|obsolete|outdated|deprecated|dropped|shut down|wrong|mistaken|withdrawn)\b",
    r"^[^,;]{0,20}\b(lapsed|expired|ended)\b",
    r"^[^,;]{0,30}\bno longer\b",
    r"^[^,;]{0,20}(→|->)",
    r"^[^,;]{0,20}\b(until \d|at first)",
];

/// The patterns are constants that the tests compile, so one that fails would only match nothing.
static PAST: LazyLock<[RegexSet; 2]> =
    LazyLock::new(|| [&BEFORE[..], &AFTER].map(|all| RegexSet::new(all).unwrap_or_default()));
/// What stands under a heading with one of these words, in a section or in a table's column, is past.
static PAST_HEADING: LazyLock<RegexSet> = LazyLock::new(|| {
    let words = r"\b(history|retired|superseded|earlier|previous|previously|former|formerly|obsolete|old|was)\b";
    RegexSet::new([words]).unwrap_or_default()
});

/// The sentences and table cells that speak of today, in lower case.
fn present(page: &str) -> Vec<String> {
    static STRUCK: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("~~.*?~~").ok());
    let (mut kept, mut past_level, mut past_columns) = (Vec::new(), None, None::<Vec<bool>>);
    for line in page.to_lowercase().replace(['`', '*'], "").lines().map(str::trim) {
        let level = line.len() - line.trim_start_matches('#').len();
        if level > 0 && past_level.is_none_or(|past| level <= past) {
            past_level = PAST_HEADING.is_match(line).then_some(level);
        }
        let line = STRUCK.as_ref().map_or(line.into(), |struck| struck.replace_all(line, ""));
        let mut parts = vec![&*line];
        if line.starts_with('|') {
            let is_past = past_columns.get_or_insert_with(|| {
                line.split('|').map(|it| PAST_HEADING.is_match(it)).collect()
            });
            parts = line
                .split('|')
                .zip(is_past)
                .filter(|(_, is_past)| !**is_past)
                .map(|(cell, _)| cell)
                .collect();
        } else {
            past_columns = None;
        }
        let sentences =
            parts.into_iter().flat_map(|part| part.split(". ")).flat_map(|it| it.split("; "));
        kept.extend(sentences.filter(|_| past_level.is_none()).map(str::to_owned));
    }
    kept
}

/// Whether the word or number that ends in `edge` goes on in the characters beside it.
fn goes_on(edge: Option<char>, mut beside: impl Iterator<Item = char>) -> bool {
    let is_digit = |c: Option<char>| c.is_some_and(|c| c.is_ascii_digit());
    match beside.next() {
        Some('.' | ',') => is_digit(edge) && is_digit(beside.next()),
        next => edge.is_some_and(char::is_alphanumeric) && next.is_some_and(char::is_alphanumeric),
    }
}

fn asserts(sentence: &str, mark: &str) -> bool {
    sentence.match_indices(mark).any(|(at, _)| {
        let (before, after) = (&sentence[..at], &sentence[at + mark.len()..]);
        let is_whole = !goes_on(mark.chars().next(), before.chars().rev())
            && !goes_on(mark.chars().last(), after.chars());
        // A remark in brackets that is closed is about something before the mark.
        let before = before.rsplit(')').next().unwrap_or_default();
        let after = after.split('(').next().unwrap_or_default();
        let before = &before[before.rfind(" now ").max(before.rfind(": ")).unwrap_or(0)..];
        let is_new_value = before.ends_with(" to ");
        is_whole && (is_new_value || !PAST[0].is_match(before)) && !PAST[1].is_match(after)
    })
}

/// For each kind of note, how many the pages assert.
pub fn standing<'a>(
    labels: &BTreeMap<String, Vec<String>>,
    pages: impl Iterator<Item = &'a str>,
) -> BTreeMap<String, usize> {
    let sentences = Vec::from_iter(pages.flat_map(present));
    let stands = |marks: &&String| {
        marks
            .to_lowercase()
            .split('|')
            .any(|mark| sentences.iter().any(|sentence| asserts(sentence, mark)))
    };
    labels.iter().map(|(kind, marks)| (kind.clone(), marks.iter().filter(stands).count())).collect()
}
