//! The memory budget, cut into parts, and each agent's share of them.
//!
//! An agent may hold only so much of each part, and all agents together only so much. Past that it
//! is refused with `BUSY` ([`Account::take`]), or waits ([`Account::wait_for`]). Three rules keep
//! a full part from holding up those who did not fill it:
//!
//! - A spare eighth is only for agents that hold little.
//! - Every agent can always have a few small things.
//! - Admin is bound only by its own share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use memhold_model::{Reason, Refusal, limits};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::account::{Account, Lane};
use crate::base::Metrics;

#[derive(Clone, Copy)]
pub enum Part {
    /// Open calls and streams, by number.
    Calls,
    /// The bytes of large messages, from their first byte until they are queued or answered.
    Arriving,
    /// The bytes of changes, until they are answered.
    Queued,
    /// Changes that wait for a lease or for work, by number.
    Waiting,
    /// The bytes of text that workers hold for changes.
    Preparing,
    /// Reads that are with the workers, by number.
    Reading,
    /// The bytes of replies that their clients have yet to take.
    Unsent,
    /// Changes and reads that are under way, by number. They are only counted.
    Requests,
}

pub(super) const PARTS: usize = Part::Requests as usize + 1;

impl Part {
    /// The parts that are counted in bytes, with their labels in the metrics.
    pub(crate) const IN_BYTES: [(Self, &'static str); 4] = [
        (Self::Arriving, "arriving"),
        (Self::Queued, "queued"),
        (Self::Preparing, "preparing"),
        (Self::Unsent, "unsent"),
    ];

    fn what(self) -> &'static str {
        match self {
            Self::Calls => "calls and streams open",
            Self::Arriving => "large requests arriving",
            Self::Queued | Self::Preparing | Self::Reading | Self::Requests => "requests waiting",
            Self::Waiting => "requests that wait for a lease or for work",
            Self::Unsent => "replies unsent",
        }
    }

    /// What every agent can always hold. That is enough to write and read beside a few watches.
    fn assured(self) -> usize {
        match self {
            Self::Calls | Self::Waiting | Self::Reading | Self::Requests => limits::ASSURED_CALLS,
            _ => 2 * (limits::SMALL_BYTES + limits::QUEUED_REQUEST_BYTES),
        }
    }
}

#[derive(Clone, Copy)]
struct Limit {
    each: usize,
    all: usize,
}

fn limits_of(memory_bytes: u64, lane: Lane) -> [Limit; PARTS] {
    use limits::*;
    let is_control = lane == Lane::Control;
    let scaled = |each: usize, all: usize, divisor: u64| {
        let [each, all] = [each, all].map(|at_default| {
            let scaled = at_default as u128 * u128::from(memory_bytes / divisor);
            usize::try_from(scaled / u128::from(MEMORY_BYTES_DEFAULT)).unwrap_or(usize::MAX / 2)
        });
        Limit { each, all }
    };
    // The control lane's messages are small.
    let bytes = |each, all| scaled(each, all, if is_control { 4 } else { 1 });
    let unlimited = usize::MAX / 2;
    [
        match is_control {
            true => scaled(CONTROL_CALLS_PER_AGENT, CONTROL_CALLS, 1),
            false => scaled(CALLS_PER_AGENT, CALLS, 1),
        },
        scaled(ARRIVING_BYTES_PER_AGENT, ARRIVING_BYTES, if is_control { 32 } else { 1 }),
        bytes(QUEUED_BYTES_PER_AGENT, if is_control { QUEUED_BYTES / 2 } else { QUEUED_BYTES }),
        scaled(WAITERS_PER_AGENT, WAITERS, 1),
        bytes(PREPARING_BYTES_PER_AGENT, PREPARING_BYTES),
        Limit { each: READS_PER_AGENT, all: unlimited },
        bytes(UNSENT_BYTES_PER_AGENT, if is_control { UNSENT_BYTES / 2 } else { UNSENT_BYTES }),
        Limit { each: unlimited, all: unlimited },
    ]
}

type OnRoom = Box<dyn FnOnce(Share) + Send>;

