//! A stretch of the log's history, which a worker reads once for all the watches that are behind.

use std::collections::HashSet;
use std::sync::Arc;

use memhold_core::Result;
use memhold_core::state::{Entry, State, Window};
use memhold_core::tables::Order;
use memhold_model::Revision;

use super::recent::scope_keys;
use crate::prepare::OnWorker;

/// A stretch takes no new commit past this many events.
const STRETCH_EVENTS: usize = 2048;

/// The watched events of whole commits, after one revision and up to another.
pub(super) struct Stretch {
    pub after: Revision,
    pub through: Revision,
    entries: Vec<Arc<Entry>>,
    /// The key of each scope that has an event in it.
    scopes: HashSet<String>,
}

impl Stretch {
    /// Reads the stretch that follows a revision. It reaches at most `until`.
    pub fn read(_: &OnWorker, state: &State, after: Revision, until: Revision) -> Result<Self> {
        let mut stretch =
            Self { after, through: after, entries: Vec::new(), scopes: HashSet::new() };
        let window = Window::new(after, until);
        for (scanned, entry) in state.history.entries(window, Order::Ascending).enumerate() {
            let entry = entry?;
            if entry.header.revision > stretch.through && scanned >= STRETCH_EVENTS {
                return Ok(stretch);
            }
            stretch.through = entry.header.revision;
            for key in scope_keys(&entry.event) {
                if !stretch.scopes.contains(key) {
                    stretch.scopes.insert(key.into());
                }
            }
            if entry.event.is_watched() {
                stretch.entries.push(entry);
            }
        }
        Ok(Self { through: until, ..stretch })
    }

    pub fn follows(&self, cursor: Revision) -> bool {
        (self.after..self.through).contains(&cursor)
    }

    pub fn touches(&self, scope: &str) -> bool {
        self.scopes.contains(scope)
    }

    /// Gives the events of all scopes after a cursor.
    pub fn after(&self, cursor: Revision) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries[self.entries.partition_point(|it| it.header.revision <= cursor)..].iter()
    }
}
