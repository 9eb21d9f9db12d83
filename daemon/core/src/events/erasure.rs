//! The events that make old text unreadable: a purge by admin, and a trim by retention.
//!
//! A version's text depends only on that of the version before it. So each event holds a whole copy
//! of the oldest version that stays, and later versions need nothing from before it.

use super::event_id::EventId;
use super::page::Page;
use memhold_model::{Path, Revision};
use minicbor::{Decode, Encode};

/// A purge of one page's past text.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct PurgeEvent {
    #[n(0)]
    pub path: Path,
    #[n(1)]
    pub page: EventId,
    /// The text of the present version, whose copy is stored beside this event. It is `None` if the
    /// page is deleted.
    #[n(2)]
    pub kept: Option<EventId>,
    /// The revision at which the page last stood at `path`, or was deleted there.
    #[n(3)]
    pub last_change: Revision,
}

/// The oldest text of a page that retention keeps. The page's texts before `text` are erased.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct Floor {
    #[n(0)]
    pub text: EventId,
    /// Where a whole copy of `text` is stored, if `text` is a splice.
    #[n(1)]
    pub copy: Option<EventId>,
}

/// The raising of one page's floor by retention, from `before` to `floor`.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct TrimEvent {
    /// The oldest version that is kept, or the page's deletion.
    #[n(0)]
    pub page: Page,
    #[n(1)]
    pub floor: Floor,
    #[n(2)]
    pub before: Floor,
}