/// The amounts that one account waits for, in the order in which it asked.
struct Line {
    account: Arc<Account>,
    wanted: BTreeMap<u64, (usize, OnRoom)>,
}

#[derive(Default)]
struct Total {
    used: AtomicUsize,
    /// How many amounts are waited for, so that giving back need not take the lock.
    waiters: AtomicUsize,
    lines: Mutex<BTreeMap<u64, Line>>,
}

/// The budget of one lane.
pub(super) struct Budget {
    limits: [Limit; PARTS],
    totals: [Total; PARTS],
    tickets: AtomicU64,
    pub metrics: Arc<Metrics>,
}

impl Budget {
    pub fn new(memory_bytes: u64, lane: Lane, metrics: Arc<Metrics>) -> Arc<Self> {
        Self::with_limits(limits_of(memory_bytes, lane), metrics)
    }

    /// Makes the budget for health and reflection, which need no token.
    pub fn without_token(memory_bytes: u64, metrics: Arc<Metrics>) -> Arc<Self> {
        let mut limits = limits_of(memory_bytes, Lane::Control);
        let most = limits::CALLS_WITHOUT_TOKEN;
        limits[Part::Calls as usize] = Limit { each: most, all: most };
        Self::with_limits(limits, metrics)
    }

    fn with_limits(limits: [Limit; PARTS], metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self { limits, totals: Default::default(), tickets: AtomicU64::new(0), metrics })
    }

    pub fn used(&self, part: Part) -> usize {
        self.totals[part as usize].used.load(SeqCst)
    }

    /// Gives room to those who wait, first to the account that holds least.
    fn grant(&self, part: Part) {
        let total = &self.totals[part as usize];
        while total.waiters.load(SeqCst) > 0 {
            let mut lines = total.lines.lock();
            let has_room = |line: &&mut Line| {
                let first = line.wanted.first_key_value();
                first.is_some_and(|(_, (amount, _))| line.account.has_room(part, *amount))
            };
            let with_room = lines.values_mut().filter(has_room);
            let Some(line) = with_room.min_by_key(|line| line.account.used(part)) else { return };
            let Some((_, (amount, on_room))) = line.wanted.pop_first() else { return };
            let share = line.account.charge(part, amount);
            if line.wanted.is_empty() {
                lines.remove(&share.account.id);
            }
            total.waiters.fetch_sub(1, SeqCst);
            drop(lines);
            on_room(share);
        }
    }
}

/// An amount of one part, which is given back on drop.
pub struct Share {
    pub(crate) account: Arc<Account>,
    part: Part,
    amount: usize,
}

impl Share {
    pub(crate) fn amount(&self) -> usize {
        self.amount
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let Self { account, part, amount } = self;
        account.used[*part as usize].fetch_sub(*amount, SeqCst);
        account.budget.totals[*part as usize].used.fetch_sub(*amount, SeqCst);
        account.budget.grant(*part);
    }
}

/// A place in a line, which is given up on drop.
struct Place<'a> {
    account: &'a Account,
    part: Part,
    ticket: u64,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let Self { account, part, ticket } = *self;
        let total = &account.budget.totals[part as usize];
        let mut lines = total.lines.lock();
        let Some(line) = lines.get_mut(&account.id) else { return };
        if line.wanted.remove(&ticket).is_some() {
            total.waiters.fetch_sub(1, SeqCst);
            if line.wanted.is_empty() {
                lines.remove(&account.id);
            }
            drop(lines);
            // What was behind it may be smaller.
            account.budget.grant(part);
        }
    }
}

impl Account {
    pub(crate) fn used(&self, part: Part) -> usize {
        self.used[part as usize].load(SeqCst)
    }

    /// The limit that `amount` more would pass, and whether it is the agent's own. One thing that is
    /// larger than a limit fits when nothing else is held, or it would wait for ever.
    fn limit_passed(&self, part: Part, amount: usize) -> Option<(usize, bool)> {
        let Limit { each, all } = self.budget.limits[part as usize];
        let (own, total) = (self.used(part), self.budget.used(part));
        if own > 0 && own + amount > each {
            return Some((each, true));
        }
        let spare = if own + amount <= each / 8 { all / 8 } else { 0 };
        let fits = total == 0
            || total + amount <= all + spare
            || own + amount <= part.assured()
            || self.is_admin();
        (!fits).then_some((all, false))
    }

