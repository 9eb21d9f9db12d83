//! The hub, to which the committer announces each batch. It wakes a watch only for events in its
//! scope, and hands them over if the watch has kept up. So a watch of a quiet folder costs nothing,
//! however busy the rest of the store is.
//!
//! The hub holds only each scope's latest batch. A watch that has fallen further behind than that
//! reads from the state, in `pages.rs`.

use std::collections::HashMap;
use std::sync::Arc;

use memhold_core::events::{Event, Record};
use memhold_core::state::Entry;
use memhold_model::{Path, Revision};
use parking_lot::Mutex;
use tokio::sync::watch;

/// A watch's reply takes no new commit past this many events, which with the largest commit on
/// top still fits in a message.
pub(super) const WATCH_EVENTS: usize = 256;

/// The latest batch with an event in a scope.
struct Latest {
    /// The scope had no other event after `quiet_since`, up to `last`.
    quiet_since: Revision,
    last: Revision,
    /// This is `None` if there are too many events to hand over at once.
    events: Option<Vec<Arc<Entry>>>,
}

impl Latest {
    fn silent(revision: Revision) -> Self {
        Self { quiet_since: revision, last: revision, events: None }
    }
}

#[derive(Default)]
struct Scopes {
    /// Each is kept under its scope's key, without a last `/`.
    senders: HashMap<String, watch::Sender<Latest>>,
    /// The last revision that has been announced.
    through: Revision,
}

#[derive(Clone, Default)]
pub(crate) struct WatchHub(Arc<Mutex<Scopes>>);

impl WatchHub {
    /// Call this for every batch, once it is published.
    pub fn announce(&self, records: &[Arc<Record>], through: Revision) {
        let mut watched = self.0.lock();
        let before = std::mem::replace(&mut watched.through, through);
        if watched.senders.is_empty() || before == through {
            return;
        }
        let mut news: HashMap<&str, Vec<Arc<Entry>>> = HashMap::new();
        for record in records {
            for (index, event) in (0..).zip(&record.events) {
                // A watch ends as soon as its token does.
                if matches!(event, Event::TokensEnded { .. }) {
                    for scope in watched.senders.keys() {
                        news.entry(scope).or_default();
                    }
                }
                let paths = event.paths().filter(|_| event.is_watched());
                let scopes = paths.flat_map(|path| path.folder_keys().chain([path.key()]));
                let scopes = scopes.map(|key| key.trim_end_matches('/'));
                let mut entry = None;
                for scope in scopes.filter(|scope| watched.senders.contains_key(*scope)) {
                    let entry = entry.get_or_insert_with(|| {
                        let header = record.header.clone();
                        Arc::new(Entry { header, index, event: event.clone() })
                    });
                    let events = news.entry(scope).or_default();
                    // Both ends of a move may be in one scope.
                    if events.last().is_none_or(|last| !Arc::ptr_eq(last, entry)) {
                        events.push(entry.clone());
                    }
                }
            }
        }
        for (scope, events) in news {
            let Some(sender) = watched.senders.get(scope) else { continue };
            let events = (events.len() <= WATCH_EVENTS).then_some(events);
            sender.send_modify(|latest| {
                *latest = Latest { quiet_since: latest.last, last: through, events }
            });
        }
    }

    /// Wakes every watch, so that each finds out that the engine has stopped.
    pub fn close(&self) {
        self.0.lock().senders.clear();
    }

    pub(super) fn subscribe(&self, scope: &Path) -> Subscription {
        let key = scope.key().trim_end_matches('/').to_owned();
        let mut watched = self.0.lock();
        let unknown = Latest::silent(watched.through);
        let sender =
            watched.senders.entry(key.clone()).or_insert_with(|| watch::Sender::new(unknown));
        Subscription { batches: sender.subscribe(), key, hub: self.clone() }
    }
}

pub(super) struct Subscription {
    batches: watch::Receiver<Latest>,
    key: String,
    hub: WatchHub,
}

impl Subscription {
    /// Returns when there may be something in the scope after `cursor`, or the engine has stopped.
    pub async fn past(&mut self, cursor: Revision) {
        let _ = self.batches.wait_for(|latest| latest.last > cursor).await;
    }

    /// Gives the events in the scope after `cursor`, and the revision that they reach. Gives `None`
    /// if the watch is so far behind that it must read them from the state.
    pub fn since(&self, cursor: Revision) -> Option<(Vec<Arc<Entry>>, Revision)> {
        let latest = self.batches.borrow();
        if cursor < latest.last {
            let events = latest.events.as_ref().filter(|_| cursor >= latest.quiet_since)?;
            let events = events.iter().filter(|entry| entry.header.revision > cursor);
            return Some((events.cloned().collect(), latest.last));
        }
        drop(latest);
        let watched = self.hub.0.lock();
        (cursor >= self.batches.borrow().last).then(|| (Vec::new(), cursor.max(watched.through)))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut watched = self.hub.0.lock();
        // The receiver is dropped under the lock, so that of two watches that end at once, one sees
        // that it is the last.
        self.batches = watch::channel(Latest::silent(watched.through)).1;
        if watched.senders.get(&self.key).is_some_and(watch::Sender::is_closed) {
            watched.senders.remove(&self.key);
        }
    }
}
