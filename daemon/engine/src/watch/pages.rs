//! A watch, which sends every page event in its scope once, in order, and in whole commits.
//!
//! The hub gives it the events. If it has kept up they come from `recent.rs`, and if it has fallen
//! behind, from a stretch of the history. No event is ever removed from that, so there is no such
//! thing as too far behind. A cursor is refused, with `RESYNC`, only if it is not from this store's
//! history, or is from before a restore.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use memhold_core::Result;
use memhold_core::rules::Rights;
use memhold_core::state::Entry;
use memhold_model::{Path, Revision, limits};
use tokio::time::{sleep, timeout};

use super::Stream;
use super::hub::{News, Subscription, WatchHub};
use super::outlet::Outlet;
use crate::admit::{Account, Lane, Part};
use crate::read::{Scope, VisibleEvent};

/// The room that a watch waits for, when its agent has too many replies unsent.
const REPLY_BYTES: usize = 64 << 10;

pub struct Watch {
    stream: Stream,
    account: Arc<Account>,
    subscription: Subscription,
    scope: Scope,
    /// How long it lets events gather before its next reply.
    rest: Duration,
}

impl Watch {
    pub(crate) fn new(
        stream: Stream,
        hub: Arc<WatchHub>,
        path: Path,
        since: Option<Revision>,
        outlet: Outlet,
    ) -> Result<Self> {
        let glance = stream.glance()?;
        let cursor = since.unwrap_or(glance.revision());
        glance.check_cursor(cursor)?;
        let account = stream.reads.accounts.of(&stream.caller.actor.agent, Lane::Ordinary);
        let scope = Scope::new(path);
        let subscription = Subscription::new(hub, account.clone(), &scope, cursor, outlet);
        drop(glance);
        Ok(Self { stream, account, subscription, scope, rest: Duration::ZERO })
    }

    /// Gives whole commits, or none as a progress mark, and the revision up to which all has been
    /// given.
    pub async fn next(&mut self) -> Result<(Vec<VisibleEvent>, Revision)> {
        if !self.rest.is_zero() {
            sleep(take(&mut self.rest)).await;
        }
        loop {
            self.subscription.turn().await;
            let (mut has_room, mut _room) = (self.account.has_room(Part::Unsent, 0), None);
            if !has_room {
                let room = self.account.wait_for(Part::Unsent, REPLY_BYTES);
                _room = timeout(limits::PROGRESS_INTERVAL, room).await.ok();
                has_room = _room.is_some();
            }
            // A progress mark from a daemon that is cut off would keep its reader from trying another.
            self.stream.membership.check_in_touch()?;
            let News { entries, through, owes_mark, rest } =
                self.subscription.take(&self.scope, has_room)?;
            // The rights are taken second, so that they are no older than the events.
            let glance = self.stream.glance()?;
            let rights = glance.rights()?;
            let mut events = Vec::new();
            for entry in entries {
                events.extend(self.show(entry, rights)?);
            }
            if owes_mark || !events.is_empty() {
                self.rest = rest;
                return Ok((events, through));
            }
        }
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
