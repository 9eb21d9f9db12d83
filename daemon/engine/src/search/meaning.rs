//! What searches and the embedding thread share: the model, the pages' vectors, and their file.
//!
//! Vectors follow the log at their own pace, and no search waits for them. Those of a version that has
//! been replaced find nothing and are not saved. A purge is finished only when its pages' vectors are
//! gone from the file, even on a daemon that now runs without a model.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use memhold_core::Result;
use memhold_core::state::State;
use memhold_core::tables::Folded;
use memhold_model::Revision;
use memhold_search::{Embedder, Likeness, Purpose, Vector, Vectors};
use parking_lot::Mutex;

use crate::base::Wakeup;

/// After a model has failed on a query, searches go without it for this long.
const QUERY_REST: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Progress {
    pub vectors: Vectors,
    /// The model is ready, and the vectors are its own.
    pub is_ready: bool,
    /// Why the model is not ready, or vectors are not being made.
    pub trouble: Option<String>,
    /// Every change up to here has vectors, or else its page is among the `waiting`.
    pub reached: Option<Revision>,
    pub waiting: u64,
    /// The vectors differ from those in the file.
    pub is_unsaved: bool,
    /// The last purge of which they have no trace.
    pub scrubbed: Revision,
    failed_query: Option<(Instant, String)>,
}

pub(crate) struct Meaning {
    pub(super) model: Option<Arc<dyn Embedder>>,
    /// The memory that vectors may take.
    pub(super) most_bytes: usize,
    pub(super) progress: Mutex<Progress>,
    /// Whoever reads or writes the file holds this. It is `None` once the daemon has stopped.
    pub(super) file: Mutex<Option<PathBuf>>,
    pub wakeup: Wakeup,
}

/// Leaves out the vectors of versions that have been replaced, moved or deleted.
pub(super) fn current(vectors: &Vectors, state: &State) -> Result<Vectors> {
    let mut kept = vectors.clone();
    for (key, page) in vectors.all() {
        if state.pages.get(Folded(key))?.is_none_or(|now| now.revision != page.revision) {
            kept.remove(key);
        }
    }
    Ok(kept)
}

impl Meaning {
    pub fn new(model: Option<Arc<dyn Embedder>>, file: PathBuf, most_bytes: usize) -> Self {
        let (progress, wakeup) = Default::default();
        Self { model, most_bytes, progress, file: Mutex::new(Some(file)), wakeup }
    }

    /// Gives `None` without a model. An error says why a search must go by words alone.
    pub fn likeness(&self, query: &str) -> Result<Option<Likeness>, String> {
        let Some(model) = &self.model else { return Ok(None) };
        let progress = self.progress.lock();
        if !progress.is_ready {
            return Err(progress.trouble.clone().unwrap_or("the model is not ready yet".into()));
        }
        if let Some((_, why)) =
            progress.failed_query.as_ref().filter(|(at, _)| at.elapsed() < QUERY_REST)
        {
            return Err(why.clone());
        }
        let vectors = progress.vectors.clone();
        drop(progress);
        let embedded = model.embed(&[query], Purpose::Query);
        let embedded = embedded.inspect_err(|why| {
            self.progress.lock().failed_query = Some((Instant::now(), why.clone()))
        })?;
        let query = Vector::new(embedded.first().ok_or("the model gave no vector")?);
        if vectors.dimensions().is_some_and(|dimensions| dimensions != query.dimensions()) {
            // The server has put another model behind the name.
            self.progress.lock().is_ready = false;
            self.wakeup.within(Duration::ZERO);
            return Err("the model has changed, and vectors are being made again".into());
        }
        Ok(Some(Likeness { query, vectors }))
    }

    /// How many pages lack vectors, and why none are being made if that is so. It is `None` without a
    /// model. `changed` is the last revision that changed a page.
    pub fn backlog(&self, state: &State, changed: Revision) -> Option<(u64, Option<String>)> {
        let progress = self.model.as_ref().map(|_| self.progress.lock())?;
        let pages = state.reached.pages;
        // The changes that have not been looked at are taken to be one page each.
        // Until the model is ready, the vectors from the file may be another model's.
        let reached = progress.reached.filter(|_| progress.is_ready);
        let unseen = reached.map_or(pages, |reached| changed.0.saturating_sub(reached.0));
        Some(((progress.waiting + unseen).min(pages), progress.trouble.clone()))
    }

    /// Writes the vectors to their file, if they have changed. At a stop there is no state to check
    /// them against, and the next start does that.
    pub fn save(&self, state: Option<&State>) {
        let file = self.file.lock();
        let mut progress = self.progress.lock();
        let Some(file) = file.as_ref().filter(|_| std::mem::take(&mut progress.is_unsaved)) else {
            return;
        };
        let (vectors, scrubbed) = (progress.vectors.clone(), progress.scrubbed);
        drop(progress);
        let kept = state.map_or(Ok(vectors.clone()), |state| current(&vectors, state));
        if let Ok(Err(error)) = kept.map(|vectors| vectors.save(file, scrubbed)) {
            tracing::error!("cannot save the vectors, so a start would make them again: {error}");
        }
    }

    /// Removes every trace of the state's purges, and returns the last of which there is none.
    pub fn scrub(&self, state: &State) -> Revision {
        let (purge, scrubbed) = (state.erasures.last_purge(), self.progress.lock().scrubbed);
        if purge <= scrubbed {
            return scrubbed;
        }
        let file = self.file.lock();
        let Some(file) = file.as_ref() else { return scrubbed };
        // From here on, nothing that was read before the purge is added.
        let mut progress = self.progress.lock();
        progress.scrubbed = purge;
        let vectors = progress.vectors.clone();
        drop(progress);
        let kept = current(&vectors, state).unwrap_or_else(|_| Vectors::new(vectors.label.clone()));
        let mut progress = self.progress.lock();
        for (key, _) in vectors.all().filter(|(key, _)| kept.get(key).is_none()) {
            progress.vectors.remove(key);
        }
        let is_loaded = !progress.vectors.label.is_empty();
        progress.reached = None;
        drop(progress);
        let is_clean = Vectors::scrubbed_in(file).is_some_and(|clean| clean >= purge)
            || (is_loaded && kept.save(file, purge).is_ok())
            || Vectors::remove_file(file).is_ok();
        if !is_clean {
            self.progress.lock().scrubbed = scrubbed;
        }
        if is_clean { purge } else { scrubbed }
    }

    /// Saves the vectors for the last time, and lets the embedding thread end.
    pub fn close(&self) {
        self.wakeup.close();
        self.save(None);
        *self.file.lock() = None;
    }
}
