//! Going through a page's versions in order, at a cost that follows the changes and not the page.
//!
//! A [`VersionWalk`] holds one text and applies each splice to it in place. It tells its caller
//! which lines changed. Blame, a grep of history, a trace and an undo all read versions this way.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use memhold_model::shared::{shared_lines, whole_lines};
use memhold_model::work;

use super::{Entry, State, Texts};
use crate::events::{EventId, Page, PageEvent, Splice, Text};
use crate::tables::Result;

/// The texts of this many versions are fetched together.
const AHEAD_VERSIONS: usize = 256;
/// A larger whole copy is fetched only when it is needed.
const AHEAD_COPY_BYTES: u32 = 16 << 10;

/// The whole lines in which a version differs from the one that the walk was at before.
pub struct Difference<'a> {
    /// The number of lines above them.
    pub first_line: usize,
    pub old: String,
    pub new: &'a str,
}

pub struct VersionWalk<'a> {
    state: &'a State,
    texts: &'a dyn Texts,
    /// The content that `text` is, by its `Content::text`.
    id: Option<EventId>,
    text: Text,
    /// The byte and the line at which the last change began. Changes tend to lie close together, so
    /// lines are counted from there.
    last_change: (usize, usize),
    ahead: BTreeMap<EventId, Text>,
}

impl<'a> VersionWalk<'a> {
    /// Begins at an empty text.
    pub fn new(state: &'a State, texts: &'a dyn Texts) -> Self {
        let (text, last_change, ahead) = Default::default();
        Self { state, texts, id: None, text, last_change, ahead }
    }

    pub fn text(&self) -> &Text {
        &self.text
    }

    /// Goes back to an empty text, so that all of the next version counts as new.
    pub fn reset(&mut self) {
        (self.id, self.text, self.last_change) = Default::default();
    }

    /// Takes the next of some items that each have a version. When `queue` has run empty, it fills
    /// that from `items`, and fetches the texts of all those versions together.
    pub fn next_of<T>(
        &mut self,
        queue: &mut VecDeque<Result<T>>,
        items: &mut impl Iterator<Item = Result<T>>,
        version: impl Fn(&T) -> Option<&Entry>,
    ) -> Result<Option<T>> {
        if queue.is_empty() {
            queue.extend(items.take(AHEAD_VERSIONS));
            let is_small = |entry: &&Entry| {
                entry.event.page().is_some_and(|PageEvent { page, splice, .. }| {
                    page.content.text == entry.id()
                        && (splice.is_some() || page.content.size <= AHEAD_COPY_BYTES)
                })
            };
            let versions = queue.iter().flatten().filter_map(version);
            let ids: Vec<_> = versions.filter(is_small).map(Entry::id).collect();
            self.ahead =
                if ids.is_empty() { BTreeMap::new() } else { self.texts.stored_together(&ids) };
        }
        queue.pop_front().transpose()
    }

    /// Goes to the version that an event made. If that fails, the walk stays where it was.
    pub fn go_to(&mut self, event: &PageEvent) -> Result<Difference<'_>> {
        let content = &event.page.content;
        if let Some(splice) = event.splice.filter(|splice| Some(splice.base) == self.id) {
            self.state.erasures.check_not_erased(&event.page)?;
            let inserted = self.stored(content.text)?;
            if let Some((start, end, old)) = self.splice(splice, &inserted, content.size) {
                return Ok(self.arrive(content.text, (start, end), old));
            }
        }
        self.go_to_page(&event.page)
    }

    /// Does as [`Self::go_to`] for any version, at the cost of a pass over its text.
    pub fn go_to_page(&mut self, page: &Page) -> Result<Difference<'_>> {
        if self.id == Some(page.content.text) {
            return Ok(Difference { first_line: 0, old: String::new(), new: "" });
        }
        let new = self.state.read(self, page)?;
        let (start, end) = shared_lines(&self.text, &new);
        self.note_change(start);
        let old = self.text[start..self.text.len() - end].to_owned();
        self.text = new;
        Ok(self.arrive(page.content.text, (start, end), old))
    }

    /// Applies a splice, and returns the lengths of the lines around it and the lines that it
    /// replaced. It changes nothing if the splice does not fit.
    fn splice(
        &mut self,
        splice: Splice,
        inserted: &str,
        size: u32,
    ) -> Option<(usize, usize, String)> {
        let (at, removed) = (splice.at as usize, splice.removed as usize);
        self.text.get(at..at + removed)?;
        let rest = self.text.len() - at - removed;
        if at + inserted.len() + rest != size as usize {
            return None;
        }
        let (start, end) = whole_lines(&self.text, (at, rest));
        self.note_change(start);
        let old = self.text[start..self.text.len() - end].to_owned();
        work::count_copy(rest);
        splice.apply(Arc::make_mut(&mut self.text), inserted)?;
        Some((start, end, old))
    }

    /// Notes that a change begins at this byte of the present text.
    fn note_change(&mut self, start: usize) {
        let (last, line) = self.last_change;
        let between = &self.text.as_bytes()[last.min(start)..last.max(start)];
        work::count_copy(between.len());
        let lines = memchr::memchr_iter(b'\n', between).count();
        self.last_change = (start, if start < last { line - lines } else { line + lines });
    }

    fn arrive(&mut self, id: EventId, (start, end): (usize, usize), old: String) -> Difference<'_> {
        self.id = Some(id);
        let new = &self.text[start..self.text.len() - end];
        work::count_text(old.len() + new.len());
        Difference { first_line: self.last_change.1, old, new }
    }
}

/// A walk offers its own text as the only cached one, so that it leaves the real cache alone.
impl Texts for VersionWalk<'_> {
    fn stored(&self, id: EventId) -> Result<Text> {
        work::step(1)?;
        self.ahead.get(&id).cloned().map_or_else(|| self.texts.stored(id), Ok)
    }

    fn cached(&self, id: EventId) -> Option<Text> {
        (self.id == Some(id)).then(|| self.text.clone())
    }

    fn stored_together(&self, ids: &[EventId]) -> BTreeMap<EventId, Text> {
        let missing: Vec<_> =
            ids.iter().copied().filter(|id| !self.ahead.contains_key(id)).collect();
        self.texts.stored_together(&missing)
    }
}
