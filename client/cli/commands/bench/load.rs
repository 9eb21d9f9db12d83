//! The work that is measured. `tests/bench` compiles this file too, so that memhold and its peers
//! are given the same work and timed in the same way.
//!
//! Except for the watch, the load is a closed loop: each worker sends its next request when it has
//! the answer to the last.

use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use hdrhistogram::Histogram;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

pub type Failure = Box<dyn std::error::Error + Send + Sync>;
pub type Tried<T> = Result<T, Failure>;

const PAGES_PER_WORKER: usize = 16;
/// At full speed, a long warm-up would fill the disk.
const WARM_UP_PAUSE: Duration = Duration::from_millis(50);
pub const LARGEST_TEXT: usize = 1 << 20;
/// Peers send a page's text with its event, so a watched page is small.
const WATCHED_BYTES: usize = 64;

/// One connection to a store of pages.
pub trait Store: Clone + Send + 'static {
    /// The folder that the connection may write in, with its `/`.
    fn folder(&self) -> String {
        "bench/".into()
    }

    /// Creates a page, or with a base replaces it. Returns its revision; a stale base is a failure.
    fn write(
        &mut self,
        path: &str,
        text: String,
        base: Option<u64>,
    ) -> impl Future<Output = Tried<u64>> + Send;

    /// Returns the size of the text.
    fn read(&mut self, path: &str) -> impl Future<Output = Tried<usize>> + Send;
}

/// One request, to be made again and again.
pub trait Worker: Send + 'static {
    fn step(&mut self) -> impl Future<Output = Tried<()>> + Send;
}

