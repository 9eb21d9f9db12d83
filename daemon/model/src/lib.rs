//! The words that memhold's daemon and its clients share. Internal: not an API.
//!
//! Programs should use these types through `memhold-client`, which re-exports the ones that are
//! part of its API. The `minicbor` indices on them belong to the log format and never change.

pub mod csv;
mod digest;
mod event;
pub mod facts;
pub mod files;
mod level;
pub mod limits;
pub mod markdown;
pub mod merge;
mod name;
pub mod near_match;
mod number;
mod path;
pub mod project;
mod refusal;
pub mod secret;
pub mod shared;
pub mod state_file;
mod token;
pub mod turn;
pub mod weave;
mod word;
pub mod work;

pub use digest::{Hashing, Sha256};
pub use event::{
    Act, EventKind, LeaseEnd, ProposalState, ProposedAction, ReadBy, UndoAction, WorkState,
};
pub use level::Level;
pub use name::{AgentName, Session};
pub use number::{Base, Fence, Revision};
pub use path::{Path, fold};
pub use refusal::{Details, Outcome, Reason, Refusal};
pub use token::Token;
