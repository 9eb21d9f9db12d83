//! The worker threads, and whose turn it is on them.
//!
//! Each account has a line for each kind of work. A line with nothing running starts its next task at
//! once, so nobody waits for another agent's long read: the system shares the cores between the two.
//! Further tasks start only while the cores are not all taken. Where there is a choice, the account
//! that has had the least work lately goes first.
//!
//! The threads run at a low priority and keep to `pace.rs`, so they cannot crowd out the committer or
//! the network.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use memhold_core::Result;
use memhold_model::{Reason, Refusal, work};
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::oneshot;

use super::pace::Pace;
use crate::admit::{Account, Lane, Stopwatch};
use crate::base::{Priority, StoreClock};

/// A thread that has had nothing to do for this long ends, unless it is the last.
const IDLE_LIMIT: Duration = Duration::from_secs(10);
/// One task may run for each time that the memory budget has this much.
const BYTES_PER_TASK: u64 = 32 << 20;
/// An account with more recent work than this leaves the last quarter of the threads to others,
/// and rests even after a short task.
const HEAVY_WORK: Duration = Duration::from_millis(100);

/// Only a worker has one of these. Whatever may wait for a disk, or go through a long text, asks
/// for it.
pub(crate) struct OnWorker(Rc<Pace>);

impl OnWorker {
    /// Runs work that rests between its steps if it must, and that fails once `has_gone` says so.
    pub fn until_gone<T>(
        &self,
        has_gone: impl Fn() -> bool + 'static,
        run: impl FnOnce() -> T,
    ) -> T {
        let pace = self.0.clone();
        let check = move || {
            pace.rest_if_due();
            has_gone()
        };
        work::until_gone(check, run)
    }
}

/// An account's tasks of one kind do not wait for those of another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Read,
    Prepare,
    CatchUp,
}

/// The work, which returns what is to be done once it has been charged.
type Task = Box<dyn FnOnce(&OnWorker) -> Box<dyn FnOnce()> + Send>;

struct Line {
    account: Arc<Account>,
    tasks: VecDeque<Task>,
    running: usize,
}

#[derive(Default)]
struct Lines {
    by_account: BTreeMap<(u64, Kind), Line>,
    running: usize,
    threads: usize,
    /// A thread has been started that has yet to look for a task.
    is_starting: bool,
    is_closed: bool,
}

pub(crate) struct Workers {
    lines: Mutex<Lines>,
    work: Condvar,
    clock: Arc<StoreClock>,
    cores: usize,
    /// How many tasks are keeping pace.
    paced: Arc<AtomicUsize>,
    /// With this many tasks running, only a line with none may start one.
    enough: usize,
    /// With this many, only admin and the control lane may. It bounds their scratch memory.
    most: usize,
}

/// Tells a worker that nobody waits for its task any more.
struct Waiting(Arc<AtomicBool>);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Workers {
    /// Until [`Self::start`], tasks run only through [`Self::step`].
    pub fn new(clock: Arc<StoreClock>, memory_bytes: u64) -> Arc<Self> {
        let most = (memory_bytes / BYTES_PER_TASK).clamp(8, 256) as usize;
        // Some tasks wait for a disk or a database, so there are more than cores.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let enough = (2 * cores).clamp(4, most / 2);
        let (lines, work, paced) = Default::default();
        Arc::new(Self { lines, work, clock, cores, paced, enough, most })
    }

    pub fn start(self: &Arc<Self>) -> std::io::Result<()> {
        self.add_thread(&mut self.lines.lock())
    }

    /// Has the threads end once no task is left.
    pub fn close(&self) {
        self.lines.lock().is_closed = true;
        self.work.notify_all();
    }

