//! Where the search index is behind the log.
//!
//! The indexer reads the log's events far ahead of its work, which costs little, and notes their
//! paths here. Outside these ranges, the index has every change that was read. Inside one, it has
//! every change up to the range's `since`. A range begins as one page. When there are too many,
//! neighbours are joined, and the pages that changed in them are found again from the state. So a
//! backlog of any size takes bounded memory.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use memhold_core::Result;
use memhold_core::state::{State, Window};
use memhold_core::tables::Order;
use memhold_model::{AgentName, Path, Revision};

use super::places::{Keys, closest, keys_of};

/// After this many new ranges, the ranges are joined until about as many remain.
const RANGES: usize = 8192;
/// One state is held for this many events, so that the tables can reuse their space.
const SCAN_EVENTS: usize = 50_000;

/// Who made the first change in a range.
pub(super) type Writer = Option<AgentName>;

#[derive(Clone)]
struct Behind {
    end: Arc<str>,
    since: Revision,
    writer: Writer,
}

pub(super) struct Stale {
    /// They do not overlap, and are keyed by their starts.
    ranges: BTreeMap<Arc<str>, Behind>,
    /// The events up to here have been read.
    scanned: Revision,
    /// The revision that the indexer's round must reach. A range that it needs is never joined with
    /// a later one, or a busy writer could keep the round from ending.
    pub target: Revision,
    join_at: usize,
}

impl Stale {
    pub fn after(reached: Revision) -> Self {
        Self { ranges: BTreeMap::new(), scanned: reached, target: reached, join_at: 2 * RANGES }
    }

    /// Reads some more events, and returns whether those were the last that the state has.
    pub fn scan(&mut self, state: &State) -> Result<bool> {
        let window = Window::new(self.scanned, state.revision());
        for (count, entry) in state.history.entries(window, Order::Ascending).enumerate() {
            let entry = entry?;
            let revision = entry.header.revision;
            if count >= SCAN_EVENTS && revision > self.scanned {
                return Ok(false);
            }
            self.scanned = revision;
            if entry.event.page().is_some() {
                for path in entry.event.paths() {
                    self.add(path, revision, entry.header.actor.as_ref().map(|actor| &actor.agent));
                }
            }
        }
        self.scanned = state.revision();
        Ok(true)
    }

    fn add(&mut self, path: &Path, revision: Revision, writer: Option<&AgentName>) {
        if self.around(path.key()).is_some() {
            return;
        }
        let (keys, since) = (keys_of(path), Revision(revision.0.saturating_sub(1)));
        self.ranges.insert(keys.start, Behind { end: keys.end, since, writer: writer.cloned() });
        if self.ranges.len() >= self.join_at {
            self.join();
        }
    }

    fn around(&self, key: &str) -> Option<(&Arc<str>, &Behind)> {
        let before =
            self.ranges.range::<str, _>((Bound::Unbounded, Bound::Included(key))).next_back();
        before.filter(|(_, range)| key < &*range.end)
    }

    fn join(&mut self) {
        let ranges = Vec::from_iter(std::mem::take(&mut self.ranges));
        let is_due = |range: &Behind| range.since < self.target;
        let pairs = ranges
            .windows(2)
            .enumerate()
            .filter(|(_, pair)| is_due(&pair[0].1) == is_due(&pair[1].1));
        let gaps = pairs.map(|(at, pair)| (at + 1, &*pair[0].1.end, &*pair[1].0));
        let joined = closest(gaps, ranges.len().saturating_sub(RANGES));
        let mut kept = Vec::<(Arc<str>, Behind)>::new();
        for (at, (start, range)) in ranges.into_iter().enumerate() {
            match kept.last_mut() {
                Some((_, last)) if joined.binary_search(&at).is_ok() => {
                    last.end = range.end;
                    last.since = last.since.min(range.since);
                }
                _ => kept.push((start, range)),
            }
        }
        self.join_at = kept.len() + RANGES;
        self.ranges = BTreeMap::from_iter(kept);
    }

    /// The index has every change up to here.
    pub fn reached(&self) -> Revision {
        self.ranges.values().map(|range| range.since).fold(self.scanned, Revision::min)
    }

    /// Finds the first of these keys at which the index may lack a change up to `needed`, and how
    /// far it has got there.
    pub fn first_in(&self, keys: &Keys, needed: Revision) -> Option<(Keys, Revision)> {
        let from = self.around(&keys.start).map_or(&keys.start, |(start, _)| start);
        let mut inside = self.ranges.range(from.clone()..keys.end.clone());
        let (start, range) = inside.find(|(_, range)| range.since < needed)?;
        Some((start.max(&keys.start).clone()..(&range.end).min(&keys.end).clone(), range.since))
    }

