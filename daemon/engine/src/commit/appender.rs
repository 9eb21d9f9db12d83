//! The log as the committer has it, which is for appending only. So no change to the committer can
//! make it wait for a stored text.

use std::sync::Arc;
use std::time::Duration;

use memhold_store::{AppendError, Log, Sealed};

pub(crate) struct Appender(Arc<dyn Log>);

impl Appender {
    pub fn to(log: Arc<dyn Log>) -> Self {
        Self(log)
    }

    pub(super) fn append(&self, sealed: &Sealed<'_>) -> Result<(), AppendError> {
        self.0.append(sealed)
    }

    pub(super) fn cost_of(&self, texts: usize, bytes: usize) -> Duration {
        self.0.cost_of(texts, bytes)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.0.bytes()
    }
}
