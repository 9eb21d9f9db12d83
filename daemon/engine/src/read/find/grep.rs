//! Finding exact text or a regular expression, in pages or in all their versions. It reads the text itself and needs no
//! index, so one reply scans only so much, and its cursor says where to go on.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use memchr::memmem::Finder;
use memhold_core::Result;
use memhold_core::events::{EventId, How, Page, PageEvent};
use memhold_core::state::{Difference, Entry, VersionWalk};
use memhold_core::tables::{Folded, Span};
use memhold_model::markdown::{cut, with_line_feeds};
use memhold_model::{Path, ReadBy, Refusal, Revision, limits, work};
use regex::{Regex, RegexBuilder};

use crate::base::{AHEAD_PAGES, unless_erased};
use crate::read::cursor::Cursor;
use crate::read::event::VisibleEvent;
use crate::read::paging::{Filling, Paging, Part, Size};
use crate::read::view::View;

/// Of a longer line, only the part around the match is shown.
const LINE_BYTES: usize = 1000;

pub struct Grep {
    pub text: String,
    /// The folder or the page to look in.
    pub path: Path,
    pub is_regex: bool,
    pub ignores_case: bool,
    pub in_history: bool,
}

pub struct Match {
    pub path: Path,
    pub revision: Revision,
    /// Lines are counted from 1.
    pub line: usize,
    pub text: String,
    /// The version that brought the line, if the history was searched.
    pub event: Option<VisibleEvent>,
    /// The version before is erased, and may have had the line too.
    pub may_be_older: bool,
}

enum Needle {
    Text { finder: Box<Finder<'static>>, ignores_case: bool },
    Pattern(Regex),
}

/// A line's number from 0, its text, and the place of the match in it.
type Line<'a> = (usize, &'a str, usize);

/// Lowers the case. Each character keeps its length, so that a place in the result is that place in
/// the text.
fn lower(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let lower = |c: char| c.to_lowercase().next().filter(|lower| lower.len_utf8() == c.len_utf8());
    text.chars().map(|c| lower(c).unwrap_or(c)).collect()
}

impl Needle {
    fn of(grep: &Grep) -> Result<Self> {
        limits::check("the text", grep.text.len(), limits::QUERY_BYTES, "bytes")?;
        if grep.text.is_empty() || grep.text.contains('\n') {
            return Err(Refusal::invalid("the text to look for is one line, and not empty"));
        }
        let Grep { text, ignores_case, .. } = grep;
        if !grep.is_regex {
            let text = if *ignores_case { lower(text) } else { text.clone() };
            let finder = Box::new(Finder::new(&text).into_owned());
            return Ok(Self::Text { finder, ignores_case: *ignores_case });
        }
        let mut pattern = RegexBuilder::new(text);
        pattern.case_insensitive(*ignores_case).size_limit(limits::PATTERN_BYTES);
        pattern.build().map(Self::Pattern).map_err(|error| {
            // The error's other lines only draw the pattern.
            let said = error.to_string();
            let cause = said.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Refusal::invalid(format!("the regular expression cannot be used: {cause}"))
                .with_hint("put a backslash before a sign such as ( or [ that stands for itself")
        })
    }

    /// Gives each line that holds the needle.
    fn lines<'a>(&self, text: &'a str) -> Result<Vec<Line<'a>>> {
        let pattern = match self {
            Self::Text { finder, ignores_case } => {
                return Ok(lines_with(finder, *ignores_case, text));
            }
            Self::Pattern(pattern) => pattern,
        };
        let (mut lines, mut uncounted) = (Vec::new(), 0);
        for (number, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            lines.extend(pattern.find(line).map(|found| (number, line, found.start())));
            uncounted += 1 + line.len();
            if uncounted >= 256 {
                work::step_text(std::mem::take(&mut uncounted))?;
            }
        }
        Ok(lines)
    }

    /// Gives those of the matching lines that a change brought.
    fn new_lines<'a>(&self, change: &Difference<'a>) -> Result<Vec<Line<'a>>> {
        let mut lines = self.lines(change.new)?;
        if !lines.is_empty() {
            let mut had: HashMap<&str, usize> = HashMap::new();
            for (_, line, _) in self.lines(&change.old)? {
                *had.entry(line).or_default() += 1;
            }
            for (number, line, at) in std::mem::take(&mut lines) {
                match had.get_mut(line) {
                    Some(left) if *left > 0 => *left -= 1,
                    _ => lines.push((change.first_line + number, line, at)),
                }
            }
        }
        Ok(lines)
    }
}

fn lines_with<'a>(finder: &Finder<'_>, ignores_case: bool, text: &'a str) -> Vec<Line<'a>> {
    let searched: Cow<'_, str> = if ignores_case { lower(text).into() } else { text.into() };
    let (mut lines, mut number, mut start) = (Vec::new(), 0, 0);
    while let Some(at) = finder.find(&searched.as_bytes()[start..]).map(|at| start + at) {
        number += memchr::memchr_iter(b'\n', &text.as_bytes()[start..at]).count();
        let begin = text[..at].rfind('\n').map_or(0, |end| end + 1);
        start = text[at..].find('\n').map_or(text.len(), |end| at + end);
        lines.push((number, text[begin..start].trim_end_matches('\r'), at - begin));
    }
    lines
}

fn shown(line: &str, at: usize) -> String {
    let lead = if line.len() > LINE_BYTES { at.saturating_sub(LINE_BYTES / 4) } else { 0 };
    let skipped = cut(line, lead).len();
    let part = cut(&line[skipped..], LINE_BYTES);
    let dots = |is_cut: bool| if is_cut { "…" } else { "" };
    [dots(skipped > 0), part, dots(skipped + part.len() < line.len())].concat()
}

