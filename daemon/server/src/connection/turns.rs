//! Whose connection is read next.
//!
//! The runtime runs its tasks in the order in which they became ready. So an agent that started
//! thousands of calls at once would put them all ahead of another's one. Here an agent's connections
//! share a [`Tab`], which is charged for the bytes that they read and the calls that those start.
//! An agent that has used up its turn reads nothing until it gets another. Turns are given out one at
//! a time, and all other tasks run in between. What an agent has sent waits in the system's buffers
//! meanwhile.
//!
//! In a cluster, reads wait for a heartbeat, which would wake thousands of them together. So only a
//! few of an agent's wait for it, and each lets the next one through.

use std::collections::{HashMap, VecDeque};
use std::pin::Pin;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use memhold_model::AgentName;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

/// What an agent may spend in one turn. Costs are in bytes read.
const TURN_BYTES: usize = 16 << 10;
/// Starting and answering a call takes about as long as reading this much.
const CALL_BYTES: usize = 1 << 10;
/// The most that one read takes. Its calls are charged only once they have all been started.
pub const READ_BYTES: usize = 4 << 10;
/// An agent whose turn has lasted this long gets the next without waiting, so a quiet one never waits.
const LONG_TURN: Duration = Duration::from_millis(20);
/// A heartbeat wakes this many of an agent's reads. It counts for those behind them too.
const AT_BARRIER: usize = 4;

/// What one agent has spent, and its connections that wait.
struct Tab {
    spent: usize,
    /// When its turn began.
    since: Instant,
    /// The connections that have something to read, in the order in which they came.
    waiting: VecDeque<oneshot::Sender<()>>,
    is_in_line: bool,
    /// Its places among the reads that one heartbeat wakes.
    at_barrier: Arc<Semaphore>,
}

type SharedTab = Arc<Mutex<Tab>>;

impl Tab {
    fn open() -> SharedTab {
        let (waiting, since) = (VecDeque::new(), Instant::now());
        let at_barrier = Arc::new(Semaphore::new(AT_BARRIER));
        Arc::new(Mutex::new(Self { spent: 0, since, waiting, is_in_line: false, at_barrier }))
    }

    fn give_turn(&mut self) {
        self.spent = self.spent.saturating_sub(TURN_BYTES);
        self.since = Instant::now();
    }

    fn let_next_read(&mut self) {
        while self.spent < TURN_BYTES
            && let Some(next) = self.waiting.pop_front()
            && next.send(()).is_err()
        {}
    }
}

/// The agents that wait for a turn.
#[derive(Default)]
struct Line {
    tabs: VecDeque<SharedTab>,
    /// Whether a task is running [`Turns::give_out`].
    is_served: bool,
}

pub struct Turns {
    /// Connections share this tab until they show a token.
    strangers: SharedTab,
    by_agent: Mutex<HashMap<AgentName, Weak<Mutex<Tab>>>>,
    line: Mutex<Line>,
}

impl Turns {
    pub fn new() -> Arc<Self> {
        let (by_agent, line) = Default::default();
        Arc::new(Self { strangers: Tab::open(), by_agent, line })
    }

    fn tab_of(&self, agent: &AgentName) -> SharedTab {
        let mut by_agent = self.by_agent.lock();
        if let Some(tab) = by_agent.get(agent).and_then(Weak::upgrade) {
            return tab;
        }
        if by_agent.len() == by_agent.capacity() {
            by_agent.retain(|_, tab| tab.strong_count() > 0);
            // With room for as many again, sweeps stay rare however many agents are connected.
            let connected = by_agent.len();
            by_agent.reserve(connected);
        }
        let tab = Tab::open();
        by_agent.insert(agent.clone(), Arc::downgrade(&tab));
        tab
    }

    /// Returns what a connection must wait for, unless it may read at once.
    fn ask(self: &Arc<Self>, shared: &SharedTab) -> Option<oneshot::Receiver<()>> {
        let mut tab = shared.lock();
        if tab.spent >= TURN_BYTES && tab.since.elapsed() >= LONG_TURN && !tab.is_in_line {
            tab.give_turn();
        }
        if tab.spent < TURN_BYTES && tab.waiting.is_empty() {
            return None;
        }
        let (sender, receiver) = oneshot::channel();
        tab.waiting.push_back(sender);
        if !std::mem::replace(&mut tab.is_in_line, true) {
            drop(tab);
            let mut line = self.line.lock();
            line.tabs.push_back(shared.clone());
            if !std::mem::replace(&mut line.is_served, true) {
                tokio::spawn(self.clone().give_out());
            }
        }
        Some(receiver)
    }

    /// Gives out turns until nobody waits. This is a task of its own, because a connection whose
    /// client reads nothing may never be polled again, and must not hold up any other.
    async fn give_out(self: Arc<Self>) {
        let threads = tokio::runtime::Handle::current().metrics().num_workers();
        loop {
            tokio::task::yield_now().await;
            let mut line = self.line.lock();
            for _ in 0..threads.min(line.tabs.len()) {
                let Some(shared) = line.tabs.pop_front() else { break };
                let mut tab = shared.lock();
                tab.give_turn();
                tab.let_next_read();
                tab.is_in_line = !tab.waiting.is_empty();
                line.tabs.extend(tab.is_in_line.then(|| shared.clone()));
            }
            if line.tabs.is_empty() {
                line.is_served = false;
                return;
            }
        }
    }
}

/// Who pays for one connection: the first agent whose token it showed.
pub struct Payer {
    turns: Arc<Turns>,
    own: OnceLock<SharedTab>,
}

impl Payer {
    fn tab(&self) -> &SharedTab {
        self.own.get().unwrap_or(&self.turns.strangers)
    }

    pub fn note_agent(&self, agent: &AgentName) {
        self.own.get_or_init(|| self.turns.tab_of(agent));
    }

    pub fn charge_calls(&self, calls: usize) {
        self.tab().lock().spent += calls * CALL_BYTES;
    }

    /// Waits for one of the agent's places at the barrier.
    pub async fn place_at_barrier(&self) -> Option<OwnedSemaphorePermit> {
        let places = self.tab().lock().at_barrier.clone();
        places.acquire_owned().await.ok()
    }
}

/// One connection's part in the turns.
pub struct Reader {
    pub payer: Arc<Payer>,
    waiting: Option<oneshot::Receiver<()>>,
}

impl Reader {
    pub fn new(turns: Arc<Turns>) -> Self {
        Self { payer: Arc::new(Payer { turns, own: OnceLock::new() }), waiting: None }
    }

    /// Ready once the connection may make one read, which it must then [charge](Self::charge_read).
    pub fn poll_turn(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.waiting = self.waiting.take().or_else(|| self.payer.turns.ask(self.payer.tab()));
        if let Some(waiting) = &mut self.waiting {
            let _ = ready!(Pin::new(waiting).poll(context));
            self.waiting = None;
        }
        Poll::Ready(())
    }

    pub fn charge_read(&self, bytes: usize) {
        let mut tab = self.payer.tab().lock();
        tab.spent += bytes;
        tab.let_next_read();
    }
}
