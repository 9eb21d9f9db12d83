//! The pages that share one name, and finding the one that is nearest to a link.
//!
//! Thousands of folders may each have a `README.md`, and each a link to one. So a link is not
//! compared with every page: the pages are sorted once, and what was found for a folder is kept.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use memhold_model::{Path, work};

pub struct Namesakes {
    /// They are ordered from the end of their paths, so those that end alike are neighbours.
    pages: Vec<Path>,
    /// The pages that end alike, for each such run that was asked about. A page is in at most one
    /// for each segment of its path.
    groups: RefCell<HashMap<Range<usize>, Group>>,
}

struct Group {
    /// Places in `pages`, in the order of their keys, so those of one folder are neighbours.
    members: Vec<usize>,
    /// The page with the shortest path, for each folder's run of members that was asked about.
    shortest: HashMap<Range<usize>, usize>,
}

fn segments_from_end(key: &str) -> impl Iterator<Item = &str> {
    key.strip_suffix(".md").unwrap_or(key).rsplit('/')
}

impl Namesakes {
    pub fn new(mut pages: Vec<Path>) -> Self {
        work::count(pages.len());
        pages
            .sort_by(|one, other| segments_from_end(one.key()).cmp(segments_from_end(other.key())));
        Self { pages, groups: RefCell::default() }
    }

    /// Returns about how much memory it can come to take.
    pub fn bytes(&self) -> usize {
        self.pages.iter().map(|page| 128 + 2 * page.key().len()).sum()
    }

    /// Returns the page that shares most folders with `from`, and of those the one with the
    /// shortest path. With an `ending`, only a path that ends in those segments counts.
    pub(crate) fn nearest(&self, from: &Path, ending: Option<&str>) -> Option<Path> {
        let pages = &self.pages;
        let run = ending.map_or(0..pages.len(), |ending| {
            let compare = |page: &Path| {
                let segments = segments_from_end(page.key()).take(ending.split('/').count());
                segments.cmp(ending.rsplit('/'))
            };
            pages.partition_point(|page| compare(page).is_lt())
                ..pages.partition_point(|page| compare(page).is_le())
        });
        if run.len() <= 1 {
            return pages[run].first().cloned();
        }
        let mut groups = self.groups.borrow_mut();
        let Group { members, shortest } = groups.entry(run.clone()).or_insert_with(|| {
            work::count(run.len());
            let mut members = Vec::from_iter(run);
            members.sort_by_key(|at| pages[*at].key());
            Group { members, shortest: HashMap::new() }
        });
        let key = |at: &usize| pages[*at].key();
        if let Ok(itself) = members.binary_search_by_key(&from.key(), key) {
            return Some(pages[members[itself]].clone());
        }
        let inside = from.folder_keys().find_map(|folder| {
            let start = members.partition_point(|at| key(at) < folder);
            let len = members[start..].partition_point(|at| key(at).starts_with(folder));
            (len > 0).then_some(start..start + len)
        })?;
        let found = shortest.entry(inside.clone()).or_insert_with(|| {
            work::count(inside.len());
            members[inside].iter().copied().min_by_key(|at| key(at).len()).unwrap_or_default()
        });
        pages.get(*found).cloned()
    }
}