/// A readable version to look in, under the folded path at which it is listed.
type Version = (String, Page, Option<Arc<Entry>>);

fn versions_to_grep<'a>(
    view: &'a View,
    grep: &Grep,
    start: (Folded<'a>, EventId),
) -> Result<Box<dyn Iterator<Item = Result<Version>> + 'a>> {
    let state = view.state();
    let folder = grep.path.to_folder();
    // A name is a page's unless the caller can see that it is a folder's.
    let is_page = !grep.path.is_folder()
        && view.rights()?.reads(&grep.path)?
        && match grep.in_history {
            true => state.history.last_change(&grep.path, state.revision())?.is_some(),
            false => state.pages.get(&grep.path)?.is_some(),
        };
    let scope = if is_page { &grep.path } else { &folder };
    if grep.in_history {
        let scan = move |span: &_| state.history.changes_in(span, start);
        let changes = view.rights()?.readable(Span::at(scope), scan, |(path, _)| path);
        let version = |(path, entry): (Path, Option<Arc<Entry>>)| {
            let event = entry.as_ref()?.event.page().filter(|event| event.how != How::Delete)?;
            (event.page.path == path)
                .then(|| (path.key().into(), event.page.clone(), entry.clone()))
        };
        return Ok(Box::new(changes.filter_map(move |change| change.map(version).transpose())));
    }
    let mut pages = view.readable_pages(Span::at(scope).from(start.0))?;
    let parts = std::iter::from_fn(move || {
        let part: Vec<_> = pages.by_ref().take(AHEAD_PAGES).collect();
        view.reads.texts.read_ahead(part.iter().flatten().map(|page| &page.content));
        (!part.is_empty()).then_some(part)
    });
    let version = |page: Arc<Page>| (page.path.key().into(), Page::clone(&page), None);
    Ok(Box::new(parts.flatten().map(move |page| page.map(version))))
}

/// Takes a walk to an event's version, and gives what the version brought, unless it is erased. The
/// flag says that the version before is erased.
fn brought<'w>(
    view: &View,
    walk: &'w mut VersionWalk<'_>,
    event: &PageEvent,
) -> Result<Option<(Difference<'w>, bool)>> {
    let (mut has_before, mut may_be_older) = (false, false);
    if let Some(before) = view.state().history.version_before(event)?
        && view.rights()?.reads(&before.path)?
    {
        has_before = unless_erased(walk.go_to_page(&before))?.is_some();
        may_be_older = !has_before;
    }
    if !has_before {
        walk.reset();
    }
    Ok(unless_erased(walk.go_to(event))?.map(|change| (change, may_be_older)))
}

/// Lists the matches by path, then by revision, then by line. In history, a line is found in each
/// version that brought it, and not in those that only kept it.
pub fn grep_pages(
    view: &View,
    grep: &Grep,
    paging: &Paging,
    size: Size<Match>,
) -> Result<Part<Match>> {
    let needle = Needle::of(grep)?;
    let (state, rights) = (view.state(), view.rights()?);
    // A reply begins at this line of this version, or of whatever follows it.
    let (first_line, first_event, first_key): (usize, EventId, String) =
        paging.cursor.read()?.unwrap_or_default();
    let (mut walk, mut queue) = (VersionWalk::new(state, &*view.reads.texts), VecDeque::new());
    let (mut found, mut read) = (Filling::new(paging.limit(), size), 0);

    let mut versions = versions_to_grep(view, grep, (Folded(&first_key), first_event))?;
    while let Some((key, page, entry)) =
        walk.next_of(&mut queue, &mut versions, |(.., entry)| entry.as_deref())?
    {
        let id = entry.as_ref().map_or_else(EventId::default, |entry| entry.id());
        let cursor_at = |line: usize| Cursor::of(&[&line, &id, &key]);
        if read >= limits::REPLY_SCAN_BYTES {
            return Ok(found.ending_at(cursor_at(0)));
        }
        read += limits::REPLY_SCAN_BYTES / limits::REPLY_SCAN_ROWS;

        let (whole, lined);
        let change = if let Some(event) = entry.as_ref().and_then(|entry| entry.event.page()) {
            brought(view, &mut walk, event)?
        } else {
            whole = unless_erased(view.text(&page))?;
            lined = whole.as_ref().map(|text| with_line_feeds(text));
            lined
                .as_deref()
                .map(|new| (Difference { first_line: 0, old: String::new(), new }, false))
        };
        let Some((change, may_be_older)) = change else { continue };
        // Only a splice is had without reading all of its version.
        let is_splice = entry.is_some() && page.content.splices > 0;
        read += if is_splice { change.new.len() } else { page.content.size as usize };
        let first = if (&first_key, first_event) == (&key, id) { first_line } else { 0 };
        let lines = needle.new_lines(&change)?;
        for (number, line, at) in lines.into_iter().filter(|(number, ..)| *number >= first) {
            if found.is_full() {
                return Ok(found.ending_at(cursor_at(number)));
            }
            let event = match entry.clone() {
                Some(entry) => VisibleEvent::where_allowed(entry, |path| rights.reads(path))?,
                None => None,
            };
            view.leave_receipt(page.id, page.revision, ReadBy::Grep);
            let (path, revision) = (page.path.clone(), page.revision);
            let text = shown(line, at);
            found.push(Match { path, revision, line: number + 1, text, event, may_be_older });
        }
    }
    Ok(found.ending_at(Cursor::default()))
}
