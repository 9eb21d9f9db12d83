//! Why the engine stops, and what callers are told when it does. A request that may have been
//! applied gets [`unknown`], and one that cannot have been gets [`stopping`].

use memhold_model::{Reason, Refusal};

/// Why the daemon cannot start or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    StoreUsage(#[from] memhold_store::Error),
    #[error(transparent)]
    Append(#[from] memhold_store::AppendError),
    #[error("cannot start a thread: {0}")]
    Spawn(std::io::Error),
    #[error("a thread of the daemon panicked")]
    Panicked,
}

pub(crate) fn unknown() -> Refusal {
    Refusal::new(Reason::OutcomeUnknown, "the daemon failed before it could confirm the request")
}

pub(crate) fn stopping() -> Refusal {
    Refusal::new(Reason::Unavailable, "the daemon is stopping")
}
