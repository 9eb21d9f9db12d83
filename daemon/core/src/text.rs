//! How a page's content is stored: whole, or as one splice on an earlier version.

use std::sync::Arc;

use memhold_model::shared::shared_ends;
use memhold_model::{Reason, Refusal, Sha256};
use minicbor::{Decode, Encode};

use crate::page::Page;
use crate::record::EventId;
use crate::{Result, State};

pub type Text = Arc<String>;

/// A page's content, by reference. A move shares it with the version before, but no two pages share
/// one, so that either can be purged.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Content {
    #[n(0)]
    pub sha256: Sha256,
    #[n(1)]
    pub size: u32,
    /// The event beside which its text, or its last splice, is stored.
    #[n(2)]
    pub text: EventId,
    /// How many splices lead to it from a whole copy.
    #[n(3)]
    pub splices: u32,
}

impl Content {
    /// Whether the next small change may be a splice. A whole copy every `size / 512` changes adds
    /// about 512 bytes to each, and the cap bounds the cost of reading a version that is not cached.
    pub(crate) fn takes_splice(&self) -> bool {
        self.splices < (self.size / 512).clamp(16, 1024)
    }
}

/// Says that the content is `base` with `removed` bytes at `at` replaced by the stored text.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Splice {
    #[n(0)]
    pub base: EventId,
    #[n(1)]
    pub at: u32,
    #[n(2)]
    pub removed: u32,
}

impl Splice {
    /// The smallest splice that turns `old` into `new`, and the text that it inserts.
    pub(crate) fn between<'a>(base: EventId, old: &str, new: &'a str) -> (Self, &'a str) {
        let (start, end) = shared_ends(old, new);
        let splice = Self { base, at: start as u32, removed: (old.len() - start - end) as u32 };
        (splice, &new[start..new.len() - end])
    }

    fn apply(&self, text: &mut String, piece: &str) -> Option<()> {
        let range = self.at as usize..self.at as usize + self.removed as usize;
        text.get(range.clone())?;
        text.replace_range(range, piece);
        Some(())
    }
}

/// Where texts come from.
pub trait Texts {
    /// The text stored beside an event: a whole copy, a splice's piece or a message.
    fn stored(&self, id: EventId) -> Result<Text>;
    /// The whole content whose [`Content::text`] is `id`, if it is at hand.
    fn cached(&self, id: EventId) -> Option<Text>;
}

impl State {
    pub fn read(&self, texts: &dyn Texts, page: &Page) -> Result<Text> {
        let floor = self.check_not_erased(page)?;
        let (content, purge) = (&page.content, self.purges.get(page.id.to_key()));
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
            let entry = self.events.get(id.to_key())?.ok_or_else(damaged)?;
            let splice = entry.event.page().and_then(|event| event.splice).ok_or_else(damaged)?;
            chain.push((id, splice));
            id = splice.base;
        };
        for (id, splice) in chain.iter().rev() {
            splice.apply(Arc::make_mut(&mut text), &texts.stored(*id)?).ok_or_else(damaged)?;
        }
        if text.len() == content.size as usize { Ok(text) } else { Err(damaged()) }
    }
}
