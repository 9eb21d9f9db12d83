//! A proposal as the log keeps it. One record files it, with an item for each page, and a later one ends it.

use memhold_model::turn::TurnKind;
use memhold_model::{Path, ProposalState, Revision, Sha256};
use minicbor::{Decode, Encode};

use super::page::Page;

/// What is proposed for one page.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Item {
    #[n(0)]
    pub path: Path,
    /// The version that it was made from. Absent if there was no page.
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
        /// Only in format 1, which kept appends this way. Their page may have come to be meanwhile.
        #[n(2)]
        appends: bool,
    },
    #[n(1)]
    Move(#[n(0)] Path),
    #[n(2)]
    Delete,
    /// The line is beside the event.
    #[n(3)]
    Promote,
    #[n(4)]
    Demote,
    /// Nothing, but the rest counts on this page's text.
    #[n(5)]
    Keep,
    /// Edits and appends as they were asked. Their texts are beside the event.
    #[n(6)]
    Amend(#[n(0)] Vec<Amendment>),
}

/// A proposed edit or append, as the log keeps it. Events hold no text, so that a purge can erase
/// it. Each amendment therefore gives the sizes of its two texts, which are stored beside the event.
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
        /// Zero for the end of the page.
        #[n(0)]
        heading_bytes: u32,
        #[n(1)]
        text_bytes: u32,
        #[n(2)]
        source: Option<Revision>,
    },
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Filing {
    /// Every path that it touches, in order.
    #[n(0)]
    pub paths: Vec<Path>,
    /// The same for the same changes under the same headings, whatever else their pages have gained.
    #[n(1)]
    pub fingerprint: Sha256,
    /// How many sessions its quotes come from, of how many its author looked at.
    #[n(2)]
    pub supporting: u32,
    #[n(3)]
    pub examined: u32,
    /// Its author may have stalled, or it promotes, so owning its pages is not enough to accept it.
    #[n(4)]
    pub needs_manager: bool,
    /// The same only for proposals that do the same to the same versions. Format 1 has none.
    #[n(5)]
    pub effect: Option<Sha256>,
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
    /// The other kinds of turn in the source that bear witness to the same words.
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
    /// Whether a check passed. Its name, a line feed and its output are beside the event.
    #[n(2)]
    Checked(#[n(0)] bool),
    /// It follows the three above in their record.
    #[n(3)]
    Filed(#[n(0)] Filing),
    /// The same was filed before, under this id.
    #[n(4)]
    Refiled(#[n(0)] Revision),
    /// One for each of its paths.
    #[n(5)]
    Ended(#[n(0)] Revision, #[n(1)] Path, #[n(2)] ProposalState),
}
