//! The acts that change something. Each file has an act's preview, and the form's handler that applies it.
//!
//! The two work out the effect with the same code. The form names what its visitor saw, by a version or a
//! digest, and is refused if that no longer holds.

pub mod agent;
pub mod assign;
pub mod decide;
pub mod edit;
pub mod lease;
pub mod page;
mod preview;
pub mod undo;
pub mod work;
mod write;
