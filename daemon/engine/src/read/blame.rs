//! Blame, which tells a caller which version brought each line of a page.
//!
//! It goes through the versions from the first, and carries each line's origin along. A line keeps
//! its origin when it is moved within the page. Where that takes a guess, the line is marked.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use memhold_core::Result;
use memhold_core::events::{How, Text};
use memhold_core::state::Window;
use memhold_core::tables::Order;
use memhold_model::shared::shared_lines;
use memhold_model::{Act, Path, Reason, Revision};
use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

use super::event::{Side, VisibleEvent};
use super::page::OwnedPage;
use super::paging::{Filling, Size};
use super::view::View;
use crate::base::VersionReader;

/// The time for all diffs. They are needed only to tell equal lines apart.
const DIFF_BUDGET: Duration = Duration::from_secs(10);
/// The time that each diff still gets once the budget is spent, which is ample for an ordinary
/// change.
const DIFF_AT_LEAST: Duration = Duration::from_millis(20);

pub struct Blame {
    pub page: OwnedPage,
    pub ranges: Vec<BlameRange>,
    /// The line at which the next part begins, or 0 when the last line is covered.
    pub next_line: u32,
}

pub struct BlameRange {
    pub first_line: u32,
    pub line_count: u32,
    pub event: VisibleEvent,
    /// The event that first brought the lines, if `event` is a revert or an undo that put them
    /// back.
    pub written: Option<VisibleEvent>,
    pub is_approximate: bool,
}

/// Where a line comes from. The numbers are indexes into the page's versions.
#[derive(Clone, Copy, PartialEq)]
struct Origin {
    brought: usize,
    written: usize,
    is_guess: bool,
}

/// The origins of one version's lines.
struct Origins {
    lines: Vec<Origin>,
    /// The lines that have gone, by their hash, if a later version may put them back.
    gone: Option<HashMap<u64, Origin>>,
    hasher: RandomState,
    deadline: Instant,
}

/// The changed lines that have one text.
#[derive(Default)]
struct Alike {
    /// Their places in the old version, less those that have been matched.
    old: VecDeque<usize>,
    old_count: usize,
    new_count: usize,
    have_one_origin: bool,
}

impl Alike {
    /// Whether it matters which of the old lines a new one is.
    fn is_ambiguous(&self) -> bool {
        self.old_count > 0 && (!self.have_one_origin || self.new_count > self.old_count)
    }
}

fn puts_back(version: &VisibleEvent) -> bool {
    let event = version.entry.event.page();
    event.is_some_and(|event| event.how == How::Revert || event.act == Some(Act::Undo))
}

pub fn blame_page(
    view: &View,
    path: &Path,
    at: Option<Revision>,
    first_line: u32,
    size: Size<BlameRange>,
) -> Result<Blame> {
    let (state, rights) = (view.state(), view.rights()?);
    let page = view.page(path, at)?;
    let until = page.page.revision;
    let mut versions = Vec::new();
    let window = Window::new(Revision(0), until);
    for entry in state.history.versions(&page.page.path, until, window, Order::Ascending)? {
        let shown = VisibleEvent::where_allowed(entry?, |path| rights.reads(path))?;
        versions.extend(shown.filter(|shown| shown.side != Side::Departure));
    }
    let lines = line_origins(view, &versions, &page)?;

    let mut line = first_line.max(1);
    let mut ranges = Filling::new(usize::MAX, size);
    let version = |at: usize| VisibleEvent {
        entry: versions[at].entry.clone(),
        message: None,
        ..versions[at]
    };
    for run in lines.get(line as usize - 1..).unwrap_or_default().chunk_by(PartialEq::eq) {
        if ranges.is_full() {
            return Ok(Blame { page, ranges: ranges.items, next_line: line });
        }
        let Origin { brought, written, is_guess: is_approximate } = run[0];
        let event = version(brought);
        let written = (written != brought).then(|| version(written));
        let line_count = run.len() as u32;
        ranges.push(BlameRange { first_line: line, line_count, event, written, is_approximate });
        line += line_count;
    }
    Ok(Blame { page, ranges: ranges.items, next_line: 0 })
}

