//! Stored text, behind a cache of whole pages. The committer fills the cache with each new version,
//! and readers with what they had to fetch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use memhold_core::Result;
use memhold_core::events::{Content, EventId, Text};
use memhold_core::state::Texts;
use memhold_model::Reason;
use memhold_store::Log;
use quick_cache::sync::Cache;
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

const CACHE_ITEMS: usize = 16_384;

/// The shards are few enough that the largest page fits in one, however many cores there are.
const CACHE_SHARDS: usize = 8;

/// How many pages are worth reading ahead at once.
pub(crate) const AHEAD_PAGES: usize = 256;

fn is_quick(content: &Content) -> bool {
    content.splices == 0 && content.size <= 64 << 10
}

#[derive(Clone)]
struct Bytes;

impl Weighter<EventId, Text> for Bytes {
    fn weight(&self, _: &EventId, text: &Text) -> u64 {
        const BOOKKEEPING: u64 = 128;
        text.capacity() as u64 + BOOKKEEPING
    }
}

pub(crate) struct TextStore {
    log: Arc<dyn Log>,
    cache: Cache<EventId, Text, Bytes>,
}

impl TextStore {
    pub fn new(log: Arc<dyn Log>, cache_bytes: u64) -> Self {
        let mut options = OptionsBuilder::new();
        options.shards(CACHE_SHARDS);
        options.estimated_items_capacity(CACHE_ITEMS).weight_capacity(cache_bytes);
        let hasher = DefaultHashBuilder::default();
        let cache = match options.build() {
            Ok(options) => Cache::with_options(options, Bytes, hasher, Default::default()),
            Err(_) => Cache::with_weighter(CACHE_ITEMS, cache_bytes, Bytes),
        };
        Self { log, cache }
    }

    /// `id` must be on stable storage: the ids of a dropped batch are given out again.
    pub fn keep(&self, id: EventId, content: Text) {
        self.cache.insert(id, content);
    }

    /// A page's text, if it can be had in a few microseconds.
    pub fn at_hand(&self, content: &Content) -> Option<Text> {
        if let Some(text) = self.cached(content.text) {
            return Some(text);
        }
        if !is_quick(content) {
            return None;
        }
        let text = Arc::new(self.log.text_if_cached(content.text)?);
        self.keep(content.text, text.clone());
        Some(text)
    }

    /// Caches those of the texts that are small, if the log can save a round trip for each.
    pub fn read_ahead<'a>(&self, contents: impl Iterator<Item = &'a Content>) {
        let wanted = contents.filter(|it| is_quick(it) && !self.cache.contains_key(&it.text));
        let ids: Vec<_> = wanted.map(|content| content.text).collect();
        for (id, text) in self.log.read_ahead(&ids) {
            self.keep(id, Arc::new(text));
        }
    }

    /// Removes these texts from the log, and then from the cache.
    pub fn erase(&self, ids: &BTreeSet<EventId>) -> Result<()> {
        self.log.erase_texts(ids)?;
        for id in ids {
            self.cache.remove(id);
        }
        Ok(())
    }

    /// Has the log give back some of the room of erased text. Returns whether to call it again.
    pub fn reclaim(&self) -> Result<bool> {
        Ok(self.log.reclaim()?)
    }
}

/// The cache alone. The committer has this, and so cannot wait for a text.
pub(crate) struct TextCache(Arc<TextStore>);

impl TextCache {
    pub fn of(store: Arc<TextStore>) -> Self {
        Self(store)
    }

    pub fn get(&self, id: EventId) -> Option<Text> {
        self.0.cached(id)
    }

    /// Takes in a stored batch's new versions, in place of those that they replace.
    pub fn update(&self, new: impl IntoIterator<Item = (EventId, Text)>, replaced: Vec<EventId>) {
        for (id, content) in new {
            self.0.keep(id, content);
        }
        for id in replaced {
            self.0.cache.remove(&id);
        }
    }

    pub fn clear(&self) {
        self.0.cache.clear();
    }
}

impl Texts for TextStore {
    fn stored(&self, id: EventId) -> Result<Text> {
        Ok(Arc::new(self.log.read_text(id)?))
    }

    fn cached(&self, id: EventId) -> Option<Text> {
        self.cache.get(&id)
    }

    fn stored_together(&self, ids: &[EventId]) -> BTreeMap<EventId, Text> {
        self.log.read_texts(ids).into_iter().map(|(id, text)| (id, Arc::new(text))).collect()
    }
}

/// Gives `None` if the text is lost or purged.
pub(crate) fn unless_erased<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(why) if why.reason == Reason::Erased => Ok(None),
        read => read.map(Some),
    }
}

/// Gives `None` if the text is damaged or lost. Such a page is still listed, and found by its name.
/// A text that is only out of reach stays an error, because it must not pass for lost.
pub(crate) fn unless_lost(read: Result<Text>) -> Result<Option<Text>> {
    match read {
        Err(why) if why.reason != Reason::Unavailable => Ok(None),
        read => read.map(Some),
    }
}
