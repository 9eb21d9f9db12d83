//! Stored text, behind a cache of whole pages.

use std::sync::Arc;

use memhold_core::State;
use memhold_core::page::Page;
use memhold_core::record::EventId;
use memhold_core::text::{Content, Text, Texts};
use memhold_model::Refusal;
use memhold_store::Log;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

const CACHE_BYTES: u64 = 64 << 20;
const CACHE_ITEMS: usize = 16_384;
/// Few enough that the largest page fits in one, however many cores there are.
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
    pub fn new(log: Arc<dyn Log>) -> Self {
        let mut options = OptionsBuilder::new();
        options
            .shards(CACHE_SHARDS)
            .estimated_items_capacity(CACHE_ITEMS)
            .weight_capacity(CACHE_BYTES);
        let cache = match options.build() {
            Ok(options) => Cache::with_options(
                options,
                Bytes,
                DefaultHashBuilder::default(),
                DefaultLifecycle::default(),
            ),
            Err(_) => Cache::with_weighter(CACHE_ITEMS, CACHE_BYTES, Bytes),
        };
        Self { log, cache }
    }

    /// `id` must be on stable storage: the ids of a dropped batch are given out again.
    pub fn keep(&self, id: EventId, content: Text) {
        self.cache.insert(id, content);
    }

    /// A page's text, if it can be had in a few microseconds.
    pub fn at_hand(&self, content: &Content) -> Option<Text> {
        self.cached(content.text).or_else(|| {
            let text = Arc::new(is_quick(content).then(|| self.log.text_at_hand(content.text))??);
            self.keep(content.text, text.clone());
            Some(text)
        })
    }

    /// Caches the small ones of these, where that saves a round trip for each.
    pub fn read_ahead<'a>(&self, contents: impl Iterator<Item = &'a Content>) {
        let wanted = contents.filter(|it| is_quick(it) && !self.cache.contains_key(&it.text));
        let ids: Vec<_> = wanted.map(|content| content.text).collect();
        self.log.read_ahead(&ids).into_iter().for_each(|(id, text)| self.keep(id, Arc::new(text)));
    }

    pub fn forget_all(&self) {
        self.cache.clear();
    }

    pub fn forget(&self, id: EventId) {
        self.cache.remove(&id);
    }
}

/// Reads a page's versions in order. It offers the previous one as the only cached one, so that each
/// splice is read once and the real cache is left alone.
pub(crate) struct Stepping<'a> {
    stored: &'a TextStore,
    previous: Option<(EventId, Text)>,
}

impl<'a> Stepping<'a> {
    pub fn new(stored: &'a TextStore) -> Self {
        Self { stored, previous: None }
    }

    pub fn read(&mut self, state: &State, page: &Page) -> Result<Text, Refusal> {
        let text = state.read(self, page)?;
        self.previous = Some((page.content.text, text.clone()));
        Ok(text)
    }
}

impl Texts for Stepping<'_> {
    fn stored(&self, id: EventId) -> Result<Text, Refusal> {
        self.stored.stored(id)
    }

    fn cached(&self, id: EventId) -> Option<Text> {
        self.previous.as_ref().filter(|(previous, _)| *previous == id).map(|(_, text)| text.clone())
    }
}

impl Texts for TextStore {
    fn stored(&self, id: EventId) -> Result<Text, Refusal> {
        Ok(Arc::new(self.log.read_text(id)?))
    }

    fn cached(&self, id: EventId) -> Option<Text> {
        self.cache.get(&id)
    }
}
