//! A version of a page, and the event that makes one.
//!
//! `rules/commit.rs` makes these events. A commit gives a page at most one new version.

use memhold_model::{Act, EventKind, Fence, Path, Revision};
use minicbor::{Decode, Encode};

use super::actor::Actor;
use super::event_id::EventId;
use super::text::{Content, Splice};

/// One version of a page.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Page {
    #[n(0)]
    pub path: Path,
    /// The event that created the page. It stays the same through moves.
    #[n(1)]
    pub id: EventId,
    #[n(2)]
    pub revision: Revision,
    /// The revision at which the page was created at this path or moved to it.
    #[n(3)]
    pub arrived: Revision,
    #[n(4)]
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct PageEvent {
    #[n(0)]
    pub how: How,
    /// The new version. A delete holds the last version, under the deletion's revision.
    #[n(1)]
    pub page: Page,
    #[n(2)]
    pub previous: Option<Revision>,
    #[n(3)]
    pub fence: Option<Fence>,
    /// This is set if the text beside the event is only what a splice inserts.
    #[n(4)]
    pub splice: Option<Splice>,
    /// The path that a moved page left.
    #[n(5)]
    pub from: Option<Path>,
    #[n(6)]
    pub reverted_to: Option<Revision>,
    /// This is set if a manager made the change, and not the page's owner as such.
    #[n(7)]
    pub act: Option<Act>,
    /// This is true if text was appended under a heading.
    #[n(8)]
    pub under_heading: bool,
    /// The proposal that was accepted.
    #[n(9)]
    pub proposal: Option<Revision>,
    /// The sources in which its appended text was found, or else those that its proposal quotes.
    #[n(10)]
    pub sources: Option<Vec<Revision>>,
    /// This is true for a revert that brought a deleted page back.
    #[n(11)]
    pub is_revival: bool,
    /// The author of the proposal that was accepted. The record's own actor is who accepted it.
    /// An append that its folder's rule accepted has an author too, and no proposal.
    #[n(12)]
    pub author: Option<Box<Actor>>,
}

/// The kind of change that made a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum How {
    #[n(0)]
    Create,
    #[n(1)]
    Replace,
    #[n(2)]
    Edit,
    #[n(3)]
    Append,
    #[n(4)]
    Move,
    #[n(5)]
    Delete,
    #[n(6)]
    Revert,
}

impl How {
    pub fn kind(self) -> EventKind {
        match self {
            Self::Create => EventKind::Create,
            Self::Replace => EventKind::Replace,
            Self::Edit => EventKind::Edit,
            Self::Append => EventKind::Append,
            Self::Move => EventKind::Move,
            Self::Delete => EventKind::Delete,
            Self::Revert => EventKind::Revert,
        }
    }
}

impl PageEvent {
    pub(crate) fn new(how: How, page: Page, previous: Option<&Page>, fence: Option<Fence>) -> Self {
        Self {
            how,
            page,
            previous: previous.map(|page| page.revision),
            fence,
            splice: None,
            from: None,
            reverted_to: None,
            act: None,
            under_heading: false,
            proposal: None,
            sources: None,
            is_revival: false,
            author: None,
        }
    }

    /// Says whether the page stands at `path` after this event.
    pub(crate) fn leaves_page_at(&self, path: &Path) -> bool {
        self.how != How::Delete && self.page.path == *path
    }
}
