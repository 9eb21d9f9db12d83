//! Streams of events: a watch of pages (`pages.rs`), and the followed audit log (`audit.rs`).
//!
//! A stream is only a cursor. It reads the published state when its reader asks for more. So a
//! reader that stalls holds no events and slows nobody, it is never dropped for being slow, and a
//! changed grant applies at once.

mod audit;
mod hub;
mod pages;

use std::pin::Pin;
use std::sync::Arc;

use memhold_core::Result;
use memhold_core::rules::Caller;
use memhold_model::limits;
use tokio::time::{Instant, Sleep, sleep};

pub use self::audit::AuditStream;
pub(crate) use self::hub::WatchHub;
pub use self::pages::Watch;
use crate::cluster::Membership;
use crate::read::{Reads, View};

/// What both kinds of stream have: a caller to read as, and a timer for progress marks.
pub(crate) struct Stream {
    pub reads: Arc<Reads>,
    pub membership: Arc<Membership>,
    pub caller: Caller,
    /// The timer is made on first use, since that needs a runtime. It is set again only when it has
    /// gone off.
    pub timer: Option<Pin<Box<Sleep>>>,
}

impl Stream {
    fn view(&self) -> Result<View> {
        self.reads.view(&self.caller)
    }

    /// Waits for `news`. Returns `true` if it is time to reply even without any, as it is at first
    /// and then at each interval.
    async fn wait(&mut self, news: impl Future<Output = ()>) -> Result<bool> {
        let is_time = if let Some(timer) = &mut self.timer {
            tokio::select! {
                biased;
                () = &mut *timer => {
                    timer.as_mut().reset(Instant::now() + limits::PROGRESS_INTERVAL);
                    true
                }
                () = news => false,
            }
        } else {
            self.timer = Some(Box::pin(sleep(limits::PROGRESS_INTERVAL)));
            true
        };
        // A progress mark from a daemon that is cut off would keep its reader from trying another.
        self.membership.check_in_touch()?;
        Ok(is_time)
    }
}