    pub fn has_room(&self, part: Part, amount: usize) -> bool {
        self.limit_passed(part, amount).is_none()
    }

    fn busy(&self, part: Part, (limit, is_own): (usize, bool)) -> Refusal {
        let who = self.name.as_ref().filter(|_| is_own).map_or("the daemon", |name| name.as_str());
        Refusal::new(Reason::Busy, format!("{who} has too many {}", part.what()))
            .with_limit(limit as u64)
    }

    /// Counts memory that is already in use, whether or not there is room for it.
    pub fn charge(self: &Arc<Self>, part: Part, amount: usize) -> Share {
        self.used[part as usize].fetch_add(amount, SeqCst);
        self.budget.totals[part as usize].used.fetch_add(amount, SeqCst);
        Share { account: self.clone(), part, amount }
    }

    /// Takes an amount, or gives a refusal that has not been counted.
    pub(super) fn try_take(self: &Arc<Self>, part: Part, amount: usize) -> Result<Share, Refusal> {
        match self.limit_passed(part, amount) {
            None => Ok(self.charge(part, amount)),
            Some(passed) => Err(self.busy(part, passed)),
        }
    }

    /// Takes an amount, or refuses with `BUSY`.
    pub fn take(self: &Arc<Self>, part: Part, amount: usize) -> Result<Share, Refusal> {
        self.try_take(part, amount).inspect_err(|why| self.note_refusal(why))
    }

    /// Refuses a large reply if the replies of all agents have used up even the spare room. A read
    /// waits for room before it runs, but its size is known only afterwards.
    pub fn check_reply(&self, bytes: impl FnOnce() -> usize) -> Result<(), Refusal> {
        let Limit { all, .. } = self.budget.limits[Part::Unsent as usize];
        let is_over = self.budget.used(Part::Unsent) > all + all / 8;
        if !is_over || bytes() <= limits::SMALL_BYTES || self.is_admin() {
            return Ok(());
        }
        Err(self.busy(Part::Unsent, (all, false))).inspect_err(|why| self.note_refusal(why))
    }

    /// Refuses a change while the agent leaves twice its share of replies unread. A change cannot
    /// wait for room as a read does, since it would be holding its request.
    pub(super) fn check_reads_its_replies(&self) -> Result<(), Refusal> {
        let Limit { each, .. } = self.budget.limits[Part::Unsent as usize];
        let most = 2 * each + limits::READS_PER_AGENT * limits::WIRE_MESSAGE_BYTES;
        if self.used(Part::Unsent) <= most {
            Ok(())
        } else {
            Err(self.busy(Part::Unsent, (each, true)))
        }
    }

    /// Calls `on_room` with an amount once there is room for it, which may be at once.
    pub(crate) fn when_room(
        self: &Arc<Self>,
        part: Part,
        amount: usize,
        on_room: impl FnOnce(Share) + Send + 'static,
    ) -> u64 {
        let (total, ticket) =
            (&self.budget.totals[part as usize], self.budget.tickets.fetch_add(1, Relaxed));
        let mut lines = total.lines.lock();
        let new = || Line { account: self.clone(), wanted: BTreeMap::new() };
        lines.entry(self.id).or_insert_with(new).wanted.insert(ticket, (amount, Box::new(on_room)));
        total.waiters.fetch_add(1, SeqCst);
        drop(lines);
        self.budget.grant(part);
        ticket
    }

    /// Takes an amount, once there is room for it.
    pub async fn wait_for(self: &Arc<Self>, part: Part, amount: usize) -> Share {
        let nobody_waits = self.budget.totals[part as usize].waiters.load(SeqCst) == 0;
        if nobody_waits && self.has_room(part, amount) {
            return self.charge(part, amount);
        }
        let (sender, receiver) = oneshot::channel();
        let ticket = self.when_room(part, amount, |share| drop(sender.send(share)));
        let _place = Place { account: self, part, ticket };
        // The sender is dropped only with the place.
        receiver.await.unwrap_or_else(|_| self.charge(part, amount))
    }
}
