//! The search indexer, which the background thread runs. It indexes the latest version of each page
//! that has changed.
//!
//! It takes pages out of the log's order, as `turns.rs` chooses. So each commit of the index stores
//! the revision before the oldest change that is left, and a start goes on from there. An index
//! that is missing or damaged is made again from the log. After a purge it scrubs the index, which
//! means writing again every segment that still holds a deleted page's words.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use memhold_core::Result;
use memhold_core::events::{Page, Text};
use memhold_core::state::State;
use memhold_model::{Reason, Refusal, Revision};
use memhold_search::Index;
use memhold_store::{Cluster, LogId};

use super::requests::{IndexRequests, Ready};
use super::stale::Stale;
use super::turns::{Kind, Turn, Turns};
use crate::base::{AHEAD_PAGES, Publisher, TextStore, Wakeup, unless_lost};

/// How often a scrub looks whether it can go on, and whether a search waits.
const SCRUB_POLL: Duration = Duration::from_millis(2);
/// How often a follower looks whether its committer has caught up.
const POLL: Duration = Duration::from_millis(50);

pub(crate) struct SearchIndexer {
    pub requests: Arc<IndexRequests>,
    pub published: Arc<Publisher>,
    pub texts: Arc<TextStore>,
    pub cluster: Arc<dyn Cluster>,
    pub wakeup: Arc<Wakeup>,
    pub folder: PathBuf,
    pub log_id: LogId,
    /// This is `None` at first, and after a failure.
    pub index: Option<OpenIndex>,
    pub turns: Turns,
    /// The last purge that is known to be gone from the index.
    pub scrubbed: Revision,
}

pub(crate) struct OpenIndex {
    index: Index,
    stale: Stale,
}

fn failed(error: memhold_search::Error) -> Refusal {
    tracing::error!("{error}");
    Refusal::new(Reason::Other, "the daemon cannot write its search index")
        .with_hint("see the daemon's output, and check its disk; grep needs no index")
}

impl SearchIndexer {
    /// Brings the index up to the published state. What fails is tried again a little later.
    pub fn step(&mut self) {
        let last_purge =
            self.published.state().map(|state| state.erasures.last_purge()).unwrap_or_default();
        let requests = self.requests.clone();
        let Err(failure) = requests.catch_panic(|| self.update(last_purge)) else { return };
        self.index = None;
        // On a full disk there is no room to merge, but the index can always be made again.
        if self.scrubbed < last_purge
            && failure.reason != Reason::Unavailable
            && Index::remove(&self.folder).is_ok()
        {
            self.scrubbed = last_purge;
        }
        self.requests.ready.send_modify(|ready| ready.failure = Some(failure));
        self.wakeup.later();
    }

    fn open(&mut self) -> Result<OpenIndex> {
        let is_damaged = self.requests.is_damaged.swap(false, Relaxed);
        if let Some(open) = self.index.take().filter(|_| !is_damaged) {
            return Ok(open);
        }
        self.turns.start_again();
        let index = self.open_files(is_damaged)?;
        Ok(OpenIndex { stale: Stale::after(index.reached), index })
    }

    fn open_files(&self, is_damaged: bool) -> Result<Index> {
        if self.folder.exists() {
            if !is_damaged
                && let Ok(index) = Index::open(self.folder.clone(), self.log_id)
                && self.published.latest()?.state.history.has_revision(index.seen)?
            {
                return Ok(index);
            }
            tracing::warn!("rebuilding the search index from the log");
        }
        self.requests.ready.send_replace(Ready::default());
        Index::create(self.folder.clone(), self.log_id).map_err(failed)
    }

