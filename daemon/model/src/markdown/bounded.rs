//! The one way in which memhold parses markdown, at a cost in proportion to the text.
//!
//! The parser pays for every open quote and list on every line, and pads each short row of a table
//! to the table's width. So a small page could take minutes or gigabytes. [`Markdown`] hides the
//! marks that would go past the limits, which then read as plain text. Every byte keeps its offset,
//! and a page within the limits is parsed as it is.

use std::borrow::Cow;
use std::ops::Range;

use pulldown_cmark::{CowStr, Event, Options, Parser};

use crate::{limits, work};

/// This letter takes the place of a mark that is hidden.
const PLAIN: &str = "x";
const TAB_COLUMNS: usize = 4;

/// A text that is safe to parse.
pub struct Markdown<'a> {
    written: &'a str,
    parsed: Cow<'a, str>,
}

impl<'a> Markdown<'a> {
    pub fn new(written: &'a str) -> Self {
        work::count_text(written.len());
        let (mut parsed, mut tables, mut start) = (Cow::Borrowed(written), Tables::default(), 0);
        let bytes = written.as_bytes();
        while start < bytes.len() {
            let rest = &bytes[start..];
            let line = &rest[..memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())];
            for at in [too_deep(line), tables.too_sparse(line)].into_iter().flatten() {
                parsed.to_mut().replace_range(start + at..=start + at, PLAIN);
            }
            start += line.len() + if rest[line.len()..].starts_with(b"\r\n") { 2 } else { 1 };
        }
        Self { written, parsed }
    }

    /// Returns the parser's events, each with its place in the text.
    pub fn events(&self, options: Options) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
        Parser::new_ext(&self.parsed, options).into_offset_iter().map(|(event, span)| {
            let event = match event {
                event if matches!(self.parsed, Cow::Borrowed(_)) => event,
                Event::Text(text) => Event::Text(self.as_written(text, &span)),
                Event::Html(text) => Event::Html(self.as_written(text, &span)),
                event => event,
            };
            (event, span)
        })
    }

    /// Puts the hidden marks back into a text that the parser took from this place.
    fn as_written<'t>(&'t self, text: CowStr<'t>, span: &Range<usize>) -> CowStr<'t> {
        let is_copy = self.parsed.get(span.clone()) == Some(&*text);
        self.written.get(span.clone()).filter(|_| is_copy).map_or(text, CowStr::Borrowed)
    }
}

/// Returns the place of the mark by which a line would nest too deeply. Each block that a line
/// opens or stays in takes at least a column of it, so a bound on columns is a bound on depth.
fn too_deep(line: &[u8]) -> Option<usize> {
    let (mut at, mut column) = (0, 0);
    loop {
        let rest = &line[at..];
        if let [space @ (b' ' | b'\t'), ..] = rest {
            column += if *space == b' ' { 1 } else { TAB_COLUMNS - column % TAB_COLUMNS };
            at += 1;
            continue;
        }
        let len = opening_mark(rest)?;
        if column >= limits::NESTING_COLUMNS {
            return (!is_rule(line)).then_some(at);
        }
        (at, column) = (at + len, column + len);
    }
}

/// Whether the line is a rule of spaced dashes or stars, which opens no list however long it is.
fn is_rule(line: &[u8]) -> bool {
    let mut marks = line.iter().filter(|byte| !matches!(byte, b' ' | b'\t'));
    let first = marks.next().filter(|mark| matches!(mark, b'-' | b'*'));
    marks.clone().nth(1).is_some() && marks.all(|mark| Some(mark) == first)
}

/// Returns the length of the mark of a quote, a list item or a footnote, if the text starts with one.
fn opening_mark(text: &[u8]) -> Option<usize> {
    let len = match text {
        [b'>', ..] => return Some(1),
        [b'[', b'^', ..] => return footnote_mark(text),
        [b'-' | b'+' | b'*', ..] => 1,
        [b'0'..=b'9', ..] => {
            let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
            matches!(text.get(digits), Some(b'.' | b')')).then_some(digits + 1)?
        }
        _ => return None,
    };
    matches!(text.get(len), None | Some(b' ' | b'\t')).then_some(len)
}

fn footnote_mark(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    while *text.get(at)? != b']' {
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    (text.get(at + 1) == Some(&b':')).then_some(at + 2)
}

/// Follows what may be tables, and counts the cells that their rows cannot have written out.
#[derive(Default)]
struct Tables {
    /// The width of the widest table that can have begun since the last blank line.
    columns: usize,
    padded_cells: usize,
}

impl Tables {
    /// Takes the next line. If it would begin a table when too many cells have been padded already,
    /// this returns the place of a dash without which it does not. The parser limits each one table.
    fn too_sparse(&mut self, line: &[u8]) -> Option<usize> {
        if line.iter().all(|byte| matches!(byte, b' ' | b'\t')) {
            self.columns = 0;
        }
        self.padded_cells += self.columns.saturating_sub(line.len());
        if !line.iter().all(|byte| matches!(byte, b'|' | b'-' | b':' | b'>' | b' ' | b'\t')) {
            return None;
        }
        let bars = line.iter().filter(|byte| **byte == b'|').count();
        let dash = line.iter().rposition(|byte| *byte == b'-').filter(|_| bars > 0)?;
        if self.padded_cells > limits::PADDED_CELLS {
            return Some(dash);
        }
        self.columns = self.columns.max(bars + 1);
        None
    }
}
