//! The search indexer, which the background thread runs. It indexes the latest version of each page
//! that has changed.
//!
//! The revision that it has reached is stored in the index's own commit, so a start goes on from
//! there. An index that is missing or damaged is made again from the log. After a purge it scrubs
//! the index, which means writing again every segment that still holds a deleted page's words.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use memhold_core::Result;
use memhold_core::events::{Page, Text};
use memhold_core::state::{State, Window};
use memhold_core::tables::Order;
use memhold_model::{Path, Reason, Refusal, Revision};
use memhold_search::Index;
use memhold_store::{Cluster, LogId};

use super::requests::{IndexRequests, Ready};
use crate::base::{AHEAD_PAGES, Publisher, TextStore, Wakeup, unless_lost};

/// One commit of the index takes in about this many pages, or looks through this many events.
const COMMIT_PAGES: usize = 10_000;
const COMMIT_EVENTS: usize = 500_000;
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
    pub index: Option<Index>,
    /// The last purge that is known to be gone from the index.
    pub scrubbed: Revision,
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

    fn open(&mut self) -> Result<Index> {
        let is_damaged = self.requests.is_damaged.swap(false, Relaxed);
        if let Some(index) = self.index.take().filter(|_| !is_damaged) {
            return Ok(index);
        }
        if self.folder.exists() {
            if !is_damaged
                && let Ok(index) = Index::open(self.folder.clone(), self.log_id)
                && self.published.latest()?.state.history.has_revision(index.reached)?
            {
                return Ok(index);
            }
            tracing::warn!("rebuilding the search index from the log");
        }
        self.requests.ready.send_replace(Ready::default());
        Index::create(self.folder.clone(), self.log_id).map_err(failed)
    }

    fn update(&mut self, last_purge: Revision) -> Result<()> {
        let mut index = self.open()?;
        let target = self.published.latest()?.state.revision();
        self.scrubbed = self.scrubbed.max(index.scrubbed);
        while index.reached < target {
            let behind = Window::new(index.reached, target);
            let (paths, reached) = changed_paths(&self.published.state()?, behind)?;
            for part in Vec::from_iter(&paths).chunks(AHEAD_PAGES) {
                self.take_in(&mut index, part, Window::new(reached, target))?;
            }
            if paths.is_empty() {
                index.reached = reached;
            } else {
                index.commit(reached).map_err(failed)?;
            }
        }
        if index.scrubbed < last_purge {
            index.scrub(last_purge).map_err(failed)?;
            self.scrubbed = last_purge;
        }
        let ready = Ready { snapshot: Some(index.snapshot()), reached: target, failure: None };
        if !self.wakeup.is_closed() {
            self.requests.ready.send_replace(ready);
        }
        self.index = Some(index);
        Ok(())
    }

    /// Indexes what is at each path now, unless it changed in the stretch that is still `ahead` of
    /// this round, which will come to the path again.
    fn take_in(&self, index: &mut Index, paths: &[&Path], ahead: Window) -> Result<()> {
        let state = self.published.state()?;
        let (reached, target) = (ahead.after.revision, ahead.before.revision);
        let mut pages = Vec::new();
        for path in paths {
            match state.pages.get(path)? {
                Some(page) if page.revision > reached && page.revision <= target => {}
                Some(page) => pages.push(page),
                None => index.forget(path).map_err(failed)?,
            }
        }
        self.texts.read_ahead(pages.iter().map(|page| &page.content));
        for page in &pages {
            let text = self.text(&state, page)?;
            let text = text.as_deref().map(String::as_str);
            index.put(&page.path, page.revision, text).map_err(failed)?;
        }
        Ok(())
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

/// Finds the paths at which pages changed in a window, as many as suit one commit of the index.
/// Also returns the revision up to which it looked.
fn changed_paths(state: &State, window: Window) -> Result<(BTreeSet<Path>, Revision)> {
    const COMMIT_BYTES: usize = 64 << 20;
    let (mut paths, mut seen, mut bytes) = (BTreeSet::new(), window.after.revision, 0);
    for (scanned, entry) in state.history.entries(window, Order::Ascending).enumerate() {
        let entry = entry?;
        let is_full =
            paths.len() >= COMMIT_PAGES || bytes >= COMMIT_BYTES || scanned >= COMMIT_EVENTS;
        if is_full && entry.header.revision > seen {
            return Ok((paths, seen));
        }
        seen = entry.header.revision;
        let Some(event) = entry.event.page() else { continue };
        for path in entry.event.paths() {
            bytes += if paths.insert(path.clone()) { event.page.content.size as usize } else { 0 };
        }
    }
    Ok((paths, window.before.revision))
}
