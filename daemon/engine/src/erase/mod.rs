//! Removing old text from the disk, after a purge by admin or when it is past its retention.
//!
//! Both take two steps. First a record makes the text unreadable: the core's `rules/purge.rs`
//! decides a purge's, and `retention.rs` here plans retention's. Then `eraser.rs` removes the
//! bytes, and has a second record say so. A start repeats every erasure that lacks its second
//! record, so a crash between the two leaves nothing behind.

mod eraser;
mod retention;

pub(crate) use self::eraser::Eraser;
pub use self::retention::Retention;
