//! Reading a version's text. It starts from the nearest whole copy, and applies the splices that
//! follow.
//!
//! The rules and the engine both read versions through [`State::read`], which refuses erased text
//! before it looks in any cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use memhold_model::{Reason, Refusal, work};

use super::State;
use crate::events::{EventId, Page, Text};
use crate::tables::Result;

/// The source of stored and cached texts, which the engine provides.
pub trait Texts {
    /// Returns the text stored beside an event: a whole copy, what a splice inserts, or a message.
    fn stored(&self, id: EventId) -> Result<Text>;
    /// Returns the whole content whose `Content::text` is `id`, if it is in memory.
    fn cached(&self, id: EventId) -> Option<Text>;
    /// Returns some of the stored texts, for much less than it costs to ask for each. It may leave
    /// out any of them, and then `stored` has the text or says why not.
    fn stored_together(&self, _ids: &[EventId]) -> BTreeMap<EventId, Text> {
        BTreeMap::new()
    }
}

impl State {
    /// Returns the text of a version, or refuses one that is erased or damaged.
    pub fn read(&self, texts: &dyn Texts, page: &Page) -> Result<Text> {
        let floor = self.erasures.check_not_erased(page)?;
        let content = &page.content;
        work::step_text(content.size as usize)?;
        let purge = self.erasures.page_purges.get(page.id);
        let damaged = || {
            let message = format!("the text of revision {} is damaged", content.text.revision);
            Refusal::new(Reason::Damaged, message)
        };
        let mut chain = Vec::new();
        let mut id = content.text;
        let mut text = loop {
            if let Some(text) = texts.cached(id) {
                break text;
            }
            if let Some(purge) = purge.filter(|purge| purge.kept == Some(id)) {
                break texts.stored(purge.event)?;
            }
            if let Some(copy) = floor.copy.filter(|_| floor.text == id) {
                break texts.stored(copy)?;
            }
            if chain.len() == content.splices as usize {
                break texts.stored(id)?;
            }
            let entry = self.history.entry(id)?.ok_or_else(damaged)?;
            let splice = entry.event.page().and_then(|event| event.splice).ok_or_else(damaged)?;
            chain.push((id, splice));
            id = splice.base;
        };
        let ids: Vec<_> = chain.iter().rev().map(|(id, _)| *id).collect();
        let mut fetched = if ids.len() > 1 { texts.stored_together(&ids) } else { BTreeMap::new() };
        for (id, splice) in chain.iter().rev() {
            let inserted = fetched.remove(id).map_or_else(|| texts.stored(*id), Ok)?;
            work::count_copy(inserted.len() + text.len().saturating_sub(splice.at as usize));
            splice.apply(Arc::make_mut(&mut text), &inserted).ok_or_else(damaged)?;
        }
        if text.len() == content.size as usize { Ok(text) } else { Err(damaged()) }
    }
}
