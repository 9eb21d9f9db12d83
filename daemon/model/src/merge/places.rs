//! Checks that a merge by lines leaves each side's new lines where that side put them.
//!
//! A line's place is its heading, or the front matter. A diff knows nothing of either: if one side
//! removes or moves a section, what the other added at its end would join the section above.
//! `three_way` calls these checks, and reports a conflict if one fails.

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

    /// Returns the numbers of those of the lines that are not blank.
    fn non_blank(&self, lines: &Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
        lines.clone().filter(|number| !self.lines[*number].trim().is_empty())
    }

    /// Whether the first of these lines belongs to a heading above them.
    fn belongs_to_heading_above(&self, lines: &Range<usize>) -> bool {
        let above = self.headings_in(&(0..lines.start)).last();
        let (Some((_, above)), Some(first)) = (above, self.non_blank(lines).next()) else {
            return false;
        };
        self.headings_in(&(first..first + 1)).first().is_none_or(|(_, level)| level > above)
    }
}

/// A point from which one side's lines would come under another heading in the merged text, because
/// the other side changed headings.
#[derive(Clone, Copy)]
struct HeadingShift {
    /// The first change that it affects, as its start and end in the base.
    from: (usize, usize),
    /// The other side moved a heading, so the diff may have taken one section's line for another's.
    is_reordered: bool,
}

/// Returns the shift that a change to headings causes for the other side's lines below it. A
/// heading that is only renamed causes none.
fn heading_shift(base: &Outline<'_>, side: &Outline<'_>, change: &Change) -> Option<HeadingShift> {
    let (removed, added) = (base.headings_in(&change.old), side.headings_in(&change.new));
    let is_reordered = added.iter().any(|(at, _)| base.heading_texts.contains(side.lines[*at]));
    let is_renamed = removed.last().is_some_and(|(at, _)| {
        base.non_blank(&change.old).next_back() == Some(*at)
            && !side.heading_texts.contains(base.lines[*at])
    });
    if is_renamed && !added.is_empty() && !is_reordered {
        return None;
    }
    // `additions.rs` sorts out what is added at the very same place, if its headings have marks.
    let is_joined =
        removed.is_empty() && added.iter().all(|(at, _)| side.lines[*at].starts_with('#'));
    let from = (change.old.end, change.old.end + usize::from(is_joined));
    Some(HeadingShift { from, is_reordered })
}

/// Whether each side's new lines stay under their heading. `texts` and `lines` are the base's and
/// the two sides', and the changes are in the base's order.
pub(super) fn keeps_headings(texts: [&str; 3], lines: [&[&str]; 3], changes: &[Change]) -> bool {
    let [base, sides @ ..] = [0, 1, 2].map(|at| Outline::of(texts[at], lines[at]));
    let new_lines = |change: &Change| &sides[change.side].lines[change.new.clone()];
    let (mut shifts, mut done) = ([None::<HeadingShift>; 2], 0);
    for same in
        changes.chunk_by(|one, next| one.old == next.old && new_lines(one) == new_lines(next))
    {
        let [change @ Change { old, new, .. }, ..] = same else { continue };
        if !base.headings_in(&(done.min(old.start)..old.start)).is_empty() {
            shifts = [None; 2];
        }
        done = old.end;
        let side = &sides[change.side];
        let adds_heading = !side.headings_in(new).is_empty();
        if same.len() > 1 {
            shifts = shifts.map(|shift| shift.filter(|_| !adds_heading));
            continue;
        }
        // A line that is only rewritten goes with its neighbours, wherever the other side put those.
        let grows = side.non_blank(new).count() > base.non_blank(old).count();
        if let Some(shift) = shifts[change.side]
            && (old.start, old.end) >= shift.from
            && (grows || shift.is_reordered)
            && side.belongs_to_heading_above(new)
        {
            return false;
        }
        if adds_heading {
            shifts[change.side] = None;
        }
        if adds_heading || !base.headings_in(old).is_empty() {
            let other = &mut shifts[1 - change.side];
            *other = heading_shift(&base, side, change).map(|new| other.unwrap_or(new));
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