/// One watch of the written folder, or several that share a stream.
pub trait Watcher: Send + 'static {
    /// Waits for events. Gives the number of the watch that each is for, counting from 0.
    fn next(&mut self, watches: &mut Vec<usize>) -> impl Future<Output = Tried<()>> + Send;

    fn watches(&self) -> usize {
        1
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Measured {
    pub per_second: u64,
    pub p50_us: u64,
    pub p99_us: u64,
    pub max_us: u64,
    pub count: u64,
}

/// The times that all the tasks of a run took.
#[derive(Clone)]
struct Times(Arc<Mutex<Histogram<u64>>>);

impl Times {
    fn new() -> Tried<Self> {
        Ok(Self(Arc::new(Mutex::new(Histogram::new(2)?))))
    }

    fn note(&self, time: Duration) -> Tried<()> {
        Ok(self.0.lock().record(time.as_micros() as u64)?)
    }

    async fn tally(self, mut tasks: JoinSet<Tried<()>>, started: Instant) -> Tried<Measured> {
        while let Some(ended) = tasks.join_next().await {
            ended??;
        }
        let all = self.0.lock();
        Ok(Measured {
            per_second: (all.len() as f64 / started.elapsed().as_secs_f64()) as u64,
            p50_us: all.value_at_quantile(0.5),
            p99_us: all.value_at_quantile(0.99),
            max_us: all.max(),
            count: all.len(),
        })
    }
}

pub async fn drive(workers: Vec<impl Worker>, span: Duration) -> Tried<Measured> {
    let started = Instant::now();
    let mut tasks = JoinSet::new();
    let all = Times::new()?;
    for mut worker in workers {
        let times = all.clone();
        tasks.spawn(async move {
            let mut sent = Instant::now();
            loop {
                worker.step().await?;
                let answered = Instant::now();
                times.note(answered - std::mem::replace(&mut sent, answered))?;
                if answered >= started + span {
                    return Ok(());
                }
            }
        });
    }
    all.tally(tasks, started).await
}

/// Made-up words, which compress no better than prose. No two in a row start with the same `turn`.
pub fn text(turn: u64, bytes: usize) -> String {
    static WORDS: LazyLock<String> = LazyLock::new(|| {
        let mut random = fastrand::Rng::with_seed(0);
        let letter = |_| if random.u8(..6) == 0 { ' ' } else { random.lowercase() };
        (0..2 * LARGEST_TEXT).map(letter).collect()
    });
    let mut text = String::with_capacity(bytes + 24);
    // The fastest-changing digit comes first, so that even the shortest text differs.
    text.extend(turn.to_string().chars().rev().chain([' ']));
    text.push_str(&WORDS[fastrand::usize(..LARGEST_TEXT)..][..bytes]);
    text.truncate(bytes);
    text
}

/// A worker's own pages, each with the revision that it last wrote.
struct Pages<S> {
    store: S,
    pages: Vec<(String, u64)>,
    turn: usize,
    bytes: usize,
}

/// The workers take the connections in turn.
async fn lay_out<S: Store>(stores: &[S], workers: usize, bytes: usize) -> Tried<Vec<Pages<S>>> {
    let mut tasks = JoinSet::new();
    for (worker, mut store) in (0..workers).zip(stores.iter().cloned().cycle()) {
        tasks.spawn(async move {
            let mut pages = Vec::new();
            for page in 0..PAGES_PER_WORKER {
                let path = format!("{}worker-{worker}/page-{page}.md", store.folder());
                let revision = store.write(&path, text(0, bytes), None).await?;
                pages.push((path, revision));
            }
            Ok(Pages { store, pages, turn: 0, bytes })
        });
    }
    tasks.join_all().await.into_iter().collect()
}

impl<S: Store> Worker for Pages<S> {
    async fn step(&mut self) -> Tried<()> {
        let (path, revision) = &mut self.pages[self.turn % PAGES_PER_WORKER];
        let text = text(1 + (self.turn / PAGES_PER_WORKER) as u64, self.bytes);
        self.turn += 1;
        let base = *revision;
        *revision = self.store.write(path, text, Some(base)).await?;
        if *revision > base { Ok(()) } else { Err(format!("{path} got no new version").into()) }
    }
}

struct Reader<S>(Pages<S>);

impl<S: Store> Worker for Reader<S> {
    async fn step(&mut self) -> Tried<()> {
        let Pages { store, pages, turn, bytes } = &mut self.0;
        *turn += 1;
        let path = &pages[*turn % PAGES_PER_WORKER].0;
        if store.read(path).await? == *bytes {
            Ok(())
        } else {
            Err(format!("{path} is cut").into())
        }
    }
}

pub async fn writes(
    stores: &[impl Store],
    writers: usize,
    bytes: usize,
    warm_up: Duration,
    span: Duration,
) -> Tried<Measured> {
    let (mut writers, started) = (lay_out(stores, writers, bytes).await?, Instant::now());
    while started.elapsed() < warm_up {
        try_join_all(writers.iter_mut().map(Worker::step)).await?;
        tokio::time::sleep(WARM_UP_PAUSE).await;
    }
    drive(writers, span).await
}

pub async fn reads(
    stores: &[impl Store],
    readers: usize,
    bytes: usize,
    span: Duration,
) -> Tried<Measured> {
    drive(lay_out(stores, readers, bytes).await?.into_iter().map(Reader).collect(), span).await
}

/// Writes at a steady rate, and times each event from when its write was due. So a store that falls
/// behind is charged for the wait, and cannot lighten its load by slowing the writer.
pub async fn fan_out(
    mut store: impl Store,
    watchers: Vec<impl Watcher>,
    per_second: u32,
    span: Duration,
) -> Tried<Measured> {
    let writes = ((span.as_secs_f64() * f64::from(per_second)) as usize).max(1);
    let sent: Arc<[OnceLock<Instant>]> = (0..writes).map(|_| OnceLock::new()).collect();
    let started = Instant::now();
    let mut tasks = JoinSet::new();
    let all = Times::new()?;
    for mut watcher in watchers {
        let sent = sent.clone();
        let times = all.clone();
        tasks.spawn(async move {
            let mut seen = vec![0; watcher.watches()];
            let mut events = Vec::new();
            let mut left = writes * seen.len();
            while left > 0 {
                watcher.next(&mut events).await?;
                for watch in events.drain(..) {
                    let seen = seen.get_mut(watch).ok_or("an event came for no watch")?;
                    let sent = sent.get(*seen).and_then(OnceLock::get);
                    let sent = sent.ok_or("an event came for no write")?;
                    times.note(sent.elapsed())?;
                    (*seen, left) = (*seen + 1, left - 1);
                }
            }
            Ok(())
        });
    }
    tasks.spawn(async move {
        let path = format!("{}watched.md", store.folder());
        let mut base = None;
        for (turn, slot) in (0..).zip(&*sent) {
            let due = started + Duration::from_secs(turn) / per_second;
            let is_late = Instant::now() > due;
            tokio::time::sleep_until(due.into()).await;
            // The timer's own lateness is not the store's.
            slot.get_or_init(|| if is_late { due } else { Instant::now() });
            base = Some(store.write(&path, text(turn, WATCHED_BYTES), base).await?);
        }
        Ok(())
    });
    all.tally(tasks, started).await
}
