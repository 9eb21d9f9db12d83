//! Everything that is derived from the log, as of one revision.
//!
//! [`State`] is made of parts. Each part has a file, owns its tables, and answers the questions
//! that need only them. The few questions that need several parts are in this file, `text.rs` and
//! `purged.rs`. Nothing here checks a right or decides a request; that is for the rules.
//!
//! The state changes only through [`State::apply`], in a commit and in replay alike.

mod agent;
mod apply;
mod erasure;
mod event_index;
mod folder;
mod history;
mod lease;
mod owner;
mod page;
mod pool;
mod promotion;
mod proposal;
mod purged;
mod request;
mod source;
mod text;
mod version_walk;
mod versions;

use std::sync::Arc;
use std::time::Duration;

use memhold_model::{AgentName, Fence, Path, Revision};
use minicbor::{Decode, Encode};

pub use self::agent::{Agent, Agents, TokenRow};
pub use self::erasure::{Erasures, LastRound, Purge};
pub use self::event_index::IndexTerm;
pub use self::folder::Folders;
pub use self::history::{Entries, Entry, History, LastJump, Window};
pub use self::lease::{Leases, LiveLease};
pub use self::owner::{Assignment, Owners};
pub use self::page::{Departure, PageTable, Pages};
pub use self::pool::{Counts, Pool, WorkRow};
pub use self::promotion::{Promoted, Promotions};
pub use self::proposal::{Decided, Ending, Proposal, Proposals};
pub use self::request::{Remembered, Requests};
pub use self::source::{SourceChunk, Sources};
pub use self::text::Texts;
pub use self::version_walk::{Difference, VersionWalk};
use crate::events::{Event, Page, Source, Timestamp};
use crate::tables::{Result, StoredRows, Table};

/// Where the last record left the counter and the clocks.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Reached {
    #[n(0)]
    pub revision: Revision,
    #[n(1)]
    pub time: Timestamp,
    #[n(2)]
    pub uptime: Duration,
    /// The number of pages that exist.
    #[n(3)]
    pub pages: u64,
}

/// Declares the state with its parts, so that a new part cannot be left out of a checkpoint.
macro_rules! state {
    ($($part:ident: $type:ty,)*) => {
        /// The state as of one revision. A clone is cheap, and is not affected by later records.
        #[derive(Clone, Default)]
        pub struct State {
            pub reached: Reached,
            $(pub $part: $type,)*
        }

        impl State {
            pub fn tables(&self) -> Vec<&dyn Table> {
                [$(self.$part.tables(),)*].concat()
            }

            fn tables_mut(&mut self) -> impl Iterator<Item = &mut dyn Table> {
                [$(self.$part.tables_mut(),)*].into_iter().flatten()
            }
        }
    };
}

state! {
    agents: Agents,
    erasures: Erasures,
    folders: Folders,
    history: History,
    leases: Leases,
    owners: Owners,
    pages: Pages,
    pool: Pool,
    promotions: Promotions,
    proposals: Proposals,
    requests: Requests,
    sources: Sources,
}

impl State {
    /// Raise this whenever a table's name, key or row changes, unless a row only gains an optional
    /// field that replay would leave empty. The request window, the event index and the periods are
    /// all in keys. Stored tables of another version are rebuilt from the log.
    pub const SCHEMA: u32 = 10;

    /// Opens the state that a checkpoint stored.
    pub fn load(stored: &Arc<dyn StoredRows>, reached: Reached) -> Result<Self> {
        let mut state = Self { reached, ..Self::default() };
        state.history.revision = reached.revision;
        state.history.time = reached.time;
        state.history.stored = reached.revision;
        for table in state.tables_mut() {
            table.rebase(stored, true);
            table.load()?;
        }
        Ok(state)
    }

    pub fn revision(&self) -> Revision {
        self.reached.revision
    }

    /// Freezes every table for a checkpoint, as [`Table::freeze`] describes.
    pub fn freeze(&mut self) {
        self.history.frozen = self.revision();
        self.tables_mut().for_each(Table::freeze);
    }

