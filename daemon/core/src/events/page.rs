//! A version of a page, and the event that makes one.

use memhold_model::{Act, EventKind, Fence, Path, Revision};
use minicbor::{Decode, Encode};

use super::record::{Actor, EventId};
use super::text::{Content, Splice};

/// One version of a page.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Page {
    #[n(0)]
    pub path: Path,
    /// The event that created it.
    #[n(1)]
    pub id: EventId,
    #[n(2)]
    pub revision: Revision,
    /// When it was created at this path or moved to it.
    #[n(3)]
    pub arrived: Revision,
    #[n(4)]
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct PageEvent {
    #[n(0)]
    pub how: How,
    /// The new version. For a delete, the last one, under the deletion's revision.
    #[n(1)]
    pub page: Page,
    #[n(2)]
    pub previous: Option<Revision>,
    #[n(3)]
    pub fence: Option<Fence>,
    /// Present if the text beside this event is only what a splice inserts.
    #[n(4)]
    pub splice: Option<Splice>,
    /// Where a moved page was.
    #[n(5)]
    pub from: Option<Path>,
    #[n(6)]
    pub reverted_to: Option<Revision>,
    /// Present if a manager made the change, and not the page's owner as such.
    #[n(7)]
    pub act: Option<Act>,
    /// Whether text was appended under a heading.
    #[n(8)]
    pub under_heading: bool,
    /// The proposal that was accepted.
    #[n(9)]
    pub proposal: Option<Revision>,
    /// The sources in which its appended text was found, or else those that its proposal quotes.
    #[n(10)]
    pub sources: Option<Vec<Revision>>,
    /// A revert that brought a deleted page back.
    #[n(11)]
    pub is_revival: bool,
    /// Who wrote the proposal that was accepted. The record's own actor is who accepted it.
    #[n(12)]
    pub author: Option<Box<Actor>>,
}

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
        let previous = previous.map(|page| page.revision);
        Self {
            how,
            page,
            previous,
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

    /// Whether the page stands at `path` after this event.
    pub(crate) fn leaves_page_at(&self, path: &Path) -> bool {
        self.how != How::Delete && self.page.path == *path
    }
}
