//! Streams of events: a watch of pages (`pages.rs`), and the followed audit log (`follow.rs`).
//!
//! A stream is only a cursor. It reads the published state when its reader asks for more. So a reader that stalls
//! holds no events and slows nobody, it is never dropped for being slow, and a changed grant applies at once.

mod follow;
mod hub;
mod pages;

use std::pin::Pin;

use memhold_model::limits;
use tokio::time::{Instant, Sleep, sleep};

pub use self::follow::Follow;
pub(crate) use self::hub::WatchHub;
pub use self::pages::Watch;

/// Decides when a stream speaks: at once, whenever it has events, and otherwise now and then.
#[derive(Default)]
struct Pace {
    /// Made on first use, since that needs a runtime. It is set again only when it has gone off.
    timer: Option<Pin<Box<Sleep>>>,
}

impl Pace {
    /// Waits for `news`. Returns `true` if it is time to reply even without.
    async fn wait(&mut self, news: impl Future<Output = ()>) -> bool {
        let Some(timer) = &mut self.timer else {
            self.timer = Some(Box::pin(sleep(limits::PROGRESS_INTERVAL)));
            return true;
        };
        tokio::select! {
            biased;
            () = &mut *timer => {
                timer.as_mut().reset(Instant::now() + limits::PROGRESS_INTERVAL);
                true
            }
            () = news => false,
        }
    }
}
