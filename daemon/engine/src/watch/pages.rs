//! A watch, which sends every page event in its scope once, in order, and in whole commits.
//!
//! `Watch::read` decides between the two ways to the next events. A watch that has kept up takes
//! them from the hub. One that has fallen behind reads them from the state, a bounded stretch at a
//! time, until it has caught up. No event is ever removed, so there is no such thing as too far
//! behind. A cursor is refused, with `RESYNC`, only if it is not from this store's history, or is
//! from before a restore.

use std::sync::Arc;

use memhold_core::Result;
use memhold_core::rules::Rights;
use memhold_core::state::{Entry, Window};
use memhold_core::tables::Order;
use memhold_model::{Path, Revision};
use tokio::task::yield_now;

use super::Stream;
use super::hub::{Subscription, WATCH_EVENTS, WatchHub};
use crate::read::{Scope, View, VisibleEvent};

/// A watch reads on the thread that serves calls, so each turn is kept short.
const WATCH_SCAN_ROWS: usize = 2048;

pub struct Watch {
    stream: Stream,
    subscription: Subscription,
    scope: Scope,
    cursor: Revision,
}

impl Watch {
    pub(crate) fn new(
        stream: Stream,
        hub: &WatchHub,
        path: Path,
        since: Option<Revision>,
    ) -> Result<Self> {
        let subscription = hub.subscribe(&path);
        let view = stream.view()?;
        let cursor = since.unwrap_or(view.revision());
        view.state().history.check_cursor(cursor)?;
        Ok(Self { stream, subscription, scope: Scope::new(path), cursor })
    }

    /// Gives whole commits, or none as a progress mark, and the revision up to which all has been
    /// given.
    pub async fn next(&mut self) -> Result<(Vec<VisibleEvent>, Revision)> {
        loop {
            let is_time = self.stream.wait(self.subscription.past(self.cursor)).await?;
            let events = self.read()?;
            if is_time || !events.is_empty() {
                return Ok((events, self.cursor));
            }
            // A long stretch with nothing to send must not hold up the thread.
            yield_now().await;
        }
    }

    fn read(&mut self) -> Result<Vec<VisibleEvent>> {
        let handed = self.subscription.since(self.cursor);
        // The view is taken second, so that its rights are no older than the events.
        let view = self.stream.view()?;
        let Some((entries, until)) = handed else { return self.catch_up(&view) };
        let rights = view.rights()?;
        let mut events = Vec::new();
        for entry in entries {
            events.extend(self.show(entry, rights)?);
        }
        self.cursor = until;
        Ok(events)
    }

    /// Reads the next whole commits after the cursor from the state.
    fn catch_up(&mut self, view: &View) -> Result<Vec<VisibleEvent>> {
        let (state, rights) = (view.state(), view.rights()?);
        let (mut events, mut seen) = (Vec::new(), self.cursor);
        let window = Window::new(self.cursor, state.revision());
        for (scanned, entry) in state.history.entries(window, Order::Ascending).enumerate() {
            let entry = entry?;
            if entry.header.revision > seen
                && (events.len() >= WATCH_EVENTS || scanned >= WATCH_SCAN_ROWS)
            {
                break;
            }
            seen = entry.header.revision;
            if entry.event.is_watched() && entry.event.paths().any(|path| self.scope.covers(path)) {
                events.extend(self.show(entry, rights)?);
            }
        }
        self.cursor = seen;
        Ok(events)
    }

    /// Gives as much of an event as the caller may see, if that part is in the scope.
    fn show(&self, entry: Arc<Entry>, rights: Rights<'_>) -> Result<Option<VisibleEvent>> {
        // A proposal is news only to the page's owner.
        let is_page_event = entry.event.page().is_some();
        let shown = VisibleEvent::where_allowed(entry, |path| {
            if is_page_event { rights.reads(path) } else { rights.owns(path) }
        })?;
        Ok(shown.filter(|shown| shown.paths().any(|path| self.scope.covers(path))))
    }
}
