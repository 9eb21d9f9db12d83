//! Whether edits and appends still mean, in a page that has changed, what their author meant.
//! `merge.rs` asks before it applies them as they are.
//!
//! An edit's old text can be there once and yet be other text: `30` in a new `305`, or a value that
//! another section has since been given. The same heading may now appear in another section too.

use std::collections::HashSet;

use memhold_core::Result;
use memhold_core::rules::Kind;
use memhold_model::Path;
use memhold_model::markdown::{headings, titles_above};
use memhold_model::shared::shared_lines;

pub(super) enum Fit {
    AsAsked,
    /// Only a merge with the version that they were made on can place them.
    ByLines(&'static str),
    Stale(&'static str),
}

/// Whether [`fit`] could say anything but [`Fit::AsAsked`], and so is worth reading a version for.
pub(super) fn is_in_doubt(now: &str, amendments: &[Kind]) -> bool {
    let mut titles = HashSet::new();
    amendments.iter().any(|kind| matches!(kind, Kind::Edit { .. }))
        || !headings(now).all(|heading| titles.insert(heading.title))
}

/// The letters and digits that lengthen the first and the last word of `old`, which is at `at`.
fn word_ends<'a>(page: &'a str, at: usize, old: &str) -> [&'a str; 2] {
    let is_in_word = |c: char| c.is_ascii_alphanumeric();
    let (before, after) = (&page[..at], &page[at + old.len()..]);
    let start = before.trim_end_matches(|c| is_in_word(c) && old.starts_with(is_in_word)).len();
    let rest = after.trim_start_matches(|c| is_in_word(c) && old.ends_with(is_in_word)).len();
    [&before[start..], &after[..after.len() - rest]]
}

/// The text under each heading of this title, up to the next heading.
fn sections<'a>(page: &'a str, title: &str) -> Vec<&'a str> {
    let mut all = headings(page).peekable();
    let mut found = Vec::new();
    while let Some(heading) = all.next() {
        let end = all.peek().map_or(page.len(), |next| next.span.start);
        if heading.title == title {
            found.push(&page[heading.span.end..end]);
        }
    }
    found
}

fn fit_edit(base: &str, now: &str, old: &str) -> Fit {
    let (Some(was_at), Some(at)) = (base.find(old), now.find(old)) else { return Fit::AsAsked };
    if word_ends(base, was_at, old) != word_ends(now, at, old) {
        return Fit::ByLines("no longer has the text to replace");
    }
    let (meant, found) = (titles_above(base, was_at), titles_above(now, at));
    let is_reparented = meant.last() == found.last() && meant != found;
    let Some(title) = meant.last().filter(|_| meant != found) else { return Fit::AsAsked };
    // If the section that was meant has no new line, the text was moved and not written anew.
    let known: HashSet<_> = base.lines().collect();
    let sections = sections(now, title);
    let has_news = sections.iter().flat_map(|it| it.lines()).any(|line| !known.contains(line));
    match has_news && (sections.len() > 1 || !is_reparented) {
        true => Fit::Stale("now has the text to replace under another heading"),
        false => Fit::AsAsked,
    }
}

/// The headings above the first line that differs.
pub(super) fn place<'a>(old: &str, new: &'a str) -> Vec<&'a str> {
    if old == new { Vec::new() } else { titles_above(new, shared_lines(old, new).0 + 1) }
}

/// Each pair is a page before and after the append.
fn fit_append(filed: [&str; 2], now: [&str; 2]) -> Fit {
    let [meant, found] = [filed, now].map(|[old, new]| place(old, new));
    let has_twin = |title: &&str| sections(now[0], title).len() > sections(filed[0], title).len();
    match meant != found && meant.last() == found.last() && meant.last().is_some_and(has_twin) {
        true => Fit::ByLines("now has its heading under another parent too"),
        false => Fit::AsAsked,
    }
}

/// Judges amendments that were made on `base`. They must be known to apply to `now`.
pub(super) fn fit(path: &Path, base: &str, now: &str, amendments: &[Kind]) -> Result<Fit> {
    let (mut base, mut now) = (base.to_owned(), now.to_owned());
    for kind in amendments {
        let (Some(filed), Some(next)) = (kind.amend(path, &base)?, kind.amend(path, &now)?) else {
            continue;
        };
        let fit = match kind {
            Kind::Edit { old, .. } => fit_edit(&base, &now, old),
            Kind::Append { section: Some(_), .. } => fit_append([&base, &filed], [&now, &next]),
            _ => Fit::AsAsked,
        };
        if !matches!(fit, Fit::AsAsked) {
            return Ok(fit);
        }
        (base, now) = (filed, next);
    }
    Ok(Fit::AsAsked)
}
