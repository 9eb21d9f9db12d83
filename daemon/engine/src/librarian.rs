//! The work that follows the log and reads its text: keeping the search index, and removing the
//! bytes of what was purged. It also saves the read receipts.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use memhold_core::history::Window;
use memhold_core::page::Page;
use memhold_core::table::Order;
use memhold_core::text::Text;
use memhold_core::{Result, State};
use memhold_model::{Path, Reason, Refusal, Revision};
use memhold_search::Index;
use memhold_store::LogId;

use crate::engine::Shared;
use crate::read::unless_lost;
use crate::search::Ready;
use crate::texts::AHEAD_PAGES;

/// One commit of the index takes in about this many pages, or looks through this many events.
const COMMIT_PAGES: usize = 10_000;
const COMMIT_EVENTS: usize = 500_000;
/// How often it looks whether another daemon, or this one's committer, has got far enough.
const PEER_POLL: Duration = Duration::from_millis(50);

pub struct Librarian {
    shared: Arc<Shared>,
    folder: PathBuf,
    log: LogId,
    index: Option<Index>,
    /// Purges whose bytes are gone, which the log may not say yet.
    erased: BTreeSet<Revision>,
    /// The last purge that is known to be gone from the index.
    scrubbed: Revision,
}

fn failed(error: memhold_search::Error) -> Refusal {
    tracing::error!("{error}");
    Refusal::new(Reason::Other, "the daemon cannot write its search index")
        .with_hint("see the daemon's output, and check its disk; grep needs no index")
}

impl Librarian {
    pub(crate) fn new(shared: Arc<Shared>, folder: PathBuf) -> Self {
        let log = shared.log.head().log;
        Self { shared, folder, log, index: None, erased: BTreeSet::new(), scrubbed: Revision(0) }
    }

    /// Runs until the committer is gone.
    pub(crate) fn run(mut self) {
        while self.shared.desk.wait() {
            self.step();
        }
        self.shared.receipts.save();
    }

    /// Does all that is owed. What fails is tried again a little later.
    pub fn step(&mut self) {
        self.shared.receipts.save();
        let purges = self.shared.state().map(|state| {
            (state.erasures.all().copied().collect(), state.last_purge.get([]).copied())
        });
        let (mut purges, last_purge): (BTreeSet<_>, _) = purges.unwrap_or_default();
        // The log is the leader's to erase from. Each daemon scrubs its own index.
        purges.retain(|_| self.shared.leads());
        self.erased.retain(|purge| purges.contains(purge));
        // One that meets damage does not hold up the others.
        let done = purges.difference(&self.erased).filter(|purge| self.erase(**purge).is_ok());
        self.erased.extend(done.copied().collect::<Vec<_>>());

        let last_purge = last_purge.unwrap_or_default();
        // tantivy can panic on a damaged file.
        let indexed = catch_unwind(AssertUnwindSafe(|| self.update(last_purge)));
        let indexed =
            indexed.unwrap_or_else(|_| Err(self.shared.desk.failed("the search index panicked")));
        if let Err(failure) = indexed {
            self.index = None;
            // On a full disk there is no room to merge, but the index can always be made again.
            if self.scrubbed < last_purge
                && failure.reason != Reason::Unavailable
                && Index::remove(&self.folder).is_ok()
            {
                self.scrubbed = last_purge;
            }
            self.shared.desk.ready.send_modify(|ready| ready.failure = Some(failure));
        }

        let everywhere = self.scrubbed_everywhere();
        self.erased.range(..=everywhere).for_each(|purge| self.shared.inbox.report_erased(*purge));
        if everywhere < self.scrubbed && !self.erased.is_empty() {
            self.shared.desk.call_within(PEER_POLL);
        } else if self.index.is_none() || !purges.is_empty() {
            self.shared.desk.call_later();
        }
    }

