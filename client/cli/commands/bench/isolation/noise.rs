//! Runs a neighbour's calls, and counts what became of them.
//!
//! A real neighbour runs on another machine. So each has a thread and a runtime of its own, at the
//! lowest priority, where it cannot keep the quiet agent's client from the CPU.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::oneshot;

use super::raw::{self, Answer, Login, Raw, Reasons};
use crate::commands::bench::load::Tried;

/// What a neighbour got done. The calls that were sent, and are neither done nor refused, were
/// still open at the end.
#[derive(Clone, Default, Serialize)]
pub struct Tally {
    pub sent: u64,
    pub done: u64,
    pub refused: Reasons,
    /// This counts what calls that stay open have received: events, replies begun, or connections.
    pub received: u64,
}

pub type SharedTally = Arc<Mutex<Tally>>;

/// One kind of call, which is sent again as soon as it ends, however it ends.
pub struct Calls {
    call: Box<dyn Fn(Raw, u64) -> BoxFuture<'static, Answer> + Send + Sync>,
    in_flight: usize,
    connections: usize,
    window_bytes: u32,
    /// The calls that go at full speed, and the calls a second that are allowed on top of them.
    pace: Option<(u64, u32)>,
    turns: AtomicU64,
}

impl Calls {
    /// The call is given a connection, and its own number among all the calls of its kind.
    pub fn new<F: Future<Output = Answer> + Send + 'static>(
        in_flight: usize,
        call: impl Fn(Raw, u64) -> F + Send + Sync + 'static,
    ) -> Self {
        Self {
            call: Box::new(move |raw, turn| Box::pin(call(raw, turn))),
            in_flight,
            connections: 1,
            window_bytes: raw::WINDOW_BYTES,
            pace: None,
            turns: AtomicU64::new(0),
        }
    }

    pub fn connections(self, connections: usize) -> Self {
        Self { connections, ..self }
    }

    pub fn window_bytes(self, window_bytes: u32) -> Self {
        Self { window_bytes, ..self }
    }

    /// Bounds the disk that a long run takes, and leaves a short one at full speed.
    pub fn paced(self, burst: u64, per_second: u32) -> Self {
        Self { pace: Some((burst, per_second)), ..self }
    }

    fn spawn(self, login: &Login, tally: &SharedTally) {
        let started = Instant::now();
        let connections: Vec<_> =
            (0..self.connections).map(|_| login.connect(self.window_bytes)).collect();
        let calls = Arc::new(self);
        for raw in connections.iter().cycle().take(calls.in_flight) {
            tokio::spawn(calls.clone().repeat(raw.clone(), started, tally.clone()));
        }
    }

    async fn repeat(self: Arc<Self>, raw: Raw, started: Instant, tally: SharedTally) {
        loop {
            let turn = self.turns.fetch_add(1, Relaxed);
            if let Some((burst, per_second)) = self.pace.filter(|(burst, _)| turn > *burst) {
                let due = started + Duration::from_secs(turn - burst) / per_second;
                tokio::time::sleep_until(due.into()).await;
            }
            tally.lock().sent += 1;
            match (self.call)(raw.clone(), turn).await.map_err(|status| raw::reason(&status)) {
                Ok(()) => tally.lock().done += 1,
                Err(reason) => *tally.lock().refused.entry(reason).or_default() += 1,
            }
            // A call that fails without waiting would otherwise keep the thread for ever.
            tokio::task::yield_now().await;
        }
    }
}

/// A neighbour that is ready to start.
pub struct Noise {
    pub login: Login,
    pub calls: Vec<Calls>,
    pub tally: SharedTally,
}

/// A neighbour at work. It stops when this is dropped.
pub struct Running {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<Tried<()>>,
}

impl Noise {
    pub fn start(self) -> Tried<Running> {
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("neighbour".into()).spawn(move || {
            // Only on Linux is a priority the thread's. Elsewhere it would be the quiet agent's too.
            if cfg!(target_os = "linux") {
                rustix::process::setpriority_process(None, 19)?;
            }
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(async {
                for calls in self.calls {
                    calls.spawn(&self.login, &self.tally);
                }
                let _ = stopped.await;
            });
            Ok(())
        })?;
        Ok(Running { stop, thread })
    }
}

impl Running {
    /// Returns once its connections are closed, so that the next row has the machine to itself.
    pub async fn stop(self) -> Tried<()> {
        let Self { stop, thread } = self;
        drop(stop);
        let ended = tokio::task::spawn_blocking(move || thread.join()).await?;
        ended.map_err(|_| "a neighbour panicked")?
    }
}
