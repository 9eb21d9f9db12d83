//! Picks out a part of a page to read: some lines, or a section. The outline says which there are.
//!
//! Lines are counted from 1, as `grep` and a search count them. An excerpt is the page's own bytes.

use std::ops::Range;
use std::str::FromStr;

use super::{Section, headings, one_line, with_line_feeds};
use crate::{Reason, Refusal, limits, work};

/// A range of lines. Both ends are in it, and the last may lie past the end of the page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lines {
    pub first: u32,
    pub last: u32,
}

impl Lines {
    pub fn new(first: u32, last: u32) -> Result<Self, Refusal> {
        if first == 0 || last < first {
            let hint = "lines are counted from 1, and the first comes before the last";
            return Err(
                Refusal::invalid(format!("{first}-{last} is no range of lines")).with_hint(hint)
            );
        }
        Ok(Self { first, last })
    }
}

/// Reads `12-40`, `12` for one line, or `12-` for all from there.
impl FromStr for Lines {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let (first, last) = text.split_once(['-', '–', ':']).unwrap_or((text, text));
        let last = if last.trim().is_empty() { Ok(u32::MAX) } else { last.trim().parse() };
        let (Ok(first), Ok(last)) = (first.trim().parse(), last) else {
            let why = Refusal::invalid(format!("{:?} is no range of lines", one_line(text, 40)));
            return Err(why.with_hint("write it as 12-40, 12 or 12-"));
        };
        Self::new(first, last)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt {
    pub span: Range<usize>,
    pub line: usize,
    pub last_line: usize,
}

/// A heading, and its section, which has the sections below it too.
pub struct Entry {
    pub level: usize,
    pub title: String,
    pub section: Excerpt,
}

/// Returns where each line starts. A last line end starts no further line.
fn line_starts(page: &str) -> Vec<usize> {
    work::count_text(page.len());
    let later = page.match_indices('\n').map(|(at, _)| at + 1).filter(|at| *at < page.len());
    [0].into_iter().chain(later).collect()
}

pub fn outline(page: &str) -> Vec<Entry> {
    let page = &*with_line_feeds(page);
    let starts = line_starts(page);
    let (mut entries, mut open) = (Vec::<Entry>::new(), Vec::<usize>::new());
    for heading in headings(page) {
        let line = starts.partition_point(|start| *start <= heading.span.start);
        let start = starts[line - 1];
        while let Some(closed) = open.pop_if(|at| entries[*at].level >= heading.level) {
            let section = &mut entries[closed].section;
            (section.span.end, section.last_line) = (start, line - 1);
        }
        open.push(entries.len());
        let section = Excerpt { span: start..page.len(), line, last_line: starts.len() };
        let title = one_line(heading.title, limits::HEADING_BYTES);
        entries.push(Entry { level: heading.level, title, section });
    }
    entries
}

impl Excerpt {
    pub fn whole(page: &str) -> Self {
        Self { span: 0..page.len(), line: 1, last_line: line_starts(&with_line_feeds(page)).len() }
    }

    pub fn of_lines(page: &str, Lines { first, last }: Lines) -> Result<Self, Refusal> {
        let starts = line_starts(&with_line_feeds(page));
        let (line, last_line) = (first as usize, starts.len().min(last as usize));
        let Some(start) = starts.get(line.wrapping_sub(1)) else {
            let message = format!("the page has no line {first}; its last is {}", starts.len());
            return Err(Refusal::new(Reason::NoMatch, message).with_hint("ask for earlier lines"));
        };
        let end = starts.get(last_line).copied().unwrap_or(page.len());
        Ok(Self { span: *start..end, line, last_line })
    }

    /// Finds the section that an append to this heading would go to. `Terms > Law`, as a search gives
    /// a heading, is the `Law` below `Terms`.
    pub fn of_section(page: &str, heading: &str) -> Result<Self, Refusal> {
        let (entries, whole) = (outline(page), Section::parse(heading)?);
        let find = |section: &Section, within: Option<&Self>| {
            let is_inside = |entry: &&Entry| {
                within.is_none_or(|it| (it.line + 1..=it.last_line).contains(&entry.section.line))
            };
            let unlike = |entry: &Entry| {
                let is_other_level = section.level.is_some_and(|level| level != entry.level);
                Some((is_other_level, section.likeness(&entry.title)?))
            };
            let like = entries.iter().filter(is_inside).filter_map(|it| Some((unlike(it)?, it)));
            like.min_by_key(|(unlike, _)| *unlike).map(|(_, entry)| &entry.section)
        };
        let step_by_step = || {
            let mut titles = heading.split(" > ");
            titles.try_fold(None, |within, title| {
                find(&Section::parse(title).ok()?, within).map(Some)
            })?
        };
        find(&whole, None).or_else(step_by_step).cloned().ok_or_else(|| {
            let hint = match entries.is_empty() {
                true => "it has no headings at all; search it, or read a range of lines",
                false => "pick one from the page's outline",
            };
            let message = format!("the page has no heading {:?}", whole.title());
            Refusal::new(Reason::NoMatch, message).with_hint(hint)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = "# Deal\n## A\n### Law\nOhio\n```\n# Code\n```\n## 📝 B:\n### Law\nUtah\n";

    #[test]
    fn a_section_runs_to_the_next_heading_that_is_not_below_it_however_lines_end() {
        for end in ["\n", "\r\n", "\r"] {
            let page = format!("\u{feff}{}", PAGE.replace('\n', end));
            let section = |heading| {
                let Excerpt { span, line, last_line } =
                    Excerpt::of_section(&page, heading).unwrap();
                (line, last_line, page[span].replace(end, "\n"))
            };
            assert_eq!(section("law"), (3, 7, "### Law\nOhio\n```\n# Code\n```\n".into()));
            assert_eq!(section("Deal > B > Law"), (9, 10, "### Law\nUtah\n".into()));
            assert_eq!(section("Deal").1, 10);
        }
        assert_eq!(Excerpt::of_section(PAGE, "Code").unwrap_err().reason, Reason::NoMatch);
    }

    #[test]
    fn a_range_may_run_past_the_end_but_not_start_there() {
        let lines =
            |range: &str| Ok::<_, Refusal>(&PAGE[Excerpt::of_lines(PAGE, range.parse()?)?.span]);
        assert_eq!(lines("4").unwrap(), "Ohio\n");
        assert_eq!([lines(" 9 - 99").unwrap(), lines("9-").unwrap()], ["### Law\nUtah\n"; 2]);
        assert_eq!(lines("11").unwrap_err().reason, Reason::NoMatch);
        for bad in ["", "0", "5-4", "-3", "a-b", "1-2-3"] {
            assert_eq!(lines(bad).unwrap_err().reason, Reason::Invalid, "{bad}");
        }
    }
}
