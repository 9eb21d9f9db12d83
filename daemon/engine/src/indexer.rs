//! Writes frozen rows to the tables, off the commit path. Each write is a checkpoint: a start
//! replays only the log that follows it.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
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
