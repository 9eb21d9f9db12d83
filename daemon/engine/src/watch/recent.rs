//! The latest events of each watched scope, from which a watch that keeps up is served.
//!
//! All scopes together keep only so many events, and the oldest batch makes way. A scope with no
//! events loses none, so a watch of a quiet folder never falls behind, however busy the store is.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use memhold_core::events::{Event, Record};
use memhold_core::state::Entry;
use memhold_model::{Path, Revision};

use super::outlet::{Outlet, Outlets};

/// The name under which a scope is kept. It is the same for a page and for a folder of that name.
pub(super) fn scope_key(path: &Path) -> &str {
    path.key().trim_end_matches('/')
}

/// The keys of all the scopes that an event is in. Both ends of a move may give the same one.
pub(super) fn scope_keys(event: &Event) -> impl Iterator<Item = &str> {
    let paths = event.paths().filter(|_| event.is_watched());
    let keys = paths.flat_map(|path| path.folder_keys().chain([path.key()]));
    keys.map(|key| key.trim_end_matches('/'))
}

pub(super) struct Feed {
    /// It has every event of its scope after this revision.
    pub since: Revision,
    pub entries: VecDeque<Arc<Entry>>,
    /// The watches that have had all of it, and wait for more.
    pub idle: HashSet<u64>,
    pub outlets: Outlets,
}

impl Feed {
    pub fn after(&self, cursor: Revision) -> impl ExactSizeIterator<Item = &Arc<Entry>> {
        self.entries.range(self.entries.partition_point(|it| it.header.revision <= cursor)..)
    }
}

/// What one batch added.
struct Added {
    through: Revision,
    scopes: HashSet<Arc<str>>,
    events: usize,
}

#[derive(Default)]
pub(super) struct Recent {
    pub feeds: HashMap<Arc<str>, Feed>,
    /// The last revision that has been added.
    pub through: Revision,
    batches: VecDeque<Added>,
    events: usize,
}

impl Recent {
    pub fn subscribe(&mut self, key: Arc<str>, outlet: Outlet) {
        let (entries, idle, outlets) = Default::default();
        let new = Feed { since: self.through, entries, idle, outlets };
        self.feeds.entry(key).or_insert(new).outlets.add(outlet);
    }

    pub fn unsubscribe(&mut self, key: &str, outlet: Outlet) {
        let Some(feed) = self.feeds.get_mut(key) else { return };
        feed.outlets.remove(outlet);
        if feed.outlets.is_empty() {
            self.feeds.remove(key);
        }
    }

    /// Adds a batch, keeps at most `most` events, and returns the scopes that have gained some.
    pub fn add(
        &mut self,
        records: &[Arc<Record>],
        through: Revision,
        most: usize,
    ) -> HashSet<Arc<str>> {
        self.through = through;
        let mut added = Added { through, scopes: HashSet::default(), events: 0 };
        let is_watched = !self.feeds.is_empty();
        for record in records.iter().filter(|_| is_watched) {
            for (index, event) in (0..).zip(&record.events) {
                let mut entry = None;
                for key in scope_keys(event) {
                    let Some(feed) = self.feeds.get_mut(key) else { continue };
                    let entry = entry.get_or_insert_with(|| {
                        added.events += 1;
                        Arc::new(Entry {
                            header: record.header.clone(),
                            index,
                            event: event.clone(),
                        })
                    });
                    if feed.entries.back().is_none_or(|last| !Arc::ptr_eq(last, entry)) {
                        feed.entries.push_back(entry.clone());
                    }
                    if !added.scopes.contains(key) {
                        added.scopes.insert(key.into());
                    }
                }
            }
        }
        let scopes = added.scopes.clone();
        if added.events > 0 {
            self.events += added.events;
            self.batches.push_back(added);
        }
        while self.events > most
            && let Some(oldest) = self.batches.pop_front()
        {
            self.forget(oldest);
        }
        scopes
    }

    fn forget(&mut self, Added { through, scopes, events }: Added) {
        self.events -= events;
        for key in scopes {
            let Some(feed) = self.feeds.get_mut(&key) else { continue };
            feed.since = feed.since.max(through);
            let older = feed.entries.len() - feed.after(through).len();
            feed.entries.drain(..older);
            if feed.entries.is_empty() {
                feed.entries.shrink_to_fit();
            }
        }
    }
}