    /// Points every table at a new view of the stored rows, as [`Table::rebase`] describes.
    pub fn rebase(&mut self, stored: &Arc<dyn StoredRows>, has_frozen: bool) {
        if has_frozen {
            self.history.stored = self.history.frozen;
        }
        for table in self.tables_mut() {
            table.rebase(stored, has_frozen);
        }
    }

    /// Returns the assignment that decides who owns a path.
    pub fn assignment(&self, path: &Path) -> Result<Option<Assignment>> {
        let own = if path.is_folder() { None } else { self.owners.by_path.get(path)? };
        // Work that waits, or has failed, does not belong even to the owner of its folder.
        if own.is_none() && self.pool.unfinished(path)?.is_some() {
            return Ok(None);
        }
        Ok(own.as_deref().or_else(|| self.owners.folders_above(path).next()).cloned())
    }

    pub fn owner(&self, path: &Path) -> Result<Option<AgentName>> {
        Ok(self.assignment(path)?.map(|assignment| assignment.owner))
    }

    /// Says whether a page that has no owner is one that any writer may take. It is if it came to its path
    /// by a proposal that asked for that.
    pub fn is_unclaimed(&self, path: &Path) -> Result<bool> {
        let Some(page) = self.pages.get(path)? else { return Ok(false) };
        let arrival = self.history.last_change(path, page.arrived)?;
        let Some(id) = arrival.and_then(|entry| entry.event.page()?.proposal) else {
            return Ok(false);
        };
        Ok(self.proposals.by_id.get(id)?.is_some_and(|proposal| proposal.filing.leaves_unclaimed))
    }

    /// Returns the page that a version is of, as it is now and wherever it has moved, or `None` if
    /// it is deleted.
    pub fn current_version(&self, mut known: Page) -> Result<Option<Page>> {
        let id = known.id;
        let is_its = |entry: &Arc<Entry>| entry.event.page().is_some_and(|it| it.page.id == id);
        let history = &self.history;
        loop {
            if let Some(here) = self.pages.get(&known.path)?.filter(|here| here.id == id) {
                return Ok(Some(Page::clone(&here)));
            }
            let Some(left) = self.pages.departures.get(&known.path)? else { return Ok(None) };
            // The page is mostly the last to have left the path, which spares a walk through its
            // versions.
            let mut last = history.last_change(&known.path, left.revision)?.filter(is_its);
            if last.is_none()
                && let Some(first) =
                    history.last_change(&known.path, known.revision)?.filter(is_its)
            {
                last = history.versions_from(first).try_fold(None, |_, next| next.map(Some))?;
            }
            match last.as_ref().and_then(|last| last.event.page()) {
                Some(event) if event.page.revision > known.revision => known = event.page.clone(),
                _ => return Ok(None),
            }
        }
    }

    /// Returns where the page that was at one of a proposal's paths is now, if it has moved since
    /// the filing.
    pub fn moved_since(&self, path: &Path, proposal: Revision) -> Result<Option<Path>> {
        if self.pages.departures.get(path)?.is_none_or(|left| left.revision < proposal) {
            return Ok(None);
        }
        let Some(then) = self.history.page_at(path, proposal)? else { return Ok(None) };
        Ok(self.current_version(then)?.map(|now| now.path).filter(|now| now != path))
    }

    /// Returns the path of the live lease that has this fence.
    pub fn leased_with(&self, fence: Fence) -> Result<Option<Path>> {
        // A fence is the revision that granted the lease, where at most an assignment comes first.
        for entry in self.history.entries_of(Revision(fence.0)).take(2) {
            if let Event::LeaseGranted(lease) = &entry?.event {
                let live = self.leases.get(&lease.path).filter(|live| live.fence == fence);
                return Ok(live.map(|live| live.path.clone()));
            }
        }
        Ok(None)
    }

    /// Says whether the source has neither grown nor been erased since this copy of it was taken.
    pub fn source_is_unchanged(&self, source: &Source) -> Result<bool> {
        let now = self.sources.by_id.get(source.id)?;
        Ok(now.is_some_and(|now| now.turns == source.turns) && !self.erasures.is_purged(source.id))
    }
}
