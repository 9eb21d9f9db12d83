//! Promotions, which are the lines that managers put into everyone's brief. A line is a text of its
//! own, so no change to its page can alter it.

use memhold_model::{Path, Revision, Sha256};
use minicbor::{Decode, Encode};

use super::event_id::EventId;
use super::page::Page;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Promotion {
    /// The event beside which the line is stored.
    #[n(0)]
    pub line: EventId,
    #[n(1)]
    pub vouched: Vouched,
    /// If this is true, only the page's owner gets the line.
    #[n(2)]
    pub owner_only: bool,
}

/// The page as it was when a manager chose the line.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Vouched {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub revision: Revision,
    #[n(2)]
    pub sha256: Sha256,
}

impl Vouched {
    /// Says whether the page still has the text and the path for which the line was chosen.
    pub fn still_holds(&self, page: &Page) -> bool {
        self.sha256 == page.content.sha256 && self.path.as_str() == page.path.as_str()
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct PromotionEvent {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub page: EventId,
    #[n(2)]
    pub before: Option<Promotion>,
    #[n(3)]
    pub after: Option<Promotion>,
}
