//! Finding exact text, in pages or in all their versions. It reads the text itself and no index.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use memchr::memmem::Finder;
use memhold_core::Result;
use memhold_core::history::Entry;
use memhold_core::page::{How, Page};
use memhold_core::record::EventId;
use memhold_core::table::{Order, Span};
use memhold_model::markdown::cut;
use memhold_model::shared::shared_lines;
use memhold_model::{Path, ReadBy, Refusal, Revision, limits};

use super::{Paging, Part, Shown, View, bad_cursor, unless_erased};
use crate::texts::{AHEAD_PAGES, Stepping};

/// Of a longer line, only the part around the match is shown.
const LINE_BYTES: usize = 1000;

pub struct Grep {
    pub text: String,
    /// A folder, or a page.
    pub path: Path,
    pub ignores_case: bool,
    pub in_history: bool,
}

pub struct Match {
    pub path: Path,
    pub revision: Revision,
    /// Counted from 1.
    pub line: usize,
    pub text: String,
    /// In history, the version that brought the line.
    pub event: Option<Shown>,
    /// The version before is erased, and may have had the line too.
    pub may_be_older: bool,
}

struct Needle {
    finder: Finder<'static>,
    ignores_case: bool,
}

/// Each character keeps its length, so that a place in the result is that place in the text.
fn lower(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let lower = |c: char| c.to_lowercase().next().filter(|lower| lower.len_utf8() == c.len_utf8());
    text.chars().map(|c| lower(c).unwrap_or(c)).collect()
}

impl Needle {
    /// Each line that holds it, with its number from 0 and the place of the match in it.
    fn lines<'a>(&self, text: &'a str) -> Vec<(usize, &'a str, usize)> {
        let searched: Cow<'_, str> =
            if self.ignores_case { lower(text).into() } else { text.into() };
        let (mut lines, mut number, mut start) = (Vec::new(), 0, 0);
        while let Some(at) = self.finder.find(&searched.as_bytes()[start..]).map(|at| start + at) {
            number += memchr::memchr_iter(b'\n', &text.as_bytes()[start..at]).count();
            let begin = text[..at].rfind('\n').map_or(0, |end| end + 1);
            start = text[at..].find('\n').map_or(text.len(), |end| at + end);
            lines.push((number, text[begin..start].trim_end_matches('\r'), at - begin));
        }
        lines
    }

    /// Those of the lines that `old` did not have.
    fn new_lines<'a>(&self, old: &str, new: &'a str) -> Vec<(usize, &'a str, usize)> {
        let (start, end) = shared_lines(old, new);
        let mut lines = self.lines(&new[start..new.len() - end]);
        if !lines.is_empty() {
            let mut had: HashMap<&str, usize> = HashMap::new();
            for (_, line, _) in self.lines(&old[start..old.len() - end]) {
                *had.entry(line).or_default() += 1;
            }
            lines.retain(|(_, line, _)| {
                had.get_mut(*line).filter(|left| **left > 0).map(|left| *left -= 1).is_none()
            });
            let before = memchr::memchr_iter(b'\n', &new.as_bytes()[..start]).count();
            lines.iter_mut().for_each(|(number, ..)| *number += before);
        }
        lines
    }
}

fn shown(line: &str, at: usize) -> String {
    let skipped = if line.len() > LINE_BYTES {
        cut(line, at.saturating_sub(LINE_BYTES / 4)).len()
    } else {
        0
    };
    let part = cut(&line[skipped..], LINE_BYTES);
    let dots = |is_cut: bool| if is_cut { "…" } else { "" };
    [dots(skipped > 0), part, dots(skipped + part.len() < line.len())].concat()
}

/// Where a reply begins: at this line of this version, or of whatever follows it.
#[derive(Default)]
struct Place<'a> {
    line: usize,
    event: EventId,
    key: &'a str,
}

impl<'a> Place<'a> {
    fn parse(cursor: &'a str) -> Option<Self> {
        if cursor.is_empty() {
            return Some(Self::default());
        }
        let mut parts = cursor.splitn(3, ':');
        let (line, event) = (parts.next()?.parse().ok()?, EventId::parse(parts.next()?)?);
        Some(Self { line, event, key: parts.next()? })
    }
}

/// A version to look in, under the folded path at which it is listed.
type Version = (String, Page, Option<Arc<Entry>>);

