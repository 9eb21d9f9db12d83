//! What the log stores: records of events, without their text.
//!
//! A record holds the events of one revision. They have been decided, and each carries all that
//! applying it needs, so replay reads no stored row and no text. Text is stored beside its event,
//! where a purge can erase it.
//!
//! The `#[n(..)]` indices in this folder are the stored format, and none is ever changed or reused.
//! Adding one raises the log's format, because an earlier daemon would pass over a field that it
//! does not know, and would take an optional variant that it does not know for none.
//!
//! The rules make events, the state applies them, and the store encodes them.

mod actor;
mod erasure;
mod event;
mod event_id;
mod folder;
mod lease;
mod page;
mod pool;
mod promotion;
mod proposal;
mod record;
mod source;
mod text;
mod time;

pub use self::actor::Actor;
pub use self::erasure::{Floor, PurgeEvent, TrimEvent};
pub(crate) use self::event::refused_path;
pub use self::event::{Event, Handover, Tie};
pub use self::event_id::EventId;
pub use self::folder::Settings;
pub use self::lease::{Lease, Terms};
pub use self::page::{How, Page, PageEvent};
pub use self::pool::{Transition, Work, WorkEvent};
pub use self::promotion::{Promotion, PromotionEvent, Vouched};
pub use self::proposal::{Amendment, Citation, Filing, Item, Operation, ProposalEvent};
pub use self::record::{Header, Record, RequestId};
pub use self::source::{Source, SourceEvent};
pub use self::text::{Content, Splice, Text};
pub use self::time::{Now, Timestamp};
