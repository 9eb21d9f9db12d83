//! Reading transcripts into sources, and dreaming: a pass over a memory that proposes how to
//! consolidate it. It needs only the rights to read and to propose. Internal: not an API.

mod consolidate;
mod draft;
mod dream;
mod gate;
mod memory;
pub mod model;
mod patterns;
pub mod quiz;
mod stale;
mod tidy;
mod transcript;
mod upload;
mod waiting;

pub use consolidate::Skipped;
pub use draft::Draft;
pub use dream::{Dream, Summary, Update};
pub use gate::{Checked, Gate};
pub use patterns::Patterns;
pub use stale::Stale;
pub use tidy::Thresholds;
pub use upload::{Uploaded, upload};
