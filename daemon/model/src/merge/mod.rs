//! A three-way merge by lines.
//!
//! Unlike git's, it keeps changes that only touch, and both of two additions at one place, since
//! agents mostly append. Each addition stays under its own heading, or the merge fails. The engine
//! merges proposals with it, and `sync` merges a saved file with its page. The weave shares its
//! diff.

mod additions;
mod places;

use std::borrow::Cow;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

use crate::markdown::line_end;
use crate::work;

/// Past this a diff is coarser, which can turn a merge into a conflict and never loses a line.
const DIFF_BUDGET: Duration = Duration::from_secs(2);
/// A diff of this many lines counts as one step of work.
const LINES_PER_STEP: usize = 4;

/// Returns a page's lines, each with its ending. The last is given one if it has none, so that it
/// is the same line after an append.
pub(crate) fn lines(text: &str) -> Vec<Cow<'_, str>> {
    let mut lines: Vec<_> = text.split_inclusive('\n').map(Cow::Borrowed).collect();
    if is_unended(text)
        && let Some(last) = lines.last_mut()
    {
        last.to_mut().push_str(line_end(text).unwrap_or("\n"));
    }
    lines
}

pub(crate) fn is_unended(text: &str) -> bool {
    !text.is_empty() && !text.ends_with('\n')
}

pub(crate) fn join<'a>(lines: impl Iterator<Item = &'a str>, is_unended: bool) -> String {
    let mut text: String = lines.collect();
    if is_unended && let Some(open) = text.strip_suffix('\n') {
        let open = open.strip_suffix('\r').unwrap_or(open);
        // A blank last line is nothing but its ending.
        if !open.is_empty() && !open.ends_with('\n') {
            text.truncate(open.len());
        }
    }
    text
}

/// Lines of the old text, and the lines of the new one that take their place.
pub(crate) struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

pub(crate) fn hunks<T: Eq + std::hash::Hash + Ord>(old: &[T], new: &[T]) -> Vec<Hunk> {
    work::count((old.len() + new.len()) / LINES_PER_STEP);
    // Taking the shared start first makes an append an append, even if it repeats the last line.
    let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let deadline = Some(Instant::now() + DIFF_BUDGET);
    let (mut hunks, mut old_at, mut new_at) = (Vec::<Hunk>::new(), start, start);
    for op in capture_diff_slices_deadline(Algorithm::Myers, &old[start..], &new[start..], deadline)
    {
        let (old_end, new_end) = (old_at + op.old_range().len(), new_at + op.new_range().len());
        let adjoining = hunks.last_mut().filter(|it| (it.old.end, it.new.end) == (old_at, new_at));
        match adjoining {
            _ if matches!(op, DiffOp::Equal { .. }) => {}
            Some(last) => (last.old.end, last.new.end) = (old_end, new_end),
            None => hunks.push(Hunk { old: old_at..old_end, new: new_at..new_end }),
        }
        (old_at, new_at) = (old_end, new_end);
    }
    hunks
}

/// Returns the lines of `old` that `new` lacks, and those that it adds, without their endings.
pub fn changed_lines(old: &str, new: &str) -> (Vec<String>, Vec<String>) {
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let (mut removed, mut added) = (Vec::new(), Vec::new());
    for hunk in hunks(&old, &new) {
        removed.extend(old[hunk.old].iter().map(ToString::to_string));
        added.extend(new[hunk.new].iter().map(ToString::to_string));
    }
    (removed, added)
}

/// A hunk of one of a merge's two sides.
struct Change {
    side: usize,
    old: Range<usize>,
    new: Range<usize>,
}

/// Applies both sides' changes to `base`. Returns `None` if they changed the same line in different
/// ways, or if one's new lines would come under another heading. Where both added lines, `first`'s
/// come first, and an addition that the other's contains counts once.
pub fn three_way(base: &str, first: &str, second: &str) -> Option<String> {
    if first == second || base == second {
        return Some(first.to_owned());
    }
    if base == first {
        return Some(second.to_owned());
    }
    // A side that only converted its line endings has changed no line.
    let is_crlf = |text: &str| {
        text.contains('\n') && text.matches("\r\n").count() == text.matches('\n').count()
    };
    let all = [base, first, second];
    if all.iter().any(|text| is_crlf(text))
        && all.iter().any(|text| !is_crlf(text))
        && all.iter().all(|text| is_crlf(text) || !text.contains('\r'))
    {
        let [old, one, other] = all.map(|text| text.replace("\r\n", "\n"));
        let decider = if is_crlf(base) == is_crlf(first) { second } else { first };
        let merged = three_way(&old, &one, &other)?;
        return Some(if is_crlf(decider) { merged.replace('\n', "\r\n") } else { merged });
    }
    let all_lines = all.map(lines);
    let [old, sides @ ..] =
        &all_lines.each_ref().map(|lines| Vec::from_iter(lines.iter().map(|it| &**it)));
    let mut changes = Vec::new();
    for (side, lines) in sides.iter().enumerate() {
        for Hunk { old, new } in hunks(old, lines) {
            changes.push(Change { side, old, new });
        }
    }
    changes.sort_by_key(|change| (change.old.start, change.old.end));
    if !places::keeps_headings(all, [old, &sides[0], &sides[1]], &changes) {
        return None;
    }

    let (mut merged, mut done) = (Vec::<&str>::new(), 0);
    let mut changes = changes.into_iter().map(|it| (it.old, &sides[it.side][it.new])).peekable();
    while let Some((replaced, added)) = changes.next() {
        merged.extend(old.get(done..replaced.start)?);
        done = replaced.end;
        // The other side may have made the very same change.
        if !replaced.is_empty() {
            changes.next_if(|(also, theirs)| *also == replaced && *theirs == added);
        }
        // Lines that follow a rewritten heading belong under it, so they need no care.
        let adds_here = |(next, _): &(Range<usize>, _)| {
            *next == (done..done) && !additions::has_heading(&old[replaced.clone()])
        };
        match changes.next_if(adds_here) {
            Some((_, more)) => merged.extend(additions::join(added, more, replaced.is_empty())),
            None => merged.extend(added),
        }
    }
    merged.extend(&old[done..]);
    let decider = if is_unended(base) == is_unended(first) { second } else { first };
    let merged = join(merged.into_iter(), is_unended(decider));
    places::keeps_front_matter(all, &merged).then_some(merged)
}