    /// Queues a task. What it returns is called after its work has been charged to the account.
    pub fn spawn<Then: FnOnce() + 'static>(
        self: &Arc<Self>,
        account: Arc<Account>,
        kind: Kind,
        task: impl FnOnce(&OnWorker) -> Then + Send + 'static,
    ) {
        let mut lines = self.lines.lock();
        let key = (account.id, kind);
        let new = || Line { account, tasks: VecDeque::new(), running: 0 };
        let task: Task = Box::new(|on_worker| Box::new(task(on_worker)));
        lines.by_account.entry(key).or_insert_with(new).tasks.push_back(task);
        self.call_a_thread(&mut lines);
    }

    /// Runs a task and returns its result. If the future is dropped, the task stops at its next
    /// step, or never starts.
    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        account: Arc<Account>,
        kind: Kind,
        task: impl FnOnce(&OnWorker) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        let waiting = Waiting(Arc::default());
        let has_gone = waiting.0.clone();
        self.spawn(account, kind, move |on_worker| {
            let run = || work::step(0).and_then(|()| task(on_worker));
            let result = on_worker.until_gone(move || has_gone.load(Relaxed), run);
            move || drop(sender.send(result))
        });
        let failed = |_| Err(Refusal::new(Reason::Other, "the daemon failed while reading"));
        receiver.await.unwrap_or_else(failed)
    }

    /// Runs the next task on this thread, for a test that has started none. Returns whether there
    /// was one.
    pub fn step(self: &Arc<Self>) -> bool {
        self.run_next(&mut self.lines.lock())
    }

    /// Lets a test that has started no thread do a worker's part itself.
    pub fn stand_in() -> OnWorker {
        OnWorker(Rc::new(Pace::start(Arc::default(), 1)))
    }

    /// Finds the line whose turn it is, if any may start a task now.
    fn next(&self, lines: &Lines) -> Option<(u64, Kind)> {
        let uptime = self.clock.uptime();
        let mut best = None;
        for (key, line) in lines.by_account.iter().filter(|(_, line)| !line.tasks.is_empty()) {
            let recent = line.account.recent_work(uptime);
            let most = match line.account.lane {
                _ if line.running > 0 => self.enough,
                _ if line.account.is_admin() => usize::MAX,
                Lane::Control => self.most + self.most / 4,
                Lane::Ordinary if recent > HEAVY_WORK => self.most - self.most / 4,
                Lane::Ordinary => self.most,
            };
            if lines.running < most && best.is_none_or(|best| (line.running, recent, *key) < best) {
                best = Some((line.running, recent, *key));
            }
        }
        best.map(|(.., key)| key)
    }

    fn call_a_thread(self: &Arc<Self>, lines: &mut Lines) {
        let is_started = lines.threads > 0 || lines.is_closed;
        if is_started
            && !lines.is_starting
            && self.next(lines).is_some()
            && !self.work.notify_one()
            && let Err(error) = self.add_thread(lines)
        {
            tracing::warn!("cannot start another worker, so a task must wait for one: {error}");
        }
    }

    fn add_thread(self: &Arc<Self>, lines: &mut Lines) -> std::io::Result<()> {
        let workers = self.clone();
        std::thread::Builder::new().name("worker".into()).spawn(move || workers.serve())?;
        (lines.threads, lines.is_starting) = (lines.threads + 1, true);
        Ok(())
    }

    fn serve(self: Arc<Self>) {
        Priority::Worker.adopt();
        let mut lines = self.lines.lock();
        lines.is_starting = false;
        loop {
            if self.run_next(&mut lines) {
                continue;
            }
            if lines.is_closed
                || (self.work.wait_for(&mut lines, IDLE_LIMIT).timed_out()
                    && lines.threads > 1
                    && self.next(&lines).is_none())
            {
                lines.threads -= 1;
                return;
            }
        }
    }

    fn run_next(self: &Arc<Self>, lines: &mut MutexGuard<'_, Lines>) -> bool {
        let Some(key) = self.next(lines) else { return false };
        let Some(line) = lines.by_account.get_mut(&key) else { return false };
        let Some(task) = line.tasks.pop_front() else { return false };
        let account = line.account.clone();
        line.running += 1;
        lines.running += 1;
        self.call_a_thread(lines);
        let then = MutexGuard::unlocked(lines, || {
            let mut stopwatch = Stopwatch::start(&self.clock);
            let on_worker = OnWorker(Rc::new(Pace::start(self.paced.clone(), self.cores)));
            // A task that panics drops its way back to its caller, who is then told so.
            let then = catch_unwind(AssertUnwindSafe(|| task(&on_worker)));
            if account.recent_work(self.clock.uptime()) > HEAVY_WORK {
                on_worker.0.rest();
            }
            stopwatch.charge(&account, &self.clock);
            then
        });
        lines.running -= 1;
        if let Some(line) = lines.by_account.get_mut(&key) {
            line.running -= 1;
            if line.running == 0 && line.tasks.is_empty() {
                lines.by_account.remove(&key);
            }
        }
        if let Ok(then) = then {
            MutexGuard::unlocked(lines, then);
        }
        true
    }
}
