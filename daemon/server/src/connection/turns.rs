//! Whose connection is read next.
//!
//! The runtime runs its tasks in the order in which they became ready. So an agent that started
//! thousands of calls at once would put them all ahead of another's one. Here an agent's connections
//! share a [`Turn`], which is charged for the bytes that they read and the calls that those start.
//! Once it is used up, they read nothing until the other tasks have run. What the agent has sent
//! waits in the system's buffers meanwhile.

use std::collections::{HashMap, VecDeque};
use std::pin::Pin;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll, ready};

use memhold_model::AgentName;
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// What an agent may spend before it lets the other tasks run. Costs are in bytes read.
const TURN_BYTES: usize = 16 << 10;
/// Starting and answering a call takes about as long as reading this much.
const CALL_BYTES: usize = 1 << 10;
/// The most that one read takes. Its calls are charged only once they have all been started.
pub const READ_BYTES: usize = 8 << 10;

#[derive(Default)]
struct Turn(Mutex<TurnState>);

#[derive(Default)]
struct TurnState {
    spent: usize,
    /// The connections that have something to read, in the order in which they came.
    waiting: VecDeque<oneshot::Sender<()>>,
    /// Whether a task is running [`Turn::serve_waiting`].
    is_served: bool,
}

impl TurnState {
    fn let_next_read(&mut self) {
        while self.spent < TURN_BYTES
            && let Some(next) = self.waiting.pop_front()
            && next.send(()).is_err()
        {}
    }
}

impl Turn {
    /// Returns what to wait for, unless a connection may read at once.
    fn join(self: &Arc<Self>) -> Option<oneshot::Receiver<()>> {
        let mut state = self.0.lock();
        if state.spent < TURN_BYTES && state.waiting.is_empty() {
            return None;
        }
        let (sender, receiver) = oneshot::channel();
        state.waiting.push_back(sender);
        if !std::mem::replace(&mut state.is_served, true) {
            tokio::spawn(self.clone().serve_waiting());
        }
        Some(receiver)
    }

    /// This is a task of its own, because a connection whose client reads nothing may never be
    /// polled again, and must not hold up the agent's others.
    async fn serve_waiting(self: Arc<Self>) {
        loop {
            tokio::task::yield_now().await;
            let mut state = self.0.lock();
            state.spent = state.spent.saturating_sub(TURN_BYTES);
            state.let_next_read();
            if state.waiting.is_empty() {
                return state.is_served = false;
            }
        }
    }
}

/// The turns of the agents that have a connection open.
#[derive(Default)]
pub struct Turns {
    /// Connections share this one until they show a token.
    strangers: Arc<Turn>,
    by_agent: Mutex<HashMap<AgentName, Weak<Turn>>>,
}

impl Turns {
    fn of(&self, agent: &AgentName) -> Arc<Turn> {
        let mut by_agent = self.by_agent.lock();
        if let Some(turn) = by_agent.get(agent).and_then(Weak::upgrade) {
            return turn;
        }
        if by_agent.len() == by_agent.capacity() {
            by_agent.retain(|_, turn| turn.strong_count() > 0);
            // With room for as many again, sweeps stay rare however many agents are connected.
            let connected = by_agent.len();
            by_agent.reserve(connected);
        }
        let turn = Arc::default();
        by_agent.insert(agent.clone(), Arc::downgrade(&turn));
        turn
    }
}

/// The turn that one connection is charged to: that of the first agent whose token it showed.
pub struct Payer {
    turns: Arc<Turns>,
    own: OnceLock<Arc<Turn>>,
}

impl Payer {
    fn turn(&self) -> &Arc<Turn> {
        self.own.get().unwrap_or(&self.turns.strangers)
    }

    pub fn note_agent(&self, agent: &AgentName) {
        self.own.get_or_init(|| self.turns.of(agent));
    }

    pub fn charge_call(&self) {
        self.turn().0.lock().spent += CALL_BYTES;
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
        self.waiting = self.waiting.take().or_else(|| self.payer.turn().join());
        if let Some(waiting) = &mut self.waiting {
            let _ = ready!(Pin::new(waiting).poll(context));
            self.waiting = None;
        }
        Poll::Ready(())
    }

    pub fn charge_read(&self, bytes: usize) {
        let mut state = self.payer.turn().0.lock();
        state.spent += bytes;
        state.let_next_read();
    }
}
