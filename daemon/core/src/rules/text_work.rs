//! The only way in which a rule gets at a page's text.
//!
//! The committer decides every agent's requests, so it must not read, parse or hash a long text. A
//! rule therefore hands each such piece of work to [`TextWork::run`]. On the committer that does it
//! only if it is small and its text is in memory. Otherwise the request is sent to a worker, which
//! runs the same rules with the stored text, and keeps each result in a [`Prepared`]. The committer
//! then runs the rules again, and finds the results there.
//!
//! A result is filed under the hashes of the texts that it was made from. So it is never used for a
//! page that has changed since.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use memhold_model::{Path, Reason, Refusal, Revision, Sha256, limits, work};

use crate::events::{EventId, Page, Text};
use crate::state::{State, Texts};
use crate::tables::Result;

/// The kinds of work on text. A request does each at most once for each path and text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purpose {
    Read,
    Revert,
    Amend,
    FindSecret,
    FindNewSecret,
    Propose,
}

/// One piece of work on text.
pub(crate) struct Task<'a> {
    pub purpose: Purpose,
    pub path: &'a Path,
    /// The stored version whose text the work needs, if any.
    pub version: Option<&'a Page>,
    /// The hash of any other text that it depends on, unless that is the request's own.
    pub other: Option<Sha256>,
    /// The most bytes that it goes through.
    pub bytes: usize,
}

impl<'a> Task<'a> {
    /// Describes one pass over a stored version.
    pub fn over(purpose: Purpose, version: &'a Page) -> Self {
        let bytes = version.content.size as usize;
        Self { purpose, path: &version.path, version: Some(version), other: None, bytes }
    }
}

type Key = (Purpose, Path, Option<Sha256>, Option<Sha256>);

/// What a worker has made of the texts of one request.
#[derive(Default)]
pub struct Prepared {
    results: BTreeMap<Key, Box<dyn Any + Send + Sync>>,
    /// The revision of the pages that it saw, unless it saw changes that were yet to be decided.
    pub(crate) revision: Option<Revision>,
    /// An erasure changes what can be read, so the results do not outlast the next one.
    pub(crate) last_purge: Revision,
}

/// Where the rules are running.
pub(crate) enum Stage<'a> {
    /// On the committer, which has only the texts that are in memory.
    Decide(&'a dyn Fn(EventId) -> Option<Text>),
    /// On a worker, which may wait for the disk.
    Prepare(&'a dyn Texts),
}

pub(crate) struct TextWork<'a> {
    stage: Stage<'a>,
    prepared: RefCell<Prepared>,
    /// What the committer may still go through for this request.
    bytes_left: Cell<usize>,
    is_unprepared: Cell<bool>,
}

impl<'a> TextWork<'a> {
    pub fn new(stage: Stage<'a>, prepared: Prepared) -> Self {
        let bytes_left = Cell::new(limits::SMALL_BYTES);
        Self { stage, prepared: RefCell::new(prepared), bytes_left, is_unprepared: false.into() }
    }

    /// Says whether the request must go to a worker. Whatever the rules returned is then void.
    pub fn is_unprepared(&self) -> bool {
        self.is_unprepared.get()
    }

    pub fn into_prepared(self) -> Prepared {
        self.prepared.into_inner()
    }

    pub fn prepared_at(&self) -> Option<Revision> {
        self.prepared.borrow().revision
    }

    /// Returns what `make` makes of the text of the task's version, which is empty if it has none.
    pub fn run<R: Clone + Send + Sync + 'static>(
        &self,
        state: &State,
        task: Task<'_>,
        make: impl FnOnce(Text) -> Result<R>,
    ) -> Result<R> {
        if let Some(version) = task.version {
            state.erasures.check_not_erased(version)?;
        }
        let sha256 = task.version.map(|version| version.content.sha256);
        let key = (task.purpose, task.path.clone(), sha256, task.other);
        let mut prepared = self.prepared.borrow_mut();
        if let Some(result) = prepared.results.get(&key).and_then(|it| it.downcast_ref()) {
            return Result::clone(result);
        }
        match self.stage {
            Stage::Decide(cached) => {
                let text = task.version.map_or(Some(Text::default()), |it| cached(it.content.text));
                let (Some(text), Some(left)) =
                    (text, self.bytes_left.get().checked_sub(task.bytes))
                else {
                    self.is_unprepared.set(true);
                    return Err(Refusal::new(Reason::Busy, "the request is yet to be prepared"));
                };
                self.bytes_left.set(left);
                work::count_text(task.bytes);
                make(text)
            }
            Stage::Prepare(texts) => {
                work::count_text(task.bytes.min(limits::PAGE_BYTES));
                let text = task.version.map_or(Ok(Text::default()), |it| state.read(texts, it));
                let result = text.and_then(make);
                prepared.results.insert(key, Box::new(result.clone()));
                result
            }
        }
    }
}
