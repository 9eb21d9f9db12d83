//! The streams by which watches' replies leave, and how long a watch lets events gather.
//!
//! A message costs far more than an event in it. So if a thousand streams watch one scope, a message
//! to each for every commit would use up the daemon and its clients, and events would queue for
//! seconds. Instead a watch rests after a reply, for longer the more streams watch its scope and the
//! busier the daemon is. An event that follows a quiet spell is still sent at once.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Fewer messages than this, when woken together, say little about what one takes.
const TELLING_MESSAGES: u32 = 8;
/// A shorter rest would not be worth its timer.
const SHORTEST_REST: Duration = Duration::from_millis(2);
const LONGEST_REST: Duration = Duration::from_millis(50);

/// One stream of replies, which several watches may share.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Outlet(u64);

impl Outlet {
    pub fn unique() -> Self {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        Self(OPENED.fetch_add(1, Relaxed))
    }
}

/// How many watches of one scope each outlet has.
#[derive(Default)]
pub(super) struct Outlets(HashMap<Outlet, usize>);

impl Outlets {
    pub fn add(&mut self, outlet: Outlet) {
        *self.0.entry(outlet).or_default() += 1;
    }

    pub fn remove(&mut self, outlet: Outlet) {
        match self.0.get_mut(&outlet) {
            Some(watches) if *watches > 1 => *watches -= 1,
            _ => drop(self.0.remove(&outlet)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// What it has lately taken to send one message, with all else that the daemon did meanwhile.
#[derive(Default)]
pub(super) struct Pace(Duration);

impl Pace {
    pub fn note(&mut self, messages: u32, took: Duration) {
        if messages >= TELLING_MESSAGES {
            self.0 = (self.0 * 31 + took / messages) / 32;
        }
    }

    /// How long a watch rests once it has sent all that there is. It is half as long again as a message
    /// to each of its scope's outlets takes, which leaves a third of the time for other calls.
    pub fn rest(&self, outlets: &Outlets) -> Duration {
        let rest = self.0.mul_f64(1.5 * outlets.0.len() as f64);
        if rest < SHORTEST_REST { Duration::ZERO } else { rest.min(LONGEST_REST) }
    }
}
