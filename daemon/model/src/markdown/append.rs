//! Adds text to a page where a person would have typed it.
//!
//! An append only inserts. It keeps every byte of the page, and leaves each of the page's headings a
//! heading with the same lines under it. The text changes only in its line ends, and by losing a
//! first line that repeats its section's heading.
//!
//! The core calls this for every append, and again when a proposed append is reviewed.

use std::borrow::Cow;

use super::block::{Block, Kind, blocks};
use super::section::{Likeness, Section};
use super::{body_start, has_cr_line_ends, line_end};

/// Returns the page with `text` added on a new line: at the end, or under the heading that
/// `section` names. A missing heading is added at the end.
pub fn append(page: &str, text: &str, section: Option<&Section>) -> String {
    if text.is_empty() {
        return page.to_owned();
    }
    if has_cr_line_ends(page) {
        return append(&page.replace('\r', "\n"), text, section).replace('\n', "\r");
    }
    let newline = line_end(page).or(line_end(text)).unwrap_or("\n");
    // A page with no line end yet has none to impose.
    let text = if page.contains('\n') { with_line_ends(text, newline) } else { text.into() };
    let page = Page { text: page, newline };
    match section {
        Some(section) => page.add_under(section, &text),
        None => page.add_at_end(&text),
    }
}

fn with_line_ends<'a>(text: &'a str, newline: &str) -> Cow<'a, str> {
    if newline == "\n" && !text.contains('\r') {
        return text.into();
    }
    text.replace("\r\n", "\n").replace('\n', newline).into()
}

fn is_blank(line: &str) -> bool {
    line.trim_start_matches('\u{feff}').trim().is_empty()
}

/// Whether the text is rows for a table that is already there.
fn is_rows(text: &str) -> bool {
    text.trim().lines().all(|line| line.trim_start().starts_with('|'))
        && blocks(text, 0).all(|block| block.kind == Kind::Paragraph)
        && !is_blank(text)
}

/// Returns the end of the last line that is not blank, with its line end.
fn content_end(text: &str, before: usize) -> usize {
    let last = text[..before].trim_end().len();
    text[last..before].find('\n').map_or(before, |at| last + at + 1)
}

fn without_leading_blank_lines(text: &str) -> &str {
    let first = text.len() - text.trim_start().len();
    &text[text[..first].rfind('\n').map_or(0, |at| at + 1)..]
}

struct Page<'a> {
    text: &'a str,
    newline: &'static str,
}

/// A heading of the page, and what stands under it.
struct FoundSection {
    level: usize,
    /// The heading, and the blocks up to the next heading.
    own: Vec<Block>,
    /// Where the next heading starts, or the page ends.
    own_end: usize,
    /// Where the next heading that is not one of its subsections starts, or the page ends.
    end: usize,
}

/// Text that is about to be inserted.
struct Addition<'a> {
    text: &'a str,
    blocks: Vec<Block>,
}

impl<'a> Addition<'a> {
    fn of(text: &'a str) -> Self {
        Self { text, blocks: blocks(text, 0).collect() }
    }

    /// Returns the kind of block that the addition can be a part of, if it is list items or table
    /// rows.
    fn continues(&self) -> Option<Kind> {
        match &self.blocks[..] {
            _ if is_rows(self.text) => Some(Kind::Table),
            [Block { kind: kind @ Kind::List { .. }, .. }] => Some(*kind),
            _ => None,
        }
    }

    /// Whether, on the very next line, the addition would become part of a block of this kind or
    /// change its meaning.
    fn needs_gap_after(&self, before: Kind) -> bool {
        let Some(first) = self.blocks.first() else { return false };
        let line = self.text.lines().next().unwrap_or_default().trim();
        let is_underline = ['-', '='].into_iter().any(|mark| line.chars().all(|c| c == mark));
        let is_underlined = first.heading_level().is_some() && !line.starts_with('#');
        match before {
            _ if line.is_empty() => false,
            Kind::Heading(_) | Kind::Code | Kind::Rule => false,
            Kind::Table | Kind::Html => true,
            Kind::Quote => first.kind != Kind::Quote,
            Kind::Paragraph => is_underline || is_underlined || first.kind == Kind::Table,
            Kind::List { .. } => is_underlined || first.kind == Kind::Table,
        }
    }
}