    /// The last purge that is gone from the folder of every live daemon.
    fn scrubbed_everywhere(&self) -> Revision {
        let Some(log) = &self.shared.postgres else { return self.scrubbed };
        log.note_scrubbed(self.scrubbed);
        let standing = log.standing();
        let live = standing.others.iter().filter(|other| other.is_live);
        live.map(|other| other.scrubbed).fold(self.scrubbed, Revision::min)
    }

    fn erase(&self, purge: Revision) -> Result<()> {
        let texts = self.shared.state()?.purged_texts(purge)?;
        self.shared.log.erase_texts(&texts)?;
        texts.into_iter().for_each(|text| self.shared.texts.forget(text));
        Ok(())
    }

    fn open(&mut self) -> Result<Index> {
        let is_damaged = self.shared.desk.is_damaged.swap(false, Relaxed);
        if let Some(index) = self.index.take().filter(|_| !is_damaged) {
            return Ok(index);
        }
        let has_one = self.folder.exists();
        match (has_one && !is_damaged).then(|| Index::open(self.folder.clone(), self.log)) {
            Some(Ok(index)) if self.shared.state()?.has_revision(index.reached)? => {
                return Ok(index);
            }
            _ if has_one => tracing::warn!("rebuilding the search index from the log"),
            _ => {}
        }
        self.shared.desk.ready.send_replace(Ready::default());
        Index::create(self.folder.clone(), self.log).map_err(failed)
    }

    fn update(&mut self, last_purge: Revision) -> Result<()> {
        let (mut index, target) = (self.open()?, self.shared.state()?.revision());
        self.scrubbed = self.scrubbed.max(index.scrubbed);
        while index.reached < target {
            let (paths, reached) = changed_paths(&self.shared.state()?, index.reached, target)?;
            for part in Vec::from_iter(&paths).chunks(AHEAD_PAGES) {
                self.take_in(&mut index, part, reached, target)?;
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
        if !self.shared.desk.is_closed() {
            self.shared.desk.ready.send_replace(ready);
        }
        self.index = Some(index);
        Ok(())
    }

    /// Indexes what is at each path now, unless this round will come to the path again.
    fn take_in(
        &self,
        index: &mut Index,
        paths: &[&Path],
        reached: Revision,
        target: Revision,
    ) -> Result<()> {
        let (state, mut pages) = (self.shared.state()?, Vec::new());
        for path in paths {
            match state.pages.get(path.key())? {
                Some(page) if page.revision > reached && page.revision <= target => {}
                Some(page) => pages.push(page),
                None => index.forget(path).map_err(failed)?,
            }
        }
        self.shared.texts.read_ahead(pages.iter().map(|page| &page.content));
        pages.iter().try_for_each(|page| {
            let text = self.text(&state, page)?;
            index
                .put(&page.path, page.revision, text.as_deref().map(String::as_str))
                .map_err(failed)
        })
    }

    fn text(&self, state: &State, page: &Page) -> Result<Option<Text>> {
        let read = state.read(&self.shared.texts, page);
        let is_erased = read.as_ref().is_err_and(|why| why.reason == Reason::Erased);
        let Some(log) = self.shared.postgres.as_ref().filter(|_| is_erased) else {
            return unless_lost(read);
        };
        // The leader may have moved it to a copy that this daemon has yet to hear of.
        let needed = log.confirm_now()?.head.revision;
        while self.shared.state()?.revision() < needed {
            std::thread::sleep(PEER_POLL);
        }
        unless_lost(self.shared.state()?.read(&self.shared.texts, page))
    }
}

/// The paths at which pages changed after `since`, and the revision up to which it looked.
fn changed_paths(
    state: &State,
    since: Revision,
    until: Revision,
) -> Result<(BTreeSet<Path>, Revision)> {
    const COMMIT_BYTES: usize = 64 << 20;
    let (mut paths, mut seen, mut bytes) = (BTreeSet::new(), since, 0);
    for (scanned, entry) in state.entries(Window::new(since, until), Order::Ascending).enumerate() {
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
    Ok((paths, until))
}
