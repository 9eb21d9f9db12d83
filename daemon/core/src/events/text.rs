//! How a page's content is stored: whole, or as one splice on an earlier version.
//!
//! `state/text.rs` puts a version together again.

use std::sync::Arc;

use memhold_model::shared::shared_ends;
use memhold_model::{Sha256, limits};
use minicbor::{Decode, Encode};

use super::event_id::EventId;

pub type Text = Arc<String>;

/// A page's content, by reference. A move shares it with the version before. No two pages share
/// one, so that each can be purged by itself.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Content {
    #[n(0)]
    pub sha256: Sha256,
    #[n(1)]
    pub size: u32,
    /// The event beside which the text, or its last splice, is stored.
    #[n(2)]
    pub text: EventId,
    /// The number of splices that lead to this content from a whole copy.
    #[n(3)]
    pub splices: u32,
}

impl Content {
    /// Says whether the next small change may be a splice. A whole copy every `size / 512` changes
    /// adds about 512 bytes to each, and the cap bounds the cost of reading a version that is not
    /// cached.
    ///
    /// Two small edits far apart make one large splice. The longer the chain, the smaller a splice
    /// must be, so that all of them add up to no more than about 16 times the largest page.
    pub(crate) fn takes_splice(&self, inserted_bytes: usize) -> bool {
        self.splices < (self.size / 512).clamp(16, 1024)
            && self.splices as usize * inserted_bytes <= 2 * limits::PAGE_BYTES
    }
}

/// A content that is `base` with `removed` bytes at `at` replaced by the stored text.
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
    /// Returns the smallest splice that turns `old` into `new`, and the text that it inserts. Its
    /// base is for the caller to fill in.
    pub(crate) fn between<'a>(old: &str, new: &'a str) -> (Self, &'a str) {
        let (start, end) = shared_ends(old, new);
        let base = EventId::default();
        let splice = Self { base, at: start as u32, removed: (old.len() - start - end) as u32 };
        (splice, &new[start..new.len() - end])
    }

    /// Applies the splice to the text of its base. Returns `None` if it does not fit that text.
    pub(crate) fn apply(&self, text: &mut String, inserted: &str) -> Option<()> {
        let range = self.at as usize..self.at as usize + self.removed as usize;
        text.get(range.clone())?;
        text.replace_range(range, inserted);
        Some(())
    }
}
