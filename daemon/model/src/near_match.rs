//! Finds what an edit's old text was meant to be, when the page does not have it exactly.
//!
//! The engine calls this after it has refused the edit, and adds the answer to the reply. It only
//! saves the author from hunting for a curly quote, and never changes what is applied. Keys in the
//! quoted text are masked.

use std::collections::HashMap;
use std::ops::Range;

use crate::markdown::cut;
use crate::{fold, secret, work};

/// A refusal travels in a gRPC trailer, which has little room.
const SHOWN_BYTES: usize = 400;
/// Lines are compared by the runs of this many characters that they share.
const RUN_CHARACTERS: usize = 4;

/// Returns a sentence that quotes the nearest text in the page, if any is near.
pub fn describe(page: &str, old: &str) -> Option<String> {
    let plain = Plain::of(page);
    let (span, how) = match plain.find(&Plain::of(old).text) {
        Some(span) => (span, "differs only in quotes, dashes, white space or case"),
        None => (plain.closest(page, old)?, "is the closest"),
    };
    let line = 1 + page[..span.start].matches('\n').count();
    let text = secret::mask(&page[span]);
    let shown = cut(&text, SHOWN_BYTES);
    let more = if shown.len() < text.len() { "…" } else { "" };
    Some(format!("line {line} {how}: `{}{more}`", visible(shown)))
}

/// Escapes the characters that cannot be seen, since they are often the very difference.
fn visible(text: &str) -> String {
    let mut out = String::new();
    for c in text.chars() {
        if c.is_control() || is_invisible(c) || (c.is_whitespace() && c != ' ') {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
}

/// A text with the differences taken out that typing or an editor brings in.
struct Plain {
    text: String,
    /// Each byte of `text`, and its end, has its offset in the original here.
    offsets: Vec<usize>,
}

impl Plain {
    fn of(original: &str) -> Self {
        work::count_text(original.len());
        let (mut text, mut offsets) = (String::new(), Vec::new());
        for (at, c) in original.char_indices() {
            match c {
                _ if c.is_ascii_graphic() => text.push(c.to_ascii_lowercase()),
                _ if is_invisible(c) || (c.is_whitespace() && text.ends_with(' ')) => {}
                _ if c.is_whitespace() => text.push(' '),
                '‘' | '’' | '‚' | 'ʼ' | '´' | '′' => text.push('\''),
                '“' | '”' | '„' | '«' | '»' | '″' => text.push('"'),
                '\u{2010}'..='\u{2015}' | '−' => text.push('-'),
                '…' => text.push_str("..."),
                _ => text.push_str(&fold(c.encode_utf8(&mut [0; 4]))),
            }
            offsets.resize(text.len(), at);
        }
        offsets.push(original.len());
        Self { text, offsets }
    }

    /// Finds this plain text in the original. White space at its ends need not match.
    fn find(&self, plain: &str) -> Option<Range<usize>> {
        let plain = Some(plain.trim()).filter(|plain| !plain.is_empty())?;
        let at = self.text.find(plain)?;
        Some(self.offsets[at]..self.offsets[at + plain.len()])
    }

    /// Finds the line of the page, or the stretch of a long one, that is most like the first line
    /// of `old` that the page lacks.
    fn closest(&self, page: &str, old: &str) -> Option<Range<usize>> {
        // Each look is a pass over the page, so only the first lines of a long text get one.
        let lines = old.lines().filter(|line| !line.trim().is_empty());
        let lines: Vec<_> = lines.take(50).map(|line| Plain::of(line).text).collect();
        let wrong = lines.iter().find(|line| self.find(line).is_none()).or(lines.first())?;
        // Each run remembers the last line in which it was counted, so that it counts once in a
        // line.
        let mut wanted: HashMap<_, _> =
            runs(cut(wrong.trim(), SHOWN_BYTES)).map(|(_, run)| (run, usize::MAX)).collect();

        let (mut most_runs, mut best, mut start) = (0, None, 0);
        for line in page.split_inclusive('\n') {
            let end = start + line.trim_end_matches(['\r', '\n']).len();
            let [from, to] = [start, end].map(|at| self.offsets.partition_point(|it| *it < at));
            let mut places = Vec::new();
            for (at, run) in runs(&self.text[from..to]) {
                if let Some(counted) = wanted.get_mut(run).filter(|counted| **counted != start) {
                    *counted = start;
                    places.push(self.offsets[from + at]);
                }
            }
            if places.len() > most_runs {
                let lead = places[places.len() / 2].saturating_sub(SHOWN_BYTES / 2).max(start);
                let lead = if end - start > SHOWN_BYTES { cut(page, lead).len() } else { start };
                (most_runs, best) = (places.len(), Some(lead..end));
            }
            start += line.len();
        }
        // A line with fewer than two fifths of the runs would mislead more than it would help.
        if 5 * most_runs >= 2 * wanted.len() { best } else { None }
    }
}

/// Returns every run of characters in the text, with its offset.
fn runs(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let starts = text.char_indices().map(|(at, _)| at);
    let ends = starts.clone().chain([text.len()]).skip(RUN_CHARACTERS);
    starts.zip(ends).map(|(start, end)| (start, &text[start..end]))
}
