//! The parts of an engine as the simulation holds them, and the settings that it opens one with.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use memhold_core::rules::Caller;
use memhold_engine::read::View;
use memhold_engine::{
    AdminToken, Background, ByHand, Checkpointer, Clock, Committer, Config, Engine, LogPlace,
    Parts, Retention,
};
use memhold_model::{Reason, Sha256, limits};

use crate::disk::FakeDisk;

/// The index needs real files. With no folder to make it in, the search indexer does without.
const SEARCH_FOLDER: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/missing/search");

/// What every start of a store has in common.
#[derive(Clone)]
pub struct Setup {
    pub clock: Arc<dyn Clock>,
    /// In seconds.
    pub retention: Option<u64>,
    pub admin_token: &'static str,
}

impl Setup {
    pub fn config(&self, disk: &FakeDisk, log: LogPlace) -> Config {
        Config {
            search_folder: SEARCH_FOLDER.into(),
            embedder: None,
            disk: Arc::new(disk.clone()),
            reserve_bytes: if matches!(log, LogPlace::Files { .. }) { 64 } else { 0 },
            log,
            clock: self.clock.clone(),
            new_log_id: [1; 16],
            memory_bytes: limits::MEMORY_BYTES_DEFAULT,
            quota_bytes: None,
            retention: self.retention.map(Duration::from_secs),
            admin_token: AdminToken::Existing(Sha256::of(self.admin_token)),
            jump: None,
        }
    }
}

pub struct Running {
    pub engine: Engine,
    pub workers: ByHand,
    /// In a cluster it is away while it takes a step.
    pub committer: Option<Committer>,
    pub checkpointer: Checkpointer,
    pub background: Background,
    /// A sweep goes on while batches are decided, and may outlive its daemon.
    pub retention: Option<Rc<RefCell<Retention>>>,
    /// The model's tick up to which this process's sweeps have found nothing to erase.
    pub swept: usize,
}

impl From<Parts> for Running {
    fn from(
        Parts { engine, committer, checkpointer, background, retention, workers, .. }: Parts,
    ) -> Self {
        let retention = retention.map(|retention| Rc::new(RefCell::new(retention)));
        let committer = Some(committer);
        Self { engine, workers, committer, checkpointer, background, retention, swept: 0 }
    }
}

impl Running {
    pub fn caller(&self, token: &str) -> Result<Caller, Reason> {
        self.engine.authenticate(Sha256::of(token), None, None).map_err(|why| why.reason)
    }

    pub fn view(&self, token: &str) -> Result<View, Reason> {
        self.workers.view(&self.caller(token)?).map_err(|why| why.reason)
    }
}

/// Has the committer fill one batch, with workers that are done at once. The requests then keep
/// their order, as the model has it. `neighbours.rs` has workers that take their time.
pub fn step(committer: &mut Committer, workers: &ByHand) -> Result<(), memhold_engine::Error> {
    committer.step_with(&mut || while workers.step() {})
}
