//! The thread that writes the committer's frozen rows to the tables, off the commit path. Each
//! write is a checkpoint: a start replays only the log that follows it. A write that fails loses
//! nothing, and is tried again.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use memhold_core::state::State;
use memhold_store::{Head, Tables};

use super::backlog::Backlog;
use crate::admit::{CheckpointReport, Inbox};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) enum Task {
    /// This state's frozen rows are to be stored. The head is the batch that it has reached.
    Checkpoint(State, Head),
    /// This state's rows are stored. Freeing them takes milliseconds, which the committer cannot
    /// spare.
    Free(State),
}

pub struct Checkpointer {
    inbox: Arc<Inbox>,
    tables: Tables,
    tasks: Receiver<Task>,
    unfinished: Option<(State, Head)>,
}

/// Makes the two ends of checkpointing: the committer's, and the thread's.
pub(crate) fn checkpoints(tables: Tables, inbox: Arc<Inbox>) -> (Backlog, Checkpointer) {
    let (sender, tasks) = mpsc::channel();
    (Backlog::new(sender), Checkpointer { inbox, tables, tasks, unfinished: None })
}

impl Checkpointer {
    /// Tries the checkpoint that is waiting, if there is one, and returns whether there was.
    pub fn step(&mut self) -> bool {
        while let Ok(task) = self.tasks.try_recv() {
            self.take(task);
        }
        let Some((state, head)) = self.unfinished.take() else { return false };
        let report = match self.tables.write(&state, head).and_then(|()| self.tables.view()) {
            Ok(view) => {
                drop(state);
                CheckpointReport::Stored(view)
            }
            Err(error) => {
                tracing::error!("{error}; the log is unharmed, and the write will be tried again");
                self.unfinished = Some((state, head));
                CheckpointReport::Failed(self.tables.view().ok())
            }
        };
        self.inbox.report(report);
        true
    }

    fn take(&mut self, task: Task) {
        match task {
            Task::Checkpoint(state, head) => self.unfinished = Some((state, head)),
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
