//! Removes from the log the bytes of text that a purge or retention has made unreadable.
//!
//! The core's `State::purged_texts` says which texts those are. An erasure is logged as finished
//! only when they are also gone from the search index of every live daemon. The call to purge
//! returns after that.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use memhold_core::Result;
use memhold_model::Revision;

use crate::admit::Inbox;
use crate::base::{Publisher, TextStore, Wakeup};
use crate::cluster::Membership;

/// How often the eraser looks whether the other daemons have scrubbed their indexes.
const PEER_POLL: Duration = Duration::from_millis(50);

pub(crate) struct Eraser {
    pub texts: Arc<TextStore>,
    pub published: Arc<Publisher>,
    pub membership: Arc<Membership>,
    pub inbox: Arc<Inbox>,
    pub wakeup: Arc<Wakeup>,
    /// The purges whose bytes are gone from the log, which the log may not say yet.
    pub erased: BTreeSet<Revision>,
}

impl Eraser {
    /// Erases the texts of each pending purge, and returns whether any was pending. Only the leader
    /// may erase from the log, so a follower does nothing.
    pub fn erase_pending(&mut self) -> bool {
        let mut pending = BTreeSet::new();
        if let Ok(latest) = self.published.latest()
            && self.membership.is_deciding()
        {
            pending.extend(latest.state.erasures.pending.all().copied());
        }
        self.erased.retain(|purge| pending.contains(purge));
        for &purge in &pending {
            // An erasure that meets damage does not hold up the others.
            if !self.erased.contains(&purge) && self.erase(purge).is_ok() {
                self.erased.insert(purge);
            }
        }
        !pending.is_empty()
    }

    fn erase(&self, purge: Revision) -> Result<()> {
        let texts = self.published.state()?.purged_texts(purge)?;
        self.texts.erase(&texts)
    }

    /// Has the committer log the erasures that are finished. `scrubbed` is the last purge that is
    /// gone from this daemon's search index.
    pub fn report_finished(&self, scrubbed: Revision) {
        let cluster = &self.membership.cluster;
        cluster.note_scrubbed(scrubbed);
        let status = cluster.status();
        let live = status.others.iter().filter(|other| other.is_live);
        // A heartbeat from before a purge does not show a daemon that has joined just ahead of it.
        let heard = cluster.identity().map_or(scrubbed, |_| scrubbed.min(status.head.revision));
        let everywhere = live.map(|other| other.scrubbed).fold(heard, Revision::min);
        for purge in self.erased.range(..=everywhere) {
            self.inbox.report_erased(*purge);
        }
        if everywhere < scrubbed && !self.erased.is_empty() {
            self.wakeup.within(PEER_POLL);
        }
    }
}
