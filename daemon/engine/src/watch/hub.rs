//! The hub, which knows where each watch is and wakes it when it has something to send.
//!
//! A watch that waits is in one of three places. It is *idle* if it has had all of its scope's events.
//! It is *behind* if its next events must first be read from the history. It is *due* if they are at
//! hand. The due ones are woken a few at a time, by agents in turn, so thousands of watches cannot
//! hold up other calls. Those that share a stream are woken together. Where many streams watch one
//! scope, each rests after a reply, and then sends more at once.
//!
//! Each agent has at most one scan of the history running. Every watch that is behind, whoever's it
//! is, can use what that has read.

use std::collections::{BTreeSet, VecDeque};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use memhold_core::Result;
use memhold_core::events::{Event, Record};
use memhold_core::state::Entry;
use memhold_model::{Refusal, Revision, limits};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::yield_now;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::outlet::{Outlet, Pace};
use super::recent::{Recent, scope_key};
use super::stretch::Stretch;
use crate::admit::Account;
use crate::base::{Publisher, stopping};
use crate::prepare::{Kind, Workers};
use crate::read::Scope;

/// A watch's reply takes no new commit past this many events, which with the largest commit on
/// top still fits in a message.
const REPLY_EVENTS: usize = 256;
/// The watches that are woken together have about this many events to send. A message counts as
/// `MESSAGE_WEIGHT` more than it holds, and each watch's reply in it as `REPLY_WEIGHT` more.
const WAKE_EVENTS: usize = 1024;
const MESSAGE_WEIGHT: usize = 44;
const REPLY_WEIGHT: usize = 4;
/// The hub keeps one recent event for each time that the memory budget has this much, and one
/// stretch of history for each time that it has the other.
const BYTES_PER_EVENT: u64 = 64 << 10;
const BYTES_PER_STRETCH: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// It has been woken, or its client has yet to take the last reply.
    Running,
    Idle,
    Behind,
    Due,
}

struct Watcher {
    account: Arc<Account>,
    key: Arc<str>,
    outlet: Outlet,
    /// It has been given every event up to here.
    cursor: Revision,
    place: Place,
    /// It is to reply even if it has no events.
    owes_mark: bool,
    failure: Option<Refusal>,
    wake: Arc<Notify>,
}

/// One agent's watches that are behind, by their cursors.
#[derive(Default)]
struct Laggards {
    by_cursor: BTreeSet<(Revision, u64)>,
    scans: usize,
}

#[derive(Default)]
struct Watchers {
    by_id: HashMap<u64, Watcher>,
    last_id: u64,
    recent: Recent,
    stretches: VecDeque<Arc<Stretch>>,
    /// The scopes that have gained events since watches were last woken.
    fresh: HashSet<Arc<str>>,
    /// A token has ended, so each watch is to look whether it was its own.
    wakes_all: bool,
    /// An account is here for as long as it has a scan running.
    behind: HashMap<u64, Laggards>,
    due: HashMap<u64, VecDeque<u64>>,
    /// The accounts that are in `due`, in the order of their turns.
    turns: VecDeque<u64>,
    pace: Pace,
    is_closed: bool,
}

impl Watchers {
    /// Takes a watch out of the place where it waits, unless that is among the due.
    fn unlist(&mut self, id: u64) {
        let Some(watcher) = self.by_id.get(&id) else { return };
        if watcher.place == Place::Idle
            && let Some(feed) = self.recent.feeds.get_mut(&watcher.key)
        {
            feed.idle.remove(&id);
        } else if let Some(laggards) = self.behind.get_mut(&watcher.account.id) {
            laggards.by_cursor.remove(&(watcher.cursor, id));
        }
    }

    fn make_due(&mut self, id: u64) {
        self.unlist(id);
        let Some(watcher) = self.by_id.get_mut(&id) else { return };
        watcher.place = Place::Due;
        let due = self.due.entry(watcher.account.id).or_default();
        if due.is_empty() {
            self.turns.push_back(watcher.account.id);
        }
        due.push_back(id);
    }