impl Page<'_> {
    fn end_line(&self, out: &mut String) {
        if !out.trim_start_matches('\u{feff}').is_empty() && !out.ends_with('\n') {
            out.push_str(if out.ends_with('\r') { "\n" } else { self.newline });
        }
    }

    fn leave_gap(&self, out: &mut String) {
        self.end_line(out);
        if out.lines().next_back().is_some_and(|line| !is_blank(line)) {
            out.push_str(self.newline);
        }
    }

    /// Puts the text on a line of its own, and adds nothing else.
    fn insert(&self, at: usize, text: &str) -> String {
        let (before, after) = self.text.split_at(at);
        let mut out = String::with_capacity(self.text.len() + text.len() + 4);
        out.push_str(before);
        self.end_line(&mut out);
        out.push_str(text);
        if !after.is_empty() {
            self.end_line(&mut out);
        }
        out + after
    }

    /// Puts the text after a block of the kind `above`, with what keeps it apart from its neighbours.
    fn insert_apart(&self, at: usize, above: Kind, addition: &Addition<'_>) -> String {
        let (before, after) = self.text.split_at(at);
        let mut out = String::with_capacity(self.text.len() + addition.text.len() + 16);
        out.push_str(before);
        self.end_line(&mut out);
        if addition.needs_gap_after(above) {
            self.leave_gap(&mut out);
        }
        out.push_str(addition.text);
        let Some(next) = after.lines().next() else { return out };
        self.end_line(&mut out);
        let last = addition.blocks.last();
        if let Some(close) = last.and_then(|last| last.missing_close(addition.text)) {
            out.extend([&close, self.newline]);
        }
        // Text would become part of an underlined heading, and HTML swallows any heading that it touches.
        let ends_in_html = last.is_some_and(|last| last.kind == Kind::Html);
        if !is_blank(next) && (ends_in_html || !next.starts_with('#')) {
            self.leave_gap(&mut out);
        }
        out + after
    }

    fn add_at_end(&self, text: &str) -> String {
        // A blank line would end the table.
        let last_line = self.text.trim_end().lines().next_back().unwrap_or_default();
        if last_line.trim_start().starts_with('|') && is_rows(text) {
            let end = content_end(self.text, self.text.len());
            return self.insert(end, without_leading_blank_lines(text));
        }
        self.insert(self.text.len(), text)
    }

    fn add_under(&self, section: &Section, mut text: &str) -> String {
        let mut level = section.level;
        if let Some(first) = blocks(text, 0).next()
            && first.heading_level().is_some()
            && is_blank(&text[..first.span.start])
            && section.likeness(first.title(text)).is_some()
        {
            level = level.or(first.heading_level());
            text = without_leading_blank_lines(&text[first.span.end..]);
        }
        let found = match self.find(section) {
            Ok(_) if text.is_empty() => return self.text.to_owned(),
            Ok(found) => found,
            Err(last) => return self.add_section(last, level.unwrap_or(2), &section.title, text),
        };

        let addition = Addition::of(text);
        let is_outer = |block: &&Block| block.heading_level().is_some_and(|it| it <= found.level);
        let outer = addition.blocks.iter().find(is_outer).filter(|_| found.end > found.own_end);
        let Some(outer) = outer else { return self.add_to(&found, &addition) };
        // The text opens another section, which would take this one's subsections if it came before them.
        let (own, others) = text.split_at(outer.span.start);
        let end = content_end(self.text, found.end);
        let with_others = self.insert_apart(end, Kind::Html, &Addition::of(others));
        if is_blank(own) {
            return with_others;
        }
        let own = Addition::of(&own[..content_end(own, own.len())]);
        Page { text: &with_others, ..*self }.add_to(&found, &own)
    }

    /// Finds the first of the headings that are most like the section's. If there is none, the
    /// error holds the page's last block, after which the section must be added.
    fn find(&self, section: &Section) -> Result<FoundSection, Option<Block>> {
        let (mut all, mut best) = (Vec::new(), None::<(Likeness, usize, usize)>);
        for block in blocks(self.text, body_start(self.text)) {
            let (level, title) = (block.heading_level(), block.title(self.text));
            all.push(block);
            let Some(level) = level else { continue };
            match best {
                // Nothing further down can be a better match, or lie in this one.
                Some((Likeness::Exact, _, found)) if level <= found => break,
                Some((Likeness::Exact, ..)) => {}
                _ if section.level.is_some_and(|named| named != level) => {}
                _ => {
                    if let Some(likeness) = section.likeness(title)
                        && best.is_none_or(|(closest, ..)| likeness < closest)
                    {
                        best = Some((likeness, all.len() - 1, level));
                    }
                }
            }
        }
        let Some((_, at, level)) = best else { return Err(all.pop()) };
        let next_heading = |deepest: usize| {
            let is_next = |block: &&Block| block.heading_level().is_some_and(|it| it <= deepest);
            all[at + 1..].iter().find(is_next).map_or(self.text.len(), |next| next.span.start)
        };
        let (own_end, end) = (next_heading(usize::MAX), next_heading(level));
        let own = all.drain(at..).take_while(|block| block.span.start < own_end).collect();
        Ok(FoundSection { level, own, own_end, end })
    }

    fn add_section(&self, last: Option<Block>, level: usize, title: &str, text: &str) -> String {
        let mut out = self.text.to_owned();
        self.end_line(&mut out);
        if let Some(close) = last.and_then(|last| last.missing_close(self.text)) {
            out.extend([&close, self.newline]);
        }
        self.leave_gap(&mut out);
        out.extend([&"#".repeat(level), " ", title, self.newline, text]);
        out
    }

    fn add_to(&self, found: &FoundSection, addition: &Addition<'_>) -> String {
        let mut own = &found.own[..];
        let continues = addition.continues();
        // An item belongs under a label such as "Still to do:", and not in the list above it.
        let ends_in_label = own.last().is_some_and(|last| {
            let text = self.text[last.span.clone()].trim_end().trim_end_matches(['*', '_']);
            last.kind == Kind::Paragraph && text.ends_with([':', '：'])
        });
        if let Some(block) = own.iter().rfind(|block| Some(block.kind) == continues)
            && (block.kind == Kind::Table || !ends_in_label)
        {
            let end = content_end(self.text, block.span.end);
            let is_rows = block.kind == Kind::Table;
            let text = addition.text;
            return self
                .insert(end, if is_rows { without_leading_blank_lines(text) } else { text });
        }

        let is_last_section = found.own_end == self.text.len();
        let mut end = content_end(self.text, found.own_end);
        // A rule at a section's end parts it from the next, unless rules are how its entries are parted.
        let has_rule = addition.blocks.iter().any(|block| block.kind == Kind::Rule);
        if let [rest @ .., Block { kind: Kind::Rule, span }] = own
            && !has_rule
            && !is_last_section
        {
            (own, end) = (rest, content_end(self.text, span.start));
        } else if is_last_section && continues.is_none() {
            // Blank lines at the end of a page are its writer's gap before the next paragraph.
            end = self.text.len();
        }
        self.insert_apart(end, own.last().map_or(Kind::Rule, |last| last.kind), addition)
    }
}
