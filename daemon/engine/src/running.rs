//! The engine's parts on their threads.

use std::thread::{Builder, JoinHandle};

use crate::{Engine, Error, Parts};

pub struct Running {
    pub engine: Engine,
    committer: JoinHandle<Result<(), Error>>,
    indexer: JoinHandle<()>,
    librarian: JoinHandle<()>,
    keeper: Option<JoinHandle<()>>,
}

impl Parts {
    pub fn start(self) -> Result<Running, Error> {
        let Self { engine, committer, indexer, librarian, keeper } = self;
        let named = |name: &str| Builder::new().name(name.to_owned());
        let indexer = named("indexer").spawn(|| indexer.run()).map_err(Error::Spawn)?;
        let librarian = named("librarian").spawn(|| librarian.run()).map_err(Error::Spawn)?;
        let committer = named("committer").spawn(|| committer.run()).map_err(Error::Spawn)?;
        let keeper = keeper.map(|keeper| named("keeper").spawn(|| keeper.run()));
        let keeper = keeper.transpose().map_err(Error::Spawn)?;
        Ok(Running { engine, committer, indexer, librarian, keeper })
    }
}

impl Running {
    /// Finishes the queued requests, seals the log and checkpoints the tables. If the engine has
    /// already failed, this says why.
    pub fn stop(self) -> Result<(), Error> {
        self.engine.0.inbox.close();
        let committed = self.committer.join();
        let kept = self.keeper.map_or(Ok(()), JoinHandle::join);
        self.indexer.join().and(self.librarian.join()).and(kept).map_err(|_| Error::Panicked)?;
        committed.map_err(|_| Error::Panicked)?
    }
}
