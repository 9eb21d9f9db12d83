//! Writes frozen rows to the tables, off the commit path. Each write is a checkpoint: a start
//! replays only the log that follows it.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use memhold_core::state::State;
use memhold_store::{Head, Tables};

use crate::admit::{CheckpointReport, Inbox};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// A state whose frozen rows are to be stored, and the batch that it has reached.
pub(crate) struct Checkpoint {
    pub state: State,
    pub head: Head,
}

pub(crate) enum Task {
    Checkpoint(Checkpoint),
    /// Rows that are stored. Freeing them takes milliseconds, which the committer cannot spare.
    Free(State),
}

pub struct Checkpointer {
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) tables: Tables,
    pub(crate) tasks: Receiver<Task>,
    pub(crate) unfinished: Option<Checkpoint>,
}

impl Checkpointer {
    /// Tries the checkpoint that is waiting, if there is one, and returns whether there was.
    pub fn step(&mut self) -> bool {
        while let Ok(task) = self.tasks.try_recv() {
            self.take(task);
        }
        let Some(checkpoint) = self.unfinished.take() else { return false };
        let report = match self
            .tables
            .write(&checkpoint.state, checkpoint.head)
            .and_then(|()| self.tables.view())
        {
            Ok(view) => {
                drop(checkpoint);
                CheckpointReport::Stored(view)
            }
            Err(error) => {
                tracing::error!("{error}; the log is unharmed, and the write will be tried again");
                self.unfinished = Some(checkpoint);
                CheckpointReport::Failed(self.tables.view().ok())
            }
        };
        self.inbox.report(report);
        true
    }

    fn take(&mut self, task: Task) {
        match task {
            Task::Checkpoint(checkpoint) => self.unfinished = Some(checkpoint),
            Task::Free(state) => drop(state),
        }
    }

    /// Runs until the committer is gone.
    pub(crate) fn run(mut self) {
        loop {
            let next = match self.unfinished {
                Some(_) => self.tasks.recv_timeout(RETRY_INTERVAL),
                None => self.tasks.recv().map_err(RecvTimeoutError::from),
            };
            match next {
                Ok(task) => self.take(task),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            self.step();
        }
    }
}