    /// Gives the ranges that the round needs, writer by writer, from the one after `last` on.
    pub fn due(&self, last: &Writer) -> impl Iterator<Item = (Writer, Keys, Revision)> + use<> {
        const MOST: usize = 1024;
        let mut due: Vec<_> =
            self.ranges.iter().filter(|(_, range)| range.since < self.target).collect();
        due.sort_by_key(|(_, range)| (range.writer <= *last, &range.writer));
        let due = due.into_iter().take(MOST);
        let due = due.map(|(start, range)| {
            (range.writer.clone(), start.clone()..range.end.clone(), range.since)
        });
        Vec::from_iter(due).into_iter()
    }

    /// Notes that the index gets all that was read at these keys, which lie within one range.
    pub fn clear(&mut self, keys: Keys) {
        let found = self.around(&keys.start).filter(|_| !keys.is_empty());
        let Some((start, range)) = found.map(|(start, range)| (start.clone(), range.clone()))
        else {
            return;
        };
        self.ranges.remove(&start);
        if start < keys.start {
            self.ranges.insert(start, Behind { end: keys.start, ..range.clone() });
        }
        if keys.end < range.end {
            self.ranges.insert(keys.end, range);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(path: &str) -> Keys {
        keys_of(&Path::parse(path).unwrap())
    }

    fn write(stale: &mut Stale, writer: &str, path: &str) {
        stale.scanned.0 += 1;
        let writer = AgentName::parse(writer).unwrap();
        stale.add(&Path::parse(path).unwrap(), stale.scanned, Some(&writer));
    }

    #[test]
    fn a_backlog_of_any_size_takes_few_ranges_and_loses_no_change() {
        let mut stale = Stale::after(Revision(0));
        let page = |at: u64| {
            format!("{}/{:x}", ["a", "z"][at as usize % 2], at.wrapping_mul(0x9e37_79b9_7f4a_7c15))
        };
        for at in 1..=100_000 {
            write(&mut stale, "noisy", &page(at));
            assert!(stale.ranges.len() < 2 * RANGES);
        }
        assert!((1..=100_000).all(|at| stale.first_in(&keys(&page(at)), Revision(at)).is_some()));
        assert!(stale.first_in(&keys("m/"), stale.scanned).is_none());
    }

    #[test]
    fn the_reached_revision_stays_before_the_oldest_change_that_is_left() {
        let mut stale = Stale::after(Revision(10));
        for path in ["a", "b", "a", "c"] {
            write(&mut stale, "ann", path);
        }
        let reached = ["c", "a", "b"].map(|path| {
            stale.clear(keys(path));
            stale.reached().0
        });
        assert_eq!(reached, [10, 11, 14]);
    }

    #[test]
    fn clearing_the_middle_of_a_range_leaves_both_of_its_ends() {
        let mut stale = Stale::after(Revision(0));
        let all = keys("/");
        stale.ranges.insert(all.start, Behind { end: all.end, since: Revision(0), writer: None });
        stale.clear(keys("m/"));
        let is_stale = |path| stale.first_in(&keys(path), Revision(1)).is_some();
        assert_eq!(["a", "m", "m/x", "m0", "z/"].map(is_stale), [true, true, false, true, true]);
    }

    #[test]
    fn later_changes_never_join_what_the_round_needs() {
        let mut stale = Stale::after(Revision(0));
        write(&mut stale, "noisy", "a/5");
        stale.target = stale.scanned;
        for at in 0..50_000 {
            write(&mut stale, "noisy", &format!("a/{at}"));
        }
        assert_eq!(Vec::from_iter(stale.due(&None).map(|(_, keys, _)| keys)), [keys("a/5")]);
    }

    #[test]
    fn writers_come_in_turn() {
        let mut stale = Stale::after(Revision(0));
        for (writer, path) in [("bob", "a"), ("bob", "c"), ("ann", "d"), ("cy", "b")] {
            write(&mut stale, writer, path);
        }
        stale.target = stale.scanned;
        let after = |last| {
            stale
                .due(&AgentName::parse(last).ok())
                .map(|(_, keys, _)| keys.start.to_string())
                .collect::<String>()
        };
        assert_eq!(["ann", "bob", "cy"].map(after), ["acbd", "bdac", "dacb"]);
    }
}
