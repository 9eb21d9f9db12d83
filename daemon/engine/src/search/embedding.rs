//! The thread that gives pages their vectors. It runs only if the daemon has a model.
//!
//! The owners of the pages that wait take turns, a batch at a time, so one agent's import does not keep
//! another's notes waiting. A piece that has not changed keeps its vector.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use memhold_core::Result;
use memhold_core::state::{State, Window};
use memhold_core::tables::{Order, Span};
use memhold_model::{AgentName, Path, Reason, Refusal, Revision};
use memhold_search::{Embedder, Missing, PageVectors, Purpose, Vector, Vectors};
use memhold_store::LogId;

use super::meaning::{Meaning, current};
use crate::base::{Publisher, TextStore, unless_lost};

/// The model is given this many pieces at once.
const BATCH_PIECES: usize = 32;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(60);
/// The whole file is written each time, so a large one is written less often than this.
const SAVE_INTERVAL: Duration = Duration::from_secs(10);
const SAVED_BYTES_PER_SECOND: usize = 256 << 10;
/// This bounds the memory of the queue.
const QUEUED_PAGES: usize = 200_000;

/// The pages that lack vectors, in a queue for each owner.
#[derive(Default)]
struct Waiting {
    queues: BTreeMap<Option<AgentName>, VecDeque<Path>>,
    paths: HashSet<Path>,
    last_owner: Option<AgentName>,
    /// How many more did not fit. They are found by looking through all pages again.
    left_out: u64,
}

impl Waiting {
    fn add(&mut self, state: &State, path: &Path) -> Result<()> {
        if self.paths.len() >= QUEUED_PAGES {
            self.left_out += 1;
        } else if self.paths.insert(path.clone()) {
            self.queues.entry(state.owner(path)?).or_default().push_back(path.clone());
        }
        Ok(())
    }

    fn next(&mut self) -> Option<Path> {
        let later = self.queues.range((Bound::Excluded(&self.last_owner), Bound::Unbounded));
        self.last_owner = later.chain(&self.queues).next()?.0.clone();
        let queue = self.queues.get_mut(&self.last_owner)?;
        let path = queue.pop_front()?;
        if queue.is_empty() {
            self.queues.remove(&self.last_owner);
        }
        self.paths.remove(&path);
        Some(path)
    }
}

pub struct Embedding {
    meaning: Arc<Meaning>,
    model: Arc<dyn Embedder>,
    published: Arc<Publisher>,
    texts: Arc<TextStore>,
    log_id: LogId,
    waiting: Waiting,
    saved: Instant,
}

fn trouble(why: String) -> Refusal {
    Refusal::new(Reason::Other, why)
}

impl Embedding {
    pub(crate) fn of(
        meaning: &Arc<Meaning>,
        published: &Arc<Publisher>,
        texts: &Arc<TextStore>,
        log_id: LogId,
    ) -> Option<Self> {
        Some(Self {
            model: meaning.model.clone()?,
            meaning: meaning.clone(),
            published: published.clone(),
            texts: texts.clone(),
            log_id,
            waiting: Waiting::default(),
            saved: Instant::now(),
        })
    }

    pub(crate) fn run(mut self) {
        let (mut retry, mut rests_until) = (FIRST_RETRY, Instant::now());
        self.load();
        self.meaning.wakeup.within(Duration::ZERO);
        while self.meaning.wakeup.wait() {
            let rest = rests_until.saturating_duration_since(Instant::now());
            if !rest.is_zero() {
                self.meaning.wakeup.within(rest);
                continue;
            }
            match self.catch_up() {
                Ok(()) => retry = FIRST_RETRY,
                Err(_) if self.meaning.wakeup.is_closed() => {}
                Err(why) => {
                    let earlier = self.meaning.progress.lock().trouble.replace(why.message.clone());
                    if earlier.as_ref() != Some(&why.message) {
                        tracing::warn!("no vectors are being made: {}", why.message);
                    }
                    self.meaning.wakeup.within(retry);
                    (rests_until, retry) = (Instant::now() + retry, LAST_RETRY.min(2 * retry));
                }
            }
            self.save_if_due();
        }
    }

    /// Reads the file while no purge can be scrubbed from it, and keeps only what is current.
    fn load(&self) {
        let file = self.meaning.file.lock();
        let loaded = file.as_ref().and_then(|file| Vectors::load(file, self.meaning.most_bytes));
        if let Some((loaded, state)) = loaded.zip(self.published.state().ok())
            && let Ok(kept) = current(&loaded, &state)
        {
            let mut progress = self.meaning.progress.lock();
            progress.is_unsaved = kept.bytes() != loaded.bytes();
            progress.vectors = kept;
        }
    }

    fn save_if_due(&mut self) {
        let progress = self.meaning.progress.lock();
        let for_size =
            Duration::from_secs((progress.vectors.bytes() / SAVED_BYTES_PER_SECOND) as u64);
        let (is_unsaved, left) =
            (progress.is_unsaved, SAVE_INTERVAL.max(for_size).saturating_sub(self.saved.elapsed()));
        drop(progress);
        if is_unsaved && !left.is_zero() {
            self.meaning.wakeup.within(left);
        } else if is_unsaved && let Ok(state) = self.published.state() {
            self.meaning.save(Some(&state));
            self.saved = Instant::now();
        }
    }

