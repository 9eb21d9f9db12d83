//! Wakes a watch only for events in its scope, and hands them over if it has kept up. So a watch of a
//! quiet folder costs nothing, however busy the rest of the store is.

use std::collections::HashMap;
use std::sync::Arc;

use memhold_core::history::Entry;
use memhold_core::record::{Event, Record};
use memhold_model::{Path, Revision};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::read::WATCH_EVENTS;

/// The latest batch with an event in a scope.
struct Ring {
    /// The scope had no other event after `quiet_since`, up to `last`.
    quiet_since: Revision,
    last: Revision,
    /// Absent if there are too many to hand over at once.
    events: Option<Vec<Arc<Entry>>>,
}

impl Ring {
    fn silent(revision: Revision) -> Self {
        Self { quiet_since: revision, last: revision, events: None }
    }
}

#[derive(Default)]
struct Board {
    /// By the scope's key, without a last `/`.
    bells: HashMap<String, watch::Sender<Ring>>,
    /// How far the log has been looked at.
    through: Revision,
}

#[derive(Clone, Default)]
pub(crate) struct Bells(Arc<Mutex<Board>>);

impl Bells {
    /// Call it for every batch, once it is published.
    pub fn ring(&self, records: &[Arc<Record>], through: Revision) {
        let mut board = self.0.lock();
        let before = std::mem::replace(&mut board.through, through);
        if board.bells.is_empty() || before == through {
            return;
        }
        let mut news: HashMap<&str, Vec<Arc<Entry>>> = HashMap::new();
        for record in records {
            for (index, event) in (0..).zip(&record.events) {
                // A watch ends as soon as its token does.
                if matches!(event, Event::TokensEnded { .. }) {
                    for scope in board.bells.keys() {
                        news.entry(scope).or_default();
                    }
                }
                let paths = event.paths().filter(|_| event.is_watched());
                let scopes = paths.flat_map(|path| path.folder_keys().chain([path.key()]));
                let scopes = scopes.map(|key| key.trim_end_matches('/'));
                let mut entry = None;
                for scope in scopes.filter(|scope| board.bells.contains_key(*scope)) {
                    let entry = entry.get_or_insert_with(|| {
                        Arc::new(Entry {
                            header: record.header.clone(),
                            index,
                            event: event.clone(),
                        })
                    });
                    let events = news.entry(scope).or_default();
                    // Both ends of a move may be in one scope.
                    if events.last().is_none_or(|last| !Arc::ptr_eq(last, entry)) {
                        events.push(entry.clone());
                    }
                }
            }
        }
        for (bell, events) in
            news.into_iter().filter_map(|(scope, events)| Some((board.bells.get(scope)?, events)))
        {
            let events = (events.len() <= WATCH_EVENTS).then_some(events);
            bell.send_modify(|ring| *ring = Ring { quiet_since: ring.last, last: through, events });
        }
    }

    /// Wakes every watch, for the engine has stopped.
    pub fn close(&self) {
        self.0.lock().bells.clear();
    }

    pub fn listen(&self, scope: &Path) -> Bell {
        let (key, mut board) = (scope.key().trim_end_matches('/').to_owned(), self.0.lock());
        let unknown = Ring::silent(board.through);
        let bell = board.bells.entry(key.clone()).or_insert_with(|| watch::Sender::new(unknown));
        Bell { rings: bell.subscribe(), key, bells: self.clone() }
    }
}

pub(crate) struct Bell {
    rings: watch::Receiver<Ring>,
    key: String,
    bells: Bells,
}

impl Bell {
    /// Returns when there may be something in the scope after `cursor`, or the engine has stopped.
    pub async fn past(&mut self, cursor: Revision) {
        let _ = self.rings.wait_for(|ring| ring.last > cursor).await;
    }

    /// The page events in the scope after `cursor` and how far they reach, unless the watch is so far
    /// behind that it must read them from the state.
    pub fn since(&self, cursor: Revision) -> Option<(Vec<Arc<Entry>>, Revision)> {
        let ring = self.rings.borrow();
        if cursor < ring.last {
            let events = ring.events.as_ref().filter(|_| cursor >= ring.quiet_since)?;
            let events = events.iter().filter(|entry| entry.header.revision > cursor);
            return Some((events.cloned().collect(), ring.last));
        }
        drop(ring);
        let board = self.bells.0.lock();
        (cursor >= self.rings.borrow().last).then(|| (Vec::new(), cursor.max(board.through)))
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        let mut board = self.bells.0.lock();
        // Letting go under the lock, so that of two that leave at once, one sees that it is last.
        self.rings = watch::channel(Ring::silent(board.through)).1;
        if board.bells.get(&self.key).is_some_and(watch::Sender::is_closed) {
            board.bells.remove(&self.key);
        }
    }
}
