//! When each lease ends. A renewal changes only its deadline here, so it waits for neither the
//! committer nor the disk. The exception is the first renewal after a start, which is also logged.
//!
//! A deadline that has passed does not end a lease. It tells the committer to log the end, and only
//! that does.

use std::collections::BTreeMap;
use std::time::Duration;

use dashmap::DashMap;
use memhold_core::events::{Lease, Now};
use memhold_model::{Fence, LeaseEnd};

use crate::base::StoreClock;

/// The uptimes at which something happens to one lease.
struct Deadline {
    lapses: Duration,
    hold_ends: Option<Duration>,
    /// When the committer will next look at it.
    timer: Duration,
}

impl Deadline {
    fn end(&self) -> Duration {
        self.hold_ends.map_or(self.lapses, |hold_ends| hold_ends.min(self.lapses))
    }

    fn how_it_ends(&self) -> LeaseEnd {
        let lapses = self.hold_ends.is_none_or(|hold_ends| self.lapses < hold_ends);
        if lapses { LeaseEnd::Expired } else { LeaseEnd::HeldTooLong }
    }
}

#[derive(Default)]
pub(crate) struct Deadlines(DashMap<Fence, Deadline>);

impl Deadlines {
    /// Starts the time to live again, unless it has run out. The clock is read under the entry's
    /// lock, so a renewal cannot succeed after the committer has found the lease overdue.
    pub fn renew(&self, lease: &Lease, clock: &StoreClock) -> bool {
        let Some(mut deadline) = self.0.get_mut(&lease.fence) else { return false };
        let uptime = clock.uptime();
        let is_live = uptime < deadline.end();
        if is_live {
            deadline.lapses = uptime + lease.terms.ttl;
        }
        is_live
    }

    pub fn clear(&self) {
        self.0.clear();
    }

    pub fn time_left(&self, fence: Fence, uptime: Duration) -> Option<Duration> {
        self.0.get(&fence).map(|deadline| deadline.end().saturating_sub(uptime))
    }
}

/// The committer's side of the deadlines, which is the leases in the order in which they may end.
#[derive(Default)]
pub(crate) struct Timers(BTreeMap<(Duration, Fence), Lease>);

impl Timers {
    /// Gives a lease a full time to live from now. `held` counts against its longest hold.
    pub fn start(&mut self, deadlines: &Deadlines, lease: &Lease, held: Duration, now: Now) {
        let hold_ends = lease.terms.max_hold.map(|hold| now.uptime + hold.saturating_sub(held));
        let mut deadline =
            Deadline { lapses: now.uptime + lease.terms.ttl, hold_ends, timer: now.uptime };
        deadline.timer = deadline.end();
        self.0.insert((deadline.timer, lease.fence), lease.clone());
        deadlines.0.insert(lease.fence, deadline);
    }

    pub fn stop(&mut self, deadlines: &Deadlines, fence: Fence) {
        if let Some((_, deadline)) = deadlines.0.remove(&fence) {
            self.0.remove(&(deadline.timer, fence));
        }
    }

    pub fn next(&self) -> Option<Duration> {
        self.0.first_key_value().map(|((at, _), _)| *at)
    }

    /// Gives a lease and how it ends, if it has run out.
    pub fn if_overdue(
        &self,
        deadlines: &Deadlines,
        fence: Fence,
        uptime: Duration,
    ) -> Option<(Lease, LeaseEnd)> {
        let deadline = deadlines.0.get_mut(&fence).filter(|deadline| deadline.end() <= uptime)?;
        Some((self.0.get(&(deadline.timer, fence))?.clone(), deadline.how_it_ends()))
    }

    /// Finds up to `limit` leases that have run out. They stay here until they are stopped, in case
    /// their end cannot be logged.
    pub fn overdue(
        &mut self,
        deadlines: &Deadlines,
        uptime: Duration,
        limit: usize,
    ) -> Vec<(Lease, LeaseEnd)> {
        let (mut overdue, mut renewed) = (Vec::new(), Vec::new());
        for (key, lease) in self.0.range(..=(uptime, Fence(u64::MAX))) {
            let Some(mut deadline) = deadlines.0.get_mut(&lease.fence) else { continue };
            if deadline.end() > uptime {
                deadline.timer = deadline.end();
                renewed.push((*key, deadline.timer));
                continue;
            }
            overdue.push((lease.clone(), deadline.how_it_ends()));
            if overdue.len() == limit {
                break;
            }
        }
        for (key, timer) in renewed {
            if let Some(lease) = self.0.remove(&key) {
                self.0.insert((timer, lease.fence), lease);
            }
        }
        overdue
    }
}