    fn prepare(&self) -> Result<()> {
        if self.meaning.progress.lock().is_ready {
            return Ok(());
        }
        let model = self.model.prepare().map_err(trouble)?;
        let label = format!("{:032x} {model}", u128::from_be_bytes(self.log_id));
        let mut progress = self.meaning.progress.lock();
        if progress.vectors.label != label {
            (progress.vectors, progress.reached, progress.is_unsaved) =
                (Vectors::new(label), None, true);
        }
        (progress.is_ready, progress.trouble) = (true, None);
        Ok(())
    }

    fn catch_up(&mut self) -> Result<()> {
        while !self.meaning.wakeup.is_closed() {
            let state = self.published.state()?;
            // Changes are noted first, so that replaced text is forgotten even while the model is away.
            self.note_changes(&state)?;
            drop(state);
            self.prepare()?;
            let state = self.published.state()?;
            self.note_changes(&state)?;
            if self.waiting.paths.is_empty() {
                self.meaning.progress.lock().trouble = None;
                break;
            }
            self.embed_batch(state)?;
            self.save_if_due();
        }
        Ok(())
    }

    /// Queues the pages that have changed, and forgets those that have gone.
    fn note_changes(&mut self, state: &State) -> Result<()> {
        let progress = self.meaning.progress.lock();
        let (before, reached) = (progress.vectors.clone(), progress.reached);
        drop(progress);
        let must_look_again = self.waiting.left_out > 0 && self.waiting.paths.is_empty();
        let (mut gone, mut is_changed) = (Vec::new(), false);
        if let Some(reached) = reached.filter(|_| !must_look_again) {
            for entry in
                state.history.entries(Window::new(reached, state.revision()), Order::Ascending)
            {
                let entry = entry?;
                let Some(event) = entry.event.page() else { continue };
                for path in entry.event.paths() {
                    is_changed |= before.get(path.key()).is_some();
                    match state.pages.get(path)? {
                        Some(_) => self.waiting.add(state, path)?,
                        None if before.get(path.key()).is_none() => {}
                        None => gone.push((
                            path.clone(),
                            (event.page.path != *path).then(|| event.page.path.clone()),
                        )),
                    }
                }
            }
        } else {
            self.waiting = Waiting::default();
            for page in state.pages.rows(&Span::all()) {
                let page = page?;
                if !before
                    .get(page.path.key())
                    .is_some_and(|it| it.is_whole && it.revision == page.revision)
                {
                    self.waiting.add(state, &page.path)?;
                }
            }
        }
        let mut progress = self.meaning.progress.lock();
        for (path, moved_to) in gone {
            // A page that has moved takes its vectors along. They count again once it has had its turn.
            if let Some((vectors, to)) = progress.vectors.remove(path.key()).zip(moved_to) {
                progress.vectors.put(to.key(), vectors);
            }
        }
        progress.is_unsaved |= is_changed;
        // A scrub that came meanwhile has asked for all pages to be looked through.
        if progress.reached == reached {
            progress.reached = Some(state.revision());
        }
        progress.waiting = self.waiting.paths.len() as u64 + self.waiting.left_out;
        Ok(())
    }

    /// Takes the next pages from the queue, each with the pieces of it that go into one batch.
    fn gather(
        &mut self,
        state: &State,
        batch: &mut Vec<(Path, PageVectors, Vec<Missing>)>,
    ) -> Result<()> {
        let (vectors, mut room) = (self.meaning.progress.lock().vectors.clone(), BATCH_PIECES);
        while room > 0
            && batch.len() < BATCH_PIECES
            && let Some(path) = self.waiting.next()
        {
            let Some(page) = state.pages.get(&path)? else { continue };
            let text = unless_lost(state.read(&*self.texts, &page));
            let text = text
                .or_else(|why| self.waiting.add(state, &path).and(Err(why)))?
                .unwrap_or_default();
            let earlier = vectors.get(path.key()).cloned().unwrap_or_default();
            let (mut carried, mut missing) =
                earlier.carried_to(&page.path, page.revision, &text)?;
            carried.is_whole = missing.len() <= room;
            missing.truncate(room);
            room -= missing.len();
            batch.push((path, carried, missing));
        }
        Ok(())
    }

    fn vectors_for(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let progress = self.meaning.progress.lock();
        if texts.is_empty() {
            return Ok(Vec::new());
        }
        if progress.vectors.bytes() >= self.meaning.most_bytes {
            return Err(trouble(
                "they have filled their eighth of the memory budget; raise --memory".into(),
            ));
        }
        drop(progress);
        self.model.embed(texts, Purpose::Passages).map_err(trouble)
    }

    fn embed_batch(&mut self, state: State) -> Result<()> {
        let (mut batch, purge): (_, Revision) = (Vec::new(), state.erasures.last_purge());
        let gathered = self.gather(&state, &mut batch);
        // The model may take long, and a state that is held keeps the tables from reusing space.
        drop(state);
        let texts = batch.iter().flat_map(|(.., missing)| missing).map(|piece| piece.text.as_str());
        let embedded = gathered.and_then(|()| self.vectors_for(&Vec::from_iter(texts)));
        let (mut numbers, state) = (embedded.iter().flatten(), self.published.state()?);
        for (path, mut page, missing) in batch {
            for (piece, numbers) in missing.into_iter().zip(&mut numbers) {
                page.add(piece, Vector::new(numbers));
            }
            let mut progress = self.meaning.progress.lock();
            let is_kept = embedded.is_ok() && progress.scrubbed <= purge;
            let is_done = is_kept && page.is_whole;
            if is_kept {
                progress.vectors.put(path.key(), Arc::new(page));
                (progress.is_unsaved, progress.trouble) = (true, None);
            }
            drop(progress);
            if !is_done {
                self.waiting.add(&state, &path)?;
            }
        }
        embedded.map(drop)
    }
}
