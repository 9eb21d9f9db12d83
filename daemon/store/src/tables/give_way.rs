//! Lets other threads have the core while a checkpoint is written.
//!
//! A lower priority is not enough. Once Linux has given the checkpointer a core, a write that wakes
//! there can wait for the next clock tick, which may be 4 ms away.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// The core is offered to others after this much work.
const STRETCH: Duration = Duration::from_micros(100);
/// Giving way is paid for with at most this much work.
const LONGEST_STRETCH: Duration = Duration::from_millis(20);

thread_local! {
    static NEXT: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Call this often. It takes up no more than about half of the time, so on a machine that is busy
/// with other work the checkpoint still gets on.
pub(super) fn give_way() {
    let now = Instant::now();
    if NEXT.get().is_none_or(|next| next <= now) {
        std::thread::yield_now();
        NEXT.set(Some(Instant::now() + now.elapsed().clamp(STRETCH, LONGEST_STRETCH)));
    }
}