    fn make_all_due(&mut self) {
        let waits = |watcher: &Watcher| matches!(watcher.place, Place::Idle | Place::Behind);
        let waiting = self.by_id.iter().filter(|(_, watcher)| waits(watcher));
        for id in waiting.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.make_due(id);
        }
    }

    /// Puts a watch in the place where it is to wait. Returns its account if that needs a scan to be
    /// started.
    fn list(&mut self, id: u64) -> Option<Arc<Account>> {
        let watcher = self.by_id.get_mut(&id)?;
        let feed = self.recent.feeds.get_mut(&watcher.key)?;
        while watcher.cursor < feed.since {
            match self.stretches.iter().find(|stretch| stretch.follows(watcher.cursor)) {
                Some(stretch) if stretch.touches(&watcher.key) || watcher.owes_mark => break,
                Some(stretch) => watcher.cursor = stretch.through,
                None => {
                    watcher.place = Place::Behind;
                    let is_scanning = self.behind.contains_key(&watcher.account.id);
                    let laggards = self.behind.entry(watcher.account.id).or_default();
                    laggards.by_cursor.insert((watcher.cursor, id));
                    return (!is_scanning).then(|| watcher.account.clone());
                }
            }
        }
        if watcher.cursor >= feed.since
            && feed.after(watcher.cursor).len() == 0
            && !watcher.owes_mark
        {
            watcher.place = Place::Idle;
            feed.idle.insert(id);
        } else {
            self.make_due(id);
        }
        None
    }

    /// Picks the cursor from which an account's next scan reads, and where it must stop. The lowest
    /// cursor comes to meet the others, so all share the rest of the way. Every other scan is for the
    /// highest, so that a watch which is nearly done does not wait for that.
    fn next_scan(&mut self, account: u64) -> Option<(Revision, Option<Revision>)> {
        let laggards = self.behind.get_mut(&account)?;
        laggards.scans += 1;
        let cursors = &laggards.by_cursor;
        let picked = if laggards.scans % 2 == 1 { cursors.first() } else { cursors.last() };
        let Some(&(after, _)) = picked else {
            self.behind.remove(&account);
            return None;
        };
        Some((after, self.stretches.iter().map(|it| it.after).filter(|it| *it > after).min()))
    }

    /// Takes the watches that are behind and whose cursors are in a range out of their place.
    fn take_laggards(&mut self, from: Revision, before: Revision) -> Vec<u64> {
        let mut taken = Vec::new();
        for Laggards { by_cursor, .. } in self.behind.values_mut() {
            let within: Vec<_> = by_cursor.range((from, 0)..(before, 0)).copied().collect();
            for laggard in within {
                by_cursor.remove(&laggard);
                taken.push(laggard.1);
            }
        }
        taken
    }
}

pub(crate) struct WatchHub {
    watchers: Mutex<Watchers>,
    /// This wakes [`Self::run`].
    news: Notify,
    published: Arc<Publisher>,
    workers: Arc<Workers>,
    memory_bytes: u64,
}

/// A watch's next events, before they are filtered by its rights.
pub(super) struct News {
    pub entries: Vec<Arc<Entry>>,
    pub through: Revision,
    pub owes_mark: bool,
    /// How long the watch is to let events gather once it has sent these.
    pub rest: Duration,
}

/// Takes whole commits until there are enough for a reply. Returns the revision that they reach, if
/// any are left.
fn take_commits<'a>(
    from: impl Iterator<Item = &'a Arc<Entry>>,
    into: &mut Vec<Arc<Entry>>,
) -> Option<Revision> {
    for entry in from {
        let last = into.last().map(|last| last.header.revision);
        if into.len() >= REPLY_EVENTS && last != Some(entry.header.revision) {
            return last;
        }
        into.push(entry.clone());
    }
    None
}

impl WatchHub {
    pub fn new(published: Arc<Publisher>, workers: Arc<Workers>, memory_bytes: u64) -> Arc<Self> {
        let (watchers, news) = Default::default();
        Arc::new(Self { watchers, news, published, workers, memory_bytes })
    }

    /// Call this for every batch, once it is published.
    pub fn announce(&self, records: &[Arc<Record>], through: Revision) {
        let mut watchers = self.watchers.lock();
        let fresh =
            watchers.recent.add(records, through, (self.memory_bytes / BYTES_PER_EVENT) as usize);
        let mut events = records.iter().flat_map(|record| &record.events);
        let ends_a_token = !watchers.by_id.is_empty()
            && events.any(|event| matches!(event, Event::TokensEnded { .. }));
        if ends_a_token || !fresh.is_empty() {
            watchers.wakes_all |= ends_a_token;
            watchers.fresh.extend(fresh);
            self.news.notify_one();
        }
    }