    fn update(&mut self, last_purge: Revision) -> Result<()> {
        let mut open = self.open()?;
        let target = self.published.latest()?.state.revision();
        open.stale.target = target;
        self.scrubbed = self.scrubbed.max(open.index.scrubbed);
        // A search that is not served by the end came after the start, and has asked for a round.
        self.take_turn(&mut open, Kind::Quick)?;
        while open.index.reached < target {
            // A long round must not keep a damaged index in use.
            if self.requests.is_damaged.load(Relaxed) {
                return Ok(());
            }
            self.take_turn(&mut open, Kind::Full)?;
            self.take_turn(&mut open, Kind::Quick)?;
        }
        if open.index.scrubbed < last_purge {
            self.scrub(&mut open, last_purge)?;
        }
        self.index = Some(open);
        Ok(())
    }

    /// The index must have reached the purge, so that the earlier versions are deleted in it.
    fn scrub(&mut self, open: &mut OpenIndex, purge: Revision) -> Result<()> {
        let mut scrub = open.index.begin_scrub(purge).map_err(failed)?;
        while !open.index.continue_scrub(&mut scrub).map_err(failed)? {
            if self.turns.has_waiters() {
                self.take_turn(open, Kind::Full)?;
            }
            if self.requests.waits.lock().is_empty() {
                std::thread::sleep(SCRUB_POLL);
            } else {
                self.take_turn(open, Kind::Quick)?;
            }
        }
        self.scrubbed = purge;
        self.publish(open);
        Ok(())
    }

    fn take_turn(&mut self, open: &mut OpenIndex, kind: Kind) -> Result<()> {
        // The waits are taken first, so that the state has all that they need.
        self.turns.admit(std::mem::take(&mut *self.requests.waits.lock()));
        let state = loop {
            let state = self.published.state()?;
            if open.stale.scan(&state)? {
                break state;
            }
        };
        self.publish(open);
        let turn = self.turns.next(kind, &state, &mut open.stale)?;
        if self.take_in(&mut open.index, &state, &turn)? {
            open.index.commit(open.stale.reached(), state.revision()).map_err(failed)?;
        }
        self.publish(open);
        Ok(())
    }

    /// Shows readers what is committed, and lets those go on who need no more.
    fn publish(&mut self, open: &mut OpenIndex) {
        let (snapshot, reached) = (open.index.snapshot(), open.stale.reached());
        open.index.reached = reached;
        self.turns.release(&open.stale, &snapshot);
        if !self.wakeup.is_closed() {
            self.requests.ready.send_replace(Ready {
                snapshot: Some(snapshot),
                reached,
                failure: None,
            });
        }
    }

    /// Returns whether there is anything to commit.
    fn take_in(&self, index: &mut Index, state: &State, turn: &Turn) -> Result<bool> {
        for path in &turn.gone {
            index.forget(path).map_err(failed)?;
        }
        let mut pages = Vec::new();
        for page in &turn.pages {
            // It may have been indexed ahead of its turn, before a restart or a joining of ranges.
            if !index.has(&page.path, page.revision).map_err(failed)? {
                pages.push(page);
            }
        }
        for part in pages.chunks(AHEAD_PAGES) {
            self.texts.read_ahead(part.iter().map(|page| &page.content));
            for page in part {
                let text = self.text(state, page)?;
                let text = text.as_deref().map(String::as_str);
                index.put(&page.path, page.revision, text).map_err(failed)?;
            }
        }
        Ok(!pages.is_empty() || !turn.gone.is_empty())
    }

    fn text(&self, state: &State, page: &Page) -> Result<Option<Text>> {
        let read = state.read(&*self.texts, page);
        let is_erased = read.as_ref().is_err_and(|why| why.reason == Reason::Erased);
        if !is_erased || self.cluster.identity().is_none() {
            return unless_lost(read);
        }
        // The leader may have moved the text to a copy that this daemon has yet to hear of.
        let needed = self.cluster.confirm_now()?.head.revision;
        while self.published.latest()?.state.revision() < needed {
            std::thread::sleep(POLL);
        }
        unless_lost(self.published.latest()?.state.read(&*self.texts, page))
    }
}
