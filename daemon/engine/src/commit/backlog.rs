//! When the committer freezes its recent rows for a checkpoint, and whether the checkpointer keeps
//! up. Only one checkpoint is ever under way.

use std::sync::mpsc::Sender;
use std::time::Duration;

use memhold_core::state::State;
use memhold_store::Head;

use super::checkpointer::Task;
use crate::admit::CheckpointReport;

pub(crate) struct Backlog {
    tasks: Sender<Task>,
    /// How many events have come since the last freeze, and the uptime at the first of them.
    events: usize,
    since: Option<Duration>,
    pub is_checkpointing: bool,
    pub is_failing: bool,
}

impl Backlog {
    /// A checkpoint begins at this many events, or this long after the first.
    pub const EVENTS: usize = 16_384;
    const DELAY: Duration = Duration::from_secs(1);
    /// With this many events behind an unfinished checkpoint, large requests wait and small ones
    /// are slowed. With twice as many, all wait but the control lane's. That bounds memory.
    const MAX_EVENTS: usize = 2 * Self::EVENTS;

    pub(super) fn new(tasks: Sender<Task>) -> Self {
        Self { tasks, events: 0, since: None, is_checkpointing: false, is_failing: false }
    }

    pub fn add(&mut self, events: usize, uptime: Duration) {
        self.events += events;
        self.since.get_or_insert(uptime);
    }

    /// Starts the delay again. Call this when the uptime has been set anew.
    pub fn count_from(&mut self, uptime: Duration) {
        self.since = self.since.and(Some(uptime));
    }

    pub fn is_too_long(&self) -> bool {
        self.is_checkpointing && self.events >= Self::MAX_EVENTS
    }

    /// Says whether a request must wait for the checkpointer.
    pub fn must_stop(&self, is_large: bool) -> bool {
        self.is_too_long() && (is_large || self.events >= 2 * Self::MAX_EVENTS)
    }

    /// The uptime at which the next checkpoint should begin.
    pub fn due(&self) -> Option<Duration> {
        let since = self.since.filter(|_| !self.is_checkpointing)?;
        Some(if self.events >= Self::EVENTS { since } else { since + Self::DELAY })
    }

    pub fn begin_checkpoint(&mut self, state: &mut State, head: Head) {
        state.freeze();
        (self.events, self.since, self.is_checkpointing) = (0, None, true);
        // Without a checkpointer the rows stay in memory, and requests are soon refused.
        self.is_failing = self.tasks.send(Task::Checkpoint(state.clone(), head)).is_err();
    }

    pub fn free(&self, state: State) {
        // Without a checkpointer the state is freed here.
        let _ = self.tasks.send(Task::Free(state));
    }

    pub fn take(&mut self, report: CheckpointReport, state: &mut State) {
        self.is_failing = matches!(report, CheckpointReport::Failed(_));
        self.is_checkpointing = self.is_failing;
        match report {
            CheckpointReport::Stored(view) => state.rebase(&view, true),
            CheckpointReport::Failed(Some(view)) => state.rebase(&view, false),
            CheckpointReport::Failed(None) => {}
        }
    }
}
