//! What an act would do, for a caller who is about to decide on it. A preview changes nothing.

mod handover;
mod retirement;

pub use self::handover::{Handover, preview_handover};
pub use self::retirement::{Retirement, preview_retirement};
