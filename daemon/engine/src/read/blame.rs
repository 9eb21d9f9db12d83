//! Blame, which tells a caller which version brought each line of a page.
//!
//! It goes through the versions from the first, and carries each line's origin along. A line keeps
//! its origin when it is moved within the page. Where that takes a guess, the line is marked. A
//! version costs only the lines that it changed, and [`Blames`] spares a long history a second walk.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use memhold_core::Result;
use memhold_core::events::{EventId, How, Page, PageEvent};
use memhold_core::state::{Difference, VersionWalk, Window};
use memhold_core::tables::Order;
use memhold_model::{Act, Path, Reason, Refusal, Revision, work};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

use super::event::{Side, VisibleEvent};
use super::page::OwnedPage;
use super::paging::{Filling, Size};
use super::view::View;

/// The time for all diffs. They are needed only to tell equal lines apart.
const DIFF_BUDGET: Duration = Duration::from_secs(10);
/// The time that each diff still gets once the budget is spent, which is ample for an ordinary
/// change.
const DIFF_AT_LEAST: Duration = Duration::from_millis(20);
/// The lines that have gone are remembered in two generations of this many.
const GONE_LINES: usize = 200_000;
/// A shorter history is quicker to walk again than it is worth keeping.
const CACHED_FROM_VERSIONS: usize = 256;
const CACHE_BYTES: u64 = 16 << 20;
const CACHE_ITEMS: usize = 256;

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

/// Where a line comes from. The numbers are indexes into [`Traced::versions`].
#[derive(Clone, Copy, PartialEq)]
struct Origin {
    brought: u32,
    written: u32,
    is_guess: bool,
}

/// The origins of one version's lines.
struct Origins {
    lines: Vec<Origin>,
    /// The lines that have gone, by their hash, since a later version may put them back. The newer
    /// generation comes first.
    gone: [HashMap<u64, Origin>; 2],
    has_forgotten: bool,
    hasher: RandomState,
    deadline: Instant,
}

/// What a walk through a page's versions found.
struct Traced {
    /// Each run of lines that have one origin, with its length.
    runs: Vec<(Origin, u32)>,
    /// The versions that the caller could see, and how much of each.
    versions: Vec<(EventId, Side)>,
    /// The paths that the page has had, and whether the caller could read each. The result holds for
    /// every caller of whom the same is true.
    paths: HashMap<Path, bool>,
}

/// A page, its version, and the last purge or round of retention.
type BlameKey = (EventId, Revision, Revision);

#[derive(Clone)]
struct TracedBytes;

impl Weighter<BlameKey, Arc<Traced>> for TracedBytes {
    fn weight(&self, _: &BlameKey, traced: &Arc<Traced>) -> u64 {
        let paths = traced.paths.keys().map(|path| 2 * (path.key().len() + size_of::<Path>()));
        let lists = size_of_val(&*traced.runs) + size_of_val(&*traced.versions);
        (lists + paths.sum::<usize>()) as u64
    }
}

/// The latest blames of long histories, which take several replies. They hold no text.
pub(crate) struct Blames(Cache<BlameKey, Arc<Traced>, TracedBytes>);

