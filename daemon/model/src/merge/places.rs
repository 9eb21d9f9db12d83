//! Checking that a merge by lines leaves each side's new lines where that side put them.
//!
//! A line's place is its heading, or the front matter. A diff knows nothing of either: if one side
//! removes or moves a section, what the other added at its end would join the section above.

use std::collections::HashSet;
use std::ops::Range;

use super::Change;
use crate::markdown::{headings, split_front_matter};

/// A text's lines, and the number and level of each that starts a heading.
struct Outline<'a> {
    lines: &'a [&'a str],
    headings: Vec<(usize, usize)>,
    heading_texts: HashSet<&'a str>,
}

impl<'a> Outline<'a> {
    fn of(text: &str, lines: &'a [&'a str]) -> Self {
        let (mut found, mut number, mut counted) = (Vec::new(), 0, 0);
        for heading in headings(text) {
            number += text[counted..heading.span.start].matches('\n').count();
            counted = heading.span.start;
            found.push((number, heading.level));
        }
        let heading_texts = found.iter().map(|(number, _)| lines[*number]).collect();
        Self { lines, headings: found, heading_texts }
    }

    fn headings_in(&self, lines: &Range<usize>) -> &[(usize, usize)] {
        let before = |end: usize| self.headings.partition_point(|(number, _)| *number < end);
        &self.headings[before(lines.start)..before(lines.end)]
    }

    /// The numbers of those of the lines that are not blank.
    fn written(&self, lines: &Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
        lines.clone().filter(|number| !self.lines[*number].trim().is_empty())
    }

    /// Whether the first of these lines belongs to a heading above them.
    fn leans_on_heading(&self, lines: &Range<usize>) -> bool {
        let above = self.headings_in(&(0..lines.start)).last();
        let (Some((_, above)), Some(first)) = (above, self.written(lines).next()) else {
            return false;
        };
        self.headings_in(&(first..first + 1)).first().is_none_or(|(_, level)| level > above)
    }
}

/// From where on one side's heading is not the merged text's, because the other changed headings.
#[derive(Clone, Copy)]
struct Parting {
    /// The first change that it affects, as its start and end in the base.
    from: (usize, usize),
    /// The other side moved a heading, so the diff may have taken one section's line for another's.
    is_reordered: bool,
}

/// What a change to headings means for the other side's lines below it. A renaming means nothing.
fn parting(base: &Outline<'_>, side: &Outline<'_>, change: &Change) -> Option<Parting> {
    let (removed, added) = (base.headings_in(&change.old), side.headings_in(&change.new));
    let is_reordered = added.iter().any(|(at, _)| base.heading_texts.contains(side.lines[*at]));
    let is_renamed = removed.last().is_some_and(|(at, _)| {
        base.written(&change.old).next_back() == Some(*at)
            && !side.heading_texts.contains(base.lines[*at])
    });
    if is_renamed && !added.is_empty() && !is_reordered {
        return None;
    }
    // `additions.rs` sorts out what is added at the very same place, if its headings have marks.
    let is_joined =
        removed.is_empty() && added.iter().all(|(at, _)| side.lines[*at].starts_with('#'));
    let from = (change.old.end, change.old.end + usize::from(is_joined));
    Some(Parting { from, is_reordered })
}

/// `texts` and `lines` are the base's and the two sides'. The changes are in the base's order.
pub(super) fn keeps_headings(texts: [&str; 3], lines: [&[&str]; 3], changes: &[Change]) -> bool {
    let [base, sides @ ..] = [0, 1, 2].map(|at| Outline::of(texts[at], lines[at]));
    let new_lines = |change: &Change| &sides[change.side].lines[change.new.clone()];
    let (mut partings, mut done) = ([None::<Parting>; 2], 0);
    for same in
        changes.chunk_by(|one, next| one.old == next.old && new_lines(one) == new_lines(next))
    {
        let [change @ Change { old, new, .. }, ..] = same else { continue };
        if !base.headings_in(&(done.min(old.start)..old.start)).is_empty() {
            partings = [None; 2];
        }
        done = old.end;
        let side = &sides[change.side];
        let adds_heading = !side.headings_in(new).is_empty();
        if same.len() > 1 {
            partings = partings.map(|parting| parting.filter(|_| !adds_heading));
            continue;
        }
        // A line that is only rewritten goes with its neighbours, wherever the other side put those.
        let grows = side.written(new).count() > base.written(old).count();
        if let Some(parting) = partings[change.side]
            && (old.start, old.end) >= parting.from
            && (grows || parting.is_reordered)
            && side.leans_on_heading(new)
        {
            return false;
        }
        if adds_heading {
            partings[change.side] = None;
        }
        if adds_heading || !base.headings_in(old).is_empty() {
            let other = &mut partings[1 - change.side];
            *other = parting(&base, side, change).map(|new| other.unwrap_or(new));
        }
    }
    true
}

/// Whether each line that a side added to the front matter is in the merged text's.
pub(super) fn keeps_front_matter([base, sides @ ..]: [&str; 3], merged: &str) -> bool {
    let lines = |text| split_front_matter(text).0.lines();
    let known: HashSet<_> = lines(base).chain(lines(merged)).collect();
    sides.into_iter().flat_map(lines).all(|line| known.contains(line))
}