    /// Wakes every watch, so that each finds out that the engine has stopped.
    pub fn close(&self) {
        let mut watchers = self.watchers.lock();
        watchers.is_closed = true;
        for watcher in watchers.by_id.values() {
            watcher.wake.notify_one();
        }
        self.news.notify_one();
    }

    /// Wakes the watches that are due, until the hub is closed.
    pub async fn run(&self) {
        let period = limits::PROGRESS_INTERVAL;
        let mut marks = interval_at(Instant::now() + period, period);
        marks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !self.watchers.lock().is_closed {
            let (began, messages) = (Instant::now(), self.wake_some());
            let more = async {
                if messages == 0 {
                    return self.news.notified().await;
                }
                // The woken watches, and all other calls that are ready, run before any more are woken.
                yield_now().await;
                self.watchers.lock().pace.note(messages, began.elapsed());
            };
            tokio::select! {
                biased;
                _ = marks.tick() => self.ask_for_marks(),
                () = more => {}
            }
        }
    }

    fn ask_for_marks(&self) {
        let mut watchers = self.watchers.lock();
        for watcher in watchers.by_id.values_mut() {
            watcher.owes_mark = true;
        }
        watchers.wakes_all = true;
    }

    /// Wakes the next few watches that are due. Returns how many messages they will send.
    pub fn wake_some(&self) -> u32 {
        let watchers = &mut *self.watchers.lock();
        if take(&mut watchers.wakes_all) {
            watchers.make_all_due();
        }
        for key in take(&mut watchers.fresh) {
            let idle = watchers.recent.feeds.get_mut(&key).map(|feed| take(&mut feed.idle));
            let mut idle = Vec::from_iter(idle.unwrap_or_default());
            // In the order in which they were opened, the watches of one connection come together.
            idle.sort_unstable();
            for id in idle {
                watchers.make_due(id);
            }
        }
        let (mut weight, mut messages) = (0, 0);
        while weight < WAKE_EVENTS
            && let Some(account) = watchers.turns.pop_front()
        {
            let Some(due) = watchers.due.get_mut(&account) else { continue };
            let mut outlet = None;
            while let Some(id) = due.pop_front() {
                let Some(watcher) = watchers.by_id.get_mut(&id) else { continue };
                let is_first = outlet.is_none();
                if !is_first && (outlet != Some(watcher.outlet) || weight >= WAKE_EVENTS) {
                    due.push_front(id);
                    break;
                }
                outlet = Some(watcher.outlet);
                let feed =
                    watchers.recent.feeds.get(&watcher.key).filter(|it| it.since <= watcher.cursor);
                let events = feed.map_or(REPLY_EVENTS, |feed| feed.after(watcher.cursor).len());
                messages += u32::from(is_first);
                weight += usize::from(is_first) * MESSAGE_WEIGHT;
                weight += REPLY_WEIGHT + events.min(REPLY_EVENTS);
                watcher.place = Place::Running;
                watcher.wake.notify_one();
            }
            if due.is_empty() {
                watchers.due.remove(&account);
            } else {
                watchers.turns.push_back(account);
            }
        }
        messages
    }

    /// Has a worker read the next stretch that an account's watches need, and then the next, until
    /// none is behind.
    fn scan(self: Arc<Self>, account: Arc<Account>) {
        self.workers.clone().spawn(account.clone(), Kind::CatchUp, move |on_worker| {
            let next = self.watchers.lock().next_scan(account.id);
            let read = next.map(|(after, until)| {
                let read = self.published.state().and_then(|state| {
                    Stretch::read(on_worker, &state, after, until.unwrap_or(state.revision()))
                });
                (after, read)
            });
            move || {
                if let Some((after, read)) = read {
                    self.share(after, read);
                    self.scan(account);
                }
            }
        });
    }

