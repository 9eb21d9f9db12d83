//! Joins what two sides of a merge added at one place, for `three_way`.
//!
//! One after the other would do, but for headings. If the first side opened a new section, the
//! second side's lines would land under it, and if both opened the same one, it would be there
//! twice. So each line is kept under the heading that its side gave it.

use std::collections::HashMap;

use crate::fold;
use crate::markdown::headings;

/// Added lines up to the next heading. The first part of an addition has no heading of its own.
struct Part<'a> {
    /// The blank lines above the heading.
    gap: &'a [&'a str],
    heading: Option<&'a str>,
    lines: Vec<&'a str>,
}

impl Part<'_> {
    /// Returns zero for a part without a heading.
    fn level(&self) -> usize {
        self.heading.map_or(0, |line| line.len() - line.trim_start_matches('#').len())
    }
}

fn blank_at_end(lines: &[&str]) -> usize {
    lines.iter().rev().take_while(|line| line.trim().is_empty()).count()
}

/// Returns the numbers of the lines that are headings, in order.
fn heading_lines(lines: &[&str]) -> Vec<usize> {
    if !lines.iter().any(|line| line.starts_with('#')) {
        return Vec::new();
    }
    // The paragraph in front keeps a leading rule from passing for front matter.
    const FRONT: &str = "page\n\n";
    let text = [FRONT, &lines.concat()].concat();
    let (mut numbers, mut number, mut counted) = (Vec::new(), 0, FRONT.len());
    for heading in headings(&text).filter(|heading| text[heading.span.start..].starts_with('#')) {
        number += text[counted..heading.span.start].matches('\n').count();
        counted = heading.span.start;
        numbers.push(number);
    }
    numbers
}

pub(super) fn has_heading(lines: &[&str]) -> bool {
    !heading_lines(lines).is_empty()
}

fn parts<'a>(lines: &'a [&'a str]) -> Vec<Part<'a>> {
    let (mut parts, mut start) = (Vec::new(), 0);
    let (mut gap, mut heading): (&[&str], _) = (&[], None);
    for at in heading_lines(lines) {
        let end = at - blank_at_end(&lines[start..at]);
        parts.push(Part { gap, heading, lines: lines[start..end].to_vec() });
        (gap, heading, start) = (&lines[end..at], Some(lines[at]), at + 1);
    }
    parts.push(Part { gap, heading, lines: lines[start..].to_vec() });
    parts
}

fn contains_lines(longer: &[&str], shorter: &[&str]) -> bool {
    format!("\n{}", longer.concat()).contains(&format!("\n{}", shorter.concat()))
}

/// Returns both additions, each line under the heading that its side gave it. With `drops_repeats`,
/// what one side added under a heading counts once if the other's addition there holds all of it.
pub(super) fn join<'a>(
    first: &'a [&'a str],
    second: &'a [&'a str],
    drops_repeats: bool,
) -> Vec<&'a str> {
    // Blank lines at the end lead to what follows in the page, and so stay at the end.
    let has_sections = has_heading(first) || has_heading(second);
    let [(first, first_gap), (second, second_gap)] = [first, second].map(|lines| {
        lines.split_at(lines.len() - if has_sections { blank_at_end(lines) } else { 0 })
    });

    let mut joined = parts(first);
    let name = |part: &Part<'_>| part.heading.map(|heading| fold(heading.trim()));
    let mut places: HashMap<_, _> = joined.iter().map(name).zip(0..joined.len()).rev().collect();
    // A new section goes after those of its level or below, so that it keeps the one that it lies in.
    let outer_parts: [Vec<_>; 7] = std::array::from_fn(|level| {
        (0..joined.len()).filter(|at| joined[*at].level() < level).collect()
    });
    let (mut following, mut last) = (Vec::from_iter(joined.iter().map(|_| Vec::new())), 0);
    for mut part in parts(second) {
        let Some(at) = places.remove(&name(&part)) else {
            // A heading is set off from the lines above it as the first side set off its own.
            if part.gap.is_empty() {
                part.gap = first_gap;
            }
            let outer = &outer_parts[part.level()];
            last = outer.get(outer.partition_point(|at| *at <= last)).unwrap_or(&joined.len()) - 1;
            following[last].push(part);
            continue;
        };
        last = at;
        let lines = &mut joined[at].lines;
        if drops_repeats && contains_lines(&part.lines, lines) {
            *lines = part.lines;
        } else if !(drops_repeats && contains_lines(lines, &part.lines)) {
            lines.extend(part.lines);
        }
        if at == 0
            && joined.get(1).is_some_and(|next| next.gap.is_empty())
            && !joined[0].lines.is_empty()
        {
            joined[1].gap = second_gap;
        }
    }
    let mut lines = Vec::new();
    for (part, following) in joined.iter().zip(&following) {
        for part in [part].into_iter().chain(following) {
            lines.extend(part.gap.iter().chain(&part.heading).chain(&part.lines));
        }
    }
    lines.extend(if second_gap.is_empty() { first_gap } else { second_gap });
    lines
}
