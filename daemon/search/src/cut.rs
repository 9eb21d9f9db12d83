//! Cuts a page into blocks for the index, and into pieces for passages.
//!
//! A block is one document of the index. A short page is one block. A long one is cut at places that
//! depend only on the text nearby, so a change leaves the other blocks as they were, and they are not
//! indexed again. A piece is a few lines or sentences, and never spans a heading.

use std::ops::Range;

use memhold_model::markdown::cut;

/// Every block but a page's last has a length in this range.
const BLOCK_BYTES: Range<usize> = 4 << 10..12 << 10;
/// A block is indexed with this much of the text before it, so that a phrase lies whole in some block.
pub const OVERLAP_BYTES: usize = 512;
/// A piece is about this long.
pub const PIECE_BYTES: usize = 256;

/// Returns the best places in a window at which to cut: after a blank line or, if it has none, after
/// a line, a sentence, a clause or a word. There is at least one.
fn breaks(text: &str, window: Range<usize>) -> Vec<usize> {
    let window = cut(text, window.start).len()..cut(text, window.end).len();
    let part = &text[window.clone()];
    let after = |marks: &[&str]| {
        let ends = marks.iter().flat_map(|mark| part.match_indices(*mark));
        Vec::from_iter(ends.map(|(at, mark)| window.start + at + mark.len()))
    };
    let kinds: [&[&str]; 5] = [
        &["\n\n", "\n\r\n"],
        &["\n"],
        &[". ", "? ", "! ", ".\" ", ".” ", ".) ", "。", "？", "！", "। "],
        &["; ", ": ", "；", "，"],
        &[" "],
    ];
    let best = kinds.into_iter().map(after).find(|ends| !ends.is_empty());
    best.unwrap_or_else(|| vec![window.end])
}

/// Cuts a range into parts whose lengths are within `bytes`, at the breaks that `cost` likes best.
/// It is given a part's start and end.
fn parts(
    text: &str,
    mut rest: Range<usize>,
    bytes: Range<usize>,
    cost: impl Fn(usize, usize) -> usize,
) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    while rest.len() > bytes.end {
        let ends = breaks(text, rest.start + bytes.start..rest.start + bytes.end);
        let end = ends.into_iter().min_by_key(|end| cost(rest.start, *end)).unwrap_or(rest.end);
        parts.push(std::mem::replace(&mut rest.start, end)..end);
    }
    parts.push(rest);
    parts
}

/// There is at least one block, and together they are the whole text.
pub fn blocks(text: &str) -> Vec<Range<usize>> {
    const JUDGED_BYTES: usize = 32;
    let hash = |_, end: usize| crc32fast::hash(&text.as_bytes()[end - JUDGED_BYTES..end]) as usize;
    parts(text, 0..text.len(), BLOCK_BYTES, hash)
}

/// Returns a block with the text that is indexed before it, which starts with a whole word.
pub fn with_overlap<'a>(text: &'a str, block: &Range<usize>) -> &'a str {
    if block.start == 0 {
        return &text[block.clone()];
    }
    let start = cut(text, block.start.saturating_sub(OVERLAP_BYTES)).len();
    let in_word = text[start..block.start].find(|c: char| !c.is_ascii_alphanumeric());
    &text[start + in_word.unwrap_or(0)..block.end]
}

/// The number by which a search finds a block of the index in the page's text again.
pub fn checksum(text: &str, block: &Range<usize>) -> u32 {
    crc32fast::hash(text[block.clone()].as_bytes())
}

/// Cuts a range that has no heading inside it into pieces.
pub fn pieces(text: &str, range: Range<usize>) -> Vec<Range<usize>> {
    let distance = |start: usize, end: usize| (end - start).abs_diff(PIECE_BYTES);
    parts(text, range, PIECE_BYTES / 2..PIECE_BYTES * 3 / 2, distance)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(text: &str) -> Vec<&str> {
        blocks(text).into_iter().map(|block| &text[block]).collect()
    }

    #[test]
    fn parts_add_up_to_the_text_whatever_it_is() {
        for unit in ["x", "é", "数据。", "a b ", "line\r\n", "\n", "One. Two!\n\n"] {
            let text = unit.repeat(30_000);
            assert_eq!(texts(&text).concat(), text);
            let pieces = pieces(&text, 0..text.len());
            assert!(pieces.iter().all(|piece| (1..=PIECE_BYTES * 3 / 2).contains(&piece.len())));
            assert_eq!(String::from_iter(pieces.into_iter().map(|piece| &text[piece])), text);
        }
    }

    #[test]
    fn a_change_leaves_all_but_a_few_blocks_as_they_were() {
        let text: String = (0..20_000).map(|at| format!("- fact {at} of the page\n")).collect();
        let before = texts(&text);
        assert!(before.len() > 40);
        for at in [0, 1234, text.len() / 2, text.len()] {
            let changed = format!("{}{}{}", &text[..at], "a new line\n".repeat(90), &text[at..]);
            let new = texts(&changed).into_iter().filter(|block| !before.contains(block));
            assert!((1..=4).contains(&new.count()), "{at}");
        }
    }

    #[test]
    fn a_piece_ends_with_a_paragraph_or_else_a_sentence() {
        let sentence = "Some words that make up one sentence of the text. ";
        let text = format!("{}\n\n{}", sentence.repeat(3), sentence.repeat(11));
        let pieces: Vec<_> = pieces(&text, 0..text.len()).into_iter().map(|it| &text[it]).collect();
        assert_eq!(pieces, [sentence.repeat(3) + "\n\n", sentence.repeat(5), sentence.repeat(6)]);
    }
}
