//! Ranges of folded paths, and the ranges in which a caller's search can find a page.
//!
//! A search waits for the index only in its [`Places`]. They may cover more than the caller can
//! read, which only makes it wait longer, but never less.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use memhold_core::Result;
use memhold_core::rules::Rights;
use memhold_core::state::State;
use memhold_model::{Path, limits};

/// A folder that the caller may not read is waited for all the same if it takes more than this many
/// assignments to say what the caller owns there.
const OWNED_PATHS: usize = 1000;
/// This bounds the memory of a search that waits.
const MOST_RANGES: usize = 2 * limits::AGENT_GRANTS;

pub(super) type Keys = Range<Arc<str>>;

/// Returns the keys of one page, or of all that is in a folder.
pub(super) fn keys_of(path: &Path) -> Keys {
    let key = path.key();
    let end = match key.strip_suffix('/') {
        // `0` is the character after the slash.
        Some(name) => format!("{name}0"),
        // No first segment is this long.
        None if key.is_empty() => char::MAX.to_string().repeat(limits::SEGMENT_BYTES),
        None => format!("{key}\0"),
    };
    key.into()..end.into()
}

/// Chooses which ranges to join to the one before them, so that `count` fewer remain. Those whose
/// keys begin most alike go first, since the least is likely to lie between them. Each candidate is
/// a number, the end of the one range and the start of the other.
pub(super) fn closest<'a>(
    candidates: impl Iterator<Item = (usize, &'a str, &'a str)>,
    count: usize,
) -> Vec<usize> {
    let shared =
        |one: &str, other: &str| one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let mut ranked: Vec<_> =
        candidates.map(|(at, end, start)| (Reverse(shared(end, start)), at)).collect();
    ranked.sort_unstable();
    let mut chosen: Vec<_> = ranked.into_iter().take(count).map(|(_, at)| at).collect();
    chosen.sort_unstable();
    chosen
}

/// Ranges that are in order and do not touch.
#[derive(Clone)]
pub(crate) struct Places(pub(super) Vec<Keys>);

impl Places {
    /// Finds what an agent may read in a folder. A name without a last `/` is a page's too.
    pub fn readable(state: &State, rights: Rights<'_>, name: &Path) -> Result<Self> {
        let folder = &name.to_folder();
        let agents = std::iter::successors(Some(rights.agent), |agent| {
            state.agents.get(agent.added_by.as_ref()?).filter(|adder| !adder.name.is_admin())
        });
        // The right to read changes only at a grant or an assignment of one of these agents.
        let mut marks = BTreeMap::from([(folder.clone(), rights.reads(folder)?)]);
        for inner in agents.clone().flat_map(|agent| agent.grants.keys()) {
            if folder.covers(inner) {
                marks.insert(inner.clone(), rights.reads(inner)?);
            }
        }
        if !name.is_folder() {
            marks.insert(name.clone(), rights.reads(name)?);
        }
        let closed: Vec<_> =
            marks.iter().filter(|(_, is_open)| !**is_open).map(|(path, _)| path.clone()).collect();
        let mut room = OWNED_PATHS;
        for closed in closed {
            let owned =
                agents.clone().flat_map(|agent| state.owners.assigned_to(&agent.name, &closed));
            let owned = owned.take(room + 1).collect::<Result<Vec<_>>>()?;
            if owned.len() > room {
                marks.insert(closed, true);
                room = 0;
            } else {
                room -= owned.len();
                marks.extend(owned.iter().map(|path| (Path::clone(path), true)));
            }
        }
        Ok(Self::of(&marks))
    }

    /// Covers each key whose nearest mark is `true`.
    fn of(marks: &BTreeMap<Path, bool>) -> Self {
        // Each edge says what holds from its key on. A folder's mark comes before those inside it.
        let mut edges = BTreeMap::new();
        for (path, is_open) in marks {
            let Range { start, end } = keys_of(path);
            let around =
                edges.range(..=end.clone()).next_back().is_some_and(|(_, is_open)| *is_open);
            edges.insert(end, around);
            edges.insert(start, *is_open);
        }
        let mut edges = Vec::from_iter(edges);
        edges.dedup_by_key(|(_, is_open)| *is_open);
        let open = edges.windows(2).filter(|pair| pair[0].1);
        let ranges: Vec<_> = open.map(|pair| pair[0].0.clone()..pair[1].0.clone()).collect();

        let gaps = ranges
            .windows(2)
            .enumerate()
            .map(|(at, pair)| (at + 1, &*pair[0].end, &*pair[1].start));
        let joined = closest(gaps, ranges.len().saturating_sub(MOST_RANGES));
        let mut kept = Vec::<Keys>::new();
        for (at, range) in ranges.into_iter().enumerate() {
            match kept.last_mut() {
                Some(last) if joined.binary_search(&at).is_ok() => last.end = range.end,
                _ => kept.push(range),
            }
        }
        Self(kept)
    }

    pub fn has(&self, key: &str) -> bool {
        let range = self.0.get(self.0.partition_point(|range| &*range.end <= key));
        range.is_some_and(|range| &*range.start <= key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places<'a>(marks: impl IntoIterator<Item = (&'a str, bool)>) -> Places {
        Places::of(
            &marks
                .into_iter()
                .map(|(path, is_open)| (Path::parse(path).unwrap(), is_open))
                .collect(),
        )
    }

    #[test]
    fn the_nearest_mark_decides() {
        let marks = [("/", true), ("a/", false), ("a/b/", true), ("a/b/c/", false), ("a/x", true)];
        let has = |key| places(marks).has(key);
        assert_eq!(["a", "a0", "a.md", "a/b/d", "a/x", "\u{10ffff}"].map(has), [true; 6]);
        assert_eq!(["a/a", "a/b", "a/b0", "a/b/c/d", "a/x.md", "a/x/y"].map(has), [false; 6]);
    }

    #[test]
    fn too_many_ranges_are_joined_within_their_folders() {
        let pages: Vec<_> = (0..2000).map(|at| format!("{}/{at}", ["a", "z"][at % 2])).collect();
        let all = places(pages.iter().map(|page| (page.as_str(), true)));
        assert_eq!(all.0.len(), MOST_RANGES);
        assert!(pages.iter().all(|page| all.has(page)));
        assert!(!all.has("m/page"));
    }
}