impl View {
    fn versions_to_grep<'a>(
        &'a self,
        grep: &Grep,
        start: &Place<'_>,
    ) -> Result<Box<dyn Iterator<Item = Result<Option<Version>>> + 'a>> {
        let (state, folder) = (self.state(), grep.path.to_folder());
        // A name is a page's unless the caller can see that it is a folder's.
        let is_page = !grep.path.is_folder()
            && self.rights()?.reads(&grep.path)?
            && match grep.in_history {
                true => state.last_change(&grep.path, state.revision())?.is_some(),
                false => state.pages.get(grep.path.key())?.is_some(),
            };
        let scope = if is_page { &grep.path } else { &folder };
        if grep.in_history {
            let start = (!start.key.is_empty()).then_some((start.key, start.event));
            return Ok(Box::new(state.changes_in(scope, start).map(|row| {
                let (key, entry) = row?;
                let event = entry.event.page().filter(|event| event.how != How::Delete);
                let page =
                    event.map(|event| event.page.clone()).filter(|page| page.path.key() == key);
                Ok(page.map(|page| (key, page, Some(entry))))
            })));
        }
        let span = Span::prefix(scope.key()).from(start.key);
        let span = if is_page { span.through(scope.key()) } else { span };
        let mut pages = state.pages.rows(&span, Order::Ascending);
        let parts = std::iter::from_fn(move || {
            let part: Vec<_> = pages.by_ref().take(AHEAD_PAGES).collect();
            self.engine.0.texts.read_ahead(part.iter().flatten().map(|page| &page.content));
            (!part.is_empty()).then_some(part)
        });
        Ok(Box::new(
            parts.flatten().map(|page| {
                page.map(|page| Some((page.path.key().into(), Page::clone(&page), None)))
            }),
        ))
    }

    /// By path, then by revision, then by line. In history, a line is found in each version that
    /// brought it, and not in those that only kept it.
    pub fn grep(&self, grep: &Grep, paging: &Paging) -> Result<Part<Match>> {
        limits::check("the text", grep.text.len(), limits::QUERY_BYTES, "bytes")?;
        if grep.text.is_empty() || grep.text.contains('\n') {
            return Err(Refusal::invalid("the text to look for is one line, and not empty"));
        }
        let text = if grep.ignores_case { lower(&grep.text) } else { grep.text.clone() };
        let needle =
            Needle { finder: Finder::new(&text).into_owned(), ignores_case: grep.ignores_case };
        let (state, rights) = (self.state(), self.rights()?);
        let start = Place::parse(&paging.cursor).ok_or_else(bad_cursor)?;
        let (mut texts, mut items, mut bytes, mut read) =
            (Stepping::new(&self.engine.0.texts), Vec::new(), 0, 0);

        for version in self.versions_to_grep(grep, &start)? {
            let Some((key, page, entry)) = version? else { continue };
            if !rights.reads(&page.path)? {
                continue;
            }
            let id = entry.as_ref().map_or_else(EventId::default, |entry| entry.id());
            let stop_at =
                |line: usize, items| Ok(Part { items, next_cursor: format!("{line}:{id}:{key}") });
            if read >= limits::REPLY_SCAN_BYTES {
                return stop_at(0, items);
            }
            read += page.content.size as usize + limits::REPLY_SCAN_BYTES / limits::REPLY_SCAN_ROWS;

            let event = entry.as_ref().and_then(|entry| entry.event.page());
            let old = match event.map(|event| state.version_before(event)).transpose()?.flatten() {
                Some(old) if rights.reads(&old.path)? => Some(texts.read(state, &old)),
                _ => None,
            };
            let old = old.map(unless_erased).transpose()?;
            let (may_be_older, old) = (old == Some(None), old.flatten());
            let new = if grep.in_history { texts.read(state, &page) } else { self.text(&page) };
            let Some(new) = unless_erased(new)? else { continue };
            let first = if (start.key, start.event) == (key.as_str(), id) { start.line } else { 0 };
            let lines = needle.new_lines(&old.unwrap_or_default(), &new);
            for (number, line, at) in lines.into_iter().filter(|(number, ..)| *number >= first) {
                if items.len() >= paging.limit() || bytes >= limits::REPLY_BYTES {
                    return stop_at(number, items);
                }
                let event = entry
                    .clone()
                    .map(|entry| Shown::where_allowed(entry, |path| rights.reads(path)));
                let (event, text) = (event.transpose()?.flatten(), shown(line, at));
                bytes += text.len() + key.len() + 64 + event.as_ref().map_or(0, Shown::bytes);
                self.leave_receipt(page.id, page.revision, ReadBy::Grep);
                let (path, revision) = (page.path.clone(), page.revision);
                items.push(Match { path, revision, line: number + 1, text, event, may_be_older });
            }
        }
        Ok(Part { items, next_cursor: String::new() })
    }
}