impl Default for Blames {
    fn default() -> Self {
        // One shard lets a single blame take much of the room.
        let mut options = quick_cache::OptionsBuilder::new();
        options.shards(1).estimated_items_capacity(CACHE_ITEMS).weight_capacity(CACHE_BYTES);
        Self(match options.build() {
            Ok(options) => {
                Cache::with_options(options, TracedBytes, Default::default(), Default::default())
            }
            Err(_) => Cache::with_weighter(CACHE_ITEMS, CACHE_BYTES, TracedBytes),
        })
    }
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

fn puts_back(event: &PageEvent) -> bool {
    event.how == How::Revert || event.act == Some(Act::Undo)
}

pub fn blame_page(
    view: &View,
    path: &Path,
    at: Option<Revision>,
    first_line: u32,
    size: Size<BlameRange>,
) -> Result<Blame> {
    let page = view.page(path, at)?;
    let traced = traced(view, &page.page)?;
    let version = |at: u32| {
        let (id, side) = traced.versions[at as usize];
        let missing = || Refusal::new(Reason::Damaged, format!("event {id} is missing"));
        let entry = view.state().history.entry(id)?.ok_or_else(missing)?;
        Ok::<_, Refusal>(VisibleEvent { entry, side, message: None })
    };

    let (mut ranges, mut end) = (Filling::new(usize::MAX, size), 1);
    for &(Origin { brought, written, is_guess: is_approximate }, count) in &traced.runs {
        let first_line = first_line.max(end);
        end += count;
        if end <= first_line {
            continue;
        }
        if ranges.is_full() {
            return Ok(Blame { page, ranges: ranges.items, next_line: first_line });
        }
        let event = version(brought)?;
        let written = (written != brought).then(|| version(written)).transpose()?;
        let line_count = end - first_line;
        ranges.push(BlameRange { first_line, line_count, event, written, is_approximate });
    }
    Ok(Blame { page, ranges: ranges.items, next_line: 0 })
}

/// Gives the origins of a version's lines, from the cache if they were found with the same rights.
fn traced(view: &View, page: &Page) -> Result<Arc<Traced>> {
    let (cache, rights) = (&view.reads.blames.0, view.rights()?);
    let key = (page.id, page.revision, view.state().erasures.last_purge());
    if let Some(known) = cache.get(&key) {
        let mut is_same = true;
        for (path, was_read) in &known.paths {
            is_same = is_same && rights.reads(path)? == *was_read;
        }
        if is_same {
            return Ok(known);
        }
    }
    let traced = Arc::new(trace_lines(view, page)?);
    if traced.versions.len() >= CACHED_FROM_VERSIONS {
        cache.insert(key, traced.clone());
    }
    Ok(traced)
}

/// Finds the origin of each line of a version.
fn trace_lines(view: &View, page: &Page) -> Result<Traced> {
    let (state, rights) = (view.state(), view.rights()?);
    let mut origins = Origins {
        lines: Vec::new(),
        gone: Default::default(),
        has_forgotten: false,
        hasher: RandomState::new(),
        deadline: Instant::now() + DIFF_BUDGET,
    };
    let (mut versions, mut paths) = (Vec::new(), HashMap::new());
    let window = Window::new(Revision(0), page.revision);
    let mut entries =
        state.history.versions(&page.path, page.revision, window, Order::Ascending)?;
    let (mut walk, mut queue) = (VersionWalk::new(state, &*view.reads.texts), VecDeque::new());
    // What is new after an erased version may have come with that one.
    let mut follows_erased = false;
    while let Some(entry) = walk.next_of(&mut queue, &mut entries, |entry| Some(entry))? {
        for path in entry.event.paths() {
            if !paths.contains_key(path) {
                paths.insert(path.clone(), rights.reads(path)?);
            }
        }
        let shown = VisibleEvent::where_allowed(entry, |path| Ok(paths.get(path) == Some(&true)))?;
        let Some(shown) = shown.filter(|shown| shown.side != Side::Departure) else { continue };
        let Some(event) = shown.entry.event.page() else { continue };
        let change = match walk.go_to(event) {
            Err(why) if why.reason == Reason::Erased && event.page.content != page.content => {
                follows_erased = true;
                continue;
            }
            change => change?,
        };
        let at = versions.len() as u32;
        versions.push((shown.entry.id(), shown.side));
        let fresh =
            Origin { brought: at, written: at, is_guess: std::mem::take(&mut follows_erased) };
        origins.carry_over(&change, fresh, puts_back(event));
    }
    let runs = origins.lines.chunk_by(PartialEq::eq).map(|run| (run[0], run.len() as u32));
    Ok(Traced { runs: runs.collect(), versions, paths })
}

impl Origins {
    /// Carries the lines' origins over a change. A line that the old version lacks is `fresh`.
    fn carry_over(&mut self, change: &Difference<'_>, fresh: Origin, puts_back: bool) {
        let old_lines: Vec<_> = change.old.lines().collect();
        let new_lines: Vec<_> = change.new.lines().collect();
        let first = change.first_line;
        let before = &self.lines[first..][..old_lines.len()];
        work::count(old_lines.len() + new_lines.len());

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
            } else if puts_back {
                let hash = self.hasher.hash_one(line);
                match self.gone.iter().find_map(|gone| gone.get(&hash)) {
                    Some(earlier) => {
                        (origin.written, is_guess) = (earlier.written, is_guess || earlier.is_guess)
                    }
                    None => is_guess |= self.has_forgotten,
                }
            }
            after.push(Origin { is_guess: origin.is_guess || is_guess, ..origin });
        }

        let mut leaving = HashMap::new();
        for at in (0..before.len()).filter(|at| !is_taken[*at]) {
            // Of equal lines that go together, nobody can say later which one came back.
            let line = old_lines[at];
            let origin = leaving.entry(self.hasher.hash_one(line)).or_insert(before[at]);
            origin.is_guess |= origin.written != before[at].written && !line.trim().is_empty();
        }
        if self.gone[0].len() >= GONE_LINES {
            self.has_forgotten |= !self.gone[1].is_empty();
            self.gone = [HashMap::new(), std::mem::take(&mut self.gone[0])];
        }
        self.gone[0].extend(leaving);
        work::count_copy(size_of_val(&self.lines[first..]));
        self.lines.splice(first..first + old_lines.len(), after);
    }
}
