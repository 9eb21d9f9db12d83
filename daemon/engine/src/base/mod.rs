//! The few things that several parts of the engine share. `open` gives each part only those that it
//! needs. Nothing here uses any other folder.

mod clock;
mod error;
mod metrics;
mod priority;
mod published;
mod texts;
mod wakeup;

pub(crate) use self::clock::StoreClock;
pub use self::clock::{Clock, SystemClock};
pub use self::error::Error;
pub(crate) use self::error::{stopping, unknown};
pub(crate) use self::metrics::{Label, Metrics};
pub(crate) use self::priority::Priority;
pub(crate) use self::published::{Published, Publisher};
pub(crate) use self::texts::{AHEAD_PAGES, TextCache, TextStore, unless_erased, unless_lost};
pub(crate) use self::wakeup::Wakeup;