/// Finds the origin of each line of `page`, which is the last of the versions.
fn line_origins(view: &View, versions: &[VisibleEvent], page: &OwnedPage) -> Result<Vec<Origin>> {
    let mut origins = Origins {
        lines: Vec::new(),
        gone: versions.iter().any(puts_back).then(HashMap::new),
        hasher: RandomState::new(),
        deadline: Instant::now() + DIFF_BUDGET,
    };
    let mut texts = VersionReader::new(&view.reads.texts);
    let mut old = Text::default();
    // What is new after an erased version may have come with that one.
    let mut follows_erased = false;
    for (at, shown) in versions.iter().enumerate() {
        let Some(version) = shown.entry.event.page().map(|event| &event.page) else { continue };
        let text = match texts.read(view.state(), version) {
            Err(why) if why.reason == Reason::Erased && version.content != page.page.content => {
                follows_erased = true;
                continue;
            }
            text => text?,
        };
        let fresh =
            Origin { brought: at, written: at, is_guess: std::mem::take(&mut follows_erased) };
        origins.carry_over(&old, &text, fresh, puts_back(shown));
        old = text;
    }
    Ok(origins.lines)
}

impl Origins {
    /// Turns the origins of `old`'s lines into those of `new`'s. A line that `old` lacks is
    /// `fresh`.
    fn carry_over(&mut self, old: &str, new: &str, fresh: Origin, puts_back: bool) {
        let (start, end) = shared_lines(old, new);
        let old_lines: Vec<_> = old[start..old.len() - end].lines().collect();
        let new_lines: Vec<_> = new[start..new.len() - end].lines().collect();
        let first = self.lines.len() - old[start..].lines().count();
        let before = &self.lines[first..][..old_lines.len()];

        let mut alike: HashMap<&str, Alike> = HashMap::new();
        for (at, line) in old_lines.iter().enumerate() {
            let alike = alike.entry(line).or_default();
            alike.have_one_origin = (alike.old.front())
                .is_none_or(|other| alike.have_one_origin && before[*other] == before[at]);
            alike.old.push_back(at);
            alike.old_count += 1;
        }
        for line in &new_lines {
            if let Some(alike) = alike.get_mut(line) {
                alike.new_count += 1;
            }
        }

        // Equal lines are told apart by their neighbours.
        let mut matched = vec![None; new_lines.len()];
        let mut is_taken = vec![false; before.len()];
        let mut is_cut_short = false;
        if alike.values().any(|alike| alike.new_count > 0 && alike.is_ambiguous()) {
            let deadline = self.deadline.max(Instant::now() + DIFF_AT_LEAST);
            let (old, new) = (&old_lines, &new_lines);
            let diff = capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline));
            is_cut_short = Instant::now() >= deadline;
            for op in diff {
                if let DiffOp::Equal { old_index, new_index, len } = op {
                    for at in 0..len {
                        matched[new_index + at] = Some(old_index + at);
                    }
                    is_taken[old_index..][..len].fill(true);
                }
            }
        }

        let mut after = Vec::with_capacity(new_lines.len());
        for (line, mut place) in new_lines.iter().zip(matched) {
            let mut is_guess = false;
            if let Some(alike) = alike.get_mut(line) {
                is_guess = alike.is_ambiguous() && is_cut_short;
                // A blank line that has another place is as likely a new one.
                if place.is_none() && !(alike.is_ambiguous() && line.trim().is_empty()) {
                    place = std::iter::from_fn(|| alike.old.pop_front()).find(|at| !is_taken[*at]);
                    is_guess |= place.is_some() && !alike.have_one_origin && alike.new_count > 1;
                }
            }
            let mut origin = fresh;
            if let Some(at) = place {
                (origin, is_taken[at]) = (before[at], true);
            } else if let Some(gone) = self.gone.as_ref().filter(|_| puts_back)
                && let Some(earlier) = gone.get(&self.hasher.hash_one(line))
            {
                (origin.written, is_guess) = (earlier.written, is_guess || earlier.is_guess);
            }
            after.push(Origin { is_guess: origin.is_guess || is_guess, ..origin });
        }

        if let Some(gone) = &mut self.gone {
            let mut leaving = HashMap::new();
            for at in (0..before.len()).filter(|at| !is_taken[*at]) {
                // Of equal lines that go together, nobody can say later which one came back.
                let line = old_lines[at];
                let origin = leaving.entry(self.hasher.hash_one(line)).or_insert(before[at]);
                origin.is_guess |= origin.written != before[at].written && !line.trim().is_empty();
            }
            gone.extend(leaving);
        }
        self.lines.splice(first..first + old_lines.len(), after);
    }
}
