//! The structure of a markdown page, and appending to it at its end or under a heading.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::{Refusal, fold, limits};

/// A heading to append under: `Risks`, or `### Risks` to name its level.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    level: Option<usize>,
    title: String,
}

impl Section {
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        limits::check("the heading", text.len(), limits::HEADING_BYTES, "bytes")?;
        let (level, title) = split_marks(text);
        if title.is_empty() || title.contains(char::is_control) {
            return Err(Refusal::invalid("a heading is one line of text"));
        }
        Ok(Self { level, title: title.to_owned() })
    }
}

/// Splits `## Title ##` into its level and its title.
fn split_marks(line: &str) -> (Option<usize>, &str) {
    let line = line.trim();
    let rest = line.trim_start_matches('#');
    let marks = line.len() - rest.len();
    let marked = (1..=6).contains(&marks) && (rest.is_empty() || rest.starts_with([' ', '\t']));
    let title = if marked { rest } else { line };
    // Closing marks need a space before them, so `C#` keeps its own.
    let open = title.trim_end_matches('#');
    let title = if open.ends_with([' ', '\t']) { open } else { title };
    (marked.then_some(marks), title.trim())
}

pub struct Heading<'a> {
    pub level: usize,
    pub title: &'a str,
    pub span: Range<usize>,
}

/// The page's own headings: not those inside code, quotes, lists or front matter.
pub fn headings(page: &str) -> impl Iterator<Item = Heading<'_>> {
    let (_, body) = split_front_matter(page);
    let skipped = page.len() - body.len();
    let mut depth = 0_usize;
    Parser::new_ext(body, Options::empty()).into_offset_iter().filter_map(move |(event, span)| {
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth = depth.saturating_sub(1),
            _ => {}
        }
        let (1, Event::Start(Tag::Heading { level, .. })) = (depth, event) else { return None };
        let source = body[span.clone()].trim_end();
        // An underlined heading has its marks on a line of their own.
        let line = source.rsplit_once('\n').map_or(source, |(title, _)| title);
        let span = skipped + span.start..skipped + span.end;
        Some(Heading { level: level as usize, title: split_marks(line).1, span })
    })
}

/// The lines between the front matter's rules, and the end of the page that follows them. The
/// parser's own option for this also takes `---` rules further down for front matter, which would
/// hide the headings between them.
pub fn split_front_matter(page: &str) -> (&str, &str) {
    let page = page.trim_start_matches('\u{feff}');
    let mut lines = page.trim_start_matches(['\r', '\n']).splitn(2, '\n');
    let (Some("---"), Some(rest)) = (lines.next().map(str::trim_end), lines.next()) else {
        return ("", page);
    };
    let mut len = 0;
    for line in rest.split_inclusive('\n') {
        if matches!(line.trim_end(), "---" | "...") {
            return (&rest[..len], &rest[len + line.len()..]);
        }
        len += line.len();
    }
    ("", page)
}

/// At most `bytes` of the text, cut between characters.
pub fn cut(text: &str, bytes: usize) -> &str {
    &text[..(0..=bytes.min(text.len())).rfind(|at| text.is_char_boundary(*at)).unwrap_or(0)]
}

/// The text on one line of at most `bytes`, which ends in `…` if it was cut.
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

/// The page with `text` added on a new line: at the end, or after the last line under the first
/// heading that matches `section`. A missing heading is added at the end.
pub fn append(page: &str, text: &str, section: Option<&Section>) -> String {
    if text.is_empty() {
        return page.to_owned();
    }
    let crlf = page.find('\n').is_some_and(|at| page[..at].ends_with('\r'));
    let newline = if crlf { "\r\n" } else { "\n" };
    let end_line = |out: &mut String| {
        if !out.trim_start_matches('\u{feff}').is_empty() && !out.ends_with('\n') {
            out.push_str(newline);
        }
    };

    let found = section.and_then(|section| section_end(page, section));
    let (before, after) = page.split_at(found.unwrap_or(page.len()));
    let mut out = String::with_capacity(page.len() + text.len() + 8);
    out.push_str(before);
    end_line(&mut out);
    if let (Some(section), None) = (section, found) {
        if out.lines().next_back().is_some_and(|line| !is_blank(line)) {
            out.push_str(newline);
        }
        let marks = "#".repeat(section.level.unwrap_or(2));
        out.push_str(&format!("{marks} {}{newline}", section.title));
    }
    out.push_str(text);
    if !after.is_empty() {
        end_line(&mut out);
        // Text that touched an underlined heading would become part of its title.
        if after.lines().next().is_some_and(|line| !is_blank(line) && !line.starts_with('#')) {
            out.push_str(newline);
        }
        out.push_str(after);
    }
    out
}

fn is_blank(line: &str) -> bool {
    line.trim_start_matches('\u{feff}').trim().is_empty()
}

/// Where a section's own lines end: before the blank lines that lead to the next heading.
fn section_end(page: &str, section: &Section) -> Option<usize> {
    let title = fold(&section.title);
    let mut headings = headings(page);
    let heading = headings.find(|heading| {
        section.level.is_none_or(|level| level == heading.level) && fold(heading.title) == title
    })?;
    let Some(next) = headings.next() else { return Some(page.len()) };
    let last = heading.span.start + page[heading.span.start..next.span.start].trim_end().len();
    Some(page[last..next.span.start].find('\n').map_or(next.span.start, |at| last + at + 1))
}
