//! The engine's parts, and the threads that they run on. A server starts and stops them here.
//! Stopping the committer is enough, because every other thread ends when it does.

use std::thread::{Builder, JoinHandle};

use memhold_core::rules::Caller;
use memhold_model::Refusal;

use crate::background::Background;
use crate::base::{Error, Priority};
use crate::commit::{Checkpointer, Committer};
use crate::erase::Retention;
use crate::handle::Engine;
use crate::prepare::Workers;
use crate::read::View;
use crate::search::Embedding;

/// The engine before it has threads. The simulation steps each part by hand.
pub struct Parts {
    pub engine: Engine,
    pub committer: Committer,
    pub checkpointer: Checkpointer,
    pub background: Background,
    pub embedding: Option<Embedding>,
    pub retention: Option<Retention>,
    pub workers: ByHand,
}

/// The workers and the watch hub of an engine that has no threads. A test does their part itself.
#[derive(Clone)]
pub struct ByHand(pub(crate) Engine);

impl ByHand {
    /// Runs the workers' next task, or wakes the next watches. Returns whether there was any.
    pub fn step(&self) -> bool {
        self.0.0.reads.workers.step() || self.0.0.watches.wake_some() > 0
    }

    /// Gives the view that a worker would.
    pub fn view(&self, caller: &Caller) -> Result<View, Refusal> {
        self.0.0.reads.view(caller.clone(), &Workers::stand_in())
    }
}

pub struct Running {
    pub engine: Engine,
    committer: JoinHandle<Result<(), Error>>,
    /// These end by themselves once the committer has.
    others: Vec<JoinHandle<()>>,
}

fn spawn<T: Send + 'static>(
    name: &str,
    run: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, Error> {
    Builder::new().name(name.to_owned()).spawn(run).map_err(Error::Spawn)
}

fn spawn_in_background(
    name: &str,
    run: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>, Error> {
    spawn(name, || {
        Priority::Background.adopt();
        run()
    })
}

impl Parts {
    pub fn start(self) -> Result<Running, Error> {
        let Self { engine, committer, checkpointer, background, embedding, retention, .. } = self;
        engine.0.reads.workers.start().map_err(Error::Spawn)?;
        let mut others = vec![
            spawn_in_background("checkpointer", || checkpointer.run())?,
            spawn_in_background("background", || background.run())?,
        ];
        let committer = spawn("committer", || committer.run())?;
        if let Some(retention) = retention {
            others.push(spawn_in_background("retention", || retention.run())?);
        }
        if let Some(embedding) = embedding {
            // A stop does not wait for this thread, which may be in the middle of a download.
            spawn("embedding", || {
                Priority::Worker.adopt();
                embedding.run()
            })?;
        }
        Ok(Running { engine, committer, others })
    }
}

impl Running {
    /// Finishes the queued requests, seals the log and checkpoints the tables. If the engine has
    /// already failed, this says why.
    pub fn stop(self) -> Result<(), Error> {
        self.engine.0.admission.inbox.close();
        let committed = self.committer.join();
        let panics = self.others.into_iter().filter_map(|thread| thread.join().err()).count();
        if panics > 0 {
            return Err(Error::Panicked);
        }
        committed.unwrap_or(Err(Error::Panicked))
    }
}