    /// Gives a stretch to the watches that wait for it.
    fn share(&self, after: Revision, read: Result<Stretch>) {
        let mut watchers = self.watchers.lock();
        match read {
            Ok(stretch) => {
                let laggards = watchers.take_laggards(after, stretch.through);
                watchers.stretches.push_front(Arc::new(stretch));
                watchers
                    .stretches
                    .truncate((self.memory_bytes / BYTES_PER_STRETCH).max(1) as usize);
                for id in laggards {
                    // Its account is still among those behind, so a scan is running for it.
                    watchers.list(id);
                }
            }
            Err(why) => {
                for id in watchers.take_laggards(after, Revision(after.0 + 1)) {
                    if let Some(watcher) = watchers.by_id.get_mut(&id) {
                        watcher.failure = Some(why.clone());
                    }
                    watchers.make_due(id);
                }
            }
        }
        self.news.notify_one();
    }
}

/// A watch's place in the hub.
pub(super) struct Subscription {
    hub: Arc<WatchHub>,
    id: u64,
    wake: Arc<Notify>,
}

impl Subscription {
    /// `cursor` must be one of this store's, and no later than its published revision.
    pub fn new(
        hub: Arc<WatchHub>,
        account: Arc<Account>,
        scope: &Scope,
        cursor: Revision,
        outlet: Outlet,
    ) -> Self {
        let (key, wake) = (Arc::<str>::from(scope_key(&scope.path)), Arc::<Notify>::default());
        let mut watchers = hub.watchers.lock();
        watchers.recent.subscribe(key.clone(), outlet);
        watchers.last_id += 1;
        let (id, place, failure) = (watchers.last_id, Place::Running, None);
        let watcher = Watcher {
            account,
            key,
            outlet,
            cursor,
            place,
            owes_mark: true,
            failure,
            wake: wake.clone(),
        };
        watchers.by_id.insert(id, watcher);
        drop(watchers);
        Self { hub, id, wake }
    }

    /// Returns when it is this watch's turn to send, or the engine has stopped.
    pub async fn turn(&self) {
        let (needs_scan, is_due) = {
            let mut watchers = self.hub.watchers.lock();
            if watchers.is_closed {
                return;
            }
            let is_running = |watchers: &Watchers| {
                watchers.by_id.get(&self.id).is_some_and(|it| it.place == Place::Running)
            };
            let needs_scan = if is_running(&watchers) { watchers.list(self.id) } else { None };
            (needs_scan, !watchers.turns.is_empty())
        };
        if let Some(account) = needs_scan {
            self.hub.clone().scan(account);
        } else if is_due {
            self.hub.news.notify_one();
        }
        self.wake.notified().await;
    }

    /// Takes the next whole commits that are at hand, and moves the cursor past them. With
    /// `has_room` false it takes none.
    pub fn take(&self, scope: &Scope, has_room: bool) -> Result<News> {
        let watchers = &mut *self.hub.watchers.lock();
        let watcher = watchers.by_id.get_mut(&self.id).ok_or_else(stopping)?;
        let feed = watchers.recent.feeds.get(&watcher.key).ok_or_else(stopping)?;
        if let Some(failure) = watcher.failure.take() {
            return Err(failure);
        }
        let (cursor, mut entries) = (watcher.cursor, Vec::new());
        let mut rest = Duration::ZERO;
        if has_room && cursor >= feed.since {
            let reached = take_commits(feed.after(cursor), &mut entries);
            watcher.cursor = reached.unwrap_or(cursor.max(watchers.recent.through));
            if reached.is_none() && !entries.is_empty() {
                rest = watchers.pace.rest(&feed.outlets);
            }
        } else if has_room
            && let Some(stretch) = watchers.stretches.iter().find(|it| it.follows(cursor))
        {
            let is_within =
                |entry: &&Arc<Entry>| entry.event.paths().any(|path| scope.covers(path));
            let reached = take_commits(stretch.after(cursor).filter(is_within), &mut entries);
            watcher.cursor = reached.unwrap_or(stretch.through);
        }
        Ok(News { entries, through: watcher.cursor, owes_mark: take(&mut watcher.owes_mark), rest })
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut watchers = self.hub.watchers.lock();
        watchers.unlist(self.id);
        if let Some(watcher) = watchers.by_id.remove(&self.id) {
            watchers.recent.unsubscribe(&watcher.key, watcher.outlet);
        }
        if watchers.by_id.is_empty() {
            watchers.stretches.clear();
        }
    }
}
