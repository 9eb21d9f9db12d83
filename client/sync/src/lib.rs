//! Pages as files: import, export and a live mirror. Internal: not an API.
//!
//! All three keep one hidden manifest of the version that each file was last the same as. It tells
//! which side has moved, so nothing is overwritten that its author has not seen. `history` writes
//! git commits instead, and needs no manifest.

mod export;
mod folder;
mod git;
mod history;
mod import;
mod leasing;
mod leftovers;
mod manifest;
mod mirror;
mod report;
mod text;

pub use export::export;
pub use history::{Exported, export_history};
pub use import::import;
pub use mirror::Mirror;
pub use report::{Outcome, Report, Reporter};

/// This many calls are in flight at once, so that the daemon syncs them together.
const IN_FLIGHT: usize = 64;
