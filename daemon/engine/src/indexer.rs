//! Writes frozen rows to the tables, off the commit path. Each write is a checkpoint: a start
//! replays only the log that follows it.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use memhold_core::{Cold, State};
use memhold_store::{Head, Tables};

use crate::engine::Shared;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// A state whose frozen rows are to be stored, and the batch that it has reached.
pub(crate) struct Flush {
    pub state: State,
    pub head: Head,
}

pub(crate) enum Chore {
    Flush(Flush),
    /// Rows that are stored. Freeing them takes milliseconds, which the committer cannot spare.
    Free(State),
}

pub(crate) enum Report {
    Stored(Arc<dyn Cold>),
    /// The write will be tried again. It may have been stored after all, so readers move to a new view.
    Failed(Option<Arc<dyn Cold>>),
}

pub struct Indexer {
    pub(crate) shared: Arc<Shared>,
    pub(crate) tables: Tables,
    pub(crate) chores: Receiver<Chore>,
    pub(crate) unfinished: Option<Flush>,
}

impl Indexer {
    /// Tries the flush that is waiting, if there is one, and returns whether there was.
    pub fn step(&mut self) -> bool {
        while let Ok(chore) = self.chores.try_recv() {
            self.take(chore);
        }
        let Some(flush) = self.unfinished.take() else { return false };
        let report =
            match self.tables.write(&flush.state, flush.head).and_then(|()| self.tables.view()) {
                Ok(view) => {
                    drop(flush);
                    Report::Stored(view)
                }
                Err(error) => {
                    tracing::error!(
                        "{error}; the log is unharmed, and the write will be tried again"
                    );
                    self.unfinished = Some(flush);
                    Report::Failed(self.tables.view().ok())
                }
            };
        self.shared.inbox.report(report);
        true
    }

    fn take(&mut self, chore: Chore) {
        match chore {
            Chore::Flush(flush) => self.unfinished = Some(flush),
            Chore::Free(state) => drop(state),
        }
    }

    /// Runs until the committer is gone.
    pub(crate) fn run(mut self) {
        loop {
            let next = match self.unfinished {
                Some(_) => self.chores.recv_timeout(RETRY_INTERVAL),
                None => self.chores.recv().map_err(RecvTimeoutError::from),
            };
            match next {
                Ok(chore) => self.take(chore),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            self.step();
        }
    }
}

/// The committer's side: when to freeze, and whether the indexer keeps up.
pub(crate) struct Backlog {
    chores: Sender<Chore>,
    /// Events since the last freeze, and the uptime of the first.
    events: usize,
    since: Option<Duration>,
    is_flushing: bool,
    pub is_failing: bool,
}

impl Backlog {
    /// A flush begins at this many events, or this long after the first.
    pub const EVENTS: usize = 16_384;
    const DELAY: Duration = Duration::from_secs(1);
    /// With this many events behind an unfinished flush, requests wait, which bounds memory.
    const MAX_EVENTS: usize = 2 * Self::EVENTS;

    pub fn new(chores: Sender<Chore>) -> Self {
        Self { chores, events: 0, since: None, is_flushing: false, is_failing: false }
    }

    pub fn add(&mut self, events: usize, uptime: Duration) {
        self.events += events;
        self.since.get_or_insert(uptime);
    }

    /// For when the uptime has been set.
    pub fn count_from(&mut self, uptime: Duration) {
        self.since = self.since.and(Some(uptime));
    }

    pub fn is_too_long(&self) -> bool {
        self.is_flushing && self.events >= Self::MAX_EVENTS
    }

    pub fn is_flushing(&self) -> bool {
        self.is_flushing
    }

    /// The uptime at which the next flush should begin.
    pub fn due(&self) -> Option<Duration> {
        let since = self.since.filter(|_| !self.is_flushing)?;
        Some(if self.events >= Self::EVENTS { since } else { since + Self::DELAY })
    }

    pub fn flush(&mut self, state: &mut State, head: Head) {
        state.freeze();
        (self.events, self.since, self.is_flushing) = (0, None, true);
        // Without an indexer the rows stay in memory, and requests are soon refused.
        self.is_failing =
            self.chores.send(Chore::Flush(Flush { state: state.clone(), head })).is_err();
    }

    pub fn free(&self, state: State) {
        // Without an indexer it is freed here.
        let _ = self.chores.send(Chore::Free(state));
    }

    pub fn take(&mut self, report: Report, state: &mut State) {
        self.is_failing = matches!(report, Report::Failed(_));
        self.is_flushing = self.is_failing;
        match report {
            Report::Stored(view) => state.rebase(&view, true),
            Report::Failed(Some(view)) => state.rebase(&view, false),
            Report::Failed(None) => {}
        }
    }
}
