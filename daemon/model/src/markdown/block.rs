//! Cuts a markdown text into its outermost blocks, such as headings, lists and tables.
//!
//! The blocks come in the text's order, and nothing inside one is reported. So a `#` in code or in
//! a quote is never a heading to the rest of `markdown`, which is the only caller.

use std::borrow::Cow;
use std::ops::Range;

use pulldown_cmark::{Event, Options, Tag};

use super::bounded::Markdown;
use super::section::split_marks;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// The number is the heading's level.
    Heading(usize),
    Paragraph,
    List {
        is_numbered: bool,
    },
    Table,
    Quote,
    Code,
    Html,
    Rule,
}

#[derive(Clone, Debug)]
pub(super) struct Block {
    pub kind: Kind,
    pub span: Range<usize>,
}

/// These open and close a comment in Obsidian, and a block of maths. CommonMark knows neither.
const PAIRED_MARKS: [&str; 2] = ["%%", "$$"];

/// Returns the end of the line that closes the comment or maths which this block leaves open.
fn paired_end(text: &str, block: &Block) -> Option<usize> {
    let source = &text[block.span.clone()];
    let is_open = |mark: &&str| {
        let mut rests = source.lines().filter_map(|line| line.trim().strip_prefix(*mark));
        source.matches(*mark).count() % 2 == 1
            && rests.any(|rest| rest.is_empty() || (*mark == "%%" && rest.starts_with(' ')))
    };
    if !matches!(block.kind, Kind::Paragraph | Kind::Heading(_)) {
        return None;
    }
    let mark = PAIRED_MARKS.into_iter().find(is_open)?;
    let close = block.span.end + text[block.span.end..].find(mark)?;
    Some(text[close..].find('\n').map_or(text.len(), |at| close + at + 1))
}

/// Returns the blocks of `text` from the byte `start` on. A comment or a block of maths counts as
/// code.
pub(super) fn blocks(text: &str, start: usize) -> impl Iterator<Item = Block> {
    let mut blocks = commonmark_blocks(text, start).into_iter().peekable();
    std::iter::from_fn(move || {
        let block = blocks.next()?;
        let Some(close) = paired_end(text, &block) else { return Some(block) };
        let mut span = block.span.start..close;
        while let Some(inside) = blocks.next_if(|next| next.span.start < close) {
            span.end = span.end.max(inside.span.end);
        }
        Some(Block { kind: Kind::Code, span })
    })
}

/// Blanks the marks of emphasis, code and links, since working those out is much of a parse and no
/// block depends on it. Only a mark after a letter on its line is blanked, and only where it cannot
/// belong to a fence, to HTML or to a link's definition.
fn without_inline_marks(text: &str) -> Cow<'_, str> {
    // A definition and its title can go on over many lines.
    if text.contains("]:") {
        return text.into();
    }
    let mut bytes = text.as_bytes().to_vec();
    let mut is_prose = None;
    for byte in &mut bytes {
        match (*byte, is_prose) {
            (b'\n' | b'\r', _) => is_prose = None,
            (b'`' | b'~' | b'<', None) => is_prose = Some(false),
            (b'a'..=b'z' | b'A'..=b'Z' | 0x80.., None) => is_prose = Some(true),
            (b'*' | b'_' | b'`' | b'[', Some(true)) => *byte = b'x',
            _ => {}
        }
    }
    String::from_utf8(bytes).map_or(text.into(), Cow::Owned)
}

fn commonmark_blocks(text: &str, start: usize) -> Vec<Block> {
    let mut depth = 0_usize;
    let outline = without_inline_marks(&text[start..]);
    let markdown = Markdown::new(&outline);
    let blocks = markdown.events(Options::ENABLE_TABLES).filter_map(move |(event, span)| {
        let is_outermost = depth == 0;
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth = depth.saturating_sub(1),
            _ => {}
        }
        let kind = match event {
            _ if !is_outermost => return None,
            Event::Start(Tag::Heading { level, .. }) => Kind::Heading(level as usize),
            Event::Start(Tag::List(first)) => Kind::List { is_numbered: first.is_some() },
            Event::Start(Tag::Table(_)) => Kind::Table,
            Event::Start(Tag::BlockQuote(_)) => Kind::Quote,
            Event::Start(Tag::CodeBlock(_)) => Kind::Code,
            Event::Start(Tag::HtmlBlock) => Kind::Html,
            Event::Rule => Kind::Rule,
            _ => Kind::Paragraph,
        };
        Some(Block { kind, span: start + span.start..start + span.end })
    });
    blocks.collect()
}

impl Block {
    /// Returns a heading's text, without its marks.
    pub fn title<'a>(&self, text: &'a str) -> &'a str {
        let source = text[self.span.clone()].trim_end();
        // An underlined heading has its marks on a line of their own.
        split_marks(source.rsplit_once('\n').map_or(source, |(title, _)| title)).1
    }

    pub fn heading_level(&self) -> Option<usize> {
        if let Kind::Heading(level) = self.kind { Some(level) } else { None }
    }

    /// Returns the line that would close the block, if it is code or HTML that was left open and so
    /// would hide every heading that follows.
    pub fn missing_close(&self, text: &str) -> Option<String> {
        if !matches!(self.kind, Kind::Code | Kind::Html) {
            return None;
        }
        let source = &text[self.span.clone()];
        if blocks(&format!("{source}\n\n# Next"), 0).last()?.heading_level().is_some() {
            return None;
        }
        let source = source.trim_start();
        let Some(tag) = source.strip_prefix('<') else {
            let mark = source.chars().next()?;
            return Some(source.chars().take_while(|next| *next == mark).collect());
        };
        let pairs = [("!--", "-->"), ("![CDATA[", "]]>"), ("!", ">"), ("?", "?>")];
        if let Some((_, close)) = pairs.into_iter().find(|(open, _)| tag.starts_with(open)) {
            return Some(close.to_owned());
        }
        let name: String = tag.chars().take_while(char::is_ascii_alphabetic).collect();
        Some(format!("</{}>", name.to_ascii_lowercase()))
    }
}
