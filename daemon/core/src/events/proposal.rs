//! A proposal as the log keeps it. One record files it, with an item for each page, and a later one
//! ends it.
//!
//! `rules/filing.rs` makes the events that file it, and `rules/proposal.rs` those that end it.

use memhold_model::turn::TurnKind;
use memhold_model::{Path, ProposalState, Revision, Sha256};
use minicbor::{Decode, Encode};

use super::page::Page;

/// What is proposed for one page.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Item {
    #[n(0)]
    pub path: Path,
    /// The version that the change was made from, or `None` if there was no page.
    #[n(1)]
    pub base: Option<Page>,
    #[n(2)]
    pub operation: Operation,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub enum Operation {
    /// The text beside the event takes the place of these bytes of the base.
    #[n(0)]
    Write {
        #[n(0)]
        at: u32,
        #[n(1)]
        removed: u32,
        /// Only format 1 sets this, because it kept appends as writes. The page of such an append
        /// may have been created since.
        #[n(2)]
        appends: bool,
    },
    #[n(1)]
    Move(#[n(0)] Path),
    #[n(2)]
    Delete,
    /// The page gets a promoted line, which is stored beside the event.
    #[n(3)]
    Promote,
    #[n(4)]
    Demote,
    /// The page does not change, but the rest of the proposal relies on its text.
    #[n(5)]
    Keep,
    /// Edits and appends as they were asked. Their texts are beside the event.
    #[n(6)]
    Amend(#[n(0)] Vec<Amendment>),
}

/// A proposed edit or append, as the log keeps it. Events hold no text, so that a purge can erase
/// it. Each amendment therefore gives the sizes of its two texts, which are stored beside the
/// event.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub enum Amendment {
    #[n(0)]
    Edit {
        #[n(0)]
        old_bytes: u32,
        #[n(1)]
        new_bytes: u32,
    },
    #[n(1)]
    Append {
        /// This is zero for an append at the end of the page.
        #[n(0)]
        heading_bytes: u32,
        #[n(1)]
        text_bytes: u32,
        #[n(2)]
        source: Option<Revision>,
    },
}

/// What is known of a proposal as a whole.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Filing {
    /// Every path that the proposal touches, in order.
    #[n(0)]
    pub paths: Vec<Path>,
    /// A hash that is the same for the same changes under the same headings, whatever else their
    /// pages have gained.
    #[n(1)]
    pub fingerprint: Sha256,
    /// The number of sessions that the quotes come from, out of the `examined` that the author
    /// looked at.
    #[n(2)]
    pub supporting: u32,
    #[n(3)]
    pub examined: u32,
    /// If this is true, owning the pages is not enough to accept the proposal. It is set if the
    /// author may have stalled, or if the proposal promotes or demotes a line.
    #[n(4)]
    pub needs_manager: bool,
    /// A hash that is the same only for proposals that do the same to the same versions. Format 1
    /// has none.
    #[n(5)]
    pub effect: Option<Sha256>,
    /// Accepting it does not make the reviewer an owner. At a path without one, a new page is unclaimed, and
    /// a moved one keeps its owner.
    #[cbor(n(6), default, skip_if = "std::ops::Not::not")]
    pub leaves_unclaimed: bool,
}

/// Where a quote was found. The quote is beside the event.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Citation {
    #[n(0)]
    pub source: Revision,
    #[n(1)]
    pub turn: u64,
    #[n(2)]
    pub kind: TurnKind,
    /// The other kinds of turn in the source that contain the same words.
    #[cbor(n(3), skip_if = "Vec::is_empty")]
    pub also: Vec<TurnKind>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub enum ProposalEvent {
    #[n(0)]
    Item(#[n(0)] Item),
    #[n(1)]
    Cited(#[n(0)] Citation),
    /// A check, and whether it passed. Its name, a line feed and its output are beside the event.
    #[n(2)]
    Checked(#[n(0)] bool),
    /// The filing itself, which follows the items, citations and checks in their record.
    #[n(3)]
    Filed(#[n(0)] Filing),
    /// The same proposal was filed before, under this id.
    #[n(4)]
    Refiled(#[n(0)] Revision),
    /// The proposal with this id was closed. There is one such event for each of its paths. If it
    /// was accepted in part, those for the paths that were rejected come first.
    #[n(5)]
    Ended(#[n(0)] Revision, #[n(1)] Path, #[n(2)] ProposalState),
}
