//! Streams of events: a watch of pages (`pages.rs`), and the followed audit log (`audit.rs`).
//!
//! A stream is only a cursor. It takes the next events when its reader asks for more. So a reader
//! that stalls holds no events and slows nobody, it is never dropped for being slow, and a changed
//! grant applies at once.

mod audit;
mod hub;
mod outlet;
mod pages;
mod recent;
mod stretch;

use std::sync::Arc;

use memhold_core::Result;
use memhold_core::rules::Caller;

pub use self::audit::AuditStream;
pub(crate) use self::hub::WatchHub;
pub use self::outlet::Outlet;
pub use self::pages::Watch;
use crate::cluster::Membership;
use crate::read::{Glance, Reads};

/// What both kinds of stream read with.
pub(crate) struct Stream {
    pub reads: Arc<Reads>,
    pub membership: Arc<Membership>,
    pub caller: Caller,
}

impl Stream {
    fn glance(&self) -> Result<Glance<'_>> {
        self.reads.glance(&self.caller)
    }
}
