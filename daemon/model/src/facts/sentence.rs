//! Cutting markdown into sentences. Each comes with the words that it stands under, since a list item or a
//! table's row leaves unsaid what its heading says.

use std::collections::HashSet;

use super::term::{self, Terms};
use crate::markdown::{cut, split_front_matter};
use crate::work;

/// A longer run without an end is read in pieces, which bounds the work and memory of one.
const SENTENCE_BYTES: usize = 800;
/// Reading a text's terms costs as much as going through it this often.
const PASSES: usize = 8;
const CONTEXT_KEYS: usize = 16;
/// The levels of context below the six of headings: a table's first row or a line that ends in a colon.
const LEAD_IN: usize = 6;

pub struct Sentence<'a> {
    pub text: &'a str,
    pub terms: Terms,
    pub is_changed: bool,
    /// A heading, a table's first row or front matter. It sums up in words of its own, and claims nothing.
    pub is_label: bool,
    /// The keys of the headings above it, and of the sentence before it in its paragraph.
    pub context: Vec<&'a str>,
}

/// A line without its list mark. An item's number is no fact, since it changes whenever the list does.
fn without_mark(line: &str) -> Option<&str> {
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let marks: &[_] = match line.len() - rest.len() {
        0 => &["- [ ] ", "- [x] ", "- ", "* ", "+ "],
        1 | 2 => &[". ", ") "],
        _ => &[],
    };
    marks.iter().find_map(|mark| rest.strip_prefix(mark))
}

/// Text that is struck out says nothing, and a wide digit is a digit.
fn as_meant(block: String) -> String {
    let is_wide = |c: char| ('０'..='９').contains(&c);
    let marks = block.matches("~~").count();
    let block = if marks > 0 && marks.is_multiple_of(2) {
        block.split("~~").step_by(2).collect()
    } else {
        block
    };
    let narrow =
        |c: char| if is_wide(c) { char::from(b'0' + (c as u32 - '０' as u32) as u8) } else { c };
    if block.contains(is_wide) { block.chars().map(narrow).collect() } else { block }
}

/// Joins the lines of each paragraph or list item, so that wrapping them anew changes nothing.
fn blocks(text: &str) -> impl Iterator<Item = String> {
    let (front, body) = split_front_matter(text);
    let values = front.lines().map(|line| {
        format!(
            "---{}",
            line.replacen(
                '_',
                " ",
                usize::from(line.split(':').next().is_some_and(|key| key.contains('_')))
            )
        )
    });
    let mut lines = body.lines().map(|line| line.trim().trim_start_matches(['>', ' '])).peekable();
    let stands_alone =
        |line: &str| line.is_empty() || line.starts_with(['#', '|']) || line.starts_with("```");
    let blocks = std::iter::from_fn(move || {
        let first = lines.next()?;
        let mut block = without_mark(first).unwrap_or(first).to_owned();
        // Notes often have a sentence to a line and no full stop, so a capital starts a new one.
        let continues = |line: &&str| {
            !stands_alone(line)
                && without_mark(line).is_none()
                && !line.starts_with(char::is_uppercase)
        };
        while !stands_alone(first)
            && !block.ends_with(['.', ':', '。'])
            && let Some(line) = lines.next_if(continues)
        {
            block.extend([" ", line]);
        }
        // A row that is followed by a rule is a table's heading.
        let is_rule = |line: &&str| line.contains('-') && line.chars().all(|c| "|-: ".contains(c));
        if first.starts_with('|') && lines.next_if(is_rule).is_some() {
            block.insert_str(0, "#######");
        }
        Some(block)
    });
    values
        .chain(blocks.map(as_meant))
        .filter(|block| !block.is_empty() && !block.starts_with("```"))
}

fn sentences(block: &str) -> impl Iterator<Item = &str> {
    let mut rest = block;
    std::iter::from_fn(move || {
        let head = Some(cut(rest, SENTENCE_BYTES)).filter(|head| !head.is_empty())?;
        let ends = head
            .match_indices(['.', '!', '?', ';', '。', '；', '！', '？'])
            .map(|(at, end)| (at + end.len(), end));
        let is_end = |(at, end): &(usize, &str)| {
            let is_abbreviation =
                ["e.g.", "i.e.", "vs.", "No."].iter().any(|it| head[..*at].ends_with(it));
            !end.is_ascii() || (head[*at..].starts_with(' ') && !is_abbreviation)
        };
        let last_space = head.rfind(' ').filter(|at| *at > 0 && head.len() < rest.len());
        let end =
            ends.into_iter().find(is_end).map(|(at, _)| at).or(last_space).unwrap_or(head.len());
        let sentence;
        (sentence, rest) = rest.split_at(end);
        Some(sentence.trim())
    })
}

fn known_sentences(text: &str) -> HashSet<String> {
    let mut known = HashSet::new();
    for block in blocks(text) {
        known.extend(sentences(&block).map(str::to_owned));
    }
    known
}

fn read<'a>(block: &str, marked: &'a str, is_changed: bool) -> Sentence<'a> {
    work::count_text(PASSES * marked.len());
    let is_heading = block.starts_with('#') || block.starts_with("---");
    let text = marked.trim_start_matches("---").trim_start_matches('#');
    let (terms, is_label) = (term::read(text, is_heading), is_heading || text.ends_with('?'));
    Sentence { text, terms, is_changed, is_label, context: Vec::new() }
}

/// Visits the sentences of `text` that `other` lacks, without their context.
pub fn for_each_changed(text: &str, other: &str, mut visit: impl FnMut(Sentence<'_>)) {
    work::count_text(text.len() + other.len());
    let known = known_sentences(other);
    for block in blocks(text) {
        sentences(&block)
            .filter(|it| !known.contains(*it))
            .for_each(|it| visit(read(&block, it, true)));
    }
}

/// Visits the sentences of `text`, and tells of each whether `other` lacks it.
pub fn for_each(text: &str, other: &str, mut visit: impl FnMut(Sentence<'_>)) {
    work::count_text(text.len() + other.len());
    let known = known_sentences(other);
    let mut above: [Vec<String>; LEAD_IN + 1] = Default::default();
    for block in blocks(text) {
        let level = block.len() - block.trim_start_matches('#').len();
        let mut before = Vec::new();
        for marked in sentences(&block) {
            let sentence = read(&block, marked, !known.contains(marked));
            let keys =
                sentence.terms.all.iter().map(|term| term.key.clone()).take(CONTEXT_KEYS).collect();
            let context = above.iter().chain([&before]).flatten().map(String::as_str).collect();
            visit(Sentence { context, ..sentence });
            before = keys;
        }
        if level > 0 || block.trim_end_matches('*').ends_with(':') {
            let level = level.checked_sub(1).map_or(LEAD_IN, |level| level.min(LEAD_IN));
            above[level..].fill(Vec::new());
            above[level] = before;
        }
    }
}
