//! When the committer freezes its recent rows, and whether the indexer keeps up.

use std::sync::mpsc::Sender;
use std::time::Duration;

use memhold_core::State;
use memhold_store::Head;

use crate::indexer::{Chore, Flush, Report};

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
