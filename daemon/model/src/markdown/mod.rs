//! The structure of a markdown page: its line ends, its front matter and its headings.
//!
//! The daemon and its clients read pages through this module, so that they agree on what a heading
//! is. Any text is a valid page, so reading one never fails. `bounded.rs` keeps parsing cheap,
//! `section.rs` finds the heading that a caller means, and `append.rs` adds text under it.
//! `excerpt.rs` picks out a section or some lines.

mod append;
mod block;
mod bounded;
mod excerpt;
mod section;

use std::borrow::Cow;
use std::ops::Range;

pub use self::append::append;
use self::block::{Kind, blocks};
pub use self::bounded::Markdown;
pub use self::excerpt::{Entry, Excerpt, Lines, outline};
pub use self::section::Section;

pub struct Heading<'a> {
    pub level: usize,
    pub title: &'a str,
    pub span: Range<usize>,
}

/// Returns the page's own headings, and not those inside code, quotes, lists or front matter.
pub fn headings(page: &str) -> impl Iterator<Item = Heading<'_>> {
    blocks(page, body_start(page)).filter_map(|block| match block.kind {
        Kind::Heading(level) => Some(Heading { level, title: block.title(page), span: block.span }),
        _ => None,
    })
}

/// Returns the titles of the headings that the byte `at` lies under, from the outermost in.
pub fn titles_above(page: &str, at: usize) -> Vec<&str> {
    let mut open = Vec::<Heading<'_>>::new();
    for heading in headings(page).take_while(|heading| heading.span.start < at) {
        open.retain(|outer| outer.level < heading.level);
        open.push(heading);
    }
    open.into_iter().map(|heading| heading.title).collect()
}

/// Whether the page's lines end in a bare carriage return. One at the very end proves nothing,
/// since a shell leaves it behind when it strips the last line feed of a CRLF file.
fn has_cr_line_ends(page: &str) -> bool {
    !page.contains('\n') && page.trim_end_matches('\r').contains('\r')
}

/// Puts line feeds in place of a page's line ends, if those are bare carriage returns. Every byte
/// keeps its offset.
pub fn with_line_feeds(page: &str) -> Cow<'_, str> {
    if has_cr_line_ends(page) { page.replace('\r', "\n").into() } else { page.into() }
}

/// Returns how the first line ends, if that is with a line feed or with CRLF.
pub fn line_end(text: &str) -> Option<&'static str> {
    text.find('\n').map(|at| if text[..at].ends_with('\r') { "\r\n" } else { "\n" })
}

/// Splits a page into the lines between the front matter's rules, and all that follows them. The
/// rules are `---` for YAML and `+++` for TOML. The parser's own option for this also takes `---` rules further down for front matter, which would
/// hide the headings between them.
pub fn split_front_matter(page: &str) -> (&str, &str) {
    let page = page.trim_start_matches('\u{feff}');
    let mut lines = page.trim_start_matches(['\r', '\n']).splitn(2, '\n');
    let (closing, rest): (&[&str], _) = match (lines.next().map(str::trim_end), lines.next()) {
        (Some("---"), Some(rest)) => (&["---", "..."], rest),
        (Some("+++"), Some(rest)) => (&["+++"], rest),
        _ => return ("", page),
    };
    let mut len = 0;
    for line in rest.split_inclusive('\n') {
        if closing.contains(&line.trim_end()) {
            return (&rest[..len], &rest[len + line.len()..]);
        }
        len += line.len();
    }
    ("", page)
}

fn body_start(page: &str) -> usize {
    page.len() - split_front_matter(page).1.len()
}

/// Returns at most `bytes` of the text, cut between characters.
pub fn cut(text: &str, bytes: usize) -> &str {
    &text[..(0..=bytes.min(text.len())).rfind(|at| text.is_char_boundary(*at)).unwrap_or(0)]
}

/// Returns the text on one line of at most `bytes`, which ends in `…` if it was cut.
pub fn one_line(text: &str, bytes: usize) -> String {
    let mut line = String::new();
    for word in text.split(|c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}') {
        if !line.is_empty() && !word.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
        if line.len() > bytes {
            return format!("{}…", cut(&line, bytes.saturating_sub('…'.len_utf8())));
        }
    }
    line
}
